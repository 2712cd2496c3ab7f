"""Iterative linear models skip limits that are not reached."""

from functools import partial

import numpy as np
import pytest
from helpers import (
    SKLEARN_VERSION,
    classification,
    counting,
    own_score,
    regression,
)
from model_helpers import (
    compare,
    compare_random_searches,
    data_for,
    small_search,
)
from sklearn import linear_model as lm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import make_scorer
from sklearn.svm import LinearSVC, LinearSVR

from sknested._shared_fits import linear
from sknested._shared_fits.registry import SHARED_FITS

HAS_PENALTY = "penalty" in lm.LogisticRegression().get_params()
STRENGTH = "C" if SKLEARN_VERSION < (1, 10) else "alpha"
LIMITS = {"max_iter": [4, 40, 300]}
TRAPS = {"max_iter": [0, -1, 1, 5, 12, 2**40], "C": [np.inf, 0, 1], "alpha": [0, -1, 1]}
LOGISTIC = {
    "solver": ["liblinear", "saga", "newton-cg", "newton-cholesky"],
    "class_weight": ["balanced", {0: 3}],
    "fit_intercept": [False],
    "l1_ratio": [0.5, 1],
    "random_state": [np.random.RandomState(0)],
} | ({"penalty": [None, "l1", "l2", "elasticnet"]} if HAS_PENALTY else {})
DESCENT = {
    "fit_intercept": [False],
    "positive": [True],
    "selection": ["random"],
    "precompute": [True],
    "copy_X": [False],
}
SGD = {
    "penalty": ["l1", "elasticnet", None],
    "loss": ["huber", "squared_epsilon_insensitive"],
    "learning_rate": ["optimal", "adaptive"],
    "early_stopping": [True],
    "average": [True],
}
UNUSED = {"max_iter": [4, 300], "l1_ratio": [0.2], "eta0": [0.02], "epsilon": [0.3]}


@pytest.mark.parametrize(
    "kind, grid, settings, n_cases",
    [
        (lm.LogisticRegression, {"max_iter": [12, 200], STRENGTH: [0.3]}, LOGISTIC, 10),
        (lm.Lasso, LIMITS | {"alpha": [0.05]}, DESCENT, 4),
        (lm.ElasticNet, LIMITS | {"alpha": [0.3]}, DESCENT | {"l1_ratio": [0, 1]}, 4),
        (lm.SGDClassifier, UNUSED, SGD, 3),
        (lm.SGDRegressor, UNUSED, SGD, 3),
        (LinearSVC, LIMITS, {"penalty": ["l1"], "dual": [True], "loss": ["hinge"]}, 3),
        (LinearSVR, LIMITS, {"epsilon": [0.5], "C": [0.01]}, 2),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_equals_plain_fits(kind, grid, settings, n_cases):
    compare_random_searches(
        partial(kind, random_state=0), grid, TRAPS, settings, n_cases
    )


@pytest.mark.parametrize(
    "name",
    [
        name.removeprefix("sklearn.")
        for name, fits in SHARED_FITS.items()
        if isinstance(fits[0], linear.LinearFits)
    ],
)
def test_one_fit_serves_the_limits_that_it_does_not_reach(name):
    kind = {"LinearSVC": LinearSVC, "LinearSVR": LinearSVR}.get(name)
    kind = kind or getattr(lm, name)
    model = kind(tol=0.01, random_state=0)
    X, y = data_for(model)

    def scorer(model, X, y):
        return model.score(X, y) + model.max_iter

    grid = {"max_iter": [1, 5000, 6000]}
    with counting(kind) as fits:
        assert compare(model, grid, X, y, scoring=scorer) is not None
    assert fits[kind] <= (4 * 3 + 1) + (4 * 2 + 1)


def test_limit_that_stops_the_fallback_of_newtons_method_counts_as_reached():
    X, y = classification()
    X = np.column_stack([X, X]) * 100
    no_penalty = {"penalty": None} if HAS_PENALTY else {"alpha": 0}
    model = lm.LogisticRegression(solver="newton-cholesky", **no_penalty)
    assert compare(model, {"max_iter": [3, 30]}, X, y, scoring="neg_log_loss") == ""


@pytest.mark.parametrize("kind", [lm.LogisticRegression, lm.Lasso])
def test_a_limit_that_is_reached_still_warns(kind):
    X, y = data_for(kind())
    grid = {"max_iter": [1, 500, 600], "tol": [1e-6]}
    model = lm.Lasso(0.01) if kind is lm.Lasso else kind()
    with pytest.warns(ConvergenceWarning):
        small_search(model, grid, len(y)).fit(X, y)


@pytest.mark.parametrize("losses", [("hinge", "log_loss"), ("modified_huber", "hinge")])
def test_each_loss_answers_with_its_own_method(losses):
    methods = ["predict_proba", "decision_function"]
    scoring = make_scorer(lambda y, r: np.abs(r).mean(), response_method=methods)
    model, grid = (
        lm.SGDClassifier(random_state=0),
        {"loss": losses, "max_iter": [5, 90]},
    )
    assert compare(model, grid, *classification(), scoring=scoring) == ""


@pytest.mark.skipif(not HAS_PENALTY, reason="l1_ratio always counts")
def test_logistic_penalty_ignores_other_settings():
    grid = {
        "penalty": ["l1", "l2", None, "elasticnet"],
        "l1_ratio": [0.2, 0.8],
        "C": [0.1, 2],
    }
    model = lm.LogisticRegression(solver="saga", max_iter=5, random_state=0)
    with counting(lm.LogisticRegression) as fits:
        assert compare(model, grid, *classification(), scoring="neg_log_loss") == ""
    assert fits[lm.LogisticRegression] == (4 * 16 + 1) + (4 * (2 + 2 + 1 + 4) + 1)


def test_sgd_ignores_other_settings():
    grid = [
        {"penalty": ["l2", "elasticnet"], "l1_ratio": [0.2, 0.8, None]},
        {"loss": ["squared_error", "huber"], "epsilon": [0.2, 0.8]},
        {"learning_rate": ["optimal", "constant"], "eta0": [0.02, 0.03]},
    ]
    model, (X, y) = lm.SGDRegressor(alpha=0.1, random_state=0), regression()
    with counting(lm.SGDRegressor) as fits:
        assert compare(model, grid, X, y) is not None
    assert fits[lm.SGDRegressor] == (4 * 14 + 1) + (4 * (4 + 2 + 3) + 1)


def test_several_outputs():
    X, y = regression(n_targets=2)
    grid = {"alpha": [0.1, 1], "max_iter": [2, 100, 200]}
    assert compare(lm.Lasso(), grid, X, y) == ""
    assert compare(lm.Lasso(), grid, X, y, scoring=own_score) == ""
