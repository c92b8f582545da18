"""What the GPUs of this machine can run, and when a job on host rows is better sent to one."""

import warnings
from functools import cache
from typing import Any

from .threads import thread_count

INSTALL = 'Run `pip install "cupy-cuda12x[ctk]" triton`, with cupy-cuda13x for CUDA 13; or pass device="cpu".'
_OLDEST_CARD = 80  # Triton supports compute capability 8.0 and later
# Round figures that favour the CPU, since a wrong choice of a GPU costs more than a missed one.
_THREAD_RATE = 1e11  # multiply-adds a second
_BUS_RATE = 8e9  # bytes a second
_START_SECONDS = 2.0  # to import CuPy and Triton, and to load and check the kernels


def usable_gpus() -> int:
    """The number of GPUs that CuPy finds: 0 without CuPy or without a driver."""
    try:
        import cupy

        return int(cupy.cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):
        return 0


@cache
def cupy_obstacle(number: int) -> str | None:
    """Why CuPy cannot compute on the GPU of this number, if it cannot. A driver alone is not enough."""
    import cupy

    try:
        with cupy.cuda.Device(number):
            ones = cupy.ones((2, 2), cupy.float32)
            (ones @ ones + ones).get()  # needs cuBLAS and the compiler
    except Exception as error:  # each missing library has an error of its own
        return f"CuPy fails on it ({type(error).__name__}: {error})"
    return None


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


def runs_fused(number: int) -> bool:
    """Whether the GPU of this number is there and can run the Triton kernels. Warns if CuPy is broken."""
    if usable_gpus() <= number or triton_obstacle(number):
        return False
    if obstacle := cupy_obstacle(number):
        warnings.warn(f"cuda:{number} gets no fused kernels, as {obstacle}. {INSTALL}", RuntimeWarning, 2)
    return obstacle is None


def gpu_pays(values: Any, n_clusters: int, passes: int) -> bool:
    """Whether that many passes over host rows end sooner on the current GPU, with its start and uploads."""
    n, d = values.shape
    cpu_seconds = passes * n * (d + 4) * (n_clusters + 16) / (_THREAD_RATE * thread_count())
    upload_seconds = n * d * values.dtype.itemsize / _BUS_RATE
    if cpu_seconds <= _START_SECONDS + upload_seconds or not usable_gpus():
        return False
    import cupy

    from .cuda import fits

    if not runs_fused(cupy.cuda.Device().id):
        return False
    return fits(values) or cpu_seconds > _START_SECONDS + passes * upload_seconds
