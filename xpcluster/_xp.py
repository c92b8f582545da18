"""What the Array API standard lacks: host transfer, segment sums, and a few device facts."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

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

type Array = Any
type DType = Any
type Namespace = Any

NOTHING: AbstractContextManager[None] = nullcontext()
FEW_DIFFERENCES = 2**15  # that take no longer than the Python of a search
_FEW_TERMS = 2**18  # a table of so many costs less than the hundred small calls of a sorted sum
_FEW_VALUES = 2**14  # NumPy sums so many by label before SciPy has built a matrix
_HOST = np.empty((0, 0))
_DLPACK_GPUS = (2, 10, 13)  # CUDA, ROCm, and CUDA's managed memory
_KINDS = {"f": "real floating", "c": "complex floating", "b": "bool", "u": "unsigned integer"}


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


def gpu_of(x: Array) -> int | None:
    """The number of the GPU that holds `x`, if one that CuPy could share holds all of it."""
    if is_cupy_array(x):
        return int(x.device.id)
    try:
        kind, number = x.__dlpack_device__()
    except (AttributeError, BufferError, ValueError):  # on disk, sharded, or on a device that DLPack lacks
        return None
    return int(number) if kind in _DLPACK_GPUS else None


def widest_float(x: Array) -> DType:
    """float64, or float32 where the device of `x` has nothing wider."""
    if isinstance(x, np.ndarray) or is_dask_array(x):
        return np.float64
    floats = namespace(x).__array_namespace_info__().dtypes(device=device(x), kind="real floating")
    return floats.get("float64", floats["float32"])


def has_float64(x: Array) -> bool:
    return isinstance(x, np.ndarray) or bool(namespace(x).finfo(widest_float(x)).bits == 64)


def dtype_kind(x: Array) -> str:
    """NumPy's letter for the kind of the dtype of `x`, in any library. bfloat16 is a float."""
    if isinstance(x.dtype, np.dtype):
        return "f" if x.dtype.kind == "V" and x.dtype.name == "bfloat16" else x.dtype.kind
    return next((kind for kind, name in _KINDS.items() if namespace(x).isdtype(x.dtype, name)), "i")


def item_bytes(x: Array) -> int:
    """The size of one value of the real array `x`."""
    if isinstance(x.dtype, np.dtype):
        return x.dtype.itemsize
    xp, kind = namespace(x), dtype_kind(x)
    return 1 if kind == "b" else int((xp.finfo if kind == "f" else xp.iinfo)(x.dtype).bits) // 8


def natural_dtype(x: Array) -> str:
    """float32 for floats of up to 32 bits and integers of up to 16, else float64."""
    return "float32" if item_bytes(x) <= (4 if dtype_kind(x) == "f" else 2) else "float64"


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
        if x.dtype == (xp := namespace(x)).bfloat16:  # which PyTorch cannot hand to NumPy
            from ml_dtypes import bfloat16

            return to_host(x.detach().view(xp.int16)).view(bfloat16)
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
        if not (is_cupy_array(values) or is_cupy_array(model)) or None in (gpu_of(values), gpu_of(model)):
            return _from_host(to_host(values), model, dtype)
        values = _across_gpu_libraries(values, model)
    return values if dtype is None else xp.astype(values, dtype, copy=False)


def _from_host(values: np.ndarray, model: Array, dtype: DType) -> Array:
    xp = namespace(model)
    if dtype is None and values.dtype == np.float64:
        dtype = widest_float(model)
    if dtype is None and values.dtype == np.int64:
        dtype = xp.__array_namespace_info__().default_dtypes(device=device(model))["indexing"]
    with on_device_of(model):
        return xp.asarray(values, dtype=dtype, device=device(model), copy=True)


def _across_gpu_libraries(values: Array, model: Array) -> Array:
    """From CuPy or to it, with no copy on one GPU. DLPack queues the taker's stream behind the giver's."""
    import cupy

    values = values if is_cupy_array(values) else cupy.from_dlpack(values)
    with cupy.cuda.Device(gpu_of(model)):
        if is_cupy_array(model):
            return cupy.asarray(values)
        return namespace(model).from_dlpack(cupy.asarray(values, order="C"))  # JAX takes no other strides


def copy_of(x: Array) -> Array:
    return x.copy() if isinstance(x, np.ndarray) else namespace(x).asarray(x, copy=True)


def take_rows(x: Array, indices: Any) -> Array:
    """The rows of `x` at `indices`, which may be on the host."""
    if isinstance(x, np.ndarray):
        return x[indices]  # `take` would first copy the whole of a strided array
    if not is_array_api_obj(x):  # sparse, or on disk
        return x.take(np.asarray(indices))
    return namespace(x).take(x, like(indices, x), axis=0)


def replace_rows(x: Array, indices: Any, new: Array) -> Array:
    """A copy of `x` with the rows of `new` at the distinct `indices`, which are on the host."""
    if isinstance(x, np.ndarray):
        result = x.copy()
        result[indices] = new
        return result
    sources = np.arange(x.shape[0])
    sources[indices] = x.shape[0] + np.arange(new.shape[0])
    return take_rows(namespace(x).concat([x, new]), sources)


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


def squared_norms(x: Array) -> Array:
    """Each row's sum of squares. It is no matrix product, which a library may be set to round to TF32."""
    return np.einsum("ij,ij->i", x, x) if isinstance(x, np.ndarray) else namespace(x).sum(x * x, axis=1)


def squared_differences(a: Array, b: Array) -> Array:
    """The squared distance from each row of `a` to each of `b`. It suits `FEW_DIFFERENCES`."""
    differences = a[:, None, :] - b
    if isinstance(differences, np.ndarray):
        return np.einsum("ijf,ijf->ij", differences, differences)
    return namespace(a).sum(differences * differences, axis=2)


def running_sum(x: Array) -> Array:
    """Cumulative sums of a vector. CuPy's flat scan is not repeatable; its scan along an axis is."""
    return namespace(x).cumulative_sum(x[None, :], axis=1)[0, :]


def one_hot(labels: Array, count: int) -> Array:
    """A boolean table of shape (count, rows), true at each row's label."""
    return namespace(labels).arange(count, dtype=labels.dtype, device=device(labels))[:, None] == labels


def segment_sums(values: Array, labels: Array, count: int) -> Array:
    """Sum the rows of `values` by their labels, which lie in ``range(count)``.

    Time and memory follow the sizes of the input and the result. A scatter-add on a GPU is not repeatable,
    so there the rows are sorted by label and added in a fixed order, with no wait for the device.
    """
    n = values.shape[0]
    if isinstance(values, np.ndarray):
        if values.ndim == 1:
            return np.bincount(labels, values, count)
        if values.size <= _FEW_VALUES:
            cells = labels[:, None] * np.intp(d := values.shape[1]) + np.arange(d)
            return (
                np.bincount(cells.ravel(), values.ravel(), count * d).reshape(count, d).astype(values.dtype)
            )
        from scipy.sparse import coo_array

        return coo_array((np.ones(n, values.dtype), (labels, np.arange(n))), shape=(count, n)) @ values
    if values.ndim == 1:
        return segment_sums(values[:, None], labels, count)[:, 0]
    xp, place = namespace(values), device(values)
    if count * n * values.shape[1] <= _FEW_TERMS:
        own = xp.arange(count, dtype=labels.dtype, device=place)[:, None, None] == labels[:, None]
        return xp.sum(xp.where(own, values, 0), axis=1)
    order = xp.argsort(labels, stable=True)
    bounds = xp.searchsorted(xp.take(labels, order), xp.arange(count + 1, dtype=labels.dtype, device=place))
    # Each label's rows are padded to whole chunks, which plain sums reduce. The last gets any spare ones.
    length = max(1, min(256, n // (2 * count)))
    n_chunks = min(n, n // length + count)
    owned = (bounds[1:] - bounds[:-1] + (length - 1)) // length
    ends = xp.cumulative_sum(owned)
    owners = xp.searchsorted(ends[:-1], xp.arange(n_chunks, dtype=ends.dtype, device=place), side="right")
    slots = xp.reshape(xp.arange(n_chunks * length, dtype=ends.dtype, device=place), (n_chunks, length))
    ranks = slots - xp.take((ends - owned) * length - bounds[:-1], owners)[:, None]
    filled = ranks < xp.take(bounds[1:], owners)[:, None]
    chunks = xp.take(values, xp.take(order, xp.reshape(xp.where(filled, ranks, 0), (-1,))), axis=0)
    chunks = xp.sum(xp.where(filled[:, :, None], xp.reshape(chunks, (n_chunks, length, -1)), 0), axis=1)
    totals = xp.take(_segmented_scan(chunks, owners[:, None]), xp.where(owned > 0, ends - 1, 0), axis=0)
    return xp.where(owned[:, None] > 0, totals, 0)


def _segmented_scan(values: Array, labels: Array) -> Array:
    """Running sums of rows that start afresh at each new label of a sorted column (Blelloch 1990)."""
    xp, n = namespace(values), values.shape[0]
    if n <= 32:  # a few rows need few calls
        places = xp.arange(n, device=device(values))
        earlier = (labels == labels.T) & (places[:, None] >= places)
        return xp.sum(xp.where(earlier[:, :, None], values, 0), axis=1)
    if n % 2:
        values, labels = (xp.concat([each, each[-1:, :]]) for each in (values, labels))
    even, even_labels = values[::2, :], labels[::2, :]
    odd, odd_labels = values[1::2, :], labels[1::2, :]
    odd = _segmented_scan(odd + xp.where(even_labels == odd_labels, even, 0), odd_labels)
    carried = xp.where(even_labels[1:, :] == odd_labels[:-1, :], odd[:-1, :], 0)
    even = xp.concat([even[:1, :], even[1:, :] + carried])
    return xp.reshape(xp.stack([even, odd], axis=1), (-1, values.shape[1]))[:n, :]


def greatest(x: Array, count: int) -> Array:
    """The positions of the `count` greatest entries of a vector, greatest first and earliest on a tie."""
    if not isinstance(x, np.ndarray):
        return namespace(x).argsort(-x, stable=True)[: min(count, x.shape[0])]
    if len(x) <= 256 + 2 * count:
        return (-x).argsort(kind="stable")[:count]
    (places,) = (x >= np.partition(x, -count)[-count]).nonzero()
    return places[(-x[places]).argsort(kind="stable")[:count]]


def true_first(mask: Array, count: int) -> Array:
    """The positions of the `count` true entries of `mask`, with no data-dependent shape."""
    if isinstance(mask, np.ndarray):
        return np.flatnonzero(mask)
    xp = namespace(mask)
    return xp.argsort(xp.astype(~mask, xp.int8), stable=True)[:count]


def merge_pairwise[T](parts: Iterable[T], merge: Callable[[T, T], T]) -> T:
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
