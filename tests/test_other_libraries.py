"""Other libraries' estimators, used as their users would. Each skips if absent."""

import warnings

import numpy as np
import pytest
from helpers import assert_same_search, check_grid, classification, counting, shuffled
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknested import (
    LeakageError,
    LeakageWarning,
    NestedSearchCV,
    make_fold_safe_pipeline,
)

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

X, y = classification(90)
COLUMNS = {f"c{place}": column for place, column in enumerate(X.T)}
FOLDS = {"cv": shuffled(2), "outer_cv": shuffled(2, 1)}


@pytest.fixture(autouse=True)
def only_our_warnings_are_errors():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", LeakageWarning)
        yield


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def frame(request):
    return request.param


@pytest.mark.parametrize(
    "module, name, options",
    [
        ("xgboost", "XGBClassifier", {}),
        ("lightgbm", "LGBMClassifier", {"verbose": -1, "min_child_samples": 3}),
    ],
)
def test_boosting_libraries(module, name, options, frame, tmp_path):
    model = getattr(pytest.importorskip(module), name)(
        n_estimators=4, n_jobs=1, **options
    )
    data, grid = frame(COLUMNS), {"max_depth": [1, 3]}
    check_grid(
        model,
        grid,
        data,
        y,
        scoring="roc_auc",
        params={"sample_weight": y + 1.0},
        **FOLDS,
    )
    pipe = make_fold_safe_pipeline(
        StandardScaler(), NestedSearchCV(model, grid, cv=2, checkpoint=tmp_path)
    )
    assert "95% interval" in str(pipe.fit(data, y)[-1].report())
    with counting(type(model)) as counts:
        assert len(pipe.fit(data, y).predict(data)) == 90
    assert counts[type(model)] == 3
    with pytest.raises(LeakageError, match="eval_set holds rows of X"):
        NestedSearchCV(model, grid).fit(data, y, eval_set=[(data[:20], y[:20])])


def test_imbalanced_learn(frame):
    imblearn = pytest.importorskip("imblearn", exc_type=ImportError)
    labels = (np.arange(90) % 4 == 0).astype(int)
    samplers = [
        imblearn.over_sampling.SMOTE(k_neighbors=2, random_state=0),
        imblearn.under_sampling.RandomUnderSampler(random_state=0),
        "passthrough",
    ]
    steps, grid = (
        [StandardScaler(), samplers[0], LogisticRegression()],
        {"smote": samplers},
    )
    searches = [
        check_grid(make(*steps), grid, frame(COLUMNS), labels, scoring="f1", **FOLDS)
        for make in (make_fold_safe_pipeline, imblearn.pipeline.make_pipeline)
    ]
    assert_same_search(*searches)


def test_skrub(frame):
    skrub = pytest.importorskip("skrub")
    table = frame(
        COLUMNS
        | {
            "kind": [None if row == 5 else "uvw"[row % 3] for row in range(90)],
            "title": [f"title {row} of {row % 7}" for row in range(90)],
            "day": [f"2020-01-{1 + row % 28:02}" for row in range(90)],
        }
    )
    vectorizer = skrub.TableVectorizer(
        high_cardinality=skrub.StringEncoder(3, random_state=0),
        cardinality_threshold=10,
    )
    steps = vectorizer, StandardScaler(), SelectKBest(k=3), LogisticRegression()
    folds = {"cv": ShuffleSplit(1, test_size=0.3, random_state=0), "outer_cv": 2}
    ours, theirs = (
        NestedSearchCV(
            make(*steps), {"selectkbest__k": [2, 3]}, **folds, error_score="raise"
        ).fit(table, y)
        for make in (make_fold_safe_pipeline, make_pipeline)
    )
    assert_same_search(ours, theirs)
    found = ours.report().feature_stability()
    assert (
        list(found.feature) == list(table.columns) and 2 <= found.frequency.sum() <= 3
    )


def test_optuna(frame, tmp_path):
    optuna = pytest.importorskip("optuna")
    integration = pytest.importorskip("optuna_integration")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {"C": optuna.distributions.FloatDistribution(0.01, 10, log=True)}
    inner = integration.OptunaSearchCV(
        LogisticRegression(), space, cv=2, n_trials=3, scoring="roc_auc", random_state=0
    )
    data, outer = frame(COLUMNS), shuffled(2)
    search = NestedSearchCV(inner, outer_cv=outer, checkpoint=tmp_path).fit(data, y)
    train, test = next(outer.split(X))
    theirs = clone(inner).fit(X[train], y[train])
    assert search.best_params_per_fold_[0] == theirs.best_params_
    assert search.outer_results_["test_score"][0] == theirs.score(X[test], y[test])
    assert search.predict_proba(data).shape == (90, 2) and "95% interval" in str(
        search.report()
    )
    with counting(type(inner)) as counts:
        search.fit(data, y)
    assert counts[type(inner)] == 1
    for final in (inner, NestedSearchCV(inner, outer_cv=2)):
        pipe = make_fold_safe_pipeline(SelectKBest(k=2), final).fit(
            data, y, groups=np.arange(90) // 3
        )
        assert list(pipe[-1].best_params_) == ["C"] and pipe.score(data, y) > 0.5
