"""The strategy for scikit-learn's grid, randomized and halving searches.

The search object itself proposes the candidates, builds ``cv_results_`` and picks the
winner. Only the fitting and scoring are taken from it.
"""

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, clone

from .._composites.inputs import is_pairwise
from .._model_selection.indices import PackedIndices, Split
from .._scoring.scorers import Scorers
from .._utils.estimators import clone_with_params
from .._utils.fixes.search import (
    drive_search,
    format_results,
    result_attributes,
    select_best_index,
)
from .._utils.typing import CVLike, CVResults, Params, RefitRule
from .candidates import explicit_scorers
from .context import FitContext
from .failures import check_finite_scores, check_some_fit_worked
from .family_labels import candidates_by_family
from .outer_fold import FoldOutcome, OuterFoldTask
from .pooling import PooledScorer
from .score_table import ScoreTable
from .strategies import EvaluationRequest, FinishedSearch, Ranking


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


class SklearnSearchStrategy:
    """Runs a grid or randomized search, which has a single round.

    Parameters
    ----------
    context : FitContext
        Its search is the one to run, and is not changed.

    search_idx : int
        The index of the outer fold; the last one stands for all rows.
    """

    def __init__(self, context: FitContext, search_idx: int) -> None:
        assert context.inner_scorers is not None
        self.context, self.search_idx = context, search_idx
        self.template, self.scorers = context.search, context.inner_scorers
        self.split = context.splits.searched[search_idx]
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
        check_some_fit_worked(request, self._description, self.context.data)
        self.add_results()

    def _draw_seed(self) -> int | None:
        """Return a seed for an unseeded search whose draws have to be repeated."""
        if (
            getattr(self.template, "random_state", 0) is not None
            or not self._is_repeated
        ):
            return None
        seed, checkpoint = int(np.random.randint(2**31 - 1)), self.context.checkpoint
        return checkpoint.same_seed(seed, self.split) if checkpoint else seed

    @property
    def _is_repeated(self) -> bool:
        return self.context.checkpoint is not None

    def _fresh_search(self) -> BaseEstimator:
        search = copy.copy(self.template)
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
            self.requests.append(self._request(params, splits, more_results or {}))
            raise _ScoresNeeded

        self.search = self._fresh_search()
        with self.context.log.collecting_warnings():
            try:
                self._drive(evaluate)
            except _ScoresNeeded:
                return

    def _drive(self, evaluate: Callable[..., CVResults]) -> None:
        drive_search(self.search, evaluate, self.cv)

    def _request(
        self, params: list[Params], splits: list[Split], more_results: dict[str, list]
    ) -> EvaluationRequest:
        if not params:
            raise ValueError(
                "No fits were performed, because the grid is empty. Give at least one "
                "candidate, or leave out param_grid to cross-validate the estimator "
                "as it is."
            )
        table = ScoreTable(len(params), len(splits), self.scorers.error_score)
        pooled = self._pooled_scorer(params) if self.scorers.pooled else None
        return EvaluationRequest(
            params, splits, table, self._rankings(params), pooled, more_results
        )

    def _rankings(self, params: list[Params]) -> list[Ranking] | None:
        rule = self.template.refit
        if hasattr(rule, "check_candidates"):
            rule.check_candidates(params)
        families = candidates_by_family(self.context, params)
        if callable(rule):
            return None
        groups: list[Sequence[int]] = [range(len(params)), *families.values()]
        return [Ranking(self.metric, candidates, 1) for candidates in groups]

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
            return "the search on all rows"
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

    def restricted_to(self, candidates: Sequence[int]) -> "SklearnSearchStrategy":
        """Return the finished search as it would be with only some candidates."""
        (request,), part = self.requests, copy.copy(self)
        params = [request.params[idx] for idx in candidates]
        pooled = request.pooled and self._pooled_scorer(params)
        table = request.table.take(candidates)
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

    @property
    def best_score(self) -> float:
        """The winner's mean inner score."""
        return self.results[-1][f"mean_test_{self.metric}"][self.best_index]

    def pick_winner(self) -> FinishedSearch:
        n_earlier = sum(len(request.params) for request in self.requests[:-1])
        tables = [request.table for request in self.requests]
        return FinishedSearch(tables, self.best_index - n_earlier, self.metric)

    def refit_task(self, folds: Sequence[FoldOutcome]) -> OuterFoldTask | None:
        context, params = self.context, self.results[-1]["params"][self.best_index]
        if self.split is None and not (context.options.refit and self.template.refit):
            return None
        winner = clone_with_params(self.template.estimator, params)
        return OuterFoldTask(
            winner,
            self.split,
            context.route_for(winner, context.fit_route),
            is_pairwise(winner),
            context.outer_scorers,
            keep_fitted=self.split is None or context.options.return_estimator,
        )

    def finish(self, outcome: FoldOutcome, folds: Sequence[FoldOutcome]) -> FoldOutcome:
        shown = result_attributes(self.search, self.results[-1], self.best_index)
        fold = replace(
            outcome.fold,
            params=self.results[-1]["params"][self.best_index],
            inner_score=self.best_score,
            inner_key=f"mean_test_{self.metric}",
            inner_results=shown["cv_results_"],
            all_rounds=shown.get("all_cv_results_"),
        )
        fitted = None
        if self.split is None or self.context.options.return_estimator:
            cv = self.context.splits.inner_cv(self.search_idx)
            fitted = self.as_fitted_search(outcome, self.best_index, cv)
        tables = [request.table for request in self.requests]
        seconds = sum(t.fit_time.sum() + t.score_time.sum() for t in tables)
        return replace(
            outcome, fold=fold, fitted=fitted, fit_time=outcome.fit_time + seconds
        )

    def as_fitted_search(
        self, refit: FoldOutcome, best_index: int, cv: CVLike
    ) -> BaseEstimator:
        """Return the search as its own ``fit`` would have left it."""
        search, template, results = (
            copy.copy(self.search),
            self.template,
            self.results[-1],
        )
        search.estimator, search.cv = clone(template.estimator), copy.deepcopy(cv)
        for name in {"verbose", "random_state"}.intersection(vars(template)):
            setattr(search, name, copy.deepcopy(getattr(template, name)))
        vars(search).update(result_attributes(search, results, best_index))
        search.scorer_ = self.scorers.scorer_attribute
        search.multimetric_ = self.scorers.multimetric or self.metric_names != ["score"]
        if template.refit or refit.fitted is not None or not search.multimetric_:
            search.best_params_ = results["params"][best_index]
            if self._has_best_score:
                search.best_score_ = results[f"mean_test_{self.metric}"][best_index]
        else:
            del search.best_index_
        if refit.fitted is None:
            search.refit = False
            return search
        if not callable(template.refit):
            search.refit = (
                self.metric if search.multimetric_ else template.refit or True
            )
        search.best_estimator_, search.refit_time_ = refit.fitted, refit.fit_time
        if hasattr(refit.fitted, "feature_names_in_"):
            search.feature_names_in_ = refit.fitted.feature_names_in_
        return search

    @property
    def _has_best_score(self) -> bool:
        return not callable(self.template.refit)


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
