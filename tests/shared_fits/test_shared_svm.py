"""Support vector machines share kernels, and skip what has no effect."""

from unittest import mock

import numpy as np
import pytest
from helpers import (
    classification,
    counting,
    own_score,
    quiet,
    regression,
    without_side_fits,
)
from model_helpers import (
    compare,
    compare_random_searches,
    data_for,
    small_search,
    spearman,
)
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_digits
from sklearn.metrics import make_scorer
from sklearn.svm import SVC, SVR, NuSVC, NuSVR
from tree_helpers import checksum

from sknested._shared_fits.kernels import Products

KERNELS = ["rbf", "linear", "poly", "sigmoid"]
GRID = {"C": [0.01, 5], "gamma": ["scale", 0.05]}
TRAPS = {"C": [-1, 1e-9], "gamma": ["auto", 0, 5, -1]}
SETTINGS = {"kernel": KERNELS[1:], "shrinking": [False], "max_iter": [5], "tol": [0.1]}
CLASSIFIER_SETTINGS = {
    "class_weight": ["balanced", {0: 0}],
    "probability": [True],
    "break_ties": [True],
    "decision_function_shape": ["ovo"],
}


@pytest.mark.parametrize(
    "kind, extra", [(SVC, CLASSIFIER_SETTINGS), (SVR, {"epsilon": [0]})]
)
def test_equals_plain_fits(kind, extra):
    def make_model():
        return kind(random_state=0) if kind is SVC else kind()

    # libsvm takes minutes on a polynomial of large values.
    compare_random_searches(
        make_model, GRID, TRAPS, SETTINGS | extra, 8, skip=("offset", "uneven scales")
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_many_rows_take_the_same_steps(kernel, is_sparse):
    X, y = regression(400, 20)
    if is_sparse:
        # Selecting columns leaves the indices unsorted.
        X = sparse.csr_matrix(X * (X > 0))[:, np.arange(20)[::-1]]
    grid = {"C": [0.3, 1], "gamma": ["scale"]}
    with counting(SVR) as fits:
        assert compare(SVR(kernel=kernel), grid, X, y / 200) == ""
    assert fits[SVR] == (4 * 2 + 1) + 1


@pytest.mark.parametrize("kind", [SVC, SVR, NuSVC, NuSVR])
def test_settings_of_other_kernels_are_merged(kind):
    grid = {"kernel": KERNELS, "gamma": [0.1, 0.2], "degree": [1, 2], "coef0": [0, 0.5]}
    X, y = data_for(kind())
    # With an iteration limit, each distinct candidate is fitted by itself.
    search = small_search(
        kind(max_iter=10**6), grid, len(y), cv=[(range(30), range(30, 40))]
    )
    with counting(kind) as fits:
        search.fit(X, y)
    assert fits[kind] == (2 + 1 + 8 + 4) + 1
    if kind is NuSVR:
        assert compare(kind(), grid, X, y, cv=search.cv) == ""


def test_ignored_setting_that_the_estimator_refuses_still_fails():
    grid = {"degree": [2, -1, 2**40], "gamma": [0.1, "other"]}
    X, y = classification()
    with quiet():
        search = small_search(SVC(kernel="linear"), grid, len(y)).fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).tolist() == [1] + [0] * 5


@pytest.mark.parametrize(
    "kind, grid", [(SVC, {"C": [1, 2]}), (NuSVC, {"nu": [0.4, 0.5]})]
)
@pytest.mark.parametrize(
    "scoring, n_calibrated", [("roc_auc", 1), ("neg_log_loss", 9), (own_score, 9)]
)
def test_probabilities_are_fitted_only_if_they_can_be_read(
    kind, grid, scoring, n_calibrated
):
    model, (X, y) = kind(probability=True, random_state=0), classification()
    counted = mock.patch.object(kind, "fit", autospec=True, side_effect=kind.fit)
    with quiet(), without_side_fits(), counted as fit:
        small_search(model, grid, len(y), scoring=scoring).fit(X, y)
    assert (
        sum(c.args[0].probability is True for c in fit.call_args_list) == n_calibrated
    )
    assert compare(model, grid, X, y, scoring=scoring) is not None


def test_no_kernel_matrix_for_few_support_vectors():
    y = np.arange(2400) % 2
    X = np.random.default_rng(0).normal(size=(len(y), 10)) + 3 * y[:, None]
    search = small_search(SVC(), {"C": [1, 3, 10], "gamma": [0.01]}, len(y))
    with counting(Products, method="__init__") as matrices:
        search.fit(X, y)
    assert not matrices
    assert "more than it saves" in " ".join(search.report()._record.not_shared)


def test_kernel_matrix_for_many_support_vectors():
    X, y = classification(1000, 20)
    with counting(SVC) as fits:
        small_search(SVC(), {"C": [0.1, 1, 3]}, len(y)).fit(X, y)
    assert fits[SVC] == 1


@pytest.mark.parametrize(
    "model, scoring",
    [(SVC(), "average_precision"), (SVC(), "roc_auc"), (SVR(), make_scorer(spearman))],
)
def test_equal_rows_tie_in_rank_metrics(model, scoring):
    rng = np.random.default_rng(4)
    X, rows = rng.normal(size=(40, 21)), rng.integers(40, size=130)
    y = (X[:, 0] + rng.normal(size=40) > 0).astype(int)
    grid = {"C": [0.01, 0.1, 1]}
    assert compare(model, grid, X[rows], y[rows], scoring=scoring) is not None


def test_callable_scorer_and_several_outputs():
    X, y = regression(n_targets=2)
    assert compare(SVR(), GRID, X, y) is None
    assert "fitted model" in compare(SVR(), GRID, X, y[:, 0], scoring=own_score)


def test_declines_beyond_working_memory():
    with config_context(working_memory=0.004):
        assert "working_memory" in compare(SVC(), GRID, *classification())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_rows_on_the_boundary_are_left_to_plain_fits(n_classes):
    # Far from all training rows, symmetric classes have a decision of zero.
    y = np.arange(66) % n_classes
    X = np.eye(n_classes)[y]
    X[:15] = 100
    cv = [(np.arange(18, 54), np.arange(18))]
    assert "boundary" in compare(SVC(gamma=1e3), {"C": [0.5, 0.25]}, X, y, cv=cv)


def test_many_classes_have_the_decisions_of_plain_fits():
    X, y = load_digits(return_X_y=True)
    scoring = make_scorer(checksum, response_method="decision_function")
    model, grid = SVC(class_weight="balanced"), {"C": [1, 10]}
    assert "SVC" not in compare(model, grid, X[:200], y[:200], scoring=scoring)
