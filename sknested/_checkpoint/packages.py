"""What identifies an installed package: its version, and the content of its files."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from .._utils.introspection import is_library_file, is_library_module

# Every key holds the versions of the first three, and ours is left out on purpose.
_NEVER_READ = ("numpy", "scipy", "sklearn", "sknested")
# Compiled files of this size count by their size only, as reading them takes long.
_LARGE_FILE_BYTES = 2**22
_first_digests: dict[str, bytes] = {}


class PackageFiles(NamedTuple):
    """Stands in a key for the files of the package that a module belongs to."""

    module: str


def is_installed_package(name: str) -> bool:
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
