"""Hashing rows, and sampling them by value so that equal rows fare alike."""

import struct
import zlib
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._containers import columns_of, is_frame, is_labelled

MOST_FINGERPRINTS = 2**13
_HEAD = 200
_KEY_COLUMNS = 32
# The column may have only a thousand values, of which enough must pass.
_LEAST_SHARE = 1 / 16
_ROWS_IN_CACHE = 4096
_NUMBERS = (Real, np.bool_)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _mix(bits: np.ndarray) -> np.ndarray:
    bits ^= bits >> np.uint64(32)
    bits *= _MIXER
    return bits


def _number_bits(numbers: Any) -> np.ndarray:
    # Adding zero makes -0.0 and 0.0 one value.
    return np.add(numbers, 0.0, dtype=np.float64).view(np.uint64)


def _cell_bits(cell: Any) -> int:
    if isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf":
        raw = cell.tobytes()
    elif isinstance(cell, str) or not (isinstance(cell, _NUMBERS) or _is_null(cell)):
        raw = str(cell).encode("utf-8", "replace")
    else:
        number = np.nan if _is_null(cell) else float(cell) + 0.0
        return int.from_bytes(struct.pack("<d", number), "little")
    return zlib.crc32(raw) + (len(raw) << 32)


def _is_null(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType"


def _bits(column: np.ndarray) -> np.ndarray:
    """Return 64 bits per value, whatever the process or the other values."""
    if column.dtype.kind in "mM":
        return column.astype(np.int64).view(np.uint64)
    if column.dtype.kind in "biuf":
        return _number_bits(column)
    cells = column.tolist()
    if all(issubclass(kind, _NUMBERS) for kind in set(map(type, cells))):
        return _number_bits(column.astype(np.float64))
    try:
        # Categories repeat, so each is hashed once.
        known = {cell: _cell_bits(cell) for cell in set(cells)}
    except TypeError:
        return np.fromiter(map(_cell_bits, cells), np.uint64, len(cells))
    return np.fromiter(map(known.__getitem__, cells), np.uint64, len(cells))


def _share_distinct(column: np.ndarray) -> float:
    return len(set(_bits(column).tolist())) / len(column)


def _lazy_column(table: Any, place: int) -> Any:
    """Return a column unconverted, as texts are slow to make into arrays."""
    if is_labelled(table):
        column = table.iloc[:, place]
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    return table[:, place] if is_frame(table) else np.asarray(table)[:, place]


def _is_table(X: Any) -> bool:
    return is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2)


def _spread(width: int, n_columns: int | None) -> list[int]:
    """Choose columns from all over a row, as records often begin with fixed facts."""
    n_chosen = min(n_columns or width, width)
    return [place * width // n_chosen for place in range(n_chosen)]


def _chosen_columns(
    X: Any, n_columns: int | None, sieve: "Sieve | None"
) -> list[np.ndarray]:
    if not _is_table(X):
        columns = columns_of(X)
        return [columns[place] for place in _spread(len(columns), n_columns)]
    rows = sieve.rows_of(X) if sieve else slice(None)
    places = _spread(X.shape[1], n_columns)
    return [np.asarray(_lazy_column(X, place)[rows]) for place in places]


def row_hashes(
    X: Any, n_columns: int | None, sieve: "Sieve | None"
) -> tuple[np.ndarray, bool]:
    """Hash the rows by some or all columns. Also tell if one of them is unique."""
    if sparse.issparse(X):
        projection = np.random.RandomState(0).random_sample(X.shape[1]) + 1
        return _mix(_mix(_bits(X.tocsr() @ projection))), False
    if sieve and not _is_table(X):
        X = np.asarray(X)
    columns = _chosen_columns(X, n_columns, sieve)
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    # Blocks keep the rows of an array in the cache while its columns are read.
    step = max(len(hashes), 1) if columns[0].flags.forc else _ROWS_IN_CACHE
    for start in range(0, len(hashes), step):
        block = hashes[start : start + step]
        for column in columns:
            block ^= _bits(column[start : start + step])
            _mix(block)
    shares = (_share_distinct(column[:_HEAD]) for column in columns)
    return _mix(hashes), len(hashes) >= 30 and 1 in shares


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
    def of(cls, X: Any) -> "Sieve | None":
        """Return a sieve for a long table with a column of mostly distinct numbers."""
        if not _is_table(X) or (n_rows := len(X)) <= 2 * MOST_FINGERPRINTS:
            return None
        every = slice(None, None, n_rows // _HEAD)
        share = max(MOST_FINGERPRINTS / n_rows, _LEAST_SHARE)
        for place in range(min(X.shape[1], _KEY_COLUMNS)):
            column = np.asarray(_lazy_column(X, place)[every])
            if column.dtype.kind in "iuf" and _share_distinct(column) > 0.9:
                return cls(place, int(2**64 * share))
        return None

    def rows_of(self, X: Any) -> np.ndarray:
        """Return the positions of the rows that pass."""
        hashes = _mix(_bits(np.asarray(_lazy_column(X, self.column))))
        return np.flatnonzero(hashes <= np.uint64(self.limit))
