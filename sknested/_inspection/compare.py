"""Comparing nested searches that share their outer splits."""

from collections.abc import Hashable, Mapping
from functools import cache
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._exceptions import warn
from .._model_selection.labels import encode
from .._results.data import same_values
from .._results.result import NestedCVResult
from .._statistics.intervals import (
    UndefinedError,
    error_of_difference,
    holm,
    paired_comparison,
)
from .._utils.estimators import last_step
from .._utils.typing import Scorer
from .metrics import CLINICAL_METRICS, Measure, find_measure, is_better_when_lower
from .pooling import PooledScore, leave_blocks_out, ranked_responses, units_of
from .predictions import responses_for
from .report import NestedReport
from .uncertainty import check_confidence, error_over_folds, outer_score

_SYMMETRIC_METRICS = ("matthews_corrcoef", "brier_score", "log_loss")
_FIGURES = (
    "difference",
    "low",
    "high",
    "pvalue",
    "pvalue_holm",
    "prob_first",
    "prob_rope",
    "prob_second",
)


class Comparison(dict):
    """Columns with one row per pair, which remember their settings for the plot."""

    metric = "score"
    greater_is_better = True
    rope = 0.0
    confidence = 0.95


def compare(
    searches: Mapping[Any, BaseEstimator | NestedReport],
    *,
    metric: str | Scorer | None = None,
    unit: str = "row",
    rope: float = 0.0,
    confidence: float = 0.95,
) -> dict[str, np.ndarray]:
    """Compare every pair of nested searches on their shared outer splits.

    Means over folds get the corrected t test of Nadeau and Bengio, and pooled
    scores a t test on a multiple of the jackknife variance of their difference. The
    probabilities are the posterior of Benavoli et al.

    Parameters
    ----------
    searches : dict
        Two or more fitted `NestedSearchCV` or `NestedReport` objects, by name, such
        as those of ``family_reports()``. They must have the same outer splits and
        targets, or be reports on the same new rows.

    metric : str or scorer, default=None
        An outer metric, or any other that the stored predictions can serve. By
        default that of ``nested_score_``.

    unit : {"row", "group"}, default="row"
        With ``"group"``, the mean of each group's predictions is scored, as in
        `NestedReport.evaluate`. These scores are always pooled.

    rope : float, default=0.0
        Differences within plus or minus this count as practically none.

    confidence : float, default=0.95
        The level of the intervals.

    Returns
    -------
    columns : dict of ndarray
        One row per pair: ``first``, ``second``, ``difference`` (first minus
        second), its limits ``low`` and ``high``, ``pvalue``, ``pvalue_holm``
        (adjusted for the number of pairs), and the probabilities that the first
        is better (``prob_first``), neither (``prob_rope``) or the second
        (``prob_second``). If the metric depends on the positive class, ``pos_label``
        names it.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sknested import NestedSearchCV, compare
    >>> X, y = load_wine(return_X_y=True)
    >>> tree = DecisionTreeClassifier(random_state=0)
    >>> tree = NestedSearchCV(tree, {"max_depth": [2, 4]})
    >>> knn = NestedSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 5]})
    >>> result = compare({"tree": tree.fit(X, y), "knn": knn.fit(X, y)})
    >>> bool(result["prob_first"][0] > 0.9)
    True
    """
    check_confidence(confidence)
    if not (isinstance(rope, Real) and rope >= 0):
        raise ValueError(f"rope must be a number of at least 0, but is {rope!r}.")
    if not isinstance(searches, Mapping) or len(searches) < 2:
        raise ValueError(
            "compare needs a dict of two or more fitted searches, by name."
        )
    measures = {
        name: find_measure(_result_of(name, search), metric)
        for name, search in searches.items()
    }
    pairs = list(combinations(measures, 2))
    for first, second in pairs:
        if mismatch := _mismatch(measures[first], measures[second], unit):
            raise ValueError(f"{first!r} and {second!r} {mismatch}")
    rows = _test_pairs(measures, unit, rope, confidence)
    firsts, seconds = (np.fromiter(names, object) for names in zip(*pairs))
    columns = Comparison(first=firsts, second=seconds)
    columns.update({f: np.array([r.get(f, np.nan) for r in rows]) for f in _FIGURES})
    columns["pvalue_holm"] = holm(columns["pvalue"])
    measure = measures[firsts[0]]
    if measure.positive is not None:
        columns["pos_label"] = np.full(len(pairs), measure.positive, dtype=object)
    if is_better_when_lower(measure.info):
        columns.greater_is_better = False
        above, below = columns["prob_first"], columns["prob_second"]
        columns.update(prob_first=below, prob_second=above)
    columns.metric, columns.rope, columns.confidence = measure.name, rope, confidence
    return columns


def _test_pairs(
    measures: dict[Hashable, Measure], unit: str, rope: float, confidence: float
) -> list[dict[str, float]]:
    """Return the figures that exist for each pair of measures."""
    # A report from cross_validate does not know the groups that the others have.
    results = (measure.source for measure in measures.values())
    units = units_of(max(results, key=lambda result: result.groups is not None))

    @cache
    def jackknife(name: Hashable) -> PooledScore:
        measure = measures[name]
        held = ranked_responses(measure, responses_for(measure, unit))
        return leave_blocks_out(measure, held, units)

    by_fold = {
        name: outer_score(measure).by_fold if unit == "row" else None
        for name, measure in measures.items()
    }
    rows = []
    for first, second in combinations(measures, 2):
        ours, theirs, measure = by_fold[first], by_fold[second], measures[first]
        if (ours is None) != (theirs is None):
            raise ValueError(
                f"Of {first!r} and {second!r}, one scores the pooled predictions and "
                "one averages over folds. Give both the same pool."
            )
        row: dict[str, float] = {}
        try:
            if ours is None or theirs is None:
                one, other = jackknife(first), jackknife(second)
                row["difference"] = one.estimate - other.estimate
                gaps = [a - b for a, b in zip(one.left_out, other.left_out)]
                error = error_of_difference(gaps, _variance_factor(measure))
            else:
                row["difference"] = (ours - theirs).mean()
                error = error_over_folds(measure.result, ours - theirs)
            row |= paired_comparison(row["difference"], error, rope, confidence)
        except UndefinedError as reason:
            warn(
                f"The difference of {first!r} and {second!r} has no interval: {reason}."
            )
            # Identical scores are no evidence at all of a difference.
            row["pvalue"] = 1.0 if row["difference"] == 0 else np.nan
        rows.append(row)
    return rows


def _variance_factor(measure: Measure) -> float:
    """Return the multiple of the jackknife's variance that a pooled difference gets.

    Pairing removes much of the variation between rows, but none between models. In
    simulations, doubling did not allow for the latter under leave-one-out, nor for
    rates that follow how many rows a model calls positive.
    """
    result, info = measure.source, measure.info
    if result.is_external:
        return 1.0
    if info.evidence == "positives" and "average_precision" not in info.label:
        return 4.0
    return 3.0 if all(split.test.size == 1 for split in result.splits) else 2.0


def _result_of(name: Hashable, search: BaseEstimator | NestedReport) -> NestedCVResult:
    search = last_step(search)
    report = search.report() if hasattr(search, "report") else search
    if not isinstance(report, NestedReport):
        raise TypeError(
            f"{name!r} is a {type(search).__name__}, which has no outer scores. Pass a "
            "fitted NestedSearchCV, or a NestedReport."
        )
    return report._record


def _mismatch(ours: Measure, theirs: Measure, unit: str) -> str | None:
    """Return what keeps two measures from being paired, and the remedy, if anything."""
    first, second = ours.source, theirs.source
    if first.splits != second.splits:
        return (
            "have different outer splits, or do not score the same rows. Give both the "
            "same outer_cv, with a fixed random_state if it shuffles. A report on new "
            "rows can be paired only with another on the same rows."
        )
    is_clinical = ours.name == theirs.name and ours.name in CLINICAL_METRICS
    if ours.info.label != theirs.info.label and not is_clinical:
        return (
            f"report different metrics, {ours.info.label} and {theirs.info.label}. "
            "Pass metric= to compare them on one."
        )
    if ours.info.origin != theirs.info.origin:
        return (
            "are scored by different unnamed functions or score methods. Pass metric= "
            "to compare them on one metric."
        )
    if not same_values(_targets(ours), _targets(theirs)):
        return (
            "have different targets, or take different classes as the positive one. "
            "Give both the same y and pos_label."
        )
    if unit == "group" and not same_values(first.group_codes, second.group_codes):
        return (
            "group the rows differently. Give both the same groups, or use unit='row'."
        )
    if not same_values(first.sample_weight, second.sample_weight):
        return "are weighted differently. Give their scorers the same sample_weight."
    return None


def _targets(measure: Measure) -> np.ndarray | None:
    """Return what a measure sees of `y`; some libraries need classes as numbers."""
    result = measure.source
    if not result.has_labels:
        return result.y
    labels, info = np.asarray(result.y).ravel(), measure.info
    if measure.positive is not None:
        return labels == measure.positive
    if info.label.removeprefix("neg_") in _SYMMETRIC_METRICS or info.kind == "share":
        return encode(labels)[1]
    # Other metrics may depend on the order of the labels, so it must be kept.
    return np.unique(labels, return_inverse=True)[1]
