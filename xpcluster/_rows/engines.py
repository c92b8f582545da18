"""Which engine sweeps an array, and on which device."""

from functools import cache, partial
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj, is_cupy_array, is_dask_array, is_jax_array, is_torch_array

from .._kernels.array_api import cityblock, incomplete, portable
from .._kernels.contract import Engine
from .._kernels.csr import Csr
from .._kernels.space import PLAIN
from .._xp import Array, gpu_of, like, natural_dtype, to_host
from .gpus import INSTALL, cupy_obstacle, gpu_pays, runs_fused, triton_obstacle, usable_gpus
from .rows import Rows


def open_rows(x: Array, device: str | None, engine: str, n_clusters: int = 1, passes: int = 0) -> Rows:
    """The rows of `x`, unscaled and unweighted, where the `device` and `engine` parameters put them.

    ``device="auto"`` goes by the job: about how many `passes` a GPU's fused kernels would make.
    """
    if device is None and isinstance(x, np.ndarray):
        return Rows(x, PLAIN[natural_dtype(x)], choose_engine(x, engine))
    if isinstance(x, Csr):
        return _open_sparse(x, device, engine)
    if is_dask_array(x):
        from .chunked import open_chunks

        return open_chunks(x, device, partial(open_rows, device=None, engine=engine))
    # NumPy can share the memory of other libraries' host arrays, which opens the fused kernels to them.
    if device == "cpu" or (engine == "auto" and _on_host(x)):
        x = _for_numpy(x)
    if device == "auto":
        pays = engine == "auto" and _on_host(x) and gpu_pays(x, n_clusters, passes)
        device = "cuda" if pays else None
    # CuPy does the same for arrays on a GPU. Without the fused kernels, their own library is as good.
    if (own := gpu_of(x)) is not None and device in (None, "cuda", f"cuda:{own}"):
        if is_cupy_array(x) or (engine == "auto" and runs_fused(own)):
            return _open_on_gpu(x, own, engine)
    elif device not in (None, "cpu"):
        return _open_on_gpu(x, _working_gpu(str(device)), engine)
    return Rows(x, PLAIN[natural_dtype(x)], choose_engine(x, engine))


def with_metric(rows: Rows) -> Rows:
    """`rows` with the engine that their space's metric needs. Every metric but one is Euclidean there."""
    if rows.space.metric != "cityblock":
        return rows
    if rows.engine.name != "numba":
        return rows.but(engine=cityblock.ENGINE)
    from .._kernels.cpu.cityblock import ENGINE

    return rows.but(engine=ENGINE)


def for_incomplete(engine: Engine) -> Engine:
    """The engine that stands in for this one where rows lack values."""
    if engine.name != "numba":
        return incomplete.ENGINE
    from .._kernels.cpu.incomplete import ENGINE

    return ENGINE


def engine_parameter(engine: Engine) -> str:
    """The `engine` parameter that gives other passes the same kind of implementation."""
    return "array-api" if engine.name == portable.ENGINE.name else "auto"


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


def _working_gpu(device: str) -> int:
    """The number of the GPU that `device` names, if CuPy can compute on it."""
    named = device.partition(":")[2]
    if (count := usable_gpus()) <= int(named or 0):
        raise RuntimeError(
            f"device={device!r} needs CuPy and a GPU of that number, and {count} were found. {INSTALL}"
        )
    import cupy

    number = int(named or cupy.cuda.Device().id)
    if obstacle := cupy_obstacle(number):
        raise RuntimeError(f"device={device!r} cannot be used, as {obstacle}. {INSTALL}")
    return number


def _open_on_gpu(x: Array, number: int, engine: str) -> Rows:
    import cupy

    from .cuda import CudaRows, StreamedRows, fits, upload

    with cupy.cuda.Device(number):
        if gpu_of(x) is not None:
            x = like(x, cupy.empty(1))
        elif fits(x := _for_numpy(x)):
            x = upload(x)
        else:
            return StreamedRows(x, PLAIN[natural_dtype(x)], choose_engine(cupy.empty(1), engine))
        return CudaRows(x, PLAIN[natural_dtype(x)], choose_engine(x, engine))
