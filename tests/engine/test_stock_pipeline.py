"""After other steps of a stock Pipeline, the outer folds fit those steps again."""

import numpy as np
import pytest
from helpers import (
    Recorder,
    assert_same_results,
    classification,
    counting,
    quiet,
    regression,
    shuffled,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KernelCenterer,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC

from sknested import (
    FoldSafePipeline,
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
    permutation_test,
)

NOISE, COINS = np.random.default_rng(0).normal(size=(60, 200)), np.arange(60) % 2
ALPHAS = {"alpha": [0.1, 300]}


class OwnSearch(GridSearchCV):
    pass


def check_as_written(build, search, X, y, outer_cv, params=None, **options):
    """Compare `build(nested)` with cross_validate of `build(search)`."""
    params = params or {}
    ours = build(NestedSearchCV(search, outer_cv=outer_cv, **options)).fit(
        X, y, **params
    )
    plain = build(clone(search))
    expected = cross_validate(
        plain, X, y, cv=outer_cv, params=params, return_estimator=True
    )
    nested = last(ours)
    assert_allclose(nested.outer_results_["test_score"], expected["test_score"])
    for idx, fold in enumerate(map(last, expected["estimator"])):
        assert nested.best_params_per_fold_[idx] == fold.best_params_
        assert_same_results(nested.inner_results_[idx], fold.cv_results_)
    assert_same_results(nested.cv_results_, last(plain.fit(X, y, **params)).cv_results_)
    assert nested.best_params_ == last(plain).best_params_
    assert_array_equal(ours.predict(X), plain.predict(X))
    return nested


def last(model):
    return last(model[-1]) if isinstance(model, Pipeline) else model


def selecting(search):
    return make_pipeline(SelectKBest(k=10), search)


@pytest.mark.parametrize(
    "build",
    [
        selecting,
        lambda s: make_pipeline(StandardScaler(), "passthrough", SelectKBest(), s),
        lambda s: make_pipeline(StandardScaler(), selecting(s)),
        lambda s: make_pipeline(SelectKBest(k=50), selecting(s)),
    ],
)
@pytest.mark.parametrize(
    "search",
    [
        GridSearchCV(RidgeClassifier(), ALPHAS, cv=2),
        HalvingGridSearchCV(RidgeClassifier(), ALPHAS, cv=2, random_state=0),
        OwnSearch(RidgeClassifier(), ALPHAS, cv=2),
    ],
    ids=["grid", "halving", "own fit"],
)
def test_outer_scores_are_those_of_the_pipeline_as_written(build, search):
    nested = check_as_written(build, search, NOISE, COINS, shuffled(3))
    assert nested.nested_score_ < 0.65 < nested.best_score_


def test_number_of_folds_and_report_of_the_raw_columns():
    ours = selecting(NestedSearchCV(RidgeClassifier(), ALPHAS, cv=3)).fit(NOISE, COINS)
    plain = selecting(GridSearchCV(RidgeClassifier(), ALPHAS, cv=3))
    expected = cross_validate(plain, NOISE, COINS, cv=3)["test_score"]
    assert_allclose(ours[-1].outer_results_["test_score"], expected)
    report = ours[-1].report()
    assert report.feature_stability().frequency.shape == (200,)
    assert_allclose(report.feature_stability().frequency.sum(), 10)
    assert "SelectKBest" in report.methods()


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_sampler_resamples_each_outer_training_set(n_jobs):
    pipeline = pytest.importorskip("imblearn.pipeline")
    sampler = pytest.importorskip("imblearn.over_sampling").RandomOverSampler
    y = (np.arange(60) % 5 == 0).astype(int)

    def build(search):
        return pipeline.make_pipeline(sampler(random_state=0), SelectKBest(), search)

    search = GridSearchCV(SVC(), {"C": [1, 9]}, cv=2, scoring="roc_auc")
    outer = shuffled(3, stratified=True)
    check_as_written(build, search, NOISE, y, outer, n_jobs=n_jobs)
    with pytest.raises(ValueError, match="sampler.*FoldSafePipeline"):
        build(NestedSearchCV(SVC(), {"C": [1]}, cv=3, share_folds=True)).fit(NOISE, y)


def test_step_that_cross_fits_and_scorer_of_the_bare_model():
    def scorer(model, X, y):
        assert isinstance(model, Ridge) and X.dtype == float
        return model.score(X, y)

    X, y = np.arange(60)[:, None] % 7, regression()[1]
    search = GridSearchCV(Ridge(), ALPHAS, cv=2, scoring=scorer)
    with quiet():  # scikit-learn deprecates this way to seed it
        encoder = TargetEncoder(target_type="continuous", random_state=0)
        check_as_written(lambda s: make_pipeline(encoder, s), search, X, y, KFold(3))


def test_kernel_is_sliced_on_both_axes():
    X, y = classification()
    search = GridSearchCV(SVC(kernel="precomputed"), {"C": [0.01, 1]}, cv=2)
    build = lambda s: make_pipeline(KernelCenterer(), s)  # noqa: E731
    check_as_written(build, search, X @ X.T, y, shuffled(3))


def test_time_order():
    search = GridSearchCV(Ridge(), ALPHAS, cv=TimeSeriesSplit(2))
    build = lambda s: make_pipeline(PCA(3), s)  # noqa: E731
    check_as_written(build, search, *regression(), TimeSeriesSplit(3))


def test_metadata_of_the_steps_and_of_the_search_is_sliced():
    (X, y), groups = regression(), np.arange(60) // 4
    weights = np.random.default_rng(0).uniform(0.01, 3, 60) ** 3
    nested = NestedSearchCV(Ridge(), ALPHAS, cv=3)
    params = {"scale__sample_weight": weights, "search__groups": groups}
    Pipeline([("scale", StandardScaler()), ("search", nested)]).fit(X, y, **params)
    search = GridSearchCV(Ridge(), ALPHAS, cv=GroupKFold(3))
    plain = Pipeline([("scale", StandardScaler()), ("search", search)])
    splits = list(GroupKFold(3).split(X, y, groups))
    expected = cross_validate(plain, X, y, cv=splits, params=params)["test_score"]
    assert_allclose(nested.outer_results_["test_score"], expected)


def test_routed_metadata(routing_on):
    (X, y), weights = regression(), np.random.default_rng(0).uniform(0.01, 3, 60) ** 3
    scorer = get_scorer("r2").set_score_request(sample_weight=False)
    model = Ridge().set_fit_request(sample_weight=True)
    scaler = StandardScaler().set_fit_request(sample_weight=True)
    search = GridSearchCV(model, ALPHAS, cv=2, scoring=scorer)
    build = lambda s: make_pipeline(clone(scaler), s)  # noqa: E731
    nested = NestedSearchCV(search, outer_cv=KFold(3))
    build(nested).fit(X, y, sample_weight=weights)
    expected = [
        r2_score(
            y[b], build(search).fit(X[a], y[a], sample_weight=weights[a]).predict(X[b])
        )
        for a, b in KFold(3).split(X)
    ]
    assert_allclose(nested.outer_results_["test_score"], expected)


def test_families_equal_separate_searches():
    model = Pipeline([("model", GaussianNB())])
    grids = [{"model": [RidgeClassifier()], "model__alpha": [1, 99]}, {}]
    both = selecting(NestedSearchCV(model, grids, cv=3, families="model"))
    reports = both.fit(NOISE, COINS)[-1].family_reports()
    for grid, report in zip(grids, reports.values(), strict=True):
        alone = selecting(NestedSearchCV(model, [grid], cv=3)).fit(NOISE, COINS)
        assert report.interval() == alone[-1].report().interval()


def test_untuned_model_and_shared_folds():
    untuned = selecting(NestedSearchCV(GaussianNB(), cv=3)).fit(NOISE, COINS)
    expected = cross_validate(selecting(GaussianNB()), NOISE, COINS, cv=3)["test_score"]
    assert_allclose(untuned[-1].outer_results_["test_score"], expected)
    one = {"var_smoothing": [1e-9]}
    shared = selecting(NestedSearchCV(GaussianNB(), one, cv=3, share_folds=True))
    assert_allclose(shared.fit(NOISE, COINS)[-1].outer_results_["test_score"], expected)
    assert_array_equal(untuned.predict(NOISE), shared.predict(NOISE))


def test_fold_searches_predict_from_raw_rows():
    nested = NestedSearchCV(
        RidgeClassifier(), ALPHAS, cv=KFold(3), return_estimator=True
    )
    selecting(nested).fit(NOISE, COINS)
    fold, score = (nested.outer_results_[key][0] for key in ("estimator", "test_score"))
    assert fold.score(NOISE[:20], COINS[:20]) == score


@pytest.mark.parametrize("kind, n_fits", [(GridSearchCV, 4), (OwnSearch, 5)])
def test_checkpoint_resumes_and_knows_the_steps(kind, n_fits, tmp_path):
    search = kind(GaussianNB(), {"priors": [None, [0.9, 0.1]]}, cv=2)
    nested = NestedSearchCV(search, outer_cv=3, checkpoint=tmp_path)
    first = selecting(nested).fit(NOISE, COINS)[-1].nested_score_
    with counting(GaussianNB) as fits:
        assert selecting(nested).fit(NOISE, COINS)[-1].nested_score_ == first
    assert fits.total() == n_fits
    build = lambda s: make_pipeline(SelectKBest(k=1), s)  # noqa: E731
    check_as_written(build, search, NOISE, COINS, 3, checkpoint=tmp_path)


def test_search_in_the_middle_of_a_pipeline():
    X, y = regression()
    searches = NestedSearchCV(PCA(), {"n_components": [1, 3]}, cv=3)
    make_pipeline(StandardScaler(), searches, Ridge()).fit(X, y)
    plain = GridSearchCV(PCA(), {"n_components": [1, 3]}, cv=3)
    expected = cross_validate(make_pipeline(StandardScaler(), plain), X, y, cv=3)
    assert_allclose(searches.outer_results_["test_score"], expected["test_score"])


def test_fold_safe_pipeline_after_stock_steps():
    nested = NestedSearchCV(RidgeClassifier(), ALPHAS, cv=3)
    inner = FoldSafePipeline([("scale", StandardScaler()), ("search", nested)])
    assert selecting(inner).fit(NOISE, COINS)[-1][-1].nested_score_ < 0.65


class CentresInPlace(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.shift_ = y.mean()
        return self

    def transform(self, X):
        X -= self.shift_
        return X


class BlanksInPlace(CentresInPlace):
    def transform(self, X):
        X[:, 0] = 0
        return X


@pytest.mark.parametrize(
    "build, cause",
    [
        (
            lambda s: make_pipeline(PCA(), TransformedTargetRegressor(s)),
            "wrapped in another estimator",
        ),
        (lambda s: make_pipeline(SimpleImputer(copy=False), s), "overwritten"),
        (lambda s: make_pipeline(CentresInPlace(), s), "overwritten"),
        (lambda s: make_pipeline(BlanksInPlace(), s), "overwritten"),
        (
            lambda s: make_pipeline(make_pipeline(SimpleImputer(copy=False)), s),
            "overwritten",
        ),
    ],
)
def test_steps_that_cannot_be_run_again_are_a_leak(build, cause):
    X, y = regression()
    with counting(Ridge) as fits:
        with pytest.raises(LeakageError, match=f"{cause}.*FoldSafePipeline"):
            build(NestedSearchCV(Ridge(), ALPHAS)).fit(X.copy(), y)
        assert not fits
    with pytest.warns(LeakageWarning, match=cause):
        build(NestedSearchCV(Ridge(), ALPHAS, on_leak="warn")).fit(X.copy(), y)
    build(NestedSearchCV(Ridge(), ALPHAS, on_leak="ignore")).fit(X.copy(), y)


def test_earlier_step_with_fitted_state_is_a_leak():
    frozen = FrozenEstimator(SelectKBest().fit(NOISE, COINS))
    with pytest.raises(LeakageError, match="fitted state"):
        make_pipeline(frozen, NestedSearchCV(GaussianNB())).fit(NOISE, COINS)


class DropsInPlace(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.weak_ = X.corrwith(y).abs().sort_values().index[:-5]
        return self

    def transform(self, X):
        for column in X.columns.intersection(self.weak_):
            del X[column]
        return X


class KeepsInPlace(TransformerMixin, BaseEstimator):
    """Learns the same again from the frame that it has changed."""

    def fit(self, X, y):
        self.strong_ = sorted(X.corrwith(y).abs().nlargest(5).index)
        return self

    def transform(self, X):
        for column in X.columns.difference(self.strong_):
            del X[column]
        return X


class EncodesInPlace(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.means_ = y.groupby(X[0]).mean()
        return self

    def transform(self, X):
        X[0] = X[0].map(self.means_)
        return X.to_numpy()


@pytest.mark.parametrize("step", [DropsInPlace(), KeepsInPlace(), EncodesInPlace()])
def test_frame_that_a_step_has_changed_by_the_targets_is_a_leak(step):
    pd = pytest.importorskip("pandas")
    X, y = pd.DataFrame(NOISE.round(1)), pd.Series(COINS)
    with pytest.raises(LeakageError, match="overwritten"):
        make_pipeline(step, NestedSearchCV(GaussianNB())).fit(X, y)


def test_step_that_passes_its_input_on_is_no_leak():
    build = lambda s: make_pipeline(Recorder(), SelectKBest(), s)  # noqa: E731
    search = GridSearchCV(RidgeClassifier(), ALPHAS, cv=2)
    check_as_written(build, search, NOISE, COINS, 3)


def test_stateless_step_before_a_wrapper_is_no_leak():
    wrapped = TransformedTargetRegressor(NestedSearchCV(Ridge(), ALPHAS))
    X, y = regression()
    fitted = make_pipeline(FunctionTransformer(np.tanh), wrapped).fit(X, y)
    alone = NestedSearchCV(Ridge(), ALPHAS).fit(np.tanh(X), y)
    assert fitted[-1].regressor_.nested_score_ == alone.nested_score_


class Shifts(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.is_fitted_ = True
        return self

    def transform(self, X, shift=0):
        return X - np.reshape(shift, (-1, 1))

    def fit_transform(self, X, y=None, shift=0):
        return self.fit(X).transform(X, shift)


def test_metadata_reaches_the_transform_of_the_test_rows(routing_on):
    (X, y), shift = regression(), np.arange(60.0)
    step = Shifts().set_transform_request(shift=True)
    nested = NestedSearchCV(Ridge(), ALPHAS)
    make_pipeline(step, nested).fit(X + shift[:, None], y, shift=shift)
    assert_allclose(nested.nested_score_, clone(nested).fit(X, y).nested_score_)


def test_permutation_test_needs_the_whole_pipeline():
    fitted = selecting(NestedSearchCV(GaussianNB(), cv=2)).fit(NOISE, COINS)
    with pytest.raises(LeakageError, match="Pass that pipeline"):
        permutation_test(fitted[-1], NOISE, COINS, n_permutations=2)
    found = permutation_test(fitted, NOISE, COINS, n_permutations=2)
    assert found.score == fitted[-1].nested_score_
