"""Checks the project's use of CuPy against the real CuPy, which imports without a GPU.

    python -m tests.gpu.audit FOLDER

Every `cupy.`, `cupyx.` and `xp.` name in the source must exist. Every call that the model of CuPy has logged
in FOLDER, which XPCLUSTER_CUPY_CALLS named, must fit the signature that CuPy gives or documents.
"""

import ast
import functools
import inspect
import json
import re
import sys
from pathlib import Path

import array_api_compat.cupy
import cupy
import cupyx
import numpy as np

from xpcluster._rows.engines import open_rows
from xpcluster._rows.gpus import usable_gpus
from xpcluster._rows.rows import Rows

ROOT = Path(__file__).parents[2]
MODULES = {"cupy": cupy, "cupyx": cupyx, "xp": array_api_compat.cupy}


def find(name):
    module, *path = name.split(".")
    return functools.reduce(getattr, path, MODULES[module])


def names_in_source():
    for path in [
        *ROOT.glob("xpcluster/**/*.py"),
        *ROOT.glob("benchmarks/gpu*.py"),
        *ROOT.glob("tests/gpu/test_*"),
    ]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and (
                found := re.fullmatch(r"(?:\w+\.)?((?:cupyx?|xp)(\.\w+)+)", ast.unparse(node))
            ):
                yield found[1]


def signature(function):
    """Compiled functions carry theirs in the first line of their docstring."""
    if not isinstance(function, cupy.ufunc | type(cupy.ndarray.sum)):
        try:
            return inspect.signature(function)
        except ValueError:
            pass
    listed = re.search(r"\((.*)\)", function.__doc__.lstrip().splitlines()[0].partition(" -> ")[0])[1]
    listed = re.sub(r"\b\w+ (?=\w)", "", listed.replace("\\", ""))  # drops Cython's types
    return inspect.signature(eval(f"lambda {listed}: None"))


def fault_of(name, n_arguments=None, keywords=()):
    try:
        found = find(name)
        if n_arguments is not None:
            expected = signature(found)
            unbound = "self" in expected.parameters
            expected.bind(*range(n_arguments + unbound), **dict.fromkeys(keywords))
    except (AttributeError, TypeError) as error:
        return f"{name}: {error}"
    return None


def main():
    assert fault_of("cupy.errstate")
    assert fault_of("cupy.zeros", 1, ["device"])
    assert fault_of("cupy.ndarray.set", 3)
    if not usable_gpus():  # CuPy without a driver
        assert type(open_rows(np.zeros((1, 1)), "auto", "array-api")) is Rows
    names = sorted(set(names_in_source()))
    logged = (call for path in Path(sys.argv[1]).glob("*.json") for call in json.loads(path.read_text()))
    calls = sorted({(name, count, tuple(keywords)) for name, count, keywords in logged})
    faults = [*filter(None, map(fault_of, names)), *filter(None, (fault_of(*call) for call in calls))]
    print(*faults, f"CuPy {cupy.__version__}: {len(names)} names and {len(calls)} forms of call", sep="\n")
    sys.exit(bool(faults) or not calls)


if __name__ == "__main__":
    main()
