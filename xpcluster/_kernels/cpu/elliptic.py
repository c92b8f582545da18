"""The fused passes in which each centre has its own norm. `array_api.elliptic` defines them."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..contract import Block, Mapper, Norms, Products
from .jit import frozen, inline, kernel, or_empty
from .lanes import BYTES, Vector, bits, fill, load, minimum, multiply_add, peek, store, total, where, width
from .membership import write_memberships
from .powers import exp2, log2
from .products import QUEUE, add_products, add_squares, move_squares
from .tile import transpose_from, write_rows

_SQUARES, _MEMBERSHIPS, _LABELS, _LOSSES = range(4)
_CACHE = 24 * 2**10  # bytes of rows that stay in the first level


class _Packed(NamedTuple):
    """`Norms` as the kernels take them."""

    centers: np.ndarray
    factors: np.ndarray  # flat; triangular ones in panels of four columns, so that they are read in order
    diagonal: bool
    m: float
    penalties: np.ndarray  # empty under the fuzzy rule
    temperature: float
    largest: float  # of the dtype


def _pack(norms: Norms) -> _Packed:
    centers, factors = np.array(norms.centers, order="C"), norms.factors
    (k, d), dtype = centers.shape, centers.dtype
    penalties = np.empty(0, dtype) if norms.penalties is None else np.array(norms.penalties, dtype)
    if factors.shape not in ((k, d, d), (k, 1, d)) or penalties.shape not in ((k,), (0,)):
        raise ValueError(f"The model's shapes or weights do not suit its {k} centres of {d} features.")
    diagonal = factors.shape[1] == 1
    if not diagonal:
        padded = np.zeros((k, d, d + -d % 4), dtype)
        padded[:, :, :d] = factors
        factors = padded.reshape(k, d, -1, 4).transpose(0, 2, 1, 3)
    flat = np.array(factors, dtype, order="C").ravel()
    largest = float(np.finfo(dtype).max)
    return _Packed(centers, flat, diagonal, float(norms.m), penalties, float(norms.temperature), largest)


def squared_distances(norms: Norms) -> Mapper:
    return _mapper(norms, _SQUARES, len(norms.centers))


def memberships(norms: Norms) -> Mapper:
    return _mapper(norms, _MEMBERSHIPS, len(norms.centers))


def labels(norms: Norms) -> Mapper:
    return _mapper(norms, _LABELS)


def losses(norms: Norms) -> Mapper:
    return _mapper(norms, _LOSSES)


def _mapper(norms: Norms, ending: int, *columns: int) -> Mapper:
    packed = _pack(norms)

    def run(x: np.ndarray) -> tuple[np.ndarray, ...]:
        out = np.empty((len(x), *columns), x.dtype)
        _tabulate(frozen(x), *packed, ending, out.reshape(len(x), -1))
        return (out,)

    return Mapper(run, width=math.prod(columns))


def fuzzy_step(norms: Norms) -> Callable[[Block], Products]:
    packed = _pack(norms)
    k, d = packed.centers.shape
    # Exponential memberships fall so fast that most are far below rounding, and are left out of the sums.
    negligible = 0.0 if norms.penalties is None else 2.0 ** (-32 if packed.centers.itemsize == 4 else -60)

    n_sets, (_, _, diagonal, m, _, temperature, largest) = norms.n_sets, packed
    centers = packed.centers.reshape(n_sets, -1, d)
    factors, penalties = packed.factors.reshape(n_sets, -1), packed.penalties.reshape(n_sets, -1)
    rule = m, penalties, temperature, largest, negligible

    def run(block: Block) -> Products:
        sums, loss = np.zeros((k, 3, d) if diagonal else (k, d + 2, d + 3)), np.zeros(n_sets)
        for tile in block.tiles(width=0 if diagonal else d):
            parts = sums.reshape(n_sets, -1, *sums.shape[1:])
            _fuzzy_step(frozen(tile.x), or_empty(tile.weight), centers, factors, diagonal, *rule, parts, loss)
        if diagonal:
            return Products(sums[:, 0, 0], sums[:, 1], sums[:, 2:], loss)
        lower = sums[:, 1 : d + 1, 1 : d + 1]
        products = np.where(_lower_triangle(d), lower, lower.mT)
        return Products(sums[:, 0, 0].copy(), sums[:, 1 : d + 1, 0].copy(), products, loss)

    return run


@lru_cache(maxsize=1)
def _lower_triangle(d: int) -> np.ndarray:
    return np.tri(d, dtype=bool)


@inline
def _measure_triangular(tile: np.ndarray, centers: np.ndarray, panels: np.ndarray, table: np.ndarray) -> None:
    (k, d), w = centers.shape, width(tile)
    n_panels = (d + 3) // 4
    for j in range(k):
        squared = fill(tile, 0.0)
        for panel in range(n_panels):
            first = second = third = fourth = fill(tile, 0.0)
            for f in range(4 * panel, d):
                diff = load(tile, f * w) - peek(centers, j * d + f)
                entry = 4 * ((j * n_panels + panel) * d + f)
                first = multiply_add(diff, peek(panels, entry), first)
                second = multiply_add(diff, peek(panels, entry + 1), second)
                third = multiply_add(diff, peek(panels, entry + 2), third)
                fourth = multiply_add(diff, peek(panels, entry + 3), fourth)
            squared = squared + multiply_add(first, first, second * second)
            squared = squared + multiply_add(third, third, fourth * fourth)
        store(table, j * w, squared)


@inline
def _add_square(x: Vector, centers: np.ndarray, factors: np.ndarray, at: int, summed: Vector) -> Vector:
    mapped = (x - peek(centers, at)) * peek(factors, at)
    return multiply_add(mapped, mapped, summed)


@inline
def _measure_diagonal(tile: np.ndarray, centers: np.ndarray, factors: np.ndarray, table: np.ndarray) -> None:
    (k, d), w = centers.shape, width(tile)
    for pair in range((k + 1) // 2):
        j, other = 2 * pair, min(2 * pair + 1, k - 1)
        first = second = fill(tile, 0.0)
        for f in range(d):
            x = load(tile, f * w)
            first = _add_square(x, centers, factors, j * d + f, first)
            second = _add_square(x, centers, factors, other * d + f, second)
        store(table, j * w, first)
        store(table, other * w, second)


@inline
def _measure(
    tile: np.ndarray, centers: np.ndarray, factors: np.ndarray, diagonal: bool, table: np.ndarray
) -> None:
    """Squared distances from a lane tile to every centre, one vector each."""
    if diagonal:
        _measure_diagonal(tile, centers, factors, table)
    else:
        _measure_triangular(tile, centers, factors, table)


@inline
def _penalize(table: np.ndarray, penalties: np.ndarray, largest: float) -> Vector:
    """Turn squared distances into costs, if there are penalties, and return the least."""
    w, least = width(table), fill(table, largest)
    for j in range(len(penalties)):
        cost = multiply_add(minimum(load(table, j * w), largest), 0.5, peek(penalties, j))
        store(table, j * w, cost)
        least = minimum(cost, least)
    return least


@inline
def _share(
    table: np.ndarray,
    m: float,
    penalties: np.ndarray,
    temperature: float,
    largest: float,
    raised: bool,
    out: np.ndarray,
) -> tuple[Vector, Vector]:
    """From squared distances, write memberships, to the power `m` if `raised`, but for a common factor.

    Returns that factor, and the losses if `raised`.
    """
    w = width(table)
    k, summed = len(table) // w, fill(table, 0.0)
    if len(penalties) == 0:
        write_memberships(table, 0, k, m, raised, out)
        for j in range(k):
            summed = multiply_add(load(out, j * w), load(table, j * w), summed)
        return fill(table, 1.0), summed
    least = _penalize(table, penalties, largest)
    rate, power = 1 / (math.log(2) * temperature), m if raised else 1.0
    for j in range(k):
        exponent = (least - load(table, j * w)) * rate
        closeness = exp2(exponent)
        summed = summed + closeness
        if power == 2:
            closeness = closeness * closeness
        elif power != 1:
            closeness = exp2(exponent * power)
        store(out, j * w, closeness)
    logarithm = log2(summed)
    factor = 1.0 / summed if power == 1 else exp2(logarithm * -power)
    return factor, multiply_add(logarithm, -1 / rate, least)


@inline
def _argmin(table: np.ndarray) -> Vector:
    w = width(table)
    least, found = load(table, 0), fill(table, 0.0)
    for j in range(1, len(table) // w):
        cost = load(table, j * w)
        found = where(cost < least, j, found)
        least = minimum(cost, least)
    return found


@kernel
def _tabulate(
    x: np.ndarray,
    centers: np.ndarray,
    factors: np.ndarray,
    diagonal: bool,
    m: float,
    penalties: np.ndarray,
    temperature: float,
    largest: float,
    ending: int,
    out: np.ndarray,
) -> None:
    w, k = width(x), len(centers)
    rows, tile = np.empty(w, np.int32), np.empty(x.shape[1] * w, x.dtype)
    table, shares = np.empty(k * w, x.dtype), np.empty(k * w, x.dtype)
    for start in range(0, len(x), w):
        transpose_from(x, start, rows, tile, 0)
        _measure(tile, centers, factors, diagonal, table)
        if ending == _LABELS:
            _penalize(table, penalties, largest)
            store(table, 0, _argmin(table))
        elif ending != _SQUARES:
            factor, loss = _share(table, m, penalties, temperature, largest, ending == _LOSSES, shares)
            for j in range(out.shape[1]):
                store(table, j * w, loss if ending == _LOSSES else load(shares, j * w) * factor)
        write_rows(table, out, start)


@kernel
def _fuzzy_step(
    x: np.ndarray,
    weight: np.ndarray,
    all_centers: np.ndarray,
    all_factors: np.ndarray,
    diagonal: bool,
    m: float,
    all_penalties: np.ndarray,
    temperature: float,
    largest: float,
    negligible: float,
    all_sums: np.ndarray,
    losses: np.ndarray,
) -> None:
    """Each centre queues the rows in which it has a share, and sums them when the queue is full.

    The sets of centres, along the first axis of the tables, take turns in one call, so threads seldom wait.
    """
    (n, d), k, w = x.shape, all_centers.shape[1], width(x)
    rows, tile, amounts = np.empty(w, np.int32), np.empty(d * w, x.dtype), np.ones(w, x.dtype)
    table, shares = np.empty(k * w, x.dtype), np.empty(k * w, x.dtype)
    room = (QUEUE + 1) * w
    counts = np.zeros(k, np.intp)
    queued_rows, queued_shares = np.empty((k, room), np.int32), np.empty((k, room), x.dtype)
    scratch = np.zeros(0 if diagonal else QUEUE * ((d + 3) | 1) * w, x.dtype)
    partials = np.zeros((k, 2, d + -d % w if diagonal else 0), x.dtype)
    # Squares are summed straight from the rows, so wide ones must not wait until they have left the cache.
    full = w * (max(1, min(QUEUE - 1, _CACHE // (d * BYTES))) if diagonal else QUEUE - 1)

    for s in range(len(losses)):
        centers, factors, penalties, sums = all_centers[s], all_factors[s], all_penalties[s], all_sums[s]
        for start in range(0, n, w):
            last = start + w >= n
            transpose_from(x, start, rows, tile, 0)
            if last or start == 0 or len(weight):
                for lane in range(w):
                    row = start + lane
                    amounts[lane] = 0 if row >= n else peek(weight, row) if len(weight) else 1
            amount = load(amounts, 0)
            _measure(tile, centers, factors, diagonal, table)
            factor, loss = _share(table, m, penalties, temperature, largest, True, shares)
            losses[s] += total(where(amount <= 0.0, 0.0, loss * amount))
            factor, present = factor * amount, bits(fill(x, 0.0) < amount)

            for j in range(k):
                share, count = load(shares, j * w), counts[j]
                wanted = bits(fill(x, negligible) < share) & present
                if wanted == (1 << w) - 1:
                    store(queued_shares, j * room + count, share * factor)
                    for lane in range(w):
                        queued_rows[j, np.uintp(count + lane)] = start + lane
                    count += w
                elif wanted:
                    store(shares, j * w, share * factor)
                    for lane in range(w):  # without branches, which could not be predicted
                        queued_shares[j, np.uintp(count)] = peek(shares, j * w + lane)
                        queued_rows[j, np.uintp(count)] = start + lane
                        count += (wanted >> lane) & 1
                if count >= full or (last and count):
                    queue = queued_rows[j], queued_shares[j]
                    if diagonal:
                        sums[j, 0, 0] += add_squares(x, queue[0], queue[1], count, centers[j], partials[j])
                    else:
                        add_products(x, queue[0], queue[1], count, centers[j], scratch, sums[j])
                    count = 0
                counts[j] = count
            if diagonal and (last or start // w % 64 == 63):
                move_squares(partials, sums)
