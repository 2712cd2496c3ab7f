"""Iterative linear models: one fit serves every ``max_iter`` that it did not reach."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import BaseEstimator

from .._utils.estimators import shallow_copy_with
from .._utils.typing import Params
from .base import LARGEST_C_INT, CandidateGroup, FittedCandidate, SharedFit

# The value of a parameter that is left out and about to be removed.
_UNSET = "deprecated"


class LinearFits(SharedFit):
    """Fits the candidates from the smallest limit on, until one stops by itself."""

    parameters = ("max_iter",)
    needs_seed = True

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        indices = group.eligible(
            "max_iter is too large", lambda model: model.max_iter <= LARGEST_C_INT
        )
        converged = None
        for idx in sorted(indices, key=lambda idx: group.estimators[idx].max_iter):
            limit = group.estimators[idx].max_iter
            model = group.fit(idx) if converged is None else converged
            # Newton's method can report one iteration less than the limit that it hit.
            if np.max(model.n_iter_) + 1 < limit:
                converged = model
            yield FittedCandidate([idx], shallow_copy_with(model, max_iter=limit))


class LogisticFits(LinearFits):
    """Also merges candidates that differ in settings that their penalty ignores."""

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        # Without `penalty`, deprecated in scikit-learn 1.8, `l1_ratio` always counts.
        penalty = vars(estimator).get("penalty", _UNSET)
        if penalty in ("elasticnet", _UNSET):
            return {}
        # These are the values that raise no warning about an ignored `l1_ratio`.
        ratio_selects_penalty = type(estimator)().l1_ratio is not None
        ratio = float(penalty == "l1") if ratio_selects_penalty else None
        return {"l1_ratio": ratio} | ({"C": 1.0} if penalty is None else {})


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
