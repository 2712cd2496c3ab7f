"""Any metric of the pooled held-out predictions, by subgroup and with intervals."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from .._exceptions import warn
from .._model_selection.labels import is_missing
from .._results.result import NestedCVResult
from .._results.same_data import check_index_order
from .._utils.indexing import count_rows
from .._utils.typing import Params, ScoringLike, VectorLike
from .labels import class_labels, positive_class, with_positive_class
from .metrics import Measure, find_measures, has_fixed_labels
from .pooling import pooled_estimate
from .predictions import check_threshold, check_weights, reads_labels, require_groups
from .uncertainty import Evidence, Score, check_confidence


class _Row(NamedTuple):
    """A row of the table. `gap` says what is missing from it, if anything."""

    metric: str
    subgroup: Hashable
    n: int
    estimate: float
    low: float
    high: float
    pos_label: Hashable | None
    gap: str


def evaluate(
    result: NestedCVResult,
    scoring: ScoringLike = None,
    by: VectorLike | str | None = None,
    unit: str = "row",
    threshold: float | None = None,
    confidence: float = 0.95,
    params: Params | None = None,
) -> dict[str, np.ndarray]:
    """Return the columns of `NestedReport.evaluate`: a row per metric and subgroup."""
    check_confidence(confidence)
    given = dict(params or {})
    result = with_positive_class(result, given.pop("pos_label", None))
    _check_columns(result, {"by": by} | given)
    if result.sample_weight is not None and given.get("sample_weight", ()) is None:
        # As in scikit-learn, None asks for no weights.
        given["sample_weight"] = np.ones(result.n_rows)
    params = {name: value for name, value in given.items() if value is not None}
    tables = []
    for variant, labels, codes in _subgroups(result, by):
        measures = find_measures(variant, scoring, params)
        if isinstance(by, str) and by == "class":
            _check_follow_class(measures, variant.pos_label)
        if threshold is not None:
            _check_threshold_has_effect(measures)
            check_threshold(variant, threshold)
        options = labels, codes, unit, threshold, confidence
        tables.append([list(_rows(measure, *options)) for measure in measures])
    rows = [row for of_metric in zip(*tables) for part in of_metric for row in part]
    _warn_of_gaps(rows, by is not None)
    return _as_columns(rows, by is not None)


def _check_columns(result: NestedCVResult, columns: Params) -> None:
    """Raise unless those of some arguments that are columns pair with the rows of X."""
    for name, value in columns.items():
        if count_rows(value) not in (None, result.n_rows):
            raise ValueError(
                f"{name} has {count_rows(value)} entries, but X had {result.n_rows} "
                "rows. Pass one entry for each row of X, held out or not. A metric's "
                "other settings belong in make_scorer."
            )
    check_weights(columns.get("sample_weight"))
    check_index_order(result, columns)


def _check_follow_class(measures: list[Measure], label: Hashable) -> None:
    for measure in measures:
        is_fixed = measure.info.labels or has_fixed_labels(measure.served())
        if measure.positive != label and (measure.positive is not None or is_fixed):
            raise ValueError(
                f"The scorer {measure.name} fixes the classes that it is for, so "
                "by='class' would repeat one score. Name a metric such as f1, or pass "
                "a function with the parameter pos_label, and leave that unset."
            )


def _check_threshold_has_effect(measures: list[Measure]) -> None:
    if not any(reads_labels(measure.served()) for measure in measures):
        raise ValueError(
            f"threshold has no effect, since none of {[m.name for m in measures]} "
            "reads predicted labels. Name one that does, such as sensitivity or f1."
        )


def _subgroups(
    result: NestedCVResult, by: VectorLike | str | None
) -> list[tuple[NestedCVResult, list[Hashable], np.ndarray | None]]:
    """Return each result that `by` asks to score, with the labels of its subgroups.

    The third item is each row's index among the labels, or None if all rows are scored.
    """
    if by is None:
        return [(result, [None], None)]
    if count_rows(by) is not None:
        return [(result, *_labels_and_codes(by))]
    if by == "groups":
        return [(result, *_labels_and_codes(require_groups(result, "by='groups'")))]
    if by == "class":
        labels = class_labels(result, "by='class'")
        return [(with_positive_class(result, label), [label], None) for label in labels]
    if by == "family" and result.families:
        return [(family, [label], None) for label, family in result.families.items()]
    raise ValueError(
        "by must be 'groups', 'class', 'family' (for the folds of a search with "
        f"families=), or have one value for each row of X, but is {by!r}. The report "
        "holds no column of X, so pass the column itself."
    )


def _labels_and_codes(by: VectorLike) -> tuple[list[Hashable], np.ndarray]:
    """Return the sorted values of a column, and for each row its value's index.

    Missing values form a last subgroup, labelled None.
    """
    column = np.fromiter(_as_list(by), object)
    column[is_missing(column)] = None
    values = column.tolist()
    labels = [value for value in dict.fromkeys(values) if value is not None]
    categories = getattr(getattr(by, "dtype", None), "categories", None)
    if categories is not None and hasattr(categories, "to_list"):
        ranks = {value: rank for rank, value in enumerate(categories.to_list())}
        labels.sort(key=ranks.__getitem__)
    else:
        with suppress(TypeError):  # values of mixed types stay in their order
            labels = sorted(labels)
    labels += [None] * (None in values)
    codes = {label: code for code, label in enumerate(labels)}
    return labels, np.array([codes[value] for value in values], dtype=np.intp)


def _as_list(column: VectorLike) -> list:
    """Return a column's values, without converting dates, or numbers among text."""
    if hasattr(column, "to_list"):
        return column.to_list()
    array = np.asarray(
        column, dtype=object if isinstance(column, list | tuple) else None
    )
    if array.size != len(array):
        raise ValueError(
            f"by must be one column, but has the shape {array.shape}. To cross several "
            "columns, join their values into one label per row."
        )
    return list(array.ravel()) if array.dtype.kind in "mM" else array.ravel().tolist()


def _rows(
    measure: Measure,
    labels: list[Hashable],
    codes: np.ndarray | None,
    unit: str,
    threshold: float | None,
    confidence: float,
) -> Iterator[_Row]:
    """Yield a measure's row for each subgroup, as `_subgroups` gives them."""
    positive = measure.positive
    if threshold is not None and positive is None and reads_labels(measure.served()):
        positive = positive_class(measure.source)
    evidence = Evidence(measure, unit, threshold, codes)
    rows = evidence.held.row
    own = np.zeros_like(rows) if codes is None else codes[rows]
    ends = np.cumsum(np.bincount(own, minlength=len(labels)))
    parts = np.split(np.argsort(own, kind="stable"), ends[:-1])
    counted = evidence.units.codes[rows] if unit == "group" else rows
    for label, part in zip(labels, parts):
        score, gap = Score(np.nan), "has no held-out rows"
        try:
            if len(part):
                score = evidence.score(part, confidence)
                gap = score.reason and f"has no interval, since {score.reason}"
        except ValueError as error:
            # This raises if the metric fails on all rows too, and not for want of rows.
            pooled_estimate(measure, evidence.held)
            gap = f"fails ({str(error.__cause__ or error).rstrip('.')})"
        n_units = len(np.unique(counted[part]))
        yield _Row(measure.name, label, n_units, *score[:3], positive, gap)


def _warn_of_gaps(rows: list[_Row], has_subgroups: bool) -> None:
    gaps: dict[str, list[Hashable]] = {}
    for row in rows:
        if row.gap:
            gaps.setdefault(f"{row.metric} {row.gap}.", []).append(row.subgroup)
    sentences = []
    for sentence, labels in gaps.items():
        listed = ", ".join(map(repr, labels[:5]))
        more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
        where = f"For the subgroup(s) {listed}{more}, " if has_subgroups else ""
        sentences.append(where + sentence)
    if sentences:
        warn(" ".join(sentences), UndefinedMetricWarning)


def _as_columns(rows: list[_Row], has_subgroups: bool) -> dict[str, np.ndarray]:
    dtypes = (object, object, int, float, float, float, object)
    columns: dict[str, np.ndarray] = {
        name: np.fromiter(values, dtype)
        for name, dtype, values in zip(_Row._fields, dtypes, zip(*rows))
    }
    if not has_subgroups:
        del columns["subgroup"]
    if all(row.pos_label is None for row in rows):
        del columns["pos_label"]
    return columns
