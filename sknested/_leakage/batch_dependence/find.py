"""Finding steps whose output for a row depends on the other rows passed with it."""

import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from ..._utils.estimators import is_passthrough, is_sampler
from ..._utils.indexing import count_rows, row_indexable, take_columns, take_rows
from ..._utils.introspection import has_foreign_method
from ..parts import held_estimators, trusted_within
from .batches import Batches
from .compare import as_table
from .probe import Rows, depends_on_company, transformed_rows
from .randomness import streams_restored

Feed = Callable[[], Any]


class _Part(NamedTuple):
    """A fitted step, with sources of its training input and of its output for it.

    They are called only if the step needs probing. The output may not be at hand.
    """

    name: str
    step: Any
    given: Feed
    made: Rows | None = None


def _runs_foreign_code(step: Any) -> bool:
    """Tell whether ``transform`` is anything but scikit-learn's row-wise code."""
    if isinstance(step, FunctionTransformer) and step.func is not None:
        return not isinstance(step.func, np.ufunc)
    return has_foreign_method(step, "transform") and hasattr(step, "transform")


def _quietly_transformed(step: Any, feed: Feed) -> Feed:
    @cache
    def transformed() -> Any:
        X = row_indexable(feed())
        batches = Batches(X)
        with streams_restored(step):
            return transformed_rows(step, X, batches.crowd(batches.medium))

    return transformed


def _selected(feed: Feed, columns: Any) -> Feed:
    return cache(lambda: take_columns(feed(), columns))


def _sliced(made: Rows | None, columns: slice) -> Rows | None:
    return made and (lambda rows: made(rows)[:, columns])


def _parts_of(whole: _Part) -> Iterator[_Part]:
    name, step, given, made = whole
    if isinstance(step, Pipeline):
        for inner, part in step.named_steps.items():
            if not (is_passthrough(part) or is_sampler(part)):
                yield _Part(f"{name}__{inner}", part, given)
                given = _quietly_transformed(part, given)
    elif isinstance(step, FeatureUnion):
        for inner, part in step.transformer_list:
            yield _Part(f"{name}__{inner}", part, given)
    elif isinstance(step, ColumnTransformer):
        for inner, part, columns in step.transformers_:
            own = _sliced(made, step.output_indices_[inner])
            yield _Part(f"{name}__{inner}", part, _selected(given, columns), own)
    elif isinstance(step, FrozenEstimator):
        yield whole._replace(step=step.estimator)
    else:
        for attribute, value in getattr(step, "__dict__", {}).items():
            if attribute.endswith("_"):
                for part in held_estimators(value):
                    yield _Part(name, part, given)


def find_batch_statistics(
    name: str, step: Any, X: Any, output: Any, trusted: set[str]
) -> Iterator[str]:
    """Yield the name of each part of a fitted step that learns from its batch.

    The step was fitted on `X`, and `output` is what it made of that, or None.
    """

    def made(rows: np.ndarray) -> Any:
        return as_table(take_rows(row_indexable(output), rows))

    is_aligned = output is not None and count_rows(output) == count_rows(X)
    whole = _Part(name, step, lambda: X, made if is_aligned else None)
    return _leaking_parts(whole, trusted)


def _leaking_parts(whole: _Part, trusted: set[str]) -> Iterator[str]:
    name, step, given, made = whole
    if name in trusted or getattr(step, "on_leak", None) == "ignore":
        return
    if isinstance(step, Pipeline) or not _runs_foreign_code(step):
        trusted = trusted | trusted_within(name, step)
        for part in _parts_of(whole):
            yield from _leaking_parts(part, trusted)
        return
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            leaks = depends_on_company(step, row_indexable(given()), made)
    except Exception:
        # A guard must not break a fit that would have worked.
        return
    if leaks:
        yield name
