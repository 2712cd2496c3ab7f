"""The nested score with its interval and its optimism, or why they do not exist."""

from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn import metrics
from sklearn.exceptions import UndefinedMetricWarning

from .._exceptions import warn
from .._results.result import NestedCVResult
from .._scoring.metric_info import MetricInfo
from .._statistics.intervals import (
    Interval,
    StandardError,
    UndefinedError,
    corrected_error,
    shaped_interval,
    t_interval,
)
from .._statistics.jackknife import jackknife_error
from .._utils.typing import ScoringLike
from .evidence import correlation_within_groups, most_independent_rows
from .metrics import Metric, find_metric, warn_of_other_positive_class
from .pooling import (
    HeldOut,
    PooledScore,
    Units,
    call_metric,
    explain_failure,
    held_out_for,
    leave_blocks_out,
    mean_over_repeats,
    units_of,
    weights_of,
)
from .small_folds import POOLING_ADVICE, describe_small_folds, find_small_folds


class OuterScore(NamedTuple):
    """A nested score. `by_fold` is None if it is that of the pooled predictions."""

    name: str
    info: MetricInfo
    estimate: float
    by_fold: np.ndarray | None


def check_confidence(confidence: float) -> None:
    """Raise unless `confidence` is a probability."""
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise ValueError(
            f"confidence must lie between 0 and 1, as 0.95 does, but is {confidence!r}."
        )


def nested_score(result: NestedCVResult, key: ScoringLike) -> float:
    """Return the nested score of an outer metric, or of one that is named only now."""
    return outer_score(result, key).estimate


def outer_score(result: NestedCVResult, scoring: ScoringLike) -> OuterScore:
    """Return a metric's nested score, as it is or would have been computed by `fit`."""
    if (key := result.key_of(scoring)) is not None:
        name, info = result.label(key), result.metrics[key]
        if key not in result.pooled:
            scores = result.scores[key]
            return OuterScore(name, info, float(scores.mean()), scores)
        _store_pooled_scores(result)
        return OuterScore(name, info, result.pooled_scores[key], None)
    metric = find_metric(result, scoring, {}, prefer_last_class=False)
    warn_of_other_positive_class(result, metric)
    is_small = find_small_folds(result, metric)
    if result.pool is True or (result.pool == "auto" and is_small.all()):
        estimate = mean_over_repeats(result, metric)
        return OuterScore(metric.name, metric.info, estimate, None)
    if is_small.any():
        warn(
            f"{describe_small_folds(is_small, metric.name)} {POOLING_ADVICE}",
            UndefinedMetricWarning,
        )
    held, scores = held_out_for(result, metric), np.empty(len(result.folds))
    for fold_idx, fold in enumerate(held.split_by(held.fold)):
        try:
            scores[fold_idx] = call_metric(metric, fold, result.classes)
        except ValueError as error:
            raise ValueError(
                f"{metric.name} cannot be computed on the {len(fold.y)} test rows of "
                f"outer fold {fold_idx}: {explain_failure(error, fold)}"
            ) from error
    return OuterScore(metric.name, metric.info, float(scores.mean()), scores)


def _store_pooled_scores(result: NestedCVResult) -> None:
    """Compute all pooled scores, also of the families, unless that has been done."""
    for key in result.pooled:
        if key in result.pooled_scores:
            continue
        try:
            score = mean_over_repeats(result, find_metric(result, key, {}))
        except Exception as error:  # raising would lose the whole fit
            score = np.nan
            warn(
                f"The pooled {result.label(key)} is NaN, since it failed with "
                f"{type(error).__name__}: {error}"
            )
        result.pooled_scores[key] = score
    for family in result.families.values():
        _store_pooled_scores(family)


def interval_of(
    result: NestedCVResult, scoring: ScoringLike, confidence: float, method: str
) -> Interval:
    """Return the interval of one metric; raise `UndefinedError` if there is none."""
    score = outer_score(result, scoring)
    if score.by_fold is None:
        if method == "corrected_t":
            raise UndefinedError(
                "corrected_t applies to a mean over folds, but this score is pooled; "
                "use method='auto'"
            )
        units = units_of(result)
        metric, held, pooled = jackknife_of(result, scoring, score, units)
        correlation = correlation_within_groups(result)
        return pooled_interval(
            result, metric, held, pooled, units, correlation, confidence
        )
    layout = result.layout
    error = corrected_error(score.by_fold, layout.ratio)
    if method == "corrected_t":
        freedom = len(score.by_fold) - 1
        return t_interval(score.estimate, StandardError(error, freedom), confidence)
    cap, rows = np.inf, layout.tested
    if score.info.kind == "share":
        cap = most_independent_rows(
            score.info,
            np.asarray(result.y).ravel()[rows] if result.has_labels else None,
            np.ones(len(rows)),
            units_of(result).codes[rows],
            correlation_within_groups(result),
        )
    elif _follows_class_shares(result, score.info):
        error = max(error, _error_of_independent_units(result, scoring, score))
    # Repeats reuse the same rows, so they add no degrees of freedom.
    return shaped_interval(
        score.estimate,
        StandardError(error, layout.n_folds - 1),
        confidence,
        _with_known_range(score.info, result),
        cap,
    )


def _follows_class_shares(result: NestedCVResult, info: MetricInfo) -> bool:
    """Tell whether a metric is a loss on class labels, such as the Brier score."""
    return info.kind == "loss" and result.has_labels


def _error_of_independent_units(
    result: NestedCVResult, scoring: ScoringLike, score: OuterScore
) -> float:
    """Return the standard error that sampling the tested rows or groups alone causes.

    Stratified folds all have the same shares of the classes, so their spread leaves
    out how uncertain these shares are. That can be most of a loss's variance.
    """
    try:
        _, held, pooled = jackknife_of(result, scoring, score, units_of(result))
        error = jackknife_error(pooled.left_out, factor=1)
    except ValueError:  # the stored predictions cannot serve the metric
        return 0.0
    # Shuffle splits test more rows in all than in one repeat.
    rows_per_repeat = len(held.row) / len(result.layout.repeats)
    return error.value * np.sqrt(rows_per_repeat / len(result.layout.tested))


def jackknife_of(
    result: NestedCVResult, scoring: ScoringLike, score: OuterScore, units: Units
) -> tuple[Metric, HeldOut, PooledScore]:
    """Return a pooled score's metric, its responses, and its values without blocks."""
    if not np.isfinite(score.estimate):
        raise UndefinedError("the pooled score is not finite")
    try:
        metric = find_metric(result, scoring, {}, prefer_last_class=False)
    except ValueError:
        raise UndefinedError(
            "the scorer or its metadata was not saved with the report; pass them to "
            "report.evaluate"
        ) from None
    held = held_out_for(result, metric)
    left_out = leave_blocks_out(result, metric, held, units).left_out
    return metric, held, PooledScore(score.estimate, left_out)


def pooled_interval(
    result: NestedCVResult,
    metric: Metric,
    held: HeldOut,
    pooled: PooledScore,
    units: Units,
    correlation: float,
    confidence: float,
) -> Interval:
    """Return the interval of a pooled score. `correlation` holds within units."""
    estimate, left_out = pooled
    function, info = metric.parts.function, _with_known_range(metric.info, result)
    if function is metrics.max_error:
        raise UndefinedError("a maximum grows with the number of rows")
    if function is metrics.r2_score and info.label == "r2" and estimate < 1:
        with np.errstate(divide="ignore"):
            error = jackknife_error([np.log(1 - scores) for scores in left_out])
        _, below, above = t_interval(np.log(1 - estimate), error, confidence)
        return Interval(estimate, float(1 - np.exp(above)), float(1 - np.exp(below)))
    error, cap = jackknife_error(left_out), np.inf
    if info.kind == "share":
        # Precision rests on the rows that are predicted to be positive.
        is_precision = function is metrics.precision_score
        is_precision = is_precision and info.evidence == "positives"
        caps = []
        for repeat in held.split_by(held.repeat):
            labels = repeat.response if is_precision else repeat.y
            caps.append(
                most_independent_rows(
                    info,
                    labels if result.has_labels else None,
                    weights_of(repeat),
                    units.codes[repeat.row],
                    correlation,
                )
            )
        cap = float(np.mean(caps))
    return shaped_interval(estimate, error, confidence, info, cap)


def _with_known_range(info: MetricInfo, result: NestedCVResult) -> MetricInfo:
    """Give the Brier score its upper limit, which is 1 if it is halved."""
    if not ("brier" in info.label and info.kind == "loss"):
        return info
    is_binary = result.classes is not None and len(result.classes) <= 2
    is_halved = is_binary and "scale_by_half=False" not in info.label
    is_halved |= "scale_by_half=True" in info.label
    return info._replace(high=1.0) if is_halved else info


def describe_interval(result: NestedCVResult, key: str) -> str:
    """Return the name of the default interval's method, as a noun phrase."""
    info = result.metrics[key]
    is_pooled = key in result.pooled
    limits = {"share": "Wilson", "loss": "log-scale t"}.get(info.kind, "t")
    if not is_pooled:
        error = "Nadeau-Bengio corrected standard error"
        if _follows_class_shares(result, info):
            error = "larger of the Nadeau-Bengio and the jackknife standard errors"
        return f"{limits} interval on the {error}"
    limits = "log-scale t" if info.label == "r2" else limits
    units = "groups" if result.has_groups else "rows"
    if result.time_order is not None:
        units = "blocks of time"
    elif result.has_groups and result.groups is None:
        units = "folds"
    return f"{limits} interval on twice the jackknife variance over {units}"


def optimism_of(result: NestedCVResult) -> float:
    """Return the mean inner score minus the nested score."""
    if not result.is_tuned:
        raise UndefinedError("nothing was tuned")
    if not result.picks_winners:
        raise UndefinedError("winners were picked by another metric")
    optimism = result.inner_scores.mean() - nested_score(result, result.metric)
    if not np.isfinite(optimism):
        raise UndefinedError("some scores are missing")
    return float(optimism)
