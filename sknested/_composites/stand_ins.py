"""Stand-ins for a composite's children, so that its own code can run without them.

A composite is first fitted around recorders, which shows the data that each child
would get. Once the real children are fitted, it is run around their stored results.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from joblib import parallel_backend
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._shared_fits.base import estimator_errors
from .._utils.estimators import shallow_copy_with, tags_of
from .._utils.indexing import count_rows, is_frame
from .._utils.typing import MatrixLike, Params, VectorLike


class StandIn:
    """Takes the place of `estimator`, and has its tags."""

    # MultiOutputClassifier reads this from its children.
    classes_: np.ndarray | None = None
    y: VectorLike | None = None

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def __sklearn_clone__(self) -> "StandIn":
        return self

    def __sklearn_tags__(self) -> Tags:
        return tags_of(self.estimator)

    def fit(self, X: MatrixLike, y: VectorLike | None = None) -> "StandIn":
        """Keep `y`."""
        self.y = y
        return self


class InputRecorder(StandIn):
    """A transformer that keeps each input, the training input first."""

    def __init__(self, estimator: BaseEstimator) -> None:
        super().__init__(estimator)
        self.inputs: list[MatrixLike] = []

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Keep `X`, and return no columns."""
        self.inputs.append(X)
        return np.empty((count_rows(X) or 0, 0))


class TargetRecorder(StandIn):
    """A predictor whose clones each keep the target that they are fitted on."""

    def __sklearn_clone__(self) -> "TargetRecorder":
        return TargetRecorder(self.estimator)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Raise. Wrappers only check that their child has this method."""
        raise NotImplementedError


class StoredTransformer(StandIn):
    """Returns the `outputs` of a fitted transformer, one for each call."""

    def __init__(self, estimator: BaseEstimator, outputs: Sequence[MatrixLike]) -> None:
        super().__init__(estimator)
        self._outputs = iter(outputs)
        if hasattr(estimator, "get_feature_names_out"):
            self.get_feature_names_out = estimator.get_feature_names_out

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, X: MatrixLike) -> MatrixLike:
        """Return the next output."""
        output = next(self._outputs)
        # A ColumnTransformer may rename the columns in place.
        return copy.copy(output) if is_frame(output) else output


class StoredPredictor(StandIn):
    """Has one method for each of a fitted predictor's `responses`, and no other."""

    def __init__(
        self, estimator: BaseEstimator, responses: Mapping[str, np.ndarray]
    ) -> None:
        super().__init__(estimator)
        for method, response in responses.items():
            setattr(self, method, lambda X, stored=response: copy.copy(stored))


def with_attributes(model: BaseEstimator, attributes: Params) -> BaseEstimator:
    """Return a shallow copy with these attributes; one may be named "estimator"."""
    copied = shallow_copy_with(model)
    vars(copied).update(attributes)
    return copied


def find_stand_ins(model: BaseEstimator) -> list[StandIn]:
    """Return the stand-ins in a composite, in the order in which they are replaced."""
    found: list[StandIn] = []
    replace_stand_ins(model, found.append)
    return found


def replace_stand_ins(
    model: BaseEstimator, replacement: Callable[[StandIn], BaseEstimator]
) -> BaseEstimator:
    """Return a shallow copy of a composite with something else for each stand-in."""

    def replaced(value: object) -> object:
        if type(value) is list or type(value) is tuple:
            return type(value)(map(replaced, value))
        return replacement(value) if isinstance(value, StandIn) else value

    return with_attributes(model, {n: replaced(v) for n, v in vars(model).items()})


@contextmanager
def running_around_stand_ins() -> Iterator[None]:
    """Keep a composite in this thread, and turn its errors into `CannotShare`."""
    with parallel_backend("sequential"), estimator_errors():
        yield
