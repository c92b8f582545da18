"""An 8-bit screen for labels alone. It leaves each row one candidate, or a few to be measured directly.

A squared distance is ``|x|^2 + |c|^2 - 2 x.c``. If coding moves x by e and c by f, that changes by at most
``2 e |c| + 2 f (|x| + e)``. The *doubt* of a pair adds room for the rounding of float32, and for that of the
exact search, whose labels these must be.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._xp import spans
from .codes import ERROR, LANES, LENGTH, SQUARE, empty_codes, encode, measure_codes
from .jit import borrowing_kernel, frozen, inline, kernel
from .lanes import (
    Vector,
    bits,
    fill,
    load,
    load_first,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    peek,
    store,
    total,
    where,
    width,
)
from .tile import RUN, store_four, transpose

_PAGE = 128  # centres whose distances are kept at a time
_BAND = 256  # rows that meet a page while it is in cache


class CodedScreen(NamedTuple):
    origin: np.ndarray
    codes: np.ndarray  # padded to a multiple of four
    largest: np.ndarray  # (pages, 2) the length and the error that no centre of a page exceeds


def make_coded_screen(centers: np.ndarray) -> CodedScreen:
    k = len(centers)
    few = np.sort(centers[:: 1 + k // 16], axis=0)
    origin = few[len(few) // 2]  # a median, since far centres would drag a mean
    codes = empty_codes(k + -k % 4, centers.shape[1], as_centers=True)
    encode(frozen(centers), origin, codes, 0, k)
    codes[k:] = codes[k - 1]
    codes[:, SQUARE] = codes[:, LENGTH] ** 2
    return CodedScreen(origin, codes, np.maximum.reduceat(codes[:k, [LENGTH, ERROR]], np.arange(0, k, _PAGE)))


def label(x: np.ndarray, centers: np.ndarray, screen: CodedScreen) -> np.ndarray:
    """Each row's nearest centre; or -1 where that is too close to call, or the codes are too coarse."""
    labels = np.full(len(x), -1, np.int32)
    for band, *found in candidates(x, screen, len(centers), 1):
        if _decide(x[band], centers, *found, labels[band]) > _BAND * (16 + len(centers) // 16):
            break  # so many direct differences take longer than the 16-bit screen
    return labels


def candidates(x: np.ndarray, screen: CodedScreen, k: int, depth: int) -> Iterator[tuple[Any, ...]]:
    """Band by band, what `_find_candidates` gives. It ends early if the codes are too coarse."""
    codes, uppers = empty_codes(_BAND, x.shape[1], as_centers=False), np.empty((depth, _BAND), np.float32)
    # With more, the screen is not worth its time. Most candidates for the nearest need no measuring.
    listed = min(k * x.shape[1] // 2048, 512) if depth == 1 else 0
    room = _BAND * (16 + 8 * depth + k // 256 * min(depth, 8) + listed)
    pairs, lowers = np.empty((room + _PAGE * LANES, 2), np.int32), np.empty(room + _PAGE * LANES, np.float32)
    for band in spans(0, len(x), _BAND):
        size = band.stop - band.start
        encode(x[band], screen.origin, codes, 0, size)
        codes[:size, SQUARE] = codes[:size, LENGTH] ** 2
        count = _find_candidates(codes[:size], screen, k, room, pairs, lowers, uppers)
        if count > room:
            return
        count = _keep_possible(pairs[:count], lowers, uppers[-1])
        yield band, pairs[:count], lowers


@borrowing_kernel
def _keep_possible(pairs: np.ndarray, lowers: np.ndarray, uppers: np.ndarray) -> int:
    """Drop the pairs that later pages ruled out, and count the rest."""
    count = 0
    for slot in range(len(pairs)):
        i, lower, kept = np.uint32(pairs[slot, 0]), lowers[slot], np.uint32(count)
        pairs[kept, 0], pairs[kept, 1], lowers[kept] = i, pairs[slot, 1], lower
        count += not lower > uppers[i]  # a doubt may be NaN
    return count


@inline
def measure_pair(x: np.ndarray, i: int, centers: np.ndarray, j: int) -> float:
    """A squared distance by direct differences."""
    d, w = x.shape[1], width(x)
    even = odd = fill(x, 0.0)
    paired = d - d % (2 * w)
    for f in range(0, paired, 2 * w):
        gap = load(x, i * d + f) - load(centers, j * d + f)
        next_gap = load(x, i * d + f + w) - load(centers, j * d + f + w)
        even, odd = multiply_add(gap, gap, even), multiply_add(next_gap, next_gap, odd)
    for f in range(paired, d, w):
        gap = load_first(x, i * d + f, d - f) - load_first(centers, j * d + f, d - f)
        even = multiply_add(gap, gap, even)
    return total(even + odd)


@inline
def is_clear(x: np.ndarray, least: float, second: float) -> bool:
    """Whether the exact search must agree about the nearest centre. It rounds, and so did `measure_pair`."""
    slack = 1 + (x.shape[1] / 12 + RUN + 32) * np.finfo(x.dtype).eps
    return bool(least * slack + 2**14 * np.finfo(x.dtype).tiny < second)


@inline
def _enter(uppers: np.ndarray, at: int, value: Vector) -> Vector:
    """Enter a bound into the ascending lists of some rows, and return their last."""
    for slot in range(len(uppers)):
        here = load(uppers, slot * _BAND + at)
        store(uppers, slot * _BAND + at, minimum(value, here))
        value = maximum(here, value)
    return load(uppers, (len(uppers) - 1) * _BAND + at)


@inline
def _doubt(row_length: Any, row_error: Any, length: float, error: float, rounding: float) -> Any:
    """For rows in lanes or a single one, and a centre. `rounding` is relative to a squared length."""
    both = row_length + (length + error)
    return (row_error * (length + error) + (row_length + row_error) * error) * 2.0 + both * both * rounding


@kernel
def _find_candidates(
    rows: np.ndarray,
    screen: CodedScreen,
    k: int,
    room: int,
    pairs: np.ndarray,
    lowers: np.ndarray,
    uppers: np.ndarray,
) -> int:
    """List pairs of a row and a centre that may be among its nearest, with lower bounds on what it costs.

    ``uppers[j]`` gets an upper bound on each row's j-th least cost. Returns the count, or stops past `room`.
    """
    n, words, codes, count = len(rows), rows.shape[1], screen.codes, 0
    padded = (n + LANES - 1) // LANES * LANES
    tiles = np.empty(padded * words, np.float32)
    table, doubts = np.empty(_PAGE * LANES, np.float32), np.empty(_PAGE * LANES, np.float32)
    order, found = np.empty(padded, np.int32), np.empty(_PAGE, np.int64)
    for i in range(padded):
        order[i] = min(i, n - 1)
    uppers[:] = np.inf
    last = (len(uppers) - 1) * _BAND
    for at in range(0, n, LANES):
        transpose(rows, order, at, tiles, at * words)

    rounding = np.float32((words / 2 + 400) * 2.0**-24)
    for page in range(0, k, _PAGE):
        size = min(_PAGE, k - page)
        longest, roughest = screen.largest[page // _PAGE, 0], screen.largest[page // _PAGE, 1]
        for at in range(0, n, LANES):
            lowest = fill(table, np.inf)
            for four in range((size + 3) // 4):
                a, b, c, d = measure_codes(tiles, at * words, words, codes, page + 4 * four)
                store_four(table, 4 * four * LANES, (a, b, c, d))
                lowest = minimum(minimum(minimum(a, b), minimum(c, d)), lowest)
            lengths = load(tiles, at * words + LENGTH * LANES)
            errors = load(tiles, at * words + ERROR * LANES)
            most = _doubt(lengths, errors, longest, roughest, rounding)
            upper = load(uppers, last + at)
            if bits(upper < lowest - most) == (1 << LANES) - 1:
                continue
            # First, by the page's widest doubt, the centres that matter in some lane.
            limit, n_found = (upper if last else minimum(lowest + most, upper)) + most, 0
            for first in range(0, size, 64):
                near = 0
                for j in range(first, min(size, first + 64)):
                    near |= (
                        0 if bits(limit < load(table, j * LANES)) == (1 << LANES) - 1 else 1
                    ) << j - first
                while near:
                    found[np.uint32(n_found)] = first + lowest_bit(near)
                    near &= near - 1
                    n_found += 1
            for entry in range(n_found):
                j = found[entry]
                head = (page + j) * codes.shape[1]
                doubt = _doubt(
                    lengths, errors, peek(codes, head + LENGTH), peek(codes, head + ERROR), rounding
                )
                store(doubts, j * LANES, doubt)
                bound = load(table, j * LANES) + doubt
                if not last:
                    upper = minimum(bound, upper)
                elif bits(bound < upper):
                    upper = _enter(uppers, at, where(bound < upper, bound, upper))
            store(uppers, last + at, upper)
            real = (1 << min(LANES, n - at)) - 1
            for entry in range(n_found):
                j = found[entry]
                found[entry] |= (~bits(upper < load(table, j * LANES) - load(doubts, j * LANES)) & real) << 8
            for entry in range(n_found):
                j, candidates = found[entry] & 255, found[entry] >> 8
                while candidates:
                    lane = lowest_bit(candidates)
                    candidates &= candidates - 1
                    slot = np.uint32(count)
                    pairs[slot, 0], pairs[slot, 1] = at + lane, page + j
                    lowers[slot] = peek(table, j * LANES + lane) - peek(doubts, j * LANES + lane)
                    count += 1
            if count > room:
                return count
    return count


@kernel
def _decide(
    x: np.ndarray, centers: np.ndarray, pairs: np.ndarray, lowers: np.ndarray, labels: np.ndarray
) -> int:
    """Label each row that has one candidate, or one that direct differences show to be the nearest.

    The candidate with the lowest bound is measured first, since its distance rules most others out.
    Returns how many of those others were measured.
    """
    counts, firsts, least = np.zeros(len(x), np.int32), np.empty(len(x), np.int32), np.empty((len(x), 2))
    for slot in range(len(pairs)):
        i = np.uint32(pairs[slot, 0])
        if not counts[i] or lowers[slot] < least[i, 0]:
            firsts[i], least[i, 0] = pairs[slot, 1], lowers[slot]
        counts[i] += 1
    for row in range(len(x)):
        labels[row], least[row, 1] = firsts[row] if counts[row] else -1, np.inf
        least[row, 0] = measure_pair(x, row, centers, firsts[row]) if counts[row] > 1 else 0.0
    n_measured = 0
    for slot in range(len(pairs)):
        i, j = np.uint32(pairs[slot, 0]), pairs[slot, 1]
        if not is_clear(x, least[i, 0], lowers[slot]) and j != firsts[i]:
            squared = measure_pair(x, i, centers, j)
            labels[i] = j if squared < least[i, 0] else labels[i]
            least[i, 1] = min(least[i, 1], max(least[i, 0], squared))
            least[i, 0] = min(least[i, 0], squared)
            n_measured += 1
    for row in range(len(x)):
        if not is_clear(x, least[row, 0], least[row, 1]):
            labels[row] = -1
    return n_measured
