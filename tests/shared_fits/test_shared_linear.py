"""Iterative linear models skip limits that are not reached, and repeated validation."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from helpers import (
    SKLEARN_VERSION,
    classification,
    counting,
    own_score,
    quiet,
    regression,
)
from model_helpers import (
    DISTORTIONS,
    compare,
    compare_random_searches,
    data_for,
    small_search,
)
from sklearn import linear_model as lm
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC, LinearSVR

from sknested._shared_fits import linear, logistic
from sknested._shared_fits.base import CandidateGroup, FoldData
from sknested._shared_fits.elastic_net import CoordinateDescentSolver
from sknested._shared_fits.logistic import LBFGSSolver
from sknested._shared_fits.registry import SHARED_FITS
from sknested._utils.fixes.models import CAN_CALL_LBFGSB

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
DIRECT = [
    (LBFGSSolver, lm.LogisticRegression),
    (CoordinateDescentSolver, lm.Lasso),
    (CoordinateDescentSolver, lm.ElasticNet),
]
needs_lbfgsb = pytest.mark.skipif(not CAN_CALL_LBFGSB, reason="untested SciPy")


@pytest.fixture(autouse=True, scope="module")
def checked_solvers():
    # The checks fit models once per process, which would disturb the counts.
    assert all(linear.reproduces_fit(*pair) for pair in DIRECT[not CAN_CALL_LBFGSB :])


@pytest.mark.parametrize(
    "kind, grid, settings, n_cases",
    [
        (lm.LogisticRegression, {"max_iter": [12, 200], STRENGTH: [0.3]}, LOGISTIC, 10),
        (lm.Lasso, LIMITS | {"alpha": [0.05]}, DESCENT, 4),
        (lm.ElasticNet, {"alpha": [0.01, 0.3]}, DESCENT | {"l1_ratio": [0, 1]}, 4),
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
    kind = kind or getattr(lm, name, None) or pytest.skip("removed from scikit-learn")
    with quiet():
        model = kind(tol=0.01)
    model.set_params(**{"random_state": 0} if "random_state" in vars(model) else {})
    X, y = data_for(model)
    y = y if is_classifier(model) else y - y.min() + 1
    y = np.column_stack([y, y[::-1]]) if "MultiTask" in name else y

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


@pytest.mark.parametrize(
    "solver, kind", [pytest.param(*DIRECT[0], marks=needs_lbfgsb), DIRECT[2]]
)
@pytest.mark.parametrize(
    "form", ["none", "integers", "sparse", "fortran", "uneven scales"]
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_direct_solver_has_the_same_bits(solver, kind, form, n_classes):
    model = kind(**{"alpha" if kind is lm.ElasticNet else STRENGTH: 0.02})
    X, y = data_for(model, 150, 21, n_classes)
    X, methods = DISTORTIONS[form](X), ["predict"]
    methods += ["predict_proba", "decision_function"] * is_classifier(model)
    for weights in ({}, {"sample_weight": np.linspace(1, 3, len(y))}):
        model.set_params(fit_intercept=bool(weights) or n_classes > 2)
        data = FoldData(X, y, {"fit": weights}, [X[:77]], tuple((m,) for m in methods))
        with quiet():
            found = solver(CandidateGroup([model], data)).solve(model)
            model.fit(X, y, **weights)
        assert found.n_iter == np.max(model.n_iter_)
        for method, responses in found.predictions.values[0].items():
            assert responses[0].tolist() == getattr(model, method)(X[:77]).tolist()


@pytest.mark.parametrize(
    "kind", [pytest.param(lm.LogisticRegression, marks=needs_lbfgsb), lm.Lasso]
)
def test_direct_solver_replaces_fit_and_keeps_its_warning(kind):
    X, y = data_for(kind())
    grid = {"max_iter": [1, 500], "tol": [1e-6]}
    model = lm.Lasso(0.01) if kind is lm.Lasso else kind()
    search = small_search(model, grid, len(y), scoring=None)
    with counting(kind) as fits, pytest.warns(ConvergenceWarning):
        search.fit(DISTORTIONS["frame"](X), y)
    assert fits[kind] == 1


@needs_lbfgsb
def test_solver_that_rounds_differently_is_not_used():
    class Rounded(LBFGSSolver):
        def _strength(self, estimator):
            return super()._strength(estimator) * (1 + 1e-13)

    with mock.patch.object(logistic.LogisticFits, "direct_solver", Rounded):
        reasons = compare(lm.LogisticRegression(), {STRENGTH: [2]}, *classification())
    assert "solves it differently" in reasons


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
    # The candidate without a ratio for its elastic net is tried twice.
    assert fits[lm.SGDRegressor] == (4 * 14 + 1) + (4 * (5 + 2 + 3) + 1)


def test_several_outputs():
    X, y = regression(n_targets=2)
    grid = {"alpha": [0.1, 1], "max_iter": [2, 100, 200]}
    assert "several columns" in compare(lm.Lasso(), grid, X, y)
    assert compare(lm.Lasso(), grid, X, y, scoring=own_score) == ""
