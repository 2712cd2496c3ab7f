"""Deciding when a formula may stand in for one of scikit-learn's metrics.

scikit-learn spends far longer validating a small test set than scoring it. The
formulas skip that, so they get only input that is plainly valid.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import metrics

from . import formulas
from .evaluation_set import EvaluationSet, label_kind

Prepared = tuple[np.ndarray, np.ndarray] | None


def _numbers(
    truth: EvaluationSet, method: str, values: np.ndarray, classes: Any
) -> Prepared:
    y = truth.numbers
    if y is None or method != "predict" or values.dtype != np.float64:
        return None
    return (y, values) if y.ndim == 1 and values.shape[1:] == y.shape else None


def _labels(
    truth: EvaluationSet, method: str, values: np.ndarray, classes: Any
) -> Prepared:
    if method != "predict" or truth.kind is None or values.ndim != 2:
        return None
    y = np.asarray(truth.array)
    if values.shape[1] != len(y) or label_kind(values) != truth.kind:
        return None
    return y, values


def _codes(
    truth: EvaluationSet, method: str, values: np.ndarray, classes: Any
) -> Prepared:
    if _labels(truth, method, values, classes) is None:
        return None
    present, codes = truth.encoded
    predicted = np.searchsorted(present, values).clip(max=len(present) - 1)
    if len(present) < 2 or (present[predicted] != values).any():
        return None
    return codes, predicted


def _binary_codes(
    truth: EvaluationSet, method: str, values: np.ndarray, classes: Any
) -> Prepared:
    if not (
        truth.kind and _ends_with_one(truth.encoded[0]) and _ends_with_one(classes)
    ):
        return None
    return _codes(truth, method, values, classes)


def _ends_with_one(classes: Any) -> bool:
    """Tell whether the default positive label, 1, is the second of two classes."""
    return isinstance(classes, np.ndarray) and classes.tolist()[1:] == [1]


def _confidence(
    truth: EvaluationSet, method: str, values: np.ndarray, classes: Any
) -> Prepared:
    codes = truth.codes_among(classes)
    if codes is None or len(classes) != 2 or values.dtype != np.float64:
        return None
    if method == "predict_proba" and values.shape[1:] == (len(codes), 2):
        values = values[:, :, 1]
    elif method != "decision_function" or values.shape[1:] != codes.shape:
        return None
    return (codes, values) if np.isfinite(values).all() else None


def _confidence_in_one(
    truth: EvaluationSet, method: str, values: np.ndarray, classes: Any
) -> Prepared:
    if not _ends_with_one(classes):
        return None
    return _confidence(truth, method, values, classes)


def _probabilities(
    truth: EvaluationSet, method: str, values: np.ndarray, classes: Any
) -> Prepared:
    codes = truth.codes_among(classes)
    if codes is None or method != "predict_proba" or values.dtype != np.float64:
        return None
    if len(classes) < 2 or values.shape[1:] != (len(codes), len(classes)):
        return None
    if len(classes) == 2:
        # Scorers pass on only the second column.
        values = np.stack([1 - values[:, :, 1], values[:, :, 1]], axis=-1)
    is_valid = ((values >= 0) & (values <= 1)).all()
    sums_to_one = (np.abs(values.sum(axis=-1) - 1) < 1e-10).all()
    return (codes, values) if is_valid and sums_to_one else None


def _brier_probabilities(
    truth: EvaluationSet, method: str, values: np.ndarray, classes: Any
) -> Prepared:
    # With other labels than these, the metric has rules of its own for pos_label.
    if truth.kind != "number" or np.ndim(classes) != 1:
        return None
    if len(classes) == 2 and not _ends_with_one(classes):
        return None
    return _probabilities(truth, method, values, classes)


def _many_probabilities(
    truth: EvaluationSet, method: str, values: np.ndarray, classes: Any
) -> Prepared:
    is_multiclass = values.ndim == 3 and values.shape[-1] > 2
    return _probabilities(truth, method, values, classes) if is_multiclass else None


class BatchedMetric:
    """A formula, with the conditions under which it replaces `function`."""

    def __init__(
        self,
        function: Callable,
        prepare: Callable[..., Prepared],
        formula: Callable[..., np.ndarray],
        *,
        weighted: bool = False,
        **keywords: Any,
    ) -> None:
        self.function = function
        self.prepare = prepare
        self.formula = formula
        self.weighted = weighted
        self.keywords = keywords

    def __call__(
        self,
        truth: EvaluationSet,
        method: str,
        values: np.ndarray,
        classes: Any,
        sample_weight: Any,
    ) -> np.ndarray | None:
        """Score a stack of responses, or return None to leave it to scikit-learn."""
        prepared = self.prepare(truth, method, values, classes)
        if prepared is None:
            return None
        weights = None
        if sample_weight is not None:
            weights = EvaluationSet(sample_weight, {}).numbers
            if not self.weighted or weights is None or (weights < 0).any():
                return None
            # In single precision, scikit-learn may average in single precision.
            is_single = np.asarray(sample_weight).dtype == np.float32
            if is_single or weights.shape != prepared[0].shape:
                return None
        if len(prepared[0]) < 2 or not _matches_sklearn(self, weights is not None):
            return None
        with np.errstate(all="ignore"):
            return self.formula(prepared[0], np.ascontiguousarray(prepared[1]), weights)


@cache
def _matches_sklearn(metric: BatchedMetric, weighted: bool) -> bool:
    """Compare a formula with the installed scikit-learn, once per process.

    A release that rounds differently would break ties differently, so the
    formula is then left unused.
    """
    rng = np.random.default_rng(0)
    n_rows, n_compared = 150, 0
    weights = rng.random(n_rows) if weighted else None
    for n_classes in (2, 3):
        y = rng.integers(n_classes, size=n_rows)
        proba = rng.dirichlet(np.ones(n_classes), size=(2, n_rows))
        examples = [
            ("predict", proba.argmax(axis=-1)),
            ("predict", proba[:, :, 0] + y),
            ("predict_proba", proba),
        ]
        for method, values in examples:
            prepared = metric.prepare(
                EvaluationSet(y, {}), method, values, np.unique(y)
            )
            if prepared is None:
                continue
            ours = metric.formula(
                prepared[0], np.ascontiguousarray(prepared[1]), weights
            )
            if method == "predict_proba" and n_classes == 2:
                values = values[:, :, 1]
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                theirs = [
                    metric.function(y, v, sample_weight=weights, **metric.keywords)
                    for v in values
                ]
            if ours.tolist() != theirs:
                return False
            n_compared += 1
    return n_compared > 0


def _build_table() -> list[BatchedMetric]:
    weighted: list[tuple[Any, Any, Any]] = [
        (metrics.accuracy_score, _labels, formulas.accuracy),
        (metrics.r2_score, _numbers, formulas.r2),
        (metrics.mean_squared_error, _numbers, formulas.squared_error),
        (metrics.root_mean_squared_error, _numbers, formulas.root_squared_error),
        (metrics.mean_absolute_error, _numbers, formulas.absolute_error),
        (metrics.mean_absolute_percentage_error, _numbers, formulas.relative_error),
        (metrics.log_loss, _probabilities, formulas.log_loss),
        (metrics.brier_score_loss, _brier_probabilities, formulas.brier),
    ]
    mean_recall = partial(formulas.class_rate, rate="recall", average="macro")
    table = [BatchedMetric(*entry, weighted=True) for entry in weighted] + [
        BatchedMetric(metrics.balanced_accuracy_score, _codes, mean_recall),
        BatchedMetric(metrics.matthews_corrcoef, _codes, formulas.matthews),
        BatchedMetric(metrics.roc_auc_score, _confidence, formulas.roc_auc),
        BatchedMetric(
            metrics.roc_auc_score,
            _many_probabilities,
            formulas.one_against_rest_auc,
            multi_class="ovr",
        ),
        BatchedMetric(
            metrics.average_precision_score,
            _confidence_in_one,
            formulas.average_precision,
        ),
    ]
    spellings: list[dict[str, Any]] = [{}, {"pos_label": None}]
    for rate in ("precision", "recall", "f1"):
        function = getattr(metrics, f"{rate}_score")
        of_class_one = partial(formulas.class_rate, rate=rate, average=1)
        table.append(BatchedMetric(function, _binary_codes, of_class_one))
        table.append(
            BatchedMetric(function, _binary_codes, of_class_one, average="binary")
        )
        for average in ("macro", "micro", "weighted"):
            averaged = partial(formulas.class_rate, rate=rate, average=average)
            for keywords in spellings:
                table.append(
                    BatchedMetric(
                        function, _codes, averaged, average=average, **keywords
                    )
                )
    return table


BATCHED_METRICS = _build_table()


def find_batched_metric(
    function: Callable, keywords: dict[str, Any]
) -> BatchedMetric | None:
    """Return the formula for a metric called with exactly these keywords."""
    if not all(isinstance(value, str | None) for value in keywords.values()):
        return None
    for metric in BATCHED_METRICS:
        if metric.function is function and metric.keywords == keywords:
            return metric
    return None
