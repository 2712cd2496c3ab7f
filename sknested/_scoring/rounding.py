"""Bounds on how far rounding in a shared fit can move a score."""

from collections.abc import Callable

import numpy as np
from sklearn import metrics

from .evaluation_set import EvaluationSet

EPS = float(np.finfo(np.float64).eps)
# A shared fit's score must be this close to scikit-learn's, relative to
# max(1, |score|).
TOLERANCE = 1e-9

# These get no worse when any one response moves towards its target.
_MONOTONE = (
    metrics.average_precision_score,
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
# These keep their value when two rows with equal targets change order.
_UNAFFECTED_BY_TIES = {*_MONOTONE, metrics.explained_variance_score} - {
    metrics.average_precision_score
}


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
    away from it. If only the order matters and no move changes it, the bound is 0.
    """
    if classes is not None:
        is_target = np.asarray(evaluation_set.y)[:, None] == classes
        is_target = is_target[:, 1] if responses.ndim == 2 else is_target
        towards = np.where(is_target, response_bounds, -response_bounds)
    elif evaluation_set.numbers is not None:
        targets = evaluation_set.numbers.reshape(responses.shape[1:])
        towards = np.copysign(response_bounds, targets - responses)
    else:
        return np.full(len(scores), np.inf)
    shifts = [towards, -towards]
    if metric not in _MONOTONE:
        # The worst direction is unknown: a correlation ignores a common shift, for
        # one. A random direction has about 1 / sqrt(n) of the worst one's effect.
        shape = responses.shape[1:]
        directions = np.random.default_rng(0).standard_normal((2, *shape))
        shifts += [response_bounds * np.sqrt(d.size) * d for d in directions]
    bounds = np.max([np.abs(score(responses + s) - scores) for s in shifts], axis=0)
    if classes is None:
        bounds += 2 * EPS * np.abs(scores)
    if not any(metric is known for known in _UNAFFECTED_BY_TIES):
        # Duplicate rows may tie in an independent fit but not here. Moving the
        # responses cannot show that, because rows with equal targets move together.
        n_candidates = len(responses)
        gaps = np.diff(np.sort(responses, axis=1), axis=1).reshape(n_candidates, -1)
        reach = 2 * response_bounds.reshape(n_candidates, -1).max(axis=1, keepdims=True)
        bounds[(gaps <= reach).any(axis=1)] = np.inf
    return bounds
