"""Univariate selection: one call of ``score_func`` serves every cut-off."""

from collections.abc import Iterator

from .._utils.estimators import shallow_copy_with
from .base import CandidateGroup, FittedCandidate, SharedFit


def _share(
    group: CandidateGroup, members: list[int], cut_off: str
) -> Iterator[FittedCandidate]:
    # Each selector applies its own rule to the scores, so ties and NaN fall as
    # they would in a plain fit.
    scored = group.fit(members[0])
    for member in members:
        value = getattr(group.estimators[member], cut_off)
        yield FittedCandidate([member], shallow_copy_with(scored, **{cut_off: value}))


def _share_k(group: CandidateGroup) -> Iterator[FittedCandidate]:
    n_features = (
        group.data.X.shape[1]
        if hasattr(group.data.X, "shape")
        else len(group.data.X[0])
    )
    members = group.eligible(
        "k exceeds the number of features",
        lambda model: model.k == "all" or model.k <= n_features,
    )
    return _share(group, members, "k")


def _share_percentile(group: CandidateGroup) -> Iterator[FittedCandidate]:
    return _share(group, list(range(len(group.estimators))), "percentile")


class KBestScores(SharedFit):
    """Serves every number of features."""

    parameters = ("k",)

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        return _share_k(group)


class PercentileScores(SharedFit):
    """Serves every percentage of features."""

    parameters = ("percentile",)

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        return _share_percentile(group)
