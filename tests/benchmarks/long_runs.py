"""The cost of checkpoints, of a crash and of planning, and the gain of a cluster.

python tests/benchmarks/long_runs.py {overhead,crash,planning,cluster}
"""

import argparse
import multiprocessing
import os
import resource
import signal
import tempfile
from pathlib import Path

import joblib
import numpy as np
import runners
from full_searches import MAIN
from sklearn.datasets import make_regression
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import KFold
from workloads import build, with_folds

from sknested import NestedSearchCV


def overhead():
    """CPU time leaves out the wait for the disk, which wall time includes."""
    workloads = {name: build(name) for name in ("ridge", "svc", "forest")}
    workloads["svc-16, full size"] = with_folds(MAIN["svc-16"](), 5, 5)

    print("| search | CPU time without | CPU time added | wall time added |")
    for name, work in workloads.items():
        without, added = [], []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as folder:
                off = runners.timed(runners.nested, work)
                on = runners.timed(runners.nested, work, checkpoint=folder)
            runners.largest_gap(on.result, off.result)
            without.append(off.cpu)
            added.append((on.cpu / off.cpu - 1, on.wall / off.wall - 1))
        cpu, wall = np.median(added, axis=0)
        seconds = np.median(without)
        print(f"| {name} | {seconds:.1f} s | {cpu:+.0%} | {wall:+.0%} |", flush=True)


class Logged(Lasso):
    def fit(self, X, y):
        with open(os.environ["FIT_LOG"], "ab", buffering=0) as log:
            log.write(b".")
            if log.tell() == int(os.environ["KILL_AT"]):
                os.kill(os.getpid(), signal.SIGKILL)
        return super().fit(X, y)


def logged_search(folder):
    cv = KFold(5, shuffle=True, random_state=0)
    search = NestedSearchCV(
        Logged(), {"alpha": np.logspace(-1, 1, 20)}, cv=cv, checkpoint=folder
    )
    return search.fit(*make_regression(200, 10, noise=20, random_state=0))


def crash():
    n_fits = 6 * 5 * 20 + 6
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "fits.log"
        os.environ.update(FIT_LOG=str(log), KILL_AT=str(round(0.8 * n_fits)))
        process = multiprocessing.get_context("fork").Process(
            target=logged_search, args=[folder]
        )
        process.start()
        process.join()
        resumed = logged_search(folder)
        n_redone = log.stat().st_size - n_fits
        is_same = resumed.nested_score_ == logged_search(None).nested_score_
    print(
        f"Exit code {process.exitcode} at 80%: {n_redone} of {n_fits} fits redone; "
        f"same result: {is_same}"
    )


def planning():
    """Runs the whole search, so the peak bounds that of planning."""
    X, y = make_regression(2000, 5, noise=20, random_state=0)
    search = NestedSearchCV(
        Ridge(),
        {"alpha": np.logspace(0, 4, 1000)},
        cv=KFold(10, shuffle=True, random_state=0),
        outer_cv=100,
    )
    search.fit(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"100 x 10 x 1,000 on 2,000 rows: the process peaked at {peak:.0f} MB")


def cluster():
    from distributed import Client, LocalCluster

    workloads = {
        "forest": build("forest")._replace(
            grid={"n_estimators": [500, 1500], "max_features": ["sqrt", 0.3]}
        ),
        "MLP": build("opaque")._replace(
            grid={"alpha": np.logspace(-4, 0, 8), "max_iter": [300], "tol": [0]}
        ),
    }

    def run(work, n_workers):
        options = {
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": None,
        }
        with (
            LocalCluster(n_workers=n_workers, **options) as local,
            Client(local),
            joblib.parallel_config(backend="dask"),
        ):
            return runners.timed(runners.nested, work)

    for name, work in workloads.items():
        one, two = run(work, 1), run(work, 2)
        runners.largest_gap(one.result, two.result)
        # Shows what two processes can gain on this hardware without Dask.
        local = runners.timed(runners.nested, work, n_jobs=2)
        alone = one.wall
        print(
            f"{name}: two workers are {alone / two.wall:.2f} times as fast as "
            f"one, which took {alone:.0f} s; n_jobs=2 without Dask is "
            f"{alone / local.wall:.2f} times as fast",
            flush=True,
        )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (overhead, crash, planning, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    with runners.one_quiet_thread():
        studies[parser.parse_args().study]()
