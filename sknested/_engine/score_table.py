"""The scores and times of candidates on splits, and which of them are near ties."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._scoring.predictions import Predictions
from .._utils.typing import ErrorScore
from .model_scores import Failure

# Some candidates on all splits, or on the one with an index.
Index: TypeAlias = slice | list[int] | tuple[list[int], int]
_OTHER_ARRAYS = "fit_time", "score_time", "failures", "predictions", "descriptions"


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

    All arrays have the shape (n_candidates, n_splits).

    Attributes
    ----------
    scores : dict of MetricScores
        By the metric's name.

    fit_time, score_time : ndarray of float
        In seconds.

    failures : ndarray of Failure or None
        The error of the fit, or of one of its scorers.

    predictions : ndarray of Predictions or None
        Those on the test set, if the scores are to be pooled.

    descriptions : ndarray of OuterFoldResult or None
        What the report needs of the fitted model, if the request asks for it.
    """

    def __init__(
        self, n_candidates: int, n_splits: int, error_score: ErrorScore
    ) -> None:
        self.shape = n_candidates, n_splits
        self.error_score = np.nan if isinstance(error_score, str) else error_score
        self.scores: dict[str, MetricScores] = {}
        self.fit_time, self.score_time = np.zeros((2, *self.shape))
        objects = np.full((3, *self.shape), None)
        self.failures, self.predictions, self.descriptions = objects

    def metric(self, name: str) -> MetricScores:
        """Return the arrays of one metric, which can be written to."""
        if name not in self.scores:
            test, train = np.full((2, *self.shape), self.error_score, dtype=float)
            self.scores[name] = MetricScores(test, train, np.zeros(self.shape))
        return self.scores[name]

    def assign(self, here: Index, source: "ScoreTable", there: Index) -> None:
        """Do ``self[here] = source[there]`` for all arrays."""
        for name in self.scores | source.scores:
            for ours, theirs in zip(self.metric(name), source.metric(name)):
                ours[here] = theirs[there]
        for name in _OTHER_ARRAYS:
            getattr(self, name)[here] = getattr(source, name)[there]

    def failed(self) -> list[Failure]:
        """Return the failures, one for each candidate and split that has any."""
        return list(self.failures[self.failures.nonzero()])

    def to_stored(self, candidate_idx: int, split_idx: int) -> list[Any] | None:
        """Return one result in the checkpoint's format, or None if it failed."""
        entry = candidate_idx, split_idx
        if self.failures[entry]:
            return None
        scores = [
            [None if name == "score" else name, *(float(a[entry]) for a in arrays)]
            for name, arrays in self.scores.items()
        ]
        stored = [float(self.fit_time[entry]), float(self.score_time[entry]), scores]
        if (kept := self.predictions[entry]) is not None:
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
