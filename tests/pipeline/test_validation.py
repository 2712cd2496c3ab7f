"""`validation` holds rows out of every fit, for the last step to stop on."""

from itertools import product

import numpy as np
import pytest
from helpers import (
    Recorder,
    assert_same_search,
    check_grid,
    classification,
    counting,
    numbered,
    quiet,
    regression,
    shuffled,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.ensemble import (
    BaggingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    VotingRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer, r2_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import Bunch

from sknested import (
    FoldSafePipeline,
    NestedSearchCV,
    WalkForwardSplit,
    make_fold_safe_pipeline,
)

X, y = regression(60, 3)
WEIGHTS = 1.0 + np.arange(60) % 4
GROUPS = np.random.default_rng(0).permutation(60) // 3


class Spy(RegressorMixin, BaseEstimator):
    """Logs the row numbers, from column 0, that it trains, stops and predicts on."""

    tested = []

    def __init__(self, shift=0):
        self.shift = shift

    def fit(
        self, X, y, sample_weight=None, X_val=None, y_val=None, sample_weight_val=None
    ):
        self.train_, self.held_out_ = X[:, 0].astype(int), X_val[:, 0].astype(int)
        self.y_val_, self.weights_ = y_val, (sample_weight, sample_weight_val)
        return self

    def predict(self, X):
        Spy.tested.append((Bunch(**vars(self)), X[:, 0].astype(int)))
        return np.full(len(X), np.mean(self.y_val_) + self.shift)


class ClassifierSpy(ClassifierMixin, BaseEstimator):
    fit = Spy.fit


class OwnSearch(ms.GridSearchCV):
    pass


def sides(labels, fraction, **params):
    pipe = make_fold_safe_pipeline(ClassifierSpy(), validation=fraction)
    spy = pipe.fit(np.arange(len(labels))[:, None], labels, **params)[-1]
    return spy.train_, spy.held_out_


@given(
    st.lists(st.integers(1, 40), min_size=1, max_size=4).filter(lambda n: max(n) > 1),
    st.floats(0.05, 0.5),
)
def test_fraction_is_stratified_and_reproducible(counts, fraction):
    labels = np.random.default_rng(0).permutation(np.repeat(range(len(counts)), counts))
    train, held_out = sides(labels, fraction)
    assert sorted([*train, *held_out]) == list(range(len(labels)))
    found = np.bincount(labels[held_out], minlength=len(counts))
    assert (found < counts).all()
    assert_allclose(found, fraction * np.array(counts), atol=2)
    assert_array_equal(sides(np.array(list("dcba"))[labels], fraction)[1], held_out)


@given(st.lists(st.integers(1, 9), min_size=6, max_size=30), st.booleans())
def test_fraction_takes_whole_groups(sizes, is_mixed):
    groups = np.repeat(range(len(sizes)), sizes)
    labels = (np.arange(len(groups)) if is_mixed else groups) % 2
    train, held_out = sides(labels, 0.25, groups=groups)
    assert not set(groups[train]) & set(groups[held_out])
    assert set(labels[train]) == {0, 1}
    assert abs(len(held_out) - 0.25 * len(groups)) <= max(sizes)


def test_fraction_has_its_size_beside_one_large_group():
    assert len(sides(np.arange(100) % 2, 0.07)[1]) == 7
    for large in range(5):
        sizes = np.where(np.arange(5) == large, 80, 5)
        groups = np.repeat(range(5), sizes)
        assert len(sides(np.zeros(100), 0.1, groups=groups)[1]) == 10


def nested_searches(pipe, **settings):
    """Each way in which a pipeline's last step can be tuned in a nested search."""
    grid, prefixed = {"shift": [0, 1]}, {"spy__shift": [0, 1]}
    cv = settings.pop("cv")
    final = clone(pipe).set_params(spy=NestedSearchCV(Spy(), grid, cv=cv, **settings))
    late = clone(pipe).set_params(spy=ms.GridSearchCV(Spy(), grid, cv=cv))
    return {
        "shared": NestedSearchCV(pipe, prefixed, cv=cv, **settings),
        "whole": NestedSearchCV(pipe, prefixed, cv=cv, share_work=False, **settings),
        "opaque": NestedSearchCV(OwnSearch(pipe, prefixed, cv=cv), **settings),
        "final": final,
        "late": NestedSearchCV(late, **settings),
    }


WAYS = ["shared", "whole", "opaque", "final", "late"]


def spied_fits(way, params, **settings):
    """Return each fitted spy with its test rows, having checked what all steps saw."""
    pipe = make_fold_safe_pipeline(Recorder(), Spy(), validation=0.25, on_leak="ignore")
    rows = numbered(X)
    Spy.tested.clear()
    nested_searches(pipe, **settings)[way].fit(rows, y, **params)
    assert len(Spy.tested) >= 2 * 2 * 2 + 2
    learnt_from = {seen for _, seen in Recorder.fits}
    trained = {tuple(spy.train_) for spy, _ in Spy.tested}
    # The one more is the final model's, which is never tested.
    assert trained <= learnt_from and len(learnt_from - trained) == 1
    for spy, test in Spy.tested:
        assert len({*spy.train_, *spy.held_out_, *test}) == sum(
            map(len, (spy.train_, spy.held_out_, test))
        )
        assert_array_equal(spy.y_val_, y[spy.held_out_])
    return Spy.tested


@pytest.mark.parametrize("way", WAYS)
def test_search_keeps_groups_whole_and_test_rows_out(way, routing):
    outer = ms.GroupKFold(2)
    fits = spied_fits(way, {"groups": GROUPS}, cv=2, outer_cv=outer)
    outer_tests = [set(test) for _, test in outer.split(X, y, GROUPS)]
    n_within_a_fold = 0
    for spy, test in fits:
        assert not set(GROUPS[spy.train_]) & set(GROUPS[spy.held_out_])
        used = {*spy.train_, *spy.held_out_, *test}
        n_within_a_fold += any(not used & rows for rows in outer_tests)
    assert n_within_a_fold >= 2 * 2 * 2


@pytest.mark.parametrize("way", WAYS)
def test_search_holds_out_the_latest_times(way, routing):
    cv = WalkForwardSplit(2, test_size=3)
    for spy, test in spied_fits(way, {"groups": GROUPS}, cv=cv, outer_cv=cv):
        train, held_out = GROUPS[spy.train_], GROUPS[spy.held_out_]
        assert train.max() < held_out.min() <= held_out.max() < GROUPS[test].min()
        assert 0 <= len(held_out) - 0.25 * (len(train) + len(held_out)) < 3


def test_search_holds_out_the_last_rows_of_a_series():
    cv = ms.TimeSeriesSplit(2)
    for spy, test in spied_fits("shared", {}, cv=cv, outer_cv=cv):
        assert [*spy.train_, *spy.held_out_] == list(range(test[0]))


@pytest.mark.parametrize("way", WAYS)
def test_validation_rows_keep_the_gap(way):
    cv = WalkForwardSplit(2, test_size=2, gap=2)
    for spy, _ in spied_fits(way, {"groups": GROUPS}, cv=cv, outer_cv=cv):
        assert GROUPS[spy.held_out_].min() - GROUPS[spy.train_].max() == 3


DAYS = np.datetime64("2024-01-01") + np.cumsum(1 + np.arange(60) % 3).astype(
    "timedelta64[D]"
)
WEEK = np.timedelta64(7, "D")


@pytest.mark.parametrize(
    "cv, outer_cv, times, gap",
    [
        (ms.TimeSeriesSplit(2, test_size=5, gap=4), None, None, 4),
        (WalkForwardSplit(2, test_size=5, gap=WEEK), None, DAYS, WEEK),
        (ms.TimeSeriesSplit(2, test_size=5), WalkForwardSplit(1, gap=WEEK), DAYS, WEEK),
    ],
)
@pytest.mark.parametrize("validation", [0.2, ms.TimeSeriesSplit(4)])
def test_gap_is_that_of_either_level(cv, outer_cv, times, gap, validation):
    pipe = make_fold_safe_pipeline(Spy(), validation=validation)
    Spy.tested.clear()
    NestedSearchCV(pipe, {}, cv=cv, outer_cv=outer_cv).fit(numbered(X), y, groups=times)
    times = np.arange(60) if times is None else times
    assert len(Spy.tested) >= 5
    for spy, _ in Spy.tested:
        expected = np.flatnonzero(times < times[spy.held_out_[0]] - gap)
        assert_array_equal(spy.train_, expected)


def test_gap_shrinks_where_it_would_leave_too_few_rows():
    rows = np.arange(20)
    times = np.column_stack([rows, np.maximum(rows - 30, 0)])
    train, held_out = sides(np.zeros(20), 0.25, validation_times=times)
    assert (train.tolist(), held_out[0]) == (list(range(5)), 15)


@pytest.mark.parametrize(
    "groups, first", [(np.arange(60) // 20, 40), (np.arange(60) % 20, 54)]
)
def test_latest_rows_are_whole_groups_where_possible(groups, first):
    times = np.arange(60)
    _, held_out = sides(np.zeros(60), 0.1, groups=groups, validation_times=times)
    assert_array_equal(held_out, times[first:])


def test_splitter_gives_its_last_split():
    splitter = ms.TimeSeriesSplit(3, gap=5)
    train, held_out = sides(np.arange(60) % 2, splitter, groups=GROUPS)
    assert (train.tolist(), held_out[0]) == (list(range(40)), 45)


@pytest.mark.parametrize("way", ["shared", "final"])
def test_weights_follow_their_rows(way):
    params = {"sample_weight": WEIGHTS}
    for spy, _ in spied_fits(way, params, cv=2, outer_cv=shuffled(2)):
        assert_array_equal(spy.weights_[0], WEIGHTS[spy.train_])
        assert_array_equal(spy.weights_[1], WEIGHTS[spy.held_out_])


def test_sampler_skips_the_validation_rows():
    class Doubles(BaseEstimator):
        def fit_resample(self, X, y):
            return np.r_[X, X], np.r_[y, y]

    pipe = make_fold_safe_pipeline(Doubles(), Spy(), validation=0.25)
    search = check_grid(pipe, {"spy__shift": [0, 1]}, numbered(X), y)
    spy = search.best_estimator_[-1]
    assert (len(spy.train_), len(spy.held_out_)) == (90, 15)
    assert not set(spy.train_) & set(spy.held_out_)


def test_transformer_without_state_serves_wherever_the_last_step_is_fed():
    class Doubles(BaseEstimator):
        def fit(self, X, y):
            return self

        def transform(self, X):
            return 2 * X

    pipe = make_fold_safe_pipeline(Doubles(), Spy(), validation=0.25)
    spy = pipe.fit(numbered(X), y)[-1]
    assert_array_equal(spy.y_val_, y[spy.held_out_ // 2])
    search = ms.GridSearchCV(Ridge(), {}, cv=2, scoring=Ridge.score)
    pipe = make_fold_safe_pipeline(Doubles(), search).fit(X, y)
    assert pipe[-1].best_score_ == clone(search).fit(2 * X, y).best_score_
    assert pipe.score(X, y, WEIGHTS) == Ridge().fit(2 * X, y).score(2 * X, y, WEIGHTS)


def test_candidates_share_their_preprocessing():
    pipe = make_fold_safe_pipeline(StandardScaler(), Spy(), validation=0.25)
    with counting(StandardScaler) as counts:
        NestedSearchCV(pipe, {"spy__shift": range(5)}, cv=2, outer_cv=shuffled()).fit(
            X, y
        )
    assert counts[StandardScaler] == 4 * 2 + 4


def test_last_step_cannot_spoil_the_next_candidates_rows():
    class Overwrites(Spy):
        def fit(self, X, y, eval_set):
            ((X_val, y_val),) = eval_set
            self.y_val_ = y_val + X_val[:, 0]
            X_val *= 0
            y_val *= 0
            return self

    pipe = FoldSafePipeline([("model", Overwrites())], validation=0.25)
    check_grid(pipe, {"model__shift": [0, 1]}, X, y)


def booster(library, is_classifier):
    """Return a model that stops early, and how it is given validation rows by hand."""
    kind = "Classifier" if is_classifier else "Regressor"
    fast = {"learning_rate": 0.8, "max_depth": 2}
    if library == "sklearn":
        kinds = HistGradientBoostingRegressor, HistGradientBoostingClassifier
        model = kinds[is_classifier](n_iter_no_change=2, min_samples_leaf=3, **fast)
        return model, lambda X, y, w: {"X_val": X, "y_val": y, "sample_weight_val": w}
    module = pytest.importorskip(library)
    fast |= {"n_estimators": 100, "early_stopping_rounds": 2}
    if library == "xgboost":
        return getattr(module, f"XGB{kind}")(n_jobs=1, **fast), lambda X, y, w: {
            "eval_set": [(X, y)],
            "sample_weight_eval_set": [w],
            "verbose": False,
        }
    if library == "lightgbm":
        model = getattr(module, f"LGBM{kind}")(
            n_jobs=1, verbose=-1, min_child_samples=3, **fast
        )
        return model, lambda X, y, w: {"eval_set": [(X, y)], "eval_sample_weight": [w]}
    model = getattr(module, f"CatBoost{kind}")(
        thread_count=1, verbose=0, allow_writing_files=False, **fast
    )
    return model, lambda X, y, w: {"eval_set": module.Pool(X, y, weight=w)}


def validation_scores(model):
    if hasattr(model, "validation_score_"):
        return model.validation_score_
    (by_metric,) = (v for k, v in model.evals_result_.items() if k != "learn")
    return next(iter(by_metric.values()))


LIBRARIES = ["sklearn", "xgboost", "lightgbm", "catboost"]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "library, labels, container",
    [
        case
        for library in LIBRARIES
        for case in [
            (library, None, "array" if library == "sklearn" else "sparse"),
            (library, [0, 1] if library == "xgboost" else ["yes", "no"], "frame"),
        ]
    ]
    + [("lightgbm", [1, 2], "array")],
)
def test_booster_equals_a_fit_by_hand(library, labels, container, capsys, routing):
    model, by_hand = booster(library, labels is not None)
    rows, target = (X, y) if labels is None else classification(60, 6)
    target = target if labels is None else np.array(labels)[target]
    scaler, weights = MaxAbsScaler(), {"sample_weight": WEIGHTS}
    if container == "sparse":
        rows = sparse.csr_matrix(rows)
    elif container == "frame":
        pd = pytest.importorskip("pandas")
        rows = pd.DataFrame(rows, index=np.arange(60)[::-1]).add_prefix("x")
        scaler.set_output(transform="pandas")
    if routing and library == "catboost":
        weights = {}  # It cannot request them.
    elif routing:
        model.set_fit_request(sample_weight=True)
    splitter = shuffled(3)
    pipe = make_fold_safe_pipeline(scaler, model, validation=splitter)
    ours = pipe.fit(rows, target, **weights)[-1]
    assert not capsys.readouterr().out

    *_, (train, held_out) = splitter.split(X)
    take = rows.take if container == "frame" else rows.__getitem__
    w = WEIGHTS if weights else np.ones(60)
    theirs = clone(model)
    if library == "sklearn":
        theirs.set_params(early_stopping=True)
    X_train = scaler.fit_transform(take(train))
    keywords = by_hand(scaler.transform(take(held_out)), target[held_out], w[held_out])
    with quiet():
        theirs.fit(X_train, target[train], sample_weight=w[train], **keywords)
    assert 1 <= len(validation_scores(ours)) < 50
    assert_allclose(validation_scores(ours), validation_scores(theirs))
    assert_array_equal(pipe.predict(rows), theirs.predict(scaler.transform(rows)))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("library", LIBRARIES)
def test_nested_search_equals_a_loop_by_hand(library):
    model, by_hand = booster(library, False)
    rates, inner, outer, splitter = [0.5, 0.9], shuffled(2), shuffled(2, 1), shuffled(4)

    def score(rate, fitted_on, test):
        *_, split = splitter.split(fitted_on)
        train, held_out = (fitted_on[side] for side in split)
        Z = StandardScaler().fit(X[train]).transform(X)
        fitted = clone(model).set_params(learning_rate=rate)
        if library == "sklearn":
            fitted.set_params(early_stopping=True)
        keywords = by_hand(Z[held_out], y[held_out], WEIGHTS[held_out])
        with quiet():
            fitted.fit(Z[train], y[train], sample_weight=WEIGHTS[train], **keywords)
        return r2_score(y[test], fitted.predict(Z[test]), sample_weight=WEIGHTS[test])

    pipe = FoldSafePipeline(
        [("scale", StandardScaler()), ("model", model)], validation=splitter
    )
    search = NestedSearchCV(
        pipe, {"model__learning_rate": rates}, cv=inner, outer_cv=outer, scoring="r2"
    ).fit(X, y, sample_weight=WEIGHTS)
    for fold, (rows, test) in enumerate(outer.split(X)):
        means = [
            np.mean([score(rate, rows[a], rows[b]) for a, b in inner.split(rows)])
            for rate in rates
        ]
        assert_allclose(search.inner_results_[fold]["mean_test_score"], means)
        assert_allclose(
            search.outer_results_["test_score"][fold],
            score(rates[np.argmax(means)], rows, test),
        )


RARE = np.random.default_rng(0).permutation(np.arange(60) % 4 == 0).astype(int)
THREE = np.repeat([0, 1, 2], [36, 12, 12])[np.argsort(GROUPS)]


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "library, settings, target, by_class",
    [
        ("sklearn", {"class_weight": "balanced"}, 5 + RARE, [2 / 3, 2]),
        ("sklearn", {"class_weight": {0: 1, 1: 2, 2: 5}}, THREE, [1, 2, 5]),
        ("lightgbm", {"class_weight": {"b": 4}}, np.array(["a", "b"])[RARE], [1, 4]),
        ("lightgbm", {"class_weight": "balanced"}, THREE, [1, 3, 3]),
        ("lightgbm", {"is_unbalance": True}, RARE, [1, 3]),
        ("lightgbm", {"unbalance": "true"}, 1 - RARE, [3, 1]),
        ("lightgbm", {"is_unbalance": False}, RARE, [1, 1]),
        ("lightgbm", {"is_unbalance": True}, THREE, [1, 1, 1]),
        ("lightgbm", {"is_unbalance": True, "objective": "ova"}, THREE, [1, 4, 4]),
        ("lightgbm", {"scale_pos_weight": 2, "class_weight": {1: 3}}, RARE, [1, 6]),
        ("lightgbm", {"neg_bagging": 0.5, "bagging_freq": 1}, RARE, [1, 2]),
        ("lightgbm", {"neg_bagging_fraction": 0.5}, RARE, [1, 1]),
        ("xgboost", {"scale_pos_weight": 5}, RARE, [1, 5]),
        ("catboost", {"scale_pos_weight": 5}, RARE, [1, 5]),
        ("catboost", {"auto_class_weights": "Balanced"}, THREE, [1, 3, 3]),
    ],
)
def test_validation_loss_has_the_class_weights(
    library, settings, target, by_class, weights
):
    if (
        library == "catboost"
        and weights is not None
        and "auto_class_weights" in settings
    ):
        weights = np.full(60, 2.0)  # It balances the sums of the weights.
    model = booster(library, True)[0].set_params(**settings)
    splitter = ms.StratifiedKFold(3)
    pipe = make_fold_safe_pipeline(model, validation=splitter)
    fitted = pipe.fit(X, target, sample_weight=weights)[-1]
    *_, (_, rows) = splitter.split(X, target)
    codes = np.unique(target, return_inverse=True)[1][rows]
    losses = -np.log(pipe.predict_proba(X[rows])[np.arange(20), codes])
    expected = np.array(by_class)[codes] * (1 if weights is None else weights[rows])
    scores = np.abs(validation_scores(fitted))
    found = scores[-1] if library == "sklearn" else scores.min()
    assert found == pytest.approx(np.average(losses, weights=expected), rel=1e-5)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize(
    "library, grid",
    [
        ("sklearn", {"m__class_weight": [None, "balanced"]}),
        ("lightgbm", {"m__scale_pos_weight": [1, 9]}),
        ("xgboost", {"m__scale_pos_weight": [1, 9]}),
    ],
)
def test_candidates_stop_with_their_own_class_weights(library, grid):
    model = booster(library, True)[0].set_params(random_state=0)
    pipe = FoldSafePipeline([("s", StandardScaler()), ("m", model)], validation=0.3)
    cv = shuffled(2, stratified=True)
    check_grid(pipe, grid, X, RARE, cv=cv, outer_cv=cv, scoring="neg_log_loss")


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_lightgbm_stops_on_rows_given_as_lists():
    pipe = make_fold_safe_pipeline(booster("lightgbm", False)[0], validation=0.25)
    expected = pipe.fit(X, y).predict(X)
    assert_array_equal(pipe.fit(X.tolist(), y.tolist()).predict(X), expected)


def test_catboost_keeps_its_categories():
    pd = pytest.importorskip("pandas")
    model, _ = booster("catboost", False)
    frame = pd.DataFrame({"x": X[:, 0], "kind": list("abc") * 20})
    pipe = FoldSafePipeline([("model", model)], validation=0.25)
    pipe.fit(frame, y, sample_weight=WEIGHTS, model__cat_features=["kind"])
    assert pipe[-1].get_cat_feature_indices() == [1]
    pipe.set_params(model__cat_features=("kind",)).fit(frame, y)
    assert pipe[-1].get_cat_feature_indices() == [1]


@pytest.mark.parametrize("scoring", ["accuracy", "r2"])
def test_catboost_is_scored_with_weights(scoring):
    model, _ = booster("catboost", scoring == "accuracy")
    target = np.digitize(y, [-30, 30]) if scoring == "accuracy" else y
    pipe = make_fold_safe_pipeline(model.set_params(n_estimators=3), validation=0.25)
    default, explicit = (
        NestedSearchCV(pipe, {}, cv=2, scoring=s).fit(X, target, sample_weight=WEIGHTS)
        for s in (None, scoring)
    )
    assert default.nested_score_ == pytest.approx(explicit.nested_score_)


def test_offsets_reach_the_validation_rows():
    model, _ = booster("xgboost", False)
    pipe = make_fold_safe_pipeline(model, validation=0.25)
    assert pipe.fit(X, y, xgbregressor__base_margin=y)[-1].best_score < 1e-3


def test_models_that_cannot_stop_early_set_validation_to_none(routing):
    pipe = FoldSafePipeline([("model", Spy())], validation=0.25)
    search = NestedSearchCV(pipe, {"model": [Spy(), Ridge()]}, cv=2)
    with counting(Spy) as counts, pytest.raises(ValueError, match='"validation": '):
        search.fit(X, y)
    assert not counts
    grid = [{"model": [Spy()]}, {"model": [Ridge()], "validation": [None]}]
    search.set_params(param_grid=grid).fit(X, y, groups=GROUPS)
    alone = NestedSearchCV(Ridge(), {}, cv=2).fit(X, y, groups=GROUPS)
    assert search.nested_score_ == pytest.approx(alone.nested_score_)


class TakesNoWeights(Spy):
    def fit(self, X, y, sample_weight=None, eval_set=None):
        return self


NOT_STOPPING = HistGradientBoostingRegressor(early_stopping=False)


@pytest.mark.parametrize(
    "model, validation, params, match",
    [
        (Spy(), 1.0, {}, "'validation' parameter"),
        (Spy(), 5, {}, "'validation' parameter"),
        (Spy(), "0.2", {}, "'validation' parameter"),
        (Ridge(), 0.2, {}, "neither eval_set nor X_val"),
        ("passthrough", 0.2, {}, "neither eval_set nor X_val"),
        (NOT_STOPPING, 0.2, {}, "early_stopping=False"),
        (Spy(), 0.2, {"model__X_val": X}, "cannot take X_val too"),
        (Spy(), 0.2, {"groups": np.zeros(60)}, "at least two groups"),
        (Spy(), 0.2, {"groups": np.zeros(61)}, "inconsistent numbers"),
        (Spy(), ms.GroupKFold(), {}, "cannot split 60 rows.*groups"),
        (Spy(), ms.PredefinedSplit([0, -1]), {}, "assigns 2 rows"),
        (Spy(), ms.PredefinedSplit([-1] * 60), {}, "must have training rows and"),
        (Spy(), ms.PredefinedSplit([0] * 60), {}, "must have training rows and"),
    ],
)
def test_bad_input(model, validation, params, match):
    pipe = FoldSafePipeline([("model", model)], validation=validation)
    with pytest.raises(ValueError, match=match):
        pipe.fit(X, y, **params)


def test_class_that_is_only_held_out_is_refused():
    with pytest.raises(ValueError, match=r"no training row of the classes \[2\]"):
        sides(np.arange(60) // 20, ms.KFold(3))


def test_unweighted_validation_rows_warn():
    pipe = make_fold_safe_pipeline(TakesNoWeights(), validation=0.2).fit(X, y)
    with pytest.warns(UserWarning, match="stops on an unweighted score"):
        pipe.fit(X, y, sample_weight=WEIGHTS)


def test_validation_belongs_to_the_last_step():
    pipe = make_fold_safe_pipeline(StandardScaler(), Spy(), validation=0.2)
    assert pipe[1:].validation == 0.2
    assert pipe[:-1].fit_transform(X).shape == X.shape


def test_no_step_is_named_validation():
    pipe = FoldSafePipeline([("validation", StandardScaler()), ("model", Ridge())])
    with pytest.raises(ValueError, match="conflict with constructor arguments"):
        pipe.fit(X, y)


# sample_weight with routing off


def test_weights_reach_the_last_step_and_both_levels():
    steps, alphas = [("scale", StandardScaler()), ("model", Ridge())], [1, 30]
    inner, outer, scorer = shuffled(2), shuffled(3, 1), get_scorer("r2")

    def score(alpha, train, test):
        model = make_pipeline(StandardScaler(), Ridge(alpha))
        model.fit(X[train], y[train], ridge__sample_weight=WEIGHTS[train])
        return scorer(model, X[test], y[test], sample_weight=WEIGHTS[test])

    settings = {"cv": inner, "outer_cv": outer}
    around = NestedSearchCV(
        FoldSafePipeline(steps), {"model__alpha": alphas}, **settings
    ).fit(X, y, sample_weight=WEIGHTS)
    for fold, (rows, test) in enumerate(outer.split(X)):
        scores = around.inner_results_[fold]
        for (idx, alpha), (split, (a, b)) in product(
            enumerate(alphas), enumerate(inner.split(rows))
        ):
            found = scores[f"split{split}_test_score"][idx]
            assert found == pytest.approx(score(alpha, rows[a], rows[b]))
        best = around.best_params_per_fold_[fold]["model__alpha"]
        found = around.outer_results_["test_score"][fold]
        assert found == pytest.approx(score(best, rows, test))

    nested = NestedSearchCV(
        make_pipeline(Ridge()), {"ridge__alpha": alphas}, **settings
    )
    final = make_fold_safe_pipeline(StandardScaler(), nested)
    final = final.fit(X, y, sample_weight=WEIGHTS)[-1]
    assert final.nested_score_ == pytest.approx(around.nested_score_)
    assert final.best_score_ == pytest.approx(around.best_score_)
    whole = clone(around).set_params(share_work=False)
    assert_same_search(whole.fit(X, y, sample_weight=WEIGHTS), around)


@pytest.mark.parametrize(
    "kind, scoring, refit",
    [
        (ms.GridSearchCV, None, True),
        (NestedSearchCV, ["neg_mean_absolute_error", "r2"], "r2"),
    ],
)
def test_pipeline_that_ends_in_a_search_is_scored_with_weights(kind, scoring, refit):
    last = kind(Ridge(), {"alpha": [1, 30]}, cv=2, scoring=scoring, refit=refit)
    pipe = make_fold_safe_pipeline(StandardScaler(), last)
    ours = NestedSearchCV(pipe, outer_cv=2).fit(X, y, sample_weight=WEIGHTS)
    expected = NestedSearchCV(
        make_fold_safe_pipeline(StandardScaler(), Ridge()),
        {"ridge__alpha": [1, 30]},
        cv=2,
    ).fit(X, y, sample_weight=WEIGHTS)
    assert ours.nested_score_ == pytest.approx(expected.nested_score_)


def test_weights_of_none_are_no_weights(routing):
    steps = StandardScaler(), KNeighborsRegressor()
    pipe = make_fold_safe_pipeline(*steps).fit(X, y, sample_weight=None)
    assert_array_equal(pipe.predict(X), make_pipeline(*steps).fit(X, y).predict(X))


def test_weights_that_cannot_be_used_are_refused():
    with pytest.raises(ValueError, match="does not take it"):
        make_fold_safe_pipeline(KNeighborsRegressor()).fit(X, y, sample_weight=WEIGHTS)
    with pytest.raises(ValueError, match="both weight the last step"):
        make_fold_safe_pipeline(Ridge()).fit(
            X, y, sample_weight=WEIGHTS, ridge__sample_weight=WEIGHTS
        )


def test_pipeline_inside_a_wrapper_gets_the_time_order(routing):
    pipe = make_fold_safe_pipeline(Spy(), validation=0.25)
    for outer in (pipe, make_pipeline(pipe), make_fold_safe_pipeline(pipe)):
        search, rows = NestedSearchCV(outer, {}, cv=ms.TimeSeriesSplit(2)), numbered(X)
        final = make_fold_safe_pipeline(clone(search))
        for model in (search, final):
            Spy.tested.clear()
            model.fit(rows, y)
            assert Spy.tested
            for spy, _ in Spy.tested:
                assert spy.train_.max() < spy.held_out_.min()


DESIGNS = [({"groups": GROUPS}, 2), ({}, ms.TimeSeriesSplit(2))]
STOPPING = FoldSafePipeline([("spy", Spy())], validation=0.25)


def stops_as_the_search_splits(search, params):
    Spy.tested.clear()
    search.fit(numbered(X), y, **params)
    pairs = [(spy.train_, spy.held_out_) for spy, _ in Spy.tested]
    assert pairs
    if params:
        return not any(set(GROUPS[a]) & set(GROUPS[b]) for a, b in pairs)
    return all(a.max() < b.min() for a, b in pairs)


@pytest.mark.parametrize("params, cv", DESIGNS)
def test_grid_that_turns_validation_on_is_served_or_refused(params, cv, routing):
    off, grid = clone(STOPPING).set_params(validation=None), {"validation": [0.2]}
    for search in (ms.GridSearchCV(off, grid, cv=cv), OwnSearch(STOPPING, grid, cv=cv)):
        assert stops_as_the_search_splits(NestedSearchCV(search), params)
    for model, space in [
        (off, grid),
        (make_pipeline(off), {"foldsafepipeline__validation": [0.2]}),
        (make_pipeline(Ridge()), {"ridge": [STOPPING]}),
        (make_pipeline(STOPPING), {"foldsafepipeline": [STOPPING, Ridge()]}),
    ]:
        with pytest.raises(ValueError, match="OwnSearch gives all its candidates"):
            NestedSearchCV(OwnSearch(model, space, cv=cv)).fit(X, y, **params)


@pytest.mark.parametrize("params, cv", DESIGNS)
def test_wrapper_that_passes_nothing_on_warns(params, cv, routing):
    search = NestedSearchCV(VotingRegressor([("a", STOPPING)]), {}, cv=cv)
    if routing:
        assert stops_as_the_search_splits(search, params)
        return
    with pytest.warns(UserWarning, match="cannot reach.*enable metadata routing"):
        assert not stops_as_the_search_splits(search, params)


def test_wrapper_that_routes_nothing_warns():
    bagging = BaggingRegressor(STOPPING, n_estimators=1, random_state=0)
    search = NestedSearchCV(bagging, {}, cv=ms.TimeSeriesSplit(2))
    with pytest.warns(UserWarning, match="time order.*stop too late"):
        search.fit(X, y)
    search.set_params(cv=2).fit(X, y, groups=np.arange(60))


def test_checkpoint_tells_fractions_apart(tmp_path):
    def fit(fraction, **settings):
        pipe = make_fold_safe_pipeline(StandardScaler(), model, validation=fraction)
        return NestedSearchCV(pipe, {}, cv=ms.TimeSeriesSplit(2), **settings).fit(X, y)

    model = booster("sklearn", False)[0].set_params(max_iter=3)
    fit(0.2, checkpoint=tmp_path / "c")
    assert_same_search(fit(0.4, checkpoint=tmp_path / "c"), fit(0.4))
