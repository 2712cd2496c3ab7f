"""Ranking candidates by the scores of their pooled inner predictions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator

from .._model_selection.indices import Split, find_repeats
from .._results.data import targets_of
from .._scoring.pooling import HeldOut, Metric, Targets, call_metric, pool
from .._scoring.predictions import EvaluationSet, FoldResponses, Predictions
from .._scoring.score import score_error_bounds
from .._scoring.scorers import NamedScorer, Scorers
from .._scoring.small_folds import lack_variety
from .._utils.data import Dataset
from .._utils.estimators import tags_of
from .model_scores import Failure, drop_tracebacks
from .score_table import ScoreTable


@dataclass(frozen=True)
class PooledScorer:
    """Scores each repeat's pooled predictions, and averages over the repeats.

    `model_and_scorers` gives, for a candidate's index, its model and explicit scorers.
    """

    data: Dataset
    model_and_scorers: Callable[[int], tuple[BaseEstimator, Scorers]]

    def applies(self, metric: str, splits: list[Split]) -> bool:
        """Tell whether a search with these splits ranks by a metric's pooled score."""
        scorers = self.model_and_scorers(0)[1]
        if metric not in scorers.pooled or not scorers.pools_only_small_folds:
            return metric in scorers.pooled
        tests = (split.test.positions() for split in splits)
        name = scorers[metric].function_name
        return bool(lack_variety(tests, self._targets, name).any())

    def score(
        self, metric: str, table: ScoreTable, splits: list[Split]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each candidate's pooled score, and a bound on its error."""
        tests = [split.test.positions() for split in splits]
        repeats = find_repeats(tests, self.data.n_rows)
        scores = np.full(table.shape[0], float(table.error_score))
        bounds = np.zeros(len(scores))
        for idx in range(len(scores)):
            kept = list(table.predictions[idx])
            if any(predictions is None for predictions in kept):
                continue
            scorers = self.model_and_scorers(idx)[1]
            try:
                scores[idx], bounds[idx] = self._score_candidate(
                    scorers[metric], kept, tests, repeats
                )
            except Exception as error:  # of the user's metric
                table.failures[idx, 0] = Failure.of(error, scorers.error_score)
        return scores, bounds

    @cached_property
    def _targets(self) -> Targets:
        model = self.model_and_scorers(0)[0]
        return targets_of(self.data.y, tags_of(model).estimator_type)

    def _score_candidate(
        self,
        scorer: NamedScorer,
        predictions: list[Predictions],
        tests: list[np.ndarray],
        repeats: list[list[int]],
    ) -> tuple[float, float]:
        """Return the score and its error bound, given each test set's predictions."""
        folds = [
            FoldResponses(p.classes, {m: r[0] for m, r in p.values[0].items()})
            for p in predictions
        ]
        targets, known = self._targets, [fold.classes for fold in folds]
        if targets.classes is not None and all(own is not None for own in known):
            # A class that only the outer test rows hold does not exist for this search.
            targets = targets._replace(classes=np.unique(np.concatenate(known)))
        metric = Metric.of(scorer, self.data.params, targets.classes)
        held = pool(metric, folds, tests, repeats, targets)
        errors = [p.error_bounds[0] for p in predictions if p.error_bounds]
        worst = max(
            (e[held.method].max() for e in errors if held.method in e), default=0
        )
        found = [
            _score_and_bound(metric, part, targets.classes, worst)
            for part in held.split_by(held.repeat)
        ]
        return tuple(np.mean(found, axis=0))


def _score_and_bound(
    metric: Metric, held: HeldOut, classes: np.ndarray | None, response_bound: float
) -> tuple[float, float]:
    """Return a score, and how far it moves if each response is off by the bound."""
    if not response_bound:
        return call_metric(metric, held, classes), 0.0

    def score(stack: np.ndarray) -> np.ndarray:
        moved = replace(held, response=stack[0])
        return np.array([call_metric(metric, moved, classes)])

    stack = held.response[None]
    try:
        scores = score(stack)
        bounds = score_error_bounds(
            metric.parts.function,
            score,
            scores,
            stack,
            np.full(stack.shape, response_bound),
            classes,
            EvaluationSet(held.y, {}),
        )
    except Exception as error:
        # Only independent fits can tell whether the user's metric really fails.
        drop_tracebacks(error)
        return np.nan, np.inf
    return scores[0], bounds[0]
