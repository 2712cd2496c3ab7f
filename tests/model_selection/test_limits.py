"""Requests that could never finish are counted and refused."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.stats import uniform
from sklearn import model_selection as ms
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Ridge
from split_helpers import draw, ridge_search

from sknested import NestedSearchCV
from sknested._model_selection import drawing, split

X = np.random.default_rng(0).normal(size=(4000, 1))
y = X[:, 0]
HUGE = dict.fromkeys(["alpha", "tol", "max_iter"], range(1, 1001))
SAMPLED = {"alpha": uniform()}


@pytest.mark.parametrize(
    "search, options, match",
    [
        (ms.GridSearchCV(Ridge(), HUGE), {}, "30,000,000,000 inner scores.*fewer cand"),
        (ms.GridSearchCV(Ridge(), {"alpha": range(10**30)}), {}, "3.0e\\+31 inner"),
        (ms.HalvingGridSearchCV(Ridge(), HUGE), {}, "1,000,000,000 candidates"),
        (ms.RandomizedSearchCV(Ridge(), SAMPLED, n_iter=10**7), {}, "300,000,000 in"),
        (ms.HalvingRandomSearchCV(Ridge(), SAMPLED, n_candidates=10**9), {}, "scores"),
        (
            ms.HalvingRandomSearchCV(
                Ridge(), SAMPLED, resource="max_iter", max_resources=10**9
            ),
            {},
            "1,000,000,000 candidates",
        ),
        (ridge_search(ms.LeavePOut(5)), {}, "splits.*splitter that makes fewer"),
        (ridge_search(ms.LeaveOneOut()), {}, "16,008,000 splits"),
        (ridge_search(ms.LeaveOneOut()), {"share_folds": True}, "16,008,000 splits"),
        (ridge_search(ms.RepeatedKFold(n_repeats=10**9)), {"outer_cv": 2}, "splits"),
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


@pytest.mark.parametrize("cv", [Endless(), Endless().split(X)])
def test_endless_splits(cv, monkeypatch):
    monkeypatch.setattr(split, "MAX_UNCOUNTED_SPLITS", 20)
    with pytest.raises(ValueError, match="over 20 splits and may never end"):
        draw(ridge_search(cv), X, y)
    for counted in (ms.KFold(30), list(ms.KFold(30).split(X))):
        assert len(draw(Ridge(), X, y, counted).outer) == 30
    assert len(draw(Ridge(), X, y, ms.KFold(20).split(X)).outer) == 20


def test_only_what_will_run_is_counted():
    few = ms.RandomizedSearchCV(Ridge(), {"max_iter": range(1, 10**9)}, n_iter=2, cv=2)
    assert len(NestedSearchCV(few).fit(X, y).cv_results_["params"]) == 2
    draw(ms.RandomizedSearchCV(Ridge(), {"alpha": [1, 2]}, n_iter=10**9), X, y)


def test_shared_repeats_are_counted_by_repeat(monkeypatch):
    monkeypatch.setattr(drawing, "MAX_SPLITS", 200)
    search = ridge_search(ms.RepeatedKFold(n_splits=3, n_repeats=10))
    assert sum(map(len, draw(search, X, y, share_folds="share_folds").inner)) == 90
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
