"""Shuffling each input column among one outer fold's test rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._engine.candidates import explicit_scorers
from .._engine.context import TaskData
from .._engine.model_scores import score_model
from .._engine.outer_fold import OuterFoldTask
from .._model_selection.indices import Split
from .._results.fold import describe_winner, predictor_for
from .._results.result import OuterFoldResult
from .._results.same_data import same_responses
from .._scoring.evaluation_set import EvaluationSet
from .._scoring.scorers import Scorers
from .._utils.indexing import is_frame, is_labelled
from .._utils.typing import MatrixLike


@dataclass(frozen=True)
class FoldImportanceTask:
    """Shuffle all columns in one outer fold.

    `winner` is the fitted model, or the task that fits it. `key` names the score among
    those that `scorers` return. Unless `is_data_checked` by a digest, the winner's
    stored predictions are the only evidence that the data is the same.
    """

    winner: BaseEstimator | OuterFoldTask
    split: Split
    fold: OuterFoldResult
    scorers: Scorers
    key: str
    n_repeats: int
    seed: int
    is_data_checked: bool

    def run(self, shared: TaskData) -> tuple[np.ndarray, bool]:
        """Return each column's mean drop, and whether the winner predicts as it did."""
        X, y, params = shared.data.subset(self.split.test.positions())
        model, responses = self._winner_and_responses(shared, X)
        is_same = same_responses(self.fold, responses)
        if not (is_same or self.is_data_checked):
            self._refuse_unless_random(responses, shared, X)
        scorers, targets = (
            explicit_scorers(self.scorers, model),
            EvaluationSet(y, params),
        )

        def score(rows: MatrixLike) -> float:
            scores = score_model(
                scorers, model, rows, predictor_for(model, rows), targets
            )[0]
            if self.key not in scores:
                raise ValueError(
                    f"scoring must give one metric, but gave {list(scores)}."
                )
            return scores[self.key]

        baseline, orders = score(X), self._orders()
        n_columns = X.shape[1] if hasattr(X, "shape") else len(X[0])
        drops = np.full(n_columns, 0.0 if np.isfinite(baseline) else np.nan)
        # An empty column of a sparse matrix is the same in any order.
        columns = (
            np.unique(sparse.csr_array(X).indices)
            if sparse.issparse(X)
            else range(n_columns)
        )
        for column in columns if np.isfinite(baseline) else ():
            shuffled = (
                _with_shuffled_column(X, int(column), order) for order in orders
            )
            drops[column] = np.mean([baseline - score(rows) for rows in shuffled])
        return drops, is_same

    def _winner_and_responses(
        self, shared: TaskData, X: MatrixLike
    ) -> tuple[BaseEstimator, OuterFoldResult]:
        model = self.winner
        if isinstance(model, OuterFoldTask):
            fitted = model.run(shared).fitted
            model = getattr(fitted, "best_estimator_", fitted)
        return model, describe_winner(model, predictor_for(model, X))

    def _refuse_unless_random(
        self, responses: OuterFoldResult, shared: TaskData, X: MatrixLike
    ) -> None:
        """Raise if chance does not explain why the winner predicts otherwise."""
        if same_responses(responses, self._winner_and_responses(shared, X)[1]):
            raise ValueError(
                "This is not the data that fit saw: a fold's winner gives other "
                "predictions than it did then. Pass the same X, y and metadata as to "
                "fit, and a whole FoldSafePipeline if the search ends one."
            )

    def _orders(self) -> list[np.ndarray]:
        """Return the orders of rows that ``permutation_importance`` would draw."""
        rng, step = np.random.RandomState(self.seed), np.arange(self.split.test.size)
        orders = [step.copy()]
        for _ in range(self.n_repeats):
            rng.shuffle(step)
            orders.append(orders[-1][step])
        return orders[1:]


def _with_shuffled_column(X: Any, column: int, order: np.ndarray) -> MatrixLike:
    """Return a copy of a table, in its own container, with one column reordered."""
    if sparse.issparse(X):
        copied = X.tocsc(copy=True)
        rows = copied.indices[copied.indptr[column] : copied.indptr[column + 1]]
        rows[:] = np.argsort(order)[rows]
        copied.has_sorted_indices = False
        return copied.sorted_indices().asformat(X.format)
    if is_labelled(X):
        copied = X.copy()
        copied.isetitem(column, X.iloc[order, column].set_axis(X.index))
        return copied
    if is_frame(X):
        return X.with_columns(X.to_series(column).gather(order))
    if isinstance(X, list):
        return [
            [*row[:column], X[idx][column], *row[column + 1 :]]
            for row, idx in zip(X, order)
        ]
    copied = X.copy()
    copied[:, column] = X[order, column]
    return copied
