"""``share_folds=True``: one set of folds serves as the outer and the inner splits."""

import numpy as np

from .indices import Split

_MIN_FOLDS = 3


def group_into_repeats(
    splits: list[Split], n_rows: int, is_time_ordered: bool
) -> list[list[Split]]:
    """Divide splits into the runs whose folds can tune each other, or raise.

    A run has disjoint test sets, and all runs test the same rows. Time-ordered splits
    are one run, since each is tuned on the earlier ones.
    """
    repeats = [splits] if is_time_ordered else _disjoint_runs(splits, n_rows)
    if (n_folds := min(map(len, repeats))) < _MIN_FOLDS:
        raise ValueError(
            f"share_folds=True needs at least three folds, but cv gives {n_folds}: "
            "one to test the search, and the others to train and to test its "
            "candidates. Use more folds, or share_folds=False."
        )
    return repeats


def _disjoint_runs(splits: list[Split], n_rows: int) -> list[list[Split]]:
    runs: list[list[Split]] = [[]]
    is_tested, covered = np.zeros(n_rows, dtype=bool), set()
    for split in splits:
        test = split.test.positions()
        if is_tested[test].any():
            covered.add(np.packbits(is_tested).tobytes())
            runs.append([])
            is_tested[:] = False
        runs[-1].append(split)
        is_tested[test] = True
    covered.add(np.packbits(is_tested).tobytes())
    if len(covered) > 1:
        raise ValueError(
            "share_folds=True needs splits that form folds, so that each repeat tests "
            "the same rows once, but the test sets of cv overlap. Use a K-fold "
            "splitter, which may be repeated, or share_folds=False."
        )
    return runs
