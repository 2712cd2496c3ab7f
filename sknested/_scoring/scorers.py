"""A ``scoring`` argument, resolved into metrics that can score stored responses."""

from dataclasses import dataclass, field
from functools import cache
from numbers import Number
from typing import Any

import numpy as np
from sklearn import config_context, metrics
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import check_scoring, get_scorer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import Tags

from .._exceptions import warn
from .._utils.estimators import tags_of
from .._utils.fixes import accepts_sample_weight, is_default_scorer, scorer_parts
from .._utils.indexing import copy_data, copy_values
from .._utils.metadata_routing import (
    ParamMapping,
    requested_by,
    routing_is_on,
    select_params,
)
from .batched_metrics import find_batched_metric
from .evaluation_set import EvaluationSet

_DEFAULT_METRICS = {
    ClassifierMixin.score: "accuracy",
    KNeighborsClassifier.score: "accuracy",
    DummyClassifier.score: "accuracy",
    RegressorMixin.score: "r2",
    DummyRegressor.score: "r2",
}
_BLIND_TO_TIES = (
    metrics.explained_variance_score,
    metrics.max_error,
    metrics.mean_absolute_error,
    metrics.mean_absolute_percentage_error,
    metrics.mean_squared_error,
    metrics.mean_squared_log_error,
    metrics.median_absolute_error,
    metrics.r2_score,
    metrics.roc_auc_score,
    metrics.root_mean_squared_error,
    metrics.root_mean_squared_log_error,
)


def default_metric(model: Any) -> str | None:
    """Name the metric behind a model's ``score``, if it is a stock one."""
    if "score" in getattr(model, "__dict__", ()):
        return None
    return _DEFAULT_METRICS.get(getattr(type(model), "score", None))


class StoredResponse:
    """Answers a scorer with a response that was computed beforehand."""

    def __init__(self, tags: Tags, classes: Any, method: str, response: Any) -> None:
        def respond(X: Any) -> Any:
            return copy_data(response)

        # Scorers read the method's name to learn what it returns.
        respond.__name__ = method
        setattr(self, method, respond)
        self.tags = tags
        self.classes_ = classes

    def __sklearn_tags__(self) -> Tags:
        return self.tags


@dataclass
class NamedScorer:
    """One scorer. `name` is None when it is the only one."""

    name: str | None
    scorer: Any
    route: ParamMapping = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.parts = scorer_parts(self.scorer)
        self.methods = self.parts[3] if self.parts else ()

    @property
    def is_default(self) -> bool:
        """Whether this is the estimator's own ``score``."""
        return is_default_scorer(self.scorer)

    @property
    def may_count_ties(self) -> bool:
        """Whether equal responses of rows with equal targets could move the score."""
        return self.parts is None or self.parts[0] not in _BLIND_TO_TIES

    def spelled_out(self, model: Any, route: ParamMapping) -> "NamedScorer | None":
        """Return the stock metric that equals ``model.score``, if there is one."""
        name = default_metric(model)
        if name is None or set(route) - {"sample_weight"}:
            return None
        return NamedScorer(self.name, stock_scorer(name), route)

    def method_of(self, model: Any) -> str | None:
        """Return the method through which this metric would query a model."""
        return next((m for m in self.methods if hasattr(model, m)), None)

    def score_model(self, model: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
        """Call the scorer as scikit-learn does, on copies that it may overwrite."""
        data = map(copy_data, (X,) if y is None else (X, y))
        return self.scorer(
            model, *data, **copy_values(select_params(self.route, params))
        )

    def score_stack(
        self, model: Any, classes: Any, method: str, stack: Any, truth: EvaluationSet
    ) -> np.ndarray:
        """Score one response per candidate; `model` lends its tags."""
        assert self.parts is not None
        function, sign, keywords, _ = self.parts
        scores = None
        direct = find_batched_metric(function, keywords)
        is_plain = type(stack) is np.ndarray and set(self.route) <= {"sample_weight"}
        if direct is not None and is_plain:
            weights = select_params(self.route, truth.params).get("sample_weight")
            scores = direct(truth, method, stack, classes, weights)
        scores = np.full(len(stack), np.nan) if scores is None else sign * scores
        undecided = np.flatnonzero(~np.isfinite(scores))
        if len(undecided):
            tags = tags_of(model)
            for index in undecided:
                stored = StoredResponse(tags, classes, method, stack[index])
                # After one call, the metric's arguments are known to be valid.
                with config_context(
                    skip_parameter_validation=bool(index != undecided[0]) or None
                ):
                    score = self.score_model(stored, None, truth.y, truth.params)
                scores[index] = as_number(score, self)
        return scores


@cache
def stock_scorer(name: str) -> Any:
    """Return a scorer by name, built once; it must not be changed."""
    return get_scorer(name)


class NotANumberError(ValueError):
    """A scorer's fault, which ``error_score`` does not cover."""


def as_number(score: Any, metric: NamedScorer) -> Any:
    """Return a scorer's result as a number, or raise."""
    if isinstance(score, np.ndarray) and score.size == 1:
        score = score.item()
    if not isinstance(score, Number | np.bool_):
        raise NotANumberError(
            f"scoring must return a number, got {score!r} ({type(score).__name__}) "
            f"instead, from {metric.name or metric.scorer}."
        )
    return score


@dataclass
class Scorers:
    """The metrics of one level."""

    metrics: list[NamedScorer]

    @classmethod
    def resolve(cls, scoring: Any, estimator: Any) -> "Scorers":
        """Check a ``scoring`` argument against an estimator."""
        checked = check_scoring(estimator, scoring)
        if not isinstance(scoring, list | tuple | set | dict):
            return cls([NamedScorer(None, checked)])
        if not isinstance(scoring, dict):
            names = sorted(scoring) if isinstance(scoring, set) else scoring
            scoring = dict(zip(names, names))
        return cls(
            [NamedScorer(n, check_scoring(estimator, s)) for n, s in scoring.items()]
        )

    @property
    def scorers(self) -> Any:
        """The value of a search's ``scorer_``."""
        if self.metrics[0].name is None:
            return self.metrics[0].scorer
        return {metric.name: metric.scorer for metric in self.metrics}

    def route(self, params: dict[str, Any]) -> None:
        """Decide which metadata each scorer gets."""
        if not routing_is_on():
            return self.weigh(params)
        for metric in self.metrics:
            metric.route = requested_by(metric.scorer, "score", params)

    def weigh(self, params: dict[str, Any]) -> None:
        """Give ``sample_weight``, if there is one, to each scorer that takes it."""
        for metric in self.metrics if params.get("sample_weight") is not None else ():
            if accepts_sample_weight(metric.scorer):
                metric.route = {"sample_weight": "sample_weight"}
            else:
                named = f"{metric.name}=" if metric.name else ""
                warn(
                    f"The scoring {named}{metric.scorer} does not support "
                    "sample_weight, so its scores are unweighted while the fits are "
                    "weighted. Give it a sample_weight parameter to weight both."
                )
