"""Drawing the outer splits, and the inner splits within each."""

import copy
import math
from collections.abc import Callable, Sized
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .._utils.estimators import parameter_spaces
from .._utils.fixes.search import is_halving
from .._utils.typing import CVLike
from .indices import PackedIndices, Split, find_repeats, restrict_splits
from .split import CVLevel
from .time_order import TimeOrder, first_backward_split

MAX_SPLITS = 10**7
MAX_SCORES = 10**8

# Gets a function that draws splits, what identifies the splitter, and the outer split
# that it draws within. Returns the splits that an earlier run drew, or else new ones.
RememberSplits = Callable[
    [Callable[[], list[Split]], tuple[str, CVLike], Split | None], list[Split]
]


class SplitDrawer:
    """Draws the splits of a nested design, of which either level may be absent.

    Parameters
    ----------
    unlabelled : ndarray of bool or None
        The rows to take out of every test set.

    remember : callable or None
        How a checkpoint repeats unseeded splits.

    Attributes
    ----------
    outer : list of Split
        The outer splits.

    inner : list of list of Split
        The inner splits of each outer split, and then those of all rows.

    outer_order, inner_order : TimeOrder or None
        Set for a level whose splits are time-ordered.
    """

    def __init__(
        self, unlabelled: np.ndarray | None, remember: RememberSplits | None
    ) -> None:
        self._unlabelled, self._remember = unlabelled, remember
        self.outer: list[Split] = []
        self.inner: list[list[Split]] = []
        self.outer_order: TimeOrder | None = None
        self.inner_order: TimeOrder | None = None
        # The outer splits, or None for all rows, whose inner splits are not those
        # that the search's splitter would draw.
        self._custom: set[Split | None] = set()

    def draw_outer(self, level: CVLevel) -> None:
        """Draw the outer splits."""
        self.outer = level.checked(self._draw(level, None), None)
        self.outer_order = TimeOrder.of(level, self.outer)

    def draw_inner(self, level: CVLevel) -> None:
        """Run the inner splitter on each outer training set, and then on all rows."""
        # All rows come last, so that a seeded global generator gives the same splits
        # as in a loop over the outer folds.
        failures: dict[int, ValueError] = {}
        for fold_idx, fold in enumerate(self.outer):
            try:
                splits = level.checked(self._draw(level, fold), fold)
            except ValueError as error:
                splits, failures[fold_idx] = [], error
            self.inner.append(splits)
        self.inner.append(level.checked(self._draw(level, None), None))
        self.inner_order = order = TimeOrder.of(level, self.inner[-1])
        # Only in a time-ordered design are some training sets bound to be short.
        if failures and (
            order is None or first_backward_split(self.outer, order.ranks) is not None
        ):
            raise next(iter(failures.values()))
        for fold_idx in failures:
            fold = self.outer[fold_idx]
            self.inner[fold_idx] = self._draw_as_many_as_fit(level, fold)
            self._custom.add(fold)
        if level.fixed is not None:
            self._custom.update([*self.outer, None])

    def share_outer(self, level: CVLevel, option: str) -> None:
        """Tune each outer fold on the other folds of its repeat, in their order.

        `option` names the argument that asked for this, for messages. Time-ordered
        splits count as one repeat, since each is tuned on the earlier ones.
        """
        n_rows, repeats = level.data.n_rows, [self.outer]
        self.inner_order = self.outer_order
        if self.outer_order is None:
            repeats = _repeats_of_folds(self.outer, n_rows, option)
        if (n_folds := min(map(len, repeats))) < 3:
            raise ValueError(
                f"{option}=True needs at least three folds, but cv gives {n_folds}: "
                "one to test the search, and the others to train and to test its "
                f"candidates. Use more folds, or {option}=False."
            )
        for repeat in repeats:
            self.inner += [restrict_splits(repeat, fold, n_rows) for fold in repeat]
        if self.outer_order is None and not all(self.inner):
            raise ValueError(
                f"{option}=True tunes each fold of cv on the other folds, but outer "
                f"split {self.inner.index([])} does not train on them. Use a K-fold "
                f"splitter, or {option}=False."
            )
        self.inner.append(self.outer)
        self._custom.update(self.outer)
        has_no_seed = getattr(level.splitter, "random_state", 0) is None
        is_unseeded = has_no_seed and getattr(level.splitter, "shuffle", True)
        if level.fixed is not None or is_unseeded:
            self._custom.add(None)

    def leave_out_untuned_folds(self) -> str | None:
        """Drop time-ordered folds that have no inner split, and return a note."""
        if self.inner_order is None or not self.outer:
            return None
        *by_fold, of_all_rows = self.inner
        if not any(by_fold):
            raise ValueError(
                "Too little history: no outer training set has room for an inner split "
                f"of cv. The largest has {max(s.train.size for s in self.outer)} rows. "
                "Pass these splits as outer_cv, and a time-ordered splitter with "
                "shorter test sets or a shorter gap as cv."
            )
        note = _describe_short_history(self.outer, by_fold, len(of_all_rows))
        self.outer = [fold for fold, own in zip(self.outer, by_fold) if own]
        self.inner = [own for own in self.inner if own]
        return note

    def not_redrawable(self) -> frozenset[int]:
        """Return the indices of the inner splits that a search must get as pairs."""
        searched = enumerate([*self.outer, None])
        return frozenset(idx for idx, fold in searched if fold in self._custom)

    def _draw(self, level: CVLevel, within: Split | None) -> list[Split]:
        anew = partial(level.draw, within)
        if self._remember is None or level.fixed is not None:
            splits = anew()
        else:
            splits = self._remember(anew, (level.name, level.splitter), within)
        if self._unlabelled is None or not splits:
            return splits
        return _with_labelled_tests(splits, self._unlabelled, level.name)

    def _draw_as_many_as_fit(self, level: CVLevel, within: Split) -> list[Split]:
        """Return the most splits that a level can make of a short history, if any."""
        attempts = [level]
        n_splits = getattr(level.splitter, "n_splits", None)
        if isinstance(n_splits, Integral):
            for fewer in range(int(n_splits) - 1, 0, -1):
                splitter = copy.copy(level.splitter)
                # Not through the constructor, since TimeSeriesSplit's refuses 1.
                vars(splitter)["n_splits"] = fewer
                attempts.append(replace(level, splitter=splitter))
        for attempt in attempts:
            with suppress(ValueError):
                drawn = self._draw(attempt, within)
                if splits := [split for split in drawn if split.has_both_sides]:
                    return splits
        return []


def _with_labelled_tests(
    splits: list[Split], unlabelled: np.ndarray, level: str
) -> list[Split]:
    """Take rows out of the test sets, and drop the splits that then test nothing."""
    kept = []
    for train, test in splits:
        rows = test.positions()
        if not unlabelled[rows].all():
            kept.append(Split(train, PackedIndices.of(rows[~unlabelled[rows]])))
    if not kept:
        raise ValueError(
            f"The {level} test sets hold only unlabelled rows (y is -1), so there is "
            "nothing to score. Use splits that test labelled rows."
        )
    return kept


def _repeats_of_folds(
    splits: list[Split], n_rows: int, option: str
) -> list[list[Split]]:
    """Divide splits into repeats, or raise unless all repeats test the same rows."""
    found = find_repeats((split.test.positions() for split in splits), n_rows)
    repeats = [[splits[idx] for idx in repeat] for repeat in found]
    tested = {
        PackedIndices.of(np.sort(np.concatenate([s.test.positions() for s in repeat])))
        for repeat in repeats
    }
    if len(tested) > 1:
        raise ValueError(
            f"{option}=True needs splits that form folds, so that each repeat tests "
            "the same rows once, but the test sets of cv overlap. Use a K-fold "
            f"splitter, which may be repeated, or {option}=False."
        )
    return repeats


def _describe_short_history(
    outer: list[Split], inner: list[list[Split]], n_expected: int
) -> str | None:
    """Return a note on the outer folds that have fewer inner splits, or none."""
    n_empty = sum(not splits for splits in inner)
    fewer = [len(splits) for splits in inner if 0 < len(splits) < n_expected]
    sentences = []
    if n_empty:
        n_rows = sum(fold.test.size for fold, own in zip(outer, inner) if not own)
        sentences.append(
            f"{n_empty} of {len(outer)} outer folds "
            f"{'was' if n_empty == 1 else 'were'} left out, with {n_rows} test rows: "
            "there was too little history for an inner split."
        )
    if fewer:
        least, most = min(fewer), max(fewer)
        count = least if least == most else f"{least} to {most}"
        sentences.append(
            f"{len(fewer)} of {len(outer)} outer folds had history for fewer inner "
            f"splits: {count} instead of {n_expected}."
        )
    return " ".join(sentences) or None


def check_size(
    search: BaseEstimator, outer: CVLevel | None, inner: CVLevel | None, shared: bool
) -> None:
    """Raise if the splits, or the scores of the candidates on them, are too many.

    Each outer training set is taken to have as many splits as all rows, or if the
    folds are `shared`, as one repeat.
    """
    n_outer, n_inner = (level.n_splits if level else 0 for level in (outer, inner))
    n_repeats = getattr(inner.splitter, "n_repeats", 1) if inner and shared else 1
    n_inner += n_outer * n_inner // n_repeats
    n_candidates = _count_candidates(search)
    n_splits, n_scores = n_outer + n_inner, n_inner * n_candidates
    if n_splits > MAX_SPLITS or n_scores > MAX_SCORES:
        raise ValueError(
            f"This needs {_format(n_splits)} splits ({_format(n_outer)} outer) and "
            f"{_format(n_scores)} inner scores of {_format(n_candidates)} candidates. "
            f"The limits are {MAX_SPLITS:,} splits and {MAX_SCORES:,} scores. Use "
            "fewer candidates, or a splitter that makes fewer splits. cv serves both "
            "levels unless outer_cv is given."
        )


def _count_candidates(search: BaseEstimator) -> int:
    """Count the candidates of a scikit-learn search's first round; 1 for any other."""
    is_plain = isinstance(search, GridSearchCV | RandomizedSearchCV)
    if not (is_plain or is_halving(search)):
        return 1
    n_sampled = getattr(search, "n_iter", getattr(search, "n_candidates", None))
    if n_sampled == "exhaust" and isinstance(search.max_resources, Integral):
        least = search.min_resources
        n_sampled = search.max_resources // (
            least if isinstance(least, Integral) else 1
        )
    axes = [list(space.values()) for space in parameter_spaces(search)]
    counts = [int(n_sampled)] if isinstance(n_sampled, Integral) else []
    if n_sampled != "exhaust" and all(isinstance(v, Sized) for a in axes for v in a):
        counts.append(sum(math.prod(map(_length, values)) for values in axes))
    return min(counts, default=1)


def _length(values: Sized) -> int:
    if isinstance(values, range):  # len fails beyond 2**63
        return max(-((values.start - values.stop) // values.step), 0)
    # An array without dimensions has no length. The search itself refuses it.
    return len(values) if getattr(values, "ndim", 1) else 1


def _format(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"{Decimal(count):.1e}"
