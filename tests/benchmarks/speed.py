"""Speed-ups over a loop of GridSearchCV, as medians of ratios within one run.

python tests/benchmarks/speed.py [workload ...] [--repeats 3] [--no-peers]
"""

import argparse
import platform
from functools import partial

import numpy as np
import runners
import sklearn
from workloads import TARGETS, build

COLUMNS = ("sknested", "FoldSafePipeline", "memory=", "dask-ml")


def measure(name, n_repeats, with_peers):
    work = build(name)
    ways = {"baseline": runners.loop, "sknested": runners.nested}
    peers = {"dask-ml": runners.dask_ml_loop} if runners.DaskGridSearchCV else {}
    if runners.is_pipeline(work):
        ways["FoldSafePipeline"] = runners.fold_safe_nested
        peers["memory="] = runners.cached_loop
    runners.nested(work)  # imports and one-off checks are not part of any way's time
    seconds, results = runners.timed(
        {w: partial(run, work) for w, run in ways.items()}, n_repeats
    )
    ours = [way for way in COLUMNS[:2] if way in ways]
    gap = max(runners.largest_gap(results[way], results["baseline"]) for way in ours)
    ratios = {way: runners.ratio(seconds, "baseline", way) for way in ways}
    baseline = np.median(seconds["baseline"])
    # The peers are as slow as the baseline, and are timed once.
    for way, run in peers.items() if with_peers else ():
        ratios[way] = baseline / runners.timed({way: partial(run, work)}, 1)[0][way][0]
    return ratios, baseline, gap


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(TARGETS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    print(f"scikit-learn {sklearn.__version__}, Python {platform.python_version()}")
    print(f"| workload | baseline | target | {' | '.join(COLUMNS)} | largest gap |")
    shared = []
    for name in args.workloads:
        with runners.one_quiet_thread():
            ratios, baseline, gap = measure(name, args.repeats, not args.no_peers)
        cells = [f"{ratios[way]:.2f}" if way in ratios else "" for way in COLUMNS]
        missed = min(ratios.get(way, np.inf) for way in COLUMNS[:2]) < TARGETS[name]
        print(
            f"| {name} | {baseline:.1f} s | {TARGETS[name]} | {' | '.join(cells)} | "
            f"{gap:.0e} |{' below target' if missed else ''}",
            flush=True,
        )
        shared += [ratios] if name != "opaque" else []
    for way in ("sknested", "dask-ml"):
        if shared and way in shared[0]:
            mean = np.exp(np.mean([np.log(ratios[way]) for ratios in shared]))
            print(f"Geometric mean of {way}, without opaque: {mean:.2f}")


if __name__ == "__main__":
    main()
