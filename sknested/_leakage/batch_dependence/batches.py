"""Unusual batches that reveal whether ``transform`` uses statistics of its input."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._utils.indexing import count_rows
from ..._utils.typing import MatrixLike
from .unusual_rows import find_unusual_rows

_N_ADJACENT = 6
# Among this many equal values, another lies over three standard deviations out.
_N_FILLER_COPIES = 11
_MIN_MEDIUM, _MAX_MEDIUM = 128, 1024
_MAX_LARGE = 4096
# Drawn once from generators of their own, so that the user's are not advanced.
_STRATA = np.random.default_rng(0).permutation(_MAX_LARGE)
_OFFSETS = np.random.default_rng(1).random(_MAX_LARGE)


class BatchComparison(NamedTuple):
    """A reference batch, and perturbed batches with the indices of the rows they keep.

    A kept row has the same index in both batches, and these have the same length, so
    seeded noise treats it alike in both.
    """

    reference: np.ndarray
    perturbed: list[tuple[np.ndarray, np.ndarray]]


def _comparison(
    reference: np.ndarray, size: int, changes: list[tuple[ArrayLike, ArrayLike]]
) -> BatchComparison:
    """Build a perturbed batch for each pair of rows to keep and rows to fill with."""
    perturbed = []
    for kept_rows, filler_rows in changes:
        kept = np.flatnonzero(np.isin(reference, kept_rows))
        batch = np.resize(filler_rows, size)
        batch[kept] = reference[kept]
        perturbed.append((batch, kept))
    return BatchComparison(np.resize(reference, size), perturbed)


def _random_rows(n_rows: int) -> np.ndarray:
    """Return all rows, or one from each stratum, in a fixed random order."""
    if n_rows <= _MAX_LARGE:
        return _STRATA[n_rows > _STRATA]
    starts, ends = (edge * n_rows // _MAX_LARGE for edge in (_STRATA, _STRATA + 1))
    return starts + ((ends - starts) * _OFFSETS).astype(int)


class Batches:
    """The batches with which a step is probed, as indices of rows in `X`.

    A reference batch resembles the data. It holds the test rows, on which a leak is
    most likely to show, and then random rows. Of the unusual batches, one is a random
    sample. The others are a few test rows padded with copies of one filler row.

    Parameters
    ----------
    X : array-like
        A step's training input.

    Attributes
    ----------
    sample, small, medium, large : int
        Sizes of reference batches. The first holds every row of the unusual batches.
    """

    def __init__(self, X: MatrixLike) -> None:
        n_rows = count_rows(X) or 0
        shuffled = _random_rows(n_rows)
        first, second = shuffled[0], shuffled[1 % n_rows]
        missing, ends, outliers, rare = find_unusual_rows(X)
        # Rows of one group, which a statistic per group needs, tend to be adjacent.
        adjacent = (first + np.arange(_N_ADJACENT)) % n_rows
        chosen = [*missing, *ends, *outliers, *rare, second, *adjacent]
        test_rows = list(dict.fromkeys(chosen))
        is_other = np.ones(n_rows, dtype=bool)
        is_other[test_rows] = False
        self._rows = np.concatenate([test_rows, shuffled[is_other[shuffled]]])
        self.small = 3 * len(test_rows)
        # Fractions of the data, so that probing costs a fraction of fitting.
        self.medium = min(max(n_rows // 20, _MIN_MEDIUM), _MAX_MEDIUM)
        self.large = max(len(shuffled), self.medium)
        self.sample = max(len(test_rows), min(n_rows // 50, self.medium // 2))
        # Pairs of test rows and a filler row, whose copies move even a median or a
        # most frequent value.
        self._padded = [([*missing, second], row) for row in ends or adjacent[-1:]]
        self._padded += [(missing, row) for row in rare if missing]
        # Among copies of its own row, a missing value cannot be filled in.
        alone = dict.fromkeys([first, *ends[:1], *rare, *missing])
        self._padded += [([], row) for row in alone]

    def reference(self, size: int) -> np.ndarray:
        """Return up to `size` distinct rows, in the order of the data."""
        return np.sort(self._rows[:size], kind="stable")

    def unusual(self) -> Iterator[np.ndarray]:
        """Yield the unusual batches, those with the fewest copies of a row first."""
        yield self._rows[: self.sample]
        for test_rows, filler in reversed(self._padded):
            # Copies on both sides, for steps that look back and those that look ahead.
            n_after = _N_FILLER_COPIES - 1 if test_rows else 1
            yield np.array([filler, *test_rows] + [filler] * n_after)

    def comparison(self, size: int) -> BatchComparison:
        """Return a comparison with the unusual batches, each grown to `size` rows."""
        sample, filler = self._rows[: min(self.sample, size // 3)], self._padded[0][1]
        changes: list[tuple[ArrayLike, ArrayLike]] = [
            (sample, sample),
            (sample, filler),
        ]
        changes += [([*test_rows, row], row) for test_rows, row in self._padded]
        return _comparison(self.reference(size), size, changes)

    def comparison_without_copies(self, size: int) -> BatchComparison:
        """Return a comparison of up to `size` rows, where no batch has a row twice."""
        size = min(size, len(self._rows) // 2)
        kept, others = self._rows[: max(size // 3, 1)], self._rows[size : 2 * size]
        return _comparison(self.reference(size), size, [(kept, others)])
