"""Computing scores, and bounds on what rounding can do to them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._utils.estimators import tags_of
from .._utils.fixes.scoring import ScorerParts
from .._utils.indexing import copy_data
from .._utils.introspection import is_from_sklearn
from .._utils.metadata_routing import select_params
from .._utils.typing import MatrixLike
from .batched_metrics import batched_scores
from .predictions import EvaluationSet, Predictions, Responses
from .scorers import NamedScorer


class NotANumberError(ValueError):
    """A scorer returned something else than a number. ``error_score`` never applies."""


class Scores(NamedTuple):
    """One metric for several candidates.

    `errors` holds, by position, the exception of each candidate that has no score.
    """

    values: np.ndarray
    error_bounds: np.ndarray
    errors: dict[int, Exception]


class StoredResponse:
    """Stands for a fitted model in a scorer, and returns stored responses."""

    def __init__(
        self, tags: Tags, classes: np.ndarray | None, by_method: Mapping[str, Any]
    ) -> None:
        self.tags = tags
        self.classes_ = classes
        for method, response in by_method.items():
            self._add_method(method, response)

    def _add_method(self, method: str, response: Any) -> None:
        def respond(X: MatrixLike | None) -> Any:
            return copy_data(response)

        # Scorers read the method's name to learn what it returns.
        respond.__name__ = method
        setattr(self, method, respond)

    def __sklearn_tags__(self) -> Tags:
        return self.tags


def score_predictions(
    scorer: NamedScorer,
    predictions: Predictions,
    set_idx: int,
    evaluation_set: EvaluationSet,
    estimator: BaseEstimator,
) -> Scores:
    """Score all candidates of `predictions` on the evaluation set at `set_idx`.

    The scorer must come from ``make_scorer``. `estimator` gives the candidates' tags.
    """
    parts, classes = scorer.parts, predictions.classes
    assert parts is not None
    available = predictions.values[set_idx]
    method = next(name for name in parts.methods if name in available)
    if method != "predict" and (error := _misaligned(parts, classes, evaluation_set)):
        n = len(predictions.candidates)
        return Scores(np.full(n, np.nan), np.zeros(n), dict.fromkeys(range(n), error))
    metadata = select_params(scorer.route, evaluation_set.params)
    errors: dict[int, Exception] = {}

    def score(stack: Responses) -> np.ndarray:
        """Return one score per response. Failures give NaN, and go to `errors`."""
        scores = batched_scores(parts, method, stack, classes, evaluation_set, metadata)
        remaining = np.flatnonzero(~np.isfinite(scores)).tolist()
        tags = tags_of(estimator) if remaining else None
        # Candidates often predict alike, and scikit-learn's metrics are slow.
        known: dict[bytes | int, dict[str, float]] = {}
        for position in remaining:
            response = stack[position]
            key = response.tobytes() if isinstance(stack, np.ndarray) else position
            try:
                if key not in known:
                    stored = StoredResponse(tags, classes, {method: response})
                    known[key] = call_scorer(scorer, stored, None, evaluation_set)
                scores[position] = known[key][scorer.name]
            except Exception as error:  # of the user's metric
                scores[position], errors[position] = np.nan, error
        return scores

    responses = available[method]
    values = score(responses)
    bounds = np.zeros(len(values))
    if predictions.error_bounds and method in predictions.error_bounds[set_idx]:
        bounds = score_error_bounds(
            parts.function,
            score,
            values,
            np.asarray(responses),
            predictions.error_bounds[set_idx][method],
            classes,
            evaluation_set,
        )
        # Only an independent fit can tell whether the metric really fails.
        bounds[list(errors)] = np.inf
    return Scores(values, bounds, errors)


def _misaligned(
    parts: ScorerParts, classes: np.ndarray | None, evaluation_set: EvaluationSet
) -> ValueError | None:
    """Return an error if a built-in metric would take a column for another class's.

    These metrics pair the columns with the sorted labels of the test rows, and notice
    only if the two differ in number.
    """
    if not isinstance(classes, np.ndarray) or evaluation_set.kind is None:
        return None
    tested, known = set(evaluation_set.encoded[0].tolist()), set(classes.tolist())
    is_mixed_up = len(tested) == len(known) and tested != known and tested & known
    if not is_mixed_up or not is_from_sklearn(parts.function):
        return None
    return ValueError(
        f"The model was trained on the classes {sorted(known)}, but the test rows have "
        f"{sorted(tested)}. Use stratified splits, or pass pool=True."
    )


def call_scorer(
    scorer: NamedScorer,
    model: BaseEstimator,
    X: MatrixLike | None,
    evaluation_set: EvaluationSet,
) -> dict[str, float]:
    """Return a scorer's scores by name. `model` may be a `StoredResponse`."""
    y = copy_data(evaluation_set.y)
    routed = select_params(scorer.route, evaluation_set.params)
    params = {name: copy_data(value) for name, value in routed.items()}
    if scorer.replaces_score and scorer.parts:
        # A scorer would also ask for `classes_`, which `score` does not need.
        score = scorer.parts.function(y, model.predict(X), **params)
        return {scorer.name: score}
    data = (copy_data(X),) if y is None else (copy_data(X), y)
    result = scorer.scorer(model, *data, **params)
    source = scorer.scorer if scorer.name == "score" else scorer.name
    if isinstance(result, Mapping) and scorer.name == "score":
        return {name: as_number(score, source) for name, score in result.items()}
    return {scorer.name: as_number(result, source)}


def as_number(score: Any, source: object) -> float:
    """Return a score, which may be wrapped in an array, or blame its `source`."""
    if hasattr(score, "item"):
        with suppress(ValueError):
            score = score.item()
    is_number = isinstance(score, Number)
    if not is_number:
        raise NotANumberError(
            f"scoring must return a number, got {score!r} ({type(score).__name__}) "
            f"instead, from {source}."
        )
    return score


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
