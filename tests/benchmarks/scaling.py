"""Full-size searches and memory, as ratios within one run.

python tests/benchmarks/scaling.py {full_size,memory}
"""

import argparse
import resource
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import numpy as np
import runners
from joblib.externals.loky import get_reusable_executor
from public_data import load
from public_searches import SEARCHES
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknested import NestedSearchCV


def full_size_workload(name):
    """Return a public search with all its trees or rounds, on ten times its rows."""
    work = SEARCHES[name]()
    X, y = load("diamonds", 10 * len(work.y))
    return work._replace(X=X, y=y, grid=work.grid | {"n_estimators": [100, 200]})


def run_at_full_size(name, way, n_jobs):
    """Return the seconds, the rise of peak memory in MiB, and the results."""
    work = full_size_workload(name)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with runners.one_quiet_thread():
        # Starts the workers and imports the libraries there.
        way(work._replace(grid={"n_estimators": [1, 2]}), n_jobs=n_jobs)
        seconds, results = runners.timed({0: partial(way, work, n_jobs=n_jobs)}, 1)
    get_reusable_executor().shutdown()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds[0][0], (peak - before) / 1024, results[0]


def full_size():
    for name, n_jobs in product(("forest-small", "xgb-18"), (1, 2)):
        runs = []
        for way in (runners.nested, runners.loop):
            # A process's peak memory never falls, so each way gets a new one.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                runs.append(
                    process.submit(run_at_full_size, name, way, n_jobs).result()
                )
        (ours, our_peak, found), (theirs, their_peak, expected) = runs
        runners.largest_gap(found, expected)
        memory = f", peak memory +{our_peak:.0f} MiB for +{their_peak:.0f} MiB"
        print(
            f"{name}, n_jobs={n_jobs}: {ours:.1f} s for {theirs:.1f} s, "
            f"{theirs / ours:.2f} times as fast{memory * (n_jobs == 1)}",
            flush=True,
        )


def memory():
    X, y = make_regression(200_000, 100, noise=10, random_state=0)
    for n_folds, n_candidates in ((3, 5), (8, 5), (3, 500)):
        search = NestedSearchCV(
            make_pipeline(StandardScaler(), Ridge()),
            {"ridge__alpha": np.logspace(0, 4, n_candidates)},
            cv=KFold(n_folds, shuffle=True, random_state=0),
        )
        tracemalloc.start()
        search.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{n_folds} x {n_folds} folds, {n_candidates} candidates: peak "
            f"{peak / X.nbytes:.2f} x X",
            flush=True,
        )


if __name__ == "__main__":
    studies = {study.__name__: study for study in (full_size, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    args = parser.parse_args()
    with runners.one_quiet_thread():
        studies[args.study]()
