"""Keys stay from one release to the next, unless their scores were wrong."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
import sklearn
from checkpoint_helpers import (
    N_WINNERS,
    OwnSearch,
    X,
    count_fits,
    search_in,
    y,
)
from helpers import quiet
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Lasso, Ridge, RidgeClassifier, SGDClassifier
from sklearn.metrics import get_scorer, make_scorer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.tree import DecisionTreeRegressor

from sknested import FoldSafePipeline, NestedSearchCV, one_standard_error
from sknested._checkpoint.checkpoint import Checkpoint
from sknested._checkpoint.code_hash import library_stamp
from sknested._checkpoint.corrections import Corrections, Entry
from sknested._checkpoint.hashing import Hasher
from sknested._checkpoint.store import FILE_NAME
from sknested._model_selection.indices import PackedIndices, Split
from sknested._utils.data import Dataset


def test_keys_do_not_depend_on_our_release(tmp_path, monkeypatch):
    assert library_stamp("sknested._pipeline.fold_safe") == ("sknested",)
    search = search_in(tmp_path).fit(X, y)
    monkeypatch.setattr("sknested._version.__version__", "99")
    assert count_fits(search) == N_WINNERS


@pytest.mark.parametrize(
    "name",
    [
        "array_api_dispatch",
        "assume_finite",
        "enable_cython_pairwise_dist",
        "enable_metadata_routing",
        "pairwise_dist_chunk_size",
        "sparse_interface",
        "transform_output",
        "display",
    ],
)
def test_settings_of_scikit_learn_change_the_key_if_they_decide_scores(
    name, tmp_path, monkeypatch
):
    def key():
        split = Split(*map(PackedIndices.of, np.split(np.arange(4), 2)))
        data = Dataset.checked(X, y, {})
        with Checkpoint(tmp_path, data, pytest.fail, Lasso()) as checkpoint:
            return checkpoint.score_key(((),), split, Lasso(), {}, True)

    before, changed = key(), sklearn.get_config() | {name: "changed"}
    # Patched, since some settings need other packages or a later scikit-learn.
    monkeypatch.setattr(sklearn, "get_config", lambda: changed)
    assert (key() == before) == (name == "display")


class Subclass(NestedSearchCV):
    pass


@pytest.mark.parametrize(
    "estimator, name, value",
    [
        (NestedSearchCV(Lasso()), "share_folds", True),
        (NestedSearchCV(Lasso()), "pool", False),
        (NestedSearchCV(Lasso()), "on_leak", "warn"),
        (Subclass(Lasso()), "families", "model"),
        (FoldSafePipeline([("model", Lasso())]), "validation", 0.2),
    ],
)
def test_a_new_argument_joins_the_key_unless_at_its_default(estimator, name, value):
    released, changed = clone(estimator), clone(estimator)
    vars(released).pop(name, None)
    setattr(changed, name, value)
    digest = Hasher().digest
    assert digest(released) == digest(estimator) != digest(changed)


LABELS = np.arange(16) % 2
# In every training set below, each value is as common in one class as in the other.
UNCORRELATED = (np.arange(16) // 2 % 2)[:, None]


def stored_keys(search, X, folder):
    with quiet():
        search.set_params(checkpoint=folder).fit(X, LABELS)
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        return set(connection.execute("SELECT key FROM entries"))


def boosting(n_test, **options):
    model = make_pipeline(GradientBoostingClassifier(n_estimators=1, random_state=0))
    inner = ms.ShuffleSplit(1, test_size=n_test, random_state=0)
    return NestedSearchCV(model, {"verbose": [False]}, cv=inner, outer_cv=2, **options)


def ridge(model, alpha=1, scoring=None):
    return NestedSearchCV(model, {"alpha": [alpha]}, cv=2, scoring=scoring)


def encoded_ridge():
    model = make_pipeline(OneHotEncoder(), RidgeClassifier())
    return NestedSearchCV(model, {"ridgeclassifier__alpha": [1]}, cv=2)


def simplest_of(values):
    rule = one_standard_error({"max_features": "low"})
    tree, grid = DecisionTreeRegressor(random_state=0), {"max_features": values}
    return NestedSearchCV(OwnSearch(tree, grid, n_iter=2, cv=2, refit=rule))


OWN_METRIC = make_scorer(lambda y_true, y_pred: -np.var(y_true - y_pred))


@pytest.mark.parametrize(
    "search, X, is_corrected",
    [
        (boosting(1), X[:16], True),
        (boosting(2), X[:16], False),
        (boosting(1, share_work=False), X[:16], False),
        (ridge(RidgeClassifier()), UNCORRELATED, True),
        (ridge(RidgeClassifier()), sparse.csr_array(UNCORRELATED), True),
        (encoded_ridge(), np.array(["no", "yes"])[UNCORRELATED], True),
        (encoded_ridge(), np.array(["no", "yes"])[LABELS[:, None]], False),
        (ridge(RidgeClassifier()), X[:16], False),
        (ridge(Ridge(), 1e-13, "explained_variance"), X[:16], True),
        (ridge(Ridge(), 1, OWN_METRIC), X[:16] * 1e5, True),
        (ridge(Ridge(), 1, OWN_METRIC), X[:16], False),
        (ridge(Ridge(), 1e-13, "r2"), X[:16], False),
        (simplest_of([3, 1.0]), X[:16], True),
        (simplest_of([3, 1]), X[:16], False),
    ],
)
def test_only_corrected_results_get_new_keys(
    search, X, is_corrected, tmp_path, monkeypatch
):
    present = stored_keys(search, X, tmp_path / "present")
    monkeypatch.setattr(Corrections, "names", lambda self, entry: [])
    released = stored_keys(search, X, tmp_path / "released")
    assert present and present & released == (set() if is_corrected else present)


HALVES = Split(*map(PackedIndices.of, np.split(np.arange(16), 2)))
EITHER = make_scorer(max, response_method=("predict_proba", "decision_function"))


def corrections(
    model, kind=b"shared", X=X[:16], y=LABELS, scoring="r2", search=None, **params
):
    identity = ((("score", get_scorer(scoring), {}),),)
    found = Corrections(Dataset.checked(X, y, params), search or model)
    return [name.decode() for name in found.names(Entry(kind, model, identity, HALVES))]


def test_class_weights_of_validation_rows_are_corrected():
    def stopping(validation=0.2, **params):
        model = HistGradientBoostingClassifier(**params)
        return FoldSafePipeline([("model", model)], validation=validation)

    weighted = stopping(class_weight="balanced")
    searched = OwnSearch(stopping(), {"model__class_weight": [None, "balanced"]})
    assert corrections(weighted, b"plain") == ["weighted validation"]
    assert corrections(searched, b"fold") == ["weighted validation"]
    assert not corrections(stopping())
    assert not corrections(stopping(None, class_weight="balanced"))


def test_corrections_that_depend_on_the_scorer_or_the_targets():
    model = OneVsRestClassifier(SGDClassifier())
    assert corrections(model, scoring=EITHER) == ["SGD response method"]
    assert not corrections(model, b"plain", scoring=EITHER)
    assert not corrections(model, scoring="roc_auc")
    swapped = LABELS * np.repeat([1, 2], 8)
    assert corrections(model, y=swapped, scoring="roc_auc") == ["swapped classes"]
    assert not corrections(model, y=swapped, scoring="accuracy")
    assert corrections(OwnSearch(LabelSpreading(), {}), b"fold") == ["unlabelled rows"]
    assert not corrections(LabelSpreading())


def test_float32_is_corrected_in_frames_other_than_plain_pandas():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    single = X[:16].astype("float32")
    frame = pd.DataFrame(single)
    as_polars = make_pipeline(StandardScaler().set_output(transform="polars"), Lasso())
    for model, rows in [
        (Lasso(), pl.DataFrame(single)),
        (Lasso(), frame.astype("category")),
        (Lasso(), frame.astype("Sparse[float32]")),
        (as_polars, single),
    ]:
        assert corrections(model, X=rows) == ["float32 frames"]
        assert not corrections(Ridge(), X=rows)
    assert not corrections(Lasso(), X=frame) + corrections(as_polars)


def test_corrections_of_other_libraries():
    lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")
    assert corrections(xgboost.XGBClassifier(enable_categorical=True)) == [
        "XGBoost categories"
    ]
    assert not corrections(xgboost.XGBClassifier(enable_categorical=False))
    model, stop = lightgbm.LGBMRegressor(), [lightgbm.early_stopping(1)]
    search = ms.GridSearchCV(model, {"boosting_type": ["gbdt", "dart"]})
    assert corrections(model, search=search, callbacks=stop) == ["callbacks after dart"]
    assert not corrections(model, search=search) + corrections(model, callbacks=stop)
