"""Ways to run one workload, and timing them against each other."""

import gc
import warnings
from contextlib import contextmanager
from time import perf_counter, process_time
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.utils import _safe_indexing as take
from threadpoolctl import threadpool_limits

from sknested import NestedSearchCV


@contextmanager
def one_quiet_thread():
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def search_for(work, grid_search, random_search=RandomizedSearchCV, **settings):
    """Return the unfitted search of a workload."""
    refit = next(iter(work.scoring)) if isinstance(work.scoring, dict) else True
    settings |= {"cv": work.inner, "scoring": work.scoring, "refit": refit}
    if work.n_iter is None:
        return grid_search(work.model, work.grid, **settings)
    return random_search(
        work.model, work.grid, n_iter=work.n_iter, random_state=0, **settings
    )


def fit(search, work, rows=None):
    """Fit a clone of a search on some rows of a workload, by default on all."""
    data = [work.X, work.y, work.groups]
    X, y, groups = (v if v is None or rows is None else take(v, rows) for v in data)
    return clone(search).fit(X, y, **({} if groups is None else {"groups": groups}))


def loop(work, **settings):
    """Fit and score one search per outer fold, and fit one on all rows."""
    search = search_for(work, GridSearchCV, **settings)
    searches, scores = [], []
    for train, test in work.outer.split(work.X, work.y, work.groups):
        searches.append(fit(search, work, train))
        scores.append(searches[-1].score(take(work.X, test), take(work.y, test)))
    searches.append(fit(search, work))
    return [s.best_params_ for s in searches], scores, [s.cv_results_ for s in searches]


def nested(work, **settings):
    """Return the same results as `loop`, from one NestedSearchCV."""
    search = NestedSearchCV(
        search_for(work, GridSearchCV), outer_cv=work.outer, **settings
    )
    search.fit(work.X, work.y, groups=work.groups)
    metric = search.estimator.refit if search.multimetric_ else "score"
    return (
        [*search.best_params_per_fold_, search.best_params_],
        search.outer_results_[f"test_{metric}"],
        [*search.inner_results_, search.cv_results_],
    )


def largest_gap(ours, theirs):
    """Return the largest relative difference of any score; raise if results differ."""
    if repr(ours[0]) != repr(theirs[0]):
        raise AssertionError(f"The winners differ: {ours[0]} and {theirs[0]}")
    found, expected = list(ours[1]), list(theirs[1])
    for first, second in zip(ours[2], theirs[2], strict=True):
        for key in (k for k in second if k.startswith("split") and "_test_" in k):
            found.extend(first[key])
            expected.extend(second[key])
    gaps = np.abs(np.subtract(found, expected)) / np.fmax(np.abs(expected), 1)
    if (np.isnan(found) != np.isnan(expected)).any() or np.nanmax(gaps) > 1e-9:
        raise AssertionError(f"Scores differ by {np.max(gaps)}")
    return np.nanmax(gaps)


class Timed(NamedTuple):
    """The seconds that a call took, in CPU time of this process and in wall time."""

    cpu: float
    wall: float
    result: object


def timed(function, *args, **kwargs):
    gc.collect()
    cpu, wall = process_time(), perf_counter()
    result = function(*args, **kwargs)
    return Timed(process_time() - cpu, perf_counter() - wall, result)
