"""Recognising training rows later, from fingerprints and without keeping them."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import hypergeom

from .._containers import columns_of, is_frame
from .._sklearn import safe_indexing

_MOST_FINGERPRINTS = 2**15
_FIRST_COLUMNS = 8
_ROWS_IN_CACHE = 4096
_SIGNIFICANCE = 1e-4
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _mix(bits: np.ndarray) -> np.ndarray:
    bits ^= bits >> np.uint64(32)
    bits *= _MIXER
    return bits


def _bits(column: np.ndarray) -> np.ndarray:
    """Return 64 bits per value that are the same in every process."""
    if column.dtype.kind in "mM":
        return column.astype(np.int64).view(np.uint64)
    if column.dtype.kind not in "biuf":
        try:
            column = column.astype(np.float64)
        except (ValueError, TypeError):
            texts = (str(value).encode("utf-8", "replace") for value in column)
            return np.fromiter(
                (zlib.crc32(text) + (len(text) << 32) for text in texts), np.uint64
            )
    # Adding zero makes -0.0 and 0.0 one value.
    return np.add(column, 0.0, dtype=np.float64).view(np.uint64)


def _fingerprints(X: Any, n_columns: int | None) -> tuple[np.ndarray, bool]:
    """Hash each row's first columns. Also tell if one column alone is unique."""
    if sparse.issparse(X):
        projection = np.random.RandomState(0).random_sample(X.shape[1]) + 1
        return _mix(_mix(_bits(X.tocsr() @ projection))), False
    if n_columns and len(getattr(X, "shape", ())) == 2 and X.shape[1] > n_columns:
        first = slice(0, n_columns)
        X = safe_indexing(X, first, axis=1) if is_frame(X) else X[:, first]
    columns = columns_of(X)[:n_columns]
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    is_numeric = all(column.dtype.kind in "biuf" for column in columns)
    # Texts may read as numbers in one block and not in the next.
    step = _ROWS_IN_CACHE if is_numeric else len(hashes)
    for start in range(0, len(hashes), step):
        block = hashes[start : start + step]
        for column in columns:
            block ^= _bits(column[start : start + step])
            _mix(block)
    heads = (_bits(column[:200]) for column in columns)
    return _mix(hashes), any(len(np.unique(h)) == len(h) >= 30 for h in heads)


def _distinct(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the smallest distinct hashes, a fair sample of all, with counts."""
    if len(hashes) > _MOST_FINGERPRINTS:
        limit = np.partition(hashes, _MOST_FINGERPRINTS)[_MOST_FINGERPRINTS]
        hashes = hashes[hashes <= limit]
    return np.unique(hashes, return_counts=True)


@dataclass(frozen=True)
class SeenRows:
    """A bounded sample of row fingerprints, and how often rows repeat among them."""

    fingerprints: np.ndarray
    n_columns: int | None
    n_rows: int
    checksum: int
    n_sampled: int
    n_repeated: int
    is_continuous: bool

    @classmethod
    def of(cls, X: Any) -> "SeenRows | None":
        """Fingerprint some rows, or return None if they cannot be read."""
        try:
            # A few columns usually tell rows apart, at a fraction of the cost.
            for n_columns in (_FIRST_COLUMNS, None):
                hashes, is_continuous = _fingerprints(X, n_columns)
                kept, counts = _distinct(hashes)
                n_repeated = int(counts[counts > 1].sum())
                if n_repeated <= 0.001 * counts.sum() or sparse.issparse(X):
                    break
                row_shape = np.shape(X[:1] if isinstance(X, list) else X)[1:]
                if row_shape <= (_FIRST_COLUMNS,):
                    break
        except Exception:
            return None
        checksum, n_sampled = int(hashes.sum()), int(counts.sum())
        return cls(
            kept, n_columns, len(hashes), checksum, n_sampled, n_repeated, is_continuous
        )

    def share_in(self, X: Any, *, allow_all: bool) -> float:
        """Return the share of `X` that was seen, or 0 if duplicates explain it.

        With `allow_all`, exactly the rows that were seen count as 0 too.
        """
        try:
            hashes = _fingerprints(X, self.n_columns)[0]
        except Exception:
            return 0.0
        if len(hashes) == self.n_rows and int(hashes.sum()) == self.checksum:
            return 0.0 if allow_all else 1.0
        if self.n_sampled < self.n_rows:
            hashes = hashes[hashes <= self.fingerprints[-1]]
        hashes = np.unique(hashes)
        n_seen = int(np.isin(hashes, self.fingerprints, assume_unique=True).sum())
        if n_seen < 2:
            return 0.0
        # A new row is a known one about as often as a training row has a twin.
        # Twins come in pairs, so they are half as much evidence.
        n_reference, n_twins = (self.n_sampled + 1) // 2, (self.n_repeated + 1) // 2
        chance = hypergeom.sf(
            n_seen - 1, n_reference + len(hashes), n_twins + n_seen, len(hashes)
        )
        cannot_coincide = self.is_continuous and not self.n_repeated and n_seen > 2
        return (
            n_seen / len(hashes) if cannot_coincide or chance < _SIGNIFICANCE else 0.0
        )
