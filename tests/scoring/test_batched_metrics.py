"""The lean metrics equal scikit-learn's to the last bit."""

import numpy as np
import pytest
from helpers import quiet
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import get_tags

from sknested._scoring import batched_metrics as direct
from sknested._scoring.evaluation_set import EvaluationSet
from sknested._scoring.metric_info import metric_info_of
from sknested._scoring.predictions import Predictions
from sknested._scoring.score import StoredResponse, score_predictions
from sknested._scoring.scorers import NamedScorer

SCORERS = {name: NamedScorer("score", get_scorer(name)) for name in get_scorer_names()}
LEAN = [
    n for n, m in SCORERS.items() if direct.find_batched_metric(m.parts[0], m.parts[2])
]


def result_of(function, *args):
    with quiet():
        try:
            return repr(np.ravel(function(*args)).astype(float).tolist())
        except ValueError:
            return "fails"


@pytest.mark.parametrize("name", LEAN)
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([1, 2, 7, 40, 300]),
    classes=st.sampled_from(
        [[0, 1], [-1, 1], [1, 2], [False, True], ["a", "b"], [0, 1, 2], list(range(10))]
    ),
    weighted=st.booleans(),
    coarse=st.booleans(),
)
def test_same_bits(name, seed, n, classes, weighted, coarse):
    rng, classes = np.random.default_rng(seed), np.array(classes)
    route = {"sample_weight": "w"} if weighted else {}
    metric, params = NamedScorer("score", get_scorer(name), route), {"w": rng.random(n)}
    method, model = metric.methods[-1], DummyClassifier()
    y = rng.choice(classes, n)
    if name == "r2" or name.endswith("error"):
        model, y, stack = DummyRegressor(), rng.normal(size=n), rng.normal(size=(3, n))
    elif method == "predict":
        stack = rng.choice(classes, (3, n))
    else:
        stack = rng.integers(1, 4 if coarse else 10**6, (3, n, len(classes)))
        stack = stack / stack.sum(axis=-1, keepdims=True)

    def plain():
        stored = [StoredResponse(get_tags(model), classes, method, r) for r in stack]
        weights = {"sample_weight": params["w"]} if weighted else {}
        return [metric.scorer(response, None, y, **weights) for response in stored]

    def batched():
        predictions = Predictions(range(3), classes, [{method: stack}])
        scores = score_predictions(
            metric, predictions, 0, EvaluationSet(y, params), model
        )
        for error in scores.errors.values():
            raise error
        return scores.values

    assert result_of(batched) == result_of(plain)


def test_formulas_pass_their_own_check():
    for metric in direct.BATCHED_METRICS:
        assert direct._matches_sklearn(metric, metric.weighted), metric.function
        assert direct._matches_sklearn(metric, False), metric.function


def test_formula_that_rounds_differently_is_not_used():
    stock = direct.BATCHED_METRICS[1]
    off = direct.BatchedMetric(
        stock.function, stock.prepare, lambda *a: stock.formula(*a) * (1 + 1e-15)
    )
    y = np.arange(5.0)
    assert stock(EvaluationSet(y, {}), "predict", y[None], None, None) == [1]
    assert off(EvaluationSet(y, {}), "predict", y[None], None, None) is None


def test_every_stock_scorer_has_a_bound():
    for name, metric in SCORERS.items():
        scale = metric_info_of(metric, None)
        assert np.isfinite(scale.low) or np.isfinite(scale.high), name
        assert scale.label == name
