"""Testing whether one step's output for a row depends on the other rows of a batch."""

import copy
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from ..._utils.indexing import copy_data, has_unique_labels, take_rows
from ..._utils.introspection import has_foreign_method
from ..._utils.typing import MatrixLike
from .batches import BatchComparison, Batches
from .compare import Table, as_dense, as_table, differing_columns
from .randomness import may_be_random, random_states_restored

if TYPE_CHECKING:
    import pandas as pd

# How often both batches must repeat their outputs for a difference to count.
_N_CONFIRMATIONS = 10
# Copies of a batch over which a random step's difference must keep its sign. By
# chance, half of them would all agree once in two billion tries.
_N_COPIES = 64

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
            is_random, is_undecided = may_be_random(step), False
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
        if not is_undecided or may_be_random(step):
            return False
        return any(
            _kept_rows_change(run, batches.comparison_without_copies(size), False)
            for size in (batches.small, batches.large)
        )


def transformed_rows(
    step: BaseEstimator, X: MatrixLike, rows: np.ndarray
) -> MatrixLike:
    """Transform some rows with a copy of a step, which may refit or keep a state."""
    return copy.deepcopy(step).transform(copy_data(take_rows(X, rows)))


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
    copied = copy.deepcopy(step)

    def run(rows: np.ndarray) -> Table:
        return _aligned(copied.transform(copy_data(take_rows(X, rows))), len(rows))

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
    except _RowsMultiplied:
        raise
    except Exception:
        # Some steps cannot take few rows, or copies of one.
        return None


def _keeps_its_sign(outputs: list[Table], kept: np.ndarray) -> np.ndarray:
    """Tell for each value of the `kept` rows whether all copies differ the same way."""
    tables = list(map(as_dense, outputs))
    try:
        changes = tables[0].astype(float) - tables[1].astype(float)
    except (ValueError, TypeError):
        return np.zeros(1, dtype=bool)
    changes = changes.reshape(_N_COPIES, -1, changes.shape[1])[:, kept]
    n_above, n_below = (changes > 0).sum(axis=0), (changes < 0).sum(axis=0)
    return (n_above + n_below >= _N_COPIES // 2) & (n_above * n_below == 0)
