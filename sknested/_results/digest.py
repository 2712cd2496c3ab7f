"""A cheap checksum, by which later calls recognise the data that ``fit`` saw."""

import zlib
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.indexing import as_matrix, columns_of, count_rows, is_labelled, take_rows
from .._utils.typing import MatrixLike

# Every fit pays for the digest. These limits keep it to about a millisecond.
_MOST_NUMBERS = 2**17
_MOST_OBJECTS = 2**15
_MOST_MIXED_COLUMNS = 50


def digest_of(X: MatrixLike) -> str | None:
    """Return a checksum of a table, a column or a list, or None for other data.

    Equal numbers give one digest in an array and in a data frame. Of large data, only
    evenly spaced rows and columns are read.
    """
    n_rows = count_rows(X)
    if not n_rows:
        return None
    if sparse.issparse(X):
        matrix = sparse.csr_array(X)
        rows = _spaced_rows(n_rows, matrix.nnz // n_rows, _MOST_NUMBERS // 4)
        matrix = matrix[rows]
        matrix.sum_duplicates()
        parts = [matrix.indptr, matrix.indices, matrix.data]
    elif isinstance(X, np.ndarray | list | tuple) or hasattr(X, "to_numpy"):
        first = as_matrix(take_rows(X, np.arange(1)))
        limit = _MOST_NUMBERS if first.dtype.kind in "biuf" else _MOST_OBJECTS
        rows = _spaced_rows(n_rows, first.size, limit)
        sample = X if len(rows) == n_rows else take_rows(X, rows)
        if limit == _MOST_NUMBERS:
            parts = [as_matrix(sample)]
        elif first.size <= _MOST_MIXED_COLUMNS:
            parts = columns_of(sample)
        else:
            parts = list(as_matrix(sample).T[:: first.size // _MOST_MIXED_COLUMNS])
    else:
        return None
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(_as_bytes(part), checksum)
    return f"{n_rows}-{checksum:08x}"


def index_digests(table: Any) -> list[str | None] | None:
    """Return checksums of a pandas index, as it is and sorted; None for other data."""
    if is_labelled(table):
        with suppress(TypeError):  # labels of mixed types have no order
            orders = table.index, table.index.sort_values()
            return [digest_of(index.to_numpy()) for index in orders]
    return None


def _spaced_rows(n_rows: int, row_size: int, limit: int) -> np.ndarray:
    n_read = min(n_rows, max(limit // max(row_size, 1), 2))
    return np.linspace(0, n_rows - 1, n_read).round().astype(np.intp)


def _as_bytes(values: np.ndarray) -> bytes:
    if values.dtype.kind in "biufmM":
        return values.astype("<f8").tobytes()
    items = values.tolist()
    kinds = set(map(type, items))
    if kinds <= {float, int, bool}:
        return values.astype("<f8").tobytes()
    if kinds != {str}:
        # The text of other objects may hold their address, which changes.
        items = [
            str(v) if isinstance(v, str | Number) else type(v).__name__ for v in items
        ]
    return "\0".join(items).encode(errors="replace")
