"""Fast, honest nested cross-validation for scikit-learn."""

from . import _pickle_compat
from ._exceptions import LeakageError, LeakageWarning
from ._inspection.compare import compare
from ._inspection.report import NestedReport
from ._model_selection.group_kfold import RepeatedStratifiedGroupKFold
from ._model_selection.refit import one_standard_error
from ._model_selection.walk_forward import WalkForwardSplit
from ._pipeline.fold_safe import FoldSafePipeline, make_fold_safe_pipeline
from ._plot.comparison import ComparisonDisplay, LeakageCurveDisplay
from ._plot.decision_curve import DecisionCurveDisplay
from ._plot.nested_score import NestedScoreDisplay
from ._plot.selection import FeatureStabilityDisplay, SelectionDisplay
from ._search import NestedSearchCV
from ._tools.importance import held_out_importance
from ._tools.leakage_curve import leakage_curve
from ._tools.permutation import permutation_test
from ._version import __version__

__all__ = [
    "ComparisonDisplay",
    "DecisionCurveDisplay",
    "FeatureStabilityDisplay",
    "FoldSafePipeline",
    "LeakageCurveDisplay",
    "LeakageError",
    "LeakageWarning",
    "NestedReport",
    "NestedScoreDisplay",
    "NestedSearchCV",
    "RepeatedStratifiedGroupKFold",
    "SelectionDisplay",
    "WalkForwardSplit",
    "__version__",
    "compare",
    "held_out_importance",
    "leakage_curve",
    "make_fold_safe_pipeline",
    "one_standard_error",
    "permutation_test",
]

_pickle_compat.install()
