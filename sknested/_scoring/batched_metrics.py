"""Deciding when a formula may stand in for one of scikit-learn's metrics.

scikit-learn spends far longer validating a small test set than scoring it. The
formulas skip that, so they get only input that is plainly valid.
"""

import inspect
from collections.abc import Callable, Hashable
from functools import cache, partial
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
from sklearn import metrics

from .._utils.fixes.scoring import ERRORS_HAVE_TYPE_OF_PREDICTIONS, ScorerParts
from .._utils.typing import Params, VectorLike
from . import formulas
from .predictions import EvaluationSet, Responses, label_kind

_FLOATS = (np.float32, np.float64)


class Inputs(NamedTuple):
    """The targets, and a stack of responses from `method` of models with `classes`."""

    truth: EvaluationSet
    method: str
    values: np.ndarray
    classes: list
    pos_label: Hashable


# The targets and responses as a formula takes them, or None if it does not apply.
Prepared: TypeAlias = tuple[np.ndarray, np.ndarray] | None


def _numbers(inputs: Inputs) -> Prepared:
    y, values = inputs.truth.numbers, inputs.values
    if y is None or y.ndim != 1 or values.shape[1:] != y.shape:
        return None
    if inputs.method != "predict" or values.dtype not in _FLOATS:
        return None
    dtype = values.dtype
    if dtype == np.float32 and not ERRORS_HAVE_TYPE_OF_PREDICTIONS:
        # scikit-learn computes in the widest type of float among its arguments.
        own = getattr(inputs.truth.y, "dtype", None)
        if not isinstance(own, np.dtype):
            return None
        dtype = own if own == np.float64 else dtype
    return y.astype(dtype, copy=False), values.astype(dtype, copy=False)


def _labels(inputs: Inputs) -> Prepared:
    truth, values = inputs.truth, inputs.values
    if inputs.method != "predict" or truth.kind is None:
        return None
    y = np.asarray(truth.array)
    is_valid = values.shape[1:] == y.shape and label_kind(values) == truth.kind
    return (y, values) if is_valid else None


def _codes(inputs: Inputs) -> Prepared:
    """Encode the labels by their position among all true and predicted ones."""
    if _labels(inputs) is None or len(inputs.truth.encoded[0]) < 2:
        return None
    (present, codes), values = inputs.truth.encoded, inputs.values
    predicted = np.searchsorted(present, values).clip(max=len(present) - 1)
    is_absent = present[predicted] != values
    if not is_absent.any():
        return codes, predicted
    labels = np.union1d(present, values[is_absent])
    return np.searchsorted(labels, present)[codes], np.searchsorted(labels, values)


def _averaged_codes(inputs: Inputs) -> Prepared:
    # A scorer checks `pos_label` against two classes, even if the metric ignores it.
    is_accepted = len(inputs.classes) > 2 or 1 in inputs.classes
    is_silent = inputs.pos_label is None or (inputs.pos_label == 1 and is_accepted)
    return _codes(inputs) if is_silent else None


def _binary_codes(inputs: Inputs) -> Prepared:
    """Encode two labels so that the positive one is 1."""
    classes, codes = inputs.classes, _codes(inputs)
    if codes is None or len(classes) != 2 or inputs.pos_label not in classes:
        return None
    if inputs.truth.codes_among(classes) is None or max(map(np.max, codes)) > 1:
        return None
    return codes if classes[1] == inputs.pos_label else (1 - codes[0], 1 - codes[1])


def _confidence(inputs: Inputs) -> Prepared:
    """Return the confidence in the second of two classes."""
    codes, values = inputs.truth.codes_among(inputs.classes), inputs.values
    if codes is None or len(inputs.classes) != 2:
        return None
    if inputs.method == "predict_proba" and values.shape[1:] == (len(codes), 2):
        values = values[:, :, 1]
    elif inputs.method != "decision_function" or values.shape[1:] != codes.shape:
        return None
    is_valid = values.dtype in _FLOATS and np.isfinite(values).all()
    return (codes, values) if is_valid else None


def _confidence_in_one(inputs: Inputs) -> Prepared:
    return _confidence(inputs) if inputs.classes[1:] == [1] else None


def _probabilities(inputs: Inputs) -> Prepared:
    codes, values = inputs.truth.codes_among(inputs.classes), inputs.values
    n_classes = len(inputs.classes)
    if codes is None or inputs.method != "predict_proba" or n_classes < 2:
        return None
    if values.dtype not in _FLOATS or values.shape[1:] != (len(codes), n_classes):
        return None
    if n_classes == 2:
        # Scorers pass on only the second column.
        values = np.stack([1 - values[:, :, 1], values[:, :, 1]], axis=-1)
    is_valid = ((values >= 0) & (values <= 1)).all()
    tolerance = 1e-10 if values.dtype == np.float64 else 1e-6
    sums_to_one = (np.abs(values.sum(axis=-1) - 1) < tolerance).all()
    return (codes, values) if is_valid and sums_to_one else None


class Formula(NamedTuple):
    """How a metric's input is checked, and how the metric is then computed.

    With `is_mean`, `compute` takes all candidates at once, and otherwise one.
    """

    prepare: Callable[[Inputs], Prepared]
    compute: Callable
    is_mean: bool = False

    def scores(self, inputs: Inputs, weights: np.ndarray | None) -> np.ndarray | None:
        """Return each candidate's score, or None if the formula does not apply."""
        if weights is not None and inputs.values.dtype == np.float32:
            return None  # the precision of the mean then depends on the release
        prepared = self.prepare(inputs)
        if prepared is None or len(prepared[0]) < 2:
            return None
        y, values = prepared
        with np.errstate(all="ignore"):
            if self.is_mean:
                return self.compute(y, np.ascontiguousarray(values), weights)
            return np.array([self.compute(y, own, weights) for own in values])


# Each with its share of `recall` in `formulas.class_rate`.
_CLASS_RATES = {
    metrics.precision_score: 0,
    metrics.f1_score: 0.5,
    metrics.recall_score: 1,
}
# These apply if the metric is called without keywords.
_PLAIN_FORMULAS = {
    metrics.accuracy_score: Formula(_labels, formulas.accuracy, True),
    metrics.average_precision_score: Formula(
        _confidence_in_one, formulas.average_precision
    ),
    metrics.balanced_accuracy_score: Formula(_codes, formulas.balanced_accuracy),
    metrics.log_loss: Formula(_probabilities, formulas.log_loss, True),
    metrics.mean_absolute_error: Formula(_numbers, formulas.absolute_error, True),
    metrics.mean_absolute_percentage_error: Formula(
        _numbers, formulas.relative_error, True
    ),
    metrics.mean_squared_error: Formula(_numbers, formulas.squared_error, True),
    metrics.r2_score: Formula(_numbers, formulas.r2, True),
    metrics.roc_auc_score: Formula(_confidence, formulas.roc_auc),
    metrics.root_mean_squared_error: Formula(
        _numbers, formulas.root_squared_error, True
    ),
}


def batched_scores(
    parts: ScorerParts,
    method: str,
    responses: Responses,
    classes: np.ndarray | None,
    targets: EvaluationSet,
    metadata: Params,
) -> np.ndarray:
    """Return the scores that a formula gives, and NaN for the others.

    `responses` come from `method` of several models with these `classes`. `metadata`
    holds the keywords that the metric gets for these rows.
    """
    unknown = np.full(len(responses), np.nan)
    if type(responses) is not np.ndarray:
        return unknown
    formula = find_formula(
        parts.function, parts.keywords, responses.dtype == np.float32
    )
    weights = _valid_weights(metadata.get("sample_weight"), responses.shape[1:2])
    usable = set() if weights is None else {"sample_weight"}
    if formula is None or metadata.keys() != usable:
        return unknown
    labels = classes.tolist() if isinstance(classes, np.ndarray) else []
    pos_label = parts.keywords.get("pos_label", 1)
    scores = formula.scores(
        Inputs(targets, method, responses, labels, pos_label), weights
    )
    return unknown if scores is None else parts.sign * scores


def _valid_weights(
    given: VectorLike | None, shape: tuple[int, ...]
) -> np.ndarray | None:
    """Return weights as doubles, or None if scikit-learn may treat them otherwise."""
    column = EvaluationSet(given, {})
    weights = column.numbers
    if weights is None or weights.shape != shape or (weights < 0).any():
        return None
    is_single = np.asarray(column.array).dtype == np.float32
    return weights if weights.any() and not is_single else None


def find_formula(
    function: Callable[..., float], keywords: Params, is_single: bool
) -> Formula | None:
    """Return the formula for a metric that is called with these keywords, if any.

    `is_single` says that the responses are in single precision.
    """
    are_plain = all(type(v) in (str, int, float, type(None)) for v in keywords.values())
    if not (inspect.isfunction(function) and are_plain):
        return None
    if function in _PLAIN_FORMULAS and not keywords:
        return _checked_formula(function, None, is_single)
    # A rate that is not defined is left to scikit-learn, whatever `zero_division` is.
    is_known = keywords.keys() <= {"average", "pos_label", "zero_division"}
    is_valid = keywords.get("zero_division", 0) in (0, 1, "warn")
    if function not in _CLASS_RATES or not (is_known and is_valid):
        return None
    return _checked_formula(function, keywords.get("average", "binary"), is_single)


@cache
def _checked_formula(
    function: Callable, average: str | None, is_single: bool
) -> Formula | None:
    """Return a metric's formula, if it has one that scikit-learn agrees with."""
    formula = _PLAIN_FORMULAS.get(function)
    if average in ("binary", "macro", "weighted"):
        rate = partial(
            formulas.class_rate, recall=_CLASS_RATES[function], average=average
        )
        formula = Formula(
            _binary_codes if average == "binary" else _averaged_codes, rate
        )
        function = partial(function, average=average)
    dtype = np.float32 if is_single else np.float64
    return formula if formula and matches_sklearn(formula, function, dtype) else None


def matches_sklearn(
    formula: Formula, function: Callable[..., float], dtype: type
) -> bool:
    """Compare a formula with the installed scikit-learn, on made-up responses.

    A release that rounds differently would break ties differently.
    """
    rng, n_rows, agreements = np.random.default_rng(0), 150, []
    weightings = None, rng.random(n_rows)
    for n_classes, y_type, weights in product((2, 3), (int, float), weightings):
        classes = list(range(n_classes))
        y: np.ndarray = rng.integers(n_classes, size=n_rows).astype(y_type)
        # Two of the four candidates have tied probabilities.
        proba = rng.integers(1, [[[10**6]], [[4]]] * 2, size=(4, n_rows, n_classes))
        proba = (proba / proba.sum(axis=-1, keepdims=True)).astype(dtype)
        for method, values in [
            ("predict", proba.argmax(axis=-1)),
            ("predict", proba[:, :, 0] / 7),
            ("predict_proba", proba),
        ]:
            inputs = Inputs(EvaluationSet(y, {}), method, values, classes, 1)
            if (ours := formula.scores(inputs, weights)) is not None:
                stack = values[:, :, 1] if values.shape[2:] == (2,) else values
                theirs = [function(y, own, sample_weight=weights) for own in stack]
                agreements.append(ours.tolist() == theirs)
    return bool(agreements) and all(agreements)
