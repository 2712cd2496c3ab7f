"""What a list of named steps can do, and which metadata each of them gets."""

import copy
from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags

from .._composites.inputs import is_pairwise
from .._engine.sklearn_strategy import deciding_metric
from .._utils.estimators import is_passthrough, is_sampler, tags_of
from .._utils.metadata_routing import (
    requested_by,
    routes_to_steps,
    routing_is_on,
    takes_keyword,
)
from .._utils.steps import is_fold_safe
from .._utils.typing import MatrixLike, Params, VectorLike
from .boosters import metric_of_catboost

T = TypeVar("T")
Steps: TypeAlias = list[tuple[str, BaseEstimator]]
# Keyword arguments, or their names, by step and by the step's method.
ByStep: TypeAlias = dict[str, dict[str, dict[str, T]]]


def as_names(trusted: Iterable[str] | str) -> list[str]:
    """Return the names in a `trusted` argument, which may be a single name."""
    return [trusted] if isinstance(trusted, str) else list(trusted)


def without_samplers(steps: Steps) -> Pipeline:
    """Return a ``Pipeline`` of the same step objects, as they act after ``fit``."""
    return Pipeline([(n, "passthrough" if is_sampler(s) else s) for n, s in steps])


def before_last_step(steps: Steps) -> Pipeline:
    """Return a ``Pipeline`` whose ``transform`` gives the last step's input."""
    return without_samplers([*steps[:-1], (steps[-1][0], "passthrough")])


def divide_metadata(
    steps: Steps, method: str, params: dict[str, T], own: list[str]
) -> ByStep[T]:
    """Divide the keyword arguments of a fitting method among the steps.

    `own` are the pipeline's own keywords, which a step gets only if it requests them.
    With routing off, ``sample_weight`` goes to the last step.
    """
    pipeline, own = without_samplers(steps), [name for name in own if name in params]
    if own and routing_is_on():
        requested = requested_by(pipeline, method, own)
        own = [name for name in own if name not in requested]
    params = {name: value for name, value in params.items() if name not in own}
    if (
        not routing_is_on()
        and (weights := params.pop("sample_weight", None)) is not None
    ):
        keyword = _weights_of_last_step(steps)
        if keyword in params:
            raise ValueError(
                f"sample_weight and {keyword} both weight the last step. Pass only "
                "sample_weight, with which a search weights its scores too."
            )
        params[keyword] = weights
    return routes_to_steps(pipeline, method, params)


def _weights_of_last_step(steps: Steps) -> str:
    """Return the keyword of ``Pipeline.fit`` that weights the innermost last step."""
    name, last = steps[-1]
    if isinstance(last, Pipeline) and not is_fold_safe(last):
        return f"{name}__{_weights_of_last_step(last.steps)}"
    if is_passthrough(last) or not takes_keyword(last.fit, "sample_weight"):
        raise ValueError(
            f"sample_weight weights the last step, but step {name!r} ({last!r}) does "
            "not take it."
        )
    return f"{name}__sample_weight"


def score_steps(
    pipeline: Pipeline,
    X: MatrixLike,
    y: VectorLike | None,
    weights: VectorLike | None,
    params: Params,
) -> float:
    """Return ``pipeline.score``, also where the last step's own takes no weights.

    That is so for CatBoost, and for a search unless metadata routing is on.
    """
    name, last = pipeline.steps[-1]
    is_weighted = weights is not None and not routing_is_on()
    if is_weighted and hasattr(last, "best_estimator_") and hasattr(last, "scorer_"):
        X = before_last_step(pipeline.steps).transform(X)
        search = getattr(last, "search_", last)
        if getattr(search, "scoring", "") is None:
            winner = Pipeline([(name, search.best_estimator_)])
            return score_steps(winner, X, y, weights, params)
        return score_winner(search, X, y, sample_weight=weights, **params)
    metric = metric_of_catboost(last) if is_weighted else None
    if metric is not None and not takes_keyword(last.score, "sample_weight"):
        return metric(y, pipeline.predict(X), sample_weight=weights)
    return pipeline.score(X, y, sample_weight=weights, **params)


def score_winner(
    search: BaseEstimator, X: MatrixLike, y: VectorLike | None, **params: Any
) -> float:
    """Score a fitted search's final model with the metric that picked it."""
    scorer = search.scorer_
    if isinstance(scorer, dict):
        scorer = scorer[deciding_metric(search.refit, list(scorer))]
    score = scorer(search.best_estimator_, X, y, **params)
    if isinstance(score, dict):
        return score[deciding_metric(search.refit, list(score))]
    return score


def add_tags_of_steps(tags: Tags, pipeline: Pipeline) -> None:
    """Complete the tags of a ``Pipeline`` with what its steps accept and need."""
    try:
        active = [step for _, step in pipeline.steps if not is_passthrough(step)]
    except (TypeError, ValueError):
        # Tags must never fail; `fit` reports the faulty steps.
        return
    if not active:
        return
    each = [tags_of(step) for step in active]
    tags.input_tags = copy.deepcopy(each[0].input_tags)
    tags.input_tags.pairwise = is_pairwise(pipeline)
    tags.input_tags.sparse = all(t.input_tags.sparse for t in each)
    # Missing values must pass every step up to the first imputer. No tag marks one.
    imputes = ["Imputer" in type(step).__name__ for step in active[:-1]] + [True]
    reached = each[: imputes.index(True) + 1]
    tags.input_tags.allow_nan = all(t.input_tags.allow_nan for t in reached)
    tags.target_tags = copy.deepcopy(each[-1].target_tags)
    tags.target_tags.required = any(t.target_tags.required for t in each)
    tags.non_deterministic = any(t.non_deterministic for t in each)
    if tags.transformer_tags is not None:
        kept = [t.transformer_tags.preserves_dtype for t in each if t.transformer_tags]
        tags.transformer_tags.preserves_dtype = [
            dtype for dtype in kept[0] if all(dtype in other for other in kept)
        ]
