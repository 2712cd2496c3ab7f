"""The parts of composite steps, so that leaks are found at any depth."""

from sklearn.base import BaseEstimator

from .._composites.base import FittedChild
from .._composites.registry import inherited_adapter
from .._utils.estimators import is_estimator

# A large ensemble holds many estimators that are all alike.
_MAX_LISTED = 20


def trusted_within(name: str, step: BaseEstimator) -> set[str]:
    """Return the full names of the parts that a composite itself trusts."""
    adapter = inherited_adapter(step)
    if adapter is None:
        return set()
    return {adapter.part_name(name, part) for part in adapter.trusted_parts(step)}


def fitted_parts(name: str, step: BaseEstimator) -> list[FittedChild]:
    """Return the estimators inside a fitted step, under their full names.

    Besides those that its adapter knows, a wrapper's parts are all estimators in its
    fitted attributes, such as the transformer of a target.
    """
    parts = []
    if adapter := inherited_adapter(step):
        parts = [
            child._replace(name=adapter.part_name(name, child.name))
            for child in adapter.fitted_children(step)
        ]
        if adapter.layout != "wrapper":
            return parts
    known = {id(part.estimator) for part in parts}
    return parts + [
        FittedChild(name, held)
        for attribute, value in getattr(step, "__dict__", {}).items()
        if attribute.endswith("_")
        for held in _estimators_in(value)
        if id(held) not in known
    ]


def _estimators_in(value: object) -> list[BaseEstimator]:
    """Return the estimators that a value is, lists or holds as ``estimator``."""
    if isinstance(value, list | tuple):
        return [found for item in value[:_MAX_LISTED] for found in _estimators_in(item)]
    held = (
        value
        if is_estimator(value)
        else getattr(value, "__dict__", {}).get("estimator")
    )
    return [held] if is_estimator(held) else []
