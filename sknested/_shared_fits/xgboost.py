"""XGBoost: the training set is binned once, and short runs are first rounds."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import inf, prod
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, is_classifier

from .._scoring.predictions import predict_once
from .._utils.estimators import SCALARS, shallow_copy_with
from .._utils.typing import MatrixLike, Params, VectorLike
from .base import CandidateGroup, CannotShare, estimator_errors, require_memory
from .rounds import BoostingRun, ResponsesBySet, SharedRounds, is_integer
from .truncation import TruncatedModels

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
# Whether `_Trainer` reproduces the estimator's own `fit`, by kind of model and data.
_IS_REPRODUCED: dict[str, bool] = {}


class XGBoostRounds(SharedRounds):
    """Serves ``XGBClassifier`` and ``XGBRegressor`` through XGBoost's native API."""

    parameters = _TREE_PARAMETERS
    fits_each = True

    def settings(self, estimator: BaseEstimator) -> Params | None:
        given = vars(estimator) | getattr(estimator, "kwargs", {})
        settings = {name: given[name] for name in self.parameters if name in given}
        settings["n_estimators"] = estimator.get_num_boosting_rounds()
        if settings["max_depth"] is None:
            settings["max_depth"] = _DEFAULT_DEPTH
        is_served = (
            _has_independent_rounds(estimator)
            and is_integer(settings["n_estimators"], 1)
            and is_integer(settings["max_depth"], 0)
            and all(isinstance(value, SCALARS) for value in settings.values())
        )
        return settings if is_served else None

    def trainer(self, group: CandidateGroup) -> Callable[[int, Params], BoostingRun]:
        return _Trainer(group).train


class TruncatedXGBoost(TruncatedModels):
    """Serves every number of rounds with a fitted XGBoost estimator."""

    needs_seed = False

    def check(self, estimator: BaseEstimator) -> None:
        is_counted = is_integer(estimator.n_estimators, 1)
        if not (is_counted and _has_independent_rounds(estimator)):
            raise CannotShare("a setting needs a plain fit")

    def truncated(self, model: BaseEstimator, length: int) -> BaseEstimator:
        with estimator_errors():
            whole = model.get_booster()
            booster = whole[:length]
            booster.feature_names = whole.feature_names
            booster.feature_types = whole.feature_types
        truncated = shallow_copy_with(model, _Booster=booster)
        if truncated.get_booster() is not booster:
            raise CannotShare("this release of XGBoost is not tested")
        return truncated


class _Trainer:
    """Trains a group's candidates as their own ``fit`` would, on shared matrices."""

    def __init__(self, group: CandidateGroup) -> None:
        import xgboost

        self.library, self.group = xgboost, group
        group.response_methods("predict", "predict_proba")
        self.first = first = group.estimators[0]
        self.data = group.data.writable(may_overwrite=False)
        self.params = {
            name: value
            for name, value in first.get_xgb_params().items()
            if name not in _TREE_PARAMETERS and value is not None
        }
        self.classes = _classes(self.data.y) if is_classifier(first) else None
        if self.classes is not None and len(self.classes) > 2:
            self.params["num_class"] = len(self.classes)
            if first.objective != "multi:softmax":
                self.params["objective"] = "multi:softprob"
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

    def train(self, idx: int, settings: Params) -> BoostingRun:
        """Return the run of the candidate with this index and these settings."""
        inputs = self.data.X, self.data.y, self.group.sample_weight
        types = [type(value) for value in (self.first, *inputs)]
        kind = repr((types, self.params, self.options))
        if kind not in _IS_REPRODUCED:
            _IS_REPRODUCED[kind] = self._reproduces_fit(idx, settings)
        if not _IS_REPRODUCED[kind]:
            raise CannotShare("a trial run differed from the estimator's own fit")
        booster = self._boost(settings)
        return BoostingRun(
            self.classes,
            partial(self._responses, booster),
            partial(self._depth, booster),
        )

    def _reproduces_fit(self, idx: int, settings: Params) -> bool:
        """Tell whether two rounds out of three predict as a plain fit of two does."""
        model = self.group.fit(idx, n_estimators=2)
        methods = ["predict"] + ["predict_proba"] * (self.classes is not None)
        with estimator_errors():
            plain = predict_once(model, methods, self.data.evaluate, copy=True)
        booster = self._boost(settings | {"n_estimators": 3})
        return all(
            ours[method].dtype == theirs[method][0].dtype
            and np.array_equal(ours[method], theirs[method][0], equal_nan=True)
            for ours, theirs in zip(next(self._responses(booster, [2])), plain.values)
            for method in methods
        )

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

    def _boost(self, settings: Params) -> "Booster":
        params = self.params | settings
        n_rounds = params.pop("n_estimators")
        with estimator_errors(), self._verbosity():
            # "approx" bins by the sampled gradients, and keeps the bins in the matrix.
            is_reusable = self.first.tree_method != "approx"
            matrix = self.matrix if is_reusable else self._training_matrix()
            booster = self.library.Booster(params, [matrix])
            # Comparing the column names again in every round takes longer than the
            # round itself on small data.
            booster._assign_dmatrix_features = lambda data: None  # type: ignore[method-assign]
            # XGBoost has one random generator per thread, which a booster seeds at
            # its first round. No other booster may be made before the last round.
            for round_idx in range(n_rounds):
                booster.update(matrix, round_idx)
        return booster

    def _responses(
        self, booster: "Booster", lengths: Sequence[int]
    ) -> Iterator[ResponsesBySet]:
        for length in lengths:
            yield [self._predict(booster, matrix, length) for matrix in self.inputs]

    def _predict(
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

    def _depth(self, booster: "Booster", length: int) -> tuple[float]:
        # "exact" prunes its trees, which hides the depth that they were grown to.
        if self.first.tree_method == "exact":
            return (inf,)
        if length < booster.num_boosted_rounds():
            booster = booster[:length]
        # A node is indented by one tab for each level.
        indents = re.findall("\t+", "".join(booster.get_dump()))
        return (max(map(len, indents), default=0),)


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


def _classes(y: VectorLike | None) -> np.ndarray:
    """Return ``classes_`` for the targets that ``XGBClassifier`` accepts."""
    with estimator_errors():
        targets = np.asarray(y)
        labels = np.unique(targets)
    classes = np.arange(len(labels))
    if targets.ndim != 1 or len(labels) < 2 or labels.tolist() != classes.tolist():
        raise CannotShare("y is not one column of the labels 0, 1 and so on")
    return classes


def _count_values(X: MatrixLike) -> int:
    return getattr(X, "nnz", prod(getattr(X, "shape", (0,))))


def _columns(matrix: "DMatrix") -> tuple[int, Sequence[str] | None]:
    return matrix.num_col(), matrix.feature_names
