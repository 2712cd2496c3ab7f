"""The time order of a whole design, and the checks that each of its levels keeps it."""

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from .._exceptions import warn_of_leak
from .indices import Split
from .labels import as_times, holds_dates, ranks_in_time
from .split import CVLevel, needs_groups
from .time_order import TIME_SPLITTERS, first_backward_split, may_follow_time
from .walk_forward import WalkForwardSplit, gap_starts


def check_time(
    outer: CVLevel | None,
    inner: CVLevel | None,
    own: CVLevel | None,
    folds: list[Split],
    by_search: list[list[Split]],
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Report where the design breaks its time order.

    `own` is a time-ordered splitter inside the model. `folds` and `by_search` are the
    splits of the other two levels. Return the `time_order` and the `validation_times`
    of `NestedSplits`.
    """
    levels = [level for level in (outer, inner, own) if level is not None]
    tuning = inner if inner and inner.ranks is not None else own
    is_reported = _check_times_in_groups(levels)
    if tuning is not None and not is_reported:
        _check_tuning_order(tuning, folds, by_search if tuning is inner else None)
    if outer is not None and _leaves_out_old_rows(folds, outer.ranks):
        outer.log.messages.append(
            f"The outer folds trained on at most {max(s.train.size for s in folds)} "
            "recent rows, as with max_train_size, but the final model uses all rows "
            f"({outer.data.n_rows}). For a model like those that were scored, fit a "
            "clone of it on the latest rows."
        )
    if (ranks := _finest_ranks(outer, tuning)) is None:
        return None, None
    return ranks, _with_gaps(ranks, levels)


def _finest_ranks(outer: CVLevel | None, tuning: CVLevel | None) -> np.ndarray | None:
    """Return the ranks that tell the most times apart and suit the outer splits."""
    ranks = tuning.ranks if tuning else None
    if outer is None or outer.ranks is None:
        return ranks
    if ranks is None or first_backward_split(outer.splits, ranks) is not None:
        return outer.ranks
    return max(outer.ranks, ranks, key=np.max)


def _with_gaps(ranks: np.ndarray, levels: list[CVLevel]) -> np.ndarray:
    """Add a column to the ranks if a splitter leaves a gap before its test rows.

    For each row, it has the rank at which the longest such gap before the row starts.
    """
    starts = ranks
    for level in (level for level in levels if level.ranks is not None):
        splitter, data = level.splitter, level.data
        gap = splitter.gap if isinstance(splitter, TIME_SPLITTERS) else 0
        if not gap or first_backward_split(level.splits, ranks) is not None:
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


def _check_times_in_groups(levels: list[CVLevel]) -> bool:
    """Report the first level that goes against the times in ``groups``, if any.

    `levels` has the outer level first. Return whether one was reported.
    """
    if not levels or (groups := levels[0].data.groups) is None:
        return False
    are_dates = holds_dates(groups)
    if not (are_dates or any(isinstance(v.splitter, WalkForwardSplit) for v in levels)):
        return False
    times = ranks_in_time(groups)
    # Whoever chose a group splitter has said that the dates are mere batches.
    are_batches = any(
        needs_groups(level.splitter) and not level.is_from_number
        for level in levels
        if level.ranks is None
    )
    for level in levels:
        ignores_time = level.fixed is None and not may_follow_time(level.splitter)
        if are_dates and ignores_time and not are_batches:
            level.report_leak(
                f"The {level.name} folds treat the dates in groups as ordinary groups, "
                "and so train on later dates than they test. To test on the future, "
                f"pass a WalkForwardSplit as {level.argument}. If the order of the "
                "dates does not matter, pass a GroupKFold or a StratifiedGroupKFold."
            )
            return True
        if level.ranks is None or times is None:
            continue
        if first_backward_split(level.splits, times) is not None:
            level.report_leak(
                f"The {level.name} splits follow the order of the rows, but not that "
                "of the times in groups, so they train on the future. Sort the rows by "
                "time, or use WalkForwardSplit, which reads the times."
            )
            return True
    return False


def _check_tuning_order(
    tuning: CVLevel, outer: list[Split], inner: list[list[Split]] | None
) -> None:
    """Report outer splits that undo the order of a time-ordered level of `tuning`.

    `inner` holds the splits that this level made in each outer fold. It is None for a
    splitter inside the estimator, whose splits are not known.
    """
    ranks = tuning.ranks
    assert ranks is not None
    if (fold_idx := first_backward_split(outer, ranks)) is not None:
        tuning.log.leak(
            f"The model is tuned on time-ordered splits, but outer split {fold_idx} "
            "trains on the future of its test rows. Pass time-ordered splits as "
            "outer_cv too, such as those of the model's cv."
        )
        return
    for fold_idx, split in enumerate(outer):
        is_reordered = (np.diff(ranks[split.train.positions()]) < 0).any()
        if is_reordered and (
            isinstance(tuning.splitter, TimeSeriesSplit)
            if inner is None
            else first_backward_split(inner[fold_idx], ranks) is not None
        ):
            warn_of_leak(
                f"The model is tuned on time-ordered splits, but outer split "
                f"{fold_idx} reorders its training rows, so its inner splits train on "
                "the future. Give the training rows of outer_cv in time order."
            )
            return


def _leaves_out_old_rows(outer: list[Split], ranks: np.ndarray | None) -> bool:
    return ranks is not None and any(
        ranks[split.train.positions()].min() > ranks.min() for split in outer
    )
