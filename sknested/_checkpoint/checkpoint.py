"""What a search stores, and under which keys."""

import hashlib
import sqlite3
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import sklearn

from .._model_selection.indices import PackedIndices, Split
from .._utils.data import Dataset
from .._utils.metadata_routing import ParamMapping
from .codec import decode, encode
from .hashing import Hasher, UnhashableError
from .releases import Entry, corrections_of
from .store import Store

# Keys leave out our own version and source, so that an upgrade keeps stored work.
# Raise this in a release that corrects a stored value.
SCORES_REVISION = 1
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


def _joined(parts: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()[:16]


# All candidates of a split ask in a row.
@lru_cache(maxsize=16)
def _split_digest(split: Split) -> bytes:
    train, test = (rows.positions().astype("<i8").tobytes() for rows in split)
    return _joined([b"%d " % len(train), train, test])


class Checkpoint:
    """A folder of finished work on one data set. Use it as a context manager.

    Opening it raises if it cannot serve. Later failures only call `warn`, since
    the search can finish without it.
    """

    def __init__(self, folder: Any, data: Dataset, warn: Callable[[str], None]) -> None:
        self._keyer, self._warn, self._data = Hasher(), warn, data
        self._has_warned = False
        self._store = Store(Path(folder).expanduser())

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, *exception: object) -> None:
        self._store.close()

    def _digest(self, value: Any, what: str) -> bytes:
        try:
            return self._keyer.remembered(value)
        except (UnhashableError, RecursionError) as error:
            held = (
                error
                if isinstance(error, UnhashableError)
                else "objects nested too deeply"
            )
            raise ValueError(
                f"Cannot keep a checkpoint: {what} holds {held}, so a change to it "
                "could not be noticed. Replace it with plain data, create it inside "
                "fit, or pass checkpoint=None."
            ) from error

    @cached_property
    def _data_digest(self) -> bytes:
        return self._digest((self._data.X, self._data.y, self._data.params), "the data")

    @cached_property
    def _context(self) -> bytes:
        config = sklearn.get_config()
        versions = [m.__version__ for m in (sklearn, np, scipy)]
        setting = (
            SCORES_REVISION,
            sys.version_info[:2],
            versions,
            [config.get(n) for n in _DECISIVE_CONFIG],
        )
        return self._data_digest + self._keyer.digest(setting)

    def score_key(
        self,
        scoring: tuple,
        split: Split,
        model: Any,
        route: ParamMapping,
        use_shared_fits: bool,
    ) -> bytes:
        """Key the scores of one candidate on one split."""
        kind = b"shared" if use_shared_fits else b"plain"
        return self._key(kind, scoring, split, model, route)

    def fold_key(
        self, scoring: tuple, split: Any, search: Any, route: ParamMapping
    ) -> bytes:
        """Key an outer fold of a search that runs through its own ``fit``."""
        return self._key(b"fold", scoring, split, search, route)

    def _key(
        self, kind: bytes, scoring: tuple, split: Split, model: Any, route: ParamMapping
    ) -> bytes:
        parts = [
            self._context,
            self._digest(model, "the estimator"),
            self._digest(scoring, "the scoring"),
            self._keyer.remembered(route),
            _split_digest(split),
        ]
        return _joined([kind, *parts, *corrections_of(Entry(kind, model, split))])

    def load(self, keys: Sequence[bytes]) -> dict[bytes, Any]:
        """Return what is stored under these keys."""
        try:
            return {key: decode(value) for key, value in self._store.read(keys).items()}
        except sqlite3.Error as error:
            self._complain(error)
            return {}

    def save(self, entries: Mapping[bytes, Any], *, overwrite: bool = True) -> None:
        """Store plain data, all or none of it."""
        try:
            encoded = {key: encode(value) for key, value in entries.items()}
            self._store.write(encoded, overwrite=overwrite)
        except (sqlite3.Error, OSError, TypeError) as error:
            self._complain(error)

    def _complain(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._warn(
                f"The checkpoint {str(self._store.path)!r} failed: {error}. The search "
                "goes on and what is stored stays valid, but work that could not be "
                "stored would have to be redone after a crash."
            )

    def _first_draw(self, drawn: Any, subject: Any, within: Split | None) -> Any:
        """Return the draw that an earlier run stored, or else store this one."""
        parts = [self._data_digest, self._digest(subject, "the splitter")]
        key = _joined([*parts, b"" if within is None else _split_digest(within)])
        stored = self.load([key])
        if key not in stored:
            # Of two runs that start together, both go on with the first draw.
            self.save({key: drawn}, overwrite=False)
            stored = self.load([key])
        return stored.get(key, drawn)

    def same_seed(self, seed: int, within: Split | None) -> int:
        """Return the seed of an unseeded search, as first drawn."""
        return self._first_draw(seed, "seed", within)

    def same_splits(
        self, draw: Callable[[], list[Split]], subject: Any, within: Split | None
    ) -> list[Split]:
        """Return a splitter's splits; if they vary, as they were first drawn."""
        splits = draw()
        state = np.random.get_state()
        is_repeatable = draw() == splits
        np.random.set_state(state)
        if is_repeatable:
            return splits
        plain = [[tuple(rows) for rows in split] for split in splits]
        stored = self._first_draw(plain, ("splits", subject), within)
        return [
            Split(PackedIndices(*train), PackedIndices(*test)) for train, test in stored
        ]
