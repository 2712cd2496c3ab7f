"""Everything that is decided, and checked, before the first fit."""

import os
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator

from .._checkpoint.checkpoint import Checkpoint
from .._composites.base import TIME_ORDER
from .._composites.navigation import split_metadata
from .._leakage.search_checks import check_search
from .._model_selection.nested_splits import NestedSplits, draw_nested_splits
from .._scoring.scorers import Scorers
from .._utils.data import Dataset
from .._utils.estimators import (
    is_search,
    last_step,
    representative,
    searched_estimator,
    tags_of,
)
from .._utils.fixes.estimators import validate_parameters
from .._utils.metadata_routing import ParamMapping, requested_by, routing_is_on
from .._utils.parallel import Workers
from .._utils.progress import Progress
from .._utils.search_info import SearchInfo
from .._utils.typing import CVLike, ErrorScore, RefitRule, ScoringLike
from .._utils.warning_log import WarningLog


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `NestedSearchCV` that its inner search does not hold.

    Without `is_nested` there are no outer folds, only the search on all rows.
    `on_progress` gets the fraction of the work that is done.
    """

    is_nested: bool = False
    outer_cv: CVLike = None
    scoring: ScoringLike = None
    error_score: ErrorScore = np.nan
    return_train_score: bool = False
    return_estimator: bool = False
    refit: RefitRule = True
    share_work: bool = True
    share_folds: bool = False
    screen: bool = False
    pool: bool | Literal["auto"] = "auto"
    families: str | None = None
    checkpoint: str | os.PathLike | None = None
    n_jobs: int | None = None
    pre_dispatch: int | str = "2*n_jobs"
    verbose: int = 0
    on_progress: Callable[[float], None] | None = None


@dataclass(frozen=True)
class TaskData:
    """What every task gets: the data, and a cache that stays in its process."""

    data: Dataset
    cache_across_folds: dict[Hashable, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple:
        return type(self), (self.data,)


@dataclass(frozen=True)
class FitContext:
    """The data, splits, scorers and resources of one fit, in the calling process.

    Attributes
    ----------
    info : SearchInfo
        The unfitted search, or an estimator that is not tuned.

    inner_scorers : Scorers or None
        None if the search runs its own ``fit``.

    outer_scorers : Scorers
        The scorers of the outer folds.

    fit_route : dict
        The metadata for the ``fit`` of the searched estimator.

    not_shared : Counter
        On how many training sets work was not shared, by the reason.
    """

    info: SearchInfo
    data: Dataset
    options: FitOptions
    splits: NestedSplits
    inner_scorers: Scorers | None
    outer_scorers: Scorers
    fit_route: ParamMapping
    log: WarningLog
    checkpoint: Checkpoint | None
    workers: Workers[TaskData]
    progress: Progress
    not_shared: Counter[str] = field(default_factory=Counter)

    @property
    def search(self) -> BaseEstimator:
        """The unfitted search."""
        return self.info.search

    @property
    def kinds(self) -> list[BaseEstimator]:
        """One candidate for each structure that the search may try."""
        return self.info.kinds

    def route_for(self, estimator: BaseEstimator, route: ParamMapping) -> ParamMapping:
        """Add the groups and the time order to a route, if an estimator splits rows."""
        wanted = split_metadata(estimator).items()
        return route | {k: n for k, n in wanted if self.data.params.get(n) is not None}

    def route_identity(self, route: ParamMapping) -> dict[str, Any]:
        """Return a route as a checkpoint keys it, whose data lacks the time order."""
        if TIME_ORDER not in route.values():
            return route
        return route | {TIME_ORDER: self.splits.time_order}


def prepare_fit(
    search: BaseEstimator,
    data: Dataset,
    options: FitOptions,
    log: WarningLog,
    resources: ExitStack,
) -> FitContext:
    """Check the arguments and draw the splits. `resources` closes what is opened."""
    checkpoint = None
    if options.checkpoint is not None:
        checkpoint = Checkpoint(options.checkpoint, data, log.warn)
        resources.enter_context(checkpoint)
    info = SearchInfo.of(search)
    is_driven, kinds = info.is_driven, info.kinds
    if is_driven:
        validate_parameters(search)
    _require_targets(kinds, data)
    with log.collecting_leaks():
        splits = draw_nested_splits(
            info,
            data,
            log,
            is_nested=options.is_nested,
            outer_cv=options.outer_cv,
            share_folds=options.share_folds,
            remember=checkpoint.same_splits if checkpoint else None,
        )
    inner_scorers, outer_scorers = _resolve_scorers(search, data, options, is_driven)
    with log.collecting_leaks():
        levels = [scorers for scorers in (inner_scorers, outer_scorers) if scorers]
        check_search(info, data, log, splits, levels)
    _warn_of_unweighted_scores(data, log)
    fit_route = _fit_route(search, data)
    if splits.time_order is not None:
        data = data.with_column(TIME_ORDER, splits.time_order)
    n_jobs = search.n_jobs if options.n_jobs is None and is_driven else options.n_jobs
    workers = Workers(TaskData(data), log, n_jobs, options.pre_dispatch)
    title = "NestedSearchCV" if options.is_nested else type(search).__name__
    progress = Progress(title, "fits", options.verbose, options.on_progress)
    return FitContext(
        info,
        data,
        options,
        splits,
        inner_scorers,
        outer_scorers,
        fit_route,
        log,
        checkpoint,
        resources.enter_context(workers),
        resources.enter_context(progress),
    )


def _require_targets(kinds: list[BaseEstimator], data: Dataset) -> None:
    models = [last_step(kind) for kind in kinds]
    if data.y is None and all(tags_of(m).target_tags.required for m in models):
        raise ValueError(
            f"{type(models[0]).__name__} requires y to be passed, but the target y is "
            "None."
        )


def _resolve_scorers(
    search: BaseEstimator, data: Dataset, options: FitOptions, is_driven: bool
) -> tuple[Scorers | None, Scorers]:
    """Return the inner scorers, if the engine scores that level, and the outer ones."""
    estimator = representative(search)
    own_scoring = getattr(search, "scoring", None) if is_search(search) else None
    resolve = partial(
        Scorers.resolve,
        estimator=estimator,
        params=data.params,
        has_y=data.y is not None,
    )
    inner, outer = None, Scorers(())
    if is_driven:
        inner = outer = replace(
            resolve(own_scoring),
            error_score=search.error_score,
            return_train_score=search.return_train_score,
        )
    if options.is_nested and (inner is None or options.scoring is not None):
        scoring = own_scoring if options.scoring is None else options.scoring
        outer = resolve(scoring)
    return inner, replace(
        outer,
        error_score=options.error_score,
        return_train_score=options.return_train_score,
    )


def _warn_of_unweighted_scores(data: Dataset, log: WarningLog) -> None:
    by_step = [name for name in data.params if name.endswith("__sample_weight")]
    if by_step and "sample_weight" not in data.params and not routing_is_on():
        log.warn(
            f"{by_step[0]} weights the fits, but the scores are unweighted. To weight "
            "both, use a FoldSafePipeline and pass sample_weight= to fit. For another "
            "estimator, enable metadata routing and request sample_weight with "
            "set_fit_request and set_score_request."
        )


def _fit_route(search: BaseEstimator, data: Dataset) -> ParamMapping:
    if not routing_is_on():
        return {name: name for name in data.params if name != "groups"}
    route = requested_by(representative(search), "fit", data.params)
    return route | requested_by(searched_estimator(search), "fit", data.params)
