"""Returning results from a worker without copies of the user's classes and functions.

cloudpickle sends a worker the code that it cannot import, such as a script's. If that
code came back the same way, functions would arrive as copies, and a class would have
its methods overwritten by copies whose globals no longer follow the user's edits. So
the caller lists the code that it sends, and results refer to it by index.
"""

import io
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, TypeAlias

from joblib.externals.loky.cloudpickle_wrapper import dumps

Code: TypeAlias = type | FunctionType
# The cloudpickle that joblib uses, which some of its releases include.
_CloudPickler: Any = sys.modules[dumps.__module__].Pickler


@dataclass
class Parcel:
    """A value that arrives as bytes if a backend pickles it. `unpack` takes either.

    Attributes
    ----------
    value : object
        A task or a reply.

    known : sequence of classes and functions
        The code that the receiver has, which is sent as an index.

    copied : list of classes and functions
        The code that was copied, once the parcel has been pickled.
    """

    value: Any
    known: Sequence[Code] = ()
    copied: list[Code] = field(default_factory=list)

    def __reduce__(self) -> tuple:
        indices = {id(item): idx for idx, item in enumerate(self.known)}
        copied: list[Code] = []

        class Pickler(_CloudPickler):
            def persistent_id(self, item: object) -> int | None:
                return indices.get(id(item))

            def reducer_override(self, item: object) -> object:
                reduced = super().reducer_override(item)
                if reduced is not NotImplemented and isinstance(item, Code):
                    copied.append(item)
                return reduced

        file = io.BytesIO()
        # The list comes last, since pickling the value fills it.
        Pickler(file).dump((self.value, copied))
        self.copied = copied
        # Bytes, since Dask's scheduler unpickles what it gets, often in this process.
        return bytes, (file.getvalue(),)


def unpack(
    parcel: Parcel | bytes, known: Sequence[Code] = ()
) -> tuple[Any, list[Code]]:
    """Return a parcel's value and the code that was copied along with it."""
    if isinstance(parcel, Parcel):
        return parcel.value, []

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, idx: int) -> Code:
            return known[idx]

    return Unpickler(io.BytesIO(parcel)).load()


def code_held_by(data: object) -> list[Code]:
    """Return the classes and functions in some data that cloudpickle would copy."""
    found: list[Code] = []

    class Finder(_CloudPickler):
        def reducer_override(self, item: object) -> object:
            reduced = super().reducer_override(item)
            if reduced is NotImplemented or not isinstance(item, Code):
                return reduced
            found.append(item)
            # Not what it holds in turn, which plain pickle may be unable to send.
            return type, (None,)

    # If the data cannot be pickled, the backend says so when it tries.
    with open(os.devnull, "wb") as nowhere, suppress(Exception):
        # With this callback, the content of arrays is skipped.
        Finder(nowhere, protocol=5, buffer_callback=lambda buffer: None).dump(data)
    return found
