"""A published nested cross-validation of iris, fold by fold."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.model_selection import PredefinedSplit, StratifiedKFold
from sklearn.svm import SVC

from sknested import NestedSearchCV

GRID = {"kernel": ["rbf", "linear"], "C": [1, 10]}
X, y = load_iris(return_X_y=True)
# The folds that scikit-learn 0.18 drew: outer, inner0 to inner7, all_rows.
FOLDS = np.loadtxt(
    Path(__file__).parent / "data" / "iris_folds.csv", int, delimiter=",", skiprows=1
)


class ReplayedInnerFolds:
    def get_n_splits(self, X=None, y=None, groups=None):
        return 3

    def split(self, rows, y=None, groups=None):
        column = next(c for c in FOLDS.T[1:] if np.array_equal(X[c >= 0], rows))
        return PredefinedSplit(column[column >= 0]).split()


@pytest.mark.parametrize("share_work", [True, False])
def test_published_winners_and_scores(share_work):
    search = NestedSearchCV(
        SVC(gamma="auto"),
        GRID,
        cv=ReplayedInnerFolds(),
        outer_cv=PredefinedSplit(FOLDS[:, 0]),
        share_work=share_work,
    ).fit(X, y)
    kernels = ["rbf"] * 2 + ["linear"] * 4 + ["rbf"] * 2
    assert search.best_params_per_fold_ == [{"C": 1, "kernel": k} for k in kernels]
    outer = [20 / 21, 20 / 21, 1, 17 / 18, 17 / 18, 1, 1, 17 / 18]
    assert_allclose(search.outer_results_["test_score"], outer)
    inner = [0.9767, 0.9845, 0.9773, 0.9848, 0.9848, 0.9848, 0.9621, 0.9697]
    assert_allclose(search.outer_results_["inner_score"], inner, atol=1e-3)
    assert search.nested_score_ == pytest.approx(0.967261904762, abs=1e-12)
    assert search.best_score_ == pytest.approx(0.98, abs=1e-3)


def test_todays_defaults():
    search = NestedSearchCV(
        SVC(),
        GRID,
        cv=StratifiedKFold(3, shuffle=True, random_state=2),
        outer_cv=StratifiedKFold(8, shuffle=True, random_state=1),
    )
    assert search.fit(X, y).nested_score_ == pytest.approx(0.959795321637, abs=1e-12)
