"""Fast, honest nested cross-validation for scikit-learn."""

from ._exceptions import LeakageError, LeakageWarning
from ._group_kfold import RepeatedStratifiedGroupKFold
from ._leakage_curve import leakage_curve
from ._one_standard_error import one_standard_error
from ._permutation import permutation_test
from ._pipeline import FoldSafePipeline, make_fold_safe_pipeline
from ._plot import (
    ComparisonDisplay,
    FeatureStabilityDisplay,
    LeakageCurveDisplay,
    NestedScoreDisplay,
    SelectionDisplay,
)
from ._report import NestedReport, compare
from ._search import NestedSearchCV
from ._version import __version__

__all__ = [
    "ComparisonDisplay",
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
    "__version__",
    "compare",
    "leakage_curve",
    "make_fold_safe_pipeline",
    "one_standard_error",
    "permutation_test",
]
