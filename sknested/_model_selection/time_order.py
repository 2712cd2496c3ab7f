"""The order in time that splits follow, and the checks that both levels keep it.

The order is that of the times in ``groups``, or that of the rows. Rows are ranked by
it, and rows of one time share a rank.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import BaseCrossValidator, TimeSeriesSplit

from .._exceptions import warn_of_leak
from .._utils.data import Dataset
from .._utils.introspection import is_from_sklearn
from .._utils.typing import VectorLike
from .._utils.warning_log import WarningLog
from .indices import Split
from .labels import as_times, encode, holds_dates, ranks_in_time
from .split import SPLITTER_ERRORS, CVLevel, needs_groups
from .walk_forward import WalkForwardSplit, gap_starts

TIME_SPLITTERS = (TimeSeriesSplit, WalkForwardSplit)
# Enough splits to show whether a model's own splitter walks forward.
_N_SAMPLED_SPLITS = 10
# Random splits do not reuse this many test rows in one direction and none in the other.
_N_REUSED_ROWS = 10


class TimeOrder(NamedTuple):
    """Each row's rank in time, with a level's splits of all rows, which follow it."""

    ranks: np.ndarray
    splits: list[Split]
    level: CVLevel

    @classmethod
    def of(cls, level: CVLevel, splits: list[Split]) -> "TimeOrder | None":
        """Return the order that a level's splits of all rows follow, if any."""
        if not _may_follow_time(level.splitter):
            return None
        ranks = find_time_order(splits, level.splitter, level.data)
        if ranks is not None:
            return cls(ranks, splits, level)
        if order_of_test_sets(splits, level.data.n_rows) is not None:
            raise ValueError(
                f"The splits of {level.argument} move forward as in time, but follow "
                "neither the order of the rows nor that of groups, so the times of the "
                "rows are not known. Pass each row's time as groups, or sort the rows "
                "by time."
            )
        return None

    @classmethod
    def of_first(cls, levels: Iterable[CVLevel]) -> "TimeOrder | None":
        """Return the order of the first time-ordered splitter inside an estimator."""
        for level in levels:
            try:
                is_examined = _may_follow_time(level.splitter)
                splits = level.draw_first(_N_SAMPLED_SPLITS) if is_examined else []
            except SPLITTER_ERRORS:
                # It may need the output of earlier steps. If it is at fault, its fit
                # says so.
                continue
            if order := cls.of(level, [s for s in splits if s.has_both_sides]):
                return order
        return None


def find_time_order(
    splits: list[Split], splitter: BaseCrossValidator | None, data: Dataset
) -> np.ndarray | None:
    """Return the ranks of the groups or the rows if splits walk forward in them.

    Splits walk forward if each trains only on rows before its test rows, and both
    sides advance from one to the next. One hold-out split does not show that.
    """
    if isinstance(splitter, WalkForwardSplit):
        return ranks_in_time(data.params.get("groups"))
    for ranks in _known_orders(data):
        if first_backward_split(splits, ranks) is None and _advances(splits, ranks):
            return ranks
    return None


def order_of_test_sets(splits: list[Split], n_rows: int) -> np.ndarray | None:
    """Rank rows by the split that first tests them, if splits build on each other.

    They do if, as listed or in reverse, none trains on the test rows of a later one,
    and later ones train on more rows, or on those that the first one tested. That
    shows a time order, but not the order within a test set or the first training set.
    """
    for in_order in (splits, splits[::-1]):
        ranks, is_trained = np.zeros(n_rows, dtype=np.intp), np.zeros(n_rows, bool)
        for rank, (train, test) in enumerate(in_order, start=1):
            is_trained[train.positions()], rows = True, test.positions()
            if is_trained[rows].any():
                break
            ranks[rows[ranks[rows] == 0]] = rank
        else:
            if len(splits) > 1 and _build_on_each_other(in_order, is_trained):
                return ranks
    return None


def first_backward_split(splits: list[Split], ranks: np.ndarray) -> int | None:
    """Return the index of the first split that trains on a row after a test row."""
    for idx, (train, test) in enumerate(splits):
        if ranks[train.positions()].max() > ranks[test.positions()].min():
            return idx
    return None


def finest_ranks(
    tuning: TimeOrder | None, outer: TimeOrder | None
) -> np.ndarray | None:
    """Return the ranks that tell the most times apart and suit the outer splits."""
    if tuning is None or outer is None:
        return order.ranks if (order := tuning or outer) else None
    is_finer = tuning.ranks.max() > outer.ranks.max()
    if is_finer and first_backward_split(outer.splits, tuning.ranks) is None:
        return tuning.ranks
    return outer.ranks


def with_gaps(ranks: np.ndarray, orders: list[TimeOrder]) -> np.ndarray:
    """Add a column to the ranks if a splitter leaves a gap before its test rows.

    For each row, it has the rank at which the longest such gap before the row starts.
    """
    starts = ranks
    for _, splits, level in orders:
        splitter, data = level.splitter, level.data
        gap = splitter.gap if isinstance(splitter, TIME_SPLITTERS) else 0
        if not gap or first_backward_split(splits, ranks) is not None:
            continue
        times = np.arange(data.n_rows)
        if isinstance(splitter, WalkForwardSplit):
            times = as_times(data.params["groups"])
        distinct, codes = np.unique(times, return_inverse=True)
        first_rank = np.full(len(distinct), data.n_rows)
        np.minimum.at(first_rank, codes, ranks)
        own_starts = first_rank[gap_starts(distinct, gap)]
        starts = np.minimum(starts, own_starts[codes])
    return ranks if starts is ranks else np.column_stack([ranks, starts])


def check_times_in_groups(
    levels: list[tuple[CVLevel, TimeOrder | None]], groups: VectorLike, log: WarningLog
) -> bool:
    """Report the first level that goes against the times in `groups`, if any.

    `levels` has the outer level first, and each with its time order. Return whether
    one was reported.
    """
    are_dates = holds_dates(groups)
    if not (are_dates or any(_reads_times(level) for level, _ in levels)):
        return False
    times = ranks_in_time(groups)
    # Whoever chose a group splitter has said that the dates are mere batches.
    are_batches = any(
        needs_groups(level.splitter) and not (level.is_from_number or order)
        for level, order in levels
    )
    for level, order in levels:
        report = log.leak if level.name == "outer" else warn_of_leak
        if order is None and are_dates and not are_batches and _ignores_time(level):
            report(
                f"The {level.name} folds treat the dates in groups as ordinary groups, "
                "and so train on later dates than they test. To test on the future, "
                f"pass a WalkForwardSplit as {level.argument}. If the order of the "
                "dates does not matter, pass a GroupKFold or a StratifiedGroupKFold."
            )
            return True
        if order is None or times is None:
            continue
        if first_backward_split(order.splits, times) is not None:
            report(
                f"The {level.name} splits follow the order of the rows, but not that "
                "of the times in groups, so they train on the future. Sort the rows by "
                "time, or use WalkForwardSplit, which reads the times."
            )
            return True
    return False


def check_tuning_order(
    order: TimeOrder,
    outer: list[Split],
    inner: list[list[Split]] | None,
    log: WarningLog,
) -> None:
    """Report outer splits that undo the order that the tuning relies on.

    `inner` holds the splits that the order's level made in each outer fold. It is None
    for a splitter inside the estimator, whose splits are not known.
    """
    if (fold_idx := first_backward_split(outer, order.ranks)) is not None:
        log.leak(
            f"The model is tuned on time-ordered splits, but outer split {fold_idx} "
            "trains on the future of its test rows. Pass time-ordered splits as "
            "outer_cv too, such as those of the model's cv."
        )
        return
    for fold_idx, split in enumerate(outer):
        is_reordered = (np.diff(order.ranks[split.train.positions()]) < 0).any()
        if is_reordered and (
            isinstance(order.level.splitter, TimeSeriesSplit)
            if inner is None
            else first_backward_split(inner[fold_idx], order.ranks) is not None
        ):
            warn_of_leak(
                f"The model is tuned on time-ordered splits, but outer split "
                f"{fold_idx} reorders its training rows, so its inner splits train on "
                "the future. Give the training rows of outer_cv in time order."
            )
            return


def describe_limited_window(outer: list[Split], ranks: np.ndarray) -> str | None:
    """Return a note if outer folds leave out old rows, which the final model gets."""
    if all(ranks[split.train.positions()].min() == ranks.min() for split in outer):
        return None
    return (
        f"The outer folds trained on at most {max(s.train.size for s in outer)} recent "
        f"rows, as with max_train_size, but the final model uses all rows "
        f"({len(ranks)}). For a model like those that were scored, fit a clone of it "
        "on the latest rows."
    )


def _may_follow_time(splitter: BaseCrossValidator | None) -> bool:
    """Tell whether a splitter's splits, or index pairs, are worth examining.

    scikit-learn's other splitters could look time-ordered only by chance.
    """
    return isinstance(splitter, TimeSeriesSplit) or not is_from_sklearn(type(splitter))


def _reads_times(level: CVLevel) -> bool:
    return isinstance(level.splitter, WalkForwardSplit)


def _ignores_time(level: CVLevel) -> bool:
    """Tell whether a level's splits are folds or shuffles that the user did not fix."""
    return level.fixed is None and not _may_follow_time(level.splitter)


def _known_orders(data: Dataset) -> Iterator[np.ndarray]:
    """Yield ranks by the groups, and by the order of the rows in each direction."""
    if (groups := data.params.get("groups")) is not None:
        if (ranks := ranks_in_time(groups)) is not None:
            yield ranks
        # Labels such as "Jan" and "Feb" rank by their first rows.
        yield encode(groups)[1]
    yield np.arange(data.n_rows)
    yield np.arange(data.n_rows)[::-1]


def _advances(splits: list[Split], ranks: np.ndarray) -> bool:
    """Tell whether both the end of training and the start of testing vary."""
    ends = {ranks[split.train.positions()].max() for split in splits}
    starts = {ranks[split.test.positions()].min() for split in splits}
    return len(ends) > 1 and len(starts) > 1


def _build_on_each_other(splits: list[Split], is_trained: np.ndarray) -> bool:
    """Tell whether the first test set is trained on, or a training set expands.

    `is_trained` marks the rows that any of the splits trains on.
    """
    first_test = splits[0].test.positions()
    if is_trained[first_test].sum() >= min(len(first_test), _N_REUSED_ROWS):
        return True
    return any(
        later.test != split.test
        and later.train.size > split.train.size
        and later.train.mask(len(is_trained))[split.train.positions()].all()
        for split, later in pairwise(splits)
    )
