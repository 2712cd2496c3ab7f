"""Decision trees and forests."""

import tracemalloc

import numpy as np
import pytest
from helpers import check_grid, classification, counting, own_score, quiet, regression
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.model_selection import ParameterGrid
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from tree_helpers import (
    check_shared,
    draw,
    draw_data,
    draw_grid,
    fit_one_split,
    given_seeds,
    pick,
)

from sknested._shared_fits.base import CandidateGroup, FoldData
from sknested._shared_fits.forest import SharedTrees
from sknested._utils.fixes.trees import TreeGrower

TREES = (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
FORESTS = (
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
)
SETTINGS = {
    "min_samples_leaf": [2, 0.07],
    "min_weight_fraction_leaf": [0.0, 0.05],
    "max_features": ["sqrt", "log2", 0.5, 1, None],
    "max_leaf_nodes": [5, 30],
    "min_impurity_decrease": [0.0, 0.02],
    "ccp_alpha": [0.0, 0.01, 0.05],
}


def draw_case(rng, kinds):
    model = pick(rng, *kinds)()
    seed = int(rng.integers(99))
    model.set_params(random_state=pick(rng, seed, seed, np.random.RandomState(seed)))
    X, y, params = draw_data(
        rng, model, ("array", "nan", "sparse", "frame", "float32", "polars")
    )
    options = {**SETTINGS, "criterion": ["poisson"]}
    if is_classifier(model):
        options["criterion"] = ["entropy", "log_loss"]
        options["class_weight"] = ["balanced", {y[0]: 2.7}]
        if kinds is FORESTS:
            options["class_weight"].append("balanced_subsample")
    elif isinstance(X, np.ndarray) and np.isfinite(X).all():
        options["criterion"].append("absolute_error")
    return model.set_params(**draw(rng, options)), X, y, params


def draw_limits(rng, n_values):
    return {
        "max_depth": [None, *rng.choice(range(1, 11), n_values, replace=False)],
        "min_samples_split": [0.1, *rng.choice(range(2, 9), n_values, replace=False)],
    }


@given_seeds
def test_trees_predict_as_plain_fits(seed):
    rng = np.random.default_rng(seed)
    model, *data = draw_case(rng, TREES)
    check_shared(model, draw_limits(rng, 1) | draw_grid(rng, SETTINGS), *data)


@given_seeds
def test_forests_predict_as_plain_fits(seed):
    rng = np.random.default_rng(seed)
    model, *data = draw_case(rng, FORESTS)
    options = {"n_jobs": [2], "warm_start": [True]}
    model.set_params(bootstrap=rng.random() < 0.7, **draw(rng, options, 0.15))
    if model.bootstrap:
        model.set_params(**draw(rng, {"max_samples": [0.6, 30], "oob_score": [True]}))
    # With threads, a plain forest adds more than two trees in any order.
    grid = {"n_estimators": [1, 2] if model.n_jobs else [4, 2], **draw_limits(rng, 1)}
    with config_context(working_memory=pick(rng, 1024, 0.001)):
        check_shared(model, grid, *data, return_train_score=rng.random() < 0.3)


def state_of(value):
    """Return a fitted tree or forest, with all its attributes, as comparable data."""
    if isinstance(value, BaseEstimator):
        return type(value), state_of(vars(value))
    if isinstance(value, dict):
        return {name: state_of(item) for name, item in value.items()}
    if isinstance(value, list):
        return [state_of(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, repr(value.tolist())
    if isinstance(value, np.random.RandomState):
        return type(value)
    return state_of(value.__getstate__()) if hasattr(value, "node_count") else value


@given_seeds
def test_fitted_models_equal_plain_ones_in_every_attribute(seed):
    rng = np.random.default_rng(seed)
    kinds = pick(rng, TREES, FORESTS, FORESTS)
    model, X, y, params = draw_case(rng, kinds)
    grid = draw_limits(rng, 1) | draw_grid(rng, SETTINGS)
    if kinds is FORESTS:
        grid |= {"n_estimators": [3, 2], "n_jobs": [pick(rng, None, 2)]}
    estimators = [clone(model).set_params(**own) for own in ParameterGrid(grid)]
    group = CandidateGroup(estimators, FoldData(X, y, {"fit": params}, []))
    results = list(SharedTrees(1).run(group))
    assert sorted(r.candidates[0] for r in results) == list(range(len(estimators)))
    for result in results[:: 1 + len(results) // 8]:
        plain = clone(estimators[result.candidates[0]]).fit(X, y, **params)
        assert state_of(result.model) == state_of(plain)


def test_fitted_forests_stay_within_working_memory():
    model, grid = RandomForestRegressor(20, random_state=0), {"max_depth": [3, None]}
    with config_context(working_memory=0.05):
        check_shared(
            model, grid, *regression(), scoring=own_score, reason="working_memory"
        )


@pytest.mark.parametrize("scoring", [None, own_score])
@pytest.mark.parametrize("kind", [RandomForestRegressor, DecisionTreeRegressor])
def test_value_that_the_constructor_replaces(kind, scoring):
    model = kind(random_state=0)
    grid = {"criterion": ["squared_error", "friedman_mse"], "max_depth": [2, 3, 4]}
    if kind is RandomForestRegressor:
        model.set_params(n_estimators=2)
    with quiet():
        check_grid(model, grid, *regression(), scoring=scoring)


@pytest.mark.parametrize("scoring", [None, own_score])
def test_each_distinct_tree_is_grown_once(scoring):
    grid = {
        "n_estimators": [2, 5],
        "max_depth": [1, 40, None],
        "min_samples_split": [2, 6],
        "criterion": ["entropy", "log_loss"],
        "ccp_alpha": [0.0, 0.1],
    }
    model = RandomForestClassifier(min_samples_leaf=3, random_state=0)
    with counting(TreeGrower, method="grow") as grown:
        fit_one_split(model, grid, *classification(), scoring=scoring)
    # A scorer that gets the model could tell the two names of the criterion apart.
    assert grown[TreeGrower] == 2 * 5 * (2 if scoring else 1)


def test_forests_without_a_seed_share_one():
    grid = {"n_estimators": [3], "max_depth": [40, 50]}
    search = fit_one_split(RandomForestRegressor(), grid, *regression())
    first, second = search.cv_results_["mean_test_predict"]
    assert first == second


@pytest.mark.parametrize("kind", [RandomForestRegressor, DecisionTreeRegressor])
def test_regression_with_several_outputs(kind):
    grid = {"max_depth": [2, 20, None]}
    if kind is RandomForestRegressor:
        grid["n_estimators"] = [1, 3]
    check_shared(kind(random_state=0), grid, *regression(n_targets=2))


def test_classification_with_several_outputs():
    X, y = classification(classes=3)
    model, y = ExtraTreesClassifier(random_state=0), np.column_stack([y == 0, y == 1])
    grid = {"n_estimators": [1, 3]}
    check_shared(model, grid, X, y, scoring="f1_macro", reason="several outputs")


def test_a_callable_scorer_gets_whole_forests():
    def scorer(model, X, y):
        assert len(model.estimators_) == model.n_estimators
        return model.score(X, y) + model.feature_importances_[0]

    model, grid = RandomForestRegressor(random_state=0), {"n_estimators": [1, 2, 3]}
    check_shared(model, grid, *regression(), scoring=scorer)
    with counting(RandomForestRegressor) as fits:
        fit_one_split(model, grid, *regression(), scoring=scorer)
    assert fits[RandomForestRegressor] == 3  # With the winner and the final model.


@pytest.mark.parametrize(
    "grid, reason",
    [
        ({"bootstrap": [True, False], "max_samples": [20]}, "raised ValueError"),
        ({"bootstrap": [True, False], "oob_score": [True]}, "oob_score"),
        ({"monotonic_cst": [[1, 0, 0, 0, 0, -1]]}, "monotonic"),
        ({"min_samples_split": [1, 2]}, None),
        ({"criterion": ["poisson", "squared_error"]}, "raised ValueError"),
    ],
)
def test_what_fails_or_is_not_shared(grid, reason):
    model = RandomForestRegressor(random_state=0)
    check_shared(model, {"n_estimators": [2, 3], **grid}, *regression(), reason=reason)


def test_a_forest_search_matches_the_loop():
    grid = {"n_estimators": [1, 3], "max_depth": [2, None]}
    model = RandomForestClassifier(random_state=0)
    check_grid(model, grid, *classification(), scoring="roc_auc")


def test_memory_does_not_grow_with_the_number_of_trees():
    X = np.random.default_rng(0).normal(size=(20_000, 2))
    rows, peaks = np.arange(len(X)), []
    splits = {
        "cv": [(rows[:50], rows[100:-5])],
        "outer_cv": [(rows[:-5], rows[-5:])],
    }
    for n_trees in (2, 40):
        model = ExtraTreesRegressor(max_depth=1, random_state=0)
        tracemalloc.start()
        fit_one_split(model, {"n_estimators": [1, n_trees]}, X, X[:, 0], **splits)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 10 * X[:, 0].nbytes
