"""Telling from drawn splits whether they follow time, and in which order."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np
from scipy.stats import chi2, hypergeom
from sklearn.model_selection import BaseCrossValidator, TimeSeriesSplit

from .._utils.data import Dataset
from .._utils.introspection import is_from_sklearn
from .indices import Split
from .labels import encode
from .times import as_times, rank_times
from .walk_forward import WalkForwardSplit

TIME_SPLITTERS = (TimeSeriesSplit, WalkForwardSplit)
# A rolling window is told from random draws if those would overlap so much this rarely.
_CHANCE = 1e-3


def may_follow_time(splitter: BaseCrossValidator | None) -> bool:
    """Tell whether a splitter's splits, or index pairs, are worth examining.

    scikit-learn's other splitters could look time-ordered only by chance.
    """
    return isinstance(splitter, TimeSeriesSplit) or not is_from_sklearn(type(splitter))


def find_time_order(
    splits: list[Split], splitter: BaseCrossValidator | None, data: Dataset
) -> np.ndarray | None:
    """Return each row's rank in time if splits of all rows walk forward, else None.

    Splits walk forward if each trains only on rows before its test rows, and both
    sides advance from one to the next. One hold-out split does not show that.
    """
    if not may_follow_time(splitter):
        return None
    if isinstance(splitter, WalkForwardSplit):
        return ranks_of_groups(data)
    in_order = order_splits(splits, data.n_rows)
    if in_order is None:
        return None
    for ranks in _plausible_orders(data):
        if _advances(splits, ranks) and first_backward_split(splits, ranks) is None:
            return ranks
    if _build_on_each_other(in_order, data.n_rows):
        return ranks_from_splits(in_order, data.n_rows)
    return None


def ranks_of_groups(data: Dataset) -> np.ndarray | None:
    """Return the ranks of the groups, if they can be read as times."""
    with suppress(ValueError):
        if (groups := data.params.get("groups")) is not None:
            return rank_times(as_times(groups))
    return None


def first_backward_split(splits: list[Split], ranks: np.ndarray) -> int | None:
    """Return the index of the first split that trains on a row after a test row."""
    for idx, (train, test) in enumerate(splits):
        if ranks[train.positions()].max() > ranks[test.positions()].min():
            return idx
    return None


def order_splits(splits: list[Split], n_rows: int) -> list[Split] | None:
    """Sort splits so that none trains on a row which it, or a later one, tests.

    Return None if that is impossible, as for K-fold. Then no order of the rows puts
    every training set before its test set.
    """
    n_tests_left = np.zeros(n_rows, dtype=np.intp)
    for split in splits:
        n_tests_left[split.test.positions()] += 1
    in_order, waiting = [], sorted(splits, key=lambda split: split.train.size)
    while waiting:
        blocked = []
        for split in waiting:
            if n_tests_left[split.train.positions()].any():
                blocked.append(split)
            else:
                in_order.append(split)
                n_tests_left[split.test.positions()] -= 1
        if len(blocked) == len(waiting):
            return None
        # Reversed, so that splits listed from last to first take two passes.
        waiting = blocked[::-1]
    return in_order


def ranks_from_splits(in_order: list[Split], n_rows: int) -> np.ndarray:
    """Rank rows by when the sorted splits use them. Unused rows come first."""
    first_trained, last_trained, last_tested = np.full((3, n_rows), -1)
    for idx, split in enumerate(in_order):
        train = split.train.positions()
        first_trained[train[first_trained[train] < 0]] = idx
        last_trained[train] = last_tested[split.test.positions()] = idx
    first_trained[(first_trained < 0) & (last_tested >= 0)] = len(in_order)
    keys = (first_trained + 1, last_tested + 1, last_trained + 1)
    return rank_times(np.ravel_multi_index(keys, (len(in_order) + 2,) * 3))


def _plausible_orders(data: Dataset) -> Iterator[np.ndarray]:
    """Yield ranks by the groups, and by the order of the rows in each direction."""
    if (ranks := ranks_of_groups(data)) is not None:
        yield ranks
    groups = data.params.get("groups")
    if groups is not None and np.size(groups) == data.n_rows:
        # Labels such as "Jan" and "Feb" rank by their first rows.
        yield encode(groups)[1]
    yield np.arange(data.n_rows)
    yield np.arange(data.n_rows)[::-1]


def _advances(splits: list[Split], ranks: np.ndarray) -> bool:
    """Tell whether both the end of training and the start of testing vary."""
    ends = {ranks[split.train.positions()].max() for split in splits}
    starts = {ranks[split.test.positions()].min() for split in splits}
    return len(ends) > 1 and len(starts) > 1


def _build_on_each_other(in_order: list[Split], n_rows: int) -> bool:
    """Tell whether sorted splits train on the rows that the one before used.

    Splits that were drawn at random from a few of the rows can be sorted by chance,
    but reuse no more rows than chance explains.
    """
    log_p_values = []
    for pair in pairwise(in_order):
        (train, test), (next_train, next_test) = (
            [side.mask(n_rows) for side in split] for split in pair
        )
        if not ((next_train & ~train).any() and (next_test & ~test).any()):
            continue
        if next_train[train].all():  # an expanding window
            return True
        used = train | test
        n_reused = next_train[used].sum()
        p_value = hypergeom.sf(n_reused - 1, n_rows, used.sum(), next_train.sum())
        log_p_values.append(np.log(max(p_value, np.finfo(float).tiny)))
    # Fisher's method combines the p-values. Without any it gives NaN.
    return bool(chi2.sf(-2 * sum(log_p_values), 2 * len(log_p_values)) < _CHANCE)
