"""Noticing a search that is fitted after other steps of a ``Pipeline``."""

import sys

from sklearn.base import BaseEstimator

from .._composites.registry import inherited_adapter
from .._exceptions import warn_of_leak

_FRAMES_SEARCHED = 40


def warn_if_late_pipeline_step(search: BaseEstimator) -> bool:
    """Warn, and return True, if the call stack shows earlier steps. Best effort."""
    frame, step = sys._getframe(), search
    for _ in range(_FRAMES_SEARCHED):
        if frame.f_back is None:
            break
        frame = frame.f_back
        if frame.f_code.co_name not in ("fit", "_fit", "fit_transform", "fit_predict"):
            continue
        pipeline = frame.f_locals.get("self")
        adapter = inherited_adapter(pipeline)
        if adapter is None or adapter.layout != "sequence":
            continue
        steps = adapter.children(pipeline)
        idx = next((i for i, (_, held) in enumerate(steps) if held is step), None)
        if idx is None:
            # A pipeline that fits clones of its steps may itself be a later step.
            step = pipeline if adapter.fits_clones else step
            continue
        if earlier := [name for name, _ in steps[:idx]]:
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
