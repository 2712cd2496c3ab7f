"""The steps of a pipeline: recognising them, and fitting one."""

from collections.abc import Mapping

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .estimators import is_sampler
from .introspection import qualified_name
from .typing import MatrixLike, Params, VectorLike


def is_instance_of(value: BaseEstimator, name: str) -> bool:
    """Tell whether a value is of a class such as "xgboost.XGBModel", with no import."""
    return any(qualified_name(kind) == name for kind in type(value).__mro__)


def is_fold_safe(estimator: BaseEstimator) -> bool:
    """Tell whether an estimator is a `FoldSafePipeline`, which checks its own steps."""
    return isinstance(estimator, Pipeline) and hasattr(estimator, "on_leak")


def fit_inner_step(
    step: BaseEstimator,
    X: MatrixLike,
    y: VectorLike | None,
    params: Mapping[str, Params],
) -> tuple[BaseEstimator, MatrixLike, VectorLike | None]:
    """Fit a transformer or sampler. Return it, and the `X` and `y` of the next step.

    `params` holds the keyword arguments for each of the step's methods.
    """
    if is_sampler(step):
        X, y = step.fit_resample(X, y, **params.get("fit", {}))
    elif hasattr(step, "fit_transform"):
        # Not fit, then transform: TargetEncoder cross-fits only here.
        X = step.fit_transform(X, y, **params.get("fit_transform", {}))
    else:
        step.fit(X, y, **params.get("fit", {}))
        X = step.transform(X, **params.get("transform", {}))
    return step, X, y
