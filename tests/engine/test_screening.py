"""screen=True against a plain loop that follows the ring by hand."""

import pickle

import numpy as np
import pytest
from helpers import (
    assert_same_search,
    classification,
    counting,
    regression,
    shuffled,
    without_inner_fits,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import check_scoring
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor, NearestCentroid
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeRegressor

from sknested import FoldSafePipeline, NestedSearchCV, one_standard_error

ALPHAS = {"alpha": [0.01, 0.3, 1, 3, 10, 30, 100, 1000]}


def ring_by_hand(model, candidates, X, y, folds, scoring=None, weights=None):
    """Return the scores by fold, side and candidate, for the folds of one repeat."""
    scores = np.empty((len(folds), 2, len(candidates)))
    for idx, (train, _) in enumerate(folds):
        for side, step in enumerate((-1, 1)):
            test = folds[(idx + step) % len(folds)][1]
            rows = np.setdiff1d(train, test)
            w, w_test = (
                {} if weights is None else {"sample_weight": weights[r]}
                for r in (rows, test)
            )
            for position, params in enumerate(candidates):
                fitted = clone(model).set_params(**params).fit(X[rows], y[rows], **w)
                scorer = check_scoring(fitted, scoring)
                scores[idx, side, position] = scorer(fitted, X[test], y[test], **w_test)
    return scores


def check_screening(model, grid, X, y, cv, scoring=None, n_repeats=1, **params):
    nested = NestedSearchCV(model, grid, cv=cv, scoring=scoring, screen=True)
    nested.fit(X, y, **params)
    plain = ms.GridSearchCV(model, grid, cv=cv, scoring=scoring).fit(X, y, **params)
    results, candidates = nested.cv_results_, plain.cv_results_["params"]
    folds = list(cv.split(X, y, params.get("groups")))
    size, weights = len(folds) // n_repeats, params.get("sample_weight")
    ring = np.concatenate(
        [
            ring_by_hand(model, candidates, X, y, folds[i : i + size], scoring, weights)
            for i in range(0, len(folds), size)
        ]
    )
    winners = ring.mean(axis=1).argmax(axis=1)
    assert nested.best_params_per_fold_ == [candidates[idx] for idx in winners]
    assert_allclose(nested.outer_results_["inner_score"], ring.mean(axis=1).max(axis=1))
    assert_allclose(results["ring_score"], ring.mean(axis=(0, 1)), atol=1e-9)
    best = np.argsort(-results["ring_score"], kind="stable")[:3]
    is_finalist = np.isin(np.arange(len(candidates)), [*winners, *best])
    assert_array_equal(results["finalist"], is_finalist)
    assert results["params"] == candidates
    for idx, winner in enumerate(winners):
        ours, theirs = (
            r[f"split{idx}_test_score"] for r in (results, plain.cv_results_)
        )
        assert_allclose(ours, np.where(is_finalist, theirs, np.nan), atol=1e-9)
        assert_allclose(nested.outer_results_["test_score"][idx], theirs[winner])
    means = np.where(is_finalist, plain.cv_results_["mean_test_score"], -np.inf)
    assert nested.best_index_ == means.argmax()
    ranks = results["rank_test_score"]
    assert (ranks[~is_finalist] > ranks[is_finalist].max()).all()
    return nested


@given(seed=st.integers(0, 10**6), n_folds=st.integers(3, 6), is_weighted=st.booleans())
def test_equals_the_ring_by_hand(seed, n_folds, is_weighted):
    weights = {"sample_weight": 1.0 + np.arange(60) % 3} if is_weighted else {}
    X, y = regression(p=20, seed=seed)
    check_screening(Ridge(), ALPHAS, X, y, shuffled(n_folds, seed), **weights)


def test_forest_with_repeats():
    model = RandomForestClassifier(random_state=0)
    grid = {"n_estimators": [2, 4], "max_depth": [1, 2, None]}
    cv = ms.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    check_screening(model, grid, *classification(), cv, "roc_auc", n_repeats=2)


def test_groups():
    groups = np.arange(60) % 11
    check_screening(Ridge(), ALPHAS, *regression(), ms.GroupKFold(4), groups=groups)


@given(
    seed=st.integers(0, 10**6),
    fold_idx=st.integers(0, 4),
    model=st.sampled_from(
        [
            (Ridge(), ALPHAS),
            (KNeighborsRegressor(), {"n_neighbors": [1, 2, 4, 8, 16]}),
            (DecisionTreeRegressor(random_state=0), {"max_depth": [1, 2, 3, 5, 9]}),
        ]
    ),
    pool=st.booleans(),
)
def test_a_folds_rows_never_change_its_winner(seed, fold_idx, model, pool):
    (X, y), cv = regression(seed=seed), shuffled(5, seed)
    search = NestedSearchCV(*model, cv=cv, screen=True, pool=pool)
    before = clone(search).fit(X, y)
    rows, rng = list(cv.split(X))[fold_idx][1], np.random.default_rng(seed)
    X[rows], y[rows] = rng.normal(3, 9, X[rows].shape), rng.normal(0, 900, len(rows))
    after = search.fit(X, y)
    for key in ("params", "inner_score"):
        assert (
            after.outer_results_[key][fold_idx] == before.outer_results_[key][fold_idx]
        )
    assert after.nested_score_ != before.nested_score_


def test_finalists_fits_are_the_outer_folds():
    grid = {"shrink_threshold": list(np.linspace(0.01, 2, 12))}
    search = NestedSearchCV(NearestCentroid(), grid, screen=True)
    with counting(NearestCentroid) as fits:
        search.fit(*classification())
    n_finalists = search.cv_results_["finalist"].sum()
    assert 3 <= n_finalists <= 8
    assert (fits.total(), fits.aside) == (5 * 12 + 5 * n_finalists + 1, 0)


@pytest.mark.parametrize(
    "options",
    [{"share_work": False}, {"n_jobs": 2}, {"return_estimator": True}, {"verbose": 1}],
)
def test_report_is_the_same_however_it_is_computed(options):
    model = make_pipeline(SelectKBest(), LogisticRegression())
    grid = {"selectkbest__k": [1, 2, 4], "logisticregression__tol": [1e-4, 1]}
    scoring = ["neg_log_loss", "accuracy"]
    search = NestedSearchCV(model, grid, scoring=scoring, screen=True)
    first = clone(search).fit(*classification())
    second = search.set_params(**options).fit(*classification())
    assert_same_search(first, second)
    ours, theirs = first.report(), pickle.loads(pickle.dumps(second)).report()
    assert str(ours) == str(theirs)
    assert_allclose(ours.interval("roc_auc"), theirs.interval("roc_auc"))
    assert_array_equal(*(r.feature_stability().frequency for r in (ours, theirs)))
    assert "finalist" in ours.methods()


def test_unseeded_randomized_search_draws_once_and_resumes(tmp_path):
    inner = ms.RandomizedSearchCV(Ridge(), {"alpha": stats.loguniform(0.1, 99)})
    search = NestedSearchCV(inner, screen=True, checkpoint=tmp_path)
    first = clone(search).fit(*regression())
    assert all(r["params"] == first.cv_results_["params"] for r in first.inner_results_)
    with without_inner_fits():
        assert_same_search(first, search.fit(*regression()))
    assert search.report().interval() == pytest.approx(first.report().interval())


def test_families_equal_separate_searches():
    model = Pipeline([("model", Ridge())])
    grids = [
        {"model": [Ridge()], "model__alpha": ALPHAS["alpha"]},
        {"model": [KNeighborsRegressor()], "model__n_neighbors": [1, 2, 4, 8, 16]},
    ]
    search = NestedSearchCV(model, grids, screen=True, families="model")
    reports = search.fit(*regression()).family_reports().values()
    for grid, report in zip(grids, reports, strict=True):
        alone = NestedSearchCV(model, grid, screen=True).fit(*regression()).report()
        assert_allclose(report.interval(), alone.interval())
        assert_allclose(report.predictions().y_pred, alone.predictions().y_pred)


def test_validation_rows_and_a_search_that_ends_the_pipeline():
    model = HistGradientBoostingClassifier(
        max_iter=6, early_stopping=True, min_samples_leaf=2, random_state=0
    )
    stopping = FoldSafePipeline([("model", model)], validation=0.25)
    rates = [0.01, 0.1, 0.5, 1]
    grid = {"model__learning_rate": rates}
    inside = check_screening(stopping, grid, *classification(), shuffled(3), "roc_auc")
    nested = NestedSearchCV(
        model, {"learning_rate": rates}, cv=shuffled(3), scoring="roc_auc", screen=True
    )
    last = FoldSafePipeline([("search", nested)], validation=0.25).fit(
        *classification()
    )
    assert last[-1].nested_score_ == inside.nested_score_


def test_failing_candidate_is_reported_and_screened_out():
    grid = {"n_neighbors": [1, 2, 3, 4, 45]}  # the ring trains on 36 rows
    with pytest.warns(UserWarning, match="Scoring failed"):
        search = NestedSearchCV(KNeighborsRegressor(), grid, screen=True)
        results = search.fit(*regression()).cv_results_
    assert np.isnan(results["ring_score"][-1]) and not results["finalist"][-1]


def test_three_candidates_run_as_with_shared_folds():
    search = NestedSearchCV(Ridge(), {"alpha": [0.1, 10, 99]})
    screened = clone(search).set_params(screen=True).fit(*regression())
    assert_same_search(screened, search.set_params(share_folds=True).fit(*regression()))


class OwnSearch(ms.GridSearchCV):
    pass


@pytest.mark.parametrize(
    "estimator, options, match",
    [
        (Ridge(), {"cv": 2}, "three folds"),
        (Ridge(), {"outer_cv": 3}, "outer_cv"),
        (Ridge(), {"cv": ms.TimeSeriesSplit(4)}, "time-ordered"),
        (Ridge(), {"cv": ms.ShuffleSplit(5, random_state=0)}, "form folds"),
        (Ridge(), {"cv": ms.LeaveOneOut()}, "too small"),
        (Ridge(), {"refit": one_standard_error({"alpha": "high"})}, "callable refit"),
        (ms.HalvingGridSearchCV(Ridge(), ALPHAS), {}, "halving"),
        (OwnSearch(Ridge(), ALPHAS), {}, "OwnSearch scores its candidates itself"),
    ],
)
def test_what_it_cannot_serve_is_refused_before_any_fit(estimator, options, match):
    grid = ALPHAS if isinstance(estimator, Ridge) else None
    search = NestedSearchCV(estimator, grid, screen=True, share_work=False, **options)
    with (
        counting(Ridge) as fits,
        pytest.raises(ValueError, match=f"screen=True.*{match}"),
    ):
        search.fit(*regression())
    assert not fits


def test_refused_after_steps_of_a_stock_pipeline():
    search = NestedSearchCV(GaussianNB(), {"priors": [None]}, screen=True)
    with pytest.raises(ValueError, match="screen=True.*FoldSafePipeline"):
        make_pipeline(SelectKBest(k=2), search).fit(*classification())
