"""Permutation importance on each outer fold's test rows."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_is_fitted, check_scalar

from .._composites.base import TIME_ORDER
from .._composites.inputs import is_pairwise
from .._engine.context import FitContext, FitOptions, TaskData, prepare_fit
from .._engine.outer_fold import OuterFoldTask
from .._exceptions import warn
from .._inspection.metrics import find_metric, scorer_named
from .._inspection.small_folds import find_small_folds
from .._inspection.stability import feature_labels
from .._model_selection.indices import Split
from .._pipeline.final_search import with_steps_inside
from .._pipeline.fold_safe import FoldSafePipeline
from .._results.result import NestedCVResult, OuterFoldResult
from .._results.same_data import check_same_data
from .._scoring.scorers import Scorers
from .._search import NestedSearchCV
from .._utils.data import Dataset
from .._utils.estimators import (
    clone_with_params,
    is_search,
    kinds_of_candidate,
    representative,
    searched_estimator,
)
from .._utils.parallel import Workers
from .._utils.typing import MatrixLike, RandomStateLike, Scorer, ScoringLike, VectorLike
from .._utils.warning_log import WarningLog
from .importance_task import FoldImportanceTask


def held_out_importance(
    search: NestedSearchCV | FoldSafePipeline,
    X: MatrixLike,
    y: VectorLike | None,
    *,
    scoring: str | Scorer | None = None,
    n_repeats: int = 5,
    random_state: RandomStateLike = None,
    n_jobs: int | None = None,
    **params: Any,
) -> Bunch:
    """Measure how much each outer fold's score drops when one input column is shuffled.

    Columns are shuffled among a fold's test rows, and scored with that fold's winner.
    Each winner is refitted once, unless ``return_estimator=True`` kept it. Correlated
    columns hide each other's importance, and a column that is constant within each
    test set has none.

    Parameters
    ----------
    search : NestedSearchCV or FoldSafePipeline
        A fitted search, or a fitted pipeline that ends in one. It is not changed.

    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The data that ``fit`` got. Other data is refused.

    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets that ``fit`` got.

    scoring : str or callable, default=None
        One metric, by any name that `NestedReport.interval` takes, or a scorer. By
        default that of ``nested_score_``.

    n_repeats : int, default=5
        How often each column is shuffled in each fold.

    random_state : int, RandomState instance or None, default=None
        Controls the shuffles.

    n_jobs : int, default=None
        Number of folds to work on at once.

    **params : dict
        The metadata that ``fit`` got, such as ``sample_weight``. ``groups`` may be left
        out.

    Returns
    -------
    result : Bunch
        ``feature`` (the input's names), ``importances`` of shape
        (n_features, n_outer_splits), and their ``importances_mean`` and
        ``importances_std`` over the folds.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from sknested import NestedSearchCV, held_out_importance
    >>> X, y = load_iris(return_X_y=True)
    >>> search = NestedSearchCV(SVC(), {"C": [1, 10]}).fit(X, y)
    >>> found = held_out_importance(search, X, y, random_state=0)
    >>> found.feature[found.importances_mean.argmax()]
    'x2'
    """
    check_scalar(n_repeats, "n_repeats", Integral, min_val=1)
    rng_or_seed = (
        random_state
        if isinstance(random_state, Integral)
        else check_random_state(random_state)
    )
    fitted = _fitted_search(search)
    result, unfitted = fitted._record, fitted
    if fitted is not search:
        unfitted, params = with_steps_inside(search, params)
    inner = unfitted._search_to_fit()
    if params.get("groups") is None and result.groups is not None:
        params = params | {"groups": result.groups}
    data = Dataset.checked(X, y, {k: v for k, v in params.items() if v is not None})
    check_same_data(result, inner, data)
    _check_columns_can_move(result, inner)
    scorers, key = _one_scorer(scoring, unfitted, inner, data, result)
    is_small = _small_folds(result, scoring)
    with ExitStack() as resources:
        # With nothing to tune and no outer level, this draws no splits.
        with warnings.catch_warnings():
            # Only fit knew the splits, and it has warned of what applies to them.
            warnings.simplefilter("ignore", UserWarning)
            context = prepare_fit(
                _untuned(inner), data, FitOptions(), WarningLog(), resources
            )
        if result.time_order is not None:
            context = replace(
                context, data=data.with_column(TIME_ORDER, result.time_order)
            )
        kept = fitted.outer_results_.get("estimator", [None] * len(result.folds))
        tasks = [
            FoldImportanceTask(
                _winner(inner, fold, split, model, context),
                split,
                fold,
                scorers,
                key,
                n_repeats,
                check_random_state(rng_or_seed).randint(2**31),
                result.description.get("digest") is not None,
            )
            for fold, split, model in zip(result.folds, result.splits, kept)
        ]
        workers = resources.enter_context(
            Workers(TaskData(context.data), context.log, n_jobs)
        )
        found = dict(workers.run(tasks))
    drops, are_same = zip(*(found[idx] for idx in range(len(tasks))))
    _warn_of_other_winners(are_same)
    return _summarise(np.where(is_small, np.nan, np.column_stack(drops)), result)


def _fitted_search(search: BaseEstimator) -> NestedSearchCV:
    nested = search[-1] if isinstance(search, FoldSafePipeline) else search
    if not isinstance(nested, NestedSearchCV):
        raise TypeError(
            "held_out_importance needs a fitted NestedSearchCV, or a FoldSafePipeline "
            f"that ends in one, but got a {type(search).__name__}."
        )
    check_is_fitted(nested)
    return nested


def _check_columns_can_move(result: NestedCVResult, search: BaseEstimator) -> None:
    reason = None
    if result.n_features is None:
        reason = "X has no columns"
    elif any(map(is_pairwise, kinds_of_candidate(search))):
        reason = (
            "the columns of a precomputed kernel are rows of the data, not features"
        )
    elif all(split.test.size == 1 for split in result.splits):
        reason = "every outer test set has a single row"
    if reason:
        raise ValueError(
            f"held_out_importance shuffles each column among a fold's test rows, "
            f"but {reason}."
        )


def _one_scorer(
    scoring: ScoringLike,
    nested: NestedSearchCV,
    inner: BaseEstimator,
    data: Dataset,
    result: NestedCVResult,
) -> tuple[Scorers, str]:
    """Return the one scorer to use, and the name under which it returns its score."""
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError(f"scoring must be one metric, but is {scoring!r}.")
    key = result.key_of(scoring)
    if key is not None:
        scoring = nested.scoring
    elif isinstance(scoring, str):
        scoring = scorer_named(result, scoring)
    key = key or "score"
    if scoring is None and is_search(inner):
        scoring = getattr(inner, "scoring", None)
    resolved = Scorers.resolve(scoring, representative(inner), data.params)
    chosen = [s for s in resolved.scorers if s.name == key] or resolved.scorers[:1]
    return Scorers(tuple(chosen), error_score="raise"), key


def _small_folds(result: NestedCVResult, scoring: ScoringLike) -> np.ndarray:
    """Mark the folds on which a metric would give a number that is not that metric."""
    try:
        metric = find_metric(result, scoring, {}, prefer_last_class=False)
        is_small = find_small_folds(result, metric)
    except ValueError:  # nothing is known of a scorer that needs the model
        return np.zeros(len(result.folds), dtype=bool)
    if is_small.all():
        raise ValueError(
            f"{metric.name} is not defined on any outer test set, since each holds one "
            "value of y. Pass scoring= a mean over rows, such as accuracy, "
            "neg_log_loss or neg_mean_squared_error."
        )
    return is_small


def _untuned(search: BaseEstimator) -> BaseEstimator:
    """Return the estimator below all levels of searches."""
    model = representative(search)
    return search if model is search else _untuned(model)


def _winner(
    search: BaseEstimator,
    fold: OuterFoldResult,
    split: Split,
    kept: BaseEstimator | None,
    context: FitContext,
) -> BaseEstimator | OuterFoldTask:
    """Return a fold's fitted winner if it was kept, and else the task that fits it."""
    if kept is not None and hasattr(kept, "best_estimator_"):
        return kept.best_estimator_
    if kept is not None and (not is_search(kept) or getattr(kept, "refit", True)):
        return kept
    model = searched_estimator(search)
    # Some searches have no estimator that takes the winning parameters.
    is_opaque = model is search or is_search(model)
    winner = model if model is search else clone_with_params(model, fold.params)
    route = context.route_for(winner, context.fit_route)
    return OuterFoldTask(winner, split, route, False, Scorers(()), True, is_opaque)


def _warn_of_other_winners(are_same: tuple[bool, ...]) -> None:
    if not all(are_same):
        warn(
            f"In {are_same.count(False)} of {len(are_same)} outer folds, the winner "
            "does not predict as it did in fit. Either the model is random and has no "
            "fixed random_state, or the data differ from what fit got."
        )


def _summarise(importances: np.ndarray, result: NestedCVResult) -> Bunch:
    is_defined = ~np.isnan(importances).all(axis=0)
    if not is_defined.any():
        raise ValueError(
            "The metric is not defined on any outer test set, so it cannot drop. Pass "
            "scoring= a metric that is defined there."
        )
    if not is_defined.all():
        warn(
            f"The metric is not defined in {(~is_defined).sum()} of {len(is_defined)} "
            "outer folds. Their importances are NaN, and are left out of the mean."
        )
    return Bunch(
        feature=feature_labels(result),
        importances_mean=importances[:, is_defined].mean(axis=1),
        importances_std=importances[:, is_defined].std(axis=1),
        importances=importances,
    )
