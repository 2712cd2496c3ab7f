"""Choosing the few rows on which a statistic of the batch would show."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._containers import columns_of, is_frame, take
from .._sklearn import num_samples

_MOST_GAP_ROWS = 12
_ROWS_SEARCHED_FOR_OUTLIERS = 2000
_COLUMNS_SEARCHED_FOR_OUTLIERS = 200
_SMALL_BATCH = 8


class Probe(NamedTuple):
    """Batches of rows that are equal in length and at the anchors' `places`.

    So a step that adds seeded noise by position treats the anchors alike in all.
    """

    places: slice
    batches: list[np.ndarray]


def _is_gap(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind in "fmM":
        return ~np.isfinite(column)
    if column.dtype.kind == "O":
        return np.array(
            [v is None or (isinstance(v, float) and v != v) for v in column]
        )
    return np.zeros(len(column), dtype=bool)


def _gaps(X: Any) -> np.ndarray:
    """Return a table that is True where a value is missing."""
    if hasattr(X, "isna"):
        return X.isna().to_numpy().reshape(len(X), -1)
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return ~np.isfinite(X).reshape(len(X), -1)
    return np.column_stack([_is_gap(column) for column in columns_of(X)])


def _gap_rows(X: Any) -> list[int]:
    """Return rows that between them have a gap in as many columns as can be."""
    if sparse.issparse(X):
        entries = X.tocsr()
        places = np.flatnonzero(~np.isfinite(entries.data))[:_MOST_GAP_ROWS]
        return (np.searchsorted(entries.indptr, places, side="right") - 1).tolist()
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        # One gap spoils the sum of squares, which is far cheaper than a table.
        values = X.ravel(order="K")
        if X.dtype.kind != "f" or np.isfinite(values @ values):
            return []
    gaps = _gaps(X)
    rows: list[int] = []
    uncovered = np.flatnonzero(gaps.any(axis=0)) if gaps.any() else np.empty(0, int)
    while len(uncovered) and len(rows) < _MOST_GAP_ROWS:
        rows.append(int(gaps[:, uncovered[0]].argmax()))
        uncovered = uncovered[~gaps[rows[-1], uncovered]]
    return rows


def _extreme_rows(X: Any, n_rows: int) -> list[int]:
    """Return rows with the most outlying values, which clipping would change."""
    if sparse.issparse(X):
        return []
    searched = np.arange(0, n_rows, max(n_rows // _ROWS_SEARCHED_FOR_OUTLIERS, 1))
    if type(X) is np.ndarray and X.ndim == 2:
        X = X[:, :_COLUMNS_SEARCHED_FOR_OUTLIERS]
    table = take(X, searched)
    if is_frame(table) or not isinstance(table, np.ndarray):
        numeric = [c for c in columns_of(table) if c.dtype.kind in "iuf"]
        table = np.column_stack(numeric) if numeric else np.empty(0)
    if table.dtype.kind not in "iuf" or not table.size:
        return []
    table = table.reshape(len(searched), -1)[:, :_COLUMNS_SEARCHED_FOR_OUTLIERS]
    table = table.astype(float)
    is_known = np.isfinite(table)
    table[~is_known] = 0
    table -= table.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
    table[~is_known] = 0
    table /= np.maximum(np.abs(table).mean(axis=0), np.finfo(float).tiny)
    columns = np.argsort(-np.abs(table).max(axis=0))[:2]
    ends = np.concatenate([table[:, columns].argmax(0), table[:, columns].argmin(0)])
    return searched[ends].tolist()


def probe_batches(X: Any) -> list[Probe]:
    """Return a few probes, each a set of batches that share only their anchors."""
    n_rows = num_samples(X)
    # A generator of its own, so that no stream of the user's is touched.
    shuffled = np.random.default_rng(0).choice(n_rows, min(n_rows, 128), replace=False)
    extremes = _extreme_rows(X, n_rows)
    anchors = list(dict.fromkeys([*_gap_rows(X), *extremes, *shuffled[:2].tolist()]))
    others = shuffled[~np.isin(shuffled, anchors)]
    others = others if len(others) > 1 else shuffled
    size = 3 * len(anchors)
    # Many copies of one row move even a median or a most frequent value.
    repeated = extremes[:: max(len(extremes) // 2, 1)] or others[[0, -1]]
    companies = [np.resize(others, size), np.resize(others[::-1], size)]
    companies += [np.full(size, row) for row in repeated]
    probes = [Probe(slice(1, None, 3), companies)]
    for company in companies:
        company[probes[0].places] = anchors
    # Those anchors may hold the maximum themselves. An ordinary row, once among
    # others and once among its own copies, does not.
    mixes = np.resize(others, (2, _SMALL_BATCH))
    mixes[:, -1] = anchors[0]
    # Rows of one group, which a statistic per group needs, tend to be adjacent.
    for mixed in (*mixes, np.arange(_SMALL_BATCH) % n_rows):
        probes.append(Probe(slice(2, 3), [mixed, np.full(len(mixed), mixed[2])]))
    return probes
