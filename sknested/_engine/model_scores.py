"""Scoring a fitted model, and describing errors so that ``error_score`` can apply."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from .._exceptions import LeakageError, LeakageWarning
from .._scoring.predictions import EvaluationSet, Predictions, response_methods_for
from .._scoring.score import NotANumberError, Scores, call_scorer, score_predictions
from .._scoring.scorers import NamedScorer, Scorers
from .._utils.typing import ErrorScore, MatrixLike

# These errors are always raised, whatever `error_score` is.
_ALWAYS_RAISED = (LeakageError, LeakageWarning, NotANumberError)


@dataclass(frozen=True)
class Failure:
    """An exception as plain data. It is a scorer's, unless it arose `in_fit`."""

    text: str
    is_type_error: bool
    in_fit: bool

    @classmethod
    def of(
        cls, error: Exception, error_score: ErrorScore, *, in_fit: bool = False
    ) -> "Failure":
        """Describe an exception, or raise it if `error_score` does not cover it."""
        if error_score == "raise" or isinstance(error, _ALWAYS_RAISED):
            raise error
        drop_tracebacks(error)
        text = f"{type(error).__name__}: {error}"
        return cls(text, isinstance(error, TypeError), in_fit)


def drop_tracebacks(*errors: BaseException) -> None:
    """Remove the tracebacks of stored errors that will not be raised.

    A traceback refers to the frames that hold the error and a training set. That
    cycle would keep the training set in memory until the garbage collector runs.
    """
    for error in errors:
        error.__traceback__ = error.__cause__ = error.__context__ = None


def score_fold(
    scorer: NamedScorer,
    predictions: Predictions,
    set_idx: int,
    evaluation_set: EvaluationSet,
    model: BaseEstimator,
) -> Scores:
    """Score predictions on one fold, as `score_predictions` does.

    A pooled metric need not be defined on one fold. It is then NaN, without an error
    or a warning.
    """
    if not scorer.is_pooled:
        return score_predictions(scorer, predictions, set_idx, evaluation_set, model)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        values, bounds, errors = score_predictions(
            scorer, predictions, set_idx, evaluation_set, model
        )
    drop_tracebacks(*errors.values())
    return Scores(values, np.where(np.isnan(values), 0, bounds), {})


def score_model(
    scorers: Scorers,
    model: BaseEstimator,
    X: MatrixLike,
    predict: Callable[[str], Predictions],
    evaluation_set: EvaluationSet,
) -> tuple[dict[str, float], list[Failure]]:
    """Return a model's scores on `X` by name, and the failures of the other scorers.

    `predict` gives the model's predictions on `X` for a method.
    """
    scores: dict[str, float] = {}
    failures = []
    for scorer in scorers.scorers:
        try:
            if not scorer.methods:
                scores |= call_scorer(scorer, model, X, evaluation_set)
                continue
            (method,) = response_methods_for(model, (scorer.methods,))
            found = score_fold(scorer, predict(method), 0, evaluation_set, model)
            if found.errors:
                raise found.errors[0]
            scores[scorer.name] = found.values[0]
        except Exception as error:
            failures.append(Failure.of(error, scorers.error_score))
    return scores, failures
