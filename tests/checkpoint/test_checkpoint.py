"""What a checkpoint reuses, what it must not, and its file."""

import importlib
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_search, counting, quiet, regression, shuffled
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import config_context
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from sknested import LeakageWarning, NestedSearchCV, make_fold_safe_pipeline
from sknested._checkpoint.code_hash import library_stamp
from sknested._checkpoint.codec import decode, encode
from sknested._checkpoint.hashing import Hasher
from sknested._checkpoint.store import FILE_NAME, Store

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

X, y = regression()
GRID = {"alpha": [0.1, 1]}
N_SETS, N_WINNERS = 8, 4


@pytest.fixture
def search(tmp_path):
    return NestedSearchCV(
        Lasso(), GRID, cv=shuffled(2), outer_cv=shuffled(3), checkpoint=tmp_path
    )


def count_fits(search, X=X, y=y, kind=Lasso, **params):
    with counting(kind) as counts:
        search.fit(X, y, **params)
    return counts[kind]


def without_checkpoint(search):
    return clone(search).set_params(checkpoint=None).fit(X, y)


def test_only_missing_work_is_done(search, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    search.set_params(return_train_score=True, scoring=["r2", "neg_max_error"])
    assert count_fits(search) == 2 * N_SETS + N_WINNERS
    assert count_fits(search.set_params(verbose=1)) == N_WINNERS
    assert "Resuming: 16 of 16" in capsys.readouterr().out
    assert (
        count_fits(search.set_params(param_grid={"alpha": [5, 1, 0.1]}))
        == N_SETS + N_WINNERS
    )
    assert_same_search(search, without_checkpoint(search))
    assert sorted(os.listdir(tmp_path)) == ["notes.txt", FILE_NAME]
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_paths_and_settled_ties_resume(search):
    search.set_params(estimator=Ridge(), param_grid={"alpha": [1e-15, 2e-15, 1]})
    first = clone(search).fit(X, y)
    assert count_fits(search, kind=Ridge) == N_WINNERS
    assert_same_search(search, first)


@pytest.mark.parametrize(
    "settings, data",
    [
        ({}, {"X": X + np.eye(60, 6) * 1e-9}),
        ({}, {"y": y[::-1]}),
        ({}, {"sample_weight": np.ones(60)}),
        ({"cv": shuffled(2, 1)}, {}),
        ({"scoring": "neg_max_error"}, {}),
        ({"estimator": Lasso(tol=0.1)}, {}),
        ({"return_train_score": True}, {}),
        ({"share_work": False}, {}),
    ],
)
def test_changes_get_no_stale_scores(search, settings, data):
    search.fit(X, y)
    assert count_fits(search.set_params(**settings), **data) == 2 * N_SETS + N_WINNERS


def test_configuration_and_versions_are_keyed(search, monkeypatch):
    search.fit(X, y)
    with config_context(transform_output="pandas"):
        assert count_fits(search) > N_WINNERS
    monkeypatch.setattr("scipy.__version__", "0.0")
    assert count_fits(search) > N_WINNERS


def test_failures_are_tried_again(search):
    with quiet():
        search.set_params(param_grid={"alpha": [-1, 1]}).fit(X, y)
        assert count_fits(search) == N_SETS + N_WINNERS


class FreshGenerator:
    def get_n_splits(self, X=None, y=None, groups=None):
        return 2

    def split(self, X, y=None, groups=None):
        first, second = np.array_split(np.random.default_rng().permutation(len(X)), 2)
        return [(first, second), (second, first)]


@pytest.mark.parametrize(
    "inner",
    [
        ms.GridSearchCV(Lasso(), GRID, cv=ms.KFold(2, shuffle=True)),
        ms.GridSearchCV(Lasso(), GRID, cv=FreshGenerator()),
        ms.RandomizedSearchCV(Lasso(), {"alpha": stats.uniform()}, n_iter=2, cv=2),
        ms.HalvingRandomSearchCV(
            Lasso(), {"alpha": stats.uniform(1)}, min_resources=20, factor=2, cv=2
        ),
    ],
)
def test_unseeded_draws_resume(inner, tmp_path):
    search = NestedSearchCV(inner, outer_cv=ms.ShuffleSplit(3), checkpoint=tmp_path)
    first = clone(search).fit(X, y)
    assert count_fits(search) == N_WINNERS
    assert_same_search(search, first)
    assert getattr(search.search_, "random_state", None) is None


class OwnSearch(ms.RandomizedSearchCV):
    pass


def test_unknown_search_resumes_by_outer_fold(tmp_path):
    inner = OwnSearch(
        Lasso(),
        {"alpha": stats.uniform(), "selection": ["cyclic"]},
        n_iter=2,
        cv=2,
        random_state=0,
    )
    search = NestedSearchCV(inner, outer_cv=3, checkpoint=tmp_path)
    first = clone(search).fit(X, y)
    assert count_fits(search) == 2 * 2 + 1
    assert_same_search(search, first)
    assert str(search.report()) == str(first.report())
    with pytest.warns(UserWarning, match="cannot resume.*return_estimator"):
        search.set_params(return_estimator=True).fit(X, y)
    inner = OwnSearch(make_pipeline(Lasso()), {"lasso": [Lasso()]}, n_iter=1, cv=2)
    with pytest.warns(UserWarning, match="cannot resume.*include objects"):
        NestedSearchCV(inner, checkpoint=tmp_path).fit(X, y)


# Keys

SOURCE = """
import functools, threading
import numpy as np
from sklearn.base import BaseEstimator
SHIFT, LOCK = 1, threading.Lock()
def helper(X, power=2): return X ** power
@functools.lru_cache
def cached(): return 3
class Base(BaseEstimator):
    columns = {"a", "b", "c"}
    @property
    def factor(self): return 4
    @staticmethod
    def recurse(n): return n and Base.recurse(n - 5)
class Step(Base):
    def transform(self, X):
        with LOCK:
            return helper(X) + SHIFT + cached() + super().factor + np.abs(X)
def times(factor): return lambda X: [factor * x + 6 for x in X]
value = Step(), times(7)
"""


def digest_of(source):
    namespace = {"__name__": "users_module"}
    exec(source, namespace)
    return Hasher().digest(namespace["value"])


@pytest.mark.parametrize(
    "old, new",
    [
        ("= 1,", "= 0,"),
        ("=2", "=0"),
        ("** power", "* power"),
        ("np.abs", "np.exp"),
        ('"c"', '"d"'),
    ]
    + [(digit, "0") for digit in "34567"],
)
def test_edited_code_changes_the_key(old, new):
    assert (
        digest_of(SOURCE)
        == digest_of(f"# moved down\n{SOURCE}")
        != digest_of(SOURCE.replace(old, new))
    )


def test_code_in_the_users_other_modules(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    sources = [
        "import mine\nvalue = lambda: mine.f()",
        "def value():\n import mine\n return mine.f()",
    ]
    digests = set()
    for body in ("1", "22"):
        (tmp_path / "mine.py").write_text(f"def f(): return {body}")
        digests.update(map(digest_of, sources))
        del sys.modules["mine"]
    assert len(digests) == 4


def test_keys_are_the_same_in_every_process():
    script = SOURCE + (
        "import pandas as pd, scipy.stats\n"
        "from sklearn.tree import DecisionTreeRegressor as Tree\n"
        "from sklearn.metrics import get_scorer\n"
        "from sknested._checkpoint.hashing import Hasher\n"
        "more = Tree(random_state=0).fit([[0], [1]], [0, 1]), "
        "pd.DataFrame({'a': ['x']})\n"
        "print(Hasher().digest([value, more, get_scorer('f1'), scipy.stats.norm()]))"
    )
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
        )
        for seed in "12"
    ]
    first, second = (run.communicate()[0] for run in runs)
    assert first and first == second


def test_different_values_have_different_keys():
    frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    values = [
        *(
            1,
            1.0,
            True,
            "1",
            b"1",
            [1],
            (1,),
            {1},
            {1: 1},
            np.int64(1),
            np.array([1]),
            np.array([[1]]),
        ),
        *(
            frame,
            frame[::-1],
            frame.set_axis(["a", "c"], axis=1),
            frame.set_axis([1, 2]),
            frame["a"],
        ),
        *(
            frame.astype({"b": pd.CategoricalDtype(list(order))})
            for order in ("xy", "yx")
        ),
        *(
            pl.from_pandas(frame),
            pl.from_pandas(frame[::-1]),
            pl.Series([1, None]),
            pl.Series([1, 2]),
        ),
        *(sparse.csr_matrix(X), sparse.csc_matrix(X), sparse.csr_matrix(-X)),
        *(
            np.ma.masked_equal([1, 2], 1),
            np.ma.masked_equal([1, 2], 2),
            np.array([{}, []], object),
        ),
        *(
            np.log,
            np.exp,
            max,
            min,
            "a".join,
            "b".join,
            partial(max, 1),
            partial(max, 2),
        ),
        *(
            stats.norm(0),
            stats.norm(1),
            np.random.RandomState(0),
            np.random.RandomState(1),
        ),
        *(make_scorer(mean_pinball_loss, alpha=alpha) for alpha in (0.1, 0.2)),
        *(
            FrozenEstimator(DecisionTreeRegressor(random_state=0).fit(X, t))
            for t in (y, -y)
        ),
        *(StandardScaler(), StandardScaler().set_output(transform="pandas")),
        *(
            FunctionTransformer(StandardScaler().fit(rows).transform)
            for rows in (X, -X)
        ),
    ]
    digests = [Hasher().digest(value) for value in values]
    assert len(set(digests)) == len(values)


def test_unkeyable_value_is_refused_before_any_fit(search):
    stream, lock = (row for row in X), threading.Lock()
    step = FunctionTransformer(lambda rows: rows if lock else next(stream))
    search.set_params(estimator=make_pipeline(step, Lasso()), param_grid={})
    with (
        counting(Lasso) as counts,
        pytest.raises(ValueError, match="estimator holds a generator"),
    ):
        search.fit(X, y)
    assert not counts


# The file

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
    for folder in (tmp_path / "file", tmp_path / "blocked"):
        with (
            counting(Lasso) as counts,
            pytest.raises(OSError, match="Cannot write a checkpoint"),
        ):
            search.set_params(checkpoint=folder).fit(X, y)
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


KEEP = "def keep(X): return X[:, :{}]"
LAZY = "def f(X):\n {}\n return keep(X)"


@pytest.mark.parametrize(
    "files",
    [
        {"h": KEEP, "main": LAZY.format("from .h import keep")},
        {"h": KEEP, "main": LAZY.format("from . import h; keep = h.keep")},
        {"h": KEEP, "main": LAZY.format("import mine.h; keep = mine.h.keep")},
        {
            "h": KEEP,
            "g": "from .h import *",
            "main": LAZY.format("from .g import keep"),
        },
        {"h": "K = {}", "main": "from . import h\nf = lambda X, c=h: X[:, : c.K]"},
        {"h": KEEP, "main": "from . import h\nf = lambda X: getattr(h, 'keep')(X)"},
        {
            "main": f"import functools\n{KEEP}\n"
            "f = functools.singledispatch(lambda X: X)\nf.register(list, keep)"
        },
    ],
    ids=range(7),
)
def test_edits_reach_the_key_by_any_route(files, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "mine").mkdir()

    def write(number):
        for name, source in files.items():
            (tmp_path / "mine" / f"{name}.py").write_text(source.format(number))

    def digest_after_restart(number):
        write(number)
        importlib.invalidate_caches()
        function = importlib.import_module("mine.main").f
        digest = Hasher().digest(function)
        # The code that runs is the loaded one, whatever its file says by now.
        write(9)
        assert Hasher().digest(function) == digest
        for name in [name for name in sys.modules if name.split(".")[0] == "mine"]:
            del sys.modules[name]
        return digest

    assert digest_after_restart(1) == digest_after_restart(1) != digest_after_restart(4)


def test_function_hidden_in_a_ufunc_is_refused():
    with pytest.raises(ValueError, match="frompyfunc"):
        Hasher().digest(np.frompyfunc(abs, 1, 1))


def test_keys_do_not_depend_on_our_release(search, monkeypatch):
    assert library_stamp("sknested._pipeline.fold_safe") == ("sknested",)
    search.fit(X, y)
    monkeypatch.setattr("sknested._version.__version__", "99")
    assert count_fits(search) == N_WINNERS
    monkeypatch.setattr("sknested._checkpoint.checkpoint.SCORES_REVISION", 99)
    assert count_fits(search) > N_WINNERS


def test_resumed_run_repeats_its_leak_warnings(tmp_path):
    leaky = FunctionTransformer(stats.zscore)
    model = make_fold_safe_pipeline(leaky, Lasso(), on_leak="warn")
    search = NestedSearchCV(model, cv=2, refit=False, checkpoint=tmp_path)
    for n_fits in (2, 0):
        with pytest.warns(LeakageWarning, match="learns from the rows"):
            assert count_fits(search) == n_fits


@pytest.mark.parametrize("wrapper", ["staticmethod", "classmethod"])
@pytest.mark.parametrize("name", ["__call__", "__getitem__"])
def test_special_methods_of_any_kind_are_keyed(wrapper, name):
    source = f"class A:\n @{wrapper}\n def {name}(*args): return 1\nvalue = A()"
    assert digest_of(source) != digest_of(source.replace("return 1", "return 2"))
