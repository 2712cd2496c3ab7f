"""What a search, or a pipeline, says of its arguments before the first fit."""

import pytest
from guard_data import check_policy
from helpers import classification, counting, regression
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sknested import (
    FoldSafePipeline,
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
    make_fold_safe_pipeline,
)

X, y = classification()
SCALER = StandardScaler().fit(X)
FROZEN, MODEL = FrozenEstimator(SCALER), GaussianNB().fit(X, y)
STEPS = [("scale", "passthrough"), ("model", GaussianNB())]


@pytest.mark.parametrize(
    "estimator, grid",
    [
        (make_pipeline(FROZEN, GaussianNB()), {}),
        (make_pipeline(FunctionTransformer(SCALER.transform), GaussianNB()), None),
        (StackingClassifier([("a", FrozenEstimator(MODEL))], cv="prefit"), {}),
        (Pipeline(STEPS), {"scale": [FROZEN, FrozenEstimator(SCALER), "passthrough"]}),
    ],
)
def test_fitted_state_is_refused(estimator, grid):
    check_policy(NestedSearchCV(estimator, grid, cv=2), "fitted state.*trusted", X, y)


def test_fold_safe_pipeline_keeps_its_own_policy():
    search = NestedSearchCV(
        FoldSafePipeline(STEPS, on_leak="warn"), {"scale": [FROZEN]}, cv=2
    )
    with pytest.warns(LeakageWarning, match="fitted state") as caught:
        search.fit(X, y)
    assert list(search._record.leaks) == [str(warning.message) for warning in caught]
    assert len(caught) == 1


TRUSTING = make_fold_safe_pipeline(FROZEN, GaussianNB(), trusted="frozenestimator")


@pytest.mark.parametrize(
    "estimator, grid",
    [
        (make_pipeline(SCALER, MODEL), {}),
        (Pipeline(STEPS), {"scale": [SCALER], "model": [MODEL]}),
        (FoldSafePipeline(STEPS, trusted="scale"), {"scale": [FROZEN]}),
        (Pipeline(STEPS), {"model": [TRUSTING]}),
        (
            CalibratedClassifierCV(TRUSTING, cv=2),
            {"estimator__frozenestimator": [FROZEN]},
        ),
    ],
)
def test_cloned_or_trusted_state_is_silent(estimator, grid):
    assert "fitted state" not in str(
        NestedSearchCV(estimator, grid, cv=2).fit(X, y).report()
    )


def test_model_to_continue_is_refused():
    class Continues(Ridge):
        def fit(self, X, y, init_model=None):
            return super().fit(X, y)

    search = NestedSearchCV(Continues(), {}, cv=2)
    check_policy(search, "parameter init_model.*other data", X, y, init_model=MODEL)
    assert not search.fit(X, y, init_model=None)._record.leaks


@pytest.mark.filterwarnings("ignore:OptunaSearchCV is", "ignore:`optuna.terminator`")
def test_optuna_study_is_refused_if_folds_would_share_trials(tmp_path):
    optuna = pytest.importorskip("optuna")
    integration = pytest.importorskip("optuna_integration")
    space = {"alpha": optuna.distributions.FloatDistribution(0.1, 9)}

    def search(study):
        return integration.OptunaSearchCV(Ridge(), space, study=study, n_trials=1, cv=2)

    file = optuna.storages.journal.JournalFileBackend(str(tmp_path / "study.log"))
    storage = optuna.storages.JournalStorage(file)
    stored = optuna.create_study(direction="maximize", storage=storage)
    used, new = (optuna.create_study(direction="maximize") for _ in range(2))
    used.optimize(lambda trial: 1.0, n_trials=1)
    new.enqueue_trial({"alpha": 1.0})
    for study, cause in ((stored, "in a storage"), (used, "already has trials")):
        for estimator in (search(study), make_fold_safe_pipeline(search(study))):
            with counting(Ridge) as counts, pytest.raises(LeakageError, match=cause):
                NestedSearchCV(estimator, outer_cv=2).fit(X, y)
            assert not counts
    nested = NestedSearchCV(search(new), outer_cv=2).fit(X, y)
    assert nested.best_params_per_fold_ == [{"alpha": 1.0}] * 2
    # Without outer folds, a stored study is sound.
    make_fold_safe_pipeline(StandardScaler(), search(stored)).fit(X, y)
    assert len(stored.trials) == 1
    check_policy(NestedSearchCV(search(used), outer_cv=2), "already has trials", X, y)


class KeepsPairs(Ridge):
    def fit(self, X, y, eval_set=None):
        self.eval_set_ = eval_set
        return super().fit(X, y)


X_VAL, Y_VAL = regression(10, seed=1)


@pytest.mark.parametrize("rows", [slice(None), slice(20)])
def test_validation_set_with_rows_of_x_is_refused(rows):
    pairs = [(X_VAL, Y_VAL), (X[rows], y[rows])]
    search = NestedSearchCV(KeepsPairs(), {}, cv=2)
    check_policy(search, "eval_set holds rows of X.*validation=", X, y, eval_set=pairs)
    # A search without outer folds has no outer score to protect.
    pipe = FoldSafePipeline([("search", GridSearchCV(KeepsPairs(), {}, cv=2))])
    with pytest.warns(LeakageWarning, match="eval_set holds rows of X"):
        pipe.fit(X, y, search__eval_set=pairs)


@pytest.mark.parametrize(
    "wrap",
    [
        FoldSafePipeline,
        lambda steps: NestedSearchCV(FoldSafePipeline(steps), {}, cv=2),
        lambda steps: NestedSearchCV(Pipeline(steps), {}, cv=2),
        lambda steps: NestedSearchCV(
            TransformedTargetRegressor(Pipeline(steps)), {}, cv=2
        ),
    ],
)
def test_raw_validation_set_is_refused(wrap, routing):
    model = KeepsPairs().set_fit_request(eval_set=True) if routing else KeepsPairs()
    params = {"eval_set" if routing else "model__eval_set": [(X_VAL, Y_VAL)]}
    with (
        counting(StandardScaler) as counts,
        pytest.raises(LeakageError, match="do not transform it.*validation="),
    ):
        wrap([("scale", StandardScaler()), ("model", model)]).fit(X, y, **params)
    assert not counts
    wrap([("scale", "passthrough"), ("model", model)]).fit(X, y, **params)


def test_raw_validation_set_is_refused_within_a_step(routing):
    model = KeepsPairs().set_fit_request(eval_set=True) if routing else KeepsPairs()
    inner = Pipeline([("scale", StandardScaler()), ("model", model)])
    params = {"eval_set" if routing else "inner__model__eval_set": [(X_VAL, Y_VAL)]}
    with pytest.raises(LeakageError, match=r"trusted=\['inner__model'\]"):
        FoldSafePipeline([("inner", inner)]).fit(X, y, **params)
    FoldSafePipeline([("inner", inner)], trusted="inner__model").fit(X, y, **params)


def test_raw_validation_set_is_refused_for_a_final_search():
    search = NestedSearchCV(KeepsPairs(), {}, cv=2)
    pipe = FoldSafePipeline([("scale", StandardScaler()), ("search", search)])
    pairs = [(X_VAL, Y_VAL)]
    for kind in (FoldSafePipeline, Pipeline):
        with pytest.raises(LeakageError, match=r"do not transform it.*\['search'\]"):
            kind(pipe.steps).fit(X, y, search__eval_set=pairs)
    pipe.set_params(trusted="search").fit(X, y, search__eval_set=pairs)
    assert_array_equal(pipe[-1].best_estimator_.eval_set_[0][0], X_VAL)


def test_user_may_say_that_a_validation_set_is_transformed():
    steps = [("scale", StandardScaler()), ("model", KeepsPairs())]
    pairs = [(SCALER.transform(X_VAL), Y_VAL)]
    for search in (
        NestedSearchCV(FoldSafePipeline(steps, trusted="model"), {}, cv=2),
        NestedSearchCV(Pipeline(steps), {}, cv=2, on_leak="ignore"),
    ):
        model = search.fit(X, y, model__eval_set=pairs).best_estimator_[-1]
        assert_array_equal(model.eval_set_[0][0], pairs[0][0])


def test_validation_set_of_documents():
    texts = [f"word{row} term{row % 3}" for row in range(70)]
    pipe = FoldSafePipeline([("count", CountVectorizer()), ("model", KeepsPairs())])
    with pytest.raises(LeakageError, match="do not transform it"):
        pipe.fit(texts[:60], y, model__eval_set=[(texts[60:], Y_VAL)])
    pairs = [(CountVectorizer().fit(texts[:60]).transform(texts[60:]), Y_VAL)]
    model = pipe.fit(texts[:60], y, model__eval_set=pairs)[-1]
    assert model.eval_set_[0][0] is pairs[0][0]


def test_validation_set_is_never_transformed_unasked():
    class FirstColumns(BaseEstimator):
        def fit(self, X, y):
            return self

        def transform(self, X):
            return X[:, :2]

    # Rows of another width have been transformed by the caller.
    pairs = [(X_VAL[:, :2], Y_VAL)]
    pipe = FoldSafePipeline([("cut", FirstColumns()), ("model", KeepsPairs())])
    assert pipe.fit(X, y, model__eval_set=pairs)[-1].eval_set_[0][0] is pairs[0][0]


def test_transform_input_takes_pairs(routing_on):
    model = KeepsPairs().set_fit_request(eval_set=True)
    pipe = make_fold_safe_pipeline(
        StandardScaler(copy=False), model, transform_input=["eval_set"]
    )
    pair, expected = (X_VAL.copy(), Y_VAL), SCALER.transform(X_VAL)
    search = NestedSearchCV(pipe, {}, cv=2).fit(X, y, eval_set=[pair, pair])
    found = [*search.best_estimator_[-1].eval_set_]
    found.append(pipe.fit(X, y, eval_set=pair)[-1].eval_set_)
    assert len(found) == 3
    for rows, target in found:
        assert_array_equal(rows, expected)
        assert_array_equal(target, Y_VAL)
