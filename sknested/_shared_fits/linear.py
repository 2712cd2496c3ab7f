"""Iterative linear models: one fit serves every ``max_iter`` that it did not reach.

Each fit starts from zero, as the estimator's own does.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier

from .._scoring.predictions import Predictions
from .._utils.estimators import shallow_copy_with
from .._utils.grouping import group_by
from .._utils.typing import Params
from .base import (
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    FoldData,
    SharedFit,
    estimator_errors,
)
from .batches import may_decline, predictions_of, stacked, with_arrays

# A larger value overflows in compiled solvers, and has to fail there.
LARGEST_C_INT = 2**31 - 1
_CHECKED: dict[tuple[type, type], bool] = {}


class Solution(NamedTuple):
    """A fitted linear model's attributes, and its responses on the evaluation sets."""

    coef: np.ndarray
    n_iter: int
    predictions: Predictions


class DirectSolver:
    """Calls an estimator's solver on data that is validated and prepared once.

    The constructor raises `CannotShare` for data that it does not support.
    """

    # Settings for which `solve` is compared with the estimator's own ``fit``.
    examples: tuple[Params, ...] = ()

    def __init__(self, group: CandidateGroup) -> None:
        raise NotImplementedError

    @staticmethod
    def supports(estimator: BaseEstimator) -> bool:
        """Tell whether `solve` knows all that an estimator's parameters ask for."""
        raise NotImplementedError

    def solve(self, estimator: BaseEstimator) -> Solution:
        """Return what fitting and querying one of the group's estimators would give."""
        raise NotImplementedError


class LinearFits(SharedFit):
    """Fits the candidates of a linear model, skipping those that would be equal."""

    # All have plain values. Any of them may be missing from an estimator.
    parameters = (
        *("max_iter", "tol", "solver", "loss", "epsilon"),
        *("C", "alpha", "penalty", "l1_ratio", "learning_rate", "eta0"),
    )
    min_candidates = 1
    fits_each = True
    direct_solver: type[DirectSolver] | None = None

    def __init__(self, needs_seed: bool = True) -> None:
        self.needs_seed = needs_seed

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate | Predictions]:
        if group.data.transforms:
            raise CannotShare("the model is not the last step")
        if group.data.methods:
            yield from stacked(self._predictions(with_arrays(group)))
            return
        for pending in self._by_limit(group):
            with may_decline(group):
                while pending:
                    model = _fit(group, pending[0])
                    for idx in _pop_served(group, pending, np.max(model.n_iter_)):
                        limit = group.estimators[idx].max_iter
                        yield FittedCandidate(
                            [idx], shallow_copy_with(model, max_iter=limit)
                        )

    def _predictions(self, group: CandidateGroup) -> Iterator[Predictions]:
        solver = self._direct_solver_for(group)
        for pending in self._by_limit(group):
            with may_decline(group):
                while pending:
                    estimator = group.estimators[pending[0]]
                    if solver and solver.supports(estimator):
                        _, n_iter, predictions = solver.solve(estimator)
                    else:
                        model = _fit(group, pending[0])
                        n_iter = np.max(model.n_iter_)
                        predictions = predictions_of(group, FittedCandidate([0], model))
                    yield predictions.renumbered([_pop_served(group, pending, n_iter)])

    def _direct_solver_for(self, group: CandidateGroup) -> DirectSolver | None:
        solver_type = self.direct_solver
        if solver_type and any(map(solver_type.supports, group.estimators)):
            with may_decline(group):
                solver = solver_type(group)
                if reproduces_fit(solver_type, type(group.estimators[0])):
                    return solver
                raise CannotShare("this version of scikit-learn solves it differently")
        return None

    def _by_limit(self, group: CandidateGroup) -> list[list[int]]:
        """Group the candidates that differ only in ``max_iter``, the smallest first."""

        def other_settings(idx: int) -> tuple:
            settings = vars(group.estimators[idx])
            values = [settings.get(n) for n in self.parameters if n != "max_iter"]
            return *values, *map(type, values)

        limits = [estimator.max_iter for estimator in group.estimators]
        return group_by(np.argsort(limits, kind="stable").tolist(), other_settings)


class SGDFits(LinearFits):
    """Also merges candidates that differ in a setting that has no effect."""

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        params: Params = {}
        if estimator.penalty != "elasticnet":
            params["l1_ratio"] = 0.15
        if estimator.loss != "huber" and "epsilon" not in estimator.loss:
            params["epsilon"] = 0.1
        if estimator.learning_rate == "optimal":
            params["eta0"] = 0.01
        return params


def _fit(group: CandidateGroup, idx: int) -> BaseEstimator:
    """Return one fitted model, without validating its parameters again."""
    estimator = group.estimators[idx]
    # A generator is the only parameter that these models change.
    has_generator = isinstance(
        vars(estimator).get("random_state"), np.random.RandomState
    )
    model = clone(estimator) if has_generator else shallow_copy_with(estimator)
    data = group.data.writable(group.may_overwrite)
    with estimator_errors(), config_context(skip_parameter_validation=True):
        return model.fit(data.X, data.y, **data.fit_params)


def _pop_served(group: CandidateGroup, pending: list[int], n_iter: int) -> list[int]:
    """Remove and return the candidates that the fit of the first pending one serves."""
    limits = [group.estimators[idx].max_iter for idx in pending]
    # Newton's method can report one iteration less than the limit that stopped it.
    stopped_by_itself = n_iter + 1 < limits[0] and limits[-1] <= LARGEST_C_INT
    n_served = len(pending) if stopped_by_itself else 1
    served, pending[:] = pending[:n_served], pending[n_served:]
    return served


def reproduces_fit(solver_type: type[DirectSolver], kind: type[BaseEstimator]) -> bool:
    """Check, once per process, that a solver gives the bits of ``fit``."""
    if (solver_type, kind) not in _CHECKED:
        _CHECKED[solver_type, kind] = _compare_with_fit(solver_type, kind)
    return _CHECKED[solver_type, kind]


def _compare_with_fit(
    solver_type: type[DirectSolver], kind: type[BaseEstimator]
) -> bool:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 4)) * (rng.random((30, 4)) < 0.7)
    for example, is_sparse in product(solver_type.examples, (False, True)):
        model, methods = kind(), ["predict"]
        known = model.get_params()
        # Where both exist, `alpha` has replaced `C`.
        settings = {n: v for n, v in example.items() if n in known}
        if "alpha" in settings:
            settings.pop("C", None)
        model.set_params(**settings)
        y = X[:, 0] + rng.normal(size=len(X))
        if is_classifier(model):
            y = y.argsort() % example["n_classes"]
            methods += ["decision_function", "predict_proba"]
        rows = sparse.csr_matrix(X) if is_sparse else X
        weights = {"sample_weight": rng.random(len(X)) + 1} if is_sparse else {}
        choices = tuple((method,) for method in methods)
        data = FoldData(rows, y, {"fit": weights}, [rows], choices)
        try:
            solution = solver_type(CandidateGroup([model], data)).solve(model)
        except (CannotShare, ImportError, AttributeError, TypeError):
            # A private function has moved, or takes other arguments.
            return False
        model.fit(rows, y, **weights)
        responses = solution.predictions.values[0]
        if not (
            np.array_equal(solution.coef, model.coef_)
            and all(
                np.array_equal(responses[method][0], getattr(model, method)(rows))
                for method in methods
            )
        ):
            return False
    return True
