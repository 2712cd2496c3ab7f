"""The splitters inside a model, such as the ``cv`` of a calibrator or a selector."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.multioutput import ClassifierChain, RegressorChain

from .._utils.estimators import (
    SearchInfo,
    is_fold_safe,
    is_nested_search,
    is_search,
    last_step,
    listed_values,
    parameter_spaces,
    parts_of,
)
from .._utils.introspection import is_from_sklearn
from .._utils.typing import CVLike, VectorLike
from .._utils.warning_log import WarningLog
from .labels import encode
from .split import CVLevel, needs_groups
from .split_checks import are_times
from .time_order import may_follow_time

# Enough splits to show whether a splitter walks forward.
_N_SAMPLED_SPLITS = 10


class OwnCV(NamedTuple):
    """A parameter, at any depth in a candidate, that says how to split rows.

    Attributes
    ----------
    name : str
        The parameter's full name in the candidate.

    cv : int, splitter, iterable or None
        One of the values that it may have.

    owner, candidate : estimator
        The estimator whose parameter it is, and the candidate that holds that one.
    """

    name: str
    cv: CVLike
    owner: BaseEstimator
    candidate: BaseEstimator


def find_own_cvs(info: SearchInfo) -> Iterator[OwnCV]:
    """Yield the candidates' parameters that are named ``cv`` or hold a splitter."""
    spaces = parameter_spaces(info.search)
    for kind in info.kinds:
        parts = parts_of(kind)
        for name, value in parts.items():
            path, _, last = name.rpartition("__")
            is_search_cv = name == "cv" and kind is info.search and info.is_search
            if is_search_cv or not (last == "cv" or _is_splitter(value)):
                continue
            searched = [cv for s in spaces for cv in listed_values(s.get(name))[:100]]
            for cv in searched or [value]:
                yield OwnCV(name, cv, parts.get(path, kind), kind)


def _is_splitter(value: object) -> bool:
    return hasattr(type(value), "split") and not isinstance(value, str | bytes)


def first_time_ordered(own_cvs: list[OwnCV], blank: CVLevel) -> CVLevel | None:
    """Return the first time-ordered splitter, put in the inner level `blank`."""
    for name, cv, *_ in own_cvs:
        if _is_splitter(cv) and may_follow_time(cv):
            level = replace(blank, splitter=cv, argument=name)
            level = level.sampled(_N_SAMPLED_SPLITS)
            # One that gives none may need the output of earlier steps. If it is at
            # fault, its fit says so.
            if level.fixed and level.ranks is not None:
                return level
    return None


def warn_of_split_groups(
    own_cvs: list[OwnCV],
    groups: VectorLike,
    time_order: np.ndarray | None,
    log: WarningLog,
) -> None:
    """Warn of the estimators inside the model whose own ``cv`` ignores groups."""
    names = sorted({type(o.owner).__name__ for o in own_cvs if _divides_groups(o)})
    has_repeats = bool(names) and np.bincount(encode(groups)[1]).max() > 1
    if has_repeats and not are_times(groups, time_order):
        log.warn(
            f"The own cv of {' and '.join(names)} puts rows of one group on both "
            "sides. The nested score is still valid, but the model is fitted for known "
            "groups and may do worse on new ones. If it supports metadata routing, "
            "give it cv=GroupKFold() and call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )


def _divides_groups(own: OwnCV) -> bool:
    """Tell whether a parameter is known to make folds that ignore the groups."""
    name, cv, owner, _ = own
    is_fitted = isinstance(getattr(owner, "estimator", None), FrozenEstimator)
    if name.rpartition("__")[2] != "cv" or is_fitted or _is_given_groups(own):
        return False
    if _is_splitter(cv):
        return is_from_sklearn(type(cv)) and not needs_groups(cv)
    is_stock = is_from_sklearn(type(owner))
    # Code that asks for the groups may well make group folds of a number.
    if not is_stock and "groups" in inspect.signature(owner.fit).parameters:
        return False
    if cv is None:
        # Elsewhere, None often turns cross-validation off.
        is_chain = isinstance(owner, ClassifierChain | RegressorChain)
        return is_search(owner) or (is_stock and not is_chain)
    if isinstance(cv, float):  # the fraction of rows that tunes a threshold
        return is_stock
    return isinstance(cv, Integral) and int(cv) > 1


def _is_given_groups(own: OwnCV) -> bool:
    """Tell whether the owner is a search whose splits sknested checks as it fits."""
    pipelines = filter(is_fold_safe, parts_of(own.candidate).values())
    is_final = any(last_step(pipeline) is own.owner for pipeline in pipelines)
    return is_nested_search(own.owner) or (is_final and is_search(own.owner))
