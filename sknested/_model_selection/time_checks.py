"""The time order of a whole nested design, and warnings if a level breaks it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import BaseCrossValidator, TimeSeriesSplit

from .._exceptions import warn_of_leak
from .._utils.data import Dataset
from .._utils.typing import VectorLike
from .indices import Split
from .split import CVLevel
from .time_order import (
    TIME_SPLITTERS,
    find_time_order,
    first_backward_split,
    may_follow_time,
    order_splits,
    ranks_from_splits,
    ranks_of_groups,
)
from .times import holds_dates
from .walk_forward import WalkForwardSplit

# Enough splits to show whether a model's own splitter walks forward.
_N_SAMPLED_SPLITS = 10


class TimeOrder(NamedTuple):
    """Each row's rank in time, with the splits of all rows that show it."""

    ranks: np.ndarray
    splits: list[Split]
    splitter: BaseCrossValidator | None

    @classmethod
    def of(cls, level: CVLevel, splits: list[Split]) -> "TimeOrder | None":
        """Return the order that a level's splits of all rows follow, if any."""
        ranks = find_time_order(splits, level.splitter, level.data)
        return None if ranks is None else cls(ranks, splits, level.splitter)

    def first_violation(self, outer: list[Split]) -> int | None:
        """Return the index of the first outer split that trains on the future."""
        fold_idx = first_backward_split(outer, self.ranks)
        if fold_idx is None or isinstance(self.splitter, TIME_SPLITTERS):
            return fold_idx
        # The ranks of other splitters are inferred, so a second order may suit both.
        is_consistent = order_splits([*self.splits, *outer], len(self.ranks))
        return None if is_consistent else fold_idx


def order_of_own_splitters(
    splitters: Iterable[BaseCrossValidator], data: Dataset, is_kernel: bool
) -> TimeOrder | None:
    """Return the order of the first time-ordered splitter inside an estimator."""
    for splitter in filter(may_follow_time, splitters):
        level = CVLevel("inner", "cv", data, is_kernel, splitter)
        # It may need the output of earlier steps. If it is at fault, its fit says so.
        with suppress(Exception):
            if order := TimeOrder.of(level, level.draw_first(_N_SAMPLED_SPLITS)):
                return order
    return None


def finest_ranks(
    inner: TimeOrder | None, outer: TimeOrder | None, first_inner: list[Split]
) -> np.ndarray | None:
    """Return the ranks that tell the most times apart and suit the outer splits.

    `first_inner` are the first outer fold's inner splits, which reach furthest back.
    """
    if inner is None or outer is None:
        return order.ranks if (order := inner or outer) else None
    options = [outer.ranks]
    if first_backward_split(outer.splits, inner.ranks) is None:
        options.append(inner.ranks)
    if not isinstance(outer.splitter, TIME_SPLITTERS):
        n_rows = len(outer.ranks)
        splits = order_splits([*first_inner, *inner.splits, *outer.splits], n_rows)
        options += [ranks_from_splits(splits, n_rows)] if splits else []
    return max(options, key=np.max)


def check_time_order(
    order: TimeOrder, outer: list[Split], inner: list[list[Split]] | None
) -> None:
    """Warn if the outer splits undo the order that the tuning relies on.

    `inner` holds the splits that `order.splitter` made in each outer fold. It is None
    for a splitter inside the estimator, whose splits are not known.
    """
    if (fold_idx := order.first_violation(outer)) is not None:
        warn_of_leak(
            f"The model is tuned on time-ordered splits, but outer split {fold_idx} "
            "trains on the future of its test rows. Pass time-ordered splits as "
            "outer_cv too, such as those of the model's cv."
        )
        return
    for fold_idx, split in enumerate(outer):
        is_reordered = (np.diff(order.ranks[split.train.positions()]) < 0).any()
        if is_reordered and (
            isinstance(order.splitter, TimeSeriesSplit)
            if inner is None
            else order.first_violation(inner[fold_idx]) is not None
        ):
            warn_of_leak(
                f"The model is tuned on time-ordered splits, but outer split "
                f"{fold_idx} reorders its training rows, so its inner splits train on "
                "the future. Give the training rows of outer_cv in time order."
            )
            return


def warn_of_unsorted_dates(order: TimeOrder, data: Dataset) -> bool:
    """Warn, and return True, if time-ordered splits go against dates in `groups`."""
    groups = data.params.get("groups")
    dates = (
        ranks_of_groups(data) if groups is not None and holds_dates(groups) else None
    )
    if dates is None or first_backward_split(order.splits, dates) is None:
        return False
    warn_of_leak(
        "The splits follow an order of the rows, but not that of the dates in groups, "
        "so they train on the future. Use WalkForwardSplit, which reads the dates."
    )
    return True


def warn_of_dates_as_groups(levels: list[CVLevel], groups: VectorLike) -> None:
    """Warn if no splitter tells whether dates in `groups` are times or only labels."""
    if levels and all(level.is_from_number for level in levels) and holds_dates(groups):
        warn_of_leak(
            "groups holds dates, but a number of folds treats them as ordinary groups, "
            "so the folds train on later dates than they test. To test on the future, "
            "pass a WalkForwardSplit as cv. If the order of the dates does not matter, "
            "pass a GroupKFold or a StratifiedGroupKFold."
        )


def warn_of_other_own_order(
    own: TimeOrder | None, levels: Iterable[TimeOrder | None]
) -> bool:
    """Warn, and return True, if a model's own splitter goes against the rows' times."""
    ranks = [o.ranks for o in levels if o and isinstance(o.splitter, WalkForwardSplit)]
    if not (own and ranks) or first_backward_split(own.splits, ranks[0]) is None:
        return False
    warn_of_leak(
        f"The {type(own.splitter).__name__} inside the model follows the order of the "
        "rows, but not that of the times in groups, so it trains on the future. Sort "
        "the rows by time."
    )
    return True
