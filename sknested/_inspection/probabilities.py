"""Calibration and net benefit of a binary classifier's held-out probabilities."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch
from sklearn.utils.validation import check_scalar

from .._exceptions import warn
from .._results.result import NestedCVResult
from .._statistics import calibration as formulas
from .._statistics.intervals import UndefinedError
from .metrics import two_classes
from .predictions import first_available, held_out_predictions


class BinaryPredictions(NamedTuple):
    """The class, the response for the positive class and the weight of some rows."""

    is_positive: np.ndarray
    response: np.ndarray
    weight: np.ndarray


def row_weights(result: NestedCVResult, rows: np.ndarray) -> np.ndarray:
    """Return the weights that the outer scores gave to some rows."""
    if result.sample_weight is None:
        return np.ones(len(rows))
    return result.sample_weight.ravel()[rows].astype(float)


def binary_predictions(
    result: NestedCVResult, purpose: str, methods: Sequence[str] = ("predict_proba",)
) -> list[BinaryPredictions]:
    """Return the held-out responses of each repeat, from the first usable method.

    The positive class is the last one. `purpose` starts the error for other tasks.
    """
    classes = two_classes(result, purpose)
    method = first_available(result, methods)
    found = held_out_predictions(result, method)
    response = found.y_pred.reshape(len(found.row), -1)[:, -1].astype(float)
    if not np.isfinite(response).all():
        raise ValueError(
            f"{purpose} needs finite values from {method}, but outer fold "
            f"{found.fold[~np.isfinite(response)][0]} has others."
        )
    columns = (
        found.y_true.ravel() == classes[1],
        response,
        row_weights(result, found.row),
    )
    in_repeats = (np.isin(found.fold, repeat) for repeat in result.layout.repeats)
    return [BinaryPredictions(*(c[chosen] for c in columns)) for chosen in in_repeats]


def stacked(repeats: list[BinaryPredictions]) -> BinaryPredictions:
    """Return the rows of all repeats together."""
    return BinaryPredictions(*map(np.concatenate, zip(*repeats)))


def calibration(result: NestedCVResult, n_bins: int) -> Bunch:
    """Return the calibration slope and intercept, and the bins of the curve."""
    check_scalar(n_bins, "n_bins", Integral, min_val=1)
    repeats = binary_predictions(result, "Calibration")
    rows = stacked(repeats)
    prob_pred, prob_true, count = formulas.quantile_bins(
        *rows, min(n_bins, len(rows.weight))
    )
    return Bunch(
        slope=_mean_over(repeats, formulas.calibration_slope, "slope"),
        intercept=_mean_over(repeats, formulas.calibration_intercept, "intercept"),
        prob_pred=prob_pred,
        prob_true=prob_true,
        count=count if len(repeats) == 1 else count / len(repeats),
    )


def _mean_over(
    repeats: list[BinaryPredictions], formula: Callable[..., float], name: str
) -> float:
    try:
        return float(np.mean([formula(*repeat) for repeat in repeats]))
    except UndefinedError as reason:
        warn(f"The calibration {name} is not defined: {reason}.")
        return np.nan


def net_benefit(
    result: NestedCVResult, thresholds: ArrayLike | None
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
    repeats = binary_predictions(result, "Net benefit")
    everyone = [rows._replace(response=np.ones(len(rows.weight))) for rows in repeats]
    model, treat_all = (
        np.mean([formulas.net_benefit(*rows, values) for rows in strategy], axis=0)
        for strategy in (repeats, everyone)
    )
    return {"threshold": values, "model": model, "treat_all": treat_all}
