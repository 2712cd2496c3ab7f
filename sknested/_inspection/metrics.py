"""Turning a ``scoring`` argument into metrics that the stored predictions can serve."""

import inspect
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from sklearn import metrics

from .._exceptions import warn
from .._results.result import NestedCVResult
from .._scoring.metric_info import MetricInfo
from .._scoring.pooling import Metric
from .._scoring.scorers import NamedScorer, built_in_names, built_in_scorer
from .._scoring.small_folds import Trial
from .._utils.fixes.scoring import scorer_parts
from .._utils.introspection import is_from_sklearn
from .._utils.metadata_routing import ParamMapping, select_params, takes_keyword
from .._utils.typing import Params, Scorer, ScoringLike
from .labels import (
    against_rest,
    positive_class,
    require_positive_class,
    with_positive_class,
)

# The function behind each name, and whether it is computed for the positive class.
CLINICAL_METRICS = {
    "sensitivity": (metrics.recall_score, True),
    "specificity": (metrics.recall_score, False),
    "ppv": (metrics.precision_score, True),
    "npv": (metrics.precision_score, False),
}


@dataclass(frozen=True)
class Measure:
    """A metric together with the predictions that it reads.

    Attributes
    ----------
    source : NestedCVResult
        The report's result.

    metric : Metric or None
        None for an outer metric that the stored predictions cannot serve.

    key : str or None
        The key of the stored scores, if they are values of this very measure.

    positive : label or None
        The positive class as the user knows it, if the value depends on it.

    is_recoded : bool
        Whether the metric gets True for that class, and False for all others.
    """

    source: NestedCVResult
    metric: Metric | None
    key: str | None = None
    positive: Hashable | None = None
    is_recoded: bool = False

    @cached_property
    def result(self) -> NestedCVResult:
        """The report's result, with the classes that the metric gets."""
        if self.is_recoded:
            return against_rest(self.source, self.positive)
        return self.source

    @property
    def name(self) -> str:
        """The name to show."""
        return self.metric.name if self.metric else self.source.label(str(self.key))

    @property
    def info(self) -> MetricInfo:
        """What is known of the metric's values."""
        return self.metric.info if self.metric else self.source.metrics[str(self.key)]

    def served(self) -> Metric:
        """Return the metric, or say why the stored predictions cannot serve it."""
        if self.metric is None:
            raise ValueError(
                f"The report holds no scorer that computes {self.name!r} from "
                "predictions: either it needs the models, or it or its metadata was "
                "not saved with the report. Pass a metric by name or from make_scorer."
            )
        return self.metric


def stored_measure(result: NestedCVResult, key: str) -> Measure:
    """Return an outer metric as ``fit`` computed it, whatever the report's class is."""
    metric = result.stored_metric(key)
    return Measure(result, metric, key, metric and _own_class(result, metric))


def _own_class(result: NestedCVResult, metric: Metric) -> Hashable | None:
    """Return the class that a metric is for if it is called as it is, or None."""
    if len(metric.info.labels) == 1:
        return metric.info.labels[0]
    labels = [] if result.classes is None else result.classes.tolist()
    if len(labels) != 2 or not _depends_on_class(metric):
        return None
    label = metric.parts.keywords.get("pos_label", labels[-1])
    return labels[labels.index(label)] if label in labels else None


def find_measures(
    result: NestedCVResult, scoring: ScoringLike, params: Params
) -> list[Measure]:
    """Return the measures of any ``scoring`` argument; None gives the search's own."""
    if scoring is None:
        scoring = [key for key in result.scores if result.stored_metric(key)]
        if scoring and (others := [key for key in result.scores if key not in scoring]):
            warn(f"{others} are left out, since the predictions cannot serve them.")
        scoring = scoring or [result.metric]
    if isinstance(scoring, set):
        scoring = sorted(scoring, key=str)
    listed: Any = scoring if isinstance(scoring, Mapping | list | tuple) else [scoring]
    if not listed:
        raise ValueError("scoring is empty. Name at least one metric.")
    named = listed.items() if isinstance(listed, Mapping) else zip(repeat(""), listed)
    found = []
    for name, one in named:
        measure = find_measure(result, one, params)
        metric = measure.served()._replace(name=name or measure.name)
        found.append(replace(measure, metric=metric))
    if unused := set(params).difference(*(m.served().sources for m in found)):
        raise TypeError(
            f"None of the metrics {[m.name for m in found]} takes {sorted(unused)}."
        )
    return found


def find_measure(
    result: NestedCVResult, scoring: ScoringLike, params: Params | None = None
) -> Measure:
    """Return one measure, given a key of the search, a metric's name or a scorer.

    None stands for the metric of ``nested_score_``, as ``fit`` computed it. Any other
    follows the positive class. `params` holds further metadata for the metric.
    """
    if scoring is None:
        return stored_measure(result, result.metric)
    params, key = params or {}, result.key_of(scoring)
    if key is not None:
        measure = stored = stored_measure(result, key)
        has_class = positive_class(result) is not None
        if stored.metric and has_class and not has_fixed_labels(stored.metric):
            given = result.scorers[key][2] if key in result.scorers else {}
            wanted = _for_positive_class(result, stored.metric, given)
            measure = stored if wanted.positive == stored.positive else wanted
    elif isinstance(scoring, str) and scoring in CLINICAL_METRICS:
        function, label = CLINICAL_METRICS[scoring]
        scorer = metrics.make_scorer(function, pos_label=label)
        measure = recoded_measure(result, scorer, scoring, params)
    else:
        scorer = _as_scorer(result, scoring)
        name = scoring if isinstance(scoring, str) else None
        metric = _new_metric(result, scorer, name, params)
        parts = scorer_parts(scorer) or metric.parts
        measure = _for_positive_class(result, metric, parts.keywords)
    return _with_params(measure, params) if params else measure


def recoded_measure(
    result: NestedCVResult, scorer: Scorer, name: str, params: Params
) -> Measure:
    """Return the measure of a scorer that takes the positive class as True."""
    label = require_positive_class(result, name)
    metric = _new_metric(result, scorer, name, params)
    return Measure(result, metric, positive=label, is_recoded=True)


def _as_scorer(result: NestedCVResult, scoring: ScoringLike) -> Scorer:
    if not isinstance(scoring, str):
        if not callable(scoring) or scorer_parts(scoring) is None:
            raise ValueError(
                f"Expected one metric, by name or from make_scorer, not {scoring!r}. "
                "Other scorers need the fold models, which are not kept."
            )
        return scoring
    for name in (scoring, f"neg_{scoring}"):
        if name in built_in_names():
            return built_in_scorer(name)
    raise ValueError(
        f"{scoring!r} is not among the outer metrics, "
        f"{[result.label(key) for key in result.scores]}, nor in "
        f"{list(CLINICAL_METRICS)} or sklearn.metrics.get_scorer_names()."
    )


def _new_metric(
    result: NestedCVResult, scorer: Scorer, name: str | None, params: Params
) -> Metric:
    """Return the metric of a scorer that ``fit`` did not get, with its metadata."""
    stored = {"groups": result.groups, "sample_weight": result.sample_weight}
    available = {k: v for k, v in stored.items() if v is not None}
    available |= result.metadata | params
    metric = Metric.of(NamedScorer("score", scorer), {}, result.classes)
    metric = metric._replace(name=name or metric.info.label)
    route = _route(scorer, metric, available)
    if missing := [source for source in route.values() if source not in available]:
        raise ValueError(
            f"{metric.name} needs {missing[0]}, which this report does not hold. Pass "
            f"it as report.evaluate(scoring, {missing[0]}=...)."
        )
    metadata = select_params(route, available)
    metric = metric._replace(metadata=metadata, sources=tuple(route.values()))
    parts, info = metric.parts, metric.info
    if info.label == f"neg_{name}":
        parts, info = parts._replace(sign=1), info._replace(label=metric.name, sign=1)
    if not (info.is_bounded or info.sums):
        info = info._replace(sums=Trial.of(metric, result.targets).is_sum())
    return metric._replace(parts=parts, info=info)


def _route(scorer: Scorer, metric: Metric, available: Params) -> ParamMapping:
    """Return the metadata that a scorer requested or requires, and the weights.

    The keys are the metric's keywords, and the values are names as in `available`.
    """
    requests = scorer.get_metadata_routing().score.requests  # type: ignore[attr-defined]
    parameters = inspect.signature(metric.parts.function).parameters
    route = {
        p.name: p.name
        for p in list(parameters.values())[2:]
        if p.default is p.empty
        and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        and p.name not in metric.parts.keywords
    }
    for keyword, request in requests.items():
        if request is True or (isinstance(request, str) and request.isidentifier()):
            route[keyword] = keyword if request is True else request
    if "groups" not in available:
        # As in ``fit``, a request for groups is void if there are none.
        route = {k: v for k, v in route.items() if v != "groups" or not requests.get(k)}
    if route.get("sample_weight") in available:
        return route
    route.pop("sample_weight", None)
    if "sample_weight" in available and requests.get("sample_weight") is not False:
        if "sample_weight" in (*parameters, *requests):
            route["sample_weight"] = "sample_weight"
        elif np.ptp(np.asarray(available["sample_weight"])):
            raise ValueError(
                f"The rows are weighted, but {metric.name} takes no sample_weight. "
                "Give it that parameter, or score without the weights, by "
                "report.evaluate(scoring, sample_weight=None)."
            )
    return route


def _with_params(measure: Measure, params: Params) -> Measure:
    """Give a metric those of the user's keywords that it takes or has asked for."""
    metric = measure.served()
    route = dict(zip(metric.metadata, metric.sources))
    for name in params:
        if name not in route.values() and takes_keyword(metric.parts.function, name):
            route.setdefault(name, name)
    given = {keyword: params[name] for keyword, name in route.items() if name in params}
    metric = metric._replace(
        metadata=metric.metadata | given, sources=tuple(route.values())
    )
    return replace(measure, metric=metric, key=None)


def _for_positive_class(
    result: NestedCVResult, metric: Metric, given: Params
) -> Measure:
    """Return the measure of a metric for the report's positive class.

    `given` holds the keywords of ``make_scorer``. A class that they name comes first.
    """
    if result.classes is None:
        return Measure(result, metric)
    depends, is_binary = _depends_on_class(metric), len(result.classes) <= 2
    if metric.info.labels or (depends and given.get("pos_label") is not None):
        with_positive_class(result, given.get("pos_label"))  # raises if it is no class
        return Measure(result, metric, None, _own_class(result, metric))
    if not (depends if is_binary else result.pos_label is not None):
        return Measure(result, metric)
    if has_fixed_labels(metric):
        raise ValueError(
            f"{metric.name} has no parameter pos_label, so it cannot be told to score "
            f"{result.pos_label!r} against the rest. Give it one, or score all classes "
            "with a report that has no pos_label."
        )
    label = require_positive_class(result, metric.name)
    is_sklearn = is_from_sklearn(metric.parts.function)
    # With two classes, a user's function gets the labels that it was written for.
    is_recoded = is_sklearn or not is_binary
    code = True if is_recoded else label
    keywords = metric.parts.keywords.copy()
    if is_sklearn:
        keywords.pop("labels", None)
    if _takes_pos_label(metric):
        keywords["pos_label"] = code
    metric = metric._replace(
        parts=metric.parts._replace(keywords=keywords),
        info=metric.info._replace(positive=code),
    )
    return Measure(result, metric, positive=label, is_recoded=is_recoded)


def _takes_pos_label(metric: Metric) -> bool:
    return "pos_label" in inspect.signature(metric.parts.function).parameters


def has_fixed_labels(metric: Metric) -> bool:
    """Tell whether a user's function can only get the labels that ``fit`` got."""
    return not (is_from_sklearn(metric.parts.function) or _takes_pos_label(metric))


def _depends_on_class(metric: Metric) -> bool:
    """Tell whether a metric of two classes changes if they swap roles."""
    if not is_from_sklearn(metric.parts.function):
        return _takes_pos_label(metric)
    return metric.info.evidence == "positives" or "likelihood" in metric.info.label


def is_better_when_lower(info: MetricInfo) -> bool:
    """Tell whether a metric is a loss that is given without a minus sign."""
    is_loss = info.kind == "loss" or f"neg_{info.label}" in built_in_names()
    return is_loss and info.sign > 0


def scorer_named(result: NestedCVResult, name: str) -> Scorer:
    """Return a scorer of fitted models for any name that `find_measure` knows."""
    measure = find_measure(result, name)
    function, sign, keywords, methods = measure.served().parts
    if measure.positive is not None and "pos_label" in keywords:
        labels = np.asarray(result.classes).tolist()
        labels.remove(measure.positive)
        label = measure.positive if keywords["pos_label"] else labels[0]
        keywords = keywords | {"pos_label": label}
    is_greater = sign > 0 and not is_better_when_lower(measure.info)
    return metrics.make_scorer(
        function, response_method=methods, greater_is_better=is_greater, **keywords
    )
