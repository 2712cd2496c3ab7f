"""What a search, or a pipeline, says of its arguments before the first fit."""

import numpy as np
import pytest
from helpers import classification, counting, regression
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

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
        (FoldSafePipeline(STEPS, on_leak="warn"), {"scale": [FROZEN]}),
    ],
)
def test_fitted_state_warns_once(estimator, grid):
    with pytest.warns(LeakageWarning, match="fitted state") as caught:
        search = NestedSearchCV(estimator, grid, cv=2).fit(X, y)
    assert len(caught) == 1 and "fitted state" in " ".join(str(search.report()).split())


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


def test_model_to_continue_warns():
    class Continues(Ridge):
        def fit(self, X, y, init_model=None):
            return super().fit(X, y)

    with pytest.warns(LeakageWarning, match="the fit parameter init_model"):
        NestedSearchCV(Continues(), {}, cv=2).fit(X, y, init_model=MODEL)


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


PARTLY = np.where(np.arange(60) % 3, y, -1)


@pytest.mark.parametrize(
    "model", [LabelSpreading(), make_pipeline(SelfTrainingClassifier(GaussianNB()))]
)
def test_unlabelled_rows_warn_if_they_are_scored(model):
    def labelled_accuracy(y_true, y_pred):
        return np.mean((y_true == y_pred)[y_true != -1])

    search = NestedSearchCV(model, {}, cv=KFold(2))
    with pytest.warns(UserWarning, match="20 of 60 rows are unlabelled"):
        search.fit(X / 9, PARTLY)
    clone(search).set_params(scoring=make_scorer(labelled_accuracy)).fit(X / 9, PARTLY)
    splits = [(a, b[PARTLY[b] != -1]) for a, b in KFold(3).split(X)]
    search.set_params(cv=splits).fit(X / 9, PARTLY)


def test_minus_one_as_a_class_is_silent():
    assert NestedSearchCV(GaussianNB(), {}, cv=2).fit(X, 2 * y - 1).nested_score_ > 0.5


class KeepsPairs(Ridge):
    def fit(self, X, y, eval_set=None):
        self.eval_set_ = eval_set
        return super().fit(X, y)


X_VAL, Y_VAL = regression(10, seed=1)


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
def test_raw_validation_set_warns_once(wrap, routing):
    model = KeepsPairs().set_fit_request(eval_set=True) if routing else KeepsPairs()
    params = {"eval_set" if routing else "model__eval_set": [(X_VAL, Y_VAL)]}
    with pytest.warns(UserWarning, match="do not transform it.*validation=") as caught:
        wrap([("scale", StandardScaler()), ("model", model)]).fit(X, y, **params)
    assert len(caught) == 1
    wrap([("scale", "passthrough"), ("model", model)]).fit(X, y, **params)


def test_validation_set_is_never_transformed_unasked():
    class FirstColumns(BaseEstimator):
        def fit(self, X, y):
            return self

        def transform(self, X):
            return X[:, :2]

    # Rows of another width have been transformed by the caller.
    pairs = [(X_VAL[:, :2], Y_VAL)]
    pipe = FoldSafePipeline([("cut", FirstColumns()), ("model", KeepsPairs())])
    assert pipe.fit(X, y, model__eval_set=pairs)[-1].eval_set_ is pairs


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
