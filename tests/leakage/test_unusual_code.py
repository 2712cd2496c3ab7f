"""Users' steps, models and metrics that break conventions get scikit-learn's scores."""

import numpy as np
import pytest
from helpers import check_grid, classification, quiet, regression, shuffled
from numpy.testing import assert_array_equal
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from sknested import NestedSearchCV, make_fold_safe_pipeline, one_standard_error

X, y = regression()
GRID = {"alpha": [0.1, 1, 10]}


def overwrites_everything(y_true, y_pred, sample_weight=None):
    y_true += 1
    y_pred[y_pred < 0] = 0
    sample_weight /= sample_weight.sum()
    return -(sample_weight * (y_true - y_pred) ** 2).sum()


@pytest.mark.parametrize("model", [Lasso(), Ridge()])
def test_metric_that_overwrites_its_arguments(model):
    search = check_grid(
        model,
        GRID,
        X,
        y,
        scoring=make_scorer(overwrites_everything),
        return_train_score=True,
        params={"sample_weight": np.linspace(1, 3, len(y))},
    )
    assert search.report().predictions().y_pred.min() < 0


class ClipsTargets(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        np.clip(y, -50, 50, out=y)
        return self

    def transform(self, X):
        return X


def test_step_that_overwrites_the_targets():
    targets = y.copy()
    model, grid = make_pipeline(ClipsTargets(), Ridge()), {"ridge__alpha": [0.1, 10]}
    ours = NestedSearchCV(model, grid).fit(X, targets)
    assert_array_equal(targets, y)
    theirs = ms.GridSearchCV(model, grid).fit(X, targets)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-9)


class WithoutClasses(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)


def test_classifier_without_classes():
    rows, labels = classification(20)
    search = NestedSearchCV(WithoutClasses(), outer_cv=ms.LeaveOneOut())
    expected = WithoutClasses().score(rows, labels)
    assert search.fit(rows, labels).nested_score_ == expected


def test_positive_class_that_the_model_never_saw():
    rows, labels = classification(90)
    labels[:35] = 0
    tree = DecisionTreeClassifier(random_state=0)
    options = {"cv": ms.TimeSeriesSplit(2), "scoring": "f1"}
    with quiet():
        ours = NestedSearchCV(tree, **options).fit(rows, labels).outer_results_
        theirs = ms.cross_val_score(tree, rows, labels, **options)
    assert_array_equal(ours["test_score"], theirs)


def test_undefined_train_scores_warn():
    def on_few_rows(model, X, y):
        return model.score(X, y) if len(X) <= 20 else np.nan

    search = NestedSearchCV(
        Ridge(), GRID, cv=3, scoring=on_few_rows, return_train_score=True
    )
    with pytest.warns(UserWarning, match="train scores are non-finite"):
        search.fit(X, y)


def test_splitter_that_holds_a_generator():
    splitter = shuffled()
    splitter.drawn = splitter.split(X)
    with pytest.raises(ValueError, match="cannot be copied.*as a list"):
        NestedSearchCV(Ridge(), GRID, cv=splitter).fit(X, y)


def test_halving_search_refuses_a_rule():
    rule = one_standard_error({"alpha": "high"})
    inner = ms.HalvingGridSearchCV(Ridge(), GRID, refit=rule, cv=2, random_state=0)
    with pytest.raises(ValueError, match="A callable refit needs every candidate"):
        NestedSearchCV(inner).fit(X, y)


def test_type_whose_module_is_no_string():
    """As for Cython's functions."""
    kind = type("Compiled", (), {"__module__": property(lambda self: "somewhere")})
    step = FunctionTransformer(lambda X, helper: X, kw_args={"helper": kind()})
    pipeline = make_fold_safe_pipeline(step, Ridge()).fit(X, y)
    assert_array_equal(pipeline.predict(X), Ridge().fit(X, y).predict(X))
