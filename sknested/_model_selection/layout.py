"""The repeats, the number of folds and the sizes of a list of splits."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class FoldLayout(NamedTuple):
    """How a list of splits is arranged.

    `repeats` lists runs of splits with disjoint test rows. `n_folds` is the K of
    K-fold, or for shuffle splits the K with test sets of that size. `ratio` is
    the mean test size over the mean training size. `tested` lists the rows that
    are in any test set.
    """

    repeats: list[list[int]]
    n_folds: int
    ratio: float
    tested: np.ndarray

    @classmethod
    def of(
        cls, tests: list[np.ndarray], train_sizes: list[int], n_rows: int
    ) -> "FoldLayout":
        """Read the layout off each split's test rows and training size."""
        repeats = find_repeats(tests, n_rows)
        tested = np.flatnonzero(np.bincount(np.concatenate(tests)))
        test_size = np.mean([len(rows) for rows in tests])
        n_folds = min(max(round(len(tested) / test_size), 2), len(tests))
        # A report on new rows has one split, without training rows.
        ratio = test_size / max(float(np.mean(train_sizes)), 1)
        return cls(repeats, n_folds, float(ratio), tested)


def find_repeats(tests: Iterable[np.ndarray], n_rows: int) -> list[list[int]]:
    """Return the indices of the splits in each repeat, given each one's test rows.

    A repeat ends before the first split that tests one of its rows again.
    """
    repeats: list[list[int]] = [[]]
    last_repeat = np.full(n_rows, -1)
    for fold, rows in enumerate(tests):
        if (last_repeat[rows] == len(repeats) - 1).any():
            repeats.append([])
        repeats[-1].append(fold)
        last_repeat[rows] = len(repeats) - 1
    return repeats
