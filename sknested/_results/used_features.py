"""Tracing which input features a fitted model uses.

A step that does not name its outputs ends the trace. The one inference is that
another library names an output after its source column.
"""

import copy
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, TargetEncoder

from .._composites.base import FittedChild
from .._composites.registry import inherited_adapter, is_sequence
from .._utils.estimators import is_passthrough
from .._utils.indexing import ColumnKey
from .._utils.introspection import (
    is_from_sklearn,
    is_library_module,
    module_of,
    qualified_name,
)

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

# Where ``coef_`` holds more than the coefficients that ``predict`` uses.
_PREDICTING_COEFFICIENTS: dict[str, tuple[slice | int, ...]] = {
    "sksurv.ComponentwiseGradientBoostingSurvivalAnalysis": (slice(1, None),),
    "sksurv.CoxnetSurvivalAnalysis": (slice(None), -1),
}

# A boolean mask over a step's columns; None means all, however many there are.
Mask: TypeAlias = np.ndarray | None
Names: TypeAlias = Sequence[str] | None


class Selection(NamedTuple):
    """The features that a model uses; `used` is None if it uses them all.

    `terms` names the features where they are the model's own, as for raw text.
    """

    used: Mask
    terms: list[str] | None = None


def selected_features(model: BaseEstimator) -> Selection:
    """Return the input columns, or the terms of a text, that a model depends on.

    Raises if they cannot be told.
    """
    first = _first_step(model)
    if not hasattr(first, "vocabulary_"):
        return Selection(_inputs_behind(model, None, is_last=True))
    terms = first.get_feature_names_out().tolist()
    used = _inputs_behind(model, None, stop_at=first, is_last=True)
    return Selection(used, None if used is None else terms)


def _first_step(model: BaseEstimator) -> BaseEstimator:
    """Return the innermost fitted step of a pipeline that gets the raw input."""
    adapter = inherited_adapter(model)
    steps = adapter.fitted_children(model) if adapter and is_sequence(model) else []
    return _first_step(steps[0].estimator) if steps else model


def _inputs_behind(
    step: BaseEstimator,
    wanted: Mask,
    stop_at: BaseEstimator | None = None,
    outputs: Names = None,
    *,
    is_last: bool = False,
) -> Mask:
    """Return the inputs of a step that its `wanted` outputs depend on.

    The step `stop_at` is not traced. `outputs` are the names under which the next step
    received the outputs, if any. `is_last` marks the step that predicts.
    """
    if is_passthrough(step) or step is stop_at:
        return wanted
    if adapter := inherited_adapter(step):
        children = adapter.fitted_children(step)
        if adapter.layout == "branches":
            return _behind_branches(step, children, wanted)
        if adapter.layout == "sequence":
            is_last = is_last and hasattr(step, "predict")
            for _, child, *_ in reversed(children):
                wanted = _inputs_behind(
                    child, wanted, stop_at, outputs, is_last=is_last
                )
                outputs, is_last = getattr(child, "feature_names_in_", None), False
            return wanted
        if children:
            return _union(
                [
                    _inputs_behind(child, wanted, stop_at, outputs, is_last=is_last)
                    for _, child, *_ in children
                ]
            )
    if isinstance(step, SelectorMixin):
        used = step.get_support().copy()
        if is_last and hasattr(step, "predict"):  # RFE, which is its own model
            wanted = _inputs_behind(step.estimator_, None, is_last=True)
        if wanted is not None:
            used[used] = wanted
        return used
    if _keeps_columns(step):
        return wanted
    if wanted is None and (hasattr(step, "predict") or not hasattr(step, "transform")):
        return _used_by_model(step)
    if is_from_sklearn(type(step)) and not isinstance(step, FunctionTransformer):
        return None if wanted is None else _behind_built_in_transformer(step, wanted)
    return _behind_names(step, wanted, outputs)


def _union(masks: list[Mask]) -> Mask:
    known = [mask for mask in masks if mask is not None]
    return np.any(known, axis=0) if len(known) == len(masks) else None


def _keeps_columns(step: BaseEstimator) -> bool:
    """Tell whether each output of a step comes from the input at its index alone."""
    if isinstance(step, TargetEncoder):
        return step.target_type_ != "multiclass"
    if not isinstance(step, FunctionTransformer):
        return isinstance(step, OneToOneFeatureMixin)
    is_elementwise = step.func is None or isinstance(step.func, np.ufunc)
    return is_elementwise or step.feature_names_out == "one-to-one"


def _is_sparse_linear(model: BaseEstimator) -> bool:
    """Tell whether a model's type or penalty sets coefficients to zero."""
    penalty = getattr(model, "penalty", "deprecated")
    if isinstance(model, _ALWAYS_SPARSE):
        return True
    if isinstance(penalty, str) and penalty == "deprecated":
        return any(np.any(getattr(model, n, 0)) for n in ("l1_ratio", "l1_ratio_"))
    return penalty in ("l1", "elasticnet")


def _used_by_model(model: BaseEstimator) -> Mask:
    """Return the features with a coefficient other than zero, in a sparse model."""
    is_sparse = _is_sparse_linear(model)
    # Other libraries name their penalties in many ways, so their zeros have to tell.
    if (is_sparse or not is_from_sklearn(type(model))) and hasattr(model, "coef_"):
        is_used = _nonzero_coefficients(model)
        n_features = getattr(model, "n_features_in_", is_used.shape[-1])
        if is_used.shape[1:] == (n_features,) and (is_sparse or not is_used.all()):
            return np.asarray(is_used.any(axis=0))
        if not is_used.all():
            raise LookupError(
                f"The coef_ of {type(model).__name__} has no column per feature."
            )
    for held in model.get_params().values():
        if (
            is_sequence(held)
            or isinstance(held, SelectorMixin)
            or _is_sparse_linear(held)
        ):
            raise LookupError(f"{type(model).__name__} hides a selection.")
    return None


def _nonzero_coefficients(model: BaseEstimator) -> np.ndarray:
    """Return a mask with a row for each output, if ``coef_`` has the usual layout."""
    coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    names = map(qualified_name, type(model).__mro__)
    part = next(filter(None, map(_PREDICTING_COEFFICIENTS.get, names)), ())
    return np.atleast_2d(np.asarray(coef)[part]) != 0


def _behind_branches(
    step: BaseEstimator, branches: list[FittedChild], wanted: Mask
) -> Mask:
    """Return the inputs behind the `wanted` outputs of transformers side by side."""
    used, start = np.zeros(step.n_features_in_, dtype=bool), 0
    names = list(getattr(step, "feature_names_in_", ()))
    for _, branch, columns, outputs in branches:
        if outputs is None and wanted is not None:
            is_whole = is_passthrough(branch)
            width = len(used if is_whole else branch.get_feature_names_out())
            outputs, start = slice(start, start + width), start + width
        own = None if wanted is None else wanted[outputs]
        is_empty = outputs is not None and outputs.start == outputs.stop
        if is_empty or (own is not None and not own.any()):
            continue
        if columns is None:
            if (behind := _inputs_behind(branch, own)) is None:
                return None
            used |= behind
        else:
            indices = _column_indices(columns, names, len(used))
            behind = _inputs_behind(branch, own) if len(indices) > 1 else None
            used[indices if behind is None else indices[behind]] = True
    return used


def _column_indices(columns: ColumnKey, names: list[str], n_columns: int) -> np.ndarray:
    """Return the indices of the columns that a ``ColumnTransformer`` selects."""
    if isinstance(columns, slice):
        start, stop = columns.start, columns.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        return np.arange(n_columns)[start : stop : columns.step]
    keys = np.atleast_1d(columns)
    if keys.dtype.kind in "OU" and all(isinstance(key, str) for key in keys):
        index_of = {name: idx for idx, name in enumerate(names)}
        return np.array([index_of[name] for name in keys], dtype=int)
    return np.arange(n_columns)[keys]


def _behind_built_in_transformer(step: BaseEstimator, wanted: np.ndarray) -> Mask:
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


def _behind_names(step: BaseEstimator, wanted: Mask, outputs: Names) -> Mask:
    """Match outputs to inputs by name, and a library's "colour_red" to "colour"."""
    if hasattr(step, "get_feature_names_out"):
        outputs = step.get_feature_names_out()
    if outputs is None:
        raise LookupError(f"{type(step).__name__} does not name its outputs.")
    inputs = getattr(step, "feature_names_in_", None)
    if inputs is None:
        inputs = [f"x{column}" for column in range(step.n_features_in_)]
    index_of = {name: column for column, name in enumerate(inputs)}
    used = np.zeros(len(index_of), dtype=bool)
    # A user's "debt_ratio" need not come from "debt" alone.
    is_library = is_library_module(module_of(type(step))) and not isinstance(
        step, FunctionTransformer
    )
    for output in outputs if wanted is None else np.asarray(outputs)[wanted]:
        cuts = [at for at, sign in enumerate(output) if sign == "_" and is_library]
        starts = [output[:at] for at in cuts if output[:at] in index_of]
        ends = [output[at + 1 :] for at in cuts if output[at + 1 :] in index_of]
        if output not in index_of and (len(starts) != 1 or set(ends) - set(starts)):
            raise LookupError(f"The source of {output!r} cannot be told.")
        used[index_of[output if output in index_of else starts[0]]] = True
    return used
