"""Scoring the candidates that all folds ask for, with one task per training set."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import numpy as np

from .._composites.base import StepNode
from .._model_selection.indices import PackedIndices, Split
from .._utils.indexing import group_by
from .candidates import Candidate, CandidateBuilder
from .context import FitContext
from .score_table import ScoreTable
from .score_task import ScoreTask
from .strategies import EvaluationRequest, SearchStrategy

# Enough tasks to even out the workers' loads.
_TASKS_PER_WORKER = 12
# Enough tasks for a steady count, and for a crash to cost little.
_TASKS_WHEN_WATCHED = 200


class _Pending(NamedTuple):
    """The scores of a request's candidates with these `indices`, on one split."""

    request: EvaluationRequest
    split_idx: int
    indices: Sequence[int]

    @property
    def split(self) -> Split:
        return self.request.splits[self.split_idx]

    @property
    def candidates(self) -> list[Candidate]:
        return [self.request.candidates[idx] for idx in self.indices]


def evaluate_candidates(
    strategies: Sequence[SearchStrategy], context: FitContext
) -> None:
    """Ask the searches for candidates and tell them the scores, until all are done."""
    if context.inner_scorers is None:  # the search runs its own fit
        return
    evaluator = _Evaluator(context, CandidateBuilder(context, context.inner_scorers))
    while requests := {s: request for s in strategies if (request := s.ask())}:
        evaluator.fill(list(requests.values()))
        for strategy, request in requests.items():
            strategy.tell(request)
        strategies = list(requests)
    for reason, count in context.not_shared.items():
        context.progress.say(f"Not shared on {count} training set(s). {reason}.")


class _Evaluator:
    """Fills the tables of requests, from the checkpoint or by running tasks."""

    def __init__(self, context: FitContext, builder: CandidateBuilder) -> None:
        self.context, self.builder = context, builder
        self.checked: set[StepNode] = set()
        self.scoring_identity = builder.scorers.checkpoint_identity
        if builder.scorers.pooled:
            # These entries hold predictions too.
            self.scoring_identity += ("predictions",)

    def fill(self, requests: list[EvaluationRequest]) -> None:
        """Score all candidates, and then refit those that rounding could misrank."""
        context, everything, near_ties = self.context, [], []
        with context.log.collecting():
            for request in requests:
                request.candidates = list(map(self.builder.candidate, request.params))
                everything += _on_all_splits(request, range(len(request.params)))
        n_stored = self._compute(everything, context.options.share_work)
        for request in requests:
            tied = request.near_ties()
            near_ties += _on_all_splits(request, sorted(tied))
            # The seed behind a stored score is not known.
            request.shared = [
                idx
                for idx, candidate in enumerate(request.candidates)
                if candidate.shared_nodes
                and not (idx in tied or (n_stored and candidate.lacks_seed))
            ]
        if n_fits := _count(near_ties):
            context.progress.say(f"Refitting near ties: {n_fits} independent fits.")
            context.progress.extend(n_fits)
            self._compute(near_ties, use_shared_fits=False)

    def _compute(self, pending: list[_Pending], use_shared_fits: bool) -> int:
        """Fill in some scores, and return how many of them the checkpoint held."""
        context, n_scores = self.context, _count(pending)
        if context.checkpoint is not None:
            pending = [self._restore(entry, use_shared_fits) for entry in pending]
        if n_stored := n_scores - _count(pending):
            context.progress.say(
                f"Resuming: {n_stored} of {n_scores} scores are stored."
            )
            context.progress.skip(n_stored)
            context.progress.advance(n_stored)
        served = self._schedule(pending, use_shared_fits)
        tasks, reasons = list(served), set()
        for task_idx, (table, not_shared) in context.workers.run(tasks):
            task = tasks[task_idx]
            self._store(task, table, served[task])
            reasons |= {(task.train, reason) for reason in not_shared}
        context.not_shared.update(sorted(reason for _, reason in reasons))
        return n_stored

    def _schedule(
        self, pending: list[_Pending], use_shared_fits: bool
    ) -> dict[ScoreTask, list[_Pending]]:
        """Return the tasks, each with the scores that it computes a part of."""
        context, n_workers = self.context, self.context.workers.count
        n_tasks = _TASKS_PER_WORKER * n_workers if n_workers > 1 else 1
        if context.checkpoint is not None or context.progress.is_watched:
            n_tasks = max(n_tasks, _TASKS_WHEN_WATCHED)
        by_training_set = group_by(
            (entry for entry in pending if entry.indices),
            lambda entry: (
                entry.split.train if context.options.share_work else id(entry)
            ),
        )
        served, n_sets = {}, len(by_training_set)
        for entries in by_training_set:
            train = entries[0].split.train
            tests = tuple(dict.fromkeys(entry.split.test for entry in entries))
            wanted = tuple(dict.fromkeys(c for e in entries for c in e.candidates))
            describes = any(entry.request.describes for entry in entries)
            for chunk in _divide(
                wanted, ceil(n_tasks / n_sets), ceil(n_workers / n_sets)
            ):
                seed, checks = self._seed(train, chunk), self._claim_checks(chunk)
                task = ScoreTask(
                    train, tests, chunk, use_shared_fits, seed, checks, describes
                )
                served[task] = entries
        return served

    def _seed(self, train: PackedIndices, chunk: Sequence[Candidate]) -> int | None:
        """Return the seed of a training set, which is drawn when it is first needed."""
        seeds = self.context.seeds
        # Drawn here and not in a worker, so that results do not depend on `n_jobs`.
        if train not in seeds and any(candidate.lacks_seed for candidate in chunk):
            seeds[train] = int(np.random.randint(2**31 - 1))
        return seeds.get(train)

    def _claim_checks(self, chunk: Sequence[Candidate]) -> set[StepNode]:
        """Return the steps with a check that no earlier task will run."""
        nodes = {n for candidate in chunk for n in candidate.node.walk() if n.check}
        unchecked = nodes - self.checked
        self.checked |= unchecked
        return unchecked

    def _key(self, split: Split, candidate: Candidate, use_shared_fits: bool) -> bytes:
        assert self.context.checkpoint is not None
        route = self.context.route_identity(candidate.fit_route)
        return self.context.checkpoint.score_key(
            self.scoring_identity, split, candidate.model, route, use_shared_fits
        )

    def _restore(self, entry: _Pending, use_shared_fits: bool) -> _Pending:
        """Set the scores that the checkpoint holds, and return the others."""
        assert self.context.checkpoint is not None
        keys = [self._key(entry.split, c, use_shared_fits) for c in entry.candidates]
        self.context.score_keys.extend(keys)
        stored, missing = self.context.checkpoint.load(keys), []
        for idx, key in zip(entry.indices, keys):
            if key in stored:
                entry.request.table.set_stored(idx, entry.split_idx, stored[key])
            else:
                missing.append(idx)
        return entry._replace(indices=missing)

    def _store(
        self, task: ScoreTask, table: ScoreTable, served: list[_Pending]
    ) -> None:
        """Copy a finished task's scores to the checkpoint and the requests' tables."""
        if self.context.checkpoint is not None:
            splits = [Split(task.train, test) for test in task.tests]
            entries = {
                self._key(split, candidate, task.use_shared_fits): stored
                for split_idx, split in enumerate(splits)
                for idx, candidate in enumerate(task.candidates)
                if (stored := table.to_stored(idx, split_idx)) is not None
            }
            self.context.checkpoint.save(entries)
        in_task = {candidate: idx for idx, candidate in enumerate(task.candidates)}
        for entry in served:
            pairs = zip(entry.indices, entry.candidates)
            found = {idx: in_task[own] for idx, own in pairs if own in in_task}
            there = list(found.values()), task.tests.index(entry.split.test)
            entry.request.table.assign((list(found), entry.split_idx), table, there)
            self.context.progress.advance(len(found))


def _on_all_splits(
    request: EvaluationRequest, indices: Sequence[int]
) -> list[_Pending]:
    return [_Pending(request, idx, indices) for idx in range(len(request.splits))]


def _count(pending: list[_Pending]) -> int:
    return sum(len(entry.indices) for entry in pending)


def _divide(
    candidates: tuple[Candidate, ...], n_wanted: int, n_required: int
) -> list[tuple[Candidate, ...]]:
    """Divide candidates into up to `n_wanted` chunks that share no work.

    Work is repeated only to reach `n_required` chunks, which keeps all workers busy.
    """
    if n_wanted <= 1:
        return [candidates]
    n_chunks = n_wanted
    for depth in range(2, max(len(c.sharing_keys) for c in candidates) + 1):
        prefixes = {c: c.sharing_keys[:depth] for c in candidates}
        units = group_by(candidates, prefixes.__getitem__)
        if len(units) >= n_required:
            break
        n_chunks = n_required
    n_chunks = min(n_chunks, len(units))
    return [
        tuple(c for unit in units[i::n_chunks] for c in unit) for i in range(n_chunks)
    ]
