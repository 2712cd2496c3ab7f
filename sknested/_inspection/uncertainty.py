"""The one rule for intervals, and the nested score with its limits and optimism."""

import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress
from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from .._results.result import NestedCVResult
from .._scoring.metric_info import MetricInfo
from .._scoring.pooling import HeldOut
from .._scoring.small_folds import Trial
from .._statistics.intervals import (
    Interval,
    StandardError,
    UndefinedError,
    corrected_error,
    effective_size,
    intraclass_correlation,
    jackknife_error,
    shaped_interval,
    t_interval,
)
from .metrics import Measure, stored_measure
from .pooling import (
    Units,
    leave_blocks_out,
    on_one_scale,
    pooled_estimate,
    ranked_responses,
    scores_by,
    units_of,
)
from .predictions import held_out_predictions, responses_for, stored_methods, weights_of

# Multiples of the jackknife's variance, which allow for the variation of the model.
# The larger one applies if it is unknown how the final winner does on the outer folds.
_FACTOR, _FACTOR_WITHOUT_FINAL = 1.5, 2.0
_SQUARED_ERRORS = ("neg_mean_squared_error", "neg_root_mean_squared_error", "r2")
# With normal errors, the worst one in 20 rows hold 28% of the squared error.
_ONE_ROW_IN, _OUTLIERS_SHARE = 20, 0.45


def check_confidence(confidence: float) -> None:
    """Raise unless `confidence` is a probability."""
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise ValueError(
            f"confidence must lie between 0 and 1, as 0.95 does, but is {confidence!r}."
        )


# The interval from the pooled predictions


class Evidence(NamedTuple):
    """What the interval of one measure rests on, in all rows or in a subgroup.

    Attributes
    ----------
    measure : Measure
        The metric and its result.

    held : HeldOut
        The responses of the folds' winners.

    final : HeldOut or None
        Those of the final winner's parameters, for the same entries, if they are known.

    fold_mean : float
        The mean score over the folds. It is NaN for a subgroup, or if a fold has none.
    """

    measure: Measure
    held: HeldOut
    final: HeldOut | None
    fold_mean: float

    @classmethod
    def of(
        cls,
        measure: Measure,
        unit: str = "row",
        threshold: float | None = None,
        subgroups: np.ndarray | None = None,
    ) -> "Evidence":
        """Collect the evidence of all rows, with the options of `responses_for`."""
        metric, result = measure.served(), measure.result

        def responses(source: NestedCVResult) -> HeldOut:
            source = on_one_scale(source, metric)
            return responses_for(source, metric, unit, threshold, subgroups)

        raw, final, fold_mean = responses(result), None, np.nan
        held = ranked_responses(result, metric, raw)
        if not result.is_tuned or result.is_external:
            final = held
        elif result.final_folds is not None:
            with suppress(ValueError):  # its responses may be of another kind
                final = responses(result.with_final_folds())
                final = ranked_responses(result, metric, final)
        if subgroups is None and not (metric.info.sums or result.is_external):
            is_stored = unit == "row" and threshold is None
            fold_mean = _fold_mean(measure, raw, measure.key if is_stored else None)
        return cls(measure, held, final, fold_mean)

    def take(self, positions: np.ndarray) -> "Evidence":
        """Return the evidence of the entries at some positions."""
        final = self.final and self.final.take(positions)
        return self._replace(held=self.held.take(positions), final=final)

    def interval(self, units: Units, correlation: float, confidence: float) -> Interval:
        """Return the pooled score with its limits. `correlation` holds within units.

        Raises `UndefinedError`, whose `estimate` is that score, if there are no limits.
        """
        (result, *_), held = self.measure, self.held
        metric = self.measure.served()
        estimate, left_out = leave_blocks_out(result, metric, held, units)
        if not np.isfinite(estimate):
            where = " in at least one repeat" if len(left_out) > 1 else ""
            raise UndefinedError(f"it is not defined on these rows{where}")
        final = np.nan
        if self.final is not None:
            with suppress(ValueError):
                final = pooled_estimate(metric, self.final, result.classes)
        factor = _FACTOR if np.isfinite(final) else _FACTOR_WITHOUT_FINAL
        # Repeats of the same rows gain nothing, but shuffle splits test further rows.
        tests = np.bincount(held.row)
        gain = (tests**2).sum() / (tests.sum() * len(left_out))
        try:
            if metric.parts.function is metrics.max_error:
                raise UndefinedError("a maximum grows with the number of rows")
            error = jackknife_error(
                left_out, 1 if result.is_external else factor * gain
            )
            cap = _most_independent_rows(self.measure, held, units, correlation)
            rivals = [score for score in (self.fold_mean, final) if np.isfinite(score)]
            info = _with_known_range(self.measure)
            return shaped_interval(estimate, error, confidence, info, cap, rivals)
        except UndefinedError as reason:
            reason.estimate = estimate
            raise


def _fold_mean(measure: Measure, held: HeldOut, key: str | None) -> float:
    """Return the mean over the folds, or NaN. Those of `key` are already stored."""
    result, metric = measure.result, measure.served()
    tests = [fold.row for fold in held.split_by(held.fold)]
    if Trial.of(metric, result.targets).small_folds(tests).any():
        return np.nan
    if key is not None:
        return float(result.scores[key].mean())
    with warnings.catch_warnings(), suppress(ValueError, ZeroDivisionError):
        warnings.simplefilter("ignore")
        return float(scores_by(metric, held, held.fold, result.classes).mean())
    return np.nan


def _with_known_range(measure: Measure) -> MetricInfo:
    """Give the Brier score its upper limit, which is 1 if it is halved."""
    info, classes = measure.info, measure.result.classes
    if classes is None or not ("brier" in info.label and info.kind == "loss"):
        return info
    is_halved = len(classes) <= 2 and "scale_by_half=False" not in info.label
    is_halved |= "scale_by_half=True" in info.label
    return info._replace(high=1.0) if is_halved else info


# The most independent rows that a score in [0, 1] can be worth


def _most_independent_rows(
    measure: Measure, held: HeldOut | None, units: Units, correlation: float
) -> float:
    """Return the cap on Wilson's sample size, for some entries or all tested rows."""
    result, info = measure.result, measure.info
    row = result.layout.tested if held is None else held.row
    weights = np.ones(len(row)) if held is None else weights_of(held)
    if result.classes is None or info.kind != "share":
        return effective_size(weights, row, units.codes[row], correlation)
    labels, classes = np.asarray(result.y).ravel()[row], result.classes.tolist()
    # Precision rests on the rows that are predicted to be of a class.
    if held and info.evidence == "positives" and info.label.startswith("precision"):
        labels = held.response.ravel()

    def size_of(counted: Sequence[Hashable]) -> float:
        own = weights * np.isin(labels, np.array(counted))
        return effective_size(own, row, units.codes[row], correlation)

    counted = info.labels or classes
    if info.evidence == "rows":
        return size_of(counted)
    if info.evidence == "positives" and len(classes) == 2:
        counted = [info.positive]
    # A mean of shares by class. For two classes, this is 4 n+ n- / n.
    sizes = [size for label in counted if (size := size_of([label]))] or [1.0]
    return len(sizes) ** 2 / sum(1 / size for size in sizes)


def correlation_within_groups(result: NestedCVResult) -> float:
    """Estimate how alike the errors on the rows of one group are, from 0 to 1.

    The observed errors show this only if there are enough of them, so the labels and
    the model's scores within each class are consulted too. A group's shift in these
    helps one class and harms another, so their correlations count squared.
    """
    if result.group_codes is None or result.y is None:
        return 0.0
    rows, first = np.unique(np.concatenate(result.tests), return_index=True)
    groups = result.group_codes[rows]
    if result.classes is None:
        is_numeric = result.y.dtype.kind in "biuf"
        return intraclass_correlation(result.y[rows], groups) ** 2 if is_numeric else 0
    labels = result.y.ravel()[rows]
    indicators = labels[:, None] == result.classes
    correlations = [intraclass_correlation(indicators, groups) ** 2]
    for method in stored_methods(result):
        try:
            responses = held_out_predictions(result, method).y_pred[first]
        except ValueError:  # they do not pair with the rows, or with the classes
            continue
        responses = responses.reshape(len(rows), -1)
        if method == "predict":
            is_right = responses == labels[:, None]
            correlations.append(intraclass_correlation(is_right, groups))
        elif np.isfinite(responses).all():
            means = indicators.T @ responses / indicators.sum(axis=0).clip(1)[:, None]
            residuals = responses - indicators @ means
            correlations.append(intraclass_correlation(residuals, groups) ** 2)
    return max(correlations)


# The nested score


class OuterScore(NamedTuple):
    """A nested score. `by_fold` is None if it is that of the pooled predictions."""

    estimate: float
    by_fold: np.ndarray | None


def outer_score(measure: Measure) -> OuterScore:
    """Return a measure's nested score, as it is or would have been given by ``fit``."""
    result, key = measure.result, measure.key
    if key is not None:
        by_fold = None if key in result.pooled else result.scores[key]
        return OuterScore(result.nested_score(key), by_fold)
    metric = measure.served()
    if result.is_external:
        score = pooled_estimate(metric, result.held_out(metric), result.classes)
        return OuterScore(score, None)
    # With pool=False too, since a mean over such folds is not the metric.
    if result.pool is True or Trial.of(metric, result.targets).needs_pooling(
        result.tests
    ):
        return OuterScore(pooled_score(measure), None)
    held = on_one_scale(result, metric).held_out(metric)
    scores = scores_by(metric, held, held.fold, result.classes)
    return OuterScore(float(scores.mean()), scores)


def pooled_score(measure: Measure) -> float:
    """Score the raw pooled predictions of each repeat, and average the repeats."""
    result, metric = measure.result, measure.served()
    held = responses_for(result, metric)
    return float(scores_by(metric, held, held.repeat, result.classes).mean())


def error_over_folds(result: NestedCVResult, scores: np.ndarray) -> StandardError:
    """Return the corrected standard error. Folds with equal test rows count once."""
    seen: dict[bytes, int] = {}
    codes = [seen.setdefault(np.sort(t).tobytes(), len(seen)) for t in result.tests]
    means = np.bincount(codes, scores) / np.bincount(codes)
    return corrected_error(means, result.layout.ratio)


def interval_of(
    result: NestedCVResult, key: str, confidence: float, method: str
) -> Interval:
    """Return the interval of a stored score; raise `UndefinedError` if it has none."""
    measure = stored_measure(result, key)
    return interval_around(measure, outer_score(measure), confidence, method)


def interval_around(
    measure: Measure, score: OuterScore, confidence: float, method: str
) -> Interval:
    """Return a nested score with limits; raise `UndefinedError` if there are none."""
    result, units = measure.result, units_of(measure.result)
    if method == "corrected_t":
        if score.by_fold is None:
            raise UndefinedError(
                "corrected_t applies to a mean over folds, but this score is pooled; "
                "use method='auto'"
            )
        error = error_over_folds(result, score.by_fold)
        return t_interval(score.estimate, error, confidence)
    correlation = correlation_within_groups(result)
    if np.isfinite(score.estimate) and _is_served(measure):
        _, low, high = Evidence.of(measure).interval(units, correlation, confidence)
        if measure.info.sums and score.by_fold is not None:
            # The pooled total is that of all folds of a repeat.
            share = len(result.layout.repeats) / len(result.folds)
            low, high = share * low, share * high
        estimate = score.estimate
        return Interval(estimate, min(low, estimate), max(high, estimate))
    if score.by_fold is None:
        raise UndefinedError(
            "the report holds no scorer that gives this score from predictions; name "
            "a metric in report.evaluate"
            if measure.metric is None or np.isfinite(score.estimate)
            else "the score is not defined on these rows"
        )
    # Repeats reuse the same rows, so they add no degrees of freedom.
    error = error_over_folds(result, score.by_fold)
    error = error._replace(freedom=min(error.freedom, result.layout.n_folds - 1))
    cap = _most_independent_rows(measure, None, units, correlation)
    info = _with_known_range(measure)
    return shaped_interval(score.estimate, error, confidence, info, cap)


def _is_served(measure: Measure) -> bool:
    """Tell whether the pooled predictions can give a nested score its limits."""
    result, metric = measure.result, measure.metric
    if metric is None or metric.parts.function is metrics.max_error:
        return False
    try:
        held = responses_for(on_one_scale(result, metric), metric)
        return bool(np.isfinite(pooled_estimate(metric, held, result.classes)))
    except ValueError:  # the folds' responses, or the user's metric, do not pool
        return False


def describe_interval(result: NestedCVResult, key: str) -> str:
    """Return the name of the default interval's method, as a noun phrase."""
    measure = stored_measure(result, key)
    limits = {"share": "Wilson", "loss": "log-scale t"}.get(measure.info.kind, "t")
    if (measure.info.low, measure.info.high) == (-np.inf, 1):
        limits = "log-scale t"
    if not _is_served(measure):
        return f"{limits} interval on the Nadeau-Bengio corrected standard error"
    units = "groups" if result.has_groups else "rows"
    if result.time_order is not None:
        units = "blocks of time"
    elif result.groups_are == "folds":
        units = "folds"
    variance = f"the jackknife variance over {units}"
    if result.is_external:
        return f"{limits} interval on {variance}"
    knows_final = result.final_folds is not None or not result.is_tuned
    factor = _FACTOR if knows_final else _FACTOR_WITHOUT_FINAL
    return f"{limits} interval on {factor:g} times {variance}, widened for model choice"


def positive_class_of_score(result: NestedCVResult, key: str) -> Hashable | None:
    """Return the class that a stored score is for, or None if it treats all alike."""
    return stored_measure(result, key).positive


def optimism_of(result: NestedCVResult) -> float:
    """Return the mean inner score minus the nested score."""
    if result.is_external:
        raise UndefinedError("new rows have no inner scores")
    if not result.is_tuned:
        raise UndefinedError("nothing was tuned")
    if not result.picks_winners:
        raise UndefinedError("winners were picked by another metric")
    if result.metrics[result.metric].sums:
        raise UndefinedError("the metric is a total, and the folds differ in size")
    optimism = result.inner_scores.mean() - result.nested_score()
    if not np.isfinite(optimism):
        raise UndefinedError("some scores are missing")
    return float(optimism)


def doubt_notes(result: NestedCVResult) -> list[str]:
    """Return a note if an outer metric squares errors of which a few are very large."""
    keys = [k for k, info in result.metrics.items() if info.label in _SQUARED_ERRORS]
    if not keys or (metric := result.stored_metric(keys[0])) is None:
        return []
    try:
        held = result.held_out(metric)
    except ValueError:  # the responses do not pair with the rows
        return []
    errors = (held.y.astype(float) - held.response) ** 2
    errors = errors.reshape(len(errors), -1).sum(axis=1)
    # Each row counts once, however often it was tested. Its weight is left out, since
    # unequal weights are no sign of outliers.
    is_counted = weights_of(held) > 0
    codes = np.unique(held.row[is_counted], return_inverse=True)[1]
    errors = np.sort(np.bincount(codes, errors[is_counted]) / np.bincount(codes))[::-1]
    n_few = len(errors) // _ONE_ROW_IN
    if not errors[:n_few].sum() > _OUTLIERS_SHARE * errors.sum():
        return []
    return [
        f"{errors[:n_few].sum() / errors.sum():.0%} of the squared error comes from "
        f"{n_few} of {len(errors)} rows. With such outliers, intervals of squared "
        "error and r2 are often too optimistic; that of absolute error is safer."
    ]
