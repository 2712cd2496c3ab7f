"""The checks of a pipeline's steps, under its policy on leaks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from .._composites.registry import adapter_for, inherited_adapter, is_sequence
from .._exceptions import LeakageError, warn_of_leak
from .._utils.estimators import (
    SCALARS,
    is_estimator,
    is_nested_search,
    is_passthrough,
    is_sampler,
    is_search,
    last_step,
    parts_of,
)
from .._utils.introspection import own_methods, reachable, referents, users_classes
from .._utils.metadata_routing import ParamMapping
from .._utils.typing import MatrixLike, Params
from .batch_dependence import find_batch_statistics, trusted_within
from .validation_sets import may_hold_raw_rows

_SHAPE_ONLY = ("n_features_in_", "feature_names_in_")


@dataclass(frozen=True)
class LeakChecker:
    """Checks steps, and raises, warns or stays silent as `on_leak` says."""

    on_leak: str
    trusted: frozenset[str]

    def check_unfitted(self, name: str, step: BaseEstimator) -> None:
        """Check that a cloned step carries no fitted state."""
        if self.trusts(name):
            return
        for part, state in find_fitted_state(name, step, set(self.trusted)):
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
        """Check that a fitted step treats each row on its own."""
        if self.trusts(name):
            return
        for part in find_batch_statistics(name, step, X, output, set(self.trusted)):
            self._report(
                f"Step {part!r} learns from the rows it transforms: its output for a "
                "row changes with the other rows in the batch, so test rows inform "
                "each other. Use a transformer that learns its statistics in fit, "
                "such as StandardScaler or SimpleImputer. If this is intended, as "
                f"for a window over earlier rows, pass trusted=[{part!r}].",
                invalidates=True,
            )

    def report_closed_search(self, name: str) -> None:
        """Report a final search that earlier steps cannot be moved into."""
        if not self.trusts(name):
            self._report(
                f"Step {name!r} is a search without an `estimator` parameter, so the "
                "steps before it cannot be refitted inside its folds and would see "
                "their test rows. Put those steps inside the search, or pass "
                f"trusted=[{name!r}]."
            )

    def check_late_searches(self, steps: Sequence[tuple[str, BaseEstimator]]) -> None:
        """Check that no search reports scores after other steps saw all its rows."""
        active = [(name, step) for name, step in steps if not is_passthrough(step)]
        for name, step in active[1:]:
            if self.trusts(name):
                continue
            message = (
                f"Step {name!r} holds a search that is not the last step of this "
                "pipeline, so the steps before it see its test rows and its scores may "
                "be too good. Make the search itself the last step, or put those steps "
                f"inside it. If you do not use its scores, pass trusted=[{name!r}]."
            )
            is_last_pipeline = step is steps[-1][1] and isinstance(step, Pipeline)
            if any(map(is_nested_search, parts_of(step).values())):
                self._report(message)
            elif is_last_pipeline and is_search(last_step(step)):
                # It has no outer score, so only its tuning suffers.
                warn_of_leak(message)

    def check_validation_sets(
        self,
        pipeline: Pipeline,
        routes: Mapping[str, Mapping[str, ParamMapping]],
        params: Params,
        X: MatrixLike,
    ) -> None:
        """Check that no step gets validation rows that skip the steps before it.

        `routes` maps each step's name and method to the names of its `params`.
        """
        earlier: list[str] = []
        for name, step in pipeline.steps:
            if is_passthrough(step) or is_sampler(step):
                continue
            is_checked = earlier and not self.trusts(name)
            route = routes.get(name, {}).get("fit", {}) if is_checked else {}
            for keyword, passed in route.items():
                is_transformed = keyword in (pipeline.transform_input or ())
                if not is_transformed and may_hold_raw_rows(keyword, params[passed], X):
                    self._report(
                        f"Step {name!r} gets {keyword} as it was passed: the steps "
                        f"{earlier} do not transform it, so early stopping would go by "
                        "wrong scores. Use a FoldSafePipeline with validation=, which "
                        "holds rows out and transforms them, or with metadata routing "
                        f"and transform_input=[{keyword.rpartition('__')[2]!r}]. If "
                        "the rows are transformed already, use a FoldSafePipeline "
                        f"with trusted=[{name!r}]."
                    )
            earlier.append(name)

    def trusts(self, name: str) -> bool:
        """Tell whether a step, or a part of one, is exempt from the checks."""
        return self.on_leak == "ignore" or any(
            f"{name}__".startswith(f"{outer}__") for outer in self.trusted
        )

    def _report(self, message: str, *, invalidates: bool = False) -> None:
        """Raise or warn. A leak `invalidates` the score of a search around it."""
        if self.on_leak == "raise":
            raise LeakageError(message)
        warn_of_leak(message, invalidates=invalidates)


def find_fitted_state(
    name: str, step: BaseEstimator, trusted: set[str]
) -> Iterator[tuple[str, str]]:
    """Yield the name and a description of each part of a cloned step that is fitted."""
    if name in trusted:
        return
    # Other subclasses are searched as a whole, since their own code may hold state.
    adapter = inherited_adapter(step) if is_sequence(step) else adapter_for(step)
    if adapter is None or adapter.layout == "wrapper":
        if state := _describe(step):
            yield name, state
        return
    trusted = trusted | trusted_within(name, step)
    for child_name, child in adapter.children(step):
        yield from find_fitted_state(
            adapter.part_name(name, child_name), child, trusted
        )


def _has_learnt(value: object) -> bool:
    """Tell whether a value is an estimator that knows more than its input's shape."""
    if not is_estimator(value):
        return False
    learnt = {
        name
        for name, held in getattr(value, "__dict__", {}).items()
        if name.endswith("_") and not name.startswith("_") and not _is_blank(held)
    }.difference(_SHAPE_ONLY)
    if learnt and hasattr(value, "get_params"):
        learnt.difference_update(value.get_params(deep=False))
    return bool(learnt) or _says_it_is_fitted(value)


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, list | dict | set) and not value)


def _says_it_is_fitted(value: BaseEstimator) -> bool:
    """Tell whether a model reports that it is fitted, and its clone does not."""
    try:
        return (
            value.__sklearn_is_fitted__() and not clone(value).__sklearn_is_fitted__()
        )
    except (AttributeError, TypeError, ValueError, RuntimeError):
        # It lacks the method, or cannot be cloned.
        return False


def _is_rebuilt_by_clone(value: BaseEstimator) -> bool:
    """Tell whether ``clone`` makes a new estimator from this one's parameters."""
    hook = getattr(type(value), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
    return (
        is_estimator(value)
        and hasattr(value, "get_params")
        and (hook is BaseEstimator.__sklearn_clone__)
    )


def _describe(value: BaseEstimator) -> str | None:
    """Describe the fitted state in a cloned step or parameter value, if any."""
    if isinstance(value, SCALARS):
        return None
    adapter = inherited_adapter(value)
    if adapter and adapter.keeps_fitted_children:
        kinds = [type(child).__name__ for _, child in adapter.children(value)]
        return f"a frozen {' and '.join(kinds)}"
    if _is_rebuilt_by_clone(value):
        settings = value.get_params(deep=False)
        if settings.get("prefit") is True:
            return f"the prefit estimator of {type(value).__name__}"
        if is_sequence(value):
            leaks = find_fitted_state("", value, set())
            return next((state for _, state in leaks), None)
        return _describe(settings) or _describe_code(type(value))
    if type(value) in (list, tuple, dict):
        return next(filter(None, map(_describe, referents(value))), None)
    fitted = next(filter(_has_learnt, reachable(value)), None)
    if fitted is not None:
        return f"a fitted {type(fitted).__name__}"
    return _describe_code(type(value)) if is_estimator(value) else None


def _describe_code(kind: type) -> str | None:
    """Describe the fitted state that a user's class holds or its methods name."""
    owners = users_classes(kind)
    if not owners:
        return None
    held = [m for c in owners for m in vars(c).values() if _has_learnt(m)]
    fitted = next(filter(_has_learnt, reachable([held, kind, own_methods(kind)])), None)
    return None if fitted is None else f"a fitted {type(fitted).__name__}"
