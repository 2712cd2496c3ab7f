"""Scoring the pooled predictions, on all their rows and without each block."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.exceptions import UndefinedMetricWarning

from .._results.result import NestedCVResult
from .._scoring.pooling import HeldOut, Metric, call_metric
from .._statistics.leave_out import (
    BlockedRows,
    assign_blocks,
    percentiles_in_folds,
    scores_by_formula,
)
from .._utils.introspection import is_from_sklearn
from .metrics import Measure
from .predictions import reads_labels, weights_of

_MAX_BLOCKS = 200
# A fixed model has no variance but that of the rows, so it pays to measure it closely.
_BLOCKS_OF_FIXED_MODEL = 1000
# A metric without a formula is called once per block, so large data get fewer blocks.
_MANY_ROWS, _BLOCKS_OF_MANY_ROWS = 300, 30
# Errors at nearby times are alike, so a block has to span a long stretch of time.
_BLOCKS_OF_TIME = 10
# The jackknife of a median is erratic unless its blocks are large.
_BLOCKS_OF_MEDIAN = 10


def _score_of(metric: Metric, held: HeldOut, classes: np.ndarray | None) -> float:
    """Call a metric, and turn any failure into a ValueError that names its cause."""
    try:
        return call_metric(metric, held, classes)
    except (Warning, ZeroDivisionError):
        raise
    except Exception as error:  # a user's metric can fail in any way
        cause = str(error).rstrip(".")
        if not isinstance(error, ValueError):
            cause = f"{type(error).__name__}: {cause}"
        if held.method == "decision_function" and np.isnan(held.response).any():
            cause += (
                ". A winner has no decision_function for a class that its training set "
                "lacked. Probabilities have no such gaps; ask for them with "
                "make_scorer(..., response_method='predict_proba')"
            )
        elif classes is not None and len(classes) > 2:
            cause += (
                ". For one class against the rest, pass pos_label to report, or "
                "by='class' to evaluate"
            )
        raise ValueError(
            f"{metric.name} cannot be computed on {len(held.y)} held-out rows: {cause}."
        ) from error


def scores_by(measure: Measure, held: HeldOut, codes: np.ndarray) -> np.ndarray:
    """Return the metric's own result on the entries with each distinct code."""
    metric, classes = measure.served(), measure.result.classes
    return np.array([_score_of(metric, one, classes) for one in held.split_by(codes)])


# Metrics that rank


def ranked_responses(measure: Measure, held: HeldOut) -> HeldOut:
    """Replace responses by percentiles within folds, for a metric that only ranks.

    Different winners score on different scales, so their raw values must not be
    compared. They are kept if a fold is too small to rank, or under ``pool=True``.
    """
    result, metric = measure.result, measure.served()
    if len(result.folds) == len(result.layout.repeats) or result.pool is True:
        return held
    if is_from_sklearn(metric.parts.function) and not metric.info.ranks:
        return held
    if held.response.dtype.kind != "f" or not np.isfinite(held.response).all():
        return held
    columns = held.response.reshape(len(held.y), -1).T
    strata, weights = _strata(held, result.classes), weights_of(held)
    if len(strata) != len(columns) or np.bincount(held.fold)[held.fold].min() < 2:
        return held
    n_folds, percentiles = len(np.unique(held.fold)), []
    for column, own in zip(columns, strata.astype(int)):
        cells = (2 * held.fold + own)[weights > 0]
        if len(np.unique(cells)) < n_folds * len(np.unique(own)):
            return held
        percentiles.append(percentiles_in_folds(column, held.fold, weights, own))
    ranked = replace(
        held, response=np.transpose(percentiles).reshape(held.response.shape)
    )
    # scikit-learn's AUC of several classes refuses columns that do not add up to 1.
    is_known = len(columns) == 1 or _has_formula(measure, held)
    if (metric.info.ranks and is_known) or _only_ranks(measure, held, ranked):
        return ranked
    return held


def _strata(held: HeldOut, classes: np.ndarray | None) -> np.ndarray:
    """Return, for each column of responses, a mask of the rows of its class."""
    if classes is not None and held.response.ndim == 2:
        return held.y == classes[:, None]
    y = held.y.reshape(len(held.y), -1).T
    is_binary = not y.dtype.names and len(np.unique(y)) == 2
    return y == y[0, 0] if is_binary else np.zeros(y.shape, dtype=bool)


def _only_ranks(measure: Measure, held: HeldOut, ranked: HeldOut) -> bool:
    """Try whether the first folds' scores follow the order of the responses alone."""
    if reads_labels(measure.served()) and measure.result.estimator_type == "classifier":
        return False
    first = np.flatnonzero(held.fold < 3)
    raw, ranked = held.take(first), ranked.take(first)
    trials = raw.response, ranked.response, ranked.response / 10, 1 - ranked.response
    with warnings.catch_warnings(), suppress(ValueError, ZeroDivisionError):
        warnings.simplefilter("ignore")
        *in_order, reverse = (
            scores_by(measure, replace(raw, response=own), raw.fold) for own in trials
        )
        is_same = partial(np.allclose, in_order[0], rtol=1e-9, atol=0)
        return is_same(in_order) and not is_same(reverse)
    return False


# Leaving out blocks


class Units(NamedTuple):
    """For each row of `X`, the code of the unit that it is left out with.

    If `is_ordered`, the codes follow time.
    """

    codes: np.ndarray
    is_ordered: bool


class PooledScore(NamedTuple):
    """A pooled score, and for each repeat the scores without each block."""

    estimate: float
    left_out: list[np.ndarray]


def units_of(result: NestedCVResult, by_row: bool = False) -> Units:
    """Return the groups as units, or else the times, or else (or `by_row`) the rows."""
    times, codes = result.time_order, np.arange(result.n_rows)
    if result.group_codes is not None and not by_row:
        codes = result.group_codes
    elif times is not None:
        codes = np.argsort(np.argsort(times, kind="stable")) if by_row else times
    return Units(codes, times is not None)


def pooled_estimate(measure: Measure, held: HeldOut) -> float:
    """Return the estimate of `leave_blocks_out` alone."""
    repeats = held.split_by(held.repeat)
    scores = [_by_block(measure, one, np.zeros_like(one.row))[-1] for one in repeats]
    return float(np.mean(scores))


def leave_blocks_out(measure: Measure, held: HeldOut, units: Units) -> PooledScore:
    """Compute a metric on the pooled responses, with and without each block of units.

    A score is NaN where its rows do not define the metric. Any other failure on all
    rows of a repeat is raised.
    """
    max_blocks = _BLOCKS_OF_FIXED_MODEL if measure.result.is_external else _MAX_BLOCKS
    n_rows = (held.repeat == held.repeat[0]).sum()
    if units.is_ordered:
        max_blocks = _BLOCKS_OF_TIME
    elif measure.served().parts.function is metrics.median_absolute_error:
        max_blocks = _BLOCKS_OF_MEDIAN
    elif n_rows > _MANY_ROWS and not _has_formula(measure, held):
        max_blocks = _BLOCKS_OF_MANY_ROWS
    scores = []
    for repeat in held.split_by(held.repeat):
        blocks = assign_blocks(units.codes[repeat.row], max_blocks, units.is_ordered)
        scores.append(_by_block(measure, repeat, blocks))
    estimate = float(np.mean([found[-1] for found in scores]))
    return PooledScore(estimate, [found[:-1] for found in scores])


def _by_block(measure: Measure, held: HeldOut, blocks: np.ndarray) -> np.ndarray:
    """Return the score without each block, and then that of all entries."""
    scores = _by_formula(measure, held, blocks)
    return _by_calls(measure, held, blocks) if scores is None else scores


def _has_formula(measure: Measure, held: HeldOut) -> bool:
    return _by_formula(measure, held.take(np.arange(2)), np.arange(2)) is not None


def _by_formula(
    measure: Measure, held: HeldOut, blocks: np.ndarray
) -> np.ndarray | None:
    if set(held.metadata) - {"sample_weight"}.intersection(held.per_row):
        return None
    function, sign, keywords, _ = measure.served().parts
    classes = measure.result.classes
    rows = BlockedRows(held.y, held.response, weights_of(held), blocks, classes)
    scores = scores_by_formula(function, keywords, held.method, rows)
    return None if scores is None else sign * scores


def _by_calls(measure: Measure, held: HeldOut, blocks: np.ndarray) -> np.ndarray:
    scores = np.full(blocks.max() + 2, np.nan)
    metric = _of_present_classes(measure.served(), held)
    keywords, classes = metric.parts.keywords, measure.result.classes
    is_average = keywords.get("average") in ("macro", "weighted", "samples")
    n_labels = np.size(keywords["labels"]) if keywords.get("labels") is not None else 2
    if not n_labels:
        return scores
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # scikit-learn warns where it returns 0 for a ratio that is not defined. That of
        # one class or row does not leave an average over several undefined.
        if n_labels == 1 or not is_average:
            warnings.simplefilter("error", UndefinedMetricWarning)
        warnings.filterwarnings("error", "No positive class")
        with suppress(Warning, ZeroDivisionError):
            scores[-1] = _score_of(metric, held, classes)
            with suppress(ValueError):
                for block in range(len(scores) - 1 if blocks.any() else 0):
                    others = held.take(np.flatnonzero(blocks != block))
                    scores[block] = _score_of(metric, others, classes)
    return scores


def _of_present_classes(metric: Metric, held: HeldOut) -> Metric:
    """Leave the classes that no row has out of a macro average, which counts them 0."""
    function, _, keywords, _ = metric.parts
    is_macro = keywords.get("average") == "macro" and reads_labels(metric)
    if not (is_macro and is_from_sklearn(function) and metric.info.kind == "share"):
        return metric
    y = held.y[weights_of(held) > 0]
    present = np.unique(y) if y.ndim == 1 else np.flatnonzero(y.any(axis=0))
    if keywords.get("labels") is not None:
        present = present[np.isin(present, keywords["labels"])]
    parts = metric.parts._replace(keywords=keywords | {"labels": present})
    return metric._replace(parts=parts)
