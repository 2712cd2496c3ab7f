"""Fitting an outer fold's winner or the final model, and scoring it."""

from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._composites.inputs import may_overwrite_input
from .._leakage.caller import EarlierSteps, FittedSteps
from .._model_selection.indices import Split
from .._results.fold import describe_winner, predictor_for, with_search_results
from .._results.result import OuterFoldResult
from .._scoring.predictions import EvaluationSet
from .._scoring.scorers import Scorers
from .._utils.data import Dataset, DataSubset
from .._utils.estimators import clone_with_params, is_search
from .._utils.fixes.estimators import clone_configured
from .._utils.indexing import copy_fit_params
from .._utils.metadata_routing import ParamMapping, select_params
from .._utils.typing import Params
from .candidates import explicit_scorers
from .context import TaskData
from .model_scores import Failure, score_model


@dataclass(frozen=True)
class FoldOutcome:
    """What comes back from an `OuterFoldTask`. `failures` are those of the scorers."""

    fold: OuterFoldResult = field(default_factory=OuterFoldResult)
    fitted: BaseEstimator | None = None
    fit_time: float = 0.0
    score_time: float = 0.0
    test_scores: dict[str, float] = field(default_factory=dict)
    train_scores: dict[str, float] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)

    def to_stored(self) -> dict[str, Any]:
        """Return all but the fitted model in the checkpoint's format."""
        own = ("fit_time", "score_time", "test_scores", "train_scores")
        return vars(self.fold) | {name: getattr(self, name) for name in own}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "FoldOutcome":
        """Undo `to_stored`. The format allows None as the name of a single metric."""
        test, train = (
            {name or "score": score for name, score in stored[side].items()}
            for side in ("test_scores", "train_scores")
        )
        fold = OuterFoldResult.from_state(stored)
        return cls(fold, None, stored["fit_time"], stored["score_time"], test, train)


class SearchOutcome(NamedTuple):
    """The outer folds of a search, or of one family of its candidates.

    The other fields are those of `NestedCVResult`.
    """

    folds: list[FoldOutcome]
    best_score: float
    final_params: Params | None
    final_folds: list[OuterFoldResult] | None


@dataclass(frozen=True)
class OuterFoldTask:
    """Fit `estimator` on a split and score it, or on all rows if `split` is None.

    If `is_opaque`, the estimator may be a search, whose own winner is scored. The
    outcome of such a task can be kept in a checkpoint. The `earlier` steps of a stock
    pipeline are fitted first, and the estimator and the scorers get their output.
    """

    estimator: BaseEstimator
    split: Split | None
    fit_route: ParamMapping
    is_pairwise: bool
    scorers: Scorers
    keep_fitted: bool
    is_opaque: bool = False
    earlier: EarlierSteps | None = None

    def run(self, shared: TaskData) -> FoldOutcome:
        """Fit and score. A failed fit raises, whatever ``error_score`` is."""
        start, data = perf_counter(), shared.data
        steps = self._fit_earlier_steps(data)
        model = fitted = _fit(self.estimator, steps.output, self.fit_route)
        if self.is_opaque:
            model = self._winner_of(fitted, steps)
        outcome = FoldOutcome(fit_time=perf_counter() - start)
        if self.keep_fitted:
            outcome = replace(outcome, fitted=steps.around(fitted))
        if self.split is not None:
            outcome = self._scored(outcome, model, steps, self.split, shared)
        if self.is_opaque:
            outcome = replace(outcome, fold=with_search_results(outcome.fold, fitted))
        return outcome

    def _fit_earlier_steps(self, data: Dataset) -> FittedSteps:
        """Return the fitted steps, if any, with the training data of the estimator."""
        may_overwrite = self.earlier is not None or may_overwrite_input(self.estimator)
        if self.split is None:
            # Some estimators sort a sparse matrix's indices in place.
            is_safe = not (may_overwrite or sparse.issparse(data.X))
            return FittedSteps(data.whole() if is_safe else data.copied())
        rows = self.split.train.positions()
        train = data.subset(
            rows, rows if self.is_pairwise else None, deep=may_overwrite
        )
        if self.earlier is None:
            return FittedSteps(train)
        return self.earlier.fit(train, self.split)

    def _winner_of(self, search: BaseEstimator, steps: FittedSteps) -> BaseEstimator:
        """Return the model to score, given an estimator that ran its own ``fit``."""
        if not hasattr(search, "best_params_"):
            if is_search(search) and self.split is not None:
                raise ValueError(
                    f"{type(search).__name__} has no best_params_ once fitted, so it "
                    "has no winner to score. Give it a refit rule."
                )
            return search
        if not np.isfinite(getattr(search, "best_score_", 0)):
            raise ValueError(
                f"No candidate of {type(search).__name__} has a finite inner score, so "
                "its winner is arbitrary. Either its fits or scorers fail, or its "
                "metric is undefined on an inner test fold."
            )
        if hasattr(search, "best_estimator_"):
            return search.best_estimator_
        has_model = getattr(search, "refit", True) or not hasattr(search, "estimator")
        if has_model or self.split is None:
            return search
        route = {k: name for k, name in self.fit_route.items() if k != "groups"}
        winner = clone_with_params(search.estimator, search.best_params_)
        return _fit(winner, steps.output, route)

    def _scored(
        self,
        outcome: FoldOutcome,
        model: BaseEstimator,
        steps: FittedSteps,
        split: Split,
        shared: TaskData,
    ) -> FoldOutcome:
        scorers, start = explicit_scorers(self.scorers, model), perf_counter()
        columns = split.train.positions() if self.is_pairwise else None
        rows = split.test.positions()
        X, y, params = shared.data.subset(rows, columns)
        X = steps.transform(X, rows)
        predict = predictor_for(model, X)
        test_scores, failures = score_model(
            scorers, model, X, predict, EvaluationSet(y, params)
        )
        score_time = perf_counter() - start
        train_scores: dict[str, float] = {}
        if scorers.return_train_score:
            rows = shared.labelled(split.train.positions())
            X, y, params = shared.data.subset(rows, columns)
            X = steps.transform(X, rows)
            train_scores, train_failures = score_model(
                scorers, model, X, predictor_for(model, X), EvaluationSet(y, params)
            )
            failures += train_failures
        return replace(
            outcome,
            fold=describe_winner(steps.around(model), predict),
            score_time=score_time,
            test_scores=test_scores,
            train_scores=train_scores,
            failures=failures,
        )


def _fit(
    estimator: BaseEstimator, train: DataSubset, route: ParamMapping
) -> BaseEstimator:
    model = clone_configured(estimator)
    arguments = (train.X,) if train.y is None else (train.X, train.y)
    model.fit(*arguments, **copy_fit_params(select_params(route, train.params)))
    return model


@dataclass(frozen=True)
class Attempt:
    """A fit that the user did not ask for, whose failure must not end the search."""

    task: OuterFoldTask

    def run(self, shared: TaskData) -> FoldOutcome | None:
        """Return the outcome, or None if the model fails on these training rows."""
        scorers = replace(
            self.task.scorers, error_score=np.nan, return_train_score=False
        )
        try:
            return replace(self.task, scorers=scorers).run(shared)
        except Exception as error:  # the user's estimator can fail in any way
            Failure.of(error, np.nan)  # raises a leak
            return None
