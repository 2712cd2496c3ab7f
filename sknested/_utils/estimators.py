"""What can be told about an estimator before it is fitted."""

import copy
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, TargetTags, get_tags

from .fixes import BaseSearchCV, has_callbacks
from .introspection import is_from_sklearn, names_used, own_methods

SCALARS = (type(None), bool, int, float, str, np.number, np.bool_)
_SPACE_PARAMETERS = ("param_grid", "param_distributions", "search_spaces")


def is_estimator(value: Any) -> bool:
    """Tell whether a value is an instance with a ``fit`` method."""
    return not isinstance(value, type) and callable(getattr(value, "fit", None))


def is_passthrough(step: Any) -> bool:
    """Tell whether a pipeline step does nothing."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_sampler(step: Any) -> bool:
    """Tell whether a step resamples its training rows."""
    return hasattr(step, "fit_resample")


def is_search(estimator: Any) -> bool:
    """Tell whether an estimator is recognisably a hyperparameter search."""
    if isinstance(estimator, BaseSearchCV) or hasattr(type(estimator), "best_params_"):
        return True
    if is_from_sklearn(type(estimator)):
        return False
    own = getattr(estimator, "__dict__", {})
    if "estimator" in own and any(name in own for name in _SPACE_PARAMETERS):
        return True
    return any(
        "best_params_" in names_used(method.__code__, "STORE_ATTR")
        for method in own_methods(type(estimator))
    )


def is_nested_search(estimator: Any) -> bool:
    """Tell whether an estimator is a search with an outer level of its own."""
    return hasattr(estimator, "outer_cv") and is_search(estimator)


def searched_estimator(search: Any) -> Any:
    """Return the estimator that a search tunes; any other stands for itself."""
    return getattr(search, "estimator", search) if is_search(search) else search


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


def tags_of(estimator: Any) -> Tags:
    """Return an estimator's tags, or neutral ones if it declares none."""
    if hasattr(estimator, "__sklearn_tags__"):
        try:
            return get_tags(estimator)
        except AttributeError:
            pass
    return Tags(estimator_type=None, target_tags=TargetTags(required=False))


def first_active_step(estimator: Any) -> Any:
    """Return the innermost step that receives the raw input."""
    while isinstance(estimator, Pipeline):
        active = [step for _, step in estimator.steps if not is_passthrough(step)]
        if not active:
            break
        estimator = active[0]
    return estimator


def last_step(estimator: Any) -> Any:
    """Return the innermost final step, fitted if the pipeline is."""
    while isinstance(estimator, Pipeline) and len(estimator.steps):
        estimator = estimator[-1]
    return estimator


def is_pairwise(estimator: Any) -> bool:
    """Tell whether an estimator takes a precomputed kernel or distances."""
    return tags_of(first_active_step(estimator)).input_tags.pairwise


def clone_with_params(estimator: Any, params: Mapping[str, Any]) -> Any:
    """Return an unfitted clone that has clones of these parameter values."""
    configured = clone(estimator)
    if params:
        configured.set_params(**clone(dict(params), safe=False))
    return configured


def shallow_copy_with(estimator: Any, **attributes: Any) -> Any:
    """Return a shallow copy of a stock estimator with some attributes replaced."""
    twin = object.__new__(type(estimator))
    vars(twin).update(vars(estimator), **attributes)
    return twin


def unfitted_copy(search: Any) -> Any:
    """Clone a search, but keep the user's own grid values and splitters.

    Results name the original values, and a generator of splits cannot be copied.
    """
    names = ("cv", "outer_cv", *_SPACE_PARAMETERS)
    kept = {name: value for name, value in vars(search).items() if name in names}
    hollow = copy.copy(search)
    vars(hollow).update({name: None for name in kept if name.endswith("cv")})
    fresh = clone(hollow)
    vars(fresh).update(kept)
    return fresh


def parameter_spaces(search: Any) -> list[Mapping[str, Any]]:
    """Return a search's grids or distributions, as far as they can be read."""
    for name in _SPACE_PARAMETERS:
        space = getattr(search, name, None)
        if isinstance(space, Mapping):
            return [space]
        if isinstance(space, list):
            return [part for part in space if isinstance(part, Mapping)]
    return []


def listed_values(values: Any) -> list[Any]:
    """Return the values on one axis of a grid; none for a distribution."""
    is_listed = isinstance(values, Sequence | np.ndarray) and not isinstance(
        values, str
    )
    return list(values) if is_listed else []


def kinds_of_candidate(search: Any) -> list[Any]:
    """Return one estimator for each structure that a search may try.

    Only values that can change the kind of model or of input count: estimators,
    and ``"precomputed"``.
    """

    def changes_kind(value: Any) -> bool:
        return is_estimator(value) or (
            isinstance(value, str) and value == "precomputed"
        )

    estimator = searched_estimator(search)
    structural = [
        {
            name: listed_values(values)
            for name, values in space.items()
            if any(map(changes_kind, listed_values(values)))
        }
        for space in parameter_spaces(search)
    ]
    if not any(structural):
        return [estimator]
    try:
        return [
            clone_with_params(estimator, params) for params in ParameterGrid(structural)
        ]
    except (ValueError, TypeError, AttributeError):
        # Tags must never fail; `fit` reports the faulty grid.
        return [estimator]


def representative(search: Any) -> Any:
    """Return the estimator whose methods and tags stand for a search's."""
    estimator = searched_estimator(search)
    if is_passthrough(last_step(estimator)):
        return kinds_of_candidate(search)[0]
    return estimator
