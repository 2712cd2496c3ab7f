"""Ridge models: one decomposition serves every ``alpha``."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics.pairwise import KERNEL_PARAMS, pairwise_kernels
from sklearn.utils import compute_sample_weight
from sklearn.utils.multiclass import type_of_target

from .._scoring.predictions import Predictions
from .._scoring.score import EPS
from .._utils.typing import Params
from .base import (
    CandidateGroup,
    CannotShare,
    SharedFit,
    estimator_errors,
    require_memory,
)

# Responses are produced in blocks of about this many numbers.
_BLOCK_SIZE = 2**16
# Beyond this condition number, scikit-learn may warn or change its solver.
_WORST_CONDITION = 1e11


class _Output(NamedTuple):
    """How a solution becomes a model's response.

    The rounding error of the model's own ``predict`` is relative to `input_norm`
    times the solution's norm, and that of `intercept` to `intercept_size`.
    """

    input_norm: float
    classes: np.ndarray | None = None
    intercept: np.ndarray | float = 0.0
    intercept_size: float = 0.0


class RidgeDecomposition(SharedFit):
    """Serves every penalty of a linear model."""

    parameters = ("alpha",)

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        group.response_methods("predict", "decision_function")
        first = group.estimators[0]
        if first.positive or first.solver not in ("auto", "cholesky", "svd"):
            raise CannotShare("the solver is iterative")
        X, y, evaluate, indices = _validate(group)
        size = min(X.shape)
        _require_gain(size, X.size * size, len(indices))
        n_evaluated = sum(map(len, evaluate))
        require_memory(
            2 * X.size + size * (4 * size + 2 * n_evaluated), "the decomposition"
        )
        weights = group.positive_weights()
        output = _Output(max(map(_largest_row_norm, evaluate)))
        if is_classifier(first):
            if first.class_weight:
                with estimator_errors():
                    by_class = compute_sample_weight(first.class_weight, y)
                if not (by_class > 0).all():
                    raise CannotShare("some weights are not positive")
                weights = by_class if weights is None else weights * by_class
            classes, y = _signed_classes(y)
            output = output._replace(classes=classes)
        targets = y.astype(float).reshape(len(y), -1)
        if first.fit_intercept:
            mean, intercept, mean_size = (
                np.average(a, axis=0, weights=weights)
                for a in (X, targets, abs(targets))
            )
            targets = targets - intercept
            # After a scaler the mean is mere rounding, and not worth a copy of X.
            if np.linalg.norm(mean) > 2 * EPS * _largest_row_norm(X[:8]):
                X, evaluate = X - mean, [rows - mean for rows in evaluate]
            input_norm = output.input_norm + float(np.linalg.norm(mean))
            output = _Output(input_norm, output.classes, intercept, mean_size.max())
        if weights is not None:
            roots = np.sqrt(weights)[:, None]
            X, targets = X * roots, targets * roots
        is_wide = X.shape[1] > X.shape[0]
        if is_wide:
            systems = _ShiftedSystems(
                X @ X.T, targets, [rows @ X.T for rows in evaluate]
            )
        else:
            systems = _ShiftedSystems(X.T @ X, X.T @ targets, evaluate)
        del X, evaluate
        X_norm = math.sqrt(max(systems.highest, 0))
        if is_wide:
            output = output._replace(input_norm=output.input_norm * X_norm)
        else:
            # If X and y are uncorrelated, their product is all rounding error.
            systems.target_size = X_norm * _largest_row_norm(targets.T)
        # This solver drops singular values below a fixed size, whatever the units.
        if first.solver == "svd" and systems.highest < 1e-6:
            raise CannotShare("the features are tiny")
        yield from _predictions(group, indices, systems, output)


class KernelRidgeDecomposition(SharedFit):
    """Serves every penalty of a kernel model."""

    parameters = ("alpha",)

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        is_named = isinstance(estimator.kernel, str)
        used = KERNEL_PARAMS.get(estimator.kernel, ()) if is_named else ()
        fixed = {"gamma": None, "degree": 3, "coef0": 1}
        return {name: value for name, value in fixed.items() if name not in used}

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        group.response_methods("predict")
        first = group.estimators[0]
        if callable(first.kernel):
            raise CannotShare("the kernel is a function")
        X, y, evaluate, indices = _validate(group)
        _require_gain(len(X), X.size * len(X), len(indices))
        require_memory(
            len(X) * (6 * len(X) + 3 * sum(map(len, evaluate))), "the kernel"
        )
        settings = {name: getattr(first, name) for name in ("gamma", "degree", "coef0")}
        with estimator_errors():
            gram, *designs = (
                pairwise_kernels(
                    *rows, metric=first.kernel, filter_params=True, **settings
                )
                for rows in [(X,), *((rows, X) for rows in evaluate)]
            )
        if not np.abs(gram - gram.T).max() <= 8 * EPS * np.abs(gram).max():
            raise CannotShare("the kernel is not symmetric")
        weights = group.positive_weights()
        if weights is not None and np.asarray(group.sample_weight).dtype == np.float32:
            raise CannotShare("the weights are not in double precision")
        roots = np.ones(len(X)) if weights is None else np.sqrt(weights)
        designs = [design * roots for design in designs]
        output = _Output(max(map(_largest_row_norm, designs)))
        targets = y.reshape(len(y), -1) * roots[:, None]
        systems = _ShiftedSystems(gram * np.outer(roots, roots), targets, designs)
        yield from _predictions(group, indices, systems, output)


class _ShiftedSystems:
    """Computes ``design @ solve(gram + alpha * I, targets)`` for many `alpha`.

    It makes one eigendecomposition of `gram`, whose largest eigenvalue is `highest`.
    Any stable solver, scikit-learn's included, is exact for a matrix and targets that
    are off by a few units of rounding. Each response comes with a bound on how far
    such a change can move it.

    The rounding error of `targets` is relative to the attribute `target_size`. It is
    their norm, and has to be raised if they are sums whose terms may cancel.
    """

    def __init__(
        self, gram: np.ndarray, targets: np.ndarray, designs: list[np.ndarray]
    ) -> None:
        if not (np.isfinite(gram).all() and np.isfinite(targets).all()):
            raise CannotShare("the products overflow")
        self.values, vectors = np.linalg.eigh(gram)
        self.lowest, self.highest = self.values[[0, -1]]
        self.targets = vectors.T @ targets
        self.target_size = _largest_row_norm(targets.T)
        self.designs = [design @ vectors for design in designs]

    def is_stable(self, alphas: np.ndarray) -> np.ndarray:
        """Tell for each `alpha` whether the system is safely positive definite."""
        return (self.lowest + alphas) * _WORST_CONDITION > self.highest + alphas

    def solve(
        self, alphas: np.ndarray
    ) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
        """Return the responses and their bounds by design, and the solutions' norms.

        Responses have the shape (alphas, rows, targets).
        """
        shifted = self.values + alphas[:, None]
        solutions = self.targets.T / shifted[:, None]
        norms = np.linalg.norm(solutions, axis=-1).max(axis=-1)
        perturbation = EPS * (
            8 * (self.highest + alphas) * norms + 2 * self.target_size
        )
        responses, bounds = [], []
        for design in self.designs:
            flat = solutions.reshape(-1, design.shape[1]) @ design.T
            responses.append(flat.reshape(len(alphas), -1, len(design)).swapaxes(1, 2))
            # This bounds the norm of any row of design @ inv(gram + alpha * I).
            gains = np.linalg.norm(np.abs(design).max(axis=0) / shifted, axis=1)
            bounds.append(perturbation * gains)
        return responses, bounds, norms


def _largest_row_norm(table: np.ndarray) -> float:
    """Return the length of the longest row."""
    return float(np.sqrt(np.einsum("ij,ij->i", table, table, dtype=float).max()))


def _validate(
    group: CandidateGroup,
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], list[int]]:
    """Return `X`, `y`, the evaluation inputs, and the candidates that can be served."""
    indices = group.eligible(
        "alpha is not one finite number",
        lambda model: isinstance(model.alpha, Real) and math.isfinite(model.alpha),
    )
    if sparse.issparse(group.data.X):
        raise CannotShare("the input is sparse")
    X, y, evaluate = group.validated()
    if any(a.dtype.kind not in "iu" and a.dtype != np.float64 for a in (X, *evaluate)):
        raise CannotShare("the input is not in double precision")
    if not (is_classifier(group.estimators[0]) or y.dtype.kind in "biuf"):
        raise CannotShare("y is not numeric")
    return X.astype(float, copy=False), y, evaluate, indices


def _require_gain(size: int, n_products: float, n_alphas: int) -> None:
    """Decline unless one decomposition takes a quarter less than the Cholesky solves.

    `size` is the order of the system, and `n_products` the cost of setting it up.
    """
    plain = n_alphas * (n_products + size**3 / 3)
    if size > 300 and 0.75 * plain < n_products + 6 * size**3:
        raise CannotShare("the decomposition would cost more than it saves")


def _signed_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and one column of -1 and 1 per decision."""
    with estimator_errors():
        kind = type_of_target(y)
    if kind not in ("binary", "multiclass") or y.ndim != 1:
        raise CannotShare("y is not one column of labels")
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise CannotShare("there is one class")
    signs = 2 * np.eye(len(classes))[codes] - 1
    return classes, signs[:, 1:] if len(classes) == 2 else signs


def _predictions(
    group: CandidateGroup, indices: list[int], systems: _ShiftedSystems, output: _Output
) -> Iterator[Predictions]:
    """Yield the responses of the candidates whose systems can be solved accurately."""
    alphas = np.array([group.estimators[idx].alpha for idx in indices], dtype=float)
    stable = np.flatnonzero(systems.is_stable(alphas))
    if len(stable) < len(indices):
        group.reasons.append("the system is ill-conditioned")
    classes = output.classes
    method = "predict" if classes is None else "decision_function"
    wanted = group.response_methods("predict", "decision_function")
    per_alpha = sum(map(len, systems.designs)) * systems.targets.shape[1]
    step = max(_BLOCK_SIZE // per_alpha, 8)
    for block in (stable[i : i + step] for i in range(0, len(stable), step)):
        responses, bounds, norms = systems.solve(alphas[block])
        rounding = 8 * EPS * (output.input_norm * norms + output.intercept_size)
        is_sure = np.ones(len(block), dtype=bool)
        values, errors = [], []
        for response, bound in zip(responses, bounds):
            response, error = (
                response + output.intercept,
                (bound + rounding)[:, None, None],
            )
            if response.shape[-1] == 1:
                response, error = response[:, :, 0], error[:, 0]
            values.append({method: response})
            errors.append({method: error})
            if classes is not None and "predict" in wanted:
                best, margin = _best_classes(response)
                values[-1]["predict"] = classes[best]
                is_sure &= margin.min(axis=1) > 2 * error.ravel()
        predictions = Predictions([indices[i] for i in block], classes, values, errors)
        if not is_sure.all():
            group.reasons.append("a row lies on the decision boundary")
            predictions = predictions.take(np.flatnonzero(is_sure).tolist())
        yield predictions


def _best_classes(decisions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the predicted class's index by candidate and row, and its lead."""
    if decisions.ndim == 2:
        return (decisions > 0).astype(int), np.abs(decisions)
    ranked = np.sort(decisions)
    return decisions.argmax(axis=-1), ranked[:, :, -1] - ranked[:, :, -2]
