"""Checking, before any fit, that each metric can be averaged over the folds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer_names

from .._model_selection.indices import Split
from .._results.data import targets_of
from .._scoring.evaluation_set import EvaluationSet
from .._scoring.predictions import FoldResponses
from .._scoring.score import StoredResponse, call_scorer
from .._scoring.scorers import NamedScorer, Scorers
from .._scoring.small_folds import Trial
from .._utils.estimators import is_nested_search, tags_of
from .candidates import explicit_scorers
from .context import FitContext
from .sklearn_strategy import deciding_metric

# Equal weights for the folds are questioned if they waste more of the rows than this.
_MOST_WASTED = 0.5


class _SmallFolds(NamedTuple):
    """The test sets that are too small to define a metric.

    On such a set the metric is NaN (`gives_nan`), raises (`fails`), or else returns
    a number that means something else.
    """

    n_folds: int = 0
    gives_nan: bool = False
    fails: bool = False


def decide_pooling(context: FitContext) -> FitContext:
    """Mark the scorers that are pooled, and warn if the others' means mislead."""
    inner, outer = context.inner_scorers, context.outer_scorers
    if context.options.pool is True:
        _require_predictions(context)
        inner = inner and inner.pooling(inner.names)
        return replace(
            context, inner_scorers=inner, outer_scorers=outer.pooling(outer.names)
        )
    if inner is not None:
        _check_inner_metric(inner, context)
    elif context.splits.inner and not is_nested_search(context.search):
        _check_opaque_metric(context)
    splits, pooled, has_small_folds = context.splits.outer, [], False
    for scorer in _explicit(outer, context.kinds) if splits else ():
        small = _find_small_folds(scorer, splits, context)
        has_small_folds |= small.n_folds > 0
        may_pool = context.options.pool == "auto" and scorer.methods
        if may_pool and small.n_folds == len(splits):
            pooled.append(scorer.name)
        else:
            _warn_of_small_folds("outer", scorer, small, len(splits), context)
    if splits and not has_small_folds:
        _warn_of_unequal_folds("outer", splits, context)
    return replace(context, outer_scorers=outer.pooling(pooled))


def _check_inner_metric(scorers: Scorers, context: FitContext) -> None:
    rule = context.search.refit
    position = scorers.names.index(deciding_metric(rule, scorers.names))
    scorer = _explicit(scorers, context.kinds)[position]
    splits = list(dict.fromkeys(s for own in context.splits.inner for s in own))
    small = _find_small_folds(scorer, splits, context)
    if small.gives_nan and scorer.methods and not callable(rule):
        raise ValueError(
            f"No candidate can have a finite inner score: {_name_of(scorer)} is not "
            f"defined on {small.n_folds} of the inner test folds, which hold only 1 "
            "sample or one class. Pass pool=True to score the pooled predictions, or "
            "use a mean over rows, such as neg_mean_squared_error or accuracy."
        )
    _warn_of_small_folds("inner", scorer, small, len(splits), context)
    if not small.n_folds:
        _warn_of_unequal_folds("inner", context.splits.inner[-1], context)


def _check_opaque_metric(context: FitContext) -> None:
    """Warn of small inner folds in a search that scores its candidates itself."""
    search, scorers = context.search, context.outer_scorers
    if context.options.scoring is not None:
        own = getattr(search, "scoring", None)
        # Another library may have names of its own for metrics.
        if not (isinstance(own, str) and own in get_scorer_names()):
            return
        scorers = Scorers.resolve(own, context.kinds[0], {})
    splits = list(dict.fromkeys(s for own in context.splits.inner for s in own))
    rule = getattr(search, "refit", None)
    for scorer in _explicit(scorers, context.kinds):
        if scorer.name == rule or rule not in scorers.names:
            small = _find_small_folds(scorer, splits, context)
            _warn_of_small_folds("inner", scorer, small, len(splits), context)


def _explicit(scorers: Scorers, kinds: list[BaseEstimator]) -> list[NamedScorer]:
    """Return the scorers, with ``score`` made explicit if all kinds agree on it."""
    by_kind = [explicit_scorers(scorers, kind).scorers for kind in kinds]
    return [
        same[0] if all(s.scorer is same[0].scorer for s in same) else given
        for given, *same in zip(scorers.scorers, *by_kind)
    ]


def _name_of(scorer: NamedScorer) -> str:
    function = scorer.parts.function if scorer.parts else scorer.scorer
    return getattr(function, "__name__", scorer.name)


def _require_predictions(context: FitContext) -> None:
    for scorers in filter(None, (context.inner_scorers, context.outer_scorers)):
        for scorer in _explicit(scorers, context.kinds):
            if not scorer.methods:
                raise ValueError(
                    "pool=True scores the predictions of several models together, but "
                    f"the scoring {scorer.scorer!r} needs one fitted model. Name a "
                    "metric as scoring, or build the scorer with make_scorer."
                )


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

    return Trial(_name_of(scorer), score, targets)


def _find_small_folds(
    scorer: NamedScorer, splits: Sequence[Split], context: FitContext
) -> _SmallFolds:
    """Count the test sets of one row or one class, unless these define the metric."""
    trial = trial_of(scorer, context)
    n_small = trial.small_folds([split.test.positions() for split in splits]).sum()
    # A function of the model may only have missed the real model's attributes.
    if not n_small or not (scorer.methods or trial.works()):
        return _SmallFolds()
    return _SmallFolds(n_small, trial.name.startswith(("roc_auc", "r2_", "d2_")))


def _warn_of_small_folds(
    level: str,
    scorer: NamedScorer,
    small: _SmallFolds,
    n_splits: int,
    context: FitContext,
) -> None:
    # A score that is NaN or fails gets a warning of its own after the fits.
    if small.n_folds and not (small.gives_nan or small.fails):
        remedy = "Pass pool=True to compute it on the pooled predictions."
        if level == "inner" and context.inner_scorers is None:
            remedy = "A grid, randomized or halving search can pool it, with pool=True."
        elif not scorer.methods:
            remedy = "Build the scorer with make_scorer, and pass pool=True."
        context.log.warn(
            f"{small.n_folds} of {n_splits} {level} test folds hold only one row or "
            f"one value of y, so the mean of {_name_of(scorer)} over the folds is not "
            f"that metric. {remedy}",
            UndefinedMetricWarning,
        )


def _warn_of_unequal_folds(
    level: str, splits: Sequence[Split], context: FitContext
) -> None:
    sizes = np.array([split.test.size for split in splits])
    # The mean over folds is as precise as one over this fraction of their rows.
    efficiency = len(sizes) ** 2 / ((1 / sizes).sum() * sizes.sum())
    if efficiency < 1 - _MOST_WASTED and context.options.pool == "auto":
        context.log.warn(
            f"The {level} test folds have {sizes.min()} to {sizes.max()} rows, but "
            "count alike in the mean score. Pass pool=True to score the pooled "
            "predictions, in which every row counts alike, or pool=False if every "
            "fold should."
        )
