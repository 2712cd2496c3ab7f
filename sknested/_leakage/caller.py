"""Reaching the steps that stand before a search in a stock ``Pipeline``.

The pipeline hands its last step only their output, for which they have seen all rows.
The steps and their input are therefore read from the calls that led to the search.
"""

import copy
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import FrameType
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from .._composites.inputs import may_overwrite_input
from .._model_selection.indices import Split
from .._utils.data import Dataset, DataSubset
from .._utils.estimators import (
    SearchInfo,
    fit_inner_step,
    is_estimator,
    is_fold_safe,
    is_nested_search,
    is_passthrough,
    is_sampler,
    parts_of,
    tags_of,
)
from .._utils.indexing import (
    copy_data,
    copy_fit_params,
    count_rows,
    is_same_data,
    take_rows,
)
from .._utils.metadata_routing import (
    requested_by,
    routes_to_steps,
    routing_is_on,
    select_params,
)
from .._utils.typing import MatrixLike, Params
from .._utils.warning_log import WarningLog

_FIT_METHODS = ("fit", "fit_transform", "fit_predict")
_BOOKKEEPING = {"n_features_in_", "feature_names_in_", "is_fitted_"}


class Step(NamedTuple):
    """A step, and the keyword arguments for each of its methods, on all rows."""

    name: str
    estimator: BaseEstimator
    params: dict[str, Params]

    def keywords(self, method: str, rows: np.ndarray, n_rows: int) -> Params:
        """Return a copy of one method's arguments, for some of the `n_rows` rows."""
        given = self.params.get(method, {}).items()
        return copy_fit_params(
            {k: take_rows(v, rows) if count_rows(v) == n_rows else v for k, v in given}
        )


@dataclass(frozen=True)
class EarlierSteps:
    """The steps before a search, and the number of rows that the pipeline got."""

    steps: tuple[Step, ...]
    n_rows: int

    def fit(self, train: DataSubset, split: Split) -> "FittedSteps":
        """Fit clones of the steps on `train`, the training rows of a split."""
        (X, y, params), rows, fitted = train, split.train.positions(), []
        for step in self.steps:
            own = {m: step.keywords(m, rows, self.n_rows) for m in step.params}
            model, X, y = fit_inner_step(clone(step.estimator), X, y, own)
            fitted += [] if is_sampler(model) else [step._replace(estimator=model)]
        return FittedSteps(DataSubset(X, y, params), fitted, self.n_rows)

    def around(self, model: BaseEstimator) -> Pipeline:
        """Return an unfitted model with the steps in front."""
        return _as_pipeline(self.steps, model)

    def in_front_of(self, info: SearchInfo) -> SearchInfo:
        """Return a search's classification with the steps before each of its models."""
        return replace(
            info,
            estimator=self.around(info.estimator),
            model=self.around(info.model),
            kinds=[self.around(kind) for kind in info.kinds],
        )


class FittedSteps(NamedTuple):
    """What some steps passed on in training, and the fitted transformers among them."""

    output: DataSubset
    transformers: Sequence[Step] = ()
    n_rows: int = 0

    def transform(self, X: MatrixLike, rows: np.ndarray) -> MatrixLike:
        """Return `X`, the data of some `rows`, as the model after the steps gets it."""
        for step in self.transformers:
            keywords = step.keywords("transform", rows, self.n_rows)
            X = step.estimator.transform(X, **keywords)
        return X

    def around(self, model: BaseEstimator) -> BaseEstimator:
        """Return a fitted model with the steps in front."""
        return _as_pipeline(self.transformers, model) if self.transformers else model


def _as_pipeline(steps: Sequence[Step], model: BaseEstimator) -> Pipeline:
    names = [step.name for step in steps] + ["search"]
    if len(set(names)) < len(names):  # nested pipelines may repeat a name
        names = [f"{name}-{idx}" for idx, name in enumerate(names)]
    return Pipeline(list(zip(names, [step.estimator for step in steps] + [model])))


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
            for name, step in earlier if routing_is_on() else ():
                route = requested_by(step, "transform", params)
                routed.setdefault(name, {})["transform"] = select_params(route, params)
        steps[:0] = [Step(name, step, routed.get(name, {})) for name, step in earlier]
    if not steps:
        return None
    if not cause and data.per_row and count_rows(X) != data.n_rows:
        cause = "the search's metadata is for the resampled rows"
    if not cause and _overwrite_input(steps, X):
        cause = "one of them may have overwritten its input"
    if cause and not any(_learns(step.estimator) for step in steps):
        return None
    if cause:
        log.leak(
            f"The steps {[step.name for step in steps]} of a Pipeline were fitted "
            "before the search, and so on its outer test rows. They cannot be fitted "
            f"again in each fold, since {cause}. Use a FoldSafePipeline that ends in "
            "the search, or put the whole pipeline inside the search."
        )
        return None
    given = Dataset.checked(X, y, data.params)
    unfitted = (step._replace(estimator=clone(step.estimator)) for step in steps)
    return EarlierSteps(tuple(unfitted), given.n_rows), given


def _learns(step: BaseEstimator) -> bool:
    return is_sampler(step) or tags_of(step).requires_fit


def _is_stock_call(frame: FrameType) -> bool:
    """Tell whether a frame is the public method of a library's pipeline."""
    return (
        frame.f_globals.get("__name__") in ("sklearn.pipeline", "imblearn.pipeline")
        and frame.f_code.co_name in _FIT_METHODS
        and all(name in frame.f_locals for name in ("X", "y", "params"))
    )


def _overwrite_input(steps: list[Step], X: MatrixLike) -> bool:
    """Tell whether the fitted steps that got the pipeline's own `X` wrote into it.

    If they did, they now fail on it or change it again. A frame cannot be made
    read-only, so a step that has learnt something and hands it back counts too: it may
    just have nothing left to change.
    """
    for _, step, params in steps:
        if is_sampler(step) or not may_overwrite_input(step):
            return False
        settings = parts_of(step).items()
        if any(name.endswith("copy") and on is False for name, on in settings):
            return True
        given = copy_data(X)
        if isinstance(given, np.ndarray):
            given.flags.writeable = False
        try:
            output = copy.deepcopy(step).transform(given, **params.get("transform", {}))
            if not is_same_data(given, X):
                return True
            if output is not given:
                return False
        except (ValueError, LookupError, TypeError, AttributeError):
            return True
        learnt = vars(step).keys() - step.get_params(deep=False).keys() - _BOOKKEEPING
        if not isinstance(X, np.ndarray) and any(name[0] != "_" for name in learnt):
            return True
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
