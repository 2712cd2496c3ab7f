"""Selectors, and what holds for shared fits of any kind."""

from unittest import mock

import numpy as np
import pytest
from helpers import (
    assert_same_search,
    classification,
    counting,
    every_round,
    own_score,
    regression,
    shuffled,
)
from model_helpers import as_frame, compare, compare_random_searches, small_search
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest, SelectPercentile
from sklearn.linear_model import Ridge
from sklearn.model_selection import HalvingGridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sknested import FoldSafePipeline, NestedSearchCV
from sknested._shared_fits.ridge import RidgeDecomposition

# For each type: a grid along its shared fit, values that trap it, and other settings.
CASES = {
    SelectKBest: (
        {"step__k": [1, 2, 4]},
        {"step__k": ["all", 0, 900, -1]},
        {"step__score_func": [lambda X, y: np.ones(X.shape[1])]},
    ),
    SelectPercentile: (
        {"step__percentile": [20, 50, 90]},
        {"step__percentile": [0, 100, 101]},
        {},
    ),
}


def model_with(kind):
    return Pipeline([("step", kind()), ("model", naive_bayes.GaussianNB())])


@pytest.mark.parametrize("kind", CASES)
def test_equals_plain_fits(kind):
    compare_random_searches(lambda: model_with(kind), *CASES[kind], 3, prepare=np.abs)


@pytest.mark.parametrize("scoring", ["neg_log_loss", own_score])
@pytest.mark.parametrize("kind", CASES)
def test_one_fit_per_training_set(kind, scoring):
    X, y = classification()
    with counting(kind) as fits:
        assert (
            compare(
                model_with(kind), CASES[kind][0], as_frame(abs(X)), y, scoring=scoring
            )
            == ""
        )
    assert fits[kind] == (4 * 3 + 1) + (4 + 1)


def test_subclass_is_fitted_plainly():
    class Subclass(Ridge):
        pass

    with counting(Ridge) as fits:
        small_search(Subclass(), {"alpha": [1, 2]}, 60).fit(*regression())
    assert fits[Ridge] == 4 * 2 + 1


def test_comparison_notices_a_shared_fit_that_crashes():
    crash = mock.patch.object(RidgeDecomposition, "run", side_effect=AttributeError)
    with crash, pytest.raises(AssertionError, match="RidgeDecomposition failed"):
        compare(Ridge(), {"alpha": [1, 2]}, *regression())


@pytest.mark.parametrize(
    "pipeline, kind",
    [(Pipeline, HalvingGridSearchCV), (FoldSafePipeline, RandomizedSearchCV)],
)
def test_shared_fits_combine(pipeline, kind):
    X, y = classification(90, 12)
    model = pipeline(
        [("scale", StandardScaler()), ("select", SelectKBest()), ("svc", SVC())]
    )
    grid = {"select__k": [3, 6], "svc__C": [0.5, 5], "svc__gamma": [0.1]}
    options = {"n_iter": 4} if kind is RandomizedSearchCV else {}
    inner = kind(model, grid, cv=2, scoring="roc_auc", random_state=0, **options)
    shared = NestedSearchCV(inner, outer_cv=shuffled(2), return_estimator=True)
    with counting(StandardScaler, SelectKBest) as fits:
        shared.fit(as_frame(X), y)
    plain = clone(shared).set_params(share_work=False).fit(as_frame(X), y)
    assert_same_search(shared, plain)
    n_sets = 2 * sum(len(set(r.get("iter", [0]))) for r in every_round(shared))
    assert fits[StandardScaler] == fits[SelectKBest] == n_sets + 3


def test_verbose_tells_why_work_was_not_shared(capsys):
    X, y = regression()
    small_search(Ridge(), {"alpha": [1, 2]}, 60, verbose=1).fit(X.astype(np.float32), y)
    assert "Ridge: the input is not in double precision" in capsys.readouterr().out


def test_shared_time_is_divided_among_candidates():
    search = small_search(Ridge(), {"alpha": [1, 10, 100]}, 60).fit(*regression())
    times = search.cv_results_["mean_fit_time"]
    assert times.min() > 0
    np.testing.assert_allclose(times, times[0])


def test_selector_keeps_frames_where_it_is_set_to():
    def scorer(model, X, y):
        return len("".join(model["model"].feature_names_in_))

    model = model_with(SelectKBest).set_output(transform="pandas")
    X, y = classification()
    assert compare(model, {"step__k": [1, 3]}, as_frame(X), y, scoring=scorer) == ""
