"""What is kept of an outer fold, and how it is read off the fitted winner."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import TunedThresholdClassifierCV

from .._composites.inputs import may_overwrite_input
from .._composites.registry import predicting_step
from .._scoring.predictions import FoldResponses, Predictions, predict_once
from .._utils.estimators import last_step
from .._utils.indexing import copy_data
from .._utils.introspection import is_from_sklearn
from .._utils.typing import CVResults, MatrixLike, Params
from .used_features import selected_features

RESPONSE_METHODS = ("predict", "predict_proba", "decision_function")
# Where wrappers keep the one fitted model that predicts for them.
_WRAPPED = ("best_estimator_", "regressor_", "estimator_")


@dataclass(frozen=True)
class OuterFoldResult(FoldResponses):
    """What is kept of one outer fold: the refitted winner's responses, and more.

    Attributes
    ----------
    params : dict
        The winner's parameters.

    inner_score : float
        The winner's inner score, which is `inner_results[inner_key]` at its index.

    inner_key : str or None
        The column of `inner_results` that picked the winner.

    inner_results : dict
        ``cv_results_`` of the fold's search.

    all_rounds : dict or None
        The results of all rounds, if `inner_results` holds only the last one.

    diagnostics : dict
        What was read off the fitted winner, by the diagnostic's name.
    """

    params: Params = field(default_factory=dict)
    inner_score: float = np.nan
    inner_key: str | None = None
    inner_results: CVResults = field(default_factory=dict)
    all_rounds: CVResults | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @property
    def tried(self) -> CVResults:
        """The results of every candidate, in the layout of ``cv_results_``."""
        return self.all_rounds or self.inner_results

    @classmethod
    def from_state(cls, state: Params) -> "OuterFoldResult":
        """Build one from the fields that a checkpoint stored, as a pickle would."""
        fold = cls()
        fold.__setstate__(state)
        return fold

    def __setstate__(self, state: Params) -> None:
        vars(self).update(state)


def predictor_for(model: BaseEstimator, X: MatrixLike) -> Callable[[str], Predictions]:
    """Return a function that predicts on `X` with a method, each method only once."""

    @cache
    def last_step_and_input() -> tuple[BaseEstimator, MatrixLike]:
        return predicting_step(model, copy_data(X))

    @cache
    def predict(method: str) -> Predictions:
        step, given = last_step_and_input()
        return predict_once(step, [method], [given], copy=may_overwrite_input(step))

    return predict


def describe_winner(
    model: BaseEstimator, predict: Callable[[str], Predictions]
) -> OuterFoldResult:
    """Return a fold's held-out responses and diagnostics. This never raises."""
    unavailable: dict[str, str] = {}
    readers = {name: partial(read, model) for name, read in DIAGNOSTICS.items()}
    diagnostics = _read_all(readers, unavailable)
    methods = (name for name in RESPONSE_METHODS if hasattr(model, name))
    calls = {name: partial(_plain_response, predict, name) for name in methods}
    responses = _read_all(calls, unavailable)
    classes = predict(next(iter(responses))).classes if responses else None
    return OuterFoldResult(classes, responses, unavailable, diagnostics=diagnostics)


def _read_all(readers: Mapping[str, Callable], unavailable: dict[str, str]) -> Params:
    """Return what each function gives, unless None. Failures go to `unavailable`."""
    values = {}
    for name, read in readers.items():
        try:
            with warnings.catch_warnings():
                # The user did not ask for these calls, so cannot act on their warnings.
                warnings.simplefilter("ignore")
                if (value := read()) is not None:
                    values[name] = value
        except Exception as error:  # of the user's model; the report gives the reason
            unavailable[name] = f"{type(error).__name__}: {error}"
    return values


def _plain_response(
    predict: Callable[[str], Predictions], method: str
) -> np.ndarray | list[np.ndarray]:
    """Return a response as a dense array, or as one table for each output."""
    response = predict(method).values[0][method][0]
    if isinstance(response, list) and method == "predict_proba":
        return response
    # A copy, since a view could keep the rows of X alive.
    return np.array(response.toarray() if hasattr(response, "toarray") else response)


def with_search_results(
    fold: OuterFoldResult, search: BaseEstimator
) -> OuterFoldResult:
    """Add the winner and the inner scores of a search that ran its own ``fit``."""
    if not hasattr(search, "best_params_"):
        return fold
    results = dict(getattr(search, "cv_results_", {}))
    refit = getattr(search, "refit", None)
    chosen = f"mean_test_{getattr(refit, 'metric', refit)}"
    columns = [key for key in results if str(key).startswith("mean_test_")]
    key = chosen if chosen in columns else next(iter(columns), None)
    score = getattr(search, "best_score_", np.nan)
    if not hasattr(search, "best_score_") and key and hasattr(search, "best_index_"):
        score = results[key][search.best_index_]
    return replace(
        fold,
        params=search.best_params_,
        inner_score=float(score),
        inner_key=key,
        inner_results=results,
        all_rounds=getattr(search, "all_cv_results_", None),
    )


def tuned_threshold(model: BaseEstimator) -> float | None:
    """Return the decision threshold that a fitted model tuned, if it did."""
    for step in _predicting_steps(model):
        if isinstance(step, TunedThresholdClassifierCV):
            return float(step.best_threshold_)
    return None


def early_stopping_rounds(model: BaseEstimator) -> int | None:
    """Return how many boosting rounds predict, if early stopping chose that number."""
    found = (_rounds(step) for step in _predicting_steps(model))
    return next((int(rounds) for rounds in found if rounds), None)


def _rounds(step: BaseEstimator) -> int | None:
    libraries = {kind.__module__.partition(".")[0] for kind in type(step).__mro__}
    if "xgboost" in libraries:
        # The attribute counts from 0, and exists only after early stopping.
        return getattr(step, "best_iteration", -1) + 1
    if "lightgbm" in libraries:
        return step.best_iteration_
    if "catboost" in libraries:
        return None if step.get_best_iteration() is None else step.tree_count_
    if getattr(step, "do_early_stopping_", False):
        return step.n_iter_
    if is_from_sklearn(type(step)) and getattr(step, "n_iter_no_change", None):
        return getattr(step, "n_estimators_", None)
    return None


def _predicting_steps(model: BaseEstimator) -> Iterator[BaseEstimator]:
    """Yield a fitted model's last step, and each model that is wrapped inside it."""
    step = last_step(model)
    yield step
    own = getattr(step, "__dict__", {})
    # An ensemble's ``estimator_`` is an unfitted template.
    inner = next((own[name] for name in _WRAPPED if name in own), None)
    if inner is not None and "estimators_" not in own:
        yield from _predicting_steps(inner)


# Each function returns plain data, which a checkpoint can store, or None if it does
# not apply to the model. It raises if it applies but cannot tell.
DIAGNOSTICS: dict[str, Callable[[BaseEstimator], object]] = {
    "used_features": lambda model: tuple(selected_features(model)),
    "threshold": tuned_threshold,
    "rounds": early_stopping_rounds,
}
