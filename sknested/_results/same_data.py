"""Checking that a search and its data are still those that a result describes."""

import numpy as np

from .._model_selection.labels import encode
from .._utils.data import Dataset
from .._utils.estimators import SearchInfo
from .._utils.typing import Params
from .data import copy_as_array, describe_data, digest_of, index_digests, same_values
from .description import changed_steps, digest_metadata
from .result import NestedCVResult, OuterFoldResult


def check_same_data(result: NestedCVResult, info: SearchInfo, data: Dataset) -> None:
    """Raise if an unfitted search or its data differ from what a result recorded."""
    if now := changed_steps(result.description, info):
        then = result.description["steps"]
        raise ValueError(
            f"The search was fitted with the steps {then}, but now has {now}. If it "
            "ends a pipeline, pass the whole pipeline with its input. If it was "
            "changed, fit it again."
        )
    if difference := _find_difference(result, data):
        raise ValueError(
            f"This is not the data that fit saw: {difference}. Pass the same X, y and "
            "metadata as to fit, with the rows in the same order."
        )


def check_index_order(result: NestedCVResult, columns: Params) -> None:
    """Raise if a pandas column has the index of `X` in another order."""
    for name, column in columns.items():
        then, now = result.index_digests, index_digests(column)
        if then and now and then[1] == now[1] and then[0] != now[0]:
            raise ValueError(
                f"The index of {name} holds the same labels as that of X in another "
                f"order. Pass {name}.loc[X.index] to pair the rows by label, or "
                f"{name}.to_numpy() to pair them by position."
            )


def _find_difference(result: NestedCVResult, data: Dataset) -> str | None:
    given = describe_data(data.X, data.y, None, data.groups)
    shape = data.n_rows, given["n_features"]
    if shape != (fitted_shape := (result.n_rows, result.n_features)):
        return f"X has the shape {shape}, not {fitted_shape}"
    names = given["feature_names"], result.feature_names
    if None not in names and names[0] != names[1]:
        return "X has other column names"
    if result.description.get("digest") not in (None, digest_of(data.X)):
        return "X has other values"
    if not same_values(given["y"], result.y):
        return "y has other values"
    if not _same_groups(result, given["groups"]):
        return "groups has other values"
    weights = (copy_as_array(data.params[name]) for name in data.per_row)
    if result.sample_weight is not None and not any(
        same_values(given, result.sample_weight) for given in weights
    ):
        return "sample_weight is missing or has other values"
    now = digest_metadata(data)
    then = result.description.get("metadata", now)
    for name in sorted({*then, *now}):
        if (name in then) != (name in now):
            return f"{name} is missing" if name in then else f"fit got no {name}"
        if name != "groups" and then[name] not in (None, now[name]):
            return f"{name} has other values"
    return None


def _same_groups(result: NestedCVResult, groups: np.ndarray | None) -> bool:
    """Tell whether groups are those of a result, as far as it knows them."""
    if result.groups is None or result.groups_are == "folds":
        return True
    if result.groups_are == "codes" and groups is not None:
        return same_values(encode(groups)[1], encode(result.groups)[1])
    return same_values(groups, result.groups)


def same_responses(first: OuterFoldResult, second: OuterFoldResult) -> bool:
    """Tell whether two winners predicted alike, up to the tolerance of a solver."""
    for method in first.responses.keys() & second.responses.keys():
        a, b = (
            np.hstack(r) if isinstance(r, list) else r
            for r in (first.responses[method], second.responses[method])
        )
        if a.shape == b.shape and a.dtype.kind == b.dtype.kind == "f":
            scale = np.abs(np.nan_to_num(a)).max(initial=0)
            if not np.allclose(a, b, rtol=0, atol=1e-3 * scale, equal_nan=True):
                return False
        elif not same_values(a, b):
            return False
    return True
