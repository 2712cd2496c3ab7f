"""Notes on the cases in which simulations show that an interval misses too often."""

import numpy as np

from .._results.result import NestedCVResult
from .metrics import find_metric
from .pooling import Units, held_out_for, leave_blocks_out, weights_of
from .small_folds import POOLING_ADVICE, small_folds_caveat

_SQUARED_ERRORS = ("neg_mean_squared_error", "neg_root_mean_squared_error", "r2")
_RATES_OF_POSITIVES = ("f1_score", "fbeta_score", "jaccard_score", "recall_score")
# With normal errors, the worst one in 20 rows hold 28% of the squared error.
_ONE_ROW_IN, _OUTLIERS_SHARE = 20, 0.45
_FEW_PREDICTED_PER_POSITIVE = 0.5
_SMALL_FOLD, _R2_GAP = 30, 0.1


def doubt_notes(result: NestedCVResult) -> list[str]:
    """Return a note for each reason to doubt the interval of an outer metric."""
    notes = (note for key in result.scores for note in doubts_about(result, key))
    return list(dict.fromkeys(notes))


def doubts_about(result: NestedCVResult, key: str) -> list[str]:
    """Return the notes that concern one outer metric."""
    checks = (
        unchecked_mean_note,
        _outliers_note,
        _few_positives_note,
        _small_folds_note,
    )
    try:
        return [note for check in checks if (note := check(result, key))]
    except ValueError:  # the stored predictions cannot serve the metric
        return []


def unchecked_mean_note(result: NestedCVResult, key: str) -> str | None:
    """Return the note that ``fit`` gives of small folds, where it did not check them.

    That is so for ``cross_validate``, for a release that could not pool, and for a
    ``score`` method that calls another scorer.
    """
    if "outer_cv" in result.description and key in result.routes:
        return None
    caveat = small_folds_caveat(result, key)
    return caveat and f"{caveat} {POOLING_ADVICE}"


def _outliers_note(result: NestedCVResult, key: str) -> str | None:
    if result.metrics[key].label not in _SQUARED_ERRORS:
        return None
    held = held_out_for(result, find_metric(result, key, {}))
    errors = (held.y.astype(float) - held.response) ** 2
    errors = errors.reshape(len(errors), -1).sum(axis=1)
    # Each row counts once, however often it was tested. Its weight is left out, since
    # unequal weights are no sign of outliers.
    is_counted = weights_of(held) > 0
    codes = np.unique(held.row[is_counted], return_inverse=True)[1]
    errors = np.sort(np.bincount(codes, errors[is_counted]) / np.bincount(codes))[::-1]
    n_few = len(errors) // _ONE_ROW_IN
    if not errors[:n_few].sum() > _OUTLIERS_SHARE * errors.sum():
        return None
    return (
        f"{errors[:n_few].sum() / errors.sum():.0%} of the squared error comes from "
        f"{n_few} of {len(errors)} rows. With such outliers, intervals of squared "
        "error and r2 are often too optimistic; that of absolute error is safer."
    )


def _few_positives_note(result: NestedCVResult, key: str) -> str | None:
    picks_winners = result.picks_winners and key == result.metric
    if result.metrics[key].evidence != "positives" or picks_winners:
        return None
    if not result.is_tuned or result.classes is None or len(result.classes) != 2:
        return None
    metric = find_metric(result, key, {})
    if metric.parts.function.__name__ not in _RATES_OF_POSITIVES:
        return None
    held = held_out_for(result, metric)
    predicted, actual = (
        np.mean(v == metric.info.positive) for v in (held.response, held.y)
    )
    if not predicted < _FEW_PREDICTED_PER_POSITIVE * actual:
        return None
    return (
        f"The winners, picked by another metric, call {predicted:.1%} of the rows "
        f"positive, where {actual:.1%} are. The final model may predict almost none, "
        f"so the interval of {metric.name} may be too optimistic."
    )


def _small_folds_note(result: NestedCVResult, key: str) -> str | None:
    if result.metrics[key].label != "r2" or key in result.pooled:
        return None
    if min(split.test.size for split in result.splits) > _SMALL_FOLD:
        return None
    metric = find_metric(result, key, {})
    as_one = Units(np.zeros(result.n_rows, dtype=np.intp), False)
    pooled = leave_blocks_out(result, metric, held_out_for(result, metric), as_one)
    mean = result.scores[key].mean()
    if not pooled.estimate - mean > _R2_GAP:
        return None
    return (
        f"The mean r2 over folds is {mean:.2f}, but the pooled predictions give "
        f"{pooled.estimate:.2f}. A mean over small folds runs low; "
        "report.evaluate('r2') gives the pooled value with its interval."
    )
