"""Kernel matrices on which libsvm takes exactly the steps that it takes on features.

libsvm computes each kernel entry in double precision and trains on its rounding
to single precision; only the diagonal stays double. Matrix products round
differently from libsvm's own loop, so the diagonal, and the rare entries that
could round either way, are recomputed in libsvm's order of operations.
"""

import math
from types import ModuleType
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ddot
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from .._scoring.score import EPS
from .base import CannotShare

Rows: TypeAlias = np.ndarray | sparse.csr_matrix
Values = TypeVar("Values", float, np.ndarray)

_MOST_RECOMPUTED_PER_ROW = 20
# This many entries are evaluated at a time, so that they stay in the CPU's cache.
_BLOCK_SIZE = 2**14


def _power(base: Values, degree: int) -> Values:
    """Raise to an integer power by repeated squaring, as libsvm does."""
    result = base * 0.0 + 1.0
    while degree:
        if degree & 1:
            result = result * base
        base, degree = base * base, degree >> 1
    return result


class Kernel(NamedTuple):
    """A kernel function with the settings that it reads."""

    name: str
    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 0

    def of(self, products: Values, norm_sums: Values, functions: ModuleType) -> Values:
        """Evaluate on pairs of rows, with the `functions` of ``math`` or NumPy.

        A pair is given by its inner product and the sum of its two squared norms.
        """
        if self.name == "rbf":
            return functions.exp(-self.gamma * (norm_sums - 2 * products))
        if self.name == "linear":
            return products
        shifted = self.gamma * products + self.coef0
        if self.name == "poly":
            return _power(shifted, self.degree)
        return functions.tanh(shifted)

    def with_error(
        self,
        products: np.ndarray,
        row_norms: np.ndarray,
        column_norms: np.ndarray,
        n_roundings: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a kernel matrix and bounds on its entries' errors.

        The norms are squared. `n_roundings` is the error of `products` in units of
        the norms' last bit.
        """
        row_norms = row_norms[:, None]
        off_by = n_roundings * EPS * (row_norms + column_norms.max(initial=0))
        norm_sums = row_norms + column_norms if self.name == "rbf" else row_norms
        values = self.of(products, norm_sums, np)
        if self.name == "rbf":
            return values, values * (self.gamma * off_by + 4 * EPS)
        if self.name == "linear":
            return values, off_by
        input_error = self.gamma * off_by + 2 * EPS * abs(self.coef0)
        if self.name == "poly" and self.degree:
            base = np.abs(self.gamma * products + self.coef0)
            input_error = input_error * self.degree * _power(base, self.degree - 1)
        return values, input_error + (4 + self.degree) * EPS * np.abs(values)


class Products:
    """The inner products of the training rows with themselves and with other rows.

    Sparse rows must have sorted indices.
    """

    def __init__(self, X: Rows, evaluate: list[Rows]) -> None:
        self.X = X
        self.training, *self.evaluation = (
            safe_sparse_dot(rows, X.T, dense_output=True) for rows in (X, *evaluate)
        )
        self.evaluation_norms = [row_norms(rows, squared=True) for rows in evaluate]
        if sparse.issparse(X):
            # SciPy adds up sparse products in the order that libsvm does.
            self.norms, self.is_exact = self.training.diagonal().copy(), True
        else:
            self.norms = np.array([ddot(row, row) for row in X])
            # Products of small whole numbers, such as counts, are not rounded.
            self.is_exact = self.norms.max() < 2**50 and (np.rint(X) == X).all()
        self._gram = np.empty(self.training.shape)

    def gram(self, kernel: Kernel) -> np.ndarray:
        """Return the training matrix as libsvm rounds it, until the next call."""
        gram, norms, n_rows = self._gram, self.norms, len(self.norms)
        n_roundings = 0 if self.is_exact else self.X.shape[1] + 8
        step, n_recomputed = max(_BLOCK_SIZE // n_rows, 16), 0
        for start in range(0, n_rows, step):
            rows, columns = slice(start, start + step), slice(start + step)
            with np.errstate(all="ignore"):
                values, error = kernel.with_error(
                    self.training[rows, columns],
                    norms[rows],
                    norms[columns],
                    n_roundings,
                )
                high = (values + error).astype(np.float32)
                is_doubtful = high != (values - error).astype(np.float32)
            if not np.abs(high).max() < np.finfo(np.float32).max / 2:
                raise CannotShare("the kernel overflows")
            gram[rows, columns], gram[:start, rows] = values, values[:, :start].T
            np.fill_diagonal(is_doubtful[:, start:], False)
            doubtful = np.flatnonzero(is_doubtful).tolist()
            n_recomputed += len(doubtful)
            if n_recomputed > _MOST_RECOMPUTED_PER_ROW * n_rows:
                raise CannotShare("the kernel is too sensitive to rounding")
            for position in doubtful:
                i, j = divmod(position, values.shape[1])
                gram[start + i, j] = gram[j, start + i] = self._entry(
                    kernel, start + i, j
                )
        np.fill_diagonal(gram, [kernel.of(n, n + n, math) for n in norms.tolist()])
        return gram

    def _entry(self, kernel: Kernel, i: int, j: int) -> float:
        product = self.training[i, j] if self.is_exact else ddot(self.X[i], self.X[j])
        return kernel.of(product, self.norms[i] + self.norms[j], math)

    def evaluate(
        self, kernel: Kernel, support: np.ndarray
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each evaluation set, its kernel with some training rows.

        Each matrix comes with a column of bounds on the error of a row's entries.
        """
        n_roundings, matrices = math.sqrt(self.X.shape[1]) + 4, []
        step = max(_BLOCK_SIZE // max(len(support), 1), 1)
        support_norms = self.norms[support]
        for products, norms in zip(self.evaluation, self.evaluation_norms):
            matrix, bounds = np.empty((len(norms), len(support))), np.empty(len(norms))
            for rows in (slice(i, i + step) for i in range(0, len(norms), step)):
                with np.errstate(all="ignore"):
                    matrix[rows], error = kernel.with_error(
                        products[rows].take(support, axis=1),
                        norms[rows],
                        support_norms,
                        n_roundings,
                    )
                largest = np.abs(matrix[rows]).max(axis=1, initial=0)
                bounds[rows] = error.max(axis=1, initial=0) + 4 * EPS * largest
            if not np.isfinite(bounds).all():
                raise CannotShare("the kernel overflows")
            matrices.append((matrix, bounds[:, None]))
        return matrices
