"""Scoring one fitted model, or one stack of responses, on one set of rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._containers import duplicate
from .._exceptions import LeakageError, LeakageWarning
from .._metrics import Metric, Truth
from .._metrics.scorers import NotANumberError, as_number
from .._routing import Route, follow
from .study import Judge

_EPS = float(np.finfo(np.float64).eps)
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
    truth: Truth


@dataclass
class Cell:
    """A fitted last step, `final`, and one part to score it on.

    `whole` returns the model that `final` is the end of, for scorers that need
    it. Without `shortcuts` all scorers get that model, as in scikit-learn.
    """

    final: Any
    whole: Callable[[], Any]
    part: Part
    default_route: Route | None
    overwrites: bool
    shortcuts: bool
    in_pipeline: bool
    responses: dict[str, Any] = field(default_factory=dict)

    def respond(self, method: str) -> Any:
        """Call a method of the last step, once."""
        if method not in self.responses:
            self.responses[method] = getattr(self.final, method)(self._input())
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
        return duplicate(self.part.X) if self.overwrites else self.part.X

    def _score(self, metric: Metric) -> Any:
        truth = self.part.truth
        if self.shortcuts and metric.is_default and self.default_route is not None:
            stock = metric.spelled_out(self.final, self.default_route)
            if stock is None:
                has_y = self.in_pipeline or truth.y is not None
                data = (self._input(), duplicate(truth.y))[: 1 + has_y]
                return self.final.score(
                    *data, **follow(self.default_route, truth.params)
                )
            metric = stock
        method = metric.method_of(self.final) if self.shortcuts else None
        if method is None:
            X, y = duplicate(self.part.raw), duplicate(truth.y)
            return metric.score_model(self.whole(), X, y, truth.params)
        response = self.respond(method)
        stack = response[None] if type(response) is np.ndarray else [response]
        classes = getattr(self.final, "classes_", None)
        return metric.score_stack(self.final, classes, method, stack, truth)[0]


def slack_of(
    score: Callable[[np.ndarray], np.ndarray],
    scores: np.ndarray,
    stack: np.ndarray,
    error: np.ndarray,
    classes: np.ndarray | None,
    truth: Truth,
) -> np.ndarray:
    """Bound how far scores could move if the responses are off by `error`.

    Every response is pushed towards the truth, then away from it. A score that
    depends only on an order that neither push changes has no slack at all.
    """
    if classes is None:
        assert truth.numbers is not None
        push = np.copysign(error, truth.numbers - stack)
    else:
        is_truth = np.asarray(truth.y)[:, None] == classes
        push = np.where(is_truth[:, 1] if stack.ndim == 2 else is_truth, error, -error)
    slack = np.maximum(*(np.abs(score(stack + p) - scores) for p in (push, -push)))
    if classes is None:
        slack += 2 * _EPS * np.abs(scores)
    return slack
