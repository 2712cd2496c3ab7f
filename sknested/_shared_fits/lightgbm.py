"""LightGBM: short runs are first rounds, and settings without effect are merged."""

import numpy as np
from sklearn.base import BaseEstimator

from .._utils.estimators import shallow_copy_with
from .._utils.typing import Params
from .base import CannotShare
from .rounds import TruncatedModels, is_integer

# Other keywords can be aliases of the number of rounds, the limits or the booster.
_KNOWN_PARAMETERS = {
    *("n_estimators", "max_depth", "num_leaves", "learning_rate", "min_child_weight"),
    *("subsample", "bagging_fraction", "subsample_freq", "bagging_freq"),
    *("colsample_bytree", "feature_fraction", "min_split_gain", "min_gain_to_split"),
    *("reg_alpha", "lambda_l1", "reg_lambda", "lambda_l2"),
    *("boosting_type", "objective", "class_weight", "importance_type", "metric"),
    *("min_child_samples", "min_data_in_leaf", "min_sum_hessian_in_leaf"),
    *("subsample_for_bin", "max_bin", "min_data_in_bin", "feature_pre_filter"),
    *("is_unbalance", "scale_pos_weight", "num_class", "boost_from_average"),
    *("alpha", "tweedie_variance_power", "extra_trees", "path_smooth"),
    *("max_delta_step", "cat_smooth", "cat_l2", "feature_fraction_bynode"),
    *("force_col_wise", "force_row_wise", "deterministic", "random_state", "seed"),
    *("n_jobs", "num_threads", "nthread", "verbose", "verbosity", "silent"),
}
# LightGBM refuses more leaves than a tree of this depth has.
_MAX_DEPTH = 17


class TruncatedLightGBM(TruncatedModels):
    """Serves ``LGBMClassifier`` and ``LGBMRegressor``."""

    needs_seed = False

    def equivalent_params(self, estimator: BaseEstimator) -> Params:
        params: Params = {}
        if not self.supports(estimator):
            return params
        draws_no_rows = is_integer(estimator.subsample_freq, 0, 0) and not hasattr(
            estimator, "bagging_freq"
        )
        share = estimator.subsample
        if draws_no_rows and isinstance(share, float) and 0 < share < 1:
            params["subsample"] = 1.0
        if is_integer(estimator.max_depth, 1, _MAX_DEPTH):
            most_leaves = 2 ** int(estimator.max_depth)
            if is_integer(estimator.num_leaves, most_leaves, 2**_MAX_DEPTH):
                params["num_leaves"] = most_leaves
        return params

    def supports(self, estimator: BaseEstimator) -> bool:
        # Rounds must only add trees, and run no code of the user's.
        names = {name for name in vars(estimator) if not name.startswith("_")}
        return (
            is_integer(estimator.n_estimators, 1)
            and estimator.boosting_type in ("gbdt", "goss")
            and isinstance(estimator.objective, str | None)
            and isinstance(estimator.random_state, int | np.integer | None)
            and names <= _KNOWN_PARAMETERS
        )

    def prediction_keywords(self, model: BaseEstimator, length: int) -> Params:
        _require_all_trees(model)
        return {"num_iteration": length}

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        from lightgbm import Booster

        _require_all_trees(model)
        booster = Booster(model_str=model.booster_.model_to_string(length))
        # `get_params` prefers this record of the calls of `set_params`.
        record = model._other_params | {"n_estimators": length}
        return shallow_copy_with(model, _Booster=booster, _other_params=record)


def _require_all_trees(model: BaseEstimator) -> None:
    """Decline if a round found no split, since it is not known which round that was."""
    if model.booster_.current_iteration() < model.n_estimators:
        raise CannotShare("some rounds added no tree")
