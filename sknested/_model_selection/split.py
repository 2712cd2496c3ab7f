"""Resolving a ``cv`` argument and drawing its splits, at either level."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import cached_property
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
from .._utils.metadata_routing import (
    requested_by,
    routing_is_on,
    select_params,
    takes_keyword,
)
from .._utils.typing import CVLike, Params
from .group_kfold import RepeatedStratifiedGroupKFold
from .indices import PackedIndices, Split, restrict_splits
from .walk_forward import WalkForwardSplit

# A generator may never end, so no more splits are read from it.
MAX_UNCOUNTED_SPLITS = 10_000
# What a user's splitter may raise on data, or for a method, that it was not made for.
SPLITTER_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    NotImplementedError,
)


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

    def resolve(self, cv: CVLike, stratify: bool) -> "CVLevel":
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
        n_pairs = len(cv) if isinstance(cv, Sized) else 0
        return replace(self, fixed=self._listed(self._packed(cv), n_pairs))

    @cached_property
    def n_splits(self) -> int:
        """The number of splits of all rows, or 0 if the splitter cannot tell."""
        if self.fixed is not None:
            return len(self.fixed)
        X, y, params = self.data.whole()
        try:
            splitter = self._copy_of_splitter()
            return int(splitter.get_n_splits(X, y, params.get("groups")))
        except SPLITTER_ERRORS:
            # Not every splitter can count. If its input is at fault, `split` says so.
            return 0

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
            with warnings.catch_warnings():
                # The checks of the drawn splits tell the user both of these, once.
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                warnings.filterwarnings("ignore", "The least populated class")
                return self._listed(self._iterate(within), self.n_splits)
        if within is None:
            return self.fixed
        return restrict_splits(self.fixed, within, self.data.n_rows)

    def draw_first(self, n_splits: int) -> list[Split]:
        """Return the first splits of all rows, and leave NumPy's random state alone."""
        state = np.random.get_state()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return list(islice(self._iterate(None), n_splits))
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

    def _listed(self, splits: Iterator[Split], n_announced: int) -> list[Split]:
        """List the splits, or raise if they are very many and were not announced."""
        limit = max(n_announced, MAX_UNCOUNTED_SPLITS)
        listed = list(islice(splits, limit + 1))
        if len(listed) > limit:
            raise ValueError(
                f"{self.argument} has given over {limit:,} splits and may never end. "
                "If they do end, pass a list, or a splitter whose get_n_splits counts "
                "them."
            )
        return listed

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

    def _iterate(self, within: Split | None) -> Iterator[Split]:
        splitter, subset = self._copy_of_splitter(), self._splitter_input(within)
        keywords = _split_keywords(splitter, subset.params)
        rows = None if within is None else within.train.positions()
        n_rows = self.data.n_rows if rows is None else len(rows)

        def pairs() -> Iterator[tuple[ArrayLike, ArrayLike]]:
            try:
                yield from splitter.split(subset.X, subset.y, **keywords)
            except (ValueError, TypeError) as error:
                part = "all rows" if within is None else "an outer training set"
                raise ValueError(
                    f"Cannot make the {self.name} splits of {part} (n_samples="
                    f"{n_rows}) with {self.splitter!r} in {self.argument}: {error}"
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


def needs_groups(cv: CVLike) -> bool:
    """Tell whether a splitter is one of those that fail without ``groups``."""
    kind = type(cv)
    is_known = is_from_sklearn(kind) or kind is RepeatedStratifiedGroupKFold
    return (is_known and "Group" in kind.__name__) or kind is WalkForwardSplit


def _split_keywords(splitter: BaseCrossValidator, params: Params) -> Params:
    """Return the metadata for ``splitter.split``; ``groups`` needs no request."""
    keywords = {}
    if routing_is_on():
        keywords = select_params(requested_by(splitter, "split", params), params)
    if "groups" not in keywords and takes_keyword(splitter.split, "groups"):
        keywords["groups"] = params.get("groups")
    return keywords
