"""Notes on the cases in which simulations show that the interval misses too often."""

import numpy as np

from .._results.result import NestedCVResult
from .metrics import find_metric
from .pooling import held_out_for, leave_blocks_out, weights_of

_SQUARED_ERRORS = ("neg_mean_squared_error", "neg_root_mean_squared_error", "r2")
_FEW_ROWS, _MUCH_OF_THE_ERROR = 0.02, 0.3
_R2_GAP = 0.05


def doubt_notes(result: NestedCVResult) -> list[str]:
    """Return a note for each reason to doubt the interval of an outer metric."""
    notes = (note for key in result.scores for note in doubts_about(result, key))
    return list(dict.fromkeys(notes))


def doubts_about(result: NestedCVResult, key: str) -> list[str]:
    """Return the notes that concern one outer metric."""
    checks = (_outlier_note, _positives_note, _small_folds_note)
    try:
        return [note for check in checks if (note := check(result, key))]
    except ValueError:  # the stored predictions cannot serve the metric
        return []


def _outlier_note(result: NestedCVResult, key: str) -> str | None:
    if result.metrics[key].label not in _SQUARED_ERRORS:
        return None
    held = held_out_for(result, find_metric(result, key, {}))
    errors = (held.y.astype(float) - held.response) ** 2
    errors = weights_of(held) * errors.reshape(len(errors), -1).sum(axis=1)
    errors = np.sort(np.bincount(held.row, errors)[np.unique(held.row)])
    n_few = max(round(_FEW_ROWS * len(errors)), 1)
    if not errors[-n_few:].sum() > _MUCH_OF_THE_ERROR * errors.sum():
        return None
    return (
        f"{n_few} rows hold {errors[-n_few:].sum() / errors.sum():.0%} "
        "of the squared error. With such outliers, the intervals of squared error and "
        "R2 are often too optimistic. That of neg_mean_absolute_error is safer."
    )


def _positives_note(result: NestedCVResult, key: str) -> str | None:
    if result.metrics[key].label != "f1" or not result.is_tuned:
        return None
    if result.picks_winners and key == result.metric:
        return None
    return (
        "Another metric picked the winners, so the final model's f1 may lie outside "
        "its interval."
    )


def _small_folds_note(result: NestedCVResult, key: str) -> str | None:
    if result.metrics[key].label != "r2" or key in result.pooled:
        return None
    metric = find_metric(result, key, {})
    one_block = np.zeros(result.n_rows, dtype=np.intp)
    pooled = leave_blocks_out(result, metric, held_out_for(result, metric), one_block)[
        0
    ]
    mean = result.scores[key].mean()
    if not pooled - mean > _R2_GAP:
        return None
    return (
        f"The mean r2 over folds is {mean:.2f}, but that of the pooled predictions is "
        f"{pooled:.2f}. The mean over small folds runs low."
    )
