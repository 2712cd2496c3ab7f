"""The inner splits of each outer training set, and a limit on how many there are."""

import math
from collections.abc import Sized
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .._utils.estimators import parameter_spaces, shallow_copy_with
from .._utils.fixes.search import is_halving
from .indices import PackedIndices, Split, find_repeats, restrict_splits
from .split import CVLevel
from .time_order import first_backward_split

MAX_SPLITS = 10**7
MAX_SCORES = 10**8

# The inner splits of each outer split. Then those outer splits, with None for all rows,
# whose inner splits are not those that the search's splitter would draw.
InnerSplits = tuple[list[list[Split]], set[Split | None]]


def draw_inner(level: CVLevel, outer: list[Split]) -> InnerSplits:
    """Run the inner splitter on each outer training set."""
    inner, failures = [], {}
    for fold_idx, fold in enumerate(outer):
        try:
            inner.append(level.draw_checked(fold))
        except ValueError as error:
            inner.append([])
            failures[fold_idx] = error
    # Only in a time-ordered design are some training sets bound to be short.
    if failures and (
        level.ranks is None or first_backward_split(outer, level.ranks) is not None
    ):
        raise next(iter(failures.values()))
    for fold_idx in failures:
        inner[fold_idx] = _draw_as_many_as_fit(level, outer[fold_idx])
    if level.fixed is not None:
        return inner, {*outer, None}
    return inner, {outer[fold_idx] for fold_idx in failures}


def _draw_as_many_as_fit(level: CVLevel, within: Split) -> list[Split]:
    """Return the most splits that a level can make of a short history, if any."""
    splitters = [level.splitter]
    if isinstance(n_splits := getattr(level.splitter, "n_splits", None), Integral):
        # Not through the constructor, since TimeSeriesSplit's refuses 1.
        fewer = range(int(n_splits) - 1, 0, -1)
        splitters += [shallow_copy_with(level.splitter, n_splits=n) for n in fewer]
    for splitter in splitters:
        with suppress(ValueError):
            drawn = replace(level, splitter=splitter).draw(within)
            if splits := [split for split in drawn if split.has_both_sides]:
                return splits
    return []


def share_outer(level: CVLevel, option: str) -> InnerSplits:
    """Tune each outer fold on the other folds of its repeat, in their order.

    `option` names the argument that asked for this, for messages. Time-ordered splits
    count as one repeat, since each is tuned on the earlier ones.
    """

    def refusal(fault: str) -> ValueError:
        return ValueError(
            f"{option}=True tunes each fold of cv on the other folds of its repeat, so "
            f"it needs at least three folds, but {fault}. Use a K-fold splitter of "
            f"three folds or more, which may be repeated, or {option}=False."
        )

    outer, n_rows, is_ordered = level.splits, level.data.n_rows, level.ranks is not None
    repeats = [outer]
    if not is_ordered:
        found = find_repeats((split.test.positions() for split in outer), n_rows)
        repeats = [[outer[idx] for idx in repeat] for repeat in found]
    if len(set(map(_tested_rows, repeats))) > 1:
        raise refusal("the test sets of cv overlap, and so do not form folds")
    if (n_folds := min(map(len, repeats))) < 3:
        raise refusal(f"cv gives {n_folds}")
    inner = [restrict_splits(own, fold, n_rows) for own in repeats for fold in own]
    if not (is_ordered or all(inner)):
        raise refusal(f"outer split {inner.index([])} does not train on them")
    has_no_seed = getattr(level.splitter, "random_state", 0) is None
    is_unseeded = has_no_seed and getattr(level.splitter, "shuffle", True)
    return inner, {*outer, None} if level.fixed or is_unseeded else {*outer}


def _tested_rows(splits: list[Split]) -> PackedIndices:
    tests = [split.test.positions() for split in splits]
    return PackedIndices.of(np.sort(np.concatenate(tests)))


def describe_short_history(
    outer: list[Split], inner: list[list[Split]], level: CVLevel
) -> str | None:
    """Return a note on the outer folds that have fewer inner splits, or none.

    `inner` holds what the time-ordered `level` drew in each. Raise if that is nothing.
    """
    if not any(inner):
        raise ValueError(
            "Too little history: no outer training set has room for an inner split "
            f"of cv. The largest has {max(s.train.size for s in outer)} rows. "
            "Pass these splits as outer_cv, and a time-ordered splitter with "
            "shorter test sets or a shorter gap as cv."
        )
    sentences, n_expected = [], len(level.splits)
    if empty := [fold.test.size for fold, own in zip(outer, inner) if not own]:
        sentences.append(
            f"{len(empty)} of {len(outer)} outer folds "
            f"{'was' if len(empty) == 1 else 'were'} left out, with {sum(empty)} test "
            "rows: there was too little history for an inner split."
        )
    if fewer := [len(splits) for splits in inner if 0 < len(splits) < n_expected]:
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
