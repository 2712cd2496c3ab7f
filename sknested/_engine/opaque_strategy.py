"""The strategy for any other search, and for an estimator that is not tuned."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import replace

import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV

from .._scoring.predictions import Predictions
from .._utils.estimators import SearchInfo, representative
from .._utils.fixes.search import BaseSearchCV, should_drive
from .._utils.metadata_routing import (
    ParamMapping,
    requested_by,
    routing_is_on,
    takes_keyword,
)
from .context import FitContext, route_for
from .outer_fold import FoldOutcome
from .refits import check_can_store
from .sklearn_strategy import SklearnSearchStrategy
from .strategies import SearchStrategy, Winner


class OpaqueSearchStrategy(SearchStrategy):
    """Asks for no scores, so that the search's own ``fit`` replaces a winner's."""

    @classmethod
    def for_all_searches(cls, context: FitContext) -> Sequence[SearchStrategy]:
        _check_options(context)
        return super().for_all_searches(context)

    def pick_winner(self) -> Winner:
        search = self._configured_search()
        route = self._fit_route(search)
        route = route_for(representative(search), route, self.context.data)
        return Winner(clone(search), route)

    def _configured_search(self) -> BaseEstimator:
        context, options = self.context, self.context.options
        search = copy.copy(context.search)
        if context.splits.inner:
            search.cv = context.splits.inner_cv(self.search_idx)
        if not context.info.is_search:
            return search
        if options.n_jobs is not None and hasattr(search, "n_jobs"):
            # The search on all rows runs alone, so it gets all the workers.
            search.n_jobs = options.n_jobs if self.split is None else 1
        rule = getattr(search, "refit", None)
        if self.split is None and not options.refit and rule is True:
            search.refit = False
        has_several = isinstance(getattr(search, "scoring", None), list | tuple | dict)
        if self.split is not None and has_several and rule is False:
            search.refit = next(iter(search.scoring))
        return search

    def _fit_route(self, search: BaseEstimator) -> ParamMapping:
        wants_groups = "groups" in inspect.signature(search.fit).parameters
        if routing_is_on():
            route = requested_by(search, "fit", self.context.data.params)
        else:
            route = dict(self.context.fit_route)
            wants_groups |= self.context.info.is_search and takes_keyword(
                search.fit, "groups"
            )
        if wants_groups and self.context.data.groups is not None:
            route["groups"] = "groups"
        return route


def finish_opaque_search(
    final: FoldOutcome, folds: Sequence[FoldOutcome], context: FitContext
) -> BaseEstimator:
    """Return ``search_``, given the fit on all rows and the outer folds."""
    search = final.fitted
    if not (context.info.is_search or hasattr(search, "best_params_")):
        return _as_grid_search(folds, context).fitted_search(final)
    if not context.options.refit and getattr(search, "refit", None):
        vars(search).pop("best_estimator_", None)
        vars(search)["refit"] = False
    return search


def _as_grid_search(folds: Sequence[FoldOutcome], context: FitContext) -> Winner:
    """Present an estimator that is not tuned as a search with one candidate."""
    options, scorers = context.options, context.outer_scorers
    search = GridSearchCV(
        context.search,
        {},
        scoring=options.scoring,
        refit=options.refit,
        error_score=options.error_score,
        return_train_score=options.return_train_score,
    )
    outer, outer_cv = context.splits.outer, context.splits.outer_cv
    splits = replace(context.splits, outer=[], inner=[outer], search_cv=outer_cv)
    context = replace(
        context, info=SearchInfo.of(search), splits=splits, inner_scorers=scorers
    )
    strategy = SklearnSearchStrategy(context, 0)
    strategy.ask()
    table = strategy.requests[0].table
    for split_idx, fold in enumerate(folds):
        table.fit_time[0, split_idx] = fold.fit_time
        table.score_time[0, split_idx] = fold.score_time
        responses = {m: [response] for m, response in fold.fold.responses.items()}
        table.predictions[0, split_idx] = Predictions(
            [0], fold.fold.classes, [responses]
        )
        for name, score in fold.test_scores.items():
            table.metric(name).test[0, split_idx] = score
        for name, score in fold.train_scores.items():
            table.metric(name).train[0, split_idx] = score
    strategy.add_results()
    strategy.best_index = 0  # also if it has no score
    return strategy.pick_winner()


def _check_options(context: FitContext) -> None:
    """Raise or warn for what cannot be done without the scores of each inner fit."""
    info, options = context.info, context.options
    name = type(info.search).__name__
    cause = f"{name} scores its candidates itself"
    remedy = "Use a GridSearchCV or a RandomizedSearchCV without callbacks"
    if not info.is_search:
        cause, remedy = f"{name} is not a search", "Pass a param_grid"
    elif should_drive(info.search):
        cause = f"sknested does not support scikit-learn {sklearn.__version__} yet"
        remedy = "Upgrade sknested, or install an earlier scikit-learn"
    needs_scores = {
        "families": options.families is not None,
        "screen=True": options.screen,
        "pool=True": options.pool is True and info.is_search,
    }
    for option in (option for option, is_set in needs_scores.items() if is_set):
        raise ValueError(
            f"{option} needs the scores of every candidate, but {cause}. {remedy}."
        )
    if context.checkpoint is not None and context.splits.outer:
        check_can_store(context)
    if should_drive(info.search):
        context.log.warn(f"No work is shared, since {cause}. {remedy}.", RuntimeWarning)
    weighs_scores = isinstance(info.search, BaseSearchCV) or info.is_nested
    is_weighted = context.data.params.get("sample_weight") is not None
    if info.is_search and is_weighted and not weighs_scores:
        context.log.warn(
            f"sample_weight weights the fits and the outer scores, but {cause} and may "
            "leave those scores unweighted. A grid, randomized or halving search "
            "weights both levels."
        )
