"""Private names of the models that have shared fits."""

import numpy as np
import sklearn
from sklearn.base import BaseEstimator

from ..typing import Params

SKLEARN_RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])


def uses_tree(neighbors: BaseEstimator) -> bool:
    """Tell whether a fitted neighbors model searches a tree, and not all rows."""
    return neighbors._fit_method in ("kd_tree", "ball_tree")


def weighted_sums(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum each row's weighted targets, rounding as ``KNeighborsRegressor`` does."""
    if SKLEARN_RELEASE < (1, 10):
        return np.sum(targets * weights, axis=1)
    targets, weights = np.ascontiguousarray(targets), np.ascontiguousarray(weights)
    return np.einsum("rko,rk->ro", targets[:, :, None], weights)[:, 0]


def solve_libsvm(
    kernel: np.ndarray, y: np.ndarray, is_classifier: bool, settings: Params
) -> tuple[np.ndarray, ...]:
    """Train on a valid kernel matrix, without the cost of validating it again.

    Return the support rows, their number by class, the dual coefficients and the
    intercepts, all with libsvm's own signs.
    """
    from sklearn.svm import _libsvm

    _libsvm.set_verbosity_wrap(0)
    svm_type = 0 if is_classifier else 3
    solution = _libsvm.fit(kernel, y, svm_type, "precomputed", **settings)
    return solution[0], *solution[2:5]


def check_vectorizer(vectorizer: BaseEstimator) -> None:
    """Raise and warn as a vectorizer's ``fit`` does before it reads any document."""
    vectorizer._validate_ngram_range()
    vectorizer._warn_for_unused_params()
    vectorizer._validate_vocabulary()


def store_tfidf(vectorizer: BaseEstimator, transformer: BaseEstimator) -> None:
    """Give a ``TfidfVectorizer`` its fitted ``TfidfTransformer``."""
    vectorizer._tfidf = transformer
