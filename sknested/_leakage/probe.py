"""Testing whether one step's output for a row depends on the other rows of a batch."""

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._utils.fixes.estimators import num_samples
from .._utils.indexing import (
    as_matrix,
    columns_of,
    copy_data,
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


def depends_on_batch(
    step: BaseEstimator, X: MatrixLike, output: MatrixLike | None
) -> bool:
    """Tell whether a fitted step learns from the rows it transforms.

    `output` is what it made of `X` in training, if that is known. Most steps repeat it
    on a few small batches, which is cheap to see. The others are run on pairs of
    batches, which tells a leak from noise, cross-fitting and rounding.
    """
    batches = Batches(X)
    with random_states_restored(step) as rewind:
        if _repeats_its_output(step, X, batches, output):
            return False

        def transform(batch: MatrixLike) -> Table:
            rewind()
            return _output_table(_copy_of(step), batch)

        is_random = _may_be_random(step)
        return any(
            _kept_rows_change(transform, X, comparison, is_random)
            for comparison in _comparisons(step, X, batches, is_random)
        )


def transformed_rows(
    step: BaseEstimator, X: MatrixLike, rows: np.ndarray
) -> MatrixLike:
    """Transform a copy of some rows with a copy of a step."""
    return _run_step(_copy_of(step).transform, copy_data(take_rows(X, rows)))


def _copy_of(step: BaseEstimator) -> BaseEstimator:
    """Return a copy of a step, which is free to refit or to keep a state."""
    return _run_step(copy.deepcopy, step)


def _run_step(function: Callable[[Any], Any], argument: object) -> Any:
    """Call code of the user's step. Whatever it raises becomes a ``ValueError``."""
    try:
        return function(argument)
    except Exception as error:
        raise ValueError("The step cannot be probed with this input.") from error


def _output_table(step: BaseEstimator, batch: MatrixLike) -> Table:
    """Transform a copy of a batch, and raise unless that gives one row for each."""
    table = _as_table(_run_step(step.transform, copy_data(batch)))
    if table.shape[0] != num_samples(batch):
        raise ValueError("The step changes the number of rows.")
    return table


def _repeats_its_output(
    step: BaseEstimator, X: MatrixLike, batches: Batches, output: MatrixLike | None
) -> bool:
    """Tell whether rows have the same output in the unusual and reference batches."""
    # One copy will do: state that builds up in it only leads to the longer test.
    copied = _copy_of(step)
    reference = batches.reference(batches.medium if output is None else batches.sample)
    try:
        expected = _as_table(
            transformed_rows(step, X, reference)
            if output is None
            else take_rows(output, reference)
        )
        for rows in batches.unusual():
            table = _output_table(copied, take_rows(X, rows))
            wanted = expected[np.searchsorted(reference, rows)]
            if table.shape != wanted.shape or differing_columns(wanted, table).any():
                return False
    except UNREADABLE:
        return False
    return True


def _comparisons(
    step: BaseEstimator, X: MatrixLike, batches: Batches, is_random: bool
) -> Iterator[BatchComparison]:
    """Yield the comparisons that suit a step, the smallest first."""
    # An ordinary batch with one row twice shows what the step does with copies.
    rows = np.resize(batches.reference(batches.small), batches.small + 1)
    try:
        n_extra = num_samples(transformed_rows(step, X, np.sort(rows))) - len(rows)
    except UNREADABLE:
        n_extra = -1
    # Sound steps that are random or cross-fit always get here, so theirs are small.
    may_cross_fit = has_foreign_method(step, "fit_transform")
    larger = batches.medium if may_cross_fit else batches.large
    for size in [batches.small] if is_random else [batches.small, larger]:
        # A step that joins a batch with itself would exhaust memory on many copies.
        if n_extra <= 0:
            yield batches.comparison(size)
        # This also shows statistics of a frame's labels. A step that merges or refuses
        # equal labels may rightly sort by them, and telling noise apart needs copies.
        if n_extra >= 0 and not is_random:
            yield batches.comparison_without_copies(size)


def _labelled_batch(X: Any, rows: np.ndarray, reference: np.ndarray) -> MatrixLike:
    """Return some rows. Where copies would repeat a label, all get other labels.

    Code may rightly take a frame's unique labels for keys. The new labels are those of
    the `reference` rows, or numbers if these repeat too.
    """
    batch = take_rows(X, rows)
    if not is_labelled(X) or batch.index.is_unique or not X.index.is_unique:
        return batch
    if not X.index[reference].is_unique:
        return batch.reset_index(drop=True)
    return batch.set_axis(X.index[np.resize(reference, len(rows))])


def _kept_rows_change(
    transform: Callable[[MatrixLike], Table],
    X: MatrixLike,
    comparison: BatchComparison,
    is_random: bool,
) -> bool:
    """Tell whether the output for some rows changes when only the other rows do."""
    reference = comparison.reference

    def run(rows: np.ndarray) -> Table:
        return transform(_labelled_batch(X, rows, reference))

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


def _attempt(run: Callable[[np.ndarray], Table], rows: np.ndarray) -> Table | None:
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


def _as_table(output: MatrixLike) -> Table:
    """Return a two-dimensional array or CSR matrix, with one row for each row."""
    if sparse.issparse(output):
        return sparse.csr_matrix(output)
    if is_frame(output) and not is_labelled(output):
        # polars cannot make one array of dates and text, but NumPy can of objects.
        columns = columns_of(output)
        is_numeric = all(column.dtype.kind in "biuf" for column in columns)
        return np.column_stack(
            columns if is_numeric else [c.astype(object) for c in columns]
        )
    if isinstance(output, list):
        # One value per item, since lists may be ragged in one batch and not in another.
        output = np.fromiter(output, object)
    return as_matrix(output)


def _as_dense(table: Table) -> np.ndarray:
    """Return a table as an array."""
    return table if isinstance(table, np.ndarray) else table.toarray()


def differing_columns(first: Table, second: Table) -> np.ndarray:
    """Tell for each column whether two tables differ by more than rounding."""
    if first.dtype.kind not in "biuf" or second.dtype.kind not in "biuf":
        pairs = zip(_as_dense(first).T, _as_dense(second).T)
        return np.array([_objects_differ(*pair) for pair in pairs])
    differs = np.zeros(first.shape[1], dtype=bool)
    rows, columns = (first != second).nonzero()
    if not len(rows):
        return differs
    ours, theirs = (np.ravel(t[rows, columns]).astype(float) for t in (first, second))
    tolerance = 1e-4 if np.float32 in (first.dtype, second.dtype) else 1e-9
    is_close = np.abs(ours - theirs) <= tolerance * _largest_by_column(first)[columns]
    differs[columns[~(is_close | (np.isnan(ours) & np.isnan(theirs)))]] = True
    return differs


def _largest_by_column(table: Table) -> np.ndarray:
    """Return the largest finite magnitude in each column of a table of numbers."""
    magnitudes = sparse.csc_matrix(abs(table.astype(float)))
    magnitudes.data[~np.isfinite(magnitudes.data)] = 0
    return magnitudes.max(axis=0).toarray().ravel()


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
