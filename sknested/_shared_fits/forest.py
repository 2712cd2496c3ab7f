"""Forests: a small forest is the first trees of a larger one with the same seed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._scoring.predictions import Predictions
from .._utils.estimators import shallow_copy_with
from .base import CandidateGroup, CannotShare, FittedCandidate, SharedFit


def _averages(forest: Any, X: Any, sizes: list[int]) -> np.ndarray:
    """Average the leaf values of the first trees, for each forest size."""
    total, averages = 0.0, {}
    for size, (tree, leaves) in enumerate(
        zip(forest.estimators_, forest.apply(X).T), 1
    ):
        total = total + tree.tree_.value[leaves, 0]
        if size in sizes:
            averages[size] = total / size
    return np.array([averages[size] for size in sizes])


def _share(group: CandidateGroup) -> Iterator[FittedCandidate | Predictions]:
    if group.estimators[0].oob_score:
        raise CannotShare("oob_score depends on all trees")
    sizes = [model.n_estimators for model in group.estimators]
    forest = group.fit(int(np.argmax(sizes)))
    if not group.data.methods or forest.n_outputs_ > 1:
        for member, size in enumerate(sizes):
            trees = forest.estimators_[:size]
            yield FittedCandidate(
                [member],
                shallow_copy_with(forest, n_estimators=size, estimators_=trees),
            )
        return
    group.response_methods("predict", "predict_proba")
    classes = forest.classes_ if is_classifier(forest) else None
    values = []
    for query in group.data.evaluate:
        averages = _averages(forest, query, sizes)
        if classes is None:
            values.append({"predict": averages[:, :, 0]})
        else:
            labels = classes[averages.argmax(axis=-1)]
            values.append({"predict": labels, "predict_proba": averages})
    yield Predictions(list(range(len(sizes))), classes, values)


class ForestTrees(SharedFit):
    """Serves every number of trees."""

    parameters = ("n_estimators",)
    needs_seed = True

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate | Predictions]:
        return _share(group)
