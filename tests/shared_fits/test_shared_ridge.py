"""Ridge models share one decomposition, and only where rounding allows it."""

from functools import partial

import numpy as np
import pytest
from helpers import check_grid, counting, own_score, regression, shuffled
from model_helpers import (
    as_frame,
    compare,
    compare_random_searches,
    small_search,
    spearman,
)
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import LeaveOneGroupOut

GRID = {"alpha": [1e-3, 1, 30]}
TRAPS = {"alpha": [0, -1, 1e-14, 1e-13, 1e12, 1, np.array([2.0])]}
SETTINGS = {"fit_intercept": [False], "solver": ["svd", "lsqr"], "copy_X": [False]}


def test_equals_plain_fits():
    compare_random_searches(Ridge, GRID, TRAPS, SETTINGS, 10)


def test_only_the_winner_is_fitted():
    X, y = regression()
    with counting(Ridge) as fits:
        small_search(Ridge(), GRID, len(y)).fit(as_frame(X), y)
    assert fits[Ridge] == 1


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("shape", [(200, 40), (90, 300)], ids=["tall", "wide"])
def test_weights_and_several_outputs(shape, n_targets):
    X, y = regression(*shape, n_targets=n_targets)
    weights = {"sample_weight": np.linspace(0.5, 2, len(X))}
    assert compare(Ridge(), {"alpha": [20, 50, 1000]}, X + 1, y, weights) == ""


@pytest.mark.parametrize("n_alphas, is_shared", [(3, False), (12, True)])
def test_few_alphas_on_many_columns_are_solved_one_by_one(n_alphas, is_shared):
    X, y = regression(420, 310)
    grid, cv = (
        {"alpha": np.geomspace(100, 1000, n_alphas)},
        [(range(400), range(400, 410))],
    )
    reasons = compare(Ridge(), grid, X, y, cv=cv)
    assert ("more than it saves" not in reasons) == is_shared


def test_callable_scorer_gets_fitted_models():
    reasons = compare(Ridge(), GRID, *regression(), scoring=own_score)
    assert "a fitted model is needed" in reasons


def nearly_collinear(seed, gap):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 4))
    X[:, 1] = X[:, 0] + gap * rng.normal(size=60)
    return X, X[:, 0] + rng.normal(size=60)


def test_ill_conditioned_system_is_refitted_for_the_tolerance():
    # The losers' scores are off by about 1e-7, and no near tie would refit them.
    X, y = nearly_collinear(0, 3e-5)
    reasons = compare(Ridge(), {"alpha": [0, 1e-8, 5]}, X, y)
    assert "more than 1e-9" in reasons


def pearson(y, predicted):
    return np.corrcoef(y, predicted)[0, 1]


@pytest.mark.parametrize("scoring", ["explained_variance", make_scorer(pearson)])
def test_metric_that_ignores_a_shift_of_all_predictions(scoring):
    X, y = nearly_collinear(1, 1e-5)
    site = np.arange(60) // 20
    check_grid(
        Ridge(),
        {"alpha": [0, 1e-14, 1e-13]},
        X,
        y + np.array([0, 60, 180])[site],
        cv=LeaveOneGroupOut(),
        outer_cv=LeaveOneGroupOut(),
        params={"groups": site},
        scoring=scoring,
    )


def test_equal_rows_tie_in_rank_metrics():
    rng = np.random.default_rng(1)
    X, rows = rng.normal(size=(40, 21)), rng.integers(40, size=130)
    y = X[:, 0] + rng.normal(size=40)
    scoring = make_scorer(spearman)
    assert compare(Ridge(), GRID, X[rows], y[rows], scoring=scoring) is not None


def test_near_ties_for_the_best_are_settled_by_plain_fits():
    X, y = regression()
    search = partial(small_search, Ridge(), {"alpha": [1e-15, 2e-15, 3e-15, 1e3]}, 60)
    with counting(Ridge) as fits:
        shared = search().fit(X, y).cv_results_["mean_test_score"]
    assert fits[Ridge] == 4 * 3 + 1
    plain = search(share_work=False).fit(X, y).cv_results_["mean_test_score"]
    assert shared[:3].tolist() == plain[:3].tolist()


def test_where_scikit_learn_rounds_coarsely():
    X, y = regression()
    grid = {"alpha": [1e-40, 1e-33]}
    assert "tiny" in compare(Ridge(solver="svd"), grid, X * 1e-17, y, cv=shuffled(2))


def test_declines_beyond_working_memory():
    with config_context(working_memory=0.002):
        assert "working_memory" in compare(Ridge(), GRID, *regression())
