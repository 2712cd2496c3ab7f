"""Searches that compare a shared fit with independent fits."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from helpers import (
    assert_same_search,
    classification,
    own_score,
    quiet,
    regression,
    without_side_fits,
)
from hypothesis import settings as profile
from scipy import sparse, stats
from sklearn.base import clone, is_classifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, ShuffleSplit

from sknested import NestedSearchCV
from sknested._engine import fit_and_predict


def spearman(y, predicted):
    return stats.spearmanr(np.ravel(y), np.ravel(predicted))[0]


def as_frame(X):
    return pytest.importorskip("pandas").DataFrame(X).add_prefix("c")


def as_polars(X):
    return pytest.importorskip("polars").DataFrame(X)


def as_sparse_frame(X):
    dtype = pytest.importorskip("pandas").SparseDtype(X.dtype, 0)
    return as_frame(X * (np.abs(X) > 0.5)).astype(dtype)


def single(X):
    return X.astype(np.float32)


# Estimators give these another dtype than `numpy.asarray` does, and not all the same.
CONTAINERS = {
    "polars": as_polars,
    "polars float32": lambda X: as_polars(single(X)),
    "frame float32": lambda X: as_frame(single(X)),
    "frame float32 and int8": lambda X: as_frame(single(X)).astype({"c0": np.int8}),
    "nullable float32": lambda X: as_frame(X).astype("Float32"),
    "categorical float32": lambda X: as_frame(single(X)).astype({"c0": "category"}),
    "sparse frame float32": lambda X: as_sparse_frame(single(X)),
    "sparse float32": lambda X: sparse.csc_matrix(single(X * (np.abs(X) > 0.5))),
    "lists": lambda X: X.tolist(),
}
REGRESSION_SCORINGS = [
    *(None, "neg_mean_squared_error", "explained_variance", make_scorer(spearman)),
    *(["r2", "neg_median_absolute_error"], own_score),
]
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
    "frame": as_frame,
    "fortran": np.asfortranarray,
    "missing": lambda X: np.where(X.max() == X, np.nan, X),
} | CONTAINERS


def scorings_for(model, n_classes):
    """Return scorings that apply, so that few searches fail on both sides."""
    if not is_classifier(model):
        return REGRESSION_SCORINGS
    scorings = [None, "f1_macro", own_score]
    if hasattr(model, "predict_proba"):
        scorings += ["neg_log_loss", "roc_auc_ovr"]
    if n_classes == 2:
        scorings += ["roc_auc", ["accuracy", "average_precision"]]
    return scorings


def data_for(model, n=48, p=6, classes=2, seed=0):
    if is_classifier(model):
        return classification(n, p, classes, seed)
    X, y = regression(n, p, seed)
    return X, y / 50


def small_search(model, grid, n_rows, **settings):
    """Return a search with four training sets, and one winner to fit."""
    outer_cv = [(np.arange(n_rows - 8), np.arange(n_rows - 8, n_rows))]
    cv = KFold(2, shuffle=True, random_state=0)
    settings = {"cv": cv, "outer_cv": outer_cv, "refit": False} | settings
    # Some cases have tiny folds or repeated rows on purpose.
    settings = {"pool": False, "on_leak": "ignore"} | settings
    return NestedSearchCV(model, grid, **settings)


@contextmanager
def served_candidates():
    """Yield a list that collects the estimators that shared fits serve."""
    served, runner = [], fit_and_predict.StepTreeRunner
    original = runner._run_shared_fit

    def run(self, shared_fit, nodes, *args):
        for outcome in original(self, shared_fit, nodes, *args):
            served.extend(nodes[idx].estimator for idx in outcome.candidates)
            yield outcome

    with mock.patch.object(runner, "_run_shared_fit", run):
        yield served


@contextmanager
def no_crash_of_a_shared_fit():
    """Fail if a shared fit raises, though the engine recovers from that."""
    error = fit_and_predict.SharedFitError
    with mock.patch.object(error, "__init__", return_value=None) as created:
        yield
    assert not created.called, created.call_args


def compare(model, grid, X, y, params=None, **settings):
    """Check a search against independent fits, and return why work was not shared.

    Return None if both fail alike.
    """
    search = small_search(model, grid, np.shape(y)[0], **settings)
    errors = []
    with quiet():
        plain = clone(search).set_params(share_work=False)
    for fitted in (plain, search):
        # The engine's own check would hide a difference, by fitting plainly.
        with quiet(), without_side_fits(), no_crash_of_a_shared_fit():
            try:
                fitted.fit(X, y, **params or {})
                errors.append(None)
            except Exception as error:
                errors.append(error)
    assert type(errors[0]) is type(errors[1]), errors
    if errors[0] is not None:
        return None
    assert_same_search(search, plain)
    return " ".join(search.report()._record.not_shared)


def compare_random_searches(
    make_model, grid, edge_values, settings, n_cases, *, skip=(), prepare=np.asarray
):
    """Compare seeded random searches with independent fits.

    `grid` varies along the shared fit, `edge_values` holds values that may be added
    to it, and `settings` other parameters. `skip` names distortions to leave out.
    """
    # The larger profiles draw more cases.
    n_cases = n_cases * profile().max_examples // 12
    distortions = [name for name in DISTORTIONS if name not in skip]
    n_shared = 0
    for seed in range(n_cases):
        rng = np.random.default_rng([seed, *repr(make_model()).encode()])

        def pick(options, rng=rng):
            return options[rng.integers(len(options))]

        names = rng.permutation(sorted(settings))[: min(seed, rng.integers(3))].tolist()
        model = make_model().set_params(**{n: pick(settings[n]) for n in names})
        own_grid = {
            name: [
                *values,
                *(
                    [pick(edge_values[name])]
                    if name in edge_values and seed % 2
                    else []
                ),
            ]
            for name, values in grid.items()
        }
        X, y = data_for(model, 48, pick([6, 6, 30]), pick([2, 2, 3]), seed)
        X = DISTORTIONS[pick(distortions) if seed else "none"](prepare(X))
        target = (
            pick(["plain"] * 4 + ["other type", "two columns"]) if seed else "plain"
        )
        if target == "two columns":
            y = np.column_stack([y, y[::-1]])
        elif target == "other type":
            y = np.array([*"abc"])[y] if is_classifier(model) else y.astype(np.float32)
        params = {}
        if (
            hasattr(model, "set_fit_request")
            and not hasattr(model, "steps")
            and seed
            and pick([0, 0, 1])
        ):
            params["sample_weight"] = np.arange(48) % 4 + pick([0, 0.5, 0.5])
        scorings = scorings_for(model, len(np.unique(y)))
        options = {"scoring": pick(scorings) if seed else None}
        options["cv"] = ShuffleSplit(1, test_size=0.4, random_state=0)
        options["return_train_score"] = pick([False, False, True])
        with served_candidates() as served:
            try:
                reasons = compare(model, own_grid, X, y, params, **options)
            except AssertionError as error:
                raise AssertionError(
                    f"seed {seed}: {model} {own_grid} {options}"
                ) from error
        n_shared += reasons is not None and bool(served)
    assert n_shared >= max(n_cases // 5, 1), f"{make_model()} was rarely shared"
