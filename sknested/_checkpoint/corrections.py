"""Which keys a release changes, and which it keeps.

Keys leave out our version and source, so that an upgrade keeps stored work. A release
that gives an estimator a new argument adds it to `_ADDED_ARGUMENTS`. One that corrects
a stored value adds a line to `Corrections.names`, whose test should be narrow, since
every result that it matches is computed again.
"""

from contextlib import suppress
from functools import cached_property
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import explained_variance_score

from .._model_selection.indices import PackedIndices, Split
from .._model_selection.labels import encode
from .._scoring.rounding import EPS, TOLERANCE
from .._utils.data import Dataset
from .._utils.estimators import last_step, listed_values, parameter_spaces
from .._utils.fixes.scoring import scorer_parts
from .._utils.introspection import is_from_sklearn, qualified_name
from .._utils.typing import Params

# Arguments that came after 0.1.0. They are left out of a key while at these values.
_ADDED_ARGUMENTS: dict[str, Params] = {
    "sknested.FoldSafePipeline": {"validation": None},
    "sknested.PreprocessedModel": {"validation": None},
    "sknested.NestedSearchCV": {
        "share_folds": False,
        "pool": "auto",
        "families": None,
        "on_leak": "raise",
        "screen": False,
    },
}


def without_added_defaults(kind: type, state: Params) -> Params:
    """Return an object's attributes as a release without the later arguments had."""
    for base in kind.__mro__:
        if added := _ADDED_ARGUMENTS.get(qualified_name(base)):
            return {
                name: value
                for name, value in state.items()
                if not (name in added and _is_same(value, added[name]))
            }
    return state


def _is_same(value: object, default: object) -> bool:
    return type(value) is type(default) and value == default


class Entry(NamedTuple):
    """A stored result: scores from shared or independent fits, or an outer fold."""

    kind: bytes  # b"shared", b"plain" or b"fold"
    estimator: BaseEstimator
    scoring: tuple  # `Scorers.checkpoint_identity`
    split: Split


class Corrections:
    """Tells which corrections concern a result on some data."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._uncorrelated: dict[PackedIndices, bool] = {}

    def names(self, entry: Entry) -> list[bytes]:
        """Return the names of the corrections, which join the entry's key."""
        model = last_step(entry.estimator)
        shared = qualified_name(type(model)) if entry.kind == b"shared" else None
        applies = {
            # staged_predict gave a scalar for one row.
            b"boosting on one row": shared == "sklearn.GradientBoostingClassifier"
            and entry.split.test.size == 1,
            # The sign of rounding noise was taken for a prediction.
            b"uncorrelated classes": shared == "sklearn.RidgeClassifier"
            and self._is_uncorrelated(entry.split.train),
            # The error bound was too small for a metric that ignores a common shift.
            b"shifted responses": shared in ("sklearn.Ridge", "sklearn.KernelRidge")
            and _may_ignore_shifts(entry.scoring)
            and self._may_be_ill_conditioned(model.alpha),
            # one_standard_error took a fraction, such as 1.0, for a count.
            b"fractions and counts": entry.kind == b"fold"
            and _ranks_fractions_with_counts(entry.estimator),
        }
        return [name for name, is_concerned in applies.items() if is_concerned]

    @cached_property
    def _numbers(self) -> np.ndarray | sparse.csr_matrix:
        """`X` as a matrix of floats, with a number for each distinct other value."""
        if sparse.issparse(self._data.X):
            return sparse.csr_matrix(self._data.X, dtype=float)
        n_rows = self._data.n_rows
        with suppress(TypeError, ValueError):
            return np.nan_to_num(np.asarray(self._data.X, float).reshape(n_rows, -1))
        with suppress(TypeError, ValueError):
            columns = np.asarray(self._data.X, object).reshape(n_rows, -1).T
            return np.column_stack([_as_numbers(column) for column in columns])
        # Rows that form no table, such as images of several sizes, all differ.
        return np.arange(n_rows, dtype=float)[:, None]

    @cached_property
    def _squared_norm(self) -> float:
        X = self._numbers
        return float(np.linalg.norm(X.data if sparse.issparse(X) else X) ** 2)

    def _is_uncorrelated(self, train: PackedIndices) -> bool:
        """Tell whether some class has no covariance with any column on these rows."""
        y = np.asarray(self._data.y)
        if y.size != self._data.n_rows:
            return False
        if train not in self._uncorrelated:
            rows = train.positions()
            codes = encode(y)[1][rows]
            is_class = codes[:, None] == np.unique(codes)
            X, centred = self._numbers[rows], is_class - is_class.mean(axis=0)
            is_zero = abs(X.T @ centred) <= TOLERANCE * (abs(X).T @ abs(centred))
            self._uncorrelated[train] = bool(is_zero.all(axis=0).any())
        return self._uncorrelated[train]

    def _may_be_ill_conditioned(self, alpha: float | np.ndarray) -> bool:
        """Tell whether a penalty is so small that rounding may pass the tolerance."""
        # After a scaler, the squared norm is the number of values.
        squared_norm = max(self._squared_norm, np.prod(self._numbers.shape))
        return isinstance(alpha, Real) and EPS * squared_norm > TOLERANCE * alpha


def _as_numbers(column: np.ndarray) -> np.ndarray:
    with suppress(TypeError, ValueError):
        return np.nan_to_num(column.astype(float))
    return encode(np.array([str(value) for value in column], object))[1]


def _may_ignore_shifts(scoring: tuple) -> bool:
    """Tell whether a metric is the explained variance, or one of the user's."""
    found = [scorer_parts(scorer) for _, scorer, _ in scoring[0]]
    functions = [parts[0] for parts in found if parts is not None]
    return any(
        function is explained_variance_score or not is_from_sklearn(function)
        for function in functions
    )


def _ranks_fractions_with_counts(search: BaseEstimator) -> bool:
    """Tell whether ``one_standard_error`` orders a parameter that has both."""
    rule = getattr(search, "refit", None)
    if qualified_name(type(rule)) != "sknested.OneStandardError":
        return False
    for name, _ in vars(rule)["simpler"]:
        axes = [space.get(name) for space in parameter_spaces(search)]
        values = [value for axis in axes for value in listed_values(axis)]
        has_fraction = any(isinstance(v, float) and 0 < v <= 1 for v in values)
        if has_fraction and any(isinstance(v, Integral) for v in values):
            return True
    return False
