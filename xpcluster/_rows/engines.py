"""Which engine sweeps an array, and on which device."""

from functools import cache, partial
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj, is_cupy_array, is_dask_array, is_jax_array, is_torch_array

from .._kernels.array_api import cityblock, portable
from .._kernels.contract import Engine
from .._kernels.csr import Csr
from .._kernels.space import PLAIN
from .._xp import Array, natural_dtype, to_host
from .rows import Rows

_OLDEST_CARD = 80  # Triton supports compute capability 8.0 and later


def open_rows(x: Array, device: str | None, engine: str) -> Rows:
    """The rows of `x`, unscaled and unweighted, where the `device` and `engine` parameters put them."""
    if device is None and isinstance(x, np.ndarray):
        return Rows(x, PLAIN[natural_dtype(x)], choose_engine(x, engine))
    if isinstance(x, Csr):
        return _open_sparse(x, device, engine)
    if is_dask_array(x):
        from .chunked import open_chunks

        return open_chunks(x, device, partial(open_rows, device=None, engine=engine))
    if device == "auto":
        device = "cuda" if _on_host(x) and usable_gpus() else None
    if device is None and is_cupy_array(x):
        device = "cuda"
    if device not in (None, "cpu"):
        return _open_on_gpu(x, str(device), engine)
    # NumPy can share the memory of other libraries' host arrays, which opens the fused kernels to them.
    if device == "cpu" or (engine == "auto" and _on_host(x) and "bfloat16" not in str(x.dtype)):
        x = _for_numpy(x)
    return Rows(x, PLAIN[natural_dtype(x)], choose_engine(x, engine))


def with_metric(rows: Rows) -> Rows:
    """`rows` with the engine that their space's metric needs. Every metric but one is Euclidean there."""
    if rows.space.metric != "cityblock":
        return rows
    if rows.engine.name != "numba":
        return rows.but(engine=cityblock.ENGINE)
    from .._kernels.cpu.cityblock import ENGINE

    return rows.but(engine=ENGINE)


def choose_engine(x: Array, engine: str) -> Engine:
    if engine == "auto" and (isinstance(x, np.ndarray) or not is_array_api_obj(x)):
        return _cpu().ENGINE
    if engine == "auto" and is_cupy_array(x) and triton_obstacle(x.device.id) is None:
        from .._kernels import cuda

        return cuda.engine(x.device.id)
    return portable.ENGINE


@cache
def _cpu() -> Any:
    from .._kernels import cpu

    return cpu


@cache
def triton_obstacle(number: int) -> str | None:
    """Why the GPU of this number cannot run the Triton kernels, if it cannot."""
    import cupy

    if cupy.cuda.runtime.is_hip or int(cupy.cuda.Device(number).compute_capability) < _OLDEST_CARD:
        return "the kernels need an NVIDIA card of compute capability 8.0 or later"
    try:
        import triton  # noqa: F401
    except ImportError:
        return "Triton is not installed"
    return None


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
    return isinstance(x, np.ndarray) or not is_array_api_obj(x)


def _for_numpy(x: Array) -> Array:
    """`x` on the host. A source on disk stays there."""
    return to_host(x) if is_array_api_obj(x) else x


def _open_sparse(x: Csr, device: str | None, engine: str) -> Rows:
    if device not in (None, "cpu", "auto") or engine != "auto":
        raise ValueError("Sparse input runs only on the CPU's fused kernels. Leave device and engine unset.")
    from .._kernels.cpu.sparse import ENGINE

    return Rows(x, PLAIN[natural_dtype(x)], ENGINE)


def _open_on_gpu(x: Array, device: str, engine: str) -> Rows:
    number = device.partition(":")[2]
    if (count := usable_gpus()) <= int(number or 0):
        raise RuntimeError(
            f"device={device!r} needs CuPy and a usable GPU of that number, and {count} were found. Run "
            "`pip install 'xpcluster[cuda12]'` or, for CUDA 13, 'xpcluster[cuda13]'; or use device='auto'."
        )
    import cupy

    from .cuda import CudaRows, StreamedRows, fits, upload

    with cupy.cuda.Device(int(number) if number else x.device.id if is_cupy_array(x) else None):
        if hasattr(x, "__cuda_array_interface__"):
            x = cupy.asarray(x)
        elif fits(x := _for_numpy(x)):
            x = upload(x)
        else:
            return StreamedRows(x, PLAIN[natural_dtype(x)], choose_engine(cupy.empty(1), engine))
        return CudaRows(x, PLAIN[natural_dtype(x)], choose_engine(x, engine))
