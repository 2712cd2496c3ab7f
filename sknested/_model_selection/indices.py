"""A compact, hashable list of row positions."""

from typing import NamedTuple

import numpy as np


class PackedIndices(NamedTuple):
    """Row positions, in order. Equal lists compare and hash equal.

    A plan holds outer x inner of these, so ascending positions, the usual
    case, take one bit per row.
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


class Split(NamedTuple):
    """Training and test rows, as positions in the full data."""

    train: PackedIndices
    test: PackedIndices
