"""Fitted ensembles: a small one is the first trees of a larger one."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator

from .._utils.estimators import shallow_copy_with
from .base import CandidateGroup, FittedCandidate, SharedFit


class TruncatedModels(SharedFit):
    """Fits the longest candidate, and serves the others with its first trees.

    The one entry of `parameters` sets the length. The results are fitted models, so
    they suit any scorer and any number of outputs.
    """

    parameters: tuple[str, ...] = ("n_estimators",)
    needs_seed = True

    def check(self, estimator: BaseEstimator) -> None:
        """Raise `CannotShare` if the first trees depend on the later ones."""

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        """Return a fitted model with the fitted attributes of a shorter one."""
        raise NotImplementedError

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        for estimator in group.estimators:
            self.check(estimator)
        (name,) = self.parameters
        lengths = [getattr(estimator, name) for estimator in group.estimators]
        longest = group.fit(lengths.index(max(lengths)))
        for idx, length in enumerate(lengths):
            model = self.truncated(longest, length)
            yield FittedCandidate([idx], shallow_copy_with(model, **{name: length}))
