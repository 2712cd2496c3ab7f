"""Dividing held-out predictions into subgroups, and averaging them over groups."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._model_selection.labels import encode
from .._results.result import NestedCVResult
from .._utils.indexing import count_rows
from .._utils.typing import VectorLike
from .pooling import HeldOut, weights_of


def require_groups(result: NestedCVResult, subject: str) -> np.ndarray:
    """Return the groups, or say why `subject` cannot have them."""
    if result.groups is not None:
        return result.groups
    reason = (
        "the release that made this report did not store them"
        if result.has_groups
        else "this report has none"
    )
    raise ValueError(
        f"{subject} needs the groups= of NestedSearchCV.fit, but {reason}."
    )


def find_subgroups(
    result: NestedCVResult, by: VectorLike | str | None
) -> tuple[list[Hashable], np.ndarray]:
    """Return the sorted values of `by`, and for each row of `X` its value's index.

    Missing values form a last subgroup, labelled None.
    """
    if by is None:
        return [None], np.zeros(result.n_rows, dtype=np.intp)
    if isinstance(by, str) and by == "groups":
        by = require_groups(result, "by='groups'")
    if isinstance(by, str) or count_rows(by) is None:
        raise ValueError(
            f"by must be 'groups' or have one value for each row of X, but is {by!r}. "
            "The report holds no column of X, so pass the column itself."
        )
    if count_rows(by) != result.n_rows:
        raise ValueError(
            f"by has {count_rows(by)} entries, but X had {result.n_rows} rows. Pass "
            "one entry for each row of X, held out or not."
        )
    values = [None if _is_missing(value) else value for value in _as_list(by)]
    labels = [value for value in dict.fromkeys(values) if value is not None]
    categories = getattr(getattr(by, "dtype", None), "categories", None)
    if categories is not None and hasattr(categories, "to_list"):
        ranks = {value: rank for rank, value in enumerate(categories.to_list())}
        labels.sort(key=ranks.__getitem__)
    else:
        with suppress(TypeError):  # values of mixed types stay in their order
            labels = sorted(labels)
    labels += [None] * (None in values)
    codes = {label: code for code, label in enumerate(labels)}
    return labels, np.array([codes[value] for value in values], dtype=np.intp)


def _as_list(column: VectorLike) -> list:
    """Return a column's values, without converting dates, or numbers among text."""
    if hasattr(column, "to_list"):
        return column.to_list()
    array = np.asarray(
        column, dtype=object if isinstance(column, list | tuple) else None
    )
    if array.size != len(array):
        raise ValueError(
            f"by must be one column, but has the shape {array.shape}. To cross several "
            "columns, join their values into one label per row."
        )
    return list(array.ravel()) if array.dtype.kind in "mM" else array.ravel().tolist()


def _is_missing(value: Hashable) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA
        return True


def average_groups(
    result: NestedCVResult, held: HeldOut, subgroups: np.ndarray
) -> HeldOut:
    """Return one entry for each group, within each subgroup and repeat.

    Responses, weights and numeric targets are averaged. Predicted labels are put to a
    vote. Class labels and other metadata must not vary within a group.
    """
    assert result.group_codes is not None
    keys = np.column_stack(
        [held.repeat, subgroups[held.row], result.group_codes[held.row]]
    )
    flat = np.ravel_multi_index(tuple(keys.T), keys.max(axis=0) + 1)
    _, first, codes = np.unique(flat, return_index=True, return_inverse=True)

    def mean(values: np.ndarray) -> np.ndarray:
        columns = values.reshape(len(codes), -1).astype(float).T
        means = [np.bincount(codes, column) / np.bincount(codes) for column in columns]
        return np.transpose(means).reshape(len(first), *values.shape[1:])

    def require_constant(name: str, values: VectorLike) -> None:
        value_codes = encode(np.asarray(values))[1].reshape(len(codes), -1)
        differs = (value_codes != value_codes[first][codes]).any(axis=1)
        if differs.any():
            n_groups = len(np.unique(keys[differs, 2]))
            raise ValueError(
                f"unit='group' needs one value of {name} per group, but {n_groups} "
                "group(s) have several. With unit='row', the interval still allows "
                "for the groups."
            )

    averaged, is_regression = held.take(first), result.estimator_type == "regressor"
    if not is_regression:
        require_constant("y", held.y)
    metadata = dict(averaged.metadata)
    for name in held.per_row:
        if name == "sample_weight":
            metadata[name] = mean(weights_of(held))
        else:
            require_constant(name, held.metadata[name])
    if is_regression or held.method != "predict":
        response = mean(held.response)
    else:
        labels = np.unique(held.response)
        response = labels[mean(held.response[..., None] == labels).argmax(axis=-1)]
    y = mean(held.y) if is_regression else averaged.y
    return replace(averaged, y=y, response=response, metadata=metadata)
