"""The strategy for scikit-learn's grid, randomized and halving searches.

The search object itself proposes the candidates, builds ``cv_results_`` and picks the
winner. Only the fitting and scoring are taken from it.
"""

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from math import ceil

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, clone

from .._model_selection.indices import PackedIndices, Split
from .._results.result import OuterFoldResult
from .._scoring.scorers import Scorers
from .._utils.estimators import clone_with_params, shallow_copy_with
from .._utils.fixes.search import (
    drive_search,
    format_results,
    prepare_halving_search,
    result_attributes,
    select_best_index,
)
from .._utils.indexing import take_rows
from .._utils.typing import CVResults, Params, RefitRule
from .candidates import candidates_by_family, explicit_scorers
from .context import FitContext, route_for
from .failures import NoWinnerError, check_finite_scores, check_some_fit_worked
from .pooling import PooledScorer
from .score_table import ScoreTable
from .strategies import EvaluationRequest, Ranking, SearchStrategy, Winner


def deciding_metric(refit: RefitRule, names: list[str]) -> str:
    """Return the metric that a ``refit`` argument selects, by default the first."""
    chosen = getattr(refit, "metric", None) if callable(refit) else refit
    if names == ["score"] or not isinstance(chosen, str):
        return names[0]
    if chosen not in names:
        raise ValueError(
            f"With several metrics, refit must name one of {names}, or be a "
            f"callable, True (the first metric) or False, but it names {chosen!r}."
        )
    return chosen


class _DrawnSplits:
    """A splitter that gives splits which were drawn before."""

    def __init__(self, splits: list[Split]) -> None:
        self.splits = splits

    def split(self, X: None = None, y: None = None) -> Iterator[tuple[np.ndarray, ...]]:
        for split in self.splits:
            yield split.train.positions(), split.test.positions()

    def get_n_splits(self, X: None = None, y: None = None) -> int:
        return len(self.splits)


class _ScoresNeeded(Exception):
    """Leaves the search's loop at the first round that has no scores yet."""


class SklearnSearchStrategy(SearchStrategy):
    """Runs a grid or randomized search, which has a single round."""

    # Whether an unseeded search has to draw the same candidates more than once.
    repeats_draws = False

    def __init__(self, context: FitContext, search_idx: int) -> None:
        super().__init__(context, search_idx)
        assert context.inner_scorers is not None
        self.template, self.scorers = context.search, context.inner_scorers
        self.cv = _DrawnSplits(context.splits.inner[search_idx])
        self.seed = self._draw_seed()
        self.requests: list[EvaluationRequest] = []
        # ``cv_results_`` as it stood after each round.
        self.results: list[CVResults] = []
        self.search = self.template

    # Asking and telling

    def count_fits(self) -> int:
        request = self.ask()
        return request.table.fit_time.size if request else 0

    def ask(self) -> EvaluationRequest | None:
        if not self.requests:
            self._run_until_scores_are_needed()
        return None if self.results else self.requests[0]

    def tell(self, request: EvaluationRequest) -> None:
        check_some_fit_worked(request, self._description)
        self.add_results()

    def _draw_seed(self) -> int | None:
        """Return a seed for an unseeded search whose draws have to be repeated."""
        is_repeated = self.repeats_draws or self.context.checkpoint is not None
        if not is_repeated or getattr(self.template, "random_state", 0) is not None:
            return None
        seed, checkpoint = int(np.random.randint(2**31 - 1)), self.context.checkpoint
        return checkpoint.same_seed(seed, self.split) if checkpoint else seed

    def _fresh_search(self) -> BaseEstimator:
        search = shallow_copy_with(self.template, verbose=0)
        if self.seed is not None:
            search.random_state = np.random.RandomState(self.seed)
        elif hasattr(search, "random_state"):
            search.random_state = copy.deepcopy(search.random_state)
        return search

    def _run_until_scores_are_needed(self) -> None:
        """Run the search from its start, and add a request if it has a new round."""
        known = iter(self.results)

        def evaluate(
            params: Iterable[Params],
            cv: _DrawnSplits | None = None,
            more_results: dict[str, list] | None = None,
            **_: object,
        ) -> CVResults:
            params, splits = list(params), self.cv.splits
            if cv is not None and cv is not self.cv:
                # Drawn on every run, since the draws advance the random state.
                splits = [
                    Split(*map(PackedIndices.of, p)) for p in cv.split(None, None)
                ]
            if (results := next(known, None)) is not None:
                return results
            self.requests.append(self._request(params, splits, self._n_ranked(params)))
            self.requests[-1].more_results = more_results or {}
            raise _ScoresNeeded

        self.search = self._fresh_search()
        with self.context.log.collecting(), suppress(_ScoresNeeded):
            self._drive(evaluate)

    def _drive(self, evaluate: Callable[..., CVResults]) -> None:
        drive_search(self.search, evaluate, self.cv)

    def _request(
        self, params: list[Params], splits: list[Split], n_ranked: int
    ) -> EvaluationRequest:
        """Return a request in which the first `n_ranked` ranks decide something."""
        if not params:
            raise ValueError(
                "No fits were performed, because the grid is empty. Give at least one "
                "candidate, or leave out param_grid to cross-validate the estimator "
                "as it is."
            )
        table = ScoreTable(len(params), len(splits), self.scorers.error_score)
        pooled = self._pooled_scorer(params) if self.scorers.pooled else None
        return EvaluationRequest(
            params, splits, table, self._rankings(params, n_ranked), pooled
        )

    def _n_ranked(self, params: list[Params]) -> int:
        return 1

    def _rankings(self, params: list[Params], n_ranked: int) -> list[Ranking] | None:
        rule = self.template.refit
        if hasattr(rule, "check_candidates"):
            rule.check_candidates(params)
        families = candidates_by_family(self.context, params)
        if callable(rule):
            return None
        groups: list[Sequence[int]] = [range(len(params)), *families.values()]
        return [Ranking(self.metric, candidates, n_ranked) for candidates in groups]

    def _pooled_scorer(self, params: list[Params]) -> PooledScorer:
        @cache
        def model_and_scorers(idx: int) -> tuple[BaseEstimator, Scorers]:
            model = clone_with_params(self.template.estimator, params[idx])
            return model, explicit_scorers(self.scorers, model)

        return PooledScorer(self.context.data, model_and_scorers)

    # Results

    @property
    def _description(self) -> str:
        if self.split is None:
            return self.context.options.subject
        return f"the inner search of outer fold {self.search_idx}"

    @property
    def metric_names(self) -> list[str]:
        """The inner metrics. Those of a callable are known once it has been called."""
        return self.scorers.names_among(
            [n for r in self.requests for n in r.table.scores]
        )

    @property
    def metric(self) -> str:
        """The name of the metric that picks the winner."""
        return deciding_metric(self.template.refit, self.metric_names)

    def add_results(self) -> None:
        """Compute ``cv_results_`` from the tables of all requests so far."""
        names, entries = self.metric_names, []
        more_results = defaultdict(list)
        for request in self.requests:
            entries += _entries(request.table, names)
            for key, values in request.more_results.items():
                more_results[key].extend(values)
        params = [setting for request in self.requests for setting in request.params]
        with warnings.catch_warnings(), np.errstate(invalid="ignore"):
            # The user is told once for all folds.
            warnings.filterwarnings("ignore", "One or more of the")
            results = format_results(
                self.search, params, len(self.cv.splits), entries, more_results
            )
        for name in names if self.requests[0].pooled else ():
            means = np.concatenate([r.mean_scores(name)[0] for r in self.requests])
            ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min")
            results[f"mean_test_{name}"] = means
            results[f"rank_test_{name}"] = ranks.astype(np.int32)
        self.results.append(results)

    def restricted_to(self, candidates: list[int]) -> "SklearnSearchStrategy":
        """Return the finished search as it would be with only some candidates."""
        (request,), part = self.requests, copy.copy(self)
        params = [request.params[idx] for idx in candidates]
        pooled = request.pooled and self._pooled_scorer(params)
        table = ScoreTable(len(params), len(request.splits), self.scorers.error_score)
        table.assign(slice(None), request.table, candidates)
        part.requests = [
            EvaluationRequest(params, request.splits, table, pooled=pooled)
        ]
        part.results, part.search = [], copy.copy(self.search)
        vars(part).pop("best_index", None)
        part.add_results()
        return part

    @cached_property
    def best_index(self) -> int:
        """The winner's index in the results of all rounds."""
        refit, results = self.template.refit, self.results[-1]
        names = self.metric_names if callable(refit) else [self.metric]
        n_last = len(self.requests[-1].params)
        means = [results[f"mean_test_{name}"][-n_last:] for name in names]
        check_finite_scores(means, self.requests[-1], self._description)
        rule = refit if callable(refit) else True
        return select_best_index(self.search, rule, self.metric, results)

    def pick_winner(self) -> Winner:
        families: dict[str, Winner | str] = {}
        members = candidates_by_family(self.context, self.requests[0].params)
        winner = self._winner()
        for label, candidates in members.items():
            try:
                families[label] = self.restricted_to(candidates)._winner()
            except NoWinnerError as error:
                families[label] = str(error)
        return replace(winner, families=families)

    def _winner(self) -> Winner:
        context, results, metric = self.context, self.results[-1], self.metric
        shown = result_attributes(self.search, results, self.best_index)
        inner = OuterFoldResult(
            params=results["params"][self.best_index],
            inner_score=results[f"mean_test_{metric}"][self.best_index],
            inner_key=f"mean_test_{metric}",
            inner_results=shown["cv_results_"],
            all_rounds=shown.get("all_cv_results_"),
        )
        search = None
        if self.split is None or context.options.return_estimator:
            search = self._finished_search(inner)
            vars(search).update(shown)
        model = clone_with_params(self.template.estimator, inner.params)
        route = route_for(model, context.fit_route, context.data)
        return Winner(model, route, inner, metric, self.requests, search)

    def _finished_search(self, inner: OuterFoldResult) -> BaseEstimator:
        """Return the search with the user's settings, its scorers and its winner."""
        search, template = copy.copy(self.search), self.template
        search.estimator = clone(template.estimator)
        search.cv = self.context.splits.inner_cv(self.search_idx)
        for name in {"verbose", "random_state"}.intersection(vars(template)):
            setattr(search, name, copy.deepcopy(getattr(template, name)))
        search.scorer_ = self.scorers.scorer_attribute
        search.multimetric_ = self.scorers.multimetric or self.metric_names != ["score"]
        search.best_params_ = inner.params
        if not callable(template.refit):
            search.best_score_ = inner.inner_score
        return search


class HalvingSearchStrategy(SklearnSearchStrategy):
    """Runs a search that proposes each round from the scores of the one before.

    scikit-learn does that inside one call. So that all outer folds can advance
    together, the call is repeated for each round, with the same random state and
    with the scores that are known so far.
    """

    repeats_draws = True

    @classmethod
    def for_all_searches(cls, context: FitContext) -> Sequence[SearchStrategy]:
        for option, is_set in {
            "families": context.options.families is not None,
            "screen=True": context.options.screen,
            "A callable refit": callable(context.search.refit),
        }.items():
            if is_set:
                raise ValueError(
                    f"{option} needs every candidate scored on the same rows, but a "
                    "halving search drops candidates after each round, and picks the "
                    "best of the last. Use a grid or randomized search."
                )
        return super().for_all_searches(context)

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

    def _drive(self, evaluate: Callable[..., CVResults]) -> None:
        n_rows, y = self.context.data.n_rows, self.context.data.y
        if self.split is not None:
            n_rows = self.split.train.size
            y = take_rows(y, self.split.train.positions())
        prepare_halving_search(self.search, self.cv, n_rows, y)
        drive_search(self.search, evaluate, self.cv)

    def _n_ranked(self, params: list[Params]) -> int:
        # The survivors' order matters too: it breaks exact ties in later rounds.
        return ceil(len(params) / self.template.factor)


def _entries(table: ScoreTable, names: list[str]) -> list[dict[str, object]]:
    """Return one dict for each candidate and split, as ``_fit_and_score`` gives it."""
    columns: dict[str, list] = {
        "fit_time": table.fit_time.ravel().tolist(),
        "score_time": table.score_time.ravel().tolist(),
    }
    for side in ("test", "train"):
        scores = [getattr(table.metric(name), side).ravel().tolist() for name in names]
        columns[f"{side}_scores"] = [
            dict(zip(names, values)) for values in zip(*scores)
        ]
    return [dict(zip(columns, values)) for values in zip(*columns.values())]
