"""Rows in a random order, to be taken a mini-batch at a time. What is drawn depends on shapes alone."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._kernels.csr import Csr
from .._kernels.minibatch_contract import Choice, Index, Moving, Pricing, Tally
from .._xp import Array, like, namespace, rows_in, spans, take_rows
from .rows import Rows
from .stored import Stored
from .threads import run_all, thread_count

_MB = 2**20
_NEAR_BYTES = 32 * _MB  # rows in memory are copied whole up to this size, and else a batch at a time
_FEW_DRAWS = 2**16
_THREAD_WORK, _TASK_WORK = 2**22, 2**30  # multiply-adds that repay waking a thread, and keep Ctrl-C prompt


class Batch(NamedTuple):
    x: Array  # in the working space
    weight: Array | None


class BatchPasses:
    """Runs the passes over a mini-batch with the engine and the threads of some rows."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.tolerance = 0.0  # the mean squared distance by which a search may round the rows

    @cached_property
    def _n_threads(self) -> int:
        return thread_count()

    def choose(
        self, x: Array, centers: Array, index: Index | None = None, pricing: Pricing | None = None
    ) -> Choice:
        with self.rows.repeatable(self.rows.engine.uses_blas):
            return self.rows.engine.choose(x, centers, index, pricing, self.tolerance, self.run)

    def absorb(self, batch: Batch, choice: Choice, moving: Moving) -> tuple[Moving, Tally]:
        with self.rows.repeatable(self.rows.engine.uses_blas):
            return self.rows.engine.absorb(*batch, choice, moving, self.run)

    def run(self, task: Callable[[int, int], None], count: int, work: float) -> None:
        """Share out a task whose result does not depend on how it is divided."""
        if count * work < 2 * _THREAD_WORK:
            task(0, count)
            return
        n_threads = min(self._n_threads, int(count * work / _THREAD_WORK))
        n_parts = max(n_threads, math.ceil(count * work / _TASK_WORK))
        parts = spans(0, count, math.ceil(count / n_parts))
        run_all(lambda part: task(part.start, part.stop), parts, n_threads)

    def gather(self, indices: Array) -> Batch:
        rows = self.rows
        weight = None if rows.weight is None else rows.gather(rows.weight, indices)
        if not isinstance(rows.values, np.ndarray) or not isinstance(rows.home, np.ndarray):
            with rows.repeatable():
                return Batch(rows.engine.prepare(rows.raw(indices), rows.space, None), weight)
        x, d = np.empty((len(indices), rows.shape[1]), rows.space.dtype), rows.shape[1]

        usable = rows.space.plain and rows.values.dtype == x.dtype and rows.values.flags.c_contiguous

        def fill(start: int, stop: int) -> None:
            if usable:
                np.take(rows.values, indices[start:stop], axis=0, out=x[start:stop], mode="clip")
                return
            for piece in spans(start, stop, max(1, 2**16 // d)):
                x[piece] = rows.engine.prepare(rows.values[indices[piece]], rows.space, None)

        with rows.repeatable():
            if rows.space.whitening is None:
                self.run(fill, len(x), 32 * (d + 16))
            else:  # a matrix product may round by its shape
                fill(0, len(x))
        return Batch(x, weight)


class Batches(BatchPasses):
    """`size` present rows, shuffled once. A buffer holds the next ones, or all if they are few."""

    def __init__(self, rows: Rows, size: int, rng: np.random.Generator) -> None:
        super().__init__(rows)
        self.size = size
        self._order = _shuffle(size, rows.home, rng)
        if size < rows.shape[0]:
            ranks = np.arange(size)
            if size < rows.n_present:
                ranks = np.sort(rng.choice(rows.n_present, size, replace=False, shuffle=False))
            self._order = take_rows(like(rows.present(ranks), rows.home), self._order)
        # From disk or Dask, filling a buffer reads all the rows.
        at_hand = rows.remembers and not isinstance(rows.values, Stored)
        self._capacity = 0 if at_hand and size * _row_bytes(rows) > _NEAR_BYTES else most_rows(rows)
        self._held = slice(0, 0)
        self._buffer = Batch(None, None)

    def unshuffled(self, per_row: Array) -> Array:
        """An entry for each of the shuffled rows, put in the order that those had."""
        return take_rows(per_row, namespace(self._order).argsort(self._order, stable=False))

    def __getitem__(self, span: slice) -> Batch:
        if span.start < self._held.start or span.stop > self._held.stop:
            self._buffer = Batch(None, None)
            length = span.stop - span.start
            start = 0 if self.size <= self._capacity else span.start
            stop = (
                self.size if self.size <= self._capacity else start + length * (self._capacity // length or 1)
            )
            self._held = slice(start, min(stop, self.size))
            self._buffer = self.gather(self._order[self._held])
        (x, weight), within = self._buffer, slice(span.start - self._held.start, span.stop - self._held.start)
        return Batch(rows_in(x, within), None if weight is None else weight[within])


def _shuffle(size: int, home: Array, rng: np.random.Generator) -> Array:
    """``range(size)`` in a random order. A long one is made at `home`, from about its square root of draws.

    It is cut into equal stretches, and each round takes one number from every stretch. So a batch also
    gets an even share of each part of sorted data.
    """
    if size <= _FEW_DRAWS:
        return rng.permutation(size)
    xp, count = namespace(home), math.isqrt(size)
    length, dtype = size // count, xp.int32 if size < 2**31 else xp.int64
    draws = length * rng.permutation(count), rng.integers(length, size=count), rng.permutation(length)
    firsts, shifts, rounds = (like(each, home, dtype) for each in draws)
    order = xp.reshape((rounds[:, None] + shifts) % length + firsts, (-1,))
    return xp.concat([order, like(np.arange(count * length, size), home, dtype)])


def most_rows(rows: Rows) -> int:
    """How many of these rows a fit may hold a copy of, beside the copies that it takes to make it."""
    return (_NEAR_BYTES + min(rows.shape[0] * _row_bytes(rows) // 16, 224 * _MB)) // _row_bytes(rows)


def _row_bytes(rows: Rows) -> int:
    return rows.row_length * (np.dtype(rows.space.dtype).itemsize + 4 * isinstance(rows.values, Csr)) + 8
