"""Turning any column into 64 bits per cell, the same for equal cells."""

import struct
import zlib
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

_NUMBERS = (Real, Decimal, np.bool_)


def _number_bits(numbers: np.ndarray) -> np.ndarray:
    # Adding zero makes -0.0 and 0.0 one value.
    return np.add(numbers, 0.0, dtype=np.float64).view(np.uint64)


def _object_bits(cell: Any) -> int:
    if cell is None or type(cell).__name__ == "NAType":
        cell = np.nan
    if isinstance(cell, _NUMBERS):
        return int.from_bytes(struct.pack("<d", float(cell) + 0.0), "little")
    if isinstance(cell, np.ndarray) and cell.dtype.kind in "biuf":
        raw = cell.tobytes()
    else:
        raw = str(cell).encode("utf-8", "replace")
    return zlib.crc32(raw) + (len(raw) << 32)


def cell_bits(column: np.ndarray) -> np.ndarray:
    """Return each cell's bits, which depend on no other cell and on no process."""
    if column.dtype.kind in "mM":
        return column.astype(np.int64).view(np.uint64)
    if column.dtype.kind in "biuf":
        return _number_bits(column)
    cells = column.tolist()
    if all(issubclass(kind, _NUMBERS) for kind in set(map(type, cells))):
        return _number_bits(column.astype(np.float64))
    try:
        # Categories repeat, so each is hashed once.
        known = {cell: _object_bits(cell) for cell in set(cells)}
    except TypeError:
        return np.fromiter(map(_object_bits, cells), np.uint64, len(cells))
    return np.fromiter(map(known.__getitem__, cells), np.uint64, len(cells))
