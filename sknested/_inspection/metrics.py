"""Turning a ``scoring`` argument into metrics that the stored predictions can serve."""

import inspect
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from .._exceptions import warn
from .._results.result import NestedCVResult
from .._scoring.metric_info import MetricInfo, metric_info_of
from .._scoring.scorers import NamedScorer, built_in_scorer
from .._utils.fixes.scoring import ScorerParts, scorer_parts
from .._utils.introspection import is_from_sklearn
from .._utils.metadata_routing import ParamMapping
from .._utils.typing import Params, Scorer, ScoringLike

# The metric behind each name, and the index of the class that it is computed for.
CLINICAL_METRICS = {
    "sensitivity": (metrics.recall_score, -1),
    "specificity": (metrics.recall_score, 0),
    "ppv": (metrics.precision_score, -1),
    "npv": (metrics.precision_score, 0),
}


class Metric(NamedTuple):
    """A function of targets and responses, with all that it is called with.

    `metadata` holds values for all rows of `X`, by the function's keyword. `sources`
    names the metadata as the user did.
    """

    name: str
    parts: ScorerParts
    info: MetricInfo
    metadata: Params
    sources: tuple[str, ...]


def find_metrics(
    result: NestedCVResult, scoring: ScoringLike, params: Params
) -> list[Metric]:
    """Return the metrics of any ``scoring`` argument; None gives the search's own."""
    if scoring is None:
        found = _own_metrics(result, params)
    elif isinstance(scoring, Mapping):
        found = [
            find_metric(result, one, params)._replace(name=name)
            for name, one in scoring.items()
        ]
    elif isinstance(scoring, list | tuple | set):
        listed = sorted(scoring, key=str) if isinstance(scoring, set) else scoring
        found = [find_metric(result, one, params) for one in listed]
    else:
        found = [find_metric(result, scoring, params)]
    if not found:
        raise ValueError("scoring is empty. Name at least one metric.")
    if unused := set(params).difference(*(metric.sources for metric in found)):
        raise TypeError(
            f"None of the metrics {[metric.name for metric in found]} takes "
            f"{sorted(unused)}."
        )
    return found


def _own_metrics(result: NestedCVResult, params: Params) -> list[Metric]:
    served = [key for key in result.scores if _own_parts(result, key)]
    if served and (others := [k for k in result.scores if k not in served]):
        warn(f"{others} are left out. {_not_stored(result, others[0])}")
    return [find_metric(result, key, params) for key in served or result.scores]


def find_metric(
    result: NestedCVResult,
    scoring: ScoringLike,
    params: Params,
    *,
    prefer_last_class: bool = True,
) -> Metric:
    """Return one metric, given its key in the search, its name or a scorer.

    Without `prefer_last_class`, and for the search's own metrics, a default
    ``pos_label`` holds if it is one of the classes.
    """
    if (key := result.key_of(scoring)) is not None:
        parts, info = _own_parts(result, key), result.metrics[key]
        if parts is None:
            raise ValueError(_not_stored(result, key))
        name, prefer_last_class = result.label(key), False
        route = _own_route(result, key, parts)
    else:
        scorer = _as_scorer(result, scoring)
        parts, info = scorer_parts(scorer), _info_of(scorer)
        assert parts is not None
        name = scoring if isinstance(scoring, str) else info.label
        route = _requested_route(result, scorer, name, params)
    taken = [
        keyword
        for keyword in params
        if keyword not in (*route, *route.values()) and _takes(parts.function, keyword)
    ]
    route |= dict(zip(taken, taken))
    if "pos_label" in taken:  # it also decides which column the metric gets
        parts = parts._replace(
            keywords=parts.keywords | {"pos_label": params["pos_label"]}
        )
    parts = _with_positive_class(parts, result.classes, name, prefer_last_class)
    info = info._replace(positive=parts.keywords.get("pos_label", info.positive))
    available = _stored_metadata(result) | params
    if missing := [source for source in route.values() if source not in available]:
        raise ValueError(
            f"{name} needs {missing[0]}, which this report does not hold. Pass it as "
            f"report.evaluate(scoring, {missing[0]}=...)."
        )
    metadata = {keyword: available[source] for keyword, source in route.items()}
    return Metric(name, parts, info, metadata, tuple(route.values()))


def _not_stored(result: NestedCVResult, key: str) -> str:
    return (
        f"The report holds no scorer that computes {result.label(key)!r} from "
        "predictions: either it needs the fold models, or it was not saved with the "
        "report. Pass a metric by name or from make_scorer."
    )


def _info_of(scorer: Scorer) -> MetricInfo:
    return metric_info_of(NamedScorer("score", scorer), None)


def _own_parts(result: NestedCVResult, key: str) -> ScorerParts | None:
    """Return the parts of an outer metric, if it reads only predictions."""
    if key in result.scorers:
        return ScorerParts(*result.scorers[key])
    info = result.metrics[key]
    if info.label not in metrics.get_scorer_names():
        return None
    scorer = built_in_scorer(info.label)
    # A user's function may have the name of a built-in metric, but has no known range.
    return scorer_parts(scorer) if _info_of(scorer)[:5] == info[:5] else None


def _own_route(result: NestedCVResult, key: str, parts: ScorerParts) -> ParamMapping:
    """Return the route of an outer metric, with the stored weights under one name."""
    if key not in result.routes:  # an earlier release did not store routes
        is_weighted = result.sample_weight is not None
        is_weighted = is_weighted and _takes(parts.function, "sample_weight")
        return {"sample_weight": "sample_weight"} if is_weighted else {}
    return {
        keyword: keyword
        if keyword == "sample_weight" and source not in result.metadata
        else source
        for keyword, source in result.routes[key].items()
    }


def _as_scorer(result: NestedCVResult, scoring: ScoringLike) -> Scorer:
    if not isinstance(scoring, str):
        if not callable(scoring) or scorer_parts(scoring) is None:
            raise ValueError(
                f"Expected one metric, by name or from make_scorer, not {scoring!r}. "
                "Other scorers need the fold models, which are not kept."
            )
        return scoring
    if scoring in CLINICAL_METRICS:
        function, class_idx = CLINICAL_METRICS[scoring]
        label = two_classes(result, scoring).tolist()[class_idx]
        return metrics.make_scorer(function, pos_label=label)
    if scoring not in metrics.get_scorer_names():
        raise ValueError(
            f"{scoring!r} is not among the outer metrics, "
            f"{[result.label(key) for key in result.scores]}, nor in "
            f"{list(CLINICAL_METRICS)} or sklearn.metrics.get_scorer_names()."
        )
    return built_in_scorer(scoring)


def two_classes(result: NestedCVResult, subject: str) -> np.ndarray:
    """Return a binary classifier's classes, or say why `subject` does not apply."""
    if result.classes is None or len(result.classes) != 2:
        has = "no column of" if result.classes is None else len(result.classes)
        raise ValueError(
            f"{subject} applies to a classifier with two classes, but this search has "
            f"{has} classes."
        )
    return result.classes


def _takes(function: Callable, keyword: str) -> bool:
    parameters = inspect.signature(function).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return keyword in parameters or takes_any


def _with_positive_class(
    parts: ScorerParts, classes: np.ndarray | None, name: str, prefer_last_class: bool
) -> ScorerParts:
    """Spell out ``pos_label``, if there are two classes and the function takes it."""
    if classes is None or len(classes) != 2:
        return parts
    labels, label = classes.tolist(), parts.keywords.get("pos_label")
    if label is not None and label not in labels:
        raise ValueError(
            f"{name} has pos_label={label!r}, which is not among the classes {labels}."
        )
    parameter = inspect.signature(parts.function).parameters.get("pos_label")
    is_averaged = parts.keywords.get("average") in ("macro", "micro", "weighted")
    if parameter is None or label is not None:
        return parts
    if is_averaged and parts.methods == ("predict",):
        return parts
    keeps_default = not (prefer_last_class and is_from_sklearn(parts.function))
    is_kept = keeps_default and parameter.default in labels
    label = parameter.default if is_kept else labels[-1]
    return parts._replace(keywords=parts.keywords | {"pos_label": label})


def warn_of_other_positive_class(result: NestedCVResult, metric: Metric) -> None:
    """Warn if a built-in metric's default ``pos_label`` is not the last class."""
    classes, label = result.classes, metric.parts.keywords.get("pos_label")
    is_built_in = metric.name == metric.info.label and "pos_label" not in metric.sources
    is_built_in = is_built_in and metric.name in metrics.get_scorer_names()
    if classes is not None and is_built_in and label not in (None, classes[-1]):
        warn(
            f"{metric.name} takes {label!r} as the positive class, as it does in a "
            f"search, while sensitivity, calibration and the plots take "
            f"{classes.tolist()[-1]!r}."
        )


def scorer_named(result: NestedCVResult, name: str) -> Scorer:
    """Return a scorer of fitted models for any name that `find_metric` knows."""
    metric = find_metric(result, name, {}, prefer_last_class=False)
    warn_of_other_positive_class(result, metric)
    function, sign, keywords, methods = metric.parts
    return metrics.make_scorer(
        function, response_method=methods, greater_is_better=sign > 0, **keywords
    )


def _stored_metadata(result: NestedCVResult) -> Params:
    stored = {"groups": result.groups, "sample_weight": result.sample_weight}
    return {k: v for k, v in stored.items() if v is not None} | result.metadata


def _requested_route(
    result: NestedCVResult, scorer: Scorer, name: str, params: Params
) -> ParamMapping:
    """Return the metadata that a scorer requested or requires, and the weights."""
    parts = scorer_parts(scorer)
    assert parts is not None
    requests = {}
    if not any(scorer is built_in_scorer(n) for n in metrics.get_scorer_names()):
        requests = scorer.get_metadata_routing().score.requests  # type: ignore[attr-defined]
    parameters = inspect.signature(parts.function).parameters
    route = {
        p.name: p.name
        for p in list(parameters.values())[2:]
        if p.default is p.empty
        and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
        and p.name not in parts.keywords
    }
    for keyword, request in requests.items():
        if request is True or (isinstance(request, str) and request.isidentifier()):
            route[keyword] = keyword if request is True else request
    if not result.has_groups and "groups" not in params:
        # As in ``fit``, a request for groups is void if there are none.
        route = {k: v for k, v in route.items() if v != "groups" or not requests.get(k)}
    if route.get("sample_weight") in (*params, *result.metadata):
        return route
    route.pop("sample_weight", None)
    is_weighted = result.sample_weight is not None or "sample_weight" in params
    if is_weighted and requests.get("sample_weight") is not False:
        if "sample_weight" in (*parameters, *requests):
            route["sample_weight"] = "sample_weight"
        else:
            warn(
                f"{name} does not support sample_weight, so it is unweighted while "
                "the other scores are weighted."
            )
    return route
