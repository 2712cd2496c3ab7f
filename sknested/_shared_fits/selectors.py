"""Univariate selectors: one scoring of the columns serves every number that is kept."""

from collections.abc import Iterator

from .._utils.estimators import shallow_copy_with
from .base import CandidateGroup, FittedCandidate, SharedFit


class UnivariateScores(SharedFit):
    """Serves every value of a selector's `cut_off` with one call of ``score_func``."""

    def __init__(self, cut_off: str) -> None:
        self.parameters = (cut_off,)

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        (cut_off,) = self.parameters
        scored = group.fit(0)
        for idx, estimator in enumerate(group.estimators):
            value = getattr(estimator, cut_off)
            is_count = cut_off == "k" and value != "all"
            if idx and is_count and value > scored.n_features_in_:
                # It needs a fit of its own, which warns about this.
                group.reasons.append("k exceeds the number of features")
            else:
                # Each selector applies its own rule to the scores, so ties and NaN
                # are treated as in its own fit.
                model = shallow_copy_with(scored, **{cut_off: value})
                yield FittedCandidate([idx], model)
