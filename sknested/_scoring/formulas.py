"""Common metrics as array functions, for many candidates at once.

The first axis of a response is the candidate. The order of operations is chosen
so that results equal scikit-learn's to the last bit, since a tie that it sees
must be a tie here too. A result that is not finite means "ask scikit-learn",
which also issues the warning that is due.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from .._utils.fixes.scoring import descending_order, logarithm

Weights: TypeAlias = np.ndarray | None


def _mean(values: np.ndarray, weights: Weights) -> np.ndarray:
    if weights is None:
        return values.sum(axis=-1) / values.shape[-1]
    return (values * weights).sum(axis=-1) / weights.sum(axis=-1)


# Predicted numbers


def squared_error(y: np.ndarray, predicted: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the mean squared error."""
    return _mean((y - predicted) ** 2, weights)


def root_squared_error(
    y: np.ndarray, predicted: np.ndarray, weights: Weights
) -> np.ndarray:
    """Return the root of the mean squared error."""
    return np.sqrt(squared_error(y, predicted, weights))


def absolute_error(
    y: np.ndarray, predicted: np.ndarray, weights: Weights
) -> np.ndarray:
    """Return the mean absolute error."""
    return _mean(np.abs(predicted - y), weights)


def median_error(y: np.ndarray, predicted: np.ndarray, weights: None) -> np.ndarray:
    """Return the median absolute error."""
    return np.median(np.abs(predicted - y), axis=-1)


def relative_error(
    y: np.ndarray, predicted: np.ndarray, weights: Weights
) -> np.ndarray:
    """Return the mean absolute percentage error, as a fraction."""
    size = np.maximum(np.abs(y), y.dtype.type(np.finfo(np.float64).eps))
    return _mean(np.abs(predicted - y) / size, weights)


def r2(y: np.ndarray, predicted: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the coefficient of determination."""
    residual, total = (y - predicted) ** 2, (y - _mean(y, weights)) ** 2
    if weights is not None:
        residual, total = weights * residual, weights * total
    return 1 - residual.sum(axis=-1) / total.sum()


def explained_variance(
    y: np.ndarray, predicted: np.ndarray, weights: Weights
) -> np.ndarray:
    """Return the share of variance that is explained, whatever the mean residual."""
    residual, total = (
        _mean((values - _mean(values, weights)[..., None]) ** 2, weights)
        for values in (y - predicted, y)
    )
    return 1 - residual / total


# Predicted labels, as codes from 0


def accuracy(y: np.ndarray, predicted: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the share of right predictions."""
    return _mean(predicted == y, weights)


def _count(codes: np.ndarray, n_codes: int, weights: Weights) -> np.ndarray:
    """Add up the rows' weights by candidate and code."""
    bins = codes + n_codes * np.arange(len(codes))[:, None]
    if weights is not None:
        weights = np.broadcast_to(weights, codes.shape).ravel()
    return np.bincount(bins.ravel(), weights, len(codes) * n_codes).reshape(-1, n_codes)


def _tally(
    y: np.ndarray, predicted: np.ndarray, weights: Weights
) -> tuple[np.ndarray, ...]:
    """Count right, actual and predicted rows by candidate and class."""
    n_classes = max(y.max(), predicted.max()) + 1
    right = _count(np.where(predicted == y, y, n_classes), n_classes + 1, weights)[
        :, :-1
    ]
    actual = np.repeat(_count(y[None], n_classes, weights), len(predicted), axis=0)
    return right, actual, _count(predicted, n_classes, weights)


class Rate(NamedTuple):
    """Precision, recall or an F-score, and the value for a zero denominator."""

    name: str
    average: str
    beta: float
    undefined: float


def class_rate(
    y: np.ndarray, predicted: np.ndarray, weights: Weights, rate: Rate
) -> np.ndarray:
    """Return a rate, averaged over the classes or for the class 1."""
    right, actual, called = _tally(y, predicted, weights)
    # A class counts for a candidate only if it is true or predicted for some row.
    occurs = (actual if weights is None else _count(y[None], actual.shape[1], None)) > 0
    if not occurs.all():
        occurs = occurs | (_count(predicted, actual.shape[1], None) > 0)
    if occurs.all():
        return _average_rate(right, actual, called, rate)
    return np.concatenate(
        [
            _average_rate(r[None, own], a[None, own], c[None, own], rate)
            for own, r, a, c in zip(occurs, right, actual, called)
        ]
    )


def _average_rate(
    right: np.ndarray, actual: np.ndarray, called: np.ndarray, rate: Rate
) -> np.ndarray:
    # scikit-learn splits these into right and wrong rows, and adds them up again.
    actual, called = right + (actual - right), right + (called - right)
    if rate.average == "micro":
        right, actual, called = (
            c.sum(1, keepdims=True) for c in (right, actual, called)
        )
    if rate.name == "f":
        right, total = (1 + rate.beta**2) * right, rate.beta**2 * actual + called
    else:
        total = called if rate.name == "precision" else actual
    rates = np.where(total == 0, rate.undefined, right / total)
    if rate.average == "binary":
        return rates[:, 1]
    return _mean(rates, actual if rate.average == "weighted" else None)


def balanced_accuracy(
    y: np.ndarray, predicted: np.ndarray, weights: Weights
) -> np.ndarray:
    """Return the mean of the classes' recalls."""
    n_classes = max(y.max(), predicted.max()) + 1
    recalls = np.empty((len(predicted), n_classes))
    for candidate, codes in enumerate(predicted):
        confusion = np.bincount(y * n_classes + codes, weights, n_classes**2)
        confusion = confusion.reshape(n_classes, n_classes)
        recalls[candidate] = confusion.diagonal() / confusion.sum(axis=1)
    return _mean(recalls, None)


def matthews(y: np.ndarray, predicted: np.ndarray, weights: None) -> np.ndarray:
    """Return Matthews' correlation coefficient."""
    right, actual, called = (
        count.astype(float) for count in _tally(y, predicted, None)
    )
    n = float(len(y))
    covariance = right.sum(1) * n - (actual * called).sum(1)
    return covariance / np.sqrt(
        (n**2 - (called**2).sum(1)) * (n**2 - (actual**2).sum(1))
    )


# Confidence in class 1 of two


def _passing(
    y: np.ndarray, confidence: np.ndarray, weights: Weights
) -> tuple[np.ndarray, np.ndarray]:
    """Count the positives and negatives at or above each distinct threshold."""
    if weights is None:
        order = np.argsort(-confidence)
    else:
        order = descending_order(confidence)
        order = order[weights[order] != 0]
    ranked, y = confidence[order], y[order]
    is_last = np.ones(len(y), dtype=bool)
    is_last[:-1] = ranked[:-1] != ranked[1:]
    if weights is None:
        positives = np.cumsum(y)[is_last]
        return positives, np.flatnonzero(is_last) + 1 - positives
    weights = weights[order]
    return np.cumsum(y * weights)[is_last], np.cumsum((1 - y) * weights)[is_last]


def roc_auc(y: np.ndarray, confidences: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the area under the ROC curve."""
    areas = np.empty(len(confidences))
    for candidate, confidence in enumerate(confidences):
        counts = np.array(_passing(y, confidence, weights))
        strides = counts[:, 1:] - counts[:, :-1]
        is_corner = np.ones(counts.shape[1], dtype=bool)
        is_corner[1:-1] = (strides[:, 1:] != strides[:, :-1]).any(axis=0)
        curve = np.zeros((2, is_corner.sum() + 1))
        curve[:, 1:] = counts[:, is_corner] / counts[:, -1:]
        height, width = curve
        areas[candidate] = (
            (width[1:] - width[:-1]) * (height[1:] + height[:-1]) / 2
        ).sum()
    return areas


def average_precision(
    y: np.ndarray, confidences: np.ndarray, weights: Weights
) -> np.ndarray:
    """Return the area under the stepped precision-recall curve."""
    areas = np.empty(len(confidences))
    for candidate, confidence in enumerate(confidences):
        positives, negatives = _passing(y, confidence, weights)
        gain = np.diff(positives / positives[-1], prepend=0)
        areas[candidate] = (
            gain[::-1] * (positives / (positives + negatives))[::-1]
        ).sum()
    return areas


# Probabilities, one column per class


def log_loss(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the mean negative log-likelihood."""
    eps = np.finfo(probabilities.dtype).eps
    of_truth = np.ascontiguousarray(probabilities[:, np.arange(len(y)), y])
    return _mean(-logarithm(np.clip(of_truth, eps, 1 - eps)), weights)


def brier(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the Brier score, which is halved for two classes."""
    n_classes = probabilities.shape[-1]
    distances = (
        (np.eye(n_classes, dtype=probabilities.dtype)[y] - probabilities) ** 2
    ).sum(axis=-1)
    return _mean(distances, weights) * (0.5 if n_classes == 2 else 1.0)


def one_against_rest_auc(
    y: np.ndarray, probabilities: np.ndarray, weights: Weights
) -> np.ndarray:
    """Return the mean over classes of each one's AUC against all others."""
    if probabilities.ndim == 2:
        return roc_auc(y, probabilities, weights)
    columns = range(probabilities.shape[-1])
    areas = [roc_auc(y == c, probabilities[:, :, c], weights) for c in columns]
    return _mean(np.column_stack(areas), None)
