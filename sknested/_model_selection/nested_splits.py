"""Drawing and checking the splits of both levels, before the first fit."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._composites.inputs import is_pairwise
from .._utils.data import Dataset
from .._utils.estimators import (
    is_search,
    kinds_of_candidate,
    last_step,
    representative,
    searched_estimator,
    tags_of,
)
from .._utils.typing import CVLike
from .._utils.warning_log import WarningLog
from .indices import Split
from .split import CVLevel, has_class_labels
from .split_checks import (
    check_groups,
    check_rows,
    check_time_order,
    describe_missing_classes,
)

# Gets a function that draws splits, what identifies the splitter, and the outer split
# that it draws within. Returns the splits that an earlier run drew, or else new ones.
RememberSplits = Callable[[Callable[[], list[Split]], Any, Split | None], list[Split]]


@dataclass(frozen=True)
class NestedSplits:
    """The splits of a nested search, as positions in the full data.

    Attributes
    ----------
    outer : list of Split
        Empty if only the search on all rows is run.

    inner : list of list of Split
        One list for each outer split, and a last one for all rows. It is empty if
        the search has no ``cv`` that can be read.

    outer_cv : splitter, index pairs or None
        What made the outer splits.

    inner_cv : callable
        Given an index into `inner`, returns the ``cv`` argument with which the
        search would split its rows in the same way.

    time_order : ndarray or None
        Each row's rank in time, if the splits are time-ordered.
    """

    outer: list[Split]
    inner: list[list[Split]]
    outer_cv: CVLike
    inner_cv: Callable[[int], CVLike]
    time_order: np.ndarray | None = None

    @property
    def searched(self) -> list[Split | None]:
        """The outer split of each search, and None for the one on all rows."""
        return [*self.outer, None]


def draw_nested_splits(
    search: BaseEstimator,
    data: Dataset,
    log: WarningLog,
    *,
    is_nested: bool,
    outer_cv: CVLike,
    share_folds: bool,
    remember: RememberSplits | None,
) -> NestedSplits:
    """Return the checked splits for a search, or for an estimator that is not tuned."""
    kinds = kinds_of_candidate(search)
    is_kernel = any(map(is_pairwise, kinds))
    stratify = has_class_labels(data.y) and (
        all(map(_is_classifier, kinds)) or _is_classifier(representative(search))
    )

    def draw(level: CVLevel, within: Split | None) -> list[Split]:
        rows = None if within is None else within.train.positions()
        anew = partial(level.draw, data, rows, is_kernel)
        if remember is None or level.is_fixed:
            return anew()
        return remember(anew, (level.name, level.cv), within)

    cv = getattr(search, "cv", "absent") if is_search(search) else "absent"
    is_readable = not isinstance(cv, str) and (
        cv is None or isinstance(cv, Integral | Iterable) or hasattr(cv, "split")
    )
    resolve = partial(CVLevel.resolve, data=data, stratify=stratify)
    inner_level = resolve("inner", "cv", cv) if is_readable else None
    outer: list[Split] = []
    if is_nested:
        if outer_cv is None and inner_level is None:
            outer_cv = _cv_of_final_search(search)
        if outer_cv is None and inner_level is not None:
            outer_level = CVLevel("outer", "cv (or in an outer_cv)", inner_level.cv)
        else:
            outer_level = resolve("outer", "outer_cv", outer_cv)
        outer, outer_cv = draw(outer_level, None), outer_level.cv
        check_rows(outer, [], data.n_rows)
    inner = (
        [draw(inner_level, split) for split in [*outer, None]] if inner_level else []
    )

    distinct = list(dict.fromkeys(split for splits in inner for split in splits))
    levels = {"outer": outer, "inner": distinct}
    check_rows([], distinct, data.n_rows)
    groups = data.params.get("groups")
    if groups is not None and np.size(groups) == data.n_rows:
        check_groups(levels, groups)
    settings = search.get_params().values()
    check_time_order(outer, [inner_level and inner_level.cv, *settings])
    if stratify and (text := describe_missing_classes(levels, data.y)):
        log.warn(text)

    def inner_cv(search_idx: int) -> CVLike:
        assert inner_level is not None
        if inner_level.is_fixed:
            if search_idx == len(outer):
                return inner_level.cv
            rows = outer[search_idx].train.positions()
            return inner_level.restricted_to(rows, data.n_rows)
        would_differ = groups is not None or (
            stratify and not _is_classifier(searched_estimator(search))
        )
        return clone(inner_level.cv if would_differ else cv, safe=False)

    return NestedSplits(outer, inner, outer_cv, inner_cv)


def _is_classifier(estimator: BaseEstimator) -> bool:
    return tags_of(estimator).estimator_type == "classifier"


def _cv_of_final_search(model: BaseEstimator) -> CVLike:
    """Return the ``cv`` of a search that ends a pipeline, if it can split anew."""
    final = last_step(model)
    cv = getattr(final, "cv", None) if final is not model and is_search(final) else None
    return cv if isinstance(cv, Integral) or hasattr(cv, "get_n_splits") else None
