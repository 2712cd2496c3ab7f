"""Neural networks: a short run is the first epochs of a longer one."""

import warnings
from collections.abc import Iterator
from copy import copy, deepcopy
from functools import partial

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from .._utils.estimators import shallow_copy_with
from .._utils.fixes.iterations import epoch_hook
from .._utils.typing import Params
from .base import CandidateGroup, FittedCandidate, SharedFit, estimator_errors

# The parameters that only some solvers read, with their defaults.
_SGD = {"learning_rate": "constant", "momentum": 0.9, "nesterovs_momentum": True}
_ADAM = {"beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-8}
_STOCHASTIC = {
    "batch_size": "auto",
    "learning_rate_init": 0.001,
    "n_iter_no_change": 10,
    "shuffle": True,
}
_UNUSED_BY_SOLVER: dict[str, Params] = {
    "adam": {**_SGD, "max_fun": 15000},
    "sgd": {**_ADAM, "max_fun": 15000},
    "lbfgs": {**_SGD, **_ADAM, **_STOCHASTIC, "early_stopping": False},
}


class MLPEpochs(SharedFit):
    """Serves every `max_iter` of ``MLPClassifier`` and ``MLPRegressor``."""

    parameters = ("max_iter",)
    needs_seed = True

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        unused = dict(_UNUSED_BY_SOLVER[estimator.solver])
        if estimator.solver != "sgd" or estimator.learning_rate != "invscaling":
            unused["power_t"] = 0.5
        if estimator.solver == "lbfgs" or not estimator.early_stopping:
            unused["validation_fraction"] = 0.1
        return {
            n: value for n, value in unused.items() if getattr(estimator, n) != value
        }

    def run(self, group: CandidateGroup) -> Iterator[FittedCandidate]:
        lengths = [estimator.max_iter for estimator in group.estimators]
        longest = lengths.index(max(lengths))
        states: dict[int, Params] = {}
        if group.estimators[0].solver == "lbfgs":
            model = group.fit(longest)
        else:
            keep = partial(_keep_state, states, set(lengths))
            model = group.fit_with_hook(longest, partial(epoch_hook, hook=keep))
        for idx, length in enumerate(lengths):
            if idx == longest or length > model.n_iter_:
                yield FittedCandidate([idx], shallow_copy_with(model, max_iter=length))
            elif length in states:
                if length < model.n_iter_:
                    _warn_of_convergence(length)
                earlier = shallow_copy_with(model, max_iter=length, **states[length])
                yield FittedCandidate([idx], earlier)
            else:
                group.reasons.append("the weights at max_iter are not known")


def _keep_state(
    states: dict[int, Params],
    lengths: set[int],
    model: BaseEstimator,
    coefs: list[np.ndarray],
    intercepts: list[np.ndarray],
) -> None:
    """Add a network's fitted attributes to `states`, if its epoch is in `lengths`."""
    weights = [*coefs, *intercepts]
    n_bytes = (len(states) + 1) * sum(layer.nbytes for layer in weights)
    if model.n_iter_ not in lengths or n_bytes > get_config()["working_memory"] * 2**20:
        return
    # A fit that ends with weights that are not finite fails.
    if all(np.isfinite(layer).all() for layer in weights):
        state = {n: copy(value) for n, value in vars(model).items() if n.endswith("_")}
        state["coefs_"], state["intercepts_"] = deepcopy((coefs, intercepts))
        states[model.n_iter_] = state


def _warn_of_convergence(max_iter: int) -> None:
    """Warn as the network's own fit would. As an error, this makes that fit fail."""
    with estimator_errors():
        warnings.warn(
            f"Stochastic Optimizer: Maximum iterations ({max_iter}) reached before "
            "convergence.",
            ConvergenceWarning,
            stacklevel=2,
        )
