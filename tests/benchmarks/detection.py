"""How often the probe refuses a leaking function, and a harmless one.

python tests/benchmarks/detection.py [--seeds 10] [--nested]
"""

import argparse
import os
from functools import partial

import numpy as np
import pandas as pd
import runners
from joblib import Parallel, delayed
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sknested import LeakageError, make_fold_safe_pipeline

DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "heavy tails": lambda rng, shape: rng.standard_t(2, shape),
    "counts": lambda rng, shape: rng.poisson(2, shape),
    "binary": lambda rng, shape: rng.random(shape) < rng.choice([0.05, 0.5, 0.9]),
}


def table(draw, seed):
    """Numbers, scattered groups, a skewed category, and three kinds of gap."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.choice([12, 40, 150, 600, 5000]), rng.choice([3, 8, 30])
    X = pd.DataFrame(DRAWS[draw](rng, (n_rows, n_columns)), dtype=float).add_prefix("x")
    X["group"] = rng.integers(max(n_rows // rng.choice([2, 5, 40]), 2), size=n_rows)
    X["kind"] = rng.choice(list("abcd"), n_rows, p=[0.85, 0.1, 0.04, 0.01])
    gaps = {"missing": np.nan, "infinite": np.inf, "coded": -999, "unknown": None}
    for name, gap in gaps.items():
        X[name] = X["kind" if gap is None else "x2"]
        X.loc[rng.choice(n_rows, rng.choice([1, 3, n_rows // 3])), name] = gap
    return X


def clip_by_spread(x, width):
    return x.clip(x.mean() - width * x.std(), x.mean() + width * x.std())


def clip_by_quartiles(x):
    low, high = x.quantile([0.25, 0.75])
    return x.clip(2.5 * low - 1.5 * high, 2.5 * high - 1.5 * low)


def cap_infinity(x):
    return x.clip(upper=x[np.isfinite(x)].max())


def shares(column):
    return column.map(column.value_counts(normalize=True))


def hidden_dropout(x):
    return x * (np.frombuffer(os.urandom(len(x)), np.uint8) > 0)


LEAKING = {
    "z-score": lambda X: stats.zscore(X.x1),
    "minus the median": lambda X: X.x1 - X.x1.median(),
    "minus the maximum": lambda X: X.x1 - X.x1.max(),
    "above the mean": lambda X: X.x1 > X.x1.mean(),
    "in the top 5%": lambda X: X.x1 > X.x1.quantile(0.95),
    "rank": lambda X: X.x1.rank(pct=True),
    "bins": lambda X: pd.cut(X.x1, 4, labels=False),
    "clip by quantiles": lambda X: X.x1.clip(*X.x1.quantile([0.01, 0.99])),
    "clip by spread": lambda X: clip_by_spread(X.x1, 3),
    "clip by quartiles": lambda X: clip_by_quartiles(X.x1),
    "winsorise": lambda X: stats.mstats.winsorize(X.x1.to_numpy(), 0.05).data,
    "refit PCA": lambda X: PCA(2).fit_transform(X.iloc[:, :3]),
    "fill with the mean": lambda X: X.missing.fillna(X.missing.mean()),
    "fill with the median": lambda X: X.missing.fillna(X.missing.median()),
    "fill with the minimum": lambda X: X.missing.fillna(X.missing.min()),
    "fill with the mode": lambda X: X.unknown.fillna(X.unknown.mode()[0]),
    "fill forward": lambda X: X.missing.ffill(),
    "fill infinity": lambda X: cap_infinity(X.infinite),
    "fill a code": lambda X: SimpleImputer(missing_values=-999).fit_transform(
        X[["coded"]]
    ),
    "dummies": lambda X: pd.get_dummies(X.kind),
    "category codes": lambda X: X.kind.astype("category").cat.codes,
    "frequency": lambda X: shares(X.kind),
    "lump rare categories": lambda X: X.kind.where(shares(X.kind) > 0.05, "other"),
    "group mean": lambda X: X.groupby("group").x1.transform("mean"),
    "group size": lambda X: X.groupby("group").x1.transform("size"),
    "lag": lambda X: X.x1.shift(7),
    "rolling mean": lambda X: X.x1.rolling(20).mean(),
    "running maximum": lambda X: X.x1.cummax(),
}
HARMLESS = {
    "z-score by row": lambda X: stats.zscore(X.iloc[:, :3], axis=1),
    "single precision": lambda X: X.iloc[:, :3].to_numpy("f") @ np.ones((3, 40), "f"),
    "fill with a constant": lambda X: X.fillna({"missing": 0, "unknown": "none"}),
    "new index": lambda X: X.reset_index(drop=True),
    "change types": lambda X: X.astype({"kind": "category", "x1": str}),
    "seeded noise": lambda X: X.x1 + np.random.default_rng(0).normal(size=len(X)),
    "unseeded noise": lambda X: X.x1 + np.random.default_rng().normal(size=len(X)),
    "Poisson draws": lambda X: np.random.poisson(X.x1.abs()),
    "dropout from the system": lambda X: hidden_dropout(X.x1),
}


def is_refused(function, X, nested):
    step = FunctionTransformer(function)
    if nested:
        step = make_pipeline(FunctionTransformer(), step)
    try:
        with runners.one_quiet_thread():
            make_fold_safe_pipeline(step, DummyRegressor()).fit(X, np.zeros(len(X)))
    except LeakageError:
        return True
    return False


def count_refusals(function, tables, nested):
    return sum(map(partial(is_refused, function, nested=nested), tables))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--nested", action="store_true", help="in an inner Pipeline")
    args = parser.parse_args()
    tables = [table(draw, 100 + seed) for draw in DRAWS for seed in range(args.seeds)]
    for title, functions in (("Leaking", LEAKING), ("Harmless", HARMLESS)):
        counts = Parallel(n_jobs=-1)(
            delayed(count_refusals)(f, tables, args.nested) for f in functions.values()
        )
        for name, count in zip(functions, counts):
            print(f"  {name}: {count} of {len(tables)}")
        total = len(tables) * len(functions)
        print(f"{title}: {sum(counts)} of {total} refused", flush=True)
