"""Taking a pipeline apart into its steps, and putting fitted steps back."""

from collections.abc import Iterator
from typing import Any, Protocol, TypeGuard

from sklearn.pipeline import Pipeline

from .._leakage.checker import LeakChecker
from .._utils.estimators import is_passthrough, is_sampler
from .._utils.fixes import (
    DEFAULT_TRANSFORM_INPUT,
    has_callbacks,
    validate_parameters,
    validate_steps,
)
from .._utils.metadata_routing import ParamMapping, routes_to_steps, routing_is_on


class GuardedPipeline(Protocol):
    """What the engine needs from a pipeline of ours in order to fit its steps."""

    steps: list[tuple[str, Any]]

    def _has_independent_steps(self, route: ParamMapping) -> bool: ...
    def _checked_guard(self) -> LeakChecker: ...
    def _full_name(self, parameter: str) -> str: ...
    def _routes_to_steps(self, method: str, route: ParamMapping) -> dict[str, Any]: ...
    def _with_fitted_steps(self, steps: list[tuple[str, Any]]) -> Any: ...


def is_guarded(model: Any) -> TypeGuard[GuardedPipeline]:
    """Tell whether a model is a pipeline of ours."""
    # Looked up on the exact class, since a user's subclass may change anything.
    return "_has_independent_steps" in vars(type(model))


def can_unpack(model: Any, route: ParamMapping) -> bool:
    """Tell whether fitting a model is the same as fitting its steps in turn."""
    if not (type(model) is Pipeline or is_guarded(model)):
        return False
    pipeline: Any = model
    if pipeline.verbose or has_callbacks(model) or _transforms_metadata(model, route):
        return False
    if is_guarded(model):
        return model._has_independent_steps(route)
    validate_parameters(model)
    validate_steps(model)
    steps = [step for _, step in model.steps]
    return not is_passthrough(steps[-1]) and not any(map(is_sampler, steps))


def _transforms_metadata(pipeline: Any, route: ParamMapping) -> bool:
    names = pipeline.transform_input
    if names is None:
        return False
    if names != DEFAULT_TRANSFORM_INPUT:
        return True
    return any(
        keyword in names
        for methods in step_routes(pipeline, "fit", route).values()
        for keywords in methods.values()
        for keyword in keywords
    )


def step_routes(pipeline: Any, method: str, route: ParamMapping) -> dict[str, Any]:
    """Divide a route among the steps of a stock or a guarded pipeline."""
    if is_guarded(pipeline):
        return pipeline._routes_to_steps(method, route)
    return routes_to_steps(pipeline, method, route)


def flatten(
    pipeline: Any, prefix: str, method: str, route: ParamMapping
) -> Iterator[tuple[str, Any, dict[str, ParamMapping]]]:
    """Yield the full name, the step and the routes of every active step."""
    routes = step_routes(pipeline, method, route)
    for position, (name, step) in enumerate(pipeline.steps, 1):
        own = routes.get(name, {})
        called = method if position == len(pipeline.steps) else "fit_transform"
        if type(step) is Pipeline and can_unpack(step, own.get(called, {})):
            yield from flatten(step, f"{prefix}{name}__", called, own.get(called, {}))
        elif not is_passthrough(step):
            yield prefix + name, step, own


def route_to_final_score(
    pipeline: Any, final: str, route: ParamMapping
) -> ParamMapping | None:
    """Return the route to the last step's ``score``; None if others take a share."""
    if not (route and routing_is_on()):
        return route
    for name in final.split("__"):
        routes = step_routes(pipeline, "score", route)
        if any(methods.get("transform") for methods in routes.values()):
            return None
        pipeline, route = dict(pipeline.steps)[name], routes[name].get("score", {})
    return route


def refill(pipeline: Any, prefix: str, fitted: dict[str, Any]) -> Any:
    """Return a pipeline like this one with fitted steps, given by full name."""
    steps = []
    for name, step in pipeline.steps:
        if prefix + name in fitted:
            step = fitted[prefix + name]
        elif not is_passthrough(step):
            step = refill(step, f"{prefix}{name}__", fitted)
        steps.append((name, step))
    if is_guarded(pipeline):
        return pipeline._with_fitted_steps(steps)
    return Pipeline(**pipeline.get_params(deep=False) | {"steps": steps})
