"""Rows in memory, on any device: `reduce`, `map` and `take`."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from array_api_compat import device

from .._passes.contract import Engine, Mapper
from .._passes.space import Space
from .._xp import (
    Array,
    Namespace,
    like,
    merge_pairwise,
    namespace,
    natural_dtype,
    put_rows,
    take_rows,
    to_host,
    true_first,
)
from .blocks import RowBlock, cut
from .threads import run_all, serial_blas, thread_count

T = TypeVar("T")


@dataclass(eq=False)
class Rows:
    """The data as algorithms meet it: weighted rows in the working space. `values` is never changed.

    A row of weight zero is *absent*: it gets a label and has no other effect.
    """

    values: Array  # (n, d) in the data's units and dtype
    space: Space
    engine: Engine
    weight: Array | None = None  # (n,) in the widest float, and 0 wherever omitted
    omitted: Array | None = None  # (n,) rows that get no label; their values may be anything
    n_clusters: int = 1  # about how many centres passes will bring; it sizes the blocks
    weight_unit: float = 1.0  # what the caller's weights were divided by, to bring them near 1
    fraction: float = 1.0  # the share of the caller's rows that these are a uniform sample of
    memo: dict[str, Any] = field(default_factory=dict, init=False)  # what is known from earlier passes

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.values.shape[0]), int(self.values.shape[1])

    @property
    def home(self) -> Array:
        """An array of the library, and on the device, where centres and results live."""
        return self.values

    @cached_property
    def xp(self) -> Namespace:
        return namespace(self.home)

    @property
    def natural_dtype(self) -> str:
        """The precision that the stored values call for."""
        return natural_dtype(self.values)

    @cached_property
    def blocks(self) -> list[RowBlock]:
        return cut(self)

    @cached_property
    def n_present(self) -> int:
        """The number of rows that have weight."""
        return self.shape[0] if self.weight is None else int(to_host(self.xp.count_nonzero(self.weight)))

    @cached_property
    def mass(self) -> float:
        """The total weight."""
        return float(self.shape[0] if self.weight is None else to_host(self.xp.sum(self.weight)))

    @cached_property
    def _n_threads(self) -> int:
        return thread_count() if len(self.blocks) > 1 else 1

    def each(self, sweep: Callable[[RowBlock], T]) -> list[T]:
        """The result of a pass on each block, in order."""
        blas = isinstance(self.home, np.ndarray) and (
            self.engine.uses_blas or self.space.whitening is not None
        )
        with serial_blas() if blas else nullcontext():
            return run_all(sweep, self.blocks, self._n_threads)

    def reduce(self, sweep: Callable[[RowBlock], T], merge: Callable[[T, T], T]) -> T:
        """The results of a pass on every block, merged in a fixed order."""
        return merge_pairwise(self.each(sweep), merge)

    def map(self, mapper: Mapper, *out: Array) -> tuple[Array, ...]:
        """Fill the arrays `out` with the leading results of a pass, row for row."""
        results = list(out)

        def sweep(block: RowBlock) -> None:
            for tile in block.tiles(mapper.width):
                span = slice(block.start + tile.span.start, block.start + tile.span.stop)
                for position, values in enumerate(mapper.run(tile.x)[: len(out)]):
                    values = self.xp.astype(values, out[position].dtype, copy=False)
                    results[position] = put_rows(results[position], span, values)

        self.each(sweep)
        return tuple(results)

    def raw(self, indices: Array) -> Array:
        """The rows at `indices` as they are stored, at `home`."""
        return take_rows(self.values, indices)

    def take(self, indices: Array) -> Array:
        """The rows at `indices`, in the working space."""
        return self.enter(self.raw(indices))

    def enter(self, points: Array) -> Array:
        """Points in the data's units, from any backend, as centres for these rows."""
        with serial_blas() if self.space.whitening is not None else nullcontext():
            return self.engine.prepare(like(points, self.home), self.space, None)

    def leave(self, centers: Array) -> Array:
        """Centres in the data's units."""
        with serial_blas() if self.space.whitening is not None else nullcontext():
            return self.space.leave(centers)

    def as_centers(self, points: Array) -> Array:
        """Points computed in the working space, put back on the sphere if need be, and rounded."""
        return self.engine.prepare(points, self.space.within(), None)

    def present(self, ranks: np.ndarray) -> Array:
        """The indices of the rows that come `ranks`-th among those that have weight."""
        if self.n_present == self.shape[0]:
            return ranks
        assert self.weight is not None
        return take_rows(true_first(self.weight > 0, self.n_present), ranks)

    def subset(self, indices: Array, weight: Array | None = None) -> "Rows":
        """A copy of the present rows at `indices`, with their own weights unless others are given."""
        if weight is None and self.weight is not None:
            weight = take_rows(self.weight, indices)
        return self._in_memory(self.raw(indices), self.space, weight)

    def of_points(self, points: Array, weight: np.ndarray) -> "Rows":
        """Weighted points of the working space, as rows of their own."""
        return self._in_memory(points, self.space.within(), like(weight, points))

    def _in_memory(self, values: Array, space: Space, weight: Array | None) -> "Rows":
        return Rows(
            values, space, self.engine, weight, None, self.n_clusters, self.weight_unit, self.fraction
        )

    def empty(self, dtype: str, *width: int) -> Array:
        """An uninitialised result with one entry, or `width` entries, for each row."""
        return self.xp.empty((self.shape[0], *width), dtype=getattr(self.xp, dtype), device=device(self.home))
