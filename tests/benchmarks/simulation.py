"""Coverage of the intervals, and false-positive rates of the tests.

python tests/benchmarks/simulation.py {intervals,compare,permutation}
    [--replications 500] [--jobs 2] [--cache FOLDER]

The truth is the final model's score on 20,000 fresh rows. --cache keeps the fitted
reports, so that a changed interval can be tried without fitting again.
"""

import argparse
import warnings

import numpy as np
from joblib import Memory, Parallel, delayed
from scenarios import ALPHAS, SCENARIOS, Population
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import check_scoring

from sknested import NestedSearchCV, compare, permutation_test

N_FRESH = 20_000


def replicate(name, seeds):
    """Return a report and the true scores for each seed."""
    warnings.simplefilter("ignore")
    scenario, outcomes = SCENARIOS[name], []
    for seed in seeds:
        if not outcomes:
            fresh = scenario.population.draw(N_FRESH, np.random.default_rng([1, seed]))
        X, y, groups = scenario.population.draw(
            scenario.n_rows, np.random.default_rng([0, seed])
        )
        search = NestedSearchCV(
            scenario.model,
            scenario.grid,
            scoring=scenario.metrics,
            cv=3,
            outer_cv=scenario.outer_cv(seed),
        ).fit(X, y, groups=groups)
        model = search.best_estimator_
        outcomes.append(
            (search.report(), check_scoring(model, scenario.metrics)(model, *fresh[:2]))
        )
    return outcomes


def intervals(run):
    print("| scenario | metric | auto | corrected_t | width ratio | faulty |")
    cells = []
    for name, scenario in SCENARIOS.items():
        outcomes = run(replicate, name)
        for metric in scenario.metrics:
            truth = np.array([scores[metric] for _, scores in outcomes])
            auto, corrected = (
                np.array([r.interval(metric, method=method)[1:] for r, _ in outcomes])
                for method in ("auto", "corrected_t")
            )
            covered = [
                np.mean((i[:, 0] <= truth) & (truth <= i[:, 1]))
                for i in (auto, corrected)
            ]
            widths = [
                np.nan_to_num(np.diff(limits)).mean() for limits in (auto, corrected)
            ]
            low, high = (
                (-np.inf, 0)
                if "neg_" in metric
                else (-np.inf if metric == "r2" else 0, 1)
            )
            is_sound = (
                (low <= auto[:, 0]) & (auto[:, 0] < auto[:, 1]) & (auto[:, 1] <= high)
            )
            ratio = widths[0] / widths[1]
            cells.append(
                [
                    *covered,
                    np.nan if scenario.outer == "repeated" else ratio,
                    np.sum(~is_sound),
                ]
            )
            print(
                f"| {name} | {metric} | {covered[0]:.1%} | {covered[1]:.1%} | "
                f"{ratio:.2f} | {cells[-1][3]} |",
                flush=True,
            )
    auto, corrected, ratios, faulty = np.transpose(cells)
    print(f"{len(cells)} cells. auto: mean {auto.mean():.1%}, worst {auto.min():.1%}")
    print(f"corrected_t: mean {corrected.mean():.1%}, worst {corrected.min():.1%}")
    print(f"Median width ratio without repeats: {np.nanmedian(ratios):.2f}")
    print(f"Intervals without width or out of range: {faulty.sum():.0f}")


def compare_equals(name, seeds):
    """Compare one model on two halves of the features, which are equally good."""
    warnings.simplefilter("ignore")
    scenario, pvalues = SCENARIOS[name], []
    for seed in seeds:
        rng = np.random.default_rng([2, seed])
        X, y, groups = scenario.population.draw(scenario.n_rows, rng)
        # The signal is spread evenly over the first five features.
        views = {"first": X[:, [0, 1, 5, 6]], "second": X[:, [2, 3, 7, 8]]}
        searches = {
            view: NestedSearchCV(
                scenario.model,
                scenario.grid,
                cv=3,
                outer_cv=scenario.outer_cv(seed),
                refit=False,
            ).fit(columns, y, groups=groups)
            for view, columns in views.items()
        }
        pvalues.append(compare(searches)["pvalue"][0])
    return pvalues


def permute_noise(group_size, seeds):
    warnings.simplefilter("ignore")
    pvalues = []
    for seed in seeds:
        population = Population(0, group_size=group_size)
        X, y, groups = population.draw(60, np.random.default_rng([3, seed]))
        search = NestedSearchCV(RidgeClassifier(), ALPHAS, cv=2, scoring="roc_auc")
        result = permutation_test(
            search, X, y, groups=groups, n_permutations=19, random_state=seed
        )
        pvalues.append(result.pvalue)
    return pvalues


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["intervals", "compare", "permutation"])
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cache")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(args.replications)

    def run(function, setting):
        cached = Memory(args.cache, verbose=0).cache(function)
        batches = (delayed(cached)(setting, seeds[i : i + 50]) for i in seeds[::50])
        return [outcome for batch in Parallel(args.jobs)(batches) for outcome in batch]

    def rejections(function, settings):
        for label, setting in settings.items():
            rate = np.mean(np.array(run(function, setting)) <= 0.05)
            print(f"{args.study}, {label}: rejects in {rate:.1%} of runs", flush=True)

    if args.study == "intervals":
        intervals(run)
    elif args.study == "compare":
        names = ["plain", "groups", "trees", "3 repeats", "regression"]
        rejections(compare_equals, dict(zip(names, names)))
    else:
        rejections(permute_noise, {"ungrouped": 1, "one label per group": 3})


if __name__ == "__main__":
    main()
