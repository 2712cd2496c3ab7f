"""Bounds on how far rounding in a shared fit can move a score."""

from collections.abc import Callable

import numpy as np
from sklearn import metrics

from .evaluation_set import EvaluationSet

EPS = float(np.finfo(np.float64).eps)
# A shared fit's score must be this close to scikit-learn's, relative to
# max(1, |score|).
TOLERANCE = 1e-9

# These keep their value when two rows with equal targets change order.
_UNAFFECTED_BY_TIES = (
    metrics.explained_variance_score,
    metrics.max_error,
    metrics.mean_absolute_error,
    metrics.mean_absolute_percentage_error,
    metrics.mean_squared_error,
    metrics.mean_squared_log_error,
    metrics.median_absolute_error,
    metrics.r2_score,
    metrics.roc_auc_score,
    metrics.root_mean_squared_error,
    metrics.root_mean_squared_log_error,
)


def is_within_tolerance(scores: np.ndarray, error_bounds: np.ndarray) -> np.ndarray:
    """Tell for each score whether its error bound is small enough to use it."""
    return error_bounds <= TOLERANCE * np.fmax(np.abs(scores), 1)


def score_error_bounds(
    metric: Callable[..., float],
    score: Callable[[np.ndarray], np.ndarray],
    scores: np.ndarray,
    responses: np.ndarray,
    response_bounds: np.ndarray,
    classes: np.ndarray | None,
    evaluation_set: EvaluationSet,
) -> np.ndarray:
    """Return, for each candidate, how far its score may be from the exact one.

    `score` applies `metric` to a stack of responses, and gave `scores` for
    `responses`. Every response is moved towards its target by its bound, and then
    away from it. If only the order matters and neither move changes it, the bound is 0.
    """
    if classes is None:
        shift = np.copysign(response_bounds, evaluation_set.numbers - responses)
    else:
        is_target = np.asarray(evaluation_set.y)[:, None] == classes
        is_target = is_target[:, 1] if responses.ndim == 2 else is_target
        shift = np.where(is_target, response_bounds, -response_bounds)
    bounds = np.maximum(
        *(np.abs(score(responses + s) - scores) for s in (shift, -shift))
    )
    if classes is None:
        bounds += 2 * EPS * np.abs(scores)
    if metric not in _UNAFFECTED_BY_TIES:
        # Duplicate rows may tie in an independent fit but not here. Moving the
        # responses cannot show that, because rows with equal targets move together.
        n_candidates = len(responses)
        gaps = np.diff(np.sort(responses, axis=1), axis=1).reshape(n_candidates, -1)
        reach = 2 * response_bounds.reshape(n_candidates, -1).max(axis=1, keepdims=True)
        bounds[(gaps <= reach).any(axis=1)] = np.inf
    return bounds
