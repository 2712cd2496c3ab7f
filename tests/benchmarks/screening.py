"""What screen=True trades: its bias, its final model's regret, and its coverage.

python tests/benchmarks/screening.py [--draws 200] [scenario ...]

Each study draws its rows from a population, and the truth is the final model's accuracy
on 2,000 other rows. The first three columns are errors: of the nested score with
screen=True and with share_folds=True, and of best_score_. The regret is the truth of
GridSearchCV's model minus that of ours, and "other" is how often the two differ.
All figures but the shares are in points of accuracy, with their standard errors.
"""

import argparse

import numpy as np
from public_data import load
from runners import one_quiet_thread
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier

from sknested import NestedSearchCV

N_NEW_ROWS = 2000
MODELS = {
    "forest": (
        RandomForestClassifier(random_state=0),
        {"n_estimators": [5, 15], "max_depth": [2, 5, None], "max_features": [1, 4]},
    ),
    "boosting": (
        XGBClassifier(n_jobs=1, max_bin=32),
        {"n_estimators": [5, 15, 30], "max_depth": [1, 3], "learning_rate": [0.1, 0.5]},
    ),
    "svc": (
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.003, 0.03, 0.3, 3]},
    ),
}
# The model, the population and the rows of a study.
SCENARIOS = {
    "forest-noise": ("forest", "noise", 100),
    "boosting-noise": ("boosting", "noise", 100),
    "svc-noise": ("svc", "noise", 100),
    "forest-spam": ("forest", "spam", 200),
    "boosting-churn": ("boosting", "churn", 400),
    "svc-jobs": ("svc", "jobs", 200),
}


def draw(population, n_rows, rng):
    if population == "noise":
        return rng.normal(size=(n_rows, 8)), rng.integers(2, size=n_rows)
    X, y = load(population)
    rows = rng.permutation(len(y))[:n_rows]
    return X.to_numpy()[rows], y[rows]


def study(model, population, n_rows, seed):
    """Return the three errors, the regret, a changed winner, coverage and the width."""
    X, y = draw(population, n_rows + N_NEW_ROWS, np.random.default_rng(seed))
    own, new = (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])
    cv = StratifiedKFold(5, shuffle=True, random_state=seed)
    screened = NestedSearchCV(*MODELS[model], cv=cv, screen=True, on_leak="ignore")
    screened.fit(*own)
    plain = clone(screened).set_params(screen=False, share_folds=True).fit(*own)
    truth, plain_truth = screened.score(*new), plain.score(*new)
    _, low, high = screened.report().interval()
    return (
        screened.nested_score_ - truth,
        plain.nested_score_ - plain_truth,
        plain.best_score_ - plain_truth,
        plain_truth - truth,
        screened.best_index_ != plain.best_index_,
        low <= truth <= high,
        high - low,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--draws", type=int, default=200)
    args = parser.parse_args()
    print("| | screen | share_folds | best_score_ | regret | other | covers | width")
    for name in args.scenarios or SCENARIOS:
        with one_quiet_thread():
            found = 100 * np.array(
                [study(*SCENARIOS[name], s) for s in range(args.draws)]
            )
        means, errors = (
            found.mean(axis=0),
            found.std(axis=0, ddof=1) / len(found) ** 0.5,
        )
        gaps = " | ".join(f"{m:+.1f} ± {e:.1f}" for m, e in zip(means[:4], errors))
        print(
            f"| {name} | {gaps} | {means[4]:.0f}% | {means[5]:.1f}% | {means[6]:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
