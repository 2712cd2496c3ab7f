"""Choosing the rows that a pipeline holds out for early stopping."""

import copy
import math
import warnings
from collections import deque
from numbers import Real

import numpy as np
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit
from sklearn.pipeline import Pipeline

from .._composites.base import TIME_ORDER
from .._composites.inputs import is_pairwise
from .._model_selection.labels import encode, has_class_labels
from .._utils.data import Dataset, DataSubset
from .._utils.estimators import tags_of
from .._utils.typing import MatrixLike, Params, VectorLike

# The keywords of ``fit`` under which a search passes its groups and its time order.
# They differ from ``groups``, which a search that runs its own ``fit`` keeps.
SPLIT_KEYWORDS = {"validation_groups": "groups", "validation_times": TIME_ORDER}


def is_stratified(pipeline: Pipeline) -> bool:
    """Tell whether a pipeline's validation rows are drawn class by class."""
    return tags_of(pipeline.steps[-1][1]).estimator_type == "classifier"


def hold_out(
    pipeline: Pipeline, X: MatrixLike, y: VectorLike | None, params: Params
) -> tuple[DataSubset, DataSubset]:
    """Return copies of the training and the validation rows, with their metadata."""
    if y is None:
        raise ValueError(
            "A pipeline with validation requires y to be passed, but the target y is "
            "None."
        )
    data, labels = Dataset.checked(X, y, params), None
    groups = params.get("validation_groups", data.params.get("groups"))
    times = params.get("validation_times")
    if times is not None:
        # A second column tells where the gap before each row starts.
        times, *gap_starts = np.asarray(times).reshape(data.n_rows, -1).T
    if is_stratified(pipeline) and has_class_labels(y):
        labels = np.asarray(y).ravel()
    if isinstance(pipeline.validation, Real):
        fraction = float(pipeline.validation)
        is_held_out = _draw_fraction(fraction, data.n_rows, labels, groups, times)
        train, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    else:
        train, held_out = _last_split(pipeline.validation, data, groups)
    if times is not None and gap_starts:
        train = _before_gap(train, held_out, times, gap_starts[0])
    if labels is not None and len(unseen := np.setdiff1d(labels, labels[train])):
        raise ValueError(
            f"validation={pipeline.validation!r} leaves no training row of the classes "
            f"{unseen.tolist()}, so the last step could not learn them."
        )
    columns = train if is_pairwise(pipeline) else None
    return data.subset(train, columns), data.subset(held_out, columns)


def _before_gap(
    train: np.ndarray, held_out: np.ndarray, times: np.ndarray, gap_starts: np.ndarray
) -> np.ndarray:
    """Return the training rows before the gap, if the validation rows are the latest.

    Early inner folds can be shorter than the gap. It then shrinks, so that as many
    rows are left to train on as are held out.
    """
    in_order = np.sort(times[train])
    if in_order[-1] > times[held_out].min():
        return train
    last_needed = in_order[: len(held_out)][-1]
    return train[times[train] <= max(gap_starts[held_out].min() - 1, last_needed)]


def _last_split(
    splitter: BaseCrossValidator, data: Dataset, groups: VectorLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the training and the test positions of a splitter's last split."""
    if isinstance(splitter, PredefinedSplit) and len(splitter.test_fold) != data.n_rows:
        raise ValueError(
            f"The PredefinedSplit in validation assigns {len(splitter.test_fold)} "
            f"rows, but fit got {data.n_rows}. In a search every fit gets other rows, "
            "so pass a fraction or a splitter that draws its splits."
        )
    with warnings.catch_warnings():
        # The groups may have been meant for the search alone.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        # A copy, so that a RandomState in the splitter gives the same rows every time.
        splits = copy.deepcopy(splitter).split(data.X, data.y, groups)
        try:
            (last,) = deque(splits, maxlen=1) or [(slice(0), slice(0))]
        except ValueError as error:
            raise ValueError(
                f"validation={splitter!r} cannot split {data.n_rows} rows: {error}"
            ) from error
    train, held_out = (np.arange(data.n_rows)[side] for side in last)
    if not (len(train) and len(held_out)) or np.isin(held_out, train).any():
        raise ValueError(
            f"The last split of validation={splitter!r} must have training rows and "
            "validation rows, and no rows on both sides. Pass a fraction or another "
            "splitter."
        )
    return train, held_out


def _draw_fraction(
    fraction: float,
    n_rows: int,
    labels: np.ndarray | None,
    groups: VectorLike | None,
    times: np.ndarray | None,
) -> np.ndarray:
    """Return a mask of about a fraction of the rows, which is neither none nor all."""
    codes = np.arange(n_rows) if groups is None else encode(groups)[1]
    if times is not None:
        distinct, ranks = np.unique(times, return_inverse=True)
        # Rows that all have one time have no order to keep.
        if len(distinct) > 1:
            return _latest_rows(fraction, codes, ranks)
    classes = np.zeros(n_rows, dtype=int) if labels is None else encode(labels)[1]
    is_held_out = _random_groups(fraction, codes, classes)
    if not is_held_out.any():
        raise ValueError(
            f"validation={fraction} cannot hold out any rows (n_samples={n_rows}). "
            f"That takes at least two {'rows' if groups is None else 'groups'}"
            f"{'' if labels is None else ' of one class'}."
        )
    return is_held_out


def _n_rows_in(fraction: float, n_rows: int) -> int:
    # Rounded first, since 0.07 * 100 is a little more than 7.
    return math.ceil(round(fraction * n_rows, 9))


def _latest_rows(fraction: float, groups: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return a mask of the rows from some time on, given group codes and time ranks.

    It starts earlier to keep groups whole, unless that would take more than half of
    the other rows, as it does when the same groups are observed at all times.
    """
    n_rows, n_times = len(times), times.max() + 1
    n_from = np.bincount(times)[::-1].cumsum()[::-1]
    n_wanted = _n_rows_in(fraction, n_rows)
    starts = np.arange(1, n_times)
    starts = starts[n_from[1:] >= n_wanted]
    if not len(starts):
        return times >= 1
    first, last = np.full(n_rows, n_times), np.zeros(n_rows, dtype=int)
    np.minimum.at(first, groups, times)
    np.maximum.at(last, groups, times)
    # For each time, the earliest time of any group that is still observed by then.
    earliest = np.full(n_times, n_times)
    np.minimum.at(earliest, last, first)
    earliest = np.minimum.accumulate(earliest[::-1])[::-1]
    is_clean = (earliest[starts] >= starts) & (2 * n_from[starts] <= n_rows + n_wanted)
    return times >= (starts[is_clean] if is_clean.any() else starts)[-1]


def _random_groups(
    fraction: float, groups: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """Return a mask of whole groups, stratified by class, given codes of both.

    A group counts for its rarest class. scikit-learn's splitters do not serve: none
    takes a fraction of the rows in whole groups, or a class with a single row.
    """
    sizes = np.bincount(groups)
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    strata = np.full(len(sizes), len(rarity))
    np.minimum.at(strata, groups, rarity[classes])
    shuffled = np.random.RandomState(0).permutation(len(sizes))
    is_chosen = np.zeros(len(sizes), dtype=bool)
    n_seen = n_chosen = 0
    for stratum in np.unique(strata):
        members = shuffled[strata[shuffled] == stratum]
        n_seen += sizes[members].sum()
        n_wanted = _n_rows_in(fraction, n_seen) - n_chosen
        if len(members) == 1 or n_chosen >= _n_rows_in(fraction, len(groups)):
            continue
        # Groups that are far too large come last, and the last one is never chosen.
        excess = np.where(sizes[members] > 2 * n_wanted, sizes[members], 0)
        members = members[np.argsort(excess, kind="stable")][:-1]
        totals = sizes[members].cumsum()
        stop = np.argmin(np.abs(totals - n_wanted))
        is_chosen[members[: stop + 1]] = True
        n_chosen += totals[stop]
    # A class may occur only in groups that count for a rarer one.
    for missing in np.setdiff1d(classes, classes[~is_chosen[groups]]):
        is_chosen[groups[classes == missing][0]] = False
    return is_chosen[groups]
