"""Private names of the models that have shared fits."""

from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, is_classifier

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


class DualSolution(NamedTuple):
    """libsvm's support rows, their number by class, coefficients and intercepts."""

    support: np.ndarray
    n_support: np.ndarray
    dual: np.ndarray
    intercepts: np.ndarray


def encode_targets(svm: BaseEstimator, y: np.ndarray) -> np.ndarray:
    """Return `y` as libsvm takes it, and set ``classes_`` and ``class_weight_``."""
    return svm._validate_targets(y)


def solve_libsvm(
    svm: BaseEstimator, gram: np.ndarray, y: np.ndarray, **settings: Any
) -> DualSolution:
    """Train on a valid kernel matrix, without the cost of validating it again."""
    from sklearn.svm import _libsvm

    _libsvm.set_verbosity_wrap(0)
    for name in "C", "cache_size", "epsilon", "shrinking", "tol":
        settings[name] = getattr(svm, name)
    svm_type = 0 if is_classifier(svm) else 3
    solution = _libsvm.fit(gram, y, svm_type, "precomputed", **settings)
    return DualSolution(solution[0], *solution[2:5])


def check_vectorizer(vectorizer: BaseEstimator) -> None:
    """Raise and warn as a vectorizer's ``fit`` does before it reads any document."""
    vectorizer._validate_ngram_range()
    vectorizer._warn_for_unused_params()
    vectorizer._validate_vocabulary()


def store_tfidf(vectorizer: BaseEstimator, transformer: BaseEstimator) -> None:
    """Give a ``TfidfVectorizer`` its fitted ``TfidfTransformer``."""
    vectorizer._tfidf = transformer
