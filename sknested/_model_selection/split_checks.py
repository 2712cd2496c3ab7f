"""Checks of the drawn splits, which need no fit and so run before the first."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from .._exceptions import LeakageError, warn_of_leak
from .indices import Split


def encode(values: Any) -> tuple[list, np.ndarray]:
    """Return the distinct values of a column, and each row's place among them."""
    places: dict[Any, int] = {}
    codes = [places.setdefault(v, len(places)) for v in np.ravel(values).tolist()]
    return list(places), np.array(codes, dtype=np.intp)


def _count_shared(split: Split, codes: np.ndarray) -> int:
    """Count the codes (of rows or of groups) found on both sides of a split."""
    in_train = np.zeros(len(codes), dtype=bool)
    in_train[codes[split.train.positions()]] = True
    tested = codes[split.test.positions()]
    return len(set(tested[in_train[tested]].tolist()))


def check_rows(outer: list[Split], inner: Iterable[Split], n_rows: int) -> None:
    """Refuse outer splits that test on training rows, and warn of inner ones."""
    rows = np.arange(n_rows)
    for fold, split in enumerate(outer):
        if n_shared := _count_shared(split, rows):
            raise LeakageError(
                f"Outer split {fold} has {n_shared} row(s) in both its training and "
                "its test set, so the model would be scored on rows it learnt from. "
                "Pass an outer_cv whose two sides are disjoint."
            )
    if any(_count_shared(split, rows) for split in inner):
        warn_of_leak(
            "An inner split has rows in both its training and its test set, so the "
            "search will favour candidates that overfit. Pass a cv whose two sides "
            "are disjoint."
        )


def check_groups(levels: dict[str, list[Split]], groups: Any) -> None:
    """Warn if a group is on both sides of a split."""
    codes = encode(groups)[1]
    leaking = [
        level
        for level, splits in levels.items()
        if any(_count_shared(split, codes) for split in splits)
    ]
    if leaking:
        warn_of_leak(
            f"The {' and the '.join(leaking)} splits put rows of one group on both "
            "sides, so those scores do not hold for new groups. Use a number of "
            "folds or a group splitter such as GroupKFold, or leave out groups= if "
            "this is intended."
        )


def check_time_order(outer: list[Split], settings: Iterable[Any]) -> None:
    """Warn if outer splits undo the order that a splitter in `settings` relies on."""
    if not any(isinstance(value, TimeSeriesSplit) for value in settings):
        return
    for fold, split in enumerate(outer):
        train, test = split.train.positions(), split.test.positions()
        if train.max() > test.min():
            fault = "trains on the future of its test rows"
        elif (np.diff(train) < 0).any():
            fault = "reorders its training rows"
        else:
            continue
        warn_of_leak(
            f"The model is tuned with a TimeSeriesSplit, but outer split {fold} "
            f"{fault}. Pass a TimeSeriesSplit as outer_cv too."
        )
        return


def describe_missing_classes(levels: dict[str, list[Split]], y: Any) -> str | None:
    """Return a warning's text if some training set lacks a class."""
    classes, codes = encode(y)
    missing = np.zeros(len(classes), dtype=bool)
    where = []
    for level, splits in levels.items():
        absent = [
            np.bincount(codes[split.train.positions()], minlength=len(classes)) == 0
            for split in splits
        ]
        if n_lacking := sum(map(np.any, absent)):
            missing |= np.any(absent, axis=0)
            where.append(f"{n_lacking} of {len(splits)} {level}")
    if not where:
        return None
    counts = np.bincount(codes)
    named = [f"{classes[c]!r} ({counts[c]} rows)" for c in np.flatnonzero(missing)]
    listing = ", ".join(named[:5]) + (", ..." if len(named) > 5 else "")
    return (
        f"Class {listing} is missing from {' and '.join(where)} training sets. "
        "Models fitted there cannot predict it, and scores of probabilities may be "
        "undefined or misaligned. Use stratified folds, or merge or drop rare classes."
    )
