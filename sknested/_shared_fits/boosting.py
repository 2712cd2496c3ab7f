"""The boosting models of scikit-learn."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import inf

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._utils.estimators import shallow_copy_with
from .._utils.fixes.iterations import (
    first_histogram_stages,
    histogram_tree_sizes,
    quick_stages,
)
from .._utils.fixes.trees import IS_TESTED_RELEASE
from .._utils.typing import MatrixLike, Params
from .base import CandidateGroup, CannotShare, estimator_errors
from .rounds import BoostingRun, ResponsesBySet, SharedRounds
from .truncation import TruncatedModels


class GradientBoostingStages(SharedRounds):
    """Serves ``GradientBoosting*`` through its ``staged_*`` methods."""

    parameters: tuple[str, ...] = ("n_estimators", "max_depth")
    needs_seed = True
    min_candidates = 1

    def fit(self, group: CandidateGroup, idx: int) -> BaseEstimator:
        """Return a fitted clone of one of a group's estimators."""
        model = clone(group.estimators[idx])
        data = group.data.writable(group.may_overwrite)
        with quick_stages(model), estimator_errors():
            return model.fit(data.X, data.y, **data.fit_params)

    def tree_sizes(self, model: BaseEstimator, length: int) -> tuple[float, ...]:
        """Return the most that the trees of the first stages reached of each limit."""
        if model.ccp_alpha > 0:
            return (inf,)  # Pruning hides the depth that was grown.
        return (max(tree.tree_.max_depth for tree in model.estimators_[:length].flat),)

    def trainer(self, group: CandidateGroup) -> Callable[[int, Params], BoostingRun]:
        methods = group.response_methods(
            "predict", "predict_proba", "decision_function"
        )

        def train(idx: int, settings: Params) -> BoostingRun:
            model = self.fit(group, idx)
            return BoostingRun(
                getattr(model, "classes_", None),
                partial(_staged_responses, model, methods, group.data.evaluate),
                partial(self.tree_sizes, model),
            )

        return train


class HistGradientBoostingStages(GradientBoostingStages):
    """Serves ``HistGradientBoosting*`` through its ``staged_*`` methods."""

    parameters = ("max_iter", "max_depth", "max_leaf_nodes")
    length = "max_iter"
    limits = ("max_depth", "max_leaf_nodes")
    min_candidates = 2

    def fit(self, group: CandidateGroup, idx: int) -> BaseEstimator:
        return group.fit(idx)

    def tree_sizes(self, model: BaseEstimator, length: int) -> tuple[float, ...]:
        return histogram_tree_sizes(model, length) if IS_TESTED_RELEASE else (inf, inf)


class TruncatedGradientBoosting(TruncatedModels):
    """Serves every number of stages with a fitted ``GradientBoosting*``."""

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        names = "estimators_", "train_score_", "oob_improvement_", "oob_scores_"
        model = shallow_copy_with(model, **_first_entries(model, names, length))
        model.n_estimators_ = len(model.estimators_)
        if hasattr(model, "oob_scores_"):
            model.oob_score_ = model.oob_scores_[-1]
        return model


class TruncatedHistGradientBoosting(TruncatedModels):
    """Serves every number of stages with a fitted ``HistGradientBoosting*``."""

    parameters = ("max_iter",)

    def check(self, estimator: BaseEstimator) -> None:
        if not IS_TESTED_RELEASE:
            raise CannotShare("this release of scikit-learn is not tested")

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        # The first score is that of the model without trees.
        scores = _first_entries(
            model, ("train_score_", "validation_score_"), length + 1
        )
        return shallow_copy_with(
            model, **scores, **first_histogram_stages(model, length)
        )


class TruncatedAdaBoost(TruncatedModels):
    """Serves every number of stages with a fitted ``AdaBoost*``.

    The classifier's ``staged_*`` methods round differently, so they are not used.
    """

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        names = "estimators_", "estimator_weights_", "estimator_errors_"
        return shallow_copy_with(model, **_first_entries(model, names, length))


def _first_entries(model: BaseEstimator, names: Sequence[str], length: int) -> Params:
    return {n: getattr(model, n)[:length] for n in names if hasattr(model, n)}


def _staged_responses(
    model: BaseEstimator,
    methods: Sequence[str],
    inputs: Sequence[MatrixLike],
    lengths: Sequence[int],
) -> Iterator[ResponsesBySet]:
    """Yield a fitted model's responses after each of some increasing lengths."""
    stages = [{m: _at_stages(model, m, X, lengths) for m in methods} for X in inputs]
    for _ in lengths:
        with estimator_errors():
            responses = [{m: next(table[m]) for m in methods} for table in stages]
        yield responses


def _at_stages(
    model: BaseEstimator, method: str, X: MatrixLike, lengths: Sequence[int]
) -> Iterator[np.ndarray]:
    staged = getattr(model, f"staged_{method}")(X)
    response, n_done = next(staged), 1
    for length in lengths:
        # A run that stopped early is also what every longer one would have been.
        for _, response in zip(range(n_done, length), staged):  # noqa: B007
            pass
        n_done = length
        # For two classes, the staged methods give decisions as a column, and the
        # label of a single row as a scalar.
        if method == "predict" and hasattr(model, "classes_"):
            yield np.array(response, dtype=model.classes_.dtype, ndmin=1)
        elif method == "decision_function" and response.shape[1:] == (1,):
            yield response[:, 0]
        else:
            yield response
