"""The distance tile: one row in each SIMD lane, measured against centres by direct differences.

A lane tile holds ``width(x)`` rows feature by feature. Every kernel that uses it is `transpose`, then
`measure`, then an ending of its own.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import inline
from .lanes import (
    BYTES,
    Emitter,
    Lanes,
    Vector,
    fill,
    load,
    multiply_add,
    operation,
    peek,
    prefetch,
    store,
    width,
)

# Features summed in one run. Adding runs keeps the rounding of float32 small at any d.
RUN = 128


def rounding(x: np.ndarray) -> float:
    """A bound on the relative error of a squared distance that `measure` gives for rows like these."""
    d = x.shape[1]
    return (min(d, RUN) + d / RUN + 8) * (2.0**-24 if x.itemsize == 4 else 2.0**-53)


def padded(centers: np.ndarray) -> np.ndarray:
    """The centres, filled up to a multiple of four with ones at infinity."""
    k, d = centers.shape
    if k % 4 == 0:
        return np.ascontiguousarray(centers)
    result = np.empty((k + -k % 4, d), centers.dtype)
    result[:k], result[k:] = centers, np.inf
    return result


def _read_rows(e: Emitter, x: Any, rows: Any, values: tuple[Any, ...], n_lanes: int, count: int) -> list[Any]:
    """For each lane, `count` features of the row that the index array names for it."""
    array, indices, at, feature = values
    b = e.builder
    d = b.extract_value(e.context.make_array(x)(e.context, b, array).shape, 1)
    pieces = []
    for lane in range(n_lanes):
        row = e.scalar(rows, indices, b.add(at, at.type(lane)))
        pieces.append(e.load(x, array, b.add(b.mul(b.sext(row, d.type), d), feature), count))
    return pieces


def _pieces(e: Emitter, kinds: tuple[Any, ...], values: tuple[Any, ...], count: int) -> list[Any]:
    """`_read_rows`; about an origin, the differences from it in float32."""
    x, rows, origin = kinds
    pieces = _read_rows(e, x, rows, values[:4], _lanes(x, origin).count, count)
    if origin == types.none:
        return pieces
    offset, single = e.load(origin, values[4], values[3], count), ir.VectorType(ir.FloatType(), count)
    return [e.builder.fptrunc(e.builder.fsub(piece, offset, flags=("nsz",)), single) for piece in pieces]


def _lanes(x: Any, origin: Any) -> Lanes:
    return Lanes(x.dtype if origin == types.none else types.float32)


def _join(e: Emitter, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [e.shuffle(a, b, range(2 * a.type.count)) for a, b in pairs]
    return pieces[0]


@intrinsic
def _gather_one(_: Any, x: Any, rows: Any, at: Any, feature: Any, origin: Any) -> Any:
    """One feature of the rows named by ``rows[at:]``. `origin` is None, or see `transpose_about`."""
    signature = _lanes(x, origin)(x, rows, types.intp, types.intp, origin)
    return operation(signature, lambda e, *values: _join(e, _pieces(e, (x, rows, origin), values, 1)))


@intrinsic
def _gather_four(_: Any, x: Any, rows: Any, at: Any, feature: Any, origin: Any) -> Any:
    """`_gather_one` for four features, by 4 x 4 transposes in every group of four lanes."""
    lanes = _lanes(x, origin)
    result, n = types.UniTuple(lanes, 4), lanes.count

    def emit(e: Emitter, *values: Any) -> Any:
        def mix(first: Any, second: Any, *picks: int) -> Any:
            return e.shuffle(first, second, [group + pick for group in range(0, n, 4) for pick in picks])

        pieces = _pieces(e, (x, rows, origin), values, 4)
        a, b, c, d = (_join(e, pieces[start::4]) for start in range(4))
        halves = [
            (mix(a, b, i, n + i, i + 1, n + i + 1), mix(c, d, i, n + i, i + 1, n + i + 1)) for i in (0, 2)
        ]
        features = [mix(*half, i, i + 1, n + i, n + i + 1) for half in halves for i in (0, 2)]
        return e.context.make_tuple(e.builder, result, features)

    return operation(result(x, rows, types.intp, types.intp, origin), emit)


@inline
def transpose(x: np.ndarray, rows: np.ndarray, at: int, tile: np.ndarray, offset: int) -> None:
    """Copy the rows named by ``rows[at : at + width(x)]`` into the lane tile at ``tile[offset:]``."""
    transpose_about(x, rows, at, None, tile, offset)


@inline
def transpose_about(
    x: np.ndarray, rows: np.ndarray, at: int, origin: np.ndarray | None, tile: np.ndarray, offset: int
) -> None:
    """`transpose`. With an origin, the tile is float32 and gets the rows' differences from it."""
    d, w = x.shape[1], width(tile)
    if d < 4:
        for f in range(d):
            store(tile, offset + f * w, _gather_one(x, rows, at, f, origin))
        return
    for group in range((d + 3) // 4):
        f = min(4 * group, d - 4)  # the last group overlaps the one before it
        first, second, third, fourth = _gather_four(x, rows, at, f, origin)
        store(tile, offset + f * w, first)
        store(tile, offset + (f + 1) * w, second)
        store(tile, offset + (f + 2) * w, third)
        store(tile, offset + (f + 3) * w, fourth)


@inline
def prefetch_rows(x: np.ndarray, rows: np.ndarray, start: int, stop: int) -> None:
    """Start to load the rows named by ``rows[start:stop]``. Short rows arrive in time without it."""
    d, line = x.shape[1], 64 // (BYTES // width(x))
    if d >= line:
        for at in range(start, stop):
            for step in range((d + line - 1) // line):
                prefetch(x, peek(rows, at) * d + step * line)


@inline
def transpose_from(x: np.ndarray, start: int, rows: np.ndarray, tile: np.ndarray, offset: int) -> None:
    """`transpose` for consecutive rows. Lanes past the end repeat the last row; `rows` is scratch."""
    d, w = x.shape[1], width(x)
    line = 64 * w // BYTES
    # The CPU cannot guess the order in which a transpose reads long rows, so they are asked for in sequence.
    for step in range(w * d // line if d >= line else 0):
        prefetch(x, min((start + w) * d + step * line, x.size - 1))
    for lane in range(w):
        rows[lane] = min(start + lane, x.shape[0] - 1)
    transpose(x, rows, 0, tile, offset)


@inline
def measure(
    tile: np.ndarray, offset: int, centers: np.ndarray, j: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Squared distances from a lane tile to the padded centres j to j + 3."""
    d = centers.shape[1]
    first, second, third, fourth = _measure_run(tile, offset, centers, j, 0, min(d, RUN))
    for start in range(RUN, d, RUN):
        more = _measure_run(tile, offset, centers, j, start, min(d, start + RUN))
        first, second, third, fourth = first + more[0], second + more[1], third + more[2], fourth + more[3]
    return first, second, third, fourth


@inline
def _measure_run(
    tile: np.ndarray, offset: int, centers: np.ndarray, j: int, start: int, stop: int
) -> tuple[Vector, Vector, Vector, Vector]:
    d = centers.shape[1]
    first = second = third = fourth = fill(tile, 0.0)
    for f in range(start, stop):
        x = load(tile, offset + f * width(tile))
        gap = x - peek(centers, j * d + f)
        first = multiply_add(gap, gap, first)
        gap = x - peek(centers, (j + 1) * d + f)
        second = multiply_add(gap, gap, second)
        gap = x - peek(centers, (j + 2) * d + f)
        third = multiply_add(gap, gap, third)
        gap = x - peek(centers, (j + 3) * d + f)
        fourth = multiply_add(gap, gap, fourth)
    return first, second, third, fourth


@inline
def measure_all(tile: np.ndarray, offset: int, centers: np.ndarray, table: np.ndarray, at: int) -> None:
    """Squared distances from a lane tile to every padded centre, one vector each, at ``table[at:]``."""
    w = width(tile)
    for group in range(centers.shape[0] // 4):
        first, second, third, fourth = measure(tile, offset, centers, 4 * group)
        store(table, at + 4 * group * w, first)
        store(table, at + (4 * group + 1) * w, second)
        store(table, at + (4 * group + 2) * w, third)
        store(table, at + (4 * group + 3) * w, fourth)


@inline
def write_rows(table: np.ndarray, out: np.ndarray, start: int) -> None:
    """Copy a table of one vector a centre to the rows of `out` from `start`, as far as they go."""
    w = width(table)
    for lane in range(min(w, out.shape[0] - start)):
        row = out[start + lane]
        for j in range(out.shape[1]):
            row[j] = peek(table, j * w + lane)
