"""Naive Bayes on counts: one count serves every smoothing ``alpha``."""

from collections.abc import Iterator

from .._estimators import variant
from .._sklearn import smooth_counts
from .base import Fitted, Job, Path


def _share(job: Job) -> Iterator[Fitted]:
    counted = job.fit(0)
    for member, unfitted in enumerate(job.models):
        model = variant(counted, alpha=unfitted.alpha)
        smooth_counts(model)
        yield Fitted(member, model)


NAIVE_BAYES = Path(("alpha",), _share)
