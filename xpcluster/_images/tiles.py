"""An image in tiles, each with a margin of the neighbours that a filter needs."""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import product
from typing import NamedTuple

from .._rows.threads import one_thread
from .._xp import spans

Box = tuple[slice, ...]


class Tile(NamedTuple):
    core: Box  # the pixels that it answers for
    outer: Box  # those and the margin, which ends at the image's edges
    inner: Box  # the core, as an index into the outer box


def with_margin(core: Box, shape: tuple[int, ...], radius: int) -> Tile:
    outer = tuple(
        slice(max(each.start - radius, 0), min(each.stop + radius, length))
        for each, length in zip(core, shape, strict=True)
    )
    inner = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(core, outer, strict=True))
    return Tile(core, outer, inner)


def tiles(shape: tuple[int, ...], pixels: int, radius: int) -> list[Tile]:
    """Tiles of at most so many pixels, unless they would then be mostly margin."""
    sides = list(shape)
    while math.prod(sides) > pixels and max(sides) > max(8 * radius, 1):
        longest = sides.index(max(sides))
        sides[longest] = -(-sides[longest] // 2)
    cores = product(*(spans(0, length, side) for length, side in zip(shape, sides, strict=True)))
    return [with_margin(core, shape, radius) for core in cores]


def map_ahead[T, R](task: Callable[[T], R], items: Sequence[T], threads: int) -> Generator[R]:
    """Each item's result in order. Threads work ahead, but only so far that few results wait in memory."""
    threads = min(threads, len(items))
    if threads <= 1:
        yield from map(task, items)
        return

    def run(item: T) -> R:
        with one_thread():
            return task(item)

    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
