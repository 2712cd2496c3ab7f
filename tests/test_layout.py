"""Imports point one way, and private scikit-learn names stand in one package."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import sknested

PACKAGE = Path(sknested.__file__).parent
TOP_DOWN = [
    "__init__",
    "_pickle_compat",
    "_tools",
    "_search",
    "_delegation",
    "_inspection",
    "_plot",
    "_pipeline",
    "_engine",
    "_checkpoint",
    "_leakage",
    "_results",
    "_statistics",
    "_model_selection",
    "_composites",
    "_shared_fits",
    "_scoring",
    "_utils",
]


def imports():
    for file in PACKAGE.rglob("*.py"):
        path = file.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield path, node


def test_imports_point_down():
    rank = {name: place for place, name in enumerate(TOP_DOWN)}
    edges = [
        (path[0], node.module.partition(".")[0])
        for path, node in imports()
        if node.level == len(path) and node.module
    ]
    assert ("_search", "_engine") in edges
    bottom = len(rank)
    assert [(a, b) for a, b in edges if rank.get(a, bottom) > rank.get(b, bottom)] == []
    graph = TopologicalSorter()
    for edge in edges:
        graph.add(*edge)
    graph.prepare()  # raises on a cycle among the unranked modules


def test_private_names_are_imported_in_one_package():
    importers = {
        path[:2]
        for path, node in imports()
        if not node.level and node.module.startswith("sklearn")
        for alias in node.names
        if "._" in f"{node.module}.{alias.name}"
    }
    assert importers == {("_utils", "fixes")}
