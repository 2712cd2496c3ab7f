"""Finding the rows that imputing, clipping or merging categories would change."""

from collections import Counter
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from numpy.typing import DTypeLike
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
from ..._utils.typing import MatrixLike

_MAX_ROWS_WITH_MISSING = 12
_MAX_RARE_ROWS = 3
# Wide rows are costly to transform, so fewer are taken.
_MAX_OUTLIER_VALUES = 1024
_ROWS_SEARCHED = 2000
_COLUMNS_SEARCHED = 200


class UnusualRows(NamedTuple):
    """Indices of rows with missing values, extreme numbers or rare categories."""

    missing: list[int]
    ends: list[int]  # the maximum and minimum of the column with the farthest outlier
    outliers: list[int]  # one for each of several columns
    rare: list[int]


def find_unusual_rows(X: MatrixLike) -> UnusualRows:
    """Return the unusual rows of `X`, or none if its values cannot be read."""
    try:
        X = _as_numeric_array(X)
        return UnusualRows(_rows_with_missing_values(X), *_extreme_and_rare_rows(X))
    except (ValueError, TypeError, AttributeError):
        # Ordinary rows still show most statistics.
        return UnusualRows([], [], [], [])


def _as_numeric_array(X: Any) -> MatrixLike:
    """Return numbers of one type as a 2-D array, and any other data as it is."""
    if is_labelled(X) and is_frame(X):
        dtypes = list(set(X.dtypes.tolist()))
        if len(dtypes) == 1 and _is_numpy_type(dtypes[0], "biuf"):
            X = X.to_numpy()
    return as_matrix(X) if _is_numeric(X) else X


def _is_numpy_type(dtype: DTypeLike, kinds: str) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in kinds


def _is_numeric(X: MatrixLike) -> TypeGuard[np.ndarray]:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf"


def _is_missing(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "fmM":
        return ~np.isfinite(column)
    if column.dtype.kind == "O":
        return np.array(
            [v is None or (isinstance(v, float) and v != v) for v in column]
        )
    return np.zeros(len(column), dtype=bool)


def _missing_mask(X: Any) -> np.ndarray:
    """Return a table that is True where a value is missing or infinite."""
    if _is_numeric(X):
        # The sum of squares is finite only if all values are, and is cheaper.
        values = X.ravel(order="K")
        if values.dtype.kind != "f" or np.isfinite(values @ values):
            return np.zeros((0, 0), dtype=bool)
        return ~np.isfinite(X)
    if not hasattr(X, "isna"):
        return np.column_stack([_is_missing(column) for column in columns_of(X)])
    table = X if is_frame(X) else X.to_frame()
    mask = table.isna().to_numpy(copy=True)
    is_float = [_is_numpy_type(dtype, "f") for dtype in table.dtypes]
    if any(is_float):
        mask[:, is_float] |= np.isinf(table.loc[:, is_float].to_numpy())
    return mask


def _rows_with_missing_values(X: MatrixLike) -> list[int]:
    """Return rows that between them lack a value in as many columns as possible."""
    if sparse.issparse(X):
        entries = sparse.csr_matrix(X)
        indices = np.flatnonzero(~np.isfinite(entries.data))[:_MAX_ROWS_WITH_MISSING]
        return (np.searchsorted(entries.indptr, indices, side="right") - 1).tolist()
    mask = _missing_mask(X)
    rows: list[int] = []
    uncovered = np.flatnonzero(mask.any(axis=0))
    while len(uncovered) and len(rows) < _MAX_ROWS_WITH_MISSING:
        # The middle one, as the first may have no earlier value to be filled from.
        indices = np.flatnonzero(mask[:, uncovered[0]])
        rows.append(int(indices[len(indices) // 2]))
        uncovered = uncovered[~mask[rows[-1], uncovered]]
    return rows


def _extreme_rows(numbers: np.ndarray) -> tuple[list[int], list[int]]:
    """Return the `ends` and the `outliers` of a table of numbers."""
    # NumPy reduces a narrow table much faster if its columns are contiguous.
    table = numbers[:, :_COLUMNS_SEARCHED].astype(float, order="F")
    is_missing = ~np.isfinite(table)
    if is_missing.any():
        table[is_missing] = 0
        means = table.sum(axis=0) / np.maximum((~is_missing).sum(axis=0), 1)
        table = np.where(is_missing, means, table)
    distances = np.abs(table - table.mean(axis=0))
    typical = np.maximum(distances.mean(axis=0), np.finfo(float).tiny)
    order = np.argsort(-distances.max(axis=0) / typical, kind="stable")
    farthest, several = table[:, order[0]], order[: _MAX_OUTLIER_VALUES // len(order)]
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
        if len(rows) == _MAX_RARE_ROWS:
            break
    return rows


def _extreme_and_rare_rows(X: MatrixLike) -> list[list[int]]:
    """Return the `ends`, `outliers` and `rare` rows of an evenly spread sample."""
    if sparse.issparse(X):
        return [[], [], []]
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
    return [searched[rows].tolist() for rows in (*extreme, rare)]
