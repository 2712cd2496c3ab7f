"""A change in another library costs speed and one warning, and never a result."""

import sqlite3
from contextlib import closing

import joblib
import numpy as np
import pytest
import sklearn
from helpers import check_grid, classification, counting, regression, shuffled
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC, LinearSVR

from sknested import NestedSearchCV

X, y = regression(80)
NEIGHBOURS = {"n_neighbors": [3, 5, 7], "weights": ["uniform", "distance"]}
FOREST = (
    RandomForestRegressor(random_state=0),
    {"n_estimators": [2, 4], "max_depth": [2, 30, None]},
)


@pytest.fixture
def drifting_neighbours(monkeypatch):
    """Make predictions with distance weights differ slightly from today's."""
    original = KNeighborsRegressor.predict

    def predict(self, X):
        return original(self, X) * (1 + 1e-4 * (self.weights == "distance"))

    monkeypatch.setattr(KNeighborsRegressor, "predict", predict)


# scikit-learn's threads reset the shared filters, which it may then warn of.
@pytest.mark.filterwarnings("ignore:.*delayed. should be used with")
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_drift_of_the_neighbours(drifting_neighbours, n_jobs):
    with (
        joblib.parallel_config("threading"),
        pytest.warns(RuntimeWarning, match="by a shared fit, but") as raised,
    ):
        check_grid(KNeighborsRegressor(), NEIGHBOURS, X, y, n_jobs=n_jobs)
    assert [found.category for found in raised].count(RuntimeWarning) == 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"share_folds": True},
        {"screen": True},
        {"cv": LeaveOneOut(), "outer_cv": 2, "pool": True},
    ],
)
def test_drift_is_found_in_every_design(drifting_neighbours, options):
    search = NestedSearchCV(KNeighborsRegressor(), NEIGHBOURS, **options)
    with pytest.warns(RuntimeWarning, match="cannot be trusted"):
        found = search.fit(X[:24], y[:24]).cv_results_["mean_test_score"]
    plain = search.set_params(share_work=False).fit(X[:24], y[:24]).cv_results_
    np.testing.assert_array_equal(found, plain["mean_test_score"])


def test_wrong_scores_leave_the_checkpoint(drifting_neighbours, tmp_path):
    def n_entries(folder, **options):
        search = NestedSearchCV(KNeighborsRegressor(), NEIGHBOURS, cv=2, **options)
        search.set_params(checkpoint=folder).fit(X, y)
        with closing(sqlite3.connect(folder / "sknested.sqlite3")) as file:
            return file.execute("SELECT count(*) FROM entries").fetchone()[0]

    with pytest.warns(RuntimeWarning, match="cannot be trusted"):
        found = n_entries(tmp_path / "shared")
    assert found == n_entries(tmp_path / "plain", share_work=False)


def test_stored_scores_are_checked_too(monkeypatch, tmp_path):
    search = NestedSearchCV(Ridge(), {"alpha": [1, 9]}, checkpoint=tmp_path).fit(X, y)
    original = Ridge.predict
    monkeypatch.setattr(Ridge, "predict", lambda self, X: original(self, X) + 1)
    with pytest.warns(RuntimeWarning, match="cannot be trusted"):
        search.fit(X, y)


def test_a_change_in_xgboost_cannot_make_the_wrong_candidate_win(monkeypatch):
    xgboost = pytest.importorskip("xgboost")
    original = xgboost.Booster.predict

    def predict_with_all_rounds(self, data, iteration_range, **options):
        return original(self, data, **options)

    # All candidates would get one score, so the first and worst would win.
    monkeypatch.setattr(xgboost.Booster, "predict", predict_with_all_rounds)
    model = xgboost.XGBRegressor(max_depth=2, n_jobs=1)
    with pytest.warns(RuntimeWarning, match="by a shared fit, but"):
        search = check_grid(model, {"n_estimators": [1, 3, 9]}, X, y)
    assert search.best_params_ == {"n_estimators": 9}


def test_a_new_release_number_alone_changes_nothing(monkeypatch):
    with counting(RandomForestRegressor) as before:
        NestedSearchCV(*FOREST, cv=2).fit(X, y)
    monkeypatch.setattr(sklearn, "__version__", "1.99.0")
    with counting(RandomForestRegressor) as after:
        NestedSearchCV(*FOREST, cv=2).fit(X, y)
    # Without sharing, each of 6 training sets would get 6 fits.
    assert after == before and after.total() <= 6 + 3


def test_refits_serve_the_check_where_they_have_its_split():
    search = NestedSearchCV(Ridge(), {"alpha": [0.1, 1e4, 1e5]}, cv=3)
    with counting(Ridge) as fits:
        assert search.fit(X, y).best_params_per_fold_ == [{"alpha": 0.1}] * 3
    assert fits.aside == 1
    with counting(Ridge) as fits:
        search.set_params(outer_cv=shuffled(3)).fit(X, y)
    assert fits.aside == 2


class OwnNoise(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X + np.random.default_rng().normal(size=X.shape)


@pytest.mark.parametrize(
    "model, grid",
    [
        (RandomForestRegressor(), {"n_estimators": [2, 4]}),
        (make_pipeline(RBFSampler(), Ridge()), {"ridge__alpha": [0.1, 1]}),
        (make_pipeline(OwnNoise(), Ridge()), {"ridge__alpha": [0.1, 1]}),
    ],
)
def test_random_steps_are_no_mismatch(model, grid, tmp_path, recwarn):
    search = NestedSearchCV(model, grid, cv=2, checkpoint=tmp_path)
    search.fit(X, y).fit(X, y)
    assert not recwarn


def test_an_unseeded_model_is_still_checked(monkeypatch):
    original = RandomForestRegressor.predict
    shifted = lambda self, X: original(self, X) + 1  # noqa: E731
    monkeypatch.setattr(RandomForestRegressor, "predict", shifted)
    search = NestedSearchCV(RandomForestRegressor(), FOREST[1], cv=2)
    with pytest.warns(RuntimeWarning, match="cannot be trusted"):
        search.fit(X, y)


def test_a_model_that_draws_a_seed_without_using_it_is_still_checked(monkeypatch):
    original = SVC.fit

    def fit(self, X, y):
        return original(self, X * (1 + (self.coef0 or 0)), y)

    monkeypatch.setattr(SVC, "fit", fit)  # as if the RBF kernel now read coef0
    search = NestedSearchCV(SVC(gamma=0.1), {"coef0": [0, 30]}, cv=2, scoring="roc_auc")
    with pytest.warns(RuntimeWarning, match="cannot be trusted"):
        search.fit(*classification())


def test_a_step_that_draws_a_seed_without_using_it_hides_nothing(drifting_neighbours):
    selector = SelectFromModel(
        LinearSVR(dual=False, loss="squared_epsilon_insensitive")
    )
    model = Pipeline([("select", selector), ("model", KNeighborsRegressor())])
    grid = {f"model__{name}": values for name, values in NEIGHBOURS.items()}
    with pytest.warns(RuntimeWarning, match="cannot be trusted"):
        NestedSearchCV(model, grid, cv=2).fit(X, y)
