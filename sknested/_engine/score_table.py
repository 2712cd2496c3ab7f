"""The scores and times of candidates on splits, and which of them are near ties."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._results.result import OuterFoldResult
from .._scoring.predictions import Predictions
from .._utils.typing import ErrorScore
from .model_scores import Failure


class MetricScores(NamedTuple):
    """Arrays of one metric, each with the shape (n_candidates, n_splits).

    `error_bound` limits how far a test score is from that of an independent fit. It
    is 0 where the two agree to the last bit.
    """

    test: np.ndarray
    train: np.ndarray
    error_bound: np.ndarray


class ScoreTable:
    """Results by candidate and split. A score that is never set is the error score.

    The dicts are keyed by ``(candidate_idx, split_idx)``. `predictions` are kept only
    if the scores are to be pooled, and `descriptions` if the request asks for them.
    """

    def __init__(
        self, n_candidates: int, n_splits: int, error_score: ErrorScore
    ) -> None:
        self.shape = n_candidates, n_splits
        self.error_score = np.nan if isinstance(error_score, str) else error_score
        self.scores: dict[str, MetricScores] = {}
        self.fit_time = np.zeros(self.shape)
        self.score_time = np.zeros(self.shape)
        self.fit_failures: dict[tuple[int, int], Failure] = {}
        self.score_failures: dict[tuple[int, int], list[Failure]] = {}
        self.predictions: dict[tuple[int, int], Predictions] = {}
        self.descriptions: dict[tuple[int, int], OuterFoldResult] = {}

    def metric(self, name: str) -> MetricScores:
        """Return the arrays of one metric, which can be written to."""
        if name not in self.scores:
            test, train = np.full((2, *self.shape), self.error_score, dtype=float)
            self.scores[name] = MetricScores(test, train, np.zeros(self.shape))
        return self.scores[name]

    def copy_from(
        self,
        source: "ScoreTable",
        source_candidates: Sequence[int],
        source_split: int,
        candidates: Sequence[int],
        split_idx: int,
    ) -> None:
        """Copy the results of some candidates on one split from another table."""
        here = np.asarray(candidates), split_idx
        there = np.asarray(source_candidates), source_split
        for name in {**self.scores, **source.scores}:
            for ours, theirs in zip(self.metric(name), source.metric(name)):
                ours[here] = theirs[there]
        self.fit_time[here] = source.fit_time[there]
        self.score_time[here] = source.score_time[there]
        for attribute in (
            "fit_failures",
            "score_failures",
            "predictions",
            "descriptions",
        ):
            target, entries = getattr(self, attribute), getattr(source, attribute)
            for new, old in zip(candidates, source_candidates) if entries else ():
                if (old, source_split) in entries:
                    target[new, split_idx] = entries[old, source_split]

    def take(self, candidates: Sequence[int]) -> "ScoreTable":
        """Return a table of only some candidates."""
        table = ScoreTable(len(candidates), self.shape[1], self.error_score)
        for split_idx in range(self.shape[1]):
            table.copy_from(
                self, candidates, split_idx, range(len(candidates)), split_idx
            )
        return table

    def to_stored(self, candidate_idx: int, split_idx: int) -> list[Any] | None:
        """Return one result in the checkpoint's format, or None if it failed."""
        entry = candidate_idx, split_idx
        if entry in self.fit_failures or entry in self.score_failures:
            return None
        scores = [
            [None if name == "score" else name, *(float(a[entry]) for a in arrays)]
            for name, arrays in self.scores.items()
        ]
        stored = [float(self.fit_time[entry]), float(self.score_time[entry]), scores]
        if (kept := self.predictions.get(entry)) is not None:
            stored.append([kept.classes, kept.values, kept.error_bounds])
        return stored

    def set_stored(self, candidate_idx: int, split_idx: int, stored: list[Any]) -> None:
        """Set one result from what `to_stored` returned."""
        entry = candidate_idx, split_idx
        self.fit_time[entry], self.score_time[entry], scores, *kept = stored
        for name, *values in scores:
            for array, value in zip(self.metric(name or "score"), values):
                array[entry] = value
        if kept:
            self.predictions[entry] = Predictions([0], *kept[0])


def near_ties(
    means: np.ndarray,
    error_bounds: np.ndarray,
    identities: Sequence[Hashable],
    n_ranked: int,
) -> list[int]:
    """Return the candidates whose rounding errors could change the first ranks.

    `n_ranked` is the number of ranks that matter. Candidates with the same identity
    are one fit, so they tie in scikit-learn too.
    """
    members = defaultdict(list)
    for idx in np.flatnonzero(np.isfinite(means)).tolist():
        members[identities[idx]].append(idx)
    if not members or not error_bounds.any():
        return []
    groups = sorted(members.values(), key=lambda group: -means[group[0]])
    firsts = [group[0] for group in groups]
    low, high = (means[firsts] + sign * error_bounds[firsts] for sign in (-1, 1))
    overlaps = np.zeros(len(groups), dtype=bool)
    overlaps[1:] = np.minimum.accumulate(low)[:-1] <= high[1:]
    overlaps[:-1] |= np.maximum.accumulate(high[::-1])[::-1][1:] >= low[:-1]
    may_rank = high >= low[:n_ranked].min()
    is_near_tie = overlaps & may_rank & (error_bounds[firsts] > 0)
    return sorted(
        idx for position in np.flatnonzero(is_near_tie) for idx in groups[position]
    )
