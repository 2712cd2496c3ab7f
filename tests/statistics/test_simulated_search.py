"""The NumPy search of the coverage benchmark gives what `NestedSearchCV` gives."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import classification, regression
from numpy.testing import assert_allclose
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold

SIMULATED = runpy.run_path(
    str(Path(__file__).parents[1] / "benchmarks/ridge_search.py")
)


@pytest.mark.parametrize(
    "model, tune, has_groups",
    [
        ("ridge", "neg_mean_squared_error", True),
        ("ridge", "f1", False),
        ("balanced ridge", "roc_auc", True),
        ("bayes", "roc_auc", False),
    ],
)
def test_same_report_and_final_model(model, tune, has_groups):
    X, y = regression(90) if "error" in tune else classification(90)
    groups = np.arange(90) // 2 if has_groups else None
    outer = list(GroupKFold(2).split(X, y, np.arange(90) // 2))
    search = SIMULATED["Search"](model, tune)
    report, final = search.run(X, y, outer, groups)
    real = search.real(outer, groups).fit(X, y, groups=groups)
    for metric in search.metrics:
        assert_allclose(report.interval(metric), real.report().interval(metric), 1e-6)
        assert_allclose(
            SIMULATED["score"](metric, y, final(X), np.ones(90)),
            get_scorer(metric)(real.best_estimator_, X, y),
        )
    assert_allclose(report.evaluate()["low"], real.report().evaluate()["low"], 1e-6)
