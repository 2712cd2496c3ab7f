"""Telling the user's code from libraries, and finding the objects that it uses."""

import dis
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType

import numpy as np

_ATOMS = (type(None), bool, int, float, complex, str, bytes, np.generic, np.ndarray)
_MAX_ITEMS = 200
_WRAPPED = ("__wrapped__", "pyfunc")


@cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths[name] for name in ("stdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    folders.append(os.path.dirname(os.path.dirname(__file__)))
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


@cache
def is_library_file(path: str) -> bool:
    """Tell whether a top-level module's file or folder is Python's, or installed."""
    if os.path.realpath(path).startswith(_library_folders()):
        return True
    # Clusters and `pip install --target` put libraries on PYTHONPATH.
    file = Path(os.path.abspath(path))
    top = file.parent if file.stem == "__init__" else file
    is_in_site = top.parent.name in ("site-packages", "dist-packages")
    return is_in_site or top.name in _installed_in(top.parent)


@cache
def _installed_in(folder: Path) -> frozenset[str]:
    """Return the names of the files and folders that an installer put in a folder."""
    names = set()
    for listing in folder.glob("*.dist-info/RECORD"):
        with suppress(OSError):
            lines = listing.read_text("utf-8", "replace").splitlines()
            names |= {line.partition(",")[0].partition("/")[0] for line in lines}
    return frozenset(names)


def module_of(code: object) -> str:
    """Return the name of the module that defines a class or function."""
    name = getattr(code, "__module__", None) or "__main__"
    # Some compiled types, such as Cython's functions, hold a descriptor there.
    return name if isinstance(name, str) else "builtins"


def qualified_name(kind: type) -> str:
    """Return the package and name of a class, such as "sklearn.Ridge"."""
    return f"{module_of(kind).partition('.')[0]}.{kind.__qualname__}"


def is_from_sklearn(code: object) -> bool:
    """Tell whether a class or function is one of scikit-learn's own."""
    module = module_of(code)
    return module.startswith("sklearn.") and ".tests." not in module


def has_foreign_method(value: object, method: str) -> bool:
    """Tell whether a method of an object is neither scikit-learn's nor ours."""
    owner = next((c for c in type(value).__mro__ if method in vars(c)), None)
    return owner is not None and not (
        is_from_sklearn(owner) or module_of(owner).startswith("sknested.")
    )


def is_library_module(name: str | None) -> bool:
    """Tell whether a module is Python's or an installed package's, not the user's."""
    package = (name or "__main__").partition(".")[0]
    if package in ("sklearn", "numpy", "scipy", *sys.builtin_module_names):
        return True
    module = sys.modules.get(package)
    path = getattr(module, "__file__", None)
    # A namespace package has folders, but no file.
    paths = [path] if path else list(getattr(module, "__path__", ()))
    return package != "__main__" and bool(paths) and all(map(is_library_file, paths))


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the bytecode of some code, and then that of the code nested in it."""
    yield from (i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


@lru_cache(maxsize=1024)
def names_used(code: CodeType, *operations: str) -> tuple[str, ...]:
    """Return the names that some bytecode operations use, nested code included."""
    names = (i.argval for i in instructions(code) if i.opname in operations)
    return tuple(dict.fromkeys(names))


def captured_by(function: FunctionType) -> dict[str, object]:
    """Return the defaults, closure and (in the user's code) globals of a function."""
    code = function.__code__
    captured: dict[str, object] = {
        "<defaults>": function.__defaults__,
        "<keyword defaults>": function.__kwdefaults__,
    }
    for name, variable in zip(code.co_freevars, function.__closure__ or ()):
        try:
            captured[name] = variable.cell_contents
        except ValueError:  # not assigned yet
            continue
    if is_library_module(function.__globals__.get("__name__")):
        return captured
    for name in names_used(code, "LOAD_GLOBAL", "LOAD_NAME"):
        if name in function.__globals__:
            captured[name] = function.__globals__[name]
    attributes = names_used(code, "LOAD_ATTR", "LOAD_METHOD")
    modules = [(n, m) for n, m in captured.items() if isinstance(m, ModuleType)]
    seen = set()
    for name, module in modules:
        if module in seen or is_library_module(module.__name__):
            continue
        seen.add(module)
        for attribute in attributes:
            if attribute in vars(module):
                value = captured[f"{name}.{attribute}"] = vars(module)[attribute]
                if isinstance(value, ModuleType):
                    modules.append((f"{name}.{attribute}", value))
    return captured


def referents(value: object) -> list[object]:
    """Return the objects that a value holds directly."""
    if isinstance(value, dict):
        return list(value.values())[:_MAX_ITEMS]
    if isinstance(value, list | tuple):
        return list(value[:_MAX_ITEMS])
    if isinstance(value, FunctionType):
        return list(captured_by(value).values())
    if isinstance(value, MethodType | BuiltinMethodType):
        return [value.__self__, getattr(value, "__func__", None)]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, type | ModuleType):
        return []
    attributes = getattr(value, "__dict__", {})
    if not is_library_module(module_of(type(value))) or hasattr(value, "fit"):
        return list(attributes.values())
    # Wrappers of functions, such as lru_cache and numpy.vectorize.
    return [attributes[name] for name in _WRAPPED if name in attributes]


def own_methods(kind: type) -> list[FunctionType]:
    """Return the methods of a class and its bases that are not scikit-learn's."""
    owners = [c for c in kind.__mro__ if not is_from_sklearn(c)]
    attributes = [value for owner in owners for value in vars(owner).values()]
    unwrapped = [inspect.unwrap(a) for a in attributes if isinstance(a, FunctionType)]
    return [method for method in unwrapped if isinstance(method, FunctionType)]


def users_classes(kind: type) -> list[type]:
    """Return those of a class and its bases that the user wrote."""
    return [c for c in kind.__mro__ if not is_library_module(module_of(c))]


def _users_attributes(value: object) -> Iterator[tuple[str, object]]:
    """Yield what the user's classes define for a class or one of its instances."""
    for owner in users_classes(value if isinstance(value, type) else type(value)):
        for name, attribute in vars(owner).items():
            is_wrapped = isinstance(attribute, staticmethod | classmethod)
            yield name, attribute.__func__ if is_wrapped else attribute


def reachable(root: object) -> Iterator[object]:
    """Yield every object that can be reached from `root`, once each.

    An attribute of one of the user's classes counts only if reached code names it.
    """
    seen: dict[int, object] = {}
    pending, named = [root], {"__call__"}
    unnamed: list[tuple[str, object]] = []
    while pending:
        value = pending.pop()
        if not (isinstance(value, _ATOMS) or id(value) in seen):
            seen[id(value)] = value
            yield value
            pending.extend(reversed(referents(value)))
            if isinstance(value, FunctionType):
                named.update(names_used(value.__code__, "LOAD_ATTR", "LOAD_METHOD"))
            else:
                unnamed.extend(_users_attributes(value))
        if not pending:
            pending = [attribute for name, attribute in unnamed if name in named]
            unnamed = [entry for entry in unnamed if entry[0] not in named]
