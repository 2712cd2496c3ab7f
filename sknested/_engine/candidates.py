"""Candidates as chains of steps, with equal steps made one object."""

import difflib
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeGuard

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from .._estimators import (
    SCALARS,
    configure,
    is_pairwise,
    is_passthrough,
    is_sampler,
    is_self_contained,
    may_overwrite_input,
    variant,
)
from .._leakage import Guard
from .._paths import PATHS
from .._routing import Route, routes_to_steps, routing_is_on
from .._sklearn import has_callbacks, validate_parameters, validate_steps

_PIPELINE_SETTINGS = {
    "steps",
    "memory",
    "verbose",
    "transform_input",
    "on_leak",
    "trusted",
}


class GuardedPipeline(Protocol):
    """What the engine needs from a pipeline of ours in order to fit its steps."""

    steps: list[tuple[str, Any]]

    def _has_independent_steps(self, route: Route) -> bool: ...
    def _checked_guard(self) -> Guard: ...
    def _full_name(self, parameter: str) -> str: ...
    def _routes_to_steps(self, method: str, route: Route) -> dict[str, Any]: ...
    def _with_fitted_steps(self, steps: list[tuple[str, Any]]) -> Any: ...


def _is_guarded(model: Any) -> TypeGuard[GuardedPipeline]:
    # Looked up on the exact class, since a user's subclass may change anything.
    return "_has_independent_steps" in vars(type(model))


@dataclass(eq=False)
class Link:
    """One step with its settings. `step` itself is never fitted.

    Links that differ only in the parameters of a path have the same `family`.
    """

    name: str
    step: Any
    routes: dict[str, Route]
    is_final: bool
    guard: Guard | None
    family: int | None
    is_lean: bool
    overwrites: bool

    def fresh(self) -> Any:
        """Return an unfitted copy of the step."""
        return variant(self.step) if self.is_lean else clone(self.step, safe=False)


@dataclass(eq=False)
class Candidate:
    """`estimator` with `params`, and the `links` whose fits add up to its fit.

    `default_route` leads to the last link's ``score``, or is None if the
    model's own ``score`` has to be called.
    """

    estimator: Any
    params: Mapping[str, Any]
    links: tuple[Link, ...]
    default_route: Route | None

    def __post_init__(self) -> None:
        self.is_pairwise = is_pairwise(self.links[0].step)

    @cached_property
    def model(self) -> Any:
        """The whole, unfitted model."""
        return configure(self.estimator, self.params)

    @property
    def is_unpacked(self) -> bool:
        """Whether the links are the steps of a pipeline."""
        return bool(self.links[0].name)

    def assemble(self, fitted: list[Any]) -> Any:
        """Return the whole model, given one fitted step per link."""
        if not self.is_unpacked:
            return fitted[0]
        by_name = {link.name: step for link, step in zip(self.links, fitted)}
        return _refill(self.model, "", by_name)

    def disassemble(self, model: Any) -> list[Any]:
        """Return one fitted step per link, given the whole fitted model."""
        steps = []
        for link in self.links:
            step = model
            for name in link.name.split("__") if self.is_unpacked else ():
                step = step.named_steps[name]
            steps.append(step)
        return steps


def _refill(pipeline: Any, prefix: str, fitted: dict[str, Any]) -> Any:
    steps = [
        (name, step)
        if is_passthrough(step)
        else (name, fitted[prefix + name])
        if prefix + name in fitted
        else (name, _refill(step, f"{prefix}{name}__", fitted))
        for name, step in pipeline.steps
    ]
    if _is_guarded(pipeline):
        return pipeline._with_fitted_steps(steps)
    return Pipeline(steps, memory=pipeline.memory, verbose=pipeline.verbose)


def value_key(value: Any) -> Any:
    """Key plain values by content, and all others by identity."""
    if isinstance(value, SCALARS):
        return type(value), repr(value) if value != value or value == 0 else value
    if type(value) in (tuple, list):
        return type(value), tuple(map(value_key, value))
    if type(value) is dict:
        return dict, tuple((value_key(k), value_key(v)) for k, v in value.items())
    return id(value)


def _concerns(parameter: str, step_name: str) -> bool:
    """Tell whether a parameter can change a step, and not only another one."""
    for ours, theirs in zip(step_name.split("__"), parameter.split("__")):
        if ours != theirs:
            return theirs in _PIPELINE_SETTINGS
    return True


def _can_unpack(model: Any, route: Route) -> bool:
    if not (type(model) is Pipeline or _is_guarded(model)):
        return False
    pipeline: Any = model
    if pipeline.transform_input is not None or pipeline.verbose or has_callbacks(model):
        return False
    if _is_guarded(model):
        return model._has_independent_steps(route)
    validate_parameters(model)
    validate_steps(model)
    steps = [step for _, step in model.steps]
    return not is_passthrough(steps[-1]) and not any(map(is_sampler, steps))


def _routes(pipeline: Any, method: str, route: Route) -> dict[str, Any]:
    if _is_guarded(pipeline):
        return pipeline._routes_to_steps(method, route)
    return routes_to_steps(pipeline, method, route)


def _flatten(
    pipeline: Any, prefix: str, method: str, route: Route
) -> Iterator[tuple[str, Any, dict[str, Route]]]:
    """Yield the full name, the step and the routes of every active step."""
    routes = _routes(pipeline, method, route)
    for position, (name, step) in enumerate(pipeline.steps, 1):
        own = routes.get(name, {})
        called = method if position == len(pipeline.steps) else "fit_transform"
        if type(step) is Pipeline and _can_unpack(step, own.get(called, {})):
            yield from _flatten(step, f"{prefix}{name}__", called, own.get(called, {}))
        elif not is_passthrough(step):
            yield prefix + name, step, own


def _route_to_final_score(pipeline: Any, final: str, route: Route) -> Route | None:
    if not (route and routing_is_on()):
        return route
    for name in final.split("__"):
        routes = _routes(pipeline, "score", route)
        if any(methods.get("transform") for methods in routes.values()):
            return None
        pipeline, route = dict(pipeline.steps)[name], routes[name].get("score", {})
    return route


class CandidateBook:
    """Builds each distinct candidate, and each distinct step, once per fit."""

    def __init__(
        self, estimator: Any, fit_route: Route, default_route: Route, share_work: bool
    ) -> None:
        self.estimator = estimator
        self.fit_route = fit_route
        self.default_route = default_route
        self.share_work = share_work
        self._candidates: dict[Hashable, Candidate] = {}
        self._links: dict[Hashable, Link] = {}
        self._families: dict[Hashable, int] = {}
        self._first_of_shape: dict[Hashable, Candidate] = {}

    def __getitem__(self, params: Mapping[str, Any]) -> Candidate:
        names = {self._full_name(name): name for name in sorted(params)}
        settings = tuple(
            (full, value_key(params[name])) for full, name in names.items()
        )
        if settings not in self._candidates:
            values = {full: params[name] for full, name in names.items()}
            shape = tuple(
                (n, isinstance(values[n], SCALARS) or key) for n, key in settings
            )
            relative = self._first_of_shape.get(shape)
            built = relative and self._derive(relative, params, settings)
            self._candidates[settings] = built or self._build(params, settings)
            self._first_of_shape.setdefault(shape, self._candidates[settings])
        return self._candidates[settings]

    def _full_name(self, parameter: str) -> str:
        estimator = self.estimator
        return estimator._full_name(parameter) if _is_guarded(estimator) else parameter

    def _derive(
        self, relative: Candidate, params: Mapping[str, Any], settings: tuple
    ) -> Candidate | None:
        """Build a candidate without cloning, if only stock steps' scalars differ."""
        changes: dict[str, dict[str, Any]] = {link.name: {} for link in relative.links}
        lean = {link.name: link.step for link in relative.links if link.is_lean}
        for name, value in relative.params.items():
            if value_key(value) != value_key(params[name]):
                step, _, attribute = self._full_name(name).rpartition("__")
                if step not in lean or attribute not in vars(lean[step]):
                    return None
                changes[step][attribute] = params[name]
        links = [
            self._link(
                link.name,
                variant(link.step, **changes[link.name]),
                link.routes,
                settings,
                is_final=link.is_final,
                guard=link.guard,
            )
            if changes[link.name]
            else link
            for link in relative.links
        ]
        return Candidate(self.estimator, params, tuple(links), relative.default_route)

    def _configure(self, params: Mapping[str, Any]) -> Any:
        try:
            return configure(self.estimator, params)
        except ValueError as error:
            known = list(self.estimator.get_params())
            for name in params.keys() - set(known):
                guesses = [full for full in known if full.endswith(f"__{name}")]
                guesses += difflib.get_close_matches(name, known)
                if guesses and "Invalid parameter" in str(error):
                    raise ValueError(
                        f"{error} Did you mean {guesses[0]!r} instead of {name!r}?"
                    ) from None
            raise

    def _build(self, params: Mapping[str, Any], settings: tuple) -> Candidate:
        model = self._configure(params)
        guard = model._checked_guard() if _is_guarded(model) else None
        if (guard or type(model) is Pipeline) and not routing_is_on():
            _routes(model, "fit", self.fit_route)  # raises for a misaddressed keyword
        try:
            unpack = self.share_work and _can_unpack(model, self.fit_route)
            steps = list(_flatten(model, "", "fit", self.fit_route)) if unpack else []
            default_route = (
                _route_to_final_score(model, steps[-1][0], self.default_route)
                if steps
                else self.default_route
            )
        except (ValueError, TypeError):
            # Fitted whole, the pipeline fails as it would in scikit-learn.
            steps, default_route = [], self.default_route
        links = [
            self._link(
                name,
                step,
                routes,
                settings,
                is_final=name == steps[-1][0],
                guard=guard,
            )
            for name, step, routes in steps
        ] or [self._link("", model, {"fit": self.fit_route}, settings, is_final=True)]
        return Candidate(self.estimator, params, tuple(links), default_route)

    def _link(
        self,
        name: str,
        step: Any,
        routes: dict[str, Route],
        settings: tuple,
        *,
        is_final: bool,
        guard: Guard | None = None,
    ) -> Link:
        settings = tuple(s for s in settings if not name or _concerns(s[0], name))
        key = name, is_final, settings
        if key in self._links:
            return self._links[key]
        is_lean = self.share_work and is_self_contained(step) and _is_valid(step)
        family, path = None, PATHS.get(type(step))
        keywords = {keyword for route in routes.values() for keyword in route}
        if (
            self.share_work
            and path is not None
            and keywords <= {"sample_weight"}
            and (is_lean or (_is_valid(step) and not has_callbacks(step)))
        ):
            along = {f"{name}__{p}" if name else p for p in path.parameters}
            fixed = tuple(item for item in settings if item[0] not in along)
            family = self._families.setdefault(
                (name, is_final, fixed), len(self._families)
            )
        overwrites = may_overwrite_input(step)
        link = Link(name, step, routes, is_final, guard, family, is_lean, overwrites)
        return self._links.setdefault(key, link)


def _is_valid(step: Any) -> bool:
    try:
        validate_parameters(step)
    except (ValueError, TypeError, AttributeError):
        return False
    return True
