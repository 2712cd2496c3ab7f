"""The batched metrics equal scikit-learn's to the last bit, and keep its warnings."""

import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from helpers import SKLEARN_VERSION
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer
from sklearn.utils import get_tags

from sknested._scoring import batched_metrics
from sknested._scoring.batched_metrics import (
    batched_scores,
    find_formula,
)
from sknested._scoring.metric_info import metric_info_of
from sknested._scoring.predictions import EvaluationSet, Predictions
from sknested._scoring.score import StoredResponse, score_predictions
from sknested._scoring.scorers import NamedScorer

SCORERS = {name: NamedScorer("score", get_scorer(name)) for name in get_scorer_names()}
CUSTOM = {
    "macro": make_scorer(metrics.f1_score, average="macro"),
    "zero": make_scorer(metrics.precision_score, average="weighted", zero_division=0),
    "one": make_scorer(metrics.recall_score, average="macro", zero_division=1),
    "first": make_scorer(metrics.recall_score, pos_label=0),
    "text": make_scorer(metrics.f1_score, pos_label="a"),
}


def formula_of(scorer):
    return find_formula(scorer.parts.function, scorer.parts.keywords, False)


BATCHED = {name: scorer for name, scorer in SCORERS.items() if formula_of(scorer)} | {
    name: NamedScorer("score", scorer) for name, scorer in CUSTOM.items()
}


def is_regression(name):
    return name == "r2" or name.endswith("error")


def draw_responses(name, rng, n, classes, dtype, is_coarse=False):
    """Return targets, and the responses of three candidates."""
    if is_regression(name):
        y = (5 * rng.normal(size=n)).astype(rng.choice(["f", "d", "l"]))
        return y, rng.normal(size=(3, n)).astype(dtype)
    y = rng.choice(classes, n)
    if BATCHED[name].methods[-1] == "predict":
        return y, np.array([rng.choice(classes[:k], n) for k in (1, 2, None)])
    stack = rng.integers(1, 4 if is_coarse else 10**6, (3, n, len(classes)))
    return y, (stack / stack.sum(axis=-1, keepdims=True)).astype(dtype)


def result_of(function):
    """Return the scores as text, and the messages of the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            scores = repr(np.ravel(function()).astype(float).tolist())
        except (ValueError, IndexError, ZeroDivisionError):
            return "fails"
    return scores, {str(warning.message) for warning in caught}


@pytest.mark.parametrize("name", BATCHED)
@given(seed=st.integers(0, 10**6))
def test_same_bits_and_warnings(name, seed):
    rng = np.random.default_rng(seed)
    options = [[0, 1], [-1, 1], [1, 2], [False, True], ["a", "b"], [0, 1, 2], range(10)]
    n = rng.choice([1, 2, 7, 20, 40, 300])
    classes = np.array(options[rng.choice([0, 0, *range(7)])])
    y, stack = draw_responses(name, rng, n, classes, rng.choice(["f", "d"]), seed % 2)
    weights = [None, None, rng.random(n), rng.integers(3, size=n)][rng.integers(4)]
    params = {} if weights is None else {"sample_weight": weights}
    scorer = replace(BATCHED[name], route={key: key for key in params})
    method = scorer.methods[-1]
    model = DummyRegressor() if is_regression(name) else DummyClassifier()

    def plain():
        stored = [StoredResponse(get_tags(model), classes, {method: r}) for r in stack]
        return [scorer.scorer(response, None, y, **params) for response in stored]

    def batched():
        predictions = Predictions(range(3), classes, [{method: stack}])
        scores = score_predictions(
            scorer, predictions, 0, EvaluationSet(y, params), model
        )
        for error in scores.errors.values():
            raise error
        return scores.values

    assert result_of(batched) == result_of(plain)


def by_formula(name, y, stack, classes, **metadata):
    parts = BATCHED[name].parts
    targets = EvaluationSet(y, {})
    return batched_scores(parts, parts.methods[-1], stack, classes, targets, metadata)


def test_common_metrics_have_a_formula():
    rates = ("f1", "precision", "recall")
    assert BATCHED.keys() - CUSTOM.keys() == {
        *map("".join, product(rates, ("", "_macro", "_weighted"))),
        *("accuracy", "balanced_accuracy", "roc_auc", "average_precision"),
        *("neg_log_loss", "r2", "neg_mean_absolute_error"),
        *("neg_mean_squared_error", "neg_root_mean_squared_error"),
        "neg_mean_absolute_percentage_error",
    }


@pytest.mark.parametrize("name", BATCHED)
def test_formula_is_used(name):
    rng = np.random.default_rng(0)
    classes = np.array(["a", "b"] if name == "text" else [0, 1])
    # Releases differ in the precision in which they compute the other metrics.
    is_common = name in ("roc_auc", "r2", "neg_mean_squared_error")
    is_common |= (name, SKLEARN_VERSION) == ("neg_log_loss", (1, 9))
    for dtype in "fd" if is_common else "d":
        y, stack = draw_responses(name, rng, 30, classes, dtype)
        assert np.isfinite(by_formula(name, y, stack, classes)[1:]).all()
    weighted = by_formula(name, y, stack, classes, sample_weight=rng.random(30))
    assert np.isfinite(weighted[1:]).all()


def test_classes_missing_from_either_side_need_no_call_to_scikit_learn():
    y, stack = np.array([0, 0, 1, 3]), np.array([[0, 0, 0, 0], [0, 2, 1, 3]])
    scores = by_formula("f1_macro", y, stack, np.arange(4))
    assert scores.tolist() == [metrics.f1_score(y, p, average="macro") for p in stack]


def test_formula_that_rounds_differently_is_not_used(monkeypatch):
    right = find_formula(metrics.r2_score, {}, False)
    off = right._replace(compute=lambda *args: right.compute(*args) * (1 + 1e-15))
    monkeypatch.setitem(batched_metrics._PLAIN_FORMULAS, metrics.r2_score, off)
    uncached = batched_metrics._checked_formula.__wrapped__
    monkeypatch.setattr(batched_metrics, "_checked_formula", uncached)
    assert find_formula(metrics.r2_score, {}, False) is None


def test_every_stock_scorer_has_a_bound():
    for name, metric in SCORERS.items():
        scale = metric_info_of(metric, None)
        assert np.isfinite(scale.low) or np.isfinite(scale.high), name
        assert scale.label == name
