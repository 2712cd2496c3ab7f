"""Intervals for the final model's score on new data.

Fold scores are correlated, because training sets overlap, so the plain t
interval over them is far too narrow. Both methods here start from the corrected
standard error of Nadeau and Bengio (2003).
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

from .._scoring.metric_info import MetricInfo


class Interval(NamedTuple):
    """An estimate with its confidence limits."""

    estimate: float
    low: float
    high: float


class UndefinedError(ValueError):
    """A figure does not exist for these scores; the message says why."""


def corrected_error(scores: np.ndarray, ratio: float) -> float:
    """Return the corrected standard error, or 0 if only rounding varies."""
    if not np.isfinite(scores).all():
        raise UndefinedError(
            f"{np.sum(~np.isfinite(scores))} of {len(scores)} outer scores are not "
            "finite; pooled_score may still be defined"
        )
    if len(scores) < 2:
        raise UndefinedError("one outer split shows no spread; use several folds")
    spread = scores.std(ddof=1)
    if spread <= 1e-12 * np.abs(scores).max():
        return 0.0
    return float(spread * np.sqrt(1 / len(scores) + ratio))


def require_spread(error: float) -> float:
    """Return a standard error, unless it is zero."""
    if not error:
        raise UndefinedError(
            "all outer folds give the same value, which shows no spread"
        )
    return error


def corrected_t_interval(
    scores: np.ndarray, ratio: float, confidence: float
) -> Interval:
    """Return the corrected t interval. It covers too seldom near a metric's limits."""
    error = require_spread(corrected_error(scores, ratio))
    mean = float(scores.mean())
    margin = float(stats.t.ppf((1 + confidence) / 2, len(scores) - 1)) * error
    return Interval(mean, mean - margin, mean + margin)


def auto_interval(
    scores: np.ndarray,
    ratio: float,
    confidence: float,
    scale: MetricInfo,
    n_folds: int,
    cap: float,
) -> Interval:
    """Return an interval shaped to the metric's range. It rests on simulation alone.

    Repeats reuse the same rows, so they add no degrees of freedom. `cap` is the
    most rows that a score in [0, 1] can be worth.
    """
    error = corrected_error(scores, ratio)
    mean = scale.sign * float(scores.mean())
    quantile = float(stats.t.ppf((1 + confidence) / 2, n_folds - 1))
    if scale.kind == "share":
        # Wilson's interval, at the sample size that gives this standard error.
        variance = max(mean * (1 - mean), 0.0)
        c = quantile**2 / (min(variance / error**2, cap) if error and variance else cap)
        margin = np.sqrt(c * variance + c**2 / 4)
        limits = (mean + c / 2 + np.array([-margin, margin])) / (1 + c)
        limits = np.array([min(limits[0], mean), max(limits[1], mean)])
    else:
        margins = quantile * require_spread(error) * np.array([-1, 1])
        is_loss = scale.kind == "loss" and mean > 0
        limits = mean * np.exp(margins / mean) if is_loss else mean + margins
    low, high = sorted((scale.sign * limits.clip(scale.low, scale.high)).tolist())
    return Interval(scale.sign * mean, low, high)
