"""Each family's report equals that of a separate search on its part of the grid."""

import numpy as np
import pytest
from helpers import assert_same_results, classification, counting, quiet, shuffled
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sknested import FoldSafePipeline, NestedSearchCV, compare

X, y = classification()
MODEL = FoldSafePipeline([("scale", StandardScaler()), ("model", "passthrough")])
GRIDS = {
    "RidgeClassifier": {"model": [RidgeClassifier()], "model__alpha": [0.1, 100]},
    "GaussianNB": {"model": [GaussianNB()], "model__var_smoothing": [1e-9, 1]},
}


def second_best(results):
    return int(np.argsort(results["rank_test_score"], kind="stable")[1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": ["f1", "roc_auc"], "refit": "roc_auc"},
        {"pool": True},
        {"refit": second_best},
    ],
)
def test_reports_equal_separate_searches(options):
    search = NestedSearchCV(MODEL, list(GRIDS.values()), cv=shuffled(3), **options)
    whole = clone(search).fit(X, y)
    reports = search.set_params(families="model").fit(X, y).family_reports()
    assert list(reports) == list(GRIDS) and search.nested_score_ == whole.nested_score_
    for label, grid in GRIDS.items():
        # A family has no final model.
        own = clone(whole.search_).set_params(param_grid=grid)
        alone = NestedSearchCV(own, pool=search.pool, refit=False).fit(X, y).report()
        assert str(reports[label]) == str(alone)
        assert_allclose(reports[label].predictions().y_pred, alone.predictions().y_pred)
        for ours, theirs in zip(reports[label]._record.folds, alone._record.folds):
            assert_same_results(ours.inner_results, theirs.inner_results)
    assert list(compare(reports)["first"]) == ["RidgeClassifier"]
    assert all(label in str(search.report()) for label in GRIDS)


def test_only_winners_that_lost_their_fold_are_fitted_in_addition():
    search = NestedSearchCV(MODEL, list(GRIDS.values()), cv=shuffled(3))
    with counting(StandardScaler) as without:
        search.fit(X, y)
    with counting(StandardScaler) as with_families:
        search.set_params(families="model").fit(X, y)
    assert with_families.total() == without.total() + 3


@pytest.mark.parametrize(
    "model, grid, name, labels",
    [
        (
            SVC(),
            {"kernel": ["rbf", "linear"], "C": [1, 2]},
            "kernel",
            ["rbf", "linear"],
        ),
        (SVC(), [{"C": [1]}, {"kernel": ["poly"]}], "kernel", ["rbf", "poly"]),
        (
            MODEL,
            {"model": [SVC(), GaussianNB(), SVC(C=2)]},
            "model",
            ["SVC-1", "GaussianNB", "SVC-2"],
        ),
        (
            MODEL,
            [{"model": [SVC()]}, {"model": [SVC()], "model__C": [2]}],
            "model",
            ["SVC"],
        ),
    ],
)
def test_labels(model, grid, name, labels):
    search = NestedSearchCV(model, grid, cv=2, families=name).fit(X, y)
    assert list(search.family_reports()) == labels


def test_a_family_that_always_fails_costs_no_other_result():
    grid = [{"model": [SVC(C=-1)]}, GRIDS["GaussianNB"]]
    with quiet():
        search = NestedSearchCV(MODEL, grid, cv=2, families="model").fit(X, y)
    assert list(search.family_reports()) == ["GaussianNB"]
    assert any("'SVC' has no report" in note for note in search.report()._record.notes)


class OwnSearch(ms.GridSearchCV):
    pass


@pytest.mark.parametrize(
    "inner, match",
    [
        (ms.GridSearchCV(SVC(), {"gamma": [1]}), r"one of \['gamma'\]"),
        (ms.HalvingGridSearchCV(SVC(), {"C": [1, 2]}), "a halving search drops"),
        (OwnSearch(SVC(), {"C": [1, 2]}), "OwnSearch scores its candidates itself"),
        (SVC(), "SVC is not a search"),
        (ms.RandomizedSearchCV(SVC(), {"C": stats.uniform()}), "from a distribution"),
        (ms.RandomizedSearchCV(SVC(), {"C": [1, 2]}, n_iter=1), "Raise n_iter"),
    ],
)
def test_refused_before_any_fit(inner, match):
    with counting(SVC) as fits, pytest.raises(ValueError, match=match):
        NestedSearchCV(inner, families="C").fit(X, y)
    assert not fits


def test_reports_need_families():
    with pytest.raises(ValueError, match="fitted without families"):
        NestedSearchCV(SVC(), {"C": [1]}, cv=2).fit(X, y).family_reports()
