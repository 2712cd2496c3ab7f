"""The adapters for transformers that put the outputs of their children side by side."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import FeatureUnion

from .._shared_fits.base import CannotShare, FittedCandidate, FoldData
from .._utils.estimators import is_estimator, is_sampler, shallow_copy_with
from .._utils.fixes.estimators import store_output_setting
from .._utils.indexing import count_rows, group_by, is_frame
from .._utils.typing import MatrixLike
from .base import Child, CompositeAdapter, FitChildren, FittedChild, Outcome, StepNode
from .stand_ins import (
    StandIn,
    replace_stand_ins,
    running_around_stand_ins,
    runs_silently,
)


class BranchesAdapter(CompositeAdapter):
    """Fits the branches one by one, and lets the real composite join their outputs."""

    layout = "branches"

    def can_share(self, estimator: BaseEstimator) -> bool:
        children = [child for _, child in self.children(estimator)]
        return (
            bool(children)
            and runs_silently(estimator)
            and all(is_estimator(c) and hasattr(c, "transform") for c in children)
            and not any(map(is_sampler, children))
        )

    def fit(
        self, nodes: Sequence[StepNode], data: FoldData, fit_children: FitChildren
    ) -> Iterator[Outcome]:
        # Alone, a composite can share only what a vectorizer keeps across folds.
        parts = (part.estimator for part in nodes[0].walk())
        if len(nodes) == 1 and not any(isinstance(p, CountVectorizer) for p in parts):
            return
        if not data.transforms or data.fit_params:
            raise CannotShare("it is the last step, or gets metadata")
        if any(node.may_overwrite for node in nodes):
            raise CannotShare("a branch may write into the input of another")
        for group in group_by(range(len(nodes)), lambda idx: _names(nodes[idx])):
            composite = nodes[group[0]].estimator
            recorders = [_InputRecorder(c) for _, c in self.children(composite)]
            recording = self._with_children(composite, recorders)
            store_output_setting(recording, "default")
            _transform_all(recording, data)
            inputs = [
                (position, replace(data, X=r.inputs[0], evaluate=r.inputs[1:]))
                for position, r in enumerate(recorders)
                if r.inputs
            ]
            # A later branch is fitted again for each variant of an earlier one.
            inputs.sort(key=lambda i: len({nodes[n].children[i[0]] for n in group}))
            for idx, fitted in _fit_branches(nodes, group, inputs, fit_children):
                yield self._join(idx, nodes[idx].estimator, fitted, data)

    def _with_children(
        self, composite: BaseEstimator, stand_ins: Sequence[StandIn]
    ) -> BaseEstimator:
        names = [child.name for child in self.children(composite)]
        return shallow_copy_with(composite).set_params(**dict(zip(names, stand_ins)))

    def _join(
        self,
        idx: int,
        composite: BaseEstimator,
        fitted: dict[int, FittedCandidate],
        data: FoldData,
    ) -> FittedCandidate:
        """Return a composite as its ``fit`` would leave it, with all its outputs."""
        # A child that gets no columns stays unfitted.
        stored = [_StoredTransformer(c, ()) for _, c in self.children(composite)]
        for position, child in fitted.items():
            assert child.output is not None and child.evaluate is not None
            outputs = [child.output, *child.evaluate]
            stored[position] = _StoredTransformer(child.model, outputs)
        model = self._with_children(composite, stored)
        output, *evaluate = _transform_all(model, data)
        model = replace_stand_ins(model, lambda stand_in: stand_in.estimator)
        if isinstance(model, ColumnTransformer):
            # It fits clones, and leaves its parameters unfitted.
            vars(model).update(vars(composite))
        return FittedCandidate([idx], model, output, evaluate)


def _names(node: StepNode) -> tuple[str, ...]:
    return tuple(child.name for child in node.children)


def _fit_branches(
    nodes: Sequence[StepNode],
    indices: Sequence[int],
    inputs: Sequence[tuple[int, FoldData]],
    fit_children: FitChildren,
) -> Iterator[tuple[int, dict[int, FittedCandidate]]]:
    """Yield the index of each composite whose branches succeed, and those by position.

    `inputs` has the position and the data of each branch. They are fitted depth first,
    so that only one output of each is held.
    """
    if not inputs:
        yield from ((idx, {}) for idx in indices)
        return
    (position, data), *later = inputs
    for outcome in fit_children([nodes[i].children[position] for i in indices], data):
        if isinstance(outcome, FittedCandidate):
            served = [indices[number] for number in outcome.candidates]
            for idx, fitted in _fit_branches(nodes, served, later, fit_children):
                yield idx, fitted | {position: outcome}


def _transform_all(model: BaseEstimator, data: FoldData) -> list[MatrixLike]:
    """Fit a composite of stand-ins. Return its training and evaluation outputs."""
    with running_around_stand_ins():
        output = model.fit_transform(data.X, data.y)
        return [output, *map(model.transform, data.evaluate)]


class ColumnTransformerAdapter(BranchesAdapter):
    """Each branch gets some of the columns."""

    def children(self, estimator: ColumnTransformer) -> list[Child]:
        branches = [Child(name, part) for name, part, _ in estimator.transformers]
        branches.append(Child("remainder", estimator.remainder))
        return [b for b in branches if not isinstance(b.estimator, str | None)]

    def fitted_children(self, model: ColumnTransformer) -> list[FittedChild]:
        return [
            FittedChild(name, part, columns, model.output_indices_[name])
            for name, part, columns in model.transformers_
            if not isinstance(part, str)
        ]

    def overwrites_input(self, estimator: ColumnTransformer) -> bool:
        # A function that chooses columns is given the data too. A slice may return
        # a polars frame itself, whose columns are then renamed.
        return any(
            isinstance(columns, slice)
            or (callable(columns) and type(columns) is not make_column_selector)
            for _, _, columns in estimator.transformers
        )


class FeatureUnionAdapter(BranchesAdapter):
    """Each branch gets all of `X`."""

    def children(self, estimator: FeatureUnion) -> list[Child]:
        branches = [Child(name, part) for name, part in estimator.transformer_list]
        return [b for b in branches if not isinstance(b.estimator, str | None)]

    def fitted_children(self, model: FeatureUnion) -> list[FittedChild]:
        return [FittedChild(n, p) for n, p in model.transformer_list if p != "drop"]

    def overwrites_input(self, estimator: FeatureUnion) -> bool:
        return False

    def keyword_for_child(
        self, estimator: FeatureUnion, child_name: str, keyword: str
    ) -> str | None:
        return keyword


class _InputRecorder(StandIn):
    """A transformer that keeps each input, the training input first."""

    def __init__(self, estimator: BaseEstimator) -> None:
        super().__init__(estimator)
        self.inputs: list[MatrixLike] = []

    def transform(self, X: MatrixLike) -> np.ndarray:
        """Keep `X`, and return no columns."""
        self.inputs.append(X)
        return np.empty((count_rows(X) or 0, 0))


class _StoredTransformer(StandIn):
    """Returns the `outputs` of a fitted transformer, one for each call."""

    def __init__(self, estimator: BaseEstimator, outputs: Sequence[MatrixLike]) -> None:
        super().__init__(estimator)
        self._outputs = iter(outputs)
        if hasattr(estimator, "get_feature_names_out"):
            self.get_feature_names_out = estimator.get_feature_names_out

    def transform(self, X: MatrixLike) -> MatrixLike:
        """Return the next output."""
        output = next(self._outputs)
        # A ColumnTransformer may rename the columns in place.
        return copy.copy(output) if is_frame(output) else output
