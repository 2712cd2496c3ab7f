"""Hashing rows, and sampling them by value so that equal rows fare alike."""

import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._containers import columns_of, first_columns, is_frame, is_labelled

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


def _text_bits(column: np.ndarray) -> np.ndarray:
    texts = list(map(str, column))
    # Categories repeat, so each is hashed once.
    encoded = ((text, text.encode("utf-8", "replace")) for text in set(texts))
    known = {text: zlib.crc32(raw) + (len(raw) << 32) for text, raw in encoded}
    return np.fromiter(map(known.__getitem__, texts), np.uint64, len(texts))


def _bits(column: np.ndarray) -> np.ndarray:
    """Return 64 bits per value that are the same in every process."""
    if column.dtype.kind in "mM":
        return column.astype(np.int64).view(np.uint64)
    if column.dtype.kind not in "biuf":
        try:
            column = column.astype(np.float64)
        except (ValueError, TypeError):
            return _text_bits(column)
    # Adding zero makes -0.0 and 0.0 one value.
    return np.add(column, 0.0, dtype=np.float64).view(np.uint64)


def _share_distinct(column: np.ndarray) -> float:
    return len(set(_bits(column).tolist())) / len(column)


def _lazy_columns(table: Any) -> Iterator[Any]:
    """Yield the columns unconverted, as texts are slow to make into arrays."""
    if is_labelled(table):
        return (
            column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
            for _, column in table.items()
        )
    return iter(table.get_columns() if is_frame(table) else np.asarray(table).T)


def row_hashes(
    X: Any, n_columns: int | None, sieve: "Sieve | None"
) -> tuple[np.ndarray, bool]:
    """Hash the rows' first columns. Also tell if one column alone is unique."""
    if sparse.issparse(X):
        projection = np.random.RandomState(0).random_sample(X.shape[1]) + 1
        return _mix(_mix(_bits(X.tocsr() @ projection))), False
    if sieve is None:
        columns = columns_of(first_columns(X, n_columns))[:n_columns]
    else:
        rows = sieve.rows_of(X)
        columns = [np.asarray(c[rows]) for c in islice(_lazy_columns(X), n_columns)]
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    # Blocks keep rows in the cache while their columns are read. Texts are not cut
    # up, as they may read as numbers in one block and not in the next.
    is_strided = all(c.dtype.kind in "biuf" and not c.flags.forc for c in columns)
    step = _ROWS_IN_CACHE if is_strided else max(len(hashes), 1)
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
        is_table = is_frame(X) or (isinstance(X, np.ndarray) and X.ndim == 2)
        if not is_table or (n_rows := len(X)) <= 2 * MOST_FINGERPRINTS:
            return None
        every = slice(None, None, n_rows // _HEAD)
        share = max(MOST_FINGERPRINTS / n_rows, _LEAST_SHARE)
        for place, whole in enumerate(islice(_lazy_columns(X), _KEY_COLUMNS)):
            column = np.asarray(whole[every])
            if column.dtype.kind in "iuf" and _share_distinct(column) > 0.9:
                return cls(place, int(2**64 * share))
        return None

    def rows_of(self, X: Any) -> np.ndarray:
        """Return the positions of the rows that pass."""
        key = next(islice(_lazy_columns(X), self.column, None))
        hashes = _mix(_bits(np.asarray(key)))
        return np.flatnonzero(hashes <= np.uint64(self.limit))
