"""Support vector machines: one matrix of products, then one kernel per ``gamma``."""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.svm import SVC
from sklearn.utils.extmath import safe_sparse_dot

from .._scoring.predictions import Predictions
from .._scoring.score import EPS
from .._utils.estimators import shallow_copy_with
from .._utils.fixes.models import DualSolution, encode_targets, solve_libsvm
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
from .kernels import Kernel, Products

_KERNEL_PARAMETERS = {
    "linear": (),
    "poly": ("gamma", "coef0", "degree"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}
# There is one column of coefficients per pair of classes, and most of it is zero.
_MOST_CLASSES = 20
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
        group.allow_rounding()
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
                solutions = [fold.solve(svm, gram) for svm in svms]
                rows = np.unique(np.concatenate([s.support for s in solutions]))
                matrices = fold.products.evaluate(kernel, rows)
                for idx, solution in zip(alike, solutions):
                    with group.may_decline():
                        found = _predict(solution, fold.classes, rows, matrices)
                        yield found.renumbered([[idx]])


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
        encoder = shallow_copy_with(group.estimators[0])
        try:
            self.y = encode_targets(encoder, y)
        except (ValueError, UserWarning) as error:
            raise CannotShare("the estimator refuses the targets") from error
        self.classes = getattr(encoder, "classes_", None)
        self.class_weight = getattr(encoder, "class_weight_", np.empty(0))
        if len(self.class_weight) > _MOST_CLASSES or (self.class_weight <= 0).any():
            raise CannotShare("there are too many classes, or one has no weight")
        weights = group.positive_weights()
        self.weights = np.ones(len(y)) if weights is None else weights.copy()
        self.n_rows, self.n_features = self.X.shape
        self.n_entries = self.n_rows + sum(X.shape[0] for X in self.evaluate)
        n_matrices = 3 if is_sparse else 2
        require_memory(n_matrices * self.n_rows * self.n_entries, "the kernel")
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

    def solve(self, svm: BaseEstimator, gram: np.ndarray) -> DualSolution:
        """Train with an estimator's settings on the kernel matrix of all rows."""
        weights = {"class_weight": self.class_weight, "sample_weight": self.weights}
        return solve_libsvm(svm, gram, self.y, **weights)

    def matrix_pays(self, kernel: Kernel, svms: list[BaseEstimator]) -> bool:
        """Tell whether a whole kernel matrix is likely to cost less than plain fits.

        libsvm computes only the columns of those rows that become support vectors.
        """
        per_entry = _MATRIX_ENTRY
        if "products" not in vars(self):
            per_entry += 2 + self.product_cost / 6
        cost = per_entry * self.n_rows * self.n_entries
        to_save = cost - len(svms) * _ESTIMATOR_OVERHEAD
        per_vector = self.n_entries * (_LIBSVM_ENTRY + self.product_cost)
        if len(svms) * self.n_rows * per_vector < 2 * to_save:
            # Over half the rows would have to be support vectors, for little gain.
            return False
        # A smaller `C` gives more support vectors, so each estimate bounds the next.
        for idx, svm in enumerate(sorted(svms, key=lambda svm: svm.C)):
            if to_save <= 0:
                break
            saved = self._estimate_support(svm, kernel) * per_vector
            if saved * (len(svms) - idx) < to_save:
                return False
            to_save -= saved
        return True

    def _estimate_support(self, svm: BaseEstimator, kernel: Kernel) -> float:
        """Return the likely number of support vectors, from a fit on a few rows."""
        rows = np.argsort(self.y)[:: max(self.n_rows // _SAMPLE_SIZE, 2)]
        if self.classes is not None:
            rows = np.union1d(rows, np.unique(self.y, return_index=True)[1])
        growth = self.n_rows / len(rows)
        products = safe_sparse_dot(self.X[rows], self.X[rows].T, dense_output=True)
        norms = products.diagonal()
        with np.errstate(all="ignore"):
            gram = kernel.of(products, norms + norms[:, None], np)
        solution = solve_libsvm(
            svm,
            np.ascontiguousarray(gram),
            self.y[rows],
            class_weight=self.class_weight,
            sample_weight=np.full(len(rows), growth * self.weights.mean()),
            max_iter=5 * len(rows),
        )
        # The coefficients of errors are at their limit, and so are equal.
        n_free = len(np.unique(np.abs(solution.dual).max(axis=0)))
        n_errors = len(solution.support) - n_free
        # Errors grow with the rows. Rows on the margin grow more slowly, unless nearly
        # all rows are on it.
        return n_errors * growth + n_free * growth ** (0.5 + 0.5 * n_free / len(rows))


def _predict(
    solution: DualSolution,
    classes: np.ndarray | None,
    rows: np.ndarray,
    matrices: list[tuple[np.ndarray, np.ndarray]],
) -> Predictions:
    """Return one model's responses, with bounds on their errors.

    `matrices` are from `Products.evaluate`, for `rows` that include the support.
    """
    coefficients = np.zeros((len(rows), len(solution.intercepts)))
    coefficients[np.searchsorted(rows, solution.support)] = _by_pair(solution)
    totals = np.abs(coefficients).sum(axis=0)
    if not np.isfinite(totals + solution.intercepts).all():
        raise CannotShare("the solution is not finite")
    values, errors = [], []
    for matrix, row_error in matrices:
        decisions = matrix @ coefficients + solution.intercepts
        error = row_error * totals + 2 * EPS * np.abs(solution.intercepts)
        if classes is None:
            values.append({"predict": decisions.T})
            errors.append({"predict": error.T})
            continue
        if not (np.abs(decisions) > error).all():
            raise CannotShare("a row lies on the decision boundary")
        labels, scores, score_error = _classify(decisions, error, classes)
        values.append({"predict": labels[None], "decision_function": scores[None]})
        errors.append({"decision_function": score_error[None]})
    return Predictions([0], classes, values, errors)


def _by_pair(solution: DualSolution) -> np.ndarray:
    """Return each support vector's weight in the decision of each pair of classes."""
    _, n_support, dual, intercepts = solution
    if len(intercepts) == 1:
        return dual.T
    # The vectors are sorted by class. `dual` has a row for each class but their own.
    ends = np.cumsum(n_support)
    of_class = list(map(slice, ends - n_support, ends))
    coefficients = np.zeros((dual.shape[1], len(intercepts)))
    for pair, (first, second) in enumerate(combinations(range(len(ends)), 2)):
        coefficients[of_class[first], pair] = dual[second - 1, of_class[first]]
        coefficients[of_class[second], pair] = dual[first, of_class[second]]
    return coefficients


def _classify(
    decisions: np.ndarray, error: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn pairwise decisions into labels, one score per class, and its error."""
    if len(classes) == 2:
        # libsvm's decision is positive for the first class.
        return classes[(decisions[:, 0] < 0).astype(int)], -decisions[:, 0], error[:, 0]
    # Each pair's two classes, one-hot.
    first, second = np.eye(len(classes))[np.array(np.triu_indices(len(classes), 1))]
    votes = (decisions > 0) @ first + (decisions < 0) @ second
    confidence = decisions @ (first - second)
    scores = votes + confidence / (3 * (np.abs(confidence) + 1))
    score_error = error @ (first + second) + 4 * EPS * len(classes)
    return classes[votes.argmax(axis=1)], scores, score_error
