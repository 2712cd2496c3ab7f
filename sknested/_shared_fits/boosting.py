"""The boosting models of scikit-learn."""

from collections.abc import Sequence

from sklearn.base import BaseEstimator

from .._utils.estimators import shallow_copy_with
from .._utils.fixes.iterations import (
    first_histogram_stages,
    quick_stages,
)
from .._utils.typing import Params
from .base import CandidateGroup
from .rounds import TruncatedModels


class TruncatedGradientBoosting(TruncatedModels):
    """Serves ``GradientBoosting*``. Even one model is fitted sooner than on its own."""

    min_candidates = 1

    def fit(self, group: CandidateGroup, idx: int) -> BaseEstimator:
        return group.fit_with_hook(idx, quick_stages)

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        names = "estimators_", "train_score_", "oob_improvement_", "oob_scores_"
        model = shallow_copy_with(model, **_first_entries(model, names, length))
        model.n_estimators_ = len(model.estimators_)
        if hasattr(model, "oob_scores_"):
            model.oob_score_ = model.oob_scores_[-1]
        return model


class TruncatedHistGradientBoosting(TruncatedModels):
    """Serves ``HistGradientBoosting*``."""

    parameters = ("max_iter",)

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        # The first score is that of the model without trees.
        scores = _first_entries(
            model, ("train_score_", "validation_score_"), length + 1
        )
        return shallow_copy_with(
            model, **scores, **first_histogram_stages(model, length)
        )


class TruncatedAdaBoost(TruncatedModels):
    """Serves ``AdaBoost*``."""

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        names = "estimators_", "estimator_weights_", "estimator_errors_"
        return shallow_copy_with(model, **_first_entries(model, names, length))


def _first_entries(model: BaseEstimator, names: Sequence[str], length: int) -> Params:
    """Return the start of each named attribute that the model has."""
    return {n: getattr(model, n)[:length] for n in names if hasattr(model, n)}
