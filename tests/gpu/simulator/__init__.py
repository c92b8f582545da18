"""A GPU for machines that have none: a model of CuPy, whose kernels run in Triton's interpreter.

It must be installed before CuPy or Triton is imported, and it cannot be removed from a process.
"""

import os
from types import SimpleNamespace

from . import cupy_model


def install():
    """Run every launch of the package, through its own launch code, in the interpreter."""
    os.environ["TRITON_INTERPRET"] = "1"
    cupy_model.install()
    from xpcluster._passes.cuda import launch

    from . import interpreter

    def build(variant):
        cubin = cupy_model.register(lambda grid, arguments: interpreter.run(variant, grid, arguments))
        return SimpleNamespace(asm={"cubin": cubin}, metadata=SimpleNamespace(name="kernel", shared=0))

    launch.build = build
