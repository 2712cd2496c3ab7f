"""Digests of data, settings and code that are the same in every process."""

import hashlib
import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from types import (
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

from .._utils.fixes.estimators import BOOKKEEPING
from .code_hash import IfHashable, class_parts, function_parts, module_parts
from .object_hash import LITERALS, UnhashableError, object_parts
from .packages import PackageFiles, files_digest

# Objects of these types decide no result.
_WITHOUT_EFFECT = (
    type(threading.Lock()),
    type(threading.RLock()),
    GetSetDescriptorType,
    MemberDescriptorType,
)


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
        if type(value) in LITERALS:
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
            yield from (item for item in value.items() if not _is_bookkeeping(item[0]))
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
            yield from object_parts(value)


def short_hash(content: bytes) -> bytes:
    """Return the first 16 bytes of a SHA-256 digest."""
    return hashlib.sha256(content).digest()[:16]


def _is_bookkeeping(name: object) -> bool:
    return isinstance(name, str) and name in BOOKKEEPING


def _is_without_effect(value: object) -> bool:
    """Tell whether an object is a lock, a log file or NumPy's global generator."""
    if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
        return value.closed or not value.readable()
    # That generator's state differs in every run, and is not a setting.
    generator = getattr(np.random.random, "__self__", None)
    return isinstance(value, _WITHOUT_EFFECT) or value is generator
