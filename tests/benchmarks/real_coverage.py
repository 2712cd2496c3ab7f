"""Coverage and width of the intervals, and false positives of the tests.

python tests/benchmarks/real_coverage.py {intervals,external,compare,permutation}
    [--draws 200] [--first-seed 0] [--only TEXT]

Each study draws some rows from a large population, and runs `NestedSearchCV` on them.
The truth is the final model's score on the other rows. A width is the median over the
draws, as a multiple of the ideal one: the central range of estimate minus truth.

The first two fail if the 95% intervals cover under 94% on average, and the other two
if a test rejects a true null too often for its level of 5%.
"""

import argparse
import sys
import time
import warnings
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd
from populations import population
from scipy import stats
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sknested import NestedSearchCV, WalkForwardSplit, compare, permutation_test
from sknested._inspection.uncertainty import doubt_notes

N_TRUTH = 10_000
THRESHOLD = 0.2
MAE, RMSE = "neg_mean_absolute_error", "neg_root_mean_squared_error"
ALPHAS = {"alpha": [1, 30, 1000]}
MODELS = {
    "ridge": (Ridge(), ALPHAS),
    "linear": (RidgeClassifier(), ALPHAS),
    "logistic": (
        LogisticRegression(solver="newton-cholesky"),
        {"C": [0.03, 1], "class_weight": [None, "balanced"]},
    ),
    "bayes": (GaussianNB(), {"var_smoothing": [1e-3, 0.1, 1]}),
    "tree": (DecisionTreeClassifier(random_state=0), {"max_depth": [2, 3, 5]}),
    "forest": (RandomForestClassifier(25, random_state=0), {"max_depth": [3, None]}),
    "boosting": (HistGradientBoostingRegressor(), {"max_iter": [10, 30]}),
}


class Study(NamedTuple):
    """About `n_rows` rows of a population, in whole groups, and what is fitted on them.

    `tune` is the metric that picks winners.
    """

    source: str
    n_rows: int
    model: str
    tune: str
    design: str = "5 folds"

    def __str__(self):
        return f"{self.source}, {self.n_rows} rows, {self.model}, {self.design}"

    def draw(self, seed):
        """Return the rows of one study. A draw with under 7 of a class is repeated."""
        _, y, _, groups, is_ordered = population(self.source)
        rng = np.random.default_rng([seed, crc32(str(self).encode())])
        groups = np.arange(len(y)) if groups is None else groups
        total = groups.max() + 1
        n_groups = round(self.n_rows * total / len(y))
        while True:
            chosen = rng.choice(total, n_groups, replace=False)
            if is_ordered:
                chosen = rng.integers(total - n_groups) + np.arange(n_groups)
            rows = np.flatnonzero(np.isin(groups, chosen))
            if y.dtype == float or np.bincount(y[rows], None, y.max() + 1).min() >= 7:
                return rows if is_ordered else rng.permutation(rows)

    def metadata(self, rows):
        """Return the groups of some rows, and skewed weights, where these apply."""
        *_, groups, is_ordered = population(self.source)
        found = {}
        if is_ordered or (groups is not None and groups.max() + 1 < len(groups)):
            found["groups"] = groups[rows]
        if self.design == "weights":
            size = len(population(self.source).y)
            weights = np.random.default_rng(1).lognormal(0, 0.8, size)
            found["sample_weight"] = weights[rows]
        return found

    def search(self, seed):
        inner, outer = (
            3,
            {
                "3 x 5 folds": ms.RepeatedKFold(n_repeats=3, random_state=seed),
                "shuffle splits": ms.ShuffleSplit(10, test_size=0.2, random_state=seed),
                "leave-one-out": ms.LeaveOneOut(),
            }.get(self.design, 5),
        )
        if population(self.source).is_ordered:
            inner, outer = WalkForwardSplit(2), WalkForwardSplit(5)
        return NestedSearchCV(
            *MODELS[self.model],
            scoring=self.tune,
            cv=inner,
            outer_cv=outer,
            pool=self.design == "pooled" or "auto",
        )

    def fit(self, rows, seed, columns=slice(None)):
        X, y, *_ = population(self.source)
        return self.search(seed).fit(
            X[rows][:, columns], y[rows], **self.metadata(rows)
        )


STUDIES = {
    "Two classes": [
        Study("credit", 50, "linear", "accuracy"),
        Study("churn", 150, "bayes", "roc_auc"),
        Study("default", 600, "bayes", "roc_auc"),
        Study("credit", 300, "logistic", "roc_auc"),
        Study("noise", 150, "tree", "accuracy"),
    ],
    "Regression": [
        Study("hotel", 150, "ridge", RMSE),
        Study("hotel", 40, "ridge", RMSE),
    ],
    "Rare outliers": [
        Study("ames", 50, "ridge", RMSE),
        Study("wage", 50, "ridge", RMSE),
        Study("diamonds", 150, "ridge", RMSE),
    ],
    "Several classes": [
        Study("cut", 150, "bayes", "accuracy"),
        Study("grades", 400, "bayes", "f1_macro"),
    ],
    "Forests and boosting": [
        Study("churn", 200, "forest", "roc_auc"),
        Study("hotel", 300, "boosting", RMSE),
    ],
    "Groups": [
        Study("schools", 600, "linear", "accuracy"),
        Study("pupils", 150, "ridge", RMSE),
        Study("patients, one label", 400, "linear", "accuracy"),
        Study("sites", 1500, "linear", "accuracy"),
    ],
    "Shuffle splits": [
        Study("credit", 200, "linear", "roc_auc", "shuffle splits"),
        Study("hotel", 150, "ridge", RMSE, "shuffle splits"),
    ],
    "Weights, repeats, leave-one-out": [
        Study("credit", 150, "linear", "balanced_accuracy", "weights"),
        Study("hotel", 150, "ridge", RMSE, "3 x 5 folds"),
        Study("credit", 30, "bayes", "accuracy", "leave-one-out"),
    ],
    "Time order": [
        Study("series with memory", 200, "ridge", RMSE),
        Study("panel with memory", 600, "ridge", RMSE),
    ],
}


def questions(study, search, rows):
    """Yield a name, the arguments of `evaluate`, and the truth for its last row."""
    X, y, subgroup, *_ = population(study.source)
    others = np.setdiff1d(np.arange(len(y)), rows)[:N_TRUTH]
    weights = {"sample_weight": study.metadata(others).get("sample_weight")}
    X, y, inside = X[others], y[others], subgroup[others]
    has_proba = hasattr(search, "predict_proba")
    if y.dtype == float:
        names = [MAE, RMSE, "r2"]
    elif y.max() > 1:
        names = ["accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss"]
    else:
        names = ["accuracy", "balanced_accuracy", "roc_auc", "f1", "recall"]
        names += ["neg_brier_score"] * has_proba
    model = search.best_estimator_
    for name, truth in metrics.check_scoring(model, names)(
        model, X, y, **weights
    ).items():
        yield name, {"scoring": name}, truth
    if study.design == "weights":
        return
    truth = metrics.get_scorer(names[0])(model, X[inside], y[inside])
    yield "a subgroup", {"scoring": names[0], "by": subgroup[rows]}, truth
    if y.dtype != float and y.max() > 1:
        truth = np.mean(model.predict(X[y == y.max()]) == y.max())
        yield "recall of one class", {"scoring": "recall", "by": "class"}, truth
    elif has_proba:
        is_right = (model.predict_proba(X)[:, 1] >= THRESHOLD) == y
        for name, label in (("sensitivity", 1), ("specificity", 0)):
            options = {"scoring": name, "threshold": THRESHOLD}
            yield f"{name} at a threshold", options, is_right[y == label].mean()


def draws_of(study, report, asked, levels=(0.95,)):
    """Yield a record of each question at each level."""
    is_noted = bool(doubt_notes(report._record))
    for name, options, truth in asked:
        for level in levels:
            found = report.evaluate(**options, confidence=level)
            limits = {key: found[key][-1] for key in ("estimate", "low", "high")}
            yield dict(
                limits,
                study=study,
                metric=name,
                level=level,
                truth=truth,
                noted=is_noted,
            )


def judge(draws):
    """Return the figures of one case. Draws without an interval are counted apart."""
    known = draws.dropna()
    covers = (known.low - 1e-12 <= known.truth) & (known.truth <= known.high + 1e-12)
    tail = (1 - draws.name[-1]) / 2
    ideal = np.ptp((known.estimate - known.truth).quantile([tail, 1 - tail]).to_numpy())
    return pd.Series(
        {
            "coverage": 100 * covers.mean(),
            "width": (known.high - known.low).median() / ideal,
            "none": len(draws) - len(known),
            "misses noted": known.noted[~covers].mean(),
        }
    )


def summarise(records):
    """Print each case and the tables of the manual; tell whether coverage is enough."""
    keys = ["family", "study", "metric", "level"]
    draws = pd.DataFrame(records).astype({"study": str}).groupby(keys, sort=False)
    cases = draws[["estimate", "low", "high", "truth", "noted"]].apply(judge)
    usual = cases.xs(0.95, level="level")
    print(usual.droplevel("family").round(2).to_string(), end="\n\n")
    at_all_levels = cases.groupby(keys[:-1]).filter(lambda case: len(case) > 1)
    for table, key in ((usual, "family"), (usual, "metric"), (at_all_levels, "level")):
        if table.empty:
            continue
        figures = table.groupby(key, sort=False).agg(
            cases=("coverage", "size"),
            coverage=("coverage", "mean"),
            worst=("coverage", "min"),
            width=("width", stats.gmean),
            widest=("width", "max"),
        )
        print(figures.round(2).to_string(), end="\n\n")
    mean, width = usual.coverage.mean(), stats.gmean(usual.width)
    print(f"{len(usual)} cases: coverage {mean:.1f}, width {width:.2f}")
    return mean >= 94


def intervals(seeds, only):
    records = []
    for family, studies in STUDIES.items():
        is_plain = family in ("Two classes", "Regression")
        levels = (0.95, 0.8, 0.99) if is_plain else (0.95,)
        for study in (s for s in studies if only in f"{family}: {s}"):
            for seed in seeds:
                rows = study.draw(seed)
                search = study.fit(rows, seed)
                asked = questions(study, search, rows)
                found = draws_of(study, search.report(), asked, levels)
                records += [dict(record, family=family) for record in found]
    return summarise(records)


COHORTS = [
    Study("credit", 100, "logistic", "roc_auc"),
    Study("default", 1000, "logistic", "roc_auc"),
    Study("cut", 150, "bayes", "accuracy"),
    Study("hotel", 150, "ridge", RMSE),
    Study("schools", 600, "linear", "accuracy"),
    Study("patients, mixed", 400, "linear", "accuracy"),
]


def external(seeds, only):
    """Score one model of each study on many cohorts of that size."""
    records = []
    for study in (s for s in COHORTS if only in str(s)):
        X, y, subgroup, *_ = population(study.source)
        train = study.draw(10**6)
        search = study.fit(train, 0).set_params(on_leak="ignore")
        # Cohorts come from the whole population, so the truth is of all rows too.
        asked = list(questions(study, search, train[:0]))
        for rows in map(study.draw, seeds):
            report = search.report(X[rows], y[rows], **study.metadata(rows))
            own = [
                (
                    name,
                    options | {"by": subgroup[rows]} if "subgroup" in name else options,
                    truth,
                )
                for name, options, truth in asked
            ]
            records += [
                dict(r, family=study.source) for r in draws_of(study, report, own)
            ]
    return summarise(records)


def keeps_level(rejections, n_draws):
    """Print each case's rate; tell whether all are within 2.5 errors of 5%."""
    rates = pd.DataFrame(rejections).groupby("case", sort=False).rejects.mean()
    print((100 * rates).round(1).to_string())
    return rates.max() <= 0.05 + 2.5 * np.sqrt(0.05 * 0.95 / n_draws)


# The two sets of columns are equally useful in these populations.
EQUAL_MODELS = [
    Study("noise", 100, "linear", "accuracy", "pooled"),
    Study("even signal", 100, "linear", "accuracy"),
    Study("even signal", 30, "linear", "accuracy", "leave-one-out"),
    Study("even signal, patients", 400, "linear", "accuracy"),
    Study("panel with memory", 600, "ridge", RMSE),
]


def compare_equals(seeds, only):
    rejections = []
    for study in (s for s in EQUAL_MODELS if only in str(s)):
        names = [MAE, "r2"] if study.tune == RMSE else ["accuracy", "roc_auc", "f1"]
        units = ["row", "group"] if "patients" in study.source else ["row"]
        for seed in seeds:
            rows = study.draw(seed)
            searches = {c: study.fit(rows, seed, list(c)) for c in ((1, 2), (3, 4))}
            for name in names:
                for unit in units:
                    pvalue = compare(searches, metric=name, unit=unit)["pvalue"][0]
                    case = f"{study}, {name} by {unit}"
                    rejections.append({"case": case, "rejects": pvalue <= 0.05})
    return keeps_level(rejections, len(seeds))


UNRELATED = [
    Study("even signal", 60, "linear", "roc_auc"),
    Study("even signal, patients", 200, "linear", "accuracy"),
    Study("panel with memory", 600, "ridge", RMSE),
]


def permutations(seeds, only):
    """Test the features of one draw against the targets of another."""
    rejections = []
    for study in (s for s in UNRELATED if only in str(s)):
        X, y, *_ = population(study.source)
        for seed in seeds:
            rows, others = np.sort(study.draw(seed)), np.sort(study.draw(seed + 10**6))
            search = study.search(seed).set_params(param_grid=None, cv=None)
            options = dict(study.metadata(rows), n_permutations=19, random_state=seed)
            pvalue = permutation_test(search, X[rows], y[others], **options).pvalue
            rejections.append({"case": str(study), "rejects": pvalue <= 0.05})
    return keeps_level(rejections, len(seeds))


def main():
    tasks = {
        "intervals": intervals,
        "external": external,
        "compare": compare_equals,
        "permutation": permutations,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a part of a study's name")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    error = np.sqrt(0.05 * 0.95 / args.draws)
    print(
        f"{args.draws} draws; a rate of 95% or 5% has a standard error of {error:.1%}"
    )
    seeds = range(args.first_seed, args.first_seed + args.draws)
    is_met = tasks[args.task](seeds, args.only)
    print(f"{time.process_time():.0f} CPU seconds")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
