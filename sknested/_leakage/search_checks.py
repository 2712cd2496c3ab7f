"""Leak checks of a whole search, which need no fit and so run before the first."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._composites.inputs import is_pairwise
from .._exceptions import warn_of_leak
from .._model_selection.nested_splits import NestedSplits
from .._utils.data import Dataset, is_validation_data
from .._utils.estimators import (
    SCALARS,
    SearchInfo,
    is_fold_safe,
    is_instance_of,
    listed_values,
    parameter_spaces,
    parts_of,
    tags_of,
)
from .._utils.indexing import columns_of, is_frame
from .._utils.typing import MatrixLike, Params
from .._utils.warning_log import WarningLog
from .checker import LeakChecker
from .parts import find_fitted_state
from .resampling import find_resampling
from .validation_sets import check_validation_reach, find_training_rows

# The fit parameters with which XGBoost, LightGBM and CatBoost continue another model.
_INITIAL_MODELS = ("xgb_model", "init_model")
_TOLERANCE = 1e-6


def check_search(
    info: SearchInfo,
    data: Dataset,
    log: WarningLog,
    splits: NestedSplits,
) -> None:
    """Check an unfitted search, or an estimator that is not tuned, and its data."""
    check_validation_reach(info, data, splits.time_order is not None, log)
    if log.on_leak == "ignore":
        return
    for message in find_training_rows(data.X, data.params):
        # Without outer folds, only the tuning suffers.
        (log.leak if splits.outer else warn_of_leak)(message)
    if any(map(is_validation_data, data.params)):
        checker = LeakChecker(log.on_leak, set())
        for kind in info.kinds:
            checker.check_validation_sets(kind, data.X, data.params)
    if not splits.outer:
        return
    for message in (
        *_find_shared_studies(info),
        *_find_fitted_state(info),
        *_find_continued_models(data.params),
        *_find_resampled_rows(info, data, splits),
    ):
        log.leak(message)
    if _has_standardised_column(data.X):
        warn_of_leak(
            "X appears to be standardised over all its rows (columns have mean 0 "
            "and standard deviation 1), so every test fold has shaped its training "
            "data. Pass the raw X and put the scaler in a pipeline inside the search."
        )


def _find_resampled_rows(
    info: SearchInfo, data: Dataset, splits: NestedSplits
) -> Iterator[str]:
    """Yield a message if the rows that are scored were copied or interpolated."""
    # A row of a kernel changes in every column, however near two samples are.
    if any(map(is_pairwise, info.kinds)):
        return
    rows = np.arange(data.n_rows)
    if splits.n_unlabelled:
        rows = rows[np.asarray(data.y, dtype=object).ravel() != -1]
    has_classes = tags_of(info.model).estimator_type != "regressor"
    yield from find_resampling(
        data.X, data.y, splits.outer, rows, has_classes=has_classes
    )


def _find_shared_studies(info: SearchInfo) -> Iterator[str]:
    """Yield a message for each Optuna study with scores from outside one fold."""
    parts = [p for root in (info.search, *info.kinds) for p in parts_of(root).values()]
    for study in (part for part in parts if is_instance_of(part, "optuna.Study")):
        # Cloning copies a study in memory, but any other still points to its storage.
        if type(study._storage).__name__ != "InMemoryStorage":
            cause = "is kept in a storage, so all outer folds share their trials"
        elif any(trial.state.name != "WAITING" for trial in study.get_trials(False)):
            cause = "already has trials, which every outer fold starts from"
        else:
            continue
        yield (
            f"The Optuna study {cause}. A fold's winner could then be a trial that was "
            "scored on the fold's test rows. Leave out study, or pass a new one "
            "without a storage."
        )


def _find_continued_models(params: Params) -> Iterator[str]:
    """Yield a message for each fit parameter that holds a model to continue."""
    for name, value in params.items():
        if name.rpartition("__")[2] in _INITIAL_MODELS and value is not None:
            yield (
                f"Every fold continues the fitted model in the fit parameter {name}. "
                "If that was fitted on rows of X, the scores are too good: leave it "
                'out. If it was fitted on other data, pass on_leak="warn", with which '
                "the report says that it was continued."
            )


def _find_fitted_state(info: SearchInfo) -> Iterator[str]:
    """Yield one message for all the fitted state that reaches the folds, if any."""
    found = dict(_unguarded_state("estimator", info.estimator))
    for name, value in _grid_objects(info):
        found.update(_unguarded_state(f"the grid's {name}", clone(value, safe=False)))
    if found:
        listed = "; ".join(f"{state} in {name}" for name, state in found.items())
        yield (
            f"Every fold starts from fitted state ({listed}). If that was learnt from "
            "rows of X, the scores are too good: pass the unfitted estimator. If an "
            "estimator was fitted on other data, make it a step of a FoldSafePipeline "
            "and name it in trusted."
        )


def _grid_objects(info: SearchInfo) -> Iterator[tuple[str, object]]:
    """Yield the grid's values that could hold state, each after its parameter.

    Those that are set in a `FoldSafePipeline` are left out: it checks its steps.
    """
    parts = parts_of(getattr(info.search, "estimator", None))
    guarded = tuple(n and f"{n}__" for n, part in parts.items() if is_fold_safe(part))
    for space in parameter_spaces(info.search) if info.is_search else ():
        for name, values in space.items():
            is_numeric = isinstance(values, range) or (
                isinstance(values, np.ndarray) and values.dtype != object
            )
            if not (is_numeric or name.startswith(guarded)):
                listed = listed_values(values)
                yield from ((name, v) for v in listed if not isinstance(v, SCALARS))


def _unguarded_state(name: str, value: BaseEstimator) -> Iterator[tuple[str, str]]:
    """Yield the fitted state in a clone, outside any `FoldSafePipeline`."""
    guarded = {
        f"{name}__{inner}" if inner else name
        for inner, part in parts_of(value).items()
        if is_fold_safe(part)
    }
    return find_fitted_state(name, value, guarded)


def _has_standardised_column(X: MatrixLike) -> bool:
    """Tell whether a column has mean 0 and spread 1 more exactly than chance gives."""
    with np.errstate(all="ignore"):
        if is_frame(X):
            return any(
                _is_standardised(c) for c in columns_of(X) if c.dtype.kind == "f"
            )
        if not (isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.ndim == 2):
            return False
        X = np.asarray(X)
        is_off_centre = np.abs(X.mean(axis=0, dtype=np.float64)) > _TOLERANCE
        return any(_is_standardised(X[:, c]) for c in np.flatnonzero(~is_off_centre))


def _is_standardised(column: np.ndarray) -> bool:
    known = column[np.isfinite(column)].astype(np.float64)
    if len(known) < 4 or abs(known.mean()) > _TOLERANCE:
        return False
    has_unit_spread = any(abs(known.std(ddof=d) - 1) < _TOLERANCE for d in (0, 1))
    # A balanced column of -1 and 1 looks the same by design.
    return has_unit_spread and len(np.unique(known)) > 3
