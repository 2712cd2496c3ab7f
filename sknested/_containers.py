"""Slicing and copying data without changing its container."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ._sklearn import num_samples, safe_indexing


def count_rows(value: Any) -> int | None:
    """Return the number of rows of a value, or None if it is not row-shaped."""
    if value is None or isinstance(value, str | bytes | dict):
        return None
    try:
        return num_samples(value)
    except TypeError:
        return None


def is_frame(X: Any) -> bool:
    """Tell whether `X` is a pandas or polars data frame."""
    return hasattr(X, "columns") and hasattr(type(X), "dtypes")


def is_labelled(value: Any) -> bool:
    """Tell whether a value is a pandas object, whose rows have labels."""
    return hasattr(value, "iloc") and hasattr(value, "index")


def row_indexable(X: Any) -> Any:
    """Return CSR for a sparse format without row access, and other data as it is."""
    is_closed = sparse.issparse(X) and X.format in ("coo", "dia", "bsr")
    return X.tocsr() if is_closed else X


def take(value: Any, rows: np.ndarray) -> Any:
    """Return a copy of some rows, chosen by position."""
    if value is None:
        return None
    if type(value) is np.ndarray:
        return value[rows]
    if is_labelled(value) and isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
        # pandas shares the data when all rows are taken in their order.
        return value.take(rows).copy() if len(rows) == len(value) else value.take(rows)
    return safe_indexing(value, rows)


def take_each(value: Any, batches: list[np.ndarray]) -> Iterator[Any]:
    """Yield several batches of rows, each free to be overwritten."""
    # pandas is several times quicker to slice than to take.
    pooled, start = take(value, np.concatenate(batches)), 0
    for rows in batches:
        part, start = slice(start, start + len(rows)), start + len(rows)
        yield duplicate(
            pooled.iloc[part] if is_labelled(pooled) else safe_indexing(pooled, part)
        )


def take_columns(X: Any, columns: Any) -> Any:
    """Return the columns that a ``ColumnTransformer`` would select."""
    if is_labelled(X) and isinstance(columns, list):
        # pandas finds columns much sooner by position than by name.
        names = X.columns.tolist()
        places = {name: i for i, name in enumerate(names) if isinstance(name, str)}
        columns = [places.get(column, column) for column in columns]
    table = X if hasattr(X, "shape") else np.asarray(X, dtype=object)
    return safe_indexing(table, columns, axis=1)


def first_columns(X: Any, n_columns: int | None) -> Any:
    """Return a table without its later columns, and any other data as it is."""
    if not n_columns or len(getattr(X, "shape", ())) != 2 or X.shape[1] <= n_columns:
        return X
    return X.iloc[:, :n_columns] if is_labelled(X) else X[:, :n_columns]


def take_pairwise(X: Any, rows: np.ndarray, columns: np.ndarray) -> Any:
    """Return a block of a precomputed kernel or distance matrix."""
    if not hasattr(X, "shape"):
        raise ValueError(
            "A precomputed kernel must be an array, a data frame or a sparse "
            f"matrix, not a {type(X).__name__}. Convert it with numpy.asarray."
        )
    if len(X.shape) != 2 or X.shape[0] != X.shape[1]:
        raise ValueError(
            f"X should be a square kernel matrix, but its shape is {X.shape}. Pass "
            "the kernel between all rows, or an estimator that takes features."
        )
    if is_frame(X):
        return safe_indexing(take(X, rows), columns, axis=1)
    return X[np.ix_(rows, columns)]


def duplicate(value: Any) -> Any:
    """Return a copy that an estimator is free to overwrite."""
    if isinstance(value, np.ndarray):
        return value.copy(order="K")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return list(value)
    if isinstance(value, list) or is_frame(value) or hasattr(value, "iloc"):
        return copy.deepcopy(value)
    return value.copy() if sparse.issparse(value) else value


def duplicate_values(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return keyword arguments that a function is free to overwrite."""
    return {name: duplicate(value) for name, value in keywords.items()}


def columns_of(X: Any) -> list[np.ndarray]:
    """Return dense data as one array per column; a list of texts is one column."""
    if hasattr(X, "iloc") and is_frame(X):
        return [column.to_numpy() for _, column in X.items()]
    if is_frame(X):
        return [X[name].to_numpy() for name in X.columns]
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], str):
        return [np.array(X, dtype=object)]
    table = np.asarray(X)
    return list(table.reshape(len(table), -1).T)
