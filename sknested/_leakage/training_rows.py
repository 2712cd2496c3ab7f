"""Recognising training rows later, from fingerprints and without keeping them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import hypergeom

from .fingerprints import Cells, Sieve, row_hashes, smallest_distinct

_FEW_COLUMNS = 8
_SIGNIFICANCE = 1e-4


def _choices_of_columns(width: int) -> list[Sequence[int]]:
    """Return a few columns, which usually tell rows apart at less cost, then all."""
    if width <= _FEW_COLUMNS:
        return [range(width)]
    # From all over the row, as records often begin with facts that never change.
    return [[i * width // _FEW_COLUMNS for i in range(_FEW_COLUMNS)], range(width)]


@dataclass(frozen=True)
class TrainingFingerprints:
    """A bounded sample of row fingerprints, and how often rows repeat among them."""

    fingerprints: np.ndarray
    n_rows: int
    checksum: int
    n_sampled: int
    n_repeated: int
    is_continuous: bool
    # With a sieve, all of the above is about the rows that pass it.
    sieve: Sieve | None = None
    # Positions of the columns that were hashed; None stands for all.
    places: Sequence[int] | None = None

    @classmethod
    def of(cls, X: Any) -> "TrainingFingerprints | None":
        """Fingerprint some rows, or return None if they cannot be read."""
        try:
            cells = Cells(X)
            sieve = Sieve.of(cells)
            for places in _choices_of_columns(cells.n_columns):
                hashes, is_continuous = row_hashes(cells, places, sieve)
                kept, counts = smallest_distinct(hashes)
                n_repeated = int(counts[counts > 1].sum())
                if n_repeated <= 0.001 * counts.sum():
                    break
        except Exception:
            return None
        return cls(
            fingerprints=kept,
            n_rows=len(hashes),
            checksum=int(hashes.sum()),
            n_sampled=int(counts.sum()),
            n_repeated=n_repeated,
            is_continuous=is_continuous,
            sieve=sieve,
            places=places,
        )

    def share_in(self, X: Any, *, allow_all: bool) -> float:
        """Return the share of `X` that was seen, or 0 if duplicates explain it.

        With `allow_all`, exactly the rows that were seen count as 0 too.
        """
        try:
            hashes = row_hashes(Cells(X), self.places, self.sieve)[0]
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
