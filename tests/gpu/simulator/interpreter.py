"""Triton's interpreter, made to show three kinds of fault that it would hide.

- An access must lie inside one argument.
- A float16 product is as wrong as the screen's bound allows, in a direction that looks random.
- Programs run in a new order in every launch, as atomics would meet on a GPU.
"""

import itertools

import numpy as np
import triton.language as tl
from triton.runtime import interpreter as stock

from xpcluster._kernels.cuda.launch import _without_hints

_builder = stock.interpreter_builder
_shuffler = np.random.default_rng(0)
_ranges = []


def _check_bounds(name, pointer_at, mask_at):
    access = getattr(_builder, name)

    def checked(*arguments):
        pointers = arguments[pointer_at].data
        used = pointers[np.broadcast_to(arguments[mask_at].data, pointers.shape).astype(bool)]
        if used.size:
            low, high = int(used.min()), int(used.max())
            if not any(start <= low and high < stop for start, stop in _ranges):
                raise IndexError(f"{name} is out of bounds")
        return access(*arguments)

    setattr(_builder, name, checked)


def _rounded_dot(a, b, total, precision, *options, exact=_builder.create_dot):
    if a.data.dtype != np.float16:
        assert a.data.dtype == np.float64 or precision.name == "IEEE", "this would be TF32 on a GPU"
        return exact(a, b, total, precision, *options)
    left, right = a.data.astype(float), b.data.astype(float)
    result = left @ right + total.data
    error = (np.abs(left) @ np.abs(right) + np.abs(total.data)) * ((len(right) - 1) * 2.0**-23)
    signs = 1 - 2 * (result.astype(np.float32).view(np.int32) & 1)
    return stock.TensorHandle((result + signs * error).astype(np.float32), total.dtype.scalar)


def _tensor(name, values):
    if not isinstance(name, str):
        return tl.tuple([_tensor(field, values) for field in name], tl.str_to_ty(name, None))
    value, kind = next(values), tl.str_to_ty(name, None)
    if name.startswith("*"):
        _ranges.append((value.ctypes.data, value.ctypes.data + value.nbytes))
        value = np.uint64(value.ctypes.data)
    return tl.tensor(stock.TensorHandle(np.array([value]), kind), kind)


def run(variant, grid, arguments):
    _ranges.clear()
    values = iter(arguments)
    tensors = [_tensor(_without_hints(name), values) for name in variant.types]
    assert list(values) == [0, 0]
    grid = (*grid, 1, 1)[:3]
    _builder.set_grid_dim(*grid)
    with np.errstate(all="ignore"):
        for program in _shuffler.permutation(list(itertools.product(*map(range, grid)))).tolist():
            _builder.set_grid_idx(*program)
            variant.kernel.rewrite()(*tensors, **dict(variant.constants))


_check_bounds("create_masked_load", 0, 1)
_check_bounds("create_masked_store", 0, 2)
_check_bounds("create_atomic_rmw", 1, 3)
_builder.create_dot = _rounded_dot
_builder.options = stock.InterpreterOptions(sanitize_overflow=False)  # slow, and it reports nothing

# Triton patches its language for each call of a device function, which takes most of its time.
stock._patch_lang(run)
stock._patch_lang(tl.sum.fn)
stock._patch_lang = lambda function: None
# It takes a scalar comparison to have the type of its operands, which breaks such a mask when it is spread.
_builder.create_splat = lambda kind, scalar: stock.TensorHandle(
    np.full(kind.shape, scalar.data.flat[0]), scalar.dtype.scalar
)
tl.tensor.__index__ = lambda self: int(self.handle.data.item())  # Triton 3.6's fails on NumPy 2.4
