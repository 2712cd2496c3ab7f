"""Calibration and net benefit of probabilities, as functions of arrays.

`is_positive` marks the rows of the positive class, and `probability` is its predicted
probability. All functions take a weight for each row.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from .intervals import UndefinedError

# Keeps the logit of a probability of 0 or 1 finite.
_EPSILON = 1e-12


def _log_odds(
    is_positive: np.ndarray, probability: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    if not (weight[is_positive].sum() > 0 and weight[~is_positive].sum() > 0):
        raise UndefinedError("the held-out rows have only one class")
    return logit(np.clip(probability, _EPSILON, 1 - _EPSILON))


def calibration_intercept(
    is_positive: np.ndarray, probability: np.ndarray, weight: np.ndarray
) -> float:
    """Return the intercept of a logistic regression with the logits as an offset."""
    log_odds = _log_odds(is_positive, probability, weight)
    # The likelihood is highest where as many positives are expected as were seen.
    return brentq(lambda a: weight @ (expit(log_odds + a) - is_positive), -100, 100)


def calibration_slope(
    is_positive: np.ndarray, probability: np.ndarray, weight: np.ndarray
) -> float:
    """Return the coefficient of the logits in an unpenalised logistic regression."""
    log_odds = _log_odds(is_positive, probability, weight)
    positives, negatives = (
        log_odds[(weight > 0) & r] for r in (is_positive, ~is_positive)
    )
    if np.ptp(log_odds[weight > 0]) < 1e-9:
        raise UndefinedError("all probabilities are equal")
    if positives.min() >= negatives.max() or positives.max() <= negatives.min():
        raise UndefinedError("the probabilities separate the classes completely")
    # With a unit spread, so large a C leaves no penalty.
    model = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
    model.fit(scale(log_odds)[:, None], is_positive, weight / weight.mean())
    return float(model.coef_.item() / log_odds.std())


def quantile_bins(
    probability: np.ndarray, weight: np.ndarray, n_bins: int
) -> list[np.ndarray]:
    """Return the positions of the rows in each of some bins of equal size.

    Equal probabilities share a bin. Bins without weight are left out.
    """
    edges = np.percentile(probability, 100 * np.linspace(0, 1, n_bins + 1)[1:-1])
    codes = np.searchsorted(edges, probability)
    bins = np.split(np.argsort(codes), np.cumsum(np.bincount(codes))[:-1])
    return [rows for rows in bins if weight[rows].any()]


def net_benefit(
    is_positive: np.ndarray,
    probability: np.ndarray,
    weight: np.ndarray,
    thresholds: np.ndarray,
) -> np.ndarray:
    """Return the net benefit of treating the rows at or above each threshold.

    It is TP/n - FP/n * t / (1 - t) (Vickers and Elkin, 2006).
    """
    sides = weight * np.array([is_positive, ~is_positive])
    true, false = np.transpose([sides @ (probability >= t) for t in thresholds])
    return (true - false * thresholds / (1 - thresholds)) / weight.sum()
