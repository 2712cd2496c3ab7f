"""The result of a search's final model on new rows."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._exceptions import LeakageWarning
from .._model_selection.indices import PackedIndices, Split
from .._model_selection.labels import check_group_labels
from .._results.data import describe_data
from .._results.description import changed_steps
from .._results.fold import describe_winner, predictor_for
from .._results.result import NestedCVResult
from .._utils.data import Dataset
from .._utils.estimators import SearchInfo, last_step
from .._utils.metadata_routing import takes_keyword
from .._utils.typing import MatrixLike, Params
from .._utils.warning_log import WarningLog
from .metrics import Measure
from .pooling import pooled_estimate
from .predictions import check_weights


def external_result(estimator: BaseEstimator, data: Dataset) -> NestedCVResult:
    """Predict new rows with a fitted search, or with a pipeline that ends in one.

    The result has one split, which tests all rows. Its metrics are those of the search.
    """
    search = _fitted_search(estimator)
    development: NestedCVResult = search._record
    weights, groups = data.params.get("sample_weight"), data.params.get("groups")
    described = describe_data(data.X, data.y, weights, groups)
    check_weights(weights)
    _check_columns(development, described)
    _check_targets(development, described["y"])
    log = WarningLog(search.on_leak)
    _check_rows_are_new(search, data.X, log)
    if groups is not None:
        check_group_labels(groups)
        _check_groups_are_new(development, described["groups"], log)
    predict = predictor_for(estimator, data.X)
    predict("predict")  # raises what is wrong with X, which describe_winner would keep
    fold = describe_winner(estimator, predict)
    rows, time_order = np.arange(data.n_rows), None
    if development.time_order is not None:
        times = rows if groups is None else described["groups"]
        time_order = np.unique(times, return_inverse=True)[1]
    result = NestedCVResult(
        splits=[Split(PackedIndices.of(rows[:0]), PackedIndices.of(rows))],
        folds=[replace(fold, params=getattr(search, "best_params_", {}))],
        scores={},
        metrics=development.metrics,
        metric=development.metric,
        picks_winners=False,
        best_score=np.nan,
        estimator_type=development.estimator_type,
        notes=log.messages,
        leaks=log.leaks,
        time_order=time_order,
        pooled=tuple(development.scores),
        description=development.description,
        scorers=development.scorers,
        routes=_routes(development, weights is not None),
        metadata={} if groups is None else {"groups": groups},
        final_params=development.final_params,
        named_class=development.named_class,
        development=development,
        **described,
    )
    scores = {key: _score(result, key, estimator, data) for key in development.scores}
    by_fold = {key: np.array([score]) for key, score in scores.items()}
    return replace(result, scores=by_fold, pooled_scores=scores)


def _fitted_search(estimator: BaseEstimator) -> BaseEstimator:
    """Return the search, after checking that `estimator` predicts raw rows with it."""
    search = last_step(estimator)
    if not hasattr(search, "family_reports"):
        raise TypeError(
            "Expected a fitted NestedSearchCV, or a pipeline that ends in one, but got "
            f"{type(search).__name__}."
        )
    check_is_fitted(search)
    if not hasattr(search, "predict"):
        raise ValueError(
            "A report on new rows needs a final model that predicts, but this search "
            "has none. If refit is False, set it to True and fit again."
        )
    description = search._record.description
    if search is estimator and (
        "n_earlier_steps" in description
        or changed_steps(description, SearchInfo.of(search._search_to_fit()))
    ):
        raise ValueError(
            "This search does not hold all the steps that it was fitted with. If it "
            "ends a pipeline, call NestedReport.from_estimator(pipeline, X, y) with "
            "the untransformed rows. If it was changed, fit it again."
        )
    return search


def _check_columns(development: NestedCVResult, new: Params) -> None:
    """Raise unless the rows that `describe_data` described have the old columns."""
    then, now = development.feature_names, new["feature_names"]
    if then is not None and now is not None and then != now:
        differing = sorted(set(then) ^ set(now), key=str)[:5]
        raise ValueError(
            "X must have the columns that fit got, in the same order, but "
            + (f"only one has {differing}." if differing else "has another order.")
        )
    if new["n_features"] != development.n_features:
        raise ValueError(
            f"X has {new['n_features']} columns, but fit got {development.n_features}. "
            "Pass the same columns in the same order, or for a precomputed kernel or "
            "distance, its values between the new rows and those of fit."
        )


def _check_targets(development: NestedCVResult, y: np.ndarray | None) -> None:
    if y is None or not y.size or development.y is None:
        raise ValueError("A report on new rows needs targets y, here and in fit.")
    if y.size // len(y) != development.y.size // development.n_rows:
        raise ValueError(
            f"y has the shape {y.shape}, but fit got {development.y.shape}. Pass the "
            "same targets for the new rows."
        )
    if development.classes is not None:
        known = development.classes.tolist()
        if unknown := set(y.ravel().tolist()).difference(known):
            raise ValueError(
                f"y has the labels {sorted(unknown, key=str)[:5]}, which are not among "
                f"the model's classes, {known}. Code them as in fit, or drop the rows."
            )


def _check_rows_are_new(search: BaseEstimator, X: MatrixLike, log: WarningLog) -> None:
    seen = search._training_rows
    if seen is not None and (share := seen.fraction_in(X, allow_all=False)):
        log.leak(
            f"About {share:.0%} of these rows are among those that the final model was "
            "fitted on, so its score on them is too good. Pass only new rows; for the "
            "rows of fit, call report() without arguments. If the rows are equal by "
            "chance, set the search's on_leak to 'ignore'."
        )


def _check_groups_are_new(
    development: NestedCVResult, groups: np.ndarray, log: WarningLog
) -> None:
    # Another cohort may well span the same times.
    if development.groups_are != "names" or development.time_order is not None:
        return
    seen = set(np.ravel(development.groups).tolist())  # type: ignore[arg-type]
    if n_shared := len(seen.intersection(groups.ravel().tolist())):
        # No proof of a leak, since many cohorts are numbered from 1.
        log.warn(
            f"{n_shared} of these groups have the name of a group that fit got. If "
            "they are the same, these scores do not hold for new groups, so leave "
            "them out. If only the names are, rename them.",
            LeakageWarning,
        )


def _routes(development: NestedCVResult, is_weighted: bool) -> dict[str, Params]:
    """Return the routes of the search's metrics, with the new weights for the old."""
    routes = {}
    for key, route in development.routes.items():
        routes[key] = {k: name for k, name in route.items() if k != "sample_weight"}
        if is_weighted:
            metric = development.stored_metric(key)
            if metric and takes_keyword(metric.parts.function, "sample_weight"):
                routes[key]["sample_weight"] = "sample_weight"
            else:
                del routes[key]
    return routes


def _score(
    result: NestedCVResult, key: str, estimator: BaseEstimator, data: Dataset
) -> float:
    """Return one of the search's metrics on the new rows, or NaN if it is unknown."""
    if metric := result.stored_metric(key):
        return pooled_estimate(Measure(result, metric), result.held_out(metric))
    development = result.development
    assert development is not None
    # The search's own score method serves the metric that picks winners.
    is_own = development.picks_winners and key == development.metric
    has_metadata = development.routes.get(key) or result.sample_weight is not None
    return estimator.score(data.X, data.y) if is_own and not has_metadata else np.nan
