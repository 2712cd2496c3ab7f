"""Reaching the steps that stand before a search in a stock ``Pipeline``.

The pipeline hands its last step only their output, for which they have seen all rows.
The steps and their input are therefore read from the calls that led to the search.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import FrameType
from typing import NamedTuple

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from .._composites.inputs import may_overwrite_input
from .._model_selection.indices import Split
from .._utils.data import Dataset, DataSubset
from .._utils.estimators import (
    is_estimator,
    is_nested_search,
    is_passthrough,
    is_sampler,
)
from .._utils.indexing import (
    copy_data,
    copy_fit_params,
    count_rows,
    is_same_data,
    take_rows,
)
from .._utils.metadata_routing import routes_to_steps
from .._utils.search_info import SearchInfo
from .._utils.steps import fit_inner_step, is_fold_safe
from .._utils.typing import MatrixLike, Params, VectorLike
from .._utils.warning_log import WarningLog

_FIT_METHODS = ("fit", "fit_transform", "fit_predict")


class Step(NamedTuple):
    """An unfitted step, and the keyword arguments for each of its methods."""

    name: str
    estimator: BaseEstimator
    params: dict[str, Params]


@dataclass(frozen=True)
class EarlierSteps:
    """The steps before a search, and the number of rows that the pipeline got."""

    steps: tuple[Step, ...]
    n_rows: int

    def fit(self, train: DataSubset, split: Split) -> "FittedSteps":
        """Fit clones of the steps on `train`, the training rows of a split."""
        (X, y, params), rows, fitted = train, split.train.positions(), []

        def in_rows(value: object) -> object:
            return take_rows(value, rows) if count_rows(value) == self.n_rows else value

        for name, estimator, by_method in self.steps:
            own = {
                method: copy_fit_params({k: in_rows(v) for k, v in keywords.items()})
                for method, keywords in by_method.items()
            }
            step, X, y = fit_inner_step(clone(estimator), X, y, own)
            fitted += [] if is_sampler(step) else [(name, step)]
        return FittedSteps(fitted, DataSubset(X, y, params))

    def around(self, model: BaseEstimator) -> Pipeline:
        """Return an unfitted model with the steps in front."""
        return _as_pipeline([step[:2] for step in self.steps], model)

    def in_front_of(self, info: SearchInfo) -> SearchInfo:
        """Return a search's classification with the steps before each of its models."""
        return replace(
            info,
            estimator=self.around(info.estimator),
            model=self.around(info.model),
            kinds=[self.around(kind) for kind in info.kinds],
        )


class FittedSteps(NamedTuple):
    """The fitted transformers by name, and what the last one passed on in training."""

    transformers: list[tuple[str, BaseEstimator]]
    output: DataSubset

    def transform(self, X: MatrixLike) -> MatrixLike:
        """Return rows as the model after the steps gets them."""
        for _, step in self.transformers:
            X = step.transform(X)
        return X

    def around(self, model: BaseEstimator) -> BaseEstimator:
        """Return a fitted model with the steps in front."""
        return _as_pipeline(self.transformers, model) if self.transformers else model


def _as_pipeline(
    steps: list[tuple[str, BaseEstimator]], model: BaseEstimator
) -> Pipeline:
    names = [name for name, _ in steps] + ["search"]
    if len(set(names)) < len(names):  # nested pipelines may repeat a name
        names = [f"{name}-{idx}" for idx, name in enumerate(names)]
    return Pipeline(list(zip(names, [step for _, step in steps] + [model])))


def find_earlier_steps(
    search: BaseEstimator, data: Dataset, log: WarningLog
) -> tuple[EarlierSteps, Dataset] | None:
    """Return the steps that made a search's `data`, and their input with its metadata.

    The result is None if there are none. It is also None if they cannot be run again,
    which goes to `log` as a leak.
    """
    steps: list[Step] = []
    X, y, cause, is_wrapped = data.X, data.y, None, False
    for owner, frames in _callers(search):
        if is_nested_search(owner):
            break  # it reports the score, and has dealt with the steps before it
        is_wrapped |= not isinstance(owner, Pipeline)
        if is_fold_safe(owner) or not isinstance(owner, Pipeline):
            continue
        # All steps but the last are fitted in a loop, which has this variable.
        n_earlier = frames[0].f_locals.get("step_idx", len(owner.steps) - 1)
        earlier = [s for s in owner.steps[:n_earlier] if not is_passthrough(s[1])]
        if not earlier:
            continue
        call, routed = next(filter(_is_stock_call, frames), None), {}
        if is_wrapped:
            cause = "the search is wrapped in another estimator"
        elif call is None:
            cause = f"{type(owner).__name__} fits them in a way of its own"
        else:
            X, y, params = (call.f_locals[name] for name in ("X", "y", "params"))
            routed = routes_to_steps(owner, call.f_code.co_name, params)
            if params.keys() & set(owner.transform_input or ()):
                cause = "they also transform metadata"
        steps[:0] = [Step(n, clone(step), routed.get(n, {})) for n, step in earlier]
    if not steps:
        return None
    if not cause and data.per_row and count_rows(X) != data.n_rows:
        cause = "the search's metadata is for the resampled rows"
    if not cause and _overwrite_input(steps, X, y):
        cause = "one of them has overwritten its input"
    if cause:
        log.leak(
            f"The steps {[step.name for step in steps]} of a Pipeline were fitted "
            "before the search, and so on its outer test rows. They cannot be fitted "
            f"again in each fold, since {cause}. Use a FoldSafePipeline that ends in "
            "the search, or put the whole pipeline inside the search."
        )
        return None
    given = Dataset.checked(X, y, data.params)
    return EarlierSteps(tuple(steps), given.n_rows), given


def _is_stock_call(frame: FrameType) -> bool:
    """Tell whether a frame is the public method of a library's pipeline."""
    return (
        frame.f_globals.get("__name__") in ("sklearn.pipeline", "imblearn.pipeline")
        and frame.f_code.co_name in _FIT_METHODS
        and all(name in frame.f_locals for name in ("X", "y", "params"))
    )


def _overwrite_input(steps: list[Step], X: MatrixLike, y: VectorLike | None) -> bool:
    """Tell whether the steps that get the pipeline's own `X` write into it."""
    for _, estimator, params in steps:
        if not may_overwrite_input(estimator):
            return False
        # A trial cannot show this for a step that finds nothing left to change.
        if getattr(estimator, "copy", None) is False:
            return True
        given = copy_data(X)
        output = fit_inner_step(clone(estimator), given, copy_data(y), params)[1]
        if not is_same_data(given, X):
            return True
        if output is not given:
            return False
    return False


def _callers(search: BaseEstimator) -> Iterator[tuple[BaseEstimator, list[FrameType]]]:
    """Yield each estimator whose fit led to the search's, with its calls.

    Both come innermost first.
    """
    calls: dict[int, tuple[BaseEstimator, list[FrameType]]] = {}
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name in (*_FIT_METHODS, "_fit"):
            owner = frame.f_locals.get("self")
            if owner is not search and is_estimator(owner):
                calls.setdefault(id(owner), (owner, []))[1].append(frame)
        frame = frame.f_back
    return iter(calls.values())
