"""share_folds=True against the same folds given as index pairs."""

import numpy as np
import pytest
from helpers import (
    Recorder,
    assert_same_results,
    assert_same_search,
    classification,
    numbered,
    shuffled,
)
from sklearn import model_selection as ms
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from split_helpers import draw

from sknested import NestedSearchCV, WalkForwardSplit

X, y = classification()
C, GROUPS = {"C": [0.1, 1]}, np.arange(60) // 5


class OwnSearch(ms.GridSearchCV):
    pass


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
@pytest.mark.parametrize(
    "cv, groups",
    [
        (shuffled(3, stratified=True), None),
        (ms.GroupKFold(3), GROUPS),
        (ms.TimeSeriesSplit(3), None),
        (WalkForwardSplit(3, gap=1), GROUPS[::-1]),
    ],
)
def test_equals_the_folds_as_a_list(kind, cv, groups):
    params = {} if groups is None else {"groups": groups}
    ours = NestedSearchCV(kind(SVC(), C, cv=cv), share_folds=True).fit(X, y, **params)
    pairs = list(cv.split(X, y, groups))
    assert_same_search(ours, NestedSearchCV(SVC(), C, cv=pairs).fit(X, y, **params))
    plain = ms.GridSearchCV(SVC(), C, cv=cv).fit(X, y, **params)
    assert_same_results(ours.cv_results_, plain.cv_results_)
    assert type(ours.search_.cv) is type(cv)


def test_each_inner_training_set_is_fitted_once():
    model = make_pipeline(Recorder(), SVC())
    NestedSearchCV(model, {"svc__C": [1]}, cv=shuffled(5), share_folds=True).fit(
        numbered(X), y
    )
    inner = [rows for _, rows in Recorder.fits if len(rows) == 36]
    assert len(inner) == len(set(inner)) == 10


def test_folds_are_tuned_within_their_repeat():
    cv = ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    ours, pairs = NestedSearchCV(SVC(), C, cv=cv, share_folds=True), list(cv.split(X))
    second = NestedSearchCV(SVC(), C, cv=pairs[3:]).fit(X, y)
    for own, expected in zip(
        ours.fit(X, y).inner_results_[3:], second.inner_results_, strict=True
    ):
        assert_same_results(own, expected)


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
def test_unseeded_folds_are_drawn_once_and_kept_by_a_checkpoint(kind, tmp_path):
    def fit():
        inner = kind(SVC(), C, cv=ms.KFold(3, shuffle=True))
        options = {"return_indices": True, "checkpoint": tmp_path}
        return NestedSearchCV(inner, share_folds=True, **options).fit(X, y)

    first = fit()
    pairs = list(zip(*first.outer_results_["indices"].values()))
    assert_same_search(first, NestedSearchCV(SVC(), C, cv=pairs).fit(X, y))
    assert_same_search(first, fit())


def test_a_model_that_is_not_tuned_is_cross_validated():
    search = NestedSearchCV(SVC(), cv=3, share_folds=True).fit(X, y)
    assert search.nested_score_ == ms.cross_val_score(SVC(), X, y, cv=3).mean()


@pytest.mark.parametrize(
    "options, match",
    [
        ({"outer_cv": 3}, "outer_cv cannot be set"),
        ({"cv": 2}, "at least three folds, but cv gives 2"),
        ({"cv": ms.RepeatedKFold(n_splits=2, n_repeats=3)}, "cv gives 2"),
        ({"cv": ms.ShuffleSplit(5, test_size=0.3, random_state=0)}, "form folds"),
        ({"cv": [([0, 1], [k]) for k in (2, 3, 4)]}, "does not train on them"),
        (
            {"estimator": make_pipeline(ms.GridSearchCV(SVC(), C)), "param_grid": None},
            "search that ends a pipeline",
        ),
    ],
)
def test_errors(options, match):
    search = NestedSearchCV(SVC(), C, share_folds=True).set_params(**options)
    with pytest.raises(ValueError, match=match):
        search.fit(X, y)


@pytest.mark.parametrize("cv", [2, ms.ShuffleSplit(5, test_size=0.3, random_state=0)])
def test_errors_name_the_option_that_shares(cv):
    with pytest.raises(ValueError, match="screen=True.*screen=False"):
        draw(ms.GridSearchCV(SVC(), C, cv=cv), X, y, share_folds="screen")
