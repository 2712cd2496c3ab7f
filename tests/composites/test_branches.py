"""Candidates share the branches of a ColumnTransformer or a FeatureUnion."""

import pickle
from itertools import cycle

import numpy as np
import pytest
from helpers import (
    SKLEARN_VERSION,
    assert_same_results,
    counting,
    quiet,
    regression,
    without_side_fits,
)
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    StandardScaler,
    TargetEncoder,
)

from sknested import FoldSafePipeline, LeakageError, NestedSearchCV

pd = pytest.importorskip("pandas")

X, y = regression(36, 5)
TABLE = pd.DataFrame(X, columns=list("abcde"), index=np.arange(36)[::-1]).assign(
    kind=list("uvw") * 12, text=[f"w{i % 5} w{i % 3} x{i % 2}" for i in range(36)]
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
    # The engine's own check would hide a difference, by fitting plainly.
    with without_side_fits():
        ours = NestedSearchCV(model, grid, **FOLDS, **options).fit(X, y, **params)
    theirs = GridSearchCV(model, grid, cv=FOLDS["cv"], **options).fit(X, y, **params)
    assert_same_results(ours.cv_results_, theirs.cv_results_)
    return ours


def with_text(*parts, **options):
    """Return a ColumnTransformer that has a vectorizer, and so is always opened."""
    return ColumnTransformer([*parts, ("text", CountVectorizer(), "text")], **options)


def by_columns(**options):
    numbers = Pipeline([("fill", SimpleImputer()), ("scale", StandardScaler())])
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    parts = [("num", numbers, ["a", "b"]), ("cat", encoder, ["kind"])]
    return with_text(*parts, ("none", PCA(), []), **options)


AXES = {
    "pre__num__scale": [MinMaxScaler(), StandardScaler(), "passthrough"],
    "pre__cat": ["drop", OneHotEncoder(drop="first", sparse_output=False)],
    "pre__remainder": ["drop", "passthrough", PCA(2)],
    "pre__text__max_features": [2, 5],
    "pre__transformer_weights": [None, {"cat": 3.0}],
    "pre__num__fill__strategy": ["mean", "median"],
}


def scores_the_fitted_model(model, X, y):
    assert model["pre"].transformers[0][1] is not model["pre"].transformers_[0][1]
    names = model["pre"].get_feature_names_out()
    return pickle.loads(pickle.dumps(model)).score(X, y) + len("".join(names))


SCORINGS = None, scores_the_fitted_model


@pytest.mark.parametrize("axis, scoring", [*zip(AXES, cycle(SCORINGS))])
def test_column_transformer_equals_grid_search(axis, scoring):
    model, grid = ending_in_ridge(by_columns()), {axis: AXES[axis]}
    search = compare(model, grid, TABLE, scoring=scoring, return_train_score=True)
    assert not any("Column" in reason for reason in search.report()._record.not_shared)


@pytest.mark.skipif(SKLEARN_VERSION < (1, 8), reason="it cannot select polars columns")
def test_frames_as_output():
    table = pytest.importorskip("polars").DataFrame(TABLE.to_dict("list"))
    words = Pipeline([("count", CountVectorizer()), ("best", TruncatedSVD(2))])
    step = by_columns().set_params(text=words.set_params(best__random_state=0))
    grid = {"pre__num__fill__strategy": ["mean", "median"]}
    with config_context(transform_output="polars"), counting(OneHotEncoder) as fits:
        compare(ending_in_ridge(step), grid, table, scoring=scores_the_fitted_model)
    assert fits[OneHotEncoder] == N_TRAINING_SETS + N_REFITS + (2 * 2 + 1)


@pytest.mark.parametrize(
    "axis, kind",
    [("pre__num__fill__strategy", Pipeline), ("pre__num__scale", FoldSafePipeline)],
)
def test_other_columns_are_fitted_once_per_training_set(axis, kind):
    search = NestedSearchCV(
        ending_in_ridge(by_columns(), kind), {axis: AXES[axis][:2]}, **FOLDS
    )
    with counting(OneHotEncoder, SimpleImputer) as fits:
        search.fit(TABLE, y)
    n_imputers = 2 if "fill" in axis else 1
    assert fits[OneHotEncoder] == N_TRAINING_SETS + N_REFITS
    assert fits[SimpleImputer] == n_imputers * N_TRAINING_SETS + N_REFITS


@pytest.mark.parametrize("scoring", SCORINGS)
def test_each_document_is_split_once_in_nested_branches(scoring):
    letters = CountVectorizer(analyzer="char")
    words = CountVectorizer(tokenizer=str.split, token_pattern=None)
    union = FeatureUnion(
        [("words", words), ("letters", letters)], transformer_weights={"words": 9}
    )
    step = ColumnTransformer([("union", union, "text")], remainder="passthrough")
    model, table = ending_in_ridge(step), TABLE[["text", "b"]]
    grid = {"pre__union__words__max_features": [2, 5]}
    compare(model, grid, table, scoring=scoring)
    with counting(CountVectorizer, method="fit_transform") as fits:
        NestedSearchCV(model, grid, scoring=scoring, **FOLDS).fit(table, y)
    assert fits[CountVectorizer] == 2 * N_REFITS


def test_text_column_beside_numbers():
    step = with_text(
        ("num", SimpleImputer(), make_column_selector(dtype_include="number"))
    )
    grid = {"pre__text__max_features": [2, 5], "pre__sparse_threshold": [0, 1]}
    compare(ending_in_ridge(step), grid, TABLE)


def test_cross_fitted_output_is_used_for_training():
    parts = [("cat", TargetEncoder(target_type="continuous"), ["kind"])]
    step = with_text(*parts, ("num", StandardScaler(), ["b"]))
    with quiet():  # `shuffle` is deprecated from 1.9 on
        step.set_params(cat__shuffle=False)
        compare(ending_in_ridge(step), {"pre__text__min_df": [1, 5]}, TABLE)


@pytest.mark.parametrize(
    "grid, n_runs",
    [({"ridge__alpha": [1, 9]}, 1), ({"pre__b__with_std": [True, False]}, 3)],
)
def test_without_text_only_a_searched_composite_is_opened(grid, n_runs):
    step = ColumnTransformer(
        [("a", SimpleImputer(), [0]), ("b", StandardScaler(), [1])]
    )
    with (
        counting(ColumnTransformer, method="fit_transform") as runs,
        counting(SimpleImputer) as fits,
    ):
        NestedSearchCV(ending_in_ridge(step), grid, **FOLDS).fit(X, y)
    # Opened, it runs once around recorders, and once for each candidate.
    assert runs[ColumnTransformer] == n_runs * N_TRAINING_SETS + N_REFITS
    assert fits[SimpleImputer] == N_TRAINING_SETS + N_REFITS
    compare(ending_in_ridge(step), grid, X)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_the_branches(routing):
    with config_context(enable_metadata_routing=routing), quiet():
        scaler = StandardScaler(with_mean=False)
        ridge, scoring = Ridge(), get_scorer("r2")
        params = {"pre__scale__sample_weight": WEIGHTS}
        if routing:
            scaler.set_fit_request(sample_weight=True)
            ridge.set_fit_request(sample_weight=False)
            scoring.set_score_request(sample_weight=False)
            params = {"sample_weight": WEIGHTS}
        words = Pipeline([("count", CountVectorizer()), ("scale", scaler)])
        step = FeatureUnion([("words", words)])
        model = Pipeline([("pre", step), ("ridge", ridge.set_params(alpha=30))])
        grid = {"pre__words__scale__with_std": [True, False]}
        search = compare(model, grid, TABLE["text"], params, scoring=scoring)
    assert "gets metadata" in " ".join(search.report()._record.not_shared)


@pytest.mark.parametrize("invalid", [{"pre__a__with_std": [7]}, {"pre__a": [Ridge()]}])
def test_failing_branch_fails_only_its_candidates(invalid):
    model = ending_in_ridge(with_text(("a", StandardScaler(), ["b", "c"])))
    with quiet():
        search = compare(model, [invalid, {"pre__text__min_df": [1, 5]}], TABLE)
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
    parts = ("a", ClipsTargets(), [1]), ("b", SelectKBest(f_regression), [2, 3, 4])
    model, grid = ending_in_ridge(with_text(*parts)), {"pre__b__k": [1, 2]}

    def scoring(model, X, y):
        return model["pre"]["b"].scores_.sum() + model["pre"]["b"].k

    ours = NestedSearchCV(model, grid, scoring=scoring, **FOLDS).fit(TABLE, y)
    theirs = GridSearchCV(model, grid, scoring=scoring, cv=FOLDS["cv"])
    assert_same_results(ours.cv_results_, theirs.fit(TABLE, y.copy()).cv_results_)
    assert "may write into" in " ".join(ours.report()._record.not_shared)


@pytest.mark.parametrize("kind", [Pipeline, FeatureUnion])
def test_targets_that_a_nested_step_overwrites_reach_the_last_step(kind):
    model = ending_in_ridge(kind([("a", ClipsTargets()), ("b", Shift())]))
    grid = {"pre__b__by": [0, 1]}
    ours = NestedSearchCV(model, grid, **FOLDS).fit(X, y)
    theirs = GridSearchCV(model, grid, cv=FOLDS["cv"]).fit(X, y.copy())
    assert_same_results(ours.cv_results_, theirs.cv_results_)


class Centers(Shift):
    def transform(self, X):
        return X - X.mean(axis=0)


def test_steps_inside_a_composite_are_checked_under_their_names():
    step = with_text(("a", Shift(), [1]), ("b", Shift(), [2, 3]))
    model = ending_in_ridge(step, FoldSafePipeline)
    # The leaking candidate loses, so that no refit meets it.
    grid = {"pre__b": [Shift(), Centers()]}

    def prefers_shift(model, X, y):
        return float(type(model["pre"]["b"]) is Shift)

    search = NestedSearchCV(model, grid, scoring=prefers_shift, **FOLDS)
    with pytest.raises(LeakageError, match="Step 'pre__b' learns"):
        search.fit(TABLE, y)
    model.set_params(trusted=["pre__b"])
    assert search.fit(TABLE, y).best_index_ == 0


def test_last_step_that_is_a_union_without_a_transformer():
    union = FeatureUnion([("a", MinMaxScaler()), ("b", "passthrough")])
    grid = {"a": [MinMaxScaler(), "drop"]}
    options = {"scoring": lambda model, X, y=None: -model.transform(X).var(), "cv": 2}
    ours = NestedSearchCV(union, grid, **options, outer_cv=2, verbose=1).fit(X)
    theirs = GridSearchCV(union, grid, **options).fit(X)
    assert_same_results(ours.cv_results_, theirs.cv_results_)
