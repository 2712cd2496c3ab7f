"""What FoldSafePipeline adds to one short fit, as ratios within one run.

python tests/benchmarks/guards.py [--repeats 41] [NAME ...]
"""

import argparse

import numpy as np
import pandas as pd
import runners
from scipy import sparse, stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_regression
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from workloads import build

from sknested import make_fold_safe_pipeline


class Clipper(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.limits_ = X.quantile([0.01, 0.99]).to_numpy()
        return self

    def transform(self, X):
        return np.clip(X.to_numpy(), *self.limits_)


def cases():
    tall = make_regression(100_000, 50, random_state=0)
    wide = make_classification(500, 10_000, random_state=0)
    small = make_classification(1000, 20, random_state=0)
    rng = np.random.default_rng(0)
    counts = sparse.random(100_000, 2000, 0.02, "csr", random_state=rng)
    text = build("text", rows=2)
    numbers = [f"x{column}" for column in range(10)]
    frame = pd.DataFrame(tall[0][:, :10], columns=numbers)
    frame["site"] = rng.choice(list("abcdefgh"), len(frame))
    by_row = FunctionTransformer(lambda X: stats.zscore(X, axis=1))
    noise = FunctionTransformer(lambda X: X + rng.normal(size=X.shape))
    network = MLPClassifier(max_iter=30, random_state=0)

    def by_column(step):
        return make_column_transformer((step, numbers), (OneHotEncoder(), ["site"]))

    return {
        "text": ([TfidfVectorizer(), MultinomialNB()], text.X, text.y),
        "scaler": ([StandardScaler(), Ridge()], *tall),
        "sparse": ([LogisticRegression()], counts, np.arange(100_000) % 2),
        "columns": ([by_column(StandardScaler()), Ridge()], frame, tall[1]),
        "class": ([by_column(Clipper()), Ridge()], frame, tall[1]),
        "small": ([by_row, network], *small),
        "noise": ([noise, network], *small),
        "tall": ([by_row, Ridge()], *tall),
        "wide": ([by_row, LogisticRegression()], *wide),
    }


def measure(name, steps, X, y, n_repeats):
    pipelines = (
        make_pipeline(*steps),
        make_fold_safe_pipeline(*steps, on_leak="ignore"),
        make_fold_safe_pipeline(*steps),
    )
    # In turns, so that a change in the machine's speed affects all three.
    plain, unguarded, guarded = np.transpose(
        [[runners.timed(p.fit, X, y).wall for p in pipelines] for _ in range(n_repeats)]
    )
    off, stock = (np.median(guarded / other) - 1 for other in (unguarded, plain))
    print(
        f"{name}: {off:+.1%} over on_leak='ignore', {stock:+.1%} over Pipeline, on a "
        f"fit of {np.median(plain):.2f} s",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--repeats", type=int, default=41)
    args = parser.parse_args()
    known = cases()
    with runners.one_quiet_thread():
        for name in args.names or known:
            measure(name, *known[name], args.repeats)
