"""Checks of the rows that a model stops on: the user's own, or those held out."""

from collections.abc import Callable, Iterator
from numbers import Real

from sklearn.base import BaseEstimator

from .._composites.base import TIME_ORDER
from .._composites.registry import split_metadata, split_routes
from .._model_selection.labels import encode
from .._utils.data import Dataset
from .._utils.estimators import (
    SearchInfo,
    clone_with_params,
    is_fold_safe,
    is_nested_search,
    is_search,
    listed_values,
    parameter_spaces,
    parts_of,
)
from .._utils.indexing import as_matrix
from .._utils.metadata_routing import requested_by, routing_is_on
from .._utils.typing import MatrixLike, Params
from .._utils.warning_log import WarningLog
from .training_rows import TrainingFingerprints

_VALIDATION_TABLES = ("eval_set", "eval_X", "X_val")
_NAMES = {TIME_ORDER: "time order", "groups": "groups"}


def map_tables(
    function: Callable[[MatrixLike], object], keyword: str, value: MatrixLike
) -> object:
    """Return a fit parameter with a function applied to each table of rows in it.

    It is a table, a tuple of tables, or one or several tuples that start with a table,
    as the ``(X, y)`` pairs of an ``eval_set`` do.
    """
    if not (isinstance(value, list | tuple) and value):
        return function(value)
    is_eval_set = keyword == "eval_set"
    if all(
        isinstance(item, list | tuple)
        and len(item) == 2
        and (is_eval_set or (isinstance(item, tuple) and hasattr(item[0], "shape")))
        for item in value
    ):
        return type(value)((function(X), y) for X, y in value)
    if is_eval_set and isinstance(value, tuple):
        return function(value[0]), *value[1:]
    return tuple(map(function, value)) if isinstance(value, tuple) else function(value)


def _tables_in(keyword: str, value: MatrixLike | None) -> list[MatrixLike]:
    """Return the tables of validation rows that a fit parameter holds."""
    keyword = keyword.rpartition("__")[2]
    tables: list[MatrixLike] = []
    if keyword in _VALIDATION_TABLES and value is not None:
        map_tables(tables.append, keyword, value)
    return tables


def find_training_rows(X: MatrixLike, params: Params) -> Iterator[str]:
    """Yield a message for each ``eval_set`` or ``X_val`` that shares rows with `X`."""
    for name, value in params.items():
        tables = _tables_in(name, value)
        seen = TrainingFingerprints.of(X) if tables else None
        if seen and any(seen.fraction_in(table, allow_all=False) for table in tables):
            yield (
                f"{name} holds rows of X, so models may stop on rows that they are "
                "then tested on. It is passed whole to every fit. Leave out those "
                "rows, or use a FoldSafePipeline with validation=, which holds rows "
                "out of each training set."
            )


def raw_validation_sets(params: Params, X: MatrixLike) -> set[str]:
    """Return the fit parameters that hold validation rows shaped like those in `X`."""
    return {
        name
        for name, value in params.items()
        if any(_row_shape(table) == _row_shape(X) for table in _tables_in(name, value))
    }


def _row_shape(rows: MatrixLike) -> tuple[int, ...]:
    """Return the shape of one row. A document is one column."""
    if isinstance(rows, list | tuple):
        rows = as_matrix(rows[:1])
    return tuple(getattr(rows, "shape", ())[1:]) or (1,)


def check_validation_reach(
    info: SearchInfo, data: Dataset, is_time_ordered: bool, log: WarningLog
) -> None:
    """Raise or warn if `validation` would be drawn without the groups or time order."""
    groups = data.params.get("groups")
    needed = TIME_ORDER if is_time_ordered else "groups"
    # A nested search runs this check itself.
    if info.is_nested or not (
        is_time_ordered or (groups is not None and len(encode(groups)[0]) < data.n_rows)
    ):
        return
    for kind in info.kinds:
        candidate = _with_searched_fractions(kind, info.search)
        if info.is_search and not info.is_driven:
            _refuse_other_keywords(info, candidate, needed)
        if _is_left_out(candidate, needed):
            log.warn(
                f"The {_NAMES[needed]} of the search cannot reach a FoldSafePipeline "
                f"with validation inside {type(candidate).__name__}, so it stops on "
                "random rows. The nested score is still valid, but the model may stop "
                "too late. Make that pipeline the outermost estimator, or enable "
                "metadata routing if the wrapper supports it."
            )


def _with_searched_fractions(
    kind: BaseEstimator, search: BaseEstimator
) -> BaseEstimator:
    """Return a candidate with `validation` on wherever the search may turn it on."""
    fractions = {
        name: 0.5
        for space in parameter_spaces(search)
        for name, values in space.items()
        if name.rpartition("__")[2] == "validation"
        and parts_of(kind).get(name, "absent") is None
        and _may_give_number(values)
    }
    return clone_with_params(kind, fractions) if fractions else kind


def _may_give_number(values: object) -> bool:
    listed = listed_values(values)
    return not len(listed) or any(isinstance(value, Real) for value in listed)


def _refuse_other_keywords(
    info: SearchInfo, candidate: BaseEstimator, needed: str
) -> None:
    """Raise if a candidate does not fit the keywords that its search passes to all."""
    passed, taken = (
        {
            k
            for k, n in split_metadata(e).items()
            if n == needed and k.rpartition("__")[2] != "groups"
        }
        for e in (info.model, candidate)
    )
    name, what = type(info.search).__name__, _NAMES[needed]
    # A FoldSafePipeline ignores these keywords if it does not need them.
    owners = (parts_of(candidate).get(k.rpartition("__")[0]) for k in passed - taken)
    if taken - passed or not all(map(is_fold_safe, owners)):
        raise ValueError(
            f"{name} gives all its candidates the same metadata, so it cannot pass the "
            f"{what} to only those with validation. Make its estimator a "
            "FoldSafePipeline with validation set, which the search may then change "
            "or set to None. Or use a GridSearchCV or a RandomizedSearchCV."
        )


def _is_left_out(candidate: BaseEstimator, needed: str) -> bool:
    """Tell whether some pipeline in a candidate draws a fraction without `needed`."""
    parts = parts_of(candidate).values()
    pipelines = [part for part in parts if is_fold_safe(part)]
    drawing = [p for p in pipelines if isinstance(p.validation, Real)]
    if not drawing:
        return False
    served = [owner for owner, _, name in split_routes(candidate) if name == needed]
    # These searches pass on their own groups and time order, and run this check.
    searches = [p.steps[-1][1] for p in pipelines if is_search(p.steps[-1][1])]
    for search in (*searches, *filter(is_nested_search, parts)):
        served += parts_of(search).values()
    if {*map(id, drawing)} <= {*map(id, served)}:
        return False
    # Routing takes ``groups`` itself through wrappers that have no adapter.
    is_routed = needed == "groups" and routing_is_on()
    return not (is_routed and requested_by(candidate, "fit", ["groups"]))
