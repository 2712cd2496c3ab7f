"""Ensembles and boosting: a short run is the first rounds of a longer one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import inf
from typing import NamedTuple, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from .._utils.estimators import shallow_copy_with
from .._utils.typing import Params
from .base import CandidateGroup, FittedCandidate, SharedFit

Run = TypeVar("Run")


class Extent(NamedTuple):
    """A candidate's number of rounds, and its limits on the size of a tree."""

    length: int
    limits: tuple[float, ...]

    @classmethod
    def of(cls, length: int, limits: Sequence[int | None]) -> "Extent":
        """Read a limit that is None, or below 1, as no limit."""
        return cls(length, tuple(inf if n is None or n < 1 else n for n in limits))


def longest_runs(
    extents: Mapping[int, Extent],
    train: Callable[[int], Run],
    tree_sizes: Callable[[Run, int], Sequence[float]],
) -> Iterator[tuple[Run, list[int]]]:
    """Yield as few runs as possible, each with the candidates that it serves.

    If no tree of a run reached a limit, the run also serves every other value of
    that limit that no tree reached.

    Parameters
    ----------
    extents : dict
        By index, candidates that differ in nothing else.

    train : callable
        Takes a candidate's index, and returns its run.

    tree_sizes : callable
        Takes a run and a number of rounds. Returns, for each limit, the most that a
        tree of these rounds reached, or infinity if that is unknown.

    Yields
    ------
    run : object
        What `train` returned.

    served : list of int
        The indices of candidates, the shortest first.
    """
    pending = sorted(extents, key=extents.__getitem__)
    while pending:
        run, (length, used), served = train(pending[-1]), extents[pending[-1]], pending
        # The first round is quick to measure, and usually reaches the limits.
        for n_rounds in (1, length):
            if any(extents[idx].limits != used for idx in served):
                sizes = tree_sizes(run, n_rounds)
                served = [i for i in served if _alike(used, extents[i].limits, sizes)]
        yield run, served
        pending = [idx for idx in pending if idx not in served]


def _alike(
    first: Sequence[float], second: Sequence[float], sizes: Sequence[float]
) -> bool:
    """Tell whether two sets of limits differ only where trees of `sizes` stay below."""
    return all(a == b or size < min(a, b) for a, b, size in zip(first, second, sizes))


class TruncatedModels(SharedFit):
    """Fits the longest candidate, and serves the others with its first trees.

    The first of `parameters` sets the length. Any others are limits on the size of a
    tree, and need `tree_sizes`. A subclass overrides `truncated`.
    """

    parameters: tuple[str, ...] = ("n_estimators",)
    needs_seed = True

    def supports(self, estimator: BaseEstimator) -> bool:
        """Tell whether the first trees are independent of the later ones."""
        return True

    def fit(self, group: CandidateGroup, idx: int) -> BaseEstimator:
        """Return a fitted clone of one of a group's estimators."""
        return group.fit(idx)

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        """Return a fitted model with the fitted attributes of a shorter one."""
        raise NotImplementedError

    def prediction_keywords(self, model: BaseEstimator, length: int) -> Params:
        """Return the keywords with which a model predicts as a shorter one, if any.

        Where only predictions are wanted, these are used in place of `truncated`.
        """
        return {}

    def tree_sizes(self, model: BaseEstimator, length: int) -> tuple[float, ...]:
        """Return the most that the trees of the first rounds reached of each limit."""
        return ()

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        reason = "a setting needs a plain fit"
        indices = group.eligible(reason, self.supports, self.min_candidates)
        settings = {
            idx: [getattr(group.estimators[idx], name) for name in self.parameters]
            for idx in indices
        }
        extents = {idx: Extent.of(own[0], own[1:]) for idx, own in settings.items()}

        def tree_sizes(model: BaseEstimator, length: int) -> tuple[float, ...]:
            # A tree keeps its limits, so a fitted model has to be grown with its own.
            sizes = self.tree_sizes(model, length)
            return sizes if group.data.methods else (inf,) * len(sizes)

        for model, served in longest_runs(
            extents, partial(self.fit, group), tree_sizes
        ):
            for idx in served:
                with group.may_decline():
                    shorter = self._shortened(group, model, extents[idx].length)
                    yield FittedCandidate([idx], shorter)

    def _shortened(
        self, group: CandidateGroup, model: BaseEstimator, length: int
    ) -> BaseEstimator:
        name = self.parameters[0]
        if length == getattr(model, name):
            return model
        if group.data.methods and (keywords := self.prediction_keywords(model, length)):
            methods = group.response_methods(
                "predict", "predict_proba", "decision_function"
            )
            limited = {m: partial(getattr(model, m), **keywords) for m in methods}
            return shallow_copy_with(model, **limited)
        return shallow_copy_with(self.truncated(model, length), **{name: length})


def is_integer(value: object, low: int, high: int = 2**31 - 1) -> bool:
    """Tell whether a value is an integer, and no Boolean, from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        return False
    return low <= int(value) <= high
