"""Scoring held-out predictions together, on all their rows and without each block."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.exceptions import UndefinedMetricWarning

from .._results.result import NestedCVResult
from .._statistics.jackknife import MAX_BLOCKS, assign_blocks
from .._statistics.leave_out import BlockedRows, scores_by_formula
from .._utils.indexing import copy_data, count_rows, take_rows
from .._utils.typing import Params
from .metrics import Metric
from .predictions import first_available, held_out_predictions

# A metric without a formula is called once per block, so large data get fewer blocks.
_MANY_ROWS, _BLOCKS_OF_MANY_ROWS = 5_000, 30
# Errors at nearby times are alike, so a block has to span a long stretch of time.
_BLOCKS_OF_TIME = 10
# The jackknife of a median is erratic unless its blocks are large.
_BLOCKS_OF_MEDIAN = 10
# These infer the classes from the targets, of which a subset may lack some.
_NEED_LABELS = (
    metrics.brier_score_loss,
    metrics.hinge_loss,
    metrics.log_loss,
    metrics.top_k_accuracy_score,
)


@dataclass(frozen=True)
class HeldOut:
    """Held-out responses in the form that one metric takes, one per row and repeat.

    `row` is the position in `X`, and `method` gave the responses.
    """

    row: np.ndarray
    fold: np.ndarray
    repeat: np.ndarray
    y: np.ndarray
    response: np.ndarray
    method: str
    metadata: Params
    per_row: tuple[str, ...]

    def take(self, positions: np.ndarray) -> "HeldOut":
        """Return the entries at some positions."""
        arrays = ("row", "fold", "repeat", "y", "response")
        taken = {
            name: take_rows(self.metadata[name], positions) for name in self.per_row
        }
        return replace(
            self,
            metadata=self.metadata | taken,
            **{name: getattr(self, name)[positions] for name in arrays},
        )

    def split_by(self, codes: np.ndarray) -> Iterator["HeldOut"]:
        """Yield the entries with each distinct code, in ascending order of codes."""
        order = np.argsort(codes, kind="stable")
        for positions in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            yield self.take(positions)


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


def stored_methods(result: NestedCVResult) -> set[str]:
    """Return the response methods that the winner of every outer fold had."""
    return set.intersection(*(set(fold.responses) for fold in result.folds))


def held_out_for(
    result: NestedCVResult, metric: Metric, method: str | None = None
) -> HeldOut:
    """Return the responses of `method`, by default the one that the metric prefers."""
    if method is None:
        reads_logs = metric.parts.methods[0] == "predict_log_proba"
        methods = metric.parts.methods
        method = methods[0] if reads_logs else first_available(result, methods)
    found = held_out_predictions(result, method)
    if found.y_true is None:
        raise ValueError(f"{metric.name} needs targets, but the search had no y.")
    y, response = found.y_true, found.y_pred
    if isinstance(response, list):  # one table of probabilities per output
        response = np.column_stack([table[:, -1] for table in response])
    elif method != "predict" and result.classes is not None:
        response = _for_positive_class(response, method, metric, result.classes)
    if y.shape[1:] == (1,):
        y = y[:, 0]
        response = response[:, 0] if response.shape[1:] == (1,) else response
    repeats = result.layout.repeats
    repeat_of_fold = np.repeat(np.arange(len(repeats)), list(map(len, repeats)))
    per_row = {
        name: take_rows(value, found.row)
        for name, value in metric.metadata.items()
        if count_rows(value) == result.n_rows
    }
    return HeldOut(
        found.row,
        found.fold,
        repeat_of_fold[found.fold],
        y,
        response,
        method,
        metric.metadata | per_row,
        tuple(per_row),
    )


def _for_positive_class(
    response: np.ndarray, method: str, metric: Metric, classes: np.ndarray
) -> np.ndarray:
    """Reduce the scores of two classes to one column, as scikit-learn's scorers do."""
    if len(classes) != 2:
        return response
    is_first = metric.parts.keywords.get("pos_label") == classes[0]
    # A threshold, or a group's label, is always read off the last class.
    is_first = is_first and method in metric.parts.methods
    if response.ndim == 2:
        return response[:, 0 if is_first else -1]
    return -response if is_first and method == "decision_function" else response


def call_metric(metric: Metric, held: HeldOut, classes: np.ndarray | None) -> float:
    """Return the metric's own result on some responses, with the scorer's sign."""
    function, sign, keywords, _ = metric.parts
    if classes is not None and any(function is f for f in _NEED_LABELS):
        keywords = {"labels": classes} | keywords
    metadata = {
        name: copy_data(value) if name in held.per_row else value
        for name, value in held.metadata.items()
    }
    score = function(held.y.copy(), held.response.copy(), **keywords | metadata)
    if isinstance(score, np.ndarray | np.generic) and score.size == 1:
        score = score.item()
    if not isinstance(score, Real):
        raise ValueError(f"{metric.name} must return a number, but gave {score!r}.")
    return sign * float(score)


def explain_failure(error: ValueError, held: HeldOut) -> str:
    """Return why a metric failed, with the cause of decisions that are NaN."""
    if held.method != "decision_function" or not np.isnan(held.response).any():
        return str(error)
    return (
        f"{str(error).rstrip('.')}. A winner has no decision_function for a class that "
        "its training set lacked. Probabilities have no such gaps; ask for them with "
        "make_scorer(..., response_method='predict_proba')."
    )


def mean_over_repeats(result: NestedCVResult, metric: Metric) -> float:
    """Return the metric of each repeat's pooled predictions, averaged over repeats."""
    held = held_out_for(result, metric)
    repeats = held.split_by(held.repeat)
    return float(np.mean([call_metric(metric, r, result.classes) for r in repeats]))


def units_of(result: NestedCVResult, by_row: bool = False) -> Units:
    """Return the groups as units, or else the times, or else (or `by_row`) the rows."""
    times, codes = result.time_order, np.arange(result.n_rows)
    if by_row:
        if times is not None:
            codes = np.argsort(np.argsort(times, kind="stable"))
    elif result.group_codes is not None:
        codes = result.group_codes
    elif result.has_groups:
        # An earlier release did not store the groups, but each lies within a fold.
        for fold_idx, split in reversed(list(enumerate(result.splits))):
            codes[split.test.positions()] = fold_idx
    elif times is not None:
        codes = times
    return Units(codes, times is not None)


def leave_blocks_out(
    result: NestedCVResult, metric: Metric, held: HeldOut, units: Units
) -> PooledScore:
    """Compute a metric on the pooled responses, with and without each block of units.

    A score is NaN where its rows do not define the metric. Any other failure on all
    rows of a repeat is raised.
    """
    max_blocks = MAX_BLOCKS
    if units.is_ordered:
        max_blocks = _BLOCKS_OF_TIME
    elif metric.parts.function is metrics.median_absolute_error:
        max_blocks = _BLOCKS_OF_MEDIAN
    elif len(held.row) > _MANY_ROWS and not _formula_serves(result, metric, held):
        max_blocks = _BLOCKS_OF_MANY_ROWS
    scores = []
    for repeat in held.split_by(held.repeat):
        blocks = assign_blocks(units.codes[repeat.row], max_blocks, units.is_ordered)
        found = _by_formula(metric, repeat, blocks, result.classes)
        if found is None:
            found = _by_calls(metric, repeat, blocks, result.classes)
        scores.append(found)
    estimate = float(np.mean([found[-1] for found in scores]))
    return PooledScore(estimate, [found[:-1] for found in scores])


def _formula_serves(result: NestedCVResult, metric: Metric, held: HeldOut) -> bool:
    first = held.take(np.arange(2))
    return _by_formula(metric, first, np.arange(2), result.classes) is not None


def weights_of(held: HeldOut) -> np.ndarray:
    """Return the weight of each entry, which is 1 if the metric gets no weights."""
    if "sample_weight" not in held.per_row:
        return np.ones(len(held.row))
    return np.asarray(held.metadata["sample_weight"], dtype=float).ravel()


def _by_formula(
    metric: Metric, held: HeldOut, blocks: np.ndarray, classes: np.ndarray | None
) -> np.ndarray | None:
    if list(held.metadata) != [
        name for name in held.per_row if name == "sample_weight"
    ]:
        return None
    function, sign, keywords, _ = metric.parts
    rows = BlockedRows(held.y, held.response, weights_of(held), blocks, classes)
    scores = scores_by_formula(function, keywords, held.method, rows)
    return None if scores is None else sign * scores


def _by_calls(
    metric: Metric, held: HeldOut, blocks: np.ndarray, classes: np.ndarray | None
) -> np.ndarray:
    """Return what `scores_by_formula` would, by calling the metric for each block."""
    scores = np.full(blocks.max() + 2, np.nan)
    # scikit-learn warns where it returns 0 for a ratio that is not defined. The ratio
    # of one class or row does not leave an average over them undefined.
    average = metric.parts.keywords.get("average")
    is_average = average in ("macro", "weighted", "samples")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if not is_average:
            warnings.simplefilter("error", UndefinedMetricWarning)
        try:
            scores[-1] = call_metric(metric, held, classes)
        except (UndefinedMetricWarning, ZeroDivisionError):
            return scores
        with suppress(UndefinedMetricWarning, ArithmeticError, ValueError):
            for block in range(len(scores) - 1 if blocks.any() else 0):
                others = held.take(np.flatnonzero(blocks != block))
                scores[block] = call_metric(metric, others, classes)
    return scores
