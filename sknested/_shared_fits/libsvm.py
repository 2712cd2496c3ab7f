"""Solving a support vector machine on a kernel matrix, and predicting from it."""

from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import compute_class_weight

from .._scoring.predictions import Predictions, label_kind
from .._scoring.score import EPS
from .._utils.fixes.models import solve_libsvm
from .base import CannotShare, estimator_errors

_SOLVER_SETTINGS = ("C", "cache_size", "epsilon", "shrinking", "tol")
# There is one column of coefficients per pair of classes, and most of it is zero.
_MOST_CLASSES = 20


class DualSolution(NamedTuple):
    """libsvm's support rows, their number by class, coefficients and intercepts."""

    support: np.ndarray
    n_support: np.ndarray
    dual: np.ndarray
    intercepts: np.ndarray


class Targets(NamedTuple):
    """Targets and weights, in the form that libsvm takes."""

    y: np.ndarray
    classes: np.ndarray | None
    class_weight: np.ndarray
    sample_weight: np.ndarray

    @classmethod
    def of(
        cls, estimator: BaseEstimator, y: np.ndarray, weights: np.ndarray | None
    ) -> "Targets":
        """Encode validated targets and positive weights."""
        weights = np.ones(len(y)) if weights is None else weights.copy()
        is_numeric = y.dtype.kind in "biuf"
        if y.ndim != 1 or not (
            label_kind(y) if is_classifier(estimator) else is_numeric
        ):
            raise CannotShare("y is not one column of targets")
        if not is_classifier(estimator):
            return cls(y.astype(np.float64), None, np.empty(0), weights)
        classes, codes = np.unique(y, return_inverse=True)
        if not 2 <= len(classes) <= min(max(len(y) // 2, 2), _MOST_CLASSES):
            raise CannotShare("there are too few or too many classes")
        by_class = np.ones(len(classes))
        if estimator.class_weight is not None:
            with estimator_errors():
                by_class = compute_class_weight(
                    estimator.class_weight, classes=classes, y=y
                )
        if not (by_class > 0).all():
            raise CannotShare("some weights are not positive")
        return cls(codes.astype(np.float64), classes, by_class, weights)

    def solve(
        self, estimator: BaseEstimator, gram: np.ndarray, max_iter: int = -1
    ) -> DualSolution:
        """Train with an estimator's settings on a kernel matrix."""
        settings = {name: getattr(estimator, name) for name in _SOLVER_SETTINGS}
        settings |= {
            "class_weight": self.class_weight,
            "sample_weight": self.sample_weight,
            "max_iter": max_iter,
        }
        solution = DualSolution(
            *solve_libsvm(gram, self.y, self.classes is not None, settings)
        )
        if not all(np.isfinite(part).all() for part in solution[2:]):
            raise CannotShare("the solution is not finite")
        return solution

    def count_bounded(self, estimator: BaseEstimator, solution: DualSolution) -> int:
        """Return the number of support vectors whose coefficient is at its limit."""
        limits = estimator.C * self.sample_weight[solution.support]
        if self.classes is not None:
            limits *= self.class_weight[self.y[solution.support].astype(int)]
        return int((np.abs(solution.dual).max(axis=0) > 0.999 * limits).sum())

    def coefficients(
        self, solution: DualSolution, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight of some rows in each decision, and the intercepts.

        `rows` is sorted, and includes the support.
        """
        support, n_support, dual, intercepts = solution
        positions = np.searchsorted(rows, support)
        coefficients = np.zeros((len(rows), len(intercepts)))
        if len(intercepts) == 1:
            # For two classes, libsvm's decision is positive for the first.
            sign = 1 if self.classes is None else -1
            coefficients[positions, 0] = sign * dual[0]
            return coefficients, sign * intercepts
        # `dual` has one row for each class but the vector's own.
        own = np.repeat(np.arange(len(n_support)), n_support)
        other = np.arange(len(n_support) - 1)[:, None]
        other = other + (other >= own)
        coefficients[positions, _pairs(len(n_support))[2][own, other]] = dual
        return coefficients, intercepts

    def predict(
        self,
        solution: DualSolution,
        rows: np.ndarray,
        matrices: list[tuple[np.ndarray, np.ndarray]],
    ) -> Predictions:
        """Return responses, given kernels with the training `rows` and their errors."""
        coefficients, intercepts = self.coefficients(solution, rows)
        totals = np.abs(coefficients).sum(axis=0)
        values, errors = [], []
        for matrix, row_error in matrices:
            decisions = matrix @ coefficients + intercepts
            error = row_error * totals + 2 * EPS * np.abs(intercepts)
            if self.classes is None:
                values.append({"predict": decisions.T})
                errors.append({"predict": error.T})
                continue
            if not (np.abs(decisions) > error).all():
                raise CannotShare("a row lies on the decision boundary")
            labels, scores, score_error = _classify(decisions, error, self.classes)
            values.append({"predict": labels[None], "decision_function": scores[None]})
            errors.append({"decision_function": score_error[None]})
        return Predictions([0], self.classes, values, errors)


@cache
def _pairs(n_classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pair's two classes, one-hot, and a table of the pairs' numbers."""
    first, second = np.triu_indices(n_classes, 1)
    numbers = np.zeros((n_classes, n_classes), dtype=int)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    return np.eye(n_classes)[first], np.eye(n_classes)[second], numbers


def _classify(
    decisions: np.ndarray, error: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn pairwise decisions into labels, one score per class, and its error."""
    if len(classes) == 2:
        return classes[(decisions[:, 0] > 0).astype(int)], decisions[:, 0], error[:, 0]
    first, second = _pairs(len(classes))[:2]
    votes = (decisions > 0) @ first + (decisions < 0) @ second
    confidence = decisions @ (first - second)
    scores = votes + confidence / (3 * (np.abs(confidence) + 1))
    score_error = error @ (first + second) + 4 * EPS * len(classes)
    return classes[votes.argmax(axis=1)], scores, score_error
