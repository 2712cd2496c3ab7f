"""Standard errors, limits and tests for the final model's score on new data."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from .._exceptions import warn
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


def or_nan(subject: str, compute: Callable[[], float]) -> float:
    """Return a figure, or else NaN with a warning that says why it is not defined."""
    try:
        return float(compute())
    except UndefinedError as reason:
        warn(f"{subject} is not defined: {reason}.")
        return np.nan


# Standard errors


def corrected_error(scores: np.ndarray, ratio: float) -> StandardError:
    """Return the standard error of a mean over folds (Nadeau and Bengio, 2003).

    Training sets overlap, so the plain one is far too small. `ratio` is the size of a
    test set over that of a training set. The error is 0 if only rounding varies.
    """
    if not np.isfinite(scores).all():
        raise UndefinedError(
            f"{np.sum(~np.isfinite(scores))} of {len(scores)} outer scores are not "
            "finite; report.evaluate may still be defined"
        )
    if len(scores) < 2:
        raise UndefinedError("one outer split shows no spread; use several folds")
    spread = scores.std(ddof=1)
    if spread <= 1e-12 * np.abs(scores).max():
        spread = 0.0
    value = spread * np.sqrt(1 / len(scores) + ratio)
    return StandardError(float(value), len(scores) - 1)


def jackknife_error(left_out: Sequence[np.ndarray], factor: float) -> StandardError:
    """Return the standard error, given each repeat's scores without each block.

    The jackknife sees only how test rows vary. Its variance is multiplied by `factor`,
    to allow for the variation of the model. Repeats reuse the same rows, so their
    variances are averaged.
    """
    if min(map(len, left_out)) < 2:
        raise UndefinedError("the score rests on a single row or group")
    if not all(np.isfinite(scores).all() for scores in left_out):
        raise UndefinedError("the score is not defined without one row or group")
    variance = np.mean([(len(scores) - 1) * scores.var() for scores in left_out])
    if all(np.ptp(scores) <= 1e-13 * np.abs(scores).max() for scores in left_out):
        variance = 0.0
    n_blocks = np.mean([len(scores) for scores in left_out])
    return StandardError(float(np.sqrt(factor * variance)), float(n_blocks - 1))


# Limits


def t_interval(estimate: float, error: StandardError, confidence: float) -> Interval:
    """Return a symmetric interval. It covers too seldom near a metric's limits."""
    if not error.value:
        raise UndefinedError("all scores have the same value, which shows no spread")
    margin = error.quantile(confidence) * error.value
    return Interval(estimate, estimate - margin, estimate + margin)


def wilson_limits(
    share: float | np.ndarray, size: float | np.ndarray, quantile: float
) -> np.ndarray:
    """Return Wilson's lower and upper limit for a share of `size` independent rows."""
    share, c = np.clip(share, 0, 1), quantile**2 / size
    margin = np.sqrt(c * share * (1 - share) + c**2 / 4)
    low, high = ((share + c / 2 + side * margin) / (1 + c) for side in (-1, 1))
    # Rounding must not leave a share of 0 or 1 outside.
    return np.array([np.clip(low, 0, share), np.clip(high, share, 1)])


def shape_of(info: MetricInfo) -> str:
    """Return the name of the limits that suit a metric's range."""
    if info.kind == "share":
        return "Wilson"
    # R² and its kin are 1 minus a loss.
    is_of_loss = info.kind == "loss" or (info.low, info.high) == (-np.inf, 1)
    return "log-scale t" if is_of_loss else "t"


def shaped_interval(
    estimate: float,
    error: StandardError,
    confidence: float,
    info: MetricInfo,
    cap: float,
    rivals: Sequence[float] = (),
) -> Interval:
    """Return an interval shaped to the metric's range. It rests on simulation alone.

    Parameters
    ----------
    estimate, error, confidence
        The score with the scorer's sign, its standard error, and the level.

    info : MetricInfo
        The kind and range of the metric.

    cap : float
        The most independent rows that a score in [0, 1] can be worth.

    rivals : sequence of float
        Other estimates of the same score. Each limit moves outwards by as much as the
        farthest of them lies on its side of `estimate`.
    """
    mean = info.sign * estimate
    if info.kind == "share":
        if error.value and 0 < mean < 1:
            cap = min(mean * (1 - mean) / error.value**2, cap)
        limits = wilson_limits(mean, cap, error.quantile(confidence))
    else:
        margins = np.array(t_interval(0.0, error, confidence)[1:])
        limits = mean + margins
        with np.errstate(over="ignore"):
            if info.kind == "loss" and mean > 0:
                limits = mean * np.exp(margins / mean)
            elif (info.low, info.high) == (-np.inf, 1) and mean < 1:
                # R² and its kin are 1 minus a loss.
                limits = 1 - (1 - mean) * np.exp(-margins / (1 - mean))
    gaps = info.sign * np.array([estimate, *rivals]) - mean
    limits = (limits + np.array([gaps.min(), gaps.max()])).clip(info.low, info.high)
    low, high = sorted((info.sign * limits).tolist())
    return Interval(estimate, low, high)


# How many independent rows some weighted or grouped rows are worth


def intraclass_correlation(values: np.ndarray, groups: np.ndarray) -> float:
    """Return the share of variance that lies between groups, from a one-way ANOVA.

    `values` has one or several columns, whose variances are added. The result is 0 if
    nothing varies.
    """
    groups = np.unique(groups, return_inverse=True)[1]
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
    weights: np.ndarray, rows: np.ndarray, groups: np.ndarray, correlation: float
) -> float:
    """Return the number of independent rows with the precision of a weighted mean.

    Each entry has a weight, the code of its row and that of its group. The entries of
    one row, which repeats give, count as one. With equal weights and groups of equal
    size, the result is the number of rows at `correlation` 0, and of groups at 1.
    """
    if not weights.any():
        return 0.0
    apart, together = ((np.bincount(c, weights) ** 2).sum() for c in (rows, groups))
    variance = (1 - correlation) * apart + correlation * together
    return float(weights.sum() ** 2 / variance)


# Comparing two models on the same rows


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
