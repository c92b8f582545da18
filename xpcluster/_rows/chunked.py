"""Rows in a Dask array. A pass is one task for each chunk, and only its small result travels.

Whatever has an entry for each row is a Dask array too. Tasks keep nothing, so any of them can be repeated.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from array_api_compat import is_cupy_array

from .._kernels.contract import Block, HardStep, Mapper, Sums
from .._kernels.space import Space
from .._xp import (
    Array,
    greatest,
    like,
    merge_pairwise,
    natural_dtype,
    on_device_of,
    take_rows,
    to_host,
    widen,
)
from .rows import Rows
from .threads import one_thread

Opener = Callable[[Array], Rows]  # of one chunk

_FAN_IN = 8  # a power of two, so that the tree of tasks merges in the order of `merge_pairwise`


def open_chunks(x: Any, device: str | None, open_chunk: Opener) -> "DaskRows":
    x = _sized(whole_rows(x, device))
    if x.shape[0] == 0:
        raise ValueError("X has no rows.")
    given = x.chunks[0]
    x = x.rechunk({0: tuple(size for size in given if size)})
    engine = open_chunk(x._meta).engine
    return DaskRows(x, Space(natural_dtype(x)), engine, open_chunk=open_chunk, given_chunks=given)


def whole_rows(x: Any, device: str | None) -> Any:
    """`x` in chunks of whole rows, which are swept where they are."""
    if not (isinstance(x._meta, np.ndarray) or is_cupy_array(x._meta)):
        raise TypeError(f"The chunks of X must be NumPy or CuPy arrays; got {type(x._meta).__name__}.")
    if device not in (None, "auto", "cuda" if is_cupy_array(x._meta) else "cpu"):
        raise ValueError(
            f"Dask chunks are swept where they are, so device={device!r} does not apply. "
            "Move them first, with X.map_blocks(cupy.asarray) or X.map_blocks(cupy.asnumpy)."
        )
    return x.rechunk({1: -1}) if x.numblocks[1] > 1 else x


def map_chunks(function: Callable[[Array, int], Array], x: Any, sample: Array) -> Any:
    """Lazily, ``function(chunk, first_row)`` for each chunk of whole rows. Results are like `sample`."""
    starts = np.cumsum([0, *x.chunks[0][:-1]])
    meta = sample[:0]

    def run(chunk: Array, block_id: tuple[int, ...]) -> Array:
        start = starts[block_id[0]]
        try:
            with one_thread():
                return function(chunk, int(np.nan_to_num(start))) if chunk.shape[0] else meta
        except ValueError as error:
            if np.isnan(start):  # the lengths of the earlier chunks are unknown
                raise ValueError(f"In partition {block_id[0]}, whose rows count from 0: {error}") from None
            raise

    chunks, dropped = (x.chunks[0], *((size,) for size in meta.shape[1:])), [1][meta.ndim - 1 :]
    return da.map_blocks(run, x, chunks=chunks, drop_axis=dropped, meta=meta, name=_fresh_name("rows"))


@dataclass(eq=False)
class DaskRows(Rows):
    open_chunk: Opener = field(kw_only=True)
    given_chunks: tuple[int, ...] = field(kw_only=True)  # the lengths of the caller's, which may be empty
    _last_step: HardStep | None = field(default=None, init=False)
    remembers = False

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *self.values.chunks[0]])

    @cached_property
    def _chunks(self) -> list[tuple[Any, Any, Any]]:
        """The values, weights and omissions of each chunk."""
        return list(zip(*map(self._parts, (self.values, self.weight, self.omitted)), strict=True))

    def _parts(self, per_row: Any) -> list[Any]:
        if per_row is None:
            return [None] * self.values.numblocks[0]
        return list(self._aligned(per_row).to_delayed().ravel())

    def _aligned(self, per_row: Any) -> Any:
        return per_row.rechunk({0: self.values.chunks[0]})

    def _opener(self) -> Callable[..., Rows]:
        settings = {"space": self.space, "n_clusters": self.n_clusters}
        if self.fill is not None:  # incomplete rows are mapped in their own way
            settings["engine"] = self.engine
        return partial(_open_chunk, self.open_chunk, settings)

    def reduce[T](self, sweep: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        job = _shared(partial(_reduce_chunk, self._opener(), sweep, merge))
        parts = [_task(_call, job, *chunk) for chunk in self._chunks]
        while len(parts) > 1:
            groups = (parts[start : start + _FAN_IN] for start in range(0, len(parts), _FAN_IN))
            parts = [_task(merge_pairwise, group, merge) for group in groups]
        return _compute(parts)[0]

    def reassign(self, step: HardStep) -> tuple[Sums, tuple[Array, ...]]:
        last, self._last_step = self._last_step, step
        return self.reduce(partial(_replay, last, step), Sums.plus), ()

    def map(self, mapper: Mapper, *out: Array) -> tuple[Array, ...]:
        def result(position: int) -> Any:
            kinds = [(str(each.dtype), *each.shape[1:]) for each in out[: position + 1]]
            job = partial(_map_chunk, self._opener(), mapper, kinds)
            omitted = None if self.omitted is None else self._aligned(self.omitted)
            meta, width = out[position]._meta, out[position].shape[1:]
            return da.blockwise(
                job, "ik"[: meta.ndim], self.values, "ij", omitted, None if omitted is None else "i",
                new_axes=dict(zip("k", width, strict=False)), concatenate=True, meta=meta,
                name=_fresh_name("rows"),
            )  # fmt: skip

        return tuple(map(result, range(len(out))))

    def empty(self, dtype: str, *width: int) -> Array:
        chunks = (self.values.chunks[0], *width)
        return da.empty((self.shape[0], *width), dtype=dtype, chunks=chunks, meta=self.home)

    def beside(self, per_row: Array) -> Array:
        if not dask.is_dask_collection(per_row):
            per_row = da.from_array(like(per_row, self.home), chunks=(self.values.chunks[0],), name=False)
        return self._aligned(_sized(per_row))

    def keep(self, per_row: Array) -> Array:
        return per_row.persist()

    def mark_omitted(self, result: Array, value: float) -> Array:
        if self.omitted is None:
            return result
        omitted = self.omitted if result.ndim == 1 else self.omitted[:, None]
        return da.where(omitted, result.dtype.type(value), result)

    def mass_by_label(self, labels: Array, k: int) -> np.ndarray:
        parts = zip(self._parts(labels), self._parts(self.weight), strict=True)
        return np.sum(_compute([_task(_mass_by_label, *part, k) for part in parts]), axis=0, dtype=float)

    def as_given(self, per_row: Array) -> Array:
        return per_row.rechunk({0: self.given_chunks})

    def gather(self, per_row: Array, indices: Array) -> Array:
        indices = to_host(indices)
        owners = np.searchsorted(self._starts, indices, side="right") - 1
        parts, order = self._parts(per_row), np.argsort(owners, kind="stable")
        pieces = [
            _task(_take, parts[owner], indices[owners == owner] - self._starts[owner])
            for owner in np.unique(owners)
        ]
        return take_rows(self.xp.concat(_compute(pieces)), np.argsort(order))

    def pick(self, scores: Array, weight: Array | None, quantiles: Array) -> Array:
        scores = widen(scores) if weight is None else widen(scores) * weight
        parts = self._parts(scores)
        totals = np.array(_compute([_task(_total, part) for part in parts]))
        if not totals.any():
            return np.zeros(quantiles.shape[0], int)
        ends = np.cumsum(totals)
        targets = to_host(quantiles) * ends[-1]
        owners = np.searchsorted(ends, targets)
        within = np.clip(1 - (ends[owners] - targets) / totals[owners], np.finfo(float).tiny, 1)
        picks = [
            _task(_pick, self.open_chunk, parts[owner], within[owners == owner])
            for owner in np.unique(owners)
        ]
        return np.concatenate(_compute(picks)) + self._starts[owners]

    def greatest(self, scores: Array, count: int) -> Array:
        found = _compute([_task(_greatest, part, count) for part in self._parts(scores)])
        indices = np.concatenate(
            [each + start for (each, _), start in zip(found, self._starts, strict=False)]
        )
        return indices[greatest(np.concatenate([values for _, values in found]), count)]

    def present(self, ranks: np.ndarray) -> Array:
        if self.n_present == self.shape[0]:
            return ranks
        assert self.weight is not None
        return self.pick(self.weight > 0, None, (ranks + 0.5) / self.n_present)


def _sized(x: Any) -> Any:
    return x.copy().compute_chunk_sizes() if np.isnan(x.shape[0]) else x


def _fresh_name(title: str) -> str:
    """Naming a task by its arguments, as Dask would, means hashing them all."""
    return f"xpcluster-{title}-{uuid4().hex}"


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, name=function.__name__)(*arguments, dask_key_name=_fresh_name("pass"))


def _shared(job: Callable[..., Any]) -> Any:
    """A node that holds `job`, so that its centres are sent once to each worker."""
    return dask.delayed([job], name=_fresh_name("job"), traverse=False)


def _compute(tasks: list[Any]) -> list[Any]:
    return list(dask.compute(*tasks, optimize_graph=False))


# What follows runs in the tasks.


def _call[T](job: list[Callable[..., T]], *arguments: Any) -> T:
    return job[0](*arguments)


def _open_chunk(
    opener: Opener, settings: dict[str, Any], values: Array, weight: Array, omitted: Array
) -> Rows:
    if np.ma.isMA(values):
        if omitted is None and np.ma.is_masked(values):
            raise ValueError(
                "X has masked chunks that it does not declare. Use dask.array.ma.masked_array(X)."
            )
        values, omitted = values.data, np.ma.getdata(omitted) if omitted is not None else None
    rows = opener(values)
    weight = None if weight is None else rows.xp.ascontiguousarray(like(weight, rows.home))
    return rows.but(weight=weight, omitted=omitted, **settings)


def _reduce_chunk(opener: Callable[..., Rows], sweep: Any, merge: Any, *chunk: Array) -> Any:
    with one_thread(), on_device_of(chunk[0]):
        return opener(*chunk).reduce(sweep, merge)


def _map_chunk(
    opener: Callable[..., Rows], mapper: Mapper, kinds: list[Any], values: Array, omitted: Array
) -> Array:
    with one_thread(), on_device_of(values):
        rows = opener(values, None, omitted)
        return rows.map(mapper, *(rows.empty(*kind) for kind in kinds))[-1]


def _replay(last: HardStep | None, step: HardStep, block: Block) -> Sums:
    return step(block, None if last is None else last(block, None)).sums


def _take(part: Array, indices: np.ndarray) -> Array:
    return take_rows(np.ma.getdata(part) if np.ma.isMA(part) else part, indices)


def _mass_by_label(labels: Array, weight: Array | None, k: int) -> np.ndarray:
    return np.bincount(to_host(labels) + 1, None if weight is None else to_host(weight), k + 1)[1:]


def _greatest(scores: Array, count: int) -> tuple[np.ndarray, np.ndarray]:
    indices = greatest(scores, count)
    return to_host(indices), to_host(take_rows(scores, indices))


def _total(scores: Array) -> float:
    return float(scores.sum())


def _pick(opener: Opener, scores: Array, quantiles: np.ndarray) -> np.ndarray:
    return to_host(opener(scores).engine.pick(scores, None, like(quantiles, scores)))
