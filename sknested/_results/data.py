"""What a result keeps of the data."""

from typing import Any

import numpy as np
from scipy import sparse

from .._utils.indexing import count_rows, is_frame
from .._utils.typing import MatrixLike, VectorLike


def describe_data(
    X: MatrixLike,
    y: VectorLike | None,
    sample_weight: VectorLike | None,
    groups: VectorLike | None,
) -> dict[str, Any]:
    """Return the fields of a `NestedCVResult` that describe the data."""
    shape = getattr(X, "shape", None)
    if shape is None and count_rows(X) and isinstance(X[0], list | tuple | np.ndarray):
        shape = count_rows(X), len(X[0])
    return {
        "n_rows": count_rows(X),
        "n_features": shape[1] if shape is not None and len(shape) > 1 else None,
        "feature_names": list(X.columns) if is_frame(X) else None,  # type: ignore[attr-defined]
        "y": _as_array(y),
        "sample_weight": _as_array(sample_weight)
        if count_rows(sample_weight)
        else None,
        "has_groups": groups is not None,
        "groups": _as_array(groups),
    }


def _as_array(values: Any) -> np.ndarray | None:
    if values is None or sparse.issparse(values):
        return None if values is None else values.toarray()
    try:
        return np.asarray(values).copy()
    except ValueError:  # sequences of unequal length
        return np.fromiter(values, dtype=object)
