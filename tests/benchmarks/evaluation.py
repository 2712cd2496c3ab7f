"""CPU seconds of `report.evaluate` with intervals, as the rows grow.

python tests/benchmarks/evaluation.py
"""

import numpy as np
import runners
from sklearn.datasets import make_classification
from sklearn.metrics import cohen_kappa_score, make_scorer
from sklearn.naive_bayes import GaussianNB

from sknested import NestedSearchCV

METRICS = ["accuracy", "f1", "roc_auc", "average_precision", "neg_log_loss", "ppv"]


def seconds(n_rows):
    X, y = make_classification(n_rows, 5, flip_y=0.2, random_state=0)
    labels, rows = np.array(["no", "yes"], dtype=object)[y], np.arange(n_rows)
    search = NestedSearchCV(GaussianNB(), cv=5)
    plain = search.fit(X, labels).report()
    grouped = search.fit(X, labels, groups=rows // 10).report()
    cases = {
        "AUC": lambda: plain.evaluate("roc_auc"),
        "six metrics": lambda: plain.evaluate(METRICS),
        "six metrics in ten subgroups": lambda: plain.evaluate(METRICS, by=rows % 10),
        "six metrics, with groups": lambda: grouped.evaluate(METRICS),
        "kappa, which has no formula": lambda: plain.evaluate(
            make_scorer(cohen_kappa_score)
        ),
    }
    runs = {name: runners.timed(call) for name, call in cases.items()}
    assert all(np.isfinite(run.result["low"]).all() for run in runs.values())
    return {name: run.cpu for name, run in runs.items()}


if __name__ == "__main__":
    columns = {n_rows: seconds(n_rows) for n_rows in (10_000, 100_000)}
    print("| case |", " | ".join(f"{n_rows:,} rows" for n_rows in columns), "|")
    for name in columns[10_000]:
        print(
            f"| {name} |", " | ".join(f"{c[name]:.2f}" for c in columns.values()), "|"
        )
