"""Slicing, copying and grouping data without changing its container."""

import copy
import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from .fixes.estimators import num_samples, safe_indexing
from .typing import MatrixLike, Params

# What selects columns in a ``ColumnTransformer``: names, positions or a mask.
ColumnKey: TypeAlias = str | int | slice | Sequence[str | int] | np.ndarray

_ATOMS = (str, bytes, int, float, np.number, type(None))
_OBJECT = np.dtype(object)
_CONTAINERS = (list, dict, set, bytearray, np.ndarray)


def count_rows(value: object) -> int | None:
    """Return the number of rows of a value, or None if it is not row-shaped."""
    is_plain_dict = isinstance(value, dict) and not hasattr(value, "shape")
    if value is None or is_plain_dict or isinstance(value, str | bytes):
        return None
    try:
        return num_samples(value)
    except TypeError:
        return None


def is_frame(X: object) -> bool:
    """Tell whether `X` is a pandas or polars data frame."""
    return hasattr(X, "columns") and hasattr(type(X), "dtypes")


def is_labelled(value: object) -> bool:
    """Tell whether a value is a pandas object, whose rows have labels."""
    return hasattr(value, "iloc") and hasattr(value, "index")


def row_indexable(X: Any) -> Any:
    """Return CSR for a sparse format without row access, and other data as it is."""
    lacks_rows = sparse.issparse(X) and X.format in ("coo", "dia", "bsr")
    return X.tocsr() if lacks_rows else X


def take_rows(value: Any, rows: np.ndarray) -> Any:
    """Return a copy of some rows, chosen by position. Nested objects are not copied."""
    if value is None:
        return None
    if type(value) is np.ndarray:
        return value[rows]
    taken = safe_indexing(value, rows)
    # pandas shares the data when all rows are taken in their order.
    return taken.copy() if is_labelled(value) and len(taken) == len(value) else taken


def take_columns(X: MatrixLike, columns: ColumnKey) -> MatrixLike:
    """Return the columns that a ``ColumnTransformer`` would select."""
    table = X if hasattr(X, "shape") else np.asarray(X, dtype=object)
    return safe_indexing(table, columns, axis=1)


def first_columns(X: Any, n_columns: int) -> MatrixLike:
    """Return a table without its later columns, and any other data as it is."""
    if len(getattr(X, "shape", ())) != 2 or X.shape[1] <= n_columns:
        return X
    return X.iloc[:, :n_columns] if is_labelled(X) else X[:, :n_columns]


def take_pairwise(X: Any, rows: np.ndarray, columns: np.ndarray) -> MatrixLike:
    """Return a block of a precomputed kernel or distance matrix."""
    shape = getattr(X, "shape", None)
    if shape is None or len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(
            "X should be a square kernel matrix in an array, a data frame or a sparse "
            f"matrix, but is a {type(X).__name__} of shape {shape}. Pass the "
            "kernel between all rows, or an estimator that takes features."
        )
    if is_frame(X):
        return safe_indexing(take_rows(X, rows), columns, axis=1)
    return X[np.ix_(rows, columns)]


def copy_data(value: Any) -> Any:
    """Return a copy that an estimator is free to overwrite, nested lists included."""
    if isinstance(value, np.ndarray):
        return with_own_values(value.copy(order="K"))
    if isinstance(value, list):
        # Item by item, so that two rows that are one object become two.
        return list(value if _is_flat(value) else map(_copy_item, value))
    if hasattr(value, "iloc"):
        return with_own_values(copy.deepcopy(value))
    if hasattr(value, "shape") and hasattr(value, "clone"):  # polars, PyTorch
        return value.clone()
    if is_frame(value) or (isinstance(value, dict) and hasattr(value, "shape")):
        return copy.deepcopy(value)
    return value.copy() if sparse.issparse(value) else value


def _is_flat(items: Iterable) -> bool:
    return all(issubclass(kind, _ATOMS) for kind in set(map(type, items)))


def _copy_item(item: object) -> object:
    # The common kinds first, for which deepcopy is several times slower.
    if type(item) in (list, np.ndarray):
        return copy_data(item)
    if type(item) is dict:
        return dict(zip(item, copy_data(list(item.values()))))
    try:
        return copy.deepcopy(item)
    except TypeError:  # such as an open file
        return item


def with_own_values(copied: Any) -> Any:
    """Copy the lists and arrays that are values of a table, which is itself a copy."""
    if isinstance(copied, np.ndarray) and copied.dtype == _OBJECT:
        if (values := _copy_containers(np.asarray(copied).ravel())) is not None:
            copied.flat[:] = values
    elif is_labelled(copied):
        dtypes = copied.dtypes.tolist() if is_frame(copied) else [copied.dtype]
        for idx in (i for i, dtype in enumerate(dtypes) if dtype == _OBJECT):
            column = np.s_[:, idx] if is_frame(copied) else np.s_[:]
            if (values := _copy_containers(copied.iloc[column].to_numpy())) is not None:
                copied.iloc[column] = values
    return copied


def _copy_containers(values: np.ndarray) -> np.ndarray | None:
    """Return some values with the containers copied, or None if none is one."""
    if not any(issubclass(kind, _CONTAINERS) for kind in set(map(type, values))):
        return None
    copies = (_copy_item(c) if isinstance(c, _CONTAINERS) else c for c in values)
    return np.fromiter(copies, object)


def is_same_data(first: Any, second: Any) -> bool:
    """Tell whether a copy still equals its original. In doubt, the answer is False."""
    if sparse.issparse(first):
        first, second = (
            [c.row.tobytes(), c.col.tobytes(), c.data.tobytes(), c.shape]
            for c in (first.tocoo(), second.tocoo())
        )
    elif isinstance(first, np.ndarray):
        if first.dtype != _OBJECT:
            return first.shape == second.shape and first.tobytes() == second.tobytes()
        first, second = first.tolist(), second.tolist()
    try:
        return bool(
            first.equals(second) if hasattr(first, "equals") else first == second
        )
    except (ValueError, TypeError, RuntimeError):  # the items are arrays
        return False


def copy_fit_params(params: Params) -> Params:
    """Return keyword arguments for one ``fit``, which may change them.

    Lists, dicts, random generators and callbacks are copied. Arrays, frames and models
    are not, since they may be large.
    """
    copies: dict[int, object] = {}

    def own(value: Any, is_callback: bool = False) -> Any:
        if id(value) in copies:
            return copies[id(value)]
        if type(value) in (list, tuple, set):
            return type(value)(
                value if _is_flat(value) else (own(v, is_callback) for v in value)
            )
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return copy.deepcopy(value)
        if any(hasattr(value, name) for name in ("shape", "fit", "predict")):
            return value
        if isinstance(value, dict):
            copied = copies[id(value)] = copy.copy(value)
            copied.update({key: own(item, is_callback) for key, item in value.items()})
            return copied
        if not hasattr(value, "__dict__") or not (is_callback or callable(value)):
            return value
        # LightGBM writes to the attributes of any callback, also of a function.
        is_wrapped = is_callback and inspect.isroutine(value)
        clone = copies[id(value)] = partial(value) if is_wrapped else copy.copy(value)
        if clone is not value and not inspect.ismethod(clone):
            # A new dict, since a copied partial shares that of its original.
            state = {name: own(item) for name, item in vars(value).items()}
            object.__setattr__(clone, "__dict__", state)
        return clone

    return {name: own(value, "callback" in name) for name, value in params.items()}


def as_matrix(X: Any) -> np.ndarray:
    """Return dense data as a 2-D array; a text or a ragged row is one value."""
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], str):
        return np.fromiter(X, object)[:, None]
    try:
        table = np.asarray(X)
    except ValueError:
        table = np.fromiter(X, object)
    return table.reshape(len(table), -1)


def columns_of(X: Any) -> list[np.ndarray]:
    """Return dense data as one array per column."""
    if hasattr(X, "iloc") and is_frame(X):
        return [column.to_numpy() for _, column in X.items()]
    if is_frame(X):
        return [X[name].to_numpy() for name in X.columns]
    return list(as_matrix(X).T)


T = TypeVar("T")


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Return lists of items with equal keys, in the order of first appearance."""
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
