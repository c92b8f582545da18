"""How kernels are compiled: serial, free of the GIL, and cached on disk."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

# Numba checks only a kernel's own file before it trusts its cache, and kernels inline code from other
# files. Naming each cache entry after all of them means that an upgrade never runs stale code.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

# Plain loops may reorder their sums, so that they vectorise. Infinities and NaN keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    name = function.__qualname__
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        compiled = njit(nogil=True, cache=True, **_OPTIONS | options)(function)
    except RuntimeError:  # neither the install folder nor the user's cache folder is writable
        compiled = njit(nogil=True, **_OPTIONS | options)(function)
    compiled.__reduce_ex__ = lambda protocol: name  # a worker process imports it, and so finds its cache
    return compiled


def strict_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose arithmetic is never reordered or fused."""
    return kernel(function, fastmath=False)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper of kernels. It borrows its arrays, so it counts no references and cannot allocate."""
    return njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


_UNWEIGHTED = np.empty(0)


def frozen(x: np.ndarray) -> np.ndarray:
    """A read-only view, so that one compiled kernel serves writable and read-only input."""
    view = x.view()
    view.setflags(write=False)
    return view


def or_empty(weight: np.ndarray | None) -> np.ndarray:
    """Weights as kernels take them: empty if every row counts once."""
    return _UNWEIGHTED if weight is None else weight
