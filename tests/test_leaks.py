"""Each leak gets past a stock Pipeline and not past ours; nothing else is flagged."""

import pickle
import random
import warnings
from functools import partial

import numpy as np
import pytest
from helpers import classification, quiet
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    StandardScaler,
    normalize,
    scale,
)
from sklearn.utils import all_estimators

from sknested import (
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
    make_fold_safe_pipeline,
)

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

NOISE, LABELS = np.random.default_rng(0).normal(size=(100, 1000)), np.arange(100) % 2
SELECTOR = SelectKBest(k=30).fit(NOISE, LABELS)
X, y = classification(400)
FRAME = pd.DataFrame(X).add_prefix("c")
GAPPY = FRAME.assign(kind=["u", "u", "v", "w"] * 100)
GAPPY.loc[317, "c4"] = GAPPY.loc[211, "kind"] = np.nan
TEXTS = [f"word{row % 7} term{row % 3} " + "pad " * (row % 5) for row in range(400)]
MODEL, ANY_MODEL = LogisticRegression(), DummyClassifier()


# Fitted state


class Holds(TransformerMixin, BaseEstimator):
    def __init__(self, selector=None):
        self.selector = selector

    def fit(self, X, y):
        return self

    def transform(self, X):
        return self.selector.transform(X)

    def __sklearn_clone__(self):
        return self


class NamesAGlobal(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return SELECTOR.transform(X)


def closing_over(selector):
    return lambda X: selector.transform(X)


FITTED_STEPS = [
    FrozenEstimator(SELECTOR),
    FunctionTransformer(SELECTOR.transform),
    FunctionTransformer(lambda X: SELECTOR.transform(X)),
    FunctionTransformer(closing_over(SELECTOR)),
    FunctionTransformer(partial(SelectKBest.transform, SELECTOR)),
    FunctionTransformer(
        lambda X, apply: apply(X), kw_args={"apply": SELECTOR.transform}
    ),
    FunctionTransformer(make_pipeline(SELECTOR).transform),
    Holds(SELECTOR),
    NamesAGlobal(),
    make_union(make_pipeline(FrozenEstimator(SELECTOR))),
    make_column_transformer((FrozenEstimator(SELECTOR), list(range(1000)))),
]


@pytest.mark.parametrize("step", FITTED_STEPS)
def test_fitted_state_is_refused(step):
    assert ms.cross_val_score(make_pipeline(step, MODEL), NOISE, LABELS).mean() > 0.8
    pipe = make_fold_safe_pipeline(step, MODEL)
    name = pipe.steps[0][0]
    with pytest.raises(
        LeakageError, match=f"Step '{name}.*a (fitted|frozen) .*trusted="
    ):
        pipe.fit(NOISE, LABELS)
    with pytest.warns(LeakageWarning, match="carries fitted state"):
        pipe.set_params(on_leak="warn").fit(NOISE, LABELS)
    pipe.set_params(on_leak="ignore").fit(NOISE, LABELS)
    assert (
        pipe.set_params(on_leak="raise", trusted=[name])
        .fit(NOISE, LABELS)
        .score(NOISE, LABELS)
        > 0.8
    )


def test_fitted_state_within_a_model():
    inner = make_pipeline(FrozenEstimator(SELECTOR), MODEL)
    prefit = SelectFromModel(clone(MODEL).fit(NOISE, LABELS), prefit=True)
    for steps in ([CalibratedClassifierCV(inner)], [prefit, MODEL]):
        with pytest.raises(LeakageError, match="carries fitted state"):
            make_fold_safe_pipeline(*steps).fit(NOISE, LABELS)


def test_parts_can_be_trusted_by_their_full_name():
    union = make_union(FrozenEstimator(SELECTOR), FunctionTransformer(stats.zscore))
    pipe = make_fold_safe_pipeline(
        union, MODEL, trusted=["featureunion__frozenestimator"]
    )
    with pytest.raises(
        LeakageError, match="'featureunion__functiontransformer' learns"
    ):
        pipe.fit(NOISE, LABELS)
    inner = make_fold_safe_pipeline(union, trusted=["featureunion"])
    assert (
        make_fold_safe_pipeline(inner, MODEL).fit(NOISE, LABELS).n_features_in_ == 1000
    )


@pytest.mark.parametrize("options", [{}, {"share_work": False}, {"n_jobs": 2}])
@pytest.mark.parametrize(
    "step", [FrozenEstimator(SELECTOR), FunctionTransformer(stats.zscore)]
)
def test_search_never_turns_a_leak_into_an_error_score(step, options):
    pipe = make_fold_safe_pipeline("passthrough", MODEL)
    search = NestedSearchCV(
        pipe, {"passthrough": ["passthrough", step]}, cv=2, error_score=0, **options
    )
    with pytest.raises(LeakageError):
        search.fit(NOISE, LABELS)
    with pytest.warns(LeakageWarning) as raised:
        search.set_params(estimator__on_leak="warn").fit(NOISE, LABELS)
    assert len(raised) == 1 and "Step 'passthrough'" in str(search.report())


# Statistics of the batch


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


LEAKING = [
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
    (lambda X: X / X.max(), sparse.csr_matrix(np.abs(X))),
    (lambda texts: [text[: min(map(len, texts))] for text in texts], TEXTS),
    (lambda texts: TfidfVectorizer().fit_transform(texts), TEXTS),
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


def test_batch_statistic_makes_noise_score():
    # Rows are sorted by class, so a running total over the test fold gives it away.
    labels, order = np.sort(LABELS), np.arange(100.0)[:, None] % 10
    cumulative = FunctionTransformer(lambda X: X.cumsum(axis=0) / X.sum())
    assert (
        ms.cross_val_score(make_pipeline(cumulative, MODEL), order, labels).mean() > 0.9
    )
    with pytest.raises(LeakageError):
        make_fold_safe_pipeline(cumulative, MODEL).fit(order, labels)


STREAM = np.random.default_rng(0)


class Jitters(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.rng_, self.n_calls_ = np.random.RandomState(0), 0
        return self

    def transform(self, X):
        self.n_calls_ += 1
        return (
            X
            + self.rng_.normal(size=X.shape)
            + STREAM.random()
            + np.random.rand()
            + random.random()
        )


def test_probe_changes_no_result_state_or_stream():
    def run(make):
        np.random.seed(0)
        random.seed(0)
        STREAM.bit_generator.state = np.random.default_rng(0).bit_generator.state
        noise = FunctionTransformer(lambda X: X + STREAM.normal(size=X.shape))
        pipe = make(make_pipeline(Jitters(), noise), MODEL).fit(X, y)
        return (
            pipe.predict_proba(X),
            pipe[0][0].n_calls_,
            STREAM.random(),
            np.random.rand(),
            random.random(),
        )

    for ours, theirs in zip(run(make_fold_safe_pipeline), run(make_pipeline)):
        assert_array_equal(ours, theirs)


def needs_many_rows(X):
    assert len(X) > 100
    return stats.zscore(X)


HARMLESS = [
    (np.abs, X),
    (normalize, X.astype(np.float32)),
    (lambda X: stats.zscore(X, axis=1), X),
    (lambda X: X @ np.ones((6, 50), np.float32) / 3, X.astype(np.float32)),
    (lambda X: X + np.random.normal(size=X.shape), X),
    (lambda X: X + np.random.default_rng().normal(size=X.shape), X),
    (lambda X: X + np.random.RandomState(0).normal(size=X.shape), X),
    (lambda X: X * (np.random.default_rng().random(X.shape) > 0.02), X),
    (lambda X: X.fillna({"c4": 0, "kind": "none"}).assign(ratio=X.c0 / X.c1), GAPPY),
    (lambda X: X.join(FRAME.add_suffix("_again")), FRAME),
    (lambda X: X.with_columns(pl.col("c0") * 2), pl.from_pandas(GAPPY)),
    (lambda X: X.sign(), sparse.csr_matrix(X)),
    (lambda texts: [text.upper() for text in texts], TEXTS),
    (lambda texts: [text.split() for text in texts], TEXTS),
    (lambda texts: [{"n": len(text)} for text in texts], TEXTS),
    (np.random.poisson, np.abs(5 * X)),
    (lambda X: np.random.default_rng(0).binomial(X, 0.8), np.abs(9 * X).astype(int)),
    (needs_many_rows, X),
]


@pytest.mark.parametrize("function, data", HARMLESS, ids=range(len(HARMLESS)))
def test_row_wise_and_unprobeable_steps_pass(function, data):
    pipe = make_fold_safe_pipeline(FunctionTransformer(function), ANY_MODEL)
    results = ms.cross_validate(
        pipe, data, y, cv=2, return_train_score=True, error_score="raise"
    )
    assert np.isfinite(results["train_score"]).all()


def example_of(name, kind):
    """Return a transformer and data that it accepts."""
    data, arguments = (
        np.abs(X[:60]),
        {
            "ColumnTransformer": {"transformers": [("s", StandardScaler(), [0, 1])]},
            "FeatureUnion": {"transformer_list": [("s", StandardScaler())]},
            "SparseCoder": {"dictionary": np.eye(6)},
            "RandomTreesEmbedding": {"n_estimators": 3},
            "OneHotEncoder": {"handle_unknown": "ignore"},
        }.get(name, {}),
    )
    if name in ("RFE", "RFECV", "SelectFromModel", "SequentialFeatureSelector"):
        data, arguments = data[:, :3], {"estimator": MODEL}
    elif name.startswith(("Stacking", "Voting")):
        from sklearn.linear_model import Ridge

        arguments = {"estimators": [("m", MODEL if "Classifier" in name else Ridge())]}
    step = kind(**arguments)
    quick = {"n_components": 1, "max_iter": 5, "n_clusters": 2}
    step.set_params(
        **{k: v for k, v in quick.items() if k in step.get_params(deep=False)}
    )
    if name.endswith("Vectorizer") and name != "DictVectorizer":
        data = TEXTS[:60]
    elif name in ("DictVectorizer", "FeatureHasher"):
        data = [{"a": row[0], "b": row[1]} for row in data]
    elif name in ("OrdinalEncoder", "TargetEncoder"):
        data = np.arange(60)[:, None] % 3
    elif name == "KernelCenterer":
        data = data @ data.T
    elif name == "IsotonicRegression":
        step, data = step.set_params(out_of_bounds="clip"), data[:, 0]
    elif name == "PatchExtractor":
        step, data = step.set_params(patch_size=(2, 3)), data.reshape(60, 2, 3)
    return step, data


TRANSFORMERS = dict(all_estimators("transformer")) | {
    "CountVectorizer": CountVectorizer,
    "TfidfVectorizer": TfidfVectorizer,
}
# These transform targets, or no new rows, so no Pipeline can hold them.
for unusable in ("LabelBinarizer", "LabelEncoder", "MultiLabelBinarizer", "TSNE"):
    del TRANSFORMERS[unusable]


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_no_stock_transformer_is_flagged(name):
    step, data = example_of(name, TRANSFORMERS[name])
    with quiet():
        warnings.simplefilter("error", LeakageWarning)
        pipe = make_fold_safe_pipeline(step, ANY_MODEL)
        if name.startswith(("PLS", "CCA")):
            # Their fit_transform returns a pair, so they can only come last.
            pipe = make_fold_safe_pipeline(step)
            assert len(pipe.fit(data, y[:60]).transform(data)) == 60
            return
        results = ms.cross_validate(
            pipe, data, y[:60], cv=2, return_train_score=True, error_score="raise"
        )
    assert np.isfinite(results["test_score"]).all()


# Steps before a search


def test_selection_before_a_search_scores_at_chance():
    search = NestedSearchCV(MODEL, {"C": [0.1, 1]})
    with pytest.warns(LeakageWarning, match="selectkbest"):
        assert (
            make_pipeline(SelectKBest(k=30), clone(search))
            .fit(NOISE, LABELS)[-1]
            .nested_score_
            > 0.85
        )
    assert (
        make_fold_safe_pipeline(SelectKBest(k=30), search)
        .fit(NOISE, LABELS)[-1]
        .nested_score_
        < 0.65
    )
    with pytest.warns(LeakageWarning, match="selectkbest"):
        make_pipeline(SelectKBest(k=30), make_fold_safe_pipeline(search)).fit(
            NOISE, LABELS
        )


@pytest.mark.parametrize(
    "data",
    [
        scale(X),
        scale(X).astype(np.float32),
        (FRAME - FRAME.mean()) / FRAME.std(),
        np.column_stack([scale(X), y]),
    ],
)
def test_standardised_input_warns(data):
    with pytest.warns(LeakageWarning, match="standardised over all"):
        NestedSearchCV(MODEL, cv=2).fit(data, y)


def test_signs_and_centred_input_do_not_warn():
    data = np.column_stack(
        [np.tile([-1.0, 1.0], 200), X - X.mean(axis=0), NOISE.reshape(400, -1)]
    )
    assert NestedSearchCV(MODEL, cv=2).fit(data, y).report()._record.notes == []


# Scoring on training rows


@pytest.mark.parametrize(
    "data",
    [
        X,
        FRAME,
        GAPPY,
        pl.from_pandas(GAPPY),
        sparse.csr_matrix(X),
        [f"text {row}" for row in range(400)],
        NOISE.reshape(400, -1) > 0,
    ],
    ids=range(7),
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
    cv = ms.RepeatedKFold(n_splits=4, n_repeats=10, random_state=0)
    results = ms.cross_validate(
        make_fold_safe_pipeline(ANY_MODEL),
        data,
        labels,
        cv=cv,
        return_train_score=True,
        error_score="raise",
    )
    assert len(results["test_score"]) == 40


def test_fingerprints_are_small_and_hold_no_rows():
    data = np.random.default_rng(0).normal(size=(300_000, 3))
    labels = data[:, 0] > 0
    pipe = make_fold_safe_pipeline(ANY_MODEL).fit(data[:200_000], labels[:200_000])
    stored = pickle.dumps(pipe)
    assert len(stored) < 300_000 and data[0].tobytes() not in stored
    pipe.score(data[200_000:], labels[200_000:])
    with pytest.warns(LeakageWarning, match="About (9|10|11)%"):
        pickle.loads(stored).score(data[190_000:290_000], labels[190_000:290_000])


@pytest.mark.parametrize(
    "last",
    [
        make_pipeline(StandardScaler(), ms.GridSearchCV(MODEL, {"C": [1]})),
        make_fold_safe_pipeline(StandardScaler(), NestedSearchCV(MODEL, {"C": [1]})),
        CalibratedClassifierCV(NestedSearchCV(MODEL, {"C": [1]}, cv=2), cv=2),
    ],
)
def test_search_within_the_last_step_warns(last):
    pipe = make_fold_safe_pipeline(SelectKBest(k=30), last)
    with pytest.warns(LeakageWarning, match="holds a search"):
        pipe.fit(NOISE, LABELS)
    pipe.set_params(trusted=[pipe.steps[-1][0]]).fit(NOISE, LABELS)


class HidesItsState(BaseEstimator):
    def fit(self, X, y):
        self._selector = clone(SELECTOR).fit(X, y)
        return self

    def transform(self, X):
        return self._selector.transform(X)

    def __sklearn_is_fitted__(self):
        return hasattr(self, "_selector")


def test_state_without_fitted_attributes_is_refused():
    step = FunctionTransformer(HidesItsState().fit(NOISE, LABELS).transform)
    with pytest.raises(LeakageError, match="a fitted HidesItsState"):
        make_fold_safe_pipeline(step, MODEL).fit(NOISE, LABELS)


class DrawsGaps(TransformerMixin, BaseEstimator):
    def __init__(self):
        self.pools_ = []

    def fit(self, X, y=None):
        self.pools_ = [column[np.isfinite(column)] for column in X.T]
        return self

    def transform(self, X):
        X, rng = X.copy(), np.random.default_rng(0)
        for column, pool in zip(X.T, self.pools_):
            column[np.isnan(column)] = rng.choice(pool, np.isnan(column).sum())
        return X


def test_random_imputer_passes():
    gappy = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    assert (
        make_fold_safe_pipeline(DrawsGaps(), MODEL).fit(gappy, y).score(gappy, y) > 0.6
    )
