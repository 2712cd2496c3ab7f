"""Finding fitted state that survives ``clone``."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._utils.estimators import SCALARS, is_estimator
from .._utils.introspection import own_methods, reachable, referents, users_classes
from .parts import named_parts, trusted_within

_SHAPE_ONLY = ("n_features_in_", "feature_names_in_")


def _has_learnt(value: Any) -> bool:
    if not is_estimator(value):
        return False
    learnt = {
        name
        for name, held in getattr(value, "__dict__", {}).items()
        if name.endswith("_") and not name.startswith("_") and not _is_blank(held)
    }.difference(_SHAPE_ONLY)
    if learnt and hasattr(value, "get_params"):
        learnt.difference_update(value.get_params(deep=False))
    return bool(learnt) or _says_it_is_fitted(value)


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, list | dict | set) and not value)


def _says_it_is_fitted(value: Any) -> bool:
    """Ask a model that hides its state; one that needs no fit always says yes."""
    try:
        return (
            value.__sklearn_is_fitted__() and not clone(value).__sklearn_is_fitted__()
        )
    except Exception:
        return False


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
        return _describe(settings) or _describe_code(type(value))
    if type(value) in (list, tuple, dict):
        return next(filter(None, map(_describe, referents(value))), None)
    fitted = next(filter(_has_learnt, reachable(value)), None)
    if fitted is not None:
        return f"a fitted {type(fitted).__name__}"
    return _describe_code(type(value)) if is_estimator(value) else None


def _describe_code(kind: type) -> str | None:
    """Say what fitted state a user's class holds, or names in its methods."""
    owners = users_classes(kind)
    if not owners:
        return None
    held = [m for c in owners for m in vars(c).values() if _has_learnt(m)]
    fitted = next(filter(_has_learnt, reachable([held, kind, own_methods(kind)])), None)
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
