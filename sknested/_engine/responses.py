"""Scoring a path's responses, and bounding how far rounding could move the scores."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._scoring.evaluation_set import EvaluationSet
from .._scoring.scorers import NamedScorer, Scorers
from .._shared_fits.base import EPS, Predictions
from .._utils.metadata_routing import ParamMapping

# A path's score is used only if it is this close, relative to max(1, |score|).
TOLERANCE = 1e-9

Reading = tuple[NamedScorer, str]


def readings_of(
    scoring: Scorers, model: Any, default_route: ParamMapping | None
) -> list[Reading] | None:
    """Pair each metric with the response it reads; None if one needs a model."""
    readings = []
    for metric in scoring.metrics:
        if metric.is_default and default_route is not None:
            metric = metric.spelled_out(model, default_route) or metric
        method = metric.method_of(model)
        if method is None:
            return None
        readings.append((metric, method))
    return readings


def score_responses(
    responses: Predictions,
    query: int,
    reading: Reading,
    model: Any,
    truth: EvaluationSet,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each member's score on one query, and a bound on its error."""
    metric, method = reading
    score = partial(metric.score_stack, model, responses.classes, method, truth=truth)
    stack = responses.values[query][method]
    scores = score(stack)
    error = responses.errors[query].get(method) if responses.errors else None
    if error is None:
        return scores, np.zeros(len(scores))
    slack = _slack(score, scores, stack, error, responses.classes, truth)
    if metric.may_count_ties:
        # Equal rows round alike in one product and not in another, and no push
        # shows that, since rows with one target move together.
        gaps = np.diff(np.sort(stack, axis=1), axis=1).reshape(len(stack), -1)
        reach = 2 * error.reshape(len(stack), -1).max(axis=1, keepdims=True)
        slack[(gaps <= reach).any(axis=1)] = np.inf
    return scores, slack


def _slack(
    score: Callable[[np.ndarray], np.ndarray],
    scores: np.ndarray,
    stack: np.ndarray,
    error: np.ndarray,
    classes: np.ndarray | None,
    truth: EvaluationSet,
) -> np.ndarray:
    """Push every response towards the truth by `error`, then away from it.

    A score that depends only on an order that neither push changes has no slack.
    """
    if classes is None:
        assert truth.numbers is not None
        push = np.copysign(error, truth.numbers - stack)
    else:
        is_truth = np.asarray(truth.y)[:, None] == classes
        push = np.where(is_truth[:, 1] if stack.ndim == 2 else is_truth, error, -error)
    slack = np.maximum(*(np.abs(score(stack + p) - scores) for p in (push, -push)))
    if classes is None:
        slack += 2 * EPS * np.abs(scores)
    return slack
