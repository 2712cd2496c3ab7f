"""Computing ``design @ solve(gram + alpha * I, targets)`` for many `alpha`.

Any stable solver, scikit-learn's included, is exact for a matrix that is off by
a few units of rounding. Each response comes with a bound on how far such a
change can move it.
"""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .base import EPS, CannotShare

# Beyond this condition number, scikit-learn may warn or change its solver.
_WORST_CONDITION = 1e11
# Up to this one, the bound that needs no eigenvectors is tight enough.
_GOOD_CONDITION = 100
_LAPACK_BLOCK = 32


class ShiftedSystems:
    """`lowest` and `highest` are the extreme eigenvalues of the matrix."""

    lowest: float
    highest: float
    targets: np.ndarray
    designs: list[np.ndarray]

    def is_stable(self, alphas: np.ndarray) -> np.ndarray:
        """Tell for each `alpha` whether the system is safely positive definite."""
        return (self.lowest + alphas) * _WORST_CONDITION > self.highest + alphas

    def solve(self, alphas: np.ndarray) -> tuple[list, list, np.ndarray]:
        """Return the responses and their bounds by design, and the solutions' norms.

        Responses have the shape (alphas, rows, targets).
        """
        solutions = self._solutions(alphas)
        norms = np.linalg.norm(solutions, axis=-1).max(axis=-1)
        perturbation = 8 * EPS * (self.highest + alphas) * norms
        responses = []
        for design in self.designs:
            flat = solutions.reshape(-1, design.shape[1]) @ design.T
            responses.append(flat.reshape(len(alphas), -1, len(design)).swapaxes(1, 2))
        return responses, [perturbation * g for g in self._gains(alphas)], norms

    def _solutions(self, alphas: np.ndarray) -> np.ndarray:
        """Return an array of shape (alphas, targets, columns of a design)."""
        raise NotImplementedError

    def _gains(self, alphas: np.ndarray) -> list[np.ndarray]:
        """Bound the norm of any row of ``design @ inv(gram + alpha * I)``."""
        raise NotImplementedError


class _Tridiagonal(ShiftedSystems):
    """The first quarter of an eigendecomposition, which is enough to solve."""

    def __init__(self, gram: np.ndarray, targets: np.ndarray, designs: list) -> None:
        packed, self.diagonal, self.band, self.scales, _ = lapack.dsytrd(
            gram.T, lower=True, lwork=_LAPACK_BLOCK // 2 * len(gram)
        )
        (self.lowest,), (self.highest,) = (
            linalg.eigvalsh_tridiagonal(self.diagonal, self.band, "i", (place, place))
            for place in (0, len(gram) - 1)
        )
        self.reflectors = np.asfortranarray(packed[1:, :-1])
        self.targets, self.designs = self._rotated(targets, "T"), designs
        self.reach = [largest_row_norm(design) for design in designs]

    def _rotated(self, columns: np.ndarray, transpose: str) -> np.ndarray:
        # Room for blocks makes LAPACK form them, which pays only for many columns.
        work = columns.shape[1]
        if work > 8:
            work = _LAPACK_BLOCK * (work + 4 * _LAPACK_BLOCK + 2)
        rest = lapack.dormqr(
            "L", transpose, self.reflectors, self.scales, columns[1:], work
        )
        return np.vstack([columns[:1], rest[0]])

    def _solutions(self, alphas: np.ndarray) -> np.ndarray:
        # All systems as the blocks of one, with zeros between them.
        *_, stacked, failure = lapack.dptsv(
            (self.diagonal + alphas[:, None]).ravel(),
            np.tile(np.append(self.band, 0), len(alphas))[:-1],
            np.tile(self.targets, (len(alphas), 1)),
        )
        if failure:
            raise CannotShare("the system is ill-conditioned")
        size = len(self.diagonal)
        columns = (
            stacked.reshape(len(alphas), size, -1).swapaxes(0, 1).reshape(size, -1)
        )
        return self._rotated(columns, "N").T.reshape(len(alphas), -1, size)

    def _gains(self, alphas: np.ndarray) -> list[np.ndarray]:
        return [reach / (self.lowest + alphas) for reach in self.reach]


class _Diagonal(ShiftedSystems):
    """Eigenvectors show which weak directions the designs do not reach at all."""

    def __init__(self, gram: np.ndarray, targets: np.ndarray, designs: list) -> None:
        self.values, vectors = linalg.eigh(gram, driver="evd")
        self.lowest, self.highest = self.values[[0, -1]]
        self.targets = vectors.T @ targets
        self.designs = [design @ vectors for design in designs]
        self.reach = [np.abs(design).max(axis=0) for design in self.designs]

    def _solutions(self, alphas: np.ndarray) -> np.ndarray:
        return self.targets.T / (self.values + alphas[:, None, None])

    def _gains(self, alphas: np.ndarray) -> list[np.ndarray]:
        shifted = self.values + alphas[:, None]
        return [np.linalg.norm(reach / shifted, axis=1) for reach in self.reach]


def largest_row_norm(table: np.ndarray) -> float:
    """Return the length of the longest row."""
    return float(np.sqrt(np.einsum("ij,ij->i", table, table, dtype=float).max()))


def factorise(
    gram: np.ndarray, targets: np.ndarray, designs: list, least_alpha: float
) -> ShiftedSystems:
    """Prepare to solve, by the cheaper method if the matrix is well conditioned."""
    if not np.isfinite(gram).all():
        raise CannotShare("the products overflow")
    if len(gram) > _LAPACK_BLOCK:
        quick = _Tridiagonal(gram, targets, designs)
        if quick.highest + least_alpha < _GOOD_CONDITION * (quick.lowest + least_alpha):
            return quick
    return _Diagonal(gram, targets, designs)
