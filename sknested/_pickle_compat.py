"""The names under which earlier releases pickled classes that have since moved.

A class whose fields changed also needs a ``__setstate__``. Named tuples are pickled
by position, so their fields can be renamed or appended, but not reordered.
"""

import sys
from importlib import import_module
from types import ModuleType

MOVED_CLASSES = {
    "_engine.folds.FoldResult": "_results.result.OuterFoldResult",
    "_group_kfold.RepeatedStratifiedGroupKFold": (
        "_model_selection.group_kfold.RepeatedStratifiedGroupKFold"
    ),
    "_leakage.fingerprints.Sieve": "_leakage.training_rows.ColumnSample",
    "_leakage.seen_rows.SeenRows": "_leakage.training_rows.TrainingFingerprints",
    "_metrics.scales.Scale": "_scoring.metric_info.MetricInfo",
    "_one_standard_error.OneStandardError": "_model_selection.refit.OneStandardError",
    "_report.compare.Comparison": "_inspection.compare.Comparison",
    "_report.record.Record": "_results.result.NestedCVResult",
    "_report.report.NestedReport": "_inspection.report.NestedReport",
    "_rows.Rows": "_model_selection.indices.PackedIndices",
    "_rows.Split": "_model_selection.indices.Split",
    "_stats.design.FoldLayout": "_model_selection.layout.FoldLayout",
    "_stats.intervals.Interval": "_statistics.intervals.Interval",
}


def register_old_names() -> None:
    """Make each moved class importable under the name that old pickles hold."""
    for old, new in MOVED_CLASSES.items():
        module, _, name = f"{__package__}.{new}".rpartition(".")
        moved = getattr(import_module(module), name)
        module, _, name = f"{__package__}.{old}".rpartition(".")
        setattr(_module_or_placeholder(module), name, moved)


def _module_or_placeholder(name: str) -> ModuleType:
    """Return a loaded module, or register an empty one, with its parents."""
    if name not in sys.modules:
        _module_or_placeholder(name.rpartition(".")[0])
        sys.modules[name] = ModuleType(name)
    return sys.modules[name]
