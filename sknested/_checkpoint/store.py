"""A table of keys and values in one SQLite file, with the values as JSON.

Reading never runs stored code.
"""

import base64
import json
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np

FILE_NAME = "sknested.sqlite3"
FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"sknd", "big")
# How long to wait for another run that is writing to the same folder.
_BUSY_SECONDS = 60.0


class Store:
    """The file of a checkpoint. A crash leaves all of a `write`, or none of it."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                self.path, timeout=_BUSY_SECONDS, isolation_level=None
            )
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise
        except (OSError, sqlite3.OperationalError) as error:
            raise OSError(
                f"Cannot write a checkpoint to {str(folder)!r}: {error}. Pass as "
                "checkpoint a folder that can be written to."
            ) from error
        except sqlite3.DatabaseError as error:
            raise ValueError(
                f"The file {str(self.path)!r} is damaged or is not a checkpoint "
                f"({error}). It was left as it is. Move it away, or pass another "
                "folder as checkpoint, to go on."
            ) from error

    def _pragma(self, name: str) -> object:
        with closing(self._connection.execute(f"PRAGMA {name}")) as cursor:
            return cursor.fetchone()[0]

    def _prepare(self) -> None:
        """Create the table in a new file, or check that an existing one is ours."""
        with self._transaction("IMMEDIATE") as execute:
            owner = self._pragma("application_id")
            version = self._pragma("user_version")
            is_empty = not execute("SELECT name FROM sqlite_master").fetchall()
            # SQLite takes a file of one byte for an empty database.
            if is_empty and not (owner or version or self.path.stat().st_size == 1):
                execute(f"PRAGMA application_id = {APPLICATION_ID}")
                execute(
                    "CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB NOT NULL, "
                    "checksum INTEGER NOT NULL)"
                )
            elif owner != APPLICATION_ID:
                raise sqlite3.DatabaseError("it lacks the mark of sknested")
            elif version != FORMAT_VERSION:
                raise ValueError(
                    f"A newer release wrote the checkpoint {str(self.path)!r}, in "
                    f"format {version}, while this one reads format {FORMAT_VERSION}. "
                    "Upgrade sknested, or pass another folder as checkpoint."
                )
            elif (report := self._pragma("quick_check(1)")) != "ok":
                raise sqlite3.DatabaseError(report)
            # A real write, so that a read-only folder is noticed now.
            execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def read(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the values of those keys that are stored and intact."""
        query = "SELECT CAST(value AS BLOB), checksum FROM entries WHERE key = ?"
        found = {}
        with self._transaction("DEFERRED") as execute:
            for key in keys:
                for value, checksum in execute(query, [key]):
                    if value is not None and zlib.crc32(key + value) == checksum:
                        found[key] = value
        return found

    def write(self, entries: Mapping[bytes, bytes], *, overwrite: bool = True) -> None:
        """Store entries, all or none."""
        conflict = "REPLACE" if overwrite else "IGNORE"
        with self._transaction("IMMEDIATE") as execute:
            for key, value in entries.items():
                row = key, value, zlib.crc32(key + value)
                execute(f"INSERT OR {conflict} INTO entries VALUES (?, ?, ?)", row)

    def delete(self, keys: Iterable[bytes]) -> None:
        """Remove entries, all or none."""
        with self._transaction("IMMEDIATE") as execute:
            for key in keys:
                execute("DELETE FROM entries WHERE key = ?", [key])

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[Callable[..., sqlite3.Cursor]]:
        """Give the ``execute`` of a transaction of one of SQLite's kinds."""
        try:
            with self._connection:
                self._connection.execute(f"BEGIN {kind}")
                yield self._connection.execute
        except sqlite3.OperationalError as error:
            # After one wait in vain for a lock, every task would wait as long. Python
            # 3.10 gives SQLite's errors no code.
            if "is locked" in str(error):
                self._connection.execute("PRAGMA busy_timeout = 0")
            raise

    def close(self) -> None:
        """Release the file."""
        self._connection.close()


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
