"""Columns of class labels and of group labels."""

import warnings
from typing import TypeGuard

import numpy as np
from sklearn.utils.multiclass import type_of_target

from .._utils.typing import VectorLike


def encode(values: VectorLike) -> tuple[list, np.ndarray]:
    """Return a column's distinct values as they first occur, and each row's index."""
    index: dict[object, int] = {}
    column = np.asarray(values).ravel().tolist()
    codes = [index.setdefault(value, len(index)) for value in column]
    return list(index), np.array(codes, dtype=np.intp)


def has_class_labels(y: VectorLike | None) -> TypeGuard[VectorLike]:
    """Tell whether `y` is one column of class labels."""
    if y is None:
        return False
    with warnings.catch_warnings():
        # Whether `y` suits the estimator is for the estimator to say.
        warnings.simplefilter("ignore")
        try:
            return type_of_target(y, input_name="y") in ("binary", "multiclass")
        except (ValueError, TypeError):
            return False


def is_missing(values: np.ndarray) -> np.ndarray:
    """Return a mask of the None, NaN, NaT and ``pandas.NA`` in a 1-D array."""
    if values.dtype != object:
        return values != values
    # pandas.NA == pandas.NA is neither True nor False.
    return np.array(
        [
            v is None or not ((same := v == v) is True or same is np.True_)
            for v in values
        ],
        dtype=bool,
    )


def check_group_labels(groups: VectorLike) -> None:
    """Raise if a row has no group."""
    if (missing := is_missing(np.asarray(groups))).any():
        raise ValueError(
            f"groups is missing in {missing.sum()} row(s), first at position "
            f"{missing.argmax()}, so it is not known which rows belong together. Fill "
            "in those values, or drop the rows."
        )
