"""Scripts that work with GridSearchCV work after the rename, or say why not."""

import numpy as np
import pytest
from helpers import check_grid, classification, counting, regression
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.semi_supervised import LabelSpreading
from sklearn.tree import DecisionTreeRegressor

from sknested import NestedSearchCV, WalkForwardSplit

X, y = regression()
ALPHAS = {"alpha": [1, 30]}


class Columns(dict):
    """Named arrays that are sliced by row, as skorch's SliceDict is."""

    def __len__(self):
        return len(self["left"])

    @property
    def shape(self):
        return (len(self),)

    def __getitem__(self, key):
        if isinstance(key, str):
            return super().__getitem__(key)
        return Columns({name: values[key] for name, values in self.items()})


def test_a_dict_that_is_sliced_by_row():
    join = FunctionTransformer(lambda data: np.c_[data["left"], data["right"]])
    data = Columns(left=X[:, :2], right=X[:, 2:])
    check_grid(make_pipeline(join, Ridge()), {"ridge__alpha": [1, 30]}, data, y)


class Scalar:
    """A number as PyTorch and JAX return it."""

    def __init__(self, value):
        self.value = value

    def item(self):
        return self.value


def test_a_score_with_an_item_method_is_a_number():
    def scorer(model, X, y):
        return Scalar(model.score(X, y))

    search = NestedSearchCV(Ridge(), ALPHAS, scoring=scorer).fit(X, y)
    assert (
        search.nested_score_ == NestedSearchCV(Ridge(), ALPHAS).fit(X, y).nested_score_
    )


def test_a_range_is_only_indexed():
    space = {"random_state": range(2**31)}
    inner = ms.RandomizedSearchCV(
        DecisionTreeRegressor(), space, n_iter=2, cv=2, random_state=0
    )
    assert NestedSearchCV(inner).fit(X, y).best_params_ == inner.fit(X, y).best_params_


class Remembers(Ridge):
    def remember(self, params):
        self.best_params_ = params


class NotesItsAlpha(Ridge):
    def fit(self, X, y):
        self.best_params_ = {"alpha": self.alpha}
        return super().fit(X, y)


@pytest.mark.parametrize("kind", [Remembers, NotesItsAlpha])
def test_a_model_that_assigns_best_params_is_no_search(kind):
    check_grid(kind(), ALPHAS, X, y)


@pytest.mark.parametrize("time_zone", [None, "Europe/Paris"])
def test_skops_loads_a_fitted_search(time_zone):
    skops = pytest.importorskip("skops.io")
    days = pytest.importorskip("pandas").date_range("2024", periods=30, tz=time_zone)
    search = NestedSearchCV(Ridge(), ALPHAS, cv=WalkForwardSplit(3), families="alpha")
    printed = str(search.fit(X, y, groups=days.repeat(2)).report())
    stored = skops.dumps(search)
    loaded = skops.loads(stored, trusted=skops.get_untrusted_types(data=stored))
    assert (loaded.predict(X) == search.predict(X)).all()
    assert str(loaded.report()) == printed


@pytest.mark.parametrize(
    "metric",
    [
        lambda y_true, y_pred: 0.0,
        lambda truth, guess: 0.0,
        lambda y, p, sample_weight=None: 0.0,
    ],
)
def test_a_metric_passed_as_a_scorer_is_refused_before_any_fit(metric):
    with counting(Ridge) as fits, pytest.raises(ValueError, match="make_scorer"):
        NestedSearchCV(Ridge(), ALPHAS, scoring=metric).fit(X, y)
    assert not fits
    assert (
        NestedSearchCV(Ridge(), ALPHAS, scoring=make_scorer(metric))
        .fit(X, y)
        .nested_score_
        == 0
    )


@pytest.mark.parametrize("error_score", [np.nan, 0])
def test_a_failing_second_metric_does_not_make_the_winner_a_failed_one(error_score):
    scoring = {"auc": "roc_auc", "broken": make_scorer(lambda y, p: 1 / 0)}
    search = NestedSearchCV(
        LogisticRegression(),
        {"C": [0.1, 1]},
        scoring=scoring,
        cv=2,
        error_score=error_score,
    )
    with pytest.warns(UserWarning, match="Scoring failed") as raised:
        search.fit(*classification())
    told = " ".join(str(warning.message) for warning in raised)
    assert "ZeroDivisionError" in told
    assert "won" not in told and "folds in" not in told and "larger" not in told


class Tuner(BaseEstimator):
    """A search of another library, which weights its fits but not its scores."""

    def __init__(self, estimator, param_grid, cv=2):
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv

    def fit(self, X, y, **params):
        search = ms.GridSearchCV(self.estimator, self.param_grid, cv=self.cv).fit(X, y)
        self.best_params_ = search.best_params_
        self.best_estimator_ = search.best_estimator_.fit(X, y, **params)
        return self


def test_weights_that_may_not_reach_the_inner_scores_are_warned_of():
    search = NestedSearchCV(Tuner(Ridge(), ALPHAS))
    with pytest.warns(UserWarning, match="Tuner scores its candidates itself"):
        search.fit(X, y, sample_weight=np.arange(1, 61))
    assert len(search.fit(X, y).best_params_per_fold_) == 2


class TakesOffsets(Ridge):
    def fit(self, X, y, base_margin=None, init_score=None):
        raise AssertionError("refused before any fit")


@pytest.mark.parametrize(
    "model, name",
    [
        (TakesOffsets(), "base_margin"),
        (TakesOffsets(), "init_score"),
        (Pipeline([("model", TakesOffsets())]), "model__base_margin"),
    ],
)
def test_offsets_are_refused_by_name(model, name):
    with pytest.raises(ValueError, match=f"{name} is an offset.*sample_weight"):
        NestedSearchCV(model).fit(X, y, **{name: np.ones(len(y))})


def test_offsets_are_refused_under_an_alias(routing_on):
    model = TakesOffsets().set_fit_request(base_margin="years")
    with pytest.raises(ValueError, match="years is an offset"):
        NestedSearchCV(model, ALPHAS).fit(X, y, years=np.ones(len(y)))


def test_refit_without_effect_is_refused():
    with pytest.raises(ValueError, match="refit='neg_max_error' has no effect.*r2"):
        NestedSearchCV(Ridge(), ALPHAS, refit="neg_max_error").fit(X, y)
    same = NestedSearchCV(Ridge(), ALPHAS, refit="r2").fit(X, y)
    assert same.nested_score_ == NestedSearchCV(Ridge(), ALPHAS).fit(X, y).nested_score_


@pytest.mark.parametrize("families", [None, "fit_intercept"])
def test_final_winner_is_fitted_on_every_outer_training_set(families):
    grid = {"alpha": list(np.geomspace(0.01, 10, 12)), "fit_intercept": [True, False]}
    search = NestedSearchCV(Ridge(), grid, families=families).fit(X, y)
    assert any(p != search.best_params_ for p in search.best_params_per_fold_)
    result = search._record
    for own in (result, *result.families.values()):
        found = np.concatenate([fold.responses["predict"] for fold in own.final_folds])
        expected = cross_val_predict(Ridge(**own.final_params), X, y)
        np.testing.assert_allclose(found, expected)


def test_train_scores_leave_out_unlabelled_rows():
    X, y = load_iris(return_X_y=True)
    y = np.where(np.arange(150) % 5 < 3, -1, y)
    search = NestedSearchCV(LabelSpreading(), {"gamma": [5, 20]}, cv=3)
    search.set_params(return_train_score=True).fit(X, y)
    assert search.outer_results_["train_score"].min() > 0.95
    assert search.cv_results_["mean_train_score"].min() > 0.95
