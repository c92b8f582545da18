"""A 16-bit screen: a rigorous floor under every row-centre distance, at twice the rate of float32.

Rows and centres are shifted to a common origin, scaled to length `_LENGTH` and rounded to int16. By
Cauchy-Schwarz their products cannot overflow int32. Rounding moves each vector by at most sqrt(d) / 2, so
a cosine is off by at most about sqrt(d) / _LENGTH, and ``|x|^2 + |c|^2 - 2 |x| |c| cos`` gives the floor.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .jit import inline, kernel
from .lanes import BYTES, Emitter, Lanes, Vector, fill, load, maximum, multiply_add, operation, sqrt, store

PANEL = BYTES // 4  # centres in one vector
GROUP = 6  # rows that share each load of a panel
_LENGTH = 32000.0


class Screen(NamedTuple):
    origin: np.ndarray  # (d,)
    panels: np.ndarray  # (k / PANEL, d / 2, PANEL) pairs of int16, as int32
    lengths: np.ndarray  # (k rounded up to whole panels,) float32


def make_screen(centers: np.ndarray) -> Screen:
    k, d = centers.shape
    n_panels, pairs = -(-k // PANEL), -(-d // 2)
    # A median keeps a few far centres from dragging the origin, and with it every error bound.
    few = np.sort(centers[:: -(-k // 15)], axis=0)
    origin = few[len(few) // 2]
    codes = np.zeros((n_panels * PANEL, 2 * pairs), np.int16)
    lengths = np.zeros(n_panels * PANEL, np.float32)
    _quantize_all(centers, origin, codes, lengths)
    panels = codes.view(np.int32).reshape(n_panels, PANEL, pairs).transpose(0, 2, 1)
    return Screen(origin, np.ascontiguousarray(panels), lengths)


@kernel
def _quantize_all(x: np.ndarray, origin: np.ndarray, codes: np.ndarray, lengths: np.ndarray) -> None:
    for i in range(x.shape[0]):
        lengths[i] = quantize(x[i], origin, codes[i])


@inline
def quantize(row: np.ndarray, origin: np.ndarray, code: np.ndarray) -> Any:
    """Write the int16 code of a row and return its length: NaN if it is out of float32's reach."""
    squared = np.float32(0)
    for f in range(row.shape[0]):
        gap = np.float32(row[f] - origin[f])
        squared += gap * gap
    length = np.sqrt(squared)
    scale = np.float32(_LENGTH) / length if 1e-15 < length < 1e18 else np.float32(0)
    for f in range(row.shape[0]):
        code[f] = np.int32(np.rint(np.float32(row[f] - origin[f]) * scale))
    if length <= 1e-15:
        return np.float32(0)  # the absolute allowance in `floors` covers it
    return length if length < 1e18 else np.float32(np.nan)


@intrinsic
def _add_products(_: Any, sums: Any, panel: Any, codes: Any, index: Any) -> Any:
    """``sums`` plus, in each lane, the dot product of its int16 pair with the pair at ``codes[index]``.

    LLVM turns this pattern into ``pmaddwd`` or ``vpdpwssd`` on x86 and into widening multiplies on Arm.
    """

    def emit(e: Emitter, running: Any, pairs: Any, array: Any, at: Any) -> Any:
        b, halves = e.builder, ir.VectorType(ir.IntType(16), 2 * PANEL)
        pair = b.bitcast(e.load(codes, array, at, 2), ir.IntType(32))
        wide = ir.VectorType(ir.IntType(32), 2 * PANEL)
        left, right = (b.sext(b.bitcast(v, halves), wide) for v in (pairs, e.spread(pair, types.int32, sums)))
        products = b.mul(left, right)
        even, odd = (e.shuffle(products, products, range(start, 2 * PANEL, 2)) for start in (0, 1))
        return b.add(running, b.add(even, odd))

    return operation(sums(sums, panel, codes, types.intp), emit)


@intrinsic
def _to_float(_: Any, integers: Any) -> Any:
    result = Lanes(types.float32)
    return operation(
        result(integers), lambda e, value: e.builder.sitofp(value, e.context.get_value_type(result))
    )


@inline
def _floor(products: Vector, row_length: Any, lengths: Vector, slack: tuple[Any, Any]) -> Vector:
    twice_cosine = multiply_add(_to_float(products), -2 / _LENGTH**2, slack[0])
    squares = multiply_add(lengths, lengths, row_length * row_length) * slack[1]
    return maximum(sqrt(maximum(multiply_add(twice_cosine, lengths * row_length, squares), 0.0)) - 4e-15, 0.0)


@inline
def floors(codes: np.ndarray, row_lengths: np.ndarray, count: int, screen: Screen, out: np.ndarray) -> None:
    """Write a floor under the distance from each of `count` coded rows to every centre. NaN becomes 0."""
    n_panels, pairs, _ = screen.panels.shape
    d, stride, panels = 2 * pairs, out.shape[1], screen.panels
    # Twice the error of the cosine, and what is left of a squared length after float32 rounding.
    rounding = (d / 4 + 32) * 2.0**-23
    reach = np.sqrt(d) / _LENGTH
    slack = np.float32(-2.02 * (reach + reach * reach + rounding)), np.float32(1 - rounding)
    for panel in range(n_panels):
        for group in range((count + GROUP - 1) // GROUP):
            i = group * GROUP
            a = b = c = e = f = g = fill(panels, 0)
            for pair in range(pairs):
                centers = load(panels, (panel * pairs + pair) * PANEL)
                at = i * d + 2 * pair
                a = _add_products(a, centers, codes, at)
                b = _add_products(b, centers, codes, at + d)
                c = _add_products(c, centers, codes, at + 2 * d)
                e = _add_products(e, centers, codes, at + 3 * d)
                f = _add_products(f, centers, codes, at + 4 * d)
                g = _add_products(g, centers, codes, at + 5 * d)
            lengths, at = load(screen.lengths, panel * PANEL), i * stride + panel * PANEL
            store(out, at, _floor(a, row_lengths[i], lengths, slack))
            store(out, at + stride, _floor(b, row_lengths[i + 1], lengths, slack))
            store(out, at + 2 * stride, _floor(c, row_lengths[i + 2], lengths, slack))
            store(out, at + 3 * stride, _floor(e, row_lengths[i + 3], lengths, slack))
            store(out, at + 4 * stride, _floor(f, row_lengths[i + 4], lengths, slack))
            store(out, at + 5 * stride, _floor(g, row_lengths[i + 5], lengths, slack))
