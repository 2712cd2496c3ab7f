"""Putting rows in company so odd that a statistic of the batch must show."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._sklearn import num_samples
from .telling_rows import gap_rows, plain, unusual_rows

_NEIGHBOURS = 6
# Among this many equal values, another lies over three standard deviations out.
_HOST_COPIES = 11
_MEDIUM_CROWD = (128, 1024)
_LARGE_CROWD = 4096


class Batches:
    """The batches with which a step is probed, as positions of rows in `X`.

    A *crowd* is like the data: it holds the anchors, on which a leak is most likely
    to show, and then random rows. The *odd* batches are unlike the data. They are a
    sample of it, and a few anchors as guests among copies of one host.

    Parameters
    ----------
    X : array-like
        A step's training input.

    Attributes
    ----------
    sample, small, medium, large : int
        Sizes of crowds. The first holds every row of the odd batches.
    """

    def __init__(self, X: Any) -> None:
        X = plain(X)
        n_rows = num_samples(X)
        n_drawn = min(n_rows, _LARGE_CROWD)
        # A generator of its own, so that no stream of the user's is touched.
        shuffled = np.random.default_rng(0).choice(n_rows, n_drawn, replace=False)
        first, second = np.resize(shuffled, 2)
        gaps, (ends, outliers, rare) = gap_rows(X), unusual_rows(X)
        # Rows of one group, which a statistic per group needs, tend to be adjacent.
        neighbours = (first + np.arange(_NEIGHBOURS)) % n_rows
        chosen = [*gaps, *ends, *outliers, *rare, second, *neighbours]
        anchors = list(dict.fromkeys(chosen))
        self._rows = np.concatenate([anchors, shuffled[~np.isin(shuffled, anchors)]])
        self.small = 3 * len(anchors)
        # Shares of the data, so that probing costs a share of fitting.
        self.medium = int(np.clip(n_rows // 20, *_MEDIUM_CROWD))
        self.large = max(n_drawn, self.medium)
        self.sample = max(len(anchors), min(n_rows // 50, self.medium // 2))
        # Many copies of one row move even a median or a most frequent value.
        self._visits = [([*gaps, second], host) for host in ends or neighbours[-1:]]
        self._visits += [(gaps, host) for host in rare if gaps]
        # Among its own copies, a gap has nothing to be filled from.
        alone = dict.fromkeys([first, *ends[:1], *rare, *gaps])
        self._visits += [([], host) for host in alone]

    def crowd(self, size: int) -> np.ndarray:
        """Return up to `size` distinct rows, in the order of the data."""
        return np.sort(self._rows[:size], kind="stable")

    def odd(self) -> Iterator[np.ndarray]:
        """Yield the odd batches, each as short as it can be."""
        yield self._rows[: self.sample]
        for guests, host in self._visits:
            yield np.array(guests + [host] * (_HOST_COPIES if guests else 2))

    def rivals(self, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield odd batches of `size` rows, and the places they share with the crowd.

        As length and places agree, seeded noise treats those rows alike in both.
        """
        crowd, sample = self.crowd(size), self._rows[: min(self.sample, size // 3)]
        host = self._visits[0][1]
        visits: list[tuple[Any, Any]] = [(sample, sample), (sample, host)]
        visits += [([*guests, host], host) for guests, host in self._visits]
        for shared, filling in visits:
            places = np.flatnonzero(np.isin(crowd, shared))
            rival = np.resize(filling, size)
            rival[places] = crowd[places]
            yield rival, places
