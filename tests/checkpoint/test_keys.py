"""A digest changes with anything that decides a score, and with nothing else."""

import importlib
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from checkpoint_helpers import (
    X,
    y,
)
from scipy import sparse, stats
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from sknested._checkpoint.hashing import Hasher

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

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


@pytest.mark.slow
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


@pytest.mark.parametrize("wrapper", ["staticmethod", "classmethod"])
@pytest.mark.parametrize("name", ["__call__", "__getitem__"])
def test_special_methods_of_any_kind_are_keyed(wrapper, name):
    source = f"class A:\n @{wrapper}\n def {name}(*args): return 1\nvalue = A()"
    assert digest_of(source) != digest_of(source.replace("return 1", "return 2"))


@pytest.mark.parametrize(
    "source",
    [
        "class M(type):\n def f(cls): return {}\nclass value(metaclass=M): pass",
        "class A:\n def __getstate__(self): return dict()\nvalue = A(); value.n = {}",
        "class A:\n def __reduce__(self): return A, ()\nvalue = A(); value.n = {}",
        "class value:\n __len__ = functools.partialmethod(max, {})",
        "class value:\n @functools.cache\n def __len__(self): return {}",
        "value = pd.DataFrame([0]); value.attrs['n'] = {}",
        "value = pd.Series([0]); value.attrs['n'] = {}",
        "value = pd.CategoricalIndex([1, 2], categories=np.roll([1, 2], {}))",
        "value = pd.CategoricalIndex([1, 2], ordered={} == 1)",
        "value = pd.MultiIndex.from_arrays([pd.Categorical([0], [0, {}])])",
        "class A(pd.DataFrame): _metadata = ['n']\nvalue = A([0]); value.n = {}",
        "class A(np.ndarray): pass\nvalue = np.ones(1).view(A); value.n = {}",
        "class A(stats.rv_continuous):\n def _pdf(self, x): return self.b\n"
        "value = A(a=0, b={})()",
        "sys.argv = ['', '{}']; value = lambda: sys.argv[1]",
        "sys.argv = ['', '{}']\ndef value():\n from sys import argv\n return argv",
        "@contextlib.contextmanager\ndef setting(n): yield\nvalue = setting({})(max)",
        "value = np.errstate(all=[0, 'raise', 'ignore'][{}])(lambda: 0)",
    ],
    ids=range(17),
)
def test_values_outside_the_bytecode_are_keyed(source, monkeypatch):
    monkeypatch.setattr(sys, "argv", sys.argv)
    header = (
        "import contextlib, functools, sys, numpy as np, pandas as pd\n"
        "from scipy import stats\n"
    )
    first, again, other = (digest_of(header + source.format(n)) for n in (1, 1, 2))
    assert first == again != other


def test_what_a_class_leaves_out_of_pickles_may_be_unhashable():
    source = "class A:\n def __getstate__(self): return {}\nvalue = A()\n"
    held = (
        "import threading\nvalue.rows = (n for n in ()); value.lock = threading.Lock()"
    )
    assert digest_of(source) == digest_of(source + held)


def test_arguments_of_a_librarys_decorator_are_keyed():
    metrics = pytest.importorskip("imblearn.metrics", exc_type=ImportError)
    first, again, other = (
        Hasher().digest(
            metrics.make_index_balanced_accuracy(alpha=alpha)(
                metrics.geometric_mean_score
            )
        )
        for alpha in (0.1, 0.1, 0.2)
    )
    assert first == again != other
