"""Univariate selection: one call of ``score_func`` serves every cut-off."""

from collections.abc import Iterator

from .._utils.estimators import shallow_copy_with
from .base import CandidateGroup, FittedCandidate, Path


def _share(
    job: CandidateGroup, members: list[int], cut_off: str
) -> Iterator[FittedCandidate]:
    # Each selector applies its own rule to the scores, so ties and NaN fall as
    # they would in a plain fit.
    scored = job.fit(members[0])
    for member in members:
        value = getattr(job.models[member], cut_off)
        yield FittedCandidate(member, shallow_copy_with(scored, **{cut_off: value}))


def _share_k(job: CandidateGroup) -> Iterator[FittedCandidate]:
    n_features = job.X.shape[1] if hasattr(job.X, "shape") else len(job.X[0])
    members = job.eligible(
        "k exceeds the number of features",
        lambda model: model.k == "all" or model.k <= n_features,
    )
    return _share(job, members, "k")


def _share_percentile(job: CandidateGroup) -> Iterator[FittedCandidate]:
    return _share(job, list(range(len(job.models))), "percentile")


K_BEST = Path(("k",), _share_k)
PERCENTILE = Path(("percentile",), _share_percentile)
