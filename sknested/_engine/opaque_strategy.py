"""The strategy for any other search, and for an estimator that is not tuned."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import replace

from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV

from .._composites.inputs import is_pairwise
from .._model_selection.split import takes_keyword
from .._scoring.predictions import Predictions
from .._utils.estimators import is_search, representative
from .._utils.fixes.search import BaseSearchCV
from .._utils.metadata_routing import ParamMapping, requested_by, routing_is_on
from .._utils.search_info import SearchInfo
from .context import FitContext
from .outer_fold import FoldOutcome, OuterFoldTask
from .sklearn_strategy import SklearnSearchStrategy
from .strategies import EvaluationRequest


class OpaqueSearchStrategy:
    """Asks for no scores, and runs the search's own ``fit`` in place of a winner's."""

    def __init__(self, context: FitContext, search_idx: int) -> None:
        self.context, self.search_idx = context, search_idx
        self.split = context.splits.searched[search_idx]
        _check_options(context)

    def count_fits(self) -> int:
        return 0

    def ask(self) -> None:
        return None

    def tell(self, request: EvaluationRequest) -> None:
        """Do nothing, as there are no requests."""

    def pick_winner(self) -> None:
        return None

    def refit_task(self, folds: Sequence[FoldOutcome]) -> OuterFoldTask | None:
        context, options = self.context, self.context.options
        is_tuned = is_search(context.search) or any(o.fold.params for o in folds)
        if self.split is None and not (is_tuned or options.refit):
            return None
        search = self._configured_search()
        return OuterFoldTask(
            clone(search),
            self.split,
            context.route_for(representative(search), self._fit_route(search)),
            any(map(is_pairwise, context.kinds)),
            context.outer_scorers,
            keep_fitted=self.split is None or options.return_estimator,
            is_opaque=True,
        )

    def finish(self, outcome: FoldOutcome, folds: Sequence[FoldOutcome]) -> FoldOutcome:
        search = outcome.fitted
        if self.split is not None:
            return outcome
        if not (is_search(self.context.search) or hasattr(search, "best_params_")):
            return replace(outcome, fitted=self._as_grid_search(outcome, folds))
        if (
            search is not None
            and not self.context.options.refit
            and getattr(search, "refit", None)
        ):
            vars(search).pop("best_estimator_", None)
            search.refit = False
        return outcome

    def _configured_search(self) -> BaseEstimator:
        context, options = self.context, self.context.options
        search = copy.copy(context.search)
        if context.splits.inner:
            search.cv = context.splits.inner_cv(self.search_idx)
        if not is_search(search):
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
        params = self.context.data.params
        wants_groups = "groups" in inspect.signature(search.fit).parameters
        if routing_is_on():
            route = requested_by(search, "fit", params)
        else:
            route = dict(self.context.fit_route)
            wants_groups |= is_search(search) and takes_keyword(search.fit, "groups")
        if wants_groups and params.get("groups") is not None:
            route["groups"] = "groups"
        return route

    def _as_grid_search(
        self, final: FoldOutcome, folds: Sequence[FoldOutcome]
    ) -> BaseEstimator:
        """Present an estimator that is not tuned as a search with one candidate."""
        context, options = self.context, self.context.options
        search = GridSearchCV(
            context.search,
            {},
            scoring=options.scoring,
            refit=options.refit,
            error_score=options.error_score,
            return_train_score=options.return_train_score,
        )
        splits = replace(context.splits, outer=[], inner=[context.splits.outer])
        # As in any search, "auto" pools no metric of ``cv_results_``.
        scorers = context.outer_scorers
        scorers = scorers if options.pool is True else scorers.pooling(())
        strategy = SklearnSearchStrategy(
            replace(
                context,
                info=SearchInfo.of(search),
                splits=splits,
                inner_scorers=scorers,
            ),
            0,
        )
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
        return strategy.as_fitted_search(final, 0, context.splits.outer_cv)


def _check_options(context: FitContext) -> None:
    """Raise or warn for what cannot be done without the scores of each inner fit."""
    search, options = context.search, context.options
    name = type(search).__name__
    if options.families is not None:
        raise ValueError(
            f"families needs the scores of every candidate, which {name} does not hand "
            "over. Pass a param_grid, a GridSearchCV or a RandomizedSearchCV."
        )
    if not is_search(search):
        return
    if options.pool is True:
        raise ValueError(
            f"pool=True pools the inner predictions too, but {name} scores its "
            "candidates itself. Use a grid, randomized or halving search, or keep "
            "pool='auto' and call report().evaluate() for pooled outer scores."
        )
    weighs_scores = isinstance(search, BaseSearchCV) or hasattr(search, "outer_cv")
    if context.data.params.get("sample_weight") is not None and not weighs_scores:
        context.log.warn(
            f"sample_weight weights the fits and the outer scores, but {name} scores "
            "its candidates itself and may leave those scores unweighted. A grid, "
            "randomized or halving search weights both levels."
        )
