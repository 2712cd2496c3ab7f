"""Support vector machines: one matrix of products, then one kernel per ``gamma``."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.svm import SVC
from sklearn.utils.extmath import safe_sparse_dot

from .._scoring.predictions import Predictions
from .._utils.indexing import group_by
from .._utils.typing import Params
from .base import (
    LARGEST_C_INT,
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    SharedFit,
    require_memory,
)
from .kernels import Kernel, Products, Rows
from .libsvm import Targets

_KERNEL_PARAMETERS = {
    "linear": (),
    "poly": ("gamma", "coef0", "degree"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}
# Rough costs in nanoseconds. They decide only how a result is computed.
_ESTIMATOR_OVERHEAD = 1e6
_MATRIX_ENTRY = 10
_LIBSVM_ENTRY = 15
# The number of rows from which the number of support vectors is estimated.
_SAMPLE_SIZE = 150


class SVMKernel(SharedFit):
    """Serves every kernel and penalty from one matrix of products."""

    parameters = ("C", "epsilon", "gamma", "kernel", "degree", "coef0", "tol")
    min_candidates = 1
    fits_each = True

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        methods = group.response_methods("predict", "decision_function")
        first = group.estimators[0]
        if is_classifier(first) and first.break_ties:
            raise CannotShare("break_ties is set")
        if "decision_function" in methods and first.decision_function_shape != "ovr":
            raise CannotShare("the decisions are one against one")
        if first.max_iter != -1 or first.verbose:
            raise CannotShare("max_iter or verbose is set")
        indices = group.eligible(
            "the kernel is precomputed or a function",
            lambda svm: (
                svm.kernel in tuple(_KERNEL_PARAMETERS) and svm.degree <= LARGEST_C_INT
            ),
            at_least=1,
        )
        fold = _Fold(group)
        kernels = {idx: fold.kernel_of(group.estimators[idx]) for idx in indices}
        for alike in group_by(indices, kernels.__getitem__):
            kernel, svms = kernels[alike[0]], [group.estimators[idx] for idx in alike]
            with group.may_decline():
                if not fold.matrix_pays(kernel, svms):
                    raise CannotShare("a kernel matrix would cost more than it saves")
                gram = fold.products.gram(kernel)
                solutions = [fold.targets.solve(svm, gram) for svm in svms]
                rows = np.unique(np.concatenate([s.support for s in solutions]))
                matrices = fold.products.evaluate(kernel, rows)
                for idx, solution in zip(alike, solutions):
                    with group.may_decline():
                        predictions = fold.targets.predict(solution, rows, matrices)
                        yield predictions.renumbered([[idx]])


class SVMSettings(SharedFit):
    """Leaves out what has no effect: a kernel's other settings, and probabilities."""

    min_candidates = 1
    fits_each = True

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        if estimator.degree > LARGEST_C_INT:
            return {}
        is_named = isinstance(estimator.kernel, str)
        used = _KERNEL_PARAMETERS.get(estimator.kernel, ()) if is_named else ()
        fixed = {"gamma": "auto", "coef0": 0.0, "degree": 3}
        return {name: value for name, value in fixed.items() if name not in used}

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        if not hasattr(group.estimators[0], "predict_proba"):
            return
        # Probabilities take five more fits, which change nothing else in the model.
        group.response_methods("predict", "decision_function")
        yield FittedCandidate([0], group.fit(0, probability=SVC().probability))


class _Fold:
    """One training set and its evaluation sets, as libsvm would receive them."""

    def __init__(self, group: CandidateGroup) -> None:
        is_sparse = sparse.issparse(group.data.X)
        self.X, y, self.evaluate = group.validated(
            dtype=np.float64,
            order="C",
            accept_sparse=is_sparse and "csr",
            accept_large_sparse=False,
            copy=is_sparse,
        )
        self.targets = Targets.of(group.estimators[0], y, group.positive_weights())
        self.n_rows, self.n_features = self.X.shape
        self.n_evaluated = sum(X.shape[0] for X in self.evaluate)
        n_entries = self.n_rows * (self.n_rows + self.n_evaluated)
        require_memory((3 if is_sparse else 2) * n_entries, "the kernel")
        if isinstance(self.X, np.ndarray):
            self.variance, self.product_cost = self.X.var(), self.n_features / 4
            return
        # The order of the entries, before they are sorted, decides the rounding.
        self.variance = self.X.multiply(self.X).mean() - self.X.mean() ** 2
        self.product_cost = 5 * self.X.nnz / self.n_rows
        for X in (self.X, *self.evaluate):
            if isinstance(X, np.ndarray):
                raise CannotShare("the evaluation rows are unlike the training rows")
            X.sort_indices()
            if not X.has_canonical_format:
                raise CannotShare("the sparse input has duplicate entries")

    @cached_property
    def products(self) -> Products:
        return Products(self.X, self.evaluate)

    @cached_property
    def sample(self) -> "_Sample":
        return _Sample(self.X, self.targets)

    def kernel_of(self, svm: BaseEstimator) -> Kernel:
        gamma = svm.gamma
        if gamma == "auto":
            gamma = 1.0 / self.n_features
        elif gamma == "scale":
            gamma = 1.0 / (self.n_features * self.variance) if self.variance else 1.0
        settings: Params = {"gamma": float(gamma), "coef0": float(svm.coef0)}
        settings["degree"] = int(svm.degree)
        return Kernel(
            svm.kernel, **{n: settings[n] for n in _KERNEL_PARAMETERS[svm.kernel]}
        )

    def matrix_pays(self, kernel: Kernel, svms: list[BaseEstimator]) -> bool:
        """Tell whether a whole kernel matrix is likely to cost less than plain fits.

        libsvm computes only the columns of those rows that become support vectors.
        """
        n_entries = self.n_rows + self.n_evaluated
        per_entry = _MATRIX_ENTRY
        if "products" not in vars(self):
            per_entry += 2 + self.product_cost / 6
        to_save = per_entry * self.n_rows * n_entries - len(svms) * _ESTIMATOR_OVERHEAD
        per_vector = n_entries * (_LIBSVM_ENTRY + self.product_cost)
        if len(svms) * self.n_rows * per_vector < 2 * to_save:
            # Over half the rows would have to be support vectors, for little gain.
            return False
        gram = None
        # A smaller `C` gives more support vectors, so each estimate bounds the next.
        for idx, svm in enumerate(sorted(svms, key=lambda svm: svm.C)):
            if to_save <= 0:
                break
            gram = self.sample.gram(kernel) if gram is None else gram
            saved = self.sample.estimate_support(svm, gram) * per_vector
            if saved * (len(svms) - idx) < to_save:
                return False
            to_save -= saved
        return True


class _Sample:
    """A few training rows, weighted to stand for all."""

    def __init__(self, X: Rows, targets: Targets) -> None:
        rows = np.argsort(targets.y, kind="stable")[
            :: max(X.shape[0] // _SAMPLE_SIZE, 2)
        ]
        if targets.classes is not None:
            rows = np.union1d(rows, np.unique(targets.y, return_index=True)[1])
        self.growth = X.shape[0] / len(rows)
        self.targets = targets._replace(
            y=targets.y[rows], sample_weight=self.growth * targets.sample_weight[rows]
        )
        self.products = safe_sparse_dot(X[rows], X[rows].T, dense_output=True)

    def gram(self, kernel: Kernel) -> np.ndarray:
        norms = self.products.diagonal()
        with np.errstate(all="ignore"):
            gram = kernel.of(self.products, norms + norms[:, None], np)
        return np.ascontiguousarray(gram)

    def estimate_support(self, svm: BaseEstimator, gram: np.ndarray) -> float:
        """Return the likely number of a model's support vectors among all rows."""
        solution = self.targets.solve(svm, gram, max_iter=5 * len(gram))
        n_bounded = self.targets.count_bounded(svm, solution)
        n_free = len(solution.support) - n_bounded
        # Errors grow with the rows. Rows on the margin grow more slowly, unless nearly
        # all rows are on it.
        exponent = 0.5 + 0.5 * n_free / len(gram)
        return n_bounded * self.growth + n_free * self.growth**exponent
