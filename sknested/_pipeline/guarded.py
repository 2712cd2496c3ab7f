"""The side of a pipeline that fits clones of its steps, under guard."""

from time import perf_counter
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from .._composites.inputs import may_overwrite_input
from .._exceptions import warn_of_leak
from .._leakage.checker import LeakChecker
from .._leakage.parts import as_names
from .._leakage.training_rows import TrainingFingerprints
from .._utils.data import is_validation_data
from .._utils.estimators import is_passthrough, is_sampler, is_search, unfitted_copy
from .._utils.fixes.callbacks import callback_task
from .._utils.fixes.estimators import (
    DEFAULT_TRANSFORM_INPUT,
    PIPELINE_CONSTRAINTS,
    StrOptions,
    validate_parameters,
    validate_steps,
)
from .._utils.indexing import copy_data, count_rows
from .._utils.metadata_routing import (
    ParamMapping,
    requested_by,
    routes_to_steps,
    routing_is_on,
    select_params,
)
from .._utils.steps import fit_inner_step
from .fitted import FittedSteps, Steps, steps_offer, without_samplers


class GuardedSteps(FittedSteps):
    """Fits clones one after another, and checks each for leaks."""

    _parameter_constraints: dict = {
        **PIPELINE_CONSTRAINTS,
        "on_leak": [StrOptions({"raise", "warn", "ignore"})],
        "trusted": [list, tuple, set, frozenset, str],
    }
    _seen_rows: TrainingFingerprints | None = None

    def __init__(
        self,
        steps: Steps,
        *,
        transform_input: Any = DEFAULT_TRANSFORM_INPUT,
        memory: Any = None,
        verbose: bool = False,
        on_leak: str = "raise",
        trusted: Any = (),
    ) -> None:
        super().__init__(
            steps, transform_input=transform_input, memory=memory, verbose=verbose
        )
        self.on_leak = on_leak
        self.trusted = trusted

    def _with_steps(self, steps: Steps) -> Any:
        part, names = super()._with_steps(steps), dict(steps)
        if self.trusted:
            part.trusted = [
                n for n in as_names(self.trusted) if n.split("__")[0] in names
            ]
        return part

    def _checked_guard(self) -> LeakChecker:
        """Check a pipeline whose steps are clones, and return its guard."""
        validate_parameters(self)
        validate_steps(without_samplers(self.steps))
        names, trusted = [name for name, _ in self.steps], as_names(self.trusted)
        if taken := {"on_leak", "trusted"}.intersection(names):
            raise ValueError(
                f"Estimator names conflict with constructor arguments: {sorted(taken)}."
            )
        if unknown := [n for n in trusted if str(n).split("__")[0] not in names]:
            raise ValueError(f"trusted names {unknown}, but the steps are {names}.")
        for name, step in self.steps[:-1]:
            if isinstance(step, GuardedSteps) and any(
                is_sampler(s) for _, s in step.steps
            ):
                raise ValueError(
                    f"Step {name!r} is a pipeline with a sampler, whose rows cannot "
                    "reach the steps after it. List its steps in this pipeline instead."
                )
        guard = LeakChecker(self.on_leak, frozenset(trusted))
        for name, step in self.steps:
            guard.check_unfitted(name, step)
        return guard

    def _full_name(self, parameter: str) -> str:
        return parameter

    def _routes_to_steps(self, method: str, route: dict[str, Any]) -> dict[str, Any]:
        return routes_to_steps(without_samplers(self.steps), method, route)

    def _fit_clones(self, method: str, X: Any, y: Any, params: dict[str, Any]) -> Any:
        """Fit into ``steps_``; return what the last step's `method` returned."""
        names = self.transform_input
        if names and names != DEFAULT_TRANSFORM_INPUT and not routing_is_on():
            raise ValueError(
                "transform_input needs metadata routing. Call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        clones = self._with_steps([(n, _clone_step(s)) for n, s in self.steps])
        clones.trusted = self.trusted
        guard = clones._checked_guard()
        seen = None if self.on_leak == "ignore" else TrainingFingerprints.of(X)
        self.steps_, result = self._fit_steps(clones.steps, guard, method, X, y, params)
        self._seen_rows = seen
        return result

    def _fit_steps(
        self,
        steps: Steps,
        guard: LeakChecker,
        method: str,
        X: Any,
        y: Any,
        params: dict,
    ) -> tuple[Steps, Any]:
        routes = self._routes_to_steps(method, {name: name for name in params})
        _refuse_resampled_metadata(steps, routes, params, count_rows(X))
        fit_inner = fit_inner_step
        if self.memory is not None:
            fit_inner = check_memory(self.memory).cache(fit_inner_step)
        fitted: Steps = []
        given, result = X, X
        with callback_task(self, len(steps), X, y) as subtask:
            for name, step in steps:
                start, is_last = perf_counter(), len(fitted) == len(steps) - 1
                with subtask(name, step):
                    if not is_passthrough(step):
                        if not all(is_passthrough(other) for _, other in fitted):
                            guard.check_late_search(name, step, is_last=is_last)
                        own, received = routes.get(name, {}), X
                        values = self._values_for(own, params, fitted)
                        keywords = {m: select_params(r, values) for m, r in own.items()}
                        if may_overwrite_input(step):
                            X, y = copy_data(X), copy_data(y)
                        if is_last and not is_sampler(step):
                            result = _fit_last_step(step, method, X, y, keywords)
                        else:
                            step, X, y = fit_inner(step, X, y, keywords)
                            result = X
                        transforms = method == "fit_transform" or not is_last
                        output = result if transforms else None
                        guard.check_fitted(name, step, received, output)
                fitted.append((name, step))
                if self.verbose:
                    print(
                        f"[Pipeline] (step {len(fitted)} of {len(steps)}) Processing "
                        f"{name}, total={perf_counter() - start:.1f}s"
                    )
        if any(is_sampler(step) for _, step in steps):
            # One result for each row that was passed, not for the resampled ones.
            result = result_after_fit(fitted, method, given)
        return fitted, result

    def _values_for(
        self, routes: dict[str, ParamMapping], params: dict[str, Any], earlier: Steps
    ) -> dict[str, Any]:
        """Return one step's metadata, with `transform_input` applied to it."""
        keywords = {k: name for route in routes.values() for k, name in route.items()}
        values = {name: params[name] for name in keywords.values()}
        wanted = {keywords[k] for k in self.transform_input or () if k in keywords}
        if earlier and wanted:
            head = without_samplers(earlier)
            route = requested_by(head, "transform", params) if routing_is_on() else {}
            extra = select_params(route, params)
            for name in wanted:
                is_several = isinstance(params[name], tuple)
                tables = params[name] if is_several else (params[name],)
                done = tuple(head.transform(table, **extra) for table in tables)
                values[name] = done if is_several else done[0]
        return values

    @available_if(steps_offer("score"))
    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> float:
        """Score the fitted pipeline, and warn if ``fit`` saw some of these rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows to score.

        y : array-like of shape (n_samples,), default=None
            Their targets.

        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the last step's ``score``.

        **params : dict
            Metadata for the steps, as for ``Pipeline``.

        Returns
        -------
        score : float
            The last step's score.
        """
        check_is_fitted(self)
        share = self._seen_rows.share_in(X, allow_all=True) if self._seen_rows else 0
        score = self._view().score(X, y, sample_weight=sample_weight, **params)
        if share:
            warn_of_leak(
                f"About {share:.0%} of the rows passed to score were seen by fit, more "
                "than duplicates in the data explain, so the score of step "
                f"{self.steps[-1][0]!r} is too good. Score on held-out rows only, and "
                "split before any resampling or augmenting."
            )
        return score

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata to the steps.

        Returns
        -------
        routing : MetadataRouter
            As for ``Pipeline``.
        """
        return without_samplers(self.steps).get_metadata_routing()


def _clone_step(step: Any) -> Any:
    return unfitted_copy(step) if is_search(step) else clone(step, safe=False)


def result_after_fit(fitted: Steps, method: str, X: Any) -> Any:
    """Return what a fitting `method` owes its caller, from steps already fitted."""
    if method == "fit":
        return None
    if any(may_overwrite_input(step) for _, step in fitted):
        X = copy_data(X)
    return getattr(without_samplers(fitted), method.removeprefix("fit_"))(X)


def _fit_last_step(
    step: Any,
    method: str,
    X: Any,
    y: Any,
    params: dict[str, dict],
) -> Any:
    if method == "fit_transform":
        return fit_inner_step(step, X, y, params)[1]
    return getattr(step, method)(X, y, **params.get(method, {}))


def _refuse_resampled_metadata(
    steps: Steps, routes: dict[str, Any], params: dict[str, Any], n_rows: int | None
) -> None:
    sampler = None
    for name, step in steps:
        own: dict[str, ParamMapping] = routes.get(name, {}) if sampler else {}
        for route in own.values():
            for keyword, passed in route.items():
                if count_rows(params[passed]) == n_rows and not is_validation_data(
                    keyword
                ):
                    raise ValueError(
                        f"Step {name!r} gets {keyword} with one value per row, but the "
                        f"sampler {sampler!r} changes the rows before it. Use either "
                        f"the sampler or {keyword}, or set class_weight instead."
                    )
        sampler = name if is_sampler(step) else sampler


def as_stock(step: Any) -> Any:
    """Return a fitted step with our pipelines and searches replaced by their models."""
    if isinstance(step, GuardedSteps):
        kept = [(n, as_stock(s)) for n, s in step.steps_ if not is_sampler(s)]
        return Pipeline(
            kept or [(step.steps_[-1][0], "passthrough")],
            transform_input=step.transform_input,
            memory=step.memory,
            verbose=step.verbose,
        )
    return as_stock(step.best_estimator_) if hasattr(step, "best_estimator_") else step
