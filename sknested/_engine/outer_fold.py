"""Fitting an outer fold's winner or the final model, and scoring it."""

from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from .._composites.inputs import may_overwrite_input
from .._model_selection.indices import Split
from .._results.fold import describe_winner, predictor_for, with_search_results
from .._results.result import OuterFoldResult
from .._scoring.evaluation_set import EvaluationSet
from .._scoring.scorers import Scorers
from .._utils.data import Dataset
from .._utils.estimators import clone_with_params, is_search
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
        """Undo `to_stored`. Earlier releases named a single metric None."""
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
    outcome of such a task can be kept in a checkpoint.
    """

    estimator: BaseEstimator
    split: Split | None
    fit_route: ParamMapping
    is_pairwise: bool
    scorers: Scorers
    keep_fitted: bool
    is_opaque: bool = False

    def run(self, shared: TaskData) -> FoldOutcome:
        """Fit and score. A failed fit raises, whatever ``error_score`` is."""
        start = perf_counter()
        model = fitted = self._fit(clone(self.estimator), shared.data, self.fit_route)
        if self.is_opaque:
            model = self._winner_of(fitted, shared.data)
        outcome = FoldOutcome(
            fitted=fitted if self.keep_fitted else None, fit_time=perf_counter() - start
        )
        if self.split is not None:
            outcome = self._scored(outcome, model, self.split, shared.data)
        if self.is_opaque:
            outcome = replace(outcome, fold=with_search_results(outcome.fold, fitted))
        return outcome

    def _fit(
        self, estimator: BaseEstimator, data: Dataset, route: ParamMapping
    ) -> BaseEstimator:
        may_overwrite = may_overwrite_input(estimator)
        if self.split is not None:
            rows = self.split.train.positions()
            train = data.subset(
                rows, rows if self.is_pairwise else None, deep=may_overwrite
            )
        elif may_overwrite or sparse.issparse(data.X):
            # Some estimators sort a sparse matrix's indices in place.
            train = data.protected(data.whole())
        else:
            train = data.whole()
        arguments = (train.X,) if train.y is None else (train.X, train.y)
        estimator.fit(*arguments, **select_params(route, train.params))
        return estimator

    def _winner_of(self, search: BaseEstimator, data: Dataset) -> BaseEstimator:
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
        return self._fit(
            clone_with_params(search.estimator, search.best_params_), data, route
        )

    def _scored(
        self, outcome: FoldOutcome, model: BaseEstimator, split: Split, data: Dataset
    ) -> FoldOutcome:
        scorers, start = explicit_scorers(self.scorers, model), perf_counter()
        columns = split.train.positions() if self.is_pairwise else None
        X, y, params = data.subset(split.test.positions(), columns)
        predict = predictor_for(model, X)
        test_scores, failures = score_model(
            scorers, model, X, predict, EvaluationSet(y, params)
        )
        score_time = perf_counter() - start
        train_scores: dict[str, float] = {}
        if scorers.return_train_score:
            X, y, params = data.subset(split.train.positions(), columns)
            train_scores, train_failures = score_model(
                scorers, model, X, predictor_for(model, X), EvaluationSet(y, params)
            )
            failures += train_failures
        return replace(
            outcome,
            fold=describe_winner(model, predict),
            score_time=score_time,
            test_scores=test_scores,
            train_scores=train_scores,
            failures=failures,
        )
