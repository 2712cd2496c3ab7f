"""Tracing which input features a fitted model uses.

A step that does not name its outputs ends the trace. The one inference is that
another library names an output after its source column.
"""

import copy
import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import OneToOneFeatureMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, TargetEncoder

from .._utils.estimators import first_active_step, is_passthrough, is_sampler
from .._utils.introspection import is_from_sklearn, is_library_module, module_of

_ALWAYS_SPARSE = (
    linear_model.ElasticNet,
    linear_model.ElasticNetCV,
    linear_model.Lars,
    linear_model.LassoCV,
    linear_model.MultiTaskElasticNetCV,
    linear_model.MultiTaskLassoCV,
    linear_model.OrthogonalMatchingPursuit,
    linear_model.OrthogonalMatchingPursuitCV,
    linear_model.QuantileRegressor,
    linear_model.ARDRegression,
)

_PLAIN_ENSEMBLES = (
    MultiOutputClassifier,
    MultiOutputRegressor,
    OneVsOneClassifier,
    OneVsRestClassifier,
    VotingClassifier,
    VotingRegressor,
)

# A boolean mask over a step's columns; None means all, however many there are.
Mask = np.ndarray | None


class Selection(NamedTuple):
    """The features that a model uses; `used` is None if it uses them all.

    `terms` names the features where they are the model's own, as for raw text.
    """

    used: Mask
    terms: list[str] | None = None


def selected_features(model: Any) -> Selection:
    """Return the input columns, or the terms of a text, that a model depends on.

    Raises if they cannot be told.
    """
    first = first_active_step(_fitted_only(model))
    if not hasattr(first, "vocabulary_"):
        return Selection(_inputs_behind(model, None, is_last=True))
    terms = first.get_feature_names_out().tolist()
    used = _inputs_behind(model, None, stop_at=first, is_last=True)
    return Selection(used, None if used is None else terms)


def _fitted_only(model: Any) -> Any:
    if not isinstance(model, Pipeline):
        return model
    steps = model.named_steps.items()
    return Pipeline([(n, _fitted_only(s)) for n, s in steps if not is_sampler(s)])


def _is_sparse_linear(model: Any) -> bool:
    penalty = getattr(model, "penalty", None)
    if isinstance(penalty, str) and penalty == "deprecated":
        ratio = getattr(model, "l1_ratio", 0) or getattr(model, "l1_ratio_", 0)
        return bool(np.any(ratio))
    return isinstance(model, _ALWAYS_SPARSE) or penalty in ("l1", "elasticnet")


def _inputs_behind(
    step: Any,
    wanted: Mask,
    stop_at: Any = None,
    outputs: Any = None,
    *,
    is_last: bool = False,
) -> Mask:
    """Return the inputs of a step that its `wanted` outputs depend on.

    `outputs` are the names under which the next step received them, if any.
    `is_last` marks the step that predicts.
    """
    if is_passthrough(step) or is_sampler(step) or step is stop_at:
        return wanted
    if isinstance(step, Pipeline):
        for inner in reversed(step.named_steps.values()):
            wanted = _inputs_behind(inner, wanted, stop_at, outputs, is_last=is_last)
            is_last = False
            if not (is_passthrough(inner) or is_sampler(inner)):
                outputs = getattr(inner, "feature_names_in_", None)
        return wanted
    if models := _wrapped_models(step):
        return _union(
            [
                _inputs_behind(m, wanted, stop_at, outputs, is_last=is_last)
                for m in models
            ]
        )
    if isinstance(step, SelectorMixin):
        used = step.get_support().copy()
        if is_last and hasattr(step, "predict"):  # RFE, which is its own model
            wanted = _inputs_behind(step.estimator_, None, is_last=True)
        if wanted is not None:
            used[used] = wanted
        return used
    if isinstance(step, ColumnTransformer):
        return _behind_columns(step, wanted)
    if isinstance(step, FeatureUnion):
        return _behind_union(step, wanted)
    if _keeps_columns(step):
        return wanted
    if wanted is None and (hasattr(step, "predict") or not hasattr(step, "transform")):
        return _used_by_model(step)
    if is_from_sklearn(type(step)) and not isinstance(step, FunctionTransformer):
        return None if wanted is None else _behind_stock_transformer(step, wanted)
    return _behind_names(step, wanted, outputs)


def _wrapped_models(step: Any) -> list[Any]:
    """Return the fitted models to which a wrapper hands its input unchanged."""
    if isinstance(step, FrozenEstimator):
        return [step.estimator]
    if isinstance(step, TransformedTargetRegressor):
        return [step.regressor_]
    if isinstance(step, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return [step.estimator_]
    if isinstance(step, CalibratedClassifierCV):
        return [holder.estimator for holder in step.calibrated_classifiers_]
    if isinstance(step, _PLAIN_ENSEMBLES):
        return list(step.estimators_)
    return [step.best_estimator_] if hasattr(step, "best_estimator_") else []


def _union(masks: list[Mask]) -> Mask:
    known = [mask for mask in masks if mask is not None]
    return np.any(known, axis=0) if len(known) == len(masks) else None


def _keeps_columns(step: Any) -> bool:
    if isinstance(step, TargetEncoder):
        return step.target_type_ != "multiclass"
    if not isinstance(step, FunctionTransformer):
        return isinstance(step, OneToOneFeatureMixin)
    is_elementwise = step.func is None or isinstance(step.func, np.ufunc)
    return is_elementwise or step.feature_names_out == "one-to-one"


def _used_by_model(model: Any) -> Mask:
    if _is_sparse_linear(model) and hasattr(model, "coef_"):
        coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
        return (np.atleast_2d(coef) != 0).any(axis=0)
    for held in model.get_params().values():
        if isinstance(held, Pipeline | SelectorMixin) or _is_sparse_linear(held):
            raise LookupError(f"{type(model).__name__} hides a selection.")
    return None


def _behind_columns(step: ColumnTransformer, wanted: Mask) -> Mask:
    used = np.zeros(step.n_features_in_, dtype=bool)
    names = list(getattr(step, "feature_names_in_", ()))
    for name, part, columns in step.transformers_:
        outputs = step.output_indices_[name]
        share = None if wanted is None else wanted[outputs]
        if outputs.start == outputs.stop or (share is not None and not share.any()):
            continue
        positions = _positions(columns, names, len(used))
        behind = _inputs_behind(part, share) if len(positions) > 1 else None
        used[positions if behind is None else positions[behind]] = True
    return used


def _positions(columns: Any, names: list[str], n_columns: int) -> np.ndarray:
    if isinstance(columns, slice):
        start, stop = columns.start, columns.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        return np.arange(n_columns)[start : stop : columns.step]
    columns = np.atleast_1d(columns)
    if columns.dtype.kind in "OU" and all(isinstance(c, str) for c in columns):
        place = {name: i for i, name in enumerate(names)}
        return np.array([place[name] for name in columns], dtype=int)
    return np.arange(n_columns)[columns]


def _behind_union(step: FeatureUnion, wanted: Mask) -> Mask:
    used, start = np.zeros(step.n_features_in_, dtype=bool), 0
    for _, part in step.transformer_list:
        if isinstance(part, str) and part == "drop":
            continue
        share = None
        if wanted is not None:
            width = (
                len(used) if is_passthrough(part) else len(part.get_feature_names_out())
            )
            share, start = wanted[start : start + width], start + width
            if not share.any():
                continue
        behind = _inputs_behind(part, share)
        if behind is None:
            return None
        used |= behind
    return used


def _behind_stock_transformer(step: Any, wanted: np.ndarray) -> Mask:
    """Trace outputs by name, under input names that cannot be confused."""
    if isinstance(step, PolynomialFeatures):
        return step.powers_[wanted].any(axis=0)
    nameless = copy.deepcopy(step)
    for part in (nameless, getattr(nameless, "indicator_", None)):
        getattr(part, "__dict__", {}).pop("feature_names_in_", None)
    used = np.zeros(step.n_features_in_, dtype=bool)
    for output in nameless.get_feature_names_out()[wanted]:
        source = re.match(r"(?:missingindicator_)?x(\d+)(?:_|$)", output)
        if source is None:
            return None  # such as "pca0", which mixes all inputs
        used[int(source[1])] = True
    return used


def _behind_names(step: Any, wanted: Mask, outputs: Any) -> Mask:
    """Match outputs to inputs by name, and a library's "colour_red" to "colour"."""
    if hasattr(step, "get_feature_names_out"):
        outputs = step.get_feature_names_out()
    if outputs is None:
        raise LookupError(f"{type(step).__name__} does not name its outputs.")
    inputs = getattr(step, "feature_names_in_", None)
    if inputs is None:
        inputs = [f"x{column}" for column in range(step.n_features_in_)]
    place = {name: column for column, name in enumerate(inputs)}
    used = np.zeros(len(place), dtype=bool)
    # A user's "debt_ratio" need not come from "debt" alone.
    is_library = is_library_module(module_of(type(step))) and not isinstance(
        step, FunctionTransformer
    )
    for output in outputs if wanted is None else np.asarray(outputs)[wanted]:
        cuts = [at for at, sign in enumerate(output) if sign == "_" and is_library]
        starts = [output[:at] for at in cuts if output[:at] in place]
        ends = [output[at + 1 :] for at in cuts if output[at + 1 :] in place]
        if output not in place and (len(starts) != 1 or set(ends) - set(starts)):
            raise LookupError(f"The source of {output!r} cannot be told.")
        used[place[output if output in place else starts[0]]] = True
    return used
