"""Moving the steps that stand before a search into each of its folds."""

from collections.abc import Callable, Iterator
from typing import Any

from .._composites.registry import register_adapter
from .._engine.nested_cv import fit_search
from .._utils.estimators import is_search
from .._utils.fixes.estimators import fit_context
from .._utils.fixes.scoring import scorer_parts
from .._utils.metadata_routing import ParamMapping, routes_to_steps, routing_is_on
from .adapter import FoldSafePipelineAdapter
from .fitted import Steps, without_samplers
from .guarded import GuardedSteps


class PreprocessedModel(GuardedSteps):
    """A pipeline that goes by the parameter names of its last step.

    It takes the place of a search's estimator, so the search keeps its grid, its
    results and its ``refit`` rule exactly as the user wrote them.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = super().get_params(deep=False)
        return own | self.steps[-1][1].get_params() if deep else own

    def set_params(self, **params: Any) -> "PreprocessedModel":
        self.steps[-1][1].set_params(**params)
        return self

    def _full_name(self, parameter: str) -> str:
        return f"{self.steps[-1][0]}__{parameter}"

    def _routes_to_steps(self, method: str, route: ParamMapping) -> dict[str, Any]:
        if not routing_is_on():
            earlier = dict(self.steps[:-1])
            route = {
                keyword
                if keyword.split("__")[0] in earlier
                else self._full_name(keyword): name
                for keyword, name in route.items()
            }
        return super()._routes_to_steps(method, route)

    @fit_context(prefer_skip_nested_validation=False)
    def fit(self, X: Any, y: Any = None, **params: Any) -> "PreprocessedModel":
        self._fit_clones("fit", X, y, params)
        return self


register_adapter(PreprocessedModel, FoldSafePipelineAdapter())


class ScoresLastStep:
    """Gives a user's scorer the bare model and transformed rows it was written for."""

    def __init__(self, scorer: Any) -> None:
        self.__wrapped__ = scorer

    def __call__(self, model: Any, X: Any, *y: Any, **params: Any) -> Any:
        if isinstance(model, PreprocessedModel):
            *earlier, (name, model) = model.steps_
            X = without_samplers([*earlier, (name, "passthrough")]).transform(X)
        return self.__wrapped__(model, X, *y, **params)

    def __getattr__(self, name: str) -> Any:
        # The scorer's name and its requests for metadata show through.
        if name.startswith("__") and name != "__name__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)


def _wrapped(scoring: Any) -> Any:
    if isinstance(scoring, dict):
        return {name: _wrapped(scorer) for name, scorer in scoring.items()}
    is_own = callable(scoring) and scorer_parts(scoring) is None
    return ScoresLastStep(scoring) if is_own else scoring


def _unwrapped(scoring: Any) -> Any:
    if isinstance(scoring, dict):
        return {name: _unwrapped(scorer) for name, scorer in scoring.items()}
    return scoring.__wrapped__ if isinstance(scoring, ScoresLastStep) else scoring


def _convert_scorers(search: Any, convert: Callable[[Any], Any]) -> None:
    for holder in _holders(search):
        for name in {"scoring", "scorer_"}.intersection(vars(holder)):
            setattr(holder, name, convert(vars(holder)[name]))


def fit_around_search(
    pipeline: GuardedSteps, steps: Steps, X: Any, y: Any, params: dict[str, Any]
) -> tuple[Steps | None, Any]:
    """Fit a final search on the raw rows, with the other steps inside it.

    Return the other steps as fitted with the final model, if there is one, and
    the fitted search, which then holds the bare model again.
    """
    *earlier, (name, search) = steps
    innermost = list(_holders(search))[-1]
    settings = pipeline.get_params(deep=False) | {
        "steps": [*earlier, (name, innermost.estimator)]
    }
    innermost.estimator = PreprocessedModel(**settings)
    _convert_scorers(search, _wrapped)
    search = fit_search(search, X, y, _as_named_for_search(steps, params))
    _convert_scorers(search, _unwrapped)
    whole = getattr(search, "best_estimator_", None)
    for holder in list(_holders(search)):
        if isinstance(holder.estimator, PreprocessedModel):
            holder.estimator = holder.estimator.steps[-1][1]
        if isinstance(vars(holder).get("best_estimator_"), PreprocessedModel):
            model = holder.best_estimator_ = holder.best_estimator_[-1]
            vars(holder).pop("feature_names_in_", None)
            if hasattr(model, "feature_names_in_"):
                vars(holder)["feature_names_in_"] = model.feature_names_in_
    return (None if whole is None else whole.steps_[:-1]), search


def _holders(search: Any) -> Iterator[Any]:
    """Yield a search and the searches within it, outermost first."""
    yield search
    for inner in (search.estimator, vars(search).get("search_")):
        if is_search(inner) and hasattr(inner, "estimator"):
            yield from _holders(inner)


def _as_named_for_search(steps: Steps, params: dict[str, Any]) -> dict[str, Any]:
    """Check metadata as a pipeline would, and drop the search's own prefix."""
    route = {name: name for name in params if name != "groups"}
    routes_to_steps(without_samplers(steps), "fit", route)
    if routing_is_on():
        return params
    renamed = {}
    for name, value in params.items():
        short = name.removeprefix(f"{steps[-1][0]}__")
        if short != name and short.split("__")[0] in dict(steps[:-1]):
            raise ValueError(
                f"{name} is ambiguous: a step of that name stands both before the "
                "search and inside it. Rename one of the two."
            )
        renamed[short] = value
    return renamed
