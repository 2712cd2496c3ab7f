"""Kernel matrices on which libsvm takes exactly the steps it takes on features.

libsvm computes each kernel entry in double precision and trains on its rounding
to single precision; only the diagonal stays double. Matrix products round
differently from libsvm's own loop, so the diagonal, and the rare entries that
could round either way, are redone one by one in libsvm's order of operations.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import ddot

from .._scoring.rounding import EPS
from .base import CannotShare

_MOST_REDONE_PER_ROW = 20


def _power(base: Any, degree: int) -> Any:
    """Raise to an integer power by repeated squaring."""
    result = 1.0 if degree else base * 0.0 + 1.0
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

    def of(self, measure: Any, functions: Any) -> Any:
        """Evaluate on squared distances (rbf) or products, with `math` or numpy."""
        if self.name == "rbf":
            return functions.exp(-self.gamma * measure)
        if self.name == "linear":
            return measure * 1.0
        shifted = self.gamma * measure + self.coef0
        return (
            _power(shifted, self.degree)
            if self.name == "poly"
            else functions.tanh(shifted)
        )

    def error(self, measure: np.ndarray, values: np.ndarray, off_by: Any) -> Any:
        """Bound the error in `values`, given a bound on the error in `measure`."""
        if self.name == "rbf":
            return values * (self.gamma * off_by + 4 * EPS)
        if self.name == "linear":
            return off_by + np.zeros((1, values.shape[1]))
        slope = 1.0
        if self.name == "poly" and self.degree:
            base = np.abs(self.gamma * measure + self.coef0)
            slope = self.degree * _power(base, self.degree - 1)
        shifted_by = self.gamma * off_by + 2 * EPS * abs(self.coef0)
        return slope * shifted_by + (4 + self.degree) * EPS * np.abs(values)


class Products:
    """The inner products between some rows and the training rows."""

    def __init__(self, rows: np.ndarray, training: "Products | None" = None) -> None:
        self.rows = rows
        self.lengths = (
            np.einsum("ij,ij->i", rows, rows)
            if training
            else np.array([ddot(row, row) for row in rows])
        )
        training = training or self
        self.training_lengths: np.ndarray = training.lengths
        self.products: np.ndarray = rows @ training.rows.T

    @cached_property
    def distances(self) -> np.ndarray:
        """Squared distances."""
        return (self.lengths[:, None] + self.training_lengths) - 2 * self.products

    def evaluate(self, kernel: Kernel, n_roundings: float) -> tuple[np.ndarray, Any]:
        """Return the kernel matrix and a bound on each entry's error."""
        measure = self.distances if kernel.name == "rbf" else self.products
        values = kernel.of(measure, np)
        off_by = (
            n_roundings * EPS * (self.lengths[:, None] + self.training_lengths.max())
        )
        return values, kernel.error(measure, values, off_by)

    @cached_property
    def _are_exact(self) -> bool:
        """Products of small whole numbers, such as counts, are not rounded."""
        return self.lengths.max() < 2**50 and (self.rows == np.rint(self.rows)).all()

    def for_training(self, kernel: Kernel) -> np.ndarray:
        """Return the matrix among the training rows, as libsvm would round it."""
        values, error = self.evaluate(
            kernel, 0 if self._are_exact else self.rows.shape[1] + 8
        )
        if not np.abs(values).max() < np.finfo(np.float32).max / 2:
            raise CannotShare("the kernel overflows")
        with np.errstate(under="ignore"):
            doubtful = (values + error).astype(np.float32) != (values - error).astype(
                np.float32
            )
        np.fill_diagonal(doubtful, False)
        if np.count_nonzero(doubtful) > _MOST_REDONE_PER_ROW * len(values):
            raise CannotShare("the kernel is too sensitive to rounding")
        for cell in np.flatnonzero(doubtful).tolist():
            i, j = divmod(cell, len(values))
            measure = ddot(self.rows[i], self.rows[j])
            if kernel.name == "rbf":
                measure = (self.lengths[i] + self.lengths[j]) - 2 * measure
            values[i, j] = kernel.of(measure, math)
        if kernel.name == "rbf":
            np.fill_diagonal(values, 1.0)
        else:
            np.fill_diagonal(
                values, [kernel.of(v, math) for v in self.lengths.tolist()]
            )
        return values
