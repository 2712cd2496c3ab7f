"""Opening the pickles of earlier releases. No other module knows of them.

Layouts 1 and 2 are those of the two releases called 0.1.0. Importing sknested calls
`install`, after which each object is brought up to date as it loads.

- A class that moves gets a line in `MOVED_CLASSES`. Older lines need no change.
- A new argument of an estimator or a Display needs nothing: it gets its default.
- Any other change of an object's attributes needs a function in `MIGRATIONS`.
- Named tuples are pickled by position, so their fields can be renamed or appended,
  but not reordered.
"""

import inspect
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import make_scorer

from ._leakage.training_rows import (
    TrainingFingerprints,
    columns_at,
    hash_columns,
    hash_values,
    mix,
)
from ._model_selection.labels import encode
from ._results.data import time_order_of
from ._results.fold import OuterFoldResult
from ._results.result import (
    FORMAT_VERSION,
    NestedCVResult,
    with_final_scores,
    with_tried_metrics,
)
from ._scoring.metric_info import info_of_parts, named_class
from ._scoring.scorers import built_in_names, built_in_scorer
from ._search import NestedSearchCV
from ._utils.fixes.scoring import accepts_sample_weight
from ._utils.typing import MatrixLike, Params

MOVED_CLASSES = {
    "_engine.folds.FoldResult": "_results.result.OuterFoldResult",
    "_group_kfold.RepeatedStratifiedGroupKFold": (
        "_model_selection.group_kfold.RepeatedStratifiedGroupKFold"
    ),
    "_leakage.fingerprints.Sieve": "_leakage.training_rows.ColumnSample",
    "_leakage.training_rows.ColumnSample": "_pickle_compat.ColumnSample",
    "_leakage.seen_rows.SeenRows": "_leakage.training_rows.TrainingFingerprints",
    "_metrics.scales.Scale": "_scoring.metric_info.MetricInfo",
    "_one_standard_error.OneStandardError": "_model_selection.refit.OneStandardError",
    "_plot.feature_stability.FeatureStabilityDisplay": (
        "_plot.selection.FeatureStabilityDisplay"
    ),
    "_plot.leakage_curve.LeakageCurveDisplay": "_plot.comparison.LeakageCurveDisplay",
    "_report.compare.Comparison": "_inspection.compare.Comparison",
    "_report.record.Record": "_results.result.NestedCVResult",
    "_report.report.NestedReport": "_inspection.report.NestedReport",
    "_results.result.OuterFoldResult": "_results.fold.OuterFoldResult",
    "_model_selection.layout.FoldLayout": "_model_selection.indices.FoldLayout",
    "_rows.Rows": "_model_selection.indices.PackedIndices",
    "_rows.Split": "_model_selection.indices.Split",
    "_stats.design.FoldLayout": "_model_selection.layout.FoldLayout",
    "_stats.intervals.Interval": "_statistics.intervals.Interval",
}


class ColumnSample(NamedTuple):
    """The rows whose hash in a column is at most a limit."""

    column: int
    limit: int


@dataclass(frozen=True)
class SampledFingerprints(TrainingFingerprints):
    """Fingerprints of layout 1, which describe only a sample of a long table."""

    sieve: Any = None

    def hashes_of(self, X: MatrixLike) -> np.ndarray:
        """Return the hashes of those rows of `X` that belong to the sample."""
        (values,) = columns_at(X, [self.sieve.column])
        is_sampled = mix(hash_values(values)) <= np.uint64(self.sieve.limit)
        return hash_columns(columns_at(X, self.places))[is_sampled]


def _migrate_fingerprints(fingerprints: TrainingFingerprints, state: Params) -> Params:
    if state.get("sieve") is not None:
        object.__setattr__(fingerprints, "__class__", SampledFingerprints)
    return {"places": None} | state


def _migrate_fold(fold: OuterFoldResult, state: Params) -> Params:
    if state.get("is_traced"):  # layout 1, which checkpoints hold too
        state = state | {
            "diagnostics": {"used_features": (state["used"], state["terms"])}
        }
    return _known_fields(OuterFoldResult, state)


def _migrate_search(search: NestedSearchCV, state: Params) -> Params:
    if "_record" not in state:
        return state
    # A mean over folds that cannot define the metric has just been corrected.
    state = state | {"nested_score_": state["_record"].nested_score()}
    return {"_training_rows": None} | state


def _migrate_result(result: NestedCVResult, state: Params) -> Params:
    layout = state.get("format_version", 1)
    if layout > FORMAT_VERSION:
        raise ValueError(
            f"This result has format {layout}, while this release reads formats up to "
            f"{FORMAT_VERSION}. Upgrade sknested to open it."
        )
    if layout == 1:
        times = time_order_of(state["splits"], state["n_rows"])
        state = state | {"metrics": state["scales"], "time_order": times}
    state = _known_fields(NestedCVResult, state | {"format_version": FORMAT_VERSION})
    if layout == FORMAT_VERSION:
        return state
    with warnings.catch_warnings():
        # A pooled score that fails is NaN, which the report shows.
        warnings.simplefilter("ignore")
        # Validation rows kept no gap, so they followed the plain order of time.
        result = NestedCVResult(**state | {"validation_times": state["time_order"]})
        for step in (_with_groups, _with_description, _with_routes, _with_metric_info):
            result = step(result)
        return vars(with_final_scores(with_tried_metrics(result), warnings.warn))


def _known_fields(cls: type, state: Params) -> Params:
    """Return the fields of a dataclass, with defaults for those that `state` lacks."""
    return vars(cls(**{f.name: state[f.name] for f in fields(cls) if f.name in state}))


def _with_groups(result: NestedCVResult) -> NestedCVResult:
    """Give a result one column of groups, if its fit had any."""
    if not result.has_groups:
        return result
    if result.groups is None:
        # Layout 1 did not keep the groups, but each of them lies within one fold.
        folds = np.full(result.n_rows, -1)
        for idx, rows in reversed(list(enumerate(result.tests))):
            folds[rows] = idx
        return replace(result, groups=folds, groups_are="folds")
    if result.groups.size == result.n_rows:
        return replace(result, groups=result.groups.ravel())
    # In layout 2, a group could be a combination of several columns.
    columns = encode(result.groups)[1].reshape(result.n_rows, -1)
    codes = np.unique(columns, axis=0, return_inverse=True)[1].ravel()
    return replace(result, groups=codes, groups_are="codes")


def _with_description(result: NestedCVResult) -> NestedCVResult:
    # The checksums read only a sample of large data. Without them, the responses of the
    # refitted winners show whether the data is the same.
    description = {k: v for k, v in result.description.items() if k != "digest"}
    if "metadata" in description:
        description["metadata"] = dict.fromkeys(description["metadata"])
        # Weights that no score took were for the fits. Of any others, it is not known.
        has_weights = any("sample_weight" in name for name in description["metadata"])
        description["weighted_fits"] = has_weights and result.sample_weight is None
    if "family" in description:
        description["is_refitted"] = False
    if "steps" in description:
        # The text of the arguments has changed, so only the classes are compared.
        steps = description["steps"]
        description["step_starts"] = [re.split(r"\W", step)[0] for step in steps]
    return replace(result, description=description)


def _with_routes(result: NestedCVResult) -> NestedCVResult:
    """Route the weights to the built-in metrics of layout 1 that take them."""
    routes, weights = {}, {"sample_weight": "sample_weight"}
    for key, info in result.metrics.items():
        if info.label in built_in_names():
            takes_weights = accepts_sample_weight(built_in_scorer(info.label))
            is_weighted = takes_weights and result.sample_weight is not None
            routes[key] = weights if is_weighted else {}
    return replace(result, routes=routes | result.routes)


def _with_metric_info(result: NestedCVResult) -> NestedCVResult:
    """Describe the metrics as a new result would, so that the two can be compared."""
    metrics, scorers = {}, {}
    for key, info in result.metrics.items():
        metrics[key] = info._replace(sign=-1) if info.label[:4] == "neg_" else info
        if parts := result.stored_parts(key):
            metrics[key] = info_of_parts(parts, predicts_labels=result.has_labels)
            scorers[key] = make_scorer(parts.function, **parts.keywords)
    return replace(result, metrics=metrics, named_class=named_class([scorers], []))


# Each function gets the object that is being loaded and its pickled attributes, and
# returns the attributes that it has today.
MIGRATIONS: dict[type, Callable[[Any, Params], Params]] = {
    NestedCVResult: _migrate_result,
    NestedSearchCV: _migrate_search,
    OuterFoldResult: _migrate_fold,
    TrainingFingerprints: _migrate_fingerprints,
}


def install() -> None:
    """Register the old names, and let old attributes be migrated as they load."""
    for old in MOVED_CLASSES:
        new = old
        while new in MOVED_CLASSES:
            new = MOVED_CLASSES[new]
        module, _, name = f"{__package__}.{new}".rpartition(".")
        moved = getattr(import_module(module), name)
        module, _, name = f"{__package__}.{old}".rpartition(".")
        setattr(_module_or_placeholder(module), name, moved)
    for cls, migrate in MIGRATIONS.items():
        _migrate_on_load(cls, migrate)
    for name, public in vars(sys.modules[str(__package__)]).items():
        if name.endswith("Display") or hasattr(public, "get_params"):
            _migrate_on_load(public, _adding_defaults(public))


def _module_or_placeholder(name: str) -> ModuleType:
    """Return a module, or register an empty one, with its parents, if it is gone."""
    if name not in sys.modules:
        parent = _module_or_placeholder(name.rpartition(".")[0])
        if hasattr(parent, "__path__") and find_spec(name):
            return import_module(name)
        sys.modules[name] = ModuleType(name)
    return sys.modules[name]


def _adding_defaults(cls: type) -> Callable[[Any, Params], Params]:
    """Return a migration that adds the arguments of a class which a pickle lacks."""
    arguments = inspect.signature(cls).parameters.values()
    defaults = {p.name: p.default for p in arguments if p.default is not p.empty}
    return lambda _, state: defaults | state


def _migrate_on_load(cls: type, migrate: Callable[[Any, Params], Params]) -> None:
    restore = getattr(
        cls, "__setstate__", lambda own, state: own.__dict__.update(state)
    )

    def __setstate__(self: object, state: Params) -> None:
        restore(self, migrate(self, state))

    cls.__setstate__ = __setstate__  # type: ignore[attr-defined]
