"""Telling estimators and searches apart, copying them, and fitting one as a step."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, TargetTags, get_tags

from .fixes.estimators import clone_configured
from .fixes.search import BaseSearchCV, can_drive
from .introspection import qualified_name
from .typing import MatrixLike, Params, VectorLike

SCALARS = (type(None), bool, int, float, str, np.number, np.bool_)
_SPACE_PARAMETERS = ("param_grid", "param_distributions", "search_spaces")


def is_estimator(value: Any) -> bool:
    """Tell whether a value is an instance with a ``fit`` method."""
    return not isinstance(value, type) and callable(getattr(value, "fit", None))


def is_passthrough(step: BaseEstimator) -> bool:
    """Tell whether a pipeline step does nothing."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_sampler(step: BaseEstimator) -> bool:
    """Tell whether a step resamples its training rows."""
    return hasattr(step, "fit_resample")


def is_search(estimator: BaseEstimator) -> bool:
    """Tell whether an unfitted estimator declares that it is a hyperparameter search.

    Any other estimator is taken for one only once it has ``best_params_``.
    """
    if isinstance(estimator, BaseSearchCV) or hasattr(type(estimator), "best_params_"):
        return True
    own = getattr(estimator, "__dict__", {})
    return "estimator" in own and any(name in own for name in _SPACE_PARAMETERS)


def is_nested_search(estimator: BaseEstimator) -> bool:
    """Tell whether an estimator is a search with an outer level of its own."""
    return hasattr(estimator, "outer_cv") and is_search(estimator)


def searched_estimator(search: BaseEstimator) -> BaseEstimator:
    """Return the estimator that a search tunes; any other stands for itself."""
    return getattr(search, "estimator", search) if is_search(search) else search


def tags_of(estimator: BaseEstimator) -> Tags:
    """Return an estimator's tags, or neutral ones if it declares none."""
    if hasattr(estimator, "__sklearn_tags__"):
        try:
            return get_tags(estimator)
        except AttributeError:
            pass
    return Tags(estimator_type=None, target_tags=TargetTags(required=False))


def parts_of(estimator: BaseEstimator) -> Params:
    """Return an estimator, under the empty name, and its parameters at any depth."""
    has_params = is_estimator(estimator) and hasattr(estimator, "get_params")
    return {"": estimator} | (estimator.get_params() if has_params else {})


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """Return the innermost final step, fitted if the pipeline is."""
    while isinstance(estimator, Pipeline) and len(estimator.steps):
        estimator = estimator[-1]
    return estimator


def clone_with_params(estimator: BaseEstimator, params: Params) -> BaseEstimator:
    """Return an unfitted clone that has clones of these parameter values."""
    configured = clone_configured(estimator)
    if params:
        configured.set_params(**clone(dict(params), safe=False))
    return configured


def shallow_copy_with(estimator: BaseEstimator, /, **attributes: Any) -> BaseEstimator:
    """Return a shallow copy of an estimator with some attributes replaced."""
    copied = object.__new__(type(estimator))
    vars(copied).update(vars(estimator), **attributes)
    return copied


def unfitted_copy(search: BaseEstimator) -> BaseEstimator:
    """Clone a search, but keep the user's own grid values and splitters.

    Results name the original values, and a generator of splits cannot be copied.
    """
    names = ("cv", "outer_cv", *_SPACE_PARAMETERS)
    kept = {name: value for name, value in vars(search).items() if name in names}
    without_splits = copy.copy(search)
    vars(without_splits).update({name: None for name in kept if name.endswith("cv")})
    fresh = clone(without_splits)
    vars(fresh).update(kept)
    return fresh


def parameter_spaces(search: BaseEstimator) -> list[Mapping[str, Any]]:
    """Return a search's grids or distributions, as far as they can be read."""
    for name in _SPACE_PARAMETERS:
        space = getattr(search, name, None)
        if isinstance(space, Mapping):
            return [space]
        if isinstance(space, list):
            return [part for part in space if isinstance(part, Mapping)]
    return []


def listed_values(values: Any) -> Sequence[Any] | np.ndarray:
    """Return the values on one axis of a grid, uncopied; none for a distribution."""
    is_listed = isinstance(values, Sequence | np.ndarray) and not isinstance(
        values, str
    )
    return values if is_listed else []


def kinds_of_candidate(search: BaseEstimator) -> list[BaseEstimator]:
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
            name: list(values)
            for name, values in space.items()
            # A range holds only numbers, and may be far too long to read.
            if not isinstance(values, range)
            and any(map(changes_kind, listed_values(values)))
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


def representative(search: BaseEstimator) -> BaseEstimator:
    """Return the estimator whose methods and tags stand for a search's."""
    estimator = searched_estimator(search)
    if is_passthrough(last_step(estimator)):
        return kinds_of_candidate(search)[0]
    return estimator


@dataclass(frozen=True)
class SearchInfo:
    """An unfitted search, or an estimator that is not tuned, and its kind.

    Attributes
    ----------
    search : estimator
        The object itself.
    is_search : bool
        Whether it declares that it is a hyperparameter search.
    is_driven : bool
        Whether the engine fits and scores its candidates. If not, it runs its own
        ``fit``.
    is_nested : bool
        Whether it is a search with an outer level of its own.
    estimator : estimator
        What it tunes; `search` itself if that is no search.
    model : estimator
        The candidate whose methods and tags stand for all.
    kinds : list of estimator
        One candidate for each structure that it may try.
    """

    search: BaseEstimator
    is_search: bool
    is_driven: bool
    is_nested: bool
    estimator: BaseEstimator
    model: BaseEstimator
    kinds: list[BaseEstimator]

    @classmethod
    def of(cls, search: BaseEstimator) -> "SearchInfo":
        """Classify a search."""
        return cls(
            search,
            is_search(search),
            can_drive(search),
            is_nested_search(search),
            searched_estimator(search),
            representative(search),
            kinds_of_candidate(search),
        )


def is_instance_of(value: object, name: str) -> bool:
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
