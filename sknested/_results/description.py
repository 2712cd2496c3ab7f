"""What a result records about how the search was run."""

from typing import Any

import numpy as np
import scipy
import sklearn
from sklearn.base import BaseEstimator

from .._model_selection.nested_splits import NestedSplits
from .._utils.data import Dataset
from .._version import __version__


def describe_run(
    search: BaseEstimator, splits: NestedSplits, data: Dataset, share_folds: bool
) -> dict[str, Any]:
    """Return plain data on an unfitted search, or an estimator that is not tuned."""
    versions = {module.__name__: module.__version__ for module in (sklearn, np, scipy)}
    return {"versions": {"sknested": __version__, **versions}}
