"""A GPU for machines that have none: a model of CuPy, whose kernels run in Triton's interpreter.

It must be installed before CuPy or Triton is imported, and it cannot be removed from a process.
"""

import functools
import os
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from . import cupy_model


def install():
    """Run every launch of the package, through its own launch code, in the interpreter."""
    os.environ["TRITON_INTERPRET"] = "1"
    cupy_model.install()
    from xpcluster._kernels.cuda import launch, probe

    from . import interpreter

    def build(variant):
        cubin = cupy_model.register(lambda grid, arguments: interpreter.run(variant, grid, arguments))
        return SimpleNamespace(asm={"cubin": cubin}, metadata=SimpleNamespace(name="kernel", shared=0))

    launch.build = build
    # Probes are slow here, and would hide a fault from the tests by replacing the pass.
    probe.check = functools.wraps(probe.check)(lambda engine, case: None)


@contextmanager
def watch_launches(run=True):
    """Collects the variant of each kernel that is launched. Without `run`, launches do nothing else."""
    from xpcluster._kernels.cuda import launch

    seen, load = [], launch._load

    def note(variant, device_number):
        seen.append(variant)
        return load(variant, device_number) if run else (lambda *arguments, **options: None, 0)

    with mock.patch.object(launch, "_load", note):
        yield seen
