"""Turning splits and candidates into tasks. Nothing here fits or slices data."""

from collections.abc import Hashable, Sequence
from math import ceil
from typing import NamedTuple

from .._model_selection.indices import Split
from .._shared_fits.registry import PATHS
from .candidates import Candidate, Link, group_by, unit_of
from .run import ScoreTask


class Need(NamedTuple):
    """Some candidates that are to be scored on one split."""

    split: Split
    candidates: Sequence[Candidate]


class PlannedTask(NamedTuple):
    """A task, and the positions of the needs that it helps to meet."""

    task: ScoreTask
    needs: list[int]


def _branch(candidate: Candidate, depth: int) -> Hashable:
    """Identify the subtree, at some depth, that a candidate belongs to."""
    links = candidate.links[: depth + 1]
    return candidate.is_pairwise, links[:-1], unit_of(links[-1])


def _divide(
    candidates: list[Candidate], n_wanted: int, n_required: int
) -> list[tuple[Candidate, ...]]:
    """Divide candidates into chunks that share nothing, if that gives enough.

    Only workers that would otherwise idle justify fitting a prefix twice.
    """
    if n_wanted <= 1:
        return [tuple(candidates)]
    n_chunks = n_wanted
    for depth in range(max(len(candidate.links) for candidate in candidates)):
        units = group_by(candidates, lambda c: _branch(c, depth))  # noqa: B023
        if len(units) >= n_required:
            break
        n_chunks = n_required
    n_chunks = min(n_chunks, len(units))
    return [
        tuple(c for unit in units[i::n_chunks] for c in unit) for i in range(n_chunks)
    ]


def plan(
    needs: Sequence[Need],
    *,
    share_work: bool,
    use_paths: bool,
    n_workers: int,
    n_tasks: int,
    probed: set[Link],
) -> list[PlannedTask]:
    """Return about `n_tasks` tasks or more, with each training set fitted once.

    Links that are not yet in `probed` are added, and probed by their first task.
    """
    pending = [position for position, need in enumerate(needs) if need.candidates]
    sets = group_by(pending, lambda p: needs[p].split.train if share_work else p)
    planned = []
    divided: dict[tuple, list[tuple[Candidate, ...]]] = {}
    for positions in sets:
        tests = tuple(dict.fromkeys(needs[p].split.test for p in positions))
        wanted = tuple(dict.fromkeys(c for p in positions for c in needs[p].candidates))
        is_new = wanted not in divided
        if is_new:
            divided[wanted] = _divide(
                list(wanted), ceil(n_tasks / len(sets)), ceil(n_workers / len(sets))
            )
        for chunk in divided[wanted]:
            links = (
                {link for c in chunk for link in c.links if link.guard}
                if is_new
                else set()
            )
            unprobed = frozenset(links - probed)
            probed |= unprobed
            train = needs[positions[0]].split.train
            task = ScoreTask(train, tests, chunk, use_paths, unprobed)
            planned.append(PlannedTask(task, positions))
    return planned


def count_model_fits(task: ScoreTask) -> int:
    """Count the fits of last steps that a task needs if no path declines."""

    def fitted_as(candidate: Candidate) -> Hashable:
        final = candidate.links[-1]
        is_shared = final.family is not None and not PATHS[type(final.step)].fits_each
        return _branch(candidate, len(candidate.links)) if is_shared else candidate

    return len(set(map(fitted_as, task.candidates)))
