"""LightGBM: the training set is binned once, and short runs are first rounds."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
from sklearn.base import BaseEstimator, clone

from .._scoring.predictions import predict_once
from .._utils.estimators import SCALARS, shallow_copy_with
from .._utils.typing import MatrixLike, Params
from .base import CandidateGroup, CannotShare, estimator_errors
from .rounds import BoostingRun, ResponsesBySet, SharedRounds, is_integer
from .truncation import TruncatedModels

if TYPE_CHECKING:
    from lightgbm import Booster, Dataset
    from lightgbm.callback import CallbackEnv

# The parameters that have no effect on the bins. `min_child_samples` has one: columns
# that it leaves no way to split are dropped.
_TREE_PARAMETERS = (
    *("n_estimators", "max_depth", "num_leaves", "learning_rate", "min_child_weight"),
    *("subsample", "bagging_fraction", "subsample_freq", "bagging_freq"),
    *("colsample_bytree", "feature_fraction", "min_split_gain", "min_gain_to_split"),
    *("reg_alpha", "lambda_l1", "reg_lambda", "lambda_l2"),
)
# Other keywords can be aliases of the number of rounds, the limits or the booster.
_KNOWN_PARAMETERS = {
    *_TREE_PARAMETERS,
    *("boosting_type", "objective", "class_weight", "importance_type", "metric"),
    *("min_child_samples", "min_data_in_leaf", "min_sum_hessian_in_leaf"),
    *("subsample_for_bin", "max_bin", "min_data_in_bin", "feature_pre_filter"),
    *("is_unbalance", "scale_pos_weight", "num_class", "boost_from_average"),
    *("alpha", "tweedie_variance_power", "extra_trees", "path_smooth"),
    *("max_delta_step", "cat_smooth", "cat_l2", "feature_fraction_bynode"),
    *("force_col_wise", "force_row_wise", "deterministic", "random_state", "seed"),
    *("n_jobs", "num_threads", "nthread", "verbose", "verbosity", "silent"),
}
_MAX_LEAVES = 131072


class LightGBMRounds(SharedRounds):
    """Serves ``LGBMClassifier`` and ``LGBMRegressor``.

    The first run is the estimator's own ``fit``. The others use its binned data.
    """

    parameters = _TREE_PARAMETERS
    limits = ("max_depth", "num_leaves")
    fits_each = True

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        has_no_effect = (
            _has_independent_rounds(estimator)
            and is_integer(estimator.subsample_freq, 0, 0)
            and not hasattr(estimator, "bagging_freq")
            and isinstance(estimator.subsample, float)
            and 0 < estimator.subsample < 1
        )
        return {"subsample": 1.0} if has_no_effect else {}

    def settings(self, estimator: BaseEstimator) -> Params | None:
        given = vars(estimator)
        settings = {name: given[name] for name in self.parameters if name in given}
        is_served = (
            _has_independent_rounds(estimator)
            and is_integer(estimator.n_estimators, 1)
            # LightGBM raises 0 to 1 if `min_child_weight` is 0, which affects the bins.
            and 0 not in (estimator.min_child_samples, given.get("min_data_in_leaf"))
            and is_integer(estimator.num_leaves, 2, _MAX_LEAVES)
            and (estimator.max_depth is None or is_integer(estimator.max_depth, -1))
            and all(isinstance(value, SCALARS) for value in settings.values())
        )
        return settings if is_served else None

    def trainer(self, group: CandidateGroup) -> Callable[[int, Params], BoostingRun]:
        return _Trainer(group).train


class TruncatedLightGBM(TruncatedModels):
    """Serves every number of rounds with a fitted LightGBM estimator."""

    needs_seed = False

    def check(self, estimator: BaseEstimator) -> None:
        is_counted = is_integer(estimator.n_estimators, 1)
        if not (is_counted and _has_independent_rounds(estimator)):
            raise CannotShare("a setting needs a plain fit")

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        from lightgbm import Booster

        if model.booster_.current_iteration() < model.n_estimators:
            raise CannotShare("some rounds added no tree")
        booster = Booster(model_str=model.booster_.model_to_string(length))
        truncated = shallow_copy_with(model, _Booster=booster)
        if truncated.booster_ is not booster:
            raise CannotShare("this release of LightGBM is not tested")
        # `get_params` prefers this record of the calls of `set_params`.
        truncated._other_params = model._other_params | {"n_estimators": length}
        return truncated


class _Trainer:
    """Trains a group's candidates on one ``Dataset``."""

    def __init__(self, group: CandidateGroup) -> None:
        self.group = group
        self.methods = group.response_methods(
            "predict", "predict_proba", "decision_function"
        )
        self.dataset: Dataset | None = None
        self.params: Params = {}
        self.classes: np.ndarray | None = None

    def train(self, idx: int, settings: Params) -> BoostingRun:
        """Return the run of the candidate with this index and these settings."""
        if self.dataset is None:
            booster, n_kept = self._fit_first(idx)
        else:
            booster, n_kept = self._boost(settings)
        return BoostingRun(
            self.classes,
            partial(self._responses, booster, n_kept),
            partial(_tree_sizes, booster, n_kept),
        )

    def _fit_first(self, idx: int) -> tuple["Booster", list[int]]:
        """Fit one estimator as `_boost` would, and keep its data and parameters."""
        datasets: list[Dataset] = []
        n_kept: list[int] = []

        def keep(env: "CallbackEnv") -> None:
            booster = cast("Booster", env.model)
            datasets[:] = [booster.train_set]
            self.params = {
                name: value
                for name, value in env.params.items()
                if name not in (*_TREE_PARAMETERS, "num_iterations")
            }
            n_kept.append(booster.current_iteration())

        data = self.group.data.writable(self.group.may_overwrite)
        model = clone(self.group.estimators[idx])
        with estimator_errors():
            model.fit(data.X, data.y, callbacks=[keep], **data.fit_params)
            # This also validates the inputs.
            plain = predict_once(model, self.methods, data.evaluate, copy=True)
        self.classes = getattr(model, "classes_", None)
        ours = next(self._responses(model.booster_, n_kept, [len(n_kept)]))
        for own, other in zip(ours, plain.values):
            if not all(np.array_equal(own[m], other[m][0]) for m in self.methods):
                raise CannotShare("a trial run differed from the estimator's own fit")
        self.dataset = datasets[0]
        return model.booster_, n_kept

    def _boost(self, settings: Params) -> tuple["Booster", list[int]]:
        """Return a booster, and its number of iterations after each round.

        A round that finds no split adds no iteration, but a later one may.
        """
        from lightgbm import Booster

        params, n_kept = self.params | settings, []
        n_rounds = params.pop("n_estimators")
        with estimator_errors():
            booster = Booster(params, self.dataset)
            for _ in range(n_rounds):
                booster.update()
                n_kept.append(booster.current_iteration())
        return booster, n_kept

    def _responses(
        self, booster: "Booster", n_kept: list[int], lengths: Sequence[int]
    ) -> Iterator[ResponsesBySet]:
        for length in lengths:
            inputs = self.group.data.evaluate
            yield [self._predict(booster, X, n_kept[length - 1]) for X in inputs]

    def _predict(
        self, booster: "Booster", X: MatrixLike, n_iterations: int
    ) -> dict[str, np.ndarray]:
        if isinstance(X, np.ndarray) and X.dtype == object:
            X = X.astype(np.float64)  # The booster would choose single precision.

        def predict(raw_score: bool) -> np.ndarray:
            with estimator_errors():
                output = booster.predict(
                    X,
                    num_iteration=n_iterations,
                    raw_score=raw_score,
                    num_threads=self.params.get("num_threads", 0),
                )
            return np.asarray(output)

        responses = {}
        if "decision_function" in self.methods:
            responses["decision_function"] = predict(raw_score=True)
        if self.classes is None:
            responses["predict"] = predict(raw_score=False)
        elif self.methods != ("decision_function",):
            output = predict(raw_score=False)
            if output.ndim == 1:
                output = np.column_stack([1.0 - output, output])
            responses["predict_proba"] = output
            responses["predict"] = self.classes[output.argmax(axis=1)]
        return {method: responses[method] for method in self.methods}


def _has_independent_rounds(estimator: BaseEstimator) -> bool:
    """Tell whether rounds only add trees, and run no code of the user's."""
    names = {name for name in vars(estimator) if not name.startswith("_")}
    return (
        estimator.boosting_type in ("gbdt", "goss")
        and isinstance(estimator.objective, str | None)
        and isinstance(estimator.random_state, int | np.integer | None)
        and names <= _KNOWN_PARAMETERS
    )


def _tree_sizes(booster: "Booster", n_kept: list[int], length: int) -> tuple[int, int]:
    """Return the greatest depth and number of leaves of the first rounds' trees."""
    n_iterations = n_kept[length - 1]
    text = booster.model_to_string(num_iteration=n_iterations)
    trees = re.findall(r"\nleft_child=(.*)\nright_child=(.*)\n", text)
    if len(trees) != n_iterations * booster.num_model_per_iteration():
        raise CannotShare("this release of LightGBM is not tested")
    depth, n_leaves = 0, 1
    for left, right in trees:
        # Splits are numbered in the order in which they were made. Leaves are negative.
        depths = {"0": 0}
        for split, children in enumerate(zip(left.split(), right.split())):
            depths.update(dict.fromkeys(children, depths[str(split)] + 1))
        depth = max(depth, *depths.values())
        n_leaves = max(n_leaves, (len(depths) + 1) // 2)
    return depth, n_leaves
