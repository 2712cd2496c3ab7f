"""Permutation importance on each outer fold's test rows."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyRegressor
from sklearn.inspection import permutation_importance
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted, check_scalar

from .._composites.base import TIME_ORDER
from .._composites.inputs import is_pairwise
from .._engine.candidates import explicit_scorers
from .._engine.context import TaskData, fit_route, route_for
from .._engine.model_scores import score_model
from .._engine.outer_fold import OuterFoldTask
from .._exceptions import warn
from .._inspection.metrics import find_measure, scorer_named
from .._inspection.stability import feature_labels
from .._leakage.caller import EarlierSteps, Step
from .._model_selection.indices import Split
from .._pipeline.final_search import with_steps_inside
from .._pipeline.fold_safe import FoldSafePipeline
from .._results.fold import describe_winner, predictor_for
from .._results.result import NestedCVResult, OuterFoldResult
from .._results.same_data import check_same_data, same_responses
from .._scoring.predictions import EvaluationSet
from .._scoring.scorers import Scorers, is_multimetric
from .._scoring.small_folds import Trial
from .._search import NestedSearchCV
from .._utils.data import Dataset
from .._utils.estimators import (
    SearchInfo,
    clone_with_params,
    is_passthrough,
    is_sampler,
    is_search,
)
from .._utils.indexing import copy_data, is_frame, is_labelled
from .._utils.metadata_routing import ParamMapping, routes_to_steps
from .._utils.parallel import Workers
from .._utils.typing import MatrixLike, Params, RandomStateLike, Scorer, VectorLike
from .._utils.warning_log import WarningLog


def held_out_importance(
    search: NestedSearchCV | Pipeline,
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
    search : NestedSearchCV or Pipeline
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
    fitted = search[-1] if isinstance(search, Pipeline) else search
    if not isinstance(fitted, NestedSearchCV):
        raise TypeError(
            "held_out_importance needs a fitted NestedSearchCV, or a pipeline that "
            f"ends in one, but got a {type(search).__name__}."
        )
    check_is_fitted(fitted)
    result, unfitted = fitted._record, fitted
    steps, params = _stock_steps(search, params)
    if isinstance(search, FoldSafePipeline):
        unfitted, params = with_steps_inside(search, params)
    info = SearchInfo.of(unfitted._search_to_fit())
    if params.get("groups") is None and result.groups is not None:
        params = params | {"groups": result.groups}
    data = Dataset.checked(X, y, {k: v for k, v in params.items() if v is not None})
    earlier = EarlierSteps(steps, data.n_rows) if steps else None
    whole = earlier.in_front_of(info) if earlier else info
    check_same_data(result, whole, data)
    _check_columns_can_move(result, whole)
    scorers, key = _one_scorer(scoring, unfitted, info, data, result)
    is_small = _small_folds(result, scoring)
    route = fit_route(info.search, data)
    if result.validation_times is not None:
        data = data.with_column(TIME_ORDER, result.validation_times)
    kept = fitted.outer_results_.get("estimator", [None] * len(result.folds))
    tasks = []
    for fold, split, model in zip(result.folds, result.splits, kept):
        winner = None if earlier else _kept_winner(model)
        if winner is None:
            winner = _refit_task(info, fold, split, route, data, earlier)
        orders = _draw_orders(split.test.size, n_repeats, random_state)
        tasks.append(_FoldTask(winner, split, fold, scorers, key, orders))
    with Workers(TaskData(data), WarningLog(), n_jobs) as workers:
        found = dict(workers.run(tasks))
    drops, are_same = zip(*(found[idx] for idx in range(len(tasks))))
    _check_same_winners(are_same, result)
    return _summarise(np.where(is_small, np.nan, np.column_stack(drops)), result)


def _stock_steps(
    search: BaseEstimator, params: Params
) -> tuple[tuple[Step, ...], Params]:
    """Return the earlier steps of a stock pipeline, and the metadata of its search."""
    if not isinstance(search, Pipeline) or isinstance(search, FoldSafePipeline):
        return (), params
    routed = routes_to_steps(search, "fit", params)
    steps = tuple(
        Step(name, clone(step), routed.get(name, {}))
        for name, step in search.steps[:-1]
        if not is_passthrough(step)
    )
    return steps, routed.get(search.steps[-1][0], {}).get("fit", {})


def _check_columns_can_move(result: NestedCVResult, info: SearchInfo) -> None:
    reason = None
    if result.n_features is None:
        reason = "X has no columns"
    elif any(map(is_pairwise, info.kinds)):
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
    scoring: Any,
    nested: NestedSearchCV,
    info: SearchInfo,
    data: Dataset,
    result: NestedCVResult,
) -> tuple[Scorers, str]:
    """Return the one scorer to use, and the name under which it returns its score."""
    if is_multimetric(scoring):
        raise ValueError(f"scoring must be one metric, but is {scoring!r}.")
    key = result.key_of(scoring)
    if key is not None:
        scoring = nested.scoring
    elif isinstance(scoring, str):
        scoring = scorer_named(result, scoring)
    key = key or "score"
    if scoring is None and info.is_search:
        scoring = getattr(info.search, "scoring", None)
    resolved = Scorers.resolve(scoring, info.model, data.params)
    if resolved.multimetric and key not in resolved.names:
        # The result has renamed a key that would mislead.
        key = resolved.names[list(result.scores).index(key)]
    chosen = resolved[key] if resolved.multimetric else resolved.scorers[0]
    return Scorers((chosen,), error_score="raise"), key


def _small_folds(result: NestedCVResult, scoring: str | Scorer | None) -> np.ndarray:
    """Mark the folds on which a metric would give a number that is not that metric."""
    try:
        measure = find_measure(result, scoring)
        metric = measure.served()
    except ValueError:  # nothing is known of a scorer that needs the model
        return np.zeros(len(result.folds), dtype=bool)
    is_small = Trial.of(metric, measure.result.targets).small_folds(result.tests)
    if is_small.all():
        raise ValueError(
            f"{metric.name} is not defined on any outer test set, since each holds one "
            "value of y. Pass scoring= a mean over rows, such as accuracy, "
            "neg_log_loss or neg_mean_squared_error."
        )
    return is_small


def _kept_winner(kept: BaseEstimator) -> BaseEstimator | None:
    """Return the fitted winner in what ``return_estimator=True`` kept, if any."""
    if hasattr(kept, "best_estimator_"):
        return kept.best_estimator_
    return None if is_search(kept) and not getattr(kept, "refit", True) else kept


def _refit_task(
    info: SearchInfo,
    fold: OuterFoldResult,
    split: Split,
    route: ParamMapping,
    data: Dataset,
    earlier: EarlierSteps | None,
) -> OuterFoldTask:
    """Return the task that fits a fold's winner as the search did."""
    winner = info.estimator
    # Some searches have no estimator that takes the winning parameters.
    if winner is not info.search:
        winner = clone_with_params(winner, fold.params)
    route = route_for(winner, route, data)
    return OuterFoldTask(
        winner, split, route, False, Scorers(()), True, earlier=earlier
    )


def _draw_orders(
    n_rows: int, n_repeats: int, random_state: RandomStateLike
) -> list[np.ndarray]:
    """Return the orders into which ``permutation_importance`` shuffles each column.

    Given `X` itself, it would refuse sparse data and turn tables into arrays.
    """
    orders = []

    def record(model: BaseEstimator, rows: np.ndarray, y: None) -> float:
        orders.append(rows[:, 0].copy())
        return 0.0

    options = {"n_repeats": n_repeats, "n_jobs": 1, "random_state": random_state}
    rows = np.arange(n_rows)[:, None]
    permutation_importance(DummyRegressor(), rows, None, scoring=record, **options)
    return orders[1:]  # the first call is for the baseline


@dataclass(frozen=True)
class _FoldTask:
    """Shuffle all columns in one outer fold.

    `winner` is the fitted model, or the task that fits it. `key` names the score among
    those that `scorers` return. `orders` are the shuffles of the test rows.
    """

    winner: BaseEstimator | OuterFoldTask
    split: Split
    fold: OuterFoldResult
    scorers: Scorers
    key: str
    orders: list[np.ndarray]

    def run(self, shared: TaskData) -> tuple[np.ndarray, bool]:
        """Return each column's mean drop, and whether the winner predicts as it did."""
        X, y, params = shared.data.subset(self.split.test.positions())
        steps, model = self._fitted(shared)
        scorers = explicit_scorers(self.scorers, model)
        targets = EvaluationSet(y, params)

        def transformed(rows: MatrixLike) -> MatrixLike:
            return rows if steps is None else steps.transform(copy_data(rows))

        def score(rows: MatrixLike) -> float:
            rows = transformed(rows)
            predict = predictor_for(model, rows)
            scores = score_model(scorers, model, rows, predict, targets)[0]
            if self.key not in scores:
                raise ValueError(
                    f"scoring must give one metric, but gave {list(scores)}."
                )
            return scores[self.key]

        responses = describe_winner(model, predictor_for(model, transformed(X)))
        return self._drops(X, score), same_responses(self.fold, responses)

    def _fitted(self, shared: TaskData) -> tuple[Pipeline | None, BaseEstimator]:
        """Return the transformers of a stock pipeline, if any, and the winner."""
        if not isinstance(self.winner, OuterFoldTask):
            return None, self.winner
        steps, earlier = None, self.winner.earlier
        model: BaseEstimator = self.winner.run(shared).fitted
        if earlier and not all(is_sampler(step.estimator) for step in earlier.steps):
            steps, model = model[:-1], model[-1]
        return steps, getattr(model, "best_estimator_", model)

    def _drops(self, X: Any, score: Callable[[MatrixLike], float]) -> np.ndarray:
        """Return by how much `score` drops when each column of `X` is shuffled."""
        baseline = score(X)
        drops = np.zeros(X.shape[1] if hasattr(X, "shape") else len(X[0]))
        if not np.isfinite(baseline):
            return drops + np.nan
        # An empty column of a sparse matrix is the same in any order.
        columns = np.unique(X.nonzero()[1]) if sparse.issparse(X) else range(len(drops))
        for column in map(int, columns):
            tables = (_with_shuffled_column(X, column, order) for order in self.orders)
            drops[column] = np.mean([baseline - score(table) for table in tables])
        return drops


def _with_shuffled_column(X: Any, column: int, order: np.ndarray) -> MatrixLike:
    """Return a copy of a table, in its own container, with one column reordered."""
    if sparse.issparse(X):
        copied = X.tocsc(copy=True)
        rows = copied.indices[copied.indptr[column] : copied.indptr[column + 1]]
        rows[:] = np.argsort(order)[rows]
        copied.has_sorted_indices = False
        return copied.sorted_indices().asformat(X.format)
    if is_labelled(X):
        copied = X.copy()
        copied.isetitem(column, X.iloc[order, column].set_axis(X.index))
        return copied
    if hasattr(X, "set_column"):  # pyarrow
        return X.set_column(column, X.schema[column], X.column(column).take(order))
    if is_frame(X):
        return X.with_columns(X.to_series(column).gather(order))
    if isinstance(X, list):
        return [
            [*row[:column], X[idx][column], *row[column + 1 :]]
            for row, idx in zip(X, order)
        ]
    copied = X.copy()
    copied[:, column] = X[order, column]
    return copied


def _check_same_winners(are_same: tuple[bool, ...], result: NestedCVResult) -> None:
    """Warn of winners that predict otherwise; raise if other data may be the cause."""
    if all(are_same):
        return
    found = (
        f"In {are_same.count(False)} of {len(are_same)} outer folds, the winner does "
        "not predict as it did in fit."
    )
    if result.description.get("digest") is None:
        raise ValueError(
            f"{found} Either this is not the data that fit saw, or the model has no "
            "fixed random_state. Pass the same X, or fit the search again."
        )
    warn(
        f"{found} The model may have no fixed random_state. The importances are those "
        "of the new fits; return_estimator=True keeps the original ones."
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
