"""The probe lets harmless steps pass, and leaves no trace in them."""

import os
import random
import warnings

import numpy as np
import pytest
from guard_data import ANY_MODEL, FRAME, GAPPY, MODEL, TEXTS, X, y
from helpers import quiet
from numpy.testing import assert_array_equal
from scipy import sparse, stats
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    StandardScaler,
    normalize,
)
from sklearn.utils import all_estimators

from sknested import (
    LeakageError,
    LeakageWarning,
    make_fold_safe_pipeline,
)

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")


class LeavesOneOut(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.total_, self.n_rows_ = X.sum(axis=0), len(X)
        return self

    def fit_transform(self, X, y=None):
        return X - (self.fit(X).total_ - X) / (self.n_rows_ - 1)

    def transform(self, X):
        return X - self.total_ / self.n_rows_


def test_cross_fitted_step_passes():
    ours, theirs = (
        make(LeavesOneOut(), clone(MODEL)).fit(X, y).predict_proba(X)
        for make in (make_fold_safe_pipeline, make_pipeline)
    )
    assert_array_equal(ours, theirs)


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


class Helper:
    @staticmethod
    def draw(shape):
        return STREAM.normal(size=shape)

    def fill(self, X):
        X = X.copy()
        X[np.isnan(X)] = self.draw(np.isnan(X).sum())
        return X


class CallableHelper(Helper):
    def __call__(self, X):
        return self.fill(X)


class FillsAtRandom(Helper, TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return self.fill(X)


@pytest.mark.parametrize(
    "step",
    [
        FillsAtRandom(),
        FunctionTransformer(CallableHelper()),
        FunctionTransformer(Helper().fill),
        FunctionTransformer(lambda X: Helper().fill(X)),
        FunctionTransformer(np.vectorize(lambda x: x + STREAM.normal())),
    ],
)
def test_draws_are_found_in_helpers(step):
    def run(make):
        STREAM.bit_generator.state = np.random.default_rng(0).bit_generator.state
        make(step, ANY_MODEL).fit(np.where(X > 1, np.nan, X), y)
        return STREAM.random()

    assert run(make_fold_safe_pipeline) == run(make_pipeline)


FITTED = StandardScaler().fit(X)


class Scales:
    def __call__(self, X):
        return 2 * X

    @staticmethod
    def as_fitted(X):
        return FITTED.transform(X)


def test_fitted_state_counts_only_in_methods_that_are_used():
    make_fold_safe_pipeline(FunctionTransformer(Scales()), ANY_MODEL).fit(X, y)
    used = FunctionTransformer(lambda X: Scales.as_fitted(X))
    with pytest.raises(LeakageError, match="a fitted StandardScaler"):
        make_fold_safe_pipeline(used, ANY_MODEL).fit(X, y)


def halves(n_rows):
    return next(ms.StratifiedKFold(2).split(X[:n_rows], y[:n_rows]))


def takes_whole_folds_only(X):
    assert len(X) == 200 and len(np.unique(X, axis=0)) == 200
    return stats.zscore(X)


def hidden_noise(X):
    draws = np.frombuffer(os.urandom(X.size), np.uint8).reshape(X.shape)
    return X * (draws > 0)


def word_counts(X):
    return X.text.str.split().explode().groupby(level=0).size()


NOTES = pd.DataFrame({"text": TEXTS}, index=[f"id{row}" for row in range(400)])

HARMLESS = [
    (lambda X: X.assign(n=word_counts(X)), NOTES),
    (
        lambda X: X.assign(n=word_counts(X)),
        NOTES.set_axis(pd.date_range("2020", periods=400)),
    ),
    (lambda X: X.join(word_counts(X).rename("n")), NOTES),
    (lambda X: X.assign(n=word_counts(X) + NOTES.text.str.len()[X.index]), NOTES),
    (lambda X: [len(X.loc[label, "text"]) for label in X.index], NOTES),
    (lambda rows: [len(row) for row in rows], [text.split() for text in TEXTS]),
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
    (takes_whole_folds_only, X),
    (hidden_noise, X),
    (lambda X: X + np.sin(np.arange(len(X)))[:, None], X),
    (lambda X: X.reset_index(drop=True).astype({"kind": "category"}), GAPPY),
]


@pytest.mark.parametrize("function, data", HARMLESS, ids=range(len(HARMLESS)))
def test_row_wise_and_unprobeable_steps_pass(function, data):
    pipe = make_fold_safe_pipeline(FunctionTransformer(function), ANY_MODEL)
    results = ms.cross_validate(
        pipe, data, y, cv=[halves(400)], return_train_score=True, error_score="raise"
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
            pipe,
            data,
            y[:60],
            cv=[halves(60)],
            return_train_score=True,
            error_score="raise",
        )
    assert np.isfinite(results["test_score"]).all()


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
