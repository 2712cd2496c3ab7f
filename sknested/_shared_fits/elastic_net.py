"""Lasso and elastic net: the data is validated and centered once for all penalties."""

from copy import deepcopy

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.linear_model import enet_path
from sklearn.utils.validation import check_array, check_X_y

from .._scoring.predictions import Predictions
from .._utils.fixes.models import center_for_elastic_net
from .base import CandidateGroup, CannotShare, estimator_errors
from .linear import DirectSolver, LinearFits, Solution


class CoordinateDescentSolver(DirectSolver):
    """Runs coordinate descent from zero, for one column of targets."""

    examples = ({"alpha": 0.03, "l1_ratio": 0.3},)

    def __init__(self, group: CandidateGroup) -> None:
        group.response_methods("predict")
        data, self.fit_intercept = group.data, group.estimators[0].fit_intercept
        if np.asarray(data.y).ndim != 1:
            raise CannotShare("y has several columns")
        with estimator_errors():
            X, y = check_X_y(
                data.X,
                data.y,
                "csc",
                accept_large_sparse=False,
                dtype=[np.float64, np.float32],
                order="F",
                copy=True,
                y_numeric=True,
            )
            y = check_array(y, dtype=X.dtype, ensure_2d=False, copy=True)
            self.evaluate = [check_array(X, accept_sparse=True) for X in data.evaluate]
        if X.dtype != np.float64:
            raise CannotShare("the input is not in double precision")
        # Cyclic descent ignores its generator, and seeding one for each fit is slow.
        self.rng = np.random.RandomState(0)
        weights = group.positive_weights()
        self.weights = None if weights is None else weights * (len(y) / weights.sum())
        with estimator_errors():
            self.X, self.y, self.X_mean, self.y_mean, self.X_scale = (
                center_for_elastic_net(X, y, self.fit_intercept, self.weights)
            )

    @staticmethod
    def supports(estimator: BaseEstimator) -> bool:
        # With `alpha=0`, the estimator issues a warning of its own.
        return estimator.precompute is False and estimator.alpha > 0

    def solve(self, estimator: BaseEstimator) -> Solution:
        is_random = estimator.selection == "random"
        with estimator_errors(), config_context(skip_parameter_validation=True):
            _, coefs, _, (n_iter,) = enet_path(
                self.X,
                self.y,
                l1_ratio=estimator.l1_ratio,
                alphas=[estimator.alpha],
                precompute=False,
                return_n_iter=True,
                positive=estimator.positive,
                check_input=False,
                tol=estimator.tol,
                max_iter=estimator.max_iter,
                selection=estimator.selection,
                random_state=deepcopy(estimator.random_state)
                if is_random
                else self.rng,
                X_offset=self.X_mean,
                X_scale=self.X_scale,
                sample_weight=self.weights,
            )
        coef = coefs[:, 0]
        intercept = self.y_mean - self.X_mean @ coef if self.fit_intercept else 0.0
        if not (np.isfinite(coef).all() and np.isfinite(intercept)):
            raise CannotShare("the solution is not finite")
        values = [{"predict": (X @ coef + intercept)[None]} for X in self.evaluate]
        return Solution(coef, n_iter, Predictions([0], None, values))


class ElasticNetFits(LinearFits):
    """Serves ``Lasso`` and ``ElasticNet``."""

    direct_solver = CoordinateDescentSolver
