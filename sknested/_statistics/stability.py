"""How alike the feature sets of the folds are."""

import numpy as np

from .intervals import UndefinedError


def nogueira_index(selected: np.ndarray) -> float:
    """Return the index of Nogueira et al. (2018) for a folds x features mask.

    It is 1 for identical sets and 0 on average for random ones. Overlapping
    training sets inflate it, so it comes without an interval.
    """
    n_folds, overall = len(selected), selected.mean()
    if n_folds < 2:
        raise UndefinedError("there is only one outer fold")
    if overall in (0, 1):
        raise UndefinedError(f"every fold uses {'all' if overall else 'no'} features")
    frequency = selected.mean(axis=0)
    variance = n_folds / (n_folds - 1) * (frequency * (1 - frequency)).mean()
    return float(1 - variance / (overall * (1 - overall)))
