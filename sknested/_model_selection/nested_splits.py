"""Drawing and checking the splits of both levels, before the first fit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._composites.inputs import is_pairwise
from .._utils.data import Dataset
from .._utils.estimators import (
    is_search,
    last_step,
    representative,
    searched_estimator,
    tags_of,
)
from .._utils.introspection import is_from_sklearn
from .._utils.search_info import SearchInfo
from .._utils.typing import CVLike
from .._utils.warning_log import WarningLog
from .drawing import RememberSplits, SplitDrawer
from .indices import Split
from .labels import encode, has_class_labels
from .limits import count_candidates
from .own_cv import (
    OwnCV,
    check_groups_reach,
    check_own_sizes,
    find_own_cvs,
    is_splitter,
    warn_of_split_groups,
)
from .short_history import (
    describe_limited_window,
)
from .split import CVLevel, as_index_pairs, needs_groups, takes_keyword
from .split_checks import (
    are_times,
    check_group_labels,
    check_groups,
    check_inner_overlap,
    describe_missing_classes,
)
from .time_checks import (
    TimeOrder,
    check_time_order,
    finest_ranks,
    order_of_own_splitters,
    warn_of_dates_as_groups,
    warn_of_other_own_order,
    warn_of_unsorted_dates,
)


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

    outer_splitter, inner_splitter : splitter or None
        What made each level's splits, with a number of folds resolved. None for
        index pairs, and for a level that does not exist.

    search_cv : splitter, int or None
        The ``cv`` with which the search itself draws the inner splits.

    as_pairs : frozenset of int
        The indices into `inner` for which `search_cv` would draw other splits.

    time_order : ndarray or None
        Each row's rank in time, if the splits are time-ordered. Rows share a rank if
        their times are equal, or if the splits do not tell their times apart.
    n_unlabelled : int
        How many rows a semi-supervised model trains on without a label (y is -1).
        They are in no test set.
    """

    outer: list[Split]
    inner: list[list[Split]]
    outer_splitter: CVLike = None
    inner_splitter: CVLike = None
    search_cv: CVLike = None
    as_pairs: frozenset[int] = frozenset()
    time_order: np.ndarray | None = None
    n_unlabelled: int = 0

    @property
    def searched(self) -> list[Split | None]:
        """The outer split of each search, and None for the one on all rows."""
        return [*self.outer, None]

    @property
    def outer_cv(self) -> CVLike:
        """The outer splitter, or else the outer splits, unpacked into index pairs."""
        if self.outer_splitter is None:
            return as_index_pairs(self.outer)
        return self.outer_splitter

    def inner_cv(self, search_idx: int) -> CVLike:
        """Return the ``cv`` with which a search splits its rows as `inner` does."""
        if search_idx in self.as_pairs:
            return as_index_pairs(self.inner[search_idx], self.searched[search_idx])
        return clone(self.search_cv, safe=False)


def draw_nested_splits(
    info: SearchInfo,
    data: Dataset,
    log: WarningLog,
    *,
    is_nested: bool,
    outer_cv: CVLike,
    share_folds: bool,
    remember: RememberSplits | None,
) -> NestedSplits:
    """Return the checked splits for a search, or for an estimator that is not tuned."""
    search, kinds = info.search, info.kinds
    stratify = has_class_labels(data.y) and (
        all(map(_is_classifier, kinds)) or _is_classifier(representative(search))
    )
    share_folds = share_folds and _can_share_folds(search, outer_cv)
    level = CVLevel("inner", "cv", data, any(map(is_pairwise, kinds)))
    inner = outer = None
    if _has_readable_cv(search):
        serves_both_levels = is_nested and outer_cv is None and not share_folds
        inner = level.resolve(search.cv, stratify, serves_both_levels)
    if is_nested and outer_cv is None and inner is not None:
        argument = "cv" if share_folds else "cv (or in an outer_cv)"
        outer = replace(inner, name="outer", argument=argument)
    elif is_nested:
        cv = _cv_of_final_search(search) if outer_cv is None else outer_cv
        outer = replace(level, name="outer", argument="outer_cv").resolve(cv, stratify)

    levels = [level for level in (outer, inner) if level is not None]
    groups = data.params.get("groups")
    own_cvs = list(find_own_cvs(search, kinds))
    check_own_sizes(own_cvs, level)
    if groups is not None:
        check_group_labels(groups, levels, log)
        check_groups_reach(own_cvs, data)
    drawer = SplitDrawer(outer, inner, count_candidates(search), remember)
    if share_folds:
        drawer.draw_shared()
    else:
        drawer.draw_separately()
    if note := drawer.leave_out_untuned_folds():
        log.messages.append(note)
    own_order = order_of_own_splitters(
        (own.cv for own in own_cvs if is_splitter(own.cv)), data, level.is_kernel
    )
    splits = NestedSplits(
        drawer.outer,
        drawer.inner,
        outer and outer.splitter,
        inner and inner.splitter,
        time_order=_check_time(drawer, own_order, data, log),
    )
    if groups is not None and splits.time_order is None:
        warn_of_dates_as_groups(levels, groups)
    _check_contents(splits, own_cvs, data, stratify, log)
    if inner is None:
        return splits
    would_differ = groups is not None or (
        stratify and not _is_classifier(searched_estimator(search))
    )
    as_pairs = drawer.not_redrawable()
    if needs_groups(inner.splitter) and not takes_keyword(search.fit, "groups"):
        as_pairs = frozenset(range(len(splits.inner)))
    search_cv = inner.splitter if would_differ else search.cv
    return replace(splits, search_cv=search_cv, as_pairs=as_pairs)


def _check_time(
    drawer: SplitDrawer, own_order: TimeOrder | None, data: Dataset, log: WarningLog
) -> np.ndarray | None:
    """Warn where the design breaks its time order, and return the rows' ranks in it."""
    order = drawer.inner_order or own_order
    orders = filter(None, (order, drawer.outer_order))
    is_unsorted = warn_of_other_own_order(
        own_order, [drawer.inner_order, drawer.outer_order]
    ) or any(warn_of_unsorted_dates(found, data) for found in orders)
    if order is not None and not is_unsorted:
        check_time_order(
            order, drawer.outer, drawer.inner if drawer.inner_order else None
        )
    first_inner = drawer.inner[0] if drawer.inner_order else []
    ranks = finest_ranks(order, drawer.outer_order, first_inner)
    if drawer.outer_order and (
        note := describe_limited_window(drawer.outer, drawer.outer_order.ranks)
    ):
        log.messages.append(note)
    return ranks


def _check_contents(
    splits: NestedSplits,
    own_cvs: list[OwnCV],
    data: Dataset,
    stratify: bool,
    log: WarningLog,
) -> None:
    """Warn of rows and groups on both sides, and of classes that a side lacks."""
    distinct = list(dict.fromkeys(split for own in splits.inner for split in own))
    levels = {"outer": splits.outer, "inner": distinct}
    # scikit-learn's splitters keep the sides apart, unless a training set repeats rows.
    splitters = (splits.outer_splitter, splits.inner_splitter)
    if not all(is_from_sklearn(type(splitter)) for splitter in splitters):
        check_inner_overlap(distinct, data.n_rows)
    groups = data.params.get("groups")
    if groups is not None and np.size(groups) == data.n_rows:
        is_split_already = check_groups(levels, groups, splits.time_order)
        has_repeats = bool(own_cvs) and len(encode(groups)[0]) < data.n_rows
        if has_repeats and not (
            is_split_already or are_times(groups, splits.time_order)
        ):
            warn_of_split_groups(own_cvs, data, log)
    if stratify and data.y is not None:
        could_stratify = groups is None and any(
            type(splitter).__name__ in ("KFold", "RepeatedKFold", "ShuffleSplit")
            for splitter in splitters
        )
        could_stratify &= splits.time_order is None
        if text := describe_missing_classes(levels, data.y, could_stratify):
            log.warn(text)


def _is_classifier(estimator: BaseEstimator) -> bool:
    return tags_of(estimator).estimator_type == "classifier"


def _has_readable_cv(search: BaseEstimator) -> bool:
    cv = getattr(search, "cv", "") if is_search(search) else ""
    return not isinstance(cv, str) and (
        cv is None or isinstance(cv, Integral | Iterable) or hasattr(cv, "split")
    )


def _can_share_folds(search: BaseEstimator, outer_cv: CVLike) -> bool:
    """Raise if ``share_folds=True`` cannot apply. Return False if nothing is tuned."""
    if not is_search(search):
        if is_search(last_step(search)):
            raise ValueError(
                "share_folds=True cannot reach the cv of a search that ends a "
                "pipeline. Pass the pipeline with the bare model as estimator, and the "
                "candidates as param_grid."
            )
        return False
    if outer_cv is not None:
        raise ValueError(
            "share_folds=True uses the folds of cv as the outer folds, so outer_cv "
            "cannot be set too. Leave out one of the two."
        )
    if not _has_readable_cv(search):
        raise ValueError(
            f"share_folds=True has to set the search's splits, but "
            f"{type(search).__name__} has no cv parameter that holds them. Use "
            "share_folds=False."
        )
    return True


def _cv_of_final_search(model: BaseEstimator) -> CVLike:
    """Return the ``cv`` of a search that ends a pipeline, if it can split anew."""
    final = last_step(model)
    cv = getattr(final, "cv", None) if final is not model and is_search(final) else None
    return cv if isinstance(cv, Integral) or hasattr(cv, "get_n_splits") else None
