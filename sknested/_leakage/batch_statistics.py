"""Finding steps whose output for a row depends on the other rows passed with it."""

import copy
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from .._containers import columns_of, duplicate, is_frame, take
from .._estimators import is_passthrough, is_sampler
from .._references import is_from_sklearn, module_of
from .._sklearn import safe_indexing
from .parts import held_estimators, trusted_within
from .probe_rows import Probe, probe_batches
from .randomness import may_draw, streams_restored

# Runs that must repeat an output before a difference is held to be no chance.
_CONFIRMATIONS = 10
# Copies of a batch over which a random step's difference must keep its sign. By
# chance, half of them would all agree once in two billion tries.
_COPIES = 64

Feed = Callable[[], Any]


def _as_table(output: Any) -> Any:
    if sparse.issparse(output):
        return output.tocsr()
    if is_frame(output):
        columns = columns_of(output)
        is_numeric = all(column.dtype.kind in "biuf" for column in columns)
        output = np.column_stack(
            columns if is_numeric else [c.astype(object) for c in columns]
        )
    # One cell per item, since lists may be ragged in one batch and not in another.
    table = (
        np.fromiter(output, object) if isinstance(output, list) else np.asarray(output)
    )
    return table.reshape(len(table), -1)


def _differing_columns(first: Any, second: Any) -> np.ndarray:
    """Tell for each column whether two tables differ by more than rounding."""
    if sparse.issparse(first):
        used = np.union1d(first.indices, second.indices)
        differs = np.zeros(first.shape[1], dtype=bool)
        differs[used] = _differing_columns(
            *(t[:, used].toarray() for t in (first, second))
        )
        return differs
    if first.dtype.kind not in "biuf" or second.dtype.kind not in "biuf":
        return np.array([_objects_differ(*pair) for pair in zip(first.T, second.T)])
    if np.array_equal(first, second):
        return np.zeros(first.shape[1], dtype=bool)
    tolerance = 1e-4 if np.float32 in (first.dtype, second.dtype) else 1e-9
    first, second = first.astype(float), second.astype(float)
    scale = np.abs(np.where(np.isfinite(first), first, 0)).max(axis=0)
    same = np.isclose(first, second, rtol=0, atol=tolerance * scale, equal_nan=True)
    return ~same.all(axis=0)


def _objects_differ(first: np.ndarray, second: np.ndarray) -> bool:
    try:
        numbers = np.array([first.tolist(), second.tolist()], dtype=float)
    except (ValueError, TypeError):
        return list(map(str, first)) != list(map(str, second))
    return bool(_differing_columns(*numbers.reshape(2, len(first), -1)).any())


def _depends_on_company(step: Any, X: Any, probe: Probe) -> bool:
    places, batches = probe
    with streams_restored(step) as rewind:

        def run(rows: np.ndarray) -> Any:
            rewind()
            # A copy each time, in case `transform` refits or keeps a state.
            return _as_table(copy.deepcopy(step).transform(duplicate(take(X, rows))))

        def unsteady(rows: np.ndarray, output: Any) -> np.ndarray:
            repeats = [run(rows) for _ in range(_CONFIRMATIONS)]
            return np.any([_differing_columns(output, r) for r in repeats], axis=0)

        outputs = []
        for rows in batches:
            try:
                output = run(rows)
            except Exception:
                # Batches of one repeated row are more than some steps can take.
                continue
            if output.shape[0] == len(rows):
                outputs.append((rows, output))
        for rows, output in outputs[1:]:
            first_rows, first = outputs[0]
            if output.shape != first.shape:
                return True
            differs = _differing_columns(first[places], output[places])
            if not differs.any():
                continue
            differs &= ~(unsteady(first_rows, first) | unsteady(rows, output))
            if differs.any() and may_draw(step):
                # Other rows may only have moved the anchors' draws along the stream.
                tiled = [
                    run(np.tile(r, _COPIES))[:, differs] for r in (first_rows, rows)
                ]
                differs = _keeps_its_sign(tiled, places)
            if differs.any():
                return True
    return False


def _keeps_its_sign(outputs: list[Any], places: slice) -> np.ndarray:
    """Tell for each anchor's cell whether it is off the same way in all copies."""
    tables = [t.toarray() if sparse.issparse(t) else t for t in outputs]
    try:
        gaps = tables[0].astype(float) - tables[1].astype(float)
    except (ValueError, TypeError):
        return np.zeros(1, dtype=bool)
    gaps = gaps.reshape(_COPIES, -1, gaps.shape[1])[:, places]
    n_above, n_below = (gaps > 0).sum(axis=0), (gaps < 0).sum(axis=0)
    return (n_above + n_below >= _COPIES // 2) & (n_above * n_below == 0)


def _runs_foreign_code(step: Any) -> bool:
    """Tell whether ``transform`` is anything but scikit-learn's row-wise code."""
    if isinstance(step, FunctionTransformer) and step.func is not None:
        return not isinstance(step.func, np.ufunc)
    owner = next((c for c in type(step).__mro__ if "transform" in vars(c)), None)
    return owner is not None and not _is_known(owner) and hasattr(step, "transform")


def _is_known(kind: type) -> bool:
    return is_from_sklearn(kind) or module_of(kind).startswith("sknested.")


def _quietly_transformed(step: Any, feed: Feed) -> Feed:
    def transformed() -> Any:
        X = feed()
        rows = np.union1d(*probe_batches(X)[0].batches[:2])
        with streams_restored(step):
            return copy.deepcopy(step).transform(duplicate(take(X, rows)))

    return transformed


def _fitted_parts(name: str, step: Any, feed: Feed) -> Iterator[tuple[str, Any, Feed]]:
    """Yield the parts of a fitted step, each with a source of its input."""
    if isinstance(step, Pipeline):
        for inner, part in step.named_steps.items():
            if not (is_passthrough(part) or is_sampler(part)):
                yield f"{name}__{inner}", part, feed
                feed = _quietly_transformed(part, feed)
    elif isinstance(step, FeatureUnion):
        for inner, part in step.transformer_list:
            yield f"{name}__{inner}", part, feed
    elif isinstance(step, ColumnTransformer):
        for inner, part, columns in step.transformers_:

            def selected(columns: Any = columns) -> Any:
                X = feed()
                X = X if hasattr(X, "shape") else np.asarray(X, dtype=object)
                return safe_indexing(X, columns, axis=1)

            yield f"{name}__{inner}", part, selected
    elif isinstance(step, FrozenEstimator):
        yield name, step.estimator, feed
    else:
        for attribute, value in getattr(step, "__dict__", {}).items():
            if attribute.endswith("_"):
                for part in held_estimators(value):
                    yield name, part, feed


def find_batch_statistics(
    name: str, step: Any, feed: Feed, trusted: set[str]
) -> Iterator[str]:
    """Yield the name of each part of a fitted step that learns from its batch.

    `feed` returns the step's input, and is called only if a part needs probing.
    """
    if name in trusted or getattr(step, "on_leak", None) == "ignore":
        return
    if isinstance(step, Pipeline) or not _runs_foreign_code(step):
        trusted = trusted | trusted_within(name, step)
        for part in _fitted_parts(name, step, feed):
            yield from find_batch_statistics(*part, trusted)
        return
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            X = feed()
            leaks = any(_depends_on_company(step, X, p) for p in probe_batches(X))
    except Exception:
        # A guard must not break a fit that would have worked.
        return
    if leaks:
        yield name
