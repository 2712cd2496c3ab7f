"""Finding a step's random generators, so that a probe can leave them as they were."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType

import numpy as np
from sklearn.base import BaseEstimator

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


def _reached_by(step: BaseEstimator) -> Iterator[object]:
    """Yield the objects that a step holds, or that its third-party code names."""
    kind = type(step)
    attributes = {} if is_from_sklearn(kind) else dict(vars(kind))
    return reachable([step, own_methods(kind), attributes])


def may_be_random(step: BaseEstimator) -> bool:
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
def random_states_restored(step: BaseEstimator) -> Iterator[Callable[[], None]]:
    """Yield a function that rewinds a step's generators, and call it on exit."""
    rewinds: list[Callable[[], None]] = []
    for source in (np.random, random, *_reached_by(step)):
        if source is np.random or isinstance(source, np.random.RandomState):
            rewinds.append(partial(source.set_state, source.get_state(legacy=False)))
        elif source is random or type(source) is random.Random:
            rewinds.append(partial(source.setstate, source.getstate()))
        elif isinstance(source, np.random.Generator):
            bits = source.bit_generator
            rewinds.append(partial(setattr, bits, "state", bits.state))

    def rewind() -> None:
        for restore in rewinds:
            restore()

    try:
        yield rewind
    finally:
        rewind()
