"""Estimators inside the model that split their training rows themselves."""

from collections.abc import Iterator

from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator

from .._utils.estimators import listed_values, parameter_spaces
from .._utils.typing import Params


def own_splitters(
    search: BaseEstimator, kinds: list[BaseEstimator]
) -> Iterator[BaseCrossValidator]:
    """Yield the splitters among the parameters of a search's candidates."""
    values = [value for kind in kinds for value in _parameters(kind).values()]
    values += [value for _, value in _searched_cvs(search)]
    return (value for value in values if _is_splitter(value))


def _parameters(estimator: BaseEstimator) -> Params:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def _is_splitter(value: object) -> bool:
    return hasattr(type(value), "split") and not isinstance(value, str | bytes)


def _searched_cvs(search: BaseEstimator) -> Iterator[tuple[str, object]]:
    for space in parameter_spaces(search):
        for name, values in space.items():
            if name.rpartition("__")[2] == "cv":
                yield from ((name, value) for value in listed_values(values)[:100])
