"""Private names of scikit-learn's trees and forests."""

from math import ceil
from numbers import Integral
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_sample_weight

from ..typing import MatrixLike, VectorLike
from .models import SKLEARN_RELEASE


class TreeSettings(NamedTuple):
    """A tree's parameters as its builder takes them, with counts for fractions."""

    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_features: int
    max_leaf_nodes: int | None
    min_impurity_decrease: float


class TreeGrower:
    """Grows the ``Tree`` objects of a tree or forest on data that is converted once.

    `model` was fitted on this data, which is therefore valid. The indices of a sparse
    `X` may be sorted in place. Several threads may use one instance.
    """

    def __init__(
        self,
        model: BaseEstimator,
        X: MatrixLike,
        y: VectorLike | None,
        sample_weight: VectorLike | None,
    ) -> None:
        from sklearn.tree import _classes
        from sklearn.utils.validation import _check_sample_weight

        self._model, self._library = model, _classes
        self._is_forest = hasattr(model, "estimators_")
        tree = model.estimators_[0] if self._is_forest else model
        self._X = check_array(X, "csc", dtype=np.float32, ensure_all_finite=False)
        self.n_rows, self.n_features = self._X.shape
        self._has_missing = tree._compute_missing_values_in_feature_mask(self._X)
        if sparse.issparse(self._X):
            self._X.sort_indices()
            self._splitter = _classes.SPARSE_SPLITTERS[tree.splitter]
        else:
            # A split reads one column at a time.
            self._X = np.asfortranarray(self._X)
            self._splitter = _classes.DENSE_SPLITTERS[tree.splitter]

        targets = check_array(y, ensure_2d=False, dtype=None).reshape(self.n_rows, -1)
        weights, class_weights = None, None
        if sample_weight is not None:
            dtype = None if self._is_forest else np.float64
            weights = _check_sample_weight(sample_weight, self._X, dtype=dtype)
        if hasattr(model, "_sample_weight"):
            weights = model._sample_weight
        elif getattr(model, "class_weight", None) is None:
            pass
        elif model.class_weight != "balanced_subsample":
            class_weights = compute_sample_weight(model.class_weight, targets)
        elif not model.bootstrap:
            class_weights = compute_sample_weight("balanced", targets)
        if class_weights is not None:
            weights = class_weights if weights is None else weights * class_weights
        self._weights = weights

        self._n_classes = np.ones(targets.shape[1], dtype=np.intp)
        if is_classifier(model):
            self._n_classes[:] = model.n_classes_
            targets = np.unique(targets[:, 0], return_inverse=True)[1][:, None]
            self._criterion = _classes.CRITERIA_CLF[tree.criterion], self._n_classes
        else:
            self._criterion = _classes.CRITERIA_REG[tree.criterion], self.n_rows
        self._y = np.ascontiguousarray(targets, dtype=np.float64)

    def settings(self, estimator: BaseEstimator) -> TreeSettings:
        """Return an estimator's tree parameters with fractions and names resolved."""
        min_leaf, min_split = (
            int(size) if isinstance(size, Integral) else ceil(size * self.n_rows)
            for size in (estimator.min_samples_leaf, estimator.min_samples_split)
        )
        n_searched = estimator.max_features or self.n_features
        if isinstance(n_searched, str):
            n_searched = {"sqrt": np.sqrt, "log2": np.log2}[n_searched](self.n_features)
        elif not isinstance(n_searched, Integral):
            n_searched *= self.n_features
        return TreeSettings(
            estimator.max_depth or 2**31 - 1,
            max(min_split, 2 * min_leaf),
            min_leaf,
            estimator.min_weight_fraction_leaf,
            max(1, int(n_searched)),
            estimator.max_leaf_nodes,
            estimator.min_impurity_decrease,
        )

    def validated(self, X: MatrixLike) -> np.ndarray | sparse.csr_matrix:
        """Return an input that `model` can predict, as ``Tree.predict`` takes it."""
        if self._is_forest:
            return self._model._validate_X_predict(X)
        return self._model._validate_X_predict(X, check_input=True)

    def row_weights(self, random_state: np.random.RandomState) -> np.ndarray | None:
        """Return one tree's weights, which in a forest include its bootstrap."""
        from sklearn.ensemble._forest import _parallel_build_trees

        weights = self._weights
        if self._is_forest and self._model.bootstrap:
            # Releases combine weights and bootstraps differently, so the forest's
            # own function is run, on a tree that only keeps its arguments.
            arguments: dict[str, np.ndarray] = {}
            tree = SimpleNamespace(
                random_state=random_state,
                _fit=lambda X, y, **keywords: arguments.update(keywords),
            )
            _parallel_build_trees(
                *(tree, True, self._X, self._y, weights, 0, 1),
                class_weight=self._model.class_weight,
                n_samples_bootstrap=self._model._n_samples_bootstrap,
            )
            weights = arguments["sample_weight"]
        return None if weights is None else np.array(weights, dtype=np.float64)

    def grow(
        self,
        settings: TreeSettings,
        weights: np.ndarray | None,
        random_state: np.random.RandomState,
        y: np.ndarray | None = None,
    ) -> Any:
        """Return an unpruned ``Tree``, for other targets if `y` is given."""
        targets = self._y if y is None else np.ascontiguousarray(y[:, None])
        total_weight = self.n_rows if weights is None else weights.sum()
        min_weight_leaf = settings.min_weight_fraction_leaf * total_weight
        criterion, size = self._criterion
        splitter = self._splitter(
            criterion(self._y.shape[1], size),
            settings.max_features,
            settings.min_samples_leaf,
            min_weight_leaf,
            random_state,
            None,
        )
        limits = [
            settings.min_samples_split,
            settings.min_samples_leaf,
            min_weight_leaf,
            settings.max_depth,
        ]
        builder = self._library.DepthFirstTreeBuilder
        if settings.max_leaf_nodes is not None:
            builder = self._library.BestFirstTreeBuilder
            limits.append(settings.max_leaf_nodes)
        tree = self._empty_tree()
        builder(splitter, *limits, settings.min_impurity_decrease).build(
            tree, self._X, targets, weights, self._has_missing
        )
        return tree

    def pruned(self, tree: Any, ccp_alpha: float) -> Any:
        """Return a ``Tree`` after cost-complexity pruning."""
        if ccp_alpha == 0:
            return tree
        pruned = self._empty_tree()
        self._library._build_pruned_tree_ccp(pruned, tree, ccp_alpha)
        return pruned

    def _empty_tree(self) -> Any:
        shape = [self.n_features, self._n_classes, self._y.shape[1]]
        if SKLEARN_RELEASE >= (1, 10):
            shape.append(np.full(self.n_features, -1, dtype=np.intp))  # No categories.
        return self._library.Tree(*shape)
