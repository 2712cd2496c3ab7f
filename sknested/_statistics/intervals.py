"""Intervals for the final model's score on new data.

Fold scores are correlated, because training sets overlap, so the plain t
interval over them is far too narrow. A mean over folds gets the corrected standard
error of Nadeau and Bengio (2003) instead.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._scoring.metric_info import MetricInfo


class Interval(NamedTuple):
    """An estimate with its confidence limits."""

    estimate: float
    low: float
    high: float


class StandardError(NamedTuple):
    """A standard error with its degrees of freedom."""

    value: float
    freedom: float

    def quantile(self, confidence: float) -> float:
        """Return Student's quantile for a two-sided interval."""
        return float(special.stdtrit(self.freedom, (1 + confidence) / 2))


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


def t_interval(estimate: float, error: StandardError, confidence: float) -> Interval:
    """Return a symmetric interval. It covers too seldom near a metric's limits."""
    if not error.value:
        raise UndefinedError("all scores have the same value, which shows no spread")
    margin = error.quantile(confidence) * error.value
    return Interval(estimate, estimate - margin, estimate + margin)


def shaped_interval(
    estimate: float,
    error: StandardError,
    confidence: float,
    info: MetricInfo,
    cap: float,
) -> Interval:
    """Return an interval shaped to the metric's range. It rests on simulation alone.

    `cap` is the most independent rows that a score in [0, 1] can be worth.
    """
    mean = info.sign * estimate
    if info.kind == "share":
        # Wilson's interval, at the sample size that gives this standard error.
        variance = max(mean * (1 - mean), 0.0)
        if error.value and variance:
            cap = min(variance / error.value**2, cap)
        c = error.quantile(confidence) ** 2 / cap
        margin = np.sqrt(c * variance + c**2 / 4)
        limits = (mean + c / 2 + np.array([-margin, margin])) / (1 + c)
        limits = np.array([min(limits[0], mean), max(limits[1], mean)])
    else:
        margins = np.array(t_interval(0.0, error, confidence)[1:])
        is_loss = info.kind == "loss" and mean > 0
        limits = mean * np.exp(margins / mean) if is_loss else mean + margins
    low, high = sorted((info.sign * limits.clip(info.low, info.high)).tolist())
    return Interval(estimate, low, high)
