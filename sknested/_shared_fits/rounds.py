"""Boosting: a short run is the first rounds of a longer one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator

from .._scoring.predictions import Predictions
from .._utils.grouping import group_by
from .._utils.typing import Params
from .base import CandidateGroup, CannotShare, SharedFit

# For each evaluation set, one candidate's response by method.
ResponsesBySet = list[dict[str, np.ndarray]]


@dataclass(frozen=True)
class BoostingRun:
    """One trained sequence of rounds.

    Attributes
    ----------
    classes : ndarray or None
        The fitted model's ``classes_``.

    responses : callable
        Takes increasing numbers of rounds, and yields the responses after each.

    tree_sizes : callable
        Takes a number of rounds. Returns, for each of the shared fit's `limits`, the
        most that a tree of these rounds reached, or infinity if that is unknown.
    """

    classes: np.ndarray | None
    responses: Callable[[Sequence[int]], Iterator[ResponsesBySet]]
    tree_sizes: Callable[[int], tuple[float, ...]]


class SharedRounds(SharedFit):
    """Trains the longest candidate, and predicts from its first rounds.

    If no tree reached a limit, the run also serves every other value of that limit
    that no tree reached. A subclass overrides `trainer`.

    Attributes
    ----------
    length : str
        The parameter for the number of rounds.

    limits : tuple of str
        The parameters that only limit the size of a tree. None, or a number below 1,
        means no limit.
    """

    length = "n_estimators"
    limits: tuple[str, ...] = ("max_depth",)

    def settings(self, estimator: BaseEstimator) -> Params | None:
        """Return the values of `parameters`, or None if a plain fit is needed."""
        return {name: getattr(estimator, name) for name in self.parameters}

    def trainer(self, group: CandidateGroup) -> Callable[[int, Params], BoostingRun]:
        """Return a function that trains the candidate with an index and `settings`."""
        raise NotImplementedError

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        settings = {
            idx: own
            for idx, estimator in enumerate(group.estimators)
            if (own := self.settings(estimator)) is not None
        }
        if len(settings) < len(group.estimators):
            group.reasons.append("a setting needs a plain fit")
        if len(settings) < self.min_candidates:
            return
        train = self.trainer(group)

        def other_settings(idx: int) -> str:
            shared = self.length, *self.limits
            return repr(sorted(i for i in settings[idx].items() if i[0] not in shared))

        # Many candidates are scored in about the time of one.
        batch: dict[int, ResponsesBySet] = {}
        classes, room = None, get_config()["working_memory"] * 2**20 / 8
        for related in group_by(settings, other_settings):
            try:
                for idx, classes, responses in self._serve(related, settings, train):
                    batch[idx] = responses
                    n_bytes = sum(r.nbytes for t in responses for r in t.values())
                    if len(batch) * n_bytes >= room:
                        yield _stacked(batch, classes)
                        batch = {}
            except CannotShare as reason:
                group.reasons.append(str(reason))
        if batch:
            yield _stacked(batch, classes)

    def _serve(
        self,
        indices: list[int],
        settings: dict[int, Params],
        train: Callable[[int, Params], BoostingRun],
    ) -> Iterator[tuple[int, np.ndarray | None, ResponsesBySet]]:
        """Yield responses of candidates that differ only in length and limits."""
        lengths = {idx: settings[idx][self.length] for idx in indices}
        limits = {
            idx: tuple(_limit(settings[idx][name]) for name in self.limits)
            for idx in indices
        }
        pending = sorted(indices, key=lambda idx: (lengths[idx], limits[idx]))
        while pending:
            run, used = train(pending[-1], settings[pending[-1]]), limits[pending[-1]]
            served = pending
            # The first round is quick to measure, and usually reaches the limits.
            for n_rounds in (1, lengths[pending[-1]]):
                if any(limits[idx] != used for idx in served):
                    sizes = run.tree_sizes(n_rounds)
                    served = [i for i in served if _grow_alike(used, limits[i], sizes)]
            by_length = group_by(served, lengths.__getitem__)
            all_responses = run.responses([lengths[same[0]] for same in by_length])
            for same, responses in zip(by_length, all_responses):
                yield from ((idx, run.classes, responses) for idx in same)
            pending = [idx for idx in pending if idx not in served]


def is_integer(value: object, low: int, high: int = 2**31 - 1) -> bool:
    """Tell whether a value is an integer, and no Boolean, from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        return False
    return low <= int(value) <= high


def _limit(value: int | None) -> float:
    return inf if value is None or value < 1 else value


def _grow_alike(
    first: Sequence[float], second: Sequence[float], sizes: Sequence[float]
) -> bool:
    """Tell whether two sets of limits differ only where trees of `sizes` stay below."""
    return all(a == b or size < min(a, b) for a, b, size in zip(first, second, sizes))


def _stacked(
    batch: dict[int, ResponsesBySet], classes: np.ndarray | None
) -> Predictions:
    values = [
        {method: np.array([table[method] for table in tables]) for method in tables[0]}
        for tables in zip(*batch.values())
    ]
    return Predictions(list(batch), classes, values)
