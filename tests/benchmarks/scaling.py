"""Workers, growth and memory, as ratios within one run.

python tests/benchmarks/scaling.py {workers,growth,memory} [--repeats 3]
"""

import argparse
import tracemalloc
from functools import partial

import numpy as np
import runners
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from workloads import build

from sknested import NestedSearchCV


def workers(n_repeats):
    for name in ("forest", "svc"):
        work = build(name)
        runs = {
            "one": partial(runners.nested, work, n_jobs=1),
            "two": partial(runners.nested, work, n_jobs=2),
            "theirs": partial(runners.loop, work, n_jobs=2),
        }
        runs["two"]()  # warms the workers
        seconds, results = runners.timed(runs, n_repeats)
        runners.largest_gap(results["two"], results["theirs"])
        print(
            f"{name}: n_jobs=2 is {runners.ratio(seconds, 'one', 'two'):.2f} times as "
            f"fast as n_jobs=1, and {runners.ratio(seconds, 'theirs', 'two'):.2f} "
            "times as fast as scikit-learn at n_jobs=2",
            flush=True,
        )


def growth(n_repeats):
    for name in ("ridge", "knn", "text"):
        times = {}
        for grown in (None, "rows", "candidates"):
            work = build(name, **({grown: 10} if grown else {}))
            ours, found = runners.timed({0: partial(runners.nested, work)}, n_repeats)
            # A grown baseline takes minutes, and is timed once.
            theirs, expected = runners.timed(
                {0: partial(runners.loop, work)}, 1 if grown else n_repeats
            )
            runners.largest_gap(found[0], expected[0])
            times[grown] = {"ours": np.median(ours[0]), "theirs": np.median(theirs[0])}
        for grown in ("rows", "candidates"):
            ours, theirs = (
                times[grown][way] / times[None][way] for way in ("ours", "theirs")
            )
            print(
                f"{name}, 10 x {grown}: our time x {ours:.1f}, the baseline's x "
                f"{theirs:.1f}",
                flush=True,
            )


def memory(n_repeats):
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
    studies = {study.__name__: study for study in (workers, growth, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with runners.one_quiet_thread():
        studies[args.study](args.repeats)
