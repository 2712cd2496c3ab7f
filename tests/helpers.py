"""The oracle, a plain loop over scikit-learn's searches, and shared test data."""

import warnings
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import wraps
from unittest import mock

import numpy as np
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.datasets import make_classification, make_regression
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.utils import _safe_indexing as take

from sknested import NestedSearchCV
from sknested._engine import nested_cv
from sknested._engine.score_task import ScoreTask

SKLEARN_VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))


def classification(n=60, p=6, classes=2, seed=0):
    return make_classification(
        n, p, n_informative=3, n_classes=classes, flip_y=0.1, random_state=seed
    )


def regression(n=60, p=6, seed=0, **kwargs):
    return make_regression(n, p, noise=20, random_state=seed, **kwargs)


def shuffled(n_splits=3, seed=0, stratified=False):
    kind = StratifiedKFold if stratified else KFold
    return kind(n_splits, shuffle=True, random_state=seed)


def plain_loop(search, X, y, outer_cv, **params):
    """Return each outer fold's fitted search and its scores by key."""
    folds = []
    for train, test in outer_cv.split(X, y, params.get("groups")):
        sliced = {name: take(value, train) for name, value in params.items()}
        y_train, y_test = (None if y is None else take(y, r) for r in (train, test))
        fitted = clone(search).fit(take(X, train), y_train, **sliced)
        weights = {}
        if "sample_weight" in params:
            weights["sample_weight"] = take(params["sample_weight"], test)
        model = fitted.best_estimator_
        scores = check_scoring(model, search.scoring)(
            model, take(X, test), y_test, **weights
        )
        folds.append(
            (fitted, scores if isinstance(scores, dict) else {"score": scores})
        )
    return folds


def assert_same_results(ours, theirs):
    """Compare two ``cv_results_`` in all but their times."""
    assert list(ours) == list(theirs)
    assert repr(ours["params"]) == repr(theirs["params"])
    for key in theirs:
        if key.startswith("rank_") or key in ("iter", "n_resources"):
            assert_array_equal(ours[key], theirs[key], err_msg=key)
        elif "_test_" in key or "_train_" in key:
            scale = np.nan_to_num(np.abs(theirs[key.replace("std_", "mean_")])).max()
            assert_allclose(
                ours[key], theirs[key], rtol=0, atol=1e-9 * max(scale, 1), err_msg=key
            )


def assert_matches_loop(nested, search, X, y, outer_cv, **params):
    """Compare a fitted NestedSearchCV with a loop over the equivalent search."""
    with quiet():
        folds = plain_loop(search, X, y, outer_cv, **params)
        final = clone(search).fit(X, y, **params)
    assert nested.n_outer_splits_ == len(folds)
    for place, (fitted, scores) in enumerate(folds):
        assert_same_results(nested.inner_results_[place], fitted.cv_results_)
        assert repr(nested.best_params_per_fold_[place]) == repr(fitted.best_params_)
        for name, score in scores.items():
            assert_allclose(
                nested.outer_results_[f"test_{name}"][place], score, rtol=1e-12
            )
    assert_same_results(nested.cv_results_, final.cv_results_)
    assert nested.best_index_ == final.best_index_


def check_grid(model, grid, X, y, *, cv=None, outer_cv=None, params=None, **settings):
    """Fit a NestedSearchCV, compare it with the loop, and return it."""
    cv, outer_cv, params = cv or shuffled(2), outer_cv or shuffled(3, 1), params or {}
    nested = NestedSearchCV(model, grid, cv=cv, outer_cv=outer_cv, **settings)
    nested.fit(X, y, **params)
    shared = {k: v for k, v in settings.items() if k not in ("n_jobs", "share_work")}
    assert_matches_loop(
        nested, GridSearchCV(model, grid, cv=cv, **shared), X, y, outer_cv, **params
    )
    return nested


def assert_same_search(first, second):
    """Compare two fitted NestedSearchCV in all but their times."""
    for ours, theirs in zip(
        [*first.inner_results_, first.cv_results_],
        [*second.inner_results_, second.cv_results_],
        strict=True,
    ):
        assert_same_results(ours, theirs)
    assert repr(first.best_params_per_fold_) == repr(second.best_params_per_fold_)
    for key, values in first.outer_results_.items():
        if key.startswith(("test_", "train_")):
            assert_array_equal(values, second.outer_results_[key])


@contextmanager
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@contextmanager
def counting(*classes, method="fit"):
    """Count calls of a method by class, leaving the classes' identity alone.

    Fits that only check the shared fits, or widen the interval, depend on who wins.
    They are left out of the counts, and their number is ``counts.aside``.
    """
    counts = Counter()
    counts.aside, is_aside = 0, []

    def counted(kind):
        original = getattr(kind, method)

        @wraps(original)
        def call(self, *args, **kwargs):
            if is_aside:
                counts.aside += 1
            else:
                counts[kind] += 1
            return original(self, *args, **kwargs)

        return call

    def set_aside(original):
        def call(*args):
            is_aside.append(True)
            try:
                return original(*args)
            finally:
                is_aside.pop()

        return call

    with ExitStack() as stack:
        for kind in classes:
            stack.enter_context(mock.patch.object(kind, method, counted(kind)))
        for owner, name in [
            (nested_cv, "check_shared_fits"),
            (nested_cv.Refits, "final_folds"),
        ]:
            wrapped = set_aside(getattr(owner, name))
            stack.enter_context(mock.patch.object(owner, name, wrapped))
        yield counts


@contextmanager
def without_side_fits():
    """Skip the fits that only check the shared fits, or widen the interval."""
    with (
        mock.patch.object(nested_cv, "check_shared_fits"),
        mock.patch.object(nested_cv.Refits, "final_folds", return_value=None),
    ):
        yield


def without_inner_fits():
    """Fail if a candidate is scored, also by a shared fit, which calls no `fit`."""
    return mock.patch.object(ScoreTask, "run", side_effect=AssertionError("inner fit"))


class Recorder(TransformerMixin, BaseEstimator):
    """Logs the row numbers, from column 0, of each fit."""

    fits = []

    def __init__(self, tag=None):
        self.tag = tag

    def fit(self, X, y=None):
        self.rows_ = tuple(np.asarray(X)[:, 0].astype(int))
        Recorder.fits.append((self.tag, self.rows_))
        return self

    def transform(self, X):
        return X


def numbered(X):
    Recorder.fits.clear()
    return np.column_stack([np.arange(len(X)), X])


def every_round(nested):
    """Return the full results of each search of a fit with `return_estimator`."""
    searches = [*nested.outer_results_["estimator"], nested.search_]
    return [getattr(s, "all_cv_results_", s.cv_results_) for s in searches]


def own_score(model, X, y):
    """A scorer that needs the fitted model. Stored pickles refer to it by name."""
    return model.score(X, y)
