"""Comparing two models on identical splits."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from .intervals import StandardError, jackknife_error, t_interval


def error_of_difference(gaps: Sequence[np.ndarray], factor: float) -> StandardError:
    """Return `jackknife_error`, with fewer degrees of freedom if few blocks dominate.

    `gaps` holds, for each repeat, the difference of two scores without each block.
    Two models often differ on a few rows only.
    """
    error = jackknife_error(gaps, factor)
    if not error.value:
        return error
    # Dividing first keeps the fourth powers in range.
    squares = np.concatenate([(own - own.mean()) / error.value for own in gaps]) ** 2
    second, fourth = squares.sum() / len(gaps), (squares**2).sum() / len(gaps)
    excess = fourth - second**2 / (error.freedom + 1)
    freedom = min(error.freedom, 2 * second**2 / excess if excess > 0 else np.inf)
    return StandardError(error.value, float(freedom))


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
