"""Checks of the drawn splits, and of the splitters inside a model, before any fit."""

import inspect
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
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
from .._utils.indexing import columns_of
from .._utils.introspection import is_from_sklearn
from .._utils.typing import CVLike, VectorLike
from .._utils.warning_log import WarningLog
from .indices import Split
from .labels import encode, holds_dates
from .split import CVLevel, needs_groups
from .time_order import may_follow_time

# With fewer rows or values, a sorted target may be chance, or be made of classes.
_MIN_SORTED_ROWS, _MIN_SORTED_VALUES = 30, 10
# Enough splits to show whether a splitter walks forward.
_N_SAMPLED_SPLITS = 10


def _count_shared(split: Split, codes: np.ndarray) -> int:
    """Count the codes, of rows or of groups, that are on both sides of a split."""
    in_train = np.zeros(len(codes), dtype=bool)
    in_train[codes[split.train.positions()]] = True
    tested = codes[split.test.positions()]
    return len(set(tested[in_train[tested]].tolist()))


def check_overlap(level: CVLevel, splits: list[Split]) -> None:
    """Report the first of a level's splits that tests on its own training rows."""
    rows = np.arange(level.data.n_rows)
    for split in splits:
        if n_shared := _count_shared(split, rows):
            level.report_leak(
                f"An {level.name} split has {n_shared} row(s) in both its training and "
                "its test set, so the model is scored on rows that it learnt from. "
                f"Pass as {level.argument} splits whose two sides are disjoint."
            )
            return


def check_target_order(levels: list[CVLevel], y: VectorLike | None) -> None:
    """Raise if a number of folds would cut a sorted regression target into ranges."""
    blocked = [v for v in levels if v.is_from_number and type(v.splitter) is KFold]
    if y is None or sparse.issparse(y) or not blocked:
        return
    # A survival target has its times in one field.
    fields = getattr(getattr(y, "dtype", None), "names", None)
    columns = [np.asarray(y)[name] for name in fields] if fields else columns_of(y)
    if any(map(_is_sorted, columns)):
        arguments = " and ".join(sorted({level.argument for level in blocked}))
        raise ValueError(
            "The rows are sorted by the target y, so each of a number of unshuffled "
            "folds would test values that its training set lacks. Pass "
            f"KFold(shuffle=True) as {arguments}, or a WalkForwardSplit if the rows "
            "are in time order."
        )


def _is_sorted(column: np.ndarray) -> bool:
    """Tell whether a column holds many distinct numbers, in either order."""
    try:
        steps = np.diff(column.astype(float))
    except (TypeError, ValueError):
        return False
    is_monotonic = (steps >= 0).all() or (steps <= 0).all()
    has_many_values = np.count_nonzero(steps) + 1 >= _MIN_SORTED_VALUES
    return bool(is_monotonic and has_many_values and len(column) >= _MIN_SORTED_ROWS)


def are_times(groups: VectorLike, time_order: np.ndarray | None) -> bool:
    """Tell whether the groups are dates, or labels for spans of the time order."""
    if holds_dates(groups):
        return True
    if time_order is None:
        return False
    names, codes = encode(groups)
    in_time = codes[np.lexsort((codes, time_order))]
    return np.count_nonzero(np.diff(in_time)) == len(names) - 1


def check_groups(levels: dict[CVLevel, list[Split]], groups: VectorLike) -> bool:
    """Report the first level with a group on both sides, and return whether any has.

    `levels` has the splits of the outer level first, and then those of the inner.
    """
    codes = encode(groups)[1]
    for level, splits in levels.items():
        if any(_count_shared(split, codes) for split in splits):
            level.report_leak(
                f"The {level.name} splits put rows of one group on both sides, so "
                "their scores do not hold for new groups. If groups gives each row's "
                "time, use WalkForwardSplit. If the aim is new or later rows of the "
                "same groups, leave out groups=. Otherwise use a number of folds, "
                "GroupKFold or StratifiedGroupKFold."
            )
            return True
    return False


def warn_of_missing_classes(
    splits: list[Split], y: VectorLike, unlabelled: np.ndarray | None, log: WarningLog
) -> None:
    """Warn if some training set lacks a class.

    The rows that `unlabelled` marks are of no class.
    """
    classes, codes = encode(y)
    missing, n_lacking = np.zeros(len(classes), dtype=bool), 0
    no_class = [] if unlabelled is None else [codes[unlabelled.argmax()]]
    for split in splits:
        counts = np.bincount(codes[split.train.positions()], minlength=len(classes))
        counts[no_class] = 1
        missing |= counts == 0
        n_lacking += not counts.all()
    if not n_lacking:
        return
    counts = np.bincount(codes)
    named = [f"{classes[c]!r} ({counts[c]} rows)" for c in np.flatnonzero(missing)]
    listing = ", ".join(named[:5]) + (", ..." if len(named) > 5 else "")
    log.warn(
        f"Class {listing} is missing from {n_lacking} of {len(splits)} training sets. "
        "Models fitted there cannot predict it, and scores of probabilities may be "
        "undefined. Stratify the folds where the design allows it, and merge or drop "
        "very rare classes."
    )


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
