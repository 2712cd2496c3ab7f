"""Turning a fitted model into scikit-learn's own classes."""

import copy

from sklearn.base import BaseEstimator

from .guarded import as_stock


def export_model(model: BaseEstimator) -> BaseEstimator:
    """Return a copy that predicts alike, and holds no class of this package."""
    return copy.deepcopy(as_stock(model))
