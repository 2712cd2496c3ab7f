"""Private names of scikit-learn's boosting models and neural networks."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from ..estimators import shallow_copy_with
from .models import SKLEARN_RELEASE
from .trees import TreeGrower


def first_histogram_stages(model: BaseEstimator, n_stages: int) -> dict[str, list]:
    """Return the attribute that holds the trees of ``HistGradientBoosting*``, cut."""
    return {"_predictors": model._predictors[:n_stages]}


@contextmanager
def replaced_method(owner: object, name: str, method: Callable) -> Iterator[None]:
    """Replace a method of one instance. Raise if there is no such method."""
    getattr(owner, name)
    setattr(owner, name, method)
    try:
        yield
    finally:
        delattr(owner, name)


def epoch_hook(
    network: BaseEstimator,
    hook: Callable[[BaseEstimator, list[np.ndarray], list[np.ndarray]], None],
) -> AbstractContextManager[None]:
    """Return a context in which an ``MLP*`` calls `hook` after each epoch.

    The hook gets the network, and the coefficients and intercepts that it would keep
    if this epoch were its last. Later epochs overwrite them.
    """
    end_epoch = network._update_no_improvement_count

    def end_epoch_and_call_hook(*arguments: Any) -> None:
        end_epoch(*arguments)
        if network.early_stopping:
            hook(network, network._best_coefs, network._best_intercepts)
        else:
            hook(network, network.coefs_, network.intercepts_)

    return replaced_method(
        network, "_update_no_improvement_count", end_epoch_and_call_hook
    )


def quick_stages(model: BaseEstimator) -> AbstractContextManager[None]:
    """Return a context in which ``GradientBoosting*`` validates its first stage only.

    The trees are the same. On small data, validation takes longer than growing them.
    """
    if model.loss not in ("squared_error", "log_loss"):
        return nullcontext()
    return replaced_method(model, "_fit_stage", _StageFitter(model))


class _StageFitter:
    """Stands for ``_fit_stage``, whose arguments it takes."""

    def __init__(self, model: BaseEstimator) -> None:
        self.model = model
        self.grower: TreeGrower | None = None

    def __call__(
        self,
        stage: int,
        X: np.ndarray,
        y: np.ndarray,
        raw: np.ndarray,
        weights: np.ndarray,
        in_bag: np.ndarray,
        random_state: np.random.RandomState,
        **sparse_X: sparse.spmatrix | None,
    ) -> np.ndarray:
        from sklearn.ensemble._gb import _update_terminal_regions

        model, grower = self.model, self.grower
        if grower is None:
            arguments = stage, X, y, raw, weights, in_bag, random_state
            raw = type(model)._fit_stage(model, *arguments, **sparse_X)
            is_double = weights.dtype == y.dtype == raw.dtype == np.float64
            if stage == 0 and is_double and (weights > 0).all():
                self.grower = TreeGrower(model.estimators_[0, 0], X, y, None)
            return raw
        first, weights = model.estimators_[0, 0], weights * in_bag
        rows = sparse_X["X_csr"] if sparse.issparse(X) else X
        gradients = -model._loss.gradient(y, raw).reshape(len(y), -1)
        for k, gradient in enumerate(gradients.T):
            tree = grower.grow(grower.settings(first), weights, random_state, gradient)
            tree = grower.pruned(tree, model.ccp_alpha)
            target = (y == k).astype(np.float64) if gradients.shape[1] > 1 else y
            if model.loss == "log_loss" and SKLEARN_RELEASE < (1, 10):
                leaves = tree.apply(rows)
                columns = (a[in_bag] for a in (leaves, target, gradient, weights))
                _set_newton_steps(tree.value[:, 0, 0], model.n_classes_, *columns)
                raw[:, k] += model.learning_rate * tree.value[leaves, 0, 0]
            else:
                _update_terminal_regions(
                    *(model._loss, tree, rows, target, gradient, raw, weights, in_bag),
                    learning_rate=model.learning_rate,
                    k=k,
                )
            model.estimators_[stage, k] = shallow_copy_with(first, tree_=tree)
        return raw


def _set_newton_steps(
    values: np.ndarray,
    n_classes: int,
    leaves: np.ndarray,
    target: np.ndarray,
    gradient: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write each leaf's Newton step for the log loss into a tree's `values`.

    This rounds as scikit-learn did before 1.10, which took many calls for each leaf.
    The other arrays have each training row's leaf, label (0 or 1), negative gradient
    and weight.
    """
    order = np.argsort(leaves, kind="stable")
    sizes = np.bincount(leaves)
    used = np.flatnonzero(sizes)
    # With a zero before each leaf's rows, `reduceat` adds them up as `sum` does.
    starts = np.cumsum(sizes[used] + 1) - sizes[used] - 1
    is_row = np.ones(len(leaves) + len(used), dtype=bool)
    is_row[starts] = False

    def leaf_sums(terms: np.ndarray) -> np.ndarray:
        padded = np.zeros(len(is_row))
        padded[is_row] = terms[order]
        sums = np.add.reduceat(padded, starts)
        # Older releases of NumPy add up a long array buffer by buffer.
        for idx in np.flatnonzero(sizes[used] > np.getbufsize()):
            sums[idx] = terms[leaves == used[idx]].sum()
        return sums

    probability, totals = target - gradient, leaf_sums(weights)
    factor = (n_classes - 1) / n_classes if n_classes > 2 else 1.0
    slopes = leaf_sums(gradient * weights) / totals * factor
    curvatures = leaf_sums(probability * (1 - probability) * weights) / totals
    is_curved = ~(np.abs(curvatures) < 1e-150)
    values[used] = np.divide(slopes, curvatures, np.zeros(len(used)), where=is_curved)
