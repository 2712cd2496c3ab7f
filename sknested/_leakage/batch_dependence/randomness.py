"""The random streams of a step, which a probe must neither advance nor mistake."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from ..._utils.introspection import is_from_sklearn, names_used, own_methods, reachable

_GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)
_RANDOM_NAMES = {
    "RandomState",
    "check_random_state",
    "default_rng",
    "random",
    "rvs",
    "sample",
}


def _reached_by(step: Any) -> Iterator[Any]:
    kind = type(step)
    attributes = {} if is_from_sklearn(kind) else dict(vars(kind))
    return reachable([step, own_methods(kind), attributes])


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
