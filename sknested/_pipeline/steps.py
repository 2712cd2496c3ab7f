"""Checking, fitting and scoring the steps of a `FoldSafePipeline`."""

import copy
from collections import ChainMap
from time import perf_counter
from typing import TypeAlias, TypeVar

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_memory

from .._composites.inputs import is_pairwise, may_overwrite_input
from .._engine.sklearn_strategy import deciding_metric
from .._leakage.checker import LeakChecker
from .._leakage.parts import as_names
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
from .._utils.fixes.estimators import clone_configured, validate_steps
from .._utils.indexing import copy_data, copy_fit_params, count_rows
from .._utils.metadata_routing import (
    requested_by,
    routing_is_on,
    select_params,
    takes_keyword,
)
from .._utils.typing import MatrixLike, Params, VectorLike
from .boosters import (
    check_can_stop_early,
    metric_of_catboost,
    validation_keywords,
    with_early_stopping,
)
from .validation_split import hold_out

T = TypeVar("T")
Steps: TypeAlias = list[tuple[str, BaseEstimator]]
# Keyword arguments, or their names, by step and by the step's method.
ByStep: TypeAlias = dict[str, dict[str, dict[str, T]]]


def without_samplers(steps: Steps) -> Pipeline:
    """Return a ``Pipeline`` of the same step objects, as they act after ``fit``."""
    return Pipeline([(n, "passthrough" if is_sampler(s) else s) for n, s in steps])


def input_of_last_step(steps: Steps, X: MatrixLike, params: Params) -> MatrixLike:
    """Transform `X` with all steps but the last, given the metadata of its rows."""
    # A Pipeline of them would count as unfitted if its last step stores nothing.
    for _, step in steps[:-1]:
        if not (is_passthrough(step) or is_sampler(step)):
            route = requested_by(step, "transform", params) if routing_is_on() else {}
            X = step.transform(X, **select_params(route, params))
    return X


def weights_of_last_step(steps: Steps) -> str:
    """Return the keyword of ``Pipeline.fit`` that weights the innermost last step."""
    name, last = steps[-1]
    if isinstance(last, Pipeline) and not is_fold_safe(last):
        return f"{name}__{weights_of_last_step(last.steps)}"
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


def check_steps(pipeline: Pipeline, steps: Steps) -> LeakChecker:
    """Check clones of a pipeline's steps, and return its checker of leaks."""
    validate_steps(pipeline._with_steps(without_samplers(steps).steps))
    names, trusted = [name for name, _ in steps], as_names(pipeline.trusted)
    if unknown := [n for n in trusted if str(n).split("__")[0] not in names]:
        raise ValueError(f"trusted names {unknown}, but the steps are {names}.")
    for name, step in steps[:-1]:
        if is_fold_safe(step) and any(is_sampler(inner) for _, inner in step.steps):
            raise ValueError(
                f"Step {name!r} is a pipeline with a sampler, whose rows cannot "
                "reach the steps after it. List its steps in this pipeline instead."
            )
    name, last = steps[-1]
    # A final search has its candidates checked, each in a pipeline of its own.
    if pipeline.validation is not None and not can_hold_steps(last):
        check_can_stop_early(name, last)
    checker = LeakChecker.of(pipeline)
    for name, step in steps:
        checker.check_unfitted(name, step)
    return checker


def can_hold_steps(step: BaseEstimator) -> bool:
    """Tell whether a step is a search into which earlier steps can be moved."""
    return is_search(step) and hasattr(step, "estimator")


def fit_steps(
    pipeline: Pipeline, steps: Steps, method: str, data: DataSubset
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
    by_step = pipeline._divide_metadata(last_method, params)
    _refuse_resampled_metadata(steps, by_step, count_rows(X))
    checker = LeakChecker.of(pipeline)
    checker.check_validation_sets(pipeline, X, params)
    checker.check_late_searches(steps)
    fitted: Steps = []
    with callback_task(pipeline, len(steps), X, y) as subtask:
        for number, (name, step) in enumerate(steps, 1):
            start, is_last = perf_counter(), number == len(steps)
            with subtask(name, step):
                if not is_passthrough(step):
                    so_far, own = [*fitted, (name, step)], by_step.get(name, {})
                    keywords = _own_keywords(pipeline, so_far, own, params)
                    if is_last and held_out is not None:
                        X_val = input_of_last_step(so_far, held_out.X, held_out.params)
                        stopping = stopping_keywords(pipeline, X_val, held_out, y)
                        keywords["fit"] = keywords.get("fit", {}) | stopping
                    received, called = X, last_method if is_last else None
                    step, X, y = _fit_step(pipeline, step, called, X, y, keywords)
                    output = X if called in (None, "fit_transform") else None
                    checker.check_fitted(name, step, received, output)
            fitted.append((name, step))
            if pipeline.verbose:
                print(
                    f"[Pipeline] (step {number} of {len(steps)}) Processing {name}, "
                    f"total={perf_counter() - start:.1f}s"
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


def stopping_keywords(
    pipeline: Pipeline, X: MatrixLike, held_out: DataSubset, y_train: VectorLike | None
) -> Params:
    """Return the keywords that give the last step `X`, the transformed `held_out` rows.

    `y_train` is what that step is trained on.
    """
    name, last = pipeline.steps[-1]
    own = pipeline._divide_metadata("fit", held_out.params).get(name, {})
    return validation_keywords(last, X, held_out.y, own.get("fit", {}), y_train)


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
    if method is None or is_sampler(step):
        return check_memory(pipeline.memory).cache(fit_inner_step)(step, X, y, keywords)
    if method == "fit_transform":
        return fit_inner_step(step, X, y, keywords)
    return step, getattr(step, method)(X, y, **keywords.get(method, {})), y


def _own_keywords(
    pipeline: Pipeline, steps: Steps, by_method: dict[str, Params], params: Params
) -> dict[str, Params]:
    """Return copies of a step's keyword arguments, with `transform_input` applied.

    It is the last of `steps`, of which the others are fitted. `params` is all metadata.
    """

    def transform(X: MatrixLike) -> MatrixLike:
        return input_of_last_step(steps, copy_data(X), params)

    values = copy_fit_params(dict(ChainMap(*by_method.values())))
    for keyword in pipeline.transform_input or ():
        if values.get(keyword) is not None:
            values[keyword] = map_tables(transform, keyword, values[keyword])
    return {m: {k: values[k] for k in own} for m, own in by_method.items()}


def _refuse_resampled_metadata(
    steps: Steps, by_step: ByStep[object], n_rows: int | None
) -> None:
    """Raise if a step after a sampler gets metadata with one value per row."""
    sampler = None
    for name, step in steps:
        for keyword, value in ChainMap(*by_step.get(name, {}).values()).items():
            if (
                sampler
                and count_rows(value) == n_rows
                and not is_validation_data(keyword)
            ):
                raise ValueError(
                    f"Step {name!r} gets {keyword} with one value per row, but the "
                    f"sampler {sampler!r} changes the rows before it. Use either the "
                    f"sampler or {keyword}."
                )
        sampler = name if is_sampler(step) else sampler


def weighted_score(
    model: BaseEstimator, X: MatrixLike, y: VectorLike | None, weights: VectorLike
) -> float:
    """Return ``model.score`` with weights, also for a search and for CatBoost.

    Their own ``score`` takes none, while metadata routing is off.
    """
    search = getattr(model, "search_", model)
    if not (hasattr(search, "best_estimator_") and hasattr(search, "scorer_")):
        metric = metric_of_catboost(model)
        if metric is None or takes_keyword(model.score, "sample_weight"):
            return model.score(X, y, sample_weight=weights)
        return metric(y, model.predict(X), sample_weight=weights)
    if getattr(search, "scoring", "") is None:
        return weighted_score(search.best_estimator_, X, y, weights)
    scorer = search.scorer_
    if isinstance(scorer, dict):
        scorer = scorer[deciding_metric(search.refit, list(scorer))]
    score = scorer(search.best_estimator_, X, y, sample_weight=weights)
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
