"""The protocol between the engine and a path."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.validation import validate_data

from .._utils.estimators import shallow_copy_with

EPS = float(np.finfo(np.float64).eps)


class CannotShare(Exception):
    """Raised by a path to leave all that it has not served to plain fits."""


@dataclass
class CandidateGroup:
    """Valid, unfitted models that differ only in the path's parameters.

    A path must write into none of this. `queries` are the sets of rows to be
    scored, and `methods` what is to be called on them, or None if the scorers
    need fitted models. `reasons` collects why single models were declined.
    """

    models: list[Any]
    X: Any
    y: Any
    sample_weight: Any
    queries: list[Any]
    methods: tuple[str, ...] | None
    reasons: list[str] = field(default_factory=list)

    def eligible(self, reason: str, test: Callable[[Any], Any]) -> list[int]:
        """Return the positions of the models that pass a test; decline the rest."""
        members = [i for i, model in enumerate(self.models) if test(model)]
        if len(members) < 2:
            raise CannotShare(reason)
        if len(members) < len(self.models):
            self.reasons.append(reason)
        return members

    def fit(self, member: int, **changes: Any) -> Any:
        """Fit a clone of one model in the plain way."""
        weights = (
            {} if self.sample_weight is None else {"sample_weight": self.sample_weight}
        )
        model = clone(self.models[member]).set_params(**changes)
        return model.fit(self.X, self.y, **weights)

    def response_methods(self, *supported: str) -> tuple[str, ...]:
        """Return `methods`, for a path that has no fitted models to give."""
        if self.methods is None:
            raise CannotShare("the scorer needs a fitted model")
        if set(self.methods) - set(supported):
            raise CannotShare("the scorer needs a method that the path lacks")
        return self.methods

    def dense_arrays(self, **checks: Any) -> tuple[np.ndarray, np.ndarray, list]:
        """Validate `X`, `y` and the queries as the models would."""
        if sparse.issparse(self.X):
            raise CannotShare("the input is sparse")
        if self._is_plainly_valid():
            X, *queries = (np.asarray(a, **checks) for a in (self.X, *self.queries))
            return X, self.y, queries
        model = shallow_copy_with(self.models[0])
        X, y = validate_data(model, self.X, self.y, multi_output=True, **checks)
        if y.ndim == 2 and y.shape[1] == 1:
            raise CannotShare("y is a column vector")
        return (
            X,
            y,
            [validate_data(model, q, reset=False, **checks) for q in self.queries],
        )

    def _is_plainly_valid(self) -> bool:
        """Spot the usual case, finite doubles, far faster than validation does."""
        tables, y = (self.X, *self.queries), self.y
        if not all(type(a) is np.ndarray and a.size for a in (y, *tables)):
            return False
        return (
            all(
                a.dtype == np.float64 and a.shape[1:] == self.X.shape[1:]
                for a in tables
            )
            and (self.X.ndim, y.shape) == (2, self.X.shape[:1])
            and y.dtype.kind in "iuf"
            and all(np.isfinite(a).all() for a in (y, *tables))
        )

    def positive_weights(self) -> np.ndarray | None:
        """Return the weights as floats, if there are any."""
        if self.sample_weight is None:
            return None
        weights = np.asarray(self.sample_weight, dtype=np.float64)
        if (
            weights.shape != (len(self.y),)
            or not (np.isfinite(weights) & (weights > 0)).all()
        ):
            raise CannotShare("some weights are not positive")
        return weights


class FittedCandidate(NamedTuple):
    """A model in the state that its own ``fit`` would leave.

    `output` is what ``fit_transform`` would return, if ``transform`` would not.
    """

    member: int
    model: Any
    output: Any = None


class Predictions(NamedTuple):
    """What some models would answer.

    `values` holds one dict per query, from method to an array whose first axis
    follows `members`. `errors` has the same layout and bounds the distance to a
    plain fit's answer; a method that it lacks is right to the last bit.
    """

    members: list[int]
    classes: np.ndarray | None
    values: list[dict[str, np.ndarray]]
    errors: list[dict[str, np.ndarray]] | None = None


class Path(NamedTuple):
    """`share` serves as many of a job's models as it can do exactly.

    `fits_each` marks a path that makes fits cheaper, not fewer.
    """

    parameters: tuple[str, ...]
    share: Callable[[CandidateGroup], Iterator[FittedCandidate | Predictions]]
    fits_each: bool = False


def require_memory(n_floats: float, what: str) -> None:
    """Decline if this many doubles exceed scikit-learn's ``working_memory``."""
    if 8 * n_floats > get_config()["working_memory"] * 2**20:
        raise CannotShare(f"{what} would not fit in working_memory")
