"""Recognising training rows later, from fingerprints and without keeping the rows.

Fingerprints are pickled with a fitted pipeline, so the hash must never change.
"""

import struct
import zlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import hypergeom

from .._utils.indexing import as_matrix, is_frame, is_labelled
from .._utils.typing import MatrixLike

MAX_FINGERPRINTS = 2**13
_FEW_COLUMNS = 8
_SIGNIFICANCE = 1e-4
_N_ROWS_TESTED_FOR_TIES = 200
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NUMBERS = (Real, Decimal, np.bool_)
# What reading raises on an object that is no table, such as a stream or a GPU tensor.
UNREADABLE = (TypeError, ValueError, LookupError, OverflowError, RuntimeError)


def _hash_numbers(numbers: np.ndarray) -> np.ndarray:
    # Adding zero makes -0.0 and 0.0 one value.
    return np.add(numbers, 0.0, dtype=np.float64).view(np.uint64)


def _hash_object(value: Hashable) -> int:
    if value is None or type(value).__name__ == "NAType":
        value = np.nan
    if isinstance(value, _NUMBERS):
        return int.from_bytes(struct.pack("<d", float(value) + 0.0), "little")
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        raw = value.tobytes()
    else:
        raw = str(value).encode("utf-8", "replace")
    return zlib.crc32(raw) + (len(raw) << 32)


def hash_values(column: np.ndarray) -> np.ndarray:
    """Return 64 bits for each value, which depend on no other value and no process."""
    if column.dtype.kind in "mM":
        return column.astype(np.int64).view(np.uint64)
    if column.dtype.kind in "biuf":
        return _hash_numbers(column)
    values = column.tolist()
    if all(issubclass(kind, _NUMBERS) for kind in set(map(type, values))):
        return _hash_numbers(column.astype(np.float64))
    try:
        # Categories repeat, so each is hashed once.
        known = {value: _hash_object(value) for value in set(values)}
    except TypeError:
        return np.fromiter(map(_hash_object, values), np.uint64, len(values))
    return np.fromiter(map(known.__getitem__, values), np.uint64, len(values))


def mix(bits: np.ndarray) -> np.ndarray:
    """Scramble an array of bits in place, and return it."""
    bits ^= bits >> np.uint64(32)
    bits *= _MULTIPLIER
    return bits


def _as_table(X: MatrixLike) -> np.ndarray:
    """Return a data frame or a 2-D array. A sparse row becomes a random projection."""
    if sparse.issparse(X):
        X = X.tocsr() @ (np.random.RandomState(0).random_sample(X.shape[1]) + 1)  # type: ignore[attr-defined]
    return X if is_frame(X) else as_matrix(X)  # type: ignore[return-value]


def by_position(table: Any) -> Any:
    """Return what takes the positions of a table's rows and columns as an index."""
    return table.iloc if is_labelled(table) else table


def columns_at(X: MatrixLike, places: Sequence[int] | None) -> list[np.ndarray]:
    """Return the columns at some positions, or all, as fingerprints read them."""
    table = _as_table(X)
    places = places or range(table.shape[1])
    return [np.asarray(by_position(table)[:, place]) for place in places]


def hash_columns(columns: list[np.ndarray]) -> np.ndarray:
    """Return one hash for each row of some columns."""
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        hashes ^= hash_values(column)
        mix(hashes)
    return mix(hashes)


def _has_no_ties(column: np.ndarray) -> bool:
    head = column[:_N_ROWS_TESTED_FOR_TIES]
    return len(head) >= 30 and len(set(hash_values(head).tolist())) == len(head)


def _choices_of_columns(n_columns: int) -> list[list[int]]:
    """Return a few columns, which usually tell rows apart at less cost, then all."""
    every = list(range(n_columns))
    if n_columns <= _FEW_COLUMNS:
        return [every]
    # Evenly spread, since a subject's rows often begin with the same fixed facts.
    return [[i * n_columns // _FEW_COLUMNS for i in range(_FEW_COLUMNS)], every]


@dataclass(frozen=True)
class TrainingFingerprints:
    """A bounded sample of row hashes, and how often rows repeat in it.

    Attributes
    ----------
    fingerprints : ndarray
        The smallest distinct hashes. Equal rows are all in this sample, or none is.

    n_rows, checksum : int
        The number of training rows, and the sum of their hashes.

    n_sampled, n_repeated : int
        How many rows have one of these hashes, and how many of them have a duplicate.

    is_continuous : bool
        Whether a column has no ties, so that rows are not equal by chance.

    places : sequence of int, or None
        The positions of the columns that were hashed. None stands for all.
    """

    fingerprints: np.ndarray
    n_rows: int
    checksum: int
    n_sampled: int
    n_repeated: int
    is_continuous: bool
    places: Sequence[int] | None = None

    @classmethod
    def of(cls, X: MatrixLike) -> "TrainingFingerprints | None":
        """Fingerprint some rows, or return None if they cannot be read."""
        try:
            table = _as_table(X)
            for indices in _choices_of_columns(table.shape[1]):
                columns = columns_at(table, indices)
                hashes = hash_columns(columns)
                distinct, counts = np.unique(hashes, return_counts=True)
                counts = counts[:MAX_FINGERPRINTS]
                n_repeated = int(counts[counts > 1].sum())
                if n_repeated <= 0.001 * counts.sum():
                    break
        except UNREADABLE:
            # X can be any object that the first step takes.
            return None
        return cls(
            fingerprints=distinct[:MAX_FINGERPRINTS].copy(),
            n_rows=len(hashes),
            checksum=int(hashes.sum()),
            n_sampled=int(counts.sum()),
            n_repeated=n_repeated,
            is_continuous=not sparse.issparse(X) and any(map(_has_no_ties, columns)),
            places=indices,
        )

    def hashes_of(self, X: MatrixLike) -> np.ndarray:
        """Return the hashes of some rows, to be compared with the fingerprints."""
        return hash_columns(columns_at(X, self.places))

    def fraction_in(self, X: MatrixLike, *, allow_all: bool) -> float:
        """Return the fraction of `X` that was seen, or 0 if duplicates explain it.

        With `allow_all`, it is also 0 if `X` holds exactly the rows that were seen.
        """
        try:
            hashes = self.hashes_of(X)
        except UNREADABLE:
            # The model reports what is wrong with such rows.
            return 0.0
        if len(hashes) == self.n_rows and int(hashes.sum()) == self.checksum:
            return 0.0 if allow_all else 1.0
        if self.n_sampled < self.n_rows:
            hashes = hashes[hashes <= self.fingerprints[-1]]
        hashes = np.unique(hashes)
        n_seen = int(np.isin(hashes, self.fingerprints, assume_unique=True).sum())
        if n_seen < 2:
            return 0.0
        # A new row equals a training row about as often as training rows equal each
        # other. Those come in pairs, so they are half as much evidence.
        n_reference, n_pairs = (self.n_sampled + 1) // 2, (self.n_repeated + 1) // 2
        chance = hypergeom.sf(
            n_seen - 1, n_reference + len(hashes), n_pairs + n_seen, len(hashes)
        )
        cannot_coincide = self.is_continuous and not self.n_repeated and n_seen > 2
        return (
            n_seen / len(hashes) if cannot_coincide or chance < _SIGNIFICANCE else 0.0
        )
