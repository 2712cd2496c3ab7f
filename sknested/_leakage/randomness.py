"""The random streams of a step, which a probe must neither advance nor mistake."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from .._references import (
    is_from_sklearn,
    is_library_module,
    module_of,
    names_used,
    own_methods,
    reachable,
    referents,
)

_GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)
_RANDOM_NAMES = {
    "RandomState",
    "check_random_state",
    "default_rng",
    "random",
    "rvs",
    "sample",
}


def _members(kind: type) -> list[Any]:
    return [] if is_from_sklearn(kind) else [*own_methods(kind), *vars(kind).values()]


def _held_or_defined(value: Any) -> list[Any]:
    """Return what a value holds, and the members of its class if that is the user's."""
    kind = value if isinstance(value, type) else type(value)
    members = [] if is_library_module(module_of(kind)) else _members(kind)
    return [*referents(value), *members]


def _reached_by(step: Any) -> Iterator[Any]:
    # The step's own code counts even if it comes from an installed package.
    is_installed = is_library_module(module_of(type(step)))
    members = _members(type(step)) if is_installed else []
    return reachable([step, *members], _held_or_defined)


def may_draw(step: Any) -> bool:
    """Tell whether a step holds a generator, or has code that names one."""
    for value in _reached_by(step):
        if isinstance(value, _GENERATORS):
            return True
        if isinstance(value, FunctionType) and _RANDOM_NAMES.intersection(
            names_used(value.__code__, "LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL")
        ):
            return True
    return False


@contextmanager
def streams_restored(step: Any) -> Iterator[Callable[[], None]]:
    """Yield a function that rewinds every generator a step can draw from."""
    rewinds: list[tuple[Callable, Any]] = []
    for stream in (np.random, random, *_reached_by(step)):
        if stream is np.random or isinstance(stream, np.random.RandomState):
            rewinds.append((stream.set_state, stream.get_state(legacy=False)))
        elif stream is random or type(stream) is random.Random:
            rewinds.append((stream.setstate, stream.getstate()))
        elif isinstance(stream, np.random.Generator):
            bits = stream.bit_generator
            rewinds.append((lambda s, b=bits: setattr(b, "state", s), bits.state))

    def rewind() -> None:
        for restore, state in rewinds:
            restore(state)

    try:
        yield rewind
    finally:
        rewind()
