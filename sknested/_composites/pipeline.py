"""The adapter for pipelines, whose candidates share their first steps."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._shared_fits.base import CannotShare, FittedCandidate, FoldData
from .._utils.estimators import is_passthrough, is_sampler
from .._utils.fixes.callbacks import has_callbacks
from .._utils.fixes.estimators import (
    DEFAULT_TRANSFORM_INPUT,
    validate_parameters,
    validate_steps,
)
from .._utils.indexing import group_by
from .._utils.metadata_routing import ParamMapping, routes_to_steps, routing_is_on
from .._utils.typing import Params
from .base import (
    Child,
    CompositeAdapter,
    FitChildren,
    FittedChild,
    Outcome,
    StepCheck,
    StepNode,
)

T = TypeVar("T")


class PipelineAdapter(CompositeAdapter):
    """Fits the steps depth first, so that only one branch's data is held at a time."""

    layout = "sequence"

    def children(self, estimator: Pipeline) -> list[Child]:
        return [
            Child(n, step) for n, step in estimator.steps if not is_passthrough(step)
        ]

    def fitted_children(self, model: Pipeline) -> list[FittedChild]:
        return [
            FittedChild(name, step)
            for name, step in model.named_steps.items()
            if not (is_passthrough(step) or is_sampler(step))
        ]

    def overwrites_input(self, estimator: Pipeline) -> bool:
        return False

    def keyword_for_child(
        self, estimator: Pipeline, child_name: str, keyword: str
    ) -> str | None:
        full_name = f"{child_name}__{keyword}"
        return keyword if self.full_name(estimator, keyword) == full_name else full_name

    def can_share(self, estimator: Pipeline) -> bool:
        try:
            self.validate(estimator)
        except (ValueError, TypeError):
            # Fitted whole, the pipeline fails as it would in scikit-learn.
            return False
        last = estimator.steps[-1][1]
        return not (
            estimator.verbose
            or has_callbacks(estimator)
            or estimator.transform_input not in (None, DEFAULT_TRANSFORM_INPUT)
            or is_passthrough(last)
            or is_sampler(last)
        )

    def validate(self, pipeline: Pipeline) -> None:
        """Raise what ``fit`` would raise for the pipeline's own parameters."""
        validate_parameters(pipeline)
        validate_steps(pipeline)
        if any(is_sampler(step) for _, step in pipeline.steps):
            raise TypeError("A Pipeline does not call fit_resample.")

    def route_to_steps(
        self, pipeline: Pipeline, method: str, params: dict[str, T]
    ) -> dict[str, dict[str, dict[str, T]]]:
        """Divide the keyword arguments of a method by step and by the step's method."""
        return routes_to_steps(pipeline, method, params)

    def with_fitted_steps(
        self, pipeline: Pipeline, steps: list[tuple[str, BaseEstimator]]
    ) -> Pipeline:
        """Return the pipeline as its ``fit`` would leave it, given the fitted steps."""
        return type(pipeline)(**pipeline.get_params(deep=False) | {"steps": steps})

    def check_unfitted(
        self, estimator: Pipeline, route: ParamMapping
    ) -> StepCheck | None:
        if not routing_is_on():
            # Raises for a keyword that names no step.
            self.route_to_steps(estimator, "fit", route)
        return None

    def fit(
        self, nodes: Sequence[StepNode], data: FoldData, fit_children: FitChildren
    ) -> Iterator[Outcome]:
        # What a pipeline with a sampler passes on to a later step varies by library.
        opened = [
            idx
            for idx, node in enumerate(nodes)
            if not (
                data.transforms and any(is_sampler(c.estimator) for c in node.children)
            )
        ]
        params = {
            node.structure: self._params_by_child(node.estimator, data)
            for node in {node.structure: node for node in nodes}.values()
        }

        return self._descend(nodes, params, fit_children, data, opened, data, [])

    def _descend(
        self,
        nodes: Sequence[StepNode],
        params: dict[int, list[dict[str, Params]]],
        fit_children: FitChildren,
        data: FoldData,
        indices: list[int],
        given: FoldData,
        fitted: list[BaseEstimator],
    ) -> Iterator[Outcome]:
        """Fit the next step of the pipelines that begin with the `fitted` steps.

        `params` holds the children's keyword arguments, by the pipeline's structure.
        `data` is what the pipelines got, and `given` what their steps made of it.
        """
        depth = len(fitted)

        def kind_of_step(idx: int) -> Hashable:
            node = nodes[idx]
            is_last = depth == len(node.children) - 1
            kind = (
                node.children[depth].structure
                if is_last and not given.transforms
                else None
            )
            return is_last, kind, _params_key(params[node.structure][depth])

        for group in group_by(indices, kind_of_step):
            first = nodes[group[0]]
            step_data = replace(given, params=params[first.structure][depth])
            is_last = depth == len(first.children) - 1
            if not is_last:
                step_data = replace(step_data, methods=(), transforms=True)
            steps = [nodes[idx].children[depth] for idx in group]
            numbers = [[idx] for idx in group]
            for result in fit_children(steps, step_data):
                outcome = result.renumbered(numbers)
                if not isinstance(outcome, FittedCandidate):
                    yield outcome
                    continue
                if not is_last:
                    after = _data_after(outcome, given)
                    done = [*fitted, outcome.model]
                    yield from self._descend(
                        nodes,
                        params,
                        fit_children,
                        data,
                        list(outcome.candidates),
                        after,
                        done,
                    )
                    continue
                is_new = data.transforms and given.y is not data.y
                if is_new and outcome.resampled_y is None:
                    # An earlier step wrote into `y`, which later steps must see.
                    outcome = replace(outcome, resampled_y=given.y)
                for idx in outcome.candidates:
                    model = self._assemble(nodes[idx], [*fitted, outcome.model])
                    yield replace(outcome, candidates=[idx], model=model)

    def _params_by_child(
        self, pipeline: Pipeline, data: FoldData
    ) -> list[dict[str, Params]]:
        """Return, for each child in order, its keyword arguments by method."""
        method = "fit_transform" if data.transforms else "fit"
        try:
            by_step = self.route_to_steps(pipeline, method, data.fit_params)
        except (ValueError, TypeError) as error:
            raise CannotShare("the metadata cannot be routed to the steps") from error
        children = self.children(pipeline)
        keywords = {k for step in by_step.values() for p in step.values() for k in p}
        if keywords.intersection(pipeline.transform_input or ()):
            raise CannotShare("transform_input names some of the metadata")
        if keywords and any(is_sampler(child.estimator) for child in children):
            raise CannotShare("there is metadata, and a sampler changes the rows")
        return [by_step.get(child.name, {}) for child in children]

    def _assemble(self, node: StepNode, fitted: list[BaseEstimator]) -> Pipeline:
        remaining = iter(fitted)
        steps = [
            (name, step if is_passthrough(step) else next(remaining))
            for name, step in node.estimator.steps
        ]
        return self.with_fitted_steps(node.estimator, steps)


class ImbalancedPipelineAdapter(PipelineAdapter):
    """The pipeline of imbalanced-learn, which allows samplers."""

    def validate(self, pipeline: Pipeline) -> None:
        validate_parameters(pipeline)
        validate_steps(pipeline)

    def can_share(self, estimator: Pipeline) -> bool:
        # It would call `fit_transform` on a sampler that has one.
        return (
            super().can_share(estimator)
            and estimator.transform_input is None
            and not any(
                is_sampler(step) and hasattr(step, "fit_transform")
                for _, step in estimator.steps
            )
        )


def _params_key(params: Mapping[str, Params]) -> Hashable:
    """Return a key that is equal for the same objects under the same keywords."""
    return frozenset(
        (method, keyword, id(value))
        for method, keywords in params.items()
        for keyword, value in keywords.items()
    )


def _data_after(step: FittedCandidate, data: FoldData) -> FoldData:
    """Return the data as a fitted transformer or sampler passes it on."""
    assert step.output is not None and step.evaluate is not None
    y = data.y if step.resampled_y is None else step.resampled_y
    return replace(data, X=step.output, y=y, evaluate=step.evaluate)
