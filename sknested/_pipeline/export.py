"""Turning a fitted model into objects that need no class of this package."""

import copy
import gc
from collections.abc import Iterator
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import StratifiedGroupKFold, TimeSeriesSplit
from sklearn.pipeline import Pipeline

from .._model_selection.group_kfold import RepeatedStratifiedGroupKFold
from .._model_selection.walk_forward import WalkForwardSplit
from .._utils.estimators import (
    SCALARS,
    is_estimator,
    is_fold_safe,
    is_nested_search,
    is_sampler,
    is_search,
    representative,
    shallow_copy_with,
)
from .._utils.introspection import has_foreign_method, module_of

_METHODS = ("predict", "predict_proba", "decision_function", "transform")


def export_model(model: BaseEstimator) -> BaseEstimator:
    """Return a copy that predicts alike, and holds no class of this package.

    At any depth, our pipelines become scikit-learn's, searches become their models,
    and our splitters become the nearest of scikit-learn's.
    """
    return _copy_with_replacements(model, {})


def _copy_with_replacements(value: BaseEstimator, memo: dict) -> BaseEstimator:
    # deepcopy takes what the memo holds for an object as that object's copy.
    for part, replacement in _find_replacements(value):
        if id(part) not in memo:
            memo[id(part)] = _copy_with_replacements(replacement, memo)
    return copy.deepcopy(value, memo)


def _find_replacements(root: BaseEstimator) -> Iterator[tuple[Any, BaseEstimator]]:
    """Yield the outermost objects that cannot stay, each with its replacement."""
    pending, seen = [root], set()
    while pending:
        value = pending.pop()
        if isinstance(value, SCALARS) or id(value) in seen:
            continue
        seen.add(id(value))
        if (replacement := _replacement(value)) is not None:
            yield value, replacement
        elif isinstance(value, np.ndarray):
            pending.extend(value.flat if value.dtype == object else ())
        elif not isinstance(value, type | FunctionType | ModuleType | FrameType):
            pending.extend(gc.get_referents(value))


def _replacement(value: BaseEstimator) -> BaseEstimator | None:
    """Return what stands for an object in the export, or None if it can stay."""
    if isinstance(value, MethodType):
        owner = _replacement(value.__self__)
        return None if owner is None else getattr(owner, value.__name__)
    if is_fold_safe(value):
        if overridden := [m for m in _METHODS if has_foreign_method(value, m)]:
            raise TypeError(
                f"{type(value).__name__} overrides {overridden[0]} of its base class, "
                "so a Pipeline of its steps would not predict alike."
            )
        return _plain_pipeline(value)
    if isinstance(value, WalkForwardSplit):
        return TimeSeriesSplit(max(value.n_splits, 2))
    if isinstance(value, RepeatedStratifiedGroupKFold):
        return StratifiedGroupKFold(value.n_splits)
    if is_estimator(value) and is_search(value):
        return _model_of(value)
    if module_of(type(value)).startswith("sknested."):
        raise TypeError(
            f"The model holds a {type(value).__name__}, for which scikit-learn has no "
            "counterpart, so it cannot be exported."
        )
    getter = getattr(value, "__dict__", {}).get("importance_getter")
    if isinstance(getter, str) and "best_estimator_." in getter:
        # The selector reads its importances through a search, which is replaced.
        getter = getter.replace("best_estimator_.", "")
        return shallow_copy_with(value, importance_getter=getter)
    return None


def _plain_pipeline(pipeline: Pipeline) -> Pipeline:
    """Return a ``Pipeline`` with the settings and steps of ours, but no samplers."""
    kept = [
        (n, step) for n, step in pipeline.named_steps.items() if not is_sampler(step)
    ]
    return Pipeline(
        kept or [(pipeline.steps[-1][0], "passthrough")],
        transform_input=pipeline.transform_input,
        memory=pipeline.memory,
        verbose=pipeline.verbose,
    )


def _model_of(search: BaseEstimator) -> BaseEstimator | None:
    """Return the model for which a search stands, or None if it predicts itself."""
    if hasattr(search, "best_estimator_"):
        return search.best_estimator_
    if is_nested_search(search) and hasattr(search, "search_"):
        return search.search_
    is_fitted = hasattr(search, "best_params_") and getattr(search, "refit", True)
    # An unfitted search is a wrapper's template, which prediction does not use.
    model = search if is_fitted else representative(search)
    return None if model is search else model
