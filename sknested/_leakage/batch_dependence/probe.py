"""Testing whether one step's output for a row depends on the rows around it."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._utils.indexing import copy_data, is_labelled, take_each, take_rows
from ..._utils.introspection import has_foreign_method
from .batches import Batches, Trial
from .compare import as_table, differing_columns
from .randomness import may_draw, streams_restored

# Runs that must repeat an output before a difference is held to be no chance.
_CONFIRMATIONS = 10
# Copies of a batch over which a random step's difference must keep its sign. By
# chance, half of them would all agree once in two billion tries.
_COPIES = 64

# Returns the table that a step makes of some rows.
Rows = Callable[[np.ndarray], Any]


class _RowsMultiplied(Exception):
    """A step joins a batch with itself, so copies of a row would exhaust memory."""


def transformed_rows(step: Any, X: Any, rows: np.ndarray) -> Any:
    """Transform some rows with a copy of a step, which may refit or keep a state."""
    return copy.deepcopy(step).transform(copy_data(take_rows(X, rows)))


def _aligned(output: Any, n_rows: int) -> Any:
    """Return an output as a table, if it has one row for each that was passed."""
    table = as_table(output)
    if table.shape[0] > n_rows:
        raise _RowsMultiplied
    if table.shape[0] < n_rows:
        raise ValueError("The step drops rows.")
    return table


def _table_of(step: Any, X: Any, rows: np.ndarray) -> Any:
    return _aligned(transformed_rows(step, X, rows), len(rows))


def _relabelled(X: Any, rows: np.ndarray, crowd: np.ndarray) -> Any:
    """Return some rows under the labels of a crowd, or numbered if those repeat."""
    batch, labels = take_rows(X, rows), X.index[crowd]
    if not labels.is_unique:
        return batch.reset_index(drop=True)
    return batch.set_axis(labels[np.arange(len(rows)) % len(labels)])


def depends_on_company(step: Any, X: Any, made: Rows | None) -> bool:
    """Tell whether a fitted step learns from the rows it transforms.

    `made` gives rows of its output for all of `X`. Most steps repeat that output on
    a few small batches, and are cleared at little cost. Any other step gets a trial,
    which tells a leak from noise, cross-fitting and rounding.
    """
    batches = Batches(X)
    with streams_restored(step) as rewind:

        def run(rows: np.ndarray, source: Any = X) -> Any:
            rewind()
            return _table_of(step, source, rows)

        def is_confirmed(trial: Trial) -> bool:
            # Copies of a row share its label, which code may rightly take for a key.
            def rerun(rows: np.ndarray) -> Any:
                return run(np.arange(len(rows)), _relabelled(X, rows, trial.crowd))

            if not (is_labelled(X) and X.index.is_unique):
                return True
            return _attempt(rerun, trial.crowd) is None or _fails(rerun, trial, draws)

        try:
            if _repeats_itself(step, X, batches, made):
                return False
            draws, is_suspect = may_draw(step), False
            for trial in map(batches.trial, _trial_sizes(step, batches, draws)):
                if _fails(run, trial, draws):
                    if is_confirmed(trial):
                        return True
                    is_suspect = True
        except _RowsMultiplied:
            is_suspect = True
        # Draws are told from leaks by copies of rows, which such a step rules out.
        if not is_suspect or may_draw(step):
            return False
        trials = map(batches.trial_without_copies, (batches.small, batches.large))
        return any(_fails(run, trial, False) for trial in trials)


def _trial_sizes(step: Any, batches: Batches, draws: bool) -> list[int]:
    # A step that draws or cross-fits is never cleared early, so its trial is short.
    if draws:
        return [batches.small]
    may_cross_fit = has_foreign_method(step, "fit_transform")
    return [batches.small, batches.medium if may_cross_fit else batches.large]


def _repeats_itself(step: Any, X: Any, batches: Batches, made: Rows | None) -> bool:
    """Tell whether rows come out of the odd batches as they do out of a crowd."""
    crowd = batches.crowd(batches.sample if made else batches.medium)
    expected = _attempt(made or partial(_table_of, step, X), crowd)
    if expected is None:
        return False
    # One copy will do: state that builds up in it only leads to a trial.
    twin, odd = copy.deepcopy(step), list(batches.odd())

    def run(batch: Any, rows: np.ndarray) -> Any:
        return _aligned(twin.transform(batch), len(rows))

    for rows, batch in zip(odd, take_each(X, odd)):
        table = _attempt(partial(run, batch), rows)
        wanted = expected[np.searchsorted(crowd, rows)]
        if table is None or table.shape != wanted.shape:
            return False
        if differing_columns(wanted, table).any():
            return False
    return True


def _fails(run: Rows, trial: Trial, draws: bool) -> bool:
    """Tell whether rows change when nothing does but the other rows."""
    crowd, rivals = trial
    expected = _attempt(run, crowd)
    if expected is None:
        return False
    for rival, places in rivals:
        table = _attempt(run, rival)
        if table is None:
            continue
        if table.shape != expected.shape:
            return True
        differs = differing_columns(expected[places], table[places])
        for rows, first in [(crowd, expected), (rival, table)] * _CONFIRMATIONS:
            if differs.any():
                differs &= ~differing_columns(first, run(rows))
        if differs.any() and draws:
            # Other rows may only have moved these rows' draws along the stream.
            tiled = [run(np.tile(r, _COPIES))[:, differs] for r in (crowd, rival)]
            differs = _keeps_its_sign(tiled, places)
        if differs.any():
            return True
    return False


def _attempt(run: Rows, rows: np.ndarray) -> Any:
    try:
        return run(rows)
    except _RowsMultiplied:
        raise
    except Exception:
        # Few rows, or copies of one, are more than some steps can take.
        return None


def _keeps_its_sign(outputs: list[Any], places: np.ndarray) -> np.ndarray:
    """Tell for each shared cell whether it is off the same way in all copies."""
    tables = [t.toarray() if sparse.issparse(t) else t for t in outputs]
    try:
        gaps = tables[0].astype(float) - tables[1].astype(float)
    except (ValueError, TypeError):
        return np.zeros(1, dtype=bool)
    gaps = gaps.reshape(_COPIES, -1, gaps.shape[1])[:, places]
    n_above, n_below = (gaps > 0).sum(axis=0), (gaps < 0).sum(axis=0)
    return (n_above + n_below >= _COPIES // 2) & (n_above * n_below == 0)
