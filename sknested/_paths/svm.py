"""Support vector machines: one product matrix, then one kernel per ``gamma``."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier

from .base import EPS, Declined, Job, Path, Responses, require_memory, variant
from .kernels import Kernel, Products, reproduces_libsvm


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


def _coefficients(model: Any, n_rows: int) -> np.ndarray:
    """Return each training row's weight in each of the model's decisions."""
    if len(model.intercept_) == 1:
        coefficients = np.zeros((n_rows, 1))
        coefficients[model.support_, 0] = model.dual_coef_[0]
        return coefficients
    # dual_coef_ has one row per opposing class, the vector's own left out.
    n_classes = len(model.classes_)
    pair = np.zeros((n_classes, n_classes), dtype=int)
    pair[np.triu_indices(n_classes, 1)] = np.arange(len(model.intercept_))
    own = np.repeat(np.arange(n_classes), model.n_support_)
    opposing = np.arange(n_classes - 1)[:, None]
    opposing = opposing + (opposing >= own)
    coefficients = np.zeros((n_rows, len(model.intercept_)))
    coefficients[model.support_, (pair + pair.T)[own, opposing]] = model.dual_coef_
    return coefficients


def _classify(
    decisions: np.ndarray, error: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn pairwise decisions into labels, one score per class, and its error."""
    if len(classes) == 2:
        return classes[(decisions[:, 0] > 0).astype(int)], decisions[:, 0], error[:, 0]
    first, second = (np.eye(len(classes))[c] for c in np.triu_indices(len(classes), 1))
    votes = (decisions > 0) @ first + (decisions < 0) @ second
    confidence = decisions @ (first - second)
    scores = votes + confidence / (3 * (np.abs(confidence) + 1))
    score_error = error @ (first + second) + 4 * EPS * len(classes)
    return classes[votes.argmax(axis=1)], scores, score_error


def _respond(member: int, model: Any, matrices: list) -> Responses | None:
    classes = model.classes_ if is_classifier(model) else None
    coefficients = _coefficients(model, model.shape_fit_[0])
    values, errors = [], []
    for matrix, matrix_error in matrices:
        decisions = matrix @ coefficients + model.intercept_
        error = matrix_error @ np.abs(coefficients) + 2 * EPS * np.abs(model.intercept_)
        if classes is None:
            values.append({"predict": decisions.T})
            errors.append({"predict": error.T})
            continue
        if not (np.abs(decisions) > error).all():
            return None
        labels, scores, score_error = _classify(decisions, error, classes)
        values.append({"predict": labels[None], "decision_function": scores[None]})
        errors.append({"decision_function": score_error[None]})
    return Responses([member], classes, values, errors)


def _share(job: Job) -> Iterator[Responses]:
    methods = job.response_methods("predict", "decision_function")
    first = job.models[0]
    if is_classifier(first):
        if hasattr(first, "predict_proba") or first.break_ties:
            raise Declined("probability or break_ties is set")
        if "decision_function" in methods and first.decision_function_shape != "ovr":
            raise Declined("the decisions are one against one")
        if isinstance(first.class_weight, dict) and not all(
            first.class_weight.values()
        ):
            raise Declined("some weights are not positive")
    members = job.eligible(
        "the kernel is precomputed or a function",
        lambda model: (
            model.kernel in ("linear", "poly", "rbf", "sigmoid")
            and reproduces_libsvm(model.kernel)
        ),
    )
    X, y, queries = job.dense_arrays(dtype=np.float64, order="C")
    weights = job.positive_weights()
    require_memory(len(X) * (7 * len(X) + 6 * sum(map(len, queries))), "the kernel")
    by_kernel = defaultdict(list)
    for member in members:
        by_kernel[_kernel_of(job.models[member], X)].append(member)
    training = Products(X)
    tests = [Products(query, training) for query in queries]
    for kernel, group in by_kernel.items():
        try:
            gram = training.for_training(kernel)
        except Declined as declined:
            job.reasons.append(str(declined))
            continue
        matrices = []
        for test in tests:
            matrix, error = test.evaluate(kernel, np.sqrt(X.shape[1]) + 4)
            matrices.append((matrix, error + 16 * EPS * np.abs(matrix)))
        for member in group:
            model = variant(job.models[member], kernel="precomputed")
            with config_context(assume_finite=True, skip_parameter_validation=True):
                model.fit(gram, y, sample_weight=weights)
            responses = _respond(member, model, matrices)
            if responses is None:
                job.reasons.append("a row lies on the decision boundary")
            else:
                yield responses


SVM = Path(
    ("C", "epsilon", "gamma", "kernel", "degree", "coef0"), _share, fits_each=True
)
