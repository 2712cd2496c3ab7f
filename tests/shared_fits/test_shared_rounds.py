"""Boosting in scikit-learn, XGBoost and LightGBM."""

import numpy as np
import pytest
from helpers import classification, counting, own_score, regression
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tree_helpers import (
    check_shared,
    draw,
    draw_data,
    draw_grid,
    fit_one_split,
    given_seeds,
    pick,
)

from sknested._utils.fixes.iterations import _set_newton_steps

ALL_FORMS = "array", "nan", "sparse", "frame", "float32", "polars", "categories"


@pytest.fixture(scope="module")
def xgboost():
    return pytest.importorskip("xgboost")


@pytest.fixture(scope="module")
def lightgbm():
    return pytest.importorskip("lightgbm")


@given_seeds
def test_gradient_boosting_predicts_as_plain_fits(seed):
    rng = np.random.default_rng(seed)
    model = pick(rng, GradientBoostingClassifier, GradientBoostingRegressor)()
    options = {
        "subsample": [0.7],
        "max_features": [2],
        "n_iter_no_change": [1],
        "ccp_alpha": [0.01],
        "init": ["zero"],
    }
    if not is_classifier(model):
        options["loss"] = ["huber", "quantile"]
    options["max_leaf_nodes"] = [4]
    model.set_params(min_samples_leaf=8, random_state=seed, **draw(rng, options))
    grid = {"n_estimators": [4, 1], "max_depth": [int(rng.integers(2, 7))]}
    check_shared(
        model,
        grid,
        *draw_data(rng, model, ("array", "sparse", "frame", "float32", "polars")),
    )


@given_seeds
def test_histogram_boosting_predicts_as_plain_fits(seed):
    rng = np.random.default_rng(seed)
    model = pick(rng, HistGradientBoostingClassifier, HistGradientBoostingRegressor)(
        min_samples_leaf=9, n_iter_no_change=1, max_bins=8, random_state=seed
    )
    model.set_params(**draw(rng, {"max_features": [0.5], "early_stopping": [True]}))
    grid = {"max_iter": [3, 1]}
    check_shared(model, grid, *draw_data(rng, model, ("array", "nan", "categories")))


@given_seeds
def test_adaboost_predicts_as_plain_fits(seed):
    rng = np.random.default_rng(seed)
    model = pick(rng, AdaBoostClassifier, AdaBoostRegressor)(random_state=seed)
    model.set_params(learning_rate=pick(rng, 0.5, 5.0))
    data = draw_data(rng, model, ("array", "sparse"))
    check_shared(model, {"n_estimators": [2, 4]}, *data)


@given_seeds
def test_newton_steps_are_added_up_as_numpy_does_leaf_by_leaf(seed):
    rng = np.random.default_rng(seed)
    leaves = rng.choice([1, 2, 5, 6], 20_000, p=[0.0002, 0.003, 0.05, 0.9468])
    target, weights = rng.integers(2, size=len(leaves)), rng.random(len(leaves))
    gradient, values = target - rng.random(len(leaves)), np.zeros(7)
    _set_newton_steps(values, 2, leaves, target, gradient, weights)
    for leaf in np.unique(leaves):
        rows = leaves == leaf
        probability = target[rows] - gradient[rows]
        slope, curvature = (
            np.average(terms, weights=weights[rows])
            for terms in (gradient[rows], probability * (1 - probability))
        )
        assert values[leaf] == slope / curvature


@pytest.mark.parametrize("labels", [[0, 1], ["a", "bb"]])
def test_a_test_set_of_one_row_keeps_its_shape(labels):
    X, y = classification()
    model, grid = GradientBoostingClassifier(random_state=0), {"n_estimators": [2, 3]}
    check_shared(model, grid, X, np.array(labels)[y], cv=[(np.arange(1, 50), [0])])


@pytest.mark.parametrize(
    "model, length, attributes",
    [
        (
            GradientBoostingRegressor(subsample=0.5),
            "n_estimators",
            ["n_estimators_", "train_score_", "oob_score_", "feature_importances_"],
        ),
        (
            HistGradientBoostingRegressor(early_stopping=True, min_samples_leaf=5),
            "max_iter",
            ["n_iter_", "train_score_", "validation_score_"],
        ),
        (AdaBoostRegressor(), "n_estimators", ["estimator_errors_"]),
    ],
)
def test_a_callable_scorer_gets_whole_models(model, length, attributes):
    def scorer(model, X, y):
        own = [np.sum(getattr(model, name)) for name in (length, *attributes)]
        return model.score(X, y) + sum(own)

    model.set_params(random_state=0)
    check_shared(model, {length: [1, 3]}, *regression(), scoring=scorer)
    with counting(type(model)) as fits:
        fit_one_split(model, {length: [1, 2, 3]}, *regression(), scoring=scorer)
    assert fits[type(model)] == 3  # With the winner and the final model.


@pytest.mark.parametrize(
    "kind, length",
    [
        (GradientBoostingRegressor, "n_estimators"),
        (HistGradientBoostingRegressor, "max_iter"),
    ],
)
def test_one_run_serves_all_lengths(kind, length):
    grid = {length: [1, 2, 3], "max_depth": [1, None]}
    with counting(kind) as fits:
        fit_one_split(kind(min_samples_leaf=5, random_state=0), grid, *regression())
    assert fits[kind] == 2 + 2


XGBOOST_SETTINGS = {
    "subsample": [0.6, 1.0],
    "colsample_bytree": [0.6, 0.8],
    "colsample_bylevel": [0.6, 1.0],
    "colsample_bynode": [0.6, 1.0],
    "gamma": [0, 1.5],
    "eta": [0.1, 0.9],
    "max_bin": [4, 64],
    "max_leaves": [0, 5],
    "num_parallel_tree": [1, 2],
    "grow_policy": ["depthwise", "lossguide"],
    "random_state": [1, 2],
}


@given_seeds
def test_xgboost_predicts_as_plain_fits(xgboost, seed):
    rng = np.random.default_rng(seed)
    model = pick(rng, xgboost.XGBClassifier, xgboost.XGBRegressor)(n_jobs=1)
    X, y, params = draw_data(rng, model, ALL_FORMS, text_labels=False)
    options = {"missing": [0.0], "min_child_weight": [3], "base_score": [0.3]}
    options |= XGBOOST_SETTINGS
    if not is_classifier(model):
        options["objective"] = ["count:poisson", "reg:absoluteerror"]
    elif y.max() > 1:
        options["objective"] = ["multi:softmax"]
    else:
        options["objective"] = ["binary:logitraw"]
    is_frame = hasattr(X, "columns")
    method = pick(rng, None, None, "hist", "hist", "approx" if is_frame else "exact")
    if method == "exact":
        del options["colsample_bynode"], options["grow_policy"]
    if isinstance(X, np.ndarray) and np.isnan(X).any():
        del options["missing"]
    model.set_params(
        tree_method=method, enable_categorical=is_frame, **draw(rng, options, 0.25)
    )
    axes = {name: options[name] for name in XGBOOST_SETTINGS if name in options}
    grid = {"n_estimators": [5, 2], "max_depth": [2, None], **draw_grid(rng, axes)}
    reason = "categorical" if "category" in str(getattr(X, "dtypes", "")) else None
    if method in ("approx", "exact") or model.objective == "multi:softmax":
        reason = "plain fit"
    with config_context(working_memory=pick(rng, 1024, 0.001)):
        check_shared(model, grid, X, y, params, reason=reason)


def test_xgboost_bins_once_and_trains_the_longest(xgboost):
    grid = {"n_estimators": [4, 7], "max_depth": [1, 3], "eta": [0.1, 0.3]}
    model, data = xgboost.XGBClassifier(n_jobs=1), classification()
    with (
        counting(xgboost.Booster, method="update") as rounds,
        counting(xgboost.QuantileDMatrix, method="__init__") as matrices,
    ):
        search = fit_one_split(model, grid, *data)
    # One round of the estimator's own fit validates the input.
    assert matrices[xgboost.QuantileDMatrix] == 2 + 2
    refitted = 2 * search.best_params_["n_estimators"]
    assert rounds[xgboost.Booster] == 1 + 2 * 2 * 7 + refitted


def squared_error(y_true, y_pred):
    return y_pred - y_true, np.ones_like(y_true)


@pytest.mark.parametrize(
    "grid, reason",
    [
        ({"booster": ["dart"], "rate_drop": [0.5]}, "plain fit"),
        ({"booster": ["gblinear"]}, "plain fit"),
        ({"objective": [squared_error]}, "plain fit"),
        ({"early_stopping_rounds": [None, 1]}, "plain fit"),
        ({"max_depth": [30, 40.5, -1]}, "raised XGBoostError"),
        ({"n_estimators": [0, None, 2]}, "plain fit"),
        ({"subsample": [2.0, 0.5]}, "raised XGBoostError"),
        ({"tree_method": ["approx", "exact"], "subsample": [0.3]}, "plain fit"),
    ],
)
def test_xgboost_traps(xgboost, grid, reason):
    model, grid = xgboost.XGBRegressor(n_jobs=1), {"n_estimators": [2, 4], **grid}
    check_shared(model, grid, *regression(), reason=reason)


def test_xgboost_decides_whether_exact_splits_allow_categories(xgboost):
    model = xgboost.XGBRegressor(n_jobs=1, tree_method="exact")
    grid = {"n_estimators": [1, 2], "enable_categorical": [False, True]}
    shared, plain = (
        fit_one_split(model, grid, *regression(), share_work=share).cv_results_
        for share in (True, False)
    )
    assert_array_equal(shared["mean_test_predict"], plain["mean_test_predict"])


def test_xgboost_callbacks_run_for_every_candidate(xgboost):
    schedule = xgboost.callback.LearningRateScheduler([0.9, 0.1, 0.5])
    model = xgboost.XGBRegressor(n_jobs=1, callbacks=[schedule])
    check_shared(model, {"n_estimators": [2, 3]}, *regression(), reason="plain fit")


def test_xgboost_still_refuses_other_labels(xgboost):
    X, y = classification()
    with pytest.raises(ValueError, match="Invalid classes"):
        fit_one_split(xgboost.XGBClassifier(), {"n_estimators": [1, 2]}, X, y / 2)


def test_xgboost_with_several_outputs(xgboost):
    grid = {"n_estimators": [1, 3]}
    check_shared(xgboost.XGBRegressor(n_jobs=1), grid, *regression(n_targets=2))
    X, y = classification(classes=3)
    model, y = xgboost.XGBClassifier(n_jobs=1), np.column_stack([y == 0, y == 1])
    check_shared(model, grid, X, y, scoring="f1_macro", reason="one column")


def test_xgboost_with_a_callable_scorer(xgboost):
    def scorer(model, X, y):
        assert model.get_booster().num_boosted_rounds() == model.n_estimators
        return model.score(X, y) + model.feature_importances_[0]

    model, grid = (
        xgboost.XGBRegressor(n_jobs=1, subsample=0.5),
        {"n_estimators": [1, 3]},
    )
    check_shared(model, grid, *regression(), scoring=scorer, reason="fitted model")


@pytest.mark.parametrize("scoring", ["r2", own_score])
@pytest.mark.parametrize("rare", ["only in training", "only in the test set"])
def test_xgboost_treats_categories_as_its_own_methods_do(xgboost, rare, scoring):
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    codes = rng.integers(1, 5, size=70)
    codes[slice(20, 40) if rare == "only in training" else slice(3)] = 0
    X = pd.DataFrame({"x": rng.normal(size=70), "site": np.array([*"abcde"])[codes]})
    model = make_pipeline(
        FunctionTransformer(lambda frame: frame.astype({"site": "category"})),
        xgboost.XGBRegressor(enable_categorical=True, n_jobs=1),
    )
    grid = {"xgbregressor__n_estimators": [1, 5]}
    y, rows = X["x"] + np.array([0, 5, -5, 3, -3])[codes], np.arange(70)
    cv = [(rows[15:], rows[:15]), (rows[:50], rows[50:])]
    ours, plain = (
        fit_one_split(model, grid, X, y, scoring=scoring, cv=cv, share_work=share)
        for share in (True, False)
    )
    scores = ours.cv_results_["split0_test_score"]
    assert_array_equal(scores, plain.cv_results_["split0_test_score"])
    assert np.isfinite(scores).all() or rare != "only in training"


LIGHTGBM_SETTINGS = {
    "subsample": [0.6, 1.0],
    "subsample_freq": [0, 2],
    "colsample_bytree": [0.2, 0.8],
    "min_child_samples": [3, 22],
    "min_child_weight": [0.001, 2.0],
    "min_split_gain": [0.0, 2.0],
    "lambda_l2": [0.0, 3.0],
    "max_bin": [4, 64],
    "random_state": [1, 2],
    "extra_trees": [False, True],
}


def small_lightgbm(kind, **params):
    # LightGBM would choose a layout by timing both.
    return kind(
        min_child_samples=6, n_jobs=1, verbose=-1, force_col_wise=True, **params
    )


@given_seeds
def test_lightgbm_predicts_as_plain_fits(lightgbm, seed):
    rng = np.random.default_rng(seed)
    model = small_lightgbm(pick(rng, lightgbm.LGBMClassifier, lightgbm.LGBMRegressor))
    options = {**LIGHTGBM_SETTINGS, "objective": ["poisson", "l1"]}
    if is_classifier(model):
        options = {**LIGHTGBM_SETTINGS, "class_weight": ["balanced"]}
    model.set_params(**draw(rng, options))
    grid = {"n_estimators": [6, 3], "max_depth": [2], "num_leaves": [3, 9]}
    grid |= draw_grid(rng, LIGHTGBM_SETTINGS)
    check_shared(model, grid, *draw_data(rng, model, ALL_FORMS), reason="no tree|^$")


def test_lightgbm_trains_the_longest_of_the_settings_that_differ(lightgbm):
    grid = {
        "n_estimators": [4, 7],
        "num_leaves": [2, 4, 60],
        "max_depth": [2],
        "subsample": [0.5, 1.0],
    }
    model = small_lightgbm(lightgbm.LGBMClassifier)
    with counting(lightgbm.Booster, method="update") as rounds:
        search = fit_one_split(model, grid, *classification())
    refitted = 2 * search.best_params_["n_estimators"]
    assert rounds[lightgbm.Booster] == 2 * 7 + refitted


@pytest.mark.parametrize(
    "grid, reason",
    [
        ({"boosting_type": ["dart"]}, "plain fit"),
        ({"boosting_type": ["goss"], "learning_rate": [0.4, 0.9]}, None),
        ({"objective": [squared_error]}, "plain fit"),
        ({"num_iterations": [3]}, "plain fit"),
        ({"num_leaves": [40, 10**6, 1], "max_depth": [2]}, "raised LightGBMError"),
        ({"subsample": [2.0, 0.5]}, "raised LightGBMError"),
        ({"subsample": [0.5, 0.8], "bagging_freq": [1]}, None),
        # Most rounds draw a column that allows no split, and add no tree.
        (
            {
                "colsample_bytree": [0.2],
                "min_split_gain": [8e4],
                "n_estimators": [4, 12],
            },
            "added no tree",
        ),
    ],
)
def test_lightgbm_traps(lightgbm, grid, reason):
    model, grid = (
        small_lightgbm(lightgbm.LGBMRegressor),
        {"n_estimators": [2, 5], **grid},
    )
    check_shared(model, grid, *regression(), reason=reason)


def test_lightgbm_with_a_callable_scorer(lightgbm):
    def scorer(model, X, y):
        own = model.get_params()["n_estimators"], model.n_estimators_
        return model.score(X, y) + sum(own) + model.feature_importances_[0]

    model, grid = small_lightgbm(lightgbm.LGBMRegressor), {"n_estimators": [1, 3]}
    check_shared(model, grid, *regression(), scoring=scorer)
    with counting(lightgbm.LGBMRegressor) as fits:
        fit_one_split(model, grid, *regression(), scoring=scorer)
    assert fits[lightgbm.LGBMRegressor] == 3  # With the winner and the final model.
    model.set_params(colsample_bytree=0.2, min_split_gain=5e4)
    grid = {"n_estimators": [4, 12]}
    check_shared(model, grid, *regression(), scoring=scorer, reason="added no tree")
