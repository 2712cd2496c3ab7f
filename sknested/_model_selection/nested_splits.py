"""Drawing and checking the splits of both levels, before the first fit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, compress
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._composites.inputs import is_pairwise
from .._utils.data import Dataset
from .._utils.estimators import SearchInfo, is_search, last_step, parts_of, tags_of
from .._utils.introspection import is_from_sklearn, module_of
from .._utils.metadata_routing import takes_keyword
from .._utils.typing import CVLike
from .._utils.warning_log import WarningLog
from .drawing import check_size, describe_short_history, draw_inner, share_outer
from .indices import Split, as_index_pairs
from .labels import check_group_labels, has_class_labels
from .split import CVLevel, RememberSplits, needs_groups
from .split_checks import (
    check_groups,
    check_overlap,
    check_target_order,
    find_own_cvs,
    first_time_ordered,
    warn_of_missing_classes,
    warn_of_split_groups,
)
from .time_checks import check_time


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

    as_pairs : set of Split or None
        Those of `searched` for which `search_cv` would draw other splits.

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
    outer_splitter: CVLike
    inner_splitter: CVLike
    search_cv: CVLike
    as_pairs: set[Split | None]
    time_order: np.ndarray | None
    validation_times: np.ndarray | None
    n_unlabelled: int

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
        if (fold := self.searched[search_idx]) in self.as_pairs:
            return as_index_pairs(self.inner[search_idx], fold)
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
    stratify = has_class_labels(data.y) and (
        all(map(_is_classifier, info.kinds)) or _is_classifier(info.model)
    )
    if share_folds and not _can_share_folds(info, outer_cv, share_folds):
        share_folds = None
    is_kernel, unlabelled = any(map(is_pairwise, info.kinds)), _unlabelled(info, data)
    blank = CVLevel("inner", "cv", data, log, is_kernel, unlabelled, remember)
    inner = blank.resolve(info.search.cv, stratify) if _has_readable_cv(info) else None
    outer = None
    if is_nested and outer_cv is None and inner is not None:
        outer = replace(inner, name="outer")
    elif is_nested:
        cv = _cv_of_final_search(info.search) if outer_cv is None else outer_cv
        outer = replace(blank, name="outer", argument="outer_cv").resolve(cv, stratify)
    levels = [level for level in (outer, inner) if level is not None]
    if data.groups is not None:
        check_group_labels(data.groups)
    if is_nested and _may_be_regressor(info.model):
        check_target_order(levels, data.y)
    check_size(info.search, outer, inner, bool(share_folds))

    if outer is not None and share_folds:
        inner = outer  # so that the splitter is run only once
    folds, by_search, as_pairs = _draw(outer, inner, share_folds)

    own_cvs = list(find_own_cvs(info))
    own = first_time_ordered(own_cvs, blank)
    ranks, validation_times = check_time(outer, inner, own, folds, by_search)
    # The inner splits of all searches, each once.
    distinct = list(dict.fromkeys(chain.from_iterable(by_search)))
    drawn = {level: folds if level is outer else distinct for level in levels}
    # scikit-learn's splitters keep the sides apart, unless a training set repeats rows.
    if inner and not all(is_from_sklearn(type(level.splitter)) for level in levels):
        check_overlap(levels[-1], distinct)
    if data.groups is not None and not check_groups(drawn, data.groups):
        warn_of_split_groups(own_cvs, data.groups, ranks, log)
    if stratify and data.y is not None:
        warn_of_missing_classes(folds + distinct, data.y, unlabelled, log)

    # What a search that runs its own `fit` needs, to draw the same inner splits.
    search_cv = None
    if inner is not None:
        lacks_groups = not takes_keyword(info.search.fit, "groups")
        if unlabelled is not None or (lacks_groups and needs_groups(inner.splitter)):
            as_pairs = {*folds, None}
        # The search would make other folds of a number than we did.
        would_differ = data.groups is not None or (
            stratify and not _is_classifier(info.estimator)
        )
        search_cv = inner.splitter if would_differ else info.search.cv
    return NestedSplits(
        folds,
        by_search,
        outer and outer.splitter,
        inner and inner.splitter,
        search_cv,
        as_pairs,
        ranks,
        validation_times,
        0 if unlabelled is None else int(unlabelled.sum()),
    )


def _draw(
    outer: CVLevel | None, inner: CVLevel | None, share_folds: str | None
) -> tuple[list[Split], list[list[Split]], set[Split | None]]:
    """Return the `outer`, `inner` and `as_pairs` of `NestedSplits`.

    Time-ordered folds that have no inner split are left out, with a note.
    """
    folds = []
    if outer is not None:
        folds = outer.splits
        check_overlap(outer, folds)
    if inner is None:
        return folds, [], set()
    if inner is outer and share_folds:
        by_fold, as_pairs = share_outer(inner, share_folds)
    else:
        by_fold, as_pairs = draw_inner(inner, folds)
    # All rows come last, so that a seeded global generator gives the same splits as in
    # a loop over the outer folds.
    by_search = [*filter(None, by_fold), inner.splits]
    is_ordered = folds and inner.ranks is not None
    if is_ordered and (note := describe_short_history(folds, by_fold, inner)):
        inner.log.messages.append(note)
    return list(compress(folds, by_fold)), by_search, as_pairs


def _unlabelled(info: SearchInfo, data: Dataset) -> np.ndarray | None:
    """Mark the rows whose y is -1, if there are any and a model is semi-supervised."""
    parts = [part for kind in info.kinds for part in parts_of(kind).values()]
    kinds = {kind for part in parts for kind in type(part).__mro__}
    is_semi_supervised = any("semi_supervised" in module_of(kind) for kind in kinds)
    if not is_semi_supervised or (y := np.asarray(data.y, object)).size != data.n_rows:
        return None
    return mask if (mask := y.ravel() == -1).any() else None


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
    if not (info.is_search or is_search(last_step(info.search))):
        return False
    if not _has_readable_cv(info):
        raise ValueError(
            f"{option}=True has to set the search's splits, but cannot reach those of "
            "a search that ends a pipeline or has no cv parameter. Pass the bare model "
            "or pipeline as estimator and the candidates as param_grid, or use "
            f"{option}=False."
        )
    if outer_cv is not None:
        raise ValueError(
            f"{option}=True uses the folds of cv as the outer folds, so outer_cv "
            "cannot be set too. Leave out one of the two."
        )
    return True


def _cv_of_final_search(model: BaseEstimator) -> CVLike:
    """Return the ``cv`` of a search that ends a pipeline, if it can split anew."""
    final = last_step(model)
    cv = getattr(final, "cv", None) if final is not model and is_search(final) else None
    return cv if isinstance(cv, Integral) or hasattr(cv, "get_n_splits") else None
