"""Neural networks."""

import warnings

import numpy as np
import pytest
from helpers import counting, regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from tree_helpers import (
    check_shared,
    draw,
    draw_data,
    draw_grid,
    fit_one_split,
    given_seeds,
    pick,
)

from sknested import NestedSearchCV

SETTINGS = {
    "learning_rate": ["adaptive", "invscaling"],
    "learning_rate_init": [0.01, 0.1],
    "momentum": [0.5, 0.8],
    "nesterovs_momentum": [False, True],
    "power_t": [0.1, 0.3],
    "beta_1": [0.5, 0.8],
    "beta_2": [0.5, 0.8],
    "epsilon": [0.1, 0.01],
    "batch_size": [20, 30],
    "shuffle": [False, True],
    "early_stopping": [False, True],
    "validation_fraction": [0.2, 0.3],
    "n_iter_no_change": [1, 2],
    "max_fun": [2, 3],
    "tol": [0.01, 1.0],
}


def network(kind=MLPRegressor, **params):
    return kind(hidden_layer_sizes=3, random_state=0, **params)


@given_seeds
def test_epochs_predict_as_plain_fits(seed):
    rng = np.random.default_rng(seed)
    model = network(
        pick(rng, MLPClassifier, MLPRegressor), solver=pick(rng, "adam", "sgd")
    )
    model.set_params(**draw(rng, SETTINGS, 0.5))
    # Some releases cannot stop early with text labels.
    forms = "array", "sparse", "frame", "float32", "polars"
    X, y, _ = draw_data(rng, model, forms, text_labels=not model.early_stopping)
    params = pick(rng, {}, {"sample_weight": rng.random(len(y))})
    check_shared(
        model, {"max_iter": [3, 6, 1], **draw_grid(rng, SETTINGS)}, X, y, params
    )


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_only_parameters_without_effect_are_merged(solver):
    model = network(
        solver=solver, max_iter=4, batch_size=20, learning_rate="invscaling"
    )
    X, y = regression()
    grid = [{name: values[:1]} for name, values in SETTINGS.items()]
    check_shared(model, [{}, *grid], X, y / 100)


def test_one_fit_serves_all_epochs_and_unused_parameters():
    grid = {"max_iter": [1, 2, 3], "learning_rate": ["constant", "adaptive"]}
    with counting(MLPRegressor) as fits:
        fit_one_split(network(), grid, *regression())
    assert fits[MLPRegressor] == 1 + 2  # With the winner and the final model.


def test_lbfgs_serves_the_limits_that_it_did_not_reach():
    X, y = regression()
    model, grid = network(solver="lbfgs", tol=0.05), {"max_iter": [1, 300, 400]}
    check_shared(model, grid, X, y / 100, reason="not known")
    with counting(MLPRegressor) as fits:
        fit_one_split(model, grid, X, y / 100)
    assert fits[MLPRegressor] == 2 + 2


def test_a_callable_scorer_and_several_outputs():
    def scorer(model, X, y):
        assert model.n_iter_ == model.max_iter == len(model.loss_curve_)
        return model.score(X, y) + model.loss_ + model.t_ + model.best_loss_

    grid = {"max_iter": [1, 3]}
    check_shared(network(), grid, *regression(n_targets=2), scoring=scorer)


def test_a_run_that_is_cut_short_still_warns():
    model, grid = network(tol=1e9, n_iter_no_change=2), {"max_iter": [2, 50]}
    search = NestedSearchCV(model, grid, cv=2, outer_cv=2, refit=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        search.fit(*regression())
    assert any(
        w.category is ConvergenceWarning and "(2)" in str(w.message) for w in caught
    )
