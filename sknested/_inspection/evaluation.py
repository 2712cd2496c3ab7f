"""Any metric of the pooled held-out predictions, by subgroup and with intervals."""

import warnings
from collections.abc import Hashable

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer_names

from .._exceptions import warn
from .._results.result import NestedCVResult
from .._results.same_data import warn_of_reordered_index
from .._scoring.scorers import built_in_scorer
from .._statistics.intervals import Interval, UndefinedError
from .._utils.indexing import count_rows
from .._utils.typing import Params, ScoringLike, VectorLike
from .evidence import correlation_within_groups
from .labels import as_labels, method_behind_labels
from .metrics import Metric, find_metric, find_metrics, warn_of_other_positive_class
from .pooling import (
    HeldOut,
    Units,
    call_metric,
    explain_failure,
    held_out_for,
    leave_blocks_out,
    mean_over_repeats,
    stored_methods,
    units_of,
)
from .subgroups import average_groups, find_subgroups, require_groups
from .uncertainty import check_confidence, pooled_interval

_UNDEFINED = Interval(np.nan, np.nan, np.nan)


def pooled_score(result: NestedCVResult, scoring: ScoringLike) -> float:
    """Score each repeat's pooled predictions, and average over the repeats."""
    if isinstance(scoring, str) and scoring in get_scorer_names():
        # The name may also be the search's key for another metric.
        scoring = built_in_scorer(scoring)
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
    given = params or {}
    params = _checked_params(given, result)
    metrics = find_metrics(result, scoring, params)
    labels, subgroups = find_subgroups(result, by)
    warn_of_reordered_index(result, {"by": by} | given)
    label_method = method_behind_labels(result, threshold, unit)
    if threshold is not None and not any(map(_reads_labels, metrics)):
        warn(
            f"threshold has no effect, since none of {[m.name for m in metrics]} reads "
            "predicted labels, as sensitivity or f1 do."
        )
    # Within one group, only its rows can vary.
    by_row = by is not None and unit == "row" and _lie_in_one_group(result, subgroups)
    units = units_of(result, by_row)
    correlation = 0.0 if by_row else correlation_within_groups(result)
    counted = units.codes if unit == "group" else np.arange(result.n_rows)
    table: list[tuple] = []
    gaps: dict[tuple[str, str], list[Hashable]] = {}
    for metric in metrics:
        warn_of_other_positive_class(result, metric)
        derives_labels = label_method is not None and _reads_labels(metric)
        method = label_method if derives_labels else _method_for(result, metric, unit)
        held = held_out_for(result, metric, method)
        if unit == "group":
            held = average_groups(result, held, subgroups)
        if derives_labels:
            held = as_labels(held, result.classes, threshold)
        codes = subgroups[held.row]
        parts = dict(zip(np.unique(codes).tolist(), held.split_by(codes)))
        found = _score_parts(
            result, metric, held, parts, units, correlation, confidence
        )
        for code, label in enumerate(labels):
            n_units = len(np.unique(counted[parts[code].row])) if code in parts else 0
            interval, gap = found.get(code, (_UNDEFINED, "has no held-out rows"))
            table.append((metric.name, label, n_units, *interval))
            if gap:
                gaps.setdefault((metric.name, gap), []).append(label)
    _warn_of_gaps(gaps, by is not None)
    return _as_columns(table, by is not None)


def _reads_labels(metric: Metric) -> bool:
    return metric.parts.methods[0] == "predict"


def _method_for(result: NestedCVResult, metric: Metric, unit: str) -> str | None:
    """Return the method whose responses are scored, or None for the metric's choice."""
    if unit == "row" or _reads_labels(metric):
        return None
    # AUC prefers decision values, whose means rank the groups differently from the
    # mean probabilities that the other metrics read.
    usable = stored_methods(result).intersection(metric.parts.methods)
    return "predict_proba" if "predict_proba" in usable else None


def _checked_params(params: Params, result: NestedCVResult) -> Params:
    n_rows = result.n_rows
    if result.sample_weight is not None and params.get("sample_weight", ()) is None:
        # As in scikit-learn, None asks for no weights.
        params = params | {"sample_weight": np.ones(n_rows)}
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


def _score_parts(
    result: NestedCVResult,
    metric: Metric,
    held: HeldOut,
    parts: dict[int, HeldOut],
    units: Units,
    correlation: float,
    confidence: float,
) -> dict[int, tuple[Interval, str]]:
    """Return each part's score and limits, with a phrase on what is missing, if any."""
    found, failed = {}, False
    for code, part in parts.items():
        try:
            pooled = leave_blocks_out(result, metric, part, units)
        except ValueError as error:
            if not failed:
                _check_applies(result, metric, held)
            found[code] = _UNDEFINED, f"fails ({str(error).rstrip('.')})"
            failed = True
            continue
        if not np.isfinite(pooled.estimate):
            where = " in at least one repeat" if len(pooled.left_out) > 1 else ""
            found[code] = _UNDEFINED, f"is not defined on these rows{where}"
            continue
        try:
            found[code] = (
                pooled_interval(
                    result, metric, part, pooled, units, correlation, confidence
                ),
                "",
            )
        except UndefinedError as reason:
            interval = _UNDEFINED._replace(estimate=pooled.estimate)
            found[code] = interval, f"has no interval ({reason})"
    return found


def _check_applies(result: NestedCVResult, metric: Metric, held: HeldOut) -> None:
    """Raise if a metric fails on all rows too, and so not for want of rows."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            call_metric(metric, next(held.split_by(held.repeat)), result.classes)
    except ValueError as error:
        raise ValueError(
            f"{metric.name} cannot be computed from these predictions: "
            f"{explain_failure(error, held)}"
        ) from error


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
