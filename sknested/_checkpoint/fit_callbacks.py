"""Keying LightGBM's callbacks as they were before a fit wrote to them."""

import copy
from types import FunctionType

from .._utils.introspection import qualified_name
from .._utils.typing import Params

# What these callbacks write to, and clear when a fit begins.
_CLEARED: dict[str, Params] = {
    "lightgbm._EarlyStoppingCallback": {
        "best_score": [],
        "best_iter": [],
        "best_score_list": [],
        "cmp_op": [],
        "first_metric": "",
    },
    "lightgbm._RecordEvaluationCallback": {"eval_result": {}},
}


def with_unused_callbacks(params: Params) -> Params:
    """Return fit parameters in which each list of callbacks is as good as new."""
    unused = dict(params)
    for name, callbacks in params.items():
        if name.rpartition("__")[2] == "callbacks" and type(callbacks) is list:
            # LightGBM appends a callback of its own, and numbers all from the end.
            numbered = enumerate(callbacks, start=-len(callbacks) - 1)
            unused[name] = [_unused(callback, order) for order, callback in numbered]
    return unused


def _unused(callback: object, default_order: int) -> object:
    """Return a callback, or a copy without what a fit has left in it.

    LightGBM sets ``order`` to `default_order` on a callback that has none.
    """
    if cleared := _CLEARED.get(qualified_name(type(callback))):
        unused = copy.copy(callback)
        vars(unused).update({n: v for n, v in cleared.items() if n in vars(unused)})
        return unused
    if getattr(callback, "__dict__", {}).get("order") != default_order:
        return callback
    unused = _copy(callback)
    unused.__dict__ = {n: v for n, v in vars(callback).items() if n != "order"}
    return unused


def _copy(callback: object) -> object:
    """Return a shallow copy, also of a function, which `copy.copy` hands back."""
    if not isinstance(callback, FunctionType):
        return copy.copy(callback)
    function = FunctionType(
        callback.__code__,
        callback.__globals__,
        argdefs=callback.__defaults__,
        closure=callback.__closure__,
    )
    function.__kwdefaults__ = callback.__kwdefaults__
    return function
