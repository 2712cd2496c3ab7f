"""Repeated folds that keep groups whole and classes balanced."""

from collections.abc import Iterator
from numbers import Integral

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state

from .._utils.data import flat_groups
from .._utils.typing import MatrixLike, RandomStateLike, VectorLike
from .labels import check_group_labels, encode, has_class_labels

# How often a repeat is drawn again if its folds equal those of an earlier one.
_TRIES = 20


class RepeatedStratifiedGroupKFold(BaseCrossValidator):
    """Stratified K-fold on whole groups, repeated with new shuffles.

    Within a repeat every row is tested once, no group is on both sides of a
    split, and class proportions are kept as far as the groups allow. No two
    repeats have the same folds, unless the groups leave too little choice.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds in each repeat. At least 2.

    n_repeats : int, default=10
        Number of repeats.

    random_state : int, RandomState instance or None, default=None
        Controls the shuffles. Pass an int for the same splits on every call.

    Examples
    --------
    >>> import numpy as np
    >>> from sknested import RepeatedStratifiedGroupKFold
    >>> groups = np.repeat(np.arange(8), 2)
    >>> cv = RepeatedStratifiedGroupKFold(2, 3, random_state=0)
    >>> len(list(cv.split(np.zeros((16, 1)), groups % 2, groups)))
    6
    """

    __metadata_request__split = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        n_repeats: int = 10,
        random_state: RandomStateLike = None,
    ) -> None:
        for name, value, least in (
            ("n_splits", n_splits, 2),
            ("n_repeats", n_repeats, 1),
        ):
            if not isinstance(value, Integral) or value < least:
                raise ValueError(
                    f"{name} must be an integer of at least {least}, but got {value!r}."
                )
        self.n_splits = n_splits
        self.n_repeats = n_repeats
        self.random_state = random_state

    def split(
        self,
        X: MatrixLike,
        y: VectorLike | None = None,
        groups: VectorLike | None = None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test rows of each split.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data; only its length is used.

        y : array-like of shape (n_samples,)
            Class labels.

        groups : array-like of shape (n_samples,)
            The group of each row.

        Yields
        ------
        train, test : ndarray
            Row positions.
        """
        if groups is None:
            raise ValueError("The 'groups' parameter should not be None.")
        if not has_class_labels(y):
            raise ValueError(
                "y must be one column of class labels to stratify by. For other "
                "targets use GroupKFold or GroupShuffleSplit."
            )
        check_consistent_length(X, y, groups)
        groups = flat_groups(groups)
        check_group_labels(groups)
        (names, codes), (classes, labels) = encode(groups), encode(y)
        if len(names) < self.n_splits:
            raise ValueError(
                f"Cannot make n_splits={self.n_splits} folds of {len(names)} groups."
            )
        counts = np.zeros((len(names), len(classes)))
        np.add.at(counts, (codes, labels), 1)
        rng, seen = check_random_state(self.random_state), set()
        for _ in range(self.n_repeats):
            for _ in range(_TRIES):
                folds = _assign_folds(counts, self.n_splits, rng)
                if (partition := encode(folds)[1].tobytes()) not in seen:
                    break
            seen.add(partition)
            for fold in range(self.n_splits):
                is_test = folds[codes] == fold
                yield np.flatnonzero(~is_test), np.flatnonzero(is_test)

    def get_n_splits(
        self,
        X: MatrixLike | None = None,
        y: VectorLike | None = None,
        groups: VectorLike | None = None,
    ) -> int:
        """Return the number of splits over all repeats.

        Parameters
        ----------
        X, y, groups : object
            Ignored.

        Returns
        -------
        n_splits : int
            ``n_splits * n_repeats``.
        """
        return self.n_splits * self.n_repeats


def _assign_folds(
    counts: np.ndarray, n_folds: int, rng: np.random.RandomState
) -> np.ndarray:
    """Return a fold for each group, given its number of rows in each class.

    Each group goes to the fold that has least of its classes so far.
    ``StratifiedGroupKFold`` takes groups in order of size, so groups of unequal size
    end up in the same folds under any seed. Here large ones only tend to go first.
    """
    fractions, sizes = counts / counts.sum(axis=0), counts.sum(axis=1)
    filled, n_rows = np.zeros((n_folds, counts.shape[1])), np.zeros(n_folds)
    folds = np.empty(len(counts), dtype=int)
    for group in np.argsort(-fractions.sum(axis=1) * rng.uniform(0.2, 1, len(counts))):
        overlap = (filled * fractions[group]).sum(axis=1).round(12)
        fold = folds[group] = np.lexsort((n_rows, overlap))[0]
        filled[fold] += fractions[group]
        n_rows[fold] += sizes[group]
    return folds
