"""Digests of data, settings and code that are the same in every process."""

import copyreg
import hashlib
import io
import sys
import threading
from collections.abc import Iterator
from functools import cached_property
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import distributions

from .._utils.fixes.estimators import BOOKKEEPING
from .._utils.indexing import is_frame
from .._utils.introspection import is_library_module, module_of
from .code_hash import class_parts, function_parts, library_stamp, module_parts
from .releases import without_added_defaults

_LITERALS = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    range,
    type(...),
    type(NotImplemented),
)
# These coordinate or log, and decide no result.
_WITHOUT_EFFECT = (
    type(threading.Lock()),
    type(threading.RLock()),
    GetSetDescriptorType,
    MemberDescriptorType,
)
_BLOCK_BYTES = 2**24


class UnhashableError(ValueError):
    """Something that may decide a result has no content that can be digested."""


class Hasher:
    """Computes digests, remembering those of classes and functions."""

    def __init__(self) -> None:
        self._open: dict[int, int] = {}
        self._known: dict[int, tuple[Any, bytes]] = {}
        self._shallowest_cycle = sys.maxsize

    def remembered(self, value: Any) -> bytes:
        """Digest an object that is asked about many times and does not change."""
        if id(value) not in self._known:
            self._known[id(value)] = value, self.digest(value)
        return self._known[id(value)][1]

    def digest(self, value: Any) -> bytes:
        """Return 16 bytes that change whenever the value does."""
        if type(value) in _LITERALS:
            return _hash(repr(value).encode("utf-8", "backslashreplace"))
        depth = len(self._open)
        if id(value) in self._open:
            self._shallowest_cycle = min(self._shallowest_cycle, self._open[id(value)])
            return _hash(b"cycle %d" % (depth - self._open[id(value)]))
        if id(value) in self._known and isinstance(value, type | FunctionType):
            return self._known[id(value)][1]
        outer_cycle, self._shallowest_cycle = self._shallowest_cycle, sys.maxsize
        self._open[id(value)] = depth
        try:
            hasher = hashlib.sha256(type(value).__name__.encode())
            for part in self._parts(value):
                hasher.update(_hash(part) if type(part) is bytes else self.digest(part))
        finally:
            del self._open[id(value)]
        digest = hasher.digest()[:16]
        # Within a cycle, a digest depends on where the cycle was entered.
        if isinstance(value, type | FunctionType) and self._shallowest_cycle > depth:
            self._known[id(value)] = value, digest
        self._shallowest_cycle = min(self._shallowest_cycle, outer_cycle)
        return digest

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (bytes, bytearray):
            yield bytes(value)
        elif type(value) in (list, tuple):
            yield from value
        elif type(value) in (dict, MappingProxyType):
            yield from (i for i in value.items() if not _is_bookkeeping(i[0]))
        elif type(value) in (set, frozenset):
            yield from sorted(map(self.digest, value))
        elif isinstance(value, np.ndarray | np.generic):
            yield from _array_parts(value)
        elif isinstance(value, type):
            yield from class_parts(value)
        elif isinstance(value, FunctionType):
            yield from function_parts(value)
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_consts, value.co_names, value.co_varnames
            yield value.co_freevars, getattr(value, "co_exceptiontable", None)
        elif isinstance(value, MethodType):
            yield value.__func__, value.__self__
        elif isinstance(value, ModuleType):
            yield from module_parts(value)
        elif isinstance(value, property):
            yield value.fget, value.fset
        elif isinstance(value, staticmethod | classmethod | cached_property):
            yield value.func if isinstance(value, cached_property) else value.__func__
        elif not _is_without_effect(value):
            yield from _object_parts(value)


def _hash(content: Any) -> bytes:
    return hashlib.sha256(content).digest()[:16]


def _is_bookkeeping(name: Any) -> bool:
    return isinstance(name, str) and name in BOOKKEEPING


def _is_without_effect(value: Any) -> bool:
    if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
        return value.closed or not value.readable()
    # The global generator's state is a draw, not a setting.
    return isinstance(value, _WITHOUT_EFFECT) or value is np.random.random.__self__  # type: ignore[attr-defined]


def _array_parts(array: Any) -> Iterator[Any]:
    if isinstance(array, np.ma.MaskedArray):
        yield np.ma.getmaskarray(array)
    array = np.asarray(array)
    yield str(array.dtype), array.shape
    if array.dtype.names:
        yield from (array[name] for name in array.dtype.names)
    elif array.dtype.kind in "OT":
        items = array.ravel().tolist()
        is_literal = all(type(item) in _LITERALS for item in items)
        yield repr(items) if is_literal else items
    else:
        rows = np.atleast_1d(array)
        step = max(_BLOCK_BYTES // max(rows[:1].nbytes, 1), 1)
        yield from (rows[i : i + step].tobytes() for i in range(0, len(rows), step))


def _object_parts(value: Any) -> Iterator[Any]:
    if isinstance(value, BuiltinFunctionType) and not isinstance(
        value.__self__, ModuleType | None
    ):
        yield value.__name__, value.__self__
    elif isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)"):
        raise UnhashableError("a ufunc from numpy.frompyfunc, which hides its code")
    elif sparse.issparse(value):
        rows = value.tocsr()
        yield value.format, rows.shape, rows.data, rows.indices, rows.indptr
    elif hasattr(value, "iloc"):
        yield value.index
        columns = value.items() if is_frame(value) else [(value.name, value)]
        yield from ((name, _column_parts(column)) for name, column in columns)
    elif module_of(type(value)).startswith("pandas") and hasattr(value, "nlevels"):
        yield str(value.dtype), list(value.names), value.to_numpy()
    elif module_of(type(value)).startswith("polars") and hasattr(value, "to_numpy"):
        for column in value.get_columns() if is_frame(value) else [value]:
            yield (
                column.name,
                str(column.dtype),
                column.is_null().to_numpy(),
                column.to_numpy(),
            )
    elif isinstance(value, distributions.rv_frozen):
        yield type(value.dist), value.args, value.kwds
        yield {k: v for k, v in vars(value.dist).items() if isinstance(v, np.ndarray)}
    else:
        yield type(value), getattr(value, "__dict__", {}).get("__wrapped__")
        yield from _pickled_parts(value)


def _column_parts(column: Any) -> tuple:
    categories = getattr(column.dtype, "categories", None)
    return (
        str(column.dtype),
        categories,
        getattr(column.dtype, "ordered", None),
        column.to_numpy(),
    )


def _pickled_parts(value: Any) -> Iterator[Any]:
    """Take an object apart as pickle would, whose own output is not stable."""
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise UnhashableError(f"a {type(value).__qualname__} ({error})") from error
    if isinstance(reduced, str):
        module = module_of(value)
        yield reduced, library_stamp(module) if is_library_module(module) else None
        return
    parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
    if len(parts) > 2 and type(parts[2]) is dict:
        parts[2] = without_added_defaults(type(value), parts[2])
    yield from parts
