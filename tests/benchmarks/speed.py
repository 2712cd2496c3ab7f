"""Speed-ups over a loop of GridSearchCV, as ratios of CPU time within one run.

python tests/benchmarks/speed.py [--suite public] [--share-folds] [search ...]

It fails if a winner or a score differs from scikit-learn's.
"""

import argparse
import importlib
import platform
from functools import partial
from time import process_time

import numpy as np
import runners
import sklearn
from sklearn.model_selection import GridSearchCV
from workloads import with_folds

# The module of each suite, and the geometric mean that it must reach.
SUITES = {
    "public": ("public_searches", 4),
    "further": ("further_searches", 3),
    "selected": ("workloads", 5),
}
LEAST_SPEED_UP = 0.95
# A way that takes less than this is repeated, and its median time is used.
SHORTEST_SECONDS = 1.0


def cpu_seconds(run):
    """Return the CPU time of a function, and its result."""
    times = []
    while sum(times) < SHORTEST_SECONDS and len(times) < 5:
        start = process_time()
        result = run()
        times.append(process_time() - start)
    return np.median(times), result


def against_the_loop(work, with_dask_ml):
    """Return the loop's seconds, the speed-ups by way, and the largest score gap."""
    baseline, expected = cpu_seconds(partial(runners.loop, work))
    seconds, found = cpu_seconds(partial(runners.nested, work))
    ratios = {"sknested": baseline / seconds}
    if with_dask_ml:
        try:
            seconds = cpu_seconds(partial(runners.dask_ml_loop, work))[0]
            ratios["dask-ml"] = baseline / seconds
        except Exception as error:
            print(f"dask-ml fails: {type(error).__name__}: {str(error)[:80]}")
            ratios["dask-ml"] = np.nan
    return baseline, ratios, runners.largest_gap(found, expected)


def against_one_search(work):
    """Compare whole nested runs at five folds with the one search that they replace."""
    work = with_folds(work, 5, 5)
    search = runners.search_for(work, GridSearchCV)
    baseline, fitted = cpu_seconds(partial(runners.fit, search, work))
    expected = [fitted.best_params_], [], [fitted.cv_results_]
    ratios, gaps = {}, []
    for way, share_folds in (("share_folds", True), ("default", False)):
        run = partial(
            runners.nested, work._replace(outer=None), share_folds=share_folds
        )
        seconds, (winners, _, tables) = cpu_seconds(run)
        ratios[way] = baseline / seconds
        gaps.append(runners.largest_gap((winners[-1:], [], tables[-1:]), expected))
    return baseline, ratios, max(gaps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", nargs="*")
    parser.add_argument("--suite", choices=SUITES, default="public")
    parser.add_argument(
        "--share-folds", action="store_true", help=against_one_search.__doc__
    )
    parser.add_argument("--no-dask-ml", action="store_true")
    args = parser.parse_args()
    module, target = SUITES[args.suite]
    measure = partial(against_the_loop, with_dask_ml=not args.no_dask_ml)
    least = LEAST_SPEED_UP
    if args.share_folds:
        measure, target, least = against_one_search, 1, 0
    searches = importlib.import_module(module).SEARCHES
    print(f"scikit-learn {sklearn.__version__}, Python {platform.python_version()}")
    rows = []
    for name in args.searches or searches:
        with runners.one_quiet_thread():
            baseline, ratios, gap = measure(searches[name]())
        if not rows:
            print(f"| search | baseline | {' | '.join(ratios)} | largest gap |")
        rows.append(list(ratios.values()))
        figures = " | ".join(f"{ratio:.2f}" for ratio in rows[-1])
        remark = f" under {least}" * bool(rows[-1][0] < least)
        print(
            f"| {name} | {baseline:.1f} s | {figures} | {gap:.0e} |{remark}", flush=True
        )
    means = np.exp(np.nanmean(np.log(rows), axis=0))
    print(f"| Geometric mean | | {' | '.join(f'{mean:.2f}' for mean in means)} | |")
    print(f"The target for the first column is {target}.")


if __name__ == "__main__":
    main()
