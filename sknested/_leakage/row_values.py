"""Reading the rows of any `X` as arrays: as hashes, or as their fine-grained numbers.

Unlike fingerprints, these hashes are compared only within one call. So they take the
quickest way to tell values apart, and never take two objects that print alike for one.
"""

import pickle
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._utils.indexing import (
    as_matrix,
    columns_of,
    first_columns,
    is_frame,
    is_labelled,
    take_rows,
)
from .training_rows import by_position, hash_values, mix

_VALUES_IN_CACHE = 2**16
_ROWS_SEARCHED = _COLUMNS_SEARCHED = 200
_MAX_PARTS = 16
# With fewer, the ends of a segment are often not among the nearest rows.
_MAX_FINE_COLUMNS = 16


def as_table(X: Any) -> Any:
    """Return a data frame, a CSR matrix or a 2-D array, or raise a ``TypeError``."""
    if sparse.issparse(X):
        return X.tocsr()
    if not (isinstance(X, list | tuple) or hasattr(X, "__array__")):
        raise TypeError("These rows may be loaded only on demand.")
    if is_frame(X):
        return X
    return X.to_frame() if hasattr(X, "to_frame") else as_matrix(X)


def hash_rows(table: Any, first_place: int = 0) -> np.ndarray:
    """Return a hash of each row, which is a sum over its values.

    If the table is a run of another's columns, it starts there at `first_place`.
    """
    n_rows, n_columns = table.shape
    places = np.arange(1, n_columns + 1, dtype=np.uint64) + np.uint64(first_place)
    weights = mix(mix(mix(places))) | np.uint64(1)
    hashes = np.zeros(n_rows, dtype=np.uint64)
    if is_frame(table) or table.dtype.kind not in "biuf":
        for column, weight in zip(_series_of(table), weights):
            hashes += mix(mix(_hash_column(column))) * weight
        return hashes
    step = max(_VALUES_IN_CACHE * n_rows // max(table.size, 1), 1)
    for start in range(0, n_rows, step):
        block = table[start : start + step]
        if sparse.issparse(block):
            entries = mix(hash_values(block.data)), block.indices, block.indptr
            bits = sparse.csr_matrix(entries, block.shape)
        else:
            bits = mix(hash_values(block))
        hashes[start : start + step] = bits @ weights
    return hashes


def hash_parts(table: Any) -> np.ndarray:
    """Return a hash of each row in each column, or in each run of a wide table's."""
    edges = np.unique(np.linspace(0, table.shape[1], _MAX_PARTS + 1).astype(int))
    runs = [(by_position(table)[:, a:b], a) for a, b in pairwise(edges.tolist())]
    is_one_column = table.shape[1] == 1 and not sparse.issparse(table)
    if is_one_column and as_matrix(table).dtype.kind in "OSU":
        # Two documents differ in more than one place, though each is a single value.
        runs.append((table, 1))
    return np.column_stack([hash_rows(run, place) for run, place in runs])


def _series_of(table: Any) -> Iterable[Any]:
    """Return the columns of a dense table, each in its own library's container."""
    if is_labelled(table):
        return (column for _, column in table.items())
    return table.iter_columns() if is_frame(table) else table.T


def _hash_column(column: Any) -> np.ndarray:
    """Return 64 bits for each value of an array, or of a pandas or polars series."""
    if is_labelled(column):
        if not isinstance(column.dtype, np.dtype):
            return column.factorize()[0].astype(np.uint64)
    elif hasattr(column, "hash") and str(column.dtype) != "Object":
        return column.hash().to_numpy().copy()
    column = np.asarray(column)
    if column.dtype.kind in "biufmM":
        return hash_values(column)
    # Python hashes each NaN by its identity.
    values = [None if type(v) is float and v != v else v for v in column.tolist()]
    try:
        return np.fromiter(map(hash, values), np.int64).view(np.uint64)
    except TypeError:
        return np.fromiter(map(_hash_pickle, values), np.int64).view(np.uint64)


def _hash_pickle(value: object) -> int:
    try:
        return hash(pickle.dumps(value))
    except (pickle.PicklingError, AttributeError, TypeError):
        return id(value)


def fine_columns(table: Any, rows: np.ndarray) -> list[int]:
    """Return the columns with many distinct numbers in some rows, the finest first.

    Columns of categories, of whole numbers or with missing values are left out, since
    a sampler does not interpolate them exactly.
    """
    searched = rows[:: len(rows) // _ROWS_SEARCHED + 1]
    sample = take_rows(first_columns(table, _COLUMNS_SEARCHED), searched)
    if is_frame(sample) or sample.dtype.kind != "f":
        sample = np.column_stack([_numbers(column) for column in columns_of(sample)])
    with np.errstate(invalid="ignore"):
        n_steps = np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0)
        n_steps[~np.isfinite(sample).all(axis=0) | (sample % 1 == 0).all(axis=0)] = 0
    places = np.argsort(-n_steps, kind="stable")[:_MAX_FINE_COLUMNS]
    return places[n_steps[places] >= max(len(searched) // 10, 8)].tolist()


def take_numbers(table: Any, rows: np.ndarray, places: list[int]) -> np.ndarray:
    """Return some rows and columns as floats, with 0 for what is no finite number."""
    if isinstance(table, np.ndarray) and table.dtype.kind == "f":
        numbers = table[rows[:, None], places].astype(float, copy=False)
    else:
        numbers = np.empty((len(rows), len(places)))
        for idx, place in enumerate(places):
            numbers[:, idx] = _numbers(np.asarray(by_position(table)[:, place])[rows])
    numbers[~np.isfinite(numbers)] = 0
    return numbers


def _numbers(column: np.ndarray) -> np.ndarray:
    """Return a column's floating-point numbers, and NaN for any other value."""
    if column.dtype.kind == "O" and column.ndim == 1:
        return np.array([v if isinstance(v, float) else np.nan for v in column])
    is_float = column.dtype.kind == "f" and column.ndim == 1
    return column if is_float else np.full(len(column), np.nan)
