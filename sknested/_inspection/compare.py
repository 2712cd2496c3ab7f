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
from .._results.result import NestedCVResult
from .._scoring.metric_info import MetricInfo
from .._statistics.comparison import holm, paired_comparison
from .._statistics.intervals import StandardError, UndefinedError, corrected_error
from .._statistics.jackknife import jackknife_error
from .._utils.estimators import last_step
from .._utils.typing import Scorer
from .metrics import CLINICAL_METRICS
from .pooling import units_of
from .report import NestedReport
from .uncertainty import OuterScore, check_confidence, jackknife_of, outer_score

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
    searches: Mapping[Any, BaseEstimator | NestedReport],
    *,
    metric: str | Scorer | None = None,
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
        targets.

    metric : str or scorer, default=None
        An outer metric, or any other that the stored predictions can serve. By
        default that of ``nested_score_``.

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
    results = {name: _result_of(name, search) for name, search in searches.items()}
    scores = {name: outer_score(result, metric) for name, result in results.items()}
    _check_comparable(results, scores)
    pairs, rows = list(combinations(results, 2)), []
    # A report from cross_validate does not know the groups that the others have.
    units = units_of(max(results.values(), key=lambda r: r.groups is not None))

    @cache
    def left_out(name: Hashable) -> list[np.ndarray]:
        return jackknife_of(results[name], metric, scores[name], units)[2].left_out

    for first, second in pairs:
        ours, theirs = scores[first], scores[second]
        row = {"difference": ours.estimate - theirs.estimate}
        try:
            if ours.by_fold is None or theirs.by_fold is None:
                gaps = [a - b for a, b in zip(left_out(first), left_out(second))]
                factor = _variance_factor(results[first], ours.info)
                error = jackknife_error(gaps, factor)
            else:
                differences = ours.by_fold - theirs.by_fold
                row["difference"] = differences.mean()
                value = corrected_error(differences, results[first].layout.ratio)
                error = StandardError(value, len(differences) - 1)
            row |= paired_comparison(row["difference"], error, rope, confidence)
        except UndefinedError as reason:
            warn(
                f"The difference of {first!r} and {second!r} has no interval: {reason}."
            )
            # Identical scores are no evidence at all of a difference.
            row["pvalue"] = 1.0 if row["difference"] == 0 else np.nan
        rows.append(row)
    firsts, seconds = (np.fromiter(names, object) for names in zip(*pairs))
    columns = Comparison(first=firsts, second=seconds)
    columns.update({f: np.array([r.get(f, np.nan) for r in rows]) for f in _FIGURES})
    columns["pvalue_holm"] = holm(columns["pvalue"])
    columns.metric = scores[firsts[0]].name
    columns.rope, columns.confidence = rope, confidence
    return columns


def _variance_factor(result: NestedCVResult, info: MetricInfo) -> float:
    """Return the multiple of the jackknife's variance that a pooled difference gets.

    Pairing removes much of the variation between rows, but none between models. In
    simulations, doubling did not allow for the latter under leave-one-out, nor for
    rates that follow how many rows a model calls positive.
    """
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


def _check_comparable(
    results: dict[Hashable, NestedCVResult], scores: dict[Hashable, OuterScore]
) -> None:
    """Raise unless all searches have the same splits, targets, weights and metric."""
    (first, reference), *others = results.items()
    for name, result in others:
        if result.splits != reference.splits:
            raise ValueError(
                f"{first!r} and {name!r} have different outer splits, so their scores "
                "cannot be paired. Give both the same outer_cv, with a fixed "
                "random_state if it shuffles."
            )
        ours, theirs = scores[first].info, scores[name].info
        if not _same_targets(reference, result, ours):
            raise ValueError(
                f"{first!r} and {name!r} were fitted on different targets. Pass both "
                "the same y."
            )
        if not _same_values(reference.sample_weight, result.sample_weight):
            raise ValueError(
                f"The scores of {first!r} and {name!r} are weighted differently. Give "
                "the scorers of both the same sample_weight."
            )
        is_same_name = scores[first].name == scores[name].name
        if ours.label != theirs.label and not (
            is_same_name and scores[name].name in CLINICAL_METRICS
        ):
            raise ValueError(
                f"{first!r} reports {ours.label}, but {name!r} reports {theirs.label}. "
                "Pass metric= to compare them on one metric."
            )
        if _positive_rank(reference, ours) != _positive_rank(result, theirs):
            raise ValueError(
                f"{first!r} and {name!r} take different classes as the positive one. "
                "Pass metric= a scorer from make_scorer with pos_label."
            )
        if (scores[first].by_fold is None) != (scores[name].by_fold is None):
            raise ValueError(
                f"Of {first!r} and {name!r}, one scores the pooled predictions and one "
                "averages over folds. Give both the same pool."
            )
        if ours.origin != theirs.origin:
            warn(
                f"{first!r} and {name!r} are scored by different unnamed functions or "
                "score methods. Unless these compute the same metric, the comparison "
                "means nothing. Give both the same scoring."
            )


def _positive_rank(result: NestedCVResult, info: MetricInfo) -> int | None:
    """Return the index of the class that a metric is computed for, if there is one."""
    labels = [] if result.classes is None else result.classes.tolist()
    has_positive = info.evidence == "positives" and info.positive in labels
    return labels.index(info.positive) if has_positive and len(labels) == 2 else None


def _same_values(first: np.ndarray | None, second: np.ndarray | None) -> bool:
    if first is None or second is None:
        return first is second
    may_be_nan = first.dtype.kind == second.dtype.kind == "f"
    return np.array_equal(first.ravel(), second.ravel(), equal_nan=may_be_nan)


def _same_targets(
    first: NestedCVResult, second: NestedCVResult, info: MetricInfo
) -> bool:
    """Compare targets; some libraries need class labels recoded as numbers."""
    if not (first.has_labels and second.has_labels):
        return _same_values(first.y, second.y)
    labels = [np.asarray(result.y).ravel() for result in (first, second)]
    treats_classes_alike = info.label in _SYMMETRIC_METRICS or (
        info.kind == "share" and info.evidence != "positives"
    )
    if treats_classes_alike:
        return _same_values(*(encode(column)[1] for column in labels))
    # Other metrics may depend on the order of the labels, so it must be kept.
    return _same_values(*(np.unique(c, return_inverse=True)[1] for c in labels))
