"""The protocol between the engine and one search on one set of rows."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._model_selection.indices import Split
from .._results.result import OuterFoldResult
from .._scoring.score import is_within_tolerance
from .._utils.metadata_routing import ParamMapping
from .._utils.typing import Params
from .candidates import Candidate
from .context import FitContext
from .outer_fold import FoldOutcome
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

    Attributes
    ----------
    params : list of dict
        The candidates.

    splits : list of Split
        The splits to score each of them on.

    table : ScoreTable
        The engine writes the results into it.

    rankings : list of Ranking or None
        The ranks that decide something. None means all ranks of all metrics.

    pooled : PooledScorer or None
        Set if candidates are ranked by the scores of their pooled predictions.

    more_results : dict of list
        Further columns for ``cv_results_``.

    describes : bool
        Whether the table should also keep what the report needs of each fitted model.

    candidates : list of Candidate
        Set by the engine: what it built from `params`.

    shared : list of int
        Set by the engine: the candidates whose scores may come from a shared fit, and
        can be reproduced by a plain one.
    """

    params: list[Params]
    splits: list[Split]
    table: ScoreTable
    rankings: list[Ranking] | None = None
    pooled: PooledScorer | None = None
    more_results: dict[str, list] = field(default_factory=dict)
    describes: bool = False
    candidates: list[Candidate] = field(default_factory=list)
    shared: list[int] = field(default_factory=list)

    def mean_scores(self, metric: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the score that ranks each candidate, and a bound on its error."""
        if self.pooled is not None and self.pooled.applies(metric, self.splits):
            return self.pooled.score(metric, self.table, self.splits)
        scores, _, bounds = self.table.metric(metric)
        with np.errstate(invalid="ignore"):
            rounding = 2 * np.spacing(np.abs(scores).max(axis=1))
            bounds = np.where(bounds.any(axis=1), bounds.mean(axis=1) + rounding, 0)
            return scores.mean(axis=1), bounds

    def near_ties(self) -> set[int]:
        """Return the candidates whose rounding errors could change a decision."""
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
            own = [self.candidates[idx].node for idx in chosen]
            tied = near_ties(scores[chosen], bounds[chosen], own, n_ranked)
            found.update(chosen[position] for position in tied)
        return found


@dataclass(frozen=True)
class Winner:
    """What a finished search wants fitted on its rows, and how it got there.

    Attributes
    ----------
    model : estimator
        The unfitted winner, or the whole search if that runs its own ``fit``. The
        attributes after `route` are then not set.

    route : dict
        The metadata for its ``fit``.

    inner : OuterFoldResult
        The winner's parameters, and the inner scores.

    metric : str
        The name of the metric that it won by.

    requests : sequence of EvaluationRequest
        The rounds of the search, with their filled tables.

    search : estimator or None
        The search as its own ``fit`` would leave it before the refit, if it is kept.

    families : dict
        By label, the winner of each model family, or the reason why it has none.

    refitted : dict of FoldOutcome
        By split and `params_key`, the outer folds that the search has fitted already.

    description : dict
        What the methods paragraph needs to know of the strategy.
    """

    model: BaseEstimator
    route: ParamMapping
    inner: OuterFoldResult = field(default_factory=OuterFoldResult)
    metric: str = "score"
    requests: Sequence[EvaluationRequest] = ()
    search: BaseEstimator | None = None
    families: Mapping[str, "Winner | str"] = field(default_factory=dict)
    refitted: Mapping[tuple[Split, Hashable], FoldOutcome] = field(default_factory=dict)
    description: Params = field(default_factory=dict)

    @property
    def is_opaque(self) -> bool:
        """Whether the search runs its own ``fit``."""
        return not self.requests

    def outer_fold(self, refit: FoldOutcome) -> FoldOutcome:
        """Join the search's results with the outcome of the fit of `model`."""
        if self.is_opaque:
            return refit
        tables = [request.table for request in self.requests]
        seconds = sum(t.fit_time.sum() + t.score_time.sum() for t in tables)
        held_out = "classes", "responses", "diagnostics", "unavailable"
        return replace(
            refit,
            fold=replace(self.inner, **{n: getattr(refit.fold, n) for n in held_out}),
            fitted=None if refit.fitted is None else self.fitted_search(refit),
            fit_time=refit.fit_time + seconds,
        )

    def fitted_search(self, refit: FoldOutcome) -> BaseEstimator:
        """Return `search` with the model of `refit`, or as with ``refit=False``."""
        search: BaseEstimator = copy.copy(self.search)
        if refit.fitted is None:
            if search.multimetric_ and not search.refit:
                del search.best_index_, search.best_params_, search.best_score_
            search.refit = False
            return search
        if not callable(search.refit):
            search.refit = self.metric if search.multimetric_ else search.refit or True
        search.best_estimator_, search.refit_time_ = refit.fitted, refit.fit_time
        if hasattr(refit.fitted, "feature_names_in_"):
            search.feature_names_in_ = refit.fitted.feature_names_in_
        return search

    def index_in(self, request: EvaluationRequest) -> int | None:
        """Return the winner's position among the candidates of one round."""
        positions = (i for i, p in enumerate(request.params) if p is self.inner.params)
        return next(positions, None)


class SearchStrategy:
    """One search, on an outer training set or on all rows.

    Parameters
    ----------
    context : FitContext
        Its search is the one to run, and is not changed.

    search_idx : int
        The index of the outer fold; the last one stands for all rows.
    """

    def __init__(self, context: FitContext, search_idx: int) -> None:
        self.context, self.search_idx = context, search_idx
        self.split = context.splits.searched[search_idx]

    @classmethod
    def for_all_searches(cls, context: FitContext) -> Sequence["SearchStrategy"]:
        """Return a strategy for each outer fold and one for all rows, or raise."""
        return [cls(context, idx) for idx in range(len(context.splits.searched))]

    def count_fits(self) -> int:
        """Return how many scores `ask` is known to request."""
        return 0

    def ask(self) -> EvaluationRequest | None:
        """Return the next candidates to score, or None if the search is over."""
        return None

    def tell(self, request: EvaluationRequest) -> None:
        """Take back the last request, whose table has been filled."""

    def pick_winner(self) -> Winner:
        """Return how the search ended."""
        raise NotImplementedError
