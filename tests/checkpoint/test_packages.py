"""Installed packages, wherever they lie and however often they are installed."""

import importlib
import sys

import pytest
from checkpoint_helpers import (
    X,
    count_fits,
    plain_lasso,
    without_checkpoint,
    y,
)
from helpers import assert_same_search
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sknested import (
    NestedSearchCV,
)
from sknested._checkpoint import code_hash
from sknested._utils.introspection import is_library_module

STEPS = "from .utils import clean\ndef features(X):\n    return clean(X)\n"


def forget_package():
    for name in [name for name in sys.modules if name.partition(".")[0] == "mylab"]:
        del sys.modules[name]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that writes the package as `pip install --target` would."""
    target = tmp_path / "libraries"
    files = {
        "mylab-1.0.dist-info/METADATA": "Name: mylab\nVersion: 1.0\n",
        "mylab-1.0.dist-info/RECORD": "mylab/__init__.py,,\nmylab/steps.py,,\n",
        "mylab/__init__.py": "",
        "mylab/steps.py": STEPS,
        "my_script.py": "",
    }
    for name, text in files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_text(text)
    monkeypatch.syspath_prepend(target)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(body, restart=True):
        (target / "mylab/utils.py").write_text(f"def clean(X): return {body}")
        if restart:
            forget_package()
            monkeypatch.setattr(code_hash, "_first_digests", {})
        importlib.invalidate_caches()
        return importlib.import_module("mylab.steps").features

    yield install
    forget_package()


def search_with(function, folder):
    model = make_pipeline(FunctionTransformer(function), plain_lasso())
    return NestedSearchCV(model, {"lasso__alpha": [0.1]}, cv=2, checkpoint=folder)


def imports_when_called(X):
    from mylab.steps import features

    return features(X)


@pytest.mark.parametrize("is_imported_late", [False, True])
def test_reinstalled_package_gets_no_stale_scores(install, tmp_path, is_imported_late):
    n_fits = []
    for body in ("X**2", "X**2", "X", "X", "X**2"):
        function = install(body)
        search = search_with(
            imports_when_called if is_imported_late else function, tmp_path
        )
        n_fits.append(count_fits(search))
    assert n_fits == [9, 3, 9, 3, 3]


def test_scores_of_code_that_is_no_longer_installed_are_not_served(install, tmp_path):
    search_with(install("X**2"), tmp_path).fit(X, y)
    search_with(install("X", restart=False), tmp_path).fit(X, y)
    search = search_with(install("X"), tmp_path).fit(X, y)
    assert_same_search(search, without_checkpoint(search))


def test_libraries_on_the_path_are_told_from_scripts_beside_them(
    install, tmp_path, monkeypatch
):
    install("X")
    assert is_library_module("mylab.steps")
    assert not code_hash._is_installed_package("my_script")
    site = tmp_path / "lib" / "site-packages"
    site.mkdir(parents=True)
    (site / "cluster_library.py").touch()
    monkeypatch.syspath_prepend(site)
    assert code_hash._is_installed_package("cluster_library")
