"""Digests of data, settings and code that are the same in every process.

Each `*_parts` yields the values that `Hasher` digests. Yielding more, or in another
order, changes the keys and so discards users' stored work.
"""

import copyreg
import hashlib
import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, suppress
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
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.stats import distributions

from .._utils.fixes.estimators import BOOKKEEPING
from .._utils.indexing import is_frame
from .._utils.introspection import is_library_module, module_of, users_classes
from .code_hash import (
    IfHashable,
    PackageFiles,
    class_parts,
    files_digest,
    function_parts,
    installed_parts,
    module_parts,
)
from .corrections import without_added_defaults

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

# Types whose repr is their whole content.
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
_BLOCK_BYTES = 2**24
_PICKLING_METHODS = frozenset({"__getstate__", "__reduce__", "__reduce_ex__"})
# Objects of these types decide no result.
_WITHOUT_EFFECT = (
    type(threading.Lock()),
    type(threading.RLock()),
    GetSetDescriptorType,
    MemberDescriptorType,
)


class UnhashableError(ValueError):
    """Something that may decide a result has no content that can be digested."""


class Hasher:
    """Computes digests, and remembers those of classes and functions.

    `package_digest` gets the name of each installed package that a value uses, and
    returns the bytes that its files add to the digest.
    """

    def __init__(self, package_digest: Callable[[str], bytes] = files_digest) -> None:
        self._package_digest = package_digest
        # The depth of each object that is being digested, by its id.
        self._depths: dict[int, int] = {}
        # The object is kept, so that its id is not used again.
        self._known: dict[int, tuple[object, bytes]] = {}
        self._shallowest_cycle = sys.maxsize

    def remembered(self, value: object) -> bytes:
        """Digest an object that is asked about many times and does not change."""
        if id(value) not in self._known:
            self._known[id(value)] = value, self.digest(value)
        return self._known[id(value)][1]

    def digest(self, value: object) -> bytes:
        """Return 16 bytes that change whenever the value does."""
        if type(value) in _LITERALS:
            return short_hash(repr(value).encode("utf-8", "backslashreplace"))
        depth = len(self._depths)
        if (first_depth := self._depths.get(id(value))) is not None:
            self._shallowest_cycle = min(self._shallowest_cycle, first_depth)
            return short_hash(b"cycle %d" % (depth - first_depth))
        is_code = isinstance(value, type | FunctionType)
        if is_code and id(value) in self._known:
            return self._known[id(value)][1]
        outer_cycle, self._shallowest_cycle = self._shallowest_cycle, sys.maxsize
        self._depths[id(value)] = depth
        try:
            content = hashlib.sha256(type(value).__name__.encode())
            for part in self._parts(value):
                content.update(self._digest_part(part))
            digest = content.digest()[:16]
            # Within a cycle, a digest depends on where the cycle was entered.
            if is_code and self._shallowest_cycle > depth:
                self._known[id(value)] = value, digest
            return digest
        finally:
            del self._depths[id(value)]
            self._shallowest_cycle = min(self._shallowest_cycle, outer_cycle)

    def _digest_part(self, part: object) -> bytes:
        """Return what one part adds to its owner's digest, which may be nothing."""
        if type(part) is bytes:
            return short_hash(part)
        if type(part) is PackageFiles:
            return self._package_digest(part.module.partition(".")[0])
        if type(part) is not IfHashable:
            return self.digest(part)
        with suppress(UnhashableError, RecursionError):
            if not _is_without_effect(part.value):
                return self.digest(tuple(part))
        return b""

    def _parts(self, value: Any) -> Iterator[object]:
        """Yield the values that decide a value."""
        if type(value) in (bytes, bytearray):
            yield bytes(value)
        elif type(value) in (list, tuple):
            yield from value
        elif type(value) in (dict, MappingProxyType):
            yield from (item for item in value.items() if item[0] not in BOOKKEEPING)
        elif type(value) in (set, frozenset):
            yield from sorted(map(self.digest, value))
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


def short_hash(*parts: bytes) -> bytes:
    """Return the first 16 bytes of the SHA-256 digest of some bytes, joined."""
    return hashlib.sha256(b"".join(parts)).digest()[:16]


def _is_without_effect(value: object) -> bool:
    """Tell whether an object is a lock, a log file or NumPy's global generator."""
    if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
        return value.closed or not value.readable()
    # That generator's state differs in every run, and is not a setting.
    generator = getattr(np.random.random, "__self__", None)
    return isinstance(value, _WITHOUT_EFFECT) or value is generator


def _object_parts(value: Any) -> Iterator[object]:
    """Yield the values that decide an object that is neither code nor a built-in."""
    library = module_of(type(value)).partition(".")[0]
    if isinstance(value, np.ndarray | np.generic):
        yield from _array_parts(value)
        yield from _subclass_parts(value, list(getattr(value, "__dict__", ())))
    elif isinstance(value, BuiltinFunctionType) and not isinstance(
        value.__self__, ModuleType | None
    ):
        yield value.__name__, value.__self__
    elif isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)"):
        raise UnhashableError("a ufunc from numpy.frompyfunc, which hides its code")
    elif sparse.issparse(value):
        rows = value.tocsr()
        yield value.format, rows.shape, rows.data, rows.indices, rows.indptr
    elif hasattr(value, "iloc"):
        yield from _pandas_parts(value)
    elif library == "pandas" and hasattr(value, "nlevels"):
        yield from _index_parts(value)
    elif library == "polars" and hasattr(value, "to_numpy"):
        yield from map(
            _polars_column, value.get_columns() if is_frame(value) else [value]
        )
    elif isinstance(value, distributions.rv_frozen):
        settings = vars(value.dist)
        yield type(value.dist), value.args, value.kwds
        yield {k: v for k, v in settings.items() if isinstance(v, np.ndarray)}
        if users_classes(type(value.dist)):
            yield {k: v for k, v in settings.items() if type(v) in _LITERALS}
    elif isinstance(value, ContextDecorator) and "gen" in vars(value):
        # A decorator from contextlib.contextmanager makes a new generator per call.
        yield {name: item for name, item in vars(value).items() if name != "gen"}
    else:
        yield type(value), getattr(value, "__dict__", {}).get("__wrapped__")
        yield from _pickled_parts(value)


def _array_parts(array: np.ndarray | np.generic) -> Iterator[object]:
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


def _subclass_parts(container: object, attributes: list[str]) -> Iterator[object]:
    """Yield the class and some attributes of a container, if the user wrote it."""
    if users_classes(type(container)):
        yield type(container)
        yield from (IfHashable(n, getattr(container, n, None)) for n in attributes)


def _pandas_parts(table: "pd.DataFrame | pd.Series") -> Iterator[object]:
    yield table.index
    for name, column in table.items() if is_frame(table) else [(table.name, table)]:
        categories = getattr(column.dtype, "categories", None)
        is_ordered = getattr(column.dtype, "ordered", None)
        yield name, (str(column.dtype), categories, is_ordered, column.to_numpy())
    yield from (IfHashable(*item) for item in getattr(table, "attrs", {}).items())
    yield from _subclass_parts(table, getattr(table, "_metadata", []))


def _index_parts(index: "pd.Index") -> Iterator[object]:
    yield str(index.dtype), list(index.names), index.to_numpy()
    for level in map(index.get_level_values, range(index.nlevels)):
        if hasattr(level, "categories"):
            # Categories that pandas would infer from the values add nothing.
            inferred = type(level)(level.to_numpy()).categories
            if level.ordered or not level.categories.equals(inferred):
                yield level.categories, level.ordered


def _polars_column(column: "pl.Series") -> tuple:
    is_null = column.is_null().to_numpy()
    return column.name, str(column.dtype), is_null, column.to_numpy()


def _pickled_parts(value: object) -> Iterator[object]:
    """Take an object apart as pickle would, whose own output is not stable."""
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise UnhashableError(f"a {type(value).__qualname__} ({error})") from error
    if isinstance(reduced, str):
        if is_library_module(module := module_of(value)):
            stamp, files = installed_parts(module)
            yield from ((reduced, stamp), files)
        else:
            yield reduced, None
        return
    parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
    state = parts[2] if len(parts) > 2 else None
    if type(state) is dict:
        parts[2] = without_added_defaults(type(value), state)
    yield from parts
    if any(_PICKLING_METHODS & vars(c).keys() for c in users_classes(type(value))):
        # What the user's class leaves out of its pickles still acts in this process.
        for name, item in getattr(value, "__dict__", {}).items():
            if not (type(state) is dict and name in state and state[name] is item):
                yield IfHashable(name, item)
