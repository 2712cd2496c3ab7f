"""Common metrics without each block of rows, at the cost of a few passes over them.

Every formula returns one value per block, and then the value on all rows. A value is
NaN where the remaining rows do not define the metric.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from .._utils.typing import Params

# The most elements of a blocks x rows table that are held at once.
_MAX_ELEMENTS = 250_000


class BlockedRows(NamedTuple):
    """Targets and responses as a metric takes them, with weights and blocks.

    `blocks` holds every code from 0 to its maximum. `classes` is None in regression.
    """

    y: np.ndarray
    response: np.ndarray
    weights: np.ndarray
    blocks: np.ndarray
    classes: np.ndarray | None

    @property
    def n_blocks(self) -> int:
        """The number of blocks."""
        return int(self.blocks.max()) + 1


def _sums(rows: BlockedRows, values: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the weighted sum of per-row values without each block, and with all."""
    return _add_others(np.bincount(rows.blocks, rows.weights * values))


def _add_others(by_block: np.ndarray) -> np.ndarray:
    # Subtracting from the total would lose the digits of small sums, and exact zeros.
    padded = np.concatenate([0 * by_block[:1], by_block, 0 * by_block[:1]])
    before, after = np.cumsum(padded, axis=0), np.cumsum(padded[::-1], axis=0)[::-1]
    return np.concatenate([before[:-2] + after[2:], before[-1:]])


def _mean(rows: BlockedRows, values: np.ndarray) -> np.ndarray:
    return _sums(rows, values) / _sums(rows)


# Predicted numbers


def _errors(rows: BlockedRows) -> np.ndarray:
    return np.abs(rows.y.astype(float) - rows.response)


def _relative_error(rows: BlockedRows) -> np.ndarray:
    size = np.maximum(np.abs(rows.y.astype(float)), np.finfo(float).eps)
    return _mean(rows, _errors(rows) / size)


def _r2(rows: BlockedRows) -> np.ndarray:
    y = rows.y.astype(float)
    y -= np.median(y)
    squares = _mean(rows, y**2)
    variance = squares - _mean(rows, y) ** 2
    variance[variance <= 1e-12 * squares] = np.nan
    return 1 - _mean(rows, _errors(rows) ** 2) / variance


# Predicted labels


def _class_totals(rows: BlockedRows) -> list[np.ndarray]:
    """Return the weight of right, actual and predicted rows, by class."""
    assert rows.classes is not None
    actual, predicted = (np.searchsorted(rows.classes, v) for v in rows[:2])
    shape = rows.n_blocks, len(rows.classes)

    def total(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sums = np.bincount(rows.blocks * shape[1] + codes, weights, shape[0] * shape[1])
        return _add_others(sums.reshape(shape))

    right = total(actual, rows.weights * (actual == predicted))
    return [right, total(actual, rows.weights), total(predicted, rows.weights)]


def _balanced_accuracy(rows: BlockedRows) -> np.ndarray:
    right, actual, _ = _class_totals(rows)
    n_present = (actual > 0).sum(axis=1)
    recalls = np.nansum(right / actual, axis=1)
    return np.where(n_present > 1, recalls / n_present, np.nan)


def _class_rate(
    share_of_actual: float,
    rows: BlockedRows,
    average: str = "binary",
    pos_label: int | str | None = None,
) -> np.ndarray | None:
    """Return precision, F1 or recall, for `share_of_actual` 0, 0.5 or 1."""
    assert rows.classes is not None
    right, actual, predicted = _class_totals(rows)
    rates = right / (share_of_actual * actual + (1 - share_of_actual) * predicted)
    if average == "binary" and len(rows.classes) == 2:
        return rates[:, rows.classes.tolist().index(pos_label)]
    if average == "micro":
        return right.sum(axis=1) / actual.sum(axis=1)
    if average in ("macro", "weighted"):
        weights = actual if average == "weighted" else actual + predicted > 0
        return np.nansum(rates * weights, axis=1) / weights.sum(axis=1)
    return None


def _matthews(rows: BlockedRows) -> np.ndarray:
    right, actual, predicted = (
        totals / _sums(rows)[:, None] for totals in _class_totals(rows)
    )
    spreads = [1 - (shares**2).sum(axis=1) for shares in (actual, predicted)]
    covariance = right.sum(axis=1) - (actual * predicted).sum(axis=1)
    is_defined = np.minimum(*spreads) > 1e-12
    return np.where(is_defined, covariance / np.sqrt(spreads[0] * spreads[1]), np.nan)


# Probabilities and decisions


def _indicators(rows: BlockedRows) -> np.ndarray:
    assert rows.classes is not None
    return rows.y[:, None] == rows.classes


def _log_loss(rows: BlockedRows) -> np.ndarray:
    proba, eps = rows.response, np.finfo(rows.response.dtype).eps
    proba = np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba
    return _mean(rows, -np.log(proba[_indicators(rows)].clip(eps, 1 - eps)))


def _brier(rows: BlockedRows, pos_label: int | str | None = None) -> np.ndarray:
    if rows.response.ndim == 1:
        return _mean(rows, ((rows.y == pos_label) - rows.response) ** 2)
    return _mean(rows, ((_indicators(rows) - rows.response) ** 2).sum(axis=1))


def _ranking(
    rows: BlockedRows, is_positive: np.ndarray, scores: np.ndarray, is_auc: bool
) -> np.ndarray:
    """Return the AUC or the average precision, sorting the rows only once."""
    keys = -scores.astype(float)
    order = np.argsort(keys)
    positives, negatives = order[is_positive[order]], order[~is_positive[order]]
    # For each positive, how many rows of a class score higher, or at least as high.
    above = np.searchsorted(keys[negatives], keys[positives], "left")
    reached = np.searchsorted(keys[negatives], keys[positives], "right")
    found = np.searchsorted(keys[positives], keys[positives], "right") - 1
    sides = [(rows.blocks[side], rows.weights[side]) for side in (positives, negatives)]
    n_values, values = rows.n_blocks + 1, []
    step = max(_MAX_ELEMENTS // len(keys), 1)
    for start in range(0, n_values, step):
        left_out = np.arange(start, min(start + step, n_values))[:, None]
        positive, negative = ((own != left_out) * weights for own, weights in sides)
        false = np.zeros((len(left_out), len(negatives) + 1))
        np.cumsum(negative, axis=1, out=false[:, 1:])
        if is_auc:
            credit = 1 - (false[:, above] + false[:, reached]) / (2 * false[:, -1:])
        else:
            true = np.cumsum(positive, axis=1)[:, found]
            credit = true / np.maximum(true + false[:, reached], np.finfo(float).tiny)
        values.append((positive * credit).sum(axis=1) / positive.sum(axis=1))
    return np.concatenate(values)


def _roc_auc(
    rows: BlockedRows, multi_class: str = "raise", average: str = "macro"
) -> np.ndarray | None:
    indicators = _indicators(rows).T
    if rows.response.ndim == 1:
        return _ranking(rows, indicators[-1], rows.response, True)
    is_proba = np.allclose(rows.response.sum(axis=1), 1)
    if multi_class != "ovr" or average not in ("macro", "weighted") or not is_proba:
        return None
    areas = [_ranking(rows, *pair, True) for pair in zip(indicators, rows.response.T)]
    if average == "macro":
        return np.mean(areas, axis=0)
    return np.sum([a * _mean(rows, i) for a, i in zip(areas, indicators)], axis=0)


def _average_precision(
    rows: BlockedRows, pos_label: int | str | None = None
) -> np.ndarray | None:
    if rows.response.ndim > 1:
        return None
    return _ranking(rows, rows.y == pos_label, rows.response, False)


class _Formula(NamedTuple):
    """`reads` is "numbers", "labels" or "scores"; `keywords` are those it can take."""

    compute: Callable[..., np.ndarray | None]
    reads: str
    keywords: tuple[str, ...] = ()


_RATE_KEYWORDS = ("average", "pos_label")
_FORMULAS = {
    metrics.mean_absolute_error: _Formula(lambda r: _mean(r, _errors(r)), "numbers"),
    metrics.mean_squared_error: _Formula(
        lambda r: _mean(r, _errors(r) ** 2), "numbers"
    ),
    metrics.root_mean_squared_error: _Formula(
        lambda r: np.sqrt(_mean(r, _errors(r) ** 2)), "numbers"
    ),
    metrics.mean_absolute_percentage_error: _Formula(_relative_error, "numbers"),
    metrics.r2_score: _Formula(_r2, "numbers"),
    metrics.accuracy_score: _Formula(lambda r: _mean(r, r.y == r.response), "labels"),
    metrics.balanced_accuracy_score: _Formula(_balanced_accuracy, "labels"),
    metrics.matthews_corrcoef: _Formula(_matthews, "labels"),
    metrics.precision_score: _Formula(
        partial(_class_rate, 0.0), "labels", _RATE_KEYWORDS
    ),
    metrics.f1_score: _Formula(partial(_class_rate, 0.5), "labels", _RATE_KEYWORDS),
    metrics.recall_score: _Formula(partial(_class_rate, 1.0), "labels", _RATE_KEYWORDS),
    metrics.log_loss: _Formula(_log_loss, "scores"),
    metrics.brier_score_loss: _Formula(_brier, "scores", ("pos_label",)),
    metrics.roc_auc_score: _Formula(_roc_auc, "scores", ("multi_class", "average")),
    metrics.average_precision_score: _Formula(
        _average_precision, "scores", ("pos_label",)
    ),
}


def scores_by_formula(
    function: Callable, keywords: Params, method: str, rows: BlockedRows
) -> np.ndarray | None:
    """Return a metric without each block and then on all rows, or None if no formula.

    `method` gave the responses. Input that scikit-learn would refuse has no formula,
    so that the metric itself gives the error.
    """
    formula = next((f for known, f in _FORMULAS.items() if known is function), None)
    if formula is None or not set(keywords) <= set(formula.keywords):
        return None
    if rows.y.ndim != 1 or not _is_valid(formula.reads, method, rows):
        return None
    with np.errstate(all="ignore"):
        return formula.compute(rows, **keywords)


def _is_valid(reads: str, method: str, rows: BlockedRows) -> bool:
    y, response, classes = rows.y, rows.response, rows.classes
    if reads == "numbers":
        return response.ndim == 1 and all(
            v.dtype.kind in "biuf" and np.isfinite(v).all() for v in (y, response)
        )
    if classes is None or len(classes) < 2:
        return False
    if reads == "labels":
        is_labels = method == "predict" and response.ndim == 1
        return is_labels and set(response.tolist()) <= set(classes.tolist())
    shape = (len(y),) if len(classes) == 2 else (len(y), len(classes))
    is_scores = method in ("predict_proba", "decision_function")
    is_scores = is_scores and response.dtype.kind == "f" and response.shape == shape
    return is_scores and bool(np.isfinite(response).all())
