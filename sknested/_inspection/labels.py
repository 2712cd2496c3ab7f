"""Deriving predicted labels from probabilities or decisions."""

from dataclasses import replace
from numbers import Real

import numpy as np
from sklearn.metrics import accuracy_score, make_scorer

from .._exceptions import warn
from .._results.result import NestedCVResult
from .metrics import find_metric, two_classes
from .pooling import HeldOut, held_out_for, stored_methods

_SCORE_METHODS = ("predict_proba", "decision_function")


def method_behind_labels(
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
    derived = as_labels(held, result.classes, None).response
    return np.array_equal(derived, held_out_for(result, accuracy).response)


def as_labels(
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
