"""A ``scoring`` argument, resolved into named scorers with their metadata."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import RFE
from sklearn.metrics import check_scoring, get_scorer, get_scorer_names, make_scorer
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.semi_supervised import SelfTrainingClassifier

from .._exceptions import warn
from .._utils.fixes.scoring import (
    ScorerParts,
    accepts_sample_weight,
    is_default_scorer,
    predicts_risk,
    scorer_parts,
)
from .._utils.metadata_routing import ParamMapping, requested_by, routing_is_on
from .._utils.typing import ErrorScore, Params, Scorer, ScoringLike
from .predictions import MethodChoices

_METRIC_OF_SCORE_METHOD = {
    ClassifierMixin.score: "accuracy",
    KNeighborsClassifier.score: "accuracy",
    RadiusNeighborsClassifier.score: "accuracy",
    DummyClassifier.score: "accuracy",
    RegressorMixin.score: "r2",
    DummyRegressor.score: "r2",
}
# By name, since scikit-survival is optional.
_SURVIVAL_SCORES = ("SurvivalAnalysisMixin.score", "IPCRidge.score")


def concordance_index(y_true: np.ndarray, y_pred: np.ndarray) -> float:
    """Return Harrell's concordance index of predicted risks, as scikit-survival does.

    The two fields of `y_true` are the event and the time.
    """
    from sksurv.metrics import concordance_index_censored

    event, time = (y_true[name] for name in y_true.dtype.names or ())
    return concordance_index_censored(event, time, y_pred)[0]


def concordance_index_of_times(y_true: np.ndarray, y_pred: np.ndarray) -> float:
    """Return the concordance index of predicted times, which fall as risks rise."""
    return concordance_index(y_true, -y_pred)


def exact_match(y_true: np.ndarray, y_pred: np.ndarray) -> float:
    """Return the share of rows in which all outputs are predicted right."""
    if np.shape(y_true) != np.shape(y_pred):
        raise ValueError("y must have one column for each output.")
    is_right = np.asarray(y_true) == y_pred
    return float(is_right.reshape(len(is_right), -1).all(axis=1).mean())


# What the ``score`` of some models computes, although scikit-learn has no such scorer.
_OTHER_METRICS: dict[str, Callable[..., float]] = {
    "concordance_index": concordance_index,
    "concordance_index_of_times": concordance_index_of_times,
    "exact_match": exact_match,
}


def built_in_names() -> list[str]:
    """Return the names of scikit-learn's scorers, and of those above."""
    return [*get_scorer_names(), *_OTHER_METRICS]


@cache
def built_in_scorer(name: str) -> Scorer:
    """Return the scorer with one of those names. It is cached, so do not change it."""
    if name in _OTHER_METRICS:
        return make_scorer(_OTHER_METRICS[name])
    return get_scorer(name)


def is_multimetric(scoring: ScoringLike) -> bool:
    """Tell whether a ``scoring`` argument is a collection of metrics."""
    return isinstance(scoring, list | tuple | set | dict)


def scorings_by_name(scoring: Any) -> dict[str, Any]:
    """Split a ``scoring`` argument into single ones. An only one is named "score"."""
    if not is_multimetric(scoring):
        return {"score": scoring}
    if isinstance(scoring, dict):
        return scoring
    names = sorted(scoring) if isinstance(scoring, set) else scoring
    return {name: name for name in names}


def picking_scoring(search: BaseEstimator, attribute: str = "scoring") -> Any:
    """Return the one of a search's scorings that picks its winner.

    It is the one that ``refit`` names, or else the first. `attribute` holds them all.
    """
    by_name = scorings_by_name(getattr(search, attribute, None))
    rule = getattr(search, "refit", None)
    chosen = getattr(rule, "metric", rule)
    first = next(iter(by_name.values()), None)
    return by_name.get(chosen, first) if isinstance(chosen, str) else first


def _metric_behind_score(model: BaseEstimator, route: ParamMapping) -> str | None:
    """Return the name of the scorer that equals ``model.score`` with this metadata."""
    method = getattr(type(model), "score", None)
    if set(route) - {"sample_weight"} or "score" in getattr(model, "__dict__", ()):
        return None
    if type(model) in (RFE, SelfTrainingClassifier) and not route:
        # Both ``score`` and ``predict`` are those of the fitted child.
        return _metric_behind_score(model.estimator, route)
    if method is MultiOutputClassifier.score and not route:
        return "exact_match"
    if getattr(method, "__qualname__", "") in _SURVIVAL_SCORES and not route:
        return "concordance_index" + ("" if predicts_risk(model) else "_of_times")
    return _METRIC_OF_SCORE_METHOD.get(method)


@dataclass(frozen=True)
class NamedScorer:
    """A scorer, its name in the results, and the metadata that it gets.

    `replaces_score` marks a built-in scorer that stands for a model's ``score``.
    `is_pooled` marks one whose value on the pooled predictions is the one that counts.
    """

    name: str
    scorer: Scorer
    route: ParamMapping = field(default_factory=dict)
    replaces_score: bool = False
    is_pooled: bool = False

    @cached_property
    def parts(self) -> ScorerParts | None:
        """The arguments of ``make_scorer``; None if the scorer needs a fitted model."""
        return scorer_parts(self.scorer)

    @property
    def methods(self) -> tuple[str, ...]:
        """The response methods that the scorer can read, the preferred one first."""
        return self.parts.methods if self.parts else ()

    @property
    def function_name(self) -> str:
        """The name of the function that computes the score."""
        function = self.parts.function if self.parts else self.scorer
        return getattr(function, "__name__", self.name)

    @property
    def is_default(self) -> bool:
        """Whether the scorer calls the estimator's own ``score``."""
        return is_default_scorer(self.scorer)

    def as_explicit_scorer(
        self, model: BaseEstimator, route: ParamMapping
    ) -> "NamedScorer":
        """Return the built-in scorer that equals ``model.score``, or else this one.

        `route` is the metadata that ``model.score`` would get.
        """
        metric = _metric_behind_score(model, route) if self.is_default else None
        if metric is None:
            return self
        return replace(
            self, scorer=built_in_scorer(metric), route=route, replaces_score=True
        )

    def weighted(self, params: Params) -> "NamedScorer":
        """Return this scorer with a route to ``sample_weight``, if there is one."""
        if params.get("sample_weight") is None:
            return self
        if accepts_sample_weight(self.scorer):
            return replace(self, route={"sample_weight": "sample_weight"})
        named = "" if self.name == "score" else f"{self.name}="
        warn(
            f"The scoring {named}{self.scorer} does not support sample_weight, so "
            "its scores are unweighted while the fits are weighted. Give it a "
            "sample_weight parameter to weight both."
        )
        return self


@dataclass(frozen=True)
class Scorers:
    """How the models of one level are scored. A single metric is named "score".

    With `pools_only_small_folds`, a search whose own folds all define a pooled metric
    still takes the mean over its folds.
    """

    scorers: tuple[NamedScorer, ...]
    multimetric: bool = False
    error_score: ErrorScore = np.nan
    return_train_score: bool = False
    pools_only_small_folds: bool = False

    @classmethod
    def resolve(
        cls,
        scoring: ScoringLike,
        estimator: BaseEstimator | None,
        params: Params,
        *,
        has_y: bool = False,
    ) -> "Scorers":
        """Check a ``scoring`` argument, and route the metadata `params` to it.

        With `has_y`, the scorers must accept targets.
        """
        check_scoring(estimator, scoring)  # refuses an empty or a faulty collection
        scorers = []
        for name, one in scorings_by_name(scoring).items():
            scorer = check_scoring(estimator, one)
            _refuse_metric_function(scorer, has_y)
            if routing_is_on():
                route = requested_by(scorer, "score", params)
                scorers.append(NamedScorer(name, scorer, route))
            else:
                scorers.append(NamedScorer(name, scorer).weighted(params))
        return cls(tuple(scorers), is_multimetric(scoring))

    def __getitem__(self, name: str) -> NamedScorer:
        return self.scorers[self.names.index(name)]

    @property
    def names(self) -> list[str]:
        """The declared names. A single callable may return several others."""
        return [scorer.name for scorer in self.scorers]

    @property
    def pooled(self) -> tuple[str, ...]:
        """The names of the metrics that are computed on pooled predictions."""
        return tuple(scorer.name for scorer in self.scorers if scorer.is_pooled)

    def pooling(self, names: Collection[str]) -> "Scorers":
        """Return these scorers with the named ones marked as pooled."""
        marked = tuple(replace(s, is_pooled=s.name in names) for s in self.scorers)
        return replace(self, scorers=marked)

    def names_among(self, found: list[str]) -> list[str]:
        """Return the metrics' names, given the names of the scores that came back."""
        if self.multimetric or not found:
            return self.names
        return list(dict.fromkeys(found))

    @property
    def methods(self) -> MethodChoices:
        """The methods that the scorers read; empty if one needs a fitted model."""
        choices = tuple(scorer.methods for scorer in self.scorers)
        return choices if all(choices) else ()

    @property
    def scorer_attribute(self) -> Scorer | dict[str, Scorer]:
        """The value of a search's ``scorer_``."""
        by_name = {scorer.name: scorer.scorer for scorer in self.scorers}
        return by_name if self.multimetric else by_name["score"]

    @cached_property
    def checkpoint_identity(self) -> tuple:
        """What decides a stored score. Its layout is part of the checkpoint keys."""
        scorers = [
            (scorer.name if self.multimetric else None, scorer.scorer, scorer.route)
            for scorer in self.scorers
        ]
        return scorers, self.return_train_score


def _refuse_metric_function(scorer: Scorer, has_y: bool) -> None:
    """Raise if a function takes ``(y_true, y_pred)``, and not a model, `X` and `y`."""
    if not inspect.isfunction(scorer):
        return
    signature = inspect.signature(scorer)
    is_metric = next(iter(signature.parameters), "") in ("y", "y_true")
    try:
        signature.bind_partial(*range(2 + has_y))
    except TypeError:
        is_metric = True
    if is_metric:
        raise ValueError(
            f"scoring got the function {scorer.__name__}{signature}, but a scorer "
            "takes (estimator, X, y). If it is a metric of (y_true, y_pred), pass "
            f"sklearn.metrics.make_scorer({scorer.__name__})."
        )
