"""`pool=`, and the refusal of metrics whose means or winners would be wrong."""

import numpy as np
import pytest
from helpers import classification, counting, quiet, regression, shuffled
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFECV
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sknested import NestedSearchCV, one_standard_error

X, y = classification(24)
XR, YR = regression(24)
# Leave-one-out makes a fit for each row, so it gets few.
FEW_LABELS, FEW_NUMBERS = classification(12), regression(10)
ALPHAS = {"alpha": [0.1, 30]}
PRIORS = {"priors": [[0.5, 0.5], [0.001, 0.999]]}
LOO = ms.LeaveOneOut()


def pooled_loop(model, grid, X, y, cv, metric, method="predict"):
    """Return each candidate's score on its pooled predictions."""
    return [
        metric(
            y,
            ms.cross_val_predict(
                clone(model).set_params(**p), X, y, cv=cv, method=method
            ),
        )
        for p in ms.ParameterGrid(grid)
    ]


def auc_of_probabilities(y, probabilities):
    return metrics.roc_auc_score(y, probabilities[:, 1])


@pytest.mark.parametrize("share_work", [True, False])
@pytest.mark.parametrize(
    "model, grid, data, scoring, metric, method",
    [
        (Ridge(), ALPHAS, FEW_NUMBERS, None, metrics.r2_score, "predict"),
        (
            RidgeClassifier(),
            ALPHAS,
            FEW_LABELS,
            "roc_auc",
            metrics.roc_auc_score,
            "decision_function",
        ),
        (
            KNeighborsClassifier(),
            {"n_neighbors": [1, 3]},
            (FEW_LABELS[0], np.array(["a", "b"])[FEW_LABELS[1]]),
            "roc_auc",
            auc_of_probabilities,
            "predict_proba",
        ),
    ],
)
def test_both_levels_equal_a_plain_loop(
    model, grid, data, scoring, metric, method, share_work
):
    X, y = data
    search = NestedSearchCV(
        model,
        grid,
        scoring=scoring,
        cv=LOO,
        outer_cv=shuffled(2),
        pool=True,
        share_work=share_work,
    ).fit(X, y)
    expected = pooled_loop(model, grid, X, y, LOO, metric, method)
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert search.best_index_ == np.argmax(expected)
    assert search.best_score_ == pytest.approx(max(expected))
    held_out, rows = [], []
    for fold, (train, test) in enumerate(shuffled(2).split(X)):
        inner = pooled_loop(model, grid, X[train], y[train], LOO, metric, method)
        assert_allclose(search.inner_results_[fold]["mean_test_score"], inner)
        winner = clone(model).set_params(**ms.ParameterGrid(grid)[np.argmax(inner)])
        held_out.extend(getattr(winner.fit(X[train], y[train]), method)(X[test]))
        rows.extend(test)
    assert search.nested_score_ == pytest.approx(metric(y[rows], np.array(held_out)))


@pytest.mark.parametrize("share_work", [True, False])
def test_a_metric_that_fails_leaves_the_pooled_one_its_score(share_work):
    X, y = FEW_NUMBERS
    y, grid = y - y.min(), {"alpha": [0.1, 1, 30]}
    other = "neg_mean_squared_log_error"
    search = NestedSearchCV(
        Ridge(), grid, scoring=["r2", other], refit="r2", cv=LOO
    ).set_params(outer_cv=2, share_work=share_work)
    with quiet():
        search.fit(X, y)
    assert np.isnan(search.cv_results_[f"mean_test_{other}"]).any()
    expected = pooled_loop(Ridge(), grid, X, y, LOO, metrics.r2_score)
    assert_allclose(search.cv_results_["mean_test_r2"], expected)


def test_a_candidate_that_wins_since_its_pooled_score_failed_is_told():
    def fails_on_all_rows(y, predicted):
        if len(y) == len(YR) and predicted.std() < YR.std() / 10:
            raise ValueError("too flat")
        return -np.abs(y - predicted).mean()

    scoring = metrics.make_scorer(fails_on_all_rows)
    search = NestedSearchCV(Ridge(), {"alpha": [0.1, 1e9]}, scoring=scoring, cv=8)
    search.set_params(outer_cv=3, pool=True, error_score=0)
    with pytest.warns(UserWarning, match="A failed candidate won in 1 of 4"):
        search.fit(XR, YR)
    assert search.best_params_ == {"alpha": 1e9}


def test_repeats_are_pooled_apart_and_weighted():
    cv, weights = ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), 1.0 + y
    search = NestedSearchCV(Ridge(), ALPHAS, cv=cv, outer_cv=2, pool=True)
    search.fit(XR, YR, sample_weight=weights)
    splits, scores = list(cv.split(XR)), []
    for repeat in (splits[:3], splits[3:]):
        params = {"sample_weight": weights}
        predicted = ms.cross_val_predict(Ridge(0.1), XR, YR, cv=repeat, params=params)
        scores.append(metrics.r2_score(YR, predicted, sample_weight=weights))
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(np.mean(scores))


def test_a_class_that_a_training_set_lacks_gets_probability_zero():
    labels, grid = np.where(np.arange(24) == 5, 2, y), {"var_smoothing": [1e-3, 1]}
    search = NestedSearchCV(
        GaussianNB(), grid, scoring="neg_log_loss", cv=shuffled(3), pool=True
    )
    with quiet():
        search.fit(X, labels)
        losses = pooled_loop(
            GaussianNB(),
            grid,
            X,
            labels,
            shuffled(3),
            metrics.log_loss,
            "predict_proba",
        )
    assert_allclose(search.cv_results_["mean_test_score"], np.negative(losses))


def test_halving_keeps_the_best_pooled_candidates():
    grid = {"alpha": [1e4, 0.1, 1e3, 1]}
    inner = ms.HalvingGridSearchCV(Ridge(), grid, cv=4, factor=2, random_state=0)
    search = NestedSearchCV(inner, outer_cv=2, pool=True).fit(*regression(80))
    rounds = getattr(search.search_, "all_cv_results_", search.cv_results_)
    assert {p["alpha"] for p in rounds["params"][4:6]} == {0.1, 1}


def test_an_estimator_that_is_not_tuned_is_pooled():
    search = NestedSearchCV(Ridge(), cv=4, pool=True).fit(XR, YR)
    expected = metrics.r2_score(YR, ms.cross_val_predict(Ridge(), XR, YR, cv=4))
    assert_allclose([search.nested_score_, search.best_score_], expected)


def test_pooled_search_resumes(tmp_path):
    search = NestedSearchCV(
        GaussianNB(),
        {"var_smoothing": [1e-3, 1]},
        cv=3,
        scoring="f1",
        checkpoint=tmp_path,
    )
    search.fit(X, y)
    first = search.set_params(pool=True).fit(X, y).cv_results_["mean_test_score"]
    with counting(GaussianNB) as fits:
        assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], first)
    assert fits[GaussianNB] == 4


class OwnSearch(ms.GridSearchCV):
    pass


@pytest.mark.parametrize(
    "search, match",
    [
        (
            NestedSearchCV(Ridge(), ALPHAS, scoring=lambda *_: 1.0),
            "needs one fitted model",
        ),
        (NestedSearchCV(OwnSearch(Ridge(), ALPHAS)), "scores its candidates itself"),
        (NestedSearchCV(KMeans(2), scoring="rand_score"), "numbers its clusters"),
    ],
)
def test_what_cannot_be_pooled_is_refused_before_any_fit(search, match):
    with counting(Ridge) as fits, pytest.raises(ValueError, match=match):
        search.set_params(pool=True).fit(XR, YR)
    assert not fits


def own_absolute_error(y_true, y_pred):
    return np.abs(y_true - y_pred).mean()


@pytest.mark.parametrize(
    "scoring, is_pooled",
    [
        *((name, True) for name in ("recall", "f1", "balanced_accuracy", "roc_auc")),
        *(
            (name, True)
            for name in ("neg_log_loss", "r2", "neg_root_mean_squared_error")
        ),
        *((name, False) for name in ("accuracy", "f1_micro", "neg_mean_squared_error")),
        (metrics.make_scorer(own_absolute_error), False),
    ],
)
def test_auto_pools_only_what_leave_one_out_cannot_define(scoring, is_pooled):
    is_regression = not isinstance(scoring, str) or scoring.endswith(("r2", "error"))
    model, data = (
        (Ridge(), FEW_NUMBERS) if is_regression else (GaussianNB(), FEW_LABELS)
    )
    search = NestedSearchCV(model, scoring=scoring, cv=LOO, error_score="raise")
    search.fit(*data)
    assert search.report()._record.pooled == ("score",) * is_pooled
    assert search.nested_score_ == pytest.approx(search.report().pooled_score(scoring))


def test_auto_pools_r2_if_each_group_has_one_target():
    groups = np.arange(24) // 2
    search = NestedSearchCV(Ridge(), cv=ms.LeaveOneGroupOut())
    search.fit(XR, YR[groups], groups=groups)
    predicted = ms.cross_val_predict(Ridge(), XR, YR[groups], cv=ms.KFold(12))
    assert search.nested_score_ == pytest.approx(
        metrics.r2_score(YR[groups], predicted)
    )


@pytest.mark.parametrize(
    "model, grid, data, scoring, metric",
    [
        (GaussianNB(), PRIORS, FEW_LABELS, "f1", metrics.f1_score),
        (Ridge(), ALPHAS, FEW_NUMBERS, None, metrics.r2_score),
    ],
)
def test_auto_pools_inner_folds_of_one_row(model, grid, data, scoring, metric):
    search = NestedSearchCV(model, grid, scoring=scoring, cv=LOO, outer_cv=2).fit(*data)
    expected = pooled_loop(model, grid, *data, LOO, metric)
    assert_allclose(search.cv_results_["mean_test_score"], expected)
    assert search.best_index_ == np.argmax(expected)


def test_auto_pools_only_the_searches_whose_own_folds_are_small():
    # Each of three folds has a positive row, until an outer fold takes one away.
    rare = (np.arange(24) % 8 == 0).astype(int)
    shifted = X + 0.7 * rare[:, None]
    search = NestedSearchCV(GaussianNB(), PRIORS, scoring="f1", cv=ms.KFold(3))
    search.set_params(outer_cv=ms.StratifiedKFold(3))
    with quiet():
        search.fit(shifted, rare)
        plain = ms.GridSearchCV(GaussianNB(), PRIORS, scoring="f1", cv=ms.KFold(3))
        expected = plain.fit(shifted, rare).cv_results_["mean_test_score"]
        assert_allclose(search.cv_results_["mean_test_score"], expected)
        for fold, (train, _) in enumerate(search.outer_cv.split(X, rare)):
            data = shifted[train], rare[train]
            inner = pooled_loop(
                GaussianNB(), PRIORS, *data, search.cv, metrics.f1_score
            )
            assert_allclose(search.inner_results_[fold]["mean_test_score"], inner)


def test_auto_pools_if_one_outer_fold_has_one_class_except_for_the_auc():
    labels = np.where(np.arange(24) < 6, 0, y)
    search = NestedSearchCV(GaussianNB(), scoring="recall", cv=ms.KFold(4))
    predicted = ms.cross_val_predict(GaussianNB(), X, labels, cv=ms.KFold(4))
    expected = metrics.recall_score(labels, predicted)
    assert search.fit(X, labels).nested_score_ == pytest.approx(expected)
    with quiet():
        search.set_params(scoring="roc_auc").fit(X, labels)
    assert np.isnan(search.nested_score_)


def test_splits_that_stay_small_when_pooled_are_refused():
    cv = ms.ShuffleSplit(30, test_size=1, random_state=0)
    with pytest.raises(ValueError, match="test every row once"):
        NestedSearchCV(GaussianNB(), scoring="recall", cv=cv).fit(X, y)


@pytest.mark.parametrize("level, cvs", [("inner", (LOO, 2)), ("outer", (2, LOO))])
@pytest.mark.filterwarnings("ignore:A single label", "ignore:y_pred contains classes")
def test_pool_false_says_that_its_mean_is_not_the_metric(level, cvs):
    search = NestedSearchCV(RidgeClassifier(), ALPHAS, scoring="balanced_accuracy")
    search.set_params(cv=cvs[0], outer_cv=cvs[1], pool=False)
    with pytest.warns(UndefinedMetricWarning, match=f"{level} test folds.*'auto'"):
        search.fit(*FEW_LABELS)
    assert "is not that metric" in str(search.report())
    search.set_params(scoring="accuracy").fit(*FEW_LABELS)


def test_sites_of_very_unequal_size_are_warned_of():
    X, y = regression(90)
    search = NestedSearchCV(Ridge(), cv=ms.LeaveOneGroupOut())
    uneven = np.repeat([0, 1, 2], [60, 27, 3])
    with pytest.warns(UserWarning, match="3 to 60 rows.*pool=True"):
        search.fit(X, y, groups=uneven)
    search.fit(X, y, groups=np.repeat([0, 1, 2], [45, 30, 15]))
    search.set_params(pool=False).fit(X, y, groups=uneven)


@pytest.mark.parametrize("outer_scoring", [None, "neg_mean_absolute_error"])
def test_search_that_scores_itself_is_refused_on_small_folds(outer_scoring):
    def fit(metric):
        search = OwnSearch(Ridge(), {}, cv=LOO, scoring=metric)
        NestedSearchCV(search, outer_cv=2, scoring=outer_scoring).fit(XR[:8], YR[:8])

    fit("neg_mean_squared_error")
    with pytest.raises(ValueError, match="inner test folds.*cannot be pooled"):
        fit("neg_root_mean_squared_error")


def recall_of(model, X, y):
    return metrics.recall_score(y, model.predict(X), zero_division=0)


def recall_among_others(model, X, y):
    return {"right": np.mean(model.predict(X) == y), "recall": recall_of(model, X, y)}


@pytest.mark.parametrize("scoring", [recall_of, recall_among_others])
def test_function_of_the_model_is_refused_on_single_rows(scoring):
    search = NestedSearchCV(GaussianNB(), scoring=scoring, outer_cv=LOO)
    with pytest.raises(ValueError, match="24 of 24 outer.*make_scorer"):
        search.fit(X, y)


@pytest.mark.parametrize(
    "scoring",
    [
        lambda model, X, y: -np.mean((model.predict_proba(X)[:, 1] - y) ** 2),
        lambda model, X, y: model.score(X, y) - model.epsilon_,
        lambda model, X, y: np.sum(model.predict(X) == y),
    ],
)
def test_function_of_the_model_is_silent_if_it_adds_up_rows(scoring):
    X, y = FEW_LABELS
    search = NestedSearchCV(GaussianNB(), scoring=scoring, outer_cv=LOO).fit(X, y)
    expected = ms.cross_val_score(GaussianNB(), X, y, scoring=scoring, cv=LOO)
    assert search.nested_score_ == pytest.approx(expected.mean())


LOSS = metrics.make_scorer(metrics.mean_absolute_error)
BOTH = {"r2": "r2", "mae": LOSS}


@pytest.mark.parametrize(
    "search",
    [
        NestedSearchCV(Ridge(), ALPHAS, scoring=LOSS),
        NestedSearchCV(Ridge(), ALPHAS, scoring=BOTH, refit="mae"),
        NestedSearchCV(
            Ridge(), ALPHAS, scoring=LOSS, refit=one_standard_error({"alpha": "high"})
        ),
        NestedSearchCV(OwnSearch(Ridge(), ALPHAS, scoring=LOSS), scoring="r2"),
        NestedSearchCV(make_pipeline(RFECV(Ridge(), scoring=LOSS), Ridge())),
    ],
)
def test_a_loss_that_would_be_maximised_is_refused(search):
    with counting(Ridge) as fits, pytest.raises(ValueError, match="greater_is_better"):
        search.fit(XR, YR)
    assert not fits


def test_a_loss_is_accepted_where_it_is_not_maximised():
    def lowest(results):
        return results["mean_test_score"].argmin()

    best = NestedSearchCV(Ridge(), ALPHAS, scoring=BOTH, cv=2).fit(XR, YR)
    by_rule = NestedSearchCV(Ridge(), ALPHAS, scoring=LOSS, refit=lowest, cv=2)
    assert by_rule.fit(XR, YR).best_params_ == best.best_params_
    untuned = NestedSearchCV(Ridge(), scoring=LOSS, cv=2).fit(XR, YR)
    expected = ms.cross_val_score(Ridge(), XR, YR, scoring=LOSS, cv=2)
    assert untuned.nested_score_ == pytest.approx(expected.mean())
