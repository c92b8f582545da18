"""Which engine sweeps an array, and on which device."""

from typing import Any

import numpy as np
from array_api_compat import is_cupy_array, is_jax_array, is_torch_array

from .._passes import portable
from .._passes.contract import Engine
from .._passes.space import Space
from .._xp import Array, natural_dtype, to_host
from .rows import Rows


def open_rows(x: Array, device: str | None, engine: str) -> Rows:
    """The rows of `x`, unscaled and unweighted, where the `device` and `engine` parameters put them."""
    values = _place(x, device, engine)
    return Rows(values, Space(natural_dtype(values)), choose_engine(values, engine))


def choose_engine(x: Array, engine: str) -> Engine:
    if engine == "auto" and isinstance(x, np.ndarray):
        from .._passes import cpu

        return cpu.ENGINE
    return portable.ENGINE


def _place(x: Array, device: str | None, engine: str) -> Array:
    """`x` where it is to be swept."""
    if device == "auto":
        device = "cuda" if _on_host(x) and usable_gpus() else None
    if device is None:
        # NumPy can share the memory of these, which opens the fused kernels to them.
        shared = engine == "auto" and _on_host(x) and "bfloat16" not in str(x.dtype)
        return to_host(x) if shared else x
    return to_host(x) if device == "cpu" else _upload(x, device)


def usable_gpus() -> int:
    """The number of GPUs that CuPy can use: 0 without CuPy or without a driver."""
    try:
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):
        return 0


def _on_host(x: Array) -> bool:
    if is_torch_array(x):
        return bool(x.device.type == "cpu")
    if is_jax_array(x):
        return all(each.platform == "cpu" for each in x.devices())
    return isinstance(x, np.ndarray)


def _upload(x: Array, device: str) -> Any:
    number = device.partition(":")[2]
    if (count := usable_gpus()) <= int(number or 0):
        raise RuntimeError(
            f"device={device!r} needs CuPy and a usable GPU of that number, and {count} were found. "
            "Run `pip install cupy-cuda12x` or `pip install cupy-cuda13x`, or use device='auto'."
        )
    import cupy

    if is_cupy_array(x) and not number:
        return x
    with cupy.cuda.Device(int(number) if number else None):
        return cupy.asarray(x if is_cupy_array(x) else to_host(x))
