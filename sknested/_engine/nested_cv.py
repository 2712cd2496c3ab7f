"""One fit of a nested search, from its arguments to its result."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._composites.inputs import is_pairwise
from .._results.result import OuterFoldResult
from .._scoring.scorers import Scorers
from .._utils.data import Dataset
from .._utils.estimators import clone_with_params, is_nested_search
from .._utils.fixes.search import HALVING_SEARCHES, can_drive
from .._utils.typing import MatrixLike, Params, VectorLike
from .._utils.warning_log import WarningLog
from .context import FitContext, FitOptions, prepare_fit
from .evaluation import evaluate_candidates
from .failures import warn_of_inner_failures, warn_of_outer_failures
from .families import fit_family_winners
from .halving_strategy import HalvingSearchStrategy
from .metric_checks import decide_pooling
from .opaque_strategy import OpaqueSearchStrategy
from .outer_fold import FoldOutcome, OuterFoldTask, SearchOutcome
from .sklearn_strategy import SklearnSearchStrategy
from .stored_folds import StoredFolds
from .strategies import SearchStrategy


class NestedRun(NamedTuple):
    """The fitted search on all rows, the outer folds, and what they were fitted with.

    `pooled` names the outer metrics whose nested score is a pooled one.
    """

    search: BaseEstimator
    outcome: SearchOutcome
    families: dict[str, SearchOutcome]
    pooled: tuple[str, ...]
    context: FitContext
    description: Params

    @property
    def folds(self) -> list[FoldOutcome]:
        """The outer folds."""
        return self.outcome.folds


def run_nested_cv(
    search: BaseEstimator, data: Dataset, options: FitOptions, log: WarningLog
) -> NestedRun:
    """Fit an unfitted search in every outer fold and on all rows. It is not changed."""
    with ExitStack() as resources:
        context = prepare_fit(search, data, options, log, resources)
        context = decide_pooling(context)
        strategies = _make_strategies(context)
        evaluate_candidates(strategies, context)
        folds = _fit_outer_folds(strategies, context)
        families = fit_family_winners(strategies, folds, context)
        search = _fit_final_model(strategies[-1], folds, context).fitted
        params, final_folds = getattr(search, "best_params_", None), None
        if params and context.inner_scorers is not None:
            final_folds = _fit_final_winner(params, folds, context)
    warn_of_outer_failures(folds, context)
    outcome = SearchOutcome(
        folds,
        getattr(search, "best_score_", np.nan),
        params,
        final_folds,
    )
    return NestedRun(
        search, outcome, families, context.outer_scorers.pooled, context, {}
    )


def _fit_final_winner(
    params: Params, folds: list[FoldOutcome], context: FitContext
) -> list[OuterFoldResult]:
    """Return the final winner's responses on each outer test set."""
    winner = clone_with_params(context.info.estimator, params)
    route = context.route_for(winner, context.fit_route)
    found = {idx: outcome.fold for idx, outcome in enumerate(folds)}
    lost = [idx for idx, fold in found.items() if repr(fold.params) != repr(params)]
    tasks = [
        OuterFoldTask(
            winner,
            context.splits.outer[idx],
            route,
            is_pairwise(winner),
            Scorers(()),
            False,
        )
        for idx in lost
    ]
    for task_idx, outcome in context.workers.run(tasks):
        found[lost[task_idx]] = outcome.fold
    return list(found.values())


def _make_strategies(context: FitContext) -> list[SearchStrategy]:
    """Return one strategy for each outer fold, and a last one for all rows."""
    kind: type[SearchStrategy] = SklearnSearchStrategy
    if context.inner_scorers is None:
        kind = OpaqueSearchStrategy
    elif type(context.search) in HALVING_SEARCHES:
        kind = HalvingSearchStrategy
    strategies = [kind(context, idx) for idx in range(len(context.splits.searched))]
    if context.progress.is_watched:
        context.progress.start(sum(s.count_fits() + 1 for s in strategies))
    return strategies


def _fit_outer_folds(
    strategies: list[SearchStrategy], context: FitContext
) -> list[FoldOutcome]:
    """Pick each fold's winner, refit it and score it on the fold's test rows."""
    warn_of_inner_failures([s.pick_winner() for s in strategies], context)
    tasks = [task for strategy in strategies[:-1] if (task := strategy.refit_task([]))]
    stored = StoredFolds(tasks, context)
    outcomes = stored.load()
    context.progress.skip(len(outcomes))
    missing = [idx for idx in range(len(tasks)) if idx not in outcomes]
    for position, outcome in context.workers.run([tasks[idx] for idx in missing]):
        fold_idx = missing[position]
        outcome = outcomes[fold_idx] = strategies[fold_idx].finish(outcome, [])
        stored.save(fold_idx, outcome)
        context.progress.finish_fold(fold_idx, outcome.test_scores, outcome.fold.params)
    return [outcomes[idx] for idx in range(len(tasks))]


def _fit_final_model(
    strategy: SearchStrategy, folds: list[FoldOutcome], context: FitContext
) -> FoldOutcome:
    """Fit the final model in this process, so that it has the user's own classes."""
    task = strategy.refit_task(folds)
    outcome = context.workers.run_here(task) if task else FoldOutcome()
    context.progress.advance()
    return strategy.finish(outcome, folds)


def fit_search(
    search: BaseEstimator, X: MatrixLike, y: VectorLike | None, params: Params
) -> BaseEstimator:
    """Return a search fitted on all rows, with shared work if the engine can run it.

    A nested search, which runs the engine itself, is fitted in place.
    """
    if is_nested_search(search):
        return search.fit(X, y, **params)
    options = FitOptions()
    if can_drive(search):
        options = FitOptions(verbose=search.verbose, pre_dispatch=search.pre_dispatch)
    return run_nested_cv(
        search, Dataset.checked(X, y, params), options, WarningLog()
    ).search
