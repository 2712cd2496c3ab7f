"""Candidates as chains of steps, and the units in which they are fitted."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from sklearn.base import clone

from .._leakage.checker import LeakChecker
from .._utils.estimators import clone_with_params, is_pairwise, shallow_copy_with
from .._utils.metadata_routing import ParamMapping
from .unpacking import refill

T = TypeVar("T")


@dataclass(eq=False)
class Link:
    """One step with its settings. `step` itself is never fitted.

    Links that differ only in the parameters of a path have the same `family`.
    """

    name: str
    step: Any
    routes: dict[str, ParamMapping]
    is_final: bool
    guard: LeakChecker | None
    family: int | None
    is_lean: bool
    overwrites: bool

    def fresh(self) -> Any:
        """Return an unfitted copy of the step."""
        return (
            shallow_copy_with(self.step)
            if self.is_lean
            else clone(self.step, safe=False)
        )


@dataclass(eq=False)
class Candidate:
    """`estimator` with `params`, and the `links` whose fits add up to its fit.

    `default_route` leads to the last link's ``score``, or is None if the
    model's own ``score`` has to be called.
    """

    estimator: Any
    params: Mapping[str, Any]
    links: tuple[Link, ...]
    default_route: ParamMapping | None

    def __post_init__(self) -> None:
        self.is_pairwise = is_pairwise(self.links[0].step)

    @cached_property
    def model(self) -> Any:
        """The whole, unfitted model."""
        return clone_with_params(self.estimator, self.params)

    @property
    def is_unpacked(self) -> bool:
        """Whether the links are the steps of a pipeline."""
        return bool(self.links[0].name)

    def assemble(self, fitted: list[Any]) -> Any:
        """Return the whole model, given one fitted step per link."""
        if not self.is_unpacked:
            return fitted[0]
        by_name = {link.name: step for link, step in zip(self.links, fitted)}
        return refill(self.model, "", by_name)

    def disassemble(self, model: Any) -> list[Any]:
        """Return one fitted step per link, given the whole fitted model."""
        steps = []
        for link in self.links:
            step = model
            for name in link.name.split("__") if self.is_unpacked else ():
                step = step.named_steps[name]
            steps.append(step)
        return steps


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Group items, in the order of their first appearance."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def unit_of(link: Link) -> Hashable:
    """Return what is fitted in one go: a family, or else the link alone."""
    return link if link.family is None else link.family
