"""Stock estimators' simplest methods, without validating plain input once more.

Each function returns what the method would, to the last bit, or None to have it
called.
"""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.preprocessing import StandardScaler

from .._utils.fixes import is_linear_response, output_setting


def _is_plain_input(model: Any, X: Any) -> bool:
    return (
        type(X) is np.ndarray
        and X.dtype == np.float64
        and X.shape[1:] == (model.n_features_in_,)
        and not hasattr(model, "feature_names_in_")
        and bool(np.isfinite(X).all())
    )


def is_stock_scaler(step: Any) -> bool:
    """Tell whether a step is a ``StandardScaler`` that returns standardised arrays."""
    return (
        type(step) is StandardScaler
        and bool(step.with_mean and step.with_std)
        and (output_setting(step) or get_config()["transform_output"]) == "default"
    )


def scaled(step: Any, X: Any) -> np.ndarray | None:
    """Return a fitted scaler's ``transform``."""
    if not (is_stock_scaler(step) and _is_plain_input(step, X)):
        return None
    centred = X - step.mean_
    centred /= step.scale_
    return centred


def linear_response(model: Any, method: str, X: Any) -> np.ndarray | None:
    """Return a fitted linear model's ``predict`` or ``decision_function``."""
    is_dense = is_linear_response(model, method) and type(model.coef_) is np.ndarray
    if not (is_dense and _is_plain_input(model, X)):
        return None
    values = X @ model.coef_.T + model.intercept_
    if not hasattr(model, "classes_"):
        return values
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if method == "decision_function":
        return values
    chosen = values.argmax(axis=1) if values.ndim == 2 else (values > 0).astype(int)
    return model.classes_[chosen]
