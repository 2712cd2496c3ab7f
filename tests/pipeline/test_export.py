"""`to_estimator` gives a model that needs no sknested."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import classification
from numpy.testing import assert_array_equal
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sknested import (
    FoldSafePipeline,
    NestedSearchCV,
    RepeatedStratifiedGroupKFold,
    make_fold_safe_pipeline,
    one_standard_error,
)
from sknested._pipeline.export import export_model

X, y = classification()
PIPE = make_fold_safe_pipeline(StandardScaler(), GaussianNB())
GRID = {"var_smoothing": [1e-9, 0.1]}
TUNED = ms.GridSearchCV(
    GaussianNB(), GRID, cv=2, refit=one_standard_error({"var_smoothing": "high"})
)
SELECTOR = SelectFromModel(
    NestedSearchCV(RidgeClassifier(), {"alpha": [1, 9]}, cv=2),
    importance_getter="best_estimator_.coef_",
)
MODELS = {
    "pipeline": PIPE,
    "columns": make_pipeline(
        make_column_transformer((make_fold_safe_pipeline(StandardScaler()), [0, 1])),
        GaussianNB(),
    ),
    "calibration": CalibratedClassifierCV(PIPE, cv=2),
    "threshold": ms.TunedThresholdClassifierCV(PIPE, cv=2, thresholds=5),
    "bagging": BaggingClassifier(PIPE, 2, random_state=0),
    "stack": StackingClassifier([("a", PIPE), ("b", TUNED)], GaussianNB(), cv=2),
    "final search": make_fold_safe_pipeline(
        StandardScaler(), NestedSearchCV(TUNED, outer_cv=2)
    ),
    "selector": make_pipeline(SELECTOR, GaussianNB()),
}


@pytest.fixture(scope="module")
def fitted():
    return {name: model.fit(X, y) for name, model in clone(MODELS, safe=False).items()}


@pytest.mark.parametrize("name", MODELS)
def test_export_predicts_alike_and_holds_nothing_of_ours(name, fitted):
    model = fitted[name]
    before = pickle.dumps(model)
    exported = export_model(model)
    assert b"sknested" in before and b"sknested" not in pickle.dumps(exported)
    assert_array_equal(exported.predict_proba(X), model.predict_proba(X))
    assert_array_equal(exported.predict(X), model.predict(X))
    assert pickle.dumps(model) == before


def test_search_exports_no_labels_or_groups():
    groups = np.array([f"patient {row // 3}" for row in range(60)])
    grid = {"gaussiannb__var_smoothing": [1e-9, 0.1]}
    search = NestedSearchCV(PIPE, grid, cv=2).fit(X, y, groups=groups)
    exported = search.to_estimator()
    content = pickle.dumps(exported)
    assert b"patient" not in content and y.tobytes() not in content
    assert search.best_estimator_._seen_rows.fingerprints.tobytes() not in content
    exported.fit(X[:30], y[:30])
    assert (exported.predict_proba(X) != search.predict_proba(X)).any()


def test_splitters_and_bound_methods_are_replaced():
    scaler = make_fold_safe_pipeline(StandardScaler()).fit(X)
    step = export_model(FunctionTransformer(scaler.transform))
    assert_array_equal(step.transform(X), scaler.transform(X))
    wrapper = CalibratedClassifierCV(PIPE, cv=RepeatedStratifiedGroupKFold(3))
    assert export_model(wrapper).cv.n_splits == 3
    assert b"sknested" not in pickle.dumps([step, export_model(wrapper)])


def test_subclass_that_predicts_otherwise_is_refused():
    class Inverted(FoldSafePipeline):
        def predict(self, X):
            return 1 - super().predict(X)

    with pytest.raises(TypeError, match="overrides predict"):
        export_model(Inverted(PIPE.steps).fit(X, y))


LOAD = """
import pathlib, pickle, sys
sys.modules["sknested"] = None
import numpy as np, skops.io
folder = pathlib.Path(sys.argv[1])
models, X, expected = pickle.loads((folder / "models.pickle").read_bytes())
path = folder / "models.skops"
again = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
for name in expected:
    for model in (models[name], again[name]):
        np.testing.assert_array_equal(model.predict_proba(X), expected[name])
"""


@pytest.mark.slow
def test_export_loads_where_sknested_cannot_be_imported(fitted, tmp_path):
    skops_io = pytest.importorskip("skops.io")
    models = {name: export_model(model) for name, model in fitted.items()}
    expected = {name: model.predict_proba(X) for name, model in fitted.items()}
    (tmp_path / "models.pickle").write_bytes(pickle.dumps((models, X, expected)))
    skops_io.dump(models, tmp_path / "models.skops")
    subprocess.run([sys.executable, "-c", LOAD, tmp_path], check=True)
