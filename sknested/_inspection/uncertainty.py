"""The interval and the optimism of a record, or why they do not exist."""

from collections import Counter
from numbers import Real

import numpy as np

from .._model_selection.layout import effective_rows
from .._results.result import NestedCVResult
from .._statistics.intervals import (
    Interval,
    UndefinedError,
    auto_interval,
    corrected_t_interval,
)


def check_confidence(confidence: float) -> None:
    """Raise unless `confidence` is a probability."""
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise ValueError(
            f"confidence must lie between 0 and 1, as 0.95 does, but is {confidence!r}."
        )


def interval_of(
    record: NestedCVResult, key: str, confidence: float, method: str
) -> Interval:
    """Return the interval of one metric; raise `UndefinedError` if there is none."""
    scores, scale, layout = record.scores[key], record.metrics[key], record.layout
    if method == "corrected_t":
        return corrected_t_interval(scores, layout.ratio, confidence)
    class_sizes: dict = {}
    if record.has_labels and record.y is not None:
        class_sizes = Counter(record.y[layout.tested].ravel().tolist())
        if "brier" in scale.label and len(class_sizes) <= 2:
            scale = scale._replace(high=1.0)
    cap = effective_rows(scale, len(layout.tested), class_sizes)
    return auto_interval(scores, layout.ratio, confidence, scale, layout.n_folds, cap)


def optimism_of(record: NestedCVResult) -> float:
    """Return the mean inner score minus the nested score."""
    if not record.is_tuned:
        raise UndefinedError("nothing was tuned")
    if not record.picks_winners:
        raise UndefinedError("winners were picked by another metric")
    optimism = record.inner_scores.mean() - record.scores[record.metric].mean()
    if not np.isfinite(optimism):
        raise UndefinedError("some scores are missing")
    return float(optimism)


def nested_score(result: NestedCVResult, key: str) -> float:
    """Return the nested score of one outer metric."""
    return float(result.scores[key].mean())
