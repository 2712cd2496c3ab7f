"""The one rule for intervals, and the nested score with its limits and optimism."""

import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from .._results.result import NestedCVResult
from .._scoring.metric_info import MetricInfo
from .._scoring.pooling import HeldOut
from .._scoring.small_folds import Trial
from .._statistics.intervals import (
    StandardError,
    UndefinedError,
    corrected_error,
    effective_size,
    intraclass_correlation,
    jackknife_error,
    shaped_interval,
    t_interval,
)
from .metrics import Measure
from .pooling import (
    leave_blocks_out,
    pooled_estimate,
    ranked_responses,
    scores_by,
    units_of,
)
from .predictions import (
    held_out_predictions,
    on_one_scale,
    responses_for,
    stored_methods,
    weights_of,
)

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


class Score(NamedTuple):
    """An estimate with its limits.

    `basis` names the standard error behind the limits. If there are none, they are NaN
    and `reason` says why.
    """

    estimate: float
    low: float = np.nan
    high: float = np.nan
    basis: str = ""
    reason: str = ""


# The interval from the pooled predictions


class Evidence:
    """What the intervals of one measure rest on, with the options of `responses_for`.

    Attributes
    ----------
    held : HeldOut
        The responses of the folds' winners.

    final : HeldOut or None
        Those of the final winner's parameters, for the same entries, if they are known.

    fold_mean : float
        The mean score over the folds. It is NaN for subgroups, or if a fold has none.

    units : Units
        The rows that are left out together.

    correlation : float
        How alike the errors within such a unit are.
    """

    def __init__(
        self,
        measure: Measure,
        unit: str = "row",
        threshold: float | None = None,
        subgroups: np.ndarray | None = None,
    ) -> None:
        self.measure = measure
        result = measure.source
        raw = responses_for(measure, unit, threshold, subgroups)
        self.held, self.final = ranked_responses(measure, raw), None
        if not result.is_tuned or result.is_external:
            self.final = self.held
        elif result.final_folds is not None:
            rival = replace(measure, source=replace(result, folds=result.final_folds))
            with suppress(ValueError):  # its responses may be of another kind
                final = responses_for(rival, unit, threshold, subgroups)
                self.final = ranked_responses(measure, final)
        self.fold_mean = np.nan
        if not (np.any(subgroups) or measure.info.sums or result.is_external):
            key = measure.key if unit == "row" and threshold is None else None
            self.fold_mean = _fold_mean(measure, raw, key)
        # Within one group, only its rows can vary.
        by_row = unit == "row" and _lie_in_one_group(result, subgroups)
        self.units = units_of(result, by_row)
        self.correlation = 0.0 if by_row else _correlation_within_groups(measure.result)

    def score(self, entries: np.ndarray, confidence: float) -> Score:
        """Return the pooled score of the entries at some positions, with its limits."""
        measure, held = self.measure, self.held.take(entries)
        estimate, left_out = leave_blocks_out(measure, held, self.units)
        if not np.isfinite(estimate):
            where = " in at least one repeat" if len(left_out) > 1 else ""
            return Score(np.nan, reason=f"it is not defined on these rows{where}")
        if measure.served().parts.function is metrics.max_error:
            return Score(estimate, reason="a maximum grows with the number of rows")
        final = np.nan
        if self.final is not None:
            with suppress(ValueError):
                final = pooled_estimate(measure, self.final.take(entries))
        factor, basis = 1.0, _variance_words(measure.source)
        if not measure.source.is_external:
            factor = _FACTOR if np.isfinite(final) else _FACTOR_WITHOUT_FINAL
            basis = f"{factor:g} times {basis}, widened for model choice"
            # Repeats of the same rows gain nothing, but shuffle splits test more rows.
            tests = np.bincount(held.row)
            factor *= (tests**2).sum() / (tests.sum() * len(left_out))
        cap = _most_independent_rows(measure, held, self.units.codes, self.correlation)
        rivals = [score for score in (self.fold_mean, final) if np.isfinite(score)]
        try:
            error, info = jackknife_error(left_out, factor), _with_known_range(measure)
            interval = shaped_interval(estimate, error, confidence, info, cap, rivals)
        except UndefinedError as reason:
            return Score(estimate, reason=str(reason))
        return Score(*interval, basis)


def _fold_mean(measure: Measure, held: HeldOut, key: str | None) -> float:
    """Return the mean over the folds, or NaN. Those of `key` are already stored."""
    tests = [fold.row for fold in held.split_by(held.fold)]
    if Trial.of(measure.served(), measure.result.targets).small_folds(tests).any():
        return np.nan
    if key is not None:
        return float(measure.source.scores[key].mean())
    with warnings.catch_warnings(), suppress(ValueError, ZeroDivisionError):
        warnings.simplefilter("ignore")
        return float(scores_by(measure, held, held.fold).mean())
    return np.nan


def _lie_in_one_group(result: NestedCVResult, subgroups: np.ndarray | None) -> bool:
    """Tell whether each subgroup holds rows of a single group."""
    if result.group_codes is None or subgroups is None:
        return False
    first_rows = np.unique(subgroups, return_index=True)[1]
    return bool((result.group_codes == result.group_codes[first_rows][subgroups]).all())


def _variance_words(result: NestedCVResult) -> str:
    units = "groups" if result.has_groups else "rows"
    if result.time_order is not None:
        units = "blocks of time"
    elif result.groups_are == "folds":
        units = "folds"
    return f"the jackknife variance over {units}"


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
    measure: Measure, held: HeldOut | None, units: np.ndarray, correlation: float
) -> float:
    """Return the cap on Wilson's sample size, for some entries or all tested rows.

    `units` has a code for each row of `X`, and `correlation` holds within a unit.
    """
    result, info = measure.result, measure.info
    row = result.layout.tested if held is None else held.row
    weights = np.ones(len(row)) if held is None else weights_of(held)
    if result.classes is None or info.kind != "share":
        return effective_size(weights, row, units[row], correlation)
    labels, classes = np.asarray(result.y).ravel()[row], result.classes.tolist()
    # Precision rests on the rows that are predicted to be of a class.
    if held and info.evidence == "positives" and info.label.startswith("precision"):
        labels = held.response.ravel()

    def size_of(counted: Sequence[Hashable]) -> float:
        own = weights * np.isin(labels, np.array(counted))
        return effective_size(own, row, units[row], correlation)

    counted = info.labels or classes
    if info.evidence == "rows":
        return size_of(counted)
    if info.evidence == "positives" and len(classes) == 2:
        counted = [info.positive]
    # A mean of shares by class. For two classes, this is 4 n+ n- / n.
    sizes = [size for label in counted if (size := size_of([label]))] or [1.0]
    return len(sizes) ** 2 / sum(1 / size for size in sizes)


def _correlation_within_groups(result: NestedCVResult) -> float:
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
        return OuterScore(pooled_estimate(measure, result.held_out(metric)), None)
    # With pool=False too, since a mean over such folds is not the metric.
    trial = Trial.of(metric, result.targets)
    if result.pool is True or trial.needs_pooling(result.tests):
        return OuterScore(pooled_score(measure), None)
    held = on_one_scale(result, metric).held_out(metric)
    scores = scores_by(measure, held, held.fold)
    return OuterScore(float(scores.mean()), scores)


def pooled_score(measure: Measure) -> float:
    """Score the raw pooled predictions of each repeat, and average the repeats."""
    # Under pool=True, responses stay raw.
    held = responses_for(replace(measure, source=replace(measure.source, pool=True)))
    return float(scores_by(measure, held, held.repeat).mean())


def error_over_folds(result: NestedCVResult, scores: np.ndarray) -> StandardError:
    """Return the corrected standard error. Folds with equal test rows count once."""
    seen: dict[bytes, int] = {}
    codes = [seen.setdefault(np.sort(t).tobytes(), len(seen)) for t in result.tests]
    means = np.bincount(codes, scores) / np.bincount(codes)
    return corrected_error(means, result.layout.ratio)


def nested_score(measure: Measure, confidence: float, method: str = "auto") -> Score:
    """Return a nested score with its limits. `method` is that of ``interval``."""
    (estimate, by_fold), result = outer_score(measure), measure.source
    if method == "auto" and np.isfinite(estimate) and _is_served(measure):
        evidence = Evidence(measure)
        pooled = evidence.score(np.arange(len(evidence.held.row)), confidence)
        low, high = pooled.low, pooled.high
        if measure.info.sums and by_fold is not None:
            # The pooled total is that of all folds of a repeat.
            share = len(result.layout.repeats) / len(result.folds)
            low, high = share * low, share * high
        # Limits that are NaN stay so.
        low, high = min(low, estimate), max(high, estimate)
        return Score(estimate, low, high, pooled.basis, pooled.reason)
    if by_fold is not None:
        return _score_over_folds(measure, estimate, by_fold, confidence, method)
    reason = "the score is not defined on these rows"
    if method == "corrected_t":
        reason = (
            "corrected_t applies to a mean over folds, but this score is pooled; use "
            "method='auto'"
        )
    elif measure.metric is None or np.isfinite(estimate):
        reason = (
            "the report holds no scorer that gives this score from predictions; name "
            "a metric in report.evaluate"
        )
    return Score(estimate, reason=reason)


def _score_over_folds(
    measure: Measure, mean: float, scores: np.ndarray, confidence: float, method: str
) -> Score:
    """Return the `mean` of the folds' `scores`, with limits from their spread."""
    result, basis = measure.result, "the Nadeau-Bengio corrected standard error"
    try:
        error = error_over_folds(result, scores)
        if method == "corrected_t":
            return Score(*t_interval(mean, error, confidence), basis)
        # Repeats reuse the same rows, so they add no degrees of freedom.
        error = error._replace(freedom=min(error.freedom, result.layout.n_folds - 1))
        units, correlation = units_of(result).codes, _correlation_within_groups(result)
        cap = _most_independent_rows(measure, None, units, correlation)
        info = _with_known_range(measure)
        return Score(*shaped_interval(mean, error, confidence, info, cap), basis)
    except UndefinedError as reason:
        return Score(mean, reason=str(reason))


def _is_served(measure: Measure) -> bool:
    """Tell whether the pooled predictions can give a nested score its limits."""
    if measure.metric is None or measure.metric.parts.function is metrics.max_error:
        return False
    try:
        return bool(np.isfinite(pooled_estimate(measure, responses_for(measure))))
    except ValueError:  # the folds' responses, or the user's metric, do not pool
        return False


def optimism_of(result: NestedCVResult) -> float:
    """Return the mean inner score minus the nested score."""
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
