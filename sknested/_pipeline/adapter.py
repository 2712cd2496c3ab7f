"""How the engine shares work among the steps of a `FoldSafePipeline`."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from sklearn.base import BaseEstimator

from .._composites.base import Child, FitChildren, Outcome, StepCheck, StepNode
from .._composites.pipeline import PipelineAdapter
from .._shared_fits.base import CannotShare, FoldData, estimator_errors
from .._utils.data import DataSubset
from .._utils.estimators import is_search
from .._utils.indexing import group_by
from .._utils.introspection import users_classes
from .._utils.metadata_routing import ParamMapping
from .boosters import (
    check_no_other_validation_set,
    validation_keywords,
    validation_settings,
    with_early_stopping,
)
from .fold_safe import FoldSafePipeline
from .steps import (
    ByStep,
    Steps,
    as_names,
    before_last_step,
    check_pipeline,
    transform_route,
)
from .validation_split import SPLIT_KEYWORDS, hold_out, is_stratified

T = TypeVar("T")


@dataclass(frozen=True)
class FoldSafePipelineAdapter(PipelineAdapter):
    """Adds samplers, the leak checks and `validation` to what a ``Pipeline`` does.

    `held_out` is set on a copy of the adapter, while that fits pipelines with these
    validation rows.
    """

    held_out: DataSubset | None = None

    def children(self, estimator: FoldSafePipeline) -> list[Child]:
        children = super().children(estimator)
        if children and estimator.validation is not None:
            name, last = children.pop()
            children.append(Child(name, with_early_stopping(last)))
        return children

    def trusted_parts(self, estimator: FoldSafePipeline) -> list[str]:
        if estimator.on_leak == "ignore":
            return [name for name, _ in estimator.steps]
        return as_names(estimator.trusted)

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
        checker = check_pipeline(estimator)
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

        def kind_of_validation_set(idx: int) -> tuple[bool, str]:
            pipeline = nodes[idx].estimator
            settings = validation_settings(pipeline.steps[-1][1])
            return is_stratified(pipeline), repr(settings)

        for group in group_by(range(len(nodes)), kind_of_validation_set):
            chosen = [nodes[idx] for idx in group]
            for outcome in self._fit_with_validation(chosen, data, fit_children):
                yield outcome.renumbered([[idx] for idx in group])

    def _fit_with_validation(
        self, nodes: Sequence[StepNode], data: FoldData, fit_children: FitChildren
    ) -> Iterator[Outcome]:
        """Fit pipelines that hold out the same rows, as the last rows to transform."""
        with estimator_errors():
            train, held_out = hold_out(
                nodes[0].estimator, data.X, data.y, data.fit_params
            )
            needs_metadata = any(
                transform_route(
                    before_last_step(node.estimator.steps).steps, train.params
                )
                for node in {node.structure: node for node in nodes}.values()
            )
        if needs_metadata:
            raise CannotShare("the validation rows need metadata to be transformed")
        data = replace(
            data,
            X=train.X,
            y=train.y,
            params={"fit": train.params},
            evaluate=[*data.evaluate, held_out.X],
        )
        adapter = replace(self, held_out=held_out)
        return PipelineAdapter.fit(adapter, nodes, data, fit_children)

    def data_for_last_step(
        self, pipeline: FoldSafePipeline, data: FoldData
    ) -> FoldData:
        if self.held_out is None:
            return data
        (name, last), (*evaluate, X) = pipeline.steps[-1], data.evaluate
        by_step = self.route_to_steps(pipeline, "fit", self.held_out.params)
        params = by_step.get(name, {}).get("fit", {})
        with estimator_errors():
            check_no_other_validation_set(params)
            keywords = validation_keywords(last, X, self.held_out.y, params, data.y)
        return replace(
            data, params={"fit": data.fit_params | keywords}, evaluate=evaluate
        )
