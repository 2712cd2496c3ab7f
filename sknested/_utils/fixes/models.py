"""Private names of the models that have shared fits."""

from collections.abc import Callable

import numpy as np
import scipy
import sklearn
from scipy.optimize import OptimizeResult, _lbfgsb_py
from sklearn.base import BaseEstimator

from ..typing import MatrixLike, Params

SKLEARN_RELEASE = tuple(int(part) for part in sklearn.__version__.split(".")[:2])
_SCIPY_RELEASE = tuple(int(part) for part in scipy.__version__.split(".")[:2])

# Compiled code does not check its arguments, so it is called only where they are known.
CAN_CALL_LBFGSB = (1, 15) <= _SCIPY_RELEASE <= (1, 18) and not getattr(
    _lbfgsb_py, "HAS_ILP64", False
)
# How ``LogisticRegression`` stores the solution for more than two classes.
MULTINOMIAL_ORDER = "F" if SKLEARN_RELEASE >= (1, 9) else "C"
CENTERS_INTERCEPTS = SKLEARN_RELEASE >= (1, 10)


def pca_solver(pca: BaseEstimator) -> str:
    """Return the solver that a fitted ``PCA`` chose."""
    return pca._fit_svd_solver


def smooth_counts(naive_bayes: BaseEstimator) -> None:
    """Recompute a fitted naive Bayes model's probabilities for its ``alpha``."""
    naive_bayes._update_feature_log_prob(naive_bayes._check_alpha())


def uses_tree(neighbors: BaseEstimator) -> bool:
    """Tell whether a fitted neighbors model searches a tree, and not all rows."""
    return getattr(neighbors, "_fit_method", None) in ("kd_tree", "ball_tree")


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


def center_for_elastic_net(
    X: MatrixLike, y: np.ndarray, fit_intercept: bool, weights: np.ndarray | None
) -> tuple:
    """Return `X` and `y` as ``ElasticNet`` solves them, their means and the scales.

    `X` is overwritten.
    """
    from sklearn.linear_model._base import _pre_fit
    from sklearn.linear_model._coordinate_descent import _set_order

    X, y, *offsets = _pre_fit(
        X, y, None, False, fit_intercept, False, sample_weight=weights
    )
    return *_set_order(X, y, order="F"), *offsets[:3]


def pointwise_log_loss(n_classes: int) -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    """Return the function from labels, decisions and weights to losses and slopes."""
    from sklearn._loss import HalfBinomialLoss, HalfMultinomialLoss

    if n_classes == 2:
        return HalfBinomialLoss().loss_gradient
    return HalfMultinomialLoss(n_classes=n_classes).loss_gradient


def minimize_like_logistic(
    loss_and_gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    n_unknowns: int,
    max_iter: int,
    tol: float,
) -> OptimizeResult:
    """Run L-BFGS-B from zero with ``LogisticRegression``'s settings.

    On small data, ``scipy.optimize.minimize`` spends more time around each step than
    in it, so this drives its compiled routine, which returns whenever it needs a value.
    """
    n_corrections, max_line_steps, max_evaluations, tol_in_eps = 10, 50, 15000, 64.0
    needs_value, took_step, has_converged, must_stop = 3, 1, 4, 5
    x, gradient, lower, upper = (np.zeros(n_unknowns) for _ in range(4))
    n_floats = (2 * n_corrections + 5) * n_unknowns
    n_floats += (11 * n_corrections + 8) * n_corrections
    bound_kinds, integers, task, flags, saved, line_task = (
        np.zeros(n, np.int32) for n in (n_unknowns, 3 * n_unknowns, 2, 4, 44, 2)
    )
    state = np.zeros(n_floats), integers, task, flags, saved, np.zeros(29)
    settings = tol_in_eps, tol, *state, max_line_steps, line_task
    step = _lbfgsb_py._lbfgsb.setulb
    loss, n_iter, n_evaluations, last = 0.0, 0, 0, b""
    while True:
        step(n_corrections, x, lower, upper, bound_kinds, loss, gradient, *settings)
        request = task.item(0)
        if request == needs_value:
            loss, gradient = loss_and_gradient(x)
            # SciPy does not count a point that is evaluated twice in a row.
            previous, last = last, x.tobytes()
            n_evaluations += last != previous
        elif request != took_step:
            break
        elif (n_iter := n_iter + 1) >= max_iter:
            task[:] = must_stop, 504
        elif n_evaluations > max_evaluations:
            task[:] = must_stop, 502
    is_limited = n_iter >= max_iter or n_evaluations > max_evaluations
    status = 0 if request == has_converged else 1 if is_limited else 2
    message = (
        f"{_lbfgsb_py.status_messages[request]}: {_lbfgsb_py.task_messages[task[1]]}"
    )
    return OptimizeResult(x=x, nit=n_iter, status=status, message=message)


def warn_if_not_converged(result: OptimizeResult, max_iter: int) -> None:
    """Issue ``LogisticRegression``'s warning about the result of L-BFGS-B."""
    from sklearn.linear_model._logistic import _LOGISTIC_SOLVER_CONVERGENCE_MSG
    from sklearn.utils.optimize import _check_optimize_result

    _check_optimize_result("lbfgs", result, max_iter, _LOGISTIC_SOLVER_CONVERGENCE_MSG)
