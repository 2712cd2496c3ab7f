"""What a search reuses from its checkpoint, and what it must not."""

import inspect
import os
import threading
from functools import partial

import numpy as np
import pytest
from checkpoint_helpers import (
    GRID,
    N_SETS,
    N_WINNERS,
    OwnSearch,
    X,
    count_fits,
    plain_lasso,
    search_in,
    without_checkpoint,
    y,
)
from helpers import assert_same_search, counting, quiet, shuffled
from scipy import stats
from sklearn import config_context
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Lasso, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sknested import (
    LeakageWarning,
    NestedSearchCV,
    make_fold_safe_pipeline,
)
from sknested._checkpoint.store import FILE_NAME


@pytest.fixture
def search(tmp_path):
    return search_in(tmp_path)


def test_only_missing_work_is_done(search, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    search.set_params(return_train_score=True, scoring=["r2", "neg_max_error"])
    assert count_fits(search) == 2 * N_SETS + N_WINNERS
    assert count_fits(search.set_params(verbose=1)) == N_WINNERS
    assert "Resuming: 16 of 16" in capsys.readouterr().out
    assert (
        count_fits(search.set_params(param_grid={"alpha": [5, 1, 0.1]}))
        == N_SETS + N_WINNERS
    )
    assert_same_search(search, without_checkpoint(search))
    assert sorted(os.listdir(tmp_path)) == ["notes.txt", FILE_NAME]
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_shared_fits_and_near_ties_resume(search):
    search.set_params(estimator=Ridge(), param_grid={"alpha": [1e-15, 2e-15, 1]})
    first = clone(search).fit(X, y)
    assert count_fits(search, kind=Ridge) == N_WINNERS
    assert_same_search(search, first)


@pytest.mark.parametrize(
    "settings, data",
    [
        ({}, {"X": X + np.eye(60, 6) * 1e-9}),
        ({}, {"y": y[::-1]}),
        ({}, {"sample_weight": np.ones(60)}),
        ({"cv": shuffled(2, 1)}, {}),
        ({"scoring": "neg_max_error"}, {}),
        ({"estimator": plain_lasso(tol=0.1)}, {}),
        ({"return_train_score": True}, {}),
        ({"share_work": False}, {}),
    ],
)
def test_changes_get_no_stale_scores(search, settings, data):
    search.fit(X, y)
    assert count_fits(search.set_params(**settings), **data) == 2 * N_SETS + N_WINNERS


def test_configuration_and_versions_are_keyed(search, monkeypatch):
    search.fit(X, y)
    with config_context(transform_output="pandas"):
        assert count_fits(search) > N_WINNERS
    monkeypatch.setattr("scipy.__version__", "0.0")
    assert count_fits(search) > N_WINNERS


def test_failures_are_tried_again(search):
    with quiet():
        search.set_params(param_grid={"alpha": [-1, 1]}).fit(X, y)
        assert count_fits(search) == N_SETS + N_WINNERS


class FreshGenerator:
    def get_n_splits(self, X=None, y=None, groups=None):
        return 2

    def split(self, X, y=None, groups=None):
        first, second = np.array_split(np.random.default_rng().permutation(len(X)), 2)
        return [(first, second), (second, first)]


@pytest.mark.parametrize(
    "inner",
    [
        ms.GridSearchCV(plain_lasso(), GRID, cv=ms.KFold(2, shuffle=True)),
        ms.GridSearchCV(plain_lasso(), GRID, cv=FreshGenerator()),
        ms.RandomizedSearchCV(
            plain_lasso(), {"alpha": stats.uniform()}, n_iter=2, cv=2
        ),
        ms.HalvingRandomSearchCV(
            plain_lasso(), {"alpha": stats.uniform(1)}, min_resources=20, factor=2, cv=2
        ),
    ],
)
def test_unseeded_draws_resume(inner, tmp_path):
    search = NestedSearchCV(inner, outer_cv=ms.ShuffleSplit(3), checkpoint=tmp_path)
    first = clone(search).fit(X, y)
    assert count_fits(search) == N_WINNERS
    assert_same_search(search, first)
    assert getattr(search.search_, "random_state", None) is None


def test_unknown_search_resumes_by_outer_fold(tmp_path):
    inner = OwnSearch(
        plain_lasso(),
        {"alpha": stats.uniform(), "selection": ["cyclic"]},
        n_iter=2,
        cv=2,
        random_state=0,
    )
    search = NestedSearchCV(inner, outer_cv=3, checkpoint=tmp_path)
    first = clone(search).fit(X, y)
    assert count_fits(search) == 2 * 2 + 1
    assert_same_search(search, first)
    assert str(search.report()) == str(first.report())
    with pytest.raises(ValueError, match="could not resume.*return_estimator"):
        search.set_params(return_estimator=True).fit(X, y)
    inner = OwnSearch(
        make_pipeline(plain_lasso()), {"lasso": [plain_lasso()]}, n_iter=1, cv=2
    )
    with pytest.raises(ValueError, match="could not resume.*include objects"):
        NestedSearchCV(inner, checkpoint=tmp_path).fit(X, y)


def test_resumed_run_repeats_its_leak_warnings(tmp_path):
    leaky = FunctionTransformer(stats.zscore)
    model = make_fold_safe_pipeline(leaky, plain_lasso(), on_leak="warn")
    search = NestedSearchCV(model, cv=2, refit=False, checkpoint=tmp_path)
    for n_fits in (2, 0):
        with pytest.warns(LeakageWarning, match="learns from the rows"):
            assert count_fits(search) == n_fits


def test_unkeyable_value_is_refused_before_any_fit(search):
    stream, lock = (row for row in X), threading.Lock()
    step = FunctionTransformer(lambda rows: rows if lock else next(stream))
    search.set_params(estimator=make_pipeline(step, plain_lasso()), param_grid={})
    with (
        counting(Lasso) as counts,
        pytest.raises(ValueError, match="estimator holds a generator"),
    ):
        search.fit(X, y)
    assert not counts


class Hungry(Ridge):
    def fit(self, X, y):
        if self.alpha < 1 and len(X) < 30 and os.environ.get("MACHINE_IS_BUSY"):
            raise MemoryError
        return super().fit(X, y)


@pytest.mark.parametrize("error_score", [np.nan, -1])
def test_outer_fold_with_failed_fits_is_tried_again(tmp_path, monkeypatch, error_score):
    inner = OwnSearch(
        Hungry(), GRID, n_iter=2, cv=2, random_state=0, error_score=error_score
    )
    search = NestedSearchCV(inner, outer_cv=3, checkpoint=tmp_path)
    with monkeypatch.context() as patch, quiet():
        patch.setenv("MACHINE_IS_BUSY", "1")
        assert search.fit(X, y).best_params_per_fold_ == [{"alpha": 1}] * 3
    assert search.fit(X, y).best_params_per_fold_ == [{"alpha": 0.1}] * 3
    assert count_fits(search, kind=Ridge) == 2 * 2 + 1


def test_pooled_search_resumes_from_its_predictions(search):
    search.fit(X, y).set_params(pool=True)
    assert count_fits(search) == 2 * N_SETS + N_WINNERS
    assert count_fits(search) == N_WINNERS
    assert_same_search(search, without_checkpoint(search))


def test_lightgbm_callbacks_that_were_used_before(tmp_path):
    lgb = pytest.importorskip("lightgbm")
    model = lgb.LGBMRegressor(n_estimators=3, min_child_samples=2, verbose=-1, n_jobs=1)
    search = NestedSearchCV(model, {"reg_alpha": [0, 1]}, cv=2, checkpoint=tmp_path)
    validation = {"eval_X": -X, "eval_y": y}
    if "eval_X" not in inspect.signature(model.fit).parameters:
        validation = {"eval_set": [(-X, y)]}

    def n_fits(callbacks):
        return count_fits(search, kind=type(model), callbacks=callbacks, **validation)

    def new(rounds):
        stop = lgb.early_stopping(rounds, verbose=False)
        return [stop, lgb.record_evaluation({}), lambda env: None, partial(id)]

    kept = new(2)
    assert [n_fits(c) for c in (kept, kept, new(2), new(1))] == [15, 3, 3, 15]
