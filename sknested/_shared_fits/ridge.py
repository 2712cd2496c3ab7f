"""Ridge regression: one decomposition serves every ``alpha``."""

import math
from collections.abc import Iterator
from numbers import Real

import numpy as np
from scipy import sparse

from .._scoring.predictions import Predictions
from .._scoring.score import EPS
from .base import CandidateGroup, CannotShare, SharedFit, require_memory

# Responses are produced in blocks of about this many numbers.
_BLOCK_SIZE = 2**16
# Beyond this condition number, scikit-learn may warn or change its solver.
_WORST_CONDITION = 1e11


class RidgeDecomposition(SharedFit):
    """Serves every penalty of ``Ridge``."""

    parameters = ("alpha",)

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        group.response_methods("predict")
        group.allow_rounding()
        first = group.estimators[0]
        if first.positive or first.solver not in ("auto", "cholesky", "svd"):
            raise CannotShare("the solver is iterative")
        indices = group.eligible(
            "alpha is not one finite number",
            lambda model: isinstance(model.alpha, Real) and math.isfinite(model.alpha),
        )
        path = _RidgePath(group, len(indices))
        # This solver drops singular values below a fixed size, whatever the units.
        if first.solver == "svd" and path.highest < 1e-6:
            raise CannotShare("the features are tiny")
        alphas = {idx: float(group.estimators[idx].alpha) for idx in indices}
        stable = [idx for idx in indices if path.is_stable(alphas[idx])]
        if len(stable) < len(indices):
            group.reasons.append("the system is ill-conditioned")
        per_alpha = sum(map(len, path.designs)) * path.targets.shape[1]
        step = max(_BLOCK_SIZE // per_alpha, 8)
        for start in range(0, len(stable), step):
            block = stable[start : start + step]
            values, bounds = path.predict(np.array([alphas[idx] for idx in block]))
            yield Predictions(block, None, values, bounds)


class _RidgePath:
    """Predicts ``design @ solve(gram + alpha * I, targets) + intercept``.

    It makes one eigendecomposition of `gram`, which holds the products of the columns,
    or of the rows if those are fewer. Any stable solver, scikit-learn's included, is
    exact for a matrix and targets that are off by a few units of rounding. Each
    response comes with a bound on how far such a change can move it.

    Attributes
    ----------
    values, highest : ndarray, float
        The eigenvalues, and the largest of them.

    targets, designs : ndarray, list of ndarray
        The targets and each evaluation set's design, in the basis of the eigenvectors.

    target_size, intercept_size : float
        What the rounding errors of `targets` and of `intercept` are relative to.

    input_norm : float
        The error of the model's own ``predict`` is relative to this times the norm of
        the solution.
    """

    def __init__(self, group: CandidateGroup, n_alphas: int) -> None:
        X, y, designs = _in_double_precision(group)
        _require_gain(X, sum(map(len, designs)), n_alphas)
        weights = group.positive_weights()
        self.input_norm = max(map(_largest_row_norm, designs))
        self.intercept, self.intercept_size = np.zeros(1), 0.0
        if group.estimators[0].fit_intercept:
            mean, self.intercept, sizes = (
                np.average(table, axis=0, weights=weights) for table in (X, y, abs(y))
            )
            y, self.intercept_size = y - self.intercept, sizes.max()
            self.input_norm += float(np.linalg.norm(mean))
            # After a scaler the mean is mere rounding, and not worth a copy of X.
            if np.linalg.norm(mean) > 2 * EPS * _largest_row_norm(X[:8]):
                X, designs = X - mean, [rows - mean for rows in designs]
        if weights is not None:
            roots = np.sqrt(weights)[:, None]
            X, y = X * roots, y * roots
        self.target_size, is_wide = _largest_row_norm(y.T), X.shape[1] > X.shape[0]
        if is_wide:
            gram, designs = X @ X.T, [rows @ X.T for rows in designs]
        else:
            gram, y = X.T @ X, X.T @ y
        del X
        if not (np.isfinite(gram).all() and np.isfinite(y).all()):
            raise CannotShare("the products overflow")
        self.values, vectors = np.linalg.eigh(gram)
        self.highest = max(self.values[-1], 0)
        self.targets = vectors.T @ y
        self.designs = [design @ vectors for design in designs]
        if is_wide:
            self.input_norm *= math.sqrt(self.highest)
        else:
            # If X and y are uncorrelated, their product is all rounding error.
            self.target_size *= math.sqrt(self.highest)

    def is_stable(self, alpha: float) -> bool:
        """Tell whether the system is safely positive definite."""
        return (self.values[0] + alpha) * _WORST_CONDITION > self.highest + alpha

    def predict(self, alphas: np.ndarray) -> tuple[list[dict], list[dict]]:
        """Return the `values` and the `error_bounds` of `Predictions`."""
        shifted = self.values + alphas[:, None]
        solutions = self.targets.T / shifted[:, None]
        norms = np.linalg.norm(solutions, axis=-1).max(axis=-1)
        perturbation = EPS * (
            8 * (self.highest + alphas) * norms + 2 * self.target_size
        )
        rounding = 8 * EPS * (self.input_norm * norms + self.intercept_size)
        values, bounds = [], []
        for design in self.designs:
            flat = solutions.reshape(-1, design.shape[1]) @ design.T
            response = flat.reshape(len(alphas), -1, len(design)).swapaxes(1, 2)
            response = response + self.intercept
            # This bounds the norm of any row of design @ inv(gram + alpha * I).
            gains = np.linalg.norm(np.abs(design).max(axis=0) / shifted, axis=1)
            bound = (perturbation * gains + rounding)[:, None, None]
            if response.shape[-1] == 1:
                response, bound = response[:, :, 0], bound[:, 0]
            values.append({"predict": response})
            bounds.append({"predict": bound})
        return values, bounds


def _in_double_precision(
    group: CandidateGroup,
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return `X`, `y` with a column for each output, and the evaluation inputs."""
    if sparse.issparse(group.data.X):
        raise CannotShare("the input is sparse")
    X, y, evaluate = group.validated()
    if any(a.dtype.kind not in "iu" and a.dtype != np.float64 for a in (X, *evaluate)):
        raise CannotShare("the input is not in double precision")
    if y.dtype.kind not in "biuf":
        raise CannotShare("y is not numeric")
    return X.astype(float, copy=False), y.astype(float).reshape(len(y), -1), evaluate


def _require_gain(X: np.ndarray, n_evaluated: int, n_alphas: int) -> None:
    """Decline unless the decomposition fits in memory, and saves a quarter."""
    size = min(X.shape)
    plain = n_alphas * (X.size * size + size**3 / 3)
    if size > 300 and 0.75 * plain < X.size * size + 6 * size**3:
        raise CannotShare("the decomposition would cost more than it saves")
    n_floats = 2 * X.size + size * (4 * size + 2 * n_evaluated)
    require_memory(n_floats, "the decomposition")


def _largest_row_norm(table: np.ndarray) -> float:
    """Return the length of the longest row."""
    return float(np.sqrt(np.einsum("ij,ij->i", table, table, dtype=float).max()))
