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

from .exact import Ranking, rank
from .jit import inline, kernel
from .lanes import (
    Emitter,
    Lanes,
    Vector,
    fill,
    load,
    maximum,
    minimum,
    multiply_add,
    operation,
    peek,
    sqrt,
    store,
    where,
)
from .tile import RUN, gather, transpose_about
from .track import DOWN, LANES, UP, Track

_ROW_LENGTH, _CENTER_LENGTH = 32000.0, 60000.0
_SHORTEST, _LONGEST = 1e-15, 1e18  # lengths that float32 can square
MOST_FEATURES = 2**18  # beyond this the rounding could make a product overflow
_FLOATS, _WORDS = Lanes(types.float32), Lanes(types.int32)


class Screen(NamedTuple):
    """Coded centres, padded to a multiple of four with ones that never win."""

    labels: np.ndarray  # which centres these are
    origin: np.ndarray  # (d,)
    codes: np.ndarray  # (k, d / 2) pairs of int16
    allowances: np.ndarray  # (k,) int32: the most that rounding can take from a product
    terms: (
        np.ndarray
    )  # (k, 4) float32: slope and intercept of the floor; width of the bracket in |x| and alone


def make_screen(centers: np.ndarray, labels: np.ndarray, slack: float) -> Screen:
    """A screen of the centres with these labels. `slack` bounds the relative rounding of a squared length."""
    k, d = len(labels) + -len(labels) % 4, centers.shape[1]
    codes = np.zeros((k, d + d % 2), np.int16)
    screen = Screen(
        labels,
        np.empty(d, centers.dtype),
        codes.view(np.int32),
        np.zeros(k, np.int32),
        np.zeros((k, 4), np.float32),
    )
    _code_centers(centers, slack, screen, codes)
    return screen


@kernel
def _code_centers(centers: np.ndarray, slack: float, screen: Screen, codes: np.ndarray) -> None:
    labels, origin, _, allowances, terms = screen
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

    for j in range(len(terms)):
        terms[j, 1] = np.inf
    for j in range(k):
        center, squared, moved = centers[labels[j]], 0.0, 0.0
        highest = 0.0
        for f in range(d):
            squared += (np.float64(center[f]) - origin[f]) ** 2
        length = np.sqrt(squared)
        for f in range(d):
            highest += (
                (np.float64(center[f]) - origin[f]) / length
            ) ** 4  # over the largest share, to the 4th
        if not length < _LONGEST:  # its floor is 0 and its bracket endless
            terms[j, 1], terms[j, 3] = -np.inf, np.inf
            continue
        scale = min(_CENTER_LENGTH, 32000 / highest**0.25) / length if length > _SHORTEST else 0.0
        for f in range(d):
            scaled = (np.float64(center[f]) - origin[f]) * scale
            codes[j, f] = np.int32(np.rint(scaled))
            moved += (scaled - np.rint(scaled)) ** 2
        row_error = 0.505 * np.sqrt(d) + _ROW_LENGTH * slack
        allowance = (_ROW_LENGTH + row_error) * np.sqrt(moved) + row_error * length * scale + 1
        slope = 2 / (_ROW_LENGTH * scale) if scale else 2 * _SHORTEST
        allowances[j] = np.int32(allowance)
        terms[j, 0], terms[j, 1] = -slope, squared * (1 - slack)
        terms[j, 2], terms[j, 3] = 2 * slope * allowance, 2 * slack * squared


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
def _add_products(_: Any, sums: Any, pairs: Any, pair: Any) -> Any:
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
def _convert(_: Any, values: Any) -> Any:
    """int32 lanes as float32, or the reverse."""
    result, instruction = (_FLOATS, "sitofp") if values == _WORDS else (_WORDS, "fptosi")
    return operation(
        result(values), lambda e, v: getattr(e.builder, instruction)(v, e.context.get_value_type(result))
    )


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
    lengths = sqrt(squared)
    scale = where(lengths < _SHORTEST, 0.0, _ROW_LENGTH / lengths)
    for pair in range((d + 1) // 2):
        low, high = load(tile, 2 * pair * LANES), load(tile, (2 * pair + 1) * LANES)
        store(codes, pair * LANES, _pack(low * scale, high * scale))
    return lengths


@inline
def _enter(state: Ranking, products: Vector, lengths: Vector, terms: np.ndarray, j: int) -> Ranking:
    """Rank centre j by its floor, less the row's squared length, which all centres share."""
    return rank(
        state, multiply_add(_convert(products) * lengths, peek(terms, 4 * j), peek(terms, 4 * j + 1)), j
    )


@inline
def _rank_centers(rows: np.ndarray, lengths: Vector, screen: Screen) -> Ranking:
    _, _, codes, allowances, terms = screen
    pairs = codes.shape[1]
    state = fill(lengths, 0.0), fill(lengths, np.inf), fill(lengths, np.inf)
    for group in range(len(codes) // 4):
        j = 4 * group
        first, second = fill(rows, peek(allowances, j)), fill(rows, peek(allowances, j + 1))
        third, fourth = fill(rows, peek(allowances, j + 2)), fill(rows, peek(allowances, j + 3))
        for pair in range(pairs):
            row = load(rows, pair * LANES)
            first = _add_products(first, row, peek(codes, j * pairs + pair))
            second = _add_products(second, row, peek(codes, (j + 1) * pairs + pair))
            third = _add_products(third, row, peek(codes, (j + 2) * pairs + pair))
            fourth = _add_products(fourth, row, peek(codes, (j + 3) * pairs + pair))
        state = _enter(_enter(state, first, lengths, terms, j), second, lengths, terms, j + 1)
        state = _enter(_enter(state, third, lengths, terms, j + 2), fourth, lengths, terms, j + 3)
    return state


@kernel
def settle(
    x: np.ndarray, todo: np.ndarray, count: int, screen: Screen, slack: float, drift: np.ndarray, track: Track
) -> int:
    """Record the rows of ``todo[:count]`` that the screen settles. Lists the rest and returns their count.

    If `drift` is not empty, the screen holds just the centres that moved, and the rows' old bounds
    speak for the others.
    """
    labels, ceilings, floors = track
    d, n_left = x.shape[1], 0
    tile, bounds = np.zeros((d + 1) * LANES, np.float32), np.empty(3 * LANES, np.float32)
    codes, winners = np.empty((d + 1) // 2 * LANES, np.int32), np.empty(LANES, np.int32)
    up, down = np.float32(1 + slack) * UP, np.float32(1 - slack) * DOWN
    for at in range(0, count, LANES):
        transpose_about(x, todo, at, screen.origin, tile, 0)
        lengths = _code_rows(tile, d, codes)
        winner, best, second = _rank_centers(codes, lengths, screen)

        store(winners, 0, _convert(winner))
        squared = lengths * lengths
        bracket = multiply_add(
            gather(screen.terms, winners, 0, 2, None), lengths, gather(screen.terms, winners, 0, 3, None)
        )
        # A row too short to code is within _SHORTEST of the origin; one too long gets no ceiling.
        ceiling = sqrt(maximum(0.0, squared * up + (best + bracket))) * up + 3 * _SHORTEST
        store(bounds, 0, where(lengths < _LONGEST, ceiling, np.inf))
        store(
            bounds, LANES, sqrt(minimum(maximum(squared * down + second, 0.0), 1e38)) * down - 3 * _SHORTEST
        )
        store(
            bounds, 2 * LANES, sqrt(minimum(maximum(squared * down + best, 0.0), 1e38)) * down - 3 * _SHORTEST
        )

        for lane in range(min(LANES, count - at)):
            i = np.uint32(todo[np.uint64(at + lane)])
            label, own, others = peek(screen.labels, winners[lane]), bounds[lane], bounds[LANES + lane]
            if len(drift):
                if peek(drift, labels[i]) == 0:
                    label, own, others = (
                        labels[i],
                        ceilings[i],
                        bounds[2 * LANES + lane] if own < np.inf else np.float32(0),
                    )
                others = min(others, floors[i])
            if own < others:
                labels[i], ceilings[i], floors[i] = label, own, others
            else:
                todo[n_left] = i
                n_left += 1
    return n_left
