"""What the outer splits imply about the amount of evidence in their scores."""

from typing import Any, NamedTuple

import numpy as np

from .._scoring.metric_info import MetricInfo


class FoldLayout(NamedTuple):
    """How a list of splits is arranged.

    `repeats` lists runs of splits with disjoint test rows. `n_folds` is the K of
    K-fold, or for shuffle splits the K with test sets of that size. `ratio` is
    the mean test size over the mean training size.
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


def effective_rows(
    scale: MetricInfo, n_rows: int, class_sizes: dict[Any, int]
) -> float:
    """Return how many independent rows a score in [0, 1] can be worth at most."""
    sizes = list(class_sizes.values())
    if scale.evidence == "rows" or len(sizes) < 2:
        return float(n_rows)
    if scale.evidence == "positives" and len(sizes) == 2:
        return float(class_sizes.get(scale.positive, min(sizes)))
    # The precision of a mean of per-class shares; 4 n+ n- / n for two classes.
    return len(sizes) ** 2 / sum(1 / size for size in sizes)
