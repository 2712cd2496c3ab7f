"""Fitted state and late searches get past a stock Pipeline, and not past ours."""

from functools import partial

import numpy as np
import pytest
from helpers import classification
from scipy import stats
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    StandardScaler,
    scale,
)

from sknested import (
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
    make_fold_safe_pipeline,
)
from sknested._utils.estimators import last_step

pd = pytest.importorskip("pandas")

NOISE, LABELS = np.random.default_rng(0).normal(size=(100, 1000)), np.arange(100) % 2
SELECTOR = SelectKBest(k=30).fit(NOISE, LABELS)
X, y = classification(400)
FRAME = pd.DataFrame(X).add_prefix("c")
MODEL = LogisticRegression()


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
    stock = make_pipeline(step, MODEL)
    assert ms.cross_val_score(stock, NOISE, LABELS, cv=2).mean() > 0.8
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


@pytest.mark.parametrize(
    "step, options",
    [
        (FrozenEstimator(SELECTOR), {}),
        (FrozenEstimator(SELECTOR), {"share_work": False}),
        (FunctionTransformer(stats.zscore), {}),
        (FunctionTransformer(stats.zscore), {"share_work": False}),
        # Fitted state is found before any task, so only this can fail in a worker.
        (FunctionTransformer(stats.zscore), {"n_jobs": 2}),
    ],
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


# Steps before a search


def test_selection_before_a_search_scores_at_chance():
    search = NestedSearchCV(MODEL, {"C": [0.1, 1]}, cv=2, outer_cv=3)
    for make, last in (
        (make_pipeline, search),
        (make_fold_safe_pipeline, search),
        (make_pipeline, make_fold_safe_pipeline(search)),
    ):
        pipe = make(SelectKBest(k=30), clone(last)).fit(NOISE, LABELS)
        assert last_step(pipe).nested_score_ < 0.65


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
        assert not NestedSearchCV(MODEL, cv=2).fit(data, y)._record.leaks
    NestedSearchCV(MODEL, cv=2, on_leak="ignore").fit(data, y)


def test_signs_and_centred_input_do_not_warn():
    data = np.column_stack(
        [np.tile([-1.0, 1.0], 200), X - X.mean(axis=0), NOISE.reshape(400, -1)]
    )
    assert NestedSearchCV(MODEL, cv=2).fit(data, y).report()._record.notes == []


def test_plain_search_within_the_last_step_warns():
    last = make_pipeline(StandardScaler(), ms.GridSearchCV(MODEL, {"C": [1]}))
    pipe = make_fold_safe_pipeline(SelectKBest(k=30), last)
    with pytest.warns(LeakageWarning, match="holds a search"):
        pipe.fit(NOISE, LABELS)
    pipe.set_params(trusted="pipeline").fit(NOISE, LABELS)


@pytest.mark.parametrize(
    "last",
    [
        make_fold_safe_pipeline(
            StandardScaler(), NestedSearchCV(MODEL, {"C": [1]}, cv=2)
        ),
        CalibratedClassifierCV(NestedSearchCV(MODEL, {"C": [1]}, cv=2), cv=2),
    ],
)
def test_nested_search_within_a_later_step_is_refused(last):
    pipe = make_fold_safe_pipeline(SelectKBest(k=30), last)
    with pytest.raises(LeakageError, match="holds a search"):
        pipe.fit(NOISE, LABELS)
    with pytest.warns(LeakageWarning, match="holds a search"):
        clone(pipe).set_params(on_leak="warn").fit(NOISE, LABELS)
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
