"""Leak checks of a whole search, which need no fit and so run before the first."""

from sklearn.base import BaseEstimator

from .._utils.data import Dataset
from .._utils.warning_log import WarningLog
from .validation_sets import warn_if_validating_on_training_rows


def check_search(search: BaseEstimator, data: Dataset, log: WarningLog) -> None:
    """Check an unfitted search, or an estimator that is not tuned, and its metadata."""
    warn_if_validating_on_training_rows(data.X, data.params)
