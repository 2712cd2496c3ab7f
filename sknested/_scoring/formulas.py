"""Common metrics as array functions, for many candidates at once.

The first axis of a response is the candidate. The order of operations is chosen
so that results equal scikit-learn's to the last bit, since a tie that it sees
must be a tie here too. A result that is not finite means "ask scikit-learn",
which also issues the warning that is due.
"""

import numpy as np

from .._utils.fixes.scoring import logarithm

Weights = np.ndarray | None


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


def relative_error(
    y: np.ndarray, predicted: np.ndarray, weights: Weights
) -> np.ndarray:
    """Return the mean absolute percentage error, as a fraction."""
    size = np.maximum(np.abs(y), np.finfo(np.float64).eps)
    return _mean(np.abs(predicted - y) / size, weights)


def r2(y: np.ndarray, predicted: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the coefficient of determination."""
    residual, total = (y - predicted) ** 2, (y - _mean(y, weights)) ** 2
    if weights is not None:
        residual, total = weights * residual, weights * total
    return 1 - residual.sum(axis=-1) / total.sum()


# Predicted labels, as codes from 0


def accuracy(y: np.ndarray, predicted: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the share of right predictions."""
    return _mean(predicted == y, weights)


def _tally(y: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Count right, actual and predicted rows per candidate and class."""
    shape = len(predicted), y.max() + 1
    cells = predicted + shape[1] * np.arange(shape[0])[:, None]
    right, called = (
        np.bincount(counted, minlength=shape[0] * shape[1]).reshape(shape)
        for counted in (cells[predicted == y], cells.ravel())
    )
    return right, np.broadcast_to(np.bincount(y), shape), called


def class_rate(
    y: np.ndarray, predicted: np.ndarray, weights: None, rate: str, average: str | int
) -> np.ndarray:
    """Return precision, recall or F1, averaged or for the class with one code."""
    right, actual, called = _tally(y, predicted)
    if average == "micro":
        right, actual, called = (
            c.sum(1, keepdims=True) for c in (right, actual, called)
        )
    rates = (
        right
        / {"precision": called, "recall": actual, "f1": (actual + called) / 2}[rate]
    )
    if isinstance(average, str):
        return _mean(rates, actual if average == "weighted" else None)
    return rates[:, average]


def matthews(y: np.ndarray, predicted: np.ndarray, weights: None) -> np.ndarray:
    """Return Matthews' correlation coefficient."""
    right, actual, called = (count.astype(float) for count in _tally(y, predicted))
    n = float(len(y))
    covariance = right.sum(1) * n - (actual * called).sum(1)
    return covariance / np.sqrt(
        (n**2 - (called**2).sum(1)) * (n**2 - (actual**2).sum(1))
    )


# Confidence in class 1 of two


def _passing(y: np.ndarray, confidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count the positives and negatives at or above each distinct threshold."""
    order = np.argsort(-confidence)
    ranked = confidence[order]
    is_last = np.ones(len(y), dtype=bool)
    is_last[:-1] = ranked[:-1] != ranked[1:]
    positives = np.cumsum(y[order])[is_last]
    return positives, np.flatnonzero(is_last) + 1 - positives


def roc_auc(y: np.ndarray, confidences: np.ndarray, weights: None) -> np.ndarray:
    """Return the area under the ROC curve."""
    areas = np.empty(len(confidences))
    for candidate, confidence in enumerate(confidences):
        counts = np.array(_passing(y, confidence))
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
    y: np.ndarray, confidences: np.ndarray, weights: None
) -> np.ndarray:
    """Return the area under the stepped precision-recall curve."""
    areas = np.empty(len(confidences))
    for candidate, confidence in enumerate(confidences):
        positives, negatives = _passing(y, confidence)
        gain = np.diff(positives / positives[-1], prepend=0)
        areas[candidate] = (
            gain[::-1] * (positives / (positives + negatives))[::-1]
        ).sum()
    return areas


# Probabilities, one column per class


def log_loss(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the mean negative log-likelihood."""
    eps = np.finfo(np.float64).eps
    of_truth = np.ascontiguousarray(probabilities[:, np.arange(len(y)), y])
    return _mean(-logarithm(np.clip(of_truth, eps, 1 - eps)), weights)


def brier(y: np.ndarray, probabilities: np.ndarray, weights: Weights) -> np.ndarray:
    """Return the Brier score, which is halved for two classes."""
    n_classes = probabilities.shape[-1]
    distances = ((np.eye(n_classes)[y] - probabilities) ** 2).sum(axis=-1)
    return _mean(distances, weights) * (0.5 if n_classes == 2 else 1.0)


def one_against_rest_auc(
    y: np.ndarray, probabilities: np.ndarray, weights: None
) -> np.ndarray:
    """Return the mean over classes of each one's AUC against all others."""
    columns = range(probabilities.shape[-1])
    areas = [roc_auc(y == c, probabilities[:, :, c], None) for c in columns]
    return _mean(np.column_stack(areas), None)
