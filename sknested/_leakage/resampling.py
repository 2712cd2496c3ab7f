"""Finding rows that were copied or interpolated before ``fit``, from `X` and `y`.

Real data repeats rows and lines them up by chance, so each rule compares what it finds
with what chance gives in the same data. doc/benchmarks.md has their error rates.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from .._model_selection.indices import Split
from .._utils.indexing import as_matrix, first_columns, take_rows
from .._utils.typing import MatrixLike, VectorLike
from .row_values import as_table, fine_columns, hash_parts, hash_rows, take_numbers
from .training_rows import UNREADABLE, mix

# Fewer rows than this prove nothing, however large their share.
_MIN_ROWS = 5
# How many times as often as in another class a sign must occur.
_MIN_RATIO = 4
_N_PROBES = _N_NEIGHBOURS = 60
_MAX_SAMPLE = 20_000
_MAX_CLASSES = 30
# In radians. It allows for single precision, and is rarely met by chance.
_MAX_BEND = 3e-5
_DENOMINATORS = np.arange(2, 21)


class _Finding(NamedTuple):
    """What was found, and pairs of related rows that no split should separate."""

    fact: str
    pairs: np.ndarray


class _DistinctRows(NamedTuple):
    """The distinct rows, with the target as one of the columns.

    Attributes
    ----------
    first : ndarray of shape (n_distinct,)
        The position at which each first occurs, in ascending order.
    counts : ndarray of shape (n_distinct,)
        How often each occurs.
    copies : ndarray of shape (n_copies, 2)
        The position of every later occurrence, and that of the first.
    """

    first: np.ndarray
    counts: np.ndarray
    copies: np.ndarray


def find_resampling(
    X: MatrixLike,
    y: VectorLike | None,
    splits: Sequence[Split],
    rows: np.ndarray,
    *,
    has_classes: bool,
) -> Iterator[str]:
    """Yield a message if splits separate rows from their copies or their sources.

    Only `rows`, which are ascending positions in `X`, are examined.
    """
    try:
        table = as_table(X)
        y = as_table(np.zeros(table.shape[0]) if y is None else y)
        targets = mix(hash_rows(y))
        distinct = _distinct_rows(table, targets, rows)
    except UNREADABLE:
        # X and y can be any objects that the estimator takes.
        return
    classes = _classes(y, targets, distinct.first) if has_classes else {}
    for fact, pairs in chain(
        _copies_in_one_class(distinct, table, targets, classes),
        _copies_throughout(distinct, table, targets),
        _interpolated_rows(table, {n: distinct.first[i] for n, i in classes.items()}),
    ):
        if _are_separated(pairs, splits, table.shape[0]):
            yield (
                f"{fact} The outer splits put such rows on both sides, so the score "
                "is too good. If a sampler, a join or a bootstrap made them, pass the "
                "original rows. Put a sampler into a FoldSafePipeline, which resamples "
                "training rows only. If the rows are real, pass groups that keep them "
                'together, or on_leak="warn" to go on.'
            )
            return


def _distinct_rows(table: Any, targets: np.ndarray, rows: np.ndarray) -> _DistinctRows:
    """Compare some rows of a table, given a hash of each row's target."""
    # A few columns usually tell nearly all rows apart, at less cost.
    is_wide = table.shape[1] > 8 and not sparse.issparse(table)
    for columns in (first_columns(table, 8), table) if is_wide else (table,):
        hashes = (hash_rows(columns) + targets)[rows]
        if np.count_nonzero(np.diff(np.sort(hashes)) == 0) < _MIN_ROWS:
            return _DistinctRows(rows, np.ones_like(rows), np.empty((0, 2), dtype=int))
    _, first, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    sources = rows[first[kinds]]
    is_copy = sources != rows
    return _DistinctRows(
        rows[~is_copy],
        np.bincount(kinds)[kinds[~is_copy]],
        np.column_stack([rows[is_copy], sources[is_copy]]),
    )


def _classes(y: Any, targets: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return each class's indices into `rows` by its name, the largest first.

    The result is empty unless there are two classes to compare.
    """
    hashes = targets[rows]
    _, first, sizes = np.unique(hashes, return_index=True, return_counts=True)
    ranked = [idx for idx in np.lexsort((first, -sizes)) if sizes[idx] >= _MIN_ROWS]
    classes = {}
    for idx in ranked[:_MAX_CLASSES]:
        row = take_rows(y, rows[first[idx], None])
        (label,) = as_matrix(row.toarray() if sparse.issparse(y) else row).tolist()
        name = repr(label[0] if len(label) == 1 else label)
        classes[name] = np.flatnonzero(hashes == hashes[first[idx]])
    return classes if len(classes) > 1 else {}


def _copies_in_one_class(
    distinct: _DistinctRows,
    table: Any,
    targets: np.ndarray,
    classes: dict[str, np.ndarray],
) -> Iterator[_Finding]:
    """Yield each class whose rows repeat far more often than those of another."""
    for name, own in classes.items():
        # A sampler leaves alone the class that has the most distinct rows.
        other = next(other for other in classes if other != name)
        counts, other_counts = distinct.counts[own], distinct.counts[classes[other]]
        if not is_oversampled(counts, other_counts):
            continue
        rows = _sample(np.repeat(distinct.first[own], counts))
        if not repeats_by_chance(hash_parts(take_rows(table, rows))):
            is_own = targets[distinct.copies[:, 0]] == targets[distinct.first[own[0]]]
            yield _Finding(
                f"X appears to be oversampled: {np.mean(counts > 1):.0%} of the "
                f"{len(counts)} distinct rows of class {name} are repeated, against "
                f"{np.mean(other_counts > 1):.0%} in class {other}.",
                distinct.copies[is_own],
            )


def is_oversampled(counts: np.ndarray, other_counts: np.ndarray) -> bool:
    """Decide from how often each distinct row occurs, in a class and in another one."""
    if np.count_nonzero(counts > 1) < min(2 * _MIN_ROWS, len(counts)):
        return False
    # A much smaller class repeats less by chance, and so is no measure.
    if len(other_counts) < max(4 * _MIN_ROWS, len(counts) / 2):
        return False
    rate, other_rate = np.mean(counts > 1), np.mean(other_counts > 1)
    # Chance repeats common rows often and leaves many alone. A sampler draws evenly.
    if counts.mean() > 3 and rate < 2 / 3:
        return False
    # Light oversampling counts only where the other class hardly repeats at all.
    ratio = _MIN_RATIO if rate > 1 / 3 else _MIN_RATIO**2
    return bool(rate > max(0.15, ratio * other_rate))


def repeats_by_chance(parts: np.ndarray) -> bool:
    """Tell whether rows repeat about as often when each column is shuffled.

    `parts` has hashes of each row's columns.
    """
    shuffled = np.random.default_rng(0).permuted(parts, axis=0)
    n_distinct, n_by_chance = (len(np.unique(p.sum(axis=1))) for p in (parts, shuffled))
    # In fine data, shuffling turns each copy into a new row. The root allows for noise.
    scale = min(n_distinct, len(parts) - n_distinct)
    return n_by_chance - n_distinct < scale / 3 + 1.5 * scale**0.5


def _sample(rows: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)[:_MAX_SAMPLE]


def _copies_throughout(
    distinct: _DistinctRows, table: Any, targets: np.ndarray
) -> Iterator[_Finding]:
    """Yield a finding if many rows are copies, though the data is not coarse."""
    first, counts, copies = distinct
    # A few rows that stand for "unknown" or "none" may make up many copies.
    is_general = np.count_nonzero(counts > 1) >= max(4 * _MIN_ROWS, len(first) / 20)
    if len(copies) < counts.sum() / 5 or not is_general:
        return
    sample = _sample(first)
    parts = hash_parts(take_rows(table, sample))
    # A sample lacks most of the rows that its own rows are near to.
    near = has_near_row(parts, targets[sample]).mean() * len(first) / len(sample)
    if near < 0.1:
        yield _Finding(
            f"X appears to hold copied rows: {len(copies)} of its {counts.sum()} rows "
            f"repeat an earlier row, while {near:.0%} of the distinct rows nearly "
            "equal another.",
            copies,
        )


def has_near_row(parts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Tell for each distinct row whether another differs from it in just one place.

    `parts` and `targets` are hashes of each row's columns and of its target. A place is
    the target, a column, or a run of coarse columns, such as a one-hot encoded value.
    """
    n_rows, n_parts = parts.shape
    is_coarse = np.array([len(np.unique(part)) < n_rows / 4 for part in parts.T])
    width = -(-n_parts // 4)
    runs = [slice(start, start + width) for start in range(n_parts - width + 1)]
    places = [*parts.T, *(parts[:, r].sum(axis=1) for r in runs if is_coarse[r].all())]
    whole = parts.sum(axis=1) + targets
    is_near = np.zeros(n_rows, dtype=bool)
    for place in (targets, *places):
        rest = whole - place
        _, kinds, counts = np.unique(rest, return_inverse=True, return_counts=True)
        is_near |= counts[kinds] > 1
    return is_near


def _interpolated_rows(
    table: Any, classes: dict[str, np.ndarray]
) -> Iterator[_Finding]:
    """Yield each class whose rows lie between others far more often than another's.

    `classes` has the positions of each class's distinct rows.
    """

    def examine(name: str, places: list[int]) -> tuple[float, np.ndarray]:
        rows = classes[name]
        triples = rows[rows_on_segments(take_numbers(table, rows, places))]
        return len(triples) / min(len(rows), _N_PROBES), triples

    if sparse.issparse(table):
        return
    columns = {name: fine_columns(table, rows) for name, rows in classes.items()}
    found = {n: examine(n, places) for n, places in columns.items() if len(places) >= 2}
    for name, (rate, triples) in found.items():
        # In a plane, more rows line up by chance.
        min_rate = 0.1 if len(columns[name]) > 2 else 0.15
        if rate <= min_rate or len(triples) < _MIN_ROWS:
            continue
        other = min(classes, key=lambda n: found[n][0] if n in found else 0)
        # On the same columns, since one may be computed from the others.
        is_known = set(columns[other]) == set(columns[name])
        other_rate, _ = found[other] if is_known else examine(other, columns[name])
        if rate > _MIN_RATIO * other_rate:
            yield _Finding(
                "X appears to be oversampled by interpolation, as by SMOTE: "
                f"{rate:.0%} of the rows tried in class {name} lie exactly between two "
                f"others, against {other_rate:.0%} in class {other}.",
                np.vstack([triples[:, [0, 1]], triples[:, [0, 2]]]),
            )


def rows_on_segments(points: np.ndarray) -> np.ndarray:
    """Return the probe rows that lie between two neighbours, as (row, end, end).

    `points` are distinct rows, with the finest columns first. They are scaled in place.
    """
    n_rows, n_columns = points.shape
    sample = points[:: n_rows // 1000 + 1]
    points -= sample.mean(axis=0)
    points /= [np.abs(column).mean() or 1 for column in sample.T]
    rng = np.random.default_rng(0)
    probes = rng.choice(n_rows, min(n_rows, _N_PROBES), replace=False)
    # A coarser column may not have been interpolated, so the finest are tried alone.
    widths = sorted({min(n_columns, 3), n_columns})
    views = [np.ascontiguousarray(points[:, :width]) for width in widths]
    # Most data has no such row, which a third of the probes shows at less cost.
    if not any(len(_between(view, probes[: _N_PROBES // 3])) for view in views):
        return np.empty((0, 3), dtype=int)
    found = [_one_per_direction(view, _between(view, probes)) for view in views]
    return _one_per_probe(np.vstack(found))


def _one_per_probe(triples: np.ndarray) -> np.ndarray:
    return triples[np.unique(triples[:, 0], return_index=True)[1]]


def _one_per_direction(points: np.ndarray, triples: np.ndarray) -> np.ndarray:
    """Drop parallel segments, on which all rows lie if columns repeat one another."""
    triples = _one_per_probe(triples)
    spans = points[triples[:, 1]] - points[triples[:, 2]]
    spans /= np.linalg.norm(spans, axis=1, keepdims=True)
    is_parallel = np.abs(spans @ spans.T) > np.cos(100 * _MAX_BEND)
    return triples[~np.tril(is_parallel, -1).any(axis=1)]


def _between(points: np.ndarray, probes: np.ndarray) -> np.ndarray:
    """Return (probe, end, end) for all neighbours on opposite sides of a probe."""
    neighbours = np.tile(np.arange(min(len(points), _N_NEIGHBOURS)), (len(probes), 1))
    if len(points) > _N_NEIGHBOURS:
        search = NearestNeighbors(n_neighbors=_N_NEIGHBOURS, algorithm="brute")
        _, neighbours = search.fit(points).kneighbors(points[probes])
    offsets = points[neighbours] - points[probes, None]
    lengths = np.linalg.norm(offsets, axis=2, keepdims=True)
    # The probe itself, and a copy that differs by rounding, have no direction.
    directions = offsets / np.maximum(lengths, 1e-6)
    # Any rows that differ in just one column are in line.
    directions[(np.abs(directions) > 10 * _MAX_BEND).sum(axis=2) < 2] = 0
    cosines = directions @ directions.transpose(0, 2, 1)
    probe, one, other = np.nonzero(cosines < -np.cos(_MAX_BEND))
    position = lengths[probe, one] / (lengths[probe, one] + lengths[probe, other])
    # Rounded data lines up at fractions with a small denominator.
    multiples = position * _DENOMINATORS
    is_fraction = (np.abs(multiples - multiples.round()) < 10 * _MAX_BEND).any(axis=1)
    ends = neighbours[probe, one], neighbours[probe, other]
    return np.column_stack([probes[probe], *ends])[~is_fraction]


def _are_separated(pairs: np.ndarray, splits: Sequence[Split], n_rows: int) -> bool:
    """Tell whether a tested row often has the other row of its pair in training."""
    pairs = pairs[:: len(pairs) // _MAX_SAMPLE + 1]
    n_tested = n_separated = 0
    for split in splits:
        is_tested = split.test.mask(n_rows)[pairs]
        n_separated += np.sum(is_tested & split.train.mask(n_rows)[pairs[:, ::-1]])
        n_tested += np.sum(is_tested)
        if n_tested > _MAX_SAMPLE:
            break
    return n_separated > n_tested / 10
