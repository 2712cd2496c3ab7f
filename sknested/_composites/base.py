"""The protocol for looking inside an estimator that holds other estimators."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

from sklearn.base import BaseEstimator

from .._scoring.predictions import Predictions
from .._shared_fits.base import CannotShare, FittedCandidate, FoldData
from .._utils.indexing import ColumnKey, group_by
from .._utils.metadata_routing import ParamMapping
from .._utils.typing import MatrixLike

# The name of the metadata that ranks the rows by time, if the splits are time-ordered.
TIME_ORDER = "time order"

# Gets a step's name, the fitted step, its training input, and its output or None.
StepCheck: TypeAlias = Callable[
    [str, BaseEstimator, MatrixLike, MatrixLike | None], None
]


class Child(NamedTuple):
    """An estimator inside a composite, and its name in the composite's parameters."""

    name: str
    estimator: BaseEstimator


class FittedChild(NamedTuple):
    """A fitted estimator through which a composite passes `X`.

    `columns` are those of the composite's input that it gets, or None for all.
    `outputs` are those of the composite's output that it makes, if these are stored.
    """

    name: str
    estimator: BaseEstimator
    columns: ColumnKey | None = None
    outputs: slice | None = None


@dataclass(eq=False)
class StepNode:
    """One estimator in the tree of a candidate. Equal steps are one node.

    Attributes
    ----------
    name : str
        The estimator's full name in the candidate's parameters; empty for the root.

    estimator : estimator
        The configured estimator, which is never fitted itself.

    may_overwrite : bool
        Whether it could write into its input.

    structure : int
        Equal for nodes whose estimators, at any depth, differ only in parameters that
        are no estimators. Such nodes request the same metadata.

    group_keys : tuple of int
        Nodes with an equal key can be fitted together. A composite has one key. Every
        other node has one for each of its shared fits.

    adapter : CompositeAdapter or None
        Set if the children are fitted one by one.

    children : tuple of StepNode
        The nodes of `adapter.children`.

    check : callable or None
        To be called once, when the estimator has been fitted as a whole. It knows the
        step's name, so the name to pass is empty.
    """

    name: str
    estimator: BaseEstimator
    may_overwrite: bool
    structure: int
    group_keys: tuple[int, ...] = ()
    adapter: "CompositeAdapter | None" = None
    children: tuple["StepNode", ...] = ()
    check: StepCheck | None = field(default=None, repr=False)

    def walk(self) -> Iterator["StepNode"]:
        """Yield this node and all nodes below it, in the order of fitting."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class FailedCandidates:
    """Candidates that raised an error, in ``fit`` or else on the evaluation inputs."""

    candidates: Sequence[int]
    error: Exception
    in_fit: bool

    def renumbered(self, indices: Sequence[Sequence[int]]) -> "FailedCandidates":
        """Return the same failure with candidate `i` replaced by `indices[i]`."""
        return replace(
            self, candidates=[j for i in self.candidates for j in indices[i]]
        )


Outcome: TypeAlias = FittedCandidate | Predictions | FailedCandidates
# Yields exactly one outcome for each node, under the node's position. Unless it
# failed, that is `Predictions` if `data.methods` is set, and otherwise a
# `FittedCandidate`, which has its outputs if `data.transforms` is set.
FitChildren: TypeAlias = Callable[[Sequence[StepNode], FoldData], Iterator[Outcome]]


def fit_in_groups(
    nodes: Sequence[StepNode],
    key: Callable[[StepNode], Hashable],
    fit: Callable[[list[StepNode]], Iterator[Outcome]],
) -> Iterator[Outcome]:
    """Fit the nodes with equal keys together, and number the outcomes as in `nodes`."""
    for group in group_by(range(len(nodes)), lambda idx: key(nodes[idx])):
        numbers = [[idx] for idx in group]
        for outcome in fit([nodes[idx] for idx in group]):
            yield outcome.renumbered(numbers)


class CompositeAdapter:
    """All that is known about the inside of one kind of composite estimator.

    A subclass is listed in ``registry.py``. With `children` and `fitted_children`, the
    leak checks and feature tracing see through the composite and its subclasses. With
    `can_share` and `fit`, candidates share work inside it.

    Attributes
    ----------
    layout : {"wrapper", "sequence", "branches"}
        How `X` flows. In a wrapper every child gets `X`, and the result is made from
        theirs. In a sequence each child gets the output of the one before. Branches
        get columns of `X`, and their outputs are put side by side.

    keeps_fitted_children : bool
        Whether the children stay fitted through ``clone``.
    """

    layout: Literal["wrapper", "sequence", "branches"] = "wrapper"
    keeps_fitted_children = False

    def children(self, estimator: BaseEstimator) -> list[Child]:
        """Return the estimators that are fitted on `X` or on something made from it."""
        raise NotImplementedError

    def fitted_children(self, model: BaseEstimator) -> list[FittedChild]:
        """Return the estimators that a fitted composite transforms or predicts with."""
        raise NotImplementedError

    def overwrites_input(self, estimator: BaseEstimator) -> bool:
        """Tell whether the composite's own code could alter `X` or `y`."""
        return True

    def keyword_for_child(
        self, estimator: BaseEstimator, child_name: str, keyword: str
    ) -> str | None:
        """Return the keyword that ``fit`` passes to a child as `keyword`, if any.

        This is asked only while metadata routing is off.
        """
        return None

    # Leak checks

    def part_name(self, name: str, child_name: str) -> str:
        """Return the name by which a child is reported and trusted.

        `name` is the composite's. The children of a wrapper go by the wrapper's name.
        """
        return name if self.layout == "wrapper" else _joined(name, child_name)

    def check_unfitted(
        self, estimator: BaseEstimator, route: ParamMapping
    ) -> StepCheck | None:
        """Raise for faults that no fit is needed to find, given the metadata's names.

        Return a check for the fitted children, if the composite would run one.
        """
        return None

    def check_for_child(
        self, check: StepCheck | None, child_name: str
    ) -> StepCheck | None:
        """Return the composite's check, for names that are relative to one child."""
        return check and partial(_check_within, check, self.part_name("", child_name))

    # Sharing work among candidates

    def can_share(self, estimator: BaseEstimator) -> bool:
        """Tell whether `fit` would do all that this composite's own ``fit`` does."""
        return False

    def fit(
        self, nodes: Sequence[StepNode], data: FoldData, fit_children: FitChildren
    ) -> Iterator[Outcome]:
        """Fit distinct composites that differ only in their children.

        Yield outcomes as `fit_children` does. Nodes that get none are fitted whole,
        as are all that remain after `CannotShare`.
        """
        raise CannotShare("its parts cannot be fitted one by one")

    def full_name(self, estimator: BaseEstimator, parameter: str) -> str:
        """Return a parameter's name, starting with that of the child it belongs to."""
        return parameter

    # Splitting rows

    def split_metadata(self, estimator: BaseEstimator) -> ParamMapping:
        """Return what ``fit`` needs to split rows as the search does.

        The keys are keywords of ``fit``, and the values ``"groups"`` or `TIME_ORDER`.
        Each is passed if the search has it. What the children need is added by
        ``registry.split_metadata``.
        """
        return {}


def _joined(outer: str, inner: str) -> str:
    return f"{outer}__{inner}" if outer and inner else outer or inner


def _check_within(
    check: StepCheck,
    outer: str,
    name: str,
    step: BaseEstimator,
    X: MatrixLike,
    output: MatrixLike | None,
) -> None:
    check(_joined(outer, name), step, X, output)
