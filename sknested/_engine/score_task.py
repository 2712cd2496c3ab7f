"""The task of scoring some candidates that are fitted on one training set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator

from .._composites.base import StepNode
from .._model_selection.indices import PackedIndices
from .._results.fold import RESPONSE_METHODS, describe_winner, predictor_for
from .._scoring.predictions import EvaluationSet, Predictions, response_methods_for
from .._scoring.score import is_within_tolerance
from .._shared_fits.base import FittedCandidate, FoldData
from .._utils.indexing import group_by
from .._utils.metadata_routing import select_params
from .candidates import Candidate
from .context import TaskData
from .fit_and_predict import StepTreeRunner
from .model_scores import Failure, drop_tracebacks, score_fold, score_model
from .score_table import ScoreTable


@dataclass(frozen=True, eq=False)
class ScoreTask:
    """Fit `candidates` on `train`, and score them on each of `tests`.

    `use_shared_fits`, `seed` and `unchecked` are those of `StepTreeRunner`. With
    `describes`, each candidate gets a fitted model, of which the table keeps what the
    report needs.
    """

    train: PackedIndices
    tests: tuple[PackedIndices, ...]
    candidates: tuple[Candidate, ...]
    use_shared_fits: bool
    seed: int | None
    unchecked: set[StepNode]
    describes: bool

    def run(self, shared: TaskData) -> tuple[ScoreTable, set[str]]:
        """Return a table with one split per test set, and why work was not shared."""
        error_score = self.candidates[0].scorers.error_score
        table = ScoreTable(len(self.candidates), len(self.tests), error_score)
        runner = StepTreeRunner(
            self.use_shared_fits and not get_config()["array_api_dispatch"],
            self.seed,
            set(self.unchecked),
            shared.cache_across_folds,
        )

        def kind_of_input(idx: int) -> tuple:
            candidate = self.candidates[idx]
            return candidate.is_pairwise, id(candidate.scorers), *candidate.fit_route

        for indices in group_by(range(len(self.candidates)), kind_of_input):
            _CandidateScorer(self, indices, shared, table).run(runner)
        self._divide_time(runner, table)
        return table, runner.not_shared

    def _divide_time(self, runner: StepTreeRunner, table: ScoreTable) -> None:
        """Divide the time of each step equally among the candidates that have it."""
        trees = [list(candidate.node.walk()) for candidate in self.candidates]
        n_users = Counter(node for tree in trees for node in tree)
        for times, seconds, n_parts in (
            (table.fit_time, runner.fit_seconds, 1),
            (table.score_time, runner.predict_seconds, len(self.tests)),
        ):
            totals = [sum(seconds[n] / n_users[n] for n in tree) for tree in trees]
            times += np.array(totals)[:, None] / n_parts


class _CandidateScorer:
    """Fills a task's table for candidates that take the same input and scorers."""

    def __init__(
        self, task: ScoreTask, indices: list[int], shared: TaskData, table: ScoreTable
    ) -> None:
        self.task, self.indices, self.table = task, indices, table
        first = task.candidates[indices[0]]
        self.scorers, self.n_tests = first.scorers, len(task.tests)
        rows = task.train.positions()
        columns = rows if first.is_pairwise else None
        # A step that may write into these rows gets a deep copy of its own.
        train = shared.data.subset(rows, columns, deep=False)
        scored = [
            shared.data.subset(t.positions(), columns, deep=False) for t in task.tests
        ]
        # The training set, if it is scored, has the index `n_tests`.
        if self.scorers.return_train_score:
            labelled = shared.labelled(rows)
            is_all = len(labelled) == len(rows)
            scored.append(train if is_all else shared.data.subset(labelled, columns))
        self.sets = [EvaluationSet(subset.y, subset.params) for subset in scored]
        self.data = FoldData(
            train.X,
            train.y,
            {"fit": select_params(first.fit_route, train.params)},
            [subset.X for subset in scored],
            () if task.describes else self.scorers.methods,
            scorer_gets_model=not self.scorers.methods,
        )

    def run(self, runner: StepTreeRunner) -> None:
        """Score predictions where they suffice, and fitted models otherwise."""
        need_models = self.indices
        if self.data.methods:
            need_models = self._fit_and_score(runner, self.indices, self.data)
            runner = replace(runner, use_shared_fits=False)
        self._fit_and_score(
            runner, need_models, replace(self.data, evaluate=(), methods=())
        )

    def _fit_and_score(
        self, runner: StepTreeRunner, indices: list[int], data: FoldData
    ) -> list[int]:
        """Score some candidates, and return those whose predictions did not suffice."""
        nodes = [self.task.candidates[idx].node for idx in indices]
        numbers = [[idx] for idx in indices]
        need_models: list[int] = []
        for outcome in runner.fit(nodes, data) if nodes else ():
            outcome = outcome.renumbered(numbers)
            if isinstance(outcome, Predictions):
                need_models += self._score_predictions(outcome, runner.not_shared)
            elif isinstance(outcome, FittedCandidate):
                for idx in outcome.candidates:
                    self._score_model(idx, outcome.model)
            elif outcome.in_fit or not data.methods:
                failure = Failure.of(
                    outcome.error, self.scorers.error_score, in_fit=True
                )
                self.table.failures[outcome.candidates] = failure
            else:
                # The error may concern only some of the test sets or metrics.
                need_models += outcome.candidates
                drop_tracebacks(outcome.error)
        return need_models

    def _score_predictions(
        self, predictions: Predictions, not_shared: set[str]
    ) -> list[int]:
        """Store the scores, and return the candidates of failed or inexact ones."""
        start, indices = perf_counter(), np.array(predictions.candidates)
        model = self.task.candidates[indices[0]].model
        found = {
            (set_idx, scorer.name): score_fold(
                scorer, predictions, set_idx, targets, model
            )
            for set_idx, targets in enumerate(self.sets)
            for scorer in self.scorers.scorers
        }
        is_kept = np.all(
            [is_within_tolerance(s.values, s.error_bounds) for s in found.values()],
            axis=0,
        )
        if not is_kept.all():
            not_shared.add("Rounding could move a score by more than 1e-9")
        for scores in found.values():
            is_kept[list(scores.errors)] = False
            drop_tracebacks(*scores.errors.values())
        for (set_idx, name), (values, bounds, _) in found.items():
            self._store(
                indices[is_kept], set_idx, name, values[is_kept], bounds[is_kept]
            )
        for position in np.flatnonzero(is_kept).tolist() if self.scorers.pooled else ():
            self._keep(predictions.take([position]))
        seconds = (perf_counter() - start) / (len(indices) * self.n_tests)
        self.table.score_time[indices] += seconds
        return indices[~is_kept].tolist()

    def _score_model(self, idx: int, model: BaseEstimator) -> None:
        for set_idx, (X, targets) in enumerate(zip(self.data.evaluate, self.sets)):
            start, predict = perf_counter(), predictor_for(model, X)
            scores, failures = score_model(self.scorers, model, X, predict, targets)
            for name, score in scores.items():
                self._store([idx], set_idx, name, np.array([score]), np.zeros(1))
            if failures:
                # One on the training set counts as one of the first split.
                self.table.failures[idx, set_idx % self.n_tests] = failures[0]
            if set_idx == self.n_tests:
                return
            # The failure of one metric does not concern the others.
            pooled = [
                self.scorers[n].methods for n in self.scorers.pooled if n in scores
            ]
            if methods := response_methods_for(model, tuple(pooled)):
                values = {m: predict(m).values[0][m] for m in methods}
                kept = replace(predict(methods[0]), values=[values])
                self.table.predictions[idx, set_idx] = kept
            if (
                self.task.describes
                and not failures
                and self._responds_alike(idx, model)
            ):
                self.table.descriptions[idx, set_idx] = describe_winner(model, predict)
            self.table.score_time[idx, set_idx] += perf_counter() - start

    def _responds_alike(self, idx: int, model: BaseEstimator) -> bool:
        """Tell whether a model lacks no method, as one of equivalent parameters may."""
        own = self.task.candidates[idx].model
        return all(hasattr(own, m) == hasattr(model, m) for m in RESPONSE_METHODS)

    def _store(
        self,
        indices: Sequence[int] | np.ndarray,
        set_idx: int,
        name: str,
        scores: np.ndarray,
        error_bounds: np.ndarray,
    ) -> None:
        arrays = self.table.metric(name)
        if set_idx < self.n_tests:
            arrays.test[indices, set_idx] = scores
            arrays.error_bound[indices, set_idx] = error_bounds
        else:
            arrays.train[indices] = scores[:, None]

    def _keep(self, own: Predictions) -> None:
        """Keep one candidate's predictions on the test sets."""
        for split_idx in range(self.n_tests):
            bounds = own.error_bounds and [own.error_bounds[split_idx]]
            self.table.predictions[own.candidates[0], split_idx] = Predictions(
                [0], own.classes, [own.values[split_idx]], bounds
            )
