"""Moving the steps that stand before a search into each of its folds."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from sklearn.base import BaseEstimator

from .._composites.registry import split_metadata
from .._engine.nested_cv import fit_search
from .._utils.data import DataSubset
from .._utils.fixes.callbacks import callback_task
from .._utils.fixes.scoring import scorer_parts
from .._utils.metadata_routing import requested_by, routing_is_on
from .._utils.typing import MatrixLike, Params, Scorer, ScoringLike, VectorLike
from .fold_safe import FoldSafePipeline
from .steps import (
    ByStep,
    Steps,
    can_hold_steps,
    clone_steps,
    input_of_last_step,
    result_after_fit,
)
from .validation_split import SPLIT_KEYWORDS

T = TypeVar("T")


class PreprocessedModel(FoldSafePipeline):
    """A `FoldSafePipeline` that goes by the parameter names of its last step.

    It replaces the estimator of a final search, so that the search keeps its grid, its
    results and its ``refit`` rule as the user wrote them. The searches of the outer
    folds keep it, since each of their models needs its own fitted steps.
    """

    def get_params(self, deep: bool = True) -> Params:
        own = super().get_params(deep=False)
        return own | self.steps[-1][1].get_params() if deep else own

    def set_params(self, **params: Any) -> "PreprocessedModel":
        self.steps[-1][1].set_params(**params)
        return self

    def _full_name(self, parameter: str) -> str:
        return f"{self.steps[-1][0]}__{parameter}"

    def _divide_metadata(self, method: str, params: dict[str, T]) -> ByStep[T]:
        def full_name(keyword: str) -> str:
            if keyword in SPLIT_KEYWORDS:
                is_complete = keyword not in split_metadata(self.steps[-1][1])
            else:
                is_for_earlier_step = keyword.split("__")[0] in dict(self.steps[:-1])
                is_complete = is_for_earlier_step or keyword == "sample_weight"
            return keyword if is_complete else self._full_name(keyword)

        if not routing_is_on():
            params = {full_name(keyword): value for keyword, value in params.items()}
        return super()._divide_metadata(method, params)


class ScoresLastStep:
    """Gives a user's scorer the bare model and transformed rows it was written for."""

    def __init__(self, scorer: Scorer) -> None:
        self.__wrapped__ = scorer

    def __call__(
        self, model: BaseEstimator, X: MatrixLike, *y: VectorLike, **params: Any
    ) -> float:
        if isinstance(model, PreprocessedModel):
            model, X = model[-1], input_of_last_step(model.steps_, X, {})
        return self.__wrapped__(model, X, *y, **params)  # type: ignore[return-value]

    def __getattr__(self, name: str) -> Any:
        # The scorer's name and its requests for metadata are the wrapper's too.
        if name.startswith("__") and name != "__name__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)


def with_steps_inside(
    pipeline: FoldSafePipeline, params: Params
) -> tuple[BaseEstimator, Params]:
    """Return an unfitted copy of the final search that tunes the whole pipeline.

    Also return the pipeline's fit parameters under the names that this search takes.
    """
    *earlier, (name, search) = clone_steps(pipeline.steps)
    innermost = list(_searches_in(search))[-1]
    steps = [*earlier, (name, innermost.estimator)]
    innermost.estimator = PreprocessedModel(
        **pipeline.get_params(deep=False) | {"steps": steps}
    )
    _convert_scorers(search, _wrapped)
    return search, _as_named_for_search(pipeline, params)


def fit_around_search(
    pipeline: FoldSafePipeline, method: str, data: DataSubset
) -> tuple[Steps, MatrixLike | None]:
    """Fit a final search on the raw rows, with the other steps inside it.

    Return the fitted steps, whose search holds the bare model again, and the result
    of the pipeline's `method`.
    """
    name, (X, y, params) = pipeline.steps[-1][0], data
    search, renamed = with_steps_inside(pipeline, params)
    with callback_task(pipeline, 1, X, y) as subtask, subtask(name):
        search = fit_search(search, X, y, renamed)
    whole = getattr(search, "best_estimator_", None)
    if whole is None:
        whole = _fit_earlier_steps(pipeline, data)
    _take_steps_out(search)
    fitted = [*whole.steps_[:-1], (name, search)]
    return fitted, result_after_fit(fitted, method, X)


def _fit_earlier_steps(pipeline: FoldSafePipeline, data: DataSubset) -> BaseEstimator:
    """Fit all steps but the search, which has no final model to take them from."""
    *earlier, (name, _) = pipeline.steps
    head = pipeline._with_steps([*earlier, (name, "passthrough")])
    head.validation = None
    wanted = [n for n in data.params if n.split("__")[0] in dict(earlier)]
    if routing_is_on():
        wanted = list(requested_by(head, "fit", data.params))
    return head.fit(data.X, data.y, **{n: data.params[n] for n in wanted})


def _take_steps_out(search: BaseEstimator) -> None:
    """Give a fitted search its bare model and its own scorers back."""
    _convert_scorers(search, _unwrapped)
    for inner in list(_searches_in(search)):
        if isinstance(inner.estimator, PreprocessedModel):
            inner.estimator = inner.estimator.steps[-1][1]
        if isinstance(vars(inner).get("best_estimator_"), PreprocessedModel):
            model = inner.best_estimator_ = inner.best_estimator_[-1]
            vars(inner).pop("feature_names_in_", None)
            if hasattr(model, "feature_names_in_"):
                vars(inner)["feature_names_in_"] = model.feature_names_in_


def _searches_in(search: BaseEstimator) -> Iterator[BaseEstimator]:
    """Yield a search and the searches within it, outermost first."""
    yield search
    for inner in (search.estimator, vars(search).get("search_")):
        if can_hold_steps(inner):
            yield from _searches_in(inner)


def _wrapped(scoring: ScoringLike) -> ScoringLike:
    is_users = callable(scoring) and scorer_parts(scoring) is None
    return ScoresLastStep(scoring) if is_users else scoring  # type: ignore[arg-type]


def _unwrapped(scoring: ScoringLike) -> ScoringLike:
    return scoring.__wrapped__ if isinstance(scoring, ScoresLastStep) else scoring


def _convert_scorers(search: BaseEstimator, convert: Callable) -> None:
    """Replace each scorer of a search, and of the searches within it."""
    for inner in _searches_in(search):
        for name in {"scoring", "scorer_"}.intersection(vars(inner)):
            scoring = vars(inner)[name]
            if isinstance(scoring, dict):
                setattr(inner, name, {n: convert(s) for n, s in scoring.items()})
            else:
                setattr(inner, name, convert(scoring))


def _as_named_for_search(pipeline: FoldSafePipeline, params: Params) -> Params:
    """Check metadata as a pipeline would, and drop the search's own prefix."""
    given = [n for n, value in params.items() if n != "groups" and value is not None]
    pipeline._divide_metadata("fit", {name: name for name in given})
    if routing_is_on():
        return params
    *earlier, (search_name, _) = pipeline.steps
    renamed = {}
    for name, value in params.items():
        short = name.removeprefix(f"{search_name}__")
        if short != name and short.split("__")[0] in dict(earlier):
            raise ValueError(
                f"{name} is ambiguous: a step of that name stands both before the "
                "search and inside it. Rename one of the two."
            )
        renamed[short] = value
    return renamed
