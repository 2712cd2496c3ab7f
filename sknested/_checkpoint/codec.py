"""Plain data to and from JSON. Reading never runs stored code."""

import base64
import json
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np

_Json: TypeAlias = bool | float | str | list | dict | None


def _to_json(value: object) -> _Json:
    """Return a value as JSON's types. Any other is a dict whose one key names it."""
    if isinstance(value, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(value)
        # What lies under the mask is uninitialised memory.
        data = value.data.copy()
        data[mask] = None if data.dtype == object else np.zeros((), data.dtype)
        return {"masked": [_to_json(data), _to_json(mask)]}
    if isinstance(value, np.generic):
        return {"scalar": _to_json(np.asarray(value))}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": [value.shape, [_to_json(item) for item in value.flat]]}
    if isinstance(value, np.ndarray) and value.dtype.kind != "V":
        return {"array": [value.dtype.str, value.shape, _to_json(value.tobytes())]}
    if type(value) is bytes:
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, dict):
        return {"dict": [[_to_json(k), _to_json(v)] for k, v in value.items()]}
    if type(value) is tuple:
        return {"tuple": [_to_json(item) for item in value]}
    if type(value) is list:
        return [_to_json(item) for item in value]
    if value is None or type(value) in (bool, int, float, str):
        return cast(_Json, value)
    raise TypeError(f"a {type(value).__name__} is not plain data")


def _from_json(tagged: dict[str, Any]) -> object:
    """Undo `_to_json` for one dict, whose content has been converted already."""
    ((tag, content),) = tagged.items()
    if tag == "objects":
        return np.fromiter(content[1], object, len(content[1])).reshape(content[0])
    if tag == "array":
        return np.frombuffer(content[2], content[0]).reshape(content[1]).copy()
    if tag == "masked":
        return np.ma.MaskedArray(*content)
    if tag == "scalar":
        return content[()]
    readers: dict[str, Callable] = {
        "bytes": base64.b64decode,
        "dict": dict,
        "tuple": tuple,
    }
    return readers[tag](content)


def encode(value: object) -> bytes:
    """Serialise plain data; raise ``TypeError`` for anything else."""
    return zlib.compress(json.dumps(_to_json(value), separators=(",", ":")).encode(), 1)


def decode(stored: bytes) -> Any:
    """Undo `encode`."""
    return json.loads(zlib.decompress(stored), object_hook=_from_json)


def is_plain(value: object) -> bool:
    """Tell whether a value can be stored."""
    try:
        _to_json(value)
    except TypeError:
        return False
    return True
