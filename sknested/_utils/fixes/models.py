"""Private names of the models that have shared fits."""

from typing import Any

import numpy as np
import sklearn

_RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])


def pca_solver(pca: Any) -> str:
    """Return the solver that a fitted ``PCA`` chose."""
    return pca._fit_svd_solver


def smooth_counts(naive_bayes: Any) -> None:
    """Recompute a fitted naive Bayes model's probabilities for its ``alpha``."""
    naive_bayes._update_feature_log_prob(naive_bayes._check_alpha())


def weighted_sums(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum each row's weighted targets, rounding as ``KNeighborsRegressor`` does."""
    if _RELEASE < (1, 10):
        return np.sum(targets * weights, axis=1)
    targets, weights = np.ascontiguousarray(targets), np.ascontiguousarray(weights)
    return np.einsum("rko,rk->ro", targets[:, :, None], weights)[:, 0]


def solve_libsvm(
    kernel: np.ndarray, y: np.ndarray, *, is_classifier: bool, **settings: Any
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
