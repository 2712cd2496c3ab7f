"""What a result keeps of the data, and checksums by which later calls recognise it."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse

from .._model_selection.indices import Split
from .._model_selection.labels import as_times, holds_dates
from .._model_selection.time_order import find_time_order, order_of_test_sets
from .._scoring.pooling import Targets
from .._utils.data import Dataset
from .._utils.indexing import (
    as_matrix,
    columns_of,
    copy_data,
    count_rows,
    is_frame,
    is_labelled,
    take_rows,
)
from .._utils.introspection import module_of
from .._utils.typing import MatrixLike, Params, VectorLike

_VALUES_PER_BLOCK = 2**20


def describe_data(
    X: MatrixLike,
    y: VectorLike | None,
    sample_weight: VectorLike | None,
    groups: VectorLike | None,
) -> Params:
    """Return the fields of a `NestedCVResult` that describe the data."""
    shape = getattr(X, "shape", None)
    if shape is None and count_rows(X) and isinstance(X[0], list | tuple | np.ndarray):
        shape = count_rows(X), len(X[0])
    columns = getattr(X, "columns", ())
    return {
        "n_rows": count_rows(X),
        "n_features": shape[1] if shape is not None and len(shape) > 1 else None,
        "feature_names": list(columns) if is_frame(X) else None,
        "index_digests": index_digests(X),
        "y": copy_as_array(y),
        "labelled_y": copy_data(y) if is_labelled(y) else None,
        "sample_weight": copy_as_array(
            sample_weight if count_rows(sample_weight) else None
        ),
        "has_groups": groups is not None,
        "groups": _plain_groups(groups),
    }


def targets_of(
    y: VectorLike | None, estimator_type: str | None, n_unlabelled: int = 0
) -> Targets:
    """Return `y` with its classes, which leave out the -1 of unlabelled rows."""
    array, classes = copy_as_array(y), None
    if (
        array is not None
        and array.size == len(array)
        and estimator_type == "classifier"
    ):
        classes = np.unique(array[array != -1] if n_unlabelled else array)
    return Targets(array, classes, y if is_labelled(y) else None)


def time_order_of(splits: list[Split], n_rows: int) -> np.ndarray | None:
    """Return each row's rank in time, if splits of unknown origin walk forward."""
    rows = Dataset.checked(np.empty((n_rows, 0)), None, {})
    ranks = find_time_order(splits, None, rows)
    return order_of_test_sets(splits, n_rows) if ranks is None else ranks


def _plain_groups(groups: VectorLike | None) -> np.ndarray | None:
    """Return a copy of the groups, without pandas objects, which skops cannot load."""
    array = copy_as_array(groups)
    if array is None or not module_of(type(array.flat[0])).startswith("pandas"):
        return array
    return as_times(array) if holds_dates(array) else array


def copy_as_array(values: VectorLike | None) -> np.ndarray | None:
    """Return a dense copy of targets, weights or groups."""
    if values is None:
        return None
    if sparse.issparse(values):
        return sparse.csr_array(values).toarray()
    try:
        return np.asarray(values).copy()
    except ValueError:  # sequences of unequal length
        return np.fromiter(values, dtype=object)  # type: ignore[call-overload]


def same_values(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    """Tell whether two arrays hold equal values, whatever their shapes and types."""
    if first is None or second is None or first.size != second.size:
        return first is second
    first, second = first.ravel(), second.ravel()
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        return np.array_equal(first, second, equal_nan=True)
    # As text, since missing values and ragged rows do not compare as equal.
    return all(str(a) == str(b) for a, b in zip(first, second))


def digest_of(X: MatrixLike) -> str | None:
    """Return a checksum of a table, a column or a list, or None for other data.

    Equal numbers give one digest in an array and in a data frame, which they do not in
    ``joblib.hash``.
    """
    is_dense = isinstance(X, np.ndarray | list | tuple) or hasattr(X, "to_numpy")
    if not (n_rows := count_rows(X)) or not (is_dense or sparse.issparse(X)):
        return None
    checksum = 0
    for part in _parts_of(X, n_rows):
        checksum = zlib.crc32(_as_bytes(part), checksum)
    return f"{n_rows}-{checksum:08x}"


def _parts_of(X: MatrixLike, n_rows: int) -> Iterator[np.ndarray]:
    """Yield all values of `X`, in arrays that are small enough to be converted."""
    if sparse.issparse(X):
        matrix = sparse.csr_array(X, copy=True)
        matrix.sum_duplicates()
        yield from (matrix.indptr, matrix.indices, matrix.data)
    elif (first := as_matrix(take_rows(X, np.arange(1)))).dtype.kind in "biuf":
        n_blocks = min(n_rows * first.size // _VALUES_PER_BLOCK + 1, n_rows)
        for rows in np.array_split(np.arange(n_rows), n_blocks):
            yield as_matrix(take_rows(X, rows))
    else:
        yield from columns_of(X)


def index_digests(table: Any) -> list[str | None] | None:
    """Return checksums of a pandas index, as it is and sorted; None for other data."""
    if is_labelled(table):
        with suppress(TypeError):  # labels of mixed types have no order
            orders = table.index, table.index.sort_values()
            return [digest_of(index.to_numpy()) for index in orders]
    return None


def _as_bytes(values: np.ndarray) -> bytes:
    if values.dtype.kind in "biufmM":
        return values.astype("<f8").tobytes()
    items = values.ravel().tolist()
    kinds = set(map(type, items))
    if kinds <= {float, int, bool}:
        return values.astype("<f8").tobytes()
    if kinds != {str}:
        # The text of other objects may hold their address, which changes.
        items = [
            str(v) if isinstance(v, str | Number) else type(v).__name__ for v in items
        ]
    return "\0".join(items).encode(errors="replace")
