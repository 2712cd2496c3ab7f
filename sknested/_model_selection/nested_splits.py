"""Drawing and checking the splits of both levels, before the first fit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._composites.inputs import is_pairwise
from .._utils.data import Dataset
from .._utils.estimators import SearchInfo, is_search, last_step, parts_of, tags_of
from .._utils.introspection import is_from_sklearn, module_of
from .._utils.metadata_routing import takes_keyword
from .._utils.typing import CVLike
from .._utils.warning_log import WarningLog
from .drawing import RememberSplits, SplitDrawer, check_size
from .indices import Split, as_index_pairs
from .labels import check_group_labels, encode, has_class_labels
from .split import CVLevel, needs_groups
from .split_checks import (
    OwnCV,
    check_groups,
    check_inner_overlap,
    check_outer_overlap,
    check_target_order,
    find_own_cvs,
    is_splitter,
    warn_of_missing_classes,
    warn_of_split_groups,
)
from .time_order import (
    TimeOrder,
    check_times_in_groups,
    check_tuning_order,
    describe_limited_window,
    finest_ranks,
    with_gaps,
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
        their times are equal.

    validation_times : ndarray or None
        What a pipeline with ``validation`` gets: `time_order`, with the second column
        of `with_gaps` if a splitter has a gap.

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
    validation_times: np.ndarray | None = None
    n_unlabelled: int = 0

    @property
    def searched(self) -> list[Split | None]:
        """The outer split of each search, and None for the one on all rows."""
        return [*self.outer, None]

    @property
    def outer_cv(self) -> CVLike:
        """The outer splitter, or else the outer splits, unpacked into index pairs."""
        if self.outer_splitter is None or self.n_unlabelled:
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
    share_folds: str | None,
    remember: RememberSplits | None,
) -> NestedSplits:
    """Return the checked splits for a search, or for an estimator that is not tuned.

    Parameters
    ----------
    is_nested : bool
        Whether there is an outer level.

    outer_cv : int, splitter, iterable or None
        The outer splits. None splits as the search does.

    share_folds : {"share_folds", "screen"} or None
        The argument that asks to tune each outer fold on the others, if any.

    remember : callable or None
        How a checkpoint repeats unseeded splits.
    """
    groups = data.params.get("groups")
    stratify = has_class_labels(data.y) and (
        all(map(_is_classifier, info.kinds)) or _is_classifier(info.model)
    )
    if share_folds and not _can_share_folds(info, outer_cv, share_folds):
        share_folds = None
    blank = CVLevel("inner", "cv", data, any(map(is_pairwise, info.kinds)))
    inner = blank.resolve(info.search.cv, stratify) if _has_readable_cv(info) else None
    outer = None
    if is_nested and outer_cv is None and inner is not None:
        outer = replace(inner, name="outer")
    elif is_nested:
        cv = _cv_of_final_search(info.search) if outer_cv is None else outer_cv
        outer = replace(blank, name="outer", argument="outer_cv").resolve(cv, stratify)
    levels = [level for level in (outer, inner) if level is not None]
    if groups is not None:
        check_group_labels(groups)
    if is_nested and _may_be_regressor(info.model):
        check_target_order(levels, data.y)
    check_size(info.search, outer, inner, bool(share_folds))

    unlabelled = _unlabelled_rows(info, data)
    drawer = SplitDrawer(unlabelled, remember)
    if outer is not None:
        drawer.draw_outer(outer)
        check_outer_overlap(drawer.outer, data.n_rows, log)
    if outer is not None and share_folds:
        drawer.share_outer(outer, share_folds)
    elif inner is not None:
        drawer.draw_inner(inner)
    if note := drawer.leave_out_untuned_folds():
        log.messages.append(note)

    own_cvs = list(find_own_cvs(info))
    ranks, validation_times = _check_time(drawer, levels, own_cvs, blank, log)
    distinct = list(dict.fromkeys(split for own in drawer.inner for split in own))
    by_level = {"outer": drawer.outer, "inner": distinct}
    # scikit-learn's splitters keep the sides apart, unless a training set repeats rows.
    if not all(is_from_sklearn(type(level.splitter)) for level in levels):
        check_inner_overlap(distinct, data.n_rows)
    if groups is not None and not check_groups(by_level, groups, ranks, log):
        warn_of_split_groups(own_cvs, groups, ranks, log)
    if stratify and data.y is not None:
        warn_of_missing_classes(by_level, data.y, unlabelled, log)

    splits = NestedSplits(
        drawer.outer,
        drawer.inner,
        outer and outer.splitter,
        inner and inner.splitter,
        as_pairs=drawer.not_redrawable(),
        time_order=ranks,
        validation_times=validation_times,
        n_unlabelled=0 if unlabelled is None else int(unlabelled.sum()),
    )
    return splits if inner is None else _with_search_cv(splits, info, inner, stratify)


def _with_search_cv(
    splits: NestedSplits, info: SearchInfo, inner: CVLevel, stratify: bool
) -> NestedSplits:
    """Add what a search that runs its own ``fit`` needs to draw the inner splits."""
    lacks_groups = not takes_keyword(info.search.fit, "groups")
    if splits.n_unlabelled or (lacks_groups and needs_groups(inner.splitter)):
        splits = replace(splits, as_pairs=frozenset(range(len(splits.inner))))
    # The search would make other folds of a number than we did.
    would_differ = inner.data.params.get("groups") is not None or (
        stratify and not _is_classifier(info.estimator)
    )
    return replace(splits, search_cv=inner.splitter if would_differ else info.search.cv)


def _check_time(
    drawer: SplitDrawer,
    levels: list[CVLevel],
    own_cvs: list[OwnCV],
    blank: CVLevel,
    log: WarningLog,
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Report where the design breaks its time order.

    `blank` is an inner level without a splitter, in which those of `own_cvs` are tried.
    Return the `time_order` and the `validation_times` of `NestedSplits`.
    """
    own_order = TimeOrder.of_first(
        replace(blank, splitter=own.cv, argument=own.name)
        for own in own_cvs
        if is_splitter(own.cv)
    )
    by_name = {"outer": drawer.outer_order, "inner": drawer.inner_order}
    orders = [(level, by_name[level.name]) for level in levels]
    if own_order is not None:
        orders.append((own_order.level, own_order))
    groups, tuning = blank.data.params.get("groups"), drawer.inner_order or own_order
    is_reported = groups is not None and check_times_in_groups(orders, groups, log)
    if tuning is not None and not is_reported:
        inner = drawer.inner if drawer.inner_order else None
        check_tuning_order(tuning, drawer.outer, inner, log)
    if drawer.outer_order and (
        note := describe_limited_window(drawer.outer, drawer.outer_order.ranks)
    ):
        log.messages.append(note)
    if (ranks := finest_ranks(tuning, drawer.outer_order)) is None:
        return None, None
    return ranks, with_gaps(ranks, [order for _, order in orders if order])


def _unlabelled_rows(info: SearchInfo, data: Dataset) -> np.ndarray | None:
    """Mark the rows whose y is -1, if there are any and a model is semi-supervised."""
    parts = [part for kind in info.kinds for part in parts_of(kind).values()]
    kinds = {kind for part in parts for kind in type(part).__mro__}
    is_semi_supervised = any("semi_supervised" in module_of(kind) for kind in kinds)
    if not is_semi_supervised or (y := np.asarray(data.y, object)).size != data.n_rows:
        return None
    classes, codes = encode(y)
    is_no_class = np.array([isinstance(c, Real) and c == -1 for c in classes])
    return is_no_class[codes] if is_no_class.any() else None


def _is_classifier(estimator: BaseEstimator) -> bool:
    return tags_of(estimator).estimator_type == "classifier"


def _may_be_regressor(estimator: BaseEstimator) -> bool:
    # Survival models declare no type.
    kind = tags_of(estimator).estimator_type
    return kind in ("regressor", None) and hasattr(estimator, "predict")


def _has_readable_cv(info: SearchInfo) -> bool:
    cv = getattr(info.search, "cv", "") if info.is_search else ""
    return not isinstance(cv, str) and (
        cv is None or isinstance(cv, Integral | Iterable) or hasattr(cv, "split")
    )


def _can_share_folds(info: SearchInfo, outer_cv: CVLike, option: str) -> bool:
    """Raise if `option` cannot share the folds. Return False if nothing is tuned."""
    if not info.is_search:
        if is_search(last_step(info.search)):
            raise ValueError(
                f"{option}=True cannot reach the cv of a search that ends a "
                "pipeline. Pass the pipeline with the bare model as estimator, and the "
                "candidates as param_grid."
            )
        return False
    if outer_cv is not None:
        raise ValueError(
            f"{option}=True uses the folds of cv as the outer folds, so outer_cv "
            "cannot be set too. Leave out one of the two."
        )
    if not _has_readable_cv(info):
        raise ValueError(
            f"{option}=True has to set the search's splits, but "
            f"{type(info.search).__name__} has no cv parameter that holds them. Use "
            f"{option}=False."
        )
    return True


def _cv_of_final_search(model: BaseEstimator) -> CVLike:
    """Return the ``cv`` of a search that ends a pipeline, if it can split anew."""
    final = last_step(model)
    cv = getattr(final, "cv", None) if final is not model and is_search(final) else None
    return cv if isinstance(cv, Integral) or hasattr(cv, "get_n_splits") else None
