"""Checks of the drawn splits, which need no fit and so run before the first."""

from collections.abc import Iterable

import numpy as np

from .._exceptions import LeakageError, warn_of_leak
from .._utils.typing import VectorLike
from .._utils.warning_log import WarningLog
from .indices import Split
from .labels import encode
from .split import CVLevel, needs_groups
from .times import holds_dates, is_missing
from .walk_forward import WalkForwardSplit


def _count_shared(split: Split, codes: np.ndarray) -> int:
    """Count the codes, of rows or of groups, that are on both sides of a split."""
    in_train = np.zeros(len(codes), dtype=bool)
    in_train[codes[split.train.positions()]] = True
    tested = codes[split.test.positions()]
    return len(set(tested[in_train[tested]].tolist()))


def check_outer_overlap(outer: list[Split], n_rows: int) -> None:
    """Raise if an outer split tests on its own training rows."""
    rows = np.arange(n_rows)
    for fold_idx, split in enumerate(outer):
        if n_shared := _count_shared(split, rows):
            raise LeakageError(
                f"Outer split {fold_idx} has {n_shared} row(s) in both its training "
                "and its test set, so the model would be scored on rows it learnt "
                "from. Pass an outer_cv whose two sides are disjoint."
            )


def check_inner_overlap(inner: Iterable[Split], n_rows: int) -> None:
    """Warn if an inner split tests on its own training rows."""
    rows = np.arange(n_rows)
    if any(_count_shared(split, rows) for split in inner):
        warn_of_leak(
            "An inner split has rows in both its training and its test set, so the "
            "search will favour candidates that overfit. Pass a cv whose two sides "
            "are disjoint."
        )


def check_group_labels(
    groups: VectorLike, levels: list[CVLevel], log: WarningLog
) -> None:
    """Raise if a group splitter cannot use the labels, or else warn of gaps."""
    labels = np.asarray(groups).ravel()
    needing = [level.splitter for level in levels if needs_groups(level.splitter)]
    missing = is_missing(labels)
    if missing.any():
        message = (
            f"groups is missing in {missing.sum()} row(s), first at position "
            f"{missing.argmax()}, so it is not known which rows belong together. Fill "
            "in those values, or drop the rows."
        )
        if needing:
            raise ValueError(message)
        log.warn(message)
    elif labels.dtype == object and any(
        not isinstance(cv, WalkForwardSplit) for cv in needing
    ):
        try:
            sorted(set(labels))
        except TypeError as error:
            raise ValueError(
                f"A group splitter has to sort the values of groups, but cannot: "
                f"{error}. Convert them to one type, such as text."
            ) from error


def are_times(groups: VectorLike, time_order: np.ndarray | None) -> bool:
    """Tell whether the groups are dates, or labels for spans of the time order."""
    if holds_dates(groups):
        return True
    if time_order is None:
        return False
    names, codes = encode(groups)
    in_time = codes[np.lexsort((codes, time_order))]
    return np.count_nonzero(np.diff(in_time)) == len(names) - 1


def check_groups(
    levels: dict[str, list[Split]], groups: VectorLike, time_order: np.ndarray | None
) -> bool:
    """Warn, and return True, if a group is on both sides of a split."""
    codes = encode(groups)[1]
    leaking = [
        level
        for level, splits in levels.items()
        if any(_count_shared(split, codes) for split in splits)
    ]
    if not leaking:
        return False
    if are_times(groups, time_order):
        remedy = "If groups gives each row's time, use WalkForwardSplit at both levels."
    elif time_order is not None:
        remedy = "If the aim is later rows of the same groups, leave out groups=."
    else:
        remedy = (
            "Use a number of folds or a group splitter such as GroupKFold, or leave "
            "out groups= if this is intended."
        )
    warn_of_leak(
        f"The {' and the '.join(leaking)} splits put rows of one group on both sides, "
        f"so those scores do not hold for new groups. {remedy}"
    )
    return True


def describe_missing_classes(
    levels: dict[str, list[Split]], y: VectorLike, could_stratify: bool
) -> str | None:
    """Return a warning's text if some training set lacks a class."""
    classes, codes = encode(y)
    missing = np.zeros(len(classes), dtype=bool)
    where = []
    for level, splits in levels.items():
        n_lacking = 0
        for split in splits:
            counts = np.bincount(codes[split.train.positions()], minlength=len(classes))
            if not counts.all():
                n_lacking += 1
                missing |= counts == 0
        if n_lacking:
            where.append(f"{n_lacking} of {len(splits)} {level}")
    if not where:
        return None
    counts = np.bincount(codes)
    named = [f"{classes[c]!r} ({counts[c]} rows)" for c in np.flatnonzero(missing)]
    listing = ", ".join(named[:5]) + (", ..." if len(named) > 5 else "")
    remedy = ""
    # Each of the two levels can hold out one row of a class.
    if counts[missing].min() <= 2:
        remedy = " Merge or drop classes that are so rare."
    elif could_stratify:
        remedy = " Use stratified folds."
    return (
        f"Class {listing} is missing from {' and '.join(where)} training sets. "
        "Models fitted there cannot predict it, and scores of probabilities may be "
        f"undefined or misaligned.{remedy}"
    )
