"""What is known of a metric's values: its name, its range and its kind."""

import math
import zlib
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)

from .._utils.estimators import kinds_of_candidate, last_step, tags_of
from .._utils.fixes.scoring import ScorerParts, scorer_parts
from .._utils.introspection import is_from_sklearn
from .._utils.typing import Params, ScoringLike
from .scorers import (
    NamedScorer,
    built_in_names,
    built_in_scorer,
    picking_scoring,
    scorings_by_name,
)


class MetricInfo(NamedTuple):
    """`low` and `high` bound the metric before it is multiplied by `sign`.

    `kind` is "share" for values in [0, 1], "loss" for positive losses, or
    "other". `evidence` says which rows a share rests on: "rows" for all alike,
    "classes" where each class counts equally, "positives" for the class
    `positive` alone. If there are `labels`, only those classes count. `origin` tells
    metrics apart that have no name.

    `ranks` marks a metric that reads only the order of the responses, as the AUC does.
    `sums` marks a total, which grows with the number of rows.
    """

    label: str
    kind: str = "other"
    sign: int = 1
    low: float = -math.inf
    high: float = math.inf
    evidence: str = "rows"
    positive: Hashable = 1
    origin: str = ""
    labels: tuple[Hashable, ...] = ()
    ranks: bool = False
    sums: bool = False

    @property
    def is_bounded(self) -> bool:
        """Whether a limit is known, as it is for all built-in metrics."""
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def ranks_labels(self) -> bool:
        """Whether this is an AUC, or the like, that gets labels in place of scores."""
        return _OF_LABELS in self.label


_OF_LABELS = "_of_predicted_labels"
_RANKING = (
    "average_precision_score",
    "concordance_index",
    "concordance_index_of_times",
    "roc_auc_score",
)
_SHARES = {
    "accuracy_score": "rows",
    "average_precision_score": "positives",
    "balanced_accuracy_score": "classes",
    "completeness_score": "rows",
    "concordance_index": "rows",
    "concordance_index_of_times": "rows",
    "exact_match": "rows",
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
# The ``score`` of these wrappers of scikit-survival needs the training targets.
_SURVIVAL_WRAPPERS = {
    "as_concordance_index_ipcw_scorer": MetricInfo(
        "concordance_index_ipcw", "share", 1, 0.0, 1.0
    ),
    "as_cumulative_dynamic_auc_scorer": MetricInfo(
        "cumulative_dynamic_auc", "share", 1, 0.0, 1.0
    ),
    "as_integrated_brier_score_scorer": MetricInfo(
        "neg_integrated_brier_score", "loss", -1, 0.0
    ),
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
            scorer = NamedScorer("score", check_scoring(final, picking_scoring(final)))
            return common_info(scorer, kinds_of_candidate(final))
        metric = metric.as_explicit_scorer(final, {})
    if metric.parts is None:
        name = getattr(metric.scorer, "__name__", "<unnamed>")
        if not name.startswith("<"):
            return MetricInfo(name)
        source = last_step(estimator) if metric.is_default else metric.scorer
        if info := _SURVIVAL_WRAPPERS.get(type(source).__name__):
            return info
        return MetricInfo("score", origin=_origin(source))
    is_classifier = estimator is None or tags_of(estimator).classifier_tags is not None
    return info_of_parts(metric.parts, predicts_labels=is_classifier)


def common_info(metric: NamedScorer, models: list[BaseEstimator]) -> MetricInfo:
    """Describe a metric, unless it is a ``score`` that differs between the models."""
    infos = {metric_info_of(metric, model) for model in models}
    return infos.pop() if len(infos) == 1 else MetricInfo("score")


def info_of_parts(parts: ScorerParts, *, predicts_labels: bool) -> MetricInfo:
    """Describe a metric from ``make_scorer``.

    `predicts_labels` says whether the model's ``predict`` gives class labels.
    """
    function, sign, keywords, methods = parts
    name, built_in = getattr(function, "__name__", "score"), built_in_name(parts)
    label = built_in or _spell(name, sign, keywords)
    if name in ("score", "<lambda>"):
        return MetricInfo(label, sign=sign, origin=_origin(function))
    if not (built_in or is_from_sklearn(function)):
        return MetricInfo(label, sign=sign)
    if keywords.get("normalize") is False:
        return MetricInfo(label, sign=sign, sums=True)
    if keywords.get("adjusted"):
        return MetricInfo(label, "other", sign, -1.0, 1.0)
    if name in _SHARES:
        ranks = name in _RANKING
        if ranks and predicts_labels and methods[0] == "predict":
            label = _spell(name.removesuffix("_score") + _OF_LABELS, sign, keywords)
            ranks = False
        info = MetricInfo(label, "share", sign, 0.0, 1.0, _SHARES[name], ranks=ranks)
        return _with_evidence(info, keywords)
    if name in _LOWER_BOUNDS or name.startswith("d2_"):
        return MetricInfo(label, "other", sign, _LOWER_BOUNDS.get(name, -math.inf), 1.0)
    if _is_loss(function):
        return MetricInfo(
            label, "loss", sign, 0.0, 2.0 if "brier" in name else math.inf
        )
    if name.endswith("likelihood_ratio") or name == "mutual_info_score":
        return MetricInfo(label, "other", sign, 0.0)
    return MetricInfo(label, sign=sign)


def _with_evidence(info: MetricInfo, keywords: Params) -> MetricInfo:
    """Add the rows that a share rests on, given the keywords of its function."""
    average, positive = keywords.get("average", ""), keywords.get("pos_label", 1)
    by_average = {"macro": "classes", "micro": "rows", "weighted": "rows"}
    evidence, labels = by_average.get(average, info.evidence), ()
    # For other metrics, `labels` only names the columns of the responses.
    is_selection = info.evidence == "positives" and average not in ("", "binary")
    if is_selection and keywords.get("labels") is not None:
        labels = tuple(np.asarray(keywords["labels"]).tolist())
    if len(labels) == 1:
        evidence, positive = "positives", labels[0]
    return info._replace(evidence=evidence, positive=positive, labels=labels)


def is_maximised_loss(parts: ScorerParts) -> bool:
    """Tell whether a scorer gives one of scikit-learn's losses without negating it."""
    is_loss = is_from_sklearn(parts.function) and _is_loss(parts.function)
    return is_loss and parts.sign > 0


def _is_loss(function: Callable) -> bool:
    return getattr(function, "__name__", "").endswith(("_error", "_loss", "_deviance"))


def named_class(
    scorings: Iterable[ScoringLike], models: Iterable[BaseEstimator]
) -> Hashable | None:
    """Return the ``pos_label`` that the user gave to scorers or threshold classifiers.

    `scorings` are ``scoring`` arguments. The result is None unless they name one class.
    """
    labels, scorings = set(), list(scorings)
    for model in map(last_step, models):
        if isinstance(model, FixedThresholdClassifier):
            labels.add(model.pos_label)
        elif isinstance(model, TunedThresholdClassifierCV):
            scorings.append(model.scoring)
    for scoring in scorings:
        for name, scorer in scorings_by_name(scoring).items():
            # These two are the recall and the precision of the negative class.
            if name.lower() not in ("specificity", "npv") and (
                parts := scorer_parts(scorer)
            ):
                labels.add(parts.keywords.get("pos_label"))
    labels.discard(None)
    return labels.pop() if len(labels) == 1 else None


def _origin(source: Callable | BaseEstimator) -> str:
    """Return a text that differs between functions, or classes, with other code."""
    code = getattr(getattr(source, "func", source), "__code__", None)
    if code is None:
        return type(source).__qualname__
    numbers = [value for value in code.co_consts if isinstance(value, int | float)]
    return f"{zlib.crc32(code.co_code):x} {code.co_names} {numbers}"


def built_in_name(parts: ScorerParts) -> str | None:
    """Return the name of the built-in scorer with these parts, if there is one."""
    for name in built_in_names():
        known = scorer_parts(built_in_scorer(name))
        if known and known[0] is parts[0] and repr(known[1:]) == repr(parts[1:]):
            return name
    return None


def _spell(name: str, sign: int, keywords: Params) -> str:
    settings = ", ".join(f"{key}={value!r}" for key, value in sorted(keywords.items()))
    return ("neg_" if sign < 0 else "") + name + (f"({settings})" if settings else "")
