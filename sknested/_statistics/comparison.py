"""Comparing two models on identical splits."""

import numpy as np
from scipy import stats

from .intervals import corrected_error, corrected_t_interval


def paired_comparison(
    differences: np.ndarray, ratio: float, rope: float, confidence: float
) -> dict[str, float]:
    """Return the corrected t test and the posterior of Benavoli et al. (2017).

    Both are conservative when training sets overlap less than in K-fold.
    """
    mean, low, high = corrected_t_interval(differences, ratio, confidence)
    error, freedom = corrected_error(differences, ratio), len(differences) - 1
    above = stats.t.sf(rope, freedom, mean, error)
    below = stats.t.cdf(-rope, freedom, mean, error)
    return {
        "low": low,
        "high": high,
        "pvalue": 2 * stats.t.sf(abs(mean) / error, freedom),
        "prob_first": above,
        "prob_rope": max(1 - above - below, 0.0) if rope else 0.0,
        "prob_second": below,
    }


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Adjust p-values for their number, by Holm's method. NaN stays NaN."""
    order = np.argsort(pvalues)
    scaled = pvalues[order] * np.arange(len(pvalues), 0, -1)
    adjusted = np.empty(len(pvalues))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted
