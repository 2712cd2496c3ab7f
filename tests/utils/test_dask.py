"""The same fit on a real Dask cluster of worker processes."""

import os
import signal
import warnings

import joblib
import numpy as np
import pytest
from helpers import assert_same_search, counting, regression, shuffled
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sknested import FoldSafePipeline, NestedSearchCV, WalkForwardSplit

distributed = pytest.importorskip("distributed")

pytestmark = [
    pytest.mark.slow,
    # Dask leaves sockets to the garbage collector.
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
    ),
]
X, y = regression(300)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def search_of(model, **options):
    return NestedSearchCV(model, {"alpha": [0.1, 1, 10]}, cv=shuffled(3), **options)


def test_results_progress_and_checkpoint(client, tmp_path, capsys):
    log = str(tmp_path / "arrivals")

    def arrive(rows):
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        return rows

    class Tracked(list):
        def __reduce__(self):
            return arrive, (list(self),)

    with joblib.parallel_config(backend="dask"), counting(Ridge) as counts:
        search_of(Ridge(solver="lsqr")).fit(Tracked(X.tolist()), y)
        search = search_of(Ridge(solver="lsqr"), verbose=1, checkpoint=tmp_path).fit(
            X, y
        )
    # Only the final models are fitted in the client.
    assert counts[Ridge] == 2 and "40/40 fits" in capsys.readouterr().out
    workers = client.run(os.getpid).values()
    assert sorted(np.loadtxt(log, int)) == sorted(workers)
    assert_same_search(search, search_of(Ridge(solver="lsqr")).fit(X, y))
    with counting(Ridge) as counts:
        search_of(Ridge(solver="lsqr"), checkpoint=tmp_path).fit(X, y)
    assert counts[Ridge] == 4
    held = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "sknested" not in str(held)


def test_warnings_errors_and_the_users_code_come_back(client):
    class Refusal(Exception):
        def describe(self): ...

    class Model(Ridge):
        def fit(self, X, y):
            warnings.warn("noted", stacklevel=1)
            if self.alpha > 5:
                raise Refusal
            return super().fit(X, y)

    methods, step = (Model.fit, Refusal.describe), FunctionTransformer(lambda X: X)
    search = NestedSearchCV(
        make_pipeline(step, Model()),
        {"model__alpha": [1, 2]},
        cv=2,
        error_score="raise",
        return_estimator=True,
    )
    with joblib.parallel_config(backend="dask"):
        with pytest.warns(UserWarning, match=r"noted \[given 15 times"):
            search.fit(X, y)
        for fitted in search.outer_results_["estimator"]:
            assert fitted.best_estimator_[0].func is step.func
        with pytest.warns(UserWarning, match="noted"), pytest.raises(Refusal):
            search.set_params(param_grid={"model__alpha": [10]}).fit(X, y)
    assert (Model.fit, Refusal.describe) == methods


def test_worker_killed_in_mid_run(client, tmp_path):
    log = str(tmp_path / "fits")

    class Dies(Ridge):
        def fit(self, X, y):
            with open(log, "ab", buffering=0) as file:
                file.write(b".")
                if file.tell() == 15:
                    os.kill(os.getpid(), signal.SIGKILL)
            return super().fit(X, y)

    before = set(client.run(os.getpid).values())
    with joblib.parallel_config(backend="dask"):
        search = search_of(Dies(solver="lsqr")).fit(X, y)
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before
    assert_same_search(search, search_of(Ridge(solver="lsqr")).fit(X, y))


def test_early_stopping_families_pooling_and_shared_folds_together(client, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    days = np.datetime64("2024-01-01") + np.arange(len(y))[::-1] // 2
    boosting = xgboost.XGBRegressor(n_estimators=20, early_stopping_rounds=2, n_jobs=1)
    grid = [
        {"last": [Ridge()], "last__alpha": [0.1, 8]},
        {"last": [boosting], "last__max_depth": [1, 3], "validation": [0.2]},
    ]
    search = NestedSearchCV(
        FoldSafePipeline([("scale", StandardScaler()), ("last", Ridge())]),
        grid,
        cv=WalkForwardSplit(3),
        share_folds=True,
        pool=True,
        families="last",
    )
    metadata = {"groups": days, "sample_weight": 1.0 + np.arange(len(y)) % 3}
    plain = clone(search).set_params(share_work=False).fit(X, y, **metadata)
    with joblib.parallel_config("dask"):
        search.set_params(n_jobs=2, checkpoint=tmp_path).fit(X, y, **metadata)
    assert_same_search(search, plain)
    assert str(search.report()) == str(plain.report())
