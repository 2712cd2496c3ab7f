"""NestedSearchCV against a plain loop over scikit-learn's searches."""

from collections import Counter

import numpy as np
import pytest
from helpers import (
    Recorder,
    assert_matches_loop,
    assert_same_results,
    check_grid,
    classification,
    counting,
    numbered,
    quiet,
    regression,
    shuffled,
    without_side_fits,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import model_selection as ms
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.neighbors import (
    KernelDensity,
    KNeighborsClassifier,
    KNeighborsRegressor,
    NearestCentroid,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from sknested import FoldSafePipeline, NestedSearchCV

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

STEPS = [
    (StandardScaler(with_mean=False), {"with_std": [True, False]}),
    (MaxAbsScaler(), {}),
    (SelectKBest(f_regression), {"k": [3, 4]}),
    (PCA(3, random_state=0), {"whiten": [False, True]}),
    (make_pipeline(MaxAbsScaler(), Normalizer()), {"normalizer__norm": ["l1", "l2"]}),
    ("passthrough", {"": ["passthrough", Normalizer()]}),
]
CLASSIFIERS = [
    (LogisticRegression(), {"C": [0.1, 10]}),
    (SVC(), {"C": [0.5, 5], "kernel": ["rbf", "linear"]}),
    (KNeighborsClassifier(), {"n_neighbors": [1, 4]}),
    (DecisionTreeClassifier(), {"": [DecisionTreeClassifier(random_state=0), SVC()]}),
]
REGRESSORS = [
    (Ridge(), {"alpha": [0.1, 1, 10]}),
    (Lasso(), {"alpha": [0.1, 10]}),
    (
        KNeighborsRegressor(),
        {"n_neighbors": [2, 3], "weights": ["uniform", "distance"]},
    ),
]
CONTAINERS = [
    np.asarray,
    np.ndarray.tolist,
    sparse.csr_matrix,
    lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("c"),
    pl.DataFrame,
]


def custom_scorer(model, X, y):
    return -float(np.abs(model.predict(X) - y).mean())


@pytest.mark.parametrize("share_work", [True, False])
@pytest.mark.parametrize("n_jobs", [1, 2])
@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_equals_plain_loop(n_jobs, share_work, data):
    def pick(*options):
        return data.draw(st.sampled_from(options))

    classify, seed = pick(True, False), data.draw(st.integers(0, 1000))
    X, y = (classification if classify else regression)(72, seed=seed)
    chosen = data.draw(
        st.lists(st.sampled_from(range(len(STEPS))), max_size=2, unique=True)
    )
    parts = [STEPS[i] for i in sorted(chosen)] + [
        pick(*(CLASSIFIERS if classify else REGRESSORS))
    ]
    model = pick(Pipeline, FoldSafePipeline)(
        [(f"s{i}", p[0]) for i, p in enumerate(parts)]
    )
    grid = {
        f"s{i}__{n}".rstrip("_"): v
        for i, p in enumerate(parts)
        for n, v in p[1].items()
    }
    splitters = [
        shuffled(2, seed),
        ms.ShuffleSplit(2, test_size=0.3, random_state=seed),
        ms.KFold(3),
    ]
    named = ["roc_auc", "f1"] if classify else ["neg_mean_squared_error", "r2"]
    scoring = pick(None, custom_scorer, named, *named)
    with quiet():
        check_grid(
            model,
            grid,
            pick(*CONTAINERS)(X),
            y,
            cv=pick(*splitters),
            outer_cv=pick(*splitters),
            scoring=scoring,
            refit=named[1] if scoring is named else True,
            return_train_score=pick(False, True),
            n_jobs=n_jobs,
            share_work=share_work,
        )


class OwnGridSearch(ms.GridSearchCV):
    pass


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize(
    "kind, space, options",
    [
        (
            ms.GridSearchCV,
            {"C": [0.1, 1]},
            {"scoring": ["accuracy", "f1"], "refit": "f1"},
        ),
        (
            ms.RandomizedSearchCV,
            {"C": stats.loguniform(0.01, 10)},
            {"n_iter": 4, "random_state": 0},
        ),
        (
            ms.RandomizedSearchCV,
            {"C": stats.uniform()},
            {"n_iter": 3, "random_state": np.random.RandomState(1)},
        ),
        (
            ms.HalvingGridSearchCV,
            {"C": [0.01, 0.1, 1, 10]},
            {"factor": 2, "random_state": 0},
        ),
        (
            ms.HalvingRandomSearchCV,
            {"C": stats.uniform()},
            {
                "min_resources": 24,
                "factor": 2,
                "random_state": np.random.RandomState(0),
            },
        ),
        (
            ms.HalvingGridSearchCV,
            {"C": [0.1, 1, 10]},
            {"resource": "max_iter", "max_resources": 900, "factor": 2},
        ),
        (OwnGridSearch, {"C": [0.1, 1]}, {"scoring": "roc_auc"}),
    ],
)
def test_ready_search(kind, space, options, n_jobs):
    X, y = classification(150)
    search, outer = kind(SVC(), space, cv=2, **options), shuffled(3)
    nested = NestedSearchCV(search, outer_cv=outer, n_jobs=n_jobs).fit(X, y)
    assert_matches_loop(nested, search, X, y, outer)
    assert type(nested.search_) is kind
    assert not hasattr(search, "cv_results_")
    theirs = {name for name in vars(search.fit(X, y)) if not name.startswith("_")}
    assert {name for name in vars(nested.search_) if not name.startswith("_")} == theirs
    assert nested.best_index_ == search.best_index_
    if hasattr(search, "all_cv_results_"):
        assert_same_results(nested.search_.all_cv_results_, search.all_cv_results_)


@pytest.mark.parametrize(
    "model, grid",
    [
        (KMeans(n_init=1, random_state=0), {"n_clusters": [2, 3]}),
        (KernelDensity(), {"bandwidth": [0.5, 2]}),
        (make_pipeline(StandardScaler(), PCA()), {"pca__n_components": [1, 2, 3]}),
    ],
)
def test_unsupervised(model, grid):
    check_grid(model, grid, regression()[0], None)


def test_falls_back_if_private_hooks_change(monkeypatch):
    original = ms.GridSearchCV._format_results

    def renamed(self, params, n, out, more=None):
        return original(self, params, n, out, more)

    monkeypatch.setattr(ms.GridSearchCV, "_format_results", renamed)
    unsupported = "does not support scikit-learn .* yet. Upgrade sknested"
    with pytest.warns(RuntimeWarning, match=f"No work is shared.*{unsupported}"):
        check_grid(Ridge(), {"alpha": [1, 2]}, *regression())
    with pytest.raises(ValueError, match=f"families needs.*{unsupported}"):
        NestedSearchCV(Ridge(), {"alpha": [1]}, families="alpha").fit(*regression())


@pytest.mark.parametrize("pipeline", [Pipeline, FoldSafePipeline])
def test_each_prefix_is_fitted_once_per_training_set(pipeline):
    X, y = regression()
    head = Pipeline([("a", Recorder("a")), ("b", Recorder())])
    model = pipeline([("head", head), ("model", Lasso(precompute=True))])
    grid = {"head__b__tag": ["b1", "b2"], "model__alpha": [0.1, 1, 10]}
    search = NestedSearchCV(model, grid, cv=shuffled(2), outer_cv=shuffled(3, 1))
    with counting(ms.GridSearchCV, Lasso) as counts, without_side_fits():
        search.fit(numbered(X), y)
    assert set(Counter(Recorder.fits).values()) == {1}
    inner = [tag for tag, rows in Recorder.fits if len(rows) <= 30]
    assert Counter(inner) == {"a": 8, "b1": 8, "b2": 8}
    assert counts == {Lasso: 8 * 6 + 4}


def test_without_sharing_every_fit_is_done():
    X, y = regression()
    model = make_pipeline(Recorder(), Ridge())
    search = NestedSearchCV(model, {"ridge__alpha": [1, 2]}, cv=3, share_work=False)
    with without_side_fits():
        search.fit(numbered(X), y)
    assert len(Recorder.fits) == 4 * 3 * 2 + 4


def test_equal_training_sets_are_fitted_once():
    X, y = classification()
    groups, cv = np.arange(60) % 5, ms.LeaveOneGroupOut()
    model, grid = NearestCentroid(), {"shrink_threshold": [0.1, 1]}
    with counting(NearestCentroid) as counts:
        NestedSearchCV(model, grid, cv=cv).fit(X, y, groups=groups)
    assert counts[NearestCentroid] == (10 + 5) * 2 + 6
    check_grid(
        model,
        grid,
        X,
        y,
        cv=cv,
        outer_cv=cv,
        params={"groups": groups},
        return_train_score=True,
    )


@pytest.mark.parametrize("share_work", [True, False])
@pytest.mark.parametrize(
    "kind", [ms.GridSearchCV, ms.HalvingGridSearchCV, OwnGridSearch]
)
def test_no_fit_sees_its_outer_test_rows(kind, share_work):
    X, y = regression()
    search = kind(
        make_pipeline(Recorder(), Ridge()), {"ridge__alpha": [1, 2]}, cv=shuffled(3)
    )
    rows = numbered(X)
    for train, test in shuffled(3, 5).split(X):
        Recorder.fits.clear()
        nested = NestedSearchCV(search, outer_cv=[(train, test)], share_work=share_work)
        with without_side_fits():
            nested.fit(rows, y)
        touching = [seen for _, seen in Recorder.fits if set(seen) & set(test)]
        # The search on all rows makes exactly as many fits as the fold's, and
        # only those may hold the fold's test rows.
        assert 2 * len(touching) == len(Recorder.fits) > 0


def test_outer_test_rows_do_not_move_the_folds_winner():
    X, y = regression()
    search = NestedSearchCV(
        make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [0.1, 30]}, cv=3
    )
    before = search.fit(X, y).inner_results_[0]["mean_test_score"]
    X[:20], y[:20] = 100 * X[:20], -y[:20]
    np.testing.assert_array_equal(
        search.fit(X, y).inner_results_[0]["mean_test_score"], before
    )


def test_custom_scorer_gets_a_whole_pipeline_and_raw_rows():
    X, y = regression()

    def scorer(model, rows, targets):
        assert type(model) is Pipeline and model[-1].alpha in (1, 2)
        assert model["head"]["standardscaler"].mean_.shape == (6,)
        assert np.isin(rows, X).all()
        return model.score(rows, targets)

    model = Pipeline(
        [
            ("head", make_pipeline(StandardScaler(), "passthrough", Normalizer())),
            ("ridge", Ridge()),
        ]
    )
    check_grid(
        model, {"ridge__alpha": [1, 2]}, X, y, scoring=scorer, error_score="raise"
    )
