"""The most independent rows that a score in [0, 1] can be worth."""

import numpy as np

from .._results.result import NestedCVResult
from .._scoring.metric_info import MetricInfo
from .._statistics.effective_size import (
    effective_size,
    intraclass_correlation,
    size_of_class_mean,
)
from .pooling import stored_methods
from .predictions import held_out_predictions


def correlation_within_groups(result: NestedCVResult) -> float:
    """Estimate how alike the errors on the rows of one group are, from 0 to 1.

    The observed errors show this only if there are enough of them, so the labels and
    the model's scores within each class are consulted too. A group's shift in these
    helps one class and harms another, so their correlations count squared.
    """
    if result.group_codes is None or result.y is None:
        return 0.0
    rows = result.layout.tested
    groups = np.unique(result.group_codes[rows], return_inverse=True)[1]
    if result.classes is None:
        is_numeric = result.y.dtype.kind in "biuf"
        return intraclass_correlation(result.y[rows], groups) ** 2 if is_numeric else 0
    labels = result.y.ravel()[rows]
    indicators = labels[:, None] == result.classes
    correlations = [intraclass_correlation(indicators, groups) ** 2]
    for method in stored_methods(result):
        try:
            responses = _first_responses(result, method).reshape(len(rows), -1)
        except ValueError:  # they do not pair with the rows, or with the classes
            continue
        if method == "predict":
            is_right = responses == labels[:, None]
            correlations.append(intraclass_correlation(is_right, groups))
        elif np.isfinite(responses).all():
            means = indicators.T @ responses / indicators.sum(axis=0).clip(1)[:, None]
            residuals = responses - indicators @ means
            correlations.append(intraclass_correlation(residuals, groups) ** 2)
    return max(correlations)


def _first_responses(result: NestedCVResult, method: str) -> np.ndarray:
    """Return the first held-out response on each tested row, in the order of rows."""
    found = held_out_predictions(result, method)
    return found.y_pred[np.unique(found.row, return_index=True)[1]]


def most_independent_rows(
    info: MetricInfo,
    labels: np.ndarray | None,
    weights: np.ndarray,
    units: np.ndarray,
    correlation: float,
) -> float:
    """Return the cap on the sample size of Wilson's interval, for distinct rows.

    `labels` decide which rows a metric rests on, and `correlation` holds within units.
    """
    units = np.unique(units, return_inverse=True)[1]
    if info.evidence == "rows" or labels is None:
        return effective_size(weights, units, correlation)
    sizes = {
        label: effective_size(weights * (labels == label), units, correlation)
        for label in np.unique(labels).tolist()
    }
    if info.evidence == "positives" and len(sizes) == 2:
        return sizes.get(info.positive, min(sizes.values()))
    return size_of_class_mean(list(sizes.values()))
