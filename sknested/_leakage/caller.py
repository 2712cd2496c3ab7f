"""Noticing a search that is fitted after other steps of a stock ``Pipeline``."""

import sys
from typing import Any

from sklearn.pipeline import Pipeline

from .._exceptions import warn_of_leak
from .._utils.estimators import is_passthrough

_FRAMES_SEARCHED = 40


def warn_if_late_pipeline_step(search: Any) -> bool:
    """Warn, and return True, if the call stack shows earlier steps. Best effort."""
    frame, step = sys._getframe(), search
    for _ in range(_FRAMES_SEARCHED):
        if frame.f_back is None:
            break
        frame = frame.f_back
        if frame.f_code.co_name not in ("fit", "_fit", "fit_transform", "fit_predict"):
            continue
        pipeline = frame.f_locals.get("self")
        if not isinstance(pipeline, Pipeline):
            continue
        place = [i for i, (_, held) in enumerate(pipeline.steps) if held is step]
        if not place:
            # A FoldSafePipeline fits clones, and may itself be a later step.
            step = pipeline if hasattr(pipeline, "on_leak") else step
            continue
        earlier = [
            n for n, held in pipeline.steps[: place[0]] if not is_passthrough(held)
        ]
        if earlier:
            warn_of_leak(
                f"{type(search).__name__} is being fitted after the steps {earlier} "
                "of a Pipeline. They have seen its test rows, so nested_score_ may be "
                "too good. Either put the whole pipeline inside the search, or use "
                "FoldSafePipeline, which refits the steps before a final search in "
                "each of its folds."
            )
            return True
        step = pipeline
    return False
