"""A fold's data is freed as soon as its task ends, without the garbage collector."""

import gc

import numpy as np
import pytest
from helpers import quiet, regression
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from sknested import FoldSafePipeline, NestedSearchCV
from sknested._shared_fits.base import FoldData

X, y = regression()
COLUMNS = make_column_transformer((StandardScaler(), [0]), remainder=StandardScaler())


def training_sets_left_by(search):
    gc.collect()
    gc.disable()
    try:
        with quiet():
            search.fit(X, y)
        return sum(type(held) is FoldData for held in gc.get_objects())
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "pipeline, first, last, grid",
    [
        (Pipeline, StandardScaler(), Ridge(), {"last__alpha": [-1, 1, 2]}),
        (FoldSafePipeline, StandardScaler(), Lasso(), {"last__alpha": [1, 2]}),
        (Pipeline, COLUMNS, SVR(), {"first__remainder__with_std": [True, False]}),
        (Pipeline, None, SVR(), {"last__C": [1, 2, 3]}),
        (Pipeline, None, KNeighborsRegressor(), {"last__n_neighbors": [1, 2, 99]}),
        (
            Pipeline,
            None,
            TransformedTargetRegressor(Ridge()),
            {"last__regressor__alpha": [1, 2]},
        ),
        (Pipeline, None, RandomForestRegressor(), {"last__n_estimators": [1, 2]}),
        (Pipeline, None, GradientBoostingRegressor(), {"last__n_estimators": [1, 2]}),
        (Pipeline, None, MLPRegressor(), {"last__max_iter": [1, 2]}),
    ],
)
def test_no_reference_cycle_holds_a_training_set(pipeline, first, last, grid):
    search = NestedSearchCV(pipeline([("first", first), ("last", last)]), grid, cv=2)
    assert not training_sets_left_by(search)
    assert np.isfinite(search.nested_score_)


def error_unless_constant(y_true, y_pred):
    # Pooled over two folds, constant predictions take two values.
    if len(np.unique(y_pred.round(6))) <= 2:
        raise ValueError("the predictions are constant")
    return mean_absolute_error(y_true, y_pred)


@pytest.mark.parametrize("model", [Ridge(), Lasso()])
@pytest.mark.parametrize("pool", [False, True])
def test_no_failed_metric_holds_a_training_set(model, pool):
    scoring = make_scorer(error_unless_constant, greater_is_better=False)
    grid = {"alpha": [0.01, 0.1, 1e12]}
    search = NestedSearchCV(model, grid, scoring=scoring, cv=2, pool=pool)
    assert not training_sets_left_by(search)
    assert np.isnan(search.cv_results_["mean_test_score"][-1])
