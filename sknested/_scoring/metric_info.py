"""What is known of a metric's values: its name, its range and its kind."""

import math
import zlib
from collections.abc import Callable, Hashable
from typing import NamedTuple

from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from .._utils.estimators import kinds_of_candidate, last_step
from .._utils.fixes.scoring import ScorerParts, scorer_parts
from .._utils.introspection import is_from_sklearn
from .._utils.typing import Params
from .scorers import NamedScorer, built_in_scorer


class MetricInfo(NamedTuple):
    """`low` and `high` bound the metric before it is multiplied by `sign`.

    `kind` is "share" for values in [0, 1], "loss" for positive losses, or
    "other". `evidence` says which rows a share rests on: "rows" for all alike,
    "classes" where each class counts equally, "positives" for the class
    `positive` alone. `origin` tells metrics apart that have no name.
    """

    label: str
    kind: str = "other"
    sign: int = 1
    low: float = -math.inf
    high: float = math.inf
    evidence: str = "rows"
    positive: Hashable = 1
    origin: str = ""


_SHARES = {
    "accuracy_score": "rows",
    "average_precision_score": "positives",
    "balanced_accuracy_score": "classes",
    "completeness_score": "rows",
    "f1_score": "positives",
    "fbeta_score": "positives",
    "fowlkes_mallows_score": "rows",
    "hamming_loss": "rows",
    "homogeneity_score": "rows",
    "jaccard_score": "positives",
    "ndcg_score": "rows",
    "normalized_mutual_info_score": "rows",
    "precision_score": "positives",
    "rand_score": "rows",
    "recall_score": "positives",
    "roc_auc_score": "classes",
    "top_k_accuracy_score": "rows",
    "v_measure_score": "rows",
    "zero_one_loss": "rows",
}
_LOWER_BOUNDS = {
    "adjusted_mutual_info_score": -math.inf,
    "adjusted_rand_score": -0.5,
    "cohen_kappa_score": -1.0,
    "explained_variance_score": -math.inf,
    "matthews_corrcoef": -1.0,
    "r2_score": -math.inf,
}


def metric_info_of(metric: NamedScorer, estimator: BaseEstimator | None) -> MetricInfo:
    """Describe a metric; nothing is assumed of one that is not scikit-learn's."""
    if metric.is_default:
        final = last_step(estimator)
        if isinstance(final, GridSearchCV | RandomizedSearchCV):
            return _info_of_search(final)
        metric = metric.as_explicit_scorer(final, {})
    if metric.parts is None:
        name = getattr(metric.scorer, "__name__", "<unnamed>")
        if not name.startswith("<"):
            return MetricInfo(name)
        source = last_step(estimator) if metric.is_default else metric.scorer
        return MetricInfo("score", origin=_origin(source))
    function, sign, keywords, _ = metric.parts
    name = getattr(function, "__name__", "score")
    label = built_in_name(metric.parts) or _spell(name, sign, keywords)
    if name in ("score", "<lambda>"):
        return MetricInfo(label, origin=_origin(function))
    if not is_from_sklearn(function) or keywords.get("normalize") is False:
        return MetricInfo(label)
    if keywords.get("adjusted"):
        return MetricInfo(label, "other", sign, -1.0, 1.0)
    if name in _SHARES:
        average = keywords.get("average", "")
        by_average = {"macro": "classes", "micro": "rows", "weighted": "rows"}
        evidence = by_average.get(average, _SHARES[name])
        positive = keywords.get("pos_label", 1)
        return MetricInfo(label, "share", sign, 0.0, 1.0, evidence, positive)
    if name in _LOWER_BOUNDS or name.startswith("d2_"):
        return MetricInfo(label, "other", sign, _LOWER_BOUNDS.get(name, -math.inf), 1.0)
    if name.endswith(("_error", "_loss", "_deviance")):
        return MetricInfo(
            label, "loss", sign, 0.0, 2.0 if "brier" in name else math.inf
        )
    if name.endswith("likelihood_ratio") or name == "mutual_info_score":
        return MetricInfo(label, "other", sign, 0.0)
    return MetricInfo(label)


def _info_of_search(search: GridSearchCV | RandomizedSearchCV) -> MetricInfo:
    """Describe what a search's ``score`` computes, if all candidates agree on it."""
    scoring = search.scoring
    if isinstance(scoring, dict):
        scoring = scoring.get(search.refit, search.refit)
    elif isinstance(scoring, list | tuple | set):
        scoring = search.refit
    unknown = MetricInfo("score", origin=_origin(search))
    if scoring is not None and (
        scoring is search.refit and not isinstance(scoring, str)
    ):
        return unknown
    infos = {
        metric_info_of(NamedScorer("score", check_scoring(kind, scoring)), kind)
        for kind in kinds_of_candidate(search)
    }
    return infos.pop() if len(infos) == 1 else unknown


def _origin(source: Callable | BaseEstimator) -> str:
    """Return a text that differs between functions, or classes, with other code."""
    code = getattr(getattr(source, "func", source), "__code__", None)
    if code is None:
        return type(source).__qualname__
    numbers = [value for value in code.co_consts if isinstance(value, int | float)]
    return f"{zlib.crc32(code.co_code):x} {code.co_names} {numbers}"


def built_in_name(parts: ScorerParts) -> str | None:
    """Return the name of scikit-learn's scorer with these parts, if there is one."""
    for name in get_scorer_names():
        known = scorer_parts(built_in_scorer(name))
        if known and known[0] is parts[0] and repr(known[1:]) == repr(parts[1:]):
            return name
    return None


def _spell(name: str, sign: int, keywords: Params) -> str:
    settings = ", ".join(f"{key}={value!r}" for key, value in sorted(keywords.items()))
    return ("neg_" if sign < 0 else "") + name + (f"({settings})" if settings else "")
