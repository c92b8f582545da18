"""Points rounded to 8 bits a feature, whose distances take a quarter of the time of float32's.

A coded point is a row of 32-bit words, kept as float32 so that the distance tile can carry them: a head, four
features in each further word, and for a centre one correction for each run of features.

x86 multiplies unsigned bytes by signed ones, so rows are offset, and a centre's corrections take that out.
Without VNNI a run's products are summed in two 16-bit halves. Each point is therefore scaled until the
features of either half are no longer than `_LENGTH`, and by Cauchy-Schwarz their sums fit.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import inline, kernel
from .lanes import (
    BYTES,
    FEATURES,
    Emitter,
    Vector,
    fill,
    least,
    load,
    maximum,
    multiply_add,
    operation,
    peek,
    prefetch,
    reinterpret,
    total,
)
from .screen import to_float

SUPPORTED = "+avx2" in FEATURES
MOST_FEATURES = 2**14  # beyond this, sums in float32 could round by more than the errors allow for
LANES = BYTES // 4
# The head: the length of a step; the squared length of the coded point; its distance from the true one, with
# room for all the rounding of float32; and the length of the true point.
SCALE, SQUARE, ERROR, LENGTH, HEAD = range(5)

_VNNI = BYTES == 128 and "+avx512vnni" in FEATURES
_RUN = 128
_LARGEST = 90  # and the rows' offset; two products then sum to under 2^15
_LENGTH = 177.0  # rounding adds at most sqrt(64) / 2
_FIRST_HALF = (np.arange(LANES) % 4 < 2).astype(np.float32)


def empty_codes(n: int, d: int, as_centers: bool) -> np.ndarray:
    return np.empty((n, HEAD + -(-d // LANES) * LANES // 4 + as_centers * -(-d // _RUN)), np.float32)


@intrinsic
def _store_bytes(_: Any, codes: Any, index: Any, values: Any) -> Any:
    """Write the lowest byte of each lane."""

    def emit(e: Emitter, array: Any, at: Any, vector: Any) -> None:
        octets = e.builder.trunc(vector, ir.VectorType(ir.IntType(8), LANES))
        e.builder.store(octets, e.address(codes, array, at, octets.type), align=1)

    return operation(types.void(codes, types.intp, values), emit)


@kernel
def encode(x: np.ndarray, origin: np.ndarray, codes: np.ndarray, start: int, stop: int) -> None:
    """Code the points ``x[start:stop]`` about `origin`, into an array from `empty_codes`."""
    d, stride = x.shape[1], codes.shape[1]
    padded = (d + LANES - 1) // LANES * LANES
    as_centers, words = stride > HEAD + padded // 4, codes.view(np.int32)
    point = np.zeros(padded, np.float32)
    zero, first_half = fill(point, 0.0), load(_FIRST_HALF, 0)
    for i in range(start, stop):
        for line in range(0, d, 64 // x.itemsize):
            prefetch(x, min(i + 2, stop - 1) * d + line)
        for f in range(d):
            point[f] = x[i, f] - origin[f]
        peaks, whole, longest = zero, zero, np.float32(0)
        for run in range(0, padded, _RUN):
            squares = zero
            for at in range(run, min(run + _RUN, padded), LANES):
                square = load(point, at) * load(point, at)
                squares, peaks = squares + square, maximum(square, peaks)
            whole = whole + squares
            longest = max(longest, total(squares * first_half), total(squares * (1.0 - first_half)))
        peak = -least(zero - peaks)
        step = np.sqrt(max(peak / _LARGEST**2, longest / _LENGTH**2)) * 1.0001
        usable = 1e-30 < peak < 1e30
        scale = 1 / step if usable else 0.0

        squares = errors = zero
        for run in range(0, padded, _RUN):
            sums = zero
            for at in range(run, min(run + _RUN, padded), LANES):
                scaled = load(point, at) * scale
                magic = scaled + 1.5 * 2**23  # leaves the nearest integer in the low bits
                rounded = magic - 1.5 * 2**23
                sums, squares = sums + rounded, multiply_add(rounded, rounded, squares)
                errors = multiply_add(scaled - rounded, scaled - rounded, errors)
                _store_bytes(
                    codes, i * stride + HEAD + at // 4, reinterpret(magic) + (0 if as_centers else _LARGEST)
                )
            if as_centers:
                low = np.int64(total(sums * first_half)) * -_LARGEST if usable else 0
                high = np.int64(total(sums * (1.0 - first_half))) * -_LARGEST if usable else 0
                words[i, HEAD + padded // 4 + run // _RUN] = (
                    low + high if _VNNI else low & 0xFFFF | high << 16
                )
        error = step * np.sqrt(total(errors)) * 1.01 + 1e-4 * np.sqrt(total(whole))
        codes[i, SCALE] = step if usable else 0.0
        codes[i, SQUARE] = step * step * total(squares) if usable else 0.0
        codes[i, ERROR] = error if usable else 2e-15 * np.sqrt(d) if peak < 1 else np.inf
        codes[i, LENGTH] = np.sqrt(total(whole)) if usable else 0.0


def _on_registers(e: Emitter, name: str, result: Any, *operands: Any) -> Any:
    """Call an x86 intrinsic on both registers of the lanes, each cast to the type that comes with it."""
    b, half = e.builder, LANES // 2
    function = cgutils.get_or_insert_function(
        b.module, ir.FunctionType(result, [kind for _, kind in operands]), f"llvm.x86.{name}"
    )
    parts = [
        b.call(function, [b.bitcast(e.shuffle(v, v, range(at, at + half)), kind) for v, kind in operands])
        for at in (0, half)
    ]
    return e.shuffle(parts[0], parts[1], range(2 * result.count))


def _vector(bits: int, n_registers: int = 1) -> Any:
    return ir.VectorType(ir.IntType(bits), n_registers * BYTES * 4 // bits)


@intrinsic
def _add_products(_: Any, sums: Any, rows: Any, word: Any) -> Any:
    """A run's `sums`, plus in each lane the products of its four bytes with those of `word`."""

    def emit(e: Emitter, running: Any, left: Any, right: Any) -> Any:
        b, right = e.builder, e.spread(right, word, rows)
        if _VNNI:
            return _on_registers(
                e, "avx512.vpdpbusd.512", _vector(32), *((v, _vector(32)) for v in (running, left, right))
            )
        name = "avx512.pmaddubs.w.512" if BYTES == 128 else "avx2.pmadd.ub.sw"
        pairs = _on_registers(e, name, _vector(16), (left, _vector(8)), (right, _vector(8)))
        return b.bitcast(b.add(b.bitcast(running, pairs.type), pairs), running.type)

    return operation(sums(sums, rows, word), emit)


@intrinsic
def _close(_: Any, sums: Any) -> Any:
    """A run's sums as one int32 in each lane."""

    def emit(e: Emitter, running: Any) -> Any:
        if _VNNI:
            return running
        name = "avx512.pmaddw.d.512" if BYTES == 128 else "avx2.pmadd.wd"
        ones = running.type([0x10001] * LANES)
        return _on_registers(e, name, _vector(32), (running, _vector(16)), (ones, _vector(16)))

    return operation(sums(sums), emit)


@inline
def _squared(products: Vector, row: tuple[Vector, Vector], centers: np.ndarray, at: int) -> Vector:
    return multiply_add(
        to_float(products) * peek(centers, at + SCALE), row[0], row[1] + peek(centers, at + SQUARE)
    )


@inline
def measure_codes(
    tile: np.ndarray, offset: int, width: int, centers: np.ndarray, j: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Squared distances from a lane tile of coded rows, `width` words each, to the centres j to j + 3."""
    stride = centers.shape[1]
    at_a, at_b, at_c, at_d = j * stride, (j + 1) * stride, (j + 2) * stride, (j + 3) * stride
    first = second = third = fourth = reinterpret(fill(tile, 0.0))
    for run in range(stride - width):
        a = reinterpret(fill(tile, peek(centers, at_a + width + run)))
        b = reinterpret(fill(tile, peek(centers, at_b + width + run)))
        c = reinterpret(fill(tile, peek(centers, at_c + width + run)))
        d = reinterpret(fill(tile, peek(centers, at_d + width + run)))
        start = HEAD + run * (_RUN // 4)
        for quad in range((min(width, start + _RUN // 4) - start) // 4):
            for step in range(4):
                word = start + 4 * quad + step
                rows = load(tile, offset + word * LANES)
                a = _add_products(a, rows, peek(centers, at_a + word))
                b = _add_products(b, rows, peek(centers, at_b + word))
                c = _add_products(c, rows, peek(centers, at_c + word))
                d = _add_products(d, rows, peek(centers, at_d + word))
        first, second, third, fourth = (
            first + _close(a),
            second + _close(b),
            third + _close(c),
            fourth + _close(d),
        )
    row = load(tile, offset + SCALE * LANES) * -2.0, load(tile, offset + SQUARE * LANES)
    return (
        _squared(first, row, centers, at_a),
        _squared(second, row, centers, at_b),
        _squared(third, row, centers, at_c),
        _squared(fourth, row, centers, at_d),
    )
