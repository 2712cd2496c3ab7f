"""Candidates as trees of steps, in which equal steps are one node."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sklearn.base import BaseEstimator

from .._composites.base import CompositeAdapter, StepCheck, StepNode
from .._composites.inputs import is_pairwise, may_overwrite_input
from .._composites.registry import adapter_for, scored_step
from .._scoring.scorers import Scorers
from .._shared_fits.base import SharedFit
from .._shared_fits.registry import shared_fits_for
from .._utils.estimators import (
    SCALARS,
    clone_with_params,
    is_estimator,
    listed_values,
    parameter_spaces,
)
from .._utils.fixes.callbacks import has_callbacks
from .._utils.fixes.estimators import has_valid_parameters
from .._utils.metadata_routing import ParamMapping
from .._utils.typing import Params
from .context import FitContext, route_for


@dataclass(eq=False)
class Candidate:
    """One setting of the parameters.

    Attributes
    ----------
    model : estimator
        The unfitted estimator with these parameters.

    node : StepNode
        The root of its tree. Candidates that are known to be equal have the same one.

    scorers : Scorers
        The inner scorers, with the model's ``score`` made explicit where possible.

    fit_route : dict
        The metadata for its ``fit``.

    is_pairwise : bool
        Whether it takes a precomputed kernel or distances.
    """

    model: BaseEstimator
    node: StepNode
    scorers: Scorers
    fit_route: ParamMapping
    is_pairwise: bool

    @property
    def shared_nodes(self) -> list[StepNode]:
        """The steps that may be served by a shared fit."""
        return [n for n in self.node.walk() if n.group_keys and n.adapter is None]

    @cached_property
    def lacks_seed(self) -> bool:
        """Whether one of its steps gets the seed of each training set."""
        return any(map(lacks_seed, self.shared_nodes))

    @cached_property
    def sharing_keys(self) -> tuple[Hashable, ...]:
        """Keys of which two candidates have the more in common, the more they share."""
        keys: list[Hashable] = [self.is_pairwise]
        leaves = [node for node in self.node.walk() if not node.children]
        for node in leaves:
            keys.append(node.group_keys[:1] or node)
            if node.group_keys and (
                node is not leaves[-1] or shared_fits_for(node.estimator)[0].fits_each
            ):
                keys.append(node)
        return tuple(keys)


def lacks_seed(node: StepNode) -> bool:
    """Tell whether a step has no ``random_state``, and its shared fits need one."""
    shared_fits = shared_fits_for(node.estimator) if node.group_keys else ()
    return any(fit.needs_seed for fit in shared_fits) and (
        node.estimator.random_state is None
    )


def set_seeds(model: BaseEstimator, node: StepNode, seed: int | None) -> None:
    """Give `seed` to the steps that lack one, in a `model` with the tree `node`."""
    if node.adapter is not None:
        for child, child_node in zip(node.adapter.children(model), node.children):
            set_seeds(child.estimator, child_node, seed)
    elif lacks_seed(node):
        model.random_state = seed


def explicit_scorers(scorers: Scorers, model: BaseEstimator) -> Scorers:
    """Replace the model's own ``score`` by the built-in metric behind it, if any."""
    explicit = tuple(
        scorer.as_explicit_scorer(*scored_step(model, scorer.route))
        if scorer.is_default
        else scorer
        for scorer in scorers.scorers
    )
    return replace(scorers, scorers=explicit)


def params_key(params: Params) -> tuple[tuple[str, tuple], ...]:
    """Return a key that is equal for equal candidates of one search."""
    return tuple((name, _value_key(params[name])) for name in sorted(params))


def _value_key(value: Any) -> tuple:
    """Return a key that is equal for equal plain values, and else for one object."""
    if isinstance(value, SCALARS):
        # 1 and 1.0 can mean different things, and NaN is not equal to itself.
        return type(value), repr(value) if value != value or value == 0 else value
    if type(value) in (tuple, list):
        return type(value), tuple(map(_value_key, value))
    if type(value) is dict:
        return dict, tuple((_value_key(k), _value_key(v)) for k, v in value.items())
    return (id(value),)


class CandidateBuilder:
    """Builds each distinct candidate, and each distinct step, once per fit."""

    def __init__(self, context: FitContext, scorers: Scorers) -> None:
        self.context, self.scorers = context, scorers
        # The parameters are kept, since keys hold the ids of their values.
        self._candidates: dict[Hashable, tuple[Candidate, Params]] = {}
        self._nodes: dict[Hashable, StepNode] = {}
        self._numbers: dict[Hashable, int] = {}
        self._scorers: dict[Hashable, Scorers] = {}

    def candidate(self, params: Params) -> Candidate:
        """Return the candidate with these parameters."""
        key = params_key(params)
        if key not in self._candidates:
            self._candidates[key] = self._build(params), params
        return self._candidates[key][0]

    def _build(self, params: Params) -> Candidate:
        model = clone_with_params(self.context.search.estimator, params)
        route = route_for(model, self.context.fit_route, self.context.data)
        scorers = explicit_scorers(self.scorers, model)
        scorers = self._scorers.setdefault(
            tuple((id(s.scorer), *s.route.items()) for s in scorers.scorers), scorers
        )
        # A scorer that gets the fitted model could tell equivalent parameters apart.
        node = self._node("", model, params, (), None, route, bool(scorers.methods))
        return Candidate(model, node, scorers, route, is_pairwise(model))

    def _number(self, key: Hashable) -> int:
        """Return a small number that stands for a key, and is quicker to compare."""
        return self._numbers.setdefault(key, len(self._numbers))

    def _node(
        self,
        name: str,
        estimator: BaseEstimator,
        params: Params,
        origin: tuple,
        check: StepCheck | None,
        route: ParamMapping,
        merge_equivalent: bool,
    ) -> StepNode:
        """Return the node for one estimator of a candidate.

        Parameters
        ----------
        name : str
            The estimator's full name in the candidate's parameters.

        estimator : estimator
            The estimator, which has been configured with `params`.

        params : dict
            The searched parameters inside it, by their names there.

        origin : tuple
            Keys of the searched values that chose this estimator, or configured the
            composites around it. Estimators of different origins are never merged.

        check : callable or None
            The check for leaks that such a composite wants run on it.

        route : dict
            The metadata for its ``fit``. It is known only for the whole candidate.

        merge_equivalent : bool
            Whether parameters without an effect on the responses may be changed.
        """
        settings = {n: _value_key(params[n]) for n in sorted(params)}
        key = name, origin, merge_equivalent, *settings.items()
        if key in self._nodes:
            return self._nodes[key]
        replaced = [item for item in settings.items() if is_estimator(params[item[0]])]
        structure = self._number((name, origin, *replaced))
        node = StepNode(
            name, estimator, may_overwrite_input(estimator), structure, check=check
        )
        adapter = adapter_for(estimator)
        own_check = adapter.check_unfitted(estimator, route) if adapter else None
        if not self.context.options.share_work:
            pass
        elif adapter and not (check and own_check) and adapter.can_share(estimator):
            node.check = None if own_check else check
            self._add_children(
                node, adapter, params, origin, own_check or check, merge_equivalent
            )
        elif shared_fits := _usable_shared_fits(estimator):
            if merge_equivalent:
                node.estimator = _with_equivalent_params(estimator, shared_fits)
            settings |= _plain_settings(node.estimator)
            node.group_keys = tuple(
                self._number(
                    (name, origin, *sorted(settings.items() - _along(fit, settings)))
                )
                for fit in shared_fits
            )
            equal = name, origin, *sorted(settings.items())
            node = self._nodes.setdefault(equal, node)
        self._nodes[key] = node
        return node

    def _add_children(
        self,
        node: StepNode,
        adapter: CompositeAdapter,
        params: Params,
        origin: tuple,
        check: StepCheck | None,
        merge_equivalent: bool,
    ) -> None:
        """Give a composite's node its children, each with the parameters inside it."""
        by_part: dict[str, Params] = {}
        for name in sorted(params):
            part, _, rest = adapter.full_name(node.estimator, name).partition("__")
            by_part.setdefault(part, {})[rest] = params[name]
        children = adapter.children(node.estimator)
        child_names = {child.name for child in children}
        own_names = node.estimator.get_params(deep=False).keys() - child_names
        own = [(n, _value_key(by_part[n])) for n in by_part if n in own_names]
        origin = (*origin, *own)
        nodes = []
        for child_name, child in children:
            inside = dict(by_part.get(child_name, {}))
            replaced = (child_name, _value_key(inside.pop(""))) if "" in inside else ()
            full_name = f"{node.name}__{child_name}" if node.name else child_name
            nodes.append(
                self._node(
                    full_name,
                    child,
                    inside,
                    (*origin, *replaced),
                    adapter.check_for_child(check, child_name),
                    {},
                    merge_equivalent,
                )
            )
        node.adapter, node.children = adapter, tuple(nodes)
        node.group_keys = (self._number((node.name, origin)),)
        node.structure = self._number((node.group_keys, *(n.structure for n in nodes)))


def _usable_shared_fits(estimator: BaseEstimator) -> tuple[SharedFit, ...]:
    """Return an estimator's shared fits, unless its own ``fit`` has to be called."""
    shared_fits = shared_fits_for(estimator)
    if shared_fits and has_valid_parameters(estimator) and not has_callbacks(estimator):
        return shared_fits
    return ()


def _with_equivalent_params(
    estimator: BaseEstimator, shared_fits: tuple[SharedFit, ...]
) -> BaseEstimator:
    for shared_fit in shared_fits:
        if params := shared_fit.equivalent_params(estimator):
            estimator = clone_with_params(estimator, params)
    return estimator


def _plain_settings(estimator: BaseEstimator) -> dict[str, tuple]:
    """Return keys for those parameters whose values can be compared by content."""
    params = estimator.get_params(deep=False).items()
    return {n: _value_key(value) for n, value in params if isinstance(value, SCALARS)}


def _along(shared_fit: SharedFit, settings: Mapping[str, Hashable]) -> set[tuple]:
    return {item for item in settings.items() if item[0] in shared_fit.parameters}


def candidates_by_family(
    context: FitContext, params: list[Params]
) -> dict[str, list[int]]:
    """Return the indices of each family's candidates by label, if there are any."""
    name = context.options.families
    if name is None:
        return {}
    spaces = parameter_spaces(context.search)
    searched = sorted({parameter for space in spaces for parameter in space})
    if name not in searched:
        raise ValueError(
            f"families must name a searched parameter, one of {searched}, but is "
            f"{name!r}."
        )
    default = context.search.estimator.get_params().get(name)
    axes = [listed_values(space.get(name, [default])) for space in spaces]
    if not all(map(len, axes)):
        raise ValueError(
            f"families names {name!r}, whose values are drawn from a distribution. "
            "List its values instead."
        )
    values = {_family_key(value): value for axis in axes for value in axis}
    names = [type(v).__name__ if is_estimator(v) else str(v) for v in values.values()]
    keys = [_family_key(setting.get(name, default)) for setting in params]
    families = {}
    for position, (key, label) in enumerate(zip(values, names)):
        if names.count(label) > 1:
            label += f"-{names[: position + 1].count(label)}"
        families[label] = [idx for idx, own in enumerate(keys) if own == key]
        if not families[label]:
            raise ValueError(
                f"The family {label!r} is in none of the {len(params)} candidates that "
                "the search drew. Raise n_iter, or use a grid search."
            )
    return families


def _family_key(value: Any) -> tuple:
    """Return a key that is equal for equal values, or equally configured models."""
    if is_estimator(value) and hasattr(value, "get_params"):
        return type(value), _family_key(value.get_params(deep=False))
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else value
        return type(value), *map(_family_key, items)
    return type(value), repr(value)
