"""How the engine shares work among the steps of a `FoldSafePipeline`."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from sklearn.base import BaseEstimator

from .._composites.base import (
    Child,
    FitChildren,
    Outcome,
    StepCheck,
    StepNode,
    fit_in_groups,
)
from .._composites.pipeline import PipelineAdapter
from .._shared_fits.base import CannotShare, FoldData, estimator_errors
from .._utils.estimators import is_search
from .._utils.fixes.estimators import validate_parameters
from .._utils.introspection import users_classes
from .._utils.metadata_routing import ParamMapping, requested_by, routing_is_on
from .boosters import validation_settings, with_early_stopping
from .fold_safe import FoldSafePipeline
from .steps import ByStep, Steps, check_steps, stopping_keywords
from .validation_split import SPLIT_KEYWORDS, hold_out, is_stratified

T = TypeVar("T")


class FoldSafePipelineAdapter(PipelineAdapter):
    """Adds samplers, the leak checks and `validation` to what a ``Pipeline`` does."""

    def children(self, estimator: FoldSafePipeline) -> list[Child]:
        children = super().children(estimator)
        if children and estimator.validation is not None:
            name, last = children.pop()
            children.append(Child(name, with_early_stopping(last)))
        return children

    def can_share(self, estimator: FoldSafePipeline) -> bool:
        last = estimator.steps[-1][1]
        # A user's wrapper may turn out to be a search once it is fitted.
        may_search = users_classes(type(last)) and hasattr(last, "estimator")
        has_search = any(is_search(step) for _, step in estimator.steps)
        return not (has_search or may_search) and super().can_share(estimator)

    def validate(self, pipeline: FoldSafePipeline) -> None:
        """Do nothing, since `check_unfitted` has validated the pipeline."""

    def check_unfitted(
        self, estimator: FoldSafePipeline, route: ParamMapping
    ) -> StepCheck:
        validate_parameters(estimator)
        checker = check_steps(estimator, estimator.steps)
        super().check_unfitted(estimator, route)
        return checker.check_fitted

    def full_name(self, estimator: FoldSafePipeline, parameter: str) -> str:
        return estimator._full_name(parameter)

    def route_to_steps(
        self, pipeline: FoldSafePipeline, method: str, params: dict[str, T]
    ) -> ByStep[T]:
        return pipeline._divide_metadata(method, params)

    def with_fitted_steps(
        self, pipeline: FoldSafePipeline, steps: Steps
    ) -> BaseEstimator:
        fitted = copy.copy(pipeline)
        fitted.steps_ = steps
        return fitted

    def split_metadata(self, estimator: FoldSafePipeline) -> ParamMapping:
        wanted = {"groups": "groups"} if is_search(estimator.steps[-1][1]) else {}
        return wanted if estimator.validation is None else wanted | SPLIT_KEYWORDS

    def fit(
        self, nodes: Sequence[StepNode], data: FoldData, fit_children: FitChildren
    ) -> Iterator[Outcome]:
        if nodes[0].estimator.validation is None:
            yield from super().fit(nodes, data, fit_children)
            return
        if data.transforms:
            raise CannotShare("validation leaves rows out of the training output")

        def kind_of_validation_set(node: StepNode) -> tuple[bool, str]:
            pipeline = node.estimator
            settings = validation_settings(pipeline.steps[-1][1])
            return is_stratified(pipeline), repr(settings)

        yield from fit_in_groups(
            nodes,
            kind_of_validation_set,
            lambda alike: self._fit_with_validation(alike, data, fit_children),
        )

    def _fit_with_validation(
        self, nodes: Sequence[StepNode], data: FoldData, fit_children: FitChildren
    ) -> Iterator[Outcome]:
        """Fit pipelines that hold out the same rows, as the last rows to transform."""
        transformers = {child for node in nodes for child in node.children[:-1]}
        with estimator_errors():
            train, held_out = hold_out(
                nodes[0].estimator, data.X, data.y, data.fit_params
            )
            needs_metadata = routing_is_on() and any(
                requested_by(child.estimator, "transform", train.params)
                for child in transformers
            )
        if needs_metadata:
            raise CannotShare("the validation rows need metadata to be transformed")
        pipeline_of = {node.children[-1]: node.estimator for node in nodes}

        def fit_step(steps: Sequence[StepNode], given: FoldData) -> Iterator[Outcome]:
            if given.transforms:
                return fit_children(steps, given)
            *evaluate, X = given.evaluate
            with estimator_errors():
                stopping = stopping_keywords(
                    pipeline_of[steps[0]], X, held_out, given.y
                )
            params = {"fit": given.fit_params | stopping}
            return fit_children(steps, replace(given, params=params, evaluate=evaluate))

        data = replace(
            data,
            X=train.X,
            y=train.y,
            params={"fit": train.params},
            evaluate=[*data.evaluate, held_out.X],
        )
        return super().fit(nodes, data, fit_step)
