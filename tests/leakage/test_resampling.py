"""Rows that were copied or interpolated before fit are refused. Real rows are not."""

import pickle

import numpy as np
import pytest
from guard_data import ANY_MODEL, check_policy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn import model_selection as ms
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import BaggingClassifier
from sklearn.preprocessing import OneHotEncoder
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

from sknested import LeakageError, NestedSearchCV, make_fold_safe_pipeline
from sknested._leakage.resampling import find_resampling, rows_on_segments
from sknested._leakage.row_values import as_table, hash_parts, hash_rows
from sknested._model_selection.indices import PackedIndices, Split
from sknested._utils.indexing import take_rows

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

RNG = np.random.default_rng(0)
X, y = RNG.normal(size=(200, 5)), (np.arange(200) % 5 == 0).astype(int)
OVERSAMPLED = np.r_[:200, RNG.choice(np.flatnonzero(y), 120)]
JOINED = np.r_[:200, :200:3]
FOLDS = ms.KFold(3, shuffle=True, random_state=0)


def found(X, y, cv=FOLDS, has_classes=True):
    """Return the check's message, or an empty one."""
    rows = np.arange(len(X) if y is None else len(y))
    splits = [Split(*map(PackedIndices.of, pair)) for pair in cv.split(rows)]
    return "".join(find_resampling(X, y, splits, rows, has_classes=has_classes))


def interpolated(X, y, label=1, n_new=120):
    """Add rows between a class's rows and their neighbours, as SMOTE does."""
    rng, own = np.random.default_rng(0), X[y == label]
    nearest = np.linalg.norm(own[:, None] - own, axis=2).argsort(axis=1)
    starts = rng.integers(len(own), size=n_new)
    ends = nearest[starts, rng.integers(1, 6, size=n_new)]
    new = own[starts] + rng.random((n_new, 1)) * (own[ends] - own[starts])
    return np.vstack([X, new]), np.r_[y, [label] * n_new]


def mixed(X):
    """Return a frame with text, dates, whole numbers and missing values beside `X`."""
    return (
        pd.DataFrame(X)
        .add_prefix("c")
        .assign(
            kind=np.where(X[:, 0] > 0, "u", None),
            level=pd.Categorical(X[:, 1] > 0),
            count=(1000 * X[:, 2]).astype(int),
            gappy=np.where(X[:, 3] > 0, X[:, 3], np.nan),
            day=pd.to_datetime((X[:, 4] > 0) * 1, unit="D"),
        )
    )


class PrintsAlike:
    def __repr__(self):
        return "a graph"


NUMBERS = {
    "array": lambda X: X,
    "float32": lambda X: (100 + 15 * X).astype(np.float32),
    "lists": lambda X: X.tolist(),
    "pandas": mixed,
    "nullable": lambda X: mixed(X).convert_dtypes(),
    "objects": lambda X: mixed(X).to_numpy(),
    "polars": lambda X: pl.from_pandas(mixed(X).drop(columns="level")),
    "wide": lambda X: np.hstack([np.zeros((len(X), 30)), X]),
}
CONTAINERS = NUMBERS | {
    "sparse": lambda X: sparse.csr_matrix(np.hstack([X * (X > 0), X * (X < 0)])),
    "documents": lambda X: [f"a note on {row[0]}" for row in X],
    "series": lambda X: pd.Series([f"a note on {row[0]}" for row in X]),
    "dicts": lambda X: [{"value": row[0]} for row in X],
    "ragged": lambda X: [list(row[: 3 + (row[0] > 0)]) for row in X],
    "images": lambda X: X[:, :4].reshape(-1, 2, 2),
    "graphs": lambda X: [PrintsAlike() for _ in X],
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_copies_in_any_container(container):
    data = CONTAINERS[container](X)
    assert not found(data, y)
    message = found(take_rows(data, OVERSAMPLED), y[OVERSAMPLED])
    assert "40 distinct rows of class 1 are repeated, against 0% in class 0" in message
    message = found(take_rows(data, JOINED), X[JOINED, 0], has_classes=False)
    assert "67 of its 267 rows repeat an earlier row" in message


@pytest.mark.parametrize("container", NUMBERS)
def test_interpolation_in_any_dense_container(container):
    data, labels = interpolated(X, y)
    assert "as by SMOTE" in found(NUMBERS[container](data), labels)


@pytest.mark.parametrize(
    "model, data, fact",
    [
        (ANY_MODEL, (X[OVERSAMPLED], y[OVERSAMPLED]), "oversampled: 100% of the 40"),
        (ANY_MODEL, interpolated(X, y), "in class 1 lie exactly between"),
        (DummyRegressor(), (X[JOINED], X[JOINED, 0]), "copied rows: 67 of its 267"),
    ],
)
def test_fit_follows_on_leak(model, data, fact):
    remedy = ".*original rows.*FoldSafePipeline.*If the rows are real"
    check_policy(NestedSearchCV(model, cv=FOLDS), fact + remedy, *data)


@pytest.mark.parametrize(
    "name", ["RandomOverSampler", "SMOTE", "ADASYN", "BorderlineSMOTE", "SVMSMOTE"]
)
def test_real_samplers_with_several_classes(name):
    samplers = pytest.importorskip("imblearn.over_sampling", exc_type=ImportError)
    labels = np.array(["ill", "rare", *["well"] * 6])[np.arange(200) % 8]
    assert "in class 'well'" in found(
        *getattr(samplers, name)(random_state=0).fit_resample(X, labels)
    )


def test_sampler_inside_a_pipeline_is_no_find():
    samplers = pytest.importorskip("imblearn.over_sampling", exc_type=ImportError)
    from imblearn.pipeline import make_pipeline

    sampler = samplers.RandomOverSampler(random_state=0)
    search = NestedSearchCV(SVC(), {"C": [1]}, cv=2, scoring="roc_auc")
    for make in (make_pipeline, make_fold_safe_pipeline):
        assert make(sampler, search).fit(X, y)[-1].nested_score_ < 0.65
    around = NestedSearchCV(
        make_pipeline(sampler, search), outer_cv=2, error_score="raise"
    )
    assert around.fit(X, y).n_outer_splits_ == 2


def test_copies_that_stay_together_are_no_leak():
    search = NestedSearchCV(ANY_MODEL, cv=3)
    for rows in (OVERSAMPLED, JOINED):
        assert not search.fit(X[rows], y[rows], groups=rows)._record.leaks
        with pytest.raises(LeakageError):
            search.fit(X[rows], y[rows], groups=np.arange(len(rows)) // 2)
        adjacent = np.sort(rows)
        assert not found(X[adjacent], y[adjacent], ms.KFold(5))
        assert not found(X[adjacent], y[adjacent], ms.TimeSeriesSplit())
        for cv in (ms.LeaveOneOut(), ms.ShuffleSplit(1, random_state=0)):
            assert found(X[adjacent], y[adjacent], cv)


def test_search_in_a_bootstrap_is_refused():
    """Its own score is too good there, and the message names the bootstrap."""

    class Unweighted(SVC):
        def fit(self, X, y):
            return super().fit(X, y)

    search = NestedSearchCV(Unweighted(), cv=2)
    with pytest.raises(LeakageError, match="a bootstrap"):
        BaggingClassifier(search, n_estimators=1, random_state=0).fit(X, y)


def test_unlabelled_rows_are_not_examined():
    labels = np.where(y, -1, np.arange(200) % 2)
    search = NestedSearchCV(LabelSpreading(gamma=1), cv=FOLDS)
    assert not search.fit(X[OVERSAMPLED], labels[OVERSAMPLED])._record.leaks
    with pytest.raises(LeakageError, match="copied rows"):
        search.fit(X[JOINED], labels[JOINED])


def test_kernel_of_coarse_rows_is_not_refused():
    coarse = np.random.default_rng(0).integers(4, size=(200, 3))
    search = NestedSearchCV(SVC(kernel="precomputed"), cv=FOLDS)
    assert search.fit(coarse @ coarse.T, coarse[:, 0] > 1).nested_score_ > 0.9


@given(
    st.integers(0, 2**16),
    st.sampled_from([60, 300, 2000]),
    st.lists(st.sampled_from([2, 3, 5, 12, 100]), min_size=1, max_size=6),
    st.sampled_from([0, 0.3, 10]),
    st.sampled_from([0.5, 0.9]),
    st.booleans(),
)
def test_coarse_data_is_not_refused(seed, n_rows, levels, noise, share, is_encoded):
    rng = np.random.default_rng(seed)
    data = rng.integers(levels, size=(n_rows, len(levels))) / 7
    signal = data.sum(axis=1) + noise * rng.normal(size=n_rows)
    if is_encoded:
        data = OneHotEncoder(sparse_output=seed % 2 == 0).fit_transform(data)
    assert not found(data, signal > np.quantile(signal, share))


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_public_data_is_not_refused(name):
    data, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert not found(data, labels) and not found(data[:, 2:4], labels)


@given(st.integers(0, 2**16), st.integers(1, 3), st.sampled_from([0.1, 0.2, 0.5]))
def test_narrow_class_of_rounded_rows_is_not_refused(seed, n_columns, spread):
    data = np.random.default_rng(seed).normal(size=(200, n_columns))
    labels = np.arange(200) % 2
    assert not found(
        np.where(labels[:, None], spread * data, 9 * data).round(1), labels
    )


def test_rows_in_line_by_design_are_not_refused():
    amount, price = X[:, 0], np.where(y, RNG.choice(X[:9, 1], 200), X[:, 1])
    assert not found(np.c_[amount, 2 * amount + 1, np.where(y, amount, price)], y)
    assert not found(np.c_[amount, amount * (1 + y), X[:, 2] * (1 - y)], y)
    steps = np.linspace(0, 1, 200)[:, None]
    assert not found(np.where(y[:, None], np.sin(steps + X[0]), X), y)


def test_one_common_row_is_not_refused():
    data = np.where(np.arange(200)[:, None] < 120, np.nan, X)
    assert not found(data, y) and not found(data, None, has_classes=False)


def test_segments_are_those_that_were_made():
    points, _ = interpolated(X, y)
    triples = rows_on_segments(points.copy())
    assert len(triples) > 10
    row, start, end = points[triples].transpose(1, 0, 2)
    assert np.ptp((row - start) / (end - start), axis=1).max() < 1e-9


def test_long_data_is_sampled():
    rng = np.random.default_rng(0)
    rows = np.r_[:30_000, :10_000]
    assert "copied rows" in found(rng.normal(size=(30_000, 3))[rows], rows % 2)
    assert not found(rng.integers(35, size=(50_000, 3)), None, has_classes=False)


class OnDemand:
    def __len__(self):
        return 200

    def __getitem__(self, row):
        raise AssertionError("The check must not load rows.")


@pytest.mark.parametrize(
    "data",
    [
        OnDemand(),
        np.empty((200, 0)),
        X.astype(complex),
        np.full((200, 3), np.inf),
        X * 1e300,
        sparse.csr_matrix((200, 4)),
        np.rec.fromarrays(X.T),
        [[lambda: None] for _ in range(200)],
        pd.DataFrame({"tokens": X.tolist(), "x": X[:, 0]}),
        pl.DataFrame({"tokens": X.tolist(), "array": X, "x": X[:, 0]}),
        pd.DataFrame(X, columns=list("aabbc")),
    ],
    ids=lambda data: type(data).__name__,
)
def test_odd_data_passes(data):
    assert not found(data, y)


@pytest.mark.parametrize(
    "labels",
    [
        np.c_[y, 1 - y],
        pd.Series(y, dtype="category"),
        sparse.csr_matrix(np.c_[y, y]),
        list(y),
    ],
)
def test_targets_in_any_container(labels):
    splits = [Split(*map(PackedIndices.of, pair)) for pair in FOLDS.split(OVERSAMPLED)]
    data, labels = X[OVERSAMPLED], take_rows(labels, OVERSAMPLED)
    (message,) = find_resampling(data, labels, splits, np.arange(320), has_classes=True)
    assert "40 distinct rows" in message


def test_check_changes_neither_data_nor_random_state():
    data, labels = interpolated(X, y)
    before = pickle.dumps((data, labels, np.random.get_state()))
    assert found(data, labels) == found(data, labels) != ""
    assert pickle.dumps((data, labels, np.random.get_state())) == before


@given(
    st.integers(0, 2**16),
    st.sampled_from([np.array, sparse.csr_matrix, pd.DataFrame, pl.DataFrame]),
)
def test_hashes_tell_rows_apart_as_values_do(seed, container):
    values = np.random.default_rng(seed).choice([0, 1, -1, -2, 0.5], size=(60, 3))
    table = as_table(container(values))
    hashes = hash_rows(table)
    assert_array_equal(
        hashes[:, None] == hashes, (values[:, None] == values).all(axis=2)
    )
    assert_array_equal(hash_parts(table).sum(axis=1), hashes)
