"""Each path gives what plain fits give, and really saves fits."""

import numpy as np
import pytest
from helpers import (
    assert_same_search,
    check_grid,
    classification,
    counting,
    every_round,
    quiet,
    regression,
    shuffled,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import config_context, ensemble
from sklearn.base import clone, is_classifier
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectKBest, SelectPercentile, f_classif
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
)
from sklearn.naive_bayes import BernoulliNB, ComplementNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.utils.validation import has_fit_parameter

from sknested import FoldSafePipeline, NestedSearchCV
from sknested._shared_fits.registry import SHARED_FITS

pd = pytest.importorskip("pandas")

ALPHAS = [1e-3, 0.1, 1, 30]
TREES = {"n_estimators": [1, 3, 4]}
NEIGHBOURS = {"n_neighbors": [1, 2, 5, 12], "weights": ["uniform", "distance"]}
# For each type: a grid along its path, values that trap it, and other settings.
RIDGE = (
    {"alpha": ALPHAS},
    {"alpha": [0, -1, 1e-14, 1e-13, 1e12, 1, np.array([2.0])]},
    {"fit_intercept": [False], "solver": ["svd", "lsqr"], "copy_X": [False]},
)
KNN = (
    NEIGHBOURS,
    {"n_neighbors": [0, 18, 500, None], "weights": [None, np.ones_like]},
    {
        "algorithm": ["brute", "kd_tree", "ball_tree"],
        "p": [1, 3],
        "metric": ["cosine", "chebyshev", "hamming"],
    },
)
SVM = (
    {"C": [0.01, 1, 20], "gamma": ["scale", 0.05]},
    {"C": [-1, 1e-9], "gamma": ["auto", 0, 50]},
    {
        "kernel": ["linear", "poly", "sigmoid"],
        "shrinking": [False],
        "max_iter": [5],
        "tol": [0.1],
    },
)
FOREST = (
    TREES,
    {"n_estimators": [0, 3]},
    {"bootstrap": [False], "oob_score": [True], "max_samples": [0.5]},
)
BOOSTING = (
    TREES,
    {"n_estimators": [0, 9]},
    {"subsample": [0.6], "n_iter_no_change": [1]},
)
HISTOGRAM = (
    {"max_iter": [1, 2, 4], "min_samples_leaf": [3]},
    {"max_iter": [0, 9]},
    {"early_stopping": [True], "n_iter_no_change": [1], "max_features": [0.5]},
)
BAYES = (
    {"alpha": ALPHAS},
    {"alpha": [0, -1]},
    {"fit_prior": [False], "force_alpha": [False]},
)
CASES = {
    Ridge: RIDGE,
    RidgeClassifier: (*RIDGE[:2], RIDGE[2] | {"class_weight": ["balanced"]}),
    KernelRidge: (
        *RIDGE[:2],
        {"kernel": ["rbf", "poly", "sigmoid", lambda a, b: a @ b]},
    ),
    KNeighborsClassifier: KNN,
    KNeighborsRegressor: KNN,
    SVC: (
        *SVM[:2],
        SVM[2]
        | {
            "class_weight": ["balanced", {0: 0}],
            "probability": [True],
            "break_ties": [True],
            "decision_function_shape": ["ovo"],
        },
    ),
    SVR: (SVM[0] | {"epsilon": [0, 0.5]}, *SVM[1:]),
    ensemble.RandomForestClassifier: FOREST,
    ensemble.RandomForestRegressor: FOREST,
    ensemble.ExtraTreesClassifier: FOREST,
    ensemble.ExtraTreesRegressor: FOREST,
    ensemble.GradientBoostingClassifier: BOOSTING,
    ensemble.GradientBoostingRegressor: BOOSTING,
    ensemble.HistGradientBoostingClassifier: HISTOGRAM,
    ensemble.HistGradientBoostingRegressor: HISTOGRAM,
    MultinomialNB: BAYES,
    ComplementNB: BAYES,
    BernoulliNB: BAYES,
    SelectKBest: (
        {"k": [1, 2, 4]},
        {"k": ["all", 0, 900, -1]},
        {"score_func": [lambda X, y: np.ones(X.shape[1])]},
    ),
    SelectPercentile: (
        {"percentile": [20, 50, 90]},
        {"percentile": [0, 100, 101]},
        {"score_func": [f_classif]},
    ),
    PCA: (
        {"n_components": [1, 2, 4]},
        {"n_components": [0, 0.8, None, "mle", 900]},
        {
            "whiten": [True],
            "copy": [False],
            "svd_solver": ["full", "covariance_eigh", "randomized", "arpack"],
        },
    ),
}


def spearman(y, predicted):
    return stats.spearmanr(np.ravel(y), np.ravel(predicted))[0]


def model_scorer(model, X, y):
    return model.score(X, y)


SCORINGS = {
    True: [
        None,
        "roc_auc",
        "neg_log_loss",
        "f1_macro",
        ["accuracy", "average_precision"],
        "top_k_accuracy",
        model_scorer,
    ],
    False: [
        None,
        "neg_mean_squared_error",
        ["r2", "neg_median_absolute_error"],
        make_scorer(spearman),
        model_scorer,
    ],
}
DISTORTIONS = {
    "none": lambda X: X,
    "ties": np.round,
    "integers": lambda X: np.round(X).astype(int),
    "repeated rows": lambda X: X[np.arange(len(X)) // 3],
    "collinear": lambda X: np.column_stack([X, X[:, 0], X[:, 1] + 1e-9 * X[:, 2]]),
    "constant": lambda X: np.column_stack([X, np.ones(len(X)), np.zeros(len(X))]),
    "offset": lambda X: X + 1e4,
    "uneven scales": lambda X: X * np.geomspace(1e-3, 10, X.shape[1]),
    "float32": lambda X: X.astype(np.float32),
    "sparse": lambda X: sparse.csr_matrix(X * (np.abs(X) > 0.5)),
    "frame": lambda X: pd.DataFrame(X).add_prefix("c"),
    "fortran": np.asfortranarray,
    "gap": lambda X: np.where(X.max() == X, np.nan, X),
}


def build(kind, grid, **params):
    """Return a model that ends in a predictor, and the grid in its names."""
    model = kind(**params)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    if hasattr(model, "predict"):
        return model, grid
    pipeline = Pipeline([("step", model), ("model", LogisticRegression())])
    return pipeline, {f"step__{name}": values for name, values in grid.items()}


def data_for(model, n=60, p=6, classes=2, seed=0):
    if not is_classifier(model):
        X, y = regression(n, p, seed)
        return X, y / 50
    X, y = classification(n, p, classes, seed)
    return (np.abs(X) if isinstance(model, MultinomialNB | ComplementNB) else X), y


def outcome(search, X, y, **params):
    with quiet():
        try:
            return search.fit(X, y, **params)
        except Exception as error:
            return error


def test_every_path_has_a_case():
    assert {f"sklearn.{kind.__name__}" for kind in CASES} <= set(SHARED_FITS)


@pytest.mark.parametrize("kind", CASES, ids=lambda kind: kind.__name__)
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data())
def test_path_equals_plain_fits(kind, data):
    def pick(options):
        return data.draw(st.sampled_from(list(options)))

    grid, traps, others = CASES[kind]
    grid = {
        name: [
            *values,
            *data.draw(st.lists(st.sampled_from(traps.get(name, values)), max_size=1)),
        ]
        for name, values in grid.items()
    }
    chosen = data.draw(st.sets(st.sampled_from(sorted(others)), max_size=2))
    model, grid = build(
        kind, grid, **{name: pick(others[name]) for name in sorted(chosen)}
    )
    # libsvm takes minutes on a polynomial of large values.
    is_slow = getattr(model, "kernel", "") in ("poly", "linear") and kind in (SVC, SVR)
    distortion = pick(
        name
        for name in DISTORTIONS
        if not (is_slow and name in ("offset", "uneven scales"))
    )
    n, p = pick(
        [(48, 6), (48, 40), (160, 36)]
        if kind in (Ridge, RidgeClassifier)
        else [(48, 6), (48, 20)]
    )
    X, y = data_for(model, n, p, pick([2, 3]), data.draw(st.integers(0, 10**6)))
    target = pick(["plain", "plain", "other type", "two columns"])
    if target == "two columns":
        y = np.column_stack([y, y[::-1]])
    elif target == "other type":
        y = (
            np.array(["a", "b", "c"])[y]
            if is_classifier(model)
            else y.astype(np.float32)
        )
    params = {}
    if has_fit_parameter(model, "sample_weight") and pick([False, True]):
        params["sample_weight"] = np.arange(n) % 4 + pick([0, 0.5])
    search = NestedSearchCV(
        model,
        grid,
        scoring=pick(SCORINGS[is_classifier(model)]),
        return_train_score=pick([False, True]),
        cv=shuffled(2),
        outer_cv=[(np.arange(n - 8), np.arange(n - 8, n))],
        refit=False,
    )
    X = DISTORTIONS[distortion](X)
    plain = outcome(clone(search).set_params(share_work=False), X, y, **params)
    shared = outcome(search, X, y, **params)
    assert type(shared) is type(plain), (shared, plain)
    if not isinstance(plain, Exception):
        assert_same_search(shared, plain)


@pytest.mark.parametrize("container", [np.asarray, DISTORTIONS["frame"]])
@pytest.mark.parametrize("kind", CASES, ids=lambda kind: kind.__name__)
def test_path_saves_fits(kind, container):
    model, grid = build(kind, CASES[kind][0])
    X, y = data_for(model)
    search = NestedSearchCV(model, grid, cv=shuffled(2), outer_cv=shuffled(3, 1))
    with counting(kind, method="fit_transform" if kind is PCA else "fit") as counts:
        search.fit(container(X), y)
    # Eight training sets and four winners. Ties may be settled by a few more.
    n_plain = 8 * len(search.cv_results_["params"]) + 4
    most = (
        n_plain // 4
        if kind in (SVC, SVR)
        else 16 + 4
        if kind in (KNeighborsClassifier, KNeighborsRegressor)
        else 8 + 4
    )
    assert 4 <= counts[kind] <= most < n_plain


@pytest.mark.parametrize("kind", CASES, ids=lambda kind: kind.__name__)
def test_subclass_is_fitted_plainly(kind):
    subclass = type("Subclass", (kind,), {})
    model, grid = build(subclass, CASES[kind][0])
    search = NestedSearchCV(model, grid, cv=2, refit=False)
    with counting(kind, method="fit_transform" if kind is PCA else "fit") as counts:
        search.fit(*data_for(model))
    assert counts[kind] == 6 * len(search.cv_results_["params"]) + 2


@pytest.mark.parametrize("pipeline", [Pipeline, FoldSafePipeline])
@pytest.mark.parametrize(
    "kind", [GridSearchCV, RandomizedSearchCV, HalvingGridSearchCV]
)
def test_paths_combine(pipeline, kind):
    X, y = classification(120, 12)
    model = pipeline(
        [("scale", StandardScaler()), ("select", SelectKBest()), ("svc", SVC())]
    )
    grid = {"select__k": [3, 6], "svc__C": [0.5, 1, 5], "svc__gamma": [0.01, 0.1]}
    seeded = {} if kind is GridSearchCV else {"random_state": 0}
    inner = kind(
        model, grid, cv=2, scoring="roc_auc", return_train_score=True, **seeded
    )
    X = DISTORTIONS["frame"](X)
    with counting(StandardScaler, SelectKBest, SVC) as counts:
        shared = NestedSearchCV(inner, outer_cv=shuffled(3), return_estimator=True)
        shared.fit(X, y)
    assert_same_search(shared, clone(shared).set_params(share_work=False).fit(X, y))
    n_sets = 2 * sum(len(set(r.get("iter", [0]))) for r in every_round(shared))
    assert counts[StandardScaler] == counts[SelectKBest] == n_sets + 4
    assert counts[SVC] <= 4 + n_sets


def test_near_ties_are_settled_by_plain_fits(capsys):
    X, y = regression()
    grid = {"alpha": [1e-15, 2e-15, 3e-15, 10]}
    search = check_grid(Ridge(), grid, X, y, verbose=1)
    assert "Refitting near ties: 24 independent fits" in capsys.readouterr().out
    plain = GridSearchCV(Ridge(), grid, cv=shuffled(2)).fit(X, y).cv_results_
    assert (
        search.cv_results_["mean_test_score"][:3].tolist()
        == plain["mean_test_score"][:3].tolist()
    )


@pytest.mark.parametrize("kind", [SVC, KernelRidge, KNeighborsClassifier])
def test_declines_beyond_working_memory(kind, capsys):
    model, grid = build(kind, CASES[kind][0])
    with config_context(working_memory=0.004):
        check_grid(model, grid, *data_for(model), verbose=1)
    assert "would not fit in working_memory" in capsys.readouterr().out


def test_verbose_tells_planned_fits_and_reasons(capsys):
    X, y = regression()
    NestedSearchCV(Ridge(), {"alpha": ALPHAS}, cv=shuffled(3), verbose=1).fit(
        X.astype(np.float32), y
    )
    printed = capsys.readouterr().out
    assert "Planned 12 model fits in place of 48" in printed
    assert "Ridge: the input is not in double precision" in printed


def test_auto_pca_shares_only_exact_solvers():
    X, y = classification(1040, 60)
    model = make_pipeline(PCA(random_state=0), RidgeClassifier())
    with counting(PCA, method="fit_transform") as counts:
        NestedSearchCV(
            model,
            {"pca__n_components": [3, 50, 55]},
            cv=2,
            outer_cv=[(np.arange(1020), np.arange(1020, 1040))],
        ).fit(X, y)
    assert counts[PCA] == 4 * 2 + 2
    check_grid(model, {"pca__n_components": [3, 50, 55]}, X, y)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_svm_on_many_rows_takes_the_same_steps(kernel):
    X, y = regression(500, 20)
    grid = {"C": [0.3, 3], "gamma": [0.003, 0.03]}
    check_grid(SVR(kernel=kernel), grid, X, y / 200, outer_cv=shuffled(2))


def test_shared_time_is_divided_among_candidates():
    search = NestedSearchCV(Ridge(), {"alpha": ALPHAS}).fit(*regression())
    times = search.cv_results_["mean_fit_time"]
    assert times.min() > 0
    np.testing.assert_allclose(times, times[0])


@pytest.mark.parametrize("seed", [1, 4])
@pytest.mark.parametrize(
    "model, grid, scoring",
    [
        (RidgeClassifier(), {"alpha": [0.1, 1, 10]}, "average_precision"),
        (SVC(), {"C": [0.01, 0.1, 1]}, "average_precision"),
        (SVC(), {"C": [0.01, 0.1, 1]}, "roc_auc"),
        (SVR(), {"C": [0.1, 1]}, make_scorer(spearman)),
    ],
)
def test_equal_rows_tie_in_rank_metrics(model, grid, scoring, seed):
    rng = np.random.default_rng(seed)
    X, rows = rng.normal(size=(40, 21)), rng.integers(40, size=130)
    y = X[:, 0] + rng.normal(size=40)
    y = (y > 0).astype(int) if is_classifier(model) else y
    check_grid(model, grid, X[rows], y[rows], scoring=scoring, cv=shuffled(3))


def test_ridge_where_scikit_learn_rounds_coarsely():
    X, y = regression()
    weights = {"sample_weight": np.linspace(0.2, 3, len(y), dtype=np.float32)}
    check_grid(KernelRidge(), {"alpha": [0.01, 0.1, 1]}, X, y, params=weights)
    check_grid(Ridge(solver="svd"), {"alpha": [1e-40, 1e-33]}, X * 1e-17, y)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, int])
def test_neighbour_averages_have_the_same_bits(dtype):
    X, y = regression(120)
    grid = {"n_neighbors": range(1, 25), "weights": ["uniform", "distance"]}
    shared, plain = (
        NestedSearchCV(KNeighborsRegressor(), grid, cv=2, share_work=share)
        .fit(X, y.astype(dtype))
        .cv_results_["mean_test_score"]
        for share in (True, False)
    )
    np.testing.assert_array_equal(shared, plain)


@pytest.mark.parametrize("n_targets", [1, 3, 12])
@pytest.mark.parametrize(
    "model, shape",
    [(Ridge(), (200, 40)), (Ridge(), (90, 300)), (KernelRidge(kernel="rbf"), (90, 9))],
    ids=["tall", "wide", "kernel"],
)
def test_large_well_conditioned_systems(model, shape, n_targets):
    X, y = regression(*shape, n_targets=n_targets)
    weights = np.linspace(0.5, 2, len(X))
    search = NestedSearchCV(model, {"alpha": [20, 50, 1000]}, cv=shuffled(3))
    with counting(type(model)) as counts:
        search.fit(X + 1, y, sample_weight=weights)
    assert counts[type(model)] == 4
    plain = clone(search).set_params(share_work=False)
    assert_same_search(search, plain.fit(X + 1, y, sample_weight=weights))


def test_pca_shares_of_variance():
    model = make_pipeline(PCA(svd_solver="full"), Ridge())
    search = NestedSearchCV(model, {"pca__n_components": [0.3, 0.6, 0.9, 2]}, cv=3)
    with counting(PCA, method="fit_transform") as counts:
        search.fit(*regression())
    assert counts[PCA] <= 12 + 4
    plain = clone(search).set_params(share_work=False)
    assert_same_search(search, plain.fit(*regression()))
