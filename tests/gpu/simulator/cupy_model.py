"""CuPy's interface on NumPy memory, as strict as CuPy where a mistake would otherwise pass.

Host and device arrays do not mix, reductions give arrays, fresh memory is poisoned, and a copy on a stream
happens only once something waits for it. Every call is logged, so that `audit` can try it on the real CuPy.
"""

import atexit
import functools
import json
import os
import sys
import weakref
from contextlib import nullcontext
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np

# The shared memory of a processor, in KB. Each block on it takes 1 KB more than it asks for.
SHARED_KB = {80: 164, 86: 100, 89: 100, 90: 228, 100: 228, 120: 100}

card = SimpleNamespace(capability="90", processors=1, free_bytes=2**33)  # there are two, and they are alike
downloads = []  # the size of each array that reached the host
meter = None  # a `Meter`, while one is watching
_calls = set()
_kernels = []
_current = [0]


class Meter:
    """Counts the arrays that are made while it watches, and the most bytes that they hold at once."""

    def __init__(self):
        self.arrays = self.peak = 0
        self._sizes = {}

    def note(self, host):
        if id(host) not in self._sizes:
            self.arrays += 1
            self._sizes[id(host)] = host.nbytes
            weakref.finalize(host, self._sizes.pop, id(host))
            self.peak = max(self.peak, sum(self._sizes.values()))


def _logged(name, function, bound=0):
    def call(*arguments, **options):
        _calls.add((name, len(arguments) - bound, tuple(sorted(options))))
        return function(*arguments, **options)

    return functools.update_wrapper(call, function, assigned=("__name__",), updated=())


def _down(value, mixing=False):
    if isinstance(value, np.ndarray) and not mixing:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if type(value) in (list, tuple):
        return type(value)(_down(each, mixing) for each in value)
    return value.host if isinstance(value, ndarray) else value


def _up(value, number):
    if isinstance(value, tuple):
        return tuple(_up(each, number) for each in value)
    return ndarray(np.asarray(value), number) if isinstance(value, np.ndarray | np.generic) else value


def _on_device(function, mixing=False):
    def call(*arguments, **options):
        number = next((each.number for each in arguments if isinstance(each, ndarray)), None)
        with np.errstate(all="ignore"):
            options = {name: _down(value, mixing) for name, value in options.items()}
            return _up(function(*_down(arguments, mixing), **options), number)

    return call


class Device:
    def __init__(self, device=None):
        self.id = _current[-1] if device is None else int(device)
        self.compute_capability = card.capability
        self.attributes = {
            "MultiProcessorCount": card.processors,
            "MaxSharedMemoryPerMultiprocessor": 1024 * SHARED_KB.get(int(card.capability), 64),
        }

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __int__(self):
        return self.id

    def __enter__(self):
        _current.append(self.id)

    def __exit__(self, *error):
        _current.pop()

    def synchronize(self):
        pass


class ndarray:
    __array_ufunc__ = None
    __cuda_array_interface__ = None

    def __init__(self, host, number=None):
        self.host = host
        self.number = _current[-1] if number is None else number
        if meter:
            meter.note(host if host.base is None else host.base)

    device = property(lambda self: Device(self.number))
    data = property(lambda self: SimpleNamespace(ptr=self.host.ctypes.data))
    T = property(lambda self: ndarray(self.host.T, self.number))
    mT = property(lambda self: ndarray(self.host.mT, self.number))

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack__(self, **options):
        return self.host.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.host.__dlpack_device__()

    def __len__(self):
        return len(self.host)

    def __bool__(self):
        return bool(self.get())

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def ravel(self):
        return ndarray(self.host.reshape(-1), self.number)  # unlike NumPy's, it may be a strided view

    def get(self):
        downloads.append(self.size)
        return self.host.copy()

    def set(self, arr, stream=None):
        assert (arr.shape, arr.dtype) == (self.shape, self.dtype)
        stream.copies.append(SimpleNamespace(source=arr, sent=arr.tobytes(), target=self.host, done=False))


_OPERATORS = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "pow",
    "mod",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]
for _name in ["shape", "dtype", "ndim", "size", "itemsize", "nbytes", "flags"]:
    setattr(ndarray, _name, property(lambda self, name=_name: getattr(self.host, name)))
for _name in [side + name for name in _OPERATORS for side in ("", "r", "i")] + [
    *("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert", "matmul", "getitem", "setitem")
]:
    _method = _on_device(getattr(np.ndarray, f"__{_name}__"), mixing=_name == "getitem")
    setattr(ndarray, f"__{_name}__", _method)
for _name in ["astype", "copy", "fill", "reshape", "view", "sum", "max", "min", "argmin"]:
    setattr(ndarray, _name, _logged(f"cupy.ndarray.{_name}", _on_device(getattr(np.ndarray, _name)), 1))
for _name in ["get", "set", "ravel"]:
    setattr(ndarray, _name, _logged(f"cupy.ndarray.{_name}", getattr(ndarray, _name), 1))


class Event:
    def __init__(self, copies):
        self.copies = copies

    def arrive(self):
        for copy in self.copies:
            if not copy.done:
                copy.target[...] = copy.source
                copy.done = True

    def synchronize(self):
        self.arrive()
        for copy in self.copies:
            assert copy.sent in (None, copy.source.tobytes()), "a buffer was refilled while it was being sent"
            copy.sent = None


class Stream(nullcontext):
    def __init__(self, non_blocking=False):
        super().__init__()
        self.copies = []

    def record(self):
        return Event([copy for copy in self.copies if copy.sent is not None])

    def wait_event(self, event):
        event.arrive()

    def synchronize(self):
        self.record().synchronize()


def register(run):
    """The bytes of a cubin that calls `run(grid, arguments)` when it is launched."""
    _kernels.append(run)
    return str(len(_kernels) - 1).encode()


class RawModule:
    def __init__(self, *, path):
        self.run = _kernels[int(Path(path).read_bytes())]

    def get_function(self, name):
        def launch(grid, block, args, shared_mem):
            assert all(isinstance(each, ndarray | np.generic) for each in args)
            assert all(each.number == _current[-1] for each in args if isinstance(each, ndarray))
            assert all(type(size) is int and 0 < size < 2**31 for size in grid + block)
            assert max(grid[1:], default=1) < 2**16
            self.run(grid, _down(args))

        return launch


for _class, _names in {
    Device: ["synchronize"],
    Event: ["synchronize"],
    Stream: ["__init__", "record", "wait_event", "synchronize"],
}.items():
    for _name in _names:
        _path = f"cupy.cuda.{_class.__name__}.{_name}".removesuffix(".__init__")
        setattr(_class, _name, _logged(_path, getattr(_class, _name), 1))
RawModule.__init__ = _logged("cupy.RawModule", RawModule.__init__, 1)
RawModule.get_function = _logged("cupy.RawModule.get_function", RawModule.get_function, 1)


def _empty(shape, dtype=float):
    out = np.empty(shape, dtype)
    out.reshape(-1).view(np.uint8)[:] = 0xFF if out.dtype.kind == "f" else 1 if out.dtype == bool else 0x7F
    return out


def _array(obj, dtype=None, copy=True, order="K"):
    if not isinstance(obj, ndarray):
        return ndarray(np.array(obj, dtype))
    host = np.array(obj.host, dtype, copy=copy or obj.number != _current[-1] or None, order=order)
    return obj if host is obj.host else ndarray(host)


def _from_dlpack(array):
    """From the library in `foreign`, whose capsule is its memory."""
    return ndarray(array.__dlpack__(stream=1), array.__dlpack_device__()[1])


def _generator(seed):
    rng = np.random.default_rng(seed)
    return SimpleNamespace(
        **{name: _on_device(getattr(rng, name)) for name in ("standard_normal", "integers")}
    )


def _module(name, members):
    module = sys.modules[name] = ModuleType(name)
    module.__spec__ = ModuleSpec(name, None)
    for key, value in members.items():
        plain = isinstance(value, type | ModuleType) or not callable(value)
        setattr(module, key, value if plain else _logged(f"{name}.{key}", value))
    return module


def _like_numpy(module):
    members = {name: getattr(module, name) for name in module.__all__ if not name.startswith("_")}
    return {
        name: _on_device(value) if callable(value) and not isinstance(value, type) else value
        for name, value in members.items()
        if not isinstance(value, ModuleType)
    }


def _save_calls(folder):
    Path(folder, f"{os.getpid()}.json").write_text(json.dumps(sorted(_calls)))


def install():
    assert "cupy" not in sys.modules
    current = Stream()
    runtime = {
        "is_hip": False,
        "getDeviceCount": lambda: 2,
        "getDeviceProperties": lambda number: {"name": b"simulated card"},
        "memGetInfo": lambda: (card.free_bytes, 2**34),
    }
    cuda = {"Device": Device, "Stream": Stream, "get_current_stream": lambda: current}
    asked = ("free_bytes", "used_bytes", "get_limit", "free_all_blocks")
    pool = SimpleNamespace(**{name: _logged(f"cupy.cuda.MemoryPool.{name}", int) for name in asked})
    members = _like_numpy(np) | {
        "__version__": "model",
        "ndarray": ndarray,
        "RawModule": RawModule,
        "array": _array,
        "asarray": lambda obj, dtype=None, order="K": _array(obj, dtype, False, order),
        "from_dlpack": _from_dlpack,
        "empty": _on_device(_empty),
        "isdtype": np.isdtype,
        "get_default_memory_pool": lambda: pool,
        "cuda": _module("cupy.cuda", cuda | {"runtime": _module("cupy.cuda.runtime", runtime)}),
        "linalg": _module("cupy.linalg", _like_numpy(np.linalg)),
        "random": _module("cupy.random", {"default_rng": _generator}),
        "fft": _module("cupy.fft", _like_numpy(np.fft)),
    }
    for name in ("vecdot", "unstack", "errstate"):  # NumPy has these, and CuPy has not
        del members[name]
    cupy = _module("cupy", members)
    cupy.__path__, cupy.add.at = [], _logged("cupy.add.at", _on_device(np.add.at))
    _module("cupy.cuda.device", {"Device": Device})
    _module("cupyx", {"empty_pinned": _empty})
    if folder := os.environ.get("XPCLUSTER_CUPY_CALLS"):
        atexit.register(_save_calls, folder)
