"""Imports point down the layers, and each heavy library stays in its own."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import xpcluster

PACKAGE = Path(xpcluster.__file__).parent
LAYERS = [
    {"_xp", "_files", "_colors"},
    {"_kernels"},
    {"_rows"},
    {"_pairwise", "_scores", "_centroid", "_validation"},
    {"_estimators"},
    {"__init__", "_backends", "distance", "hierarchy", "metrics", "plot"},
    {"_cli"},
    {"__main__"},
]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS) for name in layer}


def imports():
    """(the importing part of the package, what it imports), also within functions."""
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((parts[0], each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name(
                    "." * node.level + (node.module or ""), ".".join(["xpcluster", *parts[:-1]])
                )
                yield from ((parts[0], f"{base}.{each.name}") for each in node.names)


def importers(library):
    return {part for part, name in imports() if f"{name}.".startswith(f"{library}.")}


def test_imports_point_down():
    for name, height in HEIGHTS.items():
        assert {part for part in importers(f"xpcluster.{name}") if HEIGHTS[part] < height} == set(), name


def test_libraries_stay_in_their_layers():
    assert min(HEIGHTS[part] for part in importers("sklearn")) == HEIGHTS["_estimators"]
    assert importers("numba") - {"_backends"} == {"_kernels"}
    for backend in ("cupy", "triton", "dask", "xpcluster._kernels.cpu", "xpcluster._kernels.cuda"):
        assert "_centroid" not in importers(backend), backend
