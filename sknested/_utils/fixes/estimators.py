"""Private names that concern any estimator.

Each is looked up when it is used, so one that moves cannot break ``import sknested``.
"""

import copy
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar, cast

from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

Method = TypeVar("Method", bound=Callable)


def _imported_on_call(module: str, name: str) -> Any:
    """Return a function that imports a function or class, and calls it."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(import_module(f"sklearn.{module}"), name)(*args, **kwargs)

    return call


HasMethods = _imported_on_call("utils._param_validation", "HasMethods")
Interval = _imported_on_call("utils._param_validation", "Interval")
StrOptions = _imported_on_call("utils._param_validation", "StrOptions")
VisualBlock: Any = _imported_on_call("utils._repr_html.estimator", "_VisualBlock")
num_samples = _imported_on_call("utils.validation", "_num_samples")
safe_indexing = _imported_on_call("utils", "_safe_indexing")
safe_set_output = _imported_on_call("utils._set_output", "_safe_set_output")
_fit_context = _imported_on_call("base", "_fit_context")

# None before 1.10, and ("X_val",) since, which needs no metadata routing.
DEFAULT_TRANSFORM_INPUT = Pipeline([]).transform_input
# Attributes that differ between processes and decide no result.
BOOKKEEPING = frozenset({"_parent_callback_ctx", "_skl_callbacks", "_stop_words_id"})


class Constraints:
    """A class's ``_parameter_constraints``, which are built when they are read.

    Parameters
    ----------
    base : type
        The scikit-learn class whose constraints are taken over.

    own : callable
        Returns the constraints that are added to those, or replace them.
    """

    def __init__(self, base: type[BaseEstimator], own: Callable[[], dict]) -> None:
        self.base, self.own = base, own

    def __get__(self, instance: object, owner: type | None = None) -> dict[str, list]:
        return self.base._parameter_constraints | self.own()


def fit_context(*, prefer_skip_nested_validation: bool) -> Callable[[Method], Method]:
    """Return the decorator with which scikit-learn validates parameters in ``fit``."""

    def decorate(fit: Method) -> Method:
        @wraps(fit)
        def validated_fit(*args: Any, **kwargs: Any) -> Any:
            context = _fit_context(
                prefer_skip_nested_validation=prefer_skip_nested_validation
            )
            return context(fit)(*args, **kwargs)

        return cast(Method, validated_fit)

    return decorate


def clone_configured(estimator: BaseEstimator) -> BaseEstimator:
    """Return a copy of an unfitted estimator that ``set_params`` has configured.

    ``clone`` refuses a value that the constructor replaces, such as a forest's
    ``criterion="friedman_mse"``. A search sets it after cloning, and so accepts it.
    """
    try:
        return clone(estimator, safe=False)
    except RuntimeError:
        return copy.deepcopy(estimator)


def validate_parameters(estimator: BaseEstimator) -> None:
    """Raise what ``fit`` would raise for invalid parameter values."""
    estimator._validate_params()


def has_valid_parameters(estimator: BaseEstimator) -> bool:
    """Tell whether the parameters meet the constraints, if any are declared."""
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except (ValueError, TypeError):
        return False
    return True


def validate_steps(pipeline: Pipeline) -> None:
    """Raise what ``fit`` would raise for invalid names or steps."""
    pipeline._validate_steps()


def output_setting(estimator: BaseEstimator) -> str | None:
    """Return what was passed to ``set_output(transform=...)``."""
    return getattr(estimator, "_sklearn_output_config", {}).get("transform")


def store_output_setting(estimator: BaseEstimator, transform: str) -> None:
    """Keep an output setting where ``clone`` will carry it over."""
    estimator._sklearn_output_config = {"transform": transform}


class ShowsWrappedEstimator(BaseEstimator):
    """Draws the final model, or before ``fit`` the estimator, as a search does."""

    def _sk_visual_block_(self) -> VisualBlock:
        name = "best_estimator_" if hasattr(self, "best_estimator_") else "estimator"
        shown = getattr(self, name)
        return VisualBlock(
            "parallel",
            [shown],
            names=[f"{name}: {type(shown).__name__}"],
            name_details=[str(shown)],
        )


def visual_block(pipeline: Pipeline) -> VisualBlock:
    """Return what a pipeline's HTML diagram is drawn from."""
    return pipeline._sk_visual_block_()


def full_repr(value: object) -> str:
    """Return a value as scikit-learn prints it by default, but with nothing left out.

    The public ``repr`` stops after 30 arguments, before XGBoost's ``random_state``.
    """
    from sklearn.utils._pprint import _EstimatorPrettyPrinter

    with config_context(print_changed_only=True):
        return _EstimatorPrettyPrinter(width=sys.maxsize).pformat(value)
