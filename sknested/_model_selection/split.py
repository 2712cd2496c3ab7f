"""Resolving a ``cv`` argument and drawing its splits, at either level."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    PredefinedSplit,
    StratifiedGroupKFold,
    check_cv,
)
from sklearn.utils.multiclass import type_of_target

from .._utils.data import Dataset
from .._utils.indexing import take_rows
from .._utils.introspection import is_from_sklearn
from .._utils.metadata_routing import requested_by, routing_is_on, select_params
from .indices import PackedIndices, Split

IndexPairs = list[tuple[np.ndarray, np.ndarray]]


def has_class_labels(y: Any) -> bool:
    """Tell whether `y` is one column of class labels."""
    if y is None:
        return False
    with warnings.catch_warnings():
        # Whether `y` is fit for the estimator is for the estimator to say.
        warnings.simplefilter("ignore")
        try:
            return type_of_target(y, input_name="y") in ("binary", "multiclass")
        except (ValueError, TypeError):
            return False


@dataclass(frozen=True)
class CVLevel:
    """How one level of the nesting is split.

    `cv` is a splitter, or index pairs that refer to rows of the full data.
    """

    name: str
    argument: str
    cv: Any

    @classmethod
    def resolve(
        cls, name: str, argument: str, cv: Any, data: Dataset, stratify: bool
    ) -> "CVLevel":
        """Turn a ``cv`` argument into a splitter or index pairs."""
        if cv is None or isinstance(cv, Integral):
            n_splits = 5 if cv is None else cv
            if data.params.get("groups") is None:
                cv = check_cv(
                    n_splits, data.y if stratify else None, classifier=stratify
                )
            else:
                cv = (StratifiedGroupKFold if stratify else GroupKFold)(n_splits)
        elif isinstance(cv, PredefinedSplit):
            if len(cv.test_fold) != data.n_rows:
                raise ValueError(
                    f"The PredefinedSplit in {argument} assigns {len(cv.test_fold)} "
                    f"rows, but X has {data.n_rows}. Give one fold number per row."
                )
            cv = _as_positions(cv.split(), data.n_rows, name)
        elif not hasattr(cv, "split"):
            cv = _as_positions(cv, data.n_rows, name)
        return cls(name, argument, cv)

    @property
    def is_fixed(self) -> bool:
        """Whether the splits are given as indices, not drawn."""
        return isinstance(self.cv, list)

    def draw(self, data: Dataset, rows: np.ndarray | None, kernel: bool) -> list[Split]:
        """Split some rows (None for all) into sets of rows of the full data."""
        if self.is_fixed:
            pairs = self.cv if rows is None else self.restricted_to(rows, data.n_rows)
        else:
            pairs = self._ask_splitter(data, rows, kernel)
        splits = []
        for train, test in pairs:
            if not (len(train) and len(test)):
                raise ValueError(
                    f"An {self.name} split has {len(train)} training and {len(test)} "
                    f"test rows. Use fewer folds in {self.argument}, so that no side "
                    "is empty."
                )
            if rows is not None:
                train, test = rows[train], rows[test]
            splits.append(Split(PackedIndices.of(train), PackedIndices.of(test)))
        if not splits:
            raise ValueError(
                f"No fits were performed: {self.argument} gave no {self.name} splits. "
                "A generator can be read only once, so pass a list or a splitter."
            )
        return splits

    def restricted_to(self, rows: np.ndarray, n_rows: int) -> IndexPairs:
        """Keep the fixed splits' rows that are among `rows`, as positions in it."""
        position = np.full(n_rows, -1)
        position[rows] = np.arange(len(rows))
        kept = []
        for pair in self.cv:
            train, test = (position[side][position[side] >= 0] for side in pair)
            if len(train) and len(test):
                kept.append((train, test))
        if not kept:
            raise ValueError(
                f"None of the {len(self.cv)} inner split(s) given as indices has "
                "both training and test rows within an outer training set of "
                f"{len(rows)} rows. Pass an outer_cv that differs from cv, such as "
                "outer_cv=KFold(5, shuffle=True, random_state=0)."
            )
        return kept

    def _ask_splitter(
        self, data: Dataset, rows: np.ndarray | None, kernel: bool
    ) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        # A copy, so that every outer fold starts from the same random state.
        try:
            splitter = copy.deepcopy(self.cv)
        except TypeError as error:
            raise ValueError(
                f"The splitter in {self.argument} cannot be copied ({error}), but "
                "it has to split several sets of rows. Pass its splits as a list, or "
                "a splitter that holds no generator."
            ) from error
        if rows is None:
            X, y, params = data.whole()
        elif is_from_sklearn(type(splitter)):
            # These read only the length of X, which is costly to copy.
            X = np.empty((len(rows), 0))
            y, params = take_rows(data.y, rows), data.params_of(rows)
        else:
            X, y, params = data.subset(rows, rows if kernel else None, deep=False)
        n_rows = data.n_rows if rows is None else len(rows)
        keywords = split_keywords(splitter, params)
        with warnings.catch_warnings():
            # The checks of the drawn splits tell the user both of these, once.
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            warnings.filterwarnings("ignore", "The least populated class")
            pairs = self._explained(splitter.split, X, y, keywords, n_rows)
            return _as_positions(pairs, n_rows, self.name)

    def _explained(
        self, split: Callable, X: Any, y: Any, keywords: dict, n_rows: int
    ) -> Iterable:
        try:
            yield from split(X, y, **keywords)
        except ValueError as error:
            facts = f"n_samples={n_rows}"
            if keywords.get("groups") is not None:
                facts += f", {len(set(np.ravel(keywords['groups']).tolist()))} groups"
            if has_class_labels(y) and n_rows:
                counts = np.unique(np.asarray(y), return_counts=True)[1]
                facts += f", {counts.min()} to {counts.max()} rows per class"
            remedy = f"Use fewer folds in {self.argument}, or more data."
            if "groups" in str(error) and keywords.get("groups") is None:
                remedy = "Pass groups= to fit."
            elif self.name == "inner":
                remedy = (
                    f"Use fewer folds in {self.argument}, or more folds in outer_cv, "
                    "which leaves more rows to split."
                )
            raise ValueError(
                f"Cannot make the {self.name} splits with {self.cv!r} ({facts}): "
                f"{str(error).rstrip('.')}. {remedy}"
            ) from error


def split_keywords(splitter: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Return the metadata for ``splitter.split``; ``groups`` needs no request."""
    keywords = {}
    if routing_is_on():
        keywords = select_params(requested_by(splitter, "split", params), params)
    if "groups" not in keywords and takes_keyword(splitter.split, "groups"):
        keywords["groups"] = params.get("groups")
    return keywords


def takes_keyword(function: Callable, keyword: str) -> bool:
    """Tell whether a function can be called with a keyword."""
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )


def _as_positions(pairs: Iterable, n_rows: int, level: str) -> IndexPairs:
    def convert(side: Any) -> np.ndarray:
        side = np.asarray(side)
        if side.dtype == bool and side.shape == (n_rows,):
            return np.flatnonzero(side)
        if side.size == 0:
            return np.empty(0, dtype=np.intp)
        if side.ndim != 1 or side.dtype.kind not in "iu":
            raise ValueError(
                f"The {level} splits must be pairs of integer row positions, but "
                f"one holds {side.dtype} values in the shape {side.shape}."
            )
        lowest, highest = side.min(), side.max()
        if highest >= n_rows or lowest < -n_rows:
            raise ValueError(
                f"An {level} split names positions from {lowest} to {highest}, but "
                f"there are {n_rows} rows to split. A splitter must give positions "
                "in the data it receives; pass fixed splits as a list of index pairs."
            )
        return side % n_rows if lowest < 0 else side

    return [(convert(train), convert(test)) for train, test in pairs]
