"""A search to run, and to interrupt, in a process of its own."""

import os
import resource
import signal
import warnings

from sklearn.datasets import make_regression
from sklearn.linear_model import Lasso
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sknested import NestedSearchCV

# The inner fits, the winners, and the final winner in two folds that chose another.
N_FITS = 4 * 3 * 3 + 4 + 2


class Logged(Lasso):
    """Reads its log and its fault from the environment, which no key covers."""

    def fit(self, X, y):
        with open(os.environ["FIT_LOG"], "ab", buffering=0) as log:
            log.write(b".")
            count = log.tell()
        fault, at = os.environ["FAULT"].split()
        if count == int(at):
            if fault == "full_disk":
                resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
            else:
                signal.raise_signal(getattr(signal, fault))
        return super().fit(X, y)


def search(folder, fault="none", at=0, n_jobs=1):
    """Return the scores and the warnings of a search with a checkpoint in `folder`.

    Each fit adds a byte to fits.log there. `fault` strikes in the process that makes
    fit number `at`.
    """
    os.environ.update(FIT_LOG=str(folder / "fits.log"), FAULT=f"{fault} {at}")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    nested = NestedSearchCV(
        make_pipeline(FunctionTransformer(lambda X: X + 1), Logged()),
        {"logged__alpha": [0.1, 1, 10]},
        cv=KFold(3, shuffle=True, random_state=0),
        checkpoint=folder,
        n_jobs=n_jobs,
    )
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        nested.fit(*make_regression(60, 5, noise=20, random_state=0))
    tables = [*nested.inner_results_, nested.cv_results_]
    scores = [nested.nested_score_, *(t["mean_test_score"].tolist() for t in tables)]
    return scores, [str(warning.message) for warning in raised]
