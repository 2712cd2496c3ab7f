"""Steps that write into their input get a copy, and others do not."""

from unittest import mock

import numpy as np
import pytest
from helpers import SKLEARN_VERSION, regression, shuffled
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sknested import NestedSearchCV, make_fold_safe_pipeline

pd = pytest.importorskip("pandas")

XR, YR = regression()


class Doubles(TransformerMixin, BaseEstimator):
    def __init__(self, in_place=True):
        self.in_place = in_place

    def fit(self, X, y):
        return self

    def transform(self, X):
        X = X if self.in_place else X.copy()
        X *= 2
        return X


@pytest.mark.parametrize("share_work", [True, False])
@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
@pytest.mark.parametrize(
    "build",
    [
        lambda copy: make_pipeline(StandardScaler(copy=copy), Lasso(copy_X=copy)),
        lambda copy: make_pipeline(Doubles(not copy), Doubles(not copy), Lasso()),
        lambda copy: make_fold_safe_pipeline(Doubles(not copy), Lasso(copy_X=copy)),
    ],
)
def test_steps_that_write_into_their_input(build, container, share_work):
    rows = container(XR + 5)
    options = {"scoring": ["r2", "neg_max_error"], "return_train_score": True, "cv": 3}
    grid = {"lasso__alpha": [0.1, 1, 5]}
    ours = NestedSearchCV(build(False), grid, share_work=share_work, **options).fit(
        rows, YR
    )
    assert_array_equal(rows, XR + 5)
    theirs = NestedSearchCV(build(True), grid, **options).fit(rows, YR)
    for key in ("test_r2", "train_r2", "test_neg_max_error", "inner_score"):
        assert_allclose(ours.outer_results_[key], theirs.outer_results_[key], rtol=1e-9)


def first_column_after_doubling(X):
    X *= 2
    return [0]


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer((StandardScaler(copy=False), slice(0, 6))),
        make_column_transformer(("drop", []), remainder=Doubles()),
        make_column_transformer(("passthrough", first_column_after_doubling)),
        make_column_transformer(("passthrough", slice(0, 6))),
        make_union(make_pipeline("passthrough", Doubles())),
        make_pipeline(StandardScaler(copy=False), Doubles()),
        make_union("passthrough", FunctionTransformer(np.negative)),
    ],
)
def test_composite_steps_leave_the_callers_data_alone(step, container):
    rows = container(XR + 5)
    make_fold_safe_pipeline(step, Doubles(), Lasso()).fit(rows, YR)
    assert_array_equal(rows, XR + 5)


@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer((StandardScaler(), make_column_selector())),
        make_column_transformer(("passthrough", list(range(6)))),
        make_union("passthrough", StandardScaler()),
        make_union("passthrough"),
        FunctionTransformer(np.log1p, inverse_func=np.expm1),
    ],
)
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_steps_that_cannot_write_get_the_data_itself(step, output):
    rows = pd.DataFrame(np.abs(XR)).add_prefix("c")
    pipe = make_fold_safe_pipeline(clone(step), Lasso())
    with (
        mock.patch.object(
            type(step),
            "fit_transform",
            autospec=True,
            side_effect=type(step).fit_transform,
        ) as spy,
        config_context(transform_output=output),
    ):
        pipe.fit(rows, YR)
    assert spy.call_args_list[0].args[1] is rows
    assert rows.equals(pd.DataFrame(np.abs(XR)).add_prefix("c"))


@pytest.mark.parametrize(
    "step",
    [
        make_column_transformer(("passthrough", slice(None))),
        make_column_transformer(("passthrough", [0, 1, 2, 3, 4, 5])),
        make_column_transformer(("drop", []), remainder="passthrough"),
        make_union("passthrough"),
        make_union(FunctionTransformer(feature_names_out="one-to-one")),
    ],
)
@pytest.mark.skipif(SKLEARN_VERSION < (1, 9), reason="cannot read polars column names")
def test_polars_columns_keep_their_names(step):
    names = list("abcdef")
    rows = pytest.importorskip("polars").DataFrame(XR, schema=names)
    with config_context(transform_output="polars"):
        make_fold_safe_pipeline(step, Lasso()).fit(rows, YR)
    assert rows.columns == names


def doubles_its_cells(X):
    cells = X["cells"] if isinstance(X, pd.DataFrame) else X
    for cell in cells:
        cell[:] = [2 * value for value in cell]
    return np.array(list(cells))


@pytest.mark.parametrize("share_work", [True, False])
@pytest.mark.parametrize("cell", [np.array, list])
@pytest.mark.parametrize(
    "container",
    [
        list,
        pd.Series,
        lambda cells: np.fromiter(cells, object),
        lambda cells: pd.DataFrame({"other": 1, "cells": cells}),
    ],
)
def test_arrays_and_lists_in_cells_are_protected(container, cell, share_work):
    rows = container([cell(row) for row in XR])
    steps = FunctionTransformer(doubles_its_cells), Lasso()
    pipe = make_fold_safe_pipeline(*steps).fit(rows, YR)
    assert_allclose(pipe[-1].coef_, Lasso().fit(2 * XR, YR).coef_)
    grid = {"lasso__alpha": [0.1, 1]}
    ours = NestedSearchCV(make_pipeline(*steps), grid, cv=2, outer_cv=2)
    ours.set_params(share_work=share_work, return_train_score=True).fit(rows, YR)
    theirs = NestedSearchCV(make_pipeline(Lasso()), grid, cv=2, outer_cv=2)
    assert_allclose(ours.nested_score_, theirs.fit(2 * XR, YR).nested_score_)
    assert_array_equal(doubles_its_cells(rows), 2 * XR)


def test_cells_that_cannot_be_copied_are_passed_on():
    rows = pd.Series([{"keys": dict.fromkeys(range(n)).keys()} for n in range(30)])
    sizes = FunctionTransformer(lambda X: [[len(cell["keys"])] for cell in X])
    search = NestedSearchCV(make_pipeline(sizes, Lasso()), {"lasso__alpha": [1e-3]})
    search.set_params(cv=shuffled())
    assert search.fit(rows, np.arange(30.0)).nested_score_ > 0.99


class DoublesTargets(Doubles):
    def fit(self, X, y):
        y *= 2
        return self


def test_callers_targets_are_left_alone():
    targets = YR.copy()
    pipe = make_fold_safe_pipeline(DoublesTargets(), Lasso()).fit(XR, targets)
    assert_array_equal(targets, YR)
    assert_allclose(pipe[-1].coef_, Lasso().fit(2 * XR, 2 * YR).coef_)


class KeepsHalf(BaseEstimator):
    def fit_resample(self, X, y):
        return X[::2], y[::2]


def test_output_for_all_rows_after_a_sampler_is_made_from_a_copy():
    rows = XR.copy()
    pipe = make_fold_safe_pipeline(Doubles(), KeepsHalf(), FunctionTransformer())
    assert_array_equal(pipe.fit_transform(rows, YR), 2 * XR)
    assert_array_equal(rows, XR)
