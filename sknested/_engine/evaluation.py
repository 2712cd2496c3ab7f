"""Scoring the candidates that all folds ask for, with one task per training set."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np

from .._composites.base import StepNode
from .._model_selection.indices import PackedIndices, Split
from .._shared_fits.registry import shared_fits_for
from .._utils.indexing import group_by
from .._utils.typing import Params
from .candidates import Candidate, CandidateBuilder
from .context import FitContext
from .score_table import ScoreTable
from .score_task import ScoreTask
from .strategies import EvaluationRequest, SearchStrategy

# Enough tasks to even out the workers' loads.
_TASKS_PER_WORKER = 12
# Enough tasks for a steady count, and for a crash to cost little.
_TASKS_WHEN_WATCHED = 200


class PendingScores(NamedTuple):
    """The scores of `candidates` on `split`, and their indices in a table.

    `describes` is that of `EvaluationRequest`.
    """

    split: Split
    candidates: Sequence[Candidate]
    table: ScoreTable
    split_idx: int
    candidate_indices: Sequence[int]
    describes: bool


class ScheduledTask(NamedTuple):
    """A task, and the pending scores that it computes a part of."""

    task: ScoreTask
    pending: list[PendingScores]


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
        self.scheduler = Scheduler(
            context.options.share_work, context.workers.count, context.seeds
        )
        self.scoring_identity = builder.scorers.checkpoint_identity
        if builder.scorers.pooled:
            # These entries hold predictions too.
            self.scoring_identity += ("predictions",)

    def fill(self, requests: list[EvaluationRequest]) -> None:
        """Score all candidates, and then refit those that rounding could misrank."""
        candidates = [self._candidates(request.params) for request in requests]
        everything = [
            entry
            for request, built in zip(requests, candidates)
            for entry in _pending(request, built, range(len(built)))
        ]
        n_stored = self._compute(
            everything, use_shared_fits=self.context.options.share_work
        )
        near_ties = []
        for request, built in zip(requests, candidates):
            tied = request.near_ties([candidate.node for candidate in built])
            near_ties += _pending(request, built, tied)
            # The seed behind a stored score is not known.
            request.shared = {
                idx: candidate
                for idx, candidate in enumerate(built)
                if candidate.shared_nodes and not (n_stored and candidate.lacks_seed)
            }
            for idx in tied:
                request.shared.pop(idx, None)
        if n_fits := sum(len(entry.candidates) for entry in near_ties):
            self.context.progress.say(
                f"Refitting near ties: {n_fits} independent fits."
            )
            self.context.progress.extend(n_fits)
            self._compute(near_ties, use_shared_fits=False)

    def _candidates(self, params: list[Params]) -> list[Candidate]:
        with self.context.log.collecting():
            return [self.builder.candidate(setting) for setting in params]

    def _compute(self, pending: list[PendingScores], *, use_shared_fits: bool) -> int:
        """Fill in some scores, and return how many of them the checkpoint held."""
        context, progress, n_stored = self.context, self.context.progress, 0
        n_scores = sum(len(entry.candidates) for entry in pending)
        if context.checkpoint is not None:
            pending = [self._restore(entry, use_shared_fits) for entry in pending]
            if n_stored := n_scores - sum(len(entry.candidates) for entry in pending):
                progress.say(f"Resuming: {n_stored} of {n_scores} scores are stored.")
                progress.skip(n_stored)
        n_workers = context.workers.count
        n_tasks = _TASKS_PER_WORKER * n_workers if n_workers > 1 else 1
        if context.checkpoint is not None or progress.is_watched:
            n_tasks = max(n_tasks, _TASKS_WHEN_WATCHED)
        scheduled = self.scheduler.schedule(pending, n_tasks, use_shared_fits)
        tasks = [entry.task for entry in scheduled]
        if use_shared_fits and tasks and progress.verbose:
            n_fits = sum(map(count_model_fits, tasks))
            progress.say(f"Planned {n_fits} model fits in place of {n_scores}.")
        reasons = set()
        for task_idx, (table, not_shared) in context.workers.run(tasks):
            self._store(scheduled[task_idx], table)
            reasons |= {(tasks[task_idx].train, reason) for reason in not_shared}
        context.not_shared.update(sorted(reason for _, reason in reasons))
        return n_stored

    def _key(self, split: Split, candidate: Candidate, use_shared_fits: bool) -> bytes:
        assert self.context.checkpoint is not None
        route = self.context.route_identity(candidate.fit_route)
        return self.context.checkpoint.score_key(
            self.scoring_identity, split, candidate.model, route, use_shared_fits
        )

    def _restore(self, entry: PendingScores, use_shared_fits: bool) -> PendingScores:
        """Set the scores that the checkpoint holds, and return the others."""
        assert self.context.checkpoint is not None
        keys = [self._key(entry.split, c, use_shared_fits) for c in entry.candidates]
        self.context.score_keys.extend(keys)
        stored = self.context.checkpoint.load(keys)
        for idx, key in zip(entry.candidate_indices, keys):
            if key in stored:
                entry.table.set_stored(idx, entry.split_idx, stored[key])
        missing = [position for position, key in enumerate(keys) if key not in stored]
        return entry._replace(
            candidates=[entry.candidates[position] for position in missing],
            candidate_indices=[
                entry.candidate_indices[position] for position in missing
            ],
        )

    def _store(self, scheduled: ScheduledTask, table: ScoreTable) -> None:
        """Copy a finished task's scores to the checkpoint and the requests' tables."""
        task = scheduled.task
        if self.context.checkpoint is not None:
            entries = {
                self._key(
                    Split(task.train, test), candidate, task.use_shared_fits
                ): stored
                for candidate_idx, candidate in enumerate(task.candidates)
                for split_idx, test in enumerate(task.tests)
                if (stored := table.to_stored(candidate_idx, split_idx)) is not None
            }
            self.context.checkpoint.save(entries)
        in_task = {candidate: idx for idx, candidate in enumerate(task.candidates)}
        for entry in scheduled.pending:
            pairs = zip(entry.candidates, entry.candidate_indices)
            if found := [(in_task[c], idx) for c, idx in pairs if c in in_task]:
                sources, targets = zip(*found)
                test_idx = task.tests.index(entry.split.test)
                entry.table.copy_from(
                    table, sources, test_idx, targets, entry.split_idx
                )
                self.context.progress.advance(len(found))


def _pending(
    request: EvaluationRequest, candidates: list[Candidate], indices: Sequence[int]
) -> list[PendingScores]:
    chosen = [candidates[idx] for idx in indices]
    return [
        PendingScores(
            split, chosen, request.table, split_idx, indices, request.describes
        )
        for split_idx, split in enumerate(request.splits if chosen else ())
    ]


@dataclass
class Scheduler:
    """Makes the tasks of one fit, so that each training set is fitted once.

    It remembers which steps have been checked, and adds to `seeds` the seed of each
    training set that needs one.
    """

    share_work: bool
    n_workers: int
    seeds: dict[PackedIndices, int]
    _checked: set[StepNode] = field(default_factory=set)

    def schedule(
        self, pending: Sequence[PendingScores], n_tasks: int, use_shared_fits: bool
    ) -> list[ScheduledTask]:
        """Return about `n_tasks` tasks, or more if there are more training sets."""
        training_sets = group_by(
            (entry for entry in pending if entry.candidates),
            lambda entry: entry.split.train if self.share_work else id(entry),
        )
        scheduled = []
        chunks: dict[
            tuple[Candidate, ...], list[tuple[tuple[Candidate, ...], bool]]
        ] = {}
        for entries in training_sets:
            train = entries[0].split.train
            tests = tuple(dict.fromkeys(entry.split.test for entry in entries))
            wanted = tuple(dict.fromkeys(c for e in entries for c in e.candidates))
            is_new = wanted not in chunks
            if is_new:
                n_wanted, n_required = (
                    ceil(n / len(training_sets)) for n in (n_tasks, self.n_workers)
                )
                divided = _divide(wanted, n_wanted, n_required)
                chunks[wanted] = [
                    (chunk, any(c.lacks_seed for c in chunk)) for chunk in divided
                ]
            for chunk, needs_seed in chunks[wanted]:
                task = ScoreTask(
                    train,
                    tests,
                    chunk,
                    use_shared_fits,
                    self._seed(train) if needs_seed else None,
                    self._claim_checks(chunk) if is_new else frozenset(),
                    any(entry.describes for entry in entries),
                )
                scheduled.append(ScheduledTask(task, entries))
        return scheduled

    def _seed(self, train: PackedIndices) -> int:
        # Drawn here and not in a worker, so that results do not depend on `n_jobs`.
        if train not in self.seeds:
            self.seeds[train] = int(np.random.randint(2**31 - 1))
        return self.seeds[train]

    def _claim_checks(self, candidates: Sequence[Candidate]) -> frozenset[StepNode]:
        """Return the steps with a check that no earlier task will run."""
        nodes = {
            n for candidate in candidates for n in candidate.node.walk() if n.check
        }
        unchecked = frozenset(nodes - self._checked)
        self._checked |= unchecked
        return unchecked


def _sharing_keys(candidate: Candidate) -> tuple[Hashable, ...]:
    """Return keys of which candidates have the more in common, the more they share."""
    keys: list[Hashable] = [candidate.is_pairwise]
    leaves = [node for node in candidate.node.walk() if not node.children]
    for node in leaves:
        keys.append(node.group_keys[:1] or node)
        if node.group_keys and (node is not leaves[-1] or _fits_each(node)):
            keys.append(node)
    return tuple(keys)


def _fits_each(node: StepNode) -> bool:
    return shared_fits_for(node.estimator)[0].fits_each


def _divide(
    candidates: tuple[Candidate, ...], n_wanted: int, n_required: int
) -> list[tuple[Candidate, ...]]:
    """Divide candidates into up to `n_wanted` chunks that share no work.

    Work is repeated only to reach `n_required` chunks, which keeps all workers busy.
    """
    if n_wanted <= 1:
        return [candidates]
    keys = {candidate: _sharing_keys(candidate) for candidate in candidates}
    n_chunks = n_wanted
    for depth in range(2, max(map(len, keys.values())) + 1):
        prefixes = {candidate: key[:depth] for candidate, key in keys.items()}
        units = group_by(candidates, prefixes.__getitem__)
        if len(units) >= n_required:
            break
        n_chunks = n_required
    n_chunks = min(n_chunks, len(units))
    return [
        tuple(c for unit in units[i::n_chunks] for c in unit) for i in range(n_chunks)
    ]


def count_model_fits(task: ScoreTask) -> int:
    """Count the fits of last steps that a task needs, if every shared fit applies."""
    return len({_sharing_keys(candidate) for candidate in task.candidates})
