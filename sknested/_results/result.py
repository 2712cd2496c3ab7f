"""The plain data behind a report."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._engine.folds import FoldResult
from .._model_selection.indices import Split
from .._model_selection.layout import FoldLayout
from .._scoring.metric_info import MetricInfo
from .._utils.indexing import count_rows, is_frame


@dataclass
class NestedCVResult:
    """The outer folds of one nested search. Fitted searches pickle this.

    `scores` and `scales` go by the suffix of the ``test_`` keys. `metric` is the
    one to report, and `picks_winners` says if inner scores are in its terms.
    """

    splits: list[Split]
    folds: list[FoldResult]
    scores: dict[str, np.ndarray]
    scales: dict[str, MetricInfo]
    metric: str
    picks_winners: bool
    best_score: float
    estimator_type: str | None
    notes: list[str]
    n_rows: int
    n_features: int | None
    feature_names: list[Any] | None
    y: np.ndarray | None
    sample_weight: np.ndarray | None
    has_groups: bool = False

    @cached_property
    def layout(self) -> FoldLayout:
        """How the outer splits are arranged."""
        tests = [split.test.positions() for split in self.splits]
        return FoldLayout.of(tests, [s.train.size for s in self.splits], self.n_rows)

    @property
    def is_tuned(self) -> bool:
        """Whether there was an inner search."""
        return any(fold.params or fold.inner_results for fold in self.folds)

    @property
    def has_labels(self) -> bool:
        """Whether `y` is one column of class labels."""
        is_column = self.y is not None and self.y.size == self.n_rows
        return is_column and self.estimator_type == "classifier"

    @property
    def inner_scores(self) -> np.ndarray:
        """Each fold winner's mean inner score."""
        return np.array([fold.inner_score for fold in self.folds], dtype=float)

    def label(self, key: str) -> str:
        """Return the name to show for a metric."""
        return self.scales[key].label if key == "score" else key

    def key_of(self, metric: str | None) -> str:
        """Find a metric by its key or by scikit-learn's name for it."""
        if metric is None or metric in self.scores:
            return metric or self.metric
        for key, scale in self.scales.items():
            if scale.label == metric:
                return key
        raise ValueError(
            f"{metric!r} is not among the outer metrics, "
            f"{[self.label(key) for key in self.scores]}. Add it to scoring, or use "
            "pooled_score."
        )


def describe_data(X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
    """Return the fields of a `NestedCVResult` that describe the data."""
    shape = getattr(X, "shape", None)
    if shape is None and len(X) and isinstance(X[0], list | tuple | np.ndarray):
        shape = len(X), len(X[0])
    return {
        "n_rows": count_rows(X),
        "n_features": shape[1] if shape is not None and len(shape) > 1 else None,
        "feature_names": list(X.columns) if is_frame(X) else None,
        "y": _as_array(y),
        "sample_weight": _as_array(sample_weight)
        if count_rows(sample_weight)
        else None,
    }


def _as_array(values: Any) -> np.ndarray | None:
    if values is None or sparse.issparse(values):
        return None if values is None else values.toarray()
    try:
        return np.asarray(values).copy()
    except ValueError:  # sequences of unequal length
        return np.fromiter(values, dtype=object)
