"""Displays, one per file. They read reports and results through their methods."""

from .comparison import ComparisonDisplay
from .feature_stability import FeatureStabilityDisplay
from .leakage_curve import LeakageCurveDisplay
from .nested_score import NestedScoreDisplay
from .page import figures_for
from .selection import SelectionDisplay

__all__ = [
    "ComparisonDisplay",
    "FeatureStabilityDisplay",
    "LeakageCurveDisplay",
    "NestedScoreDisplay",
    "SelectionDisplay",
    "figures_for",
]
