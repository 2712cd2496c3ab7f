"""Checks of the drawn splits, which need no fit and so run before the first."""

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold

from .._exceptions import warn_of_leak
from .._utils.indexing import columns_of
from .._utils.typing import VectorLike
from .._utils.warning_log import WarningLog
from .indices import Split
from .labels import encode, is_missing
from .split import CVLevel, needs_groups
from .times import holds_dates
from .walk_forward import WalkForwardSplit

# With fewer rows or values, a sorted target may be chance, or be made of classes.
_MIN_SORTED_ROWS, _MIN_SORTED_VALUES = 30, 10


def _count_shared(split: Split, codes: np.ndarray) -> int:
    """Count the codes, of rows or of groups, that are on both sides of a split."""
    in_train = np.zeros(len(codes), dtype=bool)
    in_train[codes[split.train.positions()]] = True
    tested = codes[split.test.positions()]
    return len(set(tested[in_train[tested]].tolist()))


def check_outer_overlap(outer: list[Split], n_rows: int, log: WarningLog) -> bool:
    """Report, and return True, if an outer split tests on its own training rows."""
    rows = np.arange(n_rows)
    for fold_idx, split in enumerate(outer):
        if n_shared := _count_shared(split, rows):
            log.leak(
                f"Outer split {fold_idx} has {n_shared} row(s) in both its training "
                "and its test set, so the model is scored on rows that it learnt "
                "from. Pass an outer_cv whose two sides are disjoint."
            )
            return True
    return False


def check_inner_overlap(inner: list[Split], n_rows: int) -> None:
    """Warn if an inner split tests on its own training rows."""
    rows = np.arange(n_rows)
    if any(_count_shared(split, rows) for split in inner):
        warn_of_leak(
            "An inner split has rows in both its training and its test set, so the "
            "search will favour candidates that overfit. Pass a cv whose two sides "
            "are disjoint."
        )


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
    n_values = np.count_nonzero(steps) + 1
    is_large = len(column) >= _MIN_SORTED_ROWS and n_values >= _MIN_SORTED_VALUES
    return bool(is_large and ((steps >= 0).all() or (steps <= 0).all()))


def check_group_labels(groups: VectorLike, levels: list[CVLevel]) -> None:
    """Raise if a label is missing, or if a group splitter cannot sort them."""
    labels = np.asarray(groups)
    if (missing := is_missing(labels)).any():
        raise ValueError(
            f"groups is missing in {missing.sum()} row(s), first at position "
            f"{missing.argmax()}, so it is not known which rows belong together. Fill "
            "in those values, or drop the rows."
        )
    if labels.dtype == object and any(
        needs_groups(level.splitter) and type(level.splitter) is not WalkForwardSplit
        for level in levels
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
    levels: dict[str, list[Split]],
    groups: VectorLike,
    time_order: np.ndarray | None,
    log: WarningLog,
) -> bool:
    """Report the first level with a group on both sides, and return whether any has.

    `levels` has the splits of the outer level first, and then those of the inner.
    """
    codes = encode(groups)[1]
    for level, splits in levels.items():
        if not any(_count_shared(split, codes) for split in splits):
            continue
        if are_times(groups, time_order):
            remedy = "If groups gives each row's time, use WalkForwardSplit."
        elif time_order is not None:
            remedy = "If the aim is later rows of the same groups, leave out groups=."
        else:
            remedy = (
                "Use a number of folds, GroupKFold or StratifiedGroupKFold, or leave "
                "out groups= if the aim is new rows of the same groups."
            )
        report = log.leak if level == "outer" else warn_of_leak
        report(
            f"The {level} splits put rows of one group on both sides, so their scores "
            f"do not hold for new groups. {remedy}"
        )
        return True
    return False


def warn_of_missing_classes(
    levels: dict[str, list[Split]],
    y: VectorLike,
    unlabelled: np.ndarray | None,
    log: WarningLog,
) -> None:
    """Warn if some training set lacks a class.

    The rows that `unlabelled` marks are of no class.
    """
    classes, codes = encode(y)
    missing = np.zeros(len(classes), dtype=bool)
    where = []
    no_class = [] if unlabelled is None else [codes[unlabelled.argmax()]]
    for level, splits in levels.items():
        n_lacking = 0
        for split in splits:
            counts = np.bincount(codes[split.train.positions()], minlength=len(classes))
            counts[no_class] = 1
            if not counts.all():
                n_lacking += 1
                missing |= counts == 0
        if n_lacking:
            where.append(f"{n_lacking} of {len(splits)} {level}")
    if not where:
        return
    counts = np.bincount(codes)
    named = [f"{classes[c]!r} ({counts[c]} rows)" for c in np.flatnonzero(missing)]
    listing = ", ".join(named[:5]) + (", ..." if len(named) > 5 else "")
    log.warn(
        f"Class {listing} is missing from {' and '.join(where)} training sets. "
        "Models fitted there cannot predict it, and scores of probabilities may be "
        "undefined. Stratify the folds where the design allows it, and merge or drop "
        "very rare classes."
    )
