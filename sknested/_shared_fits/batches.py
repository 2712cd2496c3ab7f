"""Helpers for shared fits that fit or query many small models on the same data."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sklearn.utils.validation import validate_data

from .._scoring.predictions import Predictions, predict_once
from .._utils.estimators import shallow_copy_with
from .base import CandidateGroup, CannotShare, FittedCandidate, estimator_errors

# The responses of several candidates are scored together, up to this many numbers.
BATCH_SIZE = 2**18


@contextmanager
def may_decline(group: CandidateGroup) -> Iterator[None]:
    """Keep the reason of a `CannotShare`, and go on with the other candidates."""
    try:
        yield
    except CannotShare as reason:
        group.reasons.append(str(reason))


def with_arrays(group: CandidateGroup) -> CandidateGroup:
    """Return the group with its data frames converted once, if no model is kept.

    A model that is fitted on the result has no feature names.
    """
    data = group.data
    if not data.methods or not hasattr(data.X, "columns"):
        return group
    if "arrays" not in data.cache:
        model = shallow_copy_with(group.estimators[0])
        checks = {"accept_sparse": True, "ensure_all_finite": False}
        with estimator_errors():
            X, y = validate_data(model, data.X, data.y, multi_output=True, **checks)
            evaluate = [
                validate_data(model, part, reset=False, **checks)
                for part in data.evaluate
            ]
        data.cache["arrays"] = replace(data, X=X, y=y, evaluate=evaluate)
    return replace(group, data=data.cache["arrays"])


def predictions_of(group: CandidateGroup, fitted: FittedCandidate) -> Predictions:
    """Call the methods of a fitted model that the scorers read."""
    methods = group.response_methods(*sum(group.data.methods, ()))
    with estimator_errors():
        predictions = predict_once(
            fitted.model, methods, group.data.evaluate, copy=group.may_overwrite
        )
    return predictions.renumbered([fitted.candidates])


def stacked(parts: Iterable[Predictions]) -> Iterator[Predictions]:
    """Join consecutive exact predictions of equal types, which are faster to score."""
    batch: list[Predictions] = []
    dtypes: list[np.dtype] = []
    size = 0
    for part in parts:
        arrays = [np.asarray(r) for table in part.values for r in table.values()]
        own_dtypes = [array.dtype for array in arrays]
        if batch and (size > BATCH_SIZE or own_dtypes != dtypes):
            yield _concatenate(batch)
            batch, size = [], 0
        batch.append(part)
        dtypes = own_dtypes
        size += sum(array.size for array in arrays)
    if batch:
        yield _concatenate(batch)


def _concatenate(parts: Sequence[Predictions]) -> Predictions:
    if len(parts) == 1:
        return parts[0]
    values = [
        {method: np.concatenate([t[method] for t in tables]) for method in tables[0]}
        for tables in zip(*(part.values for part in parts))
    ]
    candidates = [idx for part in parts for idx in part.candidates]
    return Predictions(candidates, parts[0].classes, values)
