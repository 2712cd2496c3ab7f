"""The data of one fit, and its slices."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.utils import indexable

from .indexing import (
    copy_data,
    count_rows,
    is_labelled,
    take_columns,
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
        if params.get("groups") is not None:
            params["groups"] = flat_groups(params["groups"])
        per_row = frozenset(
            name
            for name, value in params.items()
            if count_rows(value) == n_rows and not is_validation_data(name)
        )
        for name in per_row:
            (params[name],) = indexable(params[name])
        X, y = indexable(X, y)
        _check_index_order({"X": X, "y": y} | {n: params[n] for n in sorted(per_row)})
        return cls(X, y, params, per_row, n_rows)

    @property
    def groups(self) -> VectorLike | None:
        """Each row's group or time, if they were given."""
        return self.params.get("groups")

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

    def copied(self) -> DataSubset:
        """Return a copy of all rows, which an estimator is free to overwrite."""
        params = {
            name: copy_data(value) if name in self.per_row else value
            for name, value in self.params.items()
        }
        return DataSubset(copy_data(self.X), copy_data(self.y), params)


def flat_groups(groups: VectorLike) -> VectorLike:
    """Return ``groups`` with one dimension, or raise if it has several columns."""
    table = groups if hasattr(groups, "shape") else np.asarray(groups, dtype=object)
    if len(table.shape) <= 1:
        return groups
    if table.shape[1:] != (1,):
        raise ValueError(
            f"groups must be one column, but has the shape {table.shape}. Pass the "
            "column whose groups must stay whole, such as the site if each patient is "
            "at one site. If the columns together name a group, combine them, as with "
            "frame.groupby(columns).ngroup()."
        )
    return take_columns(groups, 0) if table is groups else table[:, 0].tolist()


def _check_index_order(values: Params) -> None:
    """Raise if two pandas objects have the same index labels in different orders."""
    indexes = [(name, v.index) for name, v in values.items() if is_labelled(v)]
    for name, index in indexes[1:]:
        first, expected = indexes[0]
        if (
            not index.equals(expected)
            and index.isin(expected).all()
            and expected.isin(index).all()
        ):
            raise ValueError(
                f"The index of {name} holds the same labels as that of {first} in "
                "another order, so it is not clear which rows belong together. To pair "
                f"them by label, pass {name}.loc[{first}.index]. To pair them by "
                f"position, pass {name}.to_numpy()."
            )
