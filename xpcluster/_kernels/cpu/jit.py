"""How kernels are compiled: serial, free of the GIL, and cached on disk."""

import hashlib
import io
import logging
import math
import pickle
import threading
import time
import uuid
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from ..._collector import uncollected
from ..._progress import Progress
from .pipeline import Pipeline

# Numba checks only a kernel's own file before it trusts its cache, and kernels inline code from other
# files. Naming each cache entry after all of them means that an upgrade never runs stale code.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

_LOG = logging.getLogger("xpcluster")

# Plain loops may reorder their sums, so that they vectorise. Infinities and NaN keep their meaning.
_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
    "pipeline_class": Pipeline,
}


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    name = function.__qualname__
    function.__qualname__ += f"_{_SOURCES:08x}"
    compiled = njit(nogil=True, **_OPTIONS | options)(function)
    with suppress(RuntimeError):  # neither the install folder nor the user's cache folder is writable
        compiled._cache = _Cache(function)
    compiled._compiler.compile = partial(_NOTICE.around, compiled._compiler.compile)
    compiled._compile_for_args = partial(_interruptibly, uncollected()(compiled._compile_for_args))
    compiled.__reduce_ex__ = lambda protocol: name  # a worker process imports it, and so finds its cache
    return compiled


def strict_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose arithmetic is never reordered or fused."""
    return kernel(function, fastmath=False)


def borrowing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that is handed all its arrays, scratch too. It counts no references, so it compiles sooner."""
    return kernel(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper of kernels. It borrows its arrays, so it counts no references and cannot allocate."""
    compiled = njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)
    compiled.get_call_template = partial(_for_any_integers, compiled.get_call_template)
    return compiled


def _for_any_integers(template_for: Callable[..., Any], kinds: Any, keywords: Any) -> Any:
    """Numba would compile a helper again for each constant, and for the first value of each variable."""
    kinds = tuple(kind.literal_type if isinstance(kind, types.IntegerLiteral) else kind for kind in kinds)
    return template_for(kinds, keywords)


def _interruptibly(compile_for: Callable[..., Any], *arguments: Any) -> Any:
    """Compile off the main thread, where Ctrl-C would be lost in LLVM's callbacks or corrupt its state."""
    if threading.current_thread() is not threading.main_thread():
        return compile_for(*arguments)
    compiler = ThreadPoolExecutor(1)
    try:
        return compiler.submit(compile_for, *arguments).result()
    finally:
        compiler.shutdown(wait=False)


class _Notice:
    """Tells somebody at a terminal or a notebook why they wait: once for each run of compiles."""

    _PAUSE = 10.0  # seconds without a compile that end a run

    def __init__(self) -> None:
        self._last = -math.inf

    def around(self, compile_for: Callable[..., Any], *arguments: Any) -> Any:
        if time.monotonic() - self._last > self._PAUSE and Progress(None, "").wanted:
            _LOG.warning("xpcluster is compiling for this kind of job. Later runs will not have to wait.")
        self._last = time.monotonic()
        try:
            return compile_for(*arguments)
        finally:
            self._last = time.monotonic()


_NOTICE = _Notice()


class _Cache(FunctionCache):
    """Numba's cache, such that a damaged entry or a full disk costs only a compile."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _Entries(Path(self.cache_path), self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which takes longer than loading every kernel."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


class _Entries:
    """One file for each signature, with a checksum.

    Numba's own files have none, and share an index that a crash, or two processes at once, can leave
    pointing at another signature's machine code.
    """

    def __init__(self, folder: Path, name: str, source_stamp: Any) -> None:
        self._folder = folder
        self._name = name
        self._version = numba.__version__, source_stamp

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return self._folder / f"{self._name}.{digest[:16]}.nbc"

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            if stored[4:] and stored[:4] == _checksum(stored[4:]):
                file = io.BytesIO(stored[4:])
                if pickle.load(file) == self._version:  # another version's objects may not unpickle
                    return pickle.load(file)
        return None

    def save(self, key: Any, compiled: Any) -> None:
        payload = pickle.dumps(self._version) + dumps(compiled)
        draft = self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(_checksum(payload) + payload)
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)


def _checksum(payload: bytes) -> bytes:
    return zlib.crc32(payload).to_bytes(4, "little")


@inline
def aligned_start(scratch: np.ndarray, size: int) -> int:
    """Where `size` values start on a cache line, if `scratch` has the room. NumPy aligns to only 16 bytes."""
    address: Any = np.int64(scratch.ctypes.data)
    return min((-address & 63) // scratch.itemsize, scratch.size - size)


_UNWEIGHTED = np.empty(0)


def frozen(x: np.ndarray) -> np.ndarray:
    """A read-only view, so that one compiled kernel serves writable and read-only input."""
    view = x.view()
    view.setflags(write=False)
    return view


def or_empty(weight: np.ndarray | None) -> np.ndarray:
    """Weights as kernels take them: empty if every row counts once."""
    return _UNWEIGHTED if weight is None else weight
