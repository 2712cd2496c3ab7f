"""Nearest neighbors: one query at the largest k serves every k and weighting."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.extmath import row_norms

from .._scoring.predictions import Predictions
from .._scoring.score import EPS
from .._utils.estimators import shallow_copy_with
from .._utils.fixes.models import uses_tree, weighted_sums
from .._utils.indexing import group_by, row_indexable, take_rows
from .._utils.typing import MatrixLike, Params
from .base import (
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    SharedFit,
    estimator_errors,
    require_memory,
)
from .kernels import Rows

# One candidate's response on one evaluation set, by method.
Responses = dict[str, np.ndarray]

# "l2" is left out, since brute force computes it in another way than "euclidean".
_MINKOWSKI_POWERS = {"euclidean": 2, "manhattan": 1, "l1": 1, "cityblock": 1}
_METRICS = (*_MINKOWSKI_POWERS, "minkowski", "l2", "chebyshev", "cosine")
# Neighbors that are fetched beyond the largest k, to see where a tie at k ends.
_LOOKAHEAD = 4
# The number of rows on which it is tried out how common ties are.
_SAMPLE_SIZE = 50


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

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate | Predictions]:
        methods = group.response_methods("predict", "predict_proba")
        first = group.estimators[0]
        if first.metric not in _METRICS or first.metric_params:
            raise CannotShare("the metric is not a plain one")
        X, y, evaluate = group.validated(accept_sparse="csr")
        if y.ndim != 1:
            raise CannotShare("y has several columns")
        if not (is_classifier(first) or y.dtype.kind in "biuf"):
            raise CannotShare("y is not numeric")
        if first.metric == "cosine" and X.dtype != np.float64:
            raise CannotShare("cosine distances may be in single precision")
        # From half the training set on, "auto" uses brute force and not a tree, which
        # rounds distances differently.
        indices = group.eligible(
            "n_neighbors is half the training set or more, or weights is a function",
            lambda model: (
                model.weights in ("uniform", "distance")
                and model.n_neighbors is not None
                and model.n_neighbors < len(y) // 2
            ),
        )
        indices.sort(key=lambda idx: group.estimators[idx].n_neighbors)
        return _Query(group, indices, X, y).serve(evaluate, methods)


class _Query:
    """The candidates at `indices`, which are sorted by their k.

    Only a model's own query and vote break a tie as that model does. A tree answers
    each row by itself, so the model is asked for the rows with ties. With brute force,
    rounding depends on the other rows, so it is asked for all.
    """

    def __init__(
        self, group: CandidateGroup, indices: list[int], X: Rows, y: np.ndarray
    ) -> None:
        self.group, self.indices, self.X = group, indices, X
        self.model = model = group.fit(indices[-1])
        self.by_leaf_size = {model.leaf_size: model}
        self.classes = model.classes_ if is_classifier(model) else None
        self.targets = y if self.classes is None else np.searchsorted(self.classes, y)
        self.width = min(model.n_neighbors + _LOOKAHEAD, len(y))

    def serve(
        self, evaluate: list[Rows], methods: Sequence[str]
    ) -> Iterator[FittedCandidate | Predictions]:
        """Yield a result for each candidate, given the validated evaluation inputs."""
        inputs = [row_indexable(X) for X in self.group.data.evaluate]
        n_classes = 0 if self.classes is None else len(self.classes)
        n_queries = sum(X.shape[0] for X in evaluate)
        require_memory(n_queries * (8 * self.width + 4 * n_classes), "the neighbors")
        if not self._pays(inputs[0], evaluate[0]):
            self.group.reasons.append("many neighbors are tied")
            for same in self._by_own_model(self.indices):
                yield FittedCandidate(same, self._own_model(same[0]))
            return
        tables = [_NeighborTable(self, *pair) for pair in zip(inputs, evaluate)]
        for alike in group_by(self.indices, self._vote):
            found = [table.respond(*self._vote(alike[0]), methods) for table in tables]
            if not any(is_unsure.any() for _, is_unsure in found):
                yield self._predictions(alike, [responses for responses, _ in found])
                continue
            self.group.reasons.append("neighbors or votes are tied")
            for same in self._by_own_model(alike):
                model = self._own_model(same[0])
                if uses_tree(model):
                    values = [_corrected(*f, model, X) for f, X in zip(found, inputs)]
                    yield self._predictions(same, values)
                else:
                    yield FittedCandidate(same, model)

    def _pays(self, X: MatrixLike, rows: Rows) -> bool:
        """Tell from a few rows of an input whether ties leave enough to be shared."""
        sample = np.arange(0, rows.shape[0], max(rows.shape[0] // _SAMPLE_SIZE, 1))
        if len(sample) == rows.shape[0]:
            return True
        table = _NeighborTable(self, take_rows(X, sample), rows[sample])
        ks = [self._vote(same[0])[0] for same in self._by_own_model(self.indices)]
        shares = table.is_ambiguous[:, np.array(ks) - 1].mean(axis=0)
        n_repeated = shares.sum() if uses_tree(self.model) else np.count_nonzero(shares)
        # The one wide query costs about one and a half of the candidates' own.
        return bool(n_repeated == 0 or n_repeated + 1.5 < len(ks))

    def _vote(self, idx: int) -> tuple[int, str]:
        estimator = self.group.estimators[idx]
        return estimator.n_neighbors, estimator.weights

    def _leaf_size(self, idx: int) -> int:
        has_effect = uses_tree(self.model)
        return (self.group.estimators[idx] if has_effect else self.model).leaf_size

    def _by_own_model(self, indices: list[int]) -> list[list[int]]:
        """Group the candidates that also break ties alike."""
        return group_by(indices, lambda idx: (self._vote(idx), self._leaf_size(idx)))

    def _own_model(self, idx: int) -> BaseEstimator:
        size, (k, weights) = self._leaf_size(idx), self._vote(idx)
        if size not in self.by_leaf_size:
            self.by_leaf_size[size] = self.group.fit(idx)
        return shallow_copy_with(
            self.by_leaf_size[size], n_neighbors=k, weights=weights
        )

    def _predictions(self, indices: list[int], values: list[Responses]) -> Predictions:
        stacks = [{method: r[None] for method, r in own.items()} for own in values]
        return Predictions([0], self.classes, stacks).renumbered([indices])


def _corrected(
    responses: Responses, is_unsure: np.ndarray, model: BaseEstimator, X: MatrixLike
) -> Responses:
    """Return responses in which the unsure rows of `X` have the model's own."""
    rows = np.flatnonzero(is_unsure)
    corrected = {method: response.copy() for method, response in responses.items()}
    for method in corrected if len(rows) else ():
        with estimator_errors():
            own = getattr(model, method)(take_rows(X, rows))
        corrected[method][rows] = own
    return corrected


class _NeighborTable:
    """The neighbors of the rows of `X`, nearest first. `rows` is `X` validated.

    `is_ambiguous` tells, by row and k, whether a tie could change the response.
    """

    def __init__(self, query: _Query, X: MatrixLike, rows: Rows) -> None:
        with estimator_errors():
            self.distances, neighbors = query.model.kneighbors(X, query.width)
        self.classes, self.targets = query.classes, query.targets[neighbors]
        tied = _find_ties(self.distances, query.model, query.X, rows)
        self.is_ambiguous = _find_ambiguous(tied, self.targets)
        if self.classes is None:
            # The order within the first k matters too, since it decides the rounding.
            self.is_ambiguous = np.logical_or.accumulate(self.is_ambiguous, axis=1)
        self._weights = {"uniform": np.ones(self.distances.shape)}
        with np.errstate(divide="ignore"):
            self._weights["distance"] = inverse = 1.0 / self.distances
        # Neighbors at distance zero take all the weight.
        coincide = np.isinf(inverse[:, 0])
        inverse[coincide] = np.isinf(inverse[coincide])
        self._votes: dict[str, tuple[int, np.ndarray]] = {}

    def respond(
        self, k: int, weighting: str, methods: Sequence[str]
    ) -> tuple[Responses, np.ndarray]:
        """Return one candidate's responses, and a mask of the rows that may be wrong.

        From call to call, k must not decrease.
        """
        is_unsure = self.is_ambiguous[:, k - 1]
        if self.classes is None:
            return {"predict": self._average(k, weighting)}, is_unsure
        votes, responses = self._count_votes(k, weighting, len(self.classes)), {}
        if "predict_proba" in methods:
            responses["predict_proba"] = votes / votes.sum(axis=1, keepdims=True)
        if "predict" in methods:
            responses["predict"] = self.classes[votes.argmax(axis=1)]
            if weighting == "distance":
                near_best = votes.max(axis=1, keepdims=True) * (1 - 4 * k * EPS)
                is_unsure = is_unsure | ((votes >= near_best).sum(axis=1) != 1)
        return responses, is_unsure

    def _count_votes(self, k: int, weighting: str, n_classes: int) -> np.ndarray:
        """Return the weight of the first k neighbors, by row and class."""
        if weighting not in self._votes:
            self._votes[weighting] = 0, np.zeros((len(self.targets), n_classes))
        n_counted, votes = self._votes[weighting]
        flat, starts = votes.ravel(), np.arange(0, votes.size, n_classes)
        weights = self._weights[weighting]
        for column in range(n_counted, k):
            flat[starts + self.targets[:, column]] += weights[:, column]
        self._votes[weighting] = k, votes
        return votes

    def _average(self, k: int, weighting: str) -> np.ndarray:
        if weighting == "uniform":
            return self.targets[:, :k].mean(axis=1)
        weights = self._weights[weighting][:, :k]
        means = weighted_sums(self.targets[:, :k], weights) / weights.sum(axis=1)
        return means.astype(np.float64, copy=False)


def _find_ties(
    distances: np.ndarray, model: BaseEstimator, train: Rows, rows: Rows
) -> np.ndarray:
    """Mark each neighbor of `rows` in `train` that rounding may swap with the next."""
    rounding = (train.shape[1] + 8) * EPS
    if np.float32 in (train.dtype, rows.dtype):
        rounding += 4 * float(np.finfo(np.float32).eps)
    if model.effective_metric_ not in ("euclidean", "l2"):
        return np.diff(distances) <= rounding * np.maximum(distances[:, 1:], 1)
    # Squared distances come from norms and products, and inherit their error.
    train_norms, own_norms = (
        row_norms(a.astype(float, copy=False), squared=True) for a in (train, rows)
    )
    sizes = train_norms.max() + own_norms[:, None]
    return np.diff(distances**2) <= 4 * rounding * sizes


def _find_ambiguous(tied: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Tell by row and k whether a tie with the k-th neighbor has unequal targets.

    `tied` is from `_find_ties`, and `targets` has the neighbors' targets.
    """
    is_ambiguous = np.zeros(targets.shape, dtype=bool)
    rows = np.flatnonzero(tied.any(axis=1))
    if len(rows):
        tied, targets = tied[rows], targets[rows]
        starts = np.column_stack([np.ones(len(rows), dtype=bool), ~tied])
        run = np.cumsum(starts).reshape(starts.shape)
        is_mixed = np.zeros(run.max() + 1, dtype=bool)
        is_mixed[run[:, 1:][tied & (targets[:, 1:] != targets[:, :-1])]] = True
        # A tie with the last column may go on among rows that were not fetched.
        is_mixed[run[:, -1]] = True
        is_ambiguous[rows, :-1] = tied & is_mixed[run[:, 1:]]
    return is_ambiguous
