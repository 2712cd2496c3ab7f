"""What a search stores, and under which keys."""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import scipy
import sklearn
from sklearn.base import BaseEstimator

from .._model_selection.indices import PackedIndices, Split
from .._utils.data import Dataset
from .._utils.metadata_routing import ParamMapping
from .code_hash import files_digest, installed_versions
from .corrections import Corrections, Entry
from .hashing import Hasher, UnhashableError, short_hash
from .store import Store, decode, encode

Value = TypeVar("Value")

# Part of every key since 0.1.0. A release that corrects scores lists them in
# `corrections`, so that all others stay.
_KEY_VERSION = 1
# The settings of scikit-learn that can change what an estimator computes.
_DECISIVE_CONFIG = (
    "array_api_dispatch",
    "assume_finite",
    "enable_cython_pairwise_dist",
    "enable_metadata_routing",
    "pairwise_dist_chunk_size",
    "sparse_interface",
    "transform_output",
)


# The keys of all candidates of a split are computed one after another.
@lru_cache(maxsize=16)
def _split_digest(split: Split) -> bytes:
    train, test = (rows.positions().astype("<i8").tobytes() for rows in split)
    return short_hash(b"%d " % len(train), train, test)


class Checkpoint:
    """A folder of finished work on one data set. Use it as a context manager.

    Opening it raises if it cannot be used. Later failures only call `warn`, since
    the search can finish without it. `search` is the unfitted one that uses it.
    """

    def __init__(
        self,
        folder: str | os.PathLike,
        data: Dataset,
        warn: Callable[[str], None],
        search: BaseEstimator,
    ) -> None:
        self._hasher = Hasher(cache(self._package_change))
        self._corrections = Corrections(data, search)
        self._data, self._warn, self._has_warned = data, warn, False
        self._store = Store(Path(folder).expanduser())

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, *exception: object) -> None:
        self._store.close()

    def score_key(
        self,
        scoring: tuple,
        split: Split,
        model: BaseEstimator,
        route: ParamMapping,
        use_shared_fits: bool,
    ) -> bytes:
        """Return the key of one candidate's scores on one split."""
        kind = b"shared" if use_shared_fits else b"plain"
        return self._key(Entry(kind, model, scoring, split), route)

    def fold_key(
        self, scoring: tuple, split: Split, search: BaseEstimator, route: ParamMapping
    ) -> bytes:
        """Return the key of an outer fold of a search that runs its own ``fit``."""
        return self._key(Entry(b"fold", search, scoring, split), route)

    def load(self, keys: Sequence[bytes]) -> dict[bytes, Any]:
        """Return what is stored under these keys."""
        try:
            return {key: decode(value) for key, value in self._store.read(keys).items()}
        except sqlite3.Error as error:
            self._warn_of_failure(error)
            return {}

    def save(self, entries: Mapping[bytes, object], *, overwrite: bool = True) -> None:
        """Store plain data, all or none of it."""
        try:
            encoded = {key: encode(value) for key, value in entries.items()}
            self._store.write(encoded, overwrite=overwrite)
        except (sqlite3.Error, OSError, TypeError) as error:
            self._warn_of_failure(error)

    def discard(self, keys: Iterable[bytes]) -> None:
        """Delete what is stored under these keys, all or none of it."""
        try:
            self._store.delete(keys)
        except sqlite3.Error as error:
            self._warn(
                f"Wrong scores could not be deleted from {str(self._store.path)!r}: "
                f"{error}. This search does not use them. Delete that file, so that "
                "no later search does."
            )

    def same_seed(self, seed: int, within: Split | None) -> int:
        """Return the seed of an unseeded search, as first drawn."""
        return self._first_draw(seed, "seed", within)

    def same_splits(
        self, draw: Callable[[], list[Split]], subject: object, within: Split | None
    ) -> list[Split]:
        """Return the splits that `draw` gives; if they vary, as they were first drawn.

        `subject` identifies the splitter, and `within` the outer split that it divides.
        """
        splits = draw()
        state = np.random.get_state()
        is_repeatable = draw() == splits
        np.random.set_state(state)
        if is_repeatable:
            return splits
        plain: list[list[tuple]] = [[tuple(rows) for rows in split] for split in splits]
        stored = self._first_draw(plain, ("splits", subject), within)
        return [
            Split(PackedIndices(*train), PackedIndices(*test)) for train, test in stored
        ]

    def _key(self, entry: Entry, route: ParamMapping) -> bytes:
        return short_hash(
            entry.kind,
            self._common_digest,
            self._digest(entry.estimator, "the estimator"),
            self._digest(entry.scoring, "the scoring"),
            self._hasher.remembered(route),
            _split_digest(entry.split),
            *self._corrections.names(entry),
        )

    def _digest(self, value: object, what: str) -> bytes:
        """Return a value's digest, or raise an error that calls the value `what`."""
        try:
            return self._hasher.remembered(value)
        except (UnhashableError, RecursionError) as error:
            is_deep = isinstance(error, RecursionError)
            held = "objects nested too deeply" if is_deep else error
            raise ValueError(
                f"Cannot keep a checkpoint: {what} holds {held}, so a change to it "
                "could not be noticed. Replace it with plain data, or pass "
                "checkpoint=None."
            ) from error

    @cached_property
    def _data_digest(self) -> bytes:
        data = self._data
        return self._digest((data.X, data.y, data.params), "the data")

    @cached_property
    def _common_digest(self) -> bytes:
        """The part of a key that covers the data, the versions and the settings."""
        config = sklearn.get_config()
        setting = (
            _KEY_VERSION,
            sys.version_info[:2],
            [library.__version__ for library in (sklearn, np, scipy)],
            [config.get(name) for name in _DECISIVE_CONFIG],
        )
        return self._data_digest + self._hasher.digest(setting)

    def _package_change(self, package: str) -> bytes:
        """Return the digest of a package's files, or nothing if they are unchanged.

        A package can be installed again with other code under the same version. The
        files that the checkpoint first saw add nothing, which keeps the keys of 0.1.0.
        """
        if not (digest := files_digest(package)):
            return b""
        name = repr((package, installed_versions(package))).encode()
        first = self._first_stored(short_hash(b"package", name), digest)
        return b"" if digest == first else digest

    def _first_draw(self, drawn: Value, subject: object, within: Split | None) -> Value:
        """Return the draw that an earlier run stored, or else store this one."""
        key = short_hash(
            self._data_digest,
            self._digest(subject, "the splitter"),
            b"" if within is None else _split_digest(within),
        )
        stored = self._first_stored(key, drawn)
        return drawn if stored is None else stored

    def _first_stored(self, key: bytes, value: Value) -> Value | None:
        """Store a value unless its key has one. Return the stored one, or None."""
        if key not in self.load([key]):
            # Of two runs that start together, both go on with the first one's value.
            self.save({key: value}, overwrite=False)
        return self.load([key]).get(key)

    def _warn_of_failure(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._warn(
                f"The checkpoint {str(self._store.path)!r} failed: {error}. The search "
                "goes on and what is stored stays valid, but work that could not be "
                "stored would have to be redone after a crash."
            )
