"""One worker's peak memory, as a multiple of the size of X.

python tests/benchmarks/memory.py
"""

import tracemalloc

import numpy as np
from sklearn.datasets import make_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sknested import NestedSearchCV

if __name__ == "__main__":
    X, y = make_regression(200_000, 100, noise=10, random_state=0)
    for n_folds, n_candidates in ((3, 5), (8, 5), (3, 500)):
        search = NestedSearchCV(
            make_pipeline(StandardScaler(), Ridge()),
            {"ridge__alpha": np.logspace(0, 4, n_candidates)},
            cv=KFold(n_folds, shuffle=True, random_state=0),
        )
        tracemalloc.start()
        search.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{n_folds} folds, {n_candidates} candidates: {peak / X.nbytes:.2f}")
