"""Inputs that break nested cross-validation in practice, and their right results."""

import subprocess
import sys
import warnings

import joblib
import numpy as np
import pytest
from helpers import (
    SKLEARN_VERSION,
    assert_same_search,
    check_grid,
    classification,
    counting,
    quiet,
    regression,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from split_helpers import fails_before_any_fit, one_warning

from sknested import (
    LeakageWarning,
    NestedSearchCV,
    make_fold_safe_pipeline,
)

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

X, y = classification()
XR, YR = regression()
GROUPS, WEIGHTS = np.arange(60) // 5, 1.0 + np.arange(60) % 7
C, ALPHA = {"C": [0.1, 1]}, {"alpha": [0.1, 10]}


class OwnSearch(ms.GridSearchCV):
    pass


# Indexes


@pytest.mark.parametrize("index", [np.arange(60)[::-1], np.arange(60) % 3])
def test_pandas_objects_are_sliced_by_position(index):
    def series(values):
        return pd.Series(values, index=index)

    search = NestedSearchCV(SVC(), C, cv=3)
    search.fit(
        pd.DataFrame(X, index=index),
        series(y),
        groups=series(GROUPS),
        sample_weight=series(WEIGHTS),
    )
    assert_same_search(
        search,
        NestedSearchCV(SVC(), C, cv=3).fit(X, y, groups=GROUPS, sample_weight=WEIGHTS),
    )


@pytest.mark.parametrize("first", ["X", "y"])
@pytest.mark.parametrize("name", ["groups", "sample_weight"])
def test_reordered_index_is_refused(first, name):
    search, values = NestedSearchCV(SVC(), C), pd.Series(GROUPS + 1)[::-1]
    rows = pd.DataFrame(X) if first == "X" else X
    match = rf"{name}.loc\[{first}.index\].*{name}.to_numpy"
    fails_before_any_fit(
        ValueError, match, search, rows, pd.Series(y), **{name: values}
    )
    shuffled_y = pd.Series(y)[::-1]
    fails_before_any_fit(ValueError, r"y.loc\[X", search, pd.DataFrame(X), shuffled_y)


# Weights and other metadata


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_weights_count_at_both_levels(scoring):
    check_grid(
        Ridge(),
        ALPHA,
        XR,
        YR,
        scoring=scoring,
        params={"sample_weight": WEIGHTS},
        return_train_score=True,
    )


@pytest.mark.skipif(SKLEARN_VERSION < (1, 8), reason="GridSearchCV refuses it too")
def test_routed_weights_reach_a_pipelines_default_score(routing_on):
    ridge = (
        Ridge()
        .set_fit_request(sample_weight=True)
        .set_score_request(sample_weight=True)
    )
    model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), ridge)
    with counting(Ridge) as counts:
        NestedSearchCV(model, {"ridge__alpha": [1, 9]}, cv=3).fit(
            XR, YR, sample_weight=WEIGHTS
        )
    assert counts[Ridge] == 4
    check_grid(
        model, {"ridge__alpha": [1, 9]}, XR, YR, params={"sample_weight": WEIGHTS}
    )


def test_scorer_without_weights_warns_once():
    search = NestedSearchCV(
        Ridge(), ALPHA, scoring=lambda model, X, y: model.score(X, y)
    )
    one_warning(
        UserWarning,
        "does not support sample_weight",
        search,
        XR,
        YR,
        sample_weight=WEIGHTS,
    )


def test_step_weights_warn_that_scores_are_unweighted():
    model, params = (
        make_pipeline(StandardScaler(), Ridge()),
        {"ridge__sample_weight": WEIGHTS},
    )
    with pytest.warns(
        UserWarning, match="scores are unweighted.*set_score_request"
    ) as raised:
        check_grid(model, {"ridge__alpha": [1, 9]}, XR, YR, params=params)
    assert len(raised) == 1


class TakesTable(RegressorMixin, BaseEstimator):
    def __init__(self, length=0):
        self.length = length

    def fit(self, X, y, table=None, X_val=None, eval_set=None):
        assert len(table if X_val is None else X_val) == self.length
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


@pytest.mark.parametrize("length", [20, 40])
def test_parameter_as_long_as_a_fold_is_not_sliced(length):
    search = NestedSearchCV(
        TakesTable(), {"length": [length]}, cv=2, outer_cv=3, error_score="raise"
    )
    assert search.fit(XR, YR, table=np.arange(length)).best_params_ == {
        "length": length
    }


def test_validation_sets_are_passed_whole():
    search = NestedSearchCV(TakesTable(), {"length": [60]}, error_score="raise")
    search.set_params(on_leak="warn").fit(XR, YR, X_val=XR + 1)
    one_warning(LeakageWarning, "X_val holds rows of X", search, XR, YR, X_val=XR)
    one_warning(
        LeakageWarning,
        "eval_set holds rows of X",
        search,
        XR,
        YR,
        X_val=XR + 1,
        eval_set=[(XR[:10], YR[:10])],
    )


def test_early_stopping_on_a_validation_set():
    model = HistGradientBoostingRegressor(
        early_stopping=True, random_state=0, min_samples_leaf=3
    )
    X_val, y_val = regression(seed=1)
    search = NestedSearchCV(model, {"max_iter": [2, 4]}, cv=2).fit(
        XR, YR, X_val=X_val, y_val=y_val
    )
    assert len(search.best_estimator_.validation_score_) > 1


# Kernels, classes and metrics


@pytest.mark.parametrize(
    "model, grid, container",
    [
        (SVC(kernel="precomputed"), C, np.asarray),
        (SVC(kernel="precomputed"), C, pl.DataFrame),
        (SVC(), C | {"kernel": ["precomputed"]}, pd.DataFrame),
        (
            Pipeline([("none", "passthrough"), ("svc", SVC(kernel="precomputed"))]),
            {"svc__C": C["C"]},
            np.asarray,
        ),
    ],
)
def test_precomputed_kernel_is_sliced_on_both_axes(model, grid, container):
    ours = NestedSearchCV(model, grid, cv=3).fit(container(X @ X.T), y)
    theirs = NestedSearchCV(SVC(kernel="linear"), C, cv=3).fit(X, y)
    assert_allclose(
        ours.outer_results_["test_score"], theirs.outer_results_["test_score"]
    )
    assert_allclose(
        ours.outer_results_["inner_score"], theirs.outer_results_["inner_score"]
    )


def test_kernel_must_be_square():
    fails_before_any_fit(
        ValueError, "square kernel", NestedSearchCV(SVC(kernel="precomputed"), C), X, y
    )


def test_rare_class_is_named_and_probabilities_are_aligned():
    labels = np.array(["b", "c"])[y]
    labels[7] = "a"
    search = one_warning(
        UserWarning,
        "Class 'a' \\(1 rows\\) is missing",
        NestedSearchCV(LogisticRegression(), {"tol": [1e-3, 1e-4]}, cv=3),
        X,
        labels,
    )
    found = search.report().predictions("predict_proba")
    blind = found.fold == found.fold[found.row == 7]
    assert list(found.classes) == ["a", "b", "c"]
    assert (found.y_pred[blind, 0] == 0).all() and (found.y_pred[~blind, 0] > 0).all()
    assert_array_equal(
        found.classes[found.y_pred.argmax(1)], search.report().predictions().y_pred
    )
    assert np.isnan(
        search.report().predictions("decision_function").y_pred[blind, 0]
    ).all()


def test_no_finite_inner_score_is_an_error():
    for kind in (ms.GridSearchCV, OwnSearch):
        with (
            quiet(),
            pytest.raises(ValueError, match="No candidate .* finite inner score"),
        ):
            NestedSearchCV(kind(Ridge(), ALPHA, scoring=lambda *_: np.nan)).fit(XR, YR)


@pytest.mark.parametrize(
    "model, grid, scoring", [(Ridge(), ALPHA, "r2"), (SVC(), C, "roc_auc")]
)
def test_outer_leave_one_out_points_to_pooling(model, grid, scoring):
    search = NestedSearchCV(
        model, grid, scoring=scoring, cv=2, outer_cv=ms.LeaveOneOut(), pool=False
    )
    with pytest.warns(UserWarning) as raised:
        search.fit(X[:24], y[:24])
    assert all("pool" in str(warning.message) for warning in raised)
    assert np.isnan(search.nested_score_) and np.isfinite(
        search.report().pooled_score(scoring)
    )


@pytest.mark.parametrize("refit", [False, lambda results: 1])
def test_several_metrics_have_real_outer_scores(refit):
    results = (
        NestedSearchCV(SVC(), C, scoring=["f1", "roc_auc"], refit=refit)
        .fit(X, y)
        .outer_results_
    )
    assert results["test_f1"].mean() > 0.5 and results["test_roc_auc"].mean() > 0.5


# Steps


@pytest.mark.slow
def test_code_from_main_crosses_processes():
    script = """
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sknested import NestedSearchCV
class Mine(SVC): pass
def times(factor): return lambda X: factor * X
model = make_pipeline(FunctionTransformer(), Mine())
grid = {"functiontransformer__func": [times(0), times(2)]}
search = NestedSearchCV(model, grid, n_jobs=2, scoring=lambda m, X, y: m.score(X, y))
search.fit(*load_iris(return_X_y=True))
print(search.best_index_, type(search.best_estimator_[-1]) is Mine)
"""
    assert subprocess.check_output(
        [sys.executable, "-c", script], text=True
    ).split() == ["1", "True"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_target_encoder_trains_on_its_cross_fitted_output():
    model = make_pipeline(TargetEncoder(random_state=0), Ridge())
    check_grid(
        model,
        {"ridge__alpha": [1, 9]},
        np.arange(60)[:, None] % 20,
        YR,
        return_train_score=True,
    )


def test_imbalanced_learn():
    imblearn = pytest.importorskip("imblearn.pipeline", exc_type=ImportError)
    smote = pytest.importorskip("imblearn.over_sampling", exc_type=ImportError).SMOTE(
        k_neighbors=1, random_state=0
    )
    labels, grid = (np.arange(60) % 4 == 0).astype(int), {"svc__C": [0.1, 10]}
    theirs = check_grid(
        imblearn.make_pipeline(smote, SVC()), grid, X, labels, return_train_score=True
    )
    ours = check_grid(
        make_fold_safe_pipeline(smote, SVC()), grid, X, labels, return_train_score=True
    )
    assert_same_search(ours, theirs)
    with pytest.raises(ValueError, match="sampler 'smote' changes the rows"):
        make_fold_safe_pipeline(smote, SVC()).fit(X, labels, svc__sample_weight=WEIGHTS)


def test_final_step_that_the_grid_fills():
    order, models = (
        np.argsort(y, kind="stable"),
        [SVC(), DecisionTreeClassifier(random_state=0)],
    )
    model = Pipeline([("scale", StandardScaler()), ("model", "passthrough")])
    ours = NestedSearchCV(model, {"model": models}, cv=2, return_estimator=True)
    assert hasattr(ours, "predict")
    ours.fit(X[order], y[order])
    theirs = NestedSearchCV(
        make_pipeline(StandardScaler(), SVC()), {"svc": models}, cv=2
    )
    assert ours.nested_score_ == theirs.fit(X[order], y[order]).nested_score_ > 0.5
    fitted = [search.best_estimator_[-1] for search in ours.outer_results_["estimator"]]
    assert len({id(model) for model in [*fitted, *models]}) == 4


# Failures


def test_failed_candidates_get_the_error_score():
    with pytest.warns(FitFailedWarning, match="8 of 16 inner fits failed") as raised:
        check_grid(Ridge(), {"alpha": [-1, 1]}, XR, YR)
    assert len(raised) == 1 and "won" not in str(raised[0].message)
    with pytest.raises(ValueError, match="'alpha' parameter"):
        NestedSearchCV(Ridge(), {"alpha": [-1, 1]}, error_score="raise").fit(XR, YR)


class NeedsRows(Ridge):
    def fit(self, X, y):
        if len(X) < self.alpha:
            raise ValueError("too few rows")
        return super().fit(X, y)


def test_failed_candidate_that_wins_is_told():
    options = {"scoring": "neg_mean_squared_error", "error_score": 0}
    with pytest.warns(
        FitFailedWarning, match="A failed candidate won in 4 of 4"
    ) as raised:
        search = check_grid(NeedsRows(), {"alpha": [1, 35]}, XR, YR, **options)
    assert len(raised) == 1 and search.best_params_ == {"alpha": 35}


def test_failed_shared_step_fails_all_below_it():
    model = make_pipeline(StandardScaler(), Ridge())
    with pytest.warns(FitFailedWarning, match="16 of 32"):
        check_grid(
            model,
            {"standardscaler__copy": [True, "no"], "ridge__alpha": [1, 2]},
            XR,
            YR,
        )


def test_failed_scoring_is_told_once_per_level():
    def picky(model, X, y):
        if model.alpha == 2 or len(X) == 60 // 5:
            raise RuntimeError("no score")
        return 1.0

    with pytest.warns(UserWarning, match="Scoring failed") as raised:
        search = NestedSearchCV(
            Ridge(), {"alpha": [1, 2]}, scoring=picky, cv=2, outer_cv=5
        ).fit(XR, YR)
    assert len(raised) == 2 and np.isnan(search.nested_score_)


def test_all_fits_failing_is_one_short_error():
    with pytest.raises(ValueError, match="All the 10 fits failed") as raised:
        NestedSearchCV(Ridge(), ALPHA).fit(XR * np.nan, YR)
    assert "NaN" in str(raised.value) and "Traceback" not in str(raised.value)


@pytest.mark.parametrize(
    "search, data, params, match",
    [
        (NestedSearchCV(SVC(), C), (X, y[1:]), {}, "X has 60 rows, but y has 59"),
        (NestedSearchCV(SVC(), C), (X, y), {"groups": GROUPS[1:]}, "groups has 59"),
        (
            NestedSearchCV(SVC(), C),
            (X, y),
            {"sample_weight": WEIGHTS[:48]},
            "sample_weight has 48",
        ),
        (NestedSearchCV(SVC(), C), (X, None), {}, "requires y"),
        (NestedSearchCV(SVC(), []), (X, y), {}, "the grid is empty"),
        (NestedSearchCV(SVC(), {"C": []}), (X, y), {}, "non-empty"),
        (NestedSearchCV(SVC(), {"gama": [1]}), (X, y), {}, "Invalid parameter 'gama'"),
        (NestedSearchCV(make_pipeline(SVC()), C), (X, y), {}, "Invalid parameter 'C'"),
        (
            NestedSearchCV(SVC(), C, scoring=["f1"], refit="auc"),
            (X, y),
            {},
            "refit must name one of",
        ),
        (
            NestedSearchCV(make_pipeline(SVC()), {}),
            (X, y),
            {"sample_weight": WEIGHTS},
            "svc__sample_weight",
        ),
    ],
)
def test_clear_errors(search, data, params, match):
    fails_before_any_fit(ValueError, match, search, *data, **params)


# Containers and workers


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_with_text_columns(library):
    if library is pl and SKLEARN_VERSION < (1, 8):
        pytest.skip("ColumnTransformer cannot find the columns by name")
    frame = library.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": list("uvw") * 20})
    frame = (
        frame.astype({"kind": "category"})
        if library is pd
        else frame.cast({"kind": pl.Categorical})
    )
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["kind"]), remainder="passthrough"
    )
    labels = library.Series(np.array(["no", "yes"])[y])
    search = check_grid(
        make_pipeline(encode, SVC()), {"svc__C": [0.1, 1]}, frame, labels
    )
    assert list(search.feature_names_in_) == ["a", "b", "kind"]


def test_other_containers(tmp_path):
    texts = [f"w{label} w{row % 7} w{row % 5}" for row, label in enumerate(y)]
    check_grid(
        make_pipeline(TfidfVectorizer(), MultinomialNB()),
        {"multinomialnb__alpha": [0.1, 1]},
        texts,
        list(y),
    )
    check_grid(Ridge(), ALPHA, sparse.csc_array(XR), np.column_stack([YR, -YR]))
    assert (
        NestedSearchCV(Ridge(), ALPHA).fit(sparse.coo_matrix(XR), YR).nested_score_
        > 0.9
    )
    np.save(tmp_path / "X.npy", XR)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    check_grid(
        make_pipeline(StandardScaler(), Ridge()),
        {"ridge__alpha": [1, 2]},
        mapped,
        YR,
        n_jobs=2,
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend, n_jobs", [("threading", 9), ("multiprocessing", 2)])
def test_other_backends(backend, n_jobs):
    with (
        warnings.catch_warnings(),
        joblib.parallel_config(backend=backend, n_jobs=n_jobs),
    ):
        search = NestedSearchCV(
            make_pipeline(StandardScaler(), Lasso()), {"lasso__alpha": [1, 2]}, cv=2
        ).fit(XR, YR)
    assert_same_search(
        search, NestedSearchCV(search.estimator, search.param_grid, cv=2).fit(XR, YR)
    )
