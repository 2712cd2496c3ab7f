"""Scoring the held-out predictions of several models together.

The engine ranks candidates and scores the outer folds with these functions, and the
report computes all its figures with them, so the two cannot disagree.
"""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from .._utils.fixes.scoring import ScorerParts
from .._utils.indexing import copy_data, count_rows, take_rows
from .._utils.introspection import is_from_sklearn
from .._utils.metadata_routing import select_params
from .._utils.typing import Params
from .batched_metrics import batched_scores
from .metric_info import MetricInfo, info_of_parts
from .predictions import EvaluationSet, FoldResponses, first_available, join_responses
from .score import as_number
from .scorers import NamedScorer

# These infer the classes from the targets, of which a subset may lack some.
_NEED_LABELS = (
    metrics.brier_score_loss,
    metrics.hinge_loss,
    metrics.log_loss,
    metrics.top_k_accuracy_score,
)


class Metric(NamedTuple):
    """A function of targets and responses, with all that it is called with.

    `metadata` holds values for all rows of `X`, by the function's keyword. `sources`
    names the metadata as the user did.
    """

    name: str
    parts: ScorerParts
    info: MetricInfo
    metadata: Params
    sources: tuple[str, ...]

    @classmethod
    def of(
        cls, scorer: NamedScorer, params: Params, classes: np.ndarray | None
    ) -> "Metric":
        """Return the metric of a scorer from ``make_scorer``.

        `params` is the metadata of ``fit``, and `classes` are the labels in `y`.
        """
        assert scorer.parts is not None
        return cls(
            scorer.name,
            spell_out_pos_label(scorer.parts, classes),
            info_of_parts(scorer.parts, predicts_labels=classes is not None),
            select_params(scorer.route, params),
            tuple(scorer.route.values()),
        )


def spell_out_pos_label(parts: ScorerParts, classes: np.ndarray | None) -> ScorerParts:
    """Add the ``pos_label`` that a scorer of two classes uses if it is given none."""
    if classes is None or len(classes) != 2 or "pos_label" in parts.keywords:
        return parts
    parameter = inspect.signature(parts.function).parameters.get("pos_label")
    if parameter is None or parameter.default is parameter.empty:
        return parts
    # The function could not infer it from a subset that holds only one class.
    label = classes.tolist()[-1] if parameter.default is None else parameter.default
    return parts._replace(keywords=parts.keywords | {"pos_label": label})


class Targets(NamedTuple):
    """The targets of all rows of `X`.

    `classes` are the sorted labels, if `y` is one column of class labels. `labelled`
    is `y` as pandas held it, for a user's metric that reads its index or columns.
    """

    y: np.ndarray | None
    classes: np.ndarray | None = None
    labelled: Any = None


@dataclass(frozen=True)
class HeldOut:
    """Held-out responses in the form that one metric takes, one per row and repeat.

    `row` is the position in `X`, and `method` gave the responses. `per_row` names the
    `metadata` with one value for each entry. `labelled` is that of `Targets`.
    """

    row: np.ndarray
    fold: np.ndarray
    repeat: np.ndarray
    y: np.ndarray
    response: np.ndarray
    method: str
    metadata: Params
    per_row: tuple[str, ...]
    labelled: Any = None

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


def pool(
    metric: Metric,
    folds: Sequence[FoldResponses],
    tests: Sequence[np.ndarray],
    repeats: Sequence[Sequence[int]],
    targets: Targets,
    method: str | None = None,
) -> HeldOut:
    """Join the responses of several models, and pair them with their targets.

    Parameters
    ----------
    metric : Metric
        It decides the form of the responses, and brings its metadata.

    folds : sequence of FoldResponses
        What each fold's model gave on its test rows.

    tests : sequence of ndarray
        The positions of those rows in `X`.

    repeats : sequence of sequence of int
        The folds of each repeat, which follow each other.

    targets : Targets
        The targets of all rows.

    method : str, default=None
        The method whose responses are taken. None is the one that the metric prefers.
    """
    if targets.y is None:
        raise ValueError(f"{metric.name} needs targets, but the search had no y.")
    method = method or first_available(folds, metric.parts.methods)
    sizes = list(map(len, tests))
    response = join_responses(folds, sizes, method, targets.y, targets.classes)
    if isinstance(response, list):  # one table of probabilities per output
        response = np.column_stack([table[:, -1] for table in response])
    elif method != "predict" and targets.classes is not None:
        response = _for_positive_class(response, method, metric, targets.classes)
    rows, fold = np.concatenate(tests), np.repeat(np.arange(len(tests)), sizes)
    y = targets.y[rows]
    if y.shape[1:] == (1,):
        y = y[:, 0]
        response = response[:, 0] if response.shape[1:] == (1,) else response
    repeat_of_fold = np.repeat(np.arange(len(repeats)), list(map(len, repeats)))
    per_row = {
        name: take_rows(value, rows)
        for name, value in metric.metadata.items()
        if count_rows(value) == len(targets.y)
    }
    return HeldOut(
        rows,
        fold,
        repeat_of_fold[fold],
        y,
        response,
        method,
        metric.metadata | per_row,
        tuple(per_row),
        targets.labelled,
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
    targets, stack = EvaluationSet(held.y, {}), held.response[None]
    (quick,) = batched_scores(
        metric.parts, held.method, stack, classes, targets, held.metadata
    )
    if np.isfinite(quick):
        return float(quick)
    function, sign, keywords, _ = metric.parts
    if classes is not None and any(function is f for f in _NEED_LABELS):
        keywords = {"labels": classes} | keywords
    metadata = {
        name: copy_data(value) if name in held.per_row else value
        for name, value in held.metadata.items()
    }
    y = held.y.copy() if is_from_sklearn(function) else _as_in_fit(held)
    try:
        score = function(y, held.response.copy(), **keywords | metadata)
    except AttributeError as error:
        if error.obj is not y or not isinstance(y, np.ndarray):
            raise
        raise ValueError(
            f"{metric.name} reads y_true.{error.name}, but gets the targets as an "
            "array, since a pickle does not keep the index of y. Pass what the metric "
            "looks up as a keyword, with one value for each row."
        ) from error
    return sign * float(as_number(score, metric.name))


def _as_in_fit(held: HeldOut) -> Any:
    """Return a copy of the targets, as a pandas object if ``fit`` got one."""
    if held.labelled is None:
        return held.y.copy()
    y = take_rows(held.labelled, held.row)
    if np.array_equal(np.ravel(y), held.y.ravel()):
        return y
    # The targets were averaged by group, or recoded.
    return type(y)(held.y.copy(), y.index)
