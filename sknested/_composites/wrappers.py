"""The adapters for wrappers that pass `X` to their children unchanged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.validation import has_fit_parameter

from .._scoring.predictions import (
    MethodChoices,
    Predictions,
    Responses,
    predict_once,
    response_methods_for,
)
from .._scoring.score import EPS
from .._shared_fits.base import CannotShare, FittedCandidate, FoldData
from .._utils.estimators import is_estimator, tags_of
from .._utils.indexing import copy_data, group_by
from .._utils.metadata_routing import routing_is_on
from .._utils.typing import Params
from .base import Child, CompositeAdapter, FitChildren, FittedChild, Outcome, StepNode
from .sharing import (
    ChildFits,
    StandIn,
    StoredPredictor,
    TargetRecorder,
    find_stand_ins,
    fit_all_children,
    nodes_with_shared_work,
    replace_stand_ins,
    routed_params,
    running_around_stand_ins,
    runs_silently,
    with_attributes,
)

# For one evaluation set: arrays by method name, for each fitted child.
ChildArrays: TypeAlias = Sequence[Mapping[str, np.ndarray]]
# For each fitted child, the direction in which to move its responses.
Directions: TypeAlias = Sequence[float | np.ndarray]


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
    """A wrapper that fits clones of its child on targets derived from `y`.

    The children are fitted target by target, and the real wrapper combines them.
    """

    def child_methods(
        self, child: BaseEstimator, choices: MethodChoices
    ) -> MethodChoices:
        """Return the methods that the wrapper calls on a child, given its own."""
        return choices

    def extreme_directions(
        self, wrapper: BaseEstimator, method: str, responses: ChildArrays
    ) -> list[Directions]:
        """Return the moves of the children's responses that change `method` most.

        An empty list means that they are not known. The default is right where each
        response of the wrapper is a monotone function of one response of a child.
        """
        return [[1.0] * len(responses), [-1.0] * len(responses)]

    def child_params(
        self, wrapper: BaseEstimator, params: Params
    ) -> dict[str, Params] | None:
        """Return the child's keywords by method, or None if they are refused."""
        if params and routing_is_on():
            return routed_params(wrapper, "fit", params)[self.parameter]
        return None if params and not self.passes_keywords else {"fit": params}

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
        indices = [] if data.transforms else nodes_with_shared_work(nodes)
        reason = None
        for group in group_by(indices, lambda idx: nodes[idx].structure):
            wrapper, child = nodes[group[0]].estimator, nodes[group[0]].children[0]
            params = self.child_params(wrapper, data.fit_params)
            if params is None:
                continue
            template = self._fit_around_recorders(wrapper, data)
            recorders = find_stand_ins(template)
            methods = self.child_methods(child.estimator, data.methods)
            given = replace(data, params=params, methods=methods)
            children = {idx: nodes[idx].children[0] for idx in group}
            fits = [ChildFits(children, replace(given, y=r.y)) for r in recorders]
            for idx, results in fit_all_children(
                fits, fit_children, share_input=len(fits) > 1
            ):
                ordered: list = [results[fit_idx] for fit_idx in range(len(fits))]
                own = with_attributes(template, vars(nodes[idx].estimator))
                if not data.methods:
                    models = [result.model for result in ordered]
                    yield FittedCandidate([idx], _with_models(own, models))
                    continue
                try:
                    yield self._combine(own, ordered, data).renumbered([[idx]])
                except CannotShare as error:
                    # This concerns one candidate, so the others are still served.
                    reason = error
        if reason is not None:
            raise reason

    def _fit_around_recorders(
        self, wrapper: BaseEstimator, data: FoldData
    ) -> BaseEstimator:
        """Return the wrapper fitted, with a `TargetRecorder` for each fitted child."""
        recorder = TargetRecorder(getattr(wrapper, self.parameter))
        template = with_attributes(wrapper, {self.parameter: recorder})
        with running_around_stand_ins():
            template.fit(data.X, copy_data(data.y))
        return with_attributes(template, vars(wrapper))

    def _combine(
        self, template: BaseEstimator, children: Sequence[Predictions], data: FoldData
    ) -> Predictions:
        """Return one wrapper's predictions, given those of its fitted children."""
        estimator = getattr(template, self.parameter)

        def respond(responses: ChildArrays, set_idx: int) -> Predictions:
            stand_ins = [StoredPredictor(estimator, own) for own in responses]
            for stand_in, child in zip(stand_ins, children):
                stand_in.classes_ = child.classes
            model = _with_models(template, stand_ins)
            with running_around_stand_ins():
                methods = response_methods_for(model, data.methods)
                X = data.evaluate[set_idx]
                return predict_once(model, methods, [X], copy=False)

        values, classes = [], None
        bounds: list[dict[str, np.ndarray]] = []
        for set_idx in range(len(data.evaluate)):
            responses = [_first_of(child.values[set_idx]) for child in children]
            errors = [
                _first_of(child.error_bounds[set_idx]) if child.error_bounds else {}
                for child in children
            ]
            result = respond(responses, set_idx)
            classes, own = result.classes, result.values[0]
            values.append(own)
            bounds.append({})
            for method in own if any(errors) else ():
                extremes = [
                    respond(_moved(responses, errors, signs), set_idx).values[0][method]
                    for signs in self.extreme_directions(template, method, responses)
                ]
                is_label = method == "predict" and is_classifier(template)
                bounds[-1] |= _error_bound(method, own[method], extremes, is_label)
        return Predictions([0], classes, values, bounds if any(bounds) else None)


def _first_of(stacks: Mapping[str, Responses]) -> dict[str, np.ndarray]:
    return {method: stack[0] for method, stack in stacks.items()}


def _moved(
    responses: ChildArrays, errors: ChildArrays, directions: Directions
) -> ChildArrays:
    """Return the children's responses, each moved by twice its error bound."""
    # Twice, since the sum is itself rounded.
    return [
        {**own, **{m: own[m] + 2 * sign * bound for m, bound in bounds.items()}}
        for own, bounds, sign in zip(responses, errors, directions)
    ]


def _error_bound(
    method: str, response: Responses, extremes: list[Responses], is_label: bool
) -> dict[str, np.ndarray]:
    """Return the bound on a response that lies between `extremes`; none for labels."""
    if extremes and all(isinstance(r, np.ndarray) for r in (response, *extremes)):
        if not is_label:
            bound = np.abs(np.subtract(extremes, response)).max(axis=0)
            if np.isfinite(bound).all():
                return {method: bound + 4 * EPS * np.abs(response)}
        elif all(np.array_equal(response, other) for other in extremes):
            return {}
    raise CannotShare("rounding in a shared fit could change the wrapper's response")


def _with_models(
    template: BaseEstimator, models: Sequence[BaseEstimator | StandIn]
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


class TransformedTargetAdapter(TargetsAdapter):
    """One child, which is fitted on the transformed `y`."""

    def __init__(self) -> None:
        super().__init__("regressor", "regressor_", passes_keywords=True)

    def overwrites_input(self, estimator: TransformedTargetRegressor) -> bool:
        functions = estimator.func, estimator.inverse_func
        return estimator.transformer is not None or not all(
            isinstance(function, np.ufunc | None) for function in functions
        )

    def extreme_directions(
        self, wrapper: TransformedTargetRegressor, method: str, responses: ChildArrays
    ) -> list[Directions]:
        # An invertible function of one number is monotone; one of several need not be.
        is_elementwise = (
            np.shape(responses[0][method])[1:] in ((), (1,))
            or isinstance(wrapper.transformer_, OneToOneFeatureMixin)
            or not self.overwrites_input(wrapper)
        )
        directions = super().extreme_directions(wrapper, method, responses)
        return directions if is_elementwise else []


class MultiOutputAdapter(TargetsAdapter):
    """One child for each column of `y`."""

    def __init__(self) -> None:
        super().__init__("estimator", "estimators_", passes_keywords=True)

    def child_params(
        self, wrapper: BaseEstimator, params: Params
    ) -> dict[str, Params] | None:
        params = {
            k: v for k, v in params.items() if k != "sample_weight" or v is not None
        }
        if "sample_weight" in params and not (
            routing_is_on() or has_fit_parameter(wrapper.estimator, "sample_weight")
        ):
            return None
        return super().child_params(wrapper, params)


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

    def extreme_directions(
        self, wrapper: OneVsRestClassifier, method: str, responses: ChildArrays
    ) -> list[Directions]:
        directions = super().extreme_directions(wrapper, method, responses)
        # The metrics' error bounds assume one class for each row.
        if method == "decision_function" and not wrapper.multilabel_:
            return directions
        # Probabilities are divided by their sum, so they depend on all children.
        source = "predict" if "predict" in responses[0] else "decision_function"
        if method != "predict" or source not in responses[0]:
            return []
        # Labels are safe if they also survive a move of the best class downwards and
        # of all others upwards.
        scores = [own[source] for own in responses]
        highest = np.max(scores, axis=0)
        return [*directions, [np.where(own == highest, -1.0, 1.0) for own in scores]]
