"""Splits as compact, hashable lists of row positions."""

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


class Split(NamedTuple):
    """Training and test rows, as positions in the full data."""

    train: PackedIndices
    test: PackedIndices

    def restricted_to(self, is_kept: np.ndarray) -> "Split":
        """Return the split of only those rows that a mask over the full data keeps."""
        sides = (side.positions() for side in self)
        return Split(*(PackedIndices.of(rows[is_kept[rows]]) for rows in sides))

    @property
    def has_both_sides(self) -> bool:
        """Whether there are training rows and test rows."""
        return bool(self.train.size and self.test.size)


def restrict_splits(splits: list[Split], within: Split, n_rows: int) -> list[Split]:
    """Keep only the training rows of `within`, and drop splits that lose a side."""
    is_kept = within.train.mask(n_rows)
    restricted = (split.restricted_to(is_kept) for split in splits)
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
