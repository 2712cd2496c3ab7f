"""The data of one fit, and its slices."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import indexable

from .._exceptions import warn
from .indexing import (
    copy_data,
    count_rows,
    is_labelled,
    take_pairwise,
    take_rows,
    with_own_values,
)
from .typing import MatrixLike, Params, VectorLike


class DataSubset(NamedTuple):
    """Some rows of the data, with the metadata that goes with them."""

    X: MatrixLike
    y: VectorLike | None
    params: Params


def is_validation_data(name: str) -> bool:
    """Tell whether a fit parameter belongs to a separate validation set."""
    keyword = name.rpartition("__")[2]
    return keyword in ("X_val", "y_val", "sample_weight_val") or keyword.startswith(
        ("eval_", "sample_weight_eval", "base_margin_eval")
    )


@dataclass(frozen=True)
class Dataset:
    """`X`, `y` and metadata; `per_row` names the metadata that is sliced too."""

    X: MatrixLike
    y: VectorLike | None
    params: Params
    per_row: frozenset[str]
    n_rows: int

    @classmethod
    def checked(cls, X: MatrixLike, y: VectorLike | None, params: Params) -> "Dataset":
        """Check lengths and indexes, and decide once which metadata is per row."""
        n_rows = count_rows(X)
        if n_rows is None:
            raise TypeError(
                "X must have rows, as an array, a data frame, a sparse matrix or a "
                f"list has, but got {type(X).__name__}."
            )
        params = dict(params)
        must_match = {"y": y} | {
            name: value
            for name, value in params.items()
            if name.rpartition("__")[2] in ("groups", "sample_weight")
            and not (np.isscalar(value) and name != "groups")
        }
        for name, value in must_match.items():
            if value is not None and count_rows(value) != n_rows:
                raise ValueError(
                    "Found input variables with inconsistent numbers of samples: X "
                    f"has {n_rows} rows, but {name} has {count_rows(value) or 'none'}. "
                    f"Pass one entry of {name} for each row of X."
                )
        per_row = frozenset(
            name
            for name, value in params.items()
            if count_rows(value) == n_rows and not is_validation_data(name)
        )
        for name in per_row:
            (params[name],) = indexable(params[name])
        X, y = indexable(X, y)
        _warn_of_reordered_index(X, {"y": y} | {n: params[n] for n in sorted(per_row)})
        return cls(X, y, params, per_row, n_rows)

    def subset(
        self, rows: np.ndarray, columns: np.ndarray | None = None, *, deep: bool = True
    ) -> DataSubset:
        """Copy some rows. `columns` are the training rows of a precomputed kernel.

        Unless `deep`, lists and arrays that are values of a table are not copied.
        """
        X = (
            take_rows(self.X, rows)
            if columns is None
            else take_pairwise(self.X, rows, columns)
        )
        if isinstance(X, list):
            # Its items, which may be lists or dicts, are still the caller's.
            X = copy_data(X)
        elif deep:
            X = with_own_values(X)
        return DataSubset(X, take_rows(self.y, rows), self.params_of(rows))

    def params_of(self, rows: np.ndarray) -> Params:
        """Return the metadata for some rows."""
        return {
            name: take_rows(value, rows) if name in self.per_row else value
            for name, value in self.params.items()
        }

    def with_column(self, name: str, values: np.ndarray) -> "Dataset":
        """Return this data with more metadata, which has one value per row."""
        return replace(
            self, params=self.params | {name: values}, per_row=self.per_row | {name}
        )

    def whole(self) -> DataSubset:
        """Return the caller's own objects, uncopied."""
        return DataSubset(self.X, self.y, self.params)

    def protected(self, subset: DataSubset) -> DataSubset:
        """Return a copy of a subset that an estimator is free to overwrite."""
        params = {
            name: copy_data(value) if name in self.per_row else value
            for name, value in subset.params.items()
        }
        return DataSubset(copy_data(subset.X), copy_data(subset.y), params)


def _warn_of_reordered_index(X: Any, others: Params) -> None:
    if not is_labelled(X):
        return
    reordered = [
        name
        for name, value in others.items()
        if is_labelled(value)
        and not value.index.equals(X.index)
        and value.index.isin(X.index).all()
        and X.index.isin(value.index).all()
    ]
    if reordered:
        warn(
            f"The index of {' and '.join(reordered)} holds the same labels as that "
            "of X in another order. Rows are paired by position, not by label. If "
            f"labels should pair them, pass {reordered[0]}.loc[X.index]."
        )
