"""Candidates share the branches of a ColumnTransformer or a FeatureUnion."""

import pickle

import numpy as np
import pytest
from helpers import SKLEARN_VERSION, assert_same_results, counting, quiet, regression
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)

from sknested import FoldSafePipeline, LeakageError, NestedSearchCV

pd = pytest.importorskip("pandas")

X, y = regression(36, 5)
TABLE = pd.DataFrame(X, columns=list("abcde"), index=np.arange(36)[::-1]).assign(
    kind=list("uvw") * 12
)
TABLE.iloc[::7, 0] = np.nan
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, 36)
# Two outer folds with two inner ones each, and two for the final search. The training
# sets all differ.
FOLDS = {"cv": KFold(2), "outer_cv": KFold(2, shuffle=True, random_state=0)}
N_TRAINING_SETS, N_REFITS = 6, 3


class Shift(TransformerMixin, BaseEstimator):
    """A user's transformer, which has no shared fit."""

    def __init__(self, by=0, in_place=False):
        self.by = by
        self.in_place = in_place

    def fit(self, X, y=None):
        if self.by < 0:
            raise ValueError("negative shift")
        self.mean_ = np.mean(np.asarray(X), axis=0)
        return self

    def transform(self, X):
        X = X if self.in_place else X.copy()
        X *= 1 + self.by
        return X


def ending_in_ridge(step, kind=Pipeline):
    return kind([("pre", step), ("ridge", Ridge())])


def compare(model, grid, X, params=None, **options):
    """Check the final search against GridSearchCV, and return the NestedSearchCV."""
    params = params or {}
    ours = NestedSearchCV(model, grid, **FOLDS, **options).fit(X, y, **params)
    theirs = GridSearchCV(model, grid, cv=FOLDS["cv"], **options).fit(X, y, **params)
    assert_same_results(ours.cv_results_, theirs.cv_results_)
    return ours


def by_columns(**options):
    numbers = Pipeline([("fill", SimpleImputer()), ("scale", StandardScaler())])
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    parts = [("num", numbers, ["a", "b"]), ("cat", encoder, ["kind"])]
    return ColumnTransformer([*parts, ("none", PCA(), [])], **options)


AXES = {
    "pre__num__fill__strategy": ["mean", "median"],
    "pre__num__scale": [MinMaxScaler(), StandardScaler(), "passthrough"],
    "pre__cat": ["drop", OneHotEncoder(drop="first", sparse_output=False)],
    "pre__remainder": ["drop", "passthrough", PCA(2)],
    "pre__transformer_weights": [None, {"cat": 3.0}],
    "ridge__alpha": [0.1, 30],
}


# In scikit-learn 1.7, ColumnTransformer cannot select columns of a recent polars.
LIBRARIES = ["pandas", "polars"] if SKLEARN_VERSION >= (1, 8) else ["pandas"]


def scores_the_fitted_model(model, X, y):
    assert model["pre"].transformers[0][1] is not model["pre"].transformers_[0][1]
    names = model["pre"].get_feature_names_out()
    return pickle.loads(pickle.dumps(model)).score(X, y) + len("".join(names))


@pytest.mark.slow
@given(
    axes=st.sets(st.sampled_from(sorted(AXES)), min_size=1, max_size=2),
    library=st.sampled_from(LIBRARIES),
    set_output=st.booleans(),
    scoring=st.sampled_from([None, scores_the_fitted_model]),
)
def test_column_transformer_equals_grid_search(axes, library, set_output, scoring):
    table = TABLE
    if library == "polars":
        table = pytest.importorskip("polars").DataFrame(TABLE.to_dict("list"))
    grid = {name: AXES[name] for name in axes}
    model = ending_in_ridge(by_columns())
    with config_context(transform_output=library if set_output else "default"):
        compare(model, grid, table, scoring=scoring, return_train_score=True)


@pytest.mark.parametrize("axis", ["pre__num__fill__strategy", "pre__num__scale"])
@pytest.mark.parametrize("kind", [Pipeline, FoldSafePipeline])
def test_other_columns_are_fitted_once_per_training_set(axis, kind):
    search = NestedSearchCV(
        ending_in_ridge(by_columns(), kind), {axis: AXES[axis][:2]}, **FOLDS
    )
    with counting(OneHotEncoder, SimpleImputer) as fits:
        search.fit(TABLE, y)
    n_imputers = 2 if "fill" in axis else 1
    assert fits[OneHotEncoder] == N_TRAINING_SETS + N_REFITS
    assert fits[SimpleImputer] == n_imputers * N_TRAINING_SETS + N_REFITS


def test_grid_over_weights_fits_no_branch_twice():
    union = FeatureUnion([("a", Shift()), ("b", "passthrough")])
    grid = {"pre__transformer_weights": [{"a": 1}, {"a": 9}, {"b": 0.01}]}
    compare(ending_in_ridge(union), grid, X)
    with counting(Shift) as fits:
        NestedSearchCV(ending_in_ridge(union), grid, **FOLDS).fit(X, y)
    assert fits[Shift] == N_TRAINING_SETS + N_REFITS


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_shared_fits_work_in_nested_branches(container):
    inner = FeatureUnion([("best", SelectKBest(f_regression)), ("max", MaxAbsScaler())])
    step = ColumnTransformer([("union", inner, slice(0, 4))], remainder="passthrough")
    model, grid = ending_in_ridge(step), {"pre__union__best__k": [1, 2, 3]}
    compare(model, grid, container(X))
    with counting(SelectKBest, MaxAbsScaler) as fits:
        NestedSearchCV(model, grid, **FOLDS).fit(container(X), y)
    assert fits == dict.fromkeys(fits, N_TRAINING_SETS + N_REFITS)


def test_text_column_beside_numbers():
    table = TABLE.assign(text=[f"w{i % 5} w{i % 3} x{i % 2}" for i in range(36)])
    step = ColumnTransformer(
        [
            ("text", CountVectorizer(), "text"),
            ("num", SimpleImputer(), make_column_selector(dtype_include="number")),
        ]
    )
    grid = {"pre__text__max_features": [2, 5], "pre__sparse_threshold": [0, 1]}
    compare(ending_in_ridge(step), grid, table)


def test_cross_fitted_output_is_used_for_training():
    parts = [("cat", TargetEncoder(target_type="continuous"), ["kind"])]
    step = ColumnTransformer([*parts, ("num", Shift(), ["b"])])
    with quiet():  # `shuffle` is deprecated from 1.9 on
        step.set_params(cat__shuffle=False)
        compare(ending_in_ridge(step), {"pre__num__by": [0, 1]}, TABLE)


def test_composite_with_nothing_to_share_is_fitted_whole():
    step = ColumnTransformer([("a", Shift(), [0]), ("b", Shift(), [1])])
    grid = [{"pre__a__by": [n], "pre__b__by": [n]} for n in (0, 1)]
    with counting(ColumnTransformer, method="fit_transform") as fits:
        search = NestedSearchCV(ending_in_ridge(step), grid, **FOLDS).fit(X, y)
    assert fits[ColumnTransformer] == 2 * N_TRAINING_SETS + N_REFITS
    assert not any("Column" in reason for reason in search.report()._record.not_shared)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_branches(routing):
    with config_context(enable_metadata_routing=routing), quiet():
        scaler, ridge, scoring = StandardScaler(), Ridge(), get_scorer("r2")
        params = {"pre__sample_weight": WEIGHTS}
        if routing:
            scaler.set_fit_request(sample_weight=True)
            ridge.set_fit_request(sample_weight=False)
            scoring.set_score_request(sample_weight=False)
            params = {"sample_weight": WEIGHTS}
        step = FeatureUnion([("a", scaler), ("b", clone(scaler))])
        model = Pipeline([("pre", step), ("ridge", ridge.set_params(alpha=30))])
        grid = {"pre__a__with_std": [True, False]}
        compare(model, grid, X, params, scoring=scoring)
        with counting(StandardScaler) as fits:
            NestedSearchCV(model, grid, scoring=scoring, **FOLDS).fit(X, y, **params)
    assert fits[StandardScaler] == 3 * N_TRAINING_SETS + 2 * N_REFITS


@pytest.mark.parametrize("invalid", [{"pre__a__by": [-1]}, {"pre__b": [Ridge()]}])
def test_failing_branch_fails_only_its_candidates(invalid):
    step = ColumnTransformer([("a", Shift(), [0, 1]), ("b", Shift(), [2])])
    with quiet():
        search = compare(ending_in_ridge(step), [invalid, {"pre__a__by": [0, 1]}], X)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "step",
    [
        FeatureUnion([("a", Shift(1, in_place=True)), ("b", Shift())]),
        ColumnTransformer(
            [("a", Shift(1, in_place=True), slice(0, 3)), ("b", Shift(), slice(1, 4))]
        ),
    ],
)
def test_branch_that_writes_into_a_common_input_affects_the_next(step):
    rows = X.copy()
    grid = {"pre__b__by": [0, 1], "ridge__alpha": [100]}
    ours = NestedSearchCV(ending_in_ridge(step), grid, **FOLDS).fit(rows, y)
    assert_array_equal(rows, X)
    theirs = GridSearchCV(ending_in_ridge(step), grid, cv=FOLDS["cv"]).fit(rows, y)
    assert_same_results(ours.cv_results_, theirs.cv_results_)


class ClipsTargets(Shift):
    def fit(self, X, y):
        np.clip(y, -50, 50, out=y)
        return self


def test_branch_that_writes_into_the_targets_affects_the_next():
    parts = [("a", ClipsTargets(), [0]), ("b", SelectKBest(f_regression), [1, 2, 3])]
    model, grid = ending_in_ridge(ColumnTransformer(parts)), {"pre__b__k": [1, 2]}

    def scoring(model, X, y):
        return model["pre"]["b"].scores_.sum() + model["pre"]["b"].k

    ours = NestedSearchCV(model, grid, scoring=scoring, **FOLDS).fit(X, y)
    theirs = GridSearchCV(model, grid, scoring=scoring, cv=FOLDS["cv"]).fit(X, y.copy())
    assert_same_results(ours.cv_results_, theirs.cv_results_)


@pytest.mark.parametrize("kind", [Pipeline, FeatureUnion])
def test_targets_that_a_nested_step_overwrites_reach_the_last_step(kind):
    model = ending_in_ridge(kind([("a", ClipsTargets()), ("b", Shift())]))
    grid = {"pre__b__by": [0, 1]}
    ours = NestedSearchCV(model, grid, **FOLDS).fit(X, y)
    theirs = GridSearchCV(model, grid, cv=FOLDS["cv"]).fit(X, y.copy())
    assert_same_results(ours.cv_results_, theirs.cv_results_)


def test_outputs_beyond_working_memory_are_not_held():
    step = FeatureUnion([("a", PolynomialFeatures()), ("b", Shift())])
    grid = {"pre__a__degree": [1, 2], "pre__b__by": [0, 1, 2]}
    with config_context(working_memory=0.001):
        search = compare(ending_in_ridge(step), grid, X)
    assert any(
        "FeatureUnion" in reason and "working_memory" in reason
        for reason in search.report()._record.not_shared
    )


class Centers(Shift):
    def transform(self, X):
        return X - X.mean(axis=0)


def test_steps_inside_an_opened_composite_are_checked_under_their_names():
    step = ColumnTransformer([("a", Shift(), [0]), ("b", Shift(), [1, 2])])
    model = ending_in_ridge(step, FoldSafePipeline)
    # The leaking candidate loses, so that only the shared fit meets it.
    grid = {"pre__b": [Shift(), Centers()]}

    def prefers_shift(model, X, y):
        return float(type(model["pre"]["b"]) is Shift)

    search = NestedSearchCV(model, grid, scoring=prefers_shift, **FOLDS)
    with pytest.raises(LeakageError, match="Step 'pre__b' learns"):
        search.fit(X, y)
    model.set_params(trusted=["pre__b"])
    assert search.fit(X, y).best_index_ == 0
