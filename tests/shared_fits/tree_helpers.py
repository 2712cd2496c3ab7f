"""Comparing the shared fits of trees, boosting and networks with plain fits."""

import re

import numpy as np
import pytest
from helpers import quiet, without_side_fits
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import no_crash_of_a_shared_fit
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import make_scorer

from sknested import NestedSearchCV


def given_seeds(test):
    """Run a test for half as many seeds as usual, since each fits two searches."""
    fewer = settings(max_examples=settings.default.max_examples // 2)
    return fewer(given(st.integers(0, 2**31 - 1))(test))


def checksum(y_true, response):
    """A metric that any change of a response changes."""
    if response.dtype.kind in "OU":
        response = np.char.str_len(response.astype(str))
    assert len(response) == len(y_true)
    return float(response.ravel() @ np.cos(np.arange(response.size)))


def pick(rng, *values):
    return values[rng.integers(len(values))]


def draw(rng, options, chance=0.3):
    """Return some of the parameters, each with one of its values."""
    return {n: pick(rng, *v) for n, v in options.items() if rng.random() < chance}


def draw_grid(rng, options, n_axes=1):
    """Return some of the parameters, each with all of its values."""
    return {str(n): options[n] for n in rng.permutation(list(options))[:n_axes]}


def draw_data(rng, model, forms=("array",), n_rows=70, text_labels=True):
    """Return `X` with tied values, `y`, and perhaps weights."""
    X = rng.normal(size=(n_rows, 5)).round(pick(rng, 0, 1, 6))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)
    if is_classifier(model):
        y = y.argsort().argsort() * pick(rng, 2, 2, 4) // n_rows
        if text_labels and rng.random() < 0.3:
            y = np.array(["dddd", "a", "ccc", "bb"])[y]
    else:
        y = np.abs(y)
    form = pick(rng, *forms)
    if form == "nan":
        X[rng.random(X.shape) < 0.1] = np.nan
    elif form == "sparse":
        X = pick(rng, sparse.csr_matrix, sparse.csc_matrix)(X * (X > 0))
    elif form == "float32":
        X = X.astype(np.float32)
    elif form == "polars":
        X = pytest.importorskip("polars").DataFrame(X.astype(pick(rng, "f4", "f8")))
    elif form in ("frame", "categories"):
        pd = pytest.importorskip("pandas")
        X = pd.DataFrame(X, columns=list("abcde")).astype({"d": int, "e": "float32"})
        if form == "categories":
            X["a"] = pd.Categorical(X["a"].round().astype(int).astype(str))
    weights = pick(rng, None, None, rng.random(n_rows), rng.integers(0, 4, n_rows))
    return X, y, {} if weights is None else {"sample_weight": weights}


def fit_one_split(model, grid, X, y, params=None, **options):
    """Return a search whose only inner split tests on 15 rows."""
    rows = np.arange(len(y))
    methods = ("predict", "predict_proba", "decision_function")
    scoring = {
        method: make_scorer(checksum, response_method=method)
        for method in methods
        if hasattr(model, method)
    }
    options = {
        "scoring": scoring,
        "cv": [(rows[15:-5], rows[:15])],
        "outer_cv": [(rows[:-5], rows[-5:])],
        "refit": "predict" if "scoring" not in options else True,
        "pool": False,
        **options,
    }
    # The engine's own check would hide a difference, by fitting plainly.
    with quiet(), without_side_fits(), no_crash_of_a_shared_fit():
        return NestedSearchCV(model, grid, **options).fit(X, y, **(params or {}))


def check_shared(model, grid, X, y, params=None, *, reason=None, **options):
    """Assert that sharing changes no bit of a score, and is declined for `reason`."""
    shared, plain = (
        fit_one_split(model, grid, X, y, params, share_work=share, **options)
        for share in (True, False)
    )
    for key, expected in plain.cv_results_.items():
        if key.startswith("split"):
            assert_array_equal(shared.cv_results_[key], expected, err_msg=key)
    reasons = list(shared.report()._record.not_shared)
    if reason is None:
        assert reasons == []
    else:
        assert re.search(reason, " ".join(reasons)), reasons
    return shared
