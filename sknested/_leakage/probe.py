"""Testing whether one step's output for a row depends on the other rows of a batch."""

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._utils.indexing import (
    columns_of,
    copy_data,
    has_unique_labels,
    is_frame,
    is_labelled,
    take_rows,
)
from .._utils.introspection import (
    has_foreign_method,
    is_from_sklearn,
    names_used,
    own_methods,
    reachable,
)
from .._utils.typing import MatrixLike
from .batches import BatchComparison, Batches
from .training_rows import UNREADABLE

if TYPE_CHECKING:
    import pandas as pd

# How often both batches must repeat their outputs for a difference to count.
_N_CONFIRMATIONS = 10
# Copies of a batch over which a random step's difference must keep its sign. By
# chance, half of them would all agree once in two billion tries.
_N_COPIES = 64
_GENERATORS = (np.random.RandomState, np.random.Generator, random.Random)
_RANDOM_NAMES = {
    "RandomState",
    "check_random_state",
    "default_rng",
    "random",
    "rvs",
    "sample",
}

Table: TypeAlias = np.ndarray | sparse.csr_matrix
# Takes the indices of some rows, and returns a step's output for them.
OutputOfRows: TypeAlias = Callable[[np.ndarray], Table]


class _RowsMultiplied(Exception):
    """A step joins a batch with itself, so copies of a row would exhaust memory."""


def depends_on_batch(
    step: BaseEstimator, X: MatrixLike, training_output: OutputOfRows | None
) -> bool:
    """Tell whether a fitted step learns from the rows it transforms.

    `training_output` gives rows of its output for all of `X`. Most steps repeat that
    output on a few small batches, which is cheap to see. The others are run on pairs
    of batches, which tells a leak from noise, cross-fitting and rounding.
    """
    batches = Batches(X)
    with random_states_restored(step) as rewind:

        def run(rows: np.ndarray, source: MatrixLike = X) -> Table:
            rewind()
            return _output_table(step, source, rows)

        def is_confirmed(comparison: BatchComparison) -> bool:
            # Copies of a row have one label, which code may rightly take for a key.
            def rerun(rows: np.ndarray) -> Table:
                batch = _relabelled(X, rows, comparison.reference)
                return run(np.arange(len(rows)), batch)

            if not has_unique_labels(X):
                return True
            cannot_run = _attempt(rerun, comparison.reference) is None
            return cannot_run or _kept_rows_change(rerun, comparison, is_random)

        try:
            if _repeats_its_output(step, X, batches, training_output):
                return False
            is_random, is_undecided = _may_be_random(step), False
            for size in _comparison_sizes(step, batches, is_random):
                comparison = batches.comparison(size)
                if _kept_rows_change(run, comparison, is_random):
                    if is_confirmed(comparison):
                        return True
                    is_undecided = True
        except _RowsMultiplied:
            is_undecided = True
        # Telling noise from a leak needs copies of rows. This step cannot take them, so
        # if it is random there is no way to decide.
        if not is_undecided or _may_be_random(step):
            return False
        return any(
            _kept_rows_change(run, batches.comparison_without_copies(size), False)
            for size in (batches.small, batches.large)
        )


def transformed_rows(
    step: BaseEstimator, X: MatrixLike, rows: np.ndarray
) -> MatrixLike:
    """Transform some rows with a copy of a step, which may refit or keep a state."""
    return _run_step(_run_step(copy.deepcopy, step).transform, _batch(X, rows))


def _batch(X: MatrixLike, rows: np.ndarray) -> MatrixLike:
    return copy_data(take_rows(X, rows))


def _run_step(function: Callable[[Any], Any], argument: object) -> Any:
    """Call code of the user's step. Whatever it raises becomes a ``ValueError``."""
    try:
        return function(argument)
    except Exception as error:
        raise ValueError("The step cannot be probed with this input.") from error


def _aligned(output: MatrixLike, n_rows: int) -> Table:
    """Return an output as a table, if it has one row for each that was passed."""
    table = as_table(output)
    if table.shape[0] > n_rows:
        raise _RowsMultiplied
    if table.shape[0] < n_rows:
        raise ValueError("The step drops rows.")
    return table


def _output_table(step: BaseEstimator, X: MatrixLike, rows: np.ndarray) -> Table:
    return _aligned(transformed_rows(step, X, rows), len(rows))


def _relabelled(
    X: "pd.DataFrame", rows: np.ndarray, reference: np.ndarray
) -> "pd.DataFrame":
    """Return some rows with the labels of `reference`, or numbers if those repeat."""
    batch, labels = take_rows(X, rows), X.index[reference]
    if not labels.is_unique:
        return batch.reset_index(drop=True)
    return batch.set_axis(labels[np.arange(len(rows)) % len(labels)])


def _comparison_sizes(
    step: BaseEstimator, batches: Batches, is_random: bool
) -> list[int]:
    # Sound steps that are random or cross-fit always get here, so theirs are small.
    if is_random:
        return [batches.small]
    may_cross_fit = has_foreign_method(step, "fit_transform")
    return [batches.small, batches.medium if may_cross_fit else batches.large]


def _repeats_its_output(
    step: BaseEstimator,
    X: MatrixLike,
    batches: Batches,
    training_output: OutputOfRows | None,
) -> bool:
    """Tell whether rows have the same output in the unusual and reference batches."""
    reference = batches.reference(batches.sample if training_output else batches.medium)
    expected = _attempt(training_output or partial(_output_table, step, X), reference)
    if expected is None:
        return False
    # One copy will do: state that builds up in it only leads to the longer test.
    copied = _run_step(copy.deepcopy, step)

    def run(rows: np.ndarray) -> Table:
        return _aligned(_run_step(copied.transform, _batch(X, rows)), len(rows))

    for rows in batches.unusual():
        table = _attempt(run, rows)
        wanted = expected[np.searchsorted(reference, rows)]
        if table is None or table.shape != wanted.shape:
            return False
        if differing_columns(wanted, table).any():
            return False
    return True


def _kept_rows_change(
    run: OutputOfRows, comparison: BatchComparison, is_random: bool
) -> bool:
    """Tell whether the output for some rows changes when only the other rows do."""
    reference = comparison.reference
    expected = _attempt(run, reference)
    if expected is None:
        return False
    for batch, kept in comparison.perturbed:
        table = _attempt(run, batch)
        if table is None:
            continue
        if table.shape != expected.shape:
            return True
        differs = differing_columns(expected[kept], table[kept])
        for rows, first in [(reference, expected), (batch, table)] * _N_CONFIRMATIONS:
            if differs.any():
                differs &= ~differing_columns(first, run(rows))
        if differs.any() and is_random:
            # The other rows may only have changed which random numbers these rows get.
            tiled = [run(np.tile(r, _N_COPIES))[:, differs] for r in (reference, batch)]
            differs = _keeps_its_sign(tiled, kept)
        if differs.any():
            return True
    return False


def _attempt(run: OutputOfRows, rows: np.ndarray) -> Table | None:
    """Return the output for some rows, or None if the step raises."""
    try:
        return run(rows)
    except UNREADABLE:
        # Some steps cannot take few rows, or copies of one.
        return None


def _keeps_its_sign(outputs: list[Table], kept: np.ndarray) -> np.ndarray:
    """Tell for each value of the `kept` rows whether all copies differ the same way."""
    tables = list(map(_as_dense, outputs))
    try:
        changes = tables[0].astype(float) - tables[1].astype(float)
    except (ValueError, TypeError):
        return np.zeros(1, dtype=bool)
    changes = changes.reshape(_N_COPIES, -1, changes.shape[1])[:, kept]
    n_above, n_below = (changes > 0).sum(axis=0), (changes < 0).sum(axis=0)
    return (n_above + n_below >= _N_COPIES // 2) & (n_above * n_below == 0)


def _reached_by(step: BaseEstimator) -> Iterator[object]:
    """Yield the objects that a step holds, or that its third-party code names."""
    kind = type(step)
    attributes = {} if is_from_sklearn(kind) else dict(vars(kind))
    return reachable([step, own_methods(kind), attributes])


def _may_be_random(step: BaseEstimator) -> bool:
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


def as_table(output: MatrixLike) -> Table:
    """Return a two-dimensional array or CSR matrix, with one row for each row."""
    if sparse.issparse(output):
        return sparse.csr_matrix(output)
    if is_frame(output) and not is_labelled(output):
        columns = columns_of(output)
        is_numeric = all(column.dtype.kind in "biuf" for column in columns)
        output = np.column_stack(
            columns if is_numeric else [c.astype(object) for c in columns]
        )
    # One value per item, since lists may be ragged in one batch and not in another.
    table = (
        np.fromiter(output, object) if isinstance(output, list) else np.asarray(output)
    )
    return table.reshape(len(table), -1)


def _as_dense(table: Table) -> np.ndarray:
    """Return a table as an array."""
    return table if isinstance(table, np.ndarray) else table.toarray()


def differing_columns(first: Table, second: Table) -> np.ndarray:
    """Tell for each column whether two tables differ by more than rounding."""
    if sparse.issparse(first) and sparse.issparse(second):
        return _differing_sparse_columns(first, second)
    first, second = _as_dense(first), _as_dense(second)
    if first.dtype.kind not in "biuf" or second.dtype.kind not in "biuf":
        return np.array([_objects_differ(*pair) for pair in zip(first.T, second.T)])
    if np.array_equal(first, second):
        return np.zeros(first.shape[1], dtype=bool)
    limits = _tolerance(first, second) * _magnitudes(first).max(axis=0)
    return np.asarray(_apart(first, second, limits).any(axis=0))


def _differing_sparse_columns(
    first: sparse.csr_matrix, second: sparse.csr_matrix
) -> np.ndarray:
    differs = np.zeros(first.shape[1], dtype=bool)
    rows, columns = (first != second).nonzero()
    if len(rows):
        largest = np.zeros(first.shape[1])
        np.maximum.at(largest, first.indices, _magnitudes(first.data))
        ours, theirs = (np.asarray(t[rows, columns]).ravel() for t in (first, second))
        limits = _tolerance(first, second) * largest[columns]
        differs[columns[_apart(ours, theirs, limits)]] = True
    return differs


def _tolerance(first: Table, second: Table) -> float:
    return 1e-4 if np.float32 in (first.dtype, second.dtype) else 1e-9


def _magnitudes(values: np.ndarray) -> np.ndarray:
    return np.abs(np.where(np.isfinite(values), values, 0), dtype=float)


def _apart(first: np.ndarray, second: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Tell for each pair of values whether they differ by more than its limit."""
    first, second = first.astype(float), second.astype(float)
    # Not isclose, which before NumPy 2 fails on an array of limits beside a NaN.
    with np.errstate(invalid="ignore"):
        is_close = (first == second) | (np.abs(first - second) <= limits)
    return ~(is_close | (np.isnan(first) & np.isnan(second)))


def _objects_differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two columns of Python objects differ by more than rounding."""
    ours, theirs = first.tolist(), second.tolist()
    try:
        if ours == theirs:
            return False
        numbers = np.array([ours, theirs], dtype=float)
    except (ValueError, TypeError):
        return list(map(str, first)) != list(map(str, second))
    return bool(differing_columns(*numbers.reshape(2, len(first), -1)).any())
