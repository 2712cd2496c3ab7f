"""Scores and times of candidates (rows) on test sets (columns)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .cell import Failure

# The last axis of each array in `Sheet.scores`.
TEST, TRAIN, SLACK = range(3)


class Sheet:
    """A table of results; a cell that is never written keeps the error score.

    The slack of a score bounds its distance to a plain fit's, and is zero when
    the two agree to the last bit.
    """

    def __init__(self, n_candidates: int, n_tests: int, error_score: Any) -> None:
        self.shape = n_candidates, n_tests
        self.blank = np.nan if isinstance(error_score, str) else error_score
        self.scores: dict[str | None, np.ndarray] = {}
        self.fit_time = np.zeros(self.shape)
        self.score_time = np.zeros(self.shape)
        self.fit_failures: dict[tuple[int, int], Failure] = {}
        self.score_failures: dict[tuple[int, int], Failure] = {}

    def metric(self, name: str | None) -> np.ndarray:
        """Return the test scores, train scores and slack of one metric."""
        if name not in self.scores:
            self.scores[name] = np.full((*self.shape, 3), self.blank, dtype=float)
            self.scores[name][..., SLACK] = 0
        return self.scores[name]

    def copy_column(
        self,
        rows: Sequence[int],
        column: int,
        source: "Sheet",
        origins: Sequence[int],
        origin_column: int,
    ) -> None:
        """Copy some cells of one column from another sheet."""
        here, there = (np.asarray(rows), column), (np.asarray(origins), origin_column)
        for name in {**self.scores, **source.scores}:
            self.metric(name)[here] = source.metric(name)[there]
        self.fit_time[here] = source.fit_time[there]
        self.score_time[here] = source.score_time[there]
        for ours, theirs in (
            (self.fit_failures, source.fit_failures),
            (self.score_failures, source.score_failures),
        ):
            for row, origin in zip(rows, origins) if theirs else ():
                if (origin, origin_column) in theirs:
                    ours[row, column] = theirs[origin, origin_column]

    def record(self, row: int, column: int) -> list | None:
        """Return one cell as plain data, or None if it failed."""
        cell = row, column
        if cell in self.fit_failures or cell in self.score_failures:
            return None
        scores = [
            [name, *values[cell].tolist()] for name, values in self.scores.items()
        ]
        return [float(self.fit_time[cell]), float(self.score_time[cell]), scores]

    def restore(self, row: int, column: int, record: list) -> None:
        """Write one cell from what `record` returned."""
        self.fit_time[row, column], self.score_time[row, column], scores = record
        for name, *values in scores:
            self.metric(name)[row, column] = values

    def in_doubt(self) -> list[int]:
        """Return the inexact candidates whose rank rounding could change."""
        doubtful = np.zeros(self.shape[0], dtype=bool)
        for values in self.scores.values():
            is_inexact = values[..., SLACK].max(axis=1) > 0
            if not is_inexact.any():
                continue
            with np.errstate(invalid="ignore"):
                means = values[..., TEST].mean(axis=1)
            ranked = np.flatnonzero(np.isfinite(means))
            ranked = ranked[np.argsort(means[ranked])]
            rounding = 2 * np.spacing(np.abs(values[..., TEST]).max(axis=1))
            reach = np.where(is_inexact, values[..., SLACK].mean(axis=1) + rounding, 0)
            low, high = means[ranked] - reach[ranked], means[ranked] + reach[ranked]
            overlaps = np.zeros(len(ranked), dtype=bool)
            overlaps[1:] = np.maximum.accumulate(high)[:-1] >= low[1:]
            overlaps[:-1] |= np.minimum.accumulate(low[::-1])[::-1][1:] <= high[:-1]
            doubtful[ranked] |= overlaps & is_inexact[ranked]
        return np.flatnonzero(doubtful).tolist()
