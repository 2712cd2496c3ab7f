"""Everything that is decided, and checked, before the first fit."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer_names

from .._checkpoint.checkpoint import Checkpoint
from .._composites.base import TIME_ORDER
from .._composites.registry import split_metadata
from .._leakage.caller import EarlierSteps
from .._leakage.search_checks import check_search
from .._model_selection.indices import PackedIndices
from .._model_selection.nested_splits import NestedSplits, draw_nested_splits
from .._scoring.scorers import Scorers, built_in_scorer
from .._utils.data import Dataset
from .._utils.estimators import (
    SearchInfo,
    last_step,
    representative,
    searched_estimator,
    tags_of,
)
from .._utils.fixes.estimators import validate_parameters
from .._utils.fixes.scoring import scorer_parts
from .._utils.introspection import is_from_sklearn
from .._utils.metadata_routing import ParamMapping, requested_by, routing_is_on
from .._utils.parallel import Workers
from .._utils.progress import Progress
from .._utils.typing import CVLike, ErrorScore, RefitRule, ScoringLike
from .._utils.warning_log import WarningLog

# Fit parameters that add a known amount to each row's prediction, or multiply it.
_OFFSETS = ("base_margin", "init_score", "baseline", "offset", "exposure")


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `NestedSearchCV` that its inner search does not hold.

    Without `is_nested` there are no outer folds, only the search on all rows.
    `subject` names that search in messages. `on_progress` gets the fraction of the work
    that is done.
    """

    is_nested: bool = False
    subject: str = "the search on all rows"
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
    """What every task gets: the data, and a cache that stays in its process.

    With `has_unlabelled`, the label -1 marks the rows of a semi-supervised model.
    """

    data: Dataset
    has_unlabelled: bool = False
    cache_across_folds: dict[Hashable, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple:
        return type(self), (self.data, self.has_unlabelled)

    def labelled(self, rows: np.ndarray) -> np.ndarray:
        """Return those of some training rows that a train score can count."""
        if not self.has_unlabelled:
            return rows
        return rows[np.asarray(self.data.y, dtype=object).ravel()[rows] != -1]


@dataclass(frozen=True)
class FitContext:
    """The data, splits, scorers and resources of one fit, in the calling process.

    Attributes
    ----------
    info : SearchInfo
        The unfitted search, or an estimator that is not tuned.

    earlier : EarlierSteps or None
        The steps of a stock pipeline before the search. `data` is then their input.

    inner_scorers : Scorers or None
        None if the search runs its own ``fit``.

    outer_scorers : Scorers
        The scorers of the outer folds.

    fit_route : dict
        The metadata for the ``fit`` of the searched estimator.

    not_shared : Counter
        On how many training sets work was not shared, by the reason.

    seeds : dict of int
        By training set, the seed of the estimators that have no ``random_state``.

    score_keys : list of bytes
        The checkpoint's keys of all inner scores so far.
    """

    info: SearchInfo
    earlier: EarlierSteps | None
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
    seeds: dict[PackedIndices, int] = field(default_factory=dict)
    score_keys: list[bytes] = field(default_factory=list)

    @property
    def search(self) -> BaseEstimator:
        """The unfitted search."""
        return self.info.search

    @property
    def kinds(self) -> list[BaseEstimator]:
        """One candidate for each structure that the search may try."""
        return self.info.kinds

    @property
    def whole_info(self) -> SearchInfo:
        """`info`, with any earlier steps in front of its models."""
        return self.earlier.in_front_of(self.info) if self.earlier else self.info

    def route_identity(self, route: ParamMapping) -> dict[str, Any]:
        """Return a route as a checkpoint keys it, whose data lacks the time order."""
        if TIME_ORDER not in route.values():
            return route
        return route | {TIME_ORDER: self.splits.validation_times}


def prepare_fit(
    search: BaseEstimator,
    data: Dataset,
    options: FitOptions,
    log: WarningLog,
    resources: ExitStack,
    earlier: EarlierSteps | None = None,
) -> FitContext:
    """Check the arguments and draw the splits. `resources` closes what is opened."""
    checkpoint = None
    if options.checkpoint is not None:
        checkpoint = Checkpoint(options.checkpoint, data, log.warn, search)
        resources.enter_context(checkpoint)
    info = SearchInfo.of(search)
    whole_info = earlier.in_front_of(info) if earlier else info
    if info.is_driven:
        validate_parameters(search)
    _require_targets(info, data)
    if options.is_nested:
        _refuse_offsets(info, data)
    if options.screen and earlier is not None:
        raise ValueError(
            "screen=True shares fits among the outer folds, but the steps before the "
            "search give each fold other data. Use a FoldSafePipeline."
        )
    shares_folds = "share_folds" if options.share_folds else None
    with log.collecting():
        splits = draw_nested_splits(
            whole_info,
            data,
            log,
            is_nested=options.is_nested,
            outer_cv=options.outer_cv,
            share_folds="screen" if options.screen else shares_folds,
            remember=checkpoint.same_splits if checkpoint else None,
        )
    inner_scorers, outer_scorers = _resolve_scorers(info, data, options)
    if inner_scorers is not None and options.is_nested:
        _refuse_refit_of_other_metric(info, inner_scorers)
    with log.collecting():
        check_search(whole_info, data, log, splits)
    _warn_of_unweighted_scores(data, log)
    route = fit_route(search, data)
    if splits.validation_times is not None:
        data = data.with_column(TIME_ORDER, splits.validation_times)
    n_jobs = (
        search.n_jobs if options.n_jobs is None and info.is_driven else options.n_jobs
    )
    workers = Workers(
        TaskData(data, bool(splits.n_unlabelled)), log, n_jobs, options.pre_dispatch
    )
    title = "NestedSearchCV" if options.is_nested else type(search).__name__
    progress = Progress(title, "fits", options.verbose, options.on_progress)
    return FitContext(
        info,
        earlier,
        data,
        options,
        splits,
        inner_scorers,
        outer_scorers,
        route,
        log,
        checkpoint,
        resources.enter_context(workers),
        progress,
    )


def search_after_steps(
    context: FitContext, search_idx: int, data: Dataset, resources: ExitStack
) -> FitContext:
    """Return the context of one search alone, on the `data` that earlier steps gave.

    `search_idx` is that of an outer fold, or the last one for all rows.
    """
    search, split = copy.copy(context.search), context.splits.searched[search_idx]
    if context.splits.inner:
        search.cv = context.splits.inner_cv(search_idx)
        n_rows = context.data.n_rows if split is None else split.train.size
        if isinstance(search.cv, list) and data.n_rows != n_rows:
            raise ValueError(
                "The inner splits name rows of the pipeline's input, as with "
                "share_folds=True, but a sampler before the search changes the rows. "
                "Use a FoldSafePipeline, which resamples inside each split."
            )
    options = replace(
        context.options,
        is_nested=False,
        share_folds=False,
        outer_cv=None,
        verbose=0,
        on_progress=None,
    )
    if split is not None:
        subject = f"the inner search of outer fold {search_idx}"
        options = replace(options, subject=subject)
    alone = prepare_fit(search, data, options, context.log, resources)
    return replace(alone, not_shared=context.not_shared, score_keys=context.score_keys)


def _refuse_offsets(info: SearchInfo, data: Dataset) -> None:
    """Raise for a fit parameter without which the held-out predictions are wrong."""
    routes = [{name.rpartition("__")[2]: name for name in data.params}]
    if routing_is_on():  # it may have an alias
        routes += [requested_by(last_step(k), "fit", data.params) for k in info.kinds]
    for keyword, name in (item for route in routes for item in route.items()):
        if keyword in _OFFSETS and name in data.per_row:
            raise ValueError(
                f"{name} is an offset, which the fits would get but not the held-out "
                "predictions, so all scores would be wrong. For counts, fit y / "
                "exposure with sample_weight=exposure. Otherwise make the offset a "
                "column of X, and wrap the model in an estimator that passes this "
                f"column on as {keyword} in fit and adds it in predict."
            )


def _require_targets(info: SearchInfo, data: Dataset) -> None:
    models = [last_step(kind) for kind in info.kinds]
    if data.y is None and all(tags_of(m).target_tags.required for m in models):
        raise ValueError(
            f"{type(models[0]).__name__} requires y to be passed, but the target y is "
            "None."
        )


def _resolve_scorers(
    info: SearchInfo, data: Dataset, options: FitOptions
) -> tuple[Scorers | None, Scorers]:
    """Return the inner scorers, if the engine scores that level, and the outer ones."""
    search = info.search
    own_scoring = getattr(search, "scoring", None) if info.is_search else None
    resolve = partial(
        Scorers.resolve,
        estimator=info.model,
        params=data.params,
        has_y=data.y is not None,
    )
    inner, outer = None, Scorers(())
    if info.is_driven:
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


def _refuse_refit_of_other_metric(info: SearchInfo, scorers: Scorers) -> None:
    """Raise if ``refit`` names a metric that a search with one other would ignore."""
    refit, (scorer, *_) = info.search.refit, scorers.scorers
    if scorers.multimetric or not (
        isinstance(refit, str) and refit in get_scorer_names()
    ):
        return
    used = scorer.as_explicit_scorer(last_step(info.model), {}).parts
    named = scorer_parts(built_in_scorer(refit))
    if (
        used
        and named
        and is_from_sklearn(used.function)
        and used.function is not named.function
    ):
        raise ValueError(
            f"refit={refit!r} has no effect: the only metric, which picks the winners "
            f"and gives nested_score_, is {used.function.__name__}. Pass "
            f"scoring={refit!r}, or refit=True."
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


def route_for(
    estimator: BaseEstimator, route: ParamMapping, data: Dataset
) -> ParamMapping:
    """Add the groups and the time order to a route, if an estimator splits rows."""
    wanted = split_metadata(estimator).items()
    return route | {k: n for k, n in wanted if data.params.get(n) is not None}


def fit_route(search: BaseEstimator, data: Dataset) -> ParamMapping:
    """Return the metadata for the ``fit`` of the estimator that a search tunes."""
    if not routing_is_on():
        return {name: name for name in data.params if name != "groups"}
    route = requested_by(representative(search), "fit", data.params)
    return route | requested_by(searched_estimator(search), "fit", data.params)
