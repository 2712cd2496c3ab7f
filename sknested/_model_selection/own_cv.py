"""Estimators inside the model that split their training rows themselves."""

import inspect
from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.multioutput import ClassifierChain, RegressorChain

from .._utils.estimators import (
    is_nested_search,
    is_search,
    last_step,
    listed_values,
    parameter_spaces,
)
from .._utils.introspection import is_from_sklearn
from .._utils.search_info import SearchInfo
from .._utils.steps import is_fold_safe
from .._utils.typing import CVLike, VectorLike
from .._utils.warning_log import WarningLog
from .labels import encode
from .split import needs_groups
from .split_checks import are_times


class OwnCV(NamedTuple):
    """A parameter, at any depth in a candidate, that says how to split rows.

    Attributes
    ----------
    name : str
        The parameter's full name in the candidate.

    cv : int, splitter, iterable or None
        One of the values that it may have.

    owners : list of estimator
        The candidate first, and last the estimator whose parameter it is.
    """

    name: str
    cv: CVLike
    owners: list[BaseEstimator]


def find_own_cvs(info: SearchInfo) -> Iterator[OwnCV]:
    """Yield the candidates' parameters that are named ``cv`` or hold a splitter."""
    spaces = parameter_spaces(info.search)
    for kind in info.kinds:
        params = kind.get_params() if hasattr(kind, "get_params") else {}
        for name, value in params.items():
            *path, last = name.split("__")
            is_search_cv = name == "cv" and kind is info.search and info.is_search
            if is_search_cv or not (last == "cv" or is_splitter(value)):
                continue
            prefixes = ("__".join(path[: idx + 1]) for idx in range(len(path)))
            owners = [kind, *(params[p] for p in prefixes if p in params)]
            searched = [cv for s in spaces for cv in listed_values(s.get(name))[:100]]
            yield from (OwnCV(name, cv, owners) for cv in searched or [value])


def is_splitter(value: object) -> bool:
    """Tell whether a parameter's value is a cross-validation splitter."""
    return hasattr(type(value), "split") and not isinstance(value, str | bytes)


def warn_of_split_groups(
    own_cvs: list[OwnCV],
    groups: VectorLike,
    time_order: np.ndarray | None,
    log: WarningLog,
) -> None:
    """Warn of the estimators inside the model whose own ``cv`` ignores groups."""
    ignoring = [o for o in own_cvs if _splits_rows(o) and not _may_keep_groups(o)]
    names = sorted({type(own.owners[-1]).__name__ for own in ignoring})
    has_repeats = bool(names) and np.bincount(encode(groups)[1]).max() > 1
    if has_repeats and not are_times(groups, time_order):
        log.warn(
            f"The own cv of {' and '.join(names)} puts rows of one group on both "
            "sides. The nested score is still valid, but the model is fitted for known "
            "groups and may do worse on new ones. If it supports metadata routing, "
            "give it cv=GroupKFold() and call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )


def _splits_rows(own: OwnCV) -> bool:
    """Tell whether a parameter makes its owner cross-validate while it is fitted."""
    owner = own.owners[-1]
    parts = [*own.owners, getattr(owner, "estimator", None)]
    if own.name.rpartition("__")[2] != "cv" or any(
        isinstance(part, FrozenEstimator) for part in parts
    ):
        return False
    if own.cv is None:
        # Elsewhere, None often turns cross-validation off.
        is_chain = isinstance(owner, ClassifierChain | RegressorChain)
        has_default = is_from_sklearn(type(owner)) and not is_chain
        return has_default or (is_search(owner) and not is_nested_search(owner))
    if isinstance(own.cv, float):  # the fraction of rows that tunes a threshold
        return is_from_sklearn(type(owner))
    return int(own.cv) > 1 if isinstance(own.cv, Integral) else is_splitter(own.cv)


def _may_keep_groups(own: OwnCV) -> bool:
    """Tell whether a ``cv`` keeps groups whole, or is checked elsewhere, or unknown."""
    *outer, owner = own.owners
    is_final_search = is_search(owner) and any(
        is_fold_safe(pipeline) and last_step(pipeline) is owner for pipeline in outer
    )
    if is_final_search or is_nested_search(owner):
        return True
    if is_splitter(own.cv):
        return needs_groups(own.cv) or not is_from_sklearn(type(own.cv))
    # Code that asks for the groups may well make group folds of a number.
    return not is_from_sklearn(type(owner)) and (
        "groups" in inspect.signature(owner.fit).parameters
    )
