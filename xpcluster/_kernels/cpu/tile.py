"""The distance tile: one row in each SIMD lane, measured against centres by direct differences.

A lane tile holds ``width(x)`` rows feature by feature. Every kernel that uses it is `transpose`, then
`measure`, then an ending of its own.
"""

import operator
from collections.abc import Callable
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
    where,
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


@intrinsic
def _row_starts(_: Any, x: Any, rows: Any, at: Any, tile: Any) -> Any:
    """For each lane of `tile`, the flat index in `x` of the row that ``rows[at:]`` names."""
    result = types.UniTuple(types.intp, Lanes(tile.dtype).count)

    def emit(e: Emitter, array: Any, indices: Any, first: Any, _: Any) -> Any:
        b = e.builder
        d = b.extract_value(e.context.make_array(x)(e.context, b, array).shape, 1)
        named = (e.scalar(rows, indices, b.add(first, first.type(lane))) for lane in range(result.count))
        return e.context.make_tuple(b, result, [b.mul(b.sext(row, d.type), d) for row in named])

    return operation(result(x, rows, types.intp, tile), emit)


def _pieces(e: Emitter, kinds: tuple[Any, ...], values: tuple[Any, ...], count: int) -> list[Any]:
    """For each lane, `count` features of its row; about an origin, their differences from it in float32."""
    (x, starts, origin), (array, firsts, feature, center), b = kinds, values, e.builder
    places = (b.add(b.extract_value(firsts, lane), feature) for lane in range(starts.count))
    pieces = [e.load(x, array, place, count) for place in places]
    if origin == types.none:
        return pieces
    offset, single = e.load(origin, center, feature, count), ir.VectorType(ir.FloatType(), count)
    return [b.fptrunc(b.fsub(piece, offset, flags=("nsz",)), single) for piece in pieces]


def _lanes(x: Any, origin: Any) -> Lanes:
    return Lanes(x.dtype if origin == types.none else types.float32)


def _join(e: Emitter, pieces: list[Any]) -> Any:
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [e.shuffle(a, b, range(2 * a.type.count)) for a, b in pairs]
    return pieces[0]


@intrinsic
def _gather_one(_: Any, x: Any, starts: Any, feature: Any, origin: Any) -> Any:
    """One feature of the rows at these `_row_starts`. `origin` is None, or see `transpose_about`."""
    signature = _lanes(x, origin)(x, starts, types.intp, origin)
    return operation(signature, lambda e, *values: _join(e, _pieces(e, (x, starts, origin), values, 1)))


def _transposed(e: Emitter, a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    """Four vectors, after a 4 x 4 transpose in every group of four lanes."""
    n = a.type.count

    def mix(first: Any, second: Any, *picks: int) -> Any:
        return e.shuffle(first, second, [group + pick for group in range(0, n, 4) for pick in picks])

    halves = [(mix(a, b, i, n + i, i + 1, n + i + 1), mix(c, d, i, n + i, i + 1, n + i + 1)) for i in (0, 2)]
    return [mix(*half, i, i + 1, n + i, n + i + 1) for half in halves for i in (0, 2)]


@intrinsic
def _gather_four(_: Any, x: Any, starts: Any, feature: Any, origin: Any) -> Any:
    """`_gather_one` for four features."""
    result = types.UniTuple(_lanes(x, origin), 4)

    def emit(e: Emitter, *values: Any) -> Any:
        pieces = _pieces(e, (x, starts, origin), values, 4)
        features = _transposed(e, *(_join(e, pieces[start::4]) for start in range(4)))
        return e.context.make_tuple(e.builder, result, features)

    return operation(result(x, starts, types.intp, origin), emit)


@intrinsic
def _scatter_four(_: Any, columns: Any, at: Any, step: Any, out: Any, to: Any, row_step: Any) -> Any:
    """Copy four vectors, `step` apart from ``columns[at]``, to four values of each row from ``out[to]``."""
    n = Lanes(out.dtype).count

    def emit(e: Emitter, source: Any, at: Any, step: Any, target: Any, to: Any, row_step: Any) -> None:
        def place(first: Any, count: int, apart: Any) -> Any:
            return e.builder.add(first, e.builder.mul(first.type(count), apart))

        rows = _transposed(e, *(e.load(columns, source, place(at, f, step), n) for f in range(4)))
        for lane in range(n):
            vector, group = rows[lane % 4], lane - lane % 4
            piece = e.shuffle(vector, vector, range(group, group + 4))
            e.builder.store(piece, e.address(out, target, place(to, lane, row_step), piece.type), align=1)

    return operation(types.void(columns, types.intp, types.intp, out, types.intp, types.intp), emit)


@inline
def transpose_back(columns: np.ndarray, at: int, step: int, count: int, out: np.ndarray, start: int) -> None:
    """Copy `count` vectors, at least four and `step` apart, to columns of the rows of `out` from `start`."""
    for group in range((count + 3) // 4):
        f = min(4 * group, count - 4)  # the last group overlaps the one before it
        _scatter_four(columns, at + f * step, step, out, start * out.shape[1] + f, out.shape[1])


@inline
def transpose(x: np.ndarray, rows: np.ndarray, at: int, tile: np.ndarray, offset: int) -> None:
    """Copy the rows named by ``rows[at : at + width(x)]`` into the lane tile at ``tile[offset:]``."""
    transpose_about(x, rows, at, None, tile, offset)


@inline
def transpose_about(
    x: np.ndarray, rows: np.ndarray, at: int, origin: np.ndarray | None, tile: np.ndarray, offset: int
) -> None:
    """`transpose`. With an origin, the tile is float32 and gets the rows' differences from it."""
    d, w, starts = x.shape[1], width(tile), _row_starts(x, rows, at, tile)
    if d < 4:
        for f in range(d):
            store(tile, offset + f * w, _gather_one(x, starts, f, origin))
        return
    for group in range((d + 3) // 4):
        f = min(4 * group, d - 4)  # the last group overlaps the one before it
        store_four(tile, offset + f * w, _gather_four(x, starts, f, origin))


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


Four = tuple[Vector, Vector, Vector, Vector]


def _measuring(difference: Callable[[Vector, float], Vector]) -> tuple[Callable[..., Four], ...]:
    @inline
    def run(tile: np.ndarray, offset: int, centers: np.ndarray, j: int, start: int, stop: int) -> Four:
        d = centers.shape[1]
        first = second = third = fourth = fill(tile, 0.0)
        for f in range(start, stop):
            x = load(tile, offset + f * width(tile))
            gap = difference(x, peek(centers, j * d + f))
            first = multiply_add(gap, gap, first)
            gap = difference(x, peek(centers, (j + 1) * d + f))
            second = multiply_add(gap, gap, second)
            gap = difference(x, peek(centers, (j + 2) * d + f))
            third = multiply_add(gap, gap, third)
            gap = difference(x, peek(centers, (j + 3) * d + f))
            fourth = multiply_add(gap, gap, fourth)
        return first, second, third, fourth

    @inline
    def measure(tile: np.ndarray, offset: int, centers: np.ndarray, j: int) -> Four:
        """Squared distances from a lane tile to the padded centres j to j + 3."""
        d = centers.shape[1]
        first, second, third, fourth = run(tile, offset, centers, j, 0, min(d, RUN))
        for start in range(RUN, d, RUN):
            more = run(tile, offset, centers, j, start, min(d, start + RUN))
            first, second, third, fourth = (
                first + more[0],
                second + more[1],
                third + more[2],
                fourth + more[3],
            )
        return first, second, third, fourth

    return run, measure


@inline
def is_finite(values: Vector) -> Vector:
    return values - values <= 0.0


@inline
def partial_difference(x: Vector, center: float) -> Vector:
    """x - c, or 0 where x is missing."""
    return where(is_finite(x), x - center, 0.0)


measure_run, measure = _measuring(operator.sub)
_, measure_present = _measuring(partial_difference)  # over the values that each row has


@inline
def store_four(table: np.ndarray, at: int, four: Four) -> None:
    w = width(table)
    store(table, at, four[0])
    store(table, at + w, four[1])
    store(table, at + 2 * w, four[2])
    store(table, at + 3 * w, four[3])


@inline
def measure_all(tile: np.ndarray, offset: int, centers: np.ndarray, table: np.ndarray, at: int) -> None:
    """Squared distances from a lane tile to every padded centre, one vector each, at ``table[at:]``."""
    for group in range(centers.shape[0] // 4):
        store_four(table, at + 4 * group * width(tile), measure(tile, offset, centers, 4 * group))


@inline
def write_rows(table: np.ndarray, out: np.ndarray, start: int) -> None:
    """Copy a table of one vector a centre to the rows of `out` from `start`, as far as they go."""
    w = width(table)
    if out.shape[1] >= 4 and start + w <= out.shape[0]:
        transpose_back(table, 0, w, out.shape[1], out, start)
        return
    for lane in range(min(w, out.shape[0] - start)):
        row = out[start + lane]
        for j in range(out.shape[1]):
            row[j] = peek(table, j * w + lane)
