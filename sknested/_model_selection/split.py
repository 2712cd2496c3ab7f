"""One level of the nesting: its ``cv`` argument, and the splits that it gives."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import cached_property, partial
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

from .._exceptions import warn_of_leak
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
from .._utils.warning_log import WarningLog
from .group_kfold import RepeatedStratifiedGroupKFold
from .indices import PackedIndices, Split, restrict_splits
from .time_order import find_time_order, may_follow_time, order_of_test_sets
from .walk_forward import WalkForwardSplit

# A generator may never end, so no more splits are read from it.
MAX_UNCOUNTED_SPLITS = 10_000
# What a user's splitter may raise on data, or for a method, that it was not made for.
_SPLITTER_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    NotImplementedError,
)

# Gets a function that draws splits, what identifies the splitter, and the outer split
# that it draws within. Returns the splits that an earlier run drew, or else new ones.
RememberSplits = Callable[
    [Callable[[], list[Split]], tuple[str, CVLike], Split | None], list[Split]
]


@dataclass(frozen=True, eq=False)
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

    log : WarningLog
        What decides on a leak.

    is_kernel : bool
        Whether `X` is a precomputed kernel, which is sliced on both axes.

    unlabelled : ndarray of bool or None
        The rows to take out of every test set.

    remember : callable or None
        How a checkpoint repeats unseeded splits.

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
    log: WarningLog
    is_kernel: bool
    unlabelled: np.ndarray | None
    remember: RememberSplits | None
    splitter: BaseCrossValidator | None = None
    fixed: list[Split] | None = None
    is_from_number: bool = False

    def resolve(self, cv: CVLike, stratify: bool) -> "CVLevel":
        """Return this level with the splitter or the fixed splits of a ``cv``."""
        data = self.data
        if cv is None or isinstance(cv, Integral):
            n_splits = 5 if cv is None else cv
            if data.groups is not None:
                cv = (StratifiedGroupKFold if stratify else GroupKFold)(n_splits)
            else:
                cv = check_cv(n_splits, data.y, classifier=stratify)
            return replace(self, splitter=cv, is_from_number=True)
        rows = np.arange(data.n_rows)
        if isinstance(cv, PredefinedSplit):
            if len(cv.test_fold) != data.n_rows:
                raise ValueError(
                    f"The PredefinedSplit in {self.argument} assigns "
                    f"{len(cv.test_fold)} rows, but X has {data.n_rows}. Give one "
                    "fold number per row."
                )
            return replace(self, splitter=cv, fixed=list(_packed(cv.split(), rows)))
        if hasattr(cv, "split") or not isinstance(cv, Iterable):
            return replace(self, splitter=cv)
        n_pairs = len(cv) if isinstance(cv, Sized) else 0
        return replace(self, fixed=self._listed(_packed(cv, rows), n_pairs))

    def sampled(self, n_splits: int) -> "CVLevel":
        """Return this level with only its first splits, or none if they fail.

        This leaves no trace: no warning, and no draw from NumPy's global generator.
        """
        state = np.random.get_state()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                first = list(islice(self._iterate(None), n_splits))
        except _SPLITTER_ERRORS:
            first = []
        np.random.set_state(state)
        fixed = [split for split in first if split.has_both_sides]
        return replace(self, fixed=fixed, unlabelled=None)

    @cached_property
    def n_splits(self) -> int:
        """The number of splits of all rows, or 0 if the splitter cannot tell."""
        if self.fixed is not None:
            return len(self.fixed)
        data = self.data
        try:
            splitter = self._copy_of_splitter()
            return int(splitter.get_n_splits(data.X, data.y, data.groups))
        except _SPLITTER_ERRORS:
            # Not every splitter can count. If its input is at fault, `split` says so.
            return 0

    @cached_property
    def splits(self) -> list[Split]:
        """The splits of all rows, which are drawn when they are first read."""
        return self.draw_checked(None)

    @cached_property
    def ranks(self) -> np.ndarray | None:
        """Each row's rank in time, if `splits` are time-ordered."""
        if not may_follow_time(self.splitter):
            return None
        ranks = find_time_order(self.splits, self.splitter, self.data)
        n_rows = self.data.n_rows
        if ranks is None and order_of_test_sets(self.splits, n_rows) is not None:
            raise ValueError(
                f"The splits of {self.argument} move forward as in time, but follow "
                "neither the order of the rows nor that of groups, so the times of the "
                "rows are not known. Pass each row's time as groups, or sort the rows "
                "by time."
            )
        return ranks

    def report_leak(self, message: str) -> None:
        """Apply ``on_leak`` to a leak of the outer level, and warn of any other."""
        if self.name == "outer":
            self.log.leak(message)
        else:
            warn_of_leak(message)

    def draw(self, within: Split | None) -> list[Split]:
        """Split the training rows of an outer split, or all rows for None."""
        if self.fixed is not None and within is not None:
            splits = restrict_splits(self.fixed, within, self.data.n_rows)
        elif self.fixed is not None:
            splits = self.fixed
        elif self.remember is None:
            splits = self._run_splitter(within)
        else:
            anew = partial(self._run_splitter, within)
            splits = self.remember(anew, (self.name, self.splitter), within)
        if self.unlabelled is None or not splits:
            return splits
        return _with_labelled_tests(splits, self.unlabelled, self.name)

    def draw_checked(self, within: Split | None) -> list[Split]:
        """Call `draw`, and raise if there is no split or an empty side."""
        splits = self.draw(within)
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
        raise ValueError(
            f"No fits were performed: {self.argument} gave no {self.name} splits. A "
            "generator can be read only once, so if it is or holds one, pass a list."
        )

    def _run_splitter(self, within: Split | None) -> list[Split]:
        with warnings.catch_warnings():
            # The checks of the drawn splits tell the user both of these, once.
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            warnings.filterwarnings("ignore", "The least populated class")
            return self._listed(self._iterate(within), self.n_splits)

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
        """Yield the splitter's splits of an outer training set, or of all rows."""
        data, splitter = self.data, self._copy_of_splitter()
        rows = np.arange(data.n_rows) if within is None else within.train.positions()
        X, y, params = data.whole() if within is None else self._splitter_input(rows)
        keywords = _split_keywords(splitter, params)
        try:
            yield from _packed(splitter.split(X, y, **keywords), rows)
        except (ValueError, TypeError) as error:
            part = "all rows" if within is None else "an outer training set"
            raise ValueError(
                f"Cannot make the {self.name} splits of {part} (n_samples="
                f"{len(rows)}) with {self.splitter!r} in {self.argument}: {error}"
            ) from error

    def _splitter_input(self, rows: np.ndarray) -> DataSubset:
        data, kind = self.data, type(self.splitter)
        if is_from_sklearn(kind) or kind is WalkForwardSplit:
            # These read only the length of X, which is costly to copy.
            X = np.empty((len(rows), 0))
            return DataSubset(X, take_rows(data.y, rows), data.params_of(rows))
        return data.subset(rows, rows if self.is_kernel else None, deep=False)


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


def _packed(
    pairs: Iterable[tuple[ArrayLike, ArrayLike]], rows: np.ndarray
) -> Iterator[Split]:
    """Pack each pair as it arrives. Its positions or masks select from `rows`."""
    for train, test in pairs:
        try:
            split = Split(_select(rows, train), _select(rows, test))
        except IndexError as error:
            raise ValueError(
                "A split must be a pair of integer row positions, and there are "
                f"{len(rows)} rows to split: {error}. Index pairs are positions in X, "
                "not labels of its index. A splitter must give positions in the data "
                "that it receives, so pass splits of the full X as a list."
            ) from error
        yield split


def _select(rows: np.ndarray, side: ArrayLike) -> PackedIndices:
    key = np.asarray(side)
    if key.size and key.ndim != 1:
        raise IndexError(f"one side has the shape {key.shape}")
    return PackedIndices.of(rows[key] if key.size else rows[:0])


def _with_labelled_tests(
    splits: list[Split], unlabelled: np.ndarray, level: str
) -> list[Split]:
    """Take rows out of the test sets, and drop the splits that then test nothing."""
    kept = [Split(train, test.restricted_to(~unlabelled)) for train, test in splits]
    if not any(split.test.size for split in kept):
        raise ValueError(
            f"The {level} test sets hold only unlabelled rows (y is -1), so there is "
            "nothing to score. Use splits that test labelled rows."
        )
    return [split for split in kept if split.test.size]
