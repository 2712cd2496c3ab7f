"""Splits as compact lists of row positions, and how outer folds relate."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._utils.typing import IndexPairs


class PackedIndices(NamedTuple):
    """Row positions, in order. Equal lists compare and hash equal.

    A nested search holds two for each of its inner splits, so ascending positions,
    the usual case, take only one bit per row.
    """

    packed: bytes
    is_bitmap: bool
    size: int

    @classmethod
    def of(cls, positions: np.ndarray) -> "PackedIndices":
        """Pack an array of non-negative positions."""
        size = len(positions)
        is_dense = size > 0 and positions[-1] < 64 * size
        if is_dense and (positions[1:] > positions[:-1]).all():
            bitmap = np.zeros(positions[-1] + 1, dtype=bool)
            bitmap[positions] = True
            return cls(np.packbits(bitmap).tobytes(), True, size)
        return cls(positions.astype("<u4").tobytes(), False, size)

    def positions(self) -> np.ndarray:
        """Unpack into an array."""
        if self.is_bitmap:
            bits = np.unpackbits(np.frombuffer(self.packed, dtype=np.uint8))
            return np.flatnonzero(bits.view(bool))
        return np.frombuffer(self.packed, dtype="<u4").astype(np.intp)

    def mask(self, n_rows: int) -> np.ndarray:
        """Return, for each row of the full data, whether it is in this list."""
        mask = np.zeros(n_rows, dtype=bool)
        mask[self.positions()] = True
        return mask

    def restricted_to(self, is_kept: np.ndarray) -> "PackedIndices":
        """Return those of the positions that a mask over the full data keeps."""
        rows = self.positions()
        return self.of(rows[is_kept[rows]])


class Split(NamedTuple):
    """Training and test rows, as positions in the full data."""

    train: PackedIndices
    test: PackedIndices

    @property
    def has_both_sides(self) -> bool:
        """Whether there are training rows and test rows."""
        return bool(self.train.size and self.test.size)


def restrict_splits(splits: list[Split], within: Split, n_rows: int) -> list[Split]:
    """Keep only the training rows of `within`, and drop splits that lose a side."""
    is_kept = within.train.mask(n_rows)
    restricted = (
        Split(train.restricted_to(is_kept), test.restricted_to(is_kept))
        for train, test in splits
    )
    return [split for split in restricted if split.has_both_sides]


def as_index_pairs(splits: list[Split], within: Split | None = None) -> IndexPairs:
    """Unpack splits, as positions in the training rows of `within` if it is given."""
    pairs = [(split.train.positions(), split.test.positions()) for split in splits]
    if within is None:
        return pairs
    rows = within.train.positions()
    position = np.full(rows.max() + 1, -1)
    position[rows] = np.arange(len(rows))
    return [(position[train], position[test]) for train, test in pairs]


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
