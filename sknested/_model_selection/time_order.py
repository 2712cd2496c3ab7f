"""The order in time that a list of splits follows.

The order is that of the times in ``groups``, or that of the rows. Rows are ranked by
it, and rows of one time share a rank.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from sklearn.model_selection import BaseCrossValidator, TimeSeriesSplit

from .._utils.data import Dataset
from .._utils.introspection import is_from_sklearn
from .indices import Split
from .labels import encode, ranks_in_time
from .walk_forward import WalkForwardSplit

TIME_SPLITTERS = (TimeSeriesSplit, WalkForwardSplit)
# Random splits do not reuse this many test rows in one direction and none in the other.
_N_REUSED_ROWS = 10


def may_follow_time(splitter: BaseCrossValidator | None) -> bool:
    """Tell whether a splitter's splits, or index pairs, are worth examining.

    scikit-learn's other splitters could look time-ordered only by chance.
    """
    return isinstance(splitter, TimeSeriesSplit) or not is_from_sklearn(type(splitter))


def find_time_order(
    splits: list[Split], splitter: BaseCrossValidator | None, data: Dataset
) -> np.ndarray | None:
    """Return the ranks of the groups or the rows if splits walk forward in them.

    Splits walk forward if each trains only on rows before its test rows, and both
    sides advance from one to the next. One hold-out split does not show that.
    """
    if isinstance(splitter, WalkForwardSplit):
        return ranks_in_time(data.groups)
    for ranks in _known_orders(data):
        if first_backward_split(splits, ranks) is None and _advances(splits, ranks):
            return ranks
    return None


def order_of_test_sets(splits: list[Split], n_rows: int) -> np.ndarray | None:
    """Rank rows by the split that first tests them, if splits build on each other.

    They do if, as listed or in reverse, none trains on the test rows of a later one,
    and later ones train on more rows, or on those that the first one tested. That
    shows a time order, but not the order within a test set or the first training set.
    """
    for in_order in (splits, splits[::-1]):
        ranks, is_trained = np.zeros(n_rows, dtype=np.intp), np.zeros(n_rows, bool)
        for rank, (train, test) in enumerate(in_order, start=1):
            is_trained[train.positions()], rows = True, test.positions()
            if is_trained[rows].any():
                break
            ranks[rows[ranks[rows] == 0]] = rank
        else:
            if len(splits) > 1 and _build_on_each_other(in_order, is_trained):
                return ranks
    return None


def first_backward_split(splits: list[Split], ranks: np.ndarray) -> int | None:
    """Return the index of the first split that trains on a row after a test row."""
    for idx, (train, test) in enumerate(splits):
        if ranks[train.positions()].max() > ranks[test.positions()].min():
            return idx
    return None


def _known_orders(data: Dataset) -> Iterator[np.ndarray]:
    """Yield ranks by the groups, and by the order of the rows in each direction."""
    if (groups := data.groups) is not None:
        if (ranks := ranks_in_time(groups)) is not None:
            yield ranks
        # Labels such as "Jan" and "Feb" rank by their first rows.
        yield encode(groups)[1]
    yield np.arange(data.n_rows)
    yield np.arange(data.n_rows)[::-1]


def _advances(splits: list[Split], ranks: np.ndarray) -> bool:
    """Tell whether both the end of training and the start of testing vary."""
    ends = {ranks[split.train.positions()].max() for split in splits}
    starts = {ranks[split.test.positions()].min() for split in splits}
    return len(ends) > 1 and len(starts) > 1


def _build_on_each_other(splits: list[Split], is_trained: np.ndarray) -> bool:
    """Tell whether the first test set is trained on, or a training set expands.

    `is_trained` marks the rows that any of the splits trains on.
    """
    first_test = splits[0].test.positions()
    if is_trained[first_test].sum() >= min(len(first_test), _N_REUSED_ROWS):
        return True
    return any(
        later.test != split.test
        and later.train.size > split.train.size
        and later.train.mask(len(is_trained))[split.train.positions()].all()
        for split, later in pairwise(splits)
    )
