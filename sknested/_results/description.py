"""What a result records about how the search was run, as text and numbers."""

import platform
import sys
from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np
import scipy
import sklearn
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from .._composites.base import TIME_ORDER
from .._composites.inputs import is_pairwise
from .._model_selection.nested_splits import NestedSplits
from .._model_selection.refit import OneStandardError
from .._model_selection.time_order import TIME_SPLITTERS
from .._scoring.metric_info import metric_info_of
from .._scoring.scorers import NamedScorer, picking_scoring
from .._utils.data import Dataset
from .._utils.estimators import (
    SearchInfo,
    is_estimator,
    is_fold_safe,
    is_passthrough,
    kinds_of_candidate,
    parameter_spaces,
    parts_of,
    searched_estimator,
)
from .._utils.fixes.search import BaseSearchCV
from .._utils.formatting import format_code
from .._utils.typing import CVLike, Params
from .._version import __version__
from .data import digest_of

# The arguments that decide which candidates a search tries.
_SEARCH_SETTINGS = (
    "n_iter",
    "n_trials",
    "n_candidates",
    "factor",
    "resource",
    "min_resources",
    "max_resources",
    "aggressive_elimination",
    "random_state",
)
_LONGEST_SPLITTER = 250


def describe_run(info: SearchInfo, splits: NestedSplits, data: Dataset) -> Params:
    """Return plain data on the fit of a search, or of an untuned estimator."""
    versions = {
        "Python": platform.python_version(),
        "sknested": __version__,
        "scikit-learn": sklearn.__version__,
        "NumPy": np.__version__,
        "SciPy": scipy.__version__,
    }
    description = describe_search(info)
    if splits.inner:
        description["inner_cv"] = describe_cv(splits.inner_splitter)
    if splits.inner and splits.time_order is not None:
        description |= _describe_short_history(splits)
    return description | {
        "outer_cv": describe_cv(splits.outer_splitter),
        "digest": digest_of(data.X),
        "metadata": digest_metadata(data),
        "versions": versions | _other_versions([info.search, *info.kinds]),
    }


def _describe_short_history(splits: NestedSplits) -> Params:
    """Return how far time-ordered splits fall short of their splitters' numbers."""
    outer, n_outer = splits.outer_splitter, len(splits.outer)
    n_drawn = outer.n_splits if isinstance(outer, TIME_SPLITTERS) else n_outer
    fewest = min(map(len, splits.inner))
    return {
        "n_left_out": n_drawn - n_outer,
        "fewest_inner_splits": fewest if fewest < len(splits.inner[-1]) else None,
    }


def describe_search(info: SearchInfo) -> Params:
    """Return the steps of the model and, for a search, its candidates and rules."""
    search, model = info.search, info.estimator
    spaces = parameter_spaces(search) if info.is_search else []
    steps = _describe_steps(model, spaces)
    description: Params = {
        "steps": steps,
        "step_starts": steps,
        "is_pairwise": is_pairwise(model),
    }
    if is_fold_safe(model):
        description["validation"] = format_code(model.validation)
    if not info.is_search:
        return description
    settings = [
        f"{name}={format_code(vars(search)[name])}"
        for name in _SEARCH_SETTINGS
        if name in vars(search)
    ]
    return description | {
        "search": type(search).__name__
        + (f"({', '.join(settings)})" if settings else ""),
        "space": [
            {name: format_code(values) for name, values in space.items()}
            for space in spaces
        ],
        "inner_metric": _describe_metric(search),
        "rule": _describe_rule(getattr(search, "refit", True)),
    }


def describe_cv(cv: CVLike) -> str | None:
    """Return a splitter with its arguments, or None for splits given as indices."""
    if not hasattr(cv, "split"):
        return f"cv={cv}" if isinstance(cv, Integral) else None
    text = format_code(cv)
    is_plain = text.endswith(")") and "array([" not in text
    return text if is_plain and len(text) <= _LONGEST_SPLITTER else type(cv).__name__


def changed_steps(description: Params, info: SearchInfo) -> list[str] | None:
    """Return the steps of a search, if they are not those that were described."""
    now: list[str] = describe_search(info)["steps"]
    starts: list[str] = description.get("step_starts", now)
    is_same = len(now) == len(starts) and all(map(str.startswith, now, starts))
    return None if is_same else now


def digest_metadata(data: Dataset) -> dict[str, str | None]:
    """Return the digest of each fit parameter, which is None unless it is per row."""
    return {
        name: digest_of(value) if name in data.per_row else None
        for name, value in data.params.items()
        if value is not None and name != TIME_ORDER
    }


def _describe_steps(model: BaseEstimator, spaces: Sequence[Mapping]) -> list[str]:
    """Return the text of each step of a model, or "<name>" if the search chooses it.

    `spaces` are the search's grids. A value that all of them set is never used, so it
    is not shown.
    """
    names = {name for space in spaces for name in space}
    tuned = {name for name in names if all(name in space for space in spaces)}
    if not isinstance(model, Pipeline):
        return [_describe_step(model, tuned, "")]
    # Steps that were moved inside a search leave it the last step's own names.
    if not any(name.split("__")[0] in dict(model.steps) for name in names):
        tuned = {f"{model.steps[-1][0]}__{name}" for name in tuned}
    return [
        f"<{name}>" if name in tuned else _describe_step(step, tuned, f"{name}__")
        for name, step in model.steps
        if name in names or not is_passthrough(step)
    ]


def _describe_step(step: BaseEstimator, tuned: set[str], prefix: str) -> str:
    """Return a step's text, with a mark for those of `tuned` that have its `prefix`."""
    own = {name.removeprefix(prefix) for name in tuned if name.startswith(prefix)}
    return format_code(step, own)


def _describe_metric(search: BaseEstimator) -> str | None:
    """Return the label of the metric that picks winners, if it is known."""
    scoring = picking_scoring(search)
    if callable(scoring) or (scoring is None and isinstance(search, BaseSearchCV)):
        scorer = NamedScorer("score", check_scoring(search, scoring))
        return metric_info_of(scorer, search).label
    return scoring if isinstance(scoring, str) else None


def _describe_rule(refit: object) -> str | None:
    if isinstance(refit, OneStandardError):
        return f"one_standard_error({format_code(dict(refit.simpler))})"
    return format_code(refit) if callable(refit) else None


def _other_versions(estimators: list[BaseEstimator]) -> dict[str, str]:
    """Return the versions of the other libraries that some estimators draw on."""
    versions: dict[str, str] = {}
    parts = (part for estimator in estimators for part in parts_of(estimator).values())
    for estimator in filter(is_estimator, parts):
        if searched_estimator(estimator) is not estimator:  # its grid may hold more
            versions |= _other_versions(kinds_of_candidate(estimator))
        package = type(estimator).__module__.partition(".")[0]
        version = getattr(sys.modules.get(package), "__version__", None)
        if isinstance(version, str) and package not in ("sklearn", "sknested"):
            versions[package] = version
    return versions
