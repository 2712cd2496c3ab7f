"""What identifies a class, a function or a module in a key.

Installed code counts by its name, and by its package's version and files. The user's
own code counts as it is loaded: by its bytecode and every value that it names.

Each `*_parts` yields the values that `Hasher` digests. Yielding more, or in another
order, changes the keys and so discards users' stored work.
"""

import hashlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial, partialmethod
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import NamedTuple, TypeGuard

from .._utils.introspection import (
    captured_by,
    instructions,
    is_library_file,
    is_library_module,
    module_of,
    names_used,
)

_METHODS = (FunctionType, property, staticmethod, classmethod, partial, partialmethod)
_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD")
_COMMAND_LINE_READS = frozenset({"argv", "parse_args", "parse_known_args"})
# The decorators of these packages validate, convert output, warn or dispatch. They take
# no argument that decides a score, unlike a context manager that is used as one.
_PLAIN_DECORATORS = {"sklearn", "sknested", *sys.stdlib_module_names} - {"contextlib"}
# Every key holds the versions of the first three, and ours is left out on purpose.
_NEVER_READ = ("numpy", "scipy", "sklearn", "sknested")
# Compiled files of this size count by their size only, as reading them takes long.
_LARGE_FILE_BYTES = 2**22
_first_digests: dict[str, bytes] = {}


class PackageFiles(NamedTuple):
    """Stands in a key for the files of the package that a module belongs to."""

    module: str


class IfHashable(NamedTuple):
    """A named value that is left out of a key if it has no content to digest."""

    name: object
    value: object


def installed_parts(module: str) -> Iterator[object]:
    """Yield the values that identify an installed module."""
    yield library_stamp(module)
    yield PackageFiles(module)


def class_parts(kind: type) -> Iterator[object]:
    """Yield the values that decide what a class does."""
    yield kind.__qualname__
    if _is_installed(kind):
        yield from installed_parts(module_of(kind))
        return
    yield kind.__bases__
    for name, attribute in sorted(vars(kind).items()):
        # Python and scikit-learn add bookkeeping to a class as it is used.
        is_added = name.startswith(("_abc_", "_sklearn_auto", "__annotate")) or (
            name.startswith("__") and name != "__call__" and not _is_method(attribute)
        )
        if not is_added:
            yield name, attribute
    if not is_library_module(module_of(type(kind))):
        yield type(kind)


def _is_method(attribute: object) -> bool:
    """Tell whether a class attribute is a method, which may be decorated."""
    return isinstance(attribute, _METHODS) or "__wrapped__" in getattr(
        attribute, "__dict__", ()
    )


def _is_installed(kind: type) -> bool:
    """Tell a library's class from the user's, or from one built at run time."""
    if not is_library_module(module_of(kind)) or "<locals>" in kind.__qualname__:
        return False
    module = sys.modules.get(module_of(kind))
    is_compiled = not any(isinstance(m, FunctionType) for m in vars(kind).values())
    return is_compiled or hasattr(module, kind.__qualname__.partition(".")[0])


def function_parts(function: FunctionType) -> Iterator[object]:
    """Yield the values that decide what a function does."""
    module, code = function.__globals__.get("__name__", ""), function.__code__
    if is_library_module(module):
        yield from _library_function_parts(function, module)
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
        yield from _import_parts(name, wanted, level, function)
    if _COMMAND_LINE_READS & set(names_used(code, *_ATTRIBUTE_READS, "IMPORT_FROM")):
        yield sys.argv[1:]


def _library_function_parts(function: FunctionType, module: str) -> Iterator[object]:
    """Yield the values that decide a function whose code is in an installed module."""
    package = module.partition(".")[0]
    if package == "sknested":
        yield function.__qualname__  # its file and line change between releases
    else:
        yield (
            function.__module__,
            function.__qualname__,
            function.__code__.co_firstlineno,
        )
    yield from installed_parts(module)
    wrapped = vars(function).get("__wrapped__")
    if wrapped is not None:
        # A library's decorator may be all that shows of the user's functions.
        yield wrapped, vars(function).get("registry")
    elif "<locals>" in function.__qualname__:
        yield captured_by(function)
        return
    is_built = wrapped is not None or function.__closure__ is not None
    if is_built and package not in _PLAIN_DECORATORS and not _is_exported(function):
        # The user called a decorator or a factory, whose arguments the closure holds.
        for name, value in captured_by(function).items():
            if value is not wrapped and value is not function and value is not None:
                yield IfHashable(name, value)


def _is_exported(function: FunctionType) -> bool:
    """Tell whether a library holds a function under its name, perhaps decorated."""
    if not is_library_module(module_of(function)):
        return False
    found: object = sys.modules.get(module_of(function))
    for name in function.__qualname__.split("."):
        found = inspect.getattr_static(found, name, None)
    return callable(found := getattr(found, "__func__", found)) and (
        inspect.unwrap(found, stop=lambda layer: layer is function) is function
    )


def module_parts(module: ModuleType) -> Iterator[object]:
    """Yield the values that decide what a module can do."""
    if not _is_users_module(module):
        yield from installed_parts(module.__name__)
        return
    for name, value in sorted(vars(module).items()):
        if not name.startswith("__"):
            yield name, value


def _is_users_module(value: object) -> TypeGuard[ModuleType]:
    return isinstance(value, ModuleType) and not is_library_module(value.__name__)


def _names_used_whole(code: CodeType) -> Iterator[str]:
    """Yield the names that are loaded for more than reading an attribute."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", *_ATTRIBUTE_READS)
    for first, second in pairwise(instructions(code)):
        if first.opname in loads and second.opname not in _ATTRIBUTE_READS:
            yield first.argval


def _imports(code: CodeType) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """Yield the module, the names and the level of each import statement."""
    found = list(instructions(code))
    for level, wanted, instruction in zip(found, found[1:], found[2:]):
        if instruction.opname == "IMPORT_NAME":
            yield instruction.argval, wanted.argval or (), level.argval


def _import_parts(
    name: str, wanted: tuple[str, ...], level: int, function: FunctionType
) -> tuple[object, ...]:
    """Return what an import inside a function gives. A library is left unloaded."""
    package = name.partition(".")[0]
    with suppress(ImportError):
        if not level and _is_installed_package(package):
            return installed_versions(package), PackageFiles(package)
        module = importlib.__import__(name, function.__globals__, None, wanted, level)
        return ([getattr(module, item, None) for item in wanted] or module,)
    return (None,)


def _is_installed_package(name: str) -> bool:
    """Tell whether a top-level module is a library, without importing it."""
    if name in sys.modules:
        return is_library_module(name)
    paths = _locations(name)
    return name in sys.stdlib_module_names or (
        bool(paths) and all(map(is_library_file, paths))
    )


def _locations(package: str) -> list[str]:
    """Return the folders of a package, or the file of a single module."""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # loaded, but not by the import system
        spec = None
    if spec is None:
        return []
    return list(spec.submodule_search_locations or [str(spec.origin)])


@cache
def installed_versions(package: str) -> list[str]:
    """Return the versions of the distributions that provide a package."""
    if package in sys.stdlib_module_names:
        return []
    try:
        return [metadata.version(package)]
    except metadata.PackageNotFoundError:
        names = metadata.packages_distributions().get(package, [])
        return sorted(map(metadata.version, names))


@cache
def library_stamp(name: str) -> tuple:
    """Return an installed module's name, its version and a digest of its file."""
    package = name.partition(".")[0]
    if package == "sknested":
        return (package,)
    if package in sys.stdlib_module_names:
        return (name,)
    path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    source = path.read_bytes() if path.suffix == ".py" and path.is_file() else b""
    return name, installed_versions(package), hashlib.sha256(source).hexdigest()


def files_digest(package: str) -> bytes:
    """Digest the code of an installed package; empty for those known by version.

    If the files changed while this process ran, the old or the new code may be
    loaded. The digest is then unlike that of either.
    """
    if package in _NEVER_READ or package in sys.stdlib_module_names:
        return b""
    digest = hashlib.sha256()
    for location in map(Path, _locations(package)):
        for file in _code_files(location):
            size = file.stat().st_size
            digest.update(f"{file.relative_to(location).as_posix()} {size} ".encode())
            if size < _LARGE_FILE_BYTES or file.suffix == ".py":
                digest.update(file.read_bytes())
    current = digest.digest()
    first = _first_digests.setdefault(package, current)
    return current if current == first else first + current


def _code_files(location: Path) -> Iterator[Path]:
    """Yield the readable source and compiled files at a location, without tests."""
    if location.is_file():
        yield location
    for folder, subfolders, names in os.walk(location):
        subfolders[:] = sorted(set(subfolders) - {"tests", "__pycache__"})
        for file in (Path(folder, name) for name in sorted(names)):
            if file.suffix in (".py", ".so", ".pyd") and os.access(file, os.R_OK):
                yield file
