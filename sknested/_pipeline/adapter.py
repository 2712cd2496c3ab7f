"""How the engine shares work among the steps of a `FoldSafePipeline`."""

import copy
from typing import TypeVar

from sklearn.base import BaseEstimator

from .._composites.base import StepCheck
from .._composites.pipeline import PipelineAdapter
from .._utils.estimators import is_search
from .._utils.metadata_routing import ParamMapping
from .fitted import Steps
from .guarded import GuardedSteps

T = TypeVar("T")


class FoldSafePipelineAdapter(PipelineAdapter):
    """Adds samplers and the leak checks to what a ``Pipeline`` does."""

    fits_clones = True

    def trusted_parts(self, estimator: GuardedSteps) -> list[str]:
        if estimator.on_leak == "ignore":
            return [name for name, _ in estimator.steps]
        trusted = estimator.trusted
        return [trusted] if isinstance(trusted, str) else list(trusted)

    def can_share(self, estimator: GuardedSteps) -> bool:
        has_search = any(is_search(step) for _, step in estimator.steps)
        return not has_search and super().can_share(estimator)

    def validate(self, pipeline: GuardedSteps) -> None:
        """Do nothing, since `check_unfitted` has validated the pipeline."""

    def check_unfitted(self, estimator: GuardedSteps, route: ParamMapping) -> StepCheck:
        checker = estimator._checked_guard()
        own = self.split_metadata(estimator)
        super().check_unfitted(
            estimator, {k: v for k, v in route.items() if k not in own}
        )
        return checker.check_fitted

    def full_name(self, estimator: GuardedSteps, parameter: str) -> str:
        return estimator._full_name(parameter)

    def route_to_steps(
        self, pipeline: GuardedSteps, method: str, params: dict[str, T]
    ) -> dict[str, dict[str, dict[str, T]]]:
        return pipeline._routes_to_steps(method, params)

    def with_fitted_steps(self, pipeline: GuardedSteps, steps: Steps) -> BaseEstimator:
        fitted = copy.copy(pipeline)
        fitted.steps_ = steps
        return fitted

    def split_metadata(self, estimator: GuardedSteps) -> ParamMapping:
        ends_in_search = getattr(estimator, "_ends_in_search", False)
        return {"groups": "groups"} if ends_in_search else {}
