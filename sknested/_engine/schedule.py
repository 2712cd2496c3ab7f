"""Grouping the pending scores by training set, and cutting them into tasks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np

from .._composites.base import StepNode
from .._model_selection.indices import PackedIndices, Split
from .._shared_fits.registry import shared_fits_for
from .._utils.grouping import group_by
from .candidates import Candidate
from .score_table import ScoreTable
from .score_task import ScoreTask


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
