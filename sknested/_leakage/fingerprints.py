"""Hashing rows, and sampling them by value so that equal rows fare alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.indexing import as_matrix, is_frame, is_labelled
from .cell_bits import cell_bits

MOST_FINGERPRINTS = 2**13
_HEAD = 200
_KEY_COLUMNS = 32
# The column may have only a thousand values, of which enough must pass.
_LEAST_SHARE = 1 / 16
_ROWS_IN_CACHE = 4096
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _mix(bits: np.ndarray) -> np.ndarray:
    bits ^= bits >> np.uint64(32)
    bits *= _MIXER
    return bits


def _share_distinct(column: np.ndarray) -> float:
    return len(set(cell_bits(column).tolist())) / len(column)


class Cells:
    """Data whose columns are read once each, and converted only where needed.

    Parameters
    ----------
    X : array-like
        Any rows. A sparse row is read as one number, its random projection.
    """

    def __init__(self, X: Any) -> None:
        self.is_sparse = sparse.issparse(X)
        if self.is_sparse:
            X = X.tocsr() @ (np.random.RandomState(0).random_sample(X.shape[1]) + 1)
        self._table: Any = X if is_frame(X) else as_matrix(X)
        self._names = X.columns.tolist() if is_frame(X) and is_labelled(X) else []
        self._columns: dict[int, Any] = {}
        self.n_rows, self.n_columns = self._table.shape

    def read(self, place: int, rows: Any = slice(None)) -> np.ndarray:
        """Return some cells of the column at a position."""
        if place not in self._columns:
            self._columns[place] = self._column(place)
        return np.asarray(self._columns[place][rows])

    def _column(self, place: int) -> Any:
        if not is_labelled(self._table):
            return self._table[:, place]
        # pandas finds a single column sooner by name than by position.
        name = self._names[place]
        is_named = isinstance(name, str) and self._table.columns.is_unique
        column = self._table[name] if is_named else self._table.iloc[:, place]
        # Texts are slow to make into arrays, so their rows are chosen first.
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def row_hashes(
    cells: Cells, places: Sequence[int] | None, sieve: "Sieve | None"
) -> tuple[np.ndarray, bool]:
    """Hash the rows by some or all columns. Also tell if one of them is unique."""
    rows = sieve.rows_of(cells) if sieve else slice(None)
    columns = [cells.read(place, rows) for place in places or range(cells.n_columns)]
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    # Blocks keep the rows of an array in the cache while its columns are read.
    step = max(len(hashes), 1) if columns[0].flags.forc else _ROWS_IN_CACHE
    for start in range(0, len(hashes), step):
        block = hashes[start : start + step]
        for column in columns:
            block ^= cell_bits(column[start : start + step])
            _mix(block)
    shares = (_share_distinct(column[:_HEAD]) for column in columns)
    return _mix(hashes), len(hashes) >= 30 and not cells.is_sparse and 1 in shares


def smallest_distinct(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the smallest distinct hashes, a fair sample of all, with counts."""
    # Radix and merge sorts only: after NumPy's AVX-512 sort, which `unique` and
    # `partition` use, some Xeons run the next step's Python a quarter slower.
    leads = (hashes >> np.uint64(48)).astype(np.uint16)
    order = np.argsort(leads, kind="stable")
    last_lead = leads[order[min(MOST_FINGERPRINTS, len(order) - 1)]]
    kept = np.sort(hashes[order[: np.count_nonzero(leads <= last_lead)]], kind="stable")
    is_edge = np.concatenate([[True], kept[1:] != kept[:-1], [True]])
    edges = np.flatnonzero(is_edge)[: MOST_FINGERPRINTS + 1]
    return kept[edges[:-1]], edges[1:] - edges[:-1]


class Sieve(NamedTuple):
    """Keeps a share of rows by the hash of one column, to spare hashing the rest."""

    column: int
    limit: int

    @classmethod
    def of(cls, cells: Cells) -> "Sieve | None":
        """Return a sieve for long data with a column of mostly distinct numbers."""
        if cells.n_rows <= 2 * MOST_FINGERPRINTS:
            return None
        every = slice(None, None, cells.n_rows // _HEAD)
        share = max(MOST_FINGERPRINTS / cells.n_rows, _LEAST_SHARE)
        for place in range(min(cells.n_columns, _KEY_COLUMNS)):
            column = cells.read(place, every)
            if column.dtype.kind in "iuf" and _share_distinct(column) > 0.9:
                return cls(place, int(2**64 * share))
        return None

    def rows_of(self, cells: Cells) -> np.ndarray:
        """Return the positions of the rows that pass."""
        hashes = _mix(cell_bits(cells.read(self.column)))
        return np.flatnonzero(hashes <= np.uint64(self.limit))
