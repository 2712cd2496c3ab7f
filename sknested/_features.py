"""Tracing which input features a fitted model uses."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from ._estimators import first_active_step, is_passthrough, is_sampler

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

# A boolean mask over a step's columns; None means all, however many there are.
Mask = np.ndarray | None


class Selection(NamedTuple):
    """The features that a model uses; `used` is None if it uses them all.

    `terms` names the features where they are the model's own, as for raw text.
    """

    used: Mask
    terms: list[str] | None = None


def selected_features(model: Any) -> Selection:
    """Return the input columns, or the terms of a text, that a model depends on."""
    first = first_active_step(_fitted_only(model))
    if not hasattr(first, "vocabulary_"):
        return Selection(_inputs_behind(model, None))
    terms = first.get_feature_names_out().tolist()
    used = _inputs_behind(model, None, stop_at=first)
    return Selection(used, None if used is None else terms)


def _fitted_only(model: Any) -> Any:
    if not isinstance(model, Pipeline):
        return model
    steps = model.named_steps.items()
    return Pipeline([(n, _fitted_only(s)) for n, s in steps if not is_sampler(s)])


def _is_sparse_linear(model: Any) -> bool:
    if not hasattr(model, "coef_"):
        return False
    penalty = getattr(model, "penalty", None)
    if penalty == "deprecated":
        return bool(
            getattr(model, "l1_ratio", 0) or np.any(getattr(model, "l1_ratio_", 0))
        )
    return isinstance(model, _ALWAYS_SPARSE) or penalty in ("l1", "elasticnet")


def _inputs_behind(step: Any, wanted: Mask, stop_at: Any = None) -> Mask:
    """Return the inputs of a step that its `wanted` outputs depend on."""
    if is_passthrough(step) or is_sampler(step) or step is stop_at:
        return wanted
    if isinstance(step, Pipeline):
        for inner in reversed(step.named_steps.values()):
            wanted = _inputs_behind(inner, wanted, stop_at)
        return wanted
    if isinstance(step, FrozenEstimator):
        return _inputs_behind(step.estimator, wanted)
    if isinstance(step, TransformedTargetRegressor):
        return _inputs_behind(step.regressor_, wanted, stop_at)
    if hasattr(step, "best_estimator_"):
        return _inputs_behind(step.best_estimator_, wanted, stop_at)
    if isinstance(step, SelectorMixin):
        used = step.get_support().copy()
        if hasattr(step, "predict"):  # RFE, which is its own model
            wanted = _inputs_behind(step.estimator_, None) if wanted is None else wanted
        if wanted is not None:
            used[used] = wanted
        return used
    if isinstance(step, ColumnTransformer):
        return _behind_columns(step, wanted)
    if isinstance(step, FeatureUnion):
        return _behind_union(step, wanted)
    if _is_sparse_linear(step):
        coef = step.coef_.toarray() if sparse.issparse(step.coef_) else step.coef_
        return (np.atleast_2d(coef) != 0).any(axis=0)
    if wanted is None or isinstance(step, OneToOneFeatureMixin):
        return wanted
    if isinstance(step, PolynomialFeatures):
        return step.powers_[wanted].any(axis=0)
    # A function that keeps the width is taken to keep the columns' meaning.
    if (
        isinstance(step, FunctionTransformer)
        and not callable(step.feature_names_out)
        and len(wanted) == getattr(step, "n_features_in_", None)
    ):
        return wanted
    return _behind_names(step, wanted)


def _behind_columns(step: ColumnTransformer, wanted: Mask) -> Mask:
    used = np.zeros(step.n_features_in_, dtype=bool)
    offered = used.copy()
    names = list(getattr(step, "feature_names_in_", ()))
    for name, part, columns in step.transformers_:
        outputs = step.output_indices_[name]
        if outputs.start == outputs.stop and not isinstance(part, SelectorMixin):
            continue
        positions = _positions(columns, names, len(used))
        offered[positions] = True
        share = None if wanted is None else wanted[outputs]
        behind = (
            _inputs_behind(part, share)
            if np.ndim(columns) or isinstance(columns, slice)
            else None
        )
        if behind is None:
            used[positions] |= share is None or share.any()
        else:
            used[positions[behind]] = True
    # Dropping the same columns every time is not a selection.
    return (
        None
        if wanted is None and (used == offered).all() and not _selects(step)
        else used
    )


def _selects(step: Any) -> bool:
    if isinstance(step, ColumnTransformer):
        return any(_selects(part) for _, part, _ in step.transformers_)
    if isinstance(step, Pipeline):
        return any(map(_selects, step.named_steps.values()))
    return isinstance(step, SelectorMixin)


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


def _behind_names(step: Any, wanted: np.ndarray) -> Mask:
    """Match outputs to inputs by name: "colour_red" comes from "colour"."""
    if not (hasattr(step, "get_feature_names_out") and hasattr(step, "n_features_in_")):
        return None
    default = [f"x{i}" for i in range(step.n_features_in_)]
    place = {
        name: i for i, name in enumerate(getattr(step, "feature_names_in_", default))
    }
    used = np.zeros(len(place), dtype=bool)
    for output in step.get_feature_names_out()[wanted]:
        stem = output if output in place else output.removeprefix("missingindicator_")
        while stem and stem not in place:
            stem = stem.rpartition("_")[0]
        if not stem:
            # Such as "pca0", which mixes all inputs.
            return None
        used[place[stem]] = True
    return used
