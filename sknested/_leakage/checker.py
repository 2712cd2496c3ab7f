"""The checks of a pipeline's steps, under its policy on leaks."""

from collections.abc import Sequence
from dataclasses import dataclass

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from .._composites.pipeline import PipelineAdapter
from .._composites.registry import inherited_adapter
from .._exceptions import LeakageError, warn_of_leak
from .._utils.data import is_validation_data
from .._utils.estimators import (
    is_fold_safe,
    is_nested_search,
    is_passthrough,
    is_sampler,
    is_search,
    last_step,
    parts_of,
)
from .._utils.indexing import count_rows
from .._utils.metadata_routing import requested_by, routing_is_on
from .._utils.typing import MatrixLike, Params
from .parts import find_batch_statistics, find_fitted_state, is_trusted, trusted_within
from .validation_sets import raw_validation_sets


@dataclass(frozen=True)
class LeakChecker:
    """Checks the steps that are not `trusted`, and raises or warns as `on_leak` says.

    A pipeline that ignores leaks trusts all its steps.
    """

    on_leak: str
    trusted: set[str]

    @classmethod
    def of(cls, pipeline: Pipeline) -> "LeakChecker":
        """Return the checker of a `FoldSafePipeline`."""
        return cls(pipeline.on_leak, trusted_within("", pipeline))

    def check_unfitted(self, name: str, step: BaseEstimator) -> None:
        """Check that a cloned step carries no fitted state."""
        for part, state in find_fitted_state(name, step, self.trusted):
            self._report(
                f"Step {part!r} carries fitted state through clone ({state}), which "
                "may have been learnt from the test rows. Pass the unfitted "
                "estimator, so that it is fitted on training rows only. If it was "
                "fitted on other data, keep it in a FrozenEstimator and pass "
                f"trusted=[{part!r}].",
                invalidates=True,
            )

    def check_fitted(
        self, name: str, step: BaseEstimator, X: MatrixLike, output: MatrixLike | None
    ) -> None:
        """Check that a step, which made `output` of `X`, treats each row on its own."""
        if count_rows(output) != count_rows(X):
            output = None
        get_output = None if output is None else lambda: output
        for part in find_batch_statistics(
            name, step, lambda: X, get_output, self.trusted
        ):
            self._report(
                f"Step {part!r} learns from the rows it transforms: its output for a "
                "row changes with the other rows in the batch, so test rows inform "
                "each other. Use a transformer that learns its statistics in fit, "
                "such as StandardScaler or SimpleImputer. If this is intended, as "
                f"for a window over earlier rows, pass trusted=[{part!r}].",
                invalidates=True,
            )

    def check_late_searches(self, steps: Sequence[tuple[str, BaseEstimator]]) -> None:
        """Check that steps which are fitted one after another hold no later search."""
        active = [(name, step) for name, step in steps if not is_passthrough(step)]
        for name, step in active[1:]:
            is_last = name == steps[-1][0]
            if any(map(is_nested_search, parts_of(step).values())):
                self.report_late_search(name)
            elif is_last and is_search(last_step(step)):
                # One that ends an inner pipeline has no outer score to protect.
                self.report_late_search(name, warn_only=isinstance(step, Pipeline))

    def report_late_search(self, name: str, *, warn_only: bool = False) -> None:
        """Report a search that the steps before it cannot be moved into."""
        if not is_trusted(name, self.trusted):
            (warn_of_leak if warn_only else self._report)(
                f"Step {name!r} holds a search that is not the last step of this "
                "pipeline, or is one without an `estimator` parameter. The steps "
                "before it cannot be refitted in its folds, so its scores may be too "
                "good. Make the search itself the last step, or put those steps inside "
                f"it. If you do not use its scores, pass trusted=[{name!r}]."
            )

    def check_validation_sets(
        self, estimator: BaseEstimator, X: MatrixLike, params: Params, outer: str = ""
    ) -> None:
        """Check that no step gets validation rows that skip the steps before it.

        `params` are the keywords of the estimator's ``fit``. If it is a step itself,
        `outer` is what the full names of its own steps start with.
        """
        adapter = inherited_adapter(estimator)
        if not isinstance(adapter, PipelineAdapter):
            # A wrapper passes the keywords of its own fit on to its estimator.
            settings = getattr(estimator, "__dict__", {})
            for name in {"estimator", "regressor"}.intersection(settings):
                self.check_validation_sets(settings[name], X, params, outer)
            return
        checker = self
        if is_fold_safe(estimator):
            if is_search(estimator.steps[-1][1]):
                # The steps move into that search, which runs this check itself.
                return
            checker, outer = LeakChecker.of(estimator), ""
        by_step = _keywords_by_step(adapter, estimator, params) if params else {}
        earlier: list[str] = []
        for step_name, step in adapter.children(estimator):
            name, keywords = outer + step_name, by_step.get(step_name, {}).get("fit")
            if keywords and not is_trusted(name, checker.trusted):
                raw = raw_validation_sets(keywords, X) if earlier else set()
                for keyword in sorted(raw.difference(estimator.transform_input or ())):
                    checker._report(
                        f"Step {name!r} gets {keyword} as it was passed: the steps "
                        f"{earlier} do not transform it, so early stopping would go by "
                        "wrong scores. Use a FoldSafePipeline with validation=, which "
                        "holds rows out and transforms them, or with metadata routing "
                        f"and transform_input=[{keyword.rpartition('__')[2]!r}]. If "
                        "the rows are transformed already, use a FoldSafePipeline "
                        f"with trusted=[{name!r}]."
                    )
                checker.check_validation_sets(step, X, keywords, f"{name}__")
            if not is_sampler(step):
                earlier.append(name)

    def _report(self, message: str, *, invalidates: bool = False) -> None:
        """Raise or warn. A leak `invalidates` the score of a search around it."""
        if self.on_leak == "raise":
            raise LeakageError(message)
        warn_of_leak(message, invalidates=invalidates)


def _keywords_by_step(
    adapter: PipelineAdapter, pipeline: Pipeline, params: Params
) -> dict[str, dict[str, Params]]:
    """Divide the keywords that may hold validation rows, by step and by method."""
    if not (routing_is_on() or is_fold_safe(pipeline)):
        # The keywords of a search that follows these steps lack its name.
        names = tuple(f"{name}__" for name, _ in pipeline.steps)
        params = {
            k if k.startswith(names) else names[-1] + k: v for k, v in params.items()
        }
    try:
        if routing_is_on():
            wanted = list(requested_by(pipeline, "fit", params))
        else:
            wanted = list(filter(is_validation_data, params))
        return adapter.route_to_steps(pipeline, "fit", {k: params[k] for k in wanted})
    except (ValueError, TypeError):
        # Metadata that cannot be routed is reported by the fit.
        return {}
