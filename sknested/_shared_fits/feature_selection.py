"""Univariate selection: one call of ``score_func`` serves every cut-off."""

from collections.abc import Iterator

from .._utils.estimators import shallow_copy_with
from .base import CandidateGroup, FittedCandidate, SharedFit


class UnivariateScores(SharedFit):
    """Serves every value of the parameter that says how many features are kept."""

    def __init__(self, cut_off: str) -> None:
        self.parameters = (cut_off,)

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        (cut_off,) = self.parameters
        scored = group.fit(0)
        n_features = scored.n_features_in_
        for idx, estimator in enumerate(group.estimators):
            value = getattr(estimator, cut_off)
            if idx and cut_off == "k" and value != "all" and value > n_features:
                # It needs a fit of its own, which warns about this.
                group.reasons.append("k exceeds the number of features")
                continue
            # Each selector applies its own rule to the scores, so ties and NaN are
            # treated as in its own fit.
            yield FittedCandidate([idx], shallow_copy_with(scored, **{cut_off: value}))
