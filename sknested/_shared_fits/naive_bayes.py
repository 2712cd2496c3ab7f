"""Naive Bayes on counts: one count serves every smoothing ``alpha``."""

from collections.abc import Iterator

from .._utils.estimators import shallow_copy_with
from .._utils.fixes.models import smooth_counts
from .base import CandidateGroup, FittedCandidate, SharedFit


def _share(group: CandidateGroup) -> Iterator[FittedCandidate]:
    counted = group.fit(0)
    for member, unfitted in enumerate(group.estimators):
        model = shallow_copy_with(counted, alpha=unfitted.alpha)
        smooth_counts(model)
        yield FittedCandidate([member], model)


class NaiveBayesCounts(SharedFit):
    """Serves every smoothing."""

    parameters = ("alpha",)

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        return _share(group)
