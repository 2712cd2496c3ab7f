"""Computing ``design @ solve(gram + alpha * I, targets)`` for many `alpha`.

Any stable solver, scikit-learn's included, is exact for a matrix and targets that are
off by a few units of rounding. Each response comes with a bound on how far such a
change can move it.
"""

import numpy as np
from scipy import linalg

from .._scoring.rounding import EPS
from .base import CannotShare

# Beyond this condition number, scikit-learn may warn or change its solver.
_WORST_CONDITION = 1e11


class ShiftedSystems:
    """One eigendecomposition of `gram`, whose largest eigenvalue is `highest`.

    The rounding error of `targets` is relative to the attribute `target_size`. It is
    their norm, and has to be raised if they are sums whose terms may cancel.
    """

    def __init__(
        self, gram: np.ndarray, targets: np.ndarray, designs: list[np.ndarray]
    ) -> None:
        if not (np.isfinite(gram).all() and np.isfinite(targets).all()):
            raise CannotShare("the products overflow")
        self.values, vectors = linalg.eigh(gram, driver="evd")
        self.lowest, self.highest = self.values[[0, -1]]
        self.targets = vectors.T @ targets
        self.target_size = largest_row_norm(targets.T)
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


def largest_row_norm(table: np.ndarray) -> float:
    """Return the length of the longest row."""
    return float(np.sqrt(np.einsum("ij,ij->i", table, table, dtype=float).max()))
