"""Naive Bayes on counts: one count serves every smoothing ``alpha``."""

from collections.abc import Iterator

from .._utils.estimators import shallow_copy_with
from .._utils.fixes import smooth_counts
from .base import CandidateGroup, FittedCandidate, Path


def _share(job: CandidateGroup) -> Iterator[FittedCandidate]:
    counted = job.fit(0)
    for member, unfitted in enumerate(job.models):
        model = shallow_copy_with(counted, alpha=unfitted.alpha)
        smooth_counts(model)
        yield FittedCandidate(member, model)


NAIVE_BAYES = Path(("alpha",), _share)
