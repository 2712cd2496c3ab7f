"""Checking, before any fit, that each metric can be averaged over the folds."""

from collections.abc import Sequence

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.exceptions import UndefinedMetricWarning

from .._model_selection.indices import Split
from .._model_selection.split import has_class_labels
from .._model_selection.split_checks import encode
from .._scoring.scorers import NamedScorer, Scorers
from .._utils.estimators import tags_of
from .candidates import explicit_scorers
from .context import FitContext
from .sklearn_strategy import deciding_metric

# A fold's score is the mean of one value per row, so any fold defines it.
_MEANS_OVER_ROWS = (
    metrics.accuracy_score,
    metrics.brier_score_loss,
    metrics.hamming_loss,
    metrics.hinge_loss,
    metrics.log_loss,
    metrics.mean_absolute_error,
    metrics.mean_absolute_percentage_error,
    metrics.mean_gamma_deviance,
    metrics.mean_pinball_loss,
    metrics.mean_poisson_deviance,
    metrics.mean_squared_error,
    metrics.mean_squared_log_error,
    metrics.mean_tweedie_deviance,
    metrics.top_k_accuracy_score,
    metrics.zero_one_loss,
)
# scikit-learn computes these only on test sets that hold every class.
_NEED_ALL_CLASSES = (metrics.hinge_loss, metrics.log_loss, metrics.top_k_accuracy_score)
_NAN_ON_ONE_ROW = (metrics.r2_score, metrics.roc_auc_score)
# Equal weights for the folds are questioned if they waste over this part of the rows.
_MOST_WASTED = 0.5


def check_metrics(context: FitContext) -> tuple[str, ...]:
    """Warn of misleading fold means, and return the outer metrics to pool."""
    pool, splits = context.options.pool, context.splits
    folds = _FoldContents(context)
    if pool is True:
        _require_predictions(context)
        return tuple(context.outer_scorers.names)
    if context.inner_scorers is not None:
        inner = list(dict.fromkeys(split for own in splits.inner for split in own))
        scorers = _explicit(context.inner_scorers, context.kinds)
        rule = context.search.refit
        chosen = deciding_metric(rule, context.inner_scorers.names)
        picking = [s for s in scorers if s.name == chosen]
        if not callable(rule):
            _refuse_undefined_metric(picking[0], inner)
        if not _warn_of_small_folds("inner", picking, inner, folds, context):
            _warn_of_unequal_folds("inner", splits.inner[-1], context)
    scorers = _explicit(context.outer_scorers, context.kinds) if splits.outer else []
    pooled = [
        scorer.name
        for scorer in scorers
        if pool == "auto"
        and scorer.methods
        and folds.count_too_small(scorer, splits.outer) == len(splits.outer)
    ]
    averaged = [scorer for scorer in scorers if scorer.name not in pooled]
    if averaged and not _warn_of_small_folds(
        "outer", averaged, splits.outer, folds, context
    ):
        _warn_of_unequal_folds("outer", splits.outer, context)
    return tuple(pooled)


def _explicit(scorers: Scorers, kinds: list[BaseEstimator]) -> list[NamedScorer]:
    """Return the scorers, with ``score`` made explicit if all kinds agree on it."""
    by_kind = [explicit_scorers(scorers, kind).scorers for kind in kinds]
    return [
        same[0] if all(s.scorer is same[0].scorer for s in same) else given
        for given, *same in zip(scorers.scorers, *by_kind)
    ]


class _FoldContents:
    """Tells which test sets are too small to define a metric."""

    def __init__(self, context: FitContext) -> None:
        is_classifier = tags_of(context.kinds[0]).estimator_type == "classifier"
        has_classes = is_classifier and has_class_labels(context.data.y)
        self.codes = encode(context.data.y)[1] if has_classes else None

    def count_too_small(self, scorer: NamedScorer, splits: Sequence[Split]) -> int:
        """Count test sets of one row or one class; none for a mean over rows."""
        if scorer.parts is None:
            return 0
        function, _, keywords, _ = scorer.parts
        is_mean = function in _MEANS_OVER_ROWS or keywords.get("average") == "micro"
        if is_mean and (function not in _NEED_ALL_CLASSES or "labels" in keywords):
            return 0
        if self.codes is None:
            return sum(split.test.size == 1 for split in splits)
        return sum(np.ptp(self.codes[split.test.positions()]) == 0 for split in splits)


def _require_predictions(context: FitContext) -> None:
    for scorers in filter(None, (context.inner_scorers, context.outer_scorers)):
        for scorer in _explicit(scorers, context.kinds):
            if not scorer.methods:
                raise ValueError(
                    "pool=True scores the predictions of several models together, but "
                    f"the scoring {scorer.scorer!r} needs one fitted model. Name a "
                    "metric as scoring, or build the scorer with make_scorer."
                )


def _refuse_undefined_metric(scorer: NamedScorer, splits: list[Split]) -> None:
    function = scorer.parts.function if scorer.parts else None
    if function in _NAN_ON_ONE_ROW and any(split.test.size == 1 for split in splits):
        raise ValueError(
            f"No candidate can have a finite inner score: {function.__name__} is not "
            "defined on an inner test fold of 1 sample. Pass pool=True to score the "
            "pooled predictions, or use a mean over rows, such as "
            "neg_mean_squared_error or accuracy."
        )


def _warn_of_small_folds(
    level: str,
    scorers: list[NamedScorer],
    splits: Sequence[Split],
    folds: _FoldContents,
    context: FitContext,
) -> bool:
    """Warn, and return True, if folds give a metric a value that it does not have."""
    has_warned = False
    for scorer in scorers:
        n_small = folds.count_too_small(scorer, splits)
        if not (n_small and scorer.parts):
            continue
        has_warned, function = True, scorer.parts.function
        is_nan = function in (metrics.roc_auc_score, *_NEED_ALL_CLASSES) or (
            function is metrics.r2_score and folds.codes is None
        )
        # A score that is NaN or fails gets a warning of its own after the fits.
        if not is_nan:
            held = "one row" if folds.codes is None else "one class"
            name = getattr(function, "__name__", scorer.name)
            context.log.warn(
                f"{n_small} of {len(splits)} {level} test folds hold only {held}, so "
                f"the mean of {name} over the folds is not that metric. Pass pool=True "
                "to compute it on the pooled predictions.",
                UndefinedMetricWarning,
            )
    return has_warned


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
