"""Checks of the data passed to ``fit``: standardised columns and validation sets."""

from collections.abc import Callable, Mapping

import numpy as np
from sklearn.pipeline import Pipeline

from .._exceptions import warn, warn_of_leak
from .._utils.estimators import is_passthrough, is_sampler
from .._utils.indexing import columns_of, is_frame
from .._utils.metadata_routing import ParamMapping
from .._utils.typing import MatrixLike, Params
from .training_rows import TrainingFingerprints

_TOLERANCE = 1e-6
_VALIDATION_TABLES = ("eval_set", "eval_X", "X_val")


def _is_standardised(column: np.ndarray) -> bool:
    known = column[np.isfinite(column)].astype(np.float64)
    if len(known) < 4 or abs(known.mean()) > _TOLERANCE:
        return False
    has_unit_spread = any(abs(known.std(ddof=d) - 1) < _TOLERANCE for d in (0, 1))
    # A balanced column of -1 and 1 looks the same by design.
    return has_unit_spread and len(np.unique(known)) > 3


def warn_if_standardised(X: MatrixLike) -> None:
    """Warn if columns have mean 0 and spread 1 more exactly than chance gives."""
    with np.errstate(all="ignore"):
        if is_frame(X):
            suspects = [c for c in columns_of(X) if c.dtype.kind == "f"]
        elif (
            isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.ndim == 2 and len(X)
        ):
            X = np.asarray(X)
            means = X.mean(axis=0, dtype=np.float64)
            suspects = [X[:, c] for c in np.flatnonzero(~(np.abs(means) > _TOLERANCE))]
        else:
            return
        is_standardised = any(map(_is_standardised, suspects))
    if is_standardised:
        warn_of_leak(
            "X appears to be standardised over all its rows (columns have mean 0 "
            "and standard deviation 1), so every test fold has shaped its training "
            "data. Pass the raw X and put the scaler in a pipeline inside the search."
        )


def map_tables(
    function: Callable[[MatrixLike], MatrixLike], keyword: str, value: MatrixLike
) -> MatrixLike:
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
    tables: list[MatrixLike] = []

    def collect(table: MatrixLike) -> MatrixLike:
        tables.append(table)
        return table

    if keyword in _VALIDATION_TABLES and value is not None:
        map_tables(collect, keyword, value)
    return tables


def warn_if_validating_on_training_rows(X: MatrixLike, params: Params) -> None:
    """Warn for each ``eval_set`` or ``X_val`` that shares rows with `X`."""
    for name, value in params.items():
        tables = _tables_in(name.rpartition("__")[2], value)
        seen = TrainingFingerprints.of(X) if tables else None
        if seen and any(seen.fraction_in(table, allow_all=False) for table in tables):
            warn_of_leak(
                f"{name} holds rows of X. It is passed whole to every fit, so models "
                "stop on rows that they are then tested on. Leave it out, and use a "
                "FoldSafePipeline with validation=, which holds rows out of each "
                "training set."
            )


def warn_if_not_transformed(
    pipeline: Pipeline,
    routes: Mapping[str, Mapping[str, ParamMapping]],
    params: Params,
    X: MatrixLike,
) -> None:
    """Warn if a step gets validation rows that the steps before it do not transform.

    `routes` names the metadata of each step's methods.
    """
    earlier: list[str] = []
    for name, step in pipeline.steps:
        if is_passthrough(step) or is_sampler(step):
            continue
        route = routes.get(name, {}).get("fit", {})
        for keyword, passed in route.items():
            is_skipped = earlier and keyword not in (pipeline.transform_input or ())
            tables = _tables_in(keyword.rpartition("__")[2], params[passed])
            if is_skipped and any(_may_be_raw(table, X) for table in tables):
                warn(
                    f"Step {name!r} gets {keyword} as it was passed: the steps "
                    f"{earlier} do not transform it. Unless its rows are transformed "
                    "already, early stopping goes by wrong scores. Use a "
                    "FoldSafePipeline with validation=, which holds rows out and "
                    "transforms them, or with metadata routing and transform_input="
                    f"[{keyword.rpartition('__')[2]!r}]."
                )
        earlier.append(name)


def _may_be_raw(table: MatrixLike, X: MatrixLike) -> bool:
    """Tell whether a table's shape allows that its rows are of the kind in `X`."""
    shapes = [getattr(rows, "shape", None) for rows in (table, X)]
    return None in shapes or shapes[0][1:] == shapes[1][1:]  # type: ignore[index]
