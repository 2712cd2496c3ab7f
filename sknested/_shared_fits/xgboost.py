"""XGBoost: the training set is binned once, and short runs are first rounds."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from math import prod
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from .._scoring.predictions import Predictions
from .._utils.estimators import SCALARS, shallow_copy_with
from .._utils.fixes.iterations import replaced_method
from .._utils.indexing import group_by
from .._utils.typing import MatrixLike, Params
from .base import (
    CandidateGroup,
    CannotShare,
    SharedFit,
    estimator_errors,
    require_memory,
)
from .rounds import TruncatedModels, is_integer

if TYPE_CHECKING:
    from xgboost import Booster, DMatrix

# The parameters that have no effect on the bins.
_TREE_PARAMETERS = (
    *("n_estimators", "max_depth", "max_leaves", "grow_policy", "min_child_weight"),
    *("learning_rate", "eta", "gamma", "min_split_loss", "max_delta_step"),
    *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    *("reg_alpha", "alpha", "reg_lambda", "lambda", "scale_pos_weight"),
)
# Other keywords, such as `updater` or `rate_drop`, can change earlier trees.
_KNOWN_KEYWORDS = {
    *_TREE_PARAMETERS,
    *("nthread", "seed", "silent", "verbose", "use_label_encoder", "num_class"),
    *("huber_slope", "quantile_alpha", "tweedie_variance_power"),
}


class XGBoostRounds(SharedFit):
    """Serves ``XGBClassifier`` and ``XGBRegressor`` through XGBoost's native API."""

    parameters = _TREE_PARAMETERS
    fits_each = True

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        group.response_methods("predict", "predict_proba")
        indices = group.eligible("a setting needs a plain fit", _has_plain_settings)
        settings = {idx: _tree_settings(group.estimators[idx]) for idx in indices}
        lengths = {idx: settings[idx].pop("n_estimators") for idx in indices}
        trainer = _Trainer(group, indices[0])
        for alike in group_by(indices, lambda idx: repr(sorted(settings[idx].items()))):
            with group.may_decline():
                longest = max(lengths[idx] for idx in alike)
                booster = trainer.boost(settings[alike[0]], longest)
                for idx in alike:
                    yield trainer.predict(booster, lengths[idx]).renumbered([[idx]])


class TruncatedXGBoost(TruncatedModels):
    """Serves every number of rounds with the estimator's own methods."""

    needs_seed = False

    def supports(self, estimator: BaseEstimator) -> bool:
        is_counted = is_integer(estimator.n_estimators, 1)
        return is_counted and _has_independent_rounds(estimator)

    def prediction_keywords(self, model: BaseEstimator, length: int) -> Params:
        return {"iteration_range": (0, length)}

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        whole = model.get_booster()
        if _has_categories(whole):
            raise CannotShare("a shorter booster would not know the categories")
        booster = whole[:length]
        booster.feature_names = whole.feature_names
        booster.feature_types = whole.feature_types
        return shallow_copy_with(model, _Booster=booster)


class _Trainer:
    """Trains a group's candidates as their own ``fit`` would, on shared matrices.

    One tree of the candidate at `idx` lets the estimator validate settings and data.
    """

    def __init__(self, group: CandidateGroup, idx: int) -> None:
        import xgboost

        self.library = xgboost
        self.first = first = group.fit(idx, n_estimators=1, num_parallel_tree=None)
        if _has_categories(first.get_booster()):
            # Only the estimator's own methods recode categories, and refuse new ones.
            raise CannotShare("there are categorical columns")
        n_axes = np.asarray(group.data.y).ndim
        if is_classifier(first) and (n_axes > 1 or first.n_classes_ < 2):
            raise CannotShare("y is not one column with several classes")
        # `fit` has chosen the objective for the number of classes.
        params = group.estimators[idx].get_xgb_params() | {"objective": first.objective}
        self.params = {
            name: value
            for name, value in params.items()
            if name not in _TREE_PARAMETERS and value is not None
        }
        self.classes = first.classes_ if is_classifier(first) else None
        if self.classes is not None and len(self.classes) > 2:
            self.params["num_class"] = len(self.classes)
        elif self.classes is not None and str(first.objective).startswith("multi:"):
            raise CannotShare("a multiclass objective is used for two classes")
        data = group.data.writable(may_overwrite=False)
        # A `DMatrix` takes 8 bytes for each stored value.
        require_memory(sum(map(_count_values, data.evaluate)), "the test sets")
        options = {"missing": first.missing, "nthread": first.n_jobs}
        with estimator_errors(), self._verbosity():
            self.matrix = xgboost.QuantileDMatrix(
                data.X,
                data.y,
                weight=group.sample_weight,
                max_bin=first.max_bin,
                **options,
            )
            self.inputs = [xgboost.DMatrix(X, **options) for X in data.evaluate]
        matrices = self.matrix, *self.inputs
        if len({repr((m.num_col(), m.feature_names)) for m in matrices}) > 1:
            raise CannotShare("the columns differ from those of the training set")

    def _verbosity(self) -> AbstractContextManager[None]:
        if self.first.verbosity is None:
            return nullcontext()
        return self.library.config_context(verbosity=self.first.verbosity)

    def boost(self, settings: Params, n_rounds: int) -> "Booster":
        """Return the booster of the candidate with these `_tree_settings`."""
        with estimator_errors(), self._verbosity():
            booster = self.library.Booster(self.params | settings, [self.matrix])
        # Comparing the column names again in every round is slow on small data.
        skips_names = replaced_method(
            booster, "_assign_dmatrix_features", lambda _: None
        )
        # XGBoost has one random generator per thread, which a booster seeds at its
        # first round. No other booster may be made before the last round.
        with skips_names, estimator_errors(), self._verbosity():
            for round_idx in range(n_rounds):
                booster.update(self.matrix, round_idx)
        return booster

    def predict(self, booster: "Booster", length: int) -> Predictions:
        """Return the responses of a booster's first rounds, as candidate 0."""
        tables = [self._responses(booster, matrix, length) for matrix in self.inputs]
        values = [{method: r[None] for method, r in t.items()} for t in tables]
        return Predictions([0], self.classes, values)

    def _responses(
        self, booster: "Booster", matrix: "DMatrix", length: int
    ) -> dict[str, np.ndarray]:
        options = {"iteration_range": (0, length), "validate_features": False}
        with estimator_errors():
            output = np.array(booster.predict(matrix, **options))
        if self.classes is None:
            return {"predict": output}
        if len(self.classes) > 2:
            labels, probabilities = output.argmax(axis=1), output
        else:
            labels = (output > 0.5).astype(int)
            probabilities = np.column_stack([1.0 - output, output])
        return {"predict": labels, "predict_proba": probabilities}


def _tree_settings(estimator: BaseEstimator) -> Params:
    """Return the values of those `_TREE_PARAMETERS` that an estimator has."""
    given = vars(estimator) | getattr(estimator, "kwargs", {})
    settings = {name: given[name] for name in _TREE_PARAMETERS if name in given}
    settings["n_estimators"] = estimator.get_num_boosting_rounds()
    return settings


def _has_plain_settings(estimator: BaseEstimator) -> bool:
    """Tell whether an estimator trains on bins, and predicts as its booster does."""
    settings = _tree_settings(estimator)
    return (
        _has_independent_rounds(estimator)
        and is_integer(settings["n_estimators"], 1)
        and estimator.tree_method in (None, "auto", "hist")
        and estimator.objective != "multi:softmax"
        and all(isinstance(value, SCALARS) for value in settings.values())
    )


def _has_independent_rounds(estimator: BaseEstimator) -> bool:
    """Tell whether rounds only add trees, and run no code of the user's."""
    metrics = estimator.eval_metric
    metrics = metrics if isinstance(metrics, list) else [metrics]
    unsupported = "early_stopping_rounds callbacks feature_types feature_weights"
    return (
        estimator.booster in (None, "gbtree")
        and estimator.tree_method in (None, "auto", "hist", "approx", "exact")
        and getattr(estimator, "device", None) in (None, "cpu")
        and all(getattr(estimator, name, None) is None for name in unsupported.split())
        and all(
            isinstance(name, str | None) for name in (estimator.objective, *metrics)
        )
        and isinstance(estimator.random_state, int | np.integer | None)
        and getattr(estimator, "kwargs", {}).keys() <= _KNOWN_KEYWORDS
    )


def _has_categories(booster: "Booster") -> bool:
    return "c" in (booster.feature_types or ())


def _count_values(X: MatrixLike) -> int:
    return getattr(X, "nnz", prod(getattr(X, "shape", (0,))))
