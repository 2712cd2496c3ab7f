"""Comparing nested searches that share their outer splits."""

from collections.abc import Mapping
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from .._exceptions import warn
from .._model_selection.split_checks import encode
from .._results.result import NestedCVResult
from .._scoring.metric_info import MetricInfo
from .._statistics.comparison import holm, paired_comparison
from .._statistics.intervals import UndefinedError
from .._utils.estimators import last_step
from .report import NestedReport
from .uncertainty import check_confidence

_SYMMETRIC_METRICS = ("matthews_corrcoef", "neg_brier_score", "neg_log_loss")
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
    rope = 0.0
    confidence = 0.95


def compare(
    searches: Mapping[Any, Any],
    *,
    metric: str | None = None,
    rope: float = 0.0,
    confidence: float = 0.95,
) -> dict[str, np.ndarray]:
    """Compare every pair of nested searches, fold by fold.

    The test is the corrected t test of Nadeau and Bengio, and the probabilities
    are the posterior of Benavoli et al.

    Parameters
    ----------
    searches : dict
        Two or more fitted `NestedSearchCV` or `NestedReport` objects, by name.
        They must have the same outer splits and targets.

    metric : str, default=None
        An outer metric of all of them; by default that of ``nested_score_``.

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
        (``prob_second``).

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
    records = {name: _record_of(name, search) for name, search in searches.items()}
    keys = {name: record.key_of(metric) for name, record in records.items()}
    _check_comparable(records, keys)
    pairs, rows = list(combinations(records, 2)), []
    for first, second in pairs:
        differences = (
            records[first].scores[keys[first]] - records[second].scores[keys[second]]
        )
        row = {"difference": differences.mean()}
        try:
            row |= paired_comparison(
                differences, records[first].layout.ratio, rope, confidence
            )
        except UndefinedError as reason:
            warn(
                f"The difference of {first!r} and {second!r} has no interval: {reason}."
            )
            # Identical scores are no evidence at all of a difference.
            row["pvalue"] = np.nan if differences.any() else 1.0
        rows.append(row)
    firsts, seconds = (np.fromiter(names, object) for names in zip(*pairs))
    result = Comparison(first=firsts, second=seconds)
    result.update({f: np.array([row.get(f, np.nan) for row in rows]) for f in _FIGURES})
    result["pvalue_holm"] = holm(result["pvalue"])
    result.metric = records[firsts[0]].label(keys[firsts[0]])
    result.rope, result.confidence = rope, confidence
    return result


def _record_of(name: Any, search: Any) -> NestedCVResult:
    search = last_step(search)
    report = search.report() if hasattr(search, "report") else search
    if not isinstance(report, NestedReport):
        raise TypeError(
            f"{name!r} is a {type(search).__name__}, which has no outer scores. Pass a "
            "fitted NestedSearchCV, or a NestedReport."
        )
    return report._record


def _check_comparable(records: dict[Any, NestedCVResult], keys: dict[Any, str]) -> None:
    (first, reference), *others = records.items()
    for name, record in others:
        if record.splits != reference.splits:
            raise ValueError(
                f"{first!r} and {name!r} have different outer splits, so their scores "
                "cannot be paired. Give both the same outer_cv, with a fixed "
                "random_state if it shuffles."
            )
        ours, theirs = reference.metrics[keys[first]], record.metrics[keys[name]]
        if not _same_targets(reference, record, ours):
            raise ValueError(
                f"{first!r} and {name!r} were fitted on different targets. Pass both "
                "the same y."
            )
        if not _same_values(reference.sample_weight, record.sample_weight):
            raise ValueError(
                f"The scores of {first!r} and {name!r} are weighted differently. Give "
                "the scorers of both the same sample_weight."
            )
        if ours.label != theirs.label:
            raise ValueError(
                f"{first!r} reports {ours.label}, but {name!r} reports {theirs.label}. "
                "Pass metric= to name one that both have, or give both the same "
                "scoring."
            )
        if ours.origin != theirs.origin:
            warn(
                f"{first!r} and {name!r} are scored by different unnamed functions or "
                "score methods. Unless these compute the same metric, the comparison "
                "means nothing. Give both the same scoring."
            )


def _same_values(first: Any, second: Any) -> bool:
    if first is None or second is None:
        return first is second
    may_be_nan = first.dtype.kind == second.dtype.kind == "f"
    return np.array_equal(first.ravel(), second.ravel(), equal_nan=may_be_nan)


def _same_targets(
    first: NestedCVResult, second: NestedCVResult, scale: MetricInfo
) -> bool:
    """Compare targets; some libraries need class labels recoded as numbers."""
    if not (first.has_labels and second.has_labels):
        return _same_values(first.y, second.y)
    labels = [np.asarray(record.y).ravel() for record in (first, second)]
    treats_classes_alike = scale.label in _SYMMETRIC_METRICS or (
        scale.kind == "share" and scale.evidence != "positives"
    )
    if treats_classes_alike:
        return _same_values(*(encode(column)[1] for column in labels))
    # Other metrics may depend on the order of the labels, so it must be kept.
    return _same_values(*(np.unique(c, return_inverse=True)[1] for c in labels))
