"""The adapters for transformers that put the outputs of their children side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.pipeline import FeatureUnion

from .._shared_fits.base import FittedCandidate, FoldData
from .._utils.estimators import is_estimator, is_sampler, shallow_copy_with
from .._utils.fixes.estimators import store_output_setting
from .._utils.indexing import copy_data, group_by
from .._utils.metadata_routing import routing_is_on
from .._utils.typing import MatrixLike, Params
from .base import Child, CompositeAdapter, FitChildren, FittedChild, Outcome, StepNode
from .sharing import (
    ChildFits,
    InputRecorder,
    StandIn,
    StoredTransformer,
    fit_all_children,
    nodes_with_shared_work,
    params_key,
    replace_stand_ins,
    routed_params,
    running_around_stand_ins,
    runs_silently,
)


class BranchesAdapter(CompositeAdapter):
    """Fits each distinct branch once, and lets the real composite join the outputs.

    `fits_clones` says that ``fit`` leaves the branches in the parameters unfitted.
    """

    layout = "branches"
    fits_clones = True
    output_params: tuple[str, ...] = (
        "transformer_weights",
        "verbose_feature_names_out",
    )

    def branches(self, estimator: BaseEstimator) -> list[Child]:
        """Return all branches, ``"drop"`` and ``"passthrough"`` included."""
        raise NotImplementedError

    def with_branches(
        self, estimator: BaseEstimator, branches: Mapping[str, StandIn | str]
    ) -> BaseEstimator:
        """Return a shallow copy in which the named branches are replaced."""
        raise NotImplementedError

    def branches_share_input(self, estimator: BaseEstimator) -> bool:
        """Tell whether a branch that writes into its input could affect another."""
        return True

    def children(self, estimator: BaseEstimator) -> list[Child]:
        branches = self.branches(estimator)
        return [b for b in branches if not isinstance(b.estimator, str | None)]

    def can_share(self, estimator: BaseEstimator) -> bool:
        try:
            parts = [branch.estimator for branch in self.branches(estimator)]
        except (ValueError, TypeError):
            return False
        children = [part for part in parts if part not in ("drop", "passthrough")]
        return (
            bool(children)
            and all(is_estimator(c) and hasattr(c, "transform") for c in children)
            and not any(map(is_sampler, children))
            and runs_silently(estimator)
        )

    def fit(
        self, nodes: Sequence[StepNode], data: FoldData, fit_children: FitChildren
    ) -> Iterator[Outcome]:
        indices = nodes_with_shared_work(nodes) if data.transforms else []
        if data.methods or not indices:
            return
        first = nodes[indices[0]].estimator
        if not routing_is_on() and not all(
            self.keyword_for_child(first, "", keyword) for keyword in data.fit_params
        ):
            return
        children = {idx: self._children_by_name(nodes[idx]) for idx in indices}
        inputs = self._inputs_by_name(
            first, {n: c for own in children.values() for n, c in own.items()}, data
        )
        params = {
            node.structure: self._params_by_name(node.estimator, data.fit_params)
            for node in {nodes[idx].structure: nodes[idx] for idx in indices}.values()
        }
        names, fits = [], []
        for name, (X, *evaluate) in inputs.items():
            own = {
                idx: params[nodes[idx].structure].get(name, {})
                for idx in indices
                if name in children[idx]
            }
            keys = {idx: params_key(own[idx]) for idx in own}
            for group in group_by(own, keys.__getitem__):
                given = replace(data, X=X, evaluate=evaluate, params=own[group[0]])
                names.append(name)
                fits.append(ChildFits({i: children[i][name] for i in group}, given))
        for idx, results in fit_all_children(
            fits, fit_children, share_input=self.branches_share_input(first)
        ):
            fitted: dict = {
                names[fit_idx]: result for fit_idx, result in results.items()
            }
            yield self._join(idx, nodes[idx].estimator, fitted, data)

    def _children_by_name(self, node: StepNode) -> dict[str, StepNode]:
        names = [child.name for child in self.children(node.estimator)]
        return dict(zip(names, node.children))

    def _params_by_name(
        self, estimator: BaseEstimator, params: Params
    ) -> dict[str, dict[str, Params]]:
        """Return each child's keyword arguments by method."""
        if params and routing_is_on():
            return routed_params(estimator, "fit_transform", params)
        by_method = {"fit": params, "fit_transform": params}
        return {child.name: by_method for child in self.children(estimator)}

    def _inputs_by_name(
        self, estimator: BaseEstimator, children: Mapping[str, StepNode], data: FoldData
    ) -> dict[str, list[MatrixLike]]:
        """Return the training and evaluation inputs of each child that gets any."""
        recorders = {n: InputRecorder(child.estimator) for n, child in children.items()}
        dropped = {branch.name: "drop" for branch in self.branches(estimator)}
        recording = self.with_branches(estimator, {**dropped, **recorders})
        store_output_setting(recording, "default")
        self._transform_all(recording, data)
        return {name: r.inputs for name, r in recorders.items() if r.inputs}

    def _join(
        self,
        idx: int,
        estimator: BaseEstimator,
        fitted: Mapping[str, FittedCandidate],
        data: FoldData,
    ) -> FittedCandidate:
        """Return a composite as its ``fit`` would leave it, with all its outputs."""
        # A child that gets no columns stays unfitted.
        stored = {n: StoredTransformer(c, ()) for n, c in self.children(estimator)}
        for name, child in fitted.items():
            assert child.output is not None and child.evaluate is not None
            stored[name] = StoredTransformer(
                child.model, [child.output, *child.evaluate]
            )
        model = self.with_branches(estimator, stored)
        output, *evaluate = self._transform_all(model, data)
        model = replace_stand_ins(model, lambda stand_in: stand_in.estimator)
        if self.fits_clones:
            vars(model).update(vars(estimator))
        return FittedCandidate([idx], model, output, evaluate)

    def _transform_all(self, model: BaseEstimator, data: FoldData) -> list[MatrixLike]:
        """Fit a composite of stand-ins. Return its training and evaluation outputs."""
        X, *evaluate = (
            copy_data(X) if self.overwrites_input(model) else X
            for X in (data.X, *data.evaluate)
        )
        with running_around_stand_ins():
            return [model.fit_transform(X, data.y), *map(model.transform, evaluate)]


class ColumnTransformerAdapter(BranchesAdapter):
    """Each branch gets some of the columns."""

    output_params = (*BranchesAdapter.output_params, "remainder", "sparse_threshold")

    def branches(self, estimator: ColumnTransformer) -> list[Child]:
        listed = [Child(name, part) for name, part, _ in estimator.transformers]
        return [*listed, Child("remainder", estimator.remainder)]

    def with_branches(
        self, estimator: ColumnTransformer, branches: Mapping[str, StandIn | str]
    ) -> ColumnTransformer:
        return shallow_copy_with(
            estimator,
            transformers=[
                (name, branches.get(name, part), columns)
                for name, part, columns in estimator.transformers
            ],
            remainder=branches.get("remainder", estimator.remainder),
        )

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

    def branches_share_input(self, estimator: ColumnTransformer) -> bool:
        # A list of columns gives a copy, but a slice or one column may give a view.
        return self.overwrites_input(estimator) or any(
            np.isscalar(columns) for _, _, columns in estimator.transformers
        )


class FeatureUnionAdapter(BranchesAdapter):
    """Each branch gets all of `X`."""

    fits_clones = False

    def branches(self, estimator: FeatureUnion) -> list[Child]:
        return [Child(name, part) for name, part in estimator.transformer_list]

    def with_branches(
        self, estimator: FeatureUnion, branches: Mapping[str, StandIn | str]
    ) -> FeatureUnion:
        parts = [(n, branches.get(n, part)) for n, part in estimator.transformer_list]
        return shallow_copy_with(estimator, transformer_list=parts)

    def fitted_children(self, model: FeatureUnion) -> list[FittedChild]:
        return [FittedChild(*b) for b in self.branches(model) if b.estimator != "drop"]

    def overwrites_input(self, estimator: FeatureUnion) -> bool:
        return False

    def keyword_for_child(
        self, estimator: FeatureUnion, child_name: str, keyword: str
    ) -> str | None:
        return keyword
