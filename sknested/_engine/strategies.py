"""The protocol between the engine and one search on one set of rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from .._model_selection.indices import Split
from .._scoring.rounding import is_within_tolerance
from .._utils.typing import Params
from .context import FitContext
from .outer_fold import FoldOutcome, OuterFoldTask
from .pooling import PooledScorer
from .score_table import ScoreTable, near_ties


class Ranking(NamedTuple):
    """A search acts on the first `n_ranked` ranks of some candidates in one metric."""

    metric: str
    candidates: Sequence[int]
    n_ranked: int


@dataclass
class EvaluationRequest:
    """Candidates that a search wants scored on some splits, and the table for that.

    `rankings` says which ranks decide something; None means all ranks of all metrics.
    `pooled` is set if candidates are ranked by the scores of their pooled predictions.
    `more_results` holds further columns for ``cv_results_``.
    """

    params: list[Params]
    splits: list[Split]
    table: ScoreTable
    rankings: list[Ranking] | None = None
    pooled: PooledScorer | None = None
    more_results: dict[str, list] = field(default_factory=dict)

    def mean_scores(self, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the score that ranks each candidate, and a bound on its error."""
        if self.pooled is not None:
            return self.pooled.score(metric, self.table, self.splits)
        scores, _, bounds = self.table.metric(metric)
        with np.errstate(invalid="ignore"):
            rounding = 2 * np.spacing(np.abs(scores).max(axis=1))
            bounds = np.where(bounds.any(axis=1), bounds.mean(axis=1) + rounding, 0)
            return scores.mean(axis=1), bounds

    def near_ties(self, identities: Sequence[Hashable]) -> list[int]:
        """Return the candidates whose rounding errors could change a decision.

        Candidates that are one and the same fit have the same identity.
        """
        names, everyone = list(self.table.scores), range(len(self.params))
        rankings = self.rankings or [Ranking(n, everyone, len(everyone)) for n in names]
        means = {name: self.mean_scores(name) for name in names}
        found: set[int] = set()
        for scores, bounds in means.values():
            is_too_far = (bounds > 0) & ~is_within_tolerance(scores, bounds)
            found.update(np.flatnonzero(is_too_far).tolist() if self.pooled else ())
        for metric, candidates, n_ranked in rankings if names else ():
            # The names that a callable returns were not known when the search asked.
            scores, bounds = means.get(metric) or means[names[0]]
            chosen = list(candidates)
            own = [identities[idx] for idx in chosen]
            tied = near_ties(scores[chosen], bounds[chosen], own, n_ranked)
            found.update(chosen[position] for position in tied)
        return sorted(found)


class FinishedSearch(NamedTuple):
    """The table of each round, the winner's index in the last one, and its metric."""

    tables: list[ScoreTable]
    winner_idx: int
    metric: str


class SearchStrategy(Protocol):
    """One search, on an outer training set or on all rows."""

    def __init__(self, context: FitContext, search_idx: int) -> None:
        """Prepare the search of an outer fold. The last index is for all rows."""

    def count_fits(self) -> int:
        """Return how many scores `ask` will request in all."""

    def ask(self) -> EvaluationRequest | None:
        """Return the next candidates to score, or None if the search is over."""

    def tell(self, request: EvaluationRequest) -> None:
        """Take back the last request, whose table has been filled."""

    def pick_winner(self) -> FinishedSearch | None:
        """Return how the search ended, or None if it scores its candidates itself."""

    def refit_task(self, folds: Sequence[FoldOutcome]) -> OuterFoldTask | None:
        """Return the task that fits the winner, or None if no model is wanted.

        For the search on all rows, `folds` holds the finished outer folds.
        """

    def finish(self, outcome: FoldOutcome, folds: Sequence[FoldOutcome]) -> FoldOutcome:
        """Add the search's own results to the outcome of `refit_task`.

        If the outcome keeps what was fitted, that becomes the fitted search.
        """
