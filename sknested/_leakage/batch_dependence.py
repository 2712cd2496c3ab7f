"""Finding the parts of a fitted step that have to be probed, and probing them."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import FunctionTransformer

from .._composites.base import FittedChild
from .._composites.registry import adapter_for, inherited_adapter, is_sequence
from .._utils.estimators import is_estimator
from .._utils.indexing import (
    ColumnKey,
    count_rows,
    row_indexable,
    take_columns,
    take_rows,
)
from .._utils.introspection import has_foreign_method
from .._utils.typing import MatrixLike
from .batches import Batches
from .probe import (
    OutputOfRows,
    Table,
    as_table,
    depends_on_batch,
    random_states_restored,
    transformed_rows,
)
from .training_rows import UNREADABLE

# A large ensemble holds many estimators that are all alike.
_MAX_LISTED = 20

LazyInput: TypeAlias = Callable[[], MatrixLike]


class _Part(NamedTuple):
    """A fitted step, its training input, and its output for that input if it is known.

    The input and output are computed only if the step has to be probed.
    """

    name: str
    step: BaseEstimator
    get_input: LazyInput
    get_output: OutputOfRows | None = None


def find_batch_statistics(
    name: str,
    step: BaseEstimator,
    X: MatrixLike,
    output: MatrixLike | None,
    trusted: set[str],
) -> Iterator[str]:
    """Yield the name of each part of a fitted step that learns from its batch.

    The step was fitted on `X`, and `output` is what it made of that, or None.
    """

    def get_output(rows: np.ndarray) -> Table:
        return as_table(take_rows(row_indexable(output), rows))

    is_aligned = output is not None and count_rows(output) == count_rows(X)
    whole = _Part(name, step, lambda: X, get_output if is_aligned else None)
    return _leaking_parts(whole, trusted)


def _leaking_parts(whole: _Part, trusted: set[str]) -> Iterator[str]:
    name, step, get_input, get_output = whole
    if name in trusted:
        return
    if adapter_for(step) or is_sequence(step) or not _has_third_party_transform(step):
        trusted = trusted | trusted_within(name, step)
        for part in _parts_of(whole):
            yield from _leaking_parts(part, trusted)
        return
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            leaks = depends_on_batch(step, row_indexable(get_input()), get_output)
    except UNREADABLE:
        # The step fails on ordinary rows, or what it takes or gives is no table.
        return
    if leaks:
        yield name


def _has_third_party_transform(step: BaseEstimator) -> bool:
    """Tell whether ``transform`` is anything but scikit-learn's row-wise code."""
    if isinstance(step, FunctionTransformer) and step.func is not None:
        return not isinstance(step.func, np.ufunc)
    return has_foreign_method(step, "transform") and hasattr(step, "transform")


def _parts_of(whole: _Part) -> Iterator[_Part]:
    """Yield the estimators inside a step, each with its own input and output."""
    adapter, get_input = inherited_adapter(whole.step), whole.get_input
    is_frozen = adapter is not None and adapter.keeps_fitted_children
    for name, step, columns, outputs in _fitted_parts(whole.name, whole.step):
        yield _Part(
            name,
            step,
            get_input if columns is None else _input_columns(get_input, columns),
            whole.get_output if is_frozen else _output_columns(whole, outputs),
        )
        if adapter and adapter.layout == "sequence":
            get_input = _transformed_sample(step, get_input)


def _input_columns(get_input: LazyInput, columns: ColumnKey) -> LazyInput:
    return cache(lambda: take_columns(get_input(), columns))


def _output_columns(whole: _Part, columns: slice | None) -> OutputOfRows | None:
    get_output = whole.get_output
    if get_output is None or columns is None:
        return None
    return lambda rows: get_output(rows)[:, columns]


def _transformed_sample(step: BaseEstimator, get_input: LazyInput) -> LazyInput:
    """Return the input of the next step: some rows, transformed by a copy of `step`."""

    @cache
    def transformed() -> MatrixLike:
        X = row_indexable(get_input())
        batches = Batches(X)
        with random_states_restored(step):
            return transformed_rows(step, X, batches.reference(batches.medium))

    return transformed


def trusted_within(name: str, step: BaseEstimator) -> set[str]:
    """Return the full names of the parts that a composite itself trusts."""
    adapter = inherited_adapter(step)
    if adapter is None:
        return set()
    return {adapter.part_name(name, part) for part in adapter.trusted_parts(step)}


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
