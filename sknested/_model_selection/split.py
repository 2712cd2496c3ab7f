"""Resolving a ``cv`` argument and drawing its splits, at either level."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import (
    BaseCrossValidator,
    GroupKFold,
    PredefinedSplit,
    StratifiedGroupKFold,
    check_cv,
)

from .._utils.data import Dataset, DataSubset
from .._utils.indexing import take_rows
from .._utils.introspection import is_from_sklearn
from .._utils.metadata_routing import requested_by, routing_is_on, select_params
from .._utils.typing import CVLike, IndexPairs, Params
from .group_kfold import RepeatedStratifiedGroupKFold
from .indices import PackedIndices, Split
from .limits import check_size, collect_splits, count_pairs
from .split_errors import explain_failure
from .walk_forward import WalkForwardSplit


@dataclass(frozen=True)
class CVLevel:
    """How one level of the nesting is split.

    Attributes
    ----------
    name : {"outer", "inner"}
        The level.

    argument : str
        The argument that the splits come from, for messages.

    data : Dataset
        The full data.

    is_kernel : bool
        Whether `X` is a precomputed kernel, which is sliced on both axes.

    splitter : splitter or None
        None if the splits were given as index pairs.

    fixed : list of Split or None
        Splits that name rows of the full data, and so are not drawn anew.

    is_from_number : bool
        Whether the user gave at most a number of folds, and left the splitter to us.
    """

    name: str
    argument: str
    data: Dataset
    is_kernel: bool
    splitter: BaseCrossValidator | None = None
    fixed: list[Split] | None = None
    is_from_number: bool = False

    def resolve(
        self, cv: CVLike, stratify: bool, serves_both_levels: bool = False
    ) -> "CVLevel":
        """Return this level with the splitter or the fixed splits of a ``cv``."""
        data = self.data
        if cv is None or isinstance(cv, Integral):
            n_splits = 5 if cv is None else cv
            if data.params.get("groups") is not None:
                cv = (StratifiedGroupKFold if stratify else GroupKFold)(n_splits)
            else:
                y = data.y if stratify else None
                cv = check_cv(n_splits, y, classifier=stratify)
            return replace(self, splitter=cv, is_from_number=True)
        if isinstance(cv, PredefinedSplit):
            if len(cv.test_fold) != data.n_rows:
                raise ValueError(
                    f"The PredefinedSplit in {self.argument} assigns "
                    f"{len(cv.test_fold)} rows, but X has {data.n_rows}. Give one "
                    "fold number per row."
                )
            return replace(self, splitter=cv, fixed=list(self._packed(cv.split())))
        if hasattr(cv, "split") or not isinstance(cv, Iterable):
            return replace(self, splitter=cv)
        expected = count_pairs(cv)
        if serves_both_levels:
            check_size(expected, expected * (expected + 1), 1)
        check_size(expected, 0, 1)
        fixed = collect_splits(
            self._packed(cv),
            lambda: expected,
            self.argument,
            data.n_rows,
            serves_both_levels,
        )
        return replace(self, fixed=fixed)

    def count(self, within: Split | None = None) -> int:
        """Return at most how many splits `draw` gives, or 0 if that is not known."""
        if self.fixed is not None:
            return len(self.fixed)
        return self._count(self._splitter_input(within))

    def checked(self, splits: list[Split], within: Split | None) -> list[Split]:
        """Return what `draw` gave, or raise if there is no split or an empty side."""
        for split in splits:
            if not split.has_both_sides:
                raise ValueError(
                    f"An {self.name} split from {self.argument} has {split.train.size} "
                    f"training and {split.test.size} test rows, but it needs both."
                )
        if splits:
            return splits
        if self.fixed and within is not None:
            raise ValueError(
                f"None of the {len(self.fixed)} inner split(s) given as indices has "
                "both training and test rows within an outer training set of "
                f"{within.train.size} rows. Pass an outer_cv whose training sets reach "
                "both sides of an inner split. Or pass these splits as outer_cv, and a "
                "splitter as cv: TimeSeriesSplit, if the rows are in time order."
            )
        remedy = " A generator can be read only once, so pass a list or a splitter."
        raise ValueError(
            f"No fits were performed: {self.argument} gave no {self.name} splits."
            + (remedy if self.splitter is None else "")
        )

    def draw(self, within: Split | None) -> list[Split]:
        """Split the training rows of an outer split, or all rows for None."""
        if self.fixed is None:
            subset = self._splitter_input(within)
            splits = self._iterate(subset, within)
            with warnings.catch_warnings():
                # The checks of the drawn splits tell the user both of these, once.
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                warnings.filterwarnings("ignore", "The least populated class")
                return collect_splits(
                    splits, lambda: self._count(subset), self.argument, self.data.n_rows
                )
        if within is None:
            return self.fixed
        return restrict_splits(self.fixed, within, self.data.n_rows)

    def draw_first(self, n_splits: int) -> list[Split]:
        """Return the first splits of all rows, and leave NumPy's random state alone."""
        if self.fixed is not None:
            return self.fixed[:n_splits]
        state = np.random.get_state()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return list(islice(self._iterate(self.data.whole(), None), n_splits))
        finally:
            np.random.set_state(state)

    def _splitter_input(self, within: Split | None) -> DataSubset:
        data = self.data
        if within is None:
            return data.whole()
        rows, kind = within.train.positions(), type(self.splitter)
        if is_from_sklearn(kind) or kind is WalkForwardSplit:
            # These read only the length of X, which is costly to copy.
            X = np.empty((len(rows), 0))
            return DataSubset(X, take_rows(data.y, rows), data.params_of(rows))
        return data.subset(rows, rows if self.is_kernel else None, deep=False)

    def _count(self, subset: DataSubset) -> int:
        # Not every splitter can count. If its input is at fault, `split` says so.
        with suppress(Exception):
            splitter = self._copy_of_splitter()
            groups = subset.params.get("groups")
            return int(splitter.get_n_splits(subset.X, subset.y, groups))
        return 0

    def _copy_of_splitter(self) -> BaseCrossValidator:
        """Return a copy, so that every outer fold starts from the same random state."""
        try:
            return copy.deepcopy(self.splitter)
        except TypeError as error:
            raise ValueError(
                f"The splitter in {self.argument} cannot be copied ({error}), but "
                "it has to split several sets of rows. Pass its splits as a list of "
                "index pairs."
            ) from error

    def _iterate(self, subset: DataSubset, within: Split | None) -> Iterator[Split]:
        splitter = self._copy_of_splitter()
        keywords = split_keywords(splitter, subset.params)
        rows = None if within is None else within.train.positions()
        n_rows = self.data.n_rows if rows is None else len(rows)

        def pairs() -> Iterator[tuple[ArrayLike, ArrayLike]]:
            try:
                yield from splitter.split(subset.X, subset.y, **keywords)
            except ValueError as error:
                raise explain_failure(
                    error, self, n_rows, subset.y, keywords.get("groups")
                ) from error

        return self._packed(pairs(), rows)

    def _packed(
        self,
        pairs: Iterable[tuple[ArrayLike, ArrayLike]],
        rows: np.ndarray | None = None,
    ) -> Iterator[Split]:
        """Pack each pair as it arrives. Its positions refer to `rows`, if given."""
        n_rows = self.data.n_rows if rows is None else len(rows)

        def pack(side: ArrayLike) -> PackedIndices:
            positions = self._as_positions(np.asarray(side), n_rows)
            return PackedIndices.of(positions if rows is None else rows[positions])

        return (Split(pack(train), pack(test)) for train, test in pairs)

    def _as_positions(self, side: np.ndarray, n_rows: int) -> np.ndarray:
        if side.dtype == bool and side.shape == (n_rows,):
            return np.flatnonzero(side)
        if side.size == 0:
            return np.empty(0, dtype=np.intp)
        if side.ndim != 1 or side.dtype.kind not in "iu":
            raise ValueError(
                f"The {self.name} splits must be pairs of integer row positions, but "
                f"one holds {side.dtype} values in the shape {side.shape}."
            )
        side = side.astype(np.intp, copy=False)
        lowest, highest = side.min(), side.max()
        if highest >= n_rows or lowest < -n_rows:
            rule = "Index pairs are positions in X, not labels of its index."
            if self.splitter is not None:
                rule = (
                    "A splitter must give positions in the data that it receives. "
                    "Pass splits of the full X as a list of index pairs."
                )
            raise ValueError(
                f"An {self.name} split names positions from {lowest} to {highest}, but "
                f"there are {n_rows} rows to split. {rule}"
            )
        return side % n_rows if lowest < 0 else side


def restrict_splits(splits: list[Split], within: Split, n_rows: int) -> list[Split]:
    """Keep only the training rows of `within`, and drop splits that lose a side."""
    is_kept = within.train.mask(n_rows)
    restricted = (split.restricted_to(is_kept) for split in splits)
    return [split for split in restricted if split.has_both_sides]


def as_index_pairs(splits: list[Split], within: Split | None = None) -> IndexPairs:
    """Unpack splits, as positions in the training rows of `within` if it is given."""
    pairs = [(split.train.positions(), split.test.positions()) for split in splits]
    if within is None:
        return pairs
    rows = within.train.positions()
    position = np.full(rows.max() + 1, -1)
    position[rows] = np.arange(len(rows))
    return [(position[train], position[test]) for train, test in pairs]


def needs_groups(cv: CVLike) -> bool:
    """Tell whether a splitter is one of those that fail without ``groups``."""
    kind = type(cv)
    is_known = is_from_sklearn(kind) or kind is RepeatedStratifiedGroupKFold
    return (is_known and "Group" in kind.__name__) or kind is WalkForwardSplit


def split_keywords(splitter: BaseCrossValidator, params: Params) -> Params:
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
