"""What the Array API standard lacks: host transfer, segment sums, and a few device facts."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias, TypeVar

import array_api_compat
import array_api_compat.numpy
import numpy as np
from array_api_compat import (
    device,
    is_array_api_obj,
    is_cupy_array,
    is_dask_array,
    is_jax_array,
    is_torch_array,
)

Array: TypeAlias = Any
DType: TypeAlias = Any
Namespace: TypeAlias = Any
T = TypeVar("T")

NOTHING: AbstractContextManager[None] = nullcontext()
_HOST = np.empty((0, 0))


def namespace(x: Array) -> Namespace:
    """The Array API namespace of `x`."""
    return array_api_compat.numpy if isinstance(x, np.ndarray) else array_api_compat.array_namespace(x)


def home_of(x: Array) -> Array:
    """An array of the library, and on the device, where results for `x` belong."""
    if isinstance(x, np.ndarray):
        return x
    return namespace(x._meta).empty((0, 0)) if is_dask_array(x) else x if is_array_api_obj(x) else _HOST


def on_device_of(x: Array) -> AbstractContextManager[Any]:
    """Make the device of `x` current. CuPy creates arrays there whatever ``device=`` says."""
    return x.device if not isinstance(x, np.ndarray) and is_cupy_array(x) else NOTHING


def widest_float(x: Array) -> DType:
    """float64, or float32 where the device of `x` has nothing wider."""
    if isinstance(x, np.ndarray) or is_dask_array(x):
        return np.float64
    floats = namespace(x).__array_namespace_info__().dtypes(device=device(x), kind="real floating")
    return floats.get("float64", floats["float32"])


def has_float64(x: Array) -> bool:
    return isinstance(x, np.ndarray) or bool(namespace(x).finfo(widest_float(x)).bits == 64)


def natural_dtype(x: Array) -> str:
    """float32 for floats of up to 32 bits and integers of up to 16, else float64."""
    if isinstance(x.dtype, np.dtype) and x.dtype.kind in "biuf":
        narrow = x.dtype.itemsize <= (4 if x.dtype.kind == "f" else 2)
    elif (xp := namespace(x)).isdtype(x.dtype, "real floating"):
        narrow = xp.finfo(x.dtype).bits <= 32
    else:
        narrow = x.dtype == xp.bool or xp.iinfo(x.dtype).bits <= 16
    return "float32" if narrow else "float64"


def widen(x: Array) -> Array:
    """`x` in the widest float of its device."""
    if isinstance(x, np.ndarray):
        return x.astype(np.float64, copy=False)
    return namespace(x).astype(x, widest_float(x), copy=False)


def to_host(x: Array) -> np.ndarray:
    """`x` as a NumPy array. Every transfer from a device goes through here."""
    if isinstance(x, np.ndarray | np.generic):
        return np.asarray(x)
    if is_cupy_array(x):
        return np.asarray(x.get())
    if is_dask_array(x):
        return to_host(x.compute())
    if is_torch_array(x):
        return np.asarray(x.detach().cpu())
    if is_jax_array(x):
        return np.asarray(x)
    return np.from_dlpack(x, device="cpu")


def like(values: Any, model: Array, dtype: DType = None) -> Array:
    """`values`, from the host or any backend, in the library and on the device of `model`."""
    if type(values) is np.ndarray and type(model) is np.ndarray:
        return values if dtype is None else values.astype(dtype, copy=False)
    xp = namespace(model)
    if not is_array_api_obj(values):
        values = np.asarray(values)
    if namespace(values) is not xp or device(values) != device(model):
        with on_device_of(model):
            host = to_host(values)
            if host.dtype == np.float64:
                return xp.asarray(host, dtype=dtype or widest_float(model), device=device(model), copy=True)
            if host.dtype == np.int64 and dtype is None:
                dtype = xp.__array_namespace_info__().default_dtypes(device=device(model))["indexing"]
            values = xp.asarray(host, dtype=dtype, device=device(model), copy=True)
    return values if dtype is None else xp.astype(values, dtype, copy=False)


def take_rows(x: Array, indices: Any) -> Array:
    """The rows of `x` at `indices`, which may be on the host."""
    if isinstance(x, np.ndarray):
        return x[indices]  # `take` would first copy the whole of a strided array
    if not is_array_api_obj(x):  # sparse, or on disk
        return x.take(np.asarray(indices))
    return namespace(x).take(x, like(indices, x), axis=0)


def rows_in(x: Array, span: slice) -> Array:
    """Consecutive rows of an array, which may be sparse."""
    return x.span(span) if hasattr(x, "indptr") else x[span, :]


def put_rows(out: Array, span: slice, values: Array) -> Array:
    """`out` with `values` in the rows of `span`; in place, unless the library forbids it."""
    if not isinstance(out, np.ndarray) and is_jax_array(out):
        return out.at[span].set(values)
    out[span, ...] = values
    return out


def spans(start: int, stop: int, step: int) -> list[slice]:
    """The range from `start` to `stop`, in slices of at most `step`."""
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def row_sums(x: Array) -> Array:
    """Sums along the last axis, as a product: reductions over a short axis are slow on a GPU."""
    return x @ namespace(x).ones(x.shape[-1], dtype=x.dtype, device=device(x))


def running_sum(x: Array) -> Array:
    """Cumulative sums of a vector. CuPy's flat scan is not repeatable; its scan along an axis is."""
    return namespace(x).cumulative_sum(x[None, :], axis=1)[0, :]


def one_hot(labels: Array, count: int) -> Array:
    """A boolean table of shape (count, rows), true at each row's label."""
    return namespace(labels).arange(count, dtype=labels.dtype, device=device(labels))[:, None] == labels


def segment_sums(values: Array, labels: Array, count: int) -> Array:
    """Sum the rows of `values` by label, as a product: a scatter-add on a GPU is not repeatable."""
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return np.bincount(labels, values, count)
    return namespace(values).astype(one_hot(labels, count), values.dtype) @ values


def true_first(mask: Array, count: int) -> Array:
    """The positions of the `count` true entries of `mask`, with no data-dependent shape."""
    if isinstance(mask, np.ndarray):
        return np.flatnonzero(mask)
    xp = namespace(mask)
    return xp.argsort(xp.astype(~mask, xp.int8), stable=True)[:count]


def merge_pairwise(parts: Iterable[T], merge: Callable[[T, T], T]) -> T:
    """Merge `parts` as a balanced tree, in an order that depends on their count alone."""
    stack: list[T] = []
    for count, part in enumerate(parts, start=1):
        while count % 2 == 0:
            part = merge(stack.pop(), part)
            count //= 2
        stack.append(part)
    while len(stack) > 1:
        last = stack.pop()
        stack[-1] = merge(stack[-1], last)
    return stack[0]
