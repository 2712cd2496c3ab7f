"""A search to run, and to interrupt, as a process of its own.

python crashing_search.py FOLDER [n_jobs] [FAULT AT]

It prints its results as JSON, and logs each fit to FOLDER/../fits.log. FAULT strikes
once, during fit number AT.
"""

import json
import os
import resource
import signal
import sys
from pathlib import Path

from sklearn.datasets import make_regression
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sknested import NestedSearchCV

# The inner fits, the winners, and the final winner in two folds that chose another.
N_FITS = 4 * 3 * 3 + 4 + 2


class Logged(Lasso):
    def fit(self, X, y):
        with open(os.environ["FIT_LOG"], "ab", buffering=0) as log:
            log.write(b".")
            count = log.tell()
        fault, at, main = os.environ.get("FAULT", "none 0 0").split()
        if count == int(at):
            if fault == "full_disk":
                resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            elif fault == "worker_dies":
                os.kill(os.getpid(), signal.SIGKILL)
            else:
                os.kill(int(main), getattr(signal, fault))
        return super().fit(X, y)


def search(**options):
    model = make_pipeline(FunctionTransformer(lambda X: X + 1), Logged())
    cv = KFold(3, shuffle=True, random_state=0)
    nested = NestedSearchCV(model, {"logged__alpha": [0.1, 1, 10]}, cv=cv, **options)
    nested.fit(*make_regression(60, 5, noise=20, random_state=0))
    tables = [*nested.inner_results_, nested.cv_results_]
    return [nested.nested_score_, *(t["mean_test_score"].tolist() for t in tables)]


if __name__ == "__main__":
    folder, n_jobs, *fault = sys.argv[1:]
    os.environ["FIT_LOG"] = str(Path(folder).parent / "fits.log")
    if fault:
        os.environ["FAULT"] = " ".join([*fault, str(os.getpid())])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(json.dumps(search(checkpoint=folder, n_jobs=int(n_jobs))))
