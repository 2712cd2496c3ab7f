"""Nearest neighbours: one query at the largest k serves every k and weighting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms

from .._scoring.predictions import Predictions
from .._scoring.rounding import EPS
from .._utils.estimators import shallow_copy_with
from .._utils.fixes.estimators import num_samples
from .._utils.fixes.models import weighted_sums
from .base import (
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    SharedFit,
    require_memory,
)

_METRICS = (
    "euclidean",
    "l2",
    "manhattan",
    "l1",
    "cityblock",
    "chebyshev",
    "cosine",
    "minkowski",
)
# Neighbours fetched beyond the largest k, to see where a tie at k ends.
_LOOKAHEAD = 4


class _Table:
    """The neighbours of one query, nearest first."""

    def __init__(self, model: Any, X: Any, query: Any, targets: np.ndarray, width: int):
        self.distances, neighbours = model.kneighbors(query, width)
        self.targets = targets[neighbours]
        self.is_cut = width < len(targets)
        self.tied = self._find_ties(model, X, query)

    def _find_ties(self, model: Any, X: Any, query: Any) -> np.ndarray:
        """Mark each neighbour that rounding could swap with the next one."""
        X, query = (
            check_array(a, accept_sparse="csr", ensure_all_finite=False)
            for a in (X, query)
        )
        rounding = (X.shape[1] + 8) * EPS
        if np.float32 in (X.dtype, query.dtype):
            rounding += 4 * float(np.finfo(np.float32).eps)
        if model.effective_metric_ not in ("euclidean", "l2"):
            return np.diff(self.distances) <= rounding * np.maximum(
                self.distances[:, 1:], 1
            )
        # Squared distances come from norms and products, and inherit their error.
        lengths = [
            row_norms(a.astype(float, copy=False), squared=True) for a in (X, query)
        ]
        scale = lengths[0].max() + lengths[1][:, None]
        return np.diff(self.distances**2) <= 4 * rounding * scale

    def ambiguous(self) -> np.ndarray:
        """Tell for each k whether a tie at the k-th place involves unequal targets."""
        ambiguous = np.zeros(self.targets.shape[1], dtype=bool)
        rows = np.flatnonzero(self.tied.any(axis=1))
        if len(rows):
            tied, targets = self.tied[rows], self.targets[rows]
            starts = np.column_stack([np.ones(len(rows), dtype=bool), ~tied])
            run = np.cumsum(starts).reshape(starts.shape)
            is_mixed = np.zeros(run.max() + 1, dtype=bool)
            is_mixed[run[:, 1:][tied & (targets[:, 1:] != targets[:, :-1])]] = True
            is_mixed[run[:, -1]] |= self.is_cut
            ambiguous[:-1] = (tied & is_mixed[run[:, 1:]]).any(axis=0)
        return ambiguous

    def weights(self, weighting: str) -> np.ndarray:
        if weighting == "uniform":
            return np.ones(self.distances.shape)
        with np.errstate(divide="ignore"):
            weights = 1.0 / self.distances
        # Neighbours at distance zero take all the weight.
        coincide = np.isinf(weights[:, 0])
        weights[coincide] = np.isinf(weights[coincide])
        return weights

    def votes(self, ks: np.ndarray, weighting: str, n_classes: int) -> np.ndarray:
        """Sum the weights by class, in an array of shape (ks, rows, classes)."""
        weights, rows = self.weights(weighting), np.arange(len(self.targets))
        votes = np.zeros((ks.max(), len(rows), n_classes))
        places = np.arange(ks.max())[:, None]
        votes[places, rows, self.targets.T[: ks.max()]] = weights.T[: ks.max()]
        for place in range(1, ks.max()):
            votes[place] += votes[place - 1]
        return votes[ks - 1]

    def averages(self, ks: np.ndarray, weighting: str) -> np.ndarray:
        if weighting == "uniform":
            return np.array([self.targets[:, :k].mean(axis=1) for k in ks])
        weights = self.weights(weighting)
        nearest = ((self.targets[:, :k], weights[:, :k]) for k in ks)
        means = [weighted_sums(y, w) / w.sum(axis=1) for y, w in nearest]
        return np.array(means, dtype=np.float64)


def _answer(
    table: _Table, ks: np.ndarray, weighting: str, classes: Any, methods: tuple
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the responses for each k, and whether each is beyond doubt."""
    ambiguous = table.ambiguous()
    if classes is None:
        # Here the order within the first k matters too: it decides the rounding.
        is_sure = ~np.maximum.accumulate(ambiguous)[ks - 1]
        return {"predict": table.averages(ks, weighting)}, is_sure
    is_sure, responses = ~ambiguous[ks - 1], {}
    votes = table.votes(ks, weighting, len(classes))
    if "predict_proba" in methods:
        responses["predict_proba"] = votes / votes.sum(axis=-1, keepdims=True)
    if "predict" in methods:
        best = votes.argmax(axis=-1)
        responses["predict"] = classes[best]
        if weighting == "distance":
            most = np.take_along_axis(votes, best[:, :, None], axis=-1)
            n_leaders = (votes >= most * (1 - 4 * ks.max() * EPS)).sum(axis=(1, 2))
            is_sure &= n_leaders == votes.shape[1]
    return responses, is_sure


def _share_one_algorithm(
    group: CandidateGroup, members: list[int]
) -> Iterator[FittedCandidate | Predictions]:
    methods = group.response_methods("predict", "predict_proba")
    ks = {member: group.estimators[member].n_neighbors for member in members}
    largest = max(members, key=ks.__getitem__)
    model = group.fit(largest)
    classes, targets = None, np.asarray(group.data.y)
    if is_classifier(model):
        classes = model.classes_
        targets = np.searchsorted(classes, targets)
    width = min(ks[largest] + _LOOKAHEAD, len(targets))
    depth = 8 + 3 * (1 if classes is None else len(classes))
    n_queried = sum(map(num_samples, group.data.evaluate))
    require_memory(n_queried * max(width, len(members)) * depth, "the neighbour table")
    tables = [
        _Table(model, group.data.X, query, targets, width)
        for query in group.data.evaluate
    ]
    for weighting in ("uniform", "distance"):
        alike = np.array(
            [m for m in members if group.estimators[m].weights == weighting]
        )
        if not len(alike):
            continue
        wanted = np.array([ks[member] for member in alike])
        answers = [_answer(t, wanted, weighting, classes, methods) for t in tables]
        is_sure = np.all([sure for _, sure in answers], axis=0)
        values = [{m: v[is_sure] for m, v in found.items()} for found, _ in answers]
        yield Predictions(alike[is_sure].tolist(), classes, values)
        for member in alike[~is_sure].tolist():
            # Only the model's own query breaks a tie as the model would.
            group.reasons.append("neighbours or votes are tied")
            yield FittedCandidate(
                [member],
                shallow_copy_with(model, n_neighbors=ks[member], weights=weighting),
            )


def _share(group: CandidateGroup) -> Iterator[FittedCandidate | Predictions]:
    first, n_rows = group.estimators[0], num_samples(group.data.X)
    if first.metric not in _METRICS or first.metric_params:
        raise CannotShare("the metric is not a plain one")
    if np.ndim(group.data.y) != 1:
        raise CannotShare("y has several columns")
    if first.metric == "cosine" and getattr(group.data.X, "dtype", None) != np.float64:
        raise CannotShare("cosine distances may be in single precision")
    members = group.eligible(
        "n_neighbors exceeds the training set, or weights is a function",
        lambda model: (
            model.weights in ("uniform", "distance")
            and model.n_neighbors is not None
            and model.n_neighbors <= n_rows
        ),
    )
    # From half the training set on, "auto" trades its tree for brute force,
    # which rounds distances differently.
    switches = first.algorithm == "auto" and not sparse.issparse(group.data.X)
    large = {
        m
        for m in members
        if switches and group.estimators[m].n_neighbors >= n_rows // 2
    }
    for alike in ([m for m in members if m not in large], sorted(large)):
        if alike:
            yield from _share_one_algorithm(group, alike)


class NeighborQuery(SharedFit):
    """Serves every number of neighbors and weighting."""

    parameters = ("n_neighbors", "weights")

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate | Predictions]:
        return _share(group)
