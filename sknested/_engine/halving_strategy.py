"""The strategy for scikit-learn's successive halving searches."""

import copy
from collections.abc import Callable
from math import ceil

from sklearn.base import BaseEstimator

from .._utils.fixes.search import drive_search, prepare_halving_search
from .._utils.indexing import take_rows
from .._utils.typing import CVResults, Params
from .context import FitContext
from .sklearn_strategy import SklearnSearchStrategy
from .strategies import EvaluationRequest, Ranking


class HalvingSearchStrategy(SklearnSearchStrategy):
    """Runs a search that proposes each round from the scores of the one before.

    scikit-learn does that inside one call. So that all outer folds can advance
    together, the call is repeated for each round, with the same random state and
    with the scores that are known so far.
    """

    _is_repeated = _has_best_score = True

    def __init__(self, context: FitContext, search_idx: int) -> None:
        super().__init__(context, search_idx)
        if callable(self.template.refit):
            context.log.warn(
                "A halving search ignores a callable refit, and picks the best "
                "candidate of its last round. Use a grid or randomized search to "
                "apply the rule."
            )

    def ask(self) -> EvaluationRequest | None:
        self._run_until_scores_are_needed()
        return self.requests[-1] if len(self.requests) > len(self.results) else None

    def count_fits(self) -> int:
        # The sizes of the rounds do not depend on the scores, so a dry run shows them.
        dry_run = copy.copy(self)
        dry_run.requests, dry_run.results = [], []
        while dry_run.ask():
            dry_run.add_results()
        return sum(request.table.fit_time.size for request in dry_run.requests)

    def _fresh_search(self) -> BaseEstimator:
        search = super()._fresh_search()
        search.verbose = 0
        return search

    def _drive(self, evaluate: Callable[..., CVResults]) -> None:
        n_rows, y = self.context.data.n_rows, self.context.data.y
        if self.split is not None:
            n_rows, y = (
                self.split.train.size,
                take_rows(y, self.split.train.positions()),
            )
        prepare_halving_search(self.search, self.cv, n_rows, y)
        drive_search(self.search, evaluate, self.cv)

    def _rankings(self, params: list[Params]) -> list[Ranking]:
        if self.context.options.families is not None:
            raise ValueError(
                "families needs every candidate scored on the same rows, but a halving "
                "search drops candidates after each round. Use a grid or randomized "
                "search, or leave out families."
            )
        # The survivors' order matters too: it breaks exact ties in later rounds.
        n_kept = ceil(len(params) / self.template.factor)
        return [Ranking(self.metric, range(len(params)), n_kept)]
