"""`score` warns of rows that `fit` saw, and not of natural duplicates."""

import pickle
from decimal import Decimal

import numpy as np
import pytest
from guard_data import ANY_MODEL, FRAME, GAPPY, X, y
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline

from sknested import (
    LeakageWarning,
    make_fold_safe_pipeline,
)
from sknested._leakage.training_rows import hash_values

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")


@pytest.mark.parametrize(
    "data",
    [
        X,
        FRAME,
        GAPPY,
        pl.from_pandas(GAPPY),
        sparse.csr_matrix(X),
        [f"text {row}" for row in range(400)],
        np.random.default_rng(0).random((400, 250)) > 0.5,
        [[str(row)] * (1 + row % 3) for row in range(400)],
        pd.Series([np.r_[np.zeros(600), row, np.zeros(600)] for row in range(400)]),
        # Columns whose odd value only the training rows hold.
        FRAME.assign(c0=pd.array([None, *(X[1:, 0] > 0)], "boolean")),
        FRAME.assign(c0=["N/A"] + ["0150"] * 399),
        FRAME.assign(c0=["note"] + [None] * 399),
        FRAME.set_axis(range(6, 0, -1), axis=1),
    ],
    ids=range(13),
)
def test_score_on_seen_rows_warns(data):
    pipe = make_fold_safe_pipeline(ANY_MODEL).fit(data[:300], y[:300])
    pipe.score(data[300:], y[300:])
    pipe.score(data[:300][::-1], y[:300][::-1])
    make_pipeline(clone(ANY_MODEL)).fit(data[:300], y[:300]).score(data[250:], y[250:])
    for rows, share in (
        (slice(250, 400), "33%"),
        (slice(0, 50), "100%"),
        (slice(None), "75%"),
    ):
        with pytest.warns(LeakageWarning, match=f"About {share} of the rows"):
            pipe.score(data[rows], y[rows])
    pipe.set_params(on_leak="ignore").fit(data, y).score(data[:50], y[:50])


@pytest.mark.parametrize("width", [None, 3, 8, 12, 16])
def test_natural_duplicates_do_not_warn(width):
    data, labels = load_iris(return_X_y=True)
    if width:
        data, labels = np.random.default_rng(width).integers(2, size=(400, width)), y
    cv = ms.RepeatedKFold(n_splits=4, n_repeats=4, random_state=0)
    results = ms.cross_validate(
        make_fold_safe_pipeline(ANY_MODEL),
        data,
        labels,
        cv=cv,
        return_train_score=True,
        error_score="raise",
    )
    assert len(results["test_score"]) == 16


LONG = np.random.default_rng(0).normal(size=(90_000, 3))


@pytest.mark.parametrize(
    "build",
    [
        lambda: LONG,
        lambda: pd.DataFrame({"kind": "u", "sign": LONG[:, 0] > 0, "x": LONG[:, 1]}),
        lambda: pl.DataFrame({"sign": LONG[:, 0] > 0, "x": LONG[:, 1]}),
        lambda: np.random.default_rng(0).integers(9, size=(len(LONG), 12)),
        lambda: sparse.csr_matrix(LONG),
    ],
    ids=["array", "pandas", "polars", "no distinct column", "sparse"],
)
def test_long_data_leave_a_small_sample_and_no_rows(build):
    data, labels = build(), LONG[:, 0] > 0
    pipe = make_fold_safe_pipeline(ANY_MODEL).fit(data[:60_000], labels[:60_000])
    stored = pickle.dumps(pipe)
    assert len(stored) < 80_000 and LONG[0, 1].tobytes() not in stored
    pipe.score(data[60_000:], labels[60_000:])
    pipe.score(data[:60_000][::-1], labels[:60_000])
    pipe.score(data[-1:], labels[-1:])
    with pytest.warns(LeakageWarning, match="About (9|10|11)%"):
        pickle.loads(stored).score(data[57_000:87_000], labels[57_000:87_000])


def test_rows_that_share_only_one_column_are_not_seen():
    before, after = LONG[:30_000], LONG[30_000:60_000].copy()
    after[:, 0] = before[:, 0]
    labels = before[:, 0] > 0
    pipe = make_fold_safe_pipeline(ANY_MODEL).fit(before, labels)
    assert pipe.score(after[:9000], labels[:9000]) > 0.4


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_later_records_of_the_same_subjects_are_not_seen(container, n_rows):
    facts, before, after = np.random.default_rng(0).normal(size=(3, n_rows, 10))
    labels = facts[:, 0] > 0
    pipe = make_fold_safe_pipeline(ANY_MODEL)
    pipe.fit(container(np.c_[facts, before]), labels)
    pipe.score(container(np.c_[facts, after][:200]), labels[:200])
    with pytest.warns(LeakageWarning, match="About 100%"):
        pipe.score(container(np.c_[facts, before][:200]), labels[:200])


def test_rows_are_seen_beside_a_column_added_later():
    wide = pd.DataFrame(np.random.default_rng(0).random((400, 20)))
    pipe = make_fold_safe_pipeline(ANY_MODEL).fit(wide, y)
    with pytest.warns(LeakageWarning, match="About 100%"):
        pipe.score(wide[:100].join(pd.Series(y, name=20)), y[:100])


VALUES = st.one_of(
    st.sampled_from(
        [None, np.nan, pd.NA, Decimal("0.1"), True, -0.0, "1", "nan", (1, "a")]
    ),
    st.integers(-5, 5),
    st.floats(allow_nan=False),
    st.text(max_size=3),
    st.lists(st.integers(), max_size=2),
)


@given(st.lists(VALUES, min_size=1, max_size=8))
def test_hash_of_a_value_does_not_depend_on_the_others(values):
    def hashes(values):
        return hash_values(np.fromiter(values, object)).tolist()

    assert hashes(values) == [hashes([value])[0] for value in values]
    assert hashes([None, pd.NA, True, "a"])[:3] == hashes([np.nan, np.nan, 1.0])


@pytest.mark.parametrize("n_distinct", [3, 3000, 300_000])
def test_natural_duplicates_in_long_data_do_not_warn(n_distinct):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(n_distinct, 2))[rng.integers(n_distinct, size=60_000)]
    pipe = make_fold_safe_pipeline(ANY_MODEL)
    scores = ms.cross_val_score(pipe, data, np.arange(60_000) % 2, error_score="raise")
    assert_array_equal(scores, 0.5)
