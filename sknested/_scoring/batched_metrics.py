"""Deciding when a formula may stand in for one of scikit-learn's metrics.

scikit-learn spends far longer validating a small test set than scoring it. The
formulas skip that, so they get only input that is plainly valid.
"""

import inspect
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn import metrics

from .._utils.fixes.scoring import ERRORS_HAVE_TYPE_OF_PREDICTIONS
from .._utils.typing import Params, VectorLike
from . import formulas
from .predictions import EvaluationSet, label_kind


class Inputs(NamedTuple):
    """The targets, and a stack of responses from the named method of some models."""

    truth: EvaluationSet
    method: str
    values: np.ndarray
    classes: np.ndarray | None
    weights: np.ndarray | None


# The targets and responses as a formula takes them, or None if it does not apply.
Prepared: TypeAlias = tuple[np.ndarray, np.ndarray] | None


def _numbers(inputs: Inputs) -> Prepared:
    y, values = inputs.truth.numbers, inputs.values
    if y is None or y.ndim != 1 or values.shape[1:] != y.shape:
        return None
    if inputs.method != "predict" or values.dtype not in (np.float32, np.float64):
        return None
    dtype: np.dtype = np.dtype(np.float64)
    if ERRORS_HAVE_TYPE_OF_PREDICTIONS:
        dtype = values.dtype
    elif values.dtype == np.float32 and inputs.weights is None:
        # scikit-learn computes in the widest type of float among its arguments.
        own = getattr(inputs.truth.y, "dtype", None)
        if not isinstance(own, np.dtype):
            return None
        dtype = own if own == np.float64 else values.dtype
    return y.astype(dtype, copy=False), values.astype(dtype, copy=False)


def _labels(inputs: Inputs) -> Prepared:
    truth, values = inputs.truth, inputs.values
    if inputs.method != "predict" or truth.kind is None or values.ndim != 2:
        return None
    y = np.asarray(truth.array)
    if values.shape[1] != len(y) or label_kind(values) != truth.kind:
        return None
    return y, values


def _codes(inputs: Inputs) -> Prepared:
    """Encode the labels by their position among all true and predicted ones."""
    if _labels(inputs) is None or len(inputs.truth.encoded[0]) < 2:
        return None
    (present, codes), values = inputs.truth.encoded, inputs.values
    predicted = np.searchsorted(present, values).clip(max=len(present) - 1)
    is_absent = present[predicted] != values
    if is_absent.any():
        labels = np.union1d(present, values[is_absent])
        return np.searchsorted(labels, present)[codes], np.searchsorted(labels, values)
    return codes, predicted


def _averaged_codes(inputs: Inputs, pos_label: Hashable) -> Prepared:
    # A scorer checks `pos_label` against two classes, even if the metric ignores it.
    labels = _as_list(inputs.classes)
    if pos_label is not None and len(labels) < 3 and pos_label not in labels:
        return None
    return _codes(inputs)


def _binary_codes(inputs: Inputs, pos_label: Hashable) -> Prepared:
    """Encode two labels so that the positive one is 1."""
    labels = _as_list(inputs.classes)
    if len(labels) != 2 or pos_label not in labels:
        return None
    if inputs.truth.codes_among(inputs.classes) is None:
        return None
    codes = _codes(inputs)
    if codes is None or max(codes[0].max(), codes[1].max()) > 1:
        return None
    return codes if labels[1] == pos_label else (1 - codes[0], 1 - codes[1])


def _as_list(classes: np.ndarray | None) -> list:
    return classes.tolist() if isinstance(classes, np.ndarray) else []


def _confidence(inputs: Inputs) -> Prepared:
    """Return the confidence in the second of two classes."""
    codes, values = inputs.truth.codes_among(inputs.classes), inputs.values
    if codes is None or len(_as_list(inputs.classes)) != 2:
        return None
    if inputs.method == "predict_proba" and values.shape[1:] == (len(codes), 2):
        values = values[:, :, 1]
    elif inputs.method != "decision_function" or values.shape[1:] != codes.shape:
        return None
    is_valid = values.dtype in (np.float32, np.float64) and np.isfinite(values).all()
    return (codes, values) if is_valid else None


def _confidence_in_one(inputs: Inputs) -> Prepared:
    return _confidence(inputs) if _as_list(inputs.classes)[1:] == [1] else None


def _confidence_by_class(inputs: Inputs) -> Prepared:
    is_binary = len(_as_list(inputs.classes)) == 2
    return _confidence(inputs) if is_binary else _probabilities(inputs)


def _probabilities(inputs: Inputs) -> Prepared:
    codes, values = inputs.truth.codes_among(inputs.classes), inputs.values
    n_classes = len(_as_list(inputs.classes))
    if codes is None or inputs.method != "predict_proba" or n_classes < 2:
        return None
    if values.dtype not in (np.float32, np.float64):
        return None
    if values.shape[1:] != (len(codes), n_classes):
        return None
    if n_classes == 2:
        # Scorers pass on only the second column.
        values = np.stack([1 - values[:, :, 1], values[:, :, 1]], axis=-1)
    is_valid = ((values >= 0) & (values <= 1)).all()
    tolerance = 1e-10 if values.dtype == np.float64 else 1e-6
    sums_to_one = (np.abs(values.sum(axis=-1) - 1) < tolerance).all()
    return (codes, values) if is_valid and sums_to_one else None


def _brier_probabilities(inputs: Inputs) -> Prepared:
    # With other labels than these, the metric has rules of its own for pos_label.
    labels = _as_list(inputs.classes)
    if inputs.truth.kind != "number" or (len(labels) == 2 and labels[1] != 1):
        return None
    return _probabilities(inputs)


@dataclass(frozen=True, eq=False)
class BatchedMetric:
    """A formula that replaces `function`, called with `keywords`, where it applies."""

    function: Callable[..., float]
    prepare: Callable[[Inputs], Prepared]
    formula: Callable[..., np.ndarray]
    takes_weights: bool = True
    keywords: tuple[tuple[str, Hashable], ...] = ()

    def __call__(
        self,
        truth: EvaluationSet,
        method: str,
        values: np.ndarray,
        classes: np.ndarray | None,
        sample_weight: VectorLike | None,
    ) -> np.ndarray | None:
        """Score a stack of responses, or return None to leave it to scikit-learn."""
        weights, is_single = None, values.dtype == np.float32
        if sample_weight is not None:
            weights = EvaluationSet(sample_weight, {}).numbers
            if not self.takes_weights or weights is None or weights.ndim != 1:
                return None
            if weights.shape != values.shape[1:2] or (weights < 0).any():
                return None
            # Unless the weights are doubles, the mean may be in single precision.
            dtype = getattr(sample_weight, "dtype", None)
            is_double = isinstance(dtype, np.dtype) and dtype == np.float64
            if np.asarray(sample_weight).dtype == np.float32 or (
                is_single and not is_double
            ):
                return None
        prepared = self.prepare(Inputs(truth, method, values, classes, weights))
        if prepared is None or len(prepared[0]) < 2:
            return None
        if weights is not None and not weights.any():
            return None
        dtypes = np.asarray(truth.array).dtype.char, values.dtype.char
        if not matches_sklearn(self, weights is not None, *dtypes):
            return None
        with np.errstate(all="ignore"):
            scores = self.formula(
                prepared[0], np.ascontiguousarray(prepared[1]), weights
            )
        return scores.astype(np.float64, copy=False)


@cache
def matches_sklearn(
    metric: BatchedMetric, is_weighted: bool, y_type: str, response_type: str
) -> bool:
    """Compare a formula with the installed scikit-learn, once per process.

    A release that rounds differently would break ties differently, so the formula is
    then left unused. The types are NumPy's character codes.
    """
    rng, keywords = np.random.default_rng(0), dict(metric.keywords)
    n_rows, n_compared = 150, 0
    weights = rng.random(n_rows) if is_weighted else None
    dtype = np.float32 if response_type == "f" else np.float64
    for n_classes in (2, 3):
        classes = np.arange(n_classes, dtype=y_type if y_type in "fd" else int)
        if (label := keywords.get("pos_label")) not in (None, 0, 1):
            classes = np.sort(np.array([*range(n_classes - 1), label]))
        y = rng.choice(classes, size=n_rows)
        # Two of the four candidates have tied probabilities.
        proba = rng.integers(1, [[[10**6]], [[4]]] * 2, size=(4, n_rows, n_classes))
        proba = (proba / proba.sum(axis=-1, keepdims=True)).astype(dtype)
        for method, values in [
            ("predict", classes[proba.argmax(axis=-1)]),
            ("predict", proba[:, :, 0] / 7),
            ("predict_proba", proba),
        ]:
            truth = EvaluationSet(y, {})
            prepared = metric.prepare(Inputs(truth, method, values, classes, weights))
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
                    metric.function(y, v, sample_weight=weights, **keywords)
                    for v in values
                ]
            if ours.tolist() != theirs:
                return False
            n_compared += 1
    return n_compared > 0


# These apply if the metric is called without keywords.
_PLAIN_METRICS = [
    BatchedMetric(metrics.accuracy_score, _labels, formulas.accuracy),
    BatchedMetric(metrics.balanced_accuracy_score, _codes, formulas.balanced_accuracy),
    BatchedMetric(metrics.matthews_corrcoef, _codes, formulas.matthews, False),
    BatchedMetric(metrics.roc_auc_score, _confidence, formulas.roc_auc),
    BatchedMetric(
        metrics.average_precision_score, _confidence_in_one, formulas.average_precision
    ),
    BatchedMetric(metrics.log_loss, _probabilities, formulas.log_loss),
    BatchedMetric(metrics.brier_score_loss, _brier_probabilities, formulas.brier),
    BatchedMetric(metrics.r2_score, _numbers, formulas.r2),
    BatchedMetric(
        metrics.explained_variance_score, _numbers, formulas.explained_variance
    ),
    BatchedMetric(metrics.mean_squared_error, _numbers, formulas.squared_error),
    BatchedMetric(
        metrics.root_mean_squared_error, _numbers, formulas.root_squared_error
    ),
    BatchedMetric(metrics.mean_absolute_error, _numbers, formulas.absolute_error),
    BatchedMetric(
        metrics.median_absolute_error, _numbers, formulas.median_error, False
    ),
    BatchedMetric(
        metrics.mean_absolute_percentage_error, _numbers, formulas.relative_error
    ),
]
_ONE_AGAINST_REST = BatchedMetric(
    metrics.roc_auc_score,
    _confidence_by_class,
    formulas.one_against_rest_auc,
    keywords=(("multi_class", "ovr"),),
)
_CLASS_RATES = {
    metrics.precision_score: "precision",
    metrics.recall_score: "recall",
    metrics.f1_score: "f",
    metrics.fbeta_score: "f",
}


def find_batched_metric(
    function: Callable[..., float], keywords: Params
) -> BatchedMetric | None:
    """Return the formula for a metric that is called with these keywords, if any."""
    if not inspect.isfunction(function) or not all(
        type(value) in (str, int, float, type(None)) for value in keywords.values()
    ):
        return None
    items = tuple(sorted(keywords.items()))
    if function in _CLASS_RATES:
        return _class_rate(function, items)
    if function is metrics.roc_auc_score and items == _ONE_AGAINST_REST.keywords:
        return _ONE_AGAINST_REST
    known = (metric for metric in _PLAIN_METRICS if metric.function is function)
    return None if keywords else next(known, None)


@cache
def _class_rate(
    function: Callable[..., float], keywords: tuple[tuple[str, Hashable], ...]
) -> BatchedMetric | None:
    """Return the formula for precision, recall or an F-score."""
    given: Params = dict(keywords)
    average, pos_label = given.pop("average", "binary"), given.pop("pos_label", 1)
    undefined = {"warn": np.nan, 0: 0.0, 1: 1.0}.get(given.pop("zero_division", "warn"))
    beta = given.pop("beta", None) if function is metrics.fbeta_score else 1
    if (
        given
        or undefined is None
        or not (isinstance(beta, int | float) and 0 < beta < 1e6)
    ):
        return None
    if average == "binary" and pos_label is not None:
        prepare = partial(_binary_codes, pos_label=pos_label)
    elif average in ("macro", "micro", "weighted") and pos_label in (None, 1):
        prepare = partial(_averaged_codes, pos_label=pos_label)
    else:
        return None
    settings = formulas.Rate(_CLASS_RATES[function], average, beta, undefined)
    formula = partial(formulas.class_rate, rate=settings)
    return BatchedMetric(function, prepare, formula, keywords=keywords)
