"""Reading facts off a fitted winner, which the result keeps in place of the model."""

from collections.abc import Callable, Iterator

from sklearn.base import BaseEstimator
from sklearn.model_selection import TunedThresholdClassifierCV

from .._utils.estimators import last_step
from .._utils.introspection import is_from_sklearn
from .used_features import selected_features

# Where wrappers keep the one fitted model that predicts for them.
_WRAPPED = ("best_estimator_", "regressor_", "estimator_")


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
