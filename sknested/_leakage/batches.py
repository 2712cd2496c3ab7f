"""Unusual batches that reveal whether ``transform`` uses statistics of its input."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._model_selection.labels import is_missing
from .._utils.fixes.estimators import num_samples
from .._utils.indexing import (
    as_matrix,
    columns_of,
    first_columns,
    is_frame,
    is_labelled,
    take_rows,
)
from .._utils.typing import MatrixLike

_N_ADJACENT = 6
# Among this many equal values, another lies over three standard deviations out.
_N_FILLER_COPIES = 11
_MIN_MEDIUM, _MAX_MEDIUM = 128, 1024
_MAX_LARGE = 4096
_MAX_ROWS_WITH_MISSING = 12
_MAX_RARE_ROWS = 3
# Wide rows are costly to transform, so fewer are taken.
_MAX_OUTLIER_VALUES = 1024
_ROWS_SEARCHED = 2000
_COLUMNS_SEARCHED = 200


class BatchComparison(NamedTuple):
    """A reference batch, and perturbed batches with the indices of the rows they keep.

    A kept row has the same index in both batches, and these have the same length, so
    seeded noise treats it alike in both.
    """

    reference: np.ndarray
    perturbed: list[tuple[np.ndarray, np.ndarray]]


def _comparison(
    reference: np.ndarray, size: int, changes: list[tuple[ArrayLike, ArrayLike]]
) -> BatchComparison:
    """Build a perturbed batch for each pair of rows to keep and rows to fill with."""
    perturbed = []
    for kept_rows, filler_rows in changes:
        kept = np.flatnonzero(np.isin(reference, kept_rows))
        batch = np.resize(filler_rows, size)
        batch[kept] = reference[kept]
        perturbed.append((batch, kept))
    return BatchComparison(np.resize(reference, size), perturbed)


class Batches:
    """The batches with which a step is probed, as indices of rows in `X`.

    A reference batch resembles the data. It holds the test rows, on which a leak is
    most likely to show, and then random rows. Of the unusual batches, one is a random
    sample. The others are a few test rows padded with copies of one filler row.

    Parameters
    ----------
    X : array-like
        A step's training input.

    Attributes
    ----------
    sample, small, medium, large : int
        Sizes of reference batches. The first holds every row of the unusual batches.
        The last two can exceed the data, whose rows are then repeated.
    """

    def __init__(self, X: MatrixLike) -> None:
        n_rows = num_samples(X)
        rng = np.random.default_rng(0)
        shuffled = rng.choice(n_rows, min(n_rows, _MAX_LARGE), replace=False)
        first, second = shuffled[0], shuffled[1 % n_rows]
        missing, ends, outliers, rare = _find_unusual_rows(X)
        # Rows of one group, which a statistic per group needs, tend to be adjacent.
        adjacent = (first + np.arange(_N_ADJACENT)) % n_rows
        chosen = [*missing, *ends, *outliers, *rare, second, *adjacent]
        test_rows = list(dict.fromkeys(chosen))
        self._rows = np.concatenate([test_rows, shuffled[~np.isin(shuffled, chosen)]])
        self.small = min(3 * len(test_rows), n_rows)
        # Fractions of the data, so that probing costs a fraction of fitting.
        self.medium = min(max(n_rows // 20, _MIN_MEDIUM), _MAX_MEDIUM)
        self.large = max(len(shuffled), self.medium)
        self.sample = max(len(test_rows), min(n_rows // 50, self.medium // 2))
        # Pairs of test rows and a filler row, whose copies move even a median or a
        # most frequent value.
        self._padded = [([*missing, second], row) for row in ends or adjacent[-1:]]
        self._padded += [(missing, row) for row in rare if missing]
        # Among copies of its own row, a missing value cannot be filled in.
        alone = dict.fromkeys([first, *ends[:1], *rare, *missing])
        self._padded += [([], row) for row in alone]

    def reference(self, size: int) -> np.ndarray:
        """Return up to `size` distinct rows, in the order of the data."""
        return np.sort(self._rows[:size], kind="stable")

    def unusual(self) -> Iterator[np.ndarray]:
        """Yield the unusual batches, those with the fewest copies of a row first."""
        yield self._rows[: self.sample]
        for test_rows, filler in reversed(self._padded):
            # Copies on both sides, for steps that look back and those that look ahead.
            n_after = _N_FILLER_COPIES - 1 if test_rows else 1
            yield np.array([filler, *test_rows] + [filler] * n_after)

    def comparison(self, size: int) -> BatchComparison:
        """Return a comparison with the unusual batches, each grown to `size` rows."""
        sample, filler = self._rows[: min(self.sample, size // 3)], self._padded[0][1]
        changes: list[tuple[ArrayLike, ArrayLike]] = [
            (sample, sample),
            (sample, filler),
        ]
        changes += [([*test_rows, row], row) for test_rows, row in self._padded]
        return _comparison(self.reference(size), size, changes)

    def comparison_without_copies(self, size: int) -> BatchComparison:
        """Return a comparison of up to `size` rows, where no batch has a row twice."""
        size = min(size, len(self._rows) // 2)
        kept, others = self._rows[: max(size // 3, 1)], self._rows[size : 2 * size]
        return _comparison(self.reference(size), size, [(kept, others)])


def _find_unusual_rows(X: MatrixLike) -> list[list[int]]:
    """Return the rows that imputing, clipping or merging categories would change.

    The four lists are those of `_rows_with_missing_values`, `_extreme_rows` (two) and
    `_rare_rows`. The last three come from an evenly spread sample of dense data.
    """
    try:
        missing = _rows_with_missing_values(X)
        if sparse.issparse(X):
            return [missing, [], [], []]
        n_rows = num_samples(X)
        searched = np.arange(0, n_rows, max(n_rows // _ROWS_SEARCHED, 1))
        columns = columns_of(take_rows(first_columns(X, _COLUMNS_SEARCHED), searched))
        numeric = [c for c in columns[:_COLUMNS_SEARCHED] if c.dtype.kind in "biuf"]
        extreme = _extreme_rows(numeric) if numeric else ([], [])
        rare = _rare_rows([c for c in columns if c.dtype.kind in "OU"])
    except (ValueError, TypeError, AttributeError):
        # Ordinary rows still show most statistics.
        return [[], [], [], []]
    return [missing, *(searched[rows].tolist() for rows in (*extreme, rare))]


def _missing_mask(X: Any) -> np.ndarray:
    """Return a table that is True where a value is missing or infinite."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return ~np.isfinite(as_matrix(X))
    if not is_labelled(X):
        return np.column_stack([_is_missing(column) for column in columns_of(X)])
    # pandas finds missing text many times faster.
    table = X if is_frame(X) else X.to_frame()
    mask = table.isna().to_numpy(copy=True)
    is_float = [dtype in (np.float32, np.float64) for dtype in table.dtypes]
    mask[:, is_float] |= np.isinf(table.loc[:, is_float].to_numpy(float))
    return mask


def _is_missing(column: np.ndarray) -> np.ndarray:
    return ~np.isfinite(column) if column.dtype.kind == "f" else is_missing(column)


def _rows_with_missing_values(X: MatrixLike) -> list[int]:
    """Return rows that between them lack a value in as many columns as possible."""
    if sparse.issparse(X):
        entries = sparse.csr_matrix(X)
        indices = np.flatnonzero(~np.isfinite(entries.data))[:_MAX_ROWS_WITH_MISSING]
        return (np.searchsorted(entries.indptr, indices, side="right") - 1).tolist()
    mask = _missing_mask(X)
    rows: list[int] = []
    uncovered = np.flatnonzero(mask.any(axis=0))
    while len(uncovered) and len(rows) < _MAX_ROWS_WITH_MISSING:
        # The middle one, as the first may have no earlier value to be filled from.
        indices = np.flatnonzero(mask[:, uncovered[0]])
        rows.append(int(indices[len(indices) // 2]))
        uncovered = uncovered[~mask[rows[-1], uncovered]]
    return rows


def _extreme_rows(columns: list[np.ndarray]) -> tuple[list[int], list[int]]:
    """Return the rows at the two ends of one column, and the outliers of several.

    The columns are those of numbers whose outliers lie farthest out.
    """
    table = np.array(columns, dtype=float).T
    is_absent = ~np.isfinite(table)
    if is_absent.any():
        table[is_absent] = 0
        means = table.sum(axis=0) / np.maximum((~is_absent).sum(axis=0), 1)
        table = np.where(is_absent, means, table)
    distances = np.abs(table - table.mean(axis=0))
    typical = np.maximum(distances.mean(axis=0), np.finfo(float).tiny)
    order = np.argsort(-distances.max(axis=0) / typical, kind="stable")
    farthest, several = table[:, order[0]], order[: _MAX_OUTLIER_VALUES // len(order)]
    ends = [int(farthest.argmax()), int(farthest.argmin())]
    return ends, distances[:, several].argmax(axis=0).tolist()


def _rare_rows(columns: list[np.ndarray]) -> list[int]:
    """Return a row with the rarest category of each of a few columns."""
    rows: list[int] = []
    for column in columns:
        labels = [value if isinstance(value, str) else None for value in column]
        counts = Counter(filter(None, labels))
        if 1 < len(counts) < counts.total():
            rows.append(labels.index(min(counts, key=counts.__getitem__)))
        if len(rows) == _MAX_RARE_ROWS:
            break
    return rows
