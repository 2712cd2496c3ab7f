"""Common metrics without each block of rows, at the cost of a few passes over them.

Every formula returns one value per block, and then the value on all rows. A value is
NaN where the remaining rows do not define the metric.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from .._utils.typing import Params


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


def assign_blocks(units: np.ndarray, max_blocks: int, is_ordered: bool) -> np.ndarray:
    """Return each row's block, given the integer code of its unit.

    Each unit is a block, unless there are more than `max_blocks`. A block then holds
    consecutive units if `is_ordered`, and otherwise a seeded random choice.
    """
    distinct, codes = np.unique(units, return_inverse=True)
    n_units = len(distinct)
    if n_units <= max_blocks:
        return codes
    blocks = np.arange(n_units) * max_blocks // n_units
    if not is_ordered:
        blocks = np.random.RandomState(0).permutation(blocks)
    return blocks[codes]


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


def _squared_error(rows: BlockedRows) -> np.ndarray:
    return _mean(rows, _errors(rows) ** 2)


def _relative_error(rows: BlockedRows) -> np.ndarray:
    size = np.maximum(np.abs(rows.y.astype(float)), np.finfo(float).eps)
    return _mean(rows, _errors(rows) / size)


def _r2(rows: BlockedRows) -> np.ndarray:
    y = rows.y.astype(float)
    y -= np.median(y)
    squares = _mean(rows, y**2)
    variance = squares - _mean(rows, y) ** 2
    variance[variance <= 1e-12 * squares] = np.nan
    return 1 - _squared_error(rows) / variance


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
        weights = actual if average == "weighted" else actual > 0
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


def _weight_below(
    scores: np.ndarray, sets: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the weight of the lower scores in each row's set. Ties count half."""
    ranks = np.unique(scores, return_inverse=True)[1]
    keys = np.unique(sets * len(ranks) + ranks, return_inverse=True)[1]
    by_key, by_set = np.bincount(keys, weights), np.bincount(sets, weights)
    return (np.cumsum(by_key) - by_key / 2)[keys] - (np.cumsum(by_set) - by_set)[sets]


def percentiles_in_folds(
    scores: np.ndarray, folds: np.ndarray, weights: np.ndarray, strata: np.ndarray
) -> np.ndarray:
    """Return each score's percentile in its fold, which puts all folds on one scale.

    The rows of a fold are weighted to have the same shares of the `strata`, such as
    two classes, as all rows. Otherwise the positives of a fold that has many would
    rank below the negatives of a fold that has few, even for a perfect model.
    """
    cells = folds * (strata.max() + 1) + strata
    shares = np.bincount(strata, weights)[strata] / weights.sum()
    totals = np.bincount(cells, weights)[cells]
    balanced = shares * weights / np.where(totals > 0, totals, 1)
    # Rounding keeps the ties between folds.
    return _weight_below(scores, folds, balanced).round(10)


def _area(
    rows: BlockedRows, scores: np.ndarray, higher: np.ndarray, lower: np.ndarray
) -> np.ndarray:
    """Return the share of pairs in which a row of the mask `higher` tops a `lower`."""
    positive, negative = rows.weights * higher, rows.weights * lower
    one_set = np.zeros_like(rows.blocks)
    wins = positive * _weight_below(scores, one_set, negative)
    losses = negative * _weight_below(-scores, one_set, positive)
    # A pair within one block is among both its wins and its losses.
    twice = positive * _weight_below(scores, rows.blocks, negative)
    ordered = wins.sum() - np.append(np.bincount(rows.blocks, wins + losses - twice), 0)
    pairs = _sums(rows, higher) * _sums(rows, lower)
    return np.where(pairs > 0, (ordered / pairs).clip(0, 1), np.nan)


def _roc_auc(
    rows: BlockedRows, multi_class: str = "raise", average: str = "macro"
) -> np.ndarray | None:
    masks, scores = _indicators(rows).T, rows.response.T
    if scores.ndim == 1:
        return _area(rows, scores, masks[1], masks[0])
    if multi_class not in ("ovr", "ovo") or average not in ("macro", "weighted"):
        return None
    areas, weights = [], []
    for idx, own in enumerate(masks):
        for other in [~own] if multi_class == "ovr" else np.delete(masks, idx, axis=0):
            areas.append(_area(rows, scores[idx], own, other))
            weights.append(_sums(rows, own if multi_class == "ovr" else own | other))
    if average == "macro":
        return np.mean(areas, axis=0)
    return np.sum(np.multiply(areas, weights), axis=0) / np.sum(weights, axis=0)


def _average_precision(
    rows: BlockedRows, pos_label: int | str | None = None
) -> np.ndarray | None:
    if rows.response.ndim > 1:
        return None
    keys, is_positive = -rows.response.astype(float), rows.y == pos_label
    order = np.argsort(keys)
    sides = order[is_positive[order]], order[~is_positive[order]]
    # For each positive, how many rows of each class score at least as high.
    reached = [np.searchsorted(keys[side], keys[sides[0]], "right") for side in sides]
    by_side = [(rows.blocks[side], rows.weights[side]) for side in sides]
    values = []
    # The last code is that of no block, so it leaves nothing out.
    for block in range(rows.n_blocks + 1):
        kept = [(blocks != block) * weights for blocks, weights in by_side]
        true, false = (
            np.append(0, weights.cumsum())[counts]
            for weights, counts in zip(kept, reached)
        )
        precision = true / np.maximum(true + false, np.finfo(float).tiny)
        values.append((kept[0] * precision).sum() / kept[0].sum())
    return np.array(values)


# What a metric reads, and its formula, which takes some of the metric's keywords.
_FORMULAS: dict[Callable, tuple[str, Callable[..., np.ndarray | None]]] = {
    metrics.mean_absolute_error: ("numbers", lambda rows: _mean(rows, _errors(rows))),
    metrics.mean_squared_error: ("numbers", _squared_error),
    metrics.root_mean_squared_error: ("numbers", lambda r: np.sqrt(_squared_error(r))),
    metrics.mean_absolute_percentage_error: ("numbers", _relative_error),
    metrics.r2_score: ("numbers", _r2),
    metrics.accuracy_score: ("labels", lambda r: _mean(r, r.y == r.response)),
    metrics.balanced_accuracy_score: ("labels", _balanced_accuracy),
    metrics.matthews_corrcoef: ("labels", _matthews),
    metrics.precision_score: ("labels", partial(_class_rate, 0.0)),
    metrics.f1_score: ("labels", partial(_class_rate, 0.5)),
    metrics.recall_score: ("labels", partial(_class_rate, 1.0)),
    metrics.log_loss: ("scores", _log_loss),
    metrics.brier_score_loss: ("scores", _brier),
    metrics.roc_auc_score: ("scores", _roc_auc),
    metrics.average_precision_score: ("scores", _average_precision),
}


def scores_by_formula(
    function: Callable, keywords: Params, method: str, rows: BlockedRows
) -> np.ndarray | None:
    """Return a metric without each block and then on all rows, or None if no formula.

    `method` gave the responses. Input that scikit-learn would refuse has no formula,
    so that the metric itself gives the error.
    """
    if not any(function is known for known in _FORMULAS):
        return None
    reads, formula = _FORMULAS[function]
    takes_keywords = set(keywords) <= set(inspect.signature(formula).parameters)
    if not (takes_keywords and rows.y.ndim == 1 and _is_valid(reads, method, rows)):
        return None
    with np.errstate(all="ignore"):
        return formula(rows, **keywords)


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
