"""The rows as algorithms meet them, wherever they live: `reduce`, `map` and `take`."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from array_api_compat import device

from .._kernels.contract import Assignment, Block, Engine, HardStep, Mapper, Sums
from .._kernels.csr import Csr
from .._kernels.space import Space
from .._xp import (
    NOTHING,
    Array,
    Namespace,
    greatest,
    home_of,
    like,
    merge_pairwise,
    namespace,
    natural_dtype,
    put_rows,
    segment_sums,
    spans,
    take_rows,
    to_host,
    true_first,
    widen,
)
from .blocks import cut, is_converted
from .checking import CheckedBlock
from .threads import run_all, serial_blas, thread_count

_MAPPED_BYTES = 40 * 2**20
_MAPPING_COST = 4  # in hard passes with one centre


@dataclass
class Known:
    """What `_statistics` has learnt of some rows, so that it need not make a pass again."""

    moments: tuple[Array, Array] | None = None
    mean_variance: float | None = None
    doubts: bool = True  # whether the last step met rows whose rounding needed a second look


@dataclass(eq=False)
class Rows:
    """Weighted rows in the working space. `values` is never changed.

    A row of weight zero is *absent*: it gets a label and has no other effect.
    """

    values: Array  # (n, d) in the data's units and dtype: an array, `Csr` or `Stored`
    space: Space
    engine: Engine
    weight: Array | None = None  # (n,) in the widest float, and 0 wherever omitted
    omitted: Array | None = None  # (n,) rows that get no label; their values may be anything
    n_clusters: int = 1  # about how many centres passes will bring; it sizes the blocks
    weight_unit: float = 1.0  # what the caller's weights were divided by, to bring them near 1
    fraction: float = 1.0  # the share of the caller's rows that these are a uniform sample of
    pass_cost: int = 1  # about how many hard passes one of the fit's own costs; it too sizes the blocks
    unchecked: bool = False  # if so, the next pass checks the rows and may raise `Unusual`
    mapped: tuple[Space, Array] | None = None  # the first rows, already in that space
    fill: np.ndarray | None = None  # (d,) if rows may lack values: what `take` puts there, in data units
    summed: bool = True  # whether passes may keep sums for each centre, which limit the blocks
    watcher: Callable[[int], None] | None = field(default=None, init=False)  # hears of the next pass's rows
    known: Known = field(default_factory=Known, init=False)
    _assignments: list[Assignment] = field(default_factory=list, init=False)  # the blocks' last

    remembers = True  # whether blocks are at hand, so that hard steps keep their state and return labels

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.values.shape[0]), int(self.values.shape[1])

    @property
    def row_length(self) -> int:
        """The number of values that a row holds, on average if they are sparse."""
        n, d = self.values.shape
        return int(len(self.values.data) // n + 1 if isinstance(self.values, Csr) else d)

    @property
    def home(self) -> Array:
        """An array of the library, and on the device, where centres and results live."""
        return home_of(self.values)

    @property
    def xp(self) -> Namespace:
        return namespace(self.home)

    @property
    def natural_dtype(self) -> str:
        """The precision that the stored values call for."""
        return natural_dtype(self.values)

    @property
    def objective_unit(self) -> float:
        """What turns an objective in the working space into the reported one."""
        length = self.space.length
        return (length if self.space.metric == "cityblock" else length * length) * self.weight_unit

    @cached_property
    def blocks(self) -> list[Any]:
        return cut(self)

    @cached_property
    def n_present(self) -> int:
        """The number of rows that have weight."""
        if self.weight is None:
            return self.shape[0]
        return int(to_host(namespace(self.weight).count_nonzero(self.weight)))

    @cached_property
    def mass(self) -> float:
        """The total weight."""
        return float(
            self.shape[0] if self.weight is None else to_host(namespace(self.weight).sum(self.weight))
        )

    @property
    def _in_one_array(self) -> bool:
        """Whether the rows lie in memory where they are swept, so that blocks can use `mapped`."""
        return isinstance(self.values, np.ndarray)

    @cached_property
    def _n_threads(self) -> int:
        return thread_count()

    # Passes

    def each[T](self, sweep: Callable[[Block], T]) -> list[T]:
        """The result of a pass on each block, in order."""
        blocks, watcher, self.watcher = self.blocks, self.watcher, None
        if self.unchecked:
            blocks = [CheckedBlock(block, self.engine, self.space, self.row_length) for block in blocks]
        if watcher:
            sweep = partial(_watched, sweep, watcher)
        with self.repeatable(self.engine.uses_blas):
            results = [sweep(blocks[0])] if len(blocks) == 1 else run_all(sweep, blocks, self._n_threads)
        self.unchecked = False
        return results

    def reduce[T](self, sweep: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """The results of a pass on every block, merged in a fixed order."""
        return merge_pairwise(self.each(sweep), merge)

    def reassign(self, step: HardStep) -> tuple[Sums, tuple[Array, ...]]:
        """A hard step that goes on from the last one: its sums, and each block's labels if at hand."""
        last, self._assignments = self._assignments, []  # an interrupted pass leaves nothing half updated
        if len(self.blocks) == 1:
            (only,) = self._assignments = self.each(lambda block: step(block, last[0] if last else None))
            return only.sums, (only.labels,)
        earlier = {block.start: assignment for block, assignment in zip(self.blocks, last, strict=False)}
        self._assignments = self.each(lambda block: step(block, earlier.get(block.start)))
        sums, labels, _ = zip(*self._assignments, strict=True)
        return merge_pairwise(sums, Sums.plus), labels

    def map(self, mapper: Mapper, *out: Array) -> tuple[Array, ...]:
        """Fill the arrays `out`, which come from `empty`, with the leading results of a pass, row for row."""
        results, watcher, self.watcher = list(out), self.watcher, None

        def sweep(block: Block) -> None:
            for tile in block.tiles(mapper.width):
                span = slice(block.start + tile.span.start, block.start + tile.span.stop)
                for position, values in enumerate(mapper.run(tile.x)[: len(out)]):
                    if values.dtype != out[position].dtype:
                        values = self.xp.astype(values, out[position].dtype)
                    results[position] = put_rows(results[position], span, values)
                if watcher:  # among very many centres a block takes minutes
                    watcher(span.stop - span.start)

        self.each(sweep)
        return tuple(results)

    def repeatable(self, uses_blas: bool = False) -> AbstractContextManager[None]:
        """Within this, matrix products do not round by the thread count."""
        blas = (uses_blas or self.space.whitening is not None) and isinstance(self.home, np.ndarray)
        return serial_blas() if blas else NOTHING

    # Arrays with an entry for each row

    def empty(self, dtype: str, *width: int) -> Array:
        """An uninitialised result with one entry, or `width` entries, for each row."""
        home, shape = self.home, (self.values.shape[0], *width)
        if isinstance(home, np.ndarray):
            return np.empty(shape, dtype)
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype), device=device(home))

    def beside(self, per_row: Array) -> Array:
        """An array from any backend, where these rows keep such arrays."""
        return like(per_row, self.home)

    def keep(self, per_row: Array) -> Array:
        """`per_row`, which will be used several times, so that it is computed once."""
        return per_row

    def gather(self, per_row: Array, indices: Array) -> Array:
        """The entries at `indices`, at `home`."""
        return take_rows(per_row, indices)

    def pick(self, scores: Array, weight: Array | None, quantiles: Array) -> Array:
        """The indices at ascending `quantiles`, each in (0, 1], of the running sum of weighted scores."""
        return self.engine.pick(scores, weight, quantiles)

    def greatest(self, scores: Array, count: int) -> Array:
        """The indices of the `count` greatest scores, greatest first and earliest on a tie."""
        return greatest(scores, count)

    def mark_omitted(self, result: Array, value: float) -> Array:
        """`result` with `value` for each omitted row."""
        if self.omitted is None:
            return result
        # In pieces, so that no second result is made.
        for span in spans(0, self.shape[0], max(1, 2**22 // math.prod(result.shape[1:]))):
            omitted = self.omitted[span] if result.ndim == 1 else self.omitted[span, None]
            result = put_rows(result, span, self.xp.where(omitted, value, result[span, ...]))
        return result

    def mass_by_label(self, labels: Array, k: int) -> np.ndarray:
        """The weight of the rows that have each label, on the host."""
        total: Array = 0
        for span in spans(0, self.shape[0], 2**20):
            weight = widen(labels[span] >= 0) if self.weight is None else self.weight[span]
            total = total + segment_sums(weight, labels[span] + 1, k + 1)
        return to_host(total).astype(np.float64)[1:]

    def as_given(self, per_row: Array) -> Array:
        """A result, in whatever chunks the caller's rows came in."""
        return per_row

    # Single rows and centres

    def raw(self, indices: Array) -> Array:
        """The rows at `indices` as they are stored, at `home`."""
        return self.gather(self.values, indices)

    def take(self, indices: Array) -> Array:
        """The rows at `indices`, dense, complete and in the working space, so that they can be centres."""
        raw = self.raw(indices)
        if self.fill is not None:
            raw = self.xp.where(self.xp.isfinite(raw), raw, like(self.fill, raw, raw.dtype))
        return self.transform(raw.dense() if isinstance(raw, Csr) else raw)

    def transform(self, points: Array) -> Array:
        """Points in the data's units, from any backend, as centres for these rows."""
        with self.repeatable():
            return self.engine.prepare(like(points, self.home), self.space, None)

    def transform_centers(self, centers: Array) -> Array:
        """Reported centres, from any backend, in the working space. They may not be mapped as rows are."""
        with self.repeatable():
            return self.engine.prepare(like(centers, self.home), self.space.for_centers(), None)

    def inverse_transform(self, centers: Array) -> Array:
        """Centres in the data's units."""
        with self.repeatable():
            return self.space.inverse_transform(centers)

    def as_centers(self, points: Array) -> Array:
        """Points computed in the working space, put back on the sphere if need be, and rounded."""
        return self.engine.prepare(points, self.space.within(), None)

    def present(self, ranks: np.ndarray) -> Array:
        """The indices of the rows that come `ranks`-th, in ascending order, among those that have weight."""
        if self.n_present == self.shape[0]:
            return ranks
        assert self.weight is not None
        return take_rows(true_first(self.weight > 0, self.n_present), ranks)

    # Other rows

    def but(self, **changes: Any) -> Self:
        """These rows with other fields, and nothing remembered."""
        return replace(self, **changes)

    def subset(self, indices: Array, weight: Array | None = None) -> "Rows":
        """A copy of the present rows at `indices`, with their own weights unless others are given."""
        if weight is None and self.weight is not None:
            weight = self.gather(self.weight, indices)
        return self._in_memory(self.raw(indices), self.space, weight).for_many_passes()

    def for_many_passes(self) -> Self:
        """These rows, of which as many as memory allows are put in the working space once and for all."""
        if self.mapped or not self._in_one_array or (self.space.plain and not is_converted(self)):
            return self
        (n, d), dtype = self.shape, np.dtype(self.space.dtype)
        count = min(n, (_MAPPED_BYTES + self.values.nbytes // 4) // (d * dtype.itemsize))
        first = self.but(values=self.values[:count], n_clusters=1, pass_cost=_MAPPING_COST)
        (table,) = first.map(Mapper(lambda x: (x,), 0), first.empty(dtype.name, d))
        return self.but(mapped=(self.space, table))

    def of_points(self, points: Array, weight: np.ndarray) -> "Rows":
        """Weighted points of the working space, as rows of their own."""
        values = Csr.of_dense(points) if isinstance(self.values, Csr) else points
        return self._in_memory(values, self.space.within(), like(weight, points))

    def _in_memory(self, values: Array, space: Space, weight: Array | None) -> "Rows":
        return Rows(
            values,
            space,
            self.engine,
            weight,
            None,
            self.n_clusters,
            self.weight_unit,
            self.fraction,
            self.pass_cost,
            fill=self.fill,
        )


def _watched[T](sweep: Callable[[Block], T], watcher: Callable[[int], None], block: Block) -> T:
    result = sweep(block)
    watcher(block.size)
    return result
