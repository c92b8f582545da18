"""Imports point down the layers and form no cycle, and each heavy library stays in its own layer."""

import ast
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import xpcluster

PACKAGE = Path(xpcluster.__file__).parent
LAYERS = [
    {"_xp", "_files", "_colors", "_text", "_progress", "_collector"},
    {"_kernels"},
    {"_rows"},
    {"_statistics"},
    {"_validation"},
    {"_pairwise"},
    {"_scores"},
    {"_centroid"},
    {"_images"},
    {"_estimators"},
    {"__init__", "_backends", "distance", "hierarchy", "metrics", "plot"},
    {"_cli"},
    {"__main__"},
]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS) for name in layer}
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


@cache
def imports():
    """(the importing module's path, the dotted name that it imports), also within functions."""
    found = []
    for module, path in MODULES.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found += [(module, each.name) for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = ".".join(["xpcluster", *module[:-1]])
                base = resolve_name("." * node.level + (node.module or ""), package)
                found += [(module, f"{base}.{each.name}") for each in node.names]
    return found


def importers(library):
    return {module[0] for module, name in imports() if f"{name}.".startswith(f"{library}.")}


def home(name):
    """The module that holds a dotted name; None for other libraries and the package's own lazy names."""
    root, *parts = name.split(".")
    prefixes = [tuple(parts[:end]) for end in range(len(parts), 0, -1)] if root == "xpcluster" else []
    return next((each for p in prefixes for each in (p, (*p, "__init__")) if each in MODULES), None)


def test_every_part_has_a_layer():
    assert {module[0] for module in MODULES} <= HEIGHTS.keys()


def test_imports_point_down():
    for name, height in HEIGHTS.items():
        assert {part for part in importers(f"xpcluster.{name}") if HEIGHTS[part] < height} == set(), name


def test_no_modules_import_each_other():
    graph = TopologicalSorter()
    for module, name in imports():
        if target := home(name):
            graph.add(module, target)
    assert len(list(graph.static_order())) > len(MODULES) / 2  # a cycle raises, and names its modules


def test_libraries_stay_in_their_layers():
    assert min(HEIGHTS[part] for part in importers("sklearn")) == HEIGHTS["_estimators"]
    assert importers("numba") - {"_backends"} == {"_kernels"}
    for backend in ("cupy", "triton", "dask", "xpcluster._kernels.cpu", "xpcluster._kernels.cuda"):
        assert not {"_centroid", "_statistics"} & importers(backend), backend
