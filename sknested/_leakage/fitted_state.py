"""Finding fitted state that survives ``clone``."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._estimators import SCALARS, is_estimator
from .._references import reachable, referents
from .parts import named_parts, trusted_within

_SHAPE_ONLY = ("n_features_in_", "feature_names_in_")


def _has_learnt(value: Any) -> bool:
    if not is_estimator(value):
        return False
    learnt = {
        name
        for name, held in getattr(value, "__dict__", {}).items()
        if name.endswith("_") and not name.startswith("_") and held is not None
    }.difference(_SHAPE_ONLY)
    if learnt and hasattr(value, "get_params"):
        learnt.difference_update(value.get_params(deep=False))
    return bool(learnt)


def _is_rebuilt_by_clone(value: Any) -> bool:
    hook = getattr(type(value), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
    return (
        is_estimator(value)
        and hasattr(value, "get_params")
        and (hook is BaseEstimator.__sklearn_clone__)
    )


def _describe(value: Any) -> str | None:
    """Say what fitted state a cloned step, or one of its settings, carries."""
    if isinstance(value, SCALARS):
        return None
    if isinstance(value, FrozenEstimator):
        return f"a frozen {type(value.estimator).__name__}"
    if _is_rebuilt_by_clone(value):
        settings = value.get_params(deep=False)
        if settings.get("prefit") is True:
            return f"the prefit estimator of {type(value).__name__}"
        if isinstance(value, Pipeline):
            leaks = find_fitted_state("", value, set())
            return next((state for _, state in leaks), None)
        return _describe(settings)
    if type(value) in (list, tuple, dict):
        return next(filter(None, map(_describe, referents(value))), None)
    fitted = next(filter(_has_learnt, reachable(value)), None)
    return None if fitted is None else f"a fitted {type(fitted).__name__}"


def find_fitted_state(
    name: str, step: Any, trusted: set[str]
) -> Iterator[tuple[str, str]]:
    """Yield the name of each part of a cloned step that carries state, and what."""
    if name in trusted or getattr(step, "on_leak", None) == "ignore":
        return
    parts = named_parts(step)
    if parts is None:
        if state := _describe(step):
            yield name, state
        return
    trusted = trusted | trusted_within(name, step)
    for inner, part in parts:
        yield from find_fitted_state(f"{name}__{inner}", part, trusted)
