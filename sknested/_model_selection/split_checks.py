"""Checks of the drawn splits, which need no fit and so run before the first."""

import inspect
from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold
from sklearn.multioutput import ClassifierChain, RegressorChain

from .._exceptions import warn_of_leak
from .._utils.estimators import (
    SearchInfo,
    is_fold_safe,
    is_nested_search,
    is_search,
    last_step,
    listed_values,
    parameter_spaces,
)
from .._utils.indexing import columns_of
from .._utils.introspection import is_from_sklearn
from .._utils.typing import CVLike, VectorLike
from .._utils.warning_log import WarningLog
from .indices import Split
from .labels import encode, holds_dates
from .split import CVLevel, needs_groups

# With fewer rows or values, a sorted target may be chance, or be made of classes.
_MIN_SORTED_ROWS, _MIN_SORTED_VALUES = 30, 10


def _count_shared(split: Split, codes: np.ndarray) -> int:
    """Count the codes, of rows or of groups, that are on both sides of a split."""
    in_train = np.zeros(len(codes), dtype=bool)
    in_train[codes[split.train.positions()]] = True
    tested = codes[split.test.positions()]
    return len(set(tested[in_train[tested]].tolist()))


def check_outer_overlap(outer: list[Split], n_rows: int, log: WarningLog) -> None:
    """Report the first outer split that tests on its own training rows."""
    rows = np.arange(n_rows)
    for fold_idx, split in enumerate(outer):
        if n_shared := _count_shared(split, rows):
            log.leak(
                f"Outer split {fold_idx} has {n_shared} row(s) in both its training "
                "and its test set, so the model is scored on rows that it learnt "
                "from. Pass an outer_cv whose two sides are disjoint."
            )
            return


def check_inner_overlap(inner: list[Split], n_rows: int) -> None:
    """Warn if an inner split tests on its own training rows."""
    rows = np.arange(n_rows)
    if any(_count_shared(split, rows) for split in inner):
        warn_of_leak(
            "An inner split has rows in both its training and its test set, so the "
            "search will favour candidates that overfit. Pass a cv whose two sides "
            "are disjoint."
        )


def check_target_order(levels: list[CVLevel], y: VectorLike | None) -> None:
    """Raise if a number of folds would cut a sorted regression target into ranges."""
    blocked = [v for v in levels if v.is_from_number and type(v.splitter) is KFold]
    if y is None or sparse.issparse(y) or not blocked:
        return
    if blocked[0].data.n_rows < _MIN_SORTED_ROWS:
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
    return bool(is_monotonic and np.count_nonzero(steps) + 1 >= _MIN_SORTED_VALUES)


def are_times(groups: VectorLike, time_order: np.ndarray | None) -> bool:
    """Tell whether the groups are dates, or labels for spans of the time order."""
    if holds_dates(groups):
        return True
    if time_order is None:
        return False
    names, codes = encode(groups)
    in_time = codes[np.lexsort((codes, time_order))]
    return np.count_nonzero(np.diff(in_time)) == len(names) - 1


def check_groups(
    levels: dict[str, list[Split]],
    groups: VectorLike,
    time_order: np.ndarray | None,
    log: WarningLog,
) -> bool:
    """Report the first level with a group on both sides, and return whether any has.

    `levels` has the splits of the outer level first, and then those of the inner.
    """
    codes = encode(groups)[1]
    for level, splits in levels.items():
        if not any(_count_shared(split, codes) for split in splits):
            continue
        if are_times(groups, time_order):
            remedy = "If groups gives each row's time, use WalkForwardSplit."
        elif time_order is not None:
            remedy = "If the aim is later rows of the same groups, leave out groups=."
        else:
            remedy = (
                "Use a number of folds, GroupKFold or StratifiedGroupKFold, or leave "
                "out groups= if the aim is new rows of the same groups."
            )
        report = log.leak if level == "outer" else warn_of_leak
        report(
            f"The {level} splits put rows of one group on both sides, so their scores "
            f"do not hold for new groups. {remedy}"
        )
        return True
    return False


def warn_of_missing_classes(
    levels: dict[str, list[Split]],
    y: VectorLike,
    unlabelled: np.ndarray | None,
    log: WarningLog,
) -> None:
    """Warn if some training set lacks a class.

    The rows that `unlabelled` marks are of no class.
    """
    classes, codes = encode(y)
    missing = np.zeros(len(classes), dtype=bool)
    where = []
    no_class = [] if unlabelled is None else [codes[unlabelled.argmax()]]
    for level, splits in levels.items():
        n_lacking = 0
        for split in splits:
            counts = np.bincount(codes[split.train.positions()], minlength=len(classes))
            counts[no_class] = 1
            if not counts.all():
                n_lacking += 1
                missing |= counts == 0
        if n_lacking:
            where.append(f"{n_lacking} of {len(splits)} {level}")
    if not where:
        return
    counts = np.bincount(codes)
    named = [f"{classes[c]!r} ({counts[c]} rows)" for c in np.flatnonzero(missing)]
    listing = ", ".join(named[:5]) + (", ..." if len(named) > 5 else "")
    log.warn(
        f"Class {listing} is missing from {' and '.join(where)} training sets. "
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
