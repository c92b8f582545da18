"""A report of what can run on this machine."""

from importlib import import_module, metadata
from importlib.util import find_spec


def show_backends() -> None:
    """Print the array libraries that are installed, and the engine and devices that each would use."""
    from . import __version__
    from ._kernels.cpu.lanes import BYTES
    from ._rows.threads import thread_count

    fused = f"engine numba ({_version('numba')}), {thread_count()} threads, {BYTES}-byte vectors"
    shared = "engine numba on the CPU, triton where CuPy has it, array-api elsewhere"
    uses = {
        "numpy": lambda: fused,
        "cupy": _describe_gpus,
        "torch": lambda: shared,
        "jax": lambda: shared,
    }
    print(f"xpcluster {__version__}")
    for module, describe in uses.items():
        print(
            f"{module:6} {_version(module):12} {describe()}"
            if find_spec(module)
            else f"{module:6} not installed"
        )


def _describe_gpus() -> str:
    from ._rows.gpus import cupy_obstacle, triton_obstacle, usable_gpus

    def describe(number: int) -> str:
        import cupy

        name = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
        if obstacle := cupy_obstacle(number):
            return f"cuda:{number} {name}, unusable, as {obstacle}"
        obstacle = triton_obstacle(number)
        engine = f"array-api, as {obstacle}" if obstacle else f"triton ({_version('triton')})"
        return f"cuda:{number} {name}, engine {engine}"

    return "; ".join(map(describe, range(usable_gpus()))) or "no usable GPU"


def _version(module: str) -> str:
    try:
        return metadata.version(module)
    except metadata.PackageNotFoundError:  # CuPy's wheels are named after their CUDA version
        return str(import_module(module).__version__)
