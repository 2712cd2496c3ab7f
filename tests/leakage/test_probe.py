"""The probe finds statistics of the batch, and does so cheaply."""

from unittest import mock

import numpy as np
import pytest
from guard_data import ANY_MODEL, FRAME, GAPPY, MODEL, TEXTS, X, y
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    StandardScaler,
)

from sknested import (
    LeakageError,
    NestedSearchCV,
    make_fold_safe_pipeline,
)
from sknested._leakage.probe import differing_columns

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

NOISE, LABELS = np.random.default_rng(0).normal(size=(100, 1000)), np.arange(100) % 2


class Refits(TransformerMixin, BaseEstimator):
    def __init__(self, inner=None):
        self.inner = inner

    def fit(self, X, y=None):
        self.inner_ = clone(self.inner).fit(X)
        return self

    def transform(self, X):
        return self.inner_.fit_transform(X)


def fill_sentinel(X):
    return np.where(X == -999, X[X != -999].mean(), X)


def lump_rare(column):
    return column.where(column.map(column.value_counts(normalize=True)) > 0.02, "other")


def with_infinity(X):
    return np.where(X[123, 2] == X, np.inf, X)


SKEWED = FRAME.assign(kind=["rare"] * 3 + ["usual"] * 397)
SKEWED.loc[211, "kind"] = None
PAIRED = FRAME.assign(subject=np.random.default_rng(0).permutation(400) // 2)
BY_SUBJECT = PAIRED.set_index("subject", append=True)


HOURLY = FRAME.set_axis(pd.date_range("2020", periods=400, freq="h"))


class Tools:
    @staticmethod
    def is_high(X):
        return np.where(X.median() < X, "high", "low")

    @staticmethod
    def peek(X):
        return X.sample(5)


def noise_like(X):
    return np.random.normal(scale=0.01, size=X.shape)


def relative_lengths(rows):
    lengths = np.array([[len(row)] for row in rows])
    return lengths / lengths.max()


LEAKING = [
    (lambda X: np.asarray(stats.mstats.winsorize(X, (0.01, 0.01), axis=0)), X),
    (lambda X: X.assign(kind=lump_rare(X.kind)), SKEWED),
    (lambda X: X.fillna({"kind": X.kind.mode()[0]}), SKEWED),
    (lambda X: X.assign(kind=X.kind.astype("category").cat.codes), SKEWED),
    (lambda X: X - X.groupby("subject").transform("mean"), PAIRED),
    (lambda X: X.rolling(50).mean(), FRAME),
    (lambda X: X.ffill(), FRAME.assign(c0=FRAME.c0.mask(FRAME.index % 10 == 0))),
    (lambda X: X.bfill(), FRAME.assign(c0=FRAME.c0.mask(FRAME.index % 10 == 9))),
    (lambda X: X.join(X.rank().add_prefix("rank_")), FRAME),
    (lambda X: X.clip(max=X[np.isfinite(X)].max()), with_infinity(X)),
    (
        lambda X: X.assign(c2=X.c2.replace(np.inf, X.c0.mean())),
        PAIRED.assign(c2=with_infinity(X)[:, 2].astype(np.float32)),
    ),
    (lambda X: stats.zscore(X) if len(X) > 100 else X, X),
    (stats.zscore, X),
    (stats.zscore, X.astype(np.float32)),
    (lambda X: X / X.max(), X),
    (lambda X: X - np.median(X, axis=0), X),
    (lambda X: stats.rankdata(X, axis=0), X.tolist()),
    (lambda X: X.clip(*np.quantile(X, [0.01, 0.99], axis=0)), X),
    (lambda X: X.mean(axis=0) < X, X),
    (lambda X: stats.zscore(X) + np.random.normal(size=X.shape), X),
    (
        lambda X: np.column_stack(
            [stats.zscore(X), np.random.default_rng().random(len(X))]
        ),
        X,
    ),
    (fill_sentinel, np.where(X[123, 2] == X, -999, X)),
    (
        lambda X: np.where(np.isnan(X), np.nanmean(X, axis=0), X),
        GAPPY.iloc[:, :6].to_numpy(),
    ),
    (lambda X: X.fillna(X.mean(numeric_only=True)), GAPPY),
    (lambda X: X.fillna({"c4": X["c4"].median()}), GAPPY),
    (lambda X: X.fillna({"kind": X["kind"].mode()[0]}), GAPPY),
    (lambda X: X.ffill(), GAPPY),
    (lambda X: X.assign(n=X.groupby("kind")["c0"].transform("count")), GAPPY),
    (lambda X: X - X.groupby(X.index // 2).transform("mean"), FRAME),
    (lambda X: X.rolling(3, min_periods=1).mean(), FRAME),
    (lambda X: X.fill_null(strategy="mean"), pl.from_pandas(GAPPY.iloc[:, :6])),
    (
        lambda X: X.fill_null(strategy="max").with_columns(day=pl.date(2020, 1, 1)),
        pl.from_pandas(GAPPY),
    ),
    (lambda X: X / X.max(), sparse.csr_matrix(np.abs(X))),
    (lambda texts: [text[: min(map(len, texts))] for text in texts], TEXTS),
    (lambda texts: TfidfVectorizer().fit_transform(texts), TEXTS),
    (relative_lengths, [text.split() for text in TEXTS]),
    (relative_lengths, [np.ones(1 + row % 7) for row in range(400)]),
    (relative_lengths, pd.Categorical(TEXTS)),
    (lambda X: X - X.groupby(level="subject").transform("mean"), BY_SUBJECT),
    (lambda X: X.assign(n=X.groupby(level="subject").c0.transform("size")), BY_SUBJECT),
    (lambda X: X.assign(age=X.index - X.index.min()), FRAME),
    (lambda X: (X / X.max()).assign(hour=X.index.hour), HOURLY),
    (lambda X: (X - X.mean() + noise_like(X)).assign(hour=X.index.hour), HOURLY),
    (lambda X: Tools.is_high(X), FRAME),
    (Refits(StandardScaler()), FRAME),
    (Refits(CountVectorizer()), TEXTS),
]


@pytest.mark.parametrize("step, data", LEAKING, ids=range(len(LEAKING)))
def test_batch_statistics_are_refused(step, data):
    step = step if hasattr(step, "fit") else FunctionTransformer(step)
    make_pipeline(clone(step), ANY_MODEL).fit(data, y)
    with pytest.raises(LeakageError, match="learns from the rows it transforms"):
        make_fold_safe_pipeline(step, ANY_MODEL).fit(data, y)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda step: [make_union(MinMaxScaler(), step), ANY_MODEL],
        lambda step: [
            make_column_transformer((step, ["c4"]), remainder="passthrough"),
            ANY_MODEL,
        ],
        lambda step: [
            make_column_transformer(("drop", ["c0"]), remainder=step),
            ANY_MODEL,
        ],
        lambda step: [make_union(make_pipeline(MinMaxScaler(), step)), ANY_MODEL],
        lambda step: [make_pipeline(step, ANY_MODEL)],
        lambda step: [CalibratedClassifierCV(make_pipeline(step, MODEL))],
        lambda step: [step, ms.GridSearchCV(MODEL, {"C": [1, 2]})],
        lambda step: [step],
    ],
)
def test_batch_statistics_are_found_at_any_depth(wrap):
    fill = FunctionTransformer(
        lambda X: np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    )
    with pytest.raises(LeakageError, match="learns from the rows"):
        make_fold_safe_pipeline(*wrap(fill)).fit(GAPPY.iloc[:, :6], y)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda step: make_column_transformer(
            ("passthrough", ["c1"]), (step, ["c0", "subject"])
        ),
        lambda step: make_union(step),
        lambda step: make_pipeline(FunctionTransformer(), step),
    ],
)
@pytest.mark.parametrize("in_search", [False, True])
def test_statistic_of_scattered_groups_is_found_in_composites(wrap, in_search):
    centre = FunctionTransformer(lambda X: X.groupby("subject").transform("mean"))
    model = make_fold_safe_pipeline(wrap(centre), ANY_MODEL)
    if in_search:
        model = NestedSearchCV(model, {"dummyclassifier__strategy": ["prior"]}, cv=2)
    with pytest.raises(LeakageError, match="learns from the rows"):
        model.fit(PAIRED, y)


@pytest.mark.parametrize(
    "form, is_nested",
    [("coo", False), ("coo", True), ("bsr", True), ("csc", False), ("lil", False)],
)
def test_any_sparse_format_is_probed(form, is_nested):
    def fit(function):
        # Stacking sparse matrices gives COO, which has no access to rows.
        stack = FunctionTransformer(lambda X: sparse.coo_matrix(X).asformat(form))
        steps = [stack, FunctionTransformer(function)]
        steps = [make_pipeline(*steps)] if is_nested else steps
        make_fold_safe_pipeline(*steps, ANY_MODEL).fit(X, y)

    fit(abs)
    with pytest.raises(LeakageError, match="functiontransformer-2"):
        fit(lambda X: X / X.tocsr().max())


@pytest.mark.parametrize("container", ["pandas", "sparse"])
def test_branch_is_probed_in_any_container_of_the_output(container):
    leak = FunctionTransformer(stats.zscore, feature_names_out="one-to-one")
    step = make_column_transformer((MinMaxScaler(), ["c0"]), (leak, ["c1"]))
    if container == "sparse":
        step.set_params(minmaxscaler=OneHotEncoder())
    else:
        step.set_output(transform=container)
    with pytest.raises(LeakageError, match="__functiontransformer' learns"):
        make_fold_safe_pipeline(step, ANY_MODEL).fit(FRAME, y)


class LearnsOnFirstUse(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.means_ = []
        return self

    def transform(self, X):
        self.means_ = self.means_ or [X.mean(axis=0)]
        return X - self.means_[0]


def test_step_that_would_first_learn_from_test_rows_is_refused():
    pipe = make_fold_safe_pipeline(LearnsOnFirstUse())
    pipe.fit_transform(X)
    with pytest.raises(LeakageError, match="learns from the rows"):
        pipe.fit(X)


@pytest.mark.parametrize(
    "columns", [["c4", "c1"], [4, 1], [False, True] + [False] * 2 + [True, False]]
)
def test_part_is_probed_on_its_own_columns(columns):
    seen = []
    spy = FunctionTransformer(lambda X: seen.append(list(X.columns)) or X)
    step = make_column_transformer((spy, columns))
    make_fold_safe_pipeline(step, ANY_MODEL).fit(FRAME, y)
    assert len(seen) > 1 and all(names == seen[0] for names in seen)


@pytest.mark.parametrize("n_rows", [1000, 30_000])
@pytest.mark.parametrize("in_columns", [False, True])
def test_row_wise_step_is_cleared_on_few_rows(n_rows, in_columns):
    sizes = []
    step = FunctionTransformer(lambda X: sizes.append(len(X)) or 2 * X)
    if in_columns:
        step = make_column_transformer((MinMaxScaler(), [0]), (step, [1, 2]))
    data = np.random.default_rng(0).normal(size=(n_rows, 3))
    make_fold_safe_pipeline(step, ANY_MODEL).fit(data, data[:, 0] > 0)
    assert sizes[0] == n_rows
    assert 1 <= len(sizes[1:]) <= 5 and sum(sizes[1:]) < 0.05 * n_rows


@given(st.integers(2, 300), st.integers(1, 5), st.sampled_from([0, 0.02, 0.5]))
def test_verdict_holds_for_any_shape_and_share_of_gaps(n_rows, n_columns, gap_share):
    rng = np.random.default_rng(n_rows)
    data = rng.normal(size=(n_rows, n_columns))
    data[2:][rng.random((n_rows - 2, n_columns)) < gap_share] = np.nan

    def fit(function):
        pipe = make_fold_safe_pipeline(FunctionTransformer(function), ANY_MODEL)
        return pipe.fit(data, np.arange(n_rows) % 2)

    fit(lambda X: np.nan_to_num(X) + np.random.default_rng(0).random(X.shape))
    with pytest.raises(LeakageError):
        fit(lambda X: np.nan_to_num(X) - np.nan_to_num(X).mean(axis=0))


def test_short_frame_keeps_its_labels():
    step = FunctionTransformer(lambda X: X.rolling("3h").mean())
    with pytest.raises(LeakageError, match="learns from the rows"):
        make_fold_safe_pipeline(step, ANY_MODEL).fit(HOURLY[:30], y[:30])


def test_statistic_of_the_labels_in_a_step_that_needs_three_rows():
    def since_start(X):
        if len(X) < 3:
            raise ValueError("Too few rows.")
        return X.assign(t=(X.index - X.index.min()).total_seconds())

    pipeline = make_fold_safe_pipeline(FunctionTransformer(since_start), ANY_MODEL)
    with pytest.raises(LeakageError, match="learns from the rows"):
        pipeline.fit(HOURLY, y)


def test_step_that_joins_a_batch_with_itself_gets_few_copies():
    sizes = []

    def joined(X):
        if len(X) < 3:
            raise ValueError("Too few rows.")
        X = X.join(X.abs().add_prefix("abs_")).join((X**2).add_prefix("square_"))
        sizes.append(len(X))
        return X

    make_fold_safe_pipeline(FunctionTransformer(joined), ANY_MODEL).fit(FRAME, y)
    assert len(sizes) > 1 and max(sizes[1:]) < len(FRAME)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csr_array])
@given(st.integers(0, 10_000))
def test_sparse_outputs_compare_as_dense_ones_do(kind, seed):
    rng = np.random.default_rng(seed)
    first = rng.choice([0, 0, 0, 1, -50, np.nan, np.inf], size=(4, 9))
    second = first + rng.choice([0, 1e-12, 1e-3], first.shape, p=[0.8, 0.1, 0.1])
    expected = differing_columns(first, second)
    assert_array_equal(differing_columns(kind(first), second), expected)
    with mock.patch.object(kind, "toarray", side_effect=MemoryError):
        assert_array_equal(differing_columns(kind(first), kind(second)), expected)


def test_batch_statistic_makes_noise_score():
    # Rows are sorted by class, so a running total over the test fold gives it away.
    labels, order = np.sort(LABELS), np.arange(100.0)[:, None] % 10
    cumulative = FunctionTransformer(lambda X: X.cumsum(axis=0) / X.sum())
    assert (
        ms.cross_val_score(make_pipeline(cumulative, MODEL), order, labels).mean() > 0.9
    )
    with pytest.raises(LeakageError):
        make_fold_safe_pipeline(cumulative, MODEL).fit(order, labels)
