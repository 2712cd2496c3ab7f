"""Requests that could never finish are counted and refused."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.stats import uniform
from sklearn import model_selection as ms
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from split_helpers import draw, ridge_search

from sknested import NestedSearchCV
from sknested._model_selection import limits

X = np.random.default_rng(0).normal(size=(4000, 1))
y = X[:, 0]
HUGE = dict.fromkeys(["alpha", "tol", "max_iter"], range(1, 1001))
SAMPLED = {"alpha": uniform()}


@pytest.mark.parametrize(
    "search, options, match",
    [
        (ms.GridSearchCV(Ridge(), HUGE), {}, "30,000,000,000 scores.*smaller grid"),
        (ms.GridSearchCV(Ridge(), {"alpha": range(10**30)}), {}, "3.0e\\+31 scores"),
        (ms.HalvingGridSearchCV(Ridge(), HUGE), {}, "1,000,000,000 candidates"),
        (ms.RandomizedSearchCV(Ridge(), SAMPLED, n_iter=10**7), {}, "300,000,000 sc"),
        (ms.HalvingRandomSearchCV(Ridge(), SAMPLED, n_candidates=10**9), {}, "scores"),
        (
            ms.HalvingRandomSearchCV(
                Ridge(), SAMPLED, resource="max_iter", max_resources=10**9
            ),
            {},
            "1,000,000,000 candidates",
        ),
        (ridge_search(ms.LeavePOut(5)), {}, "splits.*splitter that makes fewer"),
        (ridge_search(ms.LeaveOneOut()), {}, "16,004,000 splits"),
        (ridge_search(ms.LeaveOneOut()), {"share_folds": True}, "16,004,000 splits"),
        (ridge_search(ms.RepeatedKFold(n_repeats=10**9)), {"outer_cv": 2}, "splits"),
        (make_pipeline(ms.GridSearchCV(Ridge(), HUGE)), {}, "5,000,000,000 scores"),
        (RidgeCV(cv=ms.LeavePOut(3)), {}, "splitter that makes fewer.$"),
        (Ridge(), {"outer_cv": ms.ShuffleSplit(10**8)}, "100,000,000 outer"),
    ],
)
def test_refused_with_the_count(search, options, match):
    with pytest.raises(ValueError, match=match):
        NestedSearchCV(search, **options).fit(X, y)


class Endless:
    def split(self, X, y=None, groups=None):
        return itertools.repeat((np.arange(0, 4000, 2), [1]))

    def get_n_splits(self, X=None, y=None, groups=None):
        return 5


@pytest.mark.parametrize(
    "limit", ["MAX_UNCOUNTED_SPLITS", "MAX_UNCOUNTED_LARGE_SPLITS"]
)
@pytest.mark.parametrize("cv", [Endless(), Endless().split(X)])
def test_endless_splits(cv, limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 20)
    monkeypatch.setattr(limits, "MAX_UNCOUNTED_POSITIONS", 10**5)
    with pytest.raises(ValueError, match="may never end"):
        draw(ridge_search(cv), X, y)
    assert len(draw(Ridge(), X, y, list(ms.KFold(30).split(X))).outer) == 30


def test_generator_that_serves_both_levels_is_refused_sooner(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPLITS", 120)
    with pytest.raises(ValueError, match="11 splits so far"):
        draw(ridge_search(Endless().split(X)), X, y)
    pairs = (pair for pair in ms.KFold(10).split(X))
    assert sum(map(len, draw(ridge_search(pairs), X, y).inner)) == 100


def test_generators_that_are_known_to_end_are_read(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNCOUNTED_SPLITS", 20)
    walk_forward = ((np.arange(day), [day, day + 1]) for day in range(10, 60))
    for cv in (walk_forward, ms.RepeatedKFold(n_repeats=10, random_state=0).split(X)):
        assert len(draw(Ridge(), X, y, cv).outer) == 50
    with pytest.raises(ValueError, match="10,658,668,000 splits"):
        draw(Ridge(), X, y, ms.LeavePOut(3).split(X))


def test_only_what_will_run_is_counted():
    few = ms.RandomizedSearchCV(Ridge(), {"max_iter": range(1, 10**9)}, n_iter=2, cv=2)
    assert len(NestedSearchCV(few).fit(X, y).cv_results_["params"]) == 2
    draw(ms.RandomizedSearchCV(Ridge(), {"alpha": [1, 2]}, n_iter=10**9), X, y)


def test_shared_repeats_are_counted_by_repeat(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SPLITS", 200)
    search = ridge_search(ms.RepeatedKFold(n_splits=3, n_repeats=10))
    assert sum(map(len, draw(search, X, y, share_folds=True).inner)) == 90
    with pytest.raises(ValueError, match="960 splits"):
        draw(search, X, y)


@pytest.mark.parametrize("as_generator", [False, True])
def test_splits_are_never_all_unpacked(as_generator):
    n_rows, cv = 1000, ms.LeaveOneOut()
    tracemalloc.start()
    draw(Ridge(), X[:n_rows], y[:n_rows], cv.split(X[:n_rows]) if as_generator else cv)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_rows**2 / 5
