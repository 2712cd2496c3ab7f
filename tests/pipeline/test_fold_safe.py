"""FoldSafePipeline as a complete Pipeline."""

import pickle

import numpy as np
import pytest
from helpers import (
    Recorder,
    assert_same_results,
    assert_same_search,
    classification,
    counting,
    numbered,
    regression,
)
from numpy.testing import assert_array_equal
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_html_repr

from sknested import (
    FoldSafePipeline,
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
    make_fold_safe_pipeline,
    one_standard_error,
)

pd = pytest.importorskip("pandas")

X, y = classification(90, 10)
FRAME = pd.DataFrame(X).add_prefix("c")
HEAD = [("scale", StandardScaler()), ("select", SelectKBest(k=4))]
METHODS = [
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score_samples",
    "transform",
]


@pytest.mark.parametrize(
    "final",
    [
        LogisticRegression(),
        PCA(2),
        KMeans(2, random_state=0),
        GaussianMixture(random_state=0),
        "passthrough",
    ],
)
def test_same_as_pipeline(final):
    steps = [*HEAD, ("none", None), ("final", final)]
    ours, theirs = FoldSafePipeline(steps), clone(Pipeline(steps))
    added = {"on_leak", "trusted", "validation"}
    assert set(theirs.get_params()) | added == set(ours.get_params())
    for name in (
        "fit_transform",
        "fit_predict",
        "score",
        "inverse_transform",
        *METHODS,
    ):
        assert hasattr(ours, name) == hasattr(theirs, name), name
    for name in ("fit_transform", "fit_predict", "fit", "score"):
        if hasattr(theirs, name):
            results = [getattr(pipe, name)(FRAME, y) for pipe in (ours, theirs)]
            assert name == "fit" or np.array_equal(*results)
    for name in filter(lambda name: hasattr(theirs, name), METHODS):
        for pipe in (ours, pickle.loads(pickle.dumps(ours)), ours.to_pipeline()):
            assert_array_equal(getattr(pipe, name)(FRAME), getattr(theirs, name)(FRAME))
    assert_array_equal(
        ours[:2].get_feature_names_out(), theirs[:2].get_feature_names_out()
    )
    assert_array_equal(ours.feature_names_in_, FRAME.columns)


def test_steps_are_never_touched():
    scaler, rows = StandardScaler(copy=False), X.copy()
    pipe = make_fold_safe_pipeline(scaler, SVC())
    assert pipe[0] is scaler
    with pytest.raises(NotFittedError):
        pipe.predict(X)
    pipe.fit(rows, y)
    assert pipe.steps[0][1] is scaler and not hasattr(scaler, "mean_")
    assert (
        pipe[0]
        is pipe["standardscaler"]
        is pipe.named_steps.standardscaler
        is pipe.steps_[0][1]
    )
    assert_array_equal(pipe[0].mean_, StandardScaler().fit(X).mean_)
    assert_array_equal(rows, X)
    assert "FoldSafePipeline" in estimator_html_repr(pipe)


def test_to_pipeline_is_stock_and_independent():
    pipe = make_fold_safe_pipeline(
        FoldSafePipeline(HEAD), NestedSearchCV(SVC(), {"C": [1, 2]}, cv=2)
    ).fit(X, y)
    stock, before = pipe.to_pipeline(), pipe.decision_function(X)
    assert b"sknested" not in pickle.dumps(stock)
    assert_array_equal(stock.decision_function(X), before)
    stock.fit(X[:30], y[:30])
    assert_array_equal(pipe.decision_function(X), before)


def test_earlier_fits_leave_no_state():
    XR, YR = regression()
    model = SGDRegressor(warm_start=True, tol=None, max_iter=2, random_state=0)
    fresh = clone(model).fit(XR[:30], YR[:30]).coef_
    model.fit(XR, YR)
    assert_array_equal(
        make_fold_safe_pipeline(model).fit(XR[:30], YR[:30])[0].coef_, fresh
    )
    assert not np.allclose(make_pipeline(model).fit(XR[:30], YR[:30])[0].coef_, fresh)


class KeepsHalf(BaseEstimator):
    def fit_resample(self, X, y):
        return X[::2], y[::2]


def test_sampler_sees_training_rows_only():
    pipe = make_fold_safe_pipeline(KeepsHalf(), Recorder(), KMeans(2, random_state=0))
    rows = numbered(X)
    assert (
        len(pipe.fit_transform(rows, y))
        == len(pipe.fit_predict(rows, y))
        == len(pipe.predict(rows))
        == 90
    )
    assert Recorder.fits[0][1] == tuple(range(0, 90, 2))
    assert list(pipe.to_pipeline().named_steps) == ["recorder", "kmeans"]


def test_memory_and_verbose(tmp_path, capsys):
    pipe = FoldSafePipeline([*HEAD, ("svc", SVC())], memory=str(tmp_path), verbose=True)
    with counting(StandardScaler) as counts:
        assert pipe.fit(X, y).score(X, y) == pipe.fit(X, y).score(X, y)
    assert counts[StandardScaler] == 1
    assert "(step 3 of 3) Processing svc" in capsys.readouterr().out


class KeepsValidation(Ridge):
    def fit(self, X, y, X_val=None):
        self.X_val_ = X_val
        return super().fit(X, y)


def test_transform_input(routing_on):
    steps = [*HEAD, ("model", KeepsValidation().set_fit_request(X_val=True))]
    ours, theirs = (
        clone(kind(steps, transform_input=["X_val"]))
        for kind in (FoldSafePipeline, Pipeline)
    )
    for validation in (X[:5], (X[:5], X[5:10])):
        assert_array_equal(
            *(pipe.fit(X, y, X_val=validation)[-1].X_val_ for pipe in (ours, theirs))
        )


@pytest.mark.parametrize(
    "options, match",
    [
        ({"on_leak": "shout"}, "on_leak"),
        ({"trusted": ["scaler"]}, "trusted names \\['scaler'\\]"),
        ({"transform_input": ["X_val"]}, "needs metadata routing"),
        ({"steps": [("trusted", SVC())]}, "conflict"),
        ({"steps": [("a", SVC()), ("b", SVC())]}, "intermediate steps"),
    ],
)
def test_bad_arguments(options, match):
    with pytest.raises((ValueError, TypeError), match=match):
        FoldSafePipeline(**{"steps": HEAD} | options).fit(X, y)


def test_slices_keep_their_settings():
    pipe = FoldSafePipeline(
        [*HEAD, ("svc", SVC())], on_leak="warn", trusted=["scale", "svc"]
    )
    assert (pipe[1:].on_leak, pipe[1:].trusted) == ("warn", ["svc"])
    with pytest.raises(ValueError, match="step of 1"):
        pipe[::2]


# Steps before a final search


class OwnSearch(ms.GridSearchCV):
    pass


GRID = {"C": [0.1, 1, 10]}
PREFIXED = {"model__C": GRID["C"]}
WHOLE = Pipeline([*HEAD, ("model", SVC())])
HALVING = {"min_resources": 40, "random_state": 0}


@pytest.mark.parametrize(
    "kind, options, routing",
    [
        (ms.GridSearchCV, {}, False),
        (ms.RandomizedSearchCV, {"n_iter": 2, "random_state": 0}, True),
        (ms.HalvingGridSearchCV, {"factor": 2} | HALVING, False),
        (ms.HalvingRandomSearchCV, {"n_candidates": 3} | HALVING, True),
        (OwnSearch, {}, False),
        (OwnSearch, {}, True),
    ],
    indirect=["routing"],
)
def test_steps_are_refitted_inside_a_final_search(kind, options, routing):
    groups, options = np.arange(90) // 3, options | {"cv": ms.GroupKFold(2)}
    pipe = FoldSafePipeline([*HEAD, ("search", kind(SVC(), GRID, **options))]).fit(
        FRAME, y, groups=groups
    )
    theirs = kind(WHOLE, PREFIXED, **options).fit(FRAME, y, groups=groups)
    search = pipe["search"]
    assert_array_equal(
        search.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"]
    )
    assert search.best_params_ == {"C": theirs.best_params_["model__C"]}
    assert "param_C" in search.cv_results_
    assert (type(search), type(search.estimator), type(search.best_estimator_)) == (
        kind,
        SVC,
        SVC,
    )
    assert_array_equal(pipe.decision_function(FRAME), theirs.decision_function(FRAME))
    assert_array_equal(
        pipe[:-1].get_feature_names_out(),
        theirs.best_estimator_[:-1].get_feature_names_out(),
    )
    assert search.n_features_in_ == 4 and not hasattr(search, "feature_names_in_")
    assert pipe.score(FRAME, y) == theirs.score(FRAME, y)


@pytest.mark.parametrize(
    "nested, routing",
    [
        (NestedSearchCV(SVC(), GRID, cv=2), True),
        (NestedSearchCV(ms.GridSearchCV(SVC(), GRID, cv=2)), False),
    ],
    indirect=["routing"],
)
def test_final_nested_search_equals_one_around_the_whole(nested, routing):
    groups = np.arange(90) // 3
    with counting(SelectKBest) as counts:
        pipe = FoldSafePipeline([*HEAD, ("search", nested)]).fit(
            FRAME, y, groups=groups
        )
    assert counts[SelectKBest] <= 3 * 2 + 3
    ours, theirs = (
        pipe[-1],
        NestedSearchCV(WHOLE, PREFIXED, cv=2).fit(FRAME, y, groups=groups),
    )
    for key in ("test_score", "inner_score"):
        assert_array_equal(ours.outer_results_[key], theirs.outer_results_[key])
    assert_array_equal(
        ours.outer_results_["param_C"], theirs.outer_results_["param_model__C"]
    )
    assert_array_equal(pipe.predict(FRAME), theirs.predict(FRAME))
    for key, values in ours.report().feature_stability().items():
        assert_array_equal(values, theirs.report().feature_stability()[key])
    assert b"PreprocessedModel" not in pickle.dumps(ours.get_params())


def test_final_search_keeps_its_rule_resource_and_weights():
    weights, rule = 1.0 + np.arange(90) % 3, one_standard_error({"C": "low"})
    pipe = make_fold_safe_pipeline(
        "passthrough", ms.GridSearchCV(SVC(), GRID, refit=rule, cv=3)
    )
    pipe.fit(X, y, gridsearchcv__sample_weight=weights)
    assert_same_results(
        pipe[-1].cv_results_,
        clone(pipe[-1]).fit(X, y, sample_weight=weights).cv_results_,
    )
    halving = ms.HalvingGridSearchCV(
        SVC(), GRID, resource="cache_size", max_resources=90, cv=2
    )
    assert (
        "cache_size"
        in FoldSafePipeline([*HEAD, ("s", halving)]).fit(X, y)[-1].best_params_
    )


def test_final_search_without_refit(routing):
    pipe = FoldSafePipeline(
        [*HEAD, ("search", NestedSearchCV(SVC(), GRID, cv=2, refit=False))]
    ).fit(X, y)
    assert not hasattr(pipe, "predict") and pipe[:-1].transform(X).shape == (90, 4)


def test_final_search_of_a_transformer():
    pipe = FoldSafePipeline(
        [*HEAD, ("search", ms.GridSearchCV(PCA(), {"n_components": [1, 2]}))]
    )
    assert_array_equal(pipe.fit_transform(X, y), pipe.transform(X))


def test_pipeline_with_a_final_search_inside_a_nested_search():
    groups = np.arange(90) // 3
    pipe = FoldSafePipeline([*HEAD, ("search", ms.GridSearchCV(SVC(), GRID, cv=2))])
    ours = NestedSearchCV(pipe, outer_cv=2).fit(X, y, groups=groups)
    assert (
        ours.nested_score_
        == NestedSearchCV(WHOLE, PREFIXED, cv=2).fit(X, y, groups=groups).nested_score_
    )


def test_ambiguous_fit_parameter_is_refused():
    pipe = FoldSafePipeline([*HEAD, ("search", ms.GridSearchCV(WHOLE, PREFIXED))])
    with pytest.raises(ValueError, match="ambiguous"):
        pipe.fit(X, y, search__scale__sample_weight=y + 1)


class ClosedSearch(BaseEstimator):
    def fit(self, X, y):
        self.best_params_ = {}
        return self


def test_search_that_steps_cannot_be_moved_into():
    with pytest.raises(LeakageError, match="without an `estimator` parameter"):
        FoldSafePipeline([*HEAD, ("search", ClosedSearch())]).fit(X, y)
    assert (
        FoldSafePipeline([*HEAD, ("search", ClosedSearch())], trusted="search")
        .fit(X, y)[-1]
        .best_params_
        == {}
    )


def test_nested_search_in_the_middle_is_refused():
    reduce = NestedSearchCV(PCA(), {"n_components": [1, 2]}, cv=2)
    with pytest.raises(LeakageError, match="not the last step"):
        make_fold_safe_pipeline(SelectKBest(k=4), reduce, SVC()).fit(X, y)


def test_search_around_it_equals_search_around_a_stock_one():
    ours = NestedSearchCV(FoldSafePipeline(WHOLE.steps), PREFIXED, cv=2, n_jobs=2).fit(
        X, y
    )
    assert_same_search(ours, NestedSearchCV(WHOLE, PREFIXED, cv=2).fit(X, y))
    assert type(ours.best_estimator_) is FoldSafePipeline


def silhouette(model, X, y=None):
    assert isinstance(model, KMeans)
    return silhouette_score(X, model.predict(X))


class OwnGridSearch(ms.GridSearchCV):
    pass


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnGridSearch, NestedSearchCV])
def test_final_search_gives_its_scorer_the_model_and_transformed_rows(kind):
    rows, model, grid = X * np.logspace(0, 3, 10), KMeans(random_state=0), [2, 3]
    search = kind(model, {"n_clusters": grid}, scoring=silhouette, cv=2)
    pipe = make_fold_safe_pipeline(StandardScaler(), search).fit(rows)
    expected = ms.GridSearchCV(
        make_pipeline(StandardScaler(), model),
        {"kmeans__n_clusters": grid},
        scoring=lambda p, X, y=None: silhouette(p[-1], p[0].transform(X)),
        cv=2,
    ).fit(rows)
    assert pipe[-1].best_score_ == expected.best_score_
    assert pipe[-1].scoring is pipe[-1].scorer_ is silhouette
    assert pipe.score(rows) == expected.score(rows)


def test_final_search_weights_its_own_scorer():
    def total_weight(model, X, y, sample_weight=None):
        return sample_weight.sum()

    search = ms.GridSearchCV(Ridge(), {"alpha": [1]}, scoring=total_weight, cv=3)
    pipe = make_fold_safe_pipeline(StandardScaler(), search)
    pipe.fit(X, y, gridsearchcv__sample_weight=np.full(90, 2.0))
    assert pipe[-1].best_score_ == 60


def test_weighted_score_is_in_the_metric_of_a_nested_searchs_own_search():
    inner = ms.GridSearchCV(Ridge(), {}, cv=2, scoring="neg_mean_absolute_error")
    pipe = make_fold_safe_pipeline(StandardScaler(), NestedSearchCV(inner)).fit(X, y)
    weights, errors = 1.0 + np.arange(90) % 3, np.abs(pipe.predict(X) - y)
    assert pipe.score(X, y, weights) == pytest.approx(-np.average(errors, 0, weights))


def test_fitted_attributes_come_from_fit_alone_also_through_super():
    class Own(FoldSafePipeline):
        @property
        def classes_(self):
            return super().classes_

    pipe = Own([("scale", StandardScaler().fit(X)), ("model", SVC().fit(X, y))])
    assert not hasattr(pipe, "classes_")
    with pytest.raises(NotFittedError):
        pipe[:-1].get_feature_names_out()
    assert_array_equal(pipe.fit(X, y + 1).classes_, [1, 2])


def test_final_search_with_a_generator_of_splits():
    ours, theirs = (
        make_fold_safe_pipeline(
            StandardScaler(), ms.GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=cv)
        ).fit(X, y)
        for cv in (ms.KFold(3).split(X), ms.KFold(3))
    )
    assert_same_results(ours[-1].cv_results_, theirs[-1].cv_results_)


def test_sampler_in_an_inner_pipeline_is_refused():
    samplers = pytest.importorskip("imblearn.over_sampling", exc_type=ImportError)
    sampler = samplers.RandomOverSampler()
    inner = make_fold_safe_pipeline(sampler, StandardScaler())
    with pytest.raises(ValueError, match="sampler, whose rows cannot reach"):
        make_fold_safe_pipeline(inner, SVC()).fit(X, y)


def test_validation_set_is_treated_as_pipeline_does_by_default(routing):
    model = KeepsValidation()
    model = model.set_fit_request(X_val=True) if routing else model
    params = {"X_val" if routing else "model__X_val": X[:5] + 1}
    expected = clone(Pipeline([*HEAD, ("model", model)])).fit(X, y, **params)[-1].X_val_
    steps = [*HEAD, ("model", model)]
    for pipe in (FoldSafePipeline(steps, trusted="model"), Pipeline(steps)):
        search = NestedSearchCV(
            pipe,
            {"model__tol": [1e-3, 1e-4]},
            cv=2,
            on_leak="ignore",
            scoring=lambda fitted, X, y: fitted[-1].X_val_.size,
        ).fit(X, y, **params)
        assert_array_equal(search.best_estimator_[-1].X_val_, expected)
        assert search.best_score_ == expected.size


def test_method_added_to_pipeline_uses_the_fitted_steps(monkeypatch):
    def first_mean(self):
        return self.steps[0][1].mean_

    earlier = make_pipeline(StandardScaler(), SVC()).fit(X, y)
    pipe = FoldSafePipeline(earlier.steps).fit(X[:30], y[:30])
    monkeypatch.setattr(Pipeline, "first_mean", first_mean, raising=False)
    monkeypatch.setattr(Pipeline, "mean", property(first_mean), raising=False)
    assert_array_equal(pipe.first_mean(), X[:30].mean(axis=0))
    assert_array_equal(pipe.mean, X[:30].mean(axis=0))
    assert pipe.get_params()["svc"] is earlier[-1]


def test_model_that_could_assign_best_params_is_no_search():
    class Remembers(Ridge):
        def remember(self, params):
            self.best_params_ = params

    pipe = FoldSafePipeline([*HEAD, ("model", Remembers())]).fit(X, y)
    assert pipe[-1].coef_.shape == (4,)


class UndeclaredSearch(BaseEstimator):
    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y):
        search = ms.GridSearchCV(self.estimator, GRID, cv=2).fit(X, y)
        for name in ("best_params_", "best_score_", "best_estimator_"):
            setattr(self, name, getattr(search, name))
        return self


def test_steps_are_moved_into_a_search_that_shows_only_once_fitted():
    pipe = FoldSafePipeline([*HEAD, ("search", UndeclaredSearch(SVC()))]).fit(X, y)
    expected = ms.GridSearchCV(WHOLE, PREFIXED, cv=2).fit(X, y)
    assert pipe[-1].best_score_ == expected.best_score_
    assert type(pipe[-1].best_estimator_) is SVC


def test_model_of_an_outer_fold_is_a_fold_safe_pipeline():
    nested = NestedSearchCV(SVC(), GRID, cv=2, return_estimator=True)
    pipe = FoldSafePipeline([*HEAD, ("search", nested)]).fit(X, y)
    fold = pipe[-1].outer_results_["estimator"][0]
    assert isinstance(fold.best_estimator_, FoldSafePipeline)
    assert fold.best_estimator_.get_params()["C"] == fold.best_params_["C"]
    assert_array_equal(fold.best_estimator_.to_pipeline().predict(X), fold.predict(X))


def test_final_nested_search_keeps_its_own_on_leak():
    groups, last = (
        np.arange(len(y)) % 9,
        NestedSearchCV(SVC(), {"C": [0.1, 1]}, cv=ms.KFold(3)),
    )
    pipe = FoldSafePipeline([*HEAD, ("search", last)], on_leak="ignore")
    with pytest.raises(LeakageError, match="one group on both sides"):
        pipe.fit(X, y, groups=groups)
    pipe.set_params(on_leak="raise", search__on_leak="warn")
    with pytest.warns(LeakageWarning, match="one group on both sides"):
        pipe.fit(X, y, groups=groups)
    assert (pipe.on_leak, len(pipe[-1]._record.leaks)) == ("raise", 1)


def test_final_nested_search_screens_as_a_search_around_the_pipeline():
    values = list(np.logspace(-2, 2, 16))
    last = NestedSearchCV(SVC(), {"C": values}, cv=4, screen=True)
    ours = FoldSafePipeline([*HEAD, ("m", last)]).fit(X, y)[-1]
    model = FoldSafePipeline([*HEAD, ("m", SVC())])
    around = NestedSearchCV(model, {"m__C": values}, cv=4, screen=True).fit(X, y)
    assert np.isnan(ours.cv_results_["mean_test_score"]).any()
    assert ours.nested_score_ == around.nested_score_
    assert ours.best_params_["C"] == around.best_params_["m__C"]
