"""Checks of the drawn splits, which need no fit and so run before the first."""

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold

from .._utils.indexing import columns_of
from .._utils.typing import VectorLike
from .._utils.warning_log import WarningLog
from .indices import Split
from .labels import encode, holds_dates
from .split import CVLevel

# With fewer rows or values, a sorted target may be chance, or be made of classes.
_MIN_SORTED_ROWS, _MIN_SORTED_VALUES = 30, 10


def _count_shared(split: Split, codes: np.ndarray) -> int:
    """Count the codes, of rows or of groups, that are on both sides of a split."""
    in_train = np.zeros(len(codes), dtype=bool)
    in_train[codes[split.train.positions()]] = True
    tested = codes[split.test.positions()]
    return len(set(tested[in_train[tested]].tolist()))


def check_overlap(level: CVLevel, splits: list[Split]) -> None:
    """Report the first of a level's splits that tests on its own training rows."""
    rows = np.arange(level.data.n_rows)
    for split in splits:
        if n_shared := _count_shared(split, rows):
            level.report_leak(
                f"An {level.name} split has {n_shared} row(s) in both its training and "
                "its test set, so the model is scored on rows that it learnt from. "
                f"Pass as {level.argument} splits whose two sides are disjoint."
            )
            return


def check_target_order(levels: list[CVLevel], y: VectorLike | None) -> None:
    """Raise if a number of folds would cut a sorted regression target into ranges."""
    blocked = [v for v in levels if v.is_from_number and type(v.splitter) is KFold]
    if y is None or sparse.issparse(y) or not blocked:
        return
    # A survival target has its times in one field.
    fields = getattr(getattr(y, "dtype", None), "names", None)
    columns = [np.asarray(y)[name] for name in fields] if fields else columns_of(y)
    if any(map(_is_sorted, columns)):
        arguments = " and ".join(sorted({level.argument for level in blocked}))
        raise ValueError(
            "The rows are sorted by the target y, so each of a number of unshuffled "
            "folds would test values that its training set lacks. Pass "
            f"KFold(shuffle=True) as {arguments}, or a WalkForwardSplit if the rows "
            "are in time order."
        )


def _is_sorted(column: np.ndarray) -> bool:
    """Tell whether a column holds many distinct numbers, in either order."""
    try:
        steps = np.diff(column.astype(float))
    except (TypeError, ValueError):
        return False
    is_monotonic = (steps >= 0).all() or (steps <= 0).all()
    has_many_values = np.count_nonzero(steps) + 1 >= _MIN_SORTED_VALUES
    return bool(is_monotonic and has_many_values and len(column) >= _MIN_SORTED_ROWS)


def are_times(groups: VectorLike, time_order: np.ndarray | None) -> bool:
    """Tell whether the groups are dates, or labels for spans of the time order."""
    if holds_dates(groups):
        return True
    if time_order is None:
        return False
    names, codes = encode(groups)
    in_time = codes[np.lexsort((codes, time_order))]
    return np.count_nonzero(np.diff(in_time)) == len(names) - 1


def check_groups(levels: dict[CVLevel, list[Split]], groups: VectorLike) -> bool:
    """Report the first level with a group on both sides, and return whether any has.

    `levels` has the splits of the outer level first, and then those of the inner.
    """
    codes = encode(groups)[1]
    for level, splits in levels.items():
        if any(_count_shared(split, codes) for split in splits):
            level.report_leak(
                f"The {level.name} splits put rows of one group on both sides, so "
                "their scores do not hold for new groups. If groups gives each row's "
                "time, use WalkForwardSplit. If the aim is new or later rows of the "
                "same groups, leave out groups=. Otherwise use a number of folds, "
                "GroupKFold or StratifiedGroupKFold."
            )
            return True
    return False


def warn_of_missing_classes(
    splits: list[Split], y: VectorLike, unlabelled: np.ndarray | None, log: WarningLog
) -> None:
    """Warn if some training set lacks a class.

    The rows that `unlabelled` marks are of no class.
    """
    classes, codes = encode(y)
    missing, n_lacking = np.zeros(len(classes), dtype=bool), 0
    no_class = [] if unlabelled is None else [codes[unlabelled.argmax()]]
    for split in splits:
        counts = np.bincount(codes[split.train.positions()], minlength=len(classes))
        counts[no_class] = 1
        missing |= counts == 0
        n_lacking += not counts.all()
    if not n_lacking:
        return
    counts = np.bincount(codes)
    named = [f"{classes[c]!r} ({counts[c]} rows)" for c in np.flatnonzero(missing)]
    listing = ", ".join(named[:5]) + (", ..." if len(named) > 5 else "")
    log.warn(
        f"Class {listing} is missing from {n_lacking} of {len(splits)} training sets. "
        "Models fitted there cannot predict it, and scores of probabilities may be "
        "undefined. Stratify the folds where the design allows it, and merge or drop "
        "very rare classes."
    )
