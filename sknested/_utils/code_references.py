"""Returning results from a worker without copies of the user's classes and functions.

cloudpickle sends a worker the code that it cannot import, such as a script's. If that
code came back the same way, functions would arrive as copies, and a class would have
its methods overwritten by copies whose globals no longer follow the user's edits. So
the caller lists the code that it sends, and results refer to it by index.
"""

import io
import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from types import FunctionType
from typing import TypeAlias

from joblib.externals.loky.backend.reduction import get_loky_pickler_name
from joblib.parallel import LokyBackend, MultiprocessingBackend, ParallelBackendBase

try:
    from joblib.externals.cloudpickle import CloudPickler
except ImportError:  # joblib 1.6 depends on it, where earlier versions include it
    from cloudpickle import CloudPickler

Code: TypeAlias = type | FunctionType


def sends_code(backend: ParallelBackendBase) -> bool:
    """Tell whether a joblib backend sends copies of code to its workers."""
    if isinstance(backend, LokyBackend):
        return get_loky_pickler_name() == "cloudpickle"
    uses_threads = getattr(backend, "uses_threads", False)
    return not (uses_threads or isinstance(backend, MultiprocessingBackend))


def code_sent_with(value: object) -> list[Code]:
    """Return the classes and functions that cloudpickle copies along with a value."""
    found: list[Code] = []

    class Finder(CloudPickler):
        def reducer_override(self, item: object) -> object:
            reduced = super().reducer_override(item)
            if reduced is not NotImplemented and isinstance(item, Code):
                found.append(item)
            return reduced

    # If the value cannot be pickled, the backend says so when it tries.
    with open(os.devnull, "wb") as nowhere, suppress(Exception):
        # With this callback, the content of arrays is skipped.
        Finder(nowhere, protocol=5, buffer_callback=lambda buffer: None).dump(value)
    return found


def dumps(value: object, code: Sequence[Code]) -> bytes:
    """Pickle a value, with an index in place of each item of `code` that it holds."""
    indices = {id(item): idx for idx, item in enumerate(code)}

    class Pickler(CloudPickler):
        def persistent_id(self, item: object) -> int | None:
            return indices.get(id(item))

    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def loads(pickled: bytes, code: Sequence[Code]) -> object:
    """Undo `dumps`, given the originals of the same classes and functions."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, idx: int) -> Code:
            return code[idx]

    return Unpickler(io.BytesIO(pickled)).load()
