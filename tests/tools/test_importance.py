"""held_out_importance, against ``permutation_importance`` in a plain loop."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import counting, own_score, plain_loop, quiet, regression, shuffled
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LassoCV, Ridge, RidgeClassifier
from sklearn.metrics import make_scorer, recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import ExtraTreeRegressor

from sknested import (
    NestedSearchCV,
    WalkForwardSplit,
    held_out_importance,
    make_fold_safe_pipeline,
)
from sknested._results.data import digest_of

X, y = regression(40, 3)
GRID, OUTER = {"alpha": [0.1, 30]}, shuffled(2)
SHUFFLES = {"n_repeats": 2, "random_state": 0}
WEIGHTS, GROUPS = 1.0 + np.arange(40) % 3, np.arange(40) // 4


class OwnSearch(ms.GridSearchCV):
    """A search that the engine runs through its own ``fit``."""

    def fit(self, X, y, **params):
        return super().fit(X, y, **params)


def by_loop(model, grid, X, y, outer_cv=OUTER, cv=2, scoring=None, **params):
    folds = plain_loop(ms.GridSearchCV(model, grid, cv=cv), X, y, outer_cv, **params)
    columns = []
    for (fitted, _), (_, test) in zip(
        folds, outer_cv.split(X, y, params.get("groups"))
    ):
        found = permutation_importance(
            fitted.best_estimator_,
            X.iloc[test] if hasattr(X, "iloc") else X[test],
            y[test],
            scoring=scoring,
            sample_weight=WEIGHTS[test] if "sample_weight" in params else None,
            **SHUFFLES,
        )
        columns.append(found.importances_mean)
    return np.column_stack(columns)


def nested(model=None, grid=GRID, **options):
    return NestedSearchCV(
        model or Ridge(), grid, **{"cv": 2, "outer_cv": OUTER} | options
    )


@pytest.fixture(scope="module")
def expected():
    return by_loop(Ridge(), GRID, X, y)


@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize(
    "search",
    [
        nested(),
        nested(refit=False, scoring=["r2", "neg_max_error"]),
        nested(scoring=own_score),
        NestedSearchCV(OwnSearch(Ridge(), GRID, cv=2), outer_cv=OUTER),
    ],
    ids=["grid", "no refit", "callable", "opaque"],
)
def test_equals_the_loop_and_fits_each_winner_once(search, kept, expected):
    search = clone(search).set_params(return_estimator=kept).fit(X, y)
    before = pickle.dumps(search)
    with counting(Ridge) as counts:
        found = held_out_importance(search, X, y, **SHUFFLES)
    assert counts[Ridge] == (0 if kept else 2)
    assert_allclose(found.importances, expected)
    assert_allclose(found.importances_mean, expected.mean(axis=1))
    assert_allclose(found.importances_std, expected.std(axis=1))
    assert found.feature.tolist() == ["x0", "x1", "x2"]
    assert pickle.dumps(search) == before


@pytest.mark.parametrize("container", ["sparse", "list", "polars", "arrow"])
def test_containers(container):
    dense = np.c_[np.where(X > 0, X, 0), np.zeros(40)]
    if container == "polars":
        rows = pytest.importorskip("polars").DataFrame(dense)
    elif container == "arrow":
        rows = pytest.importorskip("pyarrow").table(dict(zip("abcd", dense.T)))
    else:
        rows = sparse.csr_matrix(dense) if container == "sparse" else dense.tolist()
    search = nested(Ridge(tol=1e-12)).fit(rows, y)
    found = held_out_importance(search, rows, y, **SHUFFLES)
    assert_allclose(found.importances, by_loop(Ridge(), GRID, dense, y), atol=1e-8)


def test_frame_with_text_columns_and_labels():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"age": X[:, 0], "ward": np.where(y > 0, "a", "b")}, GROUPS)
    labels, copy = np.where(y > 20, "yes", "no"), frame.copy()
    encode = make_column_transformer(
        (OneHotEncoder(), ["ward"]), remainder="passthrough"
    )
    model, grid = (
        make_pipeline(encode, RidgeClassifier()),
        {"ridgeclassifier__alpha": [1]},
    )
    search = nested(model, grid).fit(frame, labels)
    found = held_out_importance(search, frame, labels, scoring="roc_auc", **SHUFFLES)
    assert_allclose(
        found.importances, by_loop(model, grid, frame, labels, scoring="roc_auc")
    )
    assert found.feature.tolist() == ["age", "ward"] and frame.equals(copy)
    with pytest.raises(ValueError, match="X has other values"):
        held_out_importance(search, frame.replace({"a": "c"}), labels)
    with pytest.raises(ValueError, match="other column names"):
        held_out_importance(search, frame.add_prefix("_"), labels)


def test_weights_and_groups(routing):
    model, cv = Ridge(), ms.GroupKFold(2)
    params = {"sample_weight": WEIGHTS, "groups": GROUPS}
    if routing:
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    search = nested(model, cv=cv, outer_cv=cv).fit(X, y, **params)
    found = held_out_importance(search, X, y, sample_weight=WEIGHTS, **SHUFFLES)
    assert_allclose(found.importances, by_loop(model, GRID, X, y, cv, cv, **params))
    for changed, match in [
        ({"sample_weight": None}, "sample_weight is missing"),
        ({"sample_weight": WEIGHTS[::-1] + 1}, "sample_weight .*has other values"),
        ({"groups": GROUPS[::-1]}, "groups has other values"),
    ]:
        with pytest.raises(ValueError, match=match):
            held_out_importance(search, X, y, **params | changed)


@pytest.mark.parametrize("kept", [False, True])
def test_pipeline_that_ends_in_a_search(kept):
    rows = X * [1, 100, 0.01]
    search = nested(return_estimator=kept, scoring=own_score)
    pipeline = make_fold_safe_pipeline(StandardScaler(), search).fit(rows, y)
    model, grid = (
        make_pipeline(StandardScaler(), Ridge()),
        {"ridge__alpha": GRID["alpha"]},
    )
    found = held_out_importance(pipeline, rows, y, **SHUFFLES)
    assert_allclose(found.importances, by_loop(model, grid, rows, y))
    with pytest.raises(ValueError, match="pass the whole pipeline"):
        held_out_importance(pipeline[-1], rows, y)


@pytest.mark.parametrize("kept", [False, True])
def test_stock_pipeline_that_ends_in_a_search(kept):
    rows, model = X * [1, 100, 0.01], Ridge()
    search = nested(model, return_estimator=kept)
    pipeline = make_pipeline(StandardScaler(), search)
    pipeline.fit(rows, y, nestedsearchcv__sample_weight=WEIGHTS)
    found = held_out_importance(
        pipeline, rows, y, nestedsearchcv__sample_weight=WEIGHTS, **SHUFFLES
    )
    plain = make_pipeline(StandardScaler(), ms.GridSearchCV(model, GRID, cv=2))
    for column, (train, test) in zip(found.importances.T, OUTER.split(rows)):
        plain.fit(rows[train], y[train], gridsearchcv__sample_weight=WEIGHTS[train])
        expected = permutation_importance(
            plain,
            rows[test],
            y[test],
            scoring="r2",
            sample_weight=WEIGHTS[test],
            **SHUFFLES,
        )
        assert_allclose(column, expected.importances_mean)
    with pytest.raises(ValueError, match="pass the whole pipeline"):
        held_out_importance(search, rows, y)


@pytest.mark.parametrize("kept", [False, True])
def test_screened_search(kept):
    grid, cv = {"alpha": np.logspace(-1, 2, 40)}, shuffled(5)
    search = NestedSearchCV(Ridge(), grid, cv=cv, screen=True, return_estimator=kept)
    found = held_out_importance(search.fit(X, y), X, y, **SHUFFLES)
    for column, params, (train, test) in zip(
        found.importances.T, search.best_params_per_fold_, cv.split(X), strict=True
    ):
        winner = Ridge(**params).fit(X[train], y[train])
        expected = permutation_importance(winner, X[test], y[test], **SHUFFLES)
        assert_allclose(column, expected.importances_mean)


@pytest.mark.parametrize("has_digest", [True, False])
def test_other_data_is_refused(has_digest, expected):
    search = nested().fit(X, y)
    if not has_digest:
        description = search._record.description | {"digest": None}
        search._record = replace(search._record, description=description)
    assert_allclose(held_out_importance(search, X, y, **SHUFFLES).importances, expected)
    changed = X.copy()
    changed[7, 1] += 1
    for other in [
        (changed, y),
        (X[::-1], y),
        (X, y[::-1]),
        (X[:, :2], y),
        (X[1:], y[1:]),
    ]:
        with pytest.raises(ValueError, match="not the data that fit saw"):
            held_out_importance(search, *other)
    with pytest.raises(ValueError, match="fit got no sample_weight"):
        held_out_importance(search, X, y, sample_weight=WEIGHTS)


def test_early_stopping_holds_out_the_latest_rows_as_in_fit():
    booster = HistGradientBoostingRegressor(
        max_iter=5, min_samples_leaf=2, early_stopping=True
    )
    model = make_fold_safe_pipeline(StandardScaler(), booster, validation=0.3)
    search = NestedSearchCV(model, cv=WalkForwardSplit(2, test_size=2))
    refitted, kept = (
        held_out_importance(
            search.set_params(return_estimator=keep).fit(X, y, groups=GROUPS[::-1]),
            X,
            y,
            **SHUFFLES,
        ).importances
        for keep in (False, True)
    )
    assert kept.any()
    assert_allclose(refitted, kept)


def test_an_unseeded_winner_gives_a_warning():
    search = nested(ExtraTreeRegressor(), None).fit(X, y)
    with pytest.warns(UserWarning, match="no fixed random_state"):
        held_out_importance(search, X, y, n_repeats=1)


def test_folds_that_cannot_define_the_metric_are_left_out():
    labels = np.r_[np.zeros(10, int), y[10:] > 0]
    with quiet():
        search = NestedSearchCV(RidgeClassifier(), scoring="roc_auc", cv=ms.KFold(4))
        search.fit(X, labels)
    with pytest.warns(UserWarning, match="not defined in 1 of 4"):
        found = held_out_importance(search, X, labels, n_repeats=1)
    assert_allclose(found.importances_mean, found.importances[:, 1:].mean(axis=1))


def test_what_cannot_be_shuffled_is_refused():
    with pytest.raises(NotFittedError):
        held_out_importance(nested(), X, y)
    with pytest.raises(TypeError, match="but got a Ridge"):
        held_out_importance(Ridge().fit(X, y), X, y)
    with pytest.raises(ValueError, match="must be one metric"):
        held_out_importance(nested().fit(X, y), X, y, scoring=["r2"])
    kernel = nested(KernelRidge(kernel="precomputed")).fit(X @ X.T, y)
    with pytest.raises(ValueError, match="precomputed kernel"):
        held_out_importance(kernel, X @ X.T, y)
    single = NestedSearchCV(
        Ridge(), cv=ms.LeaveOneOut(), scoring="neg_mean_absolute_error"
    )
    with pytest.raises(ValueError, match="a single row"):
        held_out_importance(single.fit(X[:5], y[:5]), X[:5], y[:5])


def test_digest_ignores_the_container_and_sees_a_reordering_of_large_data():
    pd = pytest.importorskip("pandas")
    large = np.arange(600_000.0).reshape(-1, 3)
    assert digest_of(large) == digest_of(pd.DataFrame(large)) != digest_of(large[::-1])
    assert digest_of(X) == digest_of(X.tolist()) == digest_of(np.asfortranarray(X))
    assert digest_of(sparse.csr_array(X)) == digest_of(sparse.csc_matrix(X))


@pytest.mark.parametrize("name", ["sensitivity", "recall", "own"])
def test_metrics_go_by_the_names_that_the_report_knows(name):
    labels, recall = (
        np.where(y > 0, "sick", "healthy"),
        make_scorer(recall_score, pos_label="sick"),
    )
    search = nested(RidgeClassifier(), scoring={"accuracy": "accuracy", "own": recall})
    found = held_out_importance(
        search.fit(X, labels), X, labels, scoring=name, **SHUFFLES
    )
    assert_allclose(
        found.importances, by_loop(RidgeClassifier(), GRID, X, labels, scoring=recall)
    )


def test_a_metric_that_the_report_renames():
    of_labels, labels = make_scorer(roc_auc_score), y > 0
    scoring = {"accuracy": "accuracy", "roc_auc": of_labels}
    search = nested(RidgeClassifier(), scoring=scoring).fit(X, labels)
    name = "roc_auc_of_predicted_labels"
    assert_allclose(
        held_out_importance(search, X, labels, scoring=name, **SHUFFLES).importances,
        by_loop(RidgeClassifier(), GRID, X, labels, scoring=of_labels),
    )


def test_times_are_not_mistaken_for_groups_that_a_model_splits():
    search = NestedSearchCV(LassoCV(alphas=[0.1], cv=2), cv=WalkForwardSplit(2))
    found = held_out_importance(search.fit(X, y, groups=GROUPS), X, y, **SHUFFLES)
    assert found.importances.shape == (3, 2)
