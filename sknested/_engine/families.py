"""Dividing a search's candidates into the model families that ``families`` names."""

from collections import Counter
from typing import Any

from .._utils.estimators import is_estimator, listed_values, parameter_spaces
from .._utils.typing import Params
from .context import FitContext


def candidates_by_family(
    context: FitContext, params: list[Params]
) -> dict[str, list[int]]:
    """Return the indices of each family's candidates by label, if there are any."""
    name = context.options.families
    if name is None:
        return {}
    values = _family_values(context, name)
    default = context.search.estimator.get_params().get(name)
    families: dict[str, list[int]] = {}
    for label, value in zip(_labels(values), values):
        families[label] = [
            idx for idx, p in enumerate(params) if _is_same(p.get(name, default), value)
        ]
        if not families[label]:
            raise ValueError(
                f"The family {label!r} is in none of the {len(params)} candidates that "
                "the search drew. Raise n_iter, or use a grid search."
            )
    return families


def _family_values(context: FitContext, name: str) -> list[Any]:
    """Return the distinct values of a parameter, in the order of the grid."""
    spaces = parameter_spaces(context.search)
    searched = sorted({parameter for space in spaces for parameter in space})
    if name not in searched:
        raise ValueError(
            f"families must name a searched parameter, one of {searched}, but is "
            f"{name!r}."
        )
    values: list[Any] = []
    for space in spaces:
        own = [context.search.estimator.get_params().get(name)]
        listed = listed_values(space.get(name, own))
        if not len(listed):
            raise ValueError(
                f"families names {name!r}, whose values are drawn from a distribution. "
                "List its values instead."
            )
        for value in listed:
            values += [] if any(_is_same(value, known) for known in values) else [value]
    return values


def _is_same(first: Any, second: Any) -> bool:
    """Tell whether two values are one family; equally configured estimators are."""
    if first is second or type(first) is not type(second):
        return first is second
    if is_estimator(first) and hasattr(first, "get_params"):
        first, second = first.get_params(deep=False), second.get_params(deep=False)
    if isinstance(first, dict):
        first, second = list(first.items()), list(second.items())
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    return repr(first) == repr(second)


def _labels(values: list[Any]) -> list[str]:
    names = [type(v).__name__ if is_estimator(v) else str(v) for v in values]
    n_named, seen = Counter(names), Counter[str]()
    labels = []
    for name in names:
        seen[name] += 1
        labels.append(f"{name}-{seen[name]}" if n_named[name] > 1 else name)
    return labels
