"""Estimators inside the model that split their training rows themselves."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold
from sklearn.multioutput import ClassifierChain, RegressorChain
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder

from .._composites.navigation import split_metadata
from .._utils.data import Dataset
from .._utils.estimators import (
    clone_with_params,
    is_nested_search,
    is_search,
    last_step,
    listed_values,
    parameter_spaces,
)
from .._utils.introspection import is_from_sklearn
from .._utils.metadata_routing import requested_by, routing_is_on
from .._utils.typing import CVLike
from .._utils.warning_log import WarningLog
from .limits import check_size, count_candidates
from .split import CVLevel, needs_groups

_ENABLE_ROUTING = (
    "enable metadata routing with sklearn.set_config(enable_metadata_routing=True)"
)
_CHAINS = (ClassifierChain, RegressorChain)
# What to do about estimators that cannot pass groups to their splitter.
_ALTERNATIVES: dict[type, str] = {
    StackingClassifier: "VotingClassifier combines models without a cv.",
    StackingRegressor: "VotingRegressor combines models without a cv.",
    TargetEncoder: "OneHotEncoder and OrdinalEncoder need no cv.",
    **dict.fromkeys(_CHAINS, "With cv=None it does not split."),
}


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


def find_own_cvs(search: BaseEstimator, kinds: list[BaseEstimator]) -> Iterator[OwnCV]:
    """Yield the candidates' parameters that are named ``cv`` or hold a splitter."""
    spaces = parameter_spaces(search)
    for kind in kinds:
        params = kind.get_params() if hasattr(kind, "get_params") else {}
        for name, value in params.items():
            *path, last = name.split("__")
            is_search_cv = name == "cv" and kind is search and is_search(search)
            if is_search_cv or not (last == "cv" or is_splitter(value)):
                continue
            prefixes = ("__".join(path[: idx + 1]) for idx in range(len(path)))
            owners = [kind, *(params[p] for p in prefixes if p in params)]
            searched = [cv for s in spaces for cv in listed_values(s.get(name))[:100]]
            yield from (OwnCV(name, cv, owners) for cv in searched or [value])


def is_splitter(value: object) -> bool:
    """Tell whether a parameter's value is a cross-validation splitter."""
    return hasattr(type(value), "split") and not isinstance(value, str | bytes)


def check_own_sizes(own_cvs: list[OwnCV], level: CVLevel) -> None:
    """Raise if a single fit of an estimator inside the model is over the limits."""
    for own in filter(_splits_rows, own_cvs):
        n_splits = 5 if own.cv is None else own.cv
        if is_splitter(own.cv):
            n_splits = replace(level, splitter=own.cv).count()
        if isinstance(n_splits, Integral):
            check_size(0, int(n_splits), count_candidates(own.owners[-1]))


def check_groups_reach(own_cvs: list[OwnCV], data: Dataset) -> None:
    """Raise if a group splitter inside the model is certain not to get the groups."""
    for own in filter(_splits_rows, own_cvs):
        # Other code may find the groups for itself, for instance in a column of X.
        is_certain = is_from_sklearn(type(own.owners[-1])) and all(
            is_from_sklearn(type(owner)) or isinstance(owner, Pipeline)
            for owner in own.owners
        )
        if is_certain and needs_groups(own.cv) and not _gets_groups(own, data):
            owner = type(own.owners[-1]).__name__
            remedy = f"To pass them on, {_ENABLE_ROUTING}."
            if not _can_route_groups(own, own.cv):
                remedy = _alternative(own)
            raise ValueError(
                f"{owner} splits with {type(own.cv).__name__}, but the groups passed "
                f"to fit do not reach it. {remedy}"
            )


def warn_of_split_groups(own_cvs: list[OwnCV], data: Dataset, log: WarningLog) -> None:
    """Warn of each estimator inside the model whose own ``cv`` ignores groups."""
    for own in filter(_splits_rows, own_cvs):
        owner, is_count = own.owners[-1], not is_splitter(own.cv)
        if not is_count and (needs_groups(own.cv) or not is_from_sklearn(type(own.cv))):
            continue
        if _is_run_by_sknested(own, data) or (
            # Code that asks for the groups may well make group folds of a number.
            is_count and not is_from_sklearn(type(owner)) and _gets_groups(own, data)
        ):
            continue
        remedy = _alternative(own)
        if _can_route_groups(own, GroupKFold()):
            remedy = "Give it cv=GroupKFold()"
            remedy += "." if routing_is_on() else f", and {_ENABLE_ROUTING}."
        log.warn(
            f"{type(owner).__name__} splits its training rows with its own "
            f"cv={own.cv!r}, which puts rows of one group on both sides. The nested "
            "score is still valid, but the model is fitted for known groups and may "
            f"do worse on new ones. {remedy}"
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
        has_default = is_from_sklearn(type(owner)) and not isinstance(owner, _CHAINS)
        return has_default or (is_search(owner) and not is_nested_search(owner))
    if isinstance(own.cv, float):  # the fraction of rows that tunes a threshold
        return is_from_sklearn(type(owner))
    return int(own.cv) > 1 if isinstance(own.cv, Integral) else is_splitter(own.cv)


def _is_run_by_sknested(own: OwnCV, data: Dataset) -> bool:
    """Tell whether the owner is a search that gets groups, and checks its own folds."""
    candidate, owner = own.owners[0], own.owners[-1]
    return (
        is_search(owner)
        and "groups" in split_metadata(candidate).values()
        and any(
            last_step(pipeline) is owner and not is_from_sklearn(type(pipeline))
            for pipeline in own.owners[:-1]
        )
    ) or (is_nested_search(owner) and _is_passed_groups(own, data))


def _gets_groups(own: OwnCV, data: Dataset) -> bool:
    return _is_run_by_sknested(own, data) or _is_passed_groups(own, data)


def _is_passed_groups(own: OwnCV, data: Dataset) -> bool:
    owner = own.owners[-1]
    if len(own.owners) == 1 and "groups" in inspect.signature(owner.fit).parameters:
        return True
    if routing_is_on():
        return _can_route_groups(own, own.cv)
    return any(name.endswith("__groups") for name in data.params)


def _can_route_groups(own: OwnCV, cv: CVLike) -> bool:
    """Tell whether metadata routing would take groups to the owner if it had `cv`."""
    # Some meta-estimators refuse to route, and some requests are invalid.
    with (
        suppress(NotImplementedError, TypeError, ValueError),
        config_context(enable_metadata_routing=True),
    ):
        candidate = clone_with_params(own.owners[0], {own.name: cv})
        owner = clone_with_params(own.owners[-1], {"cv": cv})
        return all(
            any(requested_by(e, m, {"groups": None}) for m in ("fit", "fit_transform"))
            for e in (candidate, owner)
        )
    return False


def _alternative(own: OwnCV) -> str:
    alternative = _ALTERNATIVES.get(
        type(own.owners[-1]),
        "If it tunes parameters, search those in param_grid instead.",
    )
    return f"Metadata routing cannot take the groups there. {alternative}"
