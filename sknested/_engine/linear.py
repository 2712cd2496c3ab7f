"""A stock linear model's responses, without validating plain input once more."""

from typing import Any

import numpy as np

from .._sklearn import is_linear_response


def linear_response(model: Any, method: str, X: Any) -> np.ndarray | None:
    """Return what the method would, to the last bit, or None to have it called."""
    if not is_linear_response(model, method) or hasattr(model, "feature_names_in_"):
        return None
    is_plain = (
        type(X) is type(model.coef_) is np.ndarray
        and X.dtype == np.float64
        and X.shape[1:] == model.coef_.shape[-1:]
        and np.isfinite(X).all()
    )
    if not is_plain:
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
