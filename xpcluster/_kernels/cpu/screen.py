"""A 16-bit screen that settles most labels at twice the rate of float32, by a rigorous error bound.

Rows and centres are shifted to a common origin, scaled to a fixed length and rounded to int16, so that
by Cauchy-Schwarz their products fit int32. Rounding moves a vector by at most sqrt(d) / 2, which bounds the
error of a cosine, and ``|x|^2 + |c|^2 - 2 |x| |c| cos`` then brackets each squared distance. A row whose
best bracket lies wholly below all others is settled. The rest are left for the exact search.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .bounds import DOWN, LANES, UP, Bounds
from .jit import inline, kernel
from .lanes import (
    Emitter,
    Lanes,
    Vector,
    fill,
    load,
    lookup,
    maximum,
    minimum,
    multiply_add,
    operation,
    peek,
    reinterpret,
    sqrt,
    store,
    where,
)
from .tile import RUN, prefetch_rows, transpose_about

_ROW_LENGTH, _CENTER_LENGTH = 32000.0, 60000.0
_SHORTEST, _LONGEST = 1e-15, 1e18  # lengths that float32 can square
MOST_FEATURES = 2**18  # beyond this the rounding could make a product overflow
_PAGE = 256  # a floor's lowest bits name its centre among this many, so that ranking is only min and max
_FLOATS, _WORDS = Lanes(types.float32), Lanes(types.int32)


class Screen(NamedTuple):
    """Coded centres, padded to a multiple of four with ones that never win."""

    origin: np.ndarray  # (d,)
    codes: np.ndarray  # (k, d / 2) pairs of int16
    allowances: np.ndarray  # (k,) int32: the most that rounding can take from a product
    lines: np.ndarray  # (k, 2) float32: what a product is multiplied by, and the squared length
    lengths: np.ndarray  # (k,) float32
    labels: np.ndarray  # (k,) int32: which centres these are
    error: float  # of a cosine
    slack: float  # the relative rounding of a squared length


def make_screen(centers: np.ndarray, labels: np.ndarray) -> Screen:
    """A screen of the centres with these labels."""
    k, d = len(labels) + -len(labels) % 4, centers.shape[1]
    slack = (min(d, RUN) + d / RUN + 16) * 2.0**-23
    origin, codes = np.empty(d, centers.dtype), np.zeros((k, d + d % 2), np.int16)
    allowances, lines, lengths = np.zeros(k, np.int32), np.zeros((k, 2), np.float32), np.zeros(k, np.float32)
    error = _code_centers(centers, labels, slack, origin, codes, allowances, lines, lengths)
    labels = np.concatenate([labels, labels[:1].repeat(k - len(labels))], dtype=np.int32)
    return Screen(origin, codes.view(np.int32), allowances, lines, lengths, labels, error, slack)


@kernel
def _code_centers(
    centers: np.ndarray,
    labels: np.ndarray,
    slack: float,
    origin: np.ndarray,
    codes: np.ndarray,
    allowances: np.ndarray,
    lines: np.ndarray,
    lengths: np.ndarray,
) -> float:
    k, d = len(labels), centers.shape[1]
    # The origin is a median of a few centres: far ones would drag a mean, and with it every error bound.
    few = np.empty(min(k, 9), centers.dtype)
    for f in range(d):
        for i in range(len(few)):
            value = centers[labels[i * k // len(few)], f]
            for place in range(i):
                few[place], value = min(few[place], value), max(few[place], value)
            few[i] = value
        origin[f] = few[len(few) // 2]

    row_error, error = 0.505 * np.sqrt(d) + _ROW_LENGTH * slack, 0.0
    for j in range(k, len(lines)):
        lines[j, 1] = np.inf
    for j in range(k):
        center, squared, fourth, moved = centers[labels[j]], 0.0, 0.0, 0.0
        for f in range(d):
            square = (np.float64(center[f]) - origin[f]) ** 2
            squared += square
            fourth += square * square
        lengths[j] = length = np.sqrt(squared)
        if length >= _LONGEST:  # it gets no floor and no ceiling
            lines[j, 1], lengths[j] = -np.inf, np.inf
        elif length > _SHORTEST:  # a shorter one counts as the origin
            scale = min(_CENTER_LENGTH / length, 32000 / np.sqrt(np.sqrt(fourth)))  # no coordinate overflows
            for f in range(d):
                scaled = (np.float64(center[f]) - origin[f]) * scale
                codes[j, f] = np.int32(np.rint(scaled))
                moved += (scaled - np.rint(scaled)) ** 2
            allowance = (_ROW_LENGTH + row_error) * np.sqrt(moved) + row_error * length * scale + 1
            allowances[j], error = np.int32(allowance), max(error, allowance / (_ROW_LENGTH * length * scale))
            lines[j, 0], lines[j, 1] = -2 / (_ROW_LENGTH * scale), squared * (1 - slack)
    return error


@intrinsic
def _pack(_: Any, low: Any, high: Any) -> Any:
    """Two vectors of floats, rounded to int16 and paired lane by lane."""

    def emit(e: Emitter, *halves: Any) -> Any:
        b, words = e.builder, e.context.get_value_type(_WORDS)
        magic = halves[0].type([1.5 * 2**23] * LANES)  # adding it leaves the integer in the low bits
        first, second = (b.bitcast(b.fadd(half, magic, flags=("nsz",)), words) for half in halves)
        return b.or_(b.and_(first, words([0xFFFF] * LANES)), b.shl(second, words([16] * LANES)))

    return operation(_WORDS(low, high), emit)


@intrinsic
def add_products(_: Any, sums: Any, pairs: Any, pair: Any) -> Any:
    """`sums` plus, in each lane, the dot product of its two int16 with those of the int32 `pair`.

    LLVM turns this pattern into ``pmaddwd`` or ``vpdpwssd`` on x86 and into widening multiplies on Arm.
    """

    def emit(e: Emitter, running: Any, left: Any, right: Any) -> Any:
        b = e.builder
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = b.mul(*(b.sext(b.bitcast(v, halves), wide) for v in (left, e.spread(right, pair, sums))))
        even, odd = (e.shuffle(products, products, range(start, 2 * LANES, 2)) for start in (0, 1))
        return b.add(running, b.add(even, odd))

    return operation(sums(sums, pairs, pair), emit)


@intrinsic
def to_float(_: Any, words: Any) -> Any:
    return operation(_FLOATS(words), lambda e, v: e.builder.sitofp(v, e.context.get_value_type(_FLOATS)))


@inline
def _code_rows(tile: np.ndarray, d: int, codes: np.ndarray) -> Vector:
    """Code a lane tile of differences from the origin, and return their lengths."""
    squared = fill(tile, 0.0)
    for start in range(0, d, RUN):
        even = odd = fill(tile, 0.0)
        for pair in range(start // 2, (min(d, start + RUN) + 1) // 2):
            low, high = load(tile, 2 * pair * LANES), load(tile, (2 * pair + 1) * LANES)
            even, odd = multiply_add(low, low, even), multiply_add(high, high, odd)
        squared = squared + (even + odd)
    lengths = maximum(_SHORTEST, sqrt(squared))  # NaN stays, so that an incomplete row is never settled
    scale = _ROW_LENGTH / lengths
    for pair in range((d + 1) // 2):
        low, high = load(tile, 2 * pair * LANES), load(tile, (2 * pair + 1) * LANES)
        store(codes, pair * LANES, _pack(low * scale, high * scale))
    return lengths


@inline
def _rank(
    top: tuple[Vector, Vector], products: Vector, row: tuple[Vector, Vector], lines: np.ndarray, j: int
) -> tuple[Vector, Vector]:
    """Enter centre j among the two lowest keys. A key is the floor over |x|, with j in its lowest bits."""
    lower = multiply_add(row[0], peek(lines, 2 * j + 1), row[1])
    lower = multiply_add(to_float(products), peek(lines, 2 * j), lower)
    key = reinterpret(lower) & -_PAGE | j & _PAGE - 1
    return minimum(key, top[0]), minimum(maximum(key, top[0]), top[1])


@inline
def _rank_four(
    top: tuple[Vector, Vector], rows: np.ndarray, row: tuple[Vector, Vector], screen: Screen, j: int
) -> tuple[Vector, Vector]:
    codes, allowances, lines, pairs = screen.codes, screen.allowances, screen.lines, screen.codes.shape[1]
    first, second = fill(rows, peek(allowances, j)), fill(rows, peek(allowances, j + 1))
    third, fourth = fill(rows, peek(allowances, j + 2)), fill(rows, peek(allowances, j + 3))
    for pair in range(pairs):
        values = load(rows, pair * LANES)
        first = add_products(first, values, peek(codes, j * pairs + pair))
        second = add_products(second, values, peek(codes, (j + 1) * pairs + pair))
        third = add_products(third, values, peek(codes, (j + 2) * pairs + pair))
        fourth = add_products(fourth, values, peek(codes, (j + 3) * pairs + pair))
    top = _rank(_rank(top, first, row, lines, j), second, row, lines, j + 1)
    return _rank(_rank(top, third, row, lines, j + 2), fourth, row, lines, j + 3)


@inline
def _lower_bound(key: Vector, lengths: Vector, slack: float) -> Vector:
    squared = minimum(maximum(reinterpret(key & -_PAGE), 0.0), 1e19) * lengths
    return sqrt(squared) * (np.float32(1 - slack) * DOWN) - 3 * _SHORTEST


@kernel
def settle(
    x: np.ndarray, todo: np.ndarray, count: int, screen: Screen, drift: np.ndarray, bounds: Bounds
) -> int:
    """Record the rows of ``todo[:count]`` that the screen settles. Lists the rest and returns their count.

    If `drift` is not empty, the screen holds just the centres that moved, and the rows' old bounds
    speak for the others.
    """
    labels, upper_bounds, lower_bounds = bounds
    d, groups, slack, n_left = x.shape[1], len(screen.codes) // 4, screen.slack, 0
    pace = (LANES + groups - 1) // groups
    tile, limits = np.zeros((d + 1) * LANES, np.float32), np.empty(3 * LANES, np.float32)
    codes, winners = np.empty((d + 1) // 2 * LANES, np.int32), np.empty(LANES, np.int32)
    for at in range(0, count, LANES):
        transpose_about(x, todo, at, screen.origin, tile, 0)
        lengths = _code_rows(tile, d, codes)
        row = 1.0 / lengths, lengths * (1 - slack)
        ahead, end = at + LANES, min(at + 2 * LANES, count)
        top = reinterpret(fill(tile, np.inf)), reinterpret(fill(tile, np.inf))
        pages = fill(codes, 0)
        for page in range(0, 4 * groups, _PAGE):
            before = top[0]
            for group in range(page // 4, min(groups, (page + _PAGE) // 4)):
                prefetch_rows(x, todo, ahead + group * pace, min(ahead + (group + 1) * pace, end))
                top = _rank_four(top, codes, row, screen, 4 * group)
            pages = where(top[0] != before, page, pages)

        store(winners, 0, top[0] & _PAGE - 1 | pages)
        own = lookup(screen.lengths, winners, 0)
        width = own * lengths * (4 * screen.error) + (own * own + lengths * lengths) * (2 * slack)
        squared = maximum(0.0, reinterpret(top[0] | _PAGE - 1) * lengths + width)
        store(
            limits,
            0,
            where(lengths < _LONGEST, sqrt(squared) * (np.float32(1 + slack) * UP) + 3 * _SHORTEST, np.inf),
        )
        store(limits, LANES, _lower_bound(top[1], lengths, slack))
        store(limits, 2 * LANES, where(lengths < _LONGEST, _lower_bound(top[0], lengths, slack), 0.0))

        for lane in range(min(LANES, count - at)):
            i = np.uint32(peek(todo, at + lane))
            label, upper, lower = peek(screen.labels, winners[lane]), limits[lane], limits[LANES + lane]
            if len(drift):
                if peek(drift, labels[i]) == 0:
                    label, upper, lower = labels[i], upper_bounds[i], limits[2 * LANES + lane]
                lower = min(lower, lower_bounds[i])
            if upper < lower:
                labels[i], upper_bounds[i], lower_bounds[i] = label, upper, lower
            else:
                todo[n_left] = i
                n_left += 1
    return n_left
