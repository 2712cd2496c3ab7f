"""Naive Bayes: one pass over the data serves every amount of smoothing."""

from collections.abc import Iterator

from .._scoring.predictions import Predictions
from .._utils.estimators import shallow_copy_with
from .._utils.fixes.models import smooth_counts
from .base import CandidateGroup, FittedCandidate, SharedFit, estimator_errors
from .batches import predictions_of, stacked, with_arrays


class _SmoothedModels(SharedFit):
    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate | Predictions]:
        group = with_arrays(group)
        models = self._models(group)
        if not group.data.methods:
            return models
        return stacked(predictions_of(group, fitted) for fitted in models)

    def _models(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        raise NotImplementedError


class NaiveBayesCounts(_SmoothedModels):
    """Serves every ``alpha`` of a model of counts."""

    parameters = ("alpha",)

    def _models(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        counted = group.fit(0)
        for idx, estimator in enumerate(group.estimators):
            model = shallow_copy_with(counted, alpha=estimator.alpha)
            with estimator_errors():
                smooth_counts(model)
            yield FittedCandidate([idx], model)


class NaiveBayesVariances(_SmoothedModels):
    """Serves every ``var_smoothing`` of ``GaussianNB``."""

    parameters = ("var_smoothing",)
    min_candidates = 3

    def _models(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        unsmoothed = group.fit(0, var_smoothing=0)
        largest_variance = group.fit(0, var_smoothing=1).epsilon_
        for idx, estimator in enumerate(group.estimators):
            model = shallow_copy_with(
                unsmoothed,
                var_smoothing=estimator.var_smoothing,
                epsilon_=estimator.var_smoothing * largest_variance,
                var_=unsmoothed.var_.copy(),
            )
            model.var_ += model.epsilon_
            yield FittedCandidate([idx], model)
