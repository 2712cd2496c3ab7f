"""The named parts of composite steps, so that leaks are found at any depth."""

from collections.abc import Iterable
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from .._utils.estimators import is_estimator


def named_parts(step: Any) -> list[tuple[str, Any]] | None:
    """Return the parts of an unfitted composite step, or None for any other."""
    if isinstance(step, Pipeline):
        entries = step.steps
    elif type(step) is FeatureUnion:
        entries = step.transformer_list
    elif type(step) is ColumnTransformer:
        entries = [*step.transformers, ("remainder", step.remainder)]
    else:
        return None
    return [
        (entry[0], entry[1])
        for entry in entries
        if not isinstance(entry[1], str | None)
    ]


def trusted_within(name: str, step: Any) -> set[str]:
    """Return the full names of the parts that a nested pipeline itself trusts."""
    own = getattr(step, "trusted", ()) if isinstance(step, Pipeline) else ()
    return {f"{name}__{inner}" for inner in as_names(own)}


def as_names(trusted: Iterable[str] | str) -> list[str]:
    """Read a ``trusted`` argument, which may be a single name."""
    return [trusted] if isinstance(trusted, str) else list(trusted)


def held_estimators(value: Any) -> list[Any]:
    """Return the estimators in an attribute of a meta-estimator."""
    if isinstance(value, list | tuple):
        return [found for item in value[:20] for found in held_estimators(item)]
    if is_estimator(value):
        return [value]
    # CalibratedClassifierCV keeps each model in a plain holder.
    inner = getattr(value, "__dict__", {}).get("estimator")
    return [inner] if is_estimator(inner) else []
