"""What an estimator expects of its input, and whether it may write into it."""

from types import FunctionType
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from .._utils.estimators import SCALARS, first_active_step, tags_of
from .._utils.fixes.callbacks import has_callbacks
from .._utils.introspection import is_from_sklearn


def is_self_contained(step: Any) -> bool:
    """Tell whether a step runs scikit-learn's code alone, on immutable settings."""

    def is_immutable(value: Any) -> bool:
        if isinstance(value, tuple):
            return all(map(is_immutable, value))
        if isinstance(value, type):
            return issubclass(value, SCALARS)
        if isinstance(value, FunctionType):
            return is_from_sklearn(value)
        return isinstance(value, SCALARS)

    return (
        is_from_sklearn(type(step))
        and not has_callbacks(step)
        and all(map(is_immutable, vars(step).values()))
    )


def _applies_a_ufunc(step: Any) -> bool:
    """Tell whether a step only calls NumPy ufuncs, which return new arrays."""
    return (
        type(step) is FunctionTransformer
        and isinstance(step.func, np.ufunc)
        and isinstance(step.inverse_func, np.ufunc | None)
        and not (step.kw_args or step.inv_kw_args)
    )


def may_overwrite_input(step: Any) -> bool:
    """Tell whether a step could write into the data it is given."""
    if type(step) is Pipeline:
        return any(may_overwrite_input(inner) for _, inner in step.steps)
    if type(step) is FeatureUnion:
        return any(may_overwrite_input(part) for _, part in step.transformer_list)
    if type(step) is ColumnTransformer:
        # A function that chooses columns is given the data too. A slice may return
        # a polars frame itself, whose columns are then renamed.
        return may_overwrite_input(step.remainder) or any(
            may_overwrite_input(part)
            or isinstance(columns, slice)
            or (callable(columns) and type(columns) is not make_column_selector)
            for _, part, columns in step.transformers
        )
    if isinstance(step, str | None) or _applies_a_ufunc(step):
        return False
    if not is_from_sklearn(type(step)):
        return True
    is_bare = is_self_contained(step)
    settings = vars(step) if is_bare else step.get_params(deep=False)
    # FunctionTransformer hands its input to any function, scikit-learn's included.
    if settings.get("func") is not None:
        return True
    if any(name.startswith("copy") and not on for name, on in settings.items()):
        return True
    return not (is_bare or is_self_contained(clone(step)))


def is_pairwise(estimator: Any) -> bool:
    """Tell whether an estimator takes a precomputed kernel or distances."""
    return tags_of(first_active_step(estimator)).input_tags.pairwise
