"""Ranking candidates by the scores of their pooled inner predictions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from .._model_selection.indices import Split
from .._model_selection.layout import FoldLayout
from .._scoring.evaluation_set import EvaluationSet
from .._scoring.predictions import (
    Predictions,
    as_responses,
    concatenate_responses,
    union_of_classes,
)
from .._scoring.score import score_predictions
from .._scoring.scorers import Scorers
from .._utils.data import Dataset
from .._utils.indexing import take_rows
from .model_scores import Failure
from .score_table import ScoreTable


@dataclass(frozen=True)
class PooledScorer:
    """Scores each repeat's pooled predictions, and averages over the repeats.

    `model_and_scorers` gives, for a candidate's index, its model and explicit scorers.
    """

    data: Dataset
    model_and_scorers: Callable[[int], tuple[BaseEstimator, Scorers]]

    def score(
        self, metric: str, table: ScoreTable, splits: list[Split]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each candidate's pooled score, and a bound on its error."""
        tests = [split.test.positions() for split in splits]
        sizes = [split.train.size for split in splits]
        repeats = FoldLayout.of(tests, sizes, self.data.n_rows).repeats
        scores = np.full((table.shape[0], len(repeats)), float(table.error_score))
        bounds = np.zeros(scores.shape)
        for repeat_idx, repeat in enumerate(repeats):
            rows = np.concatenate([tests[split_idx] for split_idx in repeat])
            targets = EvaluationSet(
                take_rows(self.data.y, rows), self.data.params_of(rows)
            )
            for idx in range(len(scores)):
                if not all(
                    (idx, split_idx) in table.predictions for split_idx in repeat
                ):
                    continue
                model, scorers = self.model_and_scorers(idx)
                scorer = next(s for s in scorers.scorers if s.name == metric)
                try:
                    pooled = _concatenate([table.predictions[idx, s] for s in repeat])
                    found = score_predictions(scorer, pooled, 0, targets, model)
                    bounds[idx, repeat_idx] = found.error_bounds[0]
                    if found.errors and not found.error_bounds[0]:
                        raise found.errors[0]
                    scores[idx, repeat_idx] = found.values[0]
                except Exception as error:
                    failure = Failure.of(error, scorers.error_score, metric)
                    table.score_failures[idx, repeat[0]] = [failure]
        return scores.mean(axis=1), bounds.mean(axis=1)


def _concatenate(parts: list[Predictions]) -> Predictions:
    """Join one candidate's predictions on several test sets."""
    known = [part.classes for part in parts]
    classes, values, error_bounds = union_of_classes(known), {}, {}
    for method in parts[0].values[0]:
        responses = [part.values[0][method][0] for part in parts]
        joined = concatenate_responses(responses, known, classes, method)
        values[method] = as_responses(joined)
        bounds = [p.error_bounds[0].get(method) for p in parts if p.error_bounds]
        if inexact := [bound.max() for bound in bounds if bound is not None]:
            error_bounds[method] = np.full(np.shape(values[method]), max(inexact))
    return Predictions([0], classes, [values], [error_bounds])
