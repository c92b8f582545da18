"""Another library's arrays on the simulated GPU, as PyTorch's and JAX's are: they offer DLPack.

It has no arithmetic and no way to the host, so whatever works on it has been done by CuPy, in place.
"""

import sys

import numpy as np


class Tensor:
    def __init__(self, memory, device=0):
        self.memory = memory
        self.device = device
        self.shape = memory.shape
        self.ndim = memory.ndim
        self.dtype = memory.dtype

    def __array_namespace__(self, api_version=None):
        return sys.modules[__name__]

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream):
        return self.memory


def from_dlpack(x):
    assert x.flags.c_contiguous
    return Tensor(x.host, x.device.id)


def broadcast_to(x, shape):
    return Tensor(np.broadcast_to(x.memory, shape), x.device)
