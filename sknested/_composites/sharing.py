"""Fitting the children of composites that need several of them at once.

The composite's own code runs around stand-ins for its children. It is first fitted
around recorders, which shows the data that each child would get. Once the real children
are fitted, it is run around their stored results.
"""

import copy
import pickle
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from joblib import parallel_backend
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import process_routing

from .._scoring.predictions import Predictions
from .._shared_fits.base import (
    CannotShare,
    FittedCandidate,
    FoldData,
    estimator_errors,
)
from .._shared_fits.registry import shared_fits_for
from .._utils.estimators import shallow_copy_with, tags_of
from .._utils.fixes.callbacks import has_callbacks
from .._utils.fixes.estimators import has_valid_parameters
from .._utils.indexing import count_rows, is_frame, is_same_data
from .._utils.typing import MatrixLike, Params, VectorLike
from .base import FailedCandidates, FitChildren, StepNode

_OriginalAndCopy: TypeAlias = tuple[MatrixLike | None, MatrixLike | None]


class ChildFits(NamedTuple):
    """Children that are fitted on the same data, by the index of their composite."""

    children: Mapping[int, StepNode]
    data: FoldData


def runs_silently(estimator: BaseEstimator) -> bool:
    """Tell whether a composite has valid parameters, and reports no progress."""
    is_watched = getattr(estimator, "verbose", False) or has_callbacks(estimator)
    return not is_watched and has_valid_parameters(estimator)


def nodes_with_shared_work(nodes: Sequence[StepNode]) -> list[int]:
    """Return the indices of the composites that gain from being opened."""
    keys = [_sharing_keys(node) for node in nodes]
    n_users = Counter(key for own in keys for key in own)
    return [
        idx
        for idx, node in enumerate(nodes)
        if any(n_users[key] > 1 for key in keys[idx]) or _gains_on_its_own(node)
    ]


def _sharing_keys(node: StepNode) -> set[Hashable]:
    """Return keys of which two nodes have one in common if they can share work."""
    if node.adapter is None:
        return set(node.group_keys) or {node}
    # The later steps of a sequence get equal data only if the first ones are shared.
    n_first = 1 if node.adapter.layout == "sequence" else None
    return {key for child in node.children[:n_first] for key in _sharing_keys(child)}


def _gains_on_its_own(node: StepNode) -> bool:
    """Tell whether some step has a shared fit that pays for a single candidate."""
    return any(
        shared_fit.min_candidates == 1
        for step in node.walk()
        if step.group_keys
        for shared_fit in shared_fits_for(step.estimator)
    )


def routed_params(
    composite: BaseEstimator, method: str, params: Params
) -> dict[str, dict[str, Params]]:
    """Divide a method's metadata by child, and by the child's method."""
    with estimator_errors():
        routed = process_routing(composite, method, **params)
    return {
        name: {callee: dict(keywords) for callee, keywords in methods.items()}
        for name, methods in routed.items()
    }


def params_key(params: Mapping[str, Params]) -> Hashable:
    """Return a key that is equal for the same objects under the same keywords."""
    return frozenset(
        (method, keyword, id(value))
        for method, keywords in params.items()
        for keyword, value in keywords.items()
    )


def fit_all_children(
    fits: Sequence[ChildFits], fit_children: FitChildren, *, share_input: bool
) -> Iterator[tuple[int, dict[int, FittedCandidate | Predictions]]]:
    """Yield each composite's index, with its children's results by index in `fits`.

    Results are held only until their composites are complete. A composite is left out
    if a child fails, or if its results would exceed ``working_memory``. `share_input`
    says that the composite gives all its children the same `X`, as it does `y`.
    """
    n_missing = Counter(idx for children, _ in fits for idx in children)
    results: dict[int, dict] = {idx: {} for idx in n_missing}
    budget = get_config()["working_memory"] * 2**20 / max(len(fits) - 1, 1)
    is_over_budget = False
    # The children that vary most come last, since their results need not be held.
    order = sorted(range(len(fits)), key=lambda i: len(set(fits[i].children.values())))
    for fit_idx in order:
        children, data = fits[fit_idx]
        indices = [idx for idx in children if idx in results]
        if not indices:
            continue
        watched = _WatchedData.of(data, watches_X=share_input)
        nodes, n_bytes = [children[idx] for idx in indices], None
        for outcome in fit_children(nodes, watched):
            watched.require_unchanged()
            if isinstance(outcome, FailedCandidates):
                continue
            served = [indices[position] for position in outcome.candidates]
            if any(n_missing[idx] > 1 for idx in served):
                # One result for each child is what an independent fit holds too.
                n_bytes = 0 if n_bytes is None else n_bytes + _size_of(outcome)
                if n_bytes > budget:
                    is_over_budget = True
                    break
            for position, idx in enumerate(served):
                results[idx][fit_idx] = (
                    outcome.take([position])
                    if isinstance(outcome, Predictions)
                    else outcome
                )
                n_missing[idx] -= 1
                if not n_missing[idx]:
                    yield idx, results.pop(idx)
        for idx in indices:
            if idx in results and fit_idx not in results[idx]:
                del results[idx]
    if is_over_budget:
        raise CannotShare("the results of its parts would not fit in working_memory")


def _size_of(outcome: FittedCandidate | Predictions) -> int:
    """Return about how many bytes a result takes."""
    counter = _ByteCounter()
    parts = (
        [outcome.output, outcome.evaluate, outcome.model]
        if isinstance(outcome, FittedCandidate)
        else outcome.values
    )
    for part in parts:
        # A model that cannot be pickled counts up to where pickling stops.
        with suppress(pickle.PicklingError, AttributeError, TypeError, ValueError):
            pickle.dump(part, counter, protocol=5)
    return counter.n_bytes


class _ByteCounter:
    """A file that only counts. Protocol 5 passes it arrays without copying them."""

    n_bytes = 0

    def write(self, data: bytes) -> None:
        self.n_bytes += memoryview(data).nbytes


@dataclass(frozen=True)
class _WatchedData(FoldData):
    """Data that remembers the copies of `X` and `y` that steps may overwrite.

    In an independent fit such a change would reach the other children as well.
    """

    watches_X: bool = False
    copies: list[_OriginalAndCopy] = field(default_factory=list)

    @classmethod
    def of(cls, data: FoldData, *, watches_X: bool) -> "_WatchedData":
        # If an enclosing composite watches this data, either can act on a change.
        if isinstance(data, cls):
            return replace(data, watches_X=watches_X or data.watches_X)
        names = data.__dataclass_fields__.values()
        values = {f.name: getattr(data, f.name) for f in names if f.init}
        return cls(**values, watches_X=watches_X)

    def writable(self, may_overwrite: bool) -> FoldData:
        copied = super().writable(may_overwrite)
        if may_overwrite:
            self.copies[:] = self._changed()[:1]
            self.copies.append((self.y, copied.y))
            if self.watches_X:
                self.copies.append((self.X, copied.X))
        return copied

    def _changed(self) -> list[_OriginalAndCopy]:
        return [pair for pair in self.copies if not is_same_data(*pair)]

    def require_unchanged(self) -> None:
        """Raise `CannotShare` if a step has written into its copy."""
        self.copies[:] = self._changed()
        if self.copies:
            raise CannotShare("a part writes into an input that other parts read")


class StandIn:
    """Takes the place of `estimator`, and has its tags."""

    # MultiOutputClassifier reads this from its children.
    classes_: np.ndarray | None = None
    y: VectorLike | None = None

    def __init__(self, estimator: BaseEstimator) -> None:
        self.estimator = estimator

    def __sklearn_clone__(self) -> "StandIn":
        return self

    def __sklearn_tags__(self) -> Tags:
        return tags_of(self.estimator)

    def fit(self, X: MatrixLike, y: VectorLike | None = None) -> "StandIn":
        """Keep `y`."""
        self.y = y
        return self


class InputRecorder(StandIn):
    """A transformer that keeps each input, the training input first."""

    def __init__(self, estimator: BaseEstimator) -> None:
        super().__init__(estimator)
        self.inputs: list[MatrixLike] = []

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Keep `X`, and return no columns."""
        self.inputs.append(X)
        return np.empty((count_rows(X) or 0, 0))


class TargetRecorder(StandIn):
    """A predictor whose clones each keep the target that they are fitted on."""

    def __sklearn_clone__(self) -> "TargetRecorder":
        return TargetRecorder(self.estimator)

    def predict(self, X: MatrixLike) -> np.ndarray:
        """Raise. Wrappers only check that their child has this method."""
        raise NotImplementedError


class StoredTransformer(StandIn):
    """Returns the `outputs` of a fitted transformer, one for each call."""

    def __init__(self, estimator: BaseEstimator, outputs: Sequence[MatrixLike]) -> None:
        super().__init__(estimator)
        self._outputs = iter(outputs)
        if hasattr(estimator, "get_feature_names_out"):
            self.get_feature_names_out = estimator.get_feature_names_out

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, X: MatrixLike) -> MatrixLike:
        """Return the next output."""
        output = next(self._outputs)
        # A ColumnTransformer may rename the columns in place.
        return copy.copy(output) if is_frame(output) else output


class StoredPredictor(StandIn):
    """Has one method for each of a fitted predictor's `responses`, and no other."""

    def __init__(
        self, estimator: BaseEstimator, responses: Mapping[str, np.ndarray]
    ) -> None:
        super().__init__(estimator)
        for method, response in responses.items():
            setattr(self, method, lambda X, stored=response: copy.copy(stored))


def with_attributes(model: BaseEstimator, attributes: Params) -> BaseEstimator:
    """Return a shallow copy with these attributes; one may be named "estimator"."""
    copied = shallow_copy_with(model)
    vars(copied).update(attributes)
    return copied


def find_stand_ins(model: BaseEstimator) -> list[StandIn]:
    """Return the stand-ins in a composite, in the order in which they are replaced."""
    found: list[StandIn] = []
    replace_stand_ins(model, found.append)
    return found


def replace_stand_ins(
    model: BaseEstimator, replacement: Callable[[StandIn], BaseEstimator]
) -> BaseEstimator:
    """Return a shallow copy of a composite with something else for each stand-in."""

    def replaced(value: object) -> object:
        if type(value) is list or type(value) is tuple:
            return type(value)(map(replaced, value))
        return replacement(value) if isinstance(value, StandIn) else value

    return with_attributes(model, {n: replaced(v) for n, v in vars(model).items()})


@contextmanager
def running_around_stand_ins() -> Iterator[None]:
    """Keep a composite in this thread, and turn its errors into `CannotShare`."""
    with parallel_backend("sequential"), estimator_errors():
        yield
