"""Calibration and net benefit of the held-out probabilities of the positive class."""

from collections.abc import Callable
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import Bunch
from sklearn.utils.validation import check_scalar

from .._exceptions import warn
from .._results.result import NestedCVResult
from .._statistics import calibration as formulas
from .._statistics.intervals import (
    UndefinedError,
    effective_size,
    intraclass_correlation,
    wilson_limits,
)
from .labels import against_rest, positive_class
from .metrics import built_in_metric
from .pooling import on_one_scale, ranked_responses, units_of
from .predictions import check_unit, responses_for, weights_of

_NORMAL_QUANTILE = float(ndtri(0.975))


class BinaryPredictions(NamedTuple):
    """The class, the response for the positive class and the weight of some entries.

    `row` is the position in `X`, for a group that of its first row.
    """

    is_positive: np.ndarray
    response: np.ndarray
    weight: np.ndarray
    row: np.ndarray


def binary_predictions(
    result: NestedCVResult, purpose: str, *, ranked: bool = False, unit: str = "row"
) -> list[BinaryPredictions]:
    """Return each repeat's held-out probabilities of the positive class.

    If `ranked`, the responses are instead those whose order the AUC reads. `purpose`
    starts the error if the task, or the lack of a positive class, rules this out.
    """
    check_unit(result, unit)
    result = against_rest(result, purpose)
    metric = built_in_metric(result, "roc_auc" if ranked else "neg_log_loss")
    held = responses_for(on_one_scale(result, metric), metric, unit)
    if not (is_finite := np.isfinite(held.response)).all():
        raise ValueError(
            f"{purpose} needs finite values from {held.method}, but outer fold "
            f"{held.fold[~is_finite][0]} has others."
        )
    held = ranked_responses(result, metric, held)
    return [
        BinaryPredictions(one.y, one.response.astype(float), weights_of(one), one.row)
        for one in held.split_by(held.repeat)
    ]


def stacked(repeats: list[BinaryPredictions]) -> BinaryPredictions:
    """Return the rows of all repeats together."""
    return BinaryPredictions(*map(np.concatenate, zip(*repeats)))


def calibration(result: NestedCVResult, n_bins: int, unit: str = "row") -> Bunch:
    """Return the calibration slope and intercept, and the bins of the curve."""
    check_scalar(n_bins, "n_bins", Integral, min_val=1)
    repeats = binary_predictions(result, "Calibration", unit=unit)
    is_positive, probability, weight, row = stacked(repeats)
    groups = units_of(result).codes[row]
    correlation = intraclass_correlation(is_positive - probability, groups)
    bins = formulas.quantile_bins(probability, weight, min(n_bins, len(row)))
    prob_pred, prob_true = (
        np.array([np.average(values[own], weights=weight[own]) for own in bins])
        for values in (probability, is_positive)
    )
    sizes = [effective_size(weight[b], row[b], groups[b], correlation) for b in bins]
    low, high = wilson_limits(prob_true, np.array(sizes), _NORMAL_QUANTILE)
    count = np.array([len(own) for own in bins])
    return Bunch(
        slope=_mean_over(repeats, formulas.calibration_slope, "slope"),
        intercept=_mean_over(repeats, formulas.calibration_intercept, "intercept"),
        prob_pred=prob_pred,
        prob_true=prob_true,
        count=count if len(repeats) == 1 else count / len(repeats),
        low=low,
        high=high,
        pos_label=positive_class(result),
    )


def _mean_over(
    repeats: list[BinaryPredictions], formula: Callable[..., float], name: str
) -> float:
    try:
        return float(np.mean([formula(*repeat[:3]) for repeat in repeats]))
    except UndefinedError as reason:
        warn(f"The calibration {name} is not defined: {reason}.")
        return np.nan


def net_benefit(
    result: NestedCVResult, thresholds: ArrayLike | None, unit: str = "row"
) -> dict[str, np.ndarray]:
    """Return the net benefit of the model, and of treating all rows, by threshold."""
    if thresholds is None:
        thresholds = np.arange(1, 100) / 100
    values = np.atleast_1d(thresholds)
    is_list = values.ndim == 1 and values.size and values.dtype.kind in "iuf"
    if not (is_list and ((values >= 0) & (values < 1)).all()):
        raise ValueError(
            "thresholds must be one or more probabilities, at least 0 and below 1, "
            f"but is {thresholds!r}."
        )
    values = values.astype(float)
    repeats = binary_predictions(result, "Net benefit", unit=unit)
    everyone = [rows._replace(response=np.ones(len(rows.weight))) for rows in repeats]
    model, treat_all = (
        np.mean([formulas.net_benefit(*rows[:3], values) for rows in strategy], axis=0)
        for strategy in (repeats, everyone)
    )
    return {
        "threshold": values,
        "model": model,
        "treat_all": treat_all,
        "pos_label": np.full(len(values), positive_class(result), dtype=object),
    }
