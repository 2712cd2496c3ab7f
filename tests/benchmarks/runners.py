"""Ways to run one workload, and timing them against each other."""

import gc
import tempfile
import warnings
from contextlib import contextmanager
from time import perf_counter

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing as take
from threadpoolctl import threadpool_limits

from sknested import FoldSafePipeline, NestedSearchCV

try:
    from dask_ml.model_selection import GridSearchCV as DaskGridSearchCV
except ImportError:
    DaskGridSearchCV = None


@contextmanager
def one_quiet_thread():
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def loop(work, search_class=GridSearchCV, **settings):
    """Fit and score one search per outer fold, and fit one on all rows."""

    def fit(X, y, groups):
        search = search_class(work.model, work.grid, cv=work.inner, **settings)
        return search.fit(X, y, **({} if groups is None else {"groups": groups}))

    searches, scores = [], []
    for train, test in work.outer.split(work.X, work.y, work.groups):
        groups = None if work.groups is None else work.groups[train]
        searches.append(fit(take(work.X, train), work.y[train], groups))
        scores.append(searches[-1].score(take(work.X, test), work.y[test]))
    searches.append(fit(work.X, work.y, work.groups))
    return [s.best_params_ for s in searches], scores, [s.cv_results_ for s in searches]


def cached_loop(work):
    with tempfile.TemporaryDirectory() as folder:
        return loop(work._replace(model=clone(work.model).set_params(memory=folder)))


def dask_ml_loop(work):
    return loop(work, DaskGridSearchCV, scheduler="synchronous", iid=False)


def nested(work, **settings):
    search = NestedSearchCV(
        work.model, work.grid, cv=work.inner, outer_cv=work.outer, **settings
    )
    search.fit(work.X, work.y, groups=work.groups)
    return (
        [*search.best_params_per_fold_, search.best_params_],
        search.outer_results_["test_score"],
        [*search.inner_results_, search.cv_results_],
    )


def fold_safe_nested(work):
    return nested(work._replace(model=FoldSafePipeline(work.model.steps)))


def is_pipeline(work):
    return isinstance(work.model, Pipeline)


def largest_gap(ours, theirs):
    """Return the largest difference of any score; raise if results disagree."""
    if ours[0] != theirs[0]:
        raise AssertionError(f"The winners differ: {ours[0]} and {theirs[0]}")
    gaps = [np.abs(np.subtract(ours[1], theirs[1])).max()]
    for first, second in zip(ours[2], theirs[2], strict=True):
        splits = [key for key in second if key.startswith("split") and "_test_" in key]
        gaps += [np.abs(first[key] - second[key]).max() for key in splits]
    if not np.max(gaps) <= 1e-9:
        raise AssertionError(f"Scores differ by {np.max(gaps)}")
    return max(gaps)


def timed(runs, n_repeats):
    """Time named functions in turns. Return seconds per repeat, and the results."""
    seconds, results = {name: [] for name in runs}, {}
    for _ in range(n_repeats):
        for name, run in runs.items():
            gc.collect()
            start = perf_counter()
            results[name] = run()
            seconds[name].append(perf_counter() - start)
    return {name: np.array(times) for name, times in seconds.items()}, results


def ratio(seconds, slow, fast):
    return float(np.median(seconds[slow] / seconds[fast]))
