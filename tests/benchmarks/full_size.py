"""Whole nested runs at five folds against the one search that they replace.

python tests/benchmarks/full_size.py [--others] [--n-jobs 2] [--ways ...] [search ...]

A ratio is the one search's time over the way's: CPU time with one worker, and wall time
with more. It fails if a score or an exact run's winner differs from scikit-learn's.
"""

import argparse

import numpy as np
import runners
from full_searches import MAIN, OTHERS
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from workloads import with_folds

from sknested import NestedSearchCV

OPTIONS = {
    "default": {},
    "share_folds": {"share_folds": True},
    "screen": {"screen": True},
}


def outer_searches(search, work):
    """Run the part of the loop by hand that comes on top of the one search."""
    for train, test in work.inner.split(work.X, work.y):
        fitted = runners.fit(search, work, train)
        fitted.score(runners.take(work.X, test), work.y[test])


def measure(work, ways, n_jobs):
    """Return the one search's seconds, each way's ratio, and a remark on screening."""
    search = runners.search_for(work, GridSearchCV, n_jobs=n_jobs)
    if n_jobs > 1:  # starts the workers, and imports the libraries there
        runners.fit(search, work, np.arange(200))
        runners.fit(NestedSearchCV(search, screen=True), work, np.arange(200))
    clock = "cpu" if n_jobs == 1 else "wall"
    run = runners.timed(runners.fit, search, work)
    baseline, plain = getattr(run, clock), run.result
    ratios, remark = [], ""
    for way in ways:
        if way == "loop":
            seconds = getattr(runners.timed(outer_searches, search, work), clock)
            ratios.append(baseline / (baseline + seconds))
            continue
        run = runners.timed(runners.fit, NestedSearchCV(search, **OPTIONS[way]), work)
        ratios.append(baseline / getattr(run, clock))
        nested = run.result
        assert not [note for note in nested._record.notes if "trusted" in note]
        ours, theirs = (s.cv_results_["mean_test_score"] for s in (nested, plain))
        is_scored = nested.cv_results_.get("finalist", slice(None))
        assert_allclose(ours[is_scored], theirs[is_scored], rtol=1e-9, atol=1e-9)
        is_same = nested.best_index_ == plain.best_index_
        assert is_same or way == "screen"
        if way == "screen":
            winner = (
                "same"
                if is_same
                else f"rank {plain.cv_results_['rank_test_score'][nested.best_index_]}"
            )
            remark = f"{is_scored.sum()} of {len(ours)}, {winner}"
    return baseline, ratios, remark


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("searches", nargs="*")
    parser.add_argument("--others", action="store_true")
    parser.add_argument("--n-jobs", type=int, default=1)
    ways = ["loop", *OPTIONS]
    parser.add_argument("--ways", nargs="+", choices=ways, default=ways)
    args = parser.parse_args()
    suite, rows = OTHERS if args.others else MAIN, []
    print(f"| search | one search | {' | '.join(args.ways)} | finalists, winner |")
    for name in args.searches or suite:
        with runners.one_quiet_thread():
            work = with_folds(suite[name](), 5, 5)
            baseline, ratios, remark = measure(work, args.ways, args.n_jobs)
        rows.append(ratios)
        figures = " | ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"| {name} | {baseline:.1f} s | {figures} | {remark} |", flush=True)
    means = " | ".join(f"{mean:.2f}" for mean in np.exp(np.log(rows).mean(axis=0)))
    print(f"| Geometric mean | | {means} | |")


if __name__ == "__main__":
    main()
