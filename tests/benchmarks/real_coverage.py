"""Coverage of the default and the pooled intervals, and false positives of the tests.

python tests/benchmarks/real_coverage.py {intervals,compare,shifts} [--draws 300]
    [--first-seed 0]

Each study draws some rows from a large population. The truth is the final model's score
on the other rows. `intervals` fails if the pooled intervals cover under 94% on average,
and the other two fail if a test rejects a true null in over 7% of the draws. The
notes' thresholds and the blocks of time were chosen on the seeds 0 to 299, and the
variance factors of `compare` on 1000 to 1199.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from dataclasses import replace

import numpy as np
from populations import STUDIES, Study, population
from ridge_search import CLASSIFICATION, MAE, MSE, REGRESSION, score
from sklearn.linear_model import Ridge

from sknested import (
    NestedReport,
    NestedSearchCV,
    WalkForwardSplit,
    compare,
    permutation_test,
)
from sknested._inspection.doubts import doubts_about

MEANS_OVER_ROWS = ("accuracy", MSE, MAE)


def one_draw(study, seed):
    """Yield the kind of interval, its metric, the limits, the truth and any note."""
    X, y, subgroup, *_ = population(study.source)
    rows = study.draw_rows(seed)
    report, final = study.run(rows, seed)
    output, weights = final(X), study.weights()
    weights = np.ones(len(y)) if weights is None else weights
    weights[rows] = 0
    metrics = study.search.metrics
    pooled = report.evaluate()
    as_pooled = replace(report._record, pooled=metrics)
    for metric, *limits in zip(metrics, pooled["low"], pooled["high"]):
        truth = score(metric, y, output, weights)[0]
        yield "pooled", metric, limits, truth, doubts_about(as_pooled, metric)
        if study.design != "leave-one-out" or metric in MEANS_OVER_ROWS:
            notes = doubts_about(report._record, metric)
            yield "default", metric, report.interval(metric)[1:], truth, notes
    metric = MAE if metrics == REGRESSION else "accuracy"
    found = report.evaluate(metric, by=subgroup[rows])
    truth = score(metric, y, output, weights * subgroup)[0]
    yield "subgroup", metric, (found["low"][-1], found["high"][-1]), truth, []
    if metrics == CLASSIFICATION:
        found = report.evaluate("sensitivity")
        truth = score("sensitivity", y, output, weights)[0]
        yield "sensitivity", "", (found["low"][0], found["high"][0]), truth, []


def intervals(seeds):
    print(
        "| study | interval | draws | covers | too optimistic | width | noted "
        "| of misses |"
    )
    cells = defaultdict(list)
    for family, studies in STUDIES.items():
        for study in studies:
            draws = defaultdict(list)
            for seed in seeds:
                for kind, metric, limits, truth, notes in one_draw(study, seed):
                    draws[kind, metric].append((*limits, truth, bool(notes)))
            for (kind, metric), values in draws.items():
                values = np.array(values)
                low, high, truth, noted = values[~np.isnan(values[:, 0])].T
                missed = (truth < low) | (high < truth)
                cells[kind].append((family, metric, 1 - missed.mean(), noted.mean()))
                print(
                    f"| {study} | {kind} {metric} | {len(low)} "
                    f"| {1 - missed.mean():.1%} "
                    f"| {np.mean(truth < low):.1%} | {np.median(high - low):.3g} | "
                    f"{noted.mean():.0%} | {noted[missed].sum():.0f}/{missed.sum()} |",
                    flush=True,
                )
    for kind, found in cells.items():
        families, metrics, covered, noted = map(np.array, zip(*found))
        parts = {"all": covered >= 0}
        parts |= {name: families == name for name in STUDIES if name in families}
        parts |= {name: metrics == name for name in dict.fromkeys(metrics) if name}
        for name, chosen in parts.items():
            own, sound = covered[chosen], chosen & (covered >= 0.9)
            print(
                f"{kind}, {name}: {len(own)} cells, mean {own.mean():.1%}, worst "
                f"{own.min():.1%}; notes in sound cells {noted[sound].mean():.1%}"
            )
    means = [np.mean([c[2] for c in cells[kind]]) for kind in ("pooled", "subgroup")]
    return min(means) >= 0.94


# The two sets of columns are equally useful in these populations.
EQUAL_MODELS = [
    Study("noise", 100, "ridge", "accuracy"),
    Study("even signal", 100, "ridge", "accuracy"),
    Study("even signal", 100, "ridge", "accuracy", "3 x 5 folds"),
    Study("even signal", 30, "ridge", "accuracy", "leave-one-out"),
    Study("even signal", 600, "ridge", "accuracy"),
    Study("even signal, patients", 200, "ridge", "accuracy"),
    Study("series", 200, "ridge", MSE),
    Study("panel with memory", 600, "ridge", MSE),
]


def compare_equals(seeds):
    rates = []
    for study in EQUAL_MODELS:
        metrics, pvalues = study.search.metrics, []
        for seed in seeds:
            rows, reports = study.draw_rows(seed), {}
            for columns in ((1, 2), (3, 4)):
                result = study.run(rows, seed, list(columns))[0]._record
                reports[columns] = NestedReport(replace(result, pooled=metrics))
            pvalues.append([compare(reports, metric=m)["pvalue"][0] for m in metrics])
        own = np.mean(np.array(pvalues) <= 0.05, axis=0)
        print(
            study, *(f"| {m} {rate:.1%}" for m, rate in zip(metrics, own)), flush=True
        )
        rates.extend(own)
    print(f"{len(rates)} cells, mean {np.mean(rates):.1%}, worst {max(rates):.1%}")
    return max(rates) <= 0.07


def shifts(seeds):
    """Test features against the targets of another stretch of time."""
    study = Study("panel with memory", 600, "ridge", MSE)
    X, y, _, times, _ = population(study.source)
    search = NestedSearchCV(Ridge(), scoring=MSE, outer_cv=WalkForwardSplit(2))
    pvalues = []
    for seed in seeds:
        rows, others = study.draw_rows(seed), study.draw_rows(seed + 10**6)
        options = {"groups": times[rows], "n_permutations": 19, "random_state": seed}
        pvalues.append(permutation_test(search, X[rows], y[others], **options).pvalue)
    rate = np.mean(np.array(pvalues) <= 0.05)
    print(f"{study}: rejects in {rate:.1%}")
    return rate <= 0.07


def main():
    studies = {"intervals": intervals, "compare": compare_equals, "shifts": shifts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    error = np.sqrt(0.05 * 0.95 / args.draws)
    print(
        f"{args.draws} draws; a rate of 95% or 5% has a standard error of {error:.1%}"
    )
    sys.exit(
        not studies[args.study](range(args.first_seed, args.first_seed + args.draws))
    )


if __name__ == "__main__":
    main()
