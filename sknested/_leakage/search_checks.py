"""Leak checks of a whole search, which need no fit and so run before the first."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from .._exceptions import LeakageError, warn_of_leak
from .._model_selection.nested_splits import NestedSplits
from .._scoring.scorers import Scorers
from .._utils.data import Dataset, is_validation_data
from .._utils.estimators import (
    SCALARS,
    is_search,
    listed_values,
    parameter_spaces,
    parts_of,
    searched_estimator,
)
from .._utils.introspection import is_from_sklearn, module_of
from .._utils.metadata_routing import requested_by, routes_to_steps, routing_is_on
from .._utils.search_info import SearchInfo
from .._utils.steps import is_fold_safe, is_instance_of
from .._utils.typing import Params
from .._utils.warning_log import WarningLog
from .data_checks import (
    warn_if_not_transformed,
    warn_if_standardised,
    warn_if_validating_on_training_rows,
)
from .fitted_state import find_fitted_state
from .validation_checks import check_validation_reach

# The fit parameters with which XGBoost, LightGBM and CatBoost continue another model.
_INITIAL_MODELS = ("xgb_model", "init_model")


def check_search(
    info: SearchInfo,
    data: Dataset,
    log: WarningLog,
    splits: NestedSplits,
    scorers: Sequence[Scorers],
) -> None:
    """Check an unfitted search, or an estimator that is not tuned, and its metadata."""
    search, kinds = info.search, info.kinds
    parts = [part for root in (search, *kinds) for part in parts_of(root).values()]
    if splits.outer:
        warn_if_standardised(data.X)
        for part in parts:
            _refuse_shared_study(part)
        _warn_of_fitted_state(search, data.params)
    if any(map(is_validation_data, data.params)):
        warn_if_validating_on_training_rows(data.X, data.params)
        with log.collecting_warnings():
            for kind in kinds:
                _warn_of_raw_validation_set(kind, data, {n: n for n in data.params})
    check_validation_reach(search, kinds, data, splits.time_order is not None, log)
    if any(map(_is_semi_supervised, parts)):
        _warn_of_unlabelled_rows(data, splits, scorers, log)


def _refuse_shared_study(study: BaseEstimator) -> None:
    """Raise if a parameter is an Optuna study with scores from outside one fold."""
    if not is_instance_of(study, "optuna.Study"):
        return
    # Cloning copies a study in memory, but any other still points to its storage.
    if type(study._storage).__name__ != "InMemoryStorage":
        cause = "is kept in a storage, so all outer folds would add their trials to it"
    elif any(trial.state.name != "WAITING" for trial in study.get_trials(False)):
        cause = "already has trials, which every outer fold would start from"
    else:
        return
    raise LeakageError(
        f"The Optuna study {study.study_name!r} {cause}. A fold's winner could then be "
        "a trial that was scored on the fold's test rows. Leave out study, or pass a "
        "new one without a storage."
    )


def _warn_of_fitted_state(search: BaseEstimator, params: Params) -> None:
    """Warn once of all fitted state that reaches the folds."""
    found = dict(_fitted_state(search))
    for name, value in params.items():
        if name.rpartition("__")[2] in _INITIAL_MODELS and value is not None:
            found[f"the fit parameter {name}"] = "a model to continue"
    if found:
        listed = "; ".join(f"{state} in {name}" for name, state in found.items())
        warn_of_leak(
            f"Every fold starts from fitted state ({listed}). If that was learnt from "
            "rows of X, the scores are too good: pass the unfitted estimator. If an "
            "estimator was fitted on other data, make it a step of a FoldSafePipeline "
            "and name it in trusted."
        )


def _fitted_state(search: BaseEstimator) -> Iterator[tuple[str, str]]:
    """Yield where the estimator and the grid carry state through clone, and what.

    A `FoldSafePipeline` is left out, with the values set in it: it checks its steps.
    """
    estimator = searched_estimator(search)
    guarded = [name for name, p in parts_of(estimator).items() if is_fold_safe(p)]
    if "" in guarded:
        return
    yield from _fitted_state_in("estimator", estimator)
    for space in parameter_spaces(search) if is_search(search) else ():
        for name, values in space.items():
            is_numeric = isinstance(values, range) or (
                isinstance(values, np.ndarray) and values.dtype != object
            )
            if is_numeric or any(name.startswith(f"{g}__") for g in guarded):
                continue
            for value in listed_values(values):
                if not isinstance(value, SCALARS):
                    unfitted = clone(value, safe=False)
                    yield from _fitted_state_in(f"the grid's {name}", unfitted)


def _fitted_state_in(name: str, value: BaseEstimator) -> Iterator[tuple[str, str]]:
    """Yield the fitted state in a clone, outside any `FoldSafePipeline`."""
    guarded = {
        f"{name}__{inner}" if inner else name
        for inner, part in parts_of(value).items()
        if is_fold_safe(part)
    }
    return find_fitted_state(name, value, guarded)


def _warn_of_raw_validation_set(
    estimator: BaseEstimator, data: Dataset, route: dict[str, str]
) -> None:
    """Warn for each ``Pipeline`` that passes validation rows on untransformed."""
    if is_fold_safe(estimator):
        return
    if not isinstance(estimator, Pipeline):
        # A wrapper passes the keywords of its own fit on to its estimator.
        settings = getattr(estimator, "__dict__", {})
        for name in {"estimator", "regressor"}.intersection(settings):
            _warn_of_raw_validation_set(settings[name], data, route)
        return
    wanted = [k for k in route if "__" in k]
    # Metadata that cannot be routed is reported by the fit.
    with suppress(ValueError, TypeError):
        if routing_is_on():
            wanted = list(requested_by(estimator, "fit", route))
        routes = routes_to_steps(estimator, "fit", {k: route[k] for k in wanted})
        warn_if_not_transformed(estimator, routes, data.params, data.X)
        name, last = estimator.steps[-1]
        _warn_of_raw_validation_set(last, data, routes.get(name, {}).get("fit", {}))


def _is_semi_supervised(estimator: BaseEstimator) -> bool:
    return any("semi_supervised" in module_of(k) for k in type(estimator).__mro__)


def _warn_of_unlabelled_rows(
    data: Dataset,
    splits: NestedSplits,
    scorers: Sequence[Scorers],
    log: WarningLog,
) -> None:
    """Warn if a built-in metric is computed on rows whose label is -1."""
    is_unlabelled = np.asarray(data.y, dtype=object).ravel() == -1
    if len(is_unlabelled) != data.n_rows:
        return
    is_scored = is_unlabelled.copy()
    if (weights := data.params.get("sample_weight")) is not None:
        is_scored &= np.asarray(weights) != 0
    drawn = [splits.outer, *splits.inner]
    is_tested = any(
        is_scored[split.test.positions()].any() for level in drawn for split in level
    )
    # A user's scorer or metric may leave those rows out.
    is_built_in = any(
        scorer.is_default or (scorer.parts and is_from_sklearn(scorer.parts.function))
        for level in scorers
        for scorer in level.scorers
    )
    if is_scored.any() and is_tested and is_built_in:
        log.warn(
            f"{is_unlabelled.sum()} of {data.n_rows} rows are unlabelled (y is -1). "
            "The semi-supervised model never predicts -1, so those in a test set count "
            "as errors and the scores are too low. Pass a scorer that leaves them out, "
            "or splits that test labelled rows only."
        )
