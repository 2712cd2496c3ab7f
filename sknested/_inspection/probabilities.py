"""Calibration and net benefit of the held-out probabilities of the positive class."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.utils import Bunch
from sklearn.utils.validation import check_scalar

from .._results.result import NestedCVResult
from .._scoring.pooling import HeldOut
from .._scoring.scorers import built_in_scorer
from .._statistics import calibration as formulas
from .._statistics.intervals import (
    effective_size,
    intraclass_correlation,
    or_nan,
    wilson_limits,
)
from .labels import positive_class
from .metrics import recoded_measure
from .pooling import ranked_responses, units_of
from .predictions import responses_for, weights_of

_NORMAL_QUANTILE = float(ndtri(0.975))


def binary_responses(
    result: NestedCVResult, purpose: str, unit: str, *, ranked: bool = False
) -> HeldOut:
    """Return the held-out probabilities of the positive class, whose target is True.

    If `ranked`, the responses are instead those whose order the AUC reads. `purpose`
    starts the error if the task, or the lack of a positive class, rules this out.
    """
    scorer = built_in_scorer("roc_auc" if ranked else "neg_log_loss")
    measure = recoded_measure(result, scorer, purpose, {})
    held = ranked_responses(measure, responses_for(measure, unit))
    if not (is_finite := np.isfinite(held.response)).all():
        raise ValueError(
            f"{purpose} needs finite values from {held.method}, but outer fold "
            f"{held.fold[~is_finite][0]} has others."
        )
    return replace(held, response=held.response.astype(float))


def _mean_over_repeats(formula: Callable, held: HeldOut, *args: np.ndarray) -> Any:
    """Apply a formula to each repeat's targets, probabilities, weights and `args`."""
    repeats = held.split_by(held.repeat)
    values = [formula(one.y, one.response, weights_of(one), *args) for one in repeats]
    return np.mean(values, axis=0)


def calibration(result: NestedCVResult, n_bins: int, unit: str = "row") -> Bunch:
    """Return the calibration slope and intercept, and the bins of the curve."""
    check_scalar(n_bins, "n_bins", Integral, min_val=1)
    held = binary_responses(result, "Calibration", unit)
    slope = partial(_mean_over_repeats, formulas.calibration_slope, held)
    intercept = partial(_mean_over_repeats, formulas.calibration_intercept, held)
    return Bunch(
        slope=or_nan("The calibration slope", slope),
        intercept=or_nan("The calibration intercept", intercept),
        **calibration_bins(result, held, n_bins),
        pos_label=positive_class(result),
    )


def calibration_bins(result: NestedCVResult, held: HeldOut, n_bins: int) -> Bunch:
    """Return the points of the curve of some `binary_responses`, with their limits."""
    row, weight, groups = held.row, weights_of(held), units_of(result).codes[held.row]
    correlation = intraclass_correlation(held.y - held.response, groups)
    bins = formulas.quantile_bins(held.response, weight, min(n_bins, len(row)))
    prob_pred, prob_true = (
        np.array([np.average(values[own], weights=weight[own]) for own in bins])
        for values in (held.response, held.y)
    )
    sizes = [effective_size(weight[b], row[b], groups[b], correlation) for b in bins]
    low, high = wilson_limits(prob_true, np.array(sizes), _NORMAL_QUANTILE)
    count, n_repeats = np.array([len(own) for own in bins]), len(result.layout.repeats)
    count = count if n_repeats == 1 else count / n_repeats
    return Bunch(
        prob_pred=prob_pred, prob_true=prob_true, count=count, low=low, high=high
    )


def net_benefit(
    result: NestedCVResult, thresholds: ArrayLike | None, unit: str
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
    held = binary_responses(result, "Net benefit", unit)
    everyone = replace(held, response=np.ones(len(held.row)))
    return {
        "threshold": values,
        "model": _mean_over_repeats(formulas.net_benefit, held, values),
        "treat_all": _mean_over_repeats(formulas.net_benefit, everyone, values),
        "pos_label": np.full(len(values), positive_class(result), dtype=object),
    }
