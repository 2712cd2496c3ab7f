"""What a result keeps of the data."""

import numpy as np
from scipy import sparse

from .._model_selection.indices import Split
from .._model_selection.time_order import find_time_order
from .._model_selection.times import as_times, holds_dates
from .._scoring.pooling import Targets
from .._utils.data import Dataset
from .._utils.indexing import copy_data, count_rows, is_frame, is_labelled
from .._utils.introspection import module_of
from .._utils.typing import MatrixLike, Params, VectorLike
from .digest import index_digests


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
    return find_time_order(splits, None, rows)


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
