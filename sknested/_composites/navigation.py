"""Following the adapters down to the step that predicts or scores."""

from sklearn.base import BaseEstimator

from .._utils.metadata_routing import ParamMapping
from .._utils.typing import MatrixLike
from .registry import adapter_for


def scored_step(
    estimator: BaseEstimator, route: ParamMapping
) -> tuple[BaseEstimator, ParamMapping]:
    """Return the innermost step that scores for an estimator, and its metadata."""
    adapter = adapter_for(estimator)
    child = adapter and adapter.scored_child(estimator, route)
    return scored_step(*child) if child else (estimator, route)


def predicting_step(
    model: BaseEstimator, X: MatrixLike
) -> tuple[BaseEstimator, MatrixLike]:
    """Return the innermost step whose responses are the model's, and its input for `X`.

    The steps before it may write into `X`.
    """
    adapter = adapter_for(model)
    child = adapter and adapter.predicting_child(model, X)
    return predicting_step(*child) if child else (model, X)


def split_metadata(estimator: BaseEstimator) -> ParamMapping:
    """Return the keywords under which ``fit`` takes groups and the time order."""
    adapter = adapter_for(estimator)
    return adapter.split_metadata(estimator) if adapter else {}
