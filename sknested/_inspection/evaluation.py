"""Any metric of the pooled held-out predictions, by subgroup and with intervals."""

import warnings
from collections.abc import Hashable
from dataclasses import replace
from numbers import Real

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, get_scorer_names, make_scorer

from .._exceptions import warn
from .._results.result import NestedCVResult
from .._statistics.intervals import Interval, UndefinedError
from .._utils.indexing import count_rows
from .._utils.typing import Params, ScoringLike, VectorLike
from .evidence import correlation_within_groups
from .metrics import Metric, find_metric, find_metrics, two_classes
from .pooling import (
    HeldOut,
    call_metric,
    held_out_for,
    leave_blocks_out,
    mean_over_repeats,
    stored_methods,
    units_of,
)
from .subgroups import average_groups, find_subgroups, require_groups
from .uncertainty import check_confidence, pooled_interval

_SCORE_METHODS = ("predict_proba", "decision_function")


def pooled_score(result: NestedCVResult, scoring: ScoringLike) -> float:
    """Score each repeat's pooled predictions, and average over the repeats."""
    metric = find_metric(result, scoring, {}, prefer_last_class=False)
    return mean_over_repeats(result, metric)


def evaluate(
    result: NestedCVResult,
    scoring: ScoringLike = None,
    *,
    by: VectorLike | str | None = None,
    unit: str = "row",
    threshold: float | None = None,
    confidence: float = 0.95,
    params: Params | None = None,
) -> dict[str, np.ndarray]:
    """Return the columns of `NestedReport.evaluate`: a row per metric and subgroup."""
    check_confidence(confidence)
    if unit not in ("row", "group"):
        raise ValueError(f"unit must be 'row' or 'group', but is {unit!r}.")
    if unit == "group":
        require_groups(result, "unit='group'")
    params = _checked_params(params or {}, result.n_rows)
    metrics = find_metrics(result, scoring, params)
    labels, subgroups = find_subgroups(result, by)
    label_method = None
    if any(metric.parts.methods[0] == "predict" for metric in metrics):
        label_method = _method_behind_labels(result, threshold, unit)
    # Within one group, only its rows can vary.
    by_row = by is not None and unit == "row" and _lie_in_one_group(result, subgroups)
    units = units_of(result, by_row)
    correlation = 0.0 if by_row else correlation_within_groups(result)
    table: list[tuple] = []
    gaps: dict[tuple[str, str], list[Hashable]] = {}
    for metric in metrics:
        _warn_of_other_positive_class(result, metric)
        method = label_method if metric.parts.methods[0] == "predict" else None
        held = held_out_for(result, metric, method)
        if unit == "group":
            held = average_groups(result, held, subgroups)
        if method is not None:
            held = _as_labels(held, result.classes, threshold)
        codes = subgroups[held.row]
        parts = dict(zip(np.unique(codes).tolist(), held.split_by(codes)))
        is_checked = False
        for code, label in enumerate(labels):
            part, n_units = parts.get(code), 0
            interval, gap = Interval(np.nan, np.nan, np.nan), "has no held-out rows"
            if part is not None:
                n_units = len(
                    np.unique(units[part.row] if unit == "group" else part.row)
                )
                try:
                    interval, gap = _score(
                        result, metric, part, units, correlation, confidence
                    )
                except ValueError as error:
                    is_checked = is_checked or _check_applies(result, metric, held)
                    gap = f"is not defined ({str(error).rstrip('.')})"
            if gap:
                gaps.setdefault((metric.name, gap), []).append(label)
            table.append((metric.name, label, n_units, *interval))
    _warn_of_gaps(gaps, by is not None)
    return _as_columns(table, by is not None)


def _checked_params(params: Params, n_rows: int) -> Params:
    for name, value in params.items():
        if count_rows(value) not in (None, n_rows):
            raise ValueError(
                f"{name} has {count_rows(value)} entries, but X had {n_rows} rows. "
                "Pass one entry for each row of X, held out or not. A setting that is "
                "not per row belongs in make_scorer."
            )
    if (weights := params.get("sample_weight")) is not None:
        weights = np.asarray(weights, dtype=float)
        if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(
                "sample_weight must hold one finite number of at least 0 for each row."
            )
    return {name: value for name, value in params.items() if value is not None}


def _lie_in_one_group(result: NestedCVResult, subgroups: np.ndarray) -> bool:
    """Tell whether each subgroup holds rows of a single group."""
    if result.group_codes is None:
        return False
    first_rows = np.unique(subgroups, return_index=True)[1]
    return bool((result.group_codes == result.group_codes[first_rows][subgroups]).all())


def _method_behind_labels(
    result: NestedCVResult, threshold: float | None, unit: str
) -> str | None:
    """Return the method from whose scores labels are to be derived, if they are."""
    methods = [name for name in _SCORE_METHODS if name in stored_methods(result)]
    if threshold is None:
        if unit == "row" or result.classes is None:
            return None
        # A model with its own threshold does not predict its most probable class.
        return next((m for m in methods if _gives_predicted_labels(result, m)), None)
    two_classes(result, "threshold")
    if not isinstance(threshold, Real) or np.isnan(threshold):
        raise ValueError(f"threshold must be one number, but is {threshold!r}.")
    if not methods:
        raise ValueError(
            "threshold needs predict_proba or decision_function from the winner of "
            "every outer fold, but neither is available."
        )
    if methods[0] == "predict_proba" and not 0 <= threshold <= 1:
        raise ValueError(
            f"threshold is a probability, from 0 to 1, but is {threshold!r}."
        )
    if methods[0] == "decision_function" and 0 < threshold < 1:
        warn(
            f"The model gives no probabilities, so threshold={threshold} is applied to "
            "its decision_function, whose default threshold is 0."
        )
    return methods[0]


def _gives_predicted_labels(result: NestedCVResult, method: str) -> bool:
    accuracy = find_metric(result, make_scorer(accuracy_score), {})
    held = held_out_for(result, accuracy, method)
    if result.classes is None or held.response.shape[1:] not in (
        (),
        result.classes.shape,
    ):
        return False
    derived = _as_labels(held, result.classes, None).response
    return np.array_equal(derived, held_out_for(result, accuracy).response)


def _as_labels(
    held: HeldOut, classes: np.ndarray | None, threshold: float | None
) -> HeldOut:
    """Replace probabilities or decisions by the labels that they imply."""
    assert classes is not None
    if threshold is not None:
        codes = held.response >= threshold
    elif held.response.ndim == 1:
        codes = held.response > (0.5 if held.method == "predict_proba" else 0)
    else:
        codes = held.response.argmax(axis=1)
    return replace(held, response=classes[codes.astype(int)], method="predict")


def _warn_of_other_positive_class(result: NestedCVResult, metric: Metric) -> None:
    classes, label = result.classes, metric.parts.keywords.get("pos_label")
    is_built_in = metric.name == metric.info.label and metric.name in get_scorer_names()
    if classes is not None and is_built_in and label not in (None, classes[-1]):
        warn(
            f"{metric.name} takes {label!r} as the positive class, as it did in the "
            f"search, while other metrics take {classes.tolist()[-1]!r}."
        )


def _score(
    result: NestedCVResult,
    metric: Metric,
    held: HeldOut,
    units: np.ndarray,
    correlation: float,
    confidence: float,
) -> tuple[Interval, str]:
    """Return a score with its limits, and a phrase on what is missing, if anything."""
    estimate, left_out = leave_blocks_out(result, metric, held, units)
    if not np.isfinite(estimate):
        return Interval(np.nan, np.nan, np.nan), "is not defined on these rows"
    try:
        return pooled_interval(
            result, metric, held, estimate, left_out, units, correlation, confidence
        ), ""
    except UndefinedError as reason:
        return Interval(estimate, np.nan, np.nan), f"has no interval ({reason})"


def _check_applies(result: NestedCVResult, metric: Metric, held: HeldOut) -> bool:
    """Raise if a metric fails on all rows too, and so not for want of rows."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            call_metric(metric, next(held.split_by(held.repeat)), result.classes)
    except ValueError as error:
        raise ValueError(
            f"{metric.name} cannot be computed from these predictions: {error}"
        ) from error
    return True


def _warn_of_gaps(
    gaps: dict[tuple[str, str], list[Hashable]], has_subgroups: bool
) -> None:
    sentences = []
    for (name, gap), labels in gaps.items():
        listed = ", ".join(map(repr, labels[:5]))
        more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
        where = f"For the subgroup(s) {listed}{more}, " if has_subgroups else ""
        sentences.append(f"{where}{name} {gap}.")
    if sentences:
        warn(" ".join(sentences), UndefinedMetricWarning)


def _as_columns(table: list[tuple], has_subgroups: bool) -> dict[str, np.ndarray]:
    names = ("metric", "subgroup", "n", "estimate", "low", "high")
    dtypes = (object, object, int, float, float, float)
    return {
        name: np.fromiter(values, dtype)
        for name, dtype, values in zip(names, dtypes, zip(*table))
        if has_subgroups or name != "subgroup"
    }
