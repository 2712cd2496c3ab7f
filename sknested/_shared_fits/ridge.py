"""Ridge models: one decomposition serves every ``alpha``."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.metrics import pairwise_kernels
from sklearn.utils import compute_sample_weight
from sklearn.utils.multiclass import type_of_target

from .._scoring.predictions import Predictions
from .._scoring.rounding import EPS
from .base import CandidateGroup, CannotShare, SharedFit, require_memory
from .shifted_systems import ShiftedSystems, largest_row_norm

# Responses are produced in blocks of about this many numbers.
_BLOCK = 2**16


def _arrays(
    group: CandidateGroup,
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], list[int]]:
    members = group.eligible(
        "alpha is not one finite number",
        lambda model: isinstance(model.alpha, Real) and math.isfinite(model.alpha),
    )
    X, y, queries = group.dense_arrays()
    if any(a.dtype.kind not in "iu" and a.dtype != np.float64 for a in (X, *queries)):
        raise CannotShare("the input is not in double precision")
    if sparse.issparse(y) or not (
        is_classifier(group.estimators[0]) or y.dtype.kind in "biuf"
    ):
        raise CannotShare("y is not a dense numeric array")
    return X.astype(float, copy=False), y, queries, members


def _require_gain(size: int, n_products: float, n_alphas: int) -> None:
    """Decline where a few Cholesky solves cost less than one decomposition."""
    plain = n_alphas * (n_products + size**3 / 3)
    if size > 300 and plain < n_products + 5 * size**3:
        raise CannotShare("the decomposition would cost more than it saves")


def _signed_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes, and one column of -1 and 1 per decision."""
    if type_of_target(y) not in ("binary", "multiclass") or y.ndim != 1:
        raise CannotShare("y is not one column of labels")
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise CannotShare("there is one class")
    signs = 2 * np.eye(len(classes))[codes] - 1
    return classes, signs[:, 1:] if len(classes) == 2 else signs


def _respond(
    group: CandidateGroup,
    members: list[int],
    systems: ShiftedSystems,
    *,
    classes: np.ndarray | None = None,
    intercept: Any = 0.0,
    leverage: float = 0.0,
) -> Iterator[Predictions]:
    """Yield responses; `leverage` scales the rounding in a plain ``predict``."""
    alphas = np.array(
        [
            model.alpha if i in members else 0
            for i, model in enumerate(group.estimators)
        ],
        float,
    )
    stable = np.array(members)[systems.is_stable(alphas[members])]
    if len(stable) < len(members):
        group.reasons.append("the system is ill-conditioned")
    per_alpha = sum(map(len, systems.designs)) * systems.targets.shape[1]
    step = max(_BLOCK // per_alpha, 8)
    for block in (stable[i : i + step] for i in range(0, len(stable), step)):
        responses, bounds, sizes = systems.solve(alphas[block])
        rounding = 8 * EPS * (leverage * sizes + np.abs(intercept).max())
        is_sure = np.ones(len(block), dtype=bool)
        values, errors = [], []
        for response, bound in zip(responses, bounds):
            response, error = response + intercept, (bound + rounding)[:, None, None]
            if response.shape[-1] == 1:
                response, error = response[:, :, 0], error[:, 0]
            method = "predict" if classes is None else "decision_function"
            values.append({method: response})
            errors.append({method: error})
            if classes is not None and "predict" in group.response_methods(
                "predict", "decision_function"
            ):
                if response.ndim == 2:
                    best, margin = (response > 0).astype(int), np.abs(response)
                else:
                    best, ranked = response.argmax(axis=-1), np.sort(response)
                    margin = ranked[:, :, -1] - ranked[:, :, -2]
                values[-1]["predict"] = classes[best]
                is_sure &= margin.min(axis=1) > 2 * error.ravel()
        if not is_sure.all():
            group.reasons.append("a row lies on the decision boundary")
            values, errors = (
                [{method: v[is_sure] for method, v in part.items()} for part in parts]
                for parts in (values, errors)
            )
        yield Predictions(block[is_sure].tolist(), classes, values, errors)


def _share_linear(group: CandidateGroup) -> Iterator[Predictions]:
    group.response_methods("predict", "decision_function")
    first = group.estimators[0]
    if first.positive or first.solver not in ("auto", "cholesky", "svd"):
        raise CannotShare("the solver is iterative")
    X, y, queries, members = _arrays(group)
    size = min(X.shape)
    _require_gain(size, X.size * size, len(members))
    require_memory(size * (4 * size + 2 * sum(map(len, queries))), "the decomposition")
    weights, classes = group.positive_weights(), None
    if is_classifier(first):
        if first.class_weight:
            by_class = compute_sample_weight(first.class_weight, y)
            weights = by_class if weights is None else weights * by_class
        classes, y = _signed_classes(y)
    targets = y.astype(float).reshape(len(y), -1)
    leverage = max(map(largest_row_norm, queries))
    intercept = np.zeros(targets.shape[1])
    if first.fit_intercept:
        centre, intercept = (
            np.average(a, axis=0, weights=weights) for a in (X, targets)
        )
        targets = targets - intercept
        # After a scaler the centre is mere rounding, and not worth a copy of X.
        if np.linalg.norm(centre) > 2 * EPS * largest_row_norm(X[:8]):
            X, queries = X - centre, [query - centre for query in queries]
        leverage += np.linalg.norm(centre)
    if weights is not None:
        X, targets = X * np.sqrt(weights)[:, None], targets * np.sqrt(weights)[:, None]
    if X.shape[1] > X.shape[0]:
        systems = ShiftedSystems(X @ X.T, targets, [q @ X.T for q in queries])
        leverage *= np.sqrt(max(systems.highest, 0))
    else:
        systems = ShiftedSystems(X.T @ X, X.T @ targets, queries)
    del X, queries
    # This solver drops singular values below a fixed size, whatever the scale.
    if first.solver == "svd" and systems.highest < 1e-6:
        raise CannotShare("the features are tiny")
    yield from _respond(
        group, members, systems, classes=classes, intercept=intercept, leverage=leverage
    )


def _share_kernel(group: CandidateGroup) -> Iterator[Predictions]:
    group.response_methods("predict")
    first = group.estimators[0]
    if callable(first.kernel):
        raise CannotShare("the kernel is a function")
    X, y, queries, members = _arrays(group)
    _require_gain(len(X), X.size * len(X), len(members))
    require_memory(len(X) * (4 * len(X) + 2 * sum(map(len, queries))), "the kernel")
    settings = {name: getattr(first, name) for name in ("gamma", "degree", "coef0")}
    gram, *designs = (
        pairwise_kernels(*rows, metric=first.kernel, filter_params=True, **settings)
        for rows in [(X,), *((query, X) for query in queries)]
    )
    if not np.abs(gram - gram.T).max() <= 8 * EPS * np.abs(gram).max():
        raise CannotShare("the kernel is not symmetric")
    weights = group.positive_weights()
    if weights is not None and np.asarray(group.sample_weight).dtype == np.float32:
        raise CannotShare("the weights are not in double precision")
    roots = np.ones(len(X)) if weights is None else np.sqrt(weights)
    designs = [design * roots for design in designs]
    leverage = max(map(largest_row_norm, designs))
    targets = y.reshape(len(y), -1) * roots[:, None]
    systems = ShiftedSystems(gram * np.outer(roots, roots), targets, designs)
    yield from _respond(group, members, systems, leverage=leverage)


class RidgeDecomposition(SharedFit):
    """Serves every penalty of a linear model."""

    parameters = ("alpha",)

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        return _share_linear(group)


class KernelRidgeDecomposition(SharedFit):
    """Serves every penalty of a kernel model."""

    parameters = ("alpha",)

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        return _share_kernel(group)
