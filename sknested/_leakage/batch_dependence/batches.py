"""Putting rows in company so odd that a statistic of the batch must show."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._utils.indexing import count_rows
from .unusual_rows import telling_rows

_NEIGHBOURS = 6
# Among this many equal values, another lies over three standard deviations out.
_HOST_COPIES = 11
_LEAST_MEDIUM, _MOST_MEDIUM = 128, 1024
_LARGE_CROWD = 4096
# Drawn once from a generator of their own, so that no stream of the user's is touched.
_STRATA = np.random.default_rng(0).permutation(_LARGE_CROWD)
_OFFSETS = np.random.default_rng(1).random(_LARGE_CROWD)


class Trial(NamedTuple):
    """A crowd, and rival batches of its length with the places where rows are shared.

    As length and places agree, seeded noise treats the shared rows alike in both.
    """

    crowd: np.ndarray
    rivals: list[tuple[np.ndarray, np.ndarray]]


def _trial(crowd: np.ndarray, size: int, plans: list[tuple[Any, Any]]) -> Trial:
    """Build a rival from each pair of shared rows and rows that fill up the rest."""
    rivals = []
    for shared, filling in plans:
        places = np.flatnonzero(np.isin(crowd, shared))
        rival = np.resize(filling, size)
        rival[places] = crowd[places]
        rivals.append((rival, places))
    return Trial(np.resize(crowd, size), rivals)


def _random_rows(n_rows: int) -> np.ndarray:
    """Return all rows, or one from each stratum, in a fixed random order."""
    if n_rows <= _LARGE_CROWD:
        return _STRATA[n_rows > _STRATA]
    starts, ends = (edge * n_rows // _LARGE_CROWD for edge in (_STRATA, _STRATA + 1))
    return starts + ((ends - starts) * _OFFSETS).astype(int)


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
        n_rows = count_rows(X) or 0
        shuffled = _random_rows(n_rows)
        first, second = shuffled[0], shuffled[1 % n_rows]
        gaps, (ends, outliers, rare) = telling_rows(X)
        # Rows of one group, which a statistic per group needs, tend to be adjacent.
        neighbours = (first + np.arange(_NEIGHBOURS)) % n_rows
        chosen = [*gaps, *ends, *outliers, *rare, second, *neighbours]
        anchors = list(dict.fromkeys(chosen))
        is_free = np.ones(n_rows, dtype=bool)
        is_free[anchors] = False
        self._rows = np.concatenate([anchors, shuffled[is_free[shuffled]]])
        self.small = 3 * len(anchors)
        # Shares of the data, so that probing costs a share of fitting.
        self.medium = min(max(n_rows // 20, _LEAST_MEDIUM), _MOST_MEDIUM)
        self.large = max(len(shuffled), self.medium)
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
        """Yield the odd batches, those with the fewest copies of a row first."""
        yield self._rows[: self.sample]
        for guests, host in reversed(self._visits):
            # Copies on both sides, for steps that look back and those that look ahead.
            n_after = _HOST_COPIES - 1 if guests else 1
            yield np.array([host, *guests] + [host] * n_after)

    def trial(self, size: int) -> Trial:
        """Return a trial whose rivals are the odd batches, grown to `size` rows."""
        sample, host = self._rows[: min(self.sample, size // 3)], self._visits[0][1]
        plans: list[tuple[Any, Any]] = [(sample, sample), (sample, host)]
        plans += [([*guests, host], host) for guests, host in self._visits]
        return _trial(self.crowd(size), size, plans)

    def trial_without_copies(self, size: int) -> Trial:
        """Return a trial of up to `size` rows, in which no batch has a row twice."""
        size = min(size, len(self._rows) // 2)
        shared, others = self._rows[: max(size // 3, 1)], self._rows[size : 2 * size]
        return _trial(self.crowd(size), size, [(shared, others)])
