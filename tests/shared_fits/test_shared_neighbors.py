"""Neighbors share one query, and break ties as their own queries do."""

import tracemalloc

import numpy as np
import pytest
from helpers import classification, counting, own_score, regression
from model_helpers import (
    as_frame,
    compare,
    compare_random_searches,
    data_for,
    small_search,
)
from sklearn import config_context
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from sknested._shared_fits.neighbors import _find_ambiguous

KINDS = [KNeighborsClassifier, KNeighborsRegressor]
GRID = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}
TRAPS = {"n_neighbors": [0, 10, 18, 500, None], "weights": [None, np.ones_like]}
SETTINGS = {
    "algorithm": ["brute", "kd_tree", "ball_tree"],
    "p": [1, 3, 0.5, np.inf],
    "metric": ["cosine", "chebyshev", "hamming", "l2", "euclidean", "l1", "cityblock"],
    "leaf_size": [2],
}


@pytest.mark.parametrize("kind", KINDS)
def test_equals_plain_fits(kind):
    compare_random_searches(kind, GRID, TRAPS, SETTINGS, 5)


@pytest.mark.parametrize("kind", KINDS)
def test_synonyms_and_leaf_sizes_share_one_fit(kind):
    metrics = ["minkowski", "euclidean", "manhattan", "l1", "cityblock"]
    grid = GRID | {"metric": metrics, "p": [1, 2], "leaf_size": [3, 30]}
    X, y = data_for(kind())
    with counting(kind) as fits:
        small_search(kind(), grid, len(y)).fit(as_frame(X), y)
    assert fits[kind] == 4 * 2 + 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_ties_fall_as_in_plain_fits(kind, algorithm):
    X, y = data_for(kind(), 90)
    grid = {
        "n_neighbors": [2, 9],
        "weights": ["uniform", "distance"],
        "metric": ["euclidean", "cityblock"],
        "leaf_size": [2, 30],
    }
    cv = [(np.arange(50), np.arange(50, 80))]
    assert "tied" in compare(kind(algorithm=algorithm), grid, np.round(X / 2), y, cv=cv)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("ties, reason", [("few", "votes are"), ("many", "many")])
def test_rare_ties_are_corrected_and_common_ones_end_the_sharing(
    kind, algorithm, ties, reason
):
    X, y = data_for(kind(), 400)
    if ties == "few":
        # The sample of the test rows, which are the first 150, misses row 1.
        X[200:202] = X[1] = 50
        y[200:202] = 0, 1
    else:
        X = np.sign(X[:, :3])
    model, grid = kind(algorithm=algorithm), {"n_neighbors": [1, 3, 5]}
    cv = [(np.arange(150, 390), np.arange(150))]
    assert reason in compare(model, grid, as_frame(X), y, cv=cv)


def test_tie_that_may_go_on_beyond_the_fetched_neighbors_is_ambiguous():
    tied, targets = np.array([[False, True, True]]), np.array([[0, 1, 1, 1]])
    assert _find_ambiguous(tied, targets).tolist() == [[0, 1, 1, 0]]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, int])
def test_averages_have_the_same_bits(dtype):
    X, y = regression(120)
    grid = GRID | {"n_neighbors": [3, 9, 20]}
    shared, plain = (
        small_search(KNeighborsRegressor(), grid, len(y), share_work=share)
        .fit(X, y.astype(dtype))
        .cv_results_["mean_test_score"]
        for share in (True, False)
    )
    assert shared.tolist() == plain.tolist()


def test_many_classes_need_no_table_of_votes_for_each_k():
    X, y = np.random.default_rng(0).normal(size=(800, 3)), np.arange(800) % 100
    search = small_search(
        KNeighborsClassifier(), {"n_neighbors": [1, 30, 60]}, len(y), cv=2
    )
    tracemalloc.start()
    search.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not search.report()._record.not_shared
    assert peak < 8 * 60 * 400 * 100 / 3


def test_callable_scorer_and_several_outputs():
    X, y = regression(n_targets=2)
    model, grid = KNeighborsRegressor(), {"n_neighbors": [1, 4]}
    assert "several columns" in compare(model, grid, X, y)
    assert "fitted model" in compare(model, grid, X, y[:, 0], scoring=own_score)


def test_declines_beyond_working_memory():
    grid = {"n_neighbors": [1, 4]}
    with config_context(working_memory=0.004):
        reasons = compare(KNeighborsClassifier(), grid, *classification())
    assert "working_memory" in reasons
