"""Finding the few rows that filling, clipping or lumping would change."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._utils.fixes.estimators import num_samples
from ..._utils.indexing import (
    as_matrix,
    columns_of,
    first_columns,
    is_frame,
    is_labelled,
    take_rows,
)

_MOST_GAP_ROWS = 12
_MOST_RARE_ROWS = 3
# Wide rows are costly to transform, so fewer are taken.
_CELLS_OF_OUTLIERS = 1024
_ROWS_SEARCHED = 2000
_COLUMNS_SEARCHED = 200


def _plain(X: Any) -> Any:
    """Return numbers of one type as a 2-D array, which is quickest to search."""
    if is_labelled(X) and is_frame(X):
        dtypes = list(set(X.dtypes.tolist()))
        if len(dtypes) == 1 and _is_numpy_type(dtypes[0], "biuf"):
            X = X.to_numpy()
    return as_matrix(X) if _is_numeric(X) else X


def _is_numpy_type(dtype: Any, kinds: str) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in kinds


def _is_numeric(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


def _is_gap(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "fmM":
        return ~np.isfinite(column)
    if column.dtype.kind == "O":
        return np.array(
            [v is None or (isinstance(v, float) and v != v) for v in column]
        )
    return np.zeros(len(column), dtype=bool)


def _gaps(X: Any) -> np.ndarray:
    """Return a table that is True where a value is missing or infinite."""
    if _is_numeric(X):
        # One gap spoils the sum of squares, which is far cheaper than a table.
        values = X.ravel(order="K")
        if values.dtype.kind != "f" or np.isfinite(values @ values):
            return np.zeros((0, 0), dtype=bool)
        return ~np.isfinite(X)
    if not hasattr(X, "isna"):
        return np.column_stack([_is_gap(column) for column in columns_of(X)])
    table = X if is_frame(X) else X.to_frame()
    gaps = table.isna().to_numpy(copy=True)
    is_float = [_is_numpy_type(dtype, "f") for dtype in table.dtypes]
    if any(is_float):
        gaps[:, is_float] |= np.isinf(table.loc[:, is_float].to_numpy())
    return gaps


def _gap_rows(X: Any) -> list[int]:
    """Return rows that between them have a gap in as many columns as can be."""
    if sparse.issparse(X):
        entries = X.tocsr()
        places = np.flatnonzero(~np.isfinite(entries.data))[:_MOST_GAP_ROWS]
        return (np.searchsorted(entries.indptr, places, side="right") - 1).tolist()
    gaps = _gaps(X)
    rows: list[int] = []
    uncovered = np.flatnonzero(gaps.any(axis=0))
    while len(uncovered) and len(rows) < _MOST_GAP_ROWS:
        # The middle gap, as the first may have nothing before it to be filled from.
        places = np.flatnonzero(gaps[:, uncovered[0]])
        rows.append(int(places[len(places) // 2]))
        uncovered = uncovered[~gaps[rows[-1], uncovered]]
    return rows


def _extreme_rows(numbers: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the `ends` and the `outliers` of a table of numbers."""
    # NumPy reduces a narrow table much faster if its columns are contiguous.
    table = numbers[:, :_COLUMNS_SEARCHED].astype(float, order="F")
    is_gap = ~np.isfinite(table)
    if is_gap.any():
        table[is_gap] = 0
        means = table.sum(axis=0) / np.maximum((~is_gap).sum(axis=0), 1)
        table = np.where(is_gap, means, table)
    distances = np.abs(table - table.mean(axis=0))
    typical = np.maximum(distances.mean(axis=0), np.finfo(float).tiny)
    order = np.argsort(-distances.max(axis=0) / typical, kind="stable")
    farthest, several = table[:, order[0]], order[: _CELLS_OF_OUTLIERS // len(order)]
    ends = [int(farthest.argmax()), int(farthest.argmin())]
    return ends, distances[:, several].argmax(axis=0).tolist()


def _rare_rows(columns: list[np.ndarray]) -> list[int]:
    """Return a row with the rarest category of each of a few columns."""
    rows: list[int] = []
    for column in columns:
        labels = [value if isinstance(value, str) else None for value in column]
        counts = Counter(filter(None, labels))
        if 1 < len(counts) < counts.total():
            rows.append(labels.index(min(counts, key=counts.__getitem__)))
        if len(rows) == _MOST_RARE_ROWS:
            break
    return rows


class Unusual(NamedTuple):
    """Positions of rows with extreme numbers or rare categories."""

    ends: list[int]  # of the column with the farthest outlier
    outliers: list[int]  # one for each of several columns
    rare: list[int]


def _unusual_rows(X: Any) -> Unusual:
    """Find unusual rows in an evenly spread part of `X`."""
    if sparse.issparse(X):
        return Unusual([], [], [])
    n_rows = num_samples(X)
    searched = np.arange(0, n_rows, max(n_rows // _ROWS_SEARCHED, 1))
    table = take_rows(first_columns(X, _COLUMNS_SEARCHED), searched)
    numbers, rare = table, []
    if not _is_numeric(table):
        columns = columns_of(table)
        rare = _rare_rows([c for c in columns if c.dtype.kind in "OU"])
        numeric = [c for c in columns if c.dtype.kind in "biuf"]
        numbers = np.column_stack(numeric) if numeric else np.empty(0)
    extreme = _extreme_rows(numbers) if numbers.size else ([], [])
    return Unusual(*(searched[rows].tolist() for rows in (*extreme, rare)))


def telling_rows(X: Any) -> tuple[list[int], Unusual]:
    """Return rows with gaps and unusual rows, or none if the cells cannot be read."""
    try:
        X = _plain(X)
        return _gap_rows(X), _unusual_rows(X)
    except (ValueError, TypeError, AttributeError):
        # Ordinary rows still show most statistics.
        return [], Unusual([], [], [])
