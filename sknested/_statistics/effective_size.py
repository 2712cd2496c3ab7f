"""How many independent rows some weighted or grouped rows are worth."""

from collections.abc import Sequence

import numpy as np


def intraclass_correlation(values: np.ndarray, groups: np.ndarray) -> float:
    """Return the share of variance that lies between groups, from a one-way ANOVA.

    `values` has one or several columns, whose variances are added. `groups` holds
    every code from 0 to its maximum. The result is 0 if nothing varies.
    """
    sizes, n_rows = np.bincount(groups), len(groups)
    values = values.reshape(n_rows, -1).astype(float)
    values = values - values.mean(axis=0)
    total = (values**2).sum()
    if not (1 < len(sizes) < n_rows and total > 0):
        return 0.0
    between = sum((np.bincount(groups, c) ** 2 / sizes).sum() for c in values.T)
    within = (total - between) / (n_rows - len(sizes))
    typical_size = (n_rows - (sizes**2).sum() / n_rows) / (len(sizes) - 1)
    variance = max((between / (len(sizes) - 1) - within) / typical_size, 0.0)
    return float(min(variance / (variance + within), 1.0))


def effective_size(
    weights: np.ndarray, groups: np.ndarray, correlation: float
) -> float:
    """Return the number of independent rows with the precision of a weighted mean.

    With equal weights and groups of equal size, this is the number of rows at
    `correlation` 0, and the number of groups at 1.
    """
    if not weights.any():
        return 0.0
    apart, together = (weights**2).sum(), (np.bincount(groups, weights) ** 2).sum()
    variance = (1 - correlation) * apart + correlation * together
    return float(weights.sum() ** 2 / variance)


def size_of_class_mean(sizes: Sequence[float]) -> float:
    """Return the worth of a mean of per-class shares; 4 n+ n- / n for two classes."""
    present = [size for size in sizes if size > 0]
    return len(present) ** 2 / sum(1 / size for size in present)
