"""The most common metrics as functions of arrays that are known to be valid.

The order of operations is chosen so that results equal scikit-learn's to the last bit,
since a tie that it sees must be a tie here too. A result that is not finite means "ask
scikit-learn", which also issues the warning that is due.
"""

from typing import TypeAlias

import numpy as np

from .._utils.fixes.scoring import descending_order, logarithm

Weights: TypeAlias = np.ndarray | None


def _mean(values: np.ndarray, weights: Weights) -> np.ndarray:
    if weights is None:
        return values.sum(axis=-1) / values.shape[-1]
    return (values * weights).sum(axis=-1) / weights.sum()


# Means over rows. The first axis of a response is the candidate.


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


def accuracy(y: np.ndarray, predicted: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the share of right predictions."""
    return _mean(predicted == y, weights)


def log_loss(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the mean negative log-likelihood. `y` holds each row's column."""
    eps = np.finfo(probabilities.dtype).eps
    of_truth = np.ascontiguousarray(probabilities[:, np.arange(len(y)), y])
    return _mean(-logarithm(np.clip(of_truth, eps, 1 - eps)), weights)


# Metrics of counts, for one candidate. Labels are codes from 0, and 1 is positive.


def class_rate(
    y: np.ndarray, predicted: np.ndarray, weights: Weights, recall: float, average: str
) -> float:
    """Return precision, F1 or recall, for a share of `recall` of 0, 0.5 or 1."""
    n_classes = max(y.max(), predicted.max()) + 1
    right, actual, called = (
        np.bincount(codes, weights, n_classes + 1)[:-1]
        for codes in (np.where(y == predicted, y, n_classes), y, predicted)
    )
    # scikit-learn splits these into right and wrong rows, and adds them up again.
    actual, called = right + (actual - right), right + (called - right)
    rates = right / (recall * actual + (1 - recall) * called)
    if average == "binary":
        return rates[1]
    # A class counts only if it is true or predicted for some row, whatever its weight.
    occurs = np.bincount(np.concatenate([y, predicted])) > 0
    support = actual[occurs] if average == "weighted" else None
    return float(_mean(rates[occurs], support))


def balanced_accuracy(y: np.ndarray, predicted: np.ndarray, weights: Weights) -> float:
    """Return the mean of the classes' recalls."""
    n = max(y.max(), predicted.max()) + 1
    confusion = np.bincount(y * n + predicted, weights, n**2).reshape(n, n)
    return float(_mean(confusion.diagonal() / confusion.sum(axis=1), None))


def _passing(y: np.ndarray, confidence: np.ndarray, weights: Weights) -> np.ndarray:
    """Count the positives and negatives at or above each distinct threshold."""
    if weights is None:
        order, weights = np.argsort(-confidence), np.ones(len(y))
    else:
        order = descending_order(confidence)
        order = order[weights[order] != 0]
    ranked, y, weights = confidence[order], y[order], weights[order]
    is_last = np.append(ranked[:-1] != ranked[1:], True)
    return np.cumsum([y * weights, (1 - y) * weights], axis=1)[:, is_last]


def roc_auc(y: np.ndarray, confidence: np.ndarray, weights: Weights) -> float:
    """Return the area under the ROC curve."""
    counts = _passing(y, confidence, weights)
    strides = counts[:, 1:] - counts[:, :-1]
    is_corner = np.ones(counts.shape[1], dtype=bool)
    is_corner[1:-1] = (strides[:, 1:] != strides[:, :-1]).any(axis=0)
    curve = np.zeros((2, is_corner.sum() + 1))
    curve[:, 1:] = counts[:, is_corner] / counts[:, -1:]
    height, width = curve
    return ((width[1:] - width[:-1]) * (height[1:] + height[:-1]) / 2).sum()


def average_precision(y: np.ndarray, confidence: np.ndarray, weights: Weights) -> float:
    """Return the area under the stepped precision-recall curve."""
    positives, negatives = _passing(y, confidence, weights)
    gain = np.diff(positives / positives[-1], prepend=0)
    return (gain[::-1] * (positives / (positives + negatives))[::-1]).sum()
