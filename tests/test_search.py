"""The attributes and methods of NestedSearchCV, and its place among other tools."""

import inspect
import pickle

import numpy as np
import pytest
from helpers import classification, counting, regression, shuffled
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import RocCurveDisplay, make_scorer, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, TargetEncoder
from sklearn.svm import SVC
from sklearn.utils import estimator_html_repr

from sknested import NestedSearchCV

pd = pytest.importorskip("pandas")

X, y = classification(90)
FRAME = pd.DataFrame(X).add_prefix("c")
MODEL, GRID = LogisticRegression(), {"C": [0.01, 1]}
METHODS = (
    "predict predict_proba predict_log_proba decision_function "
    "score_samples transform inverse_transform"
)


def last_candidate(results):
    return len(results["params"]) - 1


def two_metrics(model, X, y):
    return {"a": model.score(X, y), "b": -model.score(X, y)}


def test_arguments_start_with_those_of_grid_search():
    theirs = list(inspect.signature(ms.GridSearchCV).parameters.values())
    ours = list(inspect.signature(NestedSearchCV).parameters.values())
    assert [p.name for p in ours[: len(theirs)]] == [p.name for p in theirs]
    assert [repr(p.default) for p in ours[2 : len(theirs)]] == [
        repr(p.default) for p in theirs[2:]
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refit": False},
        {"refit": last_candidate},
        {"scoring": ["accuracy", "f1"], "refit": "f1"},
        {"scoring": ["accuracy", "f1"], "refit": False},
        {"scoring": {"acc": "accuracy", "auc": "roc_auc"}, "refit": last_candidate},
        {"scoring": two_metrics, "refit": "b"},
    ],
)
def test_same_surface_as_grid_search(options):
    theirs = ms.GridSearchCV(MODEL, GRID, **options).fit(FRAME, y)
    ours = NestedSearchCV(MODEL, GRID, **options).fit(FRAME, y)
    plain = (
        "best_index_ best_params_ best_score_ classes_ feature_names_in_ "
        "multimetric_ n_features_in_ n_splits_"
    )
    for (
        name
    ) in f"{plain} {METHODS} best_estimator_ cv_results_ refit_time_ scorer_".split():
        assert hasattr(ours, name) == hasattr(theirs, name), name
    for name in filter(lambda name: hasattr(theirs, name), plain.split()):
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in filter(lambda name: hasattr(theirs, name), METHODS.split()):
        assert_array_equal(getattr(ours, name)(FRAME), getattr(theirs, name)(FRAME))
    assert repr(ours.scorer_) == repr(theirs.scorer_)
    if isinstance(options.get("refit", ""), str):
        assert ours.score(FRAME, y) == theirs.score(FRAME, y)


def test_outer_results_are_those_of_cross_validate():
    options = {"scoring": ["accuracy", "roc_auc"], "return_train_score": True}
    flags = {"return_estimator": True, "return_indices": True}
    search = ms.GridSearchCV(MODEL, GRID, cv=3, refit="roc_auc", **options)
    theirs = ms.cross_validate(search, X, y, cv=3, **options, **flags)
    nested = NestedSearchCV(MODEL, GRID, cv=3, refit="roc_auc", **options, **flags).fit(
        X, y
    )
    ours = nested.outer_results_
    assert list(ours) == [
        *theirs,
        "params",
        "param_C",
        "inner_score",
        "n_train",
        "n_test",
    ]
    for key in ("test_accuracy", "train_accuracy", "test_roc_auc", "train_roc_auc"):
        assert_array_equal(ours[key], theirs[key])
    assert_array_equal(ours["indices"]["test"], theirs["indices"]["test"])
    assert_array_equal(
        ours["inner_score"], [s.best_score_ for s in theirs["estimator"]]
    )
    for mine, other in zip(ours["estimator"], theirs["estimator"]):
        assert type(mine) is ms.GridSearchCV
        assert_array_equal(mine.predict_proba(X), other.predict_proba(X))
    assert nested.nested_score_ == theirs["test_roc_auc"].mean()
    pytest.importorskip("matplotlib")
    assert len(RocCurveDisplay.from_cv_results(ours, X, y).roc_auc) == 3


def test_outer_results_make_a_frame():
    grid = [{"kernel": ["linear"]}, {"gamma": [0.5], "class_weight": [{0: 2}]}]
    table = pd.DataFrame(
        NestedSearchCV(SVC(), grid, outer_cv=6).fit(X, y).outer_results_
    )
    assert table.shape[0] == 6
    assert (table["param_kernel"].isna() == table["param_gamma"].notna()).all()
    assert (table["n_train"] + table["n_test"] == 90).all()


@pytest.mark.parametrize("refit", [True, False])
def test_first_metric_picks_without_a_rule(refit):
    search = NestedSearchCV(
        MODEL, GRID, scoring=two_metrics, refit=refit, return_estimator=True
    ).fit(X, y)
    assert (
        search.best_params_per_fold_
        == NestedSearchCV(MODEL, GRID).fit(X, y).best_params_per_fold_
    )
    assert search.nested_score_ == search.outer_results_["test_a"].mean()
    assert search.outer_results_["estimator"][0].score(X, y) > 0.5
    assert hasattr(search, "predict") == refit


@pytest.mark.parametrize(
    "inner, outer, reported",
    [
        ("f1", ["accuracy", "f1"], "test_f1"),
        ("f1", {"A": "accuracy", "F": "f1"}, "test_F"),
        (None, ["f1", "accuracy"], "test_accuracy"),
        ("roc_auc", ["f1", "accuracy"], "test_f1"),
        ("roc_auc", "f1", "test_score"),
    ],
)
def test_nested_score_is_in_the_picking_metric(inner, outer, reported):
    search = NestedSearchCV(
        ms.GridSearchCV(MODEL, GRID, scoring=inner), scoring=outer
    ).fit(X, y)
    assert search.nested_score_ == search.outer_results_[reported].mean()
    assert search.best_score_ == search.estimator.fit(X, y).best_score_


class OwnSearch(ms.GridSearchCV):
    pass


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
@pytest.mark.parametrize("scoring", [None, ["accuracy", "f1"]])
def test_ready_search_without_refit_still_scores_winners(kind, scoring):
    search = NestedSearchCV(kind(MODEL, GRID, scoring=scoring, refit=False)).fit(X, y)
    assert search.nested_score_ == NestedSearchCV(MODEL, GRID).fit(X, y).nested_score_
    assert not hasattr(search, "predict") and not hasattr(search, "best_estimator_")


@pytest.mark.parametrize("kind", [ms.GridSearchCV, OwnSearch])
def test_refit_false_keeps_the_searchs_rule(kind):
    inner = kind(MODEL, GRID, scoring=two_metrics, refit="b")
    search = NestedSearchCV(inner, refit=False).fit(X, y)
    assert search.best_params_ == inner.fit(X, y).best_params_
    assert not hasattr(search, "best_estimator_")
    with pytest.raises(AttributeError, match="refit=False"):
        search.score(X, y)


class Tuner(BaseEstimator):
    """A search with nothing of scikit-learn's but the convention."""

    def __init__(self, folds=2):
        self.folds = folds

    def fit(self, X, y):
        scores = {
            C: ms.cross_val_score(SVC(C=C), X, y, cv=self.folds).mean()
            for C in (0.01, 1)
        }
        self.best_params_ = {"C": max(scores, key=scores.get)}
        self.model_ = SVC(**self.best_params_).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)

    def score(self, X, y):
        return self.model_.score(X, y)


def test_a_users_own_search():
    ours = NestedSearchCV(Tuner(), outer_cv=shuffled()).fit(X, y)
    theirs = NestedSearchCV(SVC(), {"C": [0.01, 1]}, cv=2, outer_cv=shuffled()).fit(
        X, y
    )
    assert ours.best_params_per_fold_ == theirs.best_params_per_fold_
    assert ours.nested_score_ == theirs.nested_score_
    assert isinstance(ours.search_, Tuner) and ours.score(X, y) == theirs.score(X, y)
    assert np.isnan(ours.outer_results_["inner_score"]).all()


def test_plain_estimator_is_cross_validated_as_it_is():
    with counting(LogisticRegression) as counts:
        search = NestedSearchCV(MODEL, cv=3, scoring="f1", return_train_score=True).fit(
            X, y
        )
    assert counts[LogisticRegression] == 4
    theirs = ms.cross_validate(MODEL, X, y, cv=3, scoring="f1", return_train_score=True)
    assert_array_equal(search.outer_results_["test_score"], theirs["test_score"])
    assert search.cv_results_["mean_train_score"] == theirs["train_score"].mean()
    assert search.best_params_per_fold_ == [{}] * 3 and search.best_params_ == {}
    assert_array_equal(search.predict(X), clone(MODEL).fit(X, y).predict(X))
    assert not hasattr(NestedSearchCV(MODEL, refit=False).fit(X, y), "best_estimator_")


@pytest.mark.parametrize("extra", [{"param_grid": GRID}, {"cv": 3}, {"refit": "f1"}])
@pytest.mark.parametrize(
    "search", [ms.GridSearchCV(MODEL, GRID), OwnSearch(MODEL, GRID)]
)
def test_second_search_is_refused(search, extra):
    with pytest.raises(ValueError, match=f"{next(iter(extra))} cannot be set when"):
        NestedSearchCV(search, **extra).fit(X, y)


@pytest.mark.parametrize(
    "use",
    [
        lambda s: ms.cross_validate(s, X, y, cv=2, scoring="roc_auc")["test_score"],
        lambda s: ms.cross_val_predict(s, X, y, cv=2, method="predict_proba"),
        lambda s: CalibratedClassifierCV(s, cv=2).fit(X, y).predict_proba(X),
        lambda s: StackingClassifier([("s", s)], cv=2).fit(X, y).predict_proba(X),
        lambda s: pickle.loads(pickle.dumps(clone(s).fit(X, y))).predict_proba(X),
        lambda s: make_pipeline("passthrough", s).fit(X, y).predict_proba(X),
    ],
)
def test_composes_as_grid_search_does(use):
    assert_array_equal(
        use(NestedSearchCV(MODEL, GRID, cv=2)), use(ms.GridSearchCV(MODEL, GRID, cv=2))
    )


def test_middle_step_keeps_names_and_containers():
    reduce = NestedSearchCV(PCA(), {"n_components": [2, 3]}, cv=2)
    pipe = clone(make_pipeline(reduce, MODEL).set_output(transform="pandas")).fit(
        FRAME, y
    )
    names = list(pipe[:-1].get_feature_names_out())
    assert list(pipe[-1].feature_names_in_) == names == list(pipe[0].transform(FRAME))
    assert len(names) == pipe[0].best_params_["n_components"]
    assert not hasattr(reduce.estimator, "_sklearn_output_config")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_fit_transform_cross_fits_a_target_encoder():
    levels, encoder = (np.arange(90) % 30)[:, None], TargetEncoder(random_state=0)
    search = NestedSearchCV(encoder, {"smooth": [1.0]}, scoring=lambda *_: 0.0, cv=2)
    assert_allclose(
        search.fit_transform(levels, y),
        clone(encoder).set_params(smooth=1.0).fit_transform(levels, y),
    )


def test_notebook_repr_and_unfitted_use():
    search = NestedSearchCV(MODEL, GRID)
    assert "estimator: LogisticRegression" in estimator_html_repr(search)
    with pytest.raises(NotFittedError):
        search.report()
    assert "best_estimator_: LogisticRegression" in estimator_html_repr(
        search.fit(X, y)
    )


def test_refitting_leaves_nothing_stale():
    search = NestedSearchCV(MODEL, GRID).fit(FRAME, y)
    search.set_params(refit=False).fit(X, y)
    assert not hasattr(search, "feature_names_in_") and not hasattr(
        search, "best_estimator_"
    )


def test_arguments_are_not_altered():
    state = np.random.RandomState(0)
    models = [Ridge(1), Ridge(2)]
    cv = ms.KFold(3, shuffle=True, random_state=state)
    search = NestedSearchCV(make_pipeline(Ridge()), {"ridge": models}, cv=cv)
    before = pickle.dumps(search.get_params())
    search.fit(*regression())
    assert pickle.dumps(search.get_params()) == before
    assert search.cv_results_["params"][0]["ridge"] is models[0]


def test_routed_and_aliased_metadata(routing_on):
    X, y = regression()
    fit_weight, score_weight = np.arange(60) % 3 + 1.0, np.arange(60) % 5 + 1.0
    model = make_pipeline(
        Normalizer(), Ridge().set_fit_request(sample_weight="fit_weight")
    )
    scorer = make_scorer(mean_squared_error, greater_is_better=False).set_score_request(
        sample_weight="score_weight"
    )
    cv = ms.GroupKFold(3).set_split_request(groups="site")
    params = {
        "fit_weight": fit_weight,
        "score_weight": score_weight,
        "site": np.arange(60) % 6,
    }
    inner = ms.GridSearchCV(model, {"ridge__alpha": [0.1, 1]}, scoring=scorer, cv=cv)
    theirs = ms.cross_validate(inner, X, y, cv=cv, scoring=scorer, params=params)
    for search in (inner, OwnSearch(**inner.get_params(deep=False))):
        ours = NestedSearchCV(search).fit(X, y, **params)
        assert_allclose(
            ours.outer_results_["test_score"], theirs["test_score"], rtol=1e-12
        )
    with pytest.raises(TypeError, match="unexpected argument"):
        NestedSearchCV(inner).fit(X, y, typo=fit_weight)


def test_scorer_must_return_a_number():
    with pytest.raises(ValueError, match="scoring must return a number"):
        NestedSearchCV(MODEL, GRID, scoring=lambda *_: [1, 2]).fit(X, y)
