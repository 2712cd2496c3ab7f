"""Building candidates, with equal steps made one object."""

import difflib
from collections.abc import Hashable, Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from .._leakage.checker import LeakChecker
from .._shared_fits.registry import PATHS
from .._utils.estimators import (
    SCALARS,
    clone_with_params,
    is_self_contained,
    may_overwrite_input,
    shallow_copy_with,
)
from .._utils.fixes import PIPELINE_CONSTRAINTS, has_callbacks, validate_parameters
from .._utils.metadata_routing import ParamMapping, routing_is_on
from .candidates import Candidate, Link
from .unpacking import (
    can_unpack,
    flatten,
    is_guarded,
    route_to_final_score,
    step_routes,
)

_PIPELINE_SETTINGS = {*PIPELINE_CONSTRAINTS, "on_leak", "trusted"}


def _value_key(value: Any) -> Any:
    """Key plain values by content, and all others by identity."""
    if isinstance(value, SCALARS):
        return type(value), repr(value) if value != value or value == 0 else value
    if type(value) in (tuple, list):
        return type(value), tuple(map(_value_key, value))
    if type(value) is dict:
        return dict, tuple((_value_key(k), _value_key(v)) for k, v in value.items())
    return id(value)


def _concerns(parameter: str, step_name: str) -> bool:
    """Tell whether a parameter can change a step, and not only another one."""
    for ours, theirs in zip(step_name.split("__"), parameter.split("__")):
        if ours != theirs:
            return theirs in _PIPELINE_SETTINGS
    return True


class CandidateBook:
    """Builds each distinct candidate, and each distinct step, once per fit."""

    def __init__(
        self,
        estimator: Any,
        fit_route: ParamMapping,
        default_route: ParamMapping,
        share_work: bool,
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
            (full, _value_key(params[name])) for full, name in names.items()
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
        return estimator._full_name(parameter) if is_guarded(estimator) else parameter

    def _derive(
        self, relative: Candidate, params: Mapping[str, Any], settings: tuple
    ) -> Candidate | None:
        """Build a candidate without cloning, if only stock steps' scalars differ."""
        changes: dict[str, dict[str, Any]] = {link.name: {} for link in relative.links}
        lean = {link.name: link.step for link in relative.links if link.is_lean}
        for name, value in relative.params.items():
            if _value_key(value) != _value_key(params[name]):
                step, _, attribute = self._full_name(name).rpartition("__")
                if step not in lean or attribute not in vars(lean[step]):
                    return None
                changes[step][attribute] = params[name]
        links = [
            self._link(
                link.name,
                shallow_copy_with(link.step, **changes[link.name]),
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
            return clone_with_params(self.estimator, params)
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
        guard = model._checked_guard() if is_guarded(model) else None
        if (guard or type(model) is Pipeline) and not routing_is_on():
            step_routes(
                model, "fit", self.fit_route
            )  # raises for a misaddressed keyword
        try:
            unpack = self.share_work and can_unpack(model, self.fit_route)
            steps = list(flatten(model, "", "fit", self.fit_route)) if unpack else []
            default_route = (
                route_to_final_score(model, steps[-1][0], self.default_route)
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
        routes: dict[str, ParamMapping],
        settings: tuple,
        *,
        is_final: bool,
        guard: LeakChecker | None = None,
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
