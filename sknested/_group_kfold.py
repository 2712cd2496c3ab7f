"""Repeated folds that keep groups whole and classes balanced."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold
from sklearn.utils import check_random_state


class RepeatedStratifiedGroupKFold(BaseCrossValidator):
    """Stratified K-fold on whole groups, repeated with new shuffles.

    Within a repeat every row is tested once, no group is on both sides of a
    split, and class proportions are kept as far as the groups allow.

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
        self, n_splits: int = 5, n_repeats: int = 10, random_state: Any = None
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
        self, X: Any, y: Any = None, groups: Any = None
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
        names, codes = np.unique(np.asarray(groups), return_inverse=True)
        if len(names) < self.n_splits:
            raise ValueError(
                f"Cannot make n_splits={self.n_splits} folds of {len(names)} groups."
            )
        rng = check_random_state(self.random_state)
        for _ in range(self.n_repeats):
            # Renaming the groups shuffles them. StratifiedGroupKFold(shuffle=True)
            # loses the stratification before scikit-learn 1.8.
            renamed = rng.permutation(len(names))[codes]
            yield from StratifiedGroupKFold(self.n_splits).split(X, y, renamed)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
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
