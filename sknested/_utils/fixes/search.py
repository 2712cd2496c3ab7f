"""Private names of the hyperparameter searches."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator, GridSearchCV, RandomizedSearchCV

from ..introspection import qualified_name
from ..typing import CVResults, RefitRule, VectorLike
from .callbacks import has_callbacks

BaseSearchCV: Any = GridSearchCV.__base__
_SEARCH_HOOKS = {
    "_run_search": ["evaluate_candidates"],
    "_format_results": ["candidate_params", "n_splits", "out", "more_results"],
    "_select_best_index": ["refit", "refit_metric", "results"],
}


def is_halving(search: BaseEstimator) -> bool:
    """Tell whether a search's exact type is one of scikit-learn's halving searches."""
    # By name, since the public import would enable these experimental classes.
    names = "sklearn.HalvingGridSearchCV", "sklearn.HalvingRandomSearchCV"
    return qualified_name(type(search)) in names


def should_drive(search: BaseEstimator) -> bool:
    """Tell whether a search does nothing in ``fit`` that the engine would leave out."""
    is_known = type(search) in (GridSearchCV, RandomizedSearchCV) or is_halving(search)
    return is_known and not has_callbacks(search)


def can_drive(search: BaseEstimator) -> bool:
    """Tell whether this search's private methods can be given our scores."""
    if not should_drive(search):
        return False
    hooks = dict(_SEARCH_HOOKS)
    if is_halving(search):
        hooks["_check_input_parameters"] = ["X", "y", "split_params"]
    for name, expected in hooks.items():
        if not hasattr(search, name):
            return False
        found = inspect.signature(getattr(search, name)).parameters
        if [p for p in found if p != "callback_ctx"] != expected:
            return False
    return True


class _SilentContext:
    """Stands for the callback context that ``_run_search`` needs from 1.9 on."""

    def __getattr__(self, name: str) -> Callable[..., "_SilentContext"]:
        return lambda *args, **kwargs: self


def prepare_halving_search(
    search: BaseSearchCV, cv: BaseCrossValidator, n_rows: int, y: VectorLike | None
) -> None:
    """Set the resources of a halving search, as its ``fit`` does first."""
    search._checked_cv_orig, search._n_samples_orig = cv, n_rows
    search._check_input_parameters(X=np.empty((n_rows, 0)), y=y, split_params={})


def drive_search(
    search: BaseSearchCV, evaluate: Callable[..., dict], cv: BaseCrossValidator
) -> None:
    """Let a search propose its candidates, round by round, to ``evaluate``."""
    search.n_splits_ = cv.get_n_splits()
    search._checked_cv_orig = cv
    try:
        if "callback_ctx" in inspect.signature(search._run_search).parameters:
            search._run_search(evaluate, callback_ctx=_SilentContext())
        else:
            search._run_search(evaluate)
    finally:
        del search._checked_cv_orig


def format_results(
    search: BaseSearchCV,
    params: list[dict],
    n_splits: int,
    entries: list[dict],
    more: dict,
) -> CVResults:
    """Build ``cv_results_`` from one record per candidate and split."""
    return search._format_results(params, n_splits, entries, more)


def select_best_index(
    search: BaseSearchCV, rule: RefitRule, metric: str, results: dict
) -> int:
    """Pick the winner as the search itself would."""
    return search._select_best_index(rule, metric, results)


def result_attributes(search: BaseSearchCV, results: dict, winner: int) -> CVResults:
    """Return the attributes under which a search shows its table and winning row.

    From 1.10 on, ``cv_results_`` of a halving search holds the last round alone.
    """
    module = sys.modules[type(search).__module__]
    trim = getattr(module, "_trim_cv_results_to_last_iter", None)
    if trim is None:
        return {"cv_results_": results, "best_index_": winner}
    every_round = {k: v for k, v in results.items() if k != "rank_test_score"}
    last_round, row = trim(every_round, winner)
    return {
        "all_cv_results_": every_round,
        "cv_results_": last_round,
        "best_index_": row,
    }
