"""Comparing what a step returns, in whichever container."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from ..._utils.indexing import columns_of, is_frame, is_labelled
from ..._utils.typing import MatrixLike

Table: TypeAlias = np.ndarray | sparse.csr_matrix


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


def as_dense(table: Table) -> np.ndarray:
    """Return a table as an array."""
    return table if isinstance(table, np.ndarray) else table.toarray()


def differing_columns(first: Table, second: Table) -> np.ndarray:
    """Tell for each column whether two tables differ by more than rounding."""
    if sparse.issparse(first) and sparse.issparse(second):
        return _differing_sparse_columns(first, second)
    first, second = as_dense(first), as_dense(second)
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
    return ~np.isclose(first, second, rtol=0, atol=limits, equal_nan=True)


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
