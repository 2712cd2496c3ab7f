"""The repeats, the number of folds and the sizes of a list of splits."""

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
        repeats: list[list[int]] = [[]]
        last_repeat = np.full(n_rows, -1)
        for fold, rows in enumerate(tests):
            if (last_repeat[rows] == len(repeats) - 1).any():
                repeats.append([])
            repeats[-1].append(fold)
            last_repeat[rows] = len(repeats) - 1
        tested = np.flatnonzero(last_repeat >= 0)
        test_size = np.mean([len(rows) for rows in tests])
        n_folds = min(max(round(len(tested) / test_size), 2), len(tests))
        return cls(repeats, n_folds, float(test_size / np.mean(train_sizes)), tested)
