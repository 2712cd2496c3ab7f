"""Finding the parts of a step that carry fitted state, or learn from their batch."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import FunctionTransformer

from .._composites.base import FittedChild
from .._composites.registry import adapter_for, inherited_adapter, is_sequence
from .._utils.estimators import SCALARS, is_estimator, is_fold_safe
from .._utils.indexing import ColumnKey, row_indexable, take_columns
from .._utils.introspection import (
    has_foreign_method,
    own_methods,
    reachable,
    referents,
    users_classes,
)
from .._utils.typing import MatrixLike
from .batches import Batches
from .probe import depends_on_batch, random_states_restored, transformed_rows
from .training_rows import UNREADABLE

_SHAPE_ONLY = ("n_features_in_", "feature_names_in_")
# A large ensemble holds many estimators that are all alike.
_MAX_LISTED = 20

# Data that is computed only if a step has to be probed.
LazyData: TypeAlias = Callable[[], MatrixLike]


def as_names(trusted: Iterable[str] | str) -> list[str]:
    """Return the names in a `trusted` argument, which may be a single name."""
    return [trusted] if isinstance(trusted, str) else list(trusted)


def trusted_within(name: str, step: BaseEstimator) -> set[str]:
    """Return the full names of the parts that a `FoldSafePipeline` does not check."""
    if not is_fold_safe(step):
        return set()
    parts = dict(step.steps) if step.on_leak == "ignore" else as_names(step.trusted)
    return {f"{name}__{part}" if name else part for part in parts}


def is_trusted(name: str, trusted: set[str]) -> bool:
    """Tell whether a part, or a composite around it, is among the trusted."""
    return name in trusted or any(name.startswith(f"{outer}__") for outer in trusted)


def find_fitted_state(
    name: str, step: BaseEstimator, trusted: set[str]
) -> Iterator[tuple[str, str]]:
    """Yield the name and a description of each part of a cloned step that is fitted."""
    if is_trusted(name, trusted):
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


def find_batch_statistics(
    name: str,
    step: BaseEstimator,
    get_input: LazyData,
    get_output: LazyData | None,
    trusted: set[str],
) -> Iterator[str]:
    """Yield the name of each part of a fitted step that learns from its batch.

    The functions give the step's training input, and its output for that if known.
    """
    if is_trusted(name, trusted):
        return
    if _has_third_party_transform(step):
        if _fails_the_probe(step, get_input, get_output):
            yield name
        return
    trusted = trusted | trusted_within(name, step)
    for part_name, part, columns, outputs in _fitted_parts(name, step):
        own_input = get_input if columns is None else _columns(get_input, columns)
        own_output = _columns(get_output, outputs) if get_output and outputs else None
        yield from find_batch_statistics(
            part_name, part, own_input, own_output, trusted
        )
        if is_sequence(step):
            get_input = _transformed_sample(part, get_input)


def _fails_the_probe(
    step: BaseEstimator, get_input: LazyData, get_output: LazyData | None
) -> bool:
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            output = row_indexable(get_output()) if get_output else None
            return depends_on_batch(step, row_indexable(get_input()), output)
    except UNREADABLE:
        # The step fails on ordinary rows, or what it takes or gives is no table.
        return False


def _has_third_party_transform(step: BaseEstimator) -> bool:
    """Tell whether ``transform`` is anything but scikit-learn's row-wise code."""
    if adapter_for(step) or is_sequence(step):
        return False
    if isinstance(step, FunctionTransformer) and step.func is not None:
        return not isinstance(step.func, np.ufunc)
    return has_foreign_method(step, "transform") and hasattr(step, "transform")


def _columns(get_data: LazyData, columns: ColumnKey) -> LazyData:
    return cache(lambda: take_columns(get_data(), columns))


def _transformed_sample(step: BaseEstimator, get_input: LazyData) -> LazyData:
    """Return the input of the next step: some rows, transformed by a copy of `step`."""

    @cache
    def transformed() -> MatrixLike:
        X = row_indexable(get_input())
        batches = Batches(X)
        with random_states_restored(step):
            return transformed_rows(step, X, batches.reference(batches.medium))

    return transformed


def _fitted_parts(name: str, step: BaseEstimator) -> list[FittedChild]:
    """Return the estimators inside a fitted step, under their full names.

    Besides those that its adapter knows, a wrapper's parts are all estimators in its
    fitted attributes, such as the transformer of a target.
    """
    parts = []
    if adapter := inherited_adapter(step):
        parts = [
            child._replace(name=adapter.part_name(name, child.name))
            for child in adapter.fitted_children(step)
        ]
        if adapter.layout != "wrapper":
            return parts
    known = {id(part.estimator) for part in parts}
    return parts + [
        FittedChild(name, held)
        for attribute, value in getattr(step, "__dict__", {}).items()
        if attribute.endswith("_")
        for held in _estimators_in(value)
        if id(held) not in known
    ]


def _estimators_in(value: object) -> list[BaseEstimator]:
    """Return the estimators that a value is, lists or holds as ``estimator``."""
    if isinstance(value, list | tuple):
        return [found for item in value[:_MAX_LISTED] for found in _estimators_in(item)]
    held = (
        value
        if is_estimator(value)
        else getattr(value, "__dict__", {}).get("estimator")
    )
    return [held] if is_estimator(held) else []
