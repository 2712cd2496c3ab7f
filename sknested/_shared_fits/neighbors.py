"""Nearest neighbors: one query at the largest k serves every k and weighting."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array
from sklearn.utils.extmath import row_norms

from .._scoring.predictions import Predictions
from .._scoring.rounding import EPS
from .._utils.estimators import shallow_copy_with
from .._utils.fixes.models import uses_tree, weighted_sums
from .._utils.grouping import group_by
from .._utils.indexing import count_rows
from .._utils.typing import MatrixLike, Params
from .base import (
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    SharedFit,
    estimator_errors,
    require_memory,
)
from .batches import may_decline, predictions_of, stacked, with_arrays

# "l2" is left out, since brute force computes it in another way than "euclidean".
_MINKOWSKI_POWERS = {"euclidean": 2, "manhattan": 1, "l1": 1, "cityblock": 1}
_METRICS = (*_MINKOWSKI_POWERS, "minkowski", "l2", "chebyshev", "cosine")
# Neighbors that are fetched beyond the largest k, to see where a tie at k ends.
_LOOKAHEAD = 4


class NeighborQuery(SharedFit):
    """Serves every number of neighbors, weighting and leaf size."""

    parameters = ("n_neighbors", "weights", "leaf_size")
    fit_params = ()

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        if estimator.metric_params or estimator.metric not in _METRICS:
            return {}
        params: Params = {"leaf_size": 30} if estimator.algorithm == "brute" else {}
        if estimator.metric in _MINKOWSKI_POWERS:
            params |= {"metric": "minkowski", "p": _MINKOWSKI_POWERS[estimator.metric]}
        elif estimator.metric != "minkowski":
            params["p"] = 2
        elif estimator.p in (1, 2):
            params["p"] = int(estimator.p)
        return params

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        group.response_methods("predict", "predict_proba")
        first = group.estimators[0]
        if first.metric not in _METRICS or first.metric_params:
            raise CannotShare("the metric is not a plain one")
        group = with_arrays(group)
        X, n_rows = group.data.X, count_rows(group.data.X) or 0
        if np.asarray(group.data.y).ndim != 1:
            raise CannotShare("y has several columns")
        if first.metric == "cosine" and getattr(X, "dtype", None) != np.float64:
            raise CannotShare("cosine distances may be in single precision")
        indices = group.eligible(
            "n_neighbors exceeds the training set, or weights is a function",
            lambda model: (
                model.weights in ("uniform", "distance")
                and model.n_neighbors is not None
                and model.n_neighbors <= n_rows
            ),
        )
        indices.sort(key=lambda idx: group.estimators[idx].n_neighbors)
        # From half the training set on, "auto" uses brute force and not a tree, which
        # rounds distances differently.
        can_switch = first.algorithm == "auto" and not sparse.issparse(X)
        for alike in group_by(
            indices,
            lambda idx: can_switch and group.estimators[idx].n_neighbors >= n_rows // 2,
        ):
            yield from stacked(_predictions(group, alike))


def _predictions(group: CandidateGroup, indices: list[int]) -> Iterator[Predictions]:
    """Yield the responses of candidates with one algorithm, sorted by their k."""
    methods = group.response_methods("predict", "predict_proba")
    model = group.fit(indices[-1])
    classes, targets = None, np.asarray(group.data.y)
    if is_classifier(model):
        classes = model.classes_
        targets = np.searchsorted(classes, targets)
    elif targets.dtype.kind not in "biuf":
        raise CannotShare("y is not numeric")
    width = min(model.n_neighbors + _LOOKAHEAD, len(targets))
    n_queries = sum(count_rows(X) or 0 for X in group.data.evaluate)
    n_columns = 8 * width + (0 if classes is None else 4 * len(classes))
    require_memory(n_queries * n_columns, "the table of neighbors")
    tables = [
        _NeighborTable(model, group.data.X, X, targets, width)
        for X in group.data.evaluate
    ]
    by_leaf_size = {model.leaf_size: model}
    for same_k in group_by(indices, lambda idx: group.estimators[idx].n_neighbors):
        k, queried = group.estimators[same_k[0]].n_neighbors, {}
        for alike in group_by(same_k, lambda idx: group.estimators[idx].weights):
            weighting = group.estimators[alike[0]].weights
            values = [table.respond(k, weighting, classes, methods) for table in tables]
            if all(values):
                yield Predictions([0], classes, values).renumbered([alike])
                continue
            # Only a model's own query and vote break a tie as that model does.
            group.reasons.append("neighbors or votes are tied")
            sizes = {
                idx: (group.estimators[idx] if uses_tree(model) else model).leaf_size
                for idx in alike
            }
            for equal in group_by(alike, sizes.__getitem__):
                size = sizes[equal[0]]
                with may_decline(group):
                    if size not in by_leaf_size:
                        by_leaf_size[size] = group.fit(equal[0])
                    if size not in queried:
                        queried[size] = _with_stored_query(
                            by_leaf_size[size], k, tables
                        )
                    own = shallow_copy_with(queried[size], weights=weighting)
                    yield predictions_of(group, FittedCandidate(equal, own))


def _with_stored_query(
    model: BaseEstimator, k: int, tables: Sequence["_NeighborTable"]
) -> BaseEstimator:
    """Return a model with k neighbors that queries each evaluation set only once."""
    model = shallow_copy_with(model, n_neighbors=k)
    stored: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    by_input = {id(table.input): table for table in tables}

    def kneighbors(X: MatrixLike, return_distance: bool = True) -> tuple | np.ndarray:
        if id(X) not in by_input:
            return model.kneighbors(X, return_distance=return_distance)
        if id(X) not in stored:
            stored[id(X)] = by_input[id(X)].own_query(model)
        return stored[id(X)] if return_distance else stored[id(X)][1]

    return shallow_copy_with(model, kneighbors=kneighbors)


class _NeighborTable:
    """The neighbors of one evaluation set's rows, nearest first."""

    def __init__(
        self,
        model: BaseEstimator,
        train: MatrixLike,
        X: MatrixLike,
        targets: np.ndarray,
        width: int,
    ) -> None:
        with estimator_errors():
            self.distances, self.neighbors = model.kneighbors(X, width)
            known, self.rows = (check_array(a, accept_sparse="csr") for a in (train, X))
        self.input, self.targets = X, targets[self.neighbors]
        self.tied = self._find_ties(model, known)
        self.is_ambiguous = self._find_ambiguous(is_complete=width == len(targets))
        self._weights = {"uniform": np.ones(self.distances.shape)}
        with np.errstate(divide="ignore"):
            self._weights["distance"] = inverse = 1.0 / self.distances
        # Neighbors at distance zero take all the weight.
        coincide = np.isinf(inverse[:, 0])
        inverse[coincide] = np.isinf(inverse[coincide])
        self._votes: dict[str, tuple[int, np.ndarray]] = {}

    def _find_ties(self, model: BaseEstimator, train: np.ndarray) -> np.ndarray:
        """Mark each neighbor that rounding could swap with the next one."""
        rounding = (train.shape[1] + 8) * EPS
        if np.float32 in (train.dtype, self.rows.dtype):
            rounding += 4 * float(np.finfo(np.float32).eps)
        if model.effective_metric_ not in ("euclidean", "l2"):
            sizes = np.maximum(self.distances[:, 1:], 1)
            return np.diff(self.distances) <= rounding * sizes
        # Squared distances come from norms and products, and inherit their error.
        train_norms, own_norms = (
            row_norms(a.astype(float, copy=False), squared=True)
            for a in (train, self.rows)
        )
        sizes = train_norms.max() + own_norms[:, None]
        return np.diff(self.distances**2) <= 4 * rounding * sizes

    def _find_ambiguous(self, is_complete: bool) -> np.ndarray:
        """Tell for each k whether a tie with the k-th neighbor has unequal targets."""
        is_ambiguous = np.zeros(self.targets.shape[1], dtype=bool)
        rows = np.flatnonzero(self.tied.any(axis=1))
        if len(rows):
            tied, targets = self.tied[rows], self.targets[rows]
            starts = np.column_stack([np.ones(len(rows), dtype=bool), ~tied])
            run = np.cumsum(starts).reshape(starts.shape)
            is_mixed = np.zeros(run.max() + 1, dtype=bool)
            is_mixed[run[:, 1:][tied & (targets[:, 1:] != targets[:, :-1])]] = True
            # A tie with the last column may go on among rows that were not fetched.
            is_mixed[run[:, -1]] |= not is_complete
            is_ambiguous[:-1] = (tied & is_mixed[run[:, 1:]]).any(axis=0)
        return is_ambiguous

    def own_query(self, model: BaseEstimator) -> tuple[np.ndarray, np.ndarray]:
        """Return what ``kneighbors`` of a model with fewer neighbors returns."""
        if not uses_tree(model):
            return model.kneighbors(self.input)
        # A tree answers each row by itself, so only rows with ties can differ.
        k = model.n_neighbors
        distances, neighbors = (
            self.distances[:, :k].copy(),
            self.neighbors[:, :k].copy(),
        )
        rows = np.flatnonzero(self.tied[:, :k].any(axis=1))
        if len(rows):
            distances[rows], neighbors[rows] = model.kneighbors(self.rows[rows])
        return distances, neighbors

    def respond(
        self, k: int, weighting: str, classes: np.ndarray | None, methods: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Return one candidate's responses, or none if a tie could change them.

        From call to call, k must not decrease.
        """
        if classes is None:
            # The order within the first k matters too, since it decides the rounding.
            if self.is_ambiguous[:k].any():
                return {}
            return {"predict": self._average(k, weighting)[None]}
        if self.is_ambiguous[k - 1]:
            return {}
        votes, responses = self._count_votes(k, weighting, len(classes)), {}
        if "predict_proba" in methods:
            responses["predict_proba"] = (votes / votes.sum(axis=1, keepdims=True))[
                None
            ]
        if "predict" in methods:
            best = votes.argmax(axis=1)
            responses["predict"] = classes[best][None]
            if weighting == "distance":
                most = votes[np.arange(len(best)), best][:, None]
                if np.count_nonzero(votes >= most * (1 - 4 * k * EPS)) != len(votes):
                    return {}
        return responses

    def _count_votes(self, k: int, weighting: str, n_classes: int) -> np.ndarray:
        """Return the weight of the first k neighbors, by row and class."""
        if weighting not in self._votes:
            self._votes[weighting] = 0, np.zeros((len(self.targets), n_classes))
        n_counted, votes = self._votes[weighting]
        flat, starts = votes.ravel(), np.arange(0, votes.size, n_classes)
        for column in range(n_counted, k):
            flat[starts + self.targets[:, column]] += self._weights[weighting][
                :, column
            ]
        self._votes[weighting] = k, votes
        return votes

    def _average(self, k: int, weighting: str) -> np.ndarray:
        if weighting == "uniform":
            return self.targets[:, :k].mean(axis=1)
        weights = self._weights[weighting][:, :k]
        means = weighted_sums(self.targets[:, :k], weights) / weights.sum(axis=1)
        return means.astype(np.float64, copy=False)
