"""Checks that the groups and the time order reach each pipeline with `validation`."""

from collections.abc import Iterator
from contextlib import suppress
from numbers import Real

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator

from .._composites.base import TIME_ORDER
from .._composites.navigation import split_metadata, split_routes
from .._model_selection.labels import encode
from .._utils.data import Dataset
from .._utils.estimators import (
    clone_with_params,
    is_nested_search,
    is_search,
    listed_values,
    parameter_spaces,
    parts_of,
    representative,
)
from .._utils.fixes.search import can_drive
from .._utils.metadata_routing import requested_by, routing_is_on
from .._utils.steps import is_fold_safe
from .._utils.warning_log import WarningLog

# For each kind of metadata: its name in messages, and what happens without it.
_WORDS = {
    TIME_ORDER: ("time order", "random rows, not on the latest"),
    "groups": ("groups", "rows of groups that it trains on"),
}


def check_validation_reach(
    search: BaseEstimator,
    kinds: list[BaseEstimator],
    data: Dataset,
    is_time_ordered: bool,
    log: WarningLog,
) -> None:
    """Raise or warn if a fraction would be drawn without the search's metadata."""
    groups = data.params.get("groups")
    has_repeats = (
        not is_time_ordered
        and groups is not None
        and np.size(groups) == data.n_rows
        and len(encode(groups)[0]) < data.n_rows
    )
    # A nested search runs this check itself.
    if is_nested_search(search) or not (is_time_ordered or has_repeats):
        return
    needed = TIME_ORDER if is_time_ordered else "groups"
    for kind in kinds:
        candidate = _with_searched_fractions(kind, search)
        if is_search(search) and not can_drive(search):
            _refuse_other_keywords(search, candidate, needed)
        if not _is_left_out(candidate, needed):
            continue
        remedy = ""
        # Some meta-estimators refuse to route, and some requests are invalid.
        with (
            suppress(NotImplementedError, TypeError, ValueError),
            config_context(enable_metadata_routing=True),
        ):
            if not any(_pipelines_left_out(candidate, needed)):
                remedy = (
                    " To mend this, enable metadata routing with "
                    "sklearn.set_config(enable_metadata_routing=True)."
                )
        what, effect = _WORDS[needed]
        log.warn(
            f"The {what} of the search cannot reach a FoldSafePipeline with validation "
            f"inside {type(candidate).__name__}, so it stops on {effect}. The nested "
            f"score is still valid, but the model may stop too late.{remedy}"
        )


def _with_searched_fractions(
    kind: BaseEstimator, search: BaseEstimator
) -> BaseEstimator:
    """Return a candidate with `validation` on wherever the search may turn it on."""
    fractions = {
        name: 0.5
        for space in parameter_spaces(search)
        for name, values in space.items()
        if name.rpartition("__")[2] == "validation"
        and parts_of(kind).get(name, "absent") is None
        and _may_give_number(values)
    }
    return clone_with_params(kind, fractions) if fractions else kind


def _may_give_number(values: object) -> bool:
    listed = listed_values(values)
    return not len(listed) or any(isinstance(value, Real) for value in listed)


def _refuse_other_keywords(
    search: BaseEstimator, candidate: BaseEstimator, needed: str
) -> None:
    """Raise if a candidate does not fit the keywords that its search passes to all."""
    passed, taken = (
        {
            k
            for k, n in split_metadata(e).items()
            if n == needed and k.rpartition("__")[2] != "groups"
        }
        for e in (representative(search), candidate)
    )
    name, what = type(search).__name__, _WORDS[needed][0]
    # A FoldSafePipeline ignores these keywords if it does not need them.
    owners = (parts_of(candidate).get(k.rpartition("__")[0]) for k in passed - taken)
    if taken - passed or not all(map(is_fold_safe, owners)):
        raise ValueError(
            f"{name} gives all its candidates the same metadata, so it cannot pass the "
            f"{what} to only those with validation. Make its estimator a "
            "FoldSafePipeline with validation set, which the search may then change "
            "or set to None. Or use a GridSearchCV or a RandomizedSearchCV."
        )


def _is_left_out(candidate: BaseEstimator, needed: str) -> bool:
    """Tell whether some pipeline in a candidate draws a fraction without `needed`."""
    if not any(_pipelines_left_out(candidate, needed)):
        return False
    # Routing takes ``groups`` itself through wrappers that have no adapter.
    is_routed = needed == "groups" and routing_is_on()
    return not (is_routed and requested_by(candidate, "fit", ["groups"]))


def _pipelines_left_out(
    candidate: BaseEstimator, needed: str
) -> Iterator[BaseEstimator]:
    """Yield the pipelines with a fraction that no known keyword takes `needed` to."""
    parts = parts_of(candidate).values()
    pipelines = [part for part in parts if is_fold_safe(part)]
    drawing = [p for p in pipelines if isinstance(p.validation, Real)]
    if not drawing:
        return
    served = [owner for owner, _, name in split_routes(candidate) if name == needed]
    # These searches pass on their own groups and time order, and run this check.
    searches = [p.steps[-1][1] for p in pipelines if is_search(p.steps[-1][1])]
    for search in (*searches, *filter(is_nested_search, parts)):
        served += parts_of(search).values()
    yield from (p for p in drawing if not any(p is other for other in served))
