"""Finding fitted state that survives ``clone``."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator, clone

from .._composites.registry import adapter_for, inherited_adapter, is_sequence
from .._utils.estimators import SCALARS, is_estimator
from .._utils.introspection import own_methods, reachable, referents, users_classes
from .batch_dependence import trusted_within

_SHAPE_ONLY = ("n_features_in_", "feature_names_in_")


def _has_learnt(value: object) -> bool:
    """Tell whether a value is an estimator that knows more than its input's shape."""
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


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, list | dict | set) and not value)


def _says_it_is_fitted(value: BaseEstimator) -> bool:
    """Tell whether a model reports that it is fitted, and its clone does not."""
    try:
        return (
            value.__sklearn_is_fitted__() and not clone(value).__sklearn_is_fitted__()
        )
    except (AttributeError, TypeError, ValueError, RuntimeError):
        # It lacks the method, or cannot be cloned.
        return False


def _is_rebuilt_by_clone(value: BaseEstimator) -> bool:
    """Tell whether ``clone`` makes a new estimator from this one's parameters."""
    hook = getattr(type(value), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
    return (
        is_estimator(value)
        and hasattr(value, "get_params")
        and (hook is BaseEstimator.__sklearn_clone__)
    )


def _describe(value: BaseEstimator) -> str | None:
    """Describe the fitted state in a cloned step or parameter value, if any."""
    if isinstance(value, SCALARS):
        return None
    adapter = inherited_adapter(value)
    if adapter and adapter.keeps_fitted_children:
        kinds = [type(child).__name__ for _, child in adapter.children(value)]
        return f"a frozen {' and '.join(kinds)}"
    if _is_rebuilt_by_clone(value):
        settings = value.get_params(deep=False)
        if settings.get("prefit") is True:
            return f"the prefit estimator of {type(value).__name__}"
        if is_sequence(value):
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
    """Describe the fitted state that a user's class holds or its methods name."""
    owners = users_classes(kind)
    if not owners:
        return None
    held = [m for c in owners for m in vars(c).values() if _has_learnt(m)]
    fitted = next(filter(_has_learnt, reachable([held, kind, own_methods(kind)])), None)
    return None if fitted is None else f"a fitted {type(fitted).__name__}"


def find_fitted_state(
    name: str, step: BaseEstimator, trusted: set[str]
) -> Iterator[tuple[str, str]]:
    """Yield the name and a description of each part of a cloned step that is fitted."""
    if name in trusted:
        return
    # Other subclasses are searched as a whole, since their own code may hold state.
    adapter = inherited_adapter(step) if is_sequence(step) else adapter_for(step)
    if adapter is None or adapter.layout == "wrapper":
        if state := _describe(step):
            yield name, state
        return
    trusted = trusted | trusted_within(name, step)
    for child_name, child in adapter.children(step):
        yield from find_fitted_state(
            adapter.part_name(name, child_name), child, trusted
        )
