"""XGBoost: the training set is binned once, and short runs are first rounds."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import inf, prod
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax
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
_DEFAULT_DEPTH = 6


class XGBoostRounds(SharedFit):
    """Serves ``XGBClassifier`` and ``XGBRegressor`` through XGBoost's native API."""

    parameters = _TREE_PARAMETERS
    fits_each = True

    def run(self, group: CandidateGroup) -> Iterator[Predictions]:
        group.response_methods("predict", "predict_proba")
        indices = group.eligible("a setting needs a plain fit", _has_plain_settings)
        settings = {idx: _tree_settings(group.estimators[idx]) for idx in indices}
        trainer = _Trainer(group, indices[0])

        def other_settings(idx: int) -> str:
            others = settings[idx] | {"n_estimators": None, "max_depth": None}
            return repr(sorted(others.items()))

        for related in group_by(indices, other_settings):
            with group.may_decline():
                yield from _serve(trainer, {idx: settings[idx] for idx in related})


def _serve(trainer: "_Trainer", settings: dict[int, Params]) -> Iterator[Predictions]:
    """Serve candidates, by index, whose settings differ only in rounds and depth.

    A run whose trees all stay below its ``max_depth`` also serves every other value
    that they stay below.
    """
    lengths = {idx: own["n_estimators"] for idx, own in settings.items()}
    limits = {idx: own["max_depth"] or inf for idx, own in settings.items()}
    pending = sorted(settings, key=lambda idx: (lengths[idx], limits[idx]))
    while pending:
        longest, served = pending[-1], pending
        booster, used = trainer.boost(settings[longest]), limits[longest]
        # The first round is quick to measure, and usually reaches the limit.
        for n_rounds in (1, lengths[longest]):
            if any(limits[idx] != used for idx in served):
                depth = trainer.depth(booster, n_rounds)
                served = [
                    idx
                    for idx in served
                    if limits[idx] == used or depth < min(limits[idx], used)
                ]
        for idx in served:
            yield trainer.predict(booster, lengths[idx]).renumbered([[idx]])
        pending = [idx for idx in pending if idx not in served]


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

        self.library, self.group = xgboost, group
        self.first = first = group.fit(idx, n_estimators=1, num_parallel_tree=None)
        if _has_categories(first.get_booster()):
            # Only the estimator's own methods recode categories, and refuse new ones.
            raise CannotShare("there are categorical columns")
        n_axes = np.asarray(group.data.y).ndim
        if is_classifier(first) and (n_axes > 1 or first.n_classes_ < 2):
            raise CannotShare("y is not one column with several classes")
        self.data = group.data.writable(may_overwrite=False)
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
        self.options = {
            "missing": first.missing,
            "nthread": first.n_jobs,
            "enable_categorical": first.enable_categorical,
        }
        # A `DMatrix` takes 8 bytes for each stored value.
        require_memory(sum(map(_count_values, self.data.evaluate)), "the test sets")
        self.is_binned = first.tree_method in (None, "auto", "hist")
        with estimator_errors(), self._verbosity():
            self.matrix = self._training_matrix()
            self.inputs = [
                xgboost.DMatrix(X, **self.options) for X in self.data.evaluate
            ]
        if len({repr(_columns(m)) for m in (self.matrix, *self.inputs)}) > 1:
            raise CannotShare("the columns differ from those of the training set")

    def _verbosity(self) -> AbstractContextManager[None]:
        if self.first.verbosity is None:
            return nullcontext()
        return self.library.config_context(verbosity=self.first.verbosity)

    def _training_matrix(self) -> "DMatrix":
        make: Callable[..., DMatrix] = self.library.DMatrix
        if self.is_binned:
            make = partial(self.library.QuantileDMatrix, max_bin=self.first.max_bin)
        weights = self.group.sample_weight
        return make(self.data.X, self.data.y, weight=weights, **self.options)

    def boost(self, settings: Params) -> "Booster":
        """Return the booster of the candidate with these `_tree_settings`."""
        params = self.params | settings
        n_rounds = params.pop("n_estimators")
        with estimator_errors(), self._verbosity():
            # "approx" bins by the sampled gradients, and keeps the bins in the matrix.
            is_reusable = self.first.tree_method != "approx"
            matrix = self.matrix if is_reusable else self._training_matrix()
            booster = self.library.Booster(params, [matrix])
        # Comparing the column names again in every round is slow on small data.
        skips_names = replaced_method(
            booster, "_assign_dmatrix_features", lambda _: None
        )
        # XGBoost has one random generator per thread, which a booster seeds at its
        # first round. No other booster may be made before the last round.
        with skips_names, estimator_errors(), self._verbosity():
            for round_idx in range(n_rounds):
                booster.update(matrix, round_idx)
        return booster

    def predict(self, booster: "Booster", length: int) -> Predictions:
        """Return the responses of a booster's first rounds, as candidate 0."""
        tables = [self._responses(booster, matrix, length) for matrix in self.inputs]
        values = [{method: r[None] for method, r in t.items()} for t in tables]
        return Predictions([0], self.classes, values)

    def _responses(
        self, booster: "Booster", matrix: "DMatrix", length: int
    ) -> dict[str, np.ndarray]:
        predict = partial(
            booster.predict,
            matrix,
            iteration_range=(0, length),
            validate_features=False,
        )
        with estimator_errors():
            output = np.array(predict())
        if self.classes is None:
            return {"predict": output}
        if self.first.objective == "multi:softmax":
            labels = output.astype(np.int32)
            probabilities = softmax(predict(output_margin=True), axis=1)
        elif len(self.classes) > 2:
            labels, probabilities = output.argmax(axis=1), output
        else:
            labels = (output > 0.5).astype(int)
            probabilities = np.column_stack([1.0 - output, output])
        return {"predict": labels, "predict_proba": probabilities}

    def depth(self, booster: "Booster", length: int) -> float:
        """Return the depth of the deepest tree in a booster's first rounds."""
        # "exact" prunes its trees, which hides the depth that they were grown to.
        if self.first.tree_method == "exact":
            return inf
        saved = json.loads(booster[:length].save_raw("json"))
        trees = saved["learner"]["gradient_booster"]["model"]["trees"]
        return max(_depth(t["left_children"], t["right_children"]) for t in trees)


def _depth(left: Sequence[int], right: Sequence[int]) -> int:
    """Return a tree's depth, given each node's children. Those of a leaf are -1."""
    depth, level = 0, [0]
    while level := [c for n in level if left[n] >= 0 for c in (left[n], right[n])]:
        depth += 1
    return depth


def _tree_settings(estimator: BaseEstimator) -> Params:
    """Return the values of those `_TREE_PARAMETERS` that an estimator has."""
    given = vars(estimator) | getattr(estimator, "kwargs", {})
    settings = {name: given[name] for name in _TREE_PARAMETERS if name in given}
    settings["n_estimators"] = estimator.get_num_boosting_rounds()
    if settings["max_depth"] is None:
        settings["max_depth"] = _DEFAULT_DEPTH
    return settings


def _has_plain_settings(estimator: BaseEstimator) -> bool:
    settings = _tree_settings(estimator)
    return (
        _has_independent_rounds(estimator)
        and is_integer(settings["n_estimators"], 1)
        and is_integer(settings["max_depth"], 0)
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


def _columns(matrix: "DMatrix") -> tuple:
    types = matrix.feature_types or ()
    return matrix.num_col(), matrix.feature_names, "c" in types
