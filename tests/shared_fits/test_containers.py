"""Containers, dtypes and mixed grids are treated as the estimator itself does."""

import numpy as np
import pytest
from model_helpers import CONTAINERS, compare, data_for
from sklearn import ensemble, linear_model, neighbors, svm
from sklearn.base import is_classifier
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import make_scorer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from tree_helpers import checksum

CASES = [
    (linear_model.LogisticRegression(), {"max_iter": [100, 200]}),
    (linear_model.Ridge(), {"alpha": [0.1, 1]}),
    (svm.SVR(), {"C": [0.1, 1]}),
    (svm.SVC(kernel="linear", probability=True, random_state=0), {"C": [1]}),
    (neighbors.KNeighborsRegressor(weights="distance"), {"n_neighbors": [2, 3]}),
    (ensemble.ExtraTreesRegressor(random_state=0), {"n_estimators": [1, 2]}),
    (ensemble.GradientBoostingClassifier(random_state=0), {"n_estimators": [1, 3]}),
    (make_pipeline(SelectKBest(), svm.SVC()), {"selectkbest__k": [1, 2]}),
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("model, grid", CASES, ids=[str(m)[:22] for m, _ in CASES])
def test_responses_are_those_of_plain_fits(model, grid, container):
    if container.startswith("sparse frame") and isinstance(model, svm.SVC | svm.SVR):
        pytest.skip("scikit-learn fails on these")
    X, y = data_for(model)
    method = "decision_function" if is_classifier(model) else "predict"
    options = {
        "scoring": make_scorer(checksum, response_method=method),
        "cv": [(np.arange(28), np.arange(28, 40))],
    }
    assert compare(model, grid, CONTAINERS[container](X), y, **options) is not None


@pytest.mark.parametrize(
    "model, grid",
    [
        (svm.SVC(random_state=0), {"probability": [False, True], "C": [1, 2]}),
        (
            OneVsRestClassifier(linear_model.SGDClassifier(random_state=0)),
            {"estimator__loss": ["hinge", "log_loss"], "estimator__max_iter": [90, 99]},
        ),
        (
            make_pipeline(SelectKBest(k=3), svm.SVC()),
            {
                "svc": [
                    linear_model.RidgeClassifier(),
                    linear_model.LogisticRegression(),
                ]
            },
        ),
    ],
    ids=["probability", "loss in a wrapper", "last step"],
)
def test_grid_that_changes_which_methods_a_model_has(model, grid):
    methods = ["predict_proba", "decision_function"]
    scoring = make_scorer(checksum, response_method=methods)
    assert compare(model, grid, *data_for(model), scoring=scoring) is not None
