"""Gradient boosting: a short run is the first stages of a longer one."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .base import CandidateGroup, Path, Predictions


def _at_stages(model: Any, method: str, X: Any, stages: list[int]) -> np.ndarray:
    responses = {}
    for stage, response in enumerate(getattr(model, f"staged_{method}")(X), 1):
        if stage in stages:
            responses[stage] = response.copy()
    # A run that stopped early is also what every longer one would have been.
    stack = np.array([responses.get(stage, response) for stage in stages])
    is_column = method == "decision_function" and stack.shape[2:] == (1,)
    return stack[:, :, 0] if is_column else stack


def _share(job: CandidateGroup, length: str) -> Iterator[Predictions]:
    methods = job.response_methods("predict", "predict_proba", "decision_function")
    stages = [getattr(model, length) for model in job.models]
    longest = job.fit(int(np.argmax(stages)))
    values = [
        {method: _at_stages(longest, method, query, stages) for method in methods}
        for query in job.queries
    ]
    yield Predictions(
        list(range(len(stages))), getattr(longest, "classes_", None), values
    )


BOOSTING = Path(("n_estimators",), partial(_share, length="n_estimators"))
HISTOGRAM_BOOSTING = Path(("max_iter",), partial(_share, length="max_iter"))
