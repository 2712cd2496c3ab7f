"""Ensembles and boosting: a short run is the first rounds of a longer one."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from .._utils.estimators import shallow_copy_with
from .._utils.fixes.iterations import first_histogram_stages, quick_stages
from .._utils.typing import Params
from .base import LARGEST_C_INT, CandidateGroup, FittedCandidate, SharedFit


class TruncatedModels(SharedFit):
    """Fits the longest candidate, and serves the others with its first trees.

    The one entry of `parameters` sets the length. A subclass overrides `truncated`.
    """

    parameters: tuple[str, ...] = ("n_estimators",)
    needs_seed = True

    def supports(self, estimator: BaseEstimator) -> bool:
        """Tell whether the first trees are independent of the later ones."""
        return True

    def fit(self, group: CandidateGroup, idx: int) -> BaseEstimator:
        """Return a fitted clone of one of a group's estimators."""
        return group.fit(idx)

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        """Return a fitted model with the fitted attributes of a shorter one."""
        raise NotImplementedError

    def prediction_keywords(self, model: BaseEstimator, length: int) -> Params:
        """Return the keywords with which a model predicts as a shorter one, if any.

        Where only predictions are wanted, these are used in place of `truncated`.
        """
        return {}

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        reason = "a setting needs a plain fit"
        indices = group.eligible(reason, self.supports, self.min_candidates)
        lengths = {i: getattr(group.estimators[i], self.parameters[0]) for i in indices}
        longest = self.fit(group, max(indices, key=lengths.__getitem__))
        for idx, length in lengths.items():
            with group.may_decline():
                yield FittedCandidate([idx], self._shortened(group, longest, length))

    def _shortened(
        self, group: CandidateGroup, model: BaseEstimator, length: int
    ) -> BaseEstimator:
        (name,) = self.parameters
        if length == getattr(model, name):
            return model
        if group.data.methods and (keywords := self.prediction_keywords(model, length)):
            methods = group.response_methods(
                "predict", "predict_proba", "decision_function"
            )
            limited = {m: partial(getattr(model, m), **keywords) for m in methods}
            return shallow_copy_with(model, **limited)
        return shallow_copy_with(self.truncated(model, length), **{name: length})


def is_integer(value: object, low: int, high: int = LARGEST_C_INT) -> bool:
    """Tell whether a value is an integer, and no Boolean, from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        return False
    return low <= int(value) <= high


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
