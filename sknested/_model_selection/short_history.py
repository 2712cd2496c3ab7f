"""Inner splits for early time-ordered folds, which have too few rows for all."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from numbers import Integral

import numpy as np

from .indices import Split
from .split import CVLevel


def draw_as_many_as_fit(
    level: CVLevel, within: Split, draw: Callable[[CVLevel, Split], list[Split]]
) -> list[Split]:
    """Return the most splits that a level can make of an outer training set, if any."""
    attempts = [level]
    n_splits = getattr(level.splitter, "n_splits", None)
    for fewer in (
        range(int(n_splits) - 1, 0, -1) if isinstance(n_splits, Integral) else ()
    ):
        splitter = copy.copy(level.splitter)
        # Not through the constructor, since TimeSeriesSplit's refuses one split.
        vars(splitter)["n_splits"] = fewer
        attempts.append(replace(level, splitter=splitter))
    for attempt in attempts:
        with suppress(ValueError):
            if splits := [s for s in draw(attempt, within) if s.has_both_sides]:
                return splits
    return []


def describe_short_history(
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
