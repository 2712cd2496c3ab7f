"""Checking the metrics before any fit, and deciding which of them are pooled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer_names

from .._model_selection.indices import Split, find_repeats
from .._model_selection.refit import OneStandardError
from .._results.data import targets_of
from .._scoring.metric_info import common_info, is_maximised_loss
from .._scoring.predictions import EvaluationSet, FoldResponses
from .._scoring.score import StoredResponse, call_scorer
from .._scoring.scorers import (
    NamedScorer,
    Scorers,
    built_in_names,
    built_in_scorer,
    picking_scoring,
)
from .._scoring.small_folds import Trial, lack_variety
from .._utils.estimators import (
    is_estimator,
    is_nested_search,
    is_search,
    last_step,
    parts_of,
    tags_of,
)
from .._utils.fixes.scoring import scorer_parts
from .candidates import explicit_scorers
from .context import FitContext

# Equal weights for the folds are questioned if they waste more of the rows than this.
_MOST_WASTED = 0.5


def decide_pooling(context: FitContext) -> FitContext:
    """Mark the scorers that are pooled, and refuse those that would mislead."""
    _refuse_maximised_losses(context)
    inner, outer = context.inner_scorers, context.outer_scorers
    if context.options.pool is True:
        scorers = _explicit(outer, context.kinds)
        scorers += _explicit(inner, context.kinds) if inner else []
        if obstacle := _obstacle_in_scorers(scorers, context):
            raise ValueError(f"pool=True does not apply. {obstacle} Or use 'auto'.")
        inner, outer = inner and inner.pooling(inner.names), outer.pooling(outer.names)
        return replace(context, inner_scorers=inner, outer_scorers=outer)
    if inner is not None:
        scorers = _explicit(inner, context.kinds)
        pooled = _metrics_to_pool("inner", scorers, context.splits.inner, context)
        inner = replace(inner.pooling(pooled), pools_only_small_folds=True)
    elif own := _scorers_of_opaque_search(context):
        scorers = _explicit(own, context.kinds)
        _metrics_to_pool("inner", scorers, context.splits.inner, context)
    if context.splits.outer:
        scorers = explicit_outer_scorers(context)
        pooled = _metrics_to_pool("outer", scorers, [context.splits.outer], context)
        outer = outer.pooling(pooled)
    return replace(context, inner_scorers=inner, outer_scorers=outer)


def _refuse_maximised_losses(context: FitContext) -> None:
    """Raise if the search, or any part of a candidate, would pick the highest loss."""
    parts = [part for kind in context.kinds for part in parts_of(kind).values()]
    for estimator in filter(is_estimator, [context.search, *parts]):
        rule = getattr(estimator, "refit", True)
        # The user's rule may look for the lowest, and a nested search checks itself.
        has_own_rule = callable(rule) and not isinstance(rule, OneStandardError)
        if has_own_rule or is_nested_search(estimator):
            continue
        found = scorer_parts(picking_scoring(estimator))
        if found and is_maximised_loss(found):
            name = found.function.__name__
            raise ValueError(
                f"The highest score wins, but {name} is a loss, so the worst model "
                f"would win. Pass make_scorer({name}, greater_is_better=False)."
            )


def _obstacle_in_scorers(scorers: list[NamedScorer], context: FitContext) -> str | None:
    """Say why some scorers cannot read the predictions of several models together."""
    types = {tags_of(kind).estimator_type for kind in context.kinds}
    if types & {"clusterer", "density_estimator"}:
        return "Each model numbers its clusters anew, so their labels cannot be pooled."
    for scorer in scorers:
        if not scorer.methods:
            return (
                f"The scoring {scorer.scorer!r} needs one fitted model, so predictions "
                "cannot be pooled. Name each metric, or build it with make_scorer."
            )
    return None


def _scorers_of_opaque_search(context: FitContext) -> Scorers | None:
    """Return those by which a search that runs its own ``fit`` picks, if known."""
    search, scorers = context.search, context.outer_scorers
    if not context.splits.inner or context.info.is_nested:
        return None
    if context.options.scoring is not None:
        own = getattr(search, "scoring", "unknown")
        # Another library may have names of its own for metrics.
        if isinstance(own, str) and own not in get_scorer_names():
            return None
        scorers = Scorers.resolve(own, context.kinds[0], {})
    rule = getattr(search, "refit", None)
    return Scorers((scorers[rule],)) if rule in scorers.names else scorers


def _metrics_to_pool(
    level: str,
    scorers: list[NamedScorer],
    searches: Sequence[list[Split]],
    context: FitContext,
) -> list[str]:
    """Return the names of the metrics that some test folds are too small for.

    `searches` holds the splits of each search of the `level`, "inner" or "outer". With
    ``pool=False`` there is a warning instead, and an error if pooling cannot help.
    """
    splits = list(dict.fromkeys(split for own in searches for split in own))
    tests = [split.test.positions() for split in splits]
    pooled, has_small_folds = [], False
    for scorer in scorers:
        trial = trial_of(scorer, context)
        is_small = trial.small_folds(tests)
        # A function of the model may only have missed the real model's attributes.
        if not is_small.any() or not (scorer.methods or trial.works()):
            continue
        has_small_folds = True
        if level == "outer" and not trial.needs_pooling(tests):
            continue
        problem = (
            f"{is_small.sum()} of {len(splits)} {level} test folds hold only one row "
            f"or one value of y, so the mean of {trial.name} over the folds is not "
            "that metric."
        )
        if context.options.pool is False:
            context.log.warn(
                f"{problem} The default pool='auto' computes it on the pooled "
                "predictions.",
                UndefinedMetricWarning,
            )
        # A search keeps its inner predictions only if all its scorers read them.
        elif obstacle := _obstacle_to_pooling(
            level, scorers if level == "inner" else [scorer], trial, searches, context
        ):
            raise ValueError(
                f"{problem} {obstacle} Or use larger folds, or a mean over rows such "
                "as accuracy or neg_mean_squared_error. pool=False takes the mean over "
                "the folds all the same."
            )
        else:
            pooled.append(scorer.name)
    if not has_small_folds and context.options.pool == "auto":
        _warn_of_unequal_folds(level, searches[-1], context)
    return pooled


def _obstacle_to_pooling(
    level: str,
    scorers: list[NamedScorer],
    trial: Trial,
    searches: Sequence[list[Split]],
    context: FitContext,
) -> str | None:
    """Say why pooling cannot give the metric of a trial, and what would."""
    if level == "inner" and context.inner_scorers is None:
        return (
            f"{type(context.search).__name__} scores its candidates itself, so their "
            "predictions cannot be pooled. Use a grid, randomized or halving search."
        )
    if obstacle := _obstacle_in_scorers(scorers, context):
        return obstacle
    for splits in searches:
        tests = [split.test.positions() for split in splits]
        repeats = find_repeats(tests, context.data.n_rows)
        pools = (np.concatenate([tests[idx] for idx in own]) for own in repeats)
        if lack_variety(pools, trial.targets, trial.name).any():
            return (
                "Pooling the folds that share no rows does not change that. Use splits "
                "that test every row once, as KFold does."
            )
    return None


def _explicit(scorers: Scorers, kinds: list[BaseEstimator]) -> list[NamedScorer]:
    """Return the scorers, with ``score`` made explicit if all kinds agree on it."""
    by_kind = [explicit_scorers(scorers, kind).scorers for kind in kinds]
    return [
        same[0] if all(s.scorer is same[0].scorer for s in same) else given
        for given, *same in zip(scorers.scorers, *by_kind)
    ]


def explicit_outer_scorers(context: FitContext) -> list[NamedScorer]:
    """Return the outer scorers, as functions of predictions where possible."""
    scorers = _explicit(context.outer_scorers, context.kinds)
    for idx, scorer in enumerate(scorers):
        # The ``score`` of a model that ends in a search is that search's scorer.
        if not (scorer.is_default and is_search(last_step(context.kinds[0]))):
            continue
        name = common_info(scorer, context.kinds).label
        if name in built_in_names():
            scorers[idx] = replace(scorer, scorer=built_in_scorer(name))
    return scorers


def trial_of(scorer: NamedScorer, context: FitContext) -> Trial:
    """Prepare the trial of a scorer, which is called just as it is on a fold."""
    data, tags = context.data, tags_of(context.kinds[0])
    targets = targets_of(data.y, tags.estimator_type, context.splits.n_unlabelled)
    unweighted = {k: name for k, name in scorer.route.items() if k != "sample_weight"}
    scorer = replace(scorer, route=unweighted)

    def score(rows: np.ndarray, fold: FoldResponses) -> list[float]:
        X, y, params = data.subset(rows)
        model = StoredResponse(tags, targets.classes, fold.responses)
        return list(call_scorer(scorer, model, X, EvaluationSet(y, params)).values())

    return Trial(scorer.function_name, score, targets)


def _warn_of_unequal_folds(
    level: str, splits: Sequence[Split], context: FitContext
) -> None:
    sizes = np.array([split.test.size for split in splits])
    # The mean over folds is as precise as one over this fraction of their rows.
    efficiency = len(sizes) ** 2 / ((1 / sizes).sum() * sizes.sum())
    if efficiency < 1 - _MOST_WASTED:
        context.log.warn(
            f"The {level} test folds have {sizes.min()} to {sizes.max()} rows, but "
            "count alike in the mean score. Pass pool=True to score the pooled "
            "predictions, in which every row counts alike, or pool=False if every "
            "fold should."
        )
