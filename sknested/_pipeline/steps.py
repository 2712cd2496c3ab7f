"""Checking, fitting and scoring the steps of a `FoldSafePipeline`."""

import copy
from collections.abc import Iterable
from time import perf_counter
from typing import Any, TypeAlias, TypeVar

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_memory

from .._composites.inputs import is_pairwise, may_overwrite_input
from .._engine.sklearn_strategy import deciding_metric
from .._leakage.checker import LeakChecker
from .._leakage.validation_sets import map_tables
from .._utils.data import DataSubset, is_validation_data
from .._utils.estimators import (
    fit_inner_step,
    is_fold_safe,
    is_passthrough,
    is_sampler,
    is_search,
    tags_of,
    unfitted_copy,
)
from .._utils.fixes.callbacks import callback_task
from .._utils.fixes.estimators import (
    clone_configured,
    validate_parameters,
    validate_steps,
)
from .._utils.indexing import copy_data, copy_fit_params, count_rows
from .._utils.metadata_routing import (
    ParamMapping,
    requested_by,
    routes_to_steps,
    routing_is_on,
    select_params,
    takes_keyword,
)
from .._utils.typing import MatrixLike, Params, VectorLike
from .boosters import (
    check_can_stop_early,
    check_no_other_validation_set,
    metric_of_catboost,
    validation_keywords,
    with_early_stopping,
)
from .validation_split import hold_out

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


def clone_steps(steps: Steps) -> Steps:
    """Return unfitted copies of the steps."""
    return [
        (name, unfitted_copy(step) if is_search(step) else clone_configured(step))
        for name, step in steps
    ]


def check_pipeline(pipeline: Pipeline) -> LeakChecker:
    """Check a pipeline whose steps are clones, and return its checker of leaks."""
    validate_parameters(pipeline)
    validate_steps(without_samplers(pipeline.steps))
    names, trusted = [name for name, _ in pipeline.steps], as_names(pipeline.trusted)
    if taken := [n for n in ("on_leak", "trusted", "validation") if n in names]:
        raise ValueError(
            f"Estimator names conflict with constructor arguments: {taken}."
        )
    if unknown := [n for n in trusted if str(n).split("__")[0] not in names]:
        raise ValueError(f"trusted names {unknown}, but the steps are {names}.")
    for name, step in pipeline.steps[:-1]:
        if is_fold_safe(step) and any(is_sampler(inner) for _, inner in step.steps):
            raise ValueError(
                f"Step {name!r} is a pipeline with a sampler, whose rows cannot "
                "reach the steps after it. List its steps in this pipeline instead."
            )
    name, last = pipeline.steps[-1]
    # A final search has its candidates checked, each in a pipeline of its own.
    if pipeline.validation is not None and not can_hold_steps(last):
        check_can_stop_early(name, last)
    checker = LeakChecker(pipeline.on_leak, frozenset(trusted))
    for name, step in pipeline.steps:
        checker.check_unfitted(name, step)
    return checker


def can_hold_steps(step: BaseEstimator) -> bool:
    """Tell whether a step is a search into which earlier steps can be moved."""
    return is_search(step) and hasattr(step, "estimator")


def fit_steps(
    pipeline: Pipeline,
    steps: Steps,
    checker: LeakChecker,
    method: str,
    data: DataSubset,
) -> tuple[Steps, MatrixLike | None]:
    """Fit `steps`, which are clones of a pipeline's. Return them and the result.

    `method` is the pipeline's method that was called. Unless that is ``fit``, the
    result has one entry for each row of `data`.
    """
    train, held_out, last_method = data, None, method
    if pipeline.validation is not None:
        last_method = "fit"
        steps = [*steps[:-1], (steps[-1][0], with_early_stopping(steps[-1][1]))]
        train, held_out = hold_out(pipeline, *data)
    X, y, params = train
    routes = pipeline._divide_metadata(last_method, {name: name for name in params})
    _refuse_resampled_metadata(steps, routes, params, count_rows(X))
    checker.check_validation_sets(pipeline, routes, params, X)
    checker.check_late_searches(steps)
    fitted: Steps = []
    with callback_task(pipeline, len(steps), X, y) as subtask:
        for name, step in steps:
            start, is_last = perf_counter(), len(fitted) == len(steps) - 1
            with subtask(name, step):
                if not is_passthrough(step):
                    own = routes.get(name, {})
                    keywords = _keywords_for(pipeline, fitted, own, params)
                    if is_last and held_out is not None:
                        keywords["fit"] = _with_validation_set(
                            [*fitted, (name, step)], keywords, own, held_out, y
                        )
                    received, called = X, last_method if is_last else None
                    step, X, y = _fit_step(pipeline, step, called, X, y, keywords)
                    output = X if called in (None, "fit_transform") else None
                    checker.check_fitted(name, step, received, output)
            fitted.append((name, step))
            if pipeline.verbose:
                print(
                    f"[Pipeline] (step {len(fitted)} of {len(steps)}) Processing "
                    f"{name}, total={perf_counter() - start:.1f}s"
                )
    if held_out is not None or any(is_sampler(step) for _, step in steps):
        # The last step was fitted on other rows than the caller passed.
        return fitted, result_after_fit(fitted, method, data.X)
    return fitted, X


def result_after_fit(fitted: Steps, method: str, X: MatrixLike) -> MatrixLike | None:
    """Return what ``fit_transform`` or ``fit_predict`` gives, from fitted steps."""
    if method == "fit":
        return None
    if any(may_overwrite_input(step) for _, step in fitted):
        X = copy_data(X)
    return getattr(without_samplers(fitted), method.removeprefix("fit_"))(X)


def transform_route(steps: Steps, params: Params) -> ParamMapping:
    """Return the route to the metadata that the steps' ``transform`` requests."""
    if not routing_is_on():
        return {}
    return requested_by(without_samplers(steps), "transform", params)


def _fit_step(
    pipeline: Pipeline,
    step: BaseEstimator,
    method: str | None,
    X: MatrixLike,
    y: VectorLike | None,
    keywords: dict[str, Params],
) -> tuple[BaseEstimator, MatrixLike, VectorLike | None]:
    """Fit a step. Return it, its output and the targets that go with that.

    `method` is the one to call on the last step, and None for any other step.
    """
    if may_overwrite_input(step):
        X, y = copy_data(X), copy_data(y)
    is_inner = method is None or is_sampler(step)
    if is_inner and pipeline.memory is not None:
        return check_memory(pipeline.memory).cache(fit_inner_step)(step, X, y, keywords)
    if method is None or is_inner or method == "fit_transform":
        return fit_inner_step(step, X, y, keywords)
    return step, getattr(step, method)(X, y, **keywords.get(method, {})), y


def _with_validation_set(
    steps: Steps,
    keywords: dict[str, Params],
    routes: dict[str, ParamMapping],
    held_out: DataSubset,
    y_train: VectorLike | None,
) -> Params:
    """Return all keywords for the last step's ``fit``, the other steps being fitted."""
    given, head = keywords.get("fit", {}), before_last_step(steps)
    check_no_other_validation_set(given)
    extra = select_params(transform_route(head.steps, held_out.params), held_out.params)
    return given | validation_keywords(
        steps[-1][1],
        head.transform(held_out.X, **extra),
        held_out.y,
        select_params(routes.get("fit", {}), held_out.params),
        y_train,
    )


def _keywords_for(
    pipeline: Pipeline, earlier: Steps, routes: dict[str, ParamMapping], params: Params
) -> dict[str, Params]:
    """Return the keywords for each method of a step, with `transform_input` applied."""

    def transform(X: MatrixLike) -> MatrixLike:
        extra = select_params(transform_route(earlier, params), params)
        return without_samplers(earlier).transform(copy_data(X), **extra)

    names = {k: name for route in routes.values() for k, name in route.items()}
    values = copy_fit_params(select_params(names, params))
    for keyword in pipeline.transform_input or ():
        if earlier and values.get(keyword) is not None:
            values[keyword] = map_tables(transform, keyword, values[keyword])
    return {m: {k: values[k] for k in route} for m, route in routes.items()}


def _refuse_resampled_metadata(
    steps: Steps, routes: ByStep[str], params: Params, n_rows: int | None
) -> None:
    """Raise if a step after a sampler gets metadata with one value per row."""
    sampler = None
    for name, step in steps:
        own: dict[str, ParamMapping] = routes.get(name, {}) if sampler else {}
        for keyword, passed in (i for route in own.values() for i in route.items()):
            if count_rows(params[passed]) == n_rows and not is_validation_data(keyword):
                raise ValueError(
                    f"Step {name!r} gets {keyword} with one value per row, but the "
                    f"sampler {sampler!r} changes the rows before it. Use either the "
                    f"sampler or {keyword}."
                )
        sampler = name if is_sampler(step) else sampler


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
