"""Turning a finished run into ``outer_results_`` and the result behind the report."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring

from .._results.data import describe_data
from .._results.description import describe_run
from .._results.fold import tuned_threshold
from .._results.result import NestedCVResult, with_final_scores
from .._scoring.metric_info import (
    MetricInfo,
    built_in_name,
    common_info,
    named_class,
)
from .._scoring.scorers import NamedScorer, picking_scoring
from .._utils.estimators import clone_with_params, is_search, tags_of
from .._utils.indexing import copy_data, count_rows
from .._utils.typing import CVResults, ErrorScore, Params
from .context import FitContext
from .metric_checks import explicit_outer_scorers, trial_of
from .nested_cv import NestedRun
from .outer_fold import FoldOutcome, SearchOutcome
from .sklearn_strategy import deciding_metric

_NOT_REFITTED = {"is_refitted": False, "final_threshold": None}


def build_result(run: NestedRun) -> NestedCVResult:
    """Collect what a report needs, which is no model and no row of `X`."""
    context, data = run.context, run.context.data
    names = _metric_names(run.folds, context)
    picking = _picking_metric(context, names)
    routed = (s.route.get("sample_weight") for s in context.outer_scorers.scorers)
    weights_name = next(filter(None, routed), None)
    weights = data.params[weights_name] if weights_name else None
    n_messages = len(context.log.messages)
    result = NestedCVResult(
        splits=context.splits.outer,
        **_fields_of_folds(run.outcome, context),
        metrics={name: _outer_info(name, run) for name in names},
        metric=picking or names[0],
        picks_winners=picking is not None,
        estimator_type=tags_of(context.kinds[0]).estimator_type,
        notes=context.log.messages + _notes_on_weights(context),
        leaks=list(context.log.leaks),
        n_unlabelled=context.splits.n_unlabelled,
        time_order=context.splits.time_order,
        validation_times=context.splits.validation_times,
        # A scorer that returns several metrics has no key of its own.
        pooled=tuple(name for name in context.outer_scorers.pooled if name in names),
        pool=context.options.pool,
        **_fields_of_scorers(context, weights_name),
        description=_describe(run),
        named_class=named_class(
            [context.options.scoring, getattr(context.search, "scoring", None)],
            context.kinds,
        ),
        not_shared=dict(context.not_shared),
        **describe_data(data.X, data.y, weights, data.groups),
    )
    families = {
        label: replace(
            result,
            description=result.description | {"family": label} | _NOT_REFITTED,
            **_fields_of_folds(outcome, context),
        )
        for label, outcome in run.families.items()
    }
    result = with_final_scores(replace(result, families=families), context.log.warn)
    return replace(result, notes=result.notes + context.log.messages[n_messages:])


def _has_weighted_fits(context: FitContext) -> bool:
    """Tell whether the model, or any of its steps, is fitted on weighted rows."""
    return any(
        keyword.endswith("sample_weight") and name in context.data.per_row
        for keyword, name in context.fit_route.items()
    )


def _notes_on_weights(context: FitContext) -> list[str]:
    """Name the outer metrics that are unweighted although the fits are weighted."""
    if not _has_weighted_fits(context):
        return []
    labels = [
        common_info(scorer, context.kinds).label
        for scorer in context.outer_scorers.scorers
        if "sample_weight" not in (*scorer.route, *scorer.route.values())
    ]
    return [f"The fits were weighted, but {label} is not." for label in labels]


def _describe(run: NestedRun) -> Params:
    """Return what the methods paragraph says of the search, its splits and its fits."""
    context = run.context
    is_refitted = context.options.refit and getattr(run.search, "refit", True)
    return describe_run(context.whole_info, context.splits, context.data) | {
        "share_folds": context.options.share_folds,
        "pooled_inner": _is_picker_pooled(context),
        "weighted_fits": _has_weighted_fits(context),
        "is_refitted": bool(is_refitted),
        "final_threshold": tuned_threshold(run.search) if is_refitted else None,
        **run.description,
    }


def _is_picker_pooled(context: FitContext) -> bool:
    """Tell whether any inner search picked its winner by a pooled score."""
    if (inner := context.inner_scorers) is None:
        return False
    return deciding_metric(context.search.refit, inner.names) in inner.pooled


def _fields_of_folds(search: SearchOutcome, context: FitContext) -> Params:
    folds = search.folds
    # A failed scoring is NaN, so that no mean counts ``error_score`` as a score.
    tests = [fold.test_scores for fold in folds]
    return {
        "best_score": search.best_score,
        "final_params": search.final_params,
        "final_folds": search.final_folds,
        "folds": [outcome.fold for outcome in folds],
        "scores": {n: _column(tests, n, np.nan) for n in _metric_names(folds, context)},
    }


def _fields_of_scorers(context: FitContext, weights_name: str | None) -> Params:
    """Return what is needed to apply the outer scorers to the stored predictions.

    `weights_name` is that of the metadata which the result holds as its weights.
    """
    scorers, routes = {}, {}
    for scorer in explicit_outer_scorers(context):
        if scorer.parts is not None:
            routes[scorer.name] = scorer.route
            if built_in_name(scorer.parts) is None:
                scorers[scorer.name] = tuple(scorer.parts)
    requested = {name for route in routes.values() for name in route.values()}
    metadata = {
        name: value if count_rows(value) is None else copy_data(value)
        for name, value in context.data.params.items()
        if name in requested and name != weights_name
    }
    return {"scorers": scorers, "routes": routes, "metadata": metadata}


def _column(
    scores: list[dict[str, float]], name: str, error_score: ErrorScore
) -> np.ndarray:
    return np.array([fold.get(name, error_score) for fold in scores], dtype=float)


def _metric_names(folds: list[FoldOutcome], context: FitContext) -> list[str]:
    return context.outer_scorers.names_among([n for f in folds for n in f.test_scores])


def _outer_info(name: str, run: NestedRun) -> MetricInfo:
    """Describe an outer metric, and find out whether an unknown one is a total."""
    context = run.context
    if name not in context.outer_scorers.names:  # one of several from a function
        return MetricInfo(name)
    scorer = context.outer_scorers[name]
    info = common_info(scorer, context.kinds)
    if scorer.is_default and info.ranks:
        # A parameter decides whether some survival models predict risks or times.
        searches = [run.outcome, *run.families.values()]
        params = [outcome.fold.params for own in searches for outcome in own.folds]
        params += [own.final_params for own in searches if own.final_params]
        winners = [clone_with_params(context.info.estimator, p) for p in params]
        return common_info(scorer, winners)
    if info.is_bounded or scorer.is_default:
        return info
    return info._replace(sums=trial_of(scorer, context).is_sum())


def _is_same_metric(
    outer: NamedScorer, inner: NamedScorer, kinds: list[BaseEstimator]
) -> bool:
    if outer.scorer is inner.scorer or (outer.is_default and inner.is_default):
        return True
    ours, theirs = common_info(outer, kinds), common_info(inner, kinds)
    return ours == theirs and ours.label not in ("score", "<lambda>", "neg_<lambda>")


def _picking_metric(context: FitContext, names: list[str]) -> str | None:
    """Return the outer metric that also picks the winners, if there is one."""
    search = context.search
    if not is_search(search):
        return deciding_metric(context.options.refit, names)
    refit = getattr(search, "refit", True)
    if context.options.scoring is None:
        return deciding_metric(refit, names)
    inner = check_scoring(context.info.model, picking_scoring(search))
    picker = NamedScorer("score", inner)
    for scorer in context.outer_scorers.scorers:
        if _is_same_metric(scorer, picker, context.kinds):
            return (
                scorer.name if scorer.name in names else deciding_metric(refit, names)
            )
    return None


def outer_results(
    run: NestedRun, result: NestedCVResult, return_indices: bool
) -> CVResults:
    """Return the results by outer fold, under the keys of ``cross_validate``."""
    outcomes, splits, options = run.folds, result.splits, run.context.options
    results: CVResults = {
        "fit_time": np.array([outcome.fit_time for outcome in outcomes]),
        "score_time": np.array([outcome.score_time for outcome in outcomes]),
    }
    if options.return_estimator:
        results["estimator"] = [outcome.fitted for outcome in outcomes]
    if return_indices:
        results["indices"] = {
            "train": tuple(split.train.positions() for split in splits),
            "test": tuple(split.test.positions() for split in splits),
        }
    for name in _metric_names(outcomes, run.context):
        tests = [outcome.test_scores for outcome in outcomes]
        results[f"test_{name}"] = _column(tests, name, options.error_score)
        if options.return_train_score:
            trains = [outcome.train_scores for outcome in outcomes]
            results[f"train_{name}"] = _column(trains, name, options.error_score)
    winners = results["params"] = [fold.params for fold in result.folds]
    tried = [params for fold in result.folds for params in fold.tried.get("params", ())]
    for name in dict.fromkeys(name for params in [*tried, *winners] for name in params):
        results[f"param_{name}"] = _parameter_column(winners, name)
    results["inner_score"] = result.inner_scores
    results["n_train"] = np.array([split.train.size for split in splits])
    results["n_test"] = np.array([split.test.size for split in splits])
    return results


def _parameter_column(winners: list[Params], name: str) -> np.ma.MaskedArray:
    values = [winner[name] for winner in winners if name in winner]
    is_numeric = values and all(
        isinstance(v, int | float | np.number | np.bool_) for v in values
    )
    dtype = np.array(values).dtype if is_numeric else object
    column = np.ma.MaskedArray(np.zeros(len(winners), dtype), mask=True)
    for fold_idx, winner in enumerate(winners):
        if name in winner:
            column[fold_idx] = winner[name]
    return column
