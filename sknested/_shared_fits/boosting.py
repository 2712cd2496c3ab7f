"""Gradient boosting: a short run is the first stages of a longer one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._scoring.predictions import Predictions
from .base import CandidateGroup, SharedFit


def _at_stages(model: Any, method: str, X: Any, stages: list[int]) -> np.ndarray:
    responses = {}
    for stage, response in enumerate(getattr(model, f"staged_{method}")(X), 1):
        if stage in stages:
            responses[stage] = response.copy()
    # A run that stopped early is also what every longer one would have been.
    stack = np.array([responses.get(stage, response) for stage in stages])
    is_column = method == "decision_function" and stack.shape[2:] == (1,)
    return stack[:, :, 0] if is_column else stack


def _share(group: CandidateGroup, length: str) -> Iterator[Predictions]:
    methods = group.response_methods("predict", "predict_proba", "decision_function")
    stages = [getattr(model, length) for model in group.estimators]
    longest = group.fit(int(np.argmax(stages)))
    values = [
        {method: _at_stages(longest, method, query, stages) for method in methods}
        for query in group.data.evaluate
    ]
    yield Predictions(
        list(range(len(stages))), getattr(longest, "classes_", None), values
    )


class BoostingStages(SharedFit):
    """Serves every number of stages, which the parameter `length` sets."""

    needs_seed = True

    def __init__(self, length: str) -> None:
        self.parameters = (length,)

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        return _share(group, self.parameters[0])
