"""Which keys a release changes, and which it keeps.

Keys leave out our version and source, so that an upgrade keeps stored work. A release
that gives an estimator a new argument adds it to `_ADDED_ARGUMENTS`. One that corrects
a stored value adds a line to `Corrections.names`, whose test should be narrow, since
every result that it matches is computed again.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.metrics import explained_variance_score

from .._model_selection.indices import PackedIndices, Split
from .._model_selection.labels import encode
from .._scoring.score import EPS, TOLERANCE
from .._utils.data import Dataset
from .._utils.estimators import (
    is_estimator,
    last_step,
    listed_values,
    parameter_spaces,
    parts_of,
)
from .._utils.fixes.estimators import output_setting
from .._utils.fixes.scoring import ScorerParts, scorer_parts
from .._utils.indexing import is_frame
from .._utils.introspection import is_from_sklearn, module_of, qualified_name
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

# The parameters that weight classes, in scikit-learn, XGBoost and LightGBM.
_CLASS_WEIGHTS = re.compile(
    "class_weight$|scale_pos_weight|(is_)?unbalance|(pos|neg)_(bagging|sub)"
)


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
    """Tells which corrections concern a result of one search on some data."""

    def __init__(self, data: Dataset, search: BaseEstimator) -> None:
        self._data = data
        has_callbacks = any(name.endswith("callbacks") for name in data.params)
        self._tries_dart = has_callbacks and any(
            _is_same(value, "dart") for _, value in _settings(search)
        )
        # An entry is kept with its corrections, so that its ids are not used again.
        self._by_estimator: dict[tuple, tuple[Entry, dict[bytes, bool]]] = {}
        self._is_uncorrelated = cache(self._find_if_uncorrelated)
        self._swaps_classes = cache(self._find_if_classes_swap)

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
            # A metric read the columns of other classes than those of the test rows.
            b"swapped classes": any(
                "predict" not in parts.methods for parts in _metrics(entry.scoring)
            )
            and self._swaps_classes(entry.split),
        }
        known = id(entry.estimator), entry.kind, id(entry.scoring)
        if known not in self._by_estimator:
            self._by_estimator[known] = entry, self._on_any_split(entry)
        applies |= self._by_estimator[known][1]
        return [name for name, is_concerned in applies.items() if is_concerned]

    def _on_any_split(self, entry: Entry) -> dict[bytes, bool]:
        """Tell whether each correction applies that does not depend on the split."""
        settings = list(_settings(entry.estimator))
        given = {name for name, value in settings if not _is_off(value)}
        models = {type(value) for _, value in settings if is_estimator(value)}
        modules = {".".join(module_of(kind).split(".")[:2]) for kind in models}
        shared = {qualified_name(kind) for kind in models if entry.kind == b"shared"}
        return {
            # A dart candidate switched the stopping callback off for the others.
            b"callbacks after dart": self._tries_dart and "lightgbm.sklearn" in modules,
            # The rows of `validation` lacked the model's class weights.
            b"weighted validation": "validation" in given
            and any(map(_CLASS_WEIGHTS.match, given)),
            # A search within the estimator scored unlabelled rows.
            b"unlabelled rows": entry.kind == b"fold"
            and "sklearn.semi_supervised" in modules,
            # They were converted otherwise than the model's own validation does.
            b"float32 frames": entry.kind == b"shared"
            and any(map(_is_iterative_linear_model, models))
            and self._gives_float32_frames(settings),
            # The first candidate's loss chose the response method for all.
            b"SGD response method": "sklearn.SGDClassifier" in shared
            and any(
                parts.methods[0] == "predict_proba" and len(parts.methods) > 1
                for parts in _metrics(entry.scoring)
            ),
            # A sliced booster lost its categories.
            b"XGBoost categories": "enable_categorical" in given
            and not shared.isdisjoint(
                ("xgboost.XGBClassifier", "xgboost.XGBRegressor")
            ),
        }

    def _gives_float32_frames(self, settings: list[tuple[str, object]]) -> bool:
        """Tell whether float32 may reach a model as polars, sparse or categories."""
        outputs = [get_config()["transform_output"]]
        outputs += [output_setting(v) for _, v in settings if is_estimator(v)]
        plain = set() if "polars" in outputs else {"float32"}
        return bool(self._float32_types - plain)

    @cached_property
    def _float32_types(self) -> set[str]:
        """The names of the types in `X` that hold float32, also as categories."""
        X: Any = self._data.X
        dtypes = set(X.dtypes) if is_frame(X) else [getattr(X, "dtype", None)]
        names = {
            f"{dtype}{getattr(getattr(dtype, 'categories', None), 'dtype', '')}"
            for dtype in dtypes
        }
        return {name for name in names if "float32" in name.lower()}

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

    @cached_property
    def _codes(self) -> np.ndarray | None:
        """Each row's index of its target, if `y` is one column."""
        y = np.asarray(self._data.y)
        return encode(y)[1] if y.size == self._data.n_rows else None

    def _find_if_uncorrelated(self, train: PackedIndices) -> bool:
        """Tell whether some class has no covariance with any column on these rows."""
        if self._codes is None:
            return False
        rows = train.positions()
        is_class = self._codes[rows, None] == np.unique(self._codes[rows])
        X, centred = self._numbers[rows], is_class - is_class.mean(axis=0)
        is_zero = abs(X.T @ centred) <= TOLERANCE * (abs(X).T @ abs(centred))
        return bool(is_zero.all(axis=0).any())

    def _find_if_classes_swap(self, split: Split) -> bool:
        """Tell whether both sides of a split have as many targets, but other ones."""
        if self._codes is None:
            return False
        train, test = (np.unique(self._codes[rows.positions()]) for rows in split)
        return len(train) == len(test) and (train != test).any()

    def _may_be_ill_conditioned(self, alpha: float | np.ndarray) -> bool:
        """Tell whether a penalty is so small that rounding may pass the tolerance."""
        # After a scaler, the squared norm is the number of values.
        squared_norm = max(self._squared_norm, np.prod(self._numbers.shape))
        return isinstance(alpha, Real) and EPS * squared_norm > TOLERANCE * alpha


def _as_numbers(column: np.ndarray) -> np.ndarray:
    with suppress(TypeError, ValueError):
        return np.nan_to_num(column.astype(float))
    return encode(np.array([str(value) for value in column], object))[1]


def _settings(estimator: BaseEstimator) -> Iterator[tuple[str, object]]:
    """Yield an estimator, and the name and value of all that it holds or searches."""
    for name, value in parts_of(estimator).items():
        yield name.rpartition("__")[2], value
        for space in parameter_spaces(value) if is_estimator(value) else ():
            for searched, axis in space.items():
                # A range stands for its values, as a distribution does.
                listed = () if isinstance(axis, range) else listed_values(axis)
                for option in listed if len(listed) else [axis]:
                    yield searched.rpartition("__")[2], option
                    yield from _settings(option) if is_estimator(option) else ()


def _is_off(value: object) -> bool:
    """Tell whether a setting is None, False or a weight of 1."""
    is_one = isinstance(value, Real) and value is not True and value == 1
    return value is None or value is False or is_one


def _is_iterative_linear_model(kind: type) -> bool:
    is_linear = module_of(kind).startswith("sklearn.linear_model")
    return is_linear and not kind.__name__.startswith("Ridge")


def _metrics(scoring: tuple) -> list[ScorerParts]:
    """Return the parts of the scorers that are functions of predictions."""
    return [parts for _, scorer, _ in scoring[0] if (parts := scorer_parts(scorer))]


def _may_ignore_shifts(scoring: tuple) -> bool:
    """Tell whether a metric is the explained variance, or one of the user's."""
    return any(
        function is explained_variance_score or not is_from_sklearn(function)
        for function, *_ in _metrics(scoring)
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
