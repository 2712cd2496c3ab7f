"""One fit of a nested search, from its arguments to its result."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._composites.base import TIME_ORDER
from .._composites.inputs import is_pairwise
from .._leakage.caller import EarlierSteps
from .._utils.data import Dataset
from .._utils.estimators import is_nested_search
from .._utils.fixes.search import can_drive, is_halving
from .._utils.typing import MatrixLike, Params, VectorLike
from .._utils.warning_log import WarningLog
from .context import FitContext, FitOptions, prepare_fit, search_after_steps
from .evaluation import evaluate_candidates
from .failures import warn_of_inner_failures, warn_of_outer_failures
from .fit_and_predict import SharedFitError
from .metric_checks import decide_pooling
from .opaque_strategy import OpaqueSearchStrategy, finish_opaque_search
from .outer_fold import FoldOutcome, OuterFoldTask, SearchOutcome
from .refits import Refits
from .screening_strategy import ScreeningStrategy
from .self_check import check_shared_fits
from .sklearn_strategy import HalvingSearchStrategy, SklearnSearchStrategy
from .strategies import SearchStrategy, Winner


class NestedRun(NamedTuple):
    """The fitted search on all rows, the outer folds, and what they were fitted with.

    `description` holds what the methods paragraph cannot read off the search and its
    splits.
    """

    search: BaseEstimator
    outcome: SearchOutcome
    families: dict[str, SearchOutcome]
    context: FitContext
    description: Params

    @property
    def folds(self) -> list[FoldOutcome]:
        """The outer folds."""
        return self.outcome.folds


def run_nested_cv(
    search: BaseEstimator,
    data: Dataset,
    options: FitOptions,
    log: WarningLog,
    reached: tuple[EarlierSteps, Dataset] | None = None,
) -> NestedRun:
    """Fit an unfitted search in every outer fold and on all rows. It is not changed.

    If `data` is the output of earlier steps, `reached` holds them and their input,
    which the outer folds then split.
    """
    earlier, given = reached or (None, data)
    with ExitStack() as resources:
        context = prepare_fit(search, given, options, log, resources, earlier)
        context = decide_pooling(context)
        try:
            return _run(context, data, resources)
        except SharedFitError as error:
            log.warn(
                f"A shared fit cannot be trusted: {error}. All candidates are fitted "
                "one by one instead, so the results are right, but slow. Upgrade "
                "sknested, or report this with the versions of your libraries.",
                RuntimeWarning,
            )
        if context.checkpoint is not None:
            context.checkpoint.discard(context.score_keys)
        plain = replace(context, options=replace(options, share_work=False))
        return _run(plain, data, resources)


def _run(context: FitContext, data: Dataset, resources: ExitStack) -> NestedRun:
    """Search, refit and check. `data` is what the search on all rows gets."""
    final_context = context
    if context.earlier is not None:
        final_context = _after_steps(
            context, len(context.splits.outer), data, resources
        )
    *winners, final = _find_winners_after_steps(context, final_context)
    warn_of_inner_failures([*winners, final], context)

    refits = Refits(context, final)
    folds = refits.outer_folds(winners)
    families = _fit_families(winners, final, refits)
    search = _fit_final_model(final, folds, context, final_context)
    if final.is_opaque:
        is_tuned = any(outcome.fold.params for outcome in folds)
        outcome = SearchOutcome(
            folds,
            getattr(search, "best_score_", np.nan),
            getattr(search, "best_params_", None),
            None if is_tuned else [outcome.fold for outcome in folds],
        )
    else:
        outcome = _outcome(final, folds, refits)
    is_comparable = context is final_context and context.options.scoring is None
    check_shared_fits(final, final_context, refits.outcomes if is_comparable else {})
    context.progress.advance()

    warn_of_outer_failures(folds, context)
    description = final.description
    if context.earlier is not None:
        description = description | {"n_earlier_steps": len(context.earlier.steps)}
    return NestedRun(search, outcome, families, context, description)


def _find_winners(context: FitContext) -> list[Winner]:
    """Run the search of each outer fold, and last that on all rows."""
    kind: type[SearchStrategy] = SklearnSearchStrategy
    if not context.info.is_driven:
        kind = OpaqueSearchStrategy
    elif is_halving(context.search):
        kind = HalvingSearchStrategy
    elif context.options.screen:
        kind = ScreeningStrategy
    strategies = kind.for_all_searches(context)
    if context.progress.is_watched:
        context.progress.start(sum(s.count_fits() + 1 for s in strategies))
    evaluate_candidates(strategies, context)
    return [strategy.pick_winner() for strategy in strategies]


def _find_winners_after_steps(
    context: FitContext, final_context: FitContext
) -> list[Winner]:
    """Return what `_find_winners` does, with any earlier steps fitted in each fold."""
    if context.earlier is None or not context.info.is_driven:
        return _find_winners(context)
    winners, n_searches = [], len(context.splits.searched)
    is_kernel = any(map(is_pairwise, context.whole_info.kinds))
    context.progress.start(2 * n_searches - 1)
    for fold_idx, split in enumerate(context.splits.outer):
        rows = split.train.positions()
        train = context.data.subset(rows, rows if is_kernel else None)
        X, y, params = context.earlier.fit(train, split).output
        params.pop(TIME_ORDER, None)
        data = Dataset.checked(X, y, params)
        with ExitStack() as resources:
            winners += _find_winners(_after_steps(context, fold_idx, data, resources))
        context.progress.advance()
    return winners + _find_winners(final_context)


def _after_steps(
    context: FitContext, search_idx: int, data: Dataset, resources: ExitStack
) -> FitContext:
    return decide_pooling(search_after_steps(context, search_idx, data, resources))


def _fit_families(
    winners: list[Winner], final: Winner, refits: Refits
) -> dict[str, SearchOutcome]:
    """Return, by label, the outer folds of each family that has a winner everywhere."""
    outcomes = {}
    for label in final.families:
        found = [winner.families[label] for winner in (*winners, final)]
        own = [winner for winner in found if isinstance(winner, Winner)]
        if reason := next((text for text in found if isinstance(text, str)), None):
            refits.context.log.warn(f"The family {label!r} has no report. {reason}")
        else:
            folds = refits.outer_folds(own[:-1], is_family=True)
            outcomes[label] = _outcome(own[-1], folds, refits)
    return outcomes


def _outcome(final: Winner, folds: list[FoldOutcome], refits: Refits) -> SearchOutcome:
    """Join the outer folds with what the report needs of the search on all rows."""
    has_best_score = not callable(refits.context.search.refit)
    best_score = final.inner.inner_score if has_best_score else np.nan
    final_folds = refits.final_folds(final)
    return SearchOutcome(folds, best_score, final.inner.params, final_folds)


def _fit_final_model(
    final: Winner,
    folds: Sequence[FoldOutcome],
    context: FitContext,
    final_context: FitContext,
) -> BaseEstimator:
    """Return the fitted search on all rows.

    Its model is fitted in this process, so that it has the user's own classes.
    """
    info, is_opaque = context.info, final.is_opaque
    is_needed = bool(context.options.refit)
    if is_opaque:
        is_needed |= info.is_search or any(outcome.fold.params for outcome in folds)
    else:
        is_needed &= bool(info.search.refit)
    outcome = FoldOutcome()
    if is_needed:
        given = final_context.data.params
        route = {key: name for key, name in final.route.items() if name in given}
        task = OuterFoldTask(
            final.model, None, route, False, context.outer_scorers, True, is_opaque
        )
        outcome = final_context.workers.run_here(task)
    if is_opaque:
        return finish_opaque_search(outcome, folds, context)
    return final.fitted_search(outcome)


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
