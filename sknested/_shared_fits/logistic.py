"""Logistic regression: its default solver, without the overhead of each iteration.

The loss is computed with the operations of scikit-learn's, in their order, so the
solver takes the same steps to the last bit.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import compute_class_weight
from sklearn.utils.extmath import softmax
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_X_y

from .._scoring.predictions import Predictions
from .._utils.fixes.models import (
    CAN_CALL_LBFGSB,
    CENTERS_INTERCEPTS,
    MULTINOMIAL_ORDER,
    minimize_like_logistic,
    pointwise_log_loss,
    warn_if_not_converged,
)
from .._utils.typing import Params
from .base import CandidateGroup, CannotShare, estimator_errors
from .linear import DirectSolver, LinearFits, Solution

# The value of a parameter that is left out and about to be removed.
_UNSET = "deprecated"


class LBFGSSolver(DirectSolver):
    """Minimizes the log loss with an L2 penalty or none."""

    examples = (
        {"n_classes": 2, "C": 0.3, "alpha": 3.0},
        {"n_classes": 3, "C": 0.7, "alpha": 1.3, "class_weight": "balanced"},
    )

    def __init__(self, group: CandidateGroup) -> None:
        first, data = group.estimators[0], group.data
        self.methods = group.response_methods(
            "predict", "predict_proba", "decision_function"
        )
        with estimator_errors():
            self.X, y = check_X_y(
                data.X, data.y, "csr", dtype=[np.float64, np.float32], order="C"
            )
            check_classification_targets(y)
            self.classes, codes = np.unique(y, return_inverse=True)
            self.evaluate = [check_array(X, accept_sparse="csr") for X in data.evaluate]
        if self.X.dtype != np.float64:
            raise CannotShare("the input is not in double precision")
        if len(self.classes) < 2:
            raise CannotShare("there is one class")
        self.weights = group.positive_weights()
        if first.class_weight is not None:
            weights = np.ones(len(y)) if self.weights is None else self.weights
            with estimator_errors():
                by_class = compute_class_weight(
                    first.class_weight, classes=self.classes, y=y, sample_weight=weights
                )
            self.weights = weights * by_class[codes]
        if self.weights is not None:
            self.weights = np.array(self.weights)
        self.total = len(y) if self.weights is None else float(self.weights.sum())
        self.codes = codes.astype(np.float64)

    @staticmethod
    def supports(estimator: BaseEstimator) -> bool:
        settings = vars(estimator)
        penalty, C = settings.get("penalty", _UNSET), settings.get("C", _UNSET)
        strength = settings["alpha"] if C == _UNSET else C
        return (
            CAN_CALL_LBFGSB
            and estimator.solver in ("lbfgs", "auto")
            and penalty in ("l2", None, _UNSET)
            and not estimator.l1_ratio
            and settings.get("dual", _UNSET) in (False, _UNSET)
            and settings.get("multi_class", _UNSET) in ("auto", _UNSET)
            and (C == _UNSET or settings.get("alpha", 1.0) == 1.0)
            and isinstance(strength, float | int | np.integer)
            and estimator.max_iter > 0
            and not estimator.verbose
        )

    def solve(self, estimator: BaseEstimator) -> Solution:
        n_features, has_intercept = self.X.shape[1], bool(estimator.fit_intercept)
        is_binary = len(self.classes) == 2
        shape = (
            n_features + has_intercept,
            *([] if is_binary else [len(self.classes)]),
        )
        with estimator_errors():
            result = minimize_like_logistic(
                self._objective(self._strength(estimator), shape, has_intercept),
                int(np.prod(shape)),
                estimator.max_iter,
                estimator.tol,
            )
            warn_if_not_converged(result, estimator.max_iter)
        if has_intercept and not is_binary and CENTERS_INTERCEPTS:
            result.x[-shape[1] :] -= result.x[-shape[1] :].mean()
        solution = result.x.reshape(shape[0], -1).T.copy(MULTINOMIAL_ORDER)
        coef = solution[:, :n_features]
        intercept = solution[:, -1] if has_intercept else np.zeros(len(coef))
        values = [self._responses(X @ coef.T + intercept) for X in self.evaluate]
        return Solution(coef, result.nit, Predictions([0], self.classes, values))

    def _strength(self, estimator: BaseEstimator) -> float:
        """Return the factor of the L2 penalty, next to the mean loss."""
        if vars(estimator).get("penalty", _UNSET) is None:
            return 0.0
        if vars(estimator).get("C", _UNSET) == _UNSET:
            return estimator.alpha / self.total
        return 1.0 / (estimator.C * self.total)

    def _objective(
        self, strength: float, shape: tuple[int, ...], has_intercept: bool
    ) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        """Return the function from the unknowns, by feature, to loss and gradient."""
        X, codes, weights, total = self.X, self.codes, self.weights, self.total
        transposed, n_features = X.T, X.shape[1]
        pointwise = pointwise_log_loss(len(self.classes))
        multiplies_from_left = len(shape) == 2 and not sparse.issparse(X)

        def loss_and_gradient(unknowns: np.ndarray) -> tuple[float, np.ndarray]:
            unknowns = unknowns.reshape(shape)
            coef = unknowns[:n_features]
            decisions = X @ coef
            if has_intercept:
                decisions += unknowns[-1]
            losses, slopes = pointwise(codes, decisions, weights)
            slopes /= total
            gradient = np.empty(shape)
            by_feature = (
                (slopes.T @ X).T if multiplies_from_left else transposed @ slopes
            )
            np.add(by_feature, strength * coef, out=gradient[:n_features])
            if has_intercept:
                gradient[-1] = np.add.reduce(slopes)
            flat = coef.ravel()
            penalty = 0.5 * strength * flat.dot(flat)
            return np.add.reduce(losses) / total + penalty, gradient.ravel()

        return loss_and_gradient

    def _responses(self, decisions: np.ndarray) -> dict[str, np.ndarray]:
        """Return each wanted method's result, given one column per decision."""
        responses, is_binary = {}, len(self.classes) == 2
        if is_binary:
            decisions = decisions[:, 0]
        if "decision_function" in self.methods:
            responses["decision_function"] = decisions
        if "predict" in self.methods:
            best = (
                (decisions > 0).astype(int) if is_binary else decisions.argmax(axis=1)
            )
            responses["predict"] = self.classes[best]
        if "predict_proba" in self.methods and is_binary:
            positive = expit(decisions)
            responses["predict_proba"] = np.column_stack([1 - positive, positive])
        elif "predict_proba" in self.methods:
            responses["predict_proba"] = softmax(decisions)
        return {method: response[None] for method, response in responses.items()}


class LogisticFits(LinearFits):
    """Also merges candidates that differ in settings that their penalty ignores."""

    direct_solver = LBFGSSolver

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        # Without `penalty`, deprecated in scikit-learn 1.8, `l1_ratio` always counts.
        penalty = vars(estimator).get("penalty", _UNSET)
        if penalty in ("elasticnet", _UNSET):
            return {}
        # These are the values that raise no warning about an ignored `l1_ratio`.
        ratio_selects_penalty = type(estimator)().l1_ratio is not None
        ratio = float(penalty == "l1") if ratio_selects_penalty else None
        return {"l1_ratio": ratio} | ({"C": 1.0} if penalty is None else {})
