"""Names that are about to go."""

import numpy as np

from .._results.result import NestedCVResult
from .._scoring.pooling import Metric
from .._scoring.small_folds import Trial


def find_small_folds(result: NestedCVResult, metric: Metric) -> np.ndarray:
    """Mark the folds that cannot define a metric."""
    return Trial.of(metric, result.targets).small_folds(result.tests)


def small_folds_caveat(result: NestedCVResult, key: str) -> None:
    """Return nothing, since such scores are pooled."""
