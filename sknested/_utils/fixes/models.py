"""Private names of the models that have shared fits."""

import numpy as np
import sklearn
from sklearn.base import BaseEstimator

from ..estimators import shallow_copy_with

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


def with_own_kernel(
    svm: BaseEstimator, X: np.ndarray, kernel: str, gamma: float
) -> BaseEstimator:
    """Return an SVM that was fitted on a kernel matrix of `X`, as if fitted on `X`."""
    shapes = {"shape_fit_": X.shape, "n_features_in_": X.shape[1]}
    return shallow_copy_with(
        svm, kernel=kernel, _gamma=gamma, support_vectors_=X[svm.support_], **shapes
    )


def check_vectorizer(vectorizer: BaseEstimator) -> None:
    """Raise and warn as a vectorizer's ``fit`` does before it reads any document."""
    vectorizer._validate_ngram_range()
    vectorizer._warn_for_unused_params()
    vectorizer._validate_vocabulary()


def store_tfidf(vectorizer: BaseEstimator, transformer: BaseEstimator) -> None:
    """Give a ``TfidfVectorizer`` its fitted ``TfidfTransformer``."""
    vectorizer._tfidf = transformer
