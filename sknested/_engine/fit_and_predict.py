"""Fitting a tree of steps on one training set, with each distinct step fitted once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import joblib
from sklearn.base import BaseEstimator

from .._composites.base import FailedCandidates, Outcome, StepNode
from .._exceptions import LeakageError, LeakageWarning
from .._scoring.predictions import predict_once, response_methods_for
from .._shared_fits.base import (
    CandidateGroup,
    CannotShare,
    FittedCandidate,
    FoldData,
    SharedFit,
)
from .._shared_fits.registry import shared_fits_for
from .._utils.estimators import fit_inner_step, is_sampler, shallow_copy_with
from .._utils.fixes.estimators import clone_configured
from .._utils.indexing import copy_data, group_by
from .._utils.typing import MatrixLike
from .candidates import set_seeds


class SharedFitError(Exception):
    """A shared fit failed, or gave another score than a plain fit."""


@dataclass
class StepTreeRunner:
    """Fits nodes through their adapter or a shared fit, or else one by one.

    Attributes
    ----------
    use_shared_fits : bool
        If False, only adapters share work, and results are right to the last bit.

    seed : int or None
        For the estimators whose shared fits need one, if they have no ``random_state``.

    unchecked : set of StepNode
        The nodes whose `check` is still to be run.

    cache_across_folds : dict
        Passed on to the shared fits.

    fit_seconds, predict_seconds : dict of float
        The time spent on each node, without its children.

    not_shared : set of str
        The reasons why work was not shared.
    """

    use_shared_fits: bool
    seed: int | None
    unchecked: set[StepNode]
    cache_across_folds: dict[Hashable, Any]
    fit_seconds: dict[StepNode, float] = field(
        default_factory=lambda: defaultdict(float)
    )
    predict_seconds: dict[StepNode, float] = field(
        default_factory=lambda: defaultdict(float)
    )
    not_shared: set[str] = field(default_factory=set)

    def fit(self, nodes: Sequence[StepNode], data: FoldData) -> Iterator[Outcome]:
        """Yield one outcome for each node, as `FitChildren` describes."""
        positions = group_by(range(len(nodes)), nodes.__getitem__)
        distinct = [nodes[group[0]] for group in positions]
        pending = dict.fromkeys(range(len(distinct)))
        # An estimator can have several shared fits, each of which gets a turn.
        for turn in range(max(len(node.group_keys) for node in distinct)):
            offered = [i for i in pending if turn < len(distinct[i].group_keys)]
            keys = {idx: distinct[idx].group_keys[turn] for idx in offered}
            for group in group_by(offered, keys.__getitem__):
                numbers = [positions[idx] for idx in group]
                for outcome in self._fit_together(
                    [distinct[i] for i in group], turn, data
                ):
                    for position in outcome.candidates:
                        del pending[group[position]]
                    yield outcome.renumbered(numbers)
        for idx in pending:
            yield self._fit_alone(distinct[idx], data).renumbered([positions[idx]])

    def _fit_together(
        self, nodes: list[StepNode], turn: int, data: FoldData
    ) -> Iterator[Outcome]:
        """Yield the outcomes of those nodes that their adapter or shared fit serves."""
        first = nodes[0]
        try:
            if first.adapter is not None:
                yield from first.adapter.fit(nodes, data, self.fit)
            elif self.use_shared_fits:
                shared_fit = shared_fits_for(first.estimator)[turn]
                if len(nodes) >= shared_fit.min_candidates:
                    yield from self._run_shared_fit(shared_fit, nodes, data)
        except CannotShare as reason:
            self._note(first, str(reason))

    def _run_shared_fit(
        self, shared_fit: SharedFit, nodes: list[StepNode], data: FoldData
    ) -> Iterator[Outcome]:
        keywords = {keyword for params in data.params.values() for keyword in params}
        if unknown := keywords.difference(shared_fit.fit_params):
            raise CannotShare(f"fit gets {', '.join(sorted(unknown))}")
        estimators = [shallow_copy_with(node.estimator) for node in nodes]
        for estimator, node in zip(estimators, nodes):
            set_seeds(estimator, node, self.seed)
        may_overwrite = any(node.may_overwrite for node in nodes)
        group = CandidateGroup(estimators, data, may_overwrite, self.cache_across_folds)
        spent, start = 0.0, perf_counter()
        try:
            for outcome in shared_fit.run(group):
                spent += perf_counter() - start
                if outcome.candidates and isinstance(outcome, FittedCandidate):
                    yield self._evaluate(outcome, nodes[outcome.candidates[0]], data)
                elif outcome.candidates:
                    yield outcome
                start = perf_counter()
        except (CannotShare, LeakageError, LeakageWarning):
            raise
        except Exception as error:
            raise SharedFitError(
                f"{type(shared_fit).__name__} failed with {type(error).__name__}: "
                f"{error}"
            ) from error
        finally:
            spent += perf_counter() - start
            for node in nodes:
                self.fit_seconds[node] += spent / len(nodes)
            for reason in set(group.reasons):
                self._note(nodes[0], reason)

    def _note(self, node: StepNode, reason: str) -> None:
        self.not_shared.add(f"{type(node.estimator).__name__}: {reason}")

    def _fit_alone(self, node: StepNode, data: FoldData) -> Outcome:
        """Fit one estimator as scikit-learn would."""
        train, start = data.writable(node.may_overwrite), perf_counter()
        try:
            model = clone_configured(node.estimator)
            set_seeds(model, node, self.seed)
            fitted = FittedCandidate([0], model)
            if data.transforms:
                _, X, y = fit_inner_step(model, train.X, train.y, train.params)
                is_new = is_sampler(model) or (
                    y is not data.y and joblib.hash(y) != joblib.hash(data.y)
                )
                fitted = replace(fitted, output=X, resampled_y=y if is_new else None)
            elif train.y is None and not node.name:
                model.fit(train.X, **train.fit_params)
            else:
                model.fit(train.X, train.y, **train.fit_params)
        except Exception as error:
            return FailedCandidates([0], error, in_fit=True)
        finally:
            self.fit_seconds[node] += perf_counter() - start
        if node.check is not None and node in self.unchecked:
            self.unchecked.remove(node)
            node.check("", model, data.X, fitted.output)
        return self._evaluate(fitted, node, data)

    def _evaluate(
        self, fitted: FittedCandidate, node: StepNode, data: FoldData
    ) -> Outcome:
        """Return the predictions or transformed data that `data` wants of a model."""
        model, start = fitted.model, perf_counter()

        def transform(model: BaseEstimator, X: MatrixLike) -> MatrixLike:
            if is_sampler(model):
                return X
            return model.transform(copy_data(X) if node.may_overwrite else X)

        try:
            if data.methods:
                methods = response_methods_for(model, data.methods)
                predictions = predict_once(
                    model, methods, data.evaluate, copy=node.may_overwrite
                )
                return predictions.renumbered([fitted.candidates])
            if data.transforms and fitted.output is None:
                fitted = replace(fitted, output=transform(model, data.X))
            if data.transforms and fitted.evaluate is None:
                fitted = replace(
                    fitted, evaluate=[transform(model, X) for X in data.evaluate]
                )
            return fitted
        except Exception as error:
            return FailedCandidates(fitted.candidates, error, in_fit=False)
        finally:
            self.predict_seconds[node] += perf_counter() - start
