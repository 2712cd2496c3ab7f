"""What an estimator expects of its input, and whether it may write into it."""

from numbers import Real
from types import FunctionType

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import FunctionTransformer

from .._utils.estimators import SCALARS, tags_of
from .._utils.fixes.callbacks import has_callbacks
from .._utils.introspection import is_from_sklearn, qualified_name
from .registry import adapter_for, inherited_adapter

# These read their input into structures of their own, and leave it as it is.
_READ_ONLY_MODELS = frozenset(
    {
        "lightgbm.LGBMClassifier",
        "lightgbm.LGBMRanker",
        "lightgbm.LGBMRegressor",
        "xgboost.XGBClassifier",
        "xgboost.XGBRanker",
        "xgboost.XGBRegressor",
        "xgboost.XGBRFClassifier",
        "xgboost.XGBRFRegressor",
    }
)


def _is_harmless(value: object) -> bool:
    """Tell whether a parameter's value holds no code that could alter the input."""
    if isinstance(value, dict):
        # Weights by class are harmless, but a grid can set `copy=False`.
        return all(isinstance(item, Real) for item in value.values())
    if isinstance(value, tuple | list):
        return all(map(_is_harmless, value))
    if isinstance(value, type):
        return issubclass(value, SCALARS)
    if isinstance(value, FunctionType):
        return is_from_sklearn(value)
    if isinstance(value, BaseEstimator):
        return not may_overwrite_input(value)
    return isinstance(value, SCALARS)


def _applies_a_ufunc(step: BaseEstimator) -> bool:
    """Tell whether a step only calls NumPy ufuncs, which return new arrays."""
    return (
        type(step) is FunctionTransformer
        and isinstance(step.func, np.ufunc)
        and isinstance(step.inverse_func, np.ufunc | None)
        and not (step.kw_args or step.inv_kw_args)
    )


def may_overwrite_input(step: BaseEstimator | str | None) -> bool:
    """Tell whether a step could write into the data it is given."""
    if isinstance(step, str | None) or _applies_a_ufunc(step):
        return False
    if adapter := adapter_for(step):
        return adapter.overwrites_input(step) or any(
            may_overwrite_input(child) for _, child in adapter.children(step)
        )
    if qualified_name(type(step)) in _READ_ONLY_MODELS:
        # The user's own objective is given the targets and the weights.
        return callable(step.objective)
    if not is_from_sklearn(type(step)) or has_callbacks(step):
        return True
    if isinstance(step, CountVectorizer) and step.lowercase:
        # A tokenizer gets a new string, but these get the document itself.
        return callable(step.analyzer) or callable(step.preprocessor)
    settings = step.get_params(deep=False)
    # FunctionTransformer hands its input to any function, scikit-learn's included.
    if settings.get("func") is not None:
        return True
    if any(name.startswith("copy") and not on for name, on in settings.items()):
        return True
    return not all(map(_is_harmless, settings.values()))


def is_pairwise(estimator: BaseEstimator) -> bool:
    """Tell whether an estimator takes a precomputed kernel or distances."""
    adapter = inherited_adapter(estimator)
    children = adapter.children(estimator) if adapter else []
    if adapter and adapter.layout == "sequence" and children:
        return is_pairwise(children[0].estimator)
    # Many wrappers do not pass this tag on.
    return tags_of(estimator).input_tags.pairwise or any(
        is_pairwise(child) for _, child in children
    )
