"""Splits that train on earlier times and test on later ones."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import timedelta
from numbers import Integral
from typing import TypeAlias, TypeGuard

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length

from .._utils.typing import MatrixLike, VectorLike
from .labels import as_times

Size: TypeAlias = int | timedelta | np.timedelta64


class WalkForwardSplit(BaseCrossValidator):
    """Time-ordered splits of rows whose times are given as ``groups``.

    The test sets are consecutive windows, the last of which ends at the last time.
    Each split trains on the times before its window. The rows may come in any order,
    and rows of one time always stay together. With one row per time and integer
    sizes, the splits are those of ``TimeSeriesSplit``.

    An integer size counts distinct times. A timedelta, of Python, NumPy or pandas,
    spans time: it includes its end, and not its start.

    Parameters
    ----------
    n_splits : int, default=5
        Number of splits.

    test_size : int or timedelta, default=None
        The length of each test window. None divides the distinct times into
        ``n_splits + 1`` parts, and the first training set gets the remainder.

    gap : int or timedelta, default=0
        How much is left out between a training set and its test window, such as the
        time that it takes for a label to be known.

    max_train_size : int or timedelta, default=None
        The greatest length of a training set. None uses all earlier times.

    See Also
    --------
    sklearn.model_selection.TimeSeriesSplit : For sorted rows, one for each time.

    Examples
    --------
    >>> from datetime import timedelta
    >>> import numpy as np
    >>> from sknested import WalkForwardSplit
    >>> day = [f"2024-03-0{d}" for d in (6, 1, 1, 2, 3, 4, 5, 5)]
    >>> cv = WalkForwardSplit(2, test_size=timedelta(days=2))
    >>> for train, test in cv.split(np.zeros((8, 1)), groups=day):
    ...     print(train, test)
    [1 2 3] [4 5]
    [1 2 3 4 5] [0 6 7]
    """

    __metadata_request__split = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        *,
        test_size: Size | None = None,
        gap: Size = 0,
        max_train_size: Size | None = None,
    ) -> None:
        if not _is_count(n_splits) or n_splits < 1:
            raise ValueError(f"n_splits must be a positive integer, not {n_splits!r}.")
        _check_size("gap", gap, least=0)
        if test_size is not None:
            _check_size("test_size", test_size, least=1)
        if max_train_size is not None:
            _check_size("max_train_size", max_train_size, least=1)
        self.n_splits = n_splits
        self.test_size = test_size
        self.gap = gap
        self.max_train_size = max_train_size

    def split(
        self,
        X: MatrixLike,
        y: VectorLike | None = None,
        groups: VectorLike | None = None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the training and test rows of each split, the earliest first.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data; only its length is used.

        y : array-like of shape (n_samples,), default=None
            Ignored.

        groups : array-like of shape (n_samples,)
            Each row's time: numbers, dates, timestamps, periods or dates as ISO text.

        Yields
        ------
        train, test : ndarray
            Row positions, in ascending order.
        """
        if groups is None:
            raise ValueError(
                "The 'groups' parameter should not be None: WalkForwardSplit reads "
                "each row's time from it."
            )
        times = as_times(groups)
        check_consistent_length(X, times)
        distinct, ranks = np.unique(times, return_inverse=True)
        # All windows are checked before the first is used.
        for train, test in list(self._windows(distinct)):
            yield (
                np.flatnonzero((ranks >= train.start) & (ranks < train.stop)),
                np.flatnonzero((ranks >= test.start) & (ranks < test.stop)),
            )

    def get_n_splits(
        self,
        X: MatrixLike | None = None,
        y: VectorLike | None = None,
        groups: VectorLike | None = None,
    ) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups : array-like, default=None
            Ignored.

        Returns
        -------
        n_splits : int
            The number of splits.
        """
        return self.n_splits

    def _windows(self, times: np.ndarray) -> Iterator[tuple[range, range]]:
        """Yield each split's training and test times, as indices of sorted `times`."""
        if len(times) <= self.n_splits:
            raise self._too_little_history(times)
        size, gap, most = self.test_size, self.gap, self.max_train_size
        if size is None:
            size = len(times) // (self.n_splits + 1)
        axis = _TimeAxis(times, [size, gap, most or 0])
        for n_later in reversed(range(self.n_splits)):
            start = axis.back(axis.ticks[-1], size, n_later + 1)
            stop = axis.back(axis.ticks[-1], size, n_later)
            test = range(axis.n_until(start), axis.n_until(stop))
            if _is_count(size):
                # A window of counted times starts at the first of them.
                start = axis.ticks[test.start] - 1
            train_end = axis.back(start, gap)
            if not (n_known := axis.n_until(train_end)):
                raise self._too_little_history(times)
            if _is_count(size):
                # Then max_train_size spans back from the last training time.
                train_end = axis.ticks[n_known - 1]
            n_too_old = axis.n_until(axis.back(train_end, most)) if most else 0
            train = range(n_too_old, n_known)
            if not (train and test):
                side, name = (
                    ("training", "max_train_size") if test else ("test", "test_size")
                )
                raise ValueError(
                    f"The {side} window of split {self.n_splits - 1 - n_later} holds "
                    f"no rows, because there is none for a while after "
                    f"{times[(train if test else test).start - 1]}. Use a longer "
                    f"{name}, or an integer, which counts the times that occur."
                )
            yield train, test

    def _too_little_history(self, times: np.ndarray) -> ValueError:
        span = f", from {times[0]} to {times[-1]}," if len(times) else ""
        sizes = "" if self.test_size is None else f" of test_size={self.test_size}"
        return ValueError(
            f"Too little history: {len(times)} distinct time(s){span} leave none to "
            f"train on before n_splits={self.n_splits} test windows{sizes} and "
            f"gap={self.gap}. Lower one of these, or add earlier rows."
        )


def gap_starts(times: np.ndarray, gap: Size) -> np.ndarray:
    """Return, for each of sorted distinct times, the index at which its gap starts.

    A model that is tested from that time on may train on the times before that index.
    """
    if _is_count(gap):
        return np.maximum(np.arange(len(times)) - gap, 0)
    axis = _TimeAxis(times, [gap])
    ticks = np.array(axis.ticks)
    return np.searchsorted(ticks, ticks - _nanoseconds(gap) // axis.tick_length)


class _TimeAxis:
    """Sorted, distinct times as `ticks`: Python integers, which cannot overflow.

    If any of the `sizes` is a timedelta, a tick lasts `tick_length` nanoseconds.
    Otherwise only the order of the times matters.
    """

    def __init__(self, times: np.ndarray, sizes: list[Size]) -> None:
        self.ticks: Sequence[int] = range(len(times))
        if all(map(_is_count, sizes)):
            return
        if times.dtype.kind not in "mM":
            raise ValueError(
                "A timedelta size needs dates or timestamps in groups, but they hold "
                "numbers. Convert them to dates, or use integer sizes, which count "
                "distinct times."
            )
        # Nanoseconds cannot hold dates before 1678, so they are used only if given.
        is_fine = np.datetime_data(times.dtype)[0] == "ns"
        unit, self.tick_length = ("ns", 1) if is_fine else ("us", 1000)
        self.ticks = times.astype(f"{times.dtype.kind}8[{unit}]").astype("i8").tolist()

    def n_until(self, tick: int) -> int:
        """Return the number of times up to and including a tick."""
        return bisect_right(self.ticks, tick)

    def back(self, tick: int, size: Size, n_steps: int = 1) -> int:
        """Return the tick that lies `n_steps` times `size` before another."""
        if not _is_count(size):
            return tick - n_steps * _nanoseconds(size) // self.tick_length
        if size == 0:
            return tick
        n_left = self.n_until(tick) - n_steps * int(size)
        return self.ticks[n_left - 1] if n_left > 0 else self.ticks[0] - 1


def _is_count(size: object) -> TypeGuard[int]:
    # NumPy's timedelta64 is a subclass of its integers.
    return isinstance(size, Integral) and not isinstance(size, bool | np.timedelta64)


def _nanoseconds(size: Size) -> int:
    if isinstance(size, timedelta):
        microseconds = size // timedelta(microseconds=1)
        return microseconds * 1000 + getattr(size, "nanoseconds", 0)
    # Casting the size itself to nanoseconds could overflow.
    span = np.asarray(size)
    one_unit = np.ones_like(span).astype("timedelta64[ns]")
    return int(span.astype(np.int64)) * int(one_unit.astype(np.int64))


def _check_size(name: str, size: Size, least: int) -> None:
    """Raise unless `size` is an integer or a fixed duration of at least `least`."""
    is_duration = isinstance(size, timedelta) or (
        isinstance(size, np.timedelta64)
        and np.datetime_data(size.dtype)[0] not in ("Y", "M", "generic")
    )
    length = _nanoseconds(size) if is_duration else size
    if not (_is_count(length) and length >= least):
        raise ValueError(
            f"{name} must be a {'positive' if least else 'non-negative'} integer, "
            "which counts distinct times, or such a timedelta of fixed length, like "
            f"timedelta(days=30), but is {size!r}."
        )
