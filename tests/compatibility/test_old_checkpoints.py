"""A checkpoint of an earlier release resumes without one inner fit.

This pins the keys. Run this file with a release's name to store its checkpoint for the
installed scikit-learn and Python.
"""

import gzip
import json
import shutil
import sys
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import scipy
import sklearn
from helpers import counting, shuffled, without_inner_fits
from numpy.testing import assert_allclose
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    RandomizedSearchCV,
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _metadata_requests

import sknested
from sknested import (
    FoldSafePipeline,
    NestedSearchCV,
    WalkForwardSplit,
    make_fold_safe_pipeline,
)

DATA = Path(__file__).parents[1] / "data"
VERSIONS = f"sklearn_{sklearn.__version__}_python_3.{sys.version_info.minor}"
ALPHAS = [0.01, 0.1, 1.0]

rng = np.random.RandomState(0)
X = rng.randint(-50, 50, size=(48, 4)) / 8
y = X[:, 0] + rng.randint(-20, 20, size=48) / 8
WEIGHTS, GROUPS = 1.0 + np.arange(48) % 3, np.arange(48) // 4


def cases():
    """Return, by name, a search, its metadata, and the fits of winners it needs."""
    scaled = make_fold_safe_pipeline(StandardScaler(), Lasso())
    randomized = RandomizedSearchCV(
        Lasso(), {"alpha": [*ALPHAS, 2, 3]}, n_iter=2, cv=KFold(2, shuffle=True)
    )
    halving = HalvingGridSearchCV(Lasso(), {"alpha": ALPHAS}, cv=2, random_state=0)
    return {
        "pipeline": (NestedSearchCV(scaled, {"lasso__alpha": ALPHAS}, cv=3), {}, 4),
        "shared fit": (
            NestedSearchCV(
                make_pipeline(StandardScaler(), Ridge()),
                {"ridge__alpha": ALPHAS},
                cv=shuffled(),
                scoring=["r2", "neg_mean_absolute_error"],
                return_train_score=True,
            ),
            {},
            4,
        ),
        "boosting": (
            NestedSearchCV(
                GradientBoostingRegressor(random_state=0),
                {"n_estimators": [2, 4]},
                cv=2,
            ),
            {},
            3,
        ),
        "unshared": (
            NestedSearchCV(Lasso(), {"alpha": ALPHAS}, cv=2, share_work=False),
            {"sample_weight": WEIGHTS, "groups": GROUPS},
            3,
        ),
        "unseeded": (NestedSearchCV(randomized), {}, 3),
        "halving": (NestedSearchCV(halving), {}, 3),
        "untuned": (NestedSearchCV(scaled, cv=3), {}, 1),
    }


def later_cases():
    """Return the cases that the first release could not run, or did not store."""
    grid = {"alpha": ALPHAS}
    either = FoldSafePipeline([("scale", StandardScaler()), ("model", Ridge())])
    boosting = HistGradientBoostingRegressor(
        max_iter=3, early_stopping=True, min_samples_leaf=3, random_state=0
    )
    stopping = FoldSafePipeline([("model", boosting)], validation=0.25)
    depths = {"model__max_depth": [1, 2]}
    labels, times = {"y": y > 0}, {"groups": np.arange(48) // 2}
    searched = make_fold_safe_pipeline(
        StandardScaler(), GridSearchCV(Lasso(), grid, cv=2)
    )
    return {
        "shared folds": (NestedSearchCV(Lasso(), grid, cv=3, share_folds=True), {}, 4),
        "pooled": (NestedSearchCV(Ridge(), grid, cv=3, pool=True), {}, 4),
        "families": (
            NestedSearchCV(
                either, {"model": [Ridge(), Lasso()]}, cv=2, families="model"
            ),
            {},
            5,
        ),
        "forest": (
            NestedSearchCV(
                RandomForestRegressor(random_state=0), {"n_estimators": [2, 4]}, cv=2
            ),
            {},
            3,
        ),
        "logistic": (
            NestedSearchCV(LogisticRegression(), {"C": ALPHAS}, cv=2),
            labels,
            3,
        ),
        "bayes": (
            NestedSearchCV(GaussianNB(), {"var_smoothing": ALPHAS}, cv=2),
            labels,
            3,
        ),
        "validation": (NestedSearchCV(stopping, depths, cv=2), {"groups": GROUPS}, 3),
        "times": (NestedSearchCV(stopping, depths, cv=WalkForwardSplit(2)), times, 3),
        "row order": (NestedSearchCV(stopping, depths, cv=TimeSeriesSplit(2)), {}, 3),
        "own fit": (NestedSearchCV(searched), {}, 7),
        "nested twice": (
            NestedSearchCV(NestedSearchCV(Lasso(), grid, cv=2, share_work=False)),
            {},
            21,
        ),
    }


@contextmanager
def fixed_libraries():
    """Keys hold these settings, which differ from one test run to the next."""
    # Importing imbalanced-learn adds a method to the requests that scorers hold.
    methods = [m for m in _metadata_requests.SIMPLE_METHODS if m != "fit_resample"]
    with (
        mock.patch.object(_metadata_requests, "SIMPLE_METHODS", methods),
        mock.patch.object(np, "__version__", "2.0.0"),
        mock.patch.object(scipy, "__version__", "1.15.0"),
    ):
        yield


def fitted(search, params, **settings):
    return search.set_params(**settings).fit(X, **{"y": y} | params)


MODELS = (
    GaussianNB,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    Lasso,
    LogisticRegression,
    RandomForestRegressor,
    Ridge,
)


@pytest.mark.parametrize(
    ("release", "name"),
    [("0.1.0", name) for name in cases()]
    + [("layout2", name) for name in cases() | later_cases()],
)
def test_resumes_with_no_inner_fit(release, name, tmp_path):
    stored = DATA / f"resume_{release}_{VERSIONS}.sqlite3.gz"
    if not stored.exists():
        pytest.skip("stored for other versions")
    (tmp_path / "sknested.sqlite3").write_bytes(gzip.decompress(stored.read_bytes()))
    search, params, n_refits = (cases() | later_cases())[name]
    # A search that runs its own `fit` is stored by outer fold, and not on all rows.
    is_by_fold = name in ("own fit", "nested twice")
    stored_only = nullcontext() if is_by_fold else without_inner_fits()
    with fixed_libraries(), stored_only, counting(*MODELS) as fits:
        fitted(search, params, checkpoint=tmp_path)
    assert fits.total() == n_refits
    expected = json.loads(stored.with_suffix("").with_suffix(".json").read_text())
    assert_allclose(search.nested_score_, expected[name])


if __name__ == "__main__":
    release = sys.argv[1] if sys.argv[1:] else sknested.__version__
    target = DATA / f"resume_{release}_{VERSIONS}.sqlite3"
    with tempfile.TemporaryDirectory() as folder, fixed_libraries():
        scores = {
            name: fitted(search, params, checkpoint=folder).nested_score_
            for name, (search, params, _) in (cases() | later_cases()).items()
        }
        with (
            Path(folder, "sknested.sqlite3").open("rb") as source,
            gzip.open(f"{target}.gz", "xb") as copy,
        ):
            shutil.copyfileobj(source, copy)
    target.with_suffix(".json").write_text(json.dumps(scores, indent=1) + "\n")
