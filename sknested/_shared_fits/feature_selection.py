"""Univariate selection: one call of ``score_func`` serves every cut-off."""

from collections.abc import Iterator

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._utils.estimators import shallow_copy_with
from .._utils.fixes.estimators import output_setting, safe_indexing
from .._utils.typing import MatrixLike
from .base import CandidateGroup, FittedCandidate, FoldData, SharedFit, estimator_errors


class UnivariateScores(SharedFit):
    """Serves every value of the parameter that says how many features are kept."""

    def __init__(self, cut_off: str) -> None:
        self.parameters = (cut_off,)

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        (cut_off,) = self.parameters
        scored = group.fit(0)
        inputs = _validated_inputs(scored, group.data)
        for idx, estimator in enumerate(group.estimators):
            value = getattr(estimator, cut_off)
            is_count = cut_off == "k" and value != "all"
            if idx and is_count and value > scored.n_features_in_:
                # It needs a fit of its own, which warns about this.
                group.reasons.append("k exceeds the number of features")
                continue
            # Each selector applies its own rule to the scores, so ties and NaN are
            # treated as in its own fit.
            model = shallow_copy_with(scored, **{cut_off: value})
            with estimator_errors():
                support = model.get_support()
            if inputs and support.any():
                output, *evaluate = (safe_indexing(X, support, axis=1) for X in inputs)
                yield FittedCandidate([idx], model, output, evaluate)
            else:
                yield FittedCandidate([idx], model)


def _validated_inputs(selector: BaseEstimator, data: FoldData) -> list[MatrixLike]:
    """Return all inputs as ``transform`` validates them, if it returns no frames."""
    container = output_setting(selector) or get_config()["transform_output"]
    if not data.transforms or container != "default":
        return []
    with estimator_errors():
        return [
            validate_data(selector, X, dtype=None, accept_sparse="csr", reset=False)
            for X in (data.X, *data.evaluate)
        ]
