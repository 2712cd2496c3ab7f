"""Finding the outer test sets that are too small to define a metric."""

import warnings
from dataclasses import replace

import numpy as np

from .._results.result import NestedCVResult
from .metrics import Metric, find_metric
from .pooling import HeldOut, call_metric, held_out_for

POOLING_ADVICE = "report.evaluate computes it on the pooled predictions."
# Rows with two different targets, and which of the two is predicted for each. Classes
# of unequal size, each with right and wrong rows, tell any ratio from a mean over rows.
_TRIAL_TARGETS = [0, 0, 0, 1, 1, 1, 1, 1]
_TRIAL_PREDICTIONS = [0, 0, 1, 1, 1, 1, 0, 0]


def find_small_folds(result: NestedCVResult, metric: Metric) -> np.ndarray:
    """Mark the folds of one row or class, unless the metric is a mean over rows.

    One value of a numeric target is too few for the metrics that are relative to its
    spread, as R² is.
    """
    held, info = held_out_for(result, metric), metric.info
    needs_spread = result.classes is not None or (info.kind, info.high) == ("other", 1)
    targets = np.split(held.y, np.flatnonzero(np.diff(held.fold)) + 1)
    is_small = np.array(
        [len(y) == 1 or (needs_spread and (y == y[0]).all()) for y in targets]
    )
    if is_small.any() and _is_mean_over_rows(metric, held, result.classes):
        is_small[:] = False
    return is_small


def _is_mean_over_rows(
    metric: Metric, held: HeldOut, classes: np.ndarray | None
) -> bool:
    # Not on the model's own labels: without a true positive, recall would pass for one.
    differs = (held.y != held.y[0]).reshape(len(held.y), -1).any(axis=1)
    pair = np.array([0, differs.argmax()])
    trial = held.take(pair[_TRIAL_TARGETS])
    if held.method == "predict":
        trial = replace(trial, response=held.y[pair[_TRIAL_PREDICTIONS]])
    if "sample_weight" in trial.per_row:
        weights = {"sample_weight": np.ones(len(trial.y))}
        trial = replace(trial, metadata=trial.metadata | weights)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            rows = trial.split_by(np.arange(len(trial.y)))
            apart = np.mean([call_metric(metric, row, classes) for row in rows])
        except Exception:  # a user's metric can fail on one row in any way
            return False
        together = call_metric(metric, trial, classes)
    return bool(np.isclose(together, apart, rtol=1e-6, atol=0))


def describe_small_folds(is_small: np.ndarray, name: str) -> str:
    """Say that a mean over some folds is not the metric."""
    return (
        f"{is_small.sum()} of {len(is_small)} outer test folds hold only one row or "
        f"one value of y, so the mean of {name} over the folds is not that metric."
    )


def small_folds_caveat(result: NestedCVResult, key: str) -> str | None:
    """Return a sentence if an outer metric is a mean over folds that lack it."""
    if key in result.pooled or not np.isfinite(result.scores[key]).all():
        return None
    try:
        is_small = find_small_folds(result, find_metric(result, key, {}))
    except ValueError:  # the stored predictions cannot serve the metric
        return None
    return describe_small_folds(is_small, result.label(key)) if is_small.any() else None
