"""Keys stay from one release to the next, unless their scores were wrong."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from checkpoint_helpers import (
    N_WINNERS,
    OwnSearch,
    X,
    count_fits,
    search_in,
    y,
)
from helpers import quiet
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from sknested import FoldSafePipeline, NestedSearchCV, one_standard_error
from sknested._checkpoint import releases
from sknested._checkpoint.hashing import Hasher
from sknested._checkpoint.packages import library_stamp
from sknested._checkpoint.store import FILE_NAME


def test_keys_do_not_depend_on_our_release(tmp_path, monkeypatch):
    assert library_stamp("sknested._pipeline.fold_safe") == ("sknested",)
    search = search_in(tmp_path).fit(X, y)
    monkeypatch.setattr("sknested._version.__version__", "99")
    assert count_fits(search) == N_WINNERS


class Subclass(NestedSearchCV):
    pass


@pytest.mark.parametrize(
    "estimator, name, value",
    [
        (NestedSearchCV(Lasso()), "share_folds", True),
        (NestedSearchCV(Lasso()), "pool", False),
        (Subclass(Lasso()), "families", "model"),
        (FoldSafePipeline([("model", Lasso())]), "validation", 0.2),
    ],
)
def test_a_new_argument_joins_the_key_unless_at_its_default(estimator, name, value):
    released, changed = clone(estimator), clone(estimator)
    vars(released).pop(name, None)
    setattr(changed, name, value)
    digest = Hasher().digest
    assert digest(released) == digest(estimator) != digest(changed)


def stored_keys(search, folder):
    with quiet():
        search.set_params(checkpoint=folder).fit(X[:8], np.arange(8) % 2)
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        return set(connection.execute("SELECT key FROM entries"))


def boosting(n_test, **options):
    model = make_pipeline(GradientBoostingClassifier(n_estimators=1, random_state=0))
    inner = ms.ShuffleSplit(1, test_size=n_test, random_state=0)
    return NestedSearchCV(model, {"verbose": [False]}, cv=inner, outer_cv=2, **options)


def simplest_of(values):
    rule = one_standard_error({"max_features": "low"})
    tree, grid = DecisionTreeRegressor(random_state=0), {"max_features": values}
    return NestedSearchCV(OwnSearch(tree, grid, n_iter=2, cv=2, refit=rule))


@pytest.mark.parametrize(
    "search, is_corrected",
    [
        (boosting(1), True),
        (boosting(2), False),
        (boosting(1, share_work=False), False),
        (simplest_of([3, 1.0]), True),
        (simplest_of([3, 1]), False),
    ],
)
def test_only_corrected_results_get_new_keys(
    search, is_corrected, tmp_path, monkeypatch
):
    present = stored_keys(search, tmp_path / "present")
    monkeypatch.setattr(releases, "_CORRECTIONS", {})
    released = stored_keys(search, tmp_path / "released")
    assert present and present & released == (set() if is_corrected else present)
