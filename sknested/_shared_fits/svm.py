"""Support vector machines: one product matrix, then one kernel per ``gamma``."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR
from sklearn.utils import compute_class_weight

from .._scoring.evaluation_set import label_kind
from .._scoring.predictions import Predictions
from .._scoring.rounding import EPS
from .._utils.fixes.models import solve_libsvm
from .base import CandidateGroup, CannotShare, SharedFit, require_memory
from .kernels import Kernel, Products

_SOLVER_SETTINGS = ("C", "cache_size", "epsilon", "shrinking", "tol")


def _kernel_of(model: Any, X: np.ndarray) -> Kernel:
    if model.kernel == "linear":
        return Kernel("linear")
    gamma = model.gamma
    if gamma == "auto":
        gamma = 1.0 / X.shape[1]
    elif gamma == "scale":
        variance = X.var()
        gamma = 1.0 / (X.shape[1] * variance) if variance else 1.0
    if model.kernel == "rbf":
        return Kernel("rbf", float(gamma))
    return Kernel(model.kernel, float(gamma), float(model.coef0), int(model.degree))


class _Problem:
    """Targets and weights, in the form that libsvm takes."""

    def __init__(self, model: Any, y: np.ndarray, weights: np.ndarray | None) -> None:
        self.classes, class_weight = None, np.empty(0)
        if y.ndim != 1 or (label_kind(y) is None and is_classifier(model)):
            raise CannotShare("y is not one column of targets")
        if is_classifier(model):
            classes, codes = np.unique(y, return_inverse=True)
            if not 2 <= len(classes) <= max(len(y) // 2, 2):
                raise CannotShare("there are too few or too many classes")
            class_weight = np.ones(len(classes))
            if model.class_weight is not None:
                class_weight = compute_class_weight(
                    model.class_weight, classes=classes, y=y
                )
            if not (class_weight > 0).all():
                raise CannotShare("some weights are not positive")
            self.classes, y = classes, codes
        self.y = np.array(y, dtype=np.float64)
        self.weights = {
            "class_weight": class_weight,
            "sample_weight": np.empty(0) if weights is None else weights.copy(),
        }

    def solve(self, model: Any, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each training row's weight in each decision, and the intercepts."""
        support, n_support, dual, intercepts = solve_libsvm(
            gram,
            self.y,
            is_classifier=self.classes is not None,
            **{name: getattr(model, name) for name in _SOLVER_SETTINGS},
            **self.weights,
        )
        if not (np.isfinite(dual).all() and np.isfinite(intercepts).all()):
            raise CannotShare("the solution is not finite")
        coefficients = np.zeros((len(gram), len(intercepts)))
        if len(intercepts) == 1:
            # For two classes, libsvm's decision speaks for the first.
            sign = 1 if self.classes is None else -1
            coefficients[support, 0] = sign * dual[0]
            return coefficients, sign * intercepts
        # `dual` has one row per opposing class, the vector's own left out.
        own = np.repeat(np.arange(len(n_support)), n_support)
        opposing = np.arange(len(n_support) - 1)[:, None]
        opposing = opposing + (opposing >= own)
        coefficients[support, _pairs(len(n_support))[2][own, opposing]] = dual
        return coefficients, intercepts


@cache
def _pairs(n_classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pair's two classes, one-hot, and a table of the pairs' numbers."""
    first, second = np.triu_indices(n_classes, 1)
    numbers = np.zeros((n_classes, n_classes), dtype=int)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    return np.eye(n_classes)[first], np.eye(n_classes)[second], numbers


@cache
def _reproduces_libsvm(name: str) -> bool:
    """Check, once per process, that this build of libsvm rounds as assumed."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(24, 37)), rng.integers(2, size=24)
    for kind in (SVC, SVR):
        model = kind(kernel=name, gamma=0.013, coef0=0.3, C=0.5).fit(X, y)
        gram = Products(X).for_training(_kernel_of(model, X))
        coefficients = _Problem(model, y, None).solve(model, gram)[0]
        if not np.array_equal(coefficients[model.support_].T, model.dual_coef_):
            return False
    return True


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


def _respond(
    member: int,
    classes: Any,
    coefficients: np.ndarray,
    intercepts: np.ndarray,
    matrices: list,
) -> Predictions | None:
    values, errors = [], []
    for matrix, row_error in matrices:
        decisions = matrix @ coefficients + intercepts
        error = row_error * np.abs(coefficients).sum(0) + 2 * EPS * np.abs(intercepts)
        if classes is None:
            values.append({"predict": decisions.T})
            errors.append({"predict": error.T})
            continue
        if not (np.abs(decisions) > error).all():
            return None
        labels, scores, score_error = _classify(decisions, error, classes)
        values.append({"predict": labels[None], "decision_function": scores[None]})
        errors.append({"decision_function": score_error[None]})
    return Predictions([member], classes, values, errors)


def _share(group: CandidateGroup) -> Iterator[Predictions]:
    methods = group.response_methods("predict", "decision_function")
    first = group.estimators[0]
    if is_classifier(first):
        if hasattr(first, "predict_proba") or first.break_ties:
            raise CannotShare("probability or break_ties is set")
        if "decision_function" in methods and first.decision_function_shape != "ovr":
            raise CannotShare("the decisions are one against one")
    if first.max_iter != -1 or first.verbose:
        raise CannotShare("max_iter or verbose is set")
    members = group.eligible(
        "the kernel is precomputed or a function",
        lambda model: (
            model.kernel in ("linear", "poly", "rbf", "sigmoid")
            and _reproduces_libsvm(model.kernel)
        ),
    )
    X, y, queries = group.dense_arrays(dtype=np.float64, order="C")
    problem = _Problem(first, y, group.positive_weights())
    require_memory(len(X) * (7 * len(X) + 6 * sum(map(len, queries))), "the kernel")
    by_kernel = defaultdict(list)
    for member in members:
        by_kernel[_kernel_of(group.estimators[member], X)].append(member)
    training = Products(X)
    tests = [Products(query, training) for query in queries]
    for kernel, alike in by_kernel.items():
        try:
            gram = training.for_training(kernel)
        except CannotShare as declined:
            group.reasons.append(str(declined))
            continue
        matrices = []
        for test in tests:
            matrix, error = test.evaluate(kernel, np.sqrt(X.shape[1]) + 4)
            worst = error.max(axis=1) + 4 * EPS * np.abs(matrix).max(axis=1)
            matrices.append((matrix, worst[:, None]))
        for member in alike:
            solution = problem.solve(group.estimators[member], gram)
            responses = _respond(member, problem.classes, *solution, matrices)
            if responses is None:
                group.reasons.append("a row lies on the decision boundary")
            else:
                yield responses


class SVMKernel(SharedFit):
    """Serves every kernel and penalty from one matrix of products."""

    parameters = ("C", "epsilon", "gamma", "kernel", "degree", "coef0")
    fits_each = True

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        return _share(group)
