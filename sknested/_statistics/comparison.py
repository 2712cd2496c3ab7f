"""Comparing two models on identical splits."""

import numpy as np
from scipy import stats

from .intervals import StandardError, t_interval


def paired_comparison(
    difference: float, error: StandardError, rope: float, confidence: float
) -> dict[str, float]:
    """Return a difference's t test, and the posterior of Benavoli et al. (2017)."""
    _, low, high = t_interval(difference, error, confidence)
    above = stats.t.sf(rope, error.freedom, difference, error.value)
    below = stats.t.cdf(-rope, error.freedom, difference, error.value)
    return {
        "low": low,
        "high": high,
        "pvalue": 2 * stats.t.sf(abs(difference) / error.value, error.freedom),
        "prob_first": above,
        "prob_rope": max(1 - above - below, 0.0) if rope else 0.0,
        "prob_second": below,
    }


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Adjust p-values for their number, by Holm's method. NaN is not a test."""
    n_tests = np.count_nonzero(~np.isnan(pvalues))
    order = np.argsort(pvalues)[:n_tests]
    scaled = pvalues[order] * np.arange(n_tests, 0, -1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted
