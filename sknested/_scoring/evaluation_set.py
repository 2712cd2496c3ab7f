"""The targets of one test set, checked and encoded once for all candidates."""

from functools import cached_property

import numpy as np
from scipy import sparse

from .._utils.typing import Params, VectorLike


def label_kind(labels: np.ndarray) -> str | None:
    """Return "number" or "text" for valid class labels, else None."""
    kind = labels.dtype.kind
    if kind in "biu":
        return "number"
    if kind == "f":
        is_whole = np.isfinite(labels).all() and (labels == np.round(labels)).all()
        return "number" if is_whole else None
    if kind == "U" or (kind == "O" and all(type(v) is str for v in labels.flat)):
        return "text"
    return None


class EvaluationSet:
    """Targets and metadata. Properties are None where `y` is not of that kind."""

    def __init__(self, y: VectorLike | None, params: Params) -> None:
        self.y = y
        self.params = params

    @cached_property
    def array(self) -> np.ndarray | None:
        """The targets as a dense array."""
        if self.y is None or sparse.issparse(self.y):
            return None
        try:
            return np.asarray(self.y)
        except (ValueError, TypeError):
            return None

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The targets as finite floats."""
        if self.array is None or self.array.dtype.kind not in "biuf":
            return None
        numbers = self.array.astype(np.float64)
        return numbers if np.isfinite(numbers).all() else None

    @cached_property
    def kind(self) -> str | None:
        """The kind of class label, for one column of labels."""
        if self.array is None or self.array.ndim != 1:
            return None
        return label_kind(self.array)

    @cached_property
    def encoded(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted classes and each row's index among them. Needs a `kind`."""
        return np.unique(np.asarray(self.y), return_inverse=True)

    def codes_among(self, classes: np.ndarray | None) -> np.ndarray | None:
        """Return each row's index in `classes`, if exactly those classes occur."""
        if self.kind is None or not isinstance(classes, np.ndarray):
            return None
        present, codes = self.encoded
        return codes if present.tolist() == classes.tolist() else None
