"""Speed-ups over a loop of GridSearchCV, as ratios of CPU time within one run.

python tests/benchmarks/speed.py [--suite public] [search ...]

It fails if a winner or a score differs from scikit-learn's.
"""

import argparse
import importlib
import platform

import numpy as np
import runners
import sklearn

SUITES = {
    "public": "public_searches",
    "further": "further_searches",
    "selected": "workloads",
}
# A way that takes less than this is repeated, and its median time is used.
SHORTEST_SECONDS = 1.0


def cpu_seconds(way, work):
    """Return the CPU time of a way to run a workload, and its result."""
    runs = []
    while sum(run.cpu for run in runs) < SHORTEST_SECONDS and len(runs) < 5:
        runs.append(runners.timed(way, work))
    return np.median([run.cpu for run in runs]), runs[0].result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", nargs="*")
    parser.add_argument("--suite", choices=SUITES, default="public")
    args = parser.parse_args()
    searches, ratios = importlib.import_module(SUITES[args.suite]).SEARCHES, []
    print(f"scikit-learn {sklearn.__version__}, Python {platform.python_version()}")
    print("| search | loop | speed-up | largest gap |")
    for name in args.searches or searches:
        with runners.one_quiet_thread():
            work = searches[name]()
            baseline, expected = cpu_seconds(runners.loop, work)
            seconds, found = cpu_seconds(runners.nested, work)
        ratios.append(baseline / seconds)
        gap = runners.largest_gap(found, expected)
        row = f"| {name} | {baseline:.1f} s | {ratios[-1]:.2f} | {gap:.0e} |"
        print(row, flush=True)
    print(f"| Geometric mean | | {np.exp(np.log(ratios).mean()):.2f} | |")


if __name__ == "__main__":
    main()
