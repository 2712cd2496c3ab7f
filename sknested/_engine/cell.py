"""Scoring one fitted model on one set of rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._exceptions import LeakageError, LeakageWarning
from .._scoring.evaluation_set import EvaluationSet
from .._scoring.scorers import NamedScorer, NotANumberError, as_number
from .._utils.estimators import is_sampler
from .._utils.indexing import copy_data, copy_values
from .._utils.introspection import is_from_sklearn
from .._utils.metadata_routing import ParamMapping, select_params
from .candidates import Link
from .lean import linear_response, scaled
from .study import Judge

# These say that the study is wrong, not that one candidate is.
NEVER_A_SCORE = (LeakageError, LeakageWarning, NotANumberError)


class Failure(NamedTuple):
    """An exception, as a value that can cross process borders."""

    text: str
    is_type_error: bool

    @classmethod
    def of(cls, error: Exception, judge: Judge) -> "Failure":
        """Describe an exception, or raise it if it is not to be absorbed."""
        if judge.raises or isinstance(error, NEVER_A_SCORE):
            raise error
        return cls(f"{type(error).__name__}: {error}", isinstance(error, TypeError))


class Part(NamedTuple):
    """Rows to score: as given, and as the last step receives them.

    `X` is the exception that an earlier step raised on them, if one did.
    """

    raw: Any
    X: Any
    truth: EvaluationSet


@dataclass
class Cell:
    """A fitted last step, `final`, and one part to score it on.

    `whole` returns the model that `final` is the end of, for scorers that need
    it. Without `shortcuts` all scorers get that model, as in scikit-learn.
    """

    final: Any
    whole: Callable[[], Any]
    part: Part
    default_route: ParamMapping | None
    overwrites: bool
    shortcuts: bool
    in_pipeline: bool
    responses: dict[str, Any] = field(default_factory=dict)

    def respond(self, method: str) -> Any:
        """Call a method of the last step, once."""
        if method not in self.responses:
            X = self._input()
            lean = linear_response(self.final, method, X) if self.shortcuts else None
            self.responses[method] = (
                getattr(self.final, method)(X) if lean is None else lean
            )
        return self.responses[method]

    def scores(self, judge: Judge) -> tuple[dict[str | None, Any], list[Failure]]:
        """Return the scores that could be computed, and why others could not."""
        scores: dict[str | None, Any] = {}
        failures = []
        for metric in judge.scoring.metrics:
            try:
                score = self._score(metric)
                named = (
                    score
                    if isinstance(score, dict) and not metric.name
                    else {metric.name: score}
                )
                scores.update({n: as_number(s, metric) for n, s in named.items()})
            except Exception as error:
                failures.append(Failure.of(error, judge))
        return scores, failures

    def _input(self) -> Any:
        if isinstance(self.part.X, Exception):
            raise self.part.X
        return copy_data(self.part.X) if self.overwrites else self.part.X

    def _score(self, metric: NamedScorer) -> Any:
        truth = self.part.truth
        if self.shortcuts and metric.is_default and self.default_route is not None:
            stock = metric.spelled_out(self.final, self.default_route)
            # A scorer asks more of a model than `score` does, such as `classes_`.
            if stock is None or not is_from_sklearn(type(self.final)):
                has_y = self.in_pipeline or truth.y is not None
                data = (self._input(), copy_data(truth.y))[: 1 + has_y]
                keywords = select_params(self.default_route, truth.params)
                return self.final.score(*data, **copy_values(keywords))
            metric = stock
        method = metric.method_of(self.final) if self.shortcuts else None
        if method is None:
            return metric.score_model(
                self.whole(), self.part.raw, truth.y, truth.params
            )
        response = self.respond(method)
        stack = response[None] if type(response) is np.ndarray else [response]
        classes = getattr(self.final, "classes_", None)
        return metric.score_stack(self.final, classes, method, stack, truth)[0]


def transformed(part: Part, step: Any, link: Link) -> Part:
    """Pass a part through a fitted step; a failure is kept for the scorer to meet."""
    if is_sampler(step) or isinstance(part.X, Exception):
        return part
    try:
        X: Any = scaled(step, part.X) if link.is_lean else None
        if X is None:
            X = step.transform(copy_data(part.X) if link.overwrites else part.X)
    except Exception as error:
        X = error
    return part._replace(X=X)
