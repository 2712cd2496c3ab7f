"""The checkpoint's file: its format, and what happens when it fails."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from checkpoint_helpers import (
    N_SETS,
    N_WINNERS,
    X,
    count_fits,
    search_in,
    without_checkpoint,
    y,
)
from helpers import assert_same_search, counting
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Lasso

from sknested._checkpoint.checkpoint import Checkpoint
from sknested._checkpoint.store import FILE_NAME, Store, decode, encode
from sknested._utils.data import Dataset


@pytest.fixture
def search(tmp_path):
    return search_in(tmp_path)


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner)
        | st.dictionaries(st.none() | st.text(), inner)
    ),
    max_leaves=8,
)


@given(PLAIN)
def test_codec_round_trip(value):
    assert repr(decode(encode(value))) == repr(value)


FIXTURE = {
    b"cell": [0.5, 0.25, [["f1", 0.75, float("nan"), 0.0]]],
    b"seed": 7,
    b"splits": [[(b"\xe0", True, 3), (b"\x03\x00\x00\x00", False, 1)]],
    b"fold": {
        "classes": np.array(["a", "b"], dtype=object),
        "responses": {"predict_proba": np.array([[0.25, 0.75]])},
        "params": {"C": np.float64(2), "sizes": (1, 2)},
        "inner_results": {"param_C": np.ma.MaskedArray([2.0, 0], [False, True])},
    },
}


def test_format_1_stays_readable(tmp_path):
    shutil.copy(
        Path(__file__).parents[1] / "data" / "checkpoint_format_1.sqlite3",
        tmp_path / FILE_NAME,
    )
    with closing(Store(tmp_path)) as store:
        found = store.read(list(FIXTURE))
    assert repr({key: decode(found[key]) for key in FIXTURE}) == repr(FIXTURE)


def alter(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    "damage, match",
    [
        (lambda path: os.truncate(path, path.stat().st_size // 2), "damaged"),
        (lambda path: os.truncate(path, 50), "damaged"),
        (lambda path: os.truncate(path, 1), "damaged"),
        (lambda path: path.write_text("my own notes " * 50), "not a checkpoint"),
        (lambda path: alter(path, "PRAGMA application_id = 5"), "not a checkpoint"),
        (
            lambda path: alter(path, "PRAGMA user_version = 2"),
            "format 2.*Upgrade sknested",
        ),
    ],
)
def test_unusable_file_is_refused_and_left_alone(search, tmp_path, damage, match):
    search.fit(X, y)
    damage(tmp_path / FILE_NAME)
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(ValueError, match=match):
        search.fit(X, y)
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_altered_entries_are_redone(search, tmp_path):
    first = clone(search).fit(X, y)
    alter(
        tmp_path / FILE_NAME,
        "UPDATE entries SET value = (SELECT value FROM entries WHERE rowid = 1)",
    )
    assert count_fits(search) == 2 * N_SETS - 1 + N_WINNERS
    assert_same_search(search, first)


def test_folder_that_cannot_be_written(search, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "blocked" / FILE_NAME).mkdir(parents=True)
    causes = {"file": "File exists", "blocked": "unable to open database file"}
    for name, cause in causes.items():
        with (
            counting(Lasso) as counts,
            pytest.raises(OSError, match=f"Cannot write a checkpoint.*{cause}"),
        ):
            search.set_params(checkpoint=tmp_path / name).fit(X, y)
        assert not counts


def test_storage_failure_warns_once_and_the_search_finishes(search, monkeypatch):
    def fail(*args, **kwargs):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(Store, "read", fail)
    monkeypatch.setattr(Store, "write", fail)
    with pytest.warns(
        UserWarning, match="disk I/O error. The search goes on"
    ) as raised:
        search.fit(X, y)
    assert len(raised) == 1
    assert_same_search(search, without_checkpoint(search))


def test_discarded_entries_are_gone_for_later_runs(tmp_path):
    data = Dataset.checked(X, y, {})
    with Checkpoint(tmp_path, data, pytest.fail, Lasso()) as checkpoint:
        checkpoint.save({b"wrong": 1, b"right": 2})
        checkpoint.discard([b"wrong", b"never stored"])
    with Checkpoint(tmp_path, data, pytest.fail, Lasso()) as checkpoint:
        assert checkpoint.load([b"wrong", b"right"]) == {b"right": 2}


def test_locked_file_is_named_as_the_cause_and_waited_for_once(tmp_path, monkeypatch):
    monkeypatch.setattr("sknested._checkpoint.store._BUSY_SECONDS", 0.01)
    with (
        closing(Store(tmp_path)) as store,
        closing(sqlite3.connect(store.path)) as other,
    ):
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(OSError, match="database is locked"):
            Store(tmp_path)
        assert store._pragma("busy_timeout") == 10
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            store.write({b"key": b"value"})
        assert store._pragma("busy_timeout") == 0
        other.rollback()
        store.write({b"key": b"value"})
        assert store.read([b"key"]) == {b"key": b"value"}
