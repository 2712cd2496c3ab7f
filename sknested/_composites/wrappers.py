"""The adapters for wrappers that pass `X` to their children unchanged.

Those that fit clones of one child on targets derived from `y` also share work.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import has_fit_parameter

from .._scoring.predictions import (
    MethodChoices,
    Predictions,
    predict_once,
    response_methods_for,
)
from .._scoring.score import EPS
from .._shared_fits.base import (
    CannotShare,
    FittedCandidate,
    FoldData,
    estimator_errors,
    require_memory,
)
from .._utils.estimators import is_estimator, shallow_copy_with, tags_of
from .._utils.indexing import copy_data, count_rows
from .._utils.metadata_routing import routing_is_on
from .._utils.typing import MatrixLike, Params
from .base import (
    Child,
    CompositeAdapter,
    FitChildren,
    FittedChild,
    Outcome,
    StepNode,
    fit_in_groups,
)
from .stand_ins import (
    StandIn,
    replace_stand_ins,
    running_around_stand_ins,
    runs_silently,
)


class WrapperAdapter(CompositeAdapter):
    """A wrapper with one estimator as a parameter.

    Parameters
    ----------
    parameter : str
        The name of that parameter.

    attribute : str
        The attribute that holds the fitted estimator, or a list of them.

    passes_keywords : bool, default=False
        Whether ``fit`` passes any keyword on while metadata routing is off.
    """

    def __init__(
        self, parameter: str, attribute: str, *, passes_keywords: bool = False
    ) -> None:
        self.parameter = parameter
        self.attribute = attribute
        self.passes_keywords = passes_keywords

    def children(self, estimator: BaseEstimator) -> list[Child]:
        child = getattr(estimator, self.parameter, None)
        return [Child(self.parameter, child)] if is_estimator(child) else []

    def fitted_children(self, model: BaseEstimator) -> list[FittedChild]:
        fitted = getattr(model, self.attribute, [])
        models = fitted if isinstance(fitted, list | tuple) else [fitted]
        return [FittedChild(self.parameter, child) for child in models]

    def keyword_for_child(
        self, estimator: BaseEstimator, child_name: str, keyword: str
    ) -> str | None:
        return keyword if self.passes_keywords else None


class FrozenAdapter(WrapperAdapter):
    """Its child was fitted beforehand, and is never fitted again."""

    keeps_fitted_children = True

    def __init__(self) -> None:
        super().__init__("estimator", "estimator")


class CalibrationAdapter(WrapperAdapter):
    """Each fitted child is kept in an object that also holds its calibrators."""

    def __init__(self) -> None:
        super().__init__("estimator", "calibrated_classifiers_", passes_keywords=True)

    def fitted_children(self, model: CalibratedClassifierCV) -> list[FittedChild]:
        holders = super().fitted_children(model)
        return [FittedChild(name, holder.estimator) for name, holder, *_ in holders]


class VotingAdapter(WrapperAdapter):
    """Its parameter is a list of named estimators."""

    def __init__(self) -> None:
        super().__init__("estimators", "estimators_")

    def children(self, estimator: VotingClassifier | VotingRegressor) -> list[Child]:
        return [Child(n, part) for n, part in estimator.estimators if part != "drop"]


class TargetsAdapter(WrapperAdapter):
    """Fits the children target by target, and lets the real wrapper combine them."""

    def child_methods(
        self, child: BaseEstimator, choices: MethodChoices
    ) -> MethodChoices:
        """Return the methods that the wrapper calls on a child, given its own."""
        return choices

    def child_params(self, wrapper: BaseEstimator, params: Params) -> dict[str, Params]:
        """Return the child's keywords by method, given those of the wrapper's fit."""
        if params and routing_is_on():
            with estimator_errors():
                routed = process_routing(wrapper, "fit", **params)[self.parameter]
            return {method: dict(keywords) for method, keywords in routed.items()}
        child = getattr(wrapper, self.parameter)
        if "sample_weight" in params and not has_fit_parameter(child, "sample_weight"):
            raise CannotShare("its estimator may refuse sample_weight")
        if params and not self.passes_keywords:
            raise CannotShare("it takes no metadata without routing")
        return {"fit": params}

    def overwrites_input(self, estimator: BaseEstimator) -> bool:
        return False

    def can_share(self, estimator: BaseEstimator) -> bool:
        child = getattr(estimator, self.parameter)
        # The wrapper's own workers may be faster than anything that is shared.
        n_jobs = getattr(estimator, "n_jobs", None)
        return (
            is_estimator(child)
            and all(hasattr(child, name) for name in ("predict", "get_params"))
            and runs_silently(estimator)
            and (not n_jobs or effective_n_jobs(n_jobs) == 1)
        )

    def fit(
        self, nodes: Sequence[StepNode], data: FoldData, fit_children: FitChildren
    ) -> Iterator[Outcome]:
        if data.transforms:
            return
        yield from fit_in_groups(
            nodes,
            lambda node: node.structure,
            lambda alike: self._fit_alike(alike, data, fit_children),
        )

    def _fit_alike(
        self, nodes: list[StepNode], data: FoldData, fit_children: FitChildren
    ) -> Iterator[Outcome]:
        """Fit wrappers of one structure. One whose child fails gets no outcome."""
        wrapper, children = nodes[0].estimator, [node.children[0] for node in nodes]
        child = children[0].estimator
        template = shallow_copy_with(
            wrapper, **{self.parameter: _TargetRecorder(child)}
        )
        with running_around_stand_ins():
            template.fit(data.X, copy_data(data.y))
        fitted = self.fitted_children(template)
        targets = [f.estimator.y for f in fitted if isinstance(f.estimator, StandIn)]
        if len(targets) != 1:
            _require_independent_targets(children, len(targets), data)
        # An error bound passes only through a monotone function of one response.
        is_elementwise = len(targets) > 1 or np.asarray(data.y).ndim == 1
        given = replace(
            data,
            params=self.child_params(wrapper, data.fit_params),
            methods=self.child_methods(child, data.methods),
            exact=data.exact or not (is_regressor(wrapper) and is_elementwise),
        )
        parts: list[list[Predictions]] = [[] for _ in nodes]
        for y in targets:
            for outcome in fit_children(children, replace(given, y=y)):
                for position, idx in enumerate(outcome.candidates):
                    setting = {self.parameter: children[idx].estimator}
                    own = shallow_copy_with(template, **setting)
                    if isinstance(outcome, FittedCandidate):
                        yield FittedCandidate([idx], _with_models(own, [outcome.model]))
                    elif isinstance(outcome, Predictions):
                        parts[idx].append(outcome.take([position]))
                    if len(parts[idx]) == len(targets):
                        yield self._combine(own, parts[idx], data).renumbered([[idx]])
                        parts[idx].clear()

    def _combine(
        self, template: BaseEstimator, parts: Sequence[Predictions], data: FoldData
    ) -> Predictions:
        """Return one wrapper's predictions, given those of its child on each target."""
        child = getattr(template, self.parameter)

        def respond(set_idx: int, shift: float = 0) -> Predictions:
            stand_ins = [_StoredPredictor(child, p, set_idx, shift) for p in parts]
            model = _with_models(template, stand_ins)
            with running_around_stand_ins():
                methods = response_methods_for(model, data.methods)
                X = data.evaluate[set_idx]
                return predict_once(model, methods, [X], copy=False)

        by_set = [respond(set_idx) for set_idx in range(len(data.evaluate))]
        values = [predictions.values[0] for predictions in by_set]
        bounds: list[Mapping[str, np.ndarray]] = []
        if any(part.error_bounds for part in parts):
            for set_idx, own in enumerate(values):
                # Twice the bound, since the sum is itself rounded.
                moved = [respond(set_idx, s).values[0]["predict"] for s in (-2, 2)]
                bound = np.abs(np.subtract(moved, own["predict"])).max(axis=0)
                if not np.isfinite(bound).all():
                    raise CannotShare("rounding could change the wrapper's response")
                bounds.append({"predict": bound + 4 * EPS * np.abs(own["predict"])})
        return Predictions([0], by_set[0].classes, values, bounds or None)


def _with_models(
    template: BaseEstimator, models: Sequence[BaseEstimator]
) -> BaseEstimator:
    """Return a wrapper with `models` for its recorders, and with their attributes."""
    remaining = iter(models)
    wrapper = replace_stand_ins(template, lambda _: next(remaining))
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(models[0], name) and not hasattr(type(wrapper), name):
            setattr(wrapper, name, getattr(models[0], name))
    if isinstance(getattr(wrapper, "classes_", None), list):
        wrapper.classes_ = [model.classes_ for model in models]
    return wrapper


def _require_independent_targets(
    children: Sequence[StepNode], n_targets: int, data: FoldData
) -> None:
    """Decline unless all `children` can be fitted on one target after another."""
    if not data.methods:
        raise CannotShare("a fitted model is needed for each of several targets")
    if any(child.may_overwrite for child in children):
        raise CannotShare("its estimator may write into the input of the next target")
    n_rows = sum(count_rows(X) or 0 for X in data.evaluate)
    require_memory(2 * n_rows * n_targets * len(children), "the responses")


class TransformedTargetAdapter(TargetsAdapter):
    """One child, which is fitted on the transformed `y`."""

    def __init__(self) -> None:
        super().__init__("regressor", "regressor_", passes_keywords=True)

    def overwrites_input(self, estimator: TransformedTargetRegressor) -> bool:
        functions = estimator.func, estimator.inverse_func
        return estimator.transformer is not None or not all(
            isinstance(function, np.ufunc | None) for function in functions
        )


class OneVsRestAdapter(TargetsAdapter):
    """One child for each class or label."""

    def __init__(self) -> None:
        super().__init__("estimator", "estimators_")

    def child_methods(
        self, child: BaseEstimator, choices: MethodChoices
    ) -> MethodChoices:
        if tags_of(child).estimator_type == "regressor":
            return choices
        return tuple(
            ("decision_function", "predict_proba")
            if options == ("predict",)
            else options
            for options in choices
        )


class _TargetRecorder(StandIn):
    """A predictor whose clones each keep the target that they are fitted on."""

    # MultiOutputClassifier reads this from its children.
    classes_ = None

    def __sklearn_clone__(self) -> "_TargetRecorder":
        return _TargetRecorder(self.estimator)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Raise. Wrappers only check that their child has this method."""
        raise NotImplementedError


class _StoredPredictor(StandIn):
    """Has one method for each of a candidate's responses on one set, and no other.

    Each response is moved by `shift` times its error bound.
    """

    def __init__(
        self, estimator: BaseEstimator, stored: Predictions, set_idx: int, shift: float
    ) -> None:
        super().__init__(estimator)
        self.classes_ = stored.classes
        bounds = stored.error_bounds[set_idx] if stored.error_bounds else {}
        for method, (response,) in stored.values[set_idx].items():
            if shift and method in bounds:
                response = response + shift * bounds[method][0]
            setattr(self, method, lambda X, own=response: copy.copy(own))
