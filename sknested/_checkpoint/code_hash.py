"""What identifies a class, a function or a module in a key.

Installed code counts by its name, its package's version and its source file. The
user's own code counts as it is loaded: by its bytecode and every value it names.
"""

import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .._utils.introspection import (
    captured_by,
    instructions,
    is_library_file,
    is_library_module,
    module_of,
)

_METHODS = (FunctionType, property, staticmethod, classmethod)


def class_parts(kind: type) -> Iterator[Any]:
    """Yield the values that decide what a class does."""
    yield kind.__qualname__
    if _is_installed(kind):
        yield library_stamp(module_of(kind))
        return
    yield kind.__bases__
    for name, member in sorted(vars(kind).items()):
        # Python and scikit-learn add bookkeeping to a class as it is used.
        is_added = name.startswith(("_abc_", "_sklearn_auto", "__annotate")) or (
            name.startswith("__")
            and name != "__call__"
            and not isinstance(member, _METHODS)
        )
        if not is_added:
            yield name, member


def _is_installed(kind: type) -> bool:
    """Tell a library's class from the user's, or from one built at run time."""
    if not is_library_module(module_of(kind)) or "<locals>" in kind.__qualname__:
        return False
    module = sys.modules.get(module_of(kind))
    is_compiled = not any(isinstance(m, FunctionType) for m in vars(kind).values())
    return is_compiled or hasattr(module, kind.__qualname__.partition(".")[0])


def function_parts(function: FunctionType) -> Iterator[Any]:
    """Yield the values that decide what a function does."""
    module, code = function.__globals__.get("__name__"), function.__code__
    if is_library_module(module):
        yield function.__module__, function.__qualname__, code.co_firstlineno
        yield library_stamp(module)
        # A library's decorator may be all that shows of the user's functions.
        if hasattr(function, "__wrapped__"):
            yield function.__wrapped__, vars(function).get("registry")
        elif "<locals>" in function.__qualname__:
            yield captured_by(function)
        return
    yield code, vars(function)
    used_whole = set(_names_used_whole(code))
    for name, value in captured_by(function).items():
        # What is read from a module by name is captured beside it, so edits
        # elsewhere in that module need not change the key.
        is_only_read = name.rpartition(".")[2] not in used_whole
        if is_only_read and _is_users_module(value):
            value = value.__name__
        yield name, value
    for name, wanted, level in _imports(code):
        yield _imported(name, wanted, level, function.__globals__)


def module_parts(module: ModuleType) -> Iterator[Any]:
    """Yield the values that decide what a module can do."""
    if not _is_users_module(module):
        yield library_stamp(module.__name__)
        return
    for name, value in sorted(vars(module).items()):
        if not name.startswith("__"):
            yield name, value


def _is_users_module(value: Any) -> bool:
    return isinstance(value, ModuleType) and not is_library_module(value.__name__)


def _names_used_whole(code: CodeType) -> Iterator[str]:
    """Yield the names that are loaded for more than reading an attribute."""
    reads = ("LOAD_ATTR", "LOAD_METHOD")
    for first, second in pairwise(instructions(code)):
        is_load = first.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", *reads)
        if is_load and second.opname not in reads:
            yield first.argval


def _imports(code: CodeType) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """Yield the module, the names and the level of each import statement."""
    found = list(instructions(code))
    for level, wanted, instruction in zip(found, found[1:], found[2:]):
        if instruction.opname == "IMPORT_NAME":
            yield instruction.argval, wanted.argval or (), level.argval


def _imported(name: str, wanted: tuple[str, ...], level: int, scope: dict) -> Any:
    """Return what an import inside a function gives; a library is left unloaded."""
    package = name.partition(".")[0]
    try:
        if not level and _is_installed_package(package):
            return _version(package)
        module = importlib.__import__(name, scope, None, wanted, level)
    except ImportError:
        return None
    return [getattr(module, item, None) for item in wanted] or module


def _is_installed_package(name: str) -> bool:
    if name in sys.modules:
        return is_library_module(name)
    spec = importlib.util.find_spec(name)
    if spec is None or name in sys.stdlib_module_names:
        return spec is not None
    paths = spec.submodule_search_locations or [str(spec.origin)]
    return all(map(is_library_file, paths))


@cache
def _version(package: str) -> list[str]:
    """Return a package's versions as installed, whether it is loaded or not."""
    if package in sys.stdlib_module_names:
        return []
    try:
        return [metadata.version(package)]
    except metadata.PackageNotFoundError:
        names = metadata.packages_distributions().get(package, [])
        return sorted(map(metadata.version, names))


@cache
def library_stamp(name: str) -> tuple:
    """Identify an installed module; a reinstall may leave the version unchanged."""
    package = name.partition(".")[0]
    if package == "sknested":
        return (package,)
    if package in sys.stdlib_module_names:
        return (name,)
    path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    source = path.read_bytes() if path.suffix == ".py" and path.is_file() else b""
    return name, _version(package), hashlib.sha256(source).hexdigest()
