"""Powers across SIMD lanes, for fuzzy memberships at any m."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from .jit import inline
from .lanes import BYTES, Emitter, Lanes, Vector, fill, maximum, multiply_add, operation, where, width

# log2(y) = s * series(s^2) with s = (y - 1) / (y + 1), and the Taylor series of 2^f.
_LOG_SERIES = np.array([2 / math.log(2) / (2 * term + 1) for term in range(10)])
_EXP_SERIES = np.array([math.log(2) ** term / math.factorial(term) for term in range(13)])


def _layout(e: Emitter, lanes: Lanes) -> tuple[Any, Any, Any]:
    """The integer vector type of the same size, the mantissa's width, and a maker of its constants."""
    integers = Lanes(getattr(types, f"int{lanes.dtype.bitwidth}"))
    vector = e.context.get_value_type(integers)
    return vector, np.finfo(lanes.dtype.name).nmant, lambda value: vector([int(value)] * lanes.count)


@intrinsic
def _split(_: Any, x: Any) -> Any:
    """Positive `x` as ``y * 2**n`` with y in [sqrt(1/2), sqrt(2)). Returns (y, n)."""

    def emit(e: Emitter, value: Any) -> Any:
        b, (integers, mantissa, constant) = e.builder, _layout(e, x)
        pattern = b.bitcast(value, integers)
        lowest = np.array(math.sqrt(0.5), x.dtype.name).view(f"int{x.dtype.bitwidth}")
        n = b.ashr(b.sub(pattern, constant(lowest)), constant(mantissa))
        y = b.bitcast(b.sub(pattern, b.shl(n, constant(mantissa))), value.type)
        small = b.trunc(n, e.context.get_value_type(Lanes(types.int32, x.count)))
        return e.context.make_tuple(b, types.UniTuple(x, 2), [y, b.sitofp(small, value.type)])

    return operation(types.UniTuple(x, 2)(x), emit)


@intrinsic
def _whole_part(_: Any, x: Any) -> Any:
    """`x` rounded to an integer n, and 2**n. Returns (n, 2**n)."""

    def emit(e: Emitter, value: Any) -> Any:
        b, (integers, mantissa, constant) = e.builder, _layout(e, x)
        # Adding this constant rounds to an integer and leaves the biased exponent in the low bits.
        magic = value.type([1.5 * 2.0**mantissa + np.finfo(x.dtype.name).maxexp - 1] * x.count)
        shifted = b.fadd(value, magic, flags=("nsz",))
        scale = b.bitcast(b.shl(b.bitcast(shifted, integers), constant(mantissa)), value.type)
        return e.context.make_tuple(b, types.UniTuple(x, 2), [b.fsub(shifted, magic, flags=("nsz",)), scale])

    return operation(types.UniTuple(x, 2)(x), emit)


@inline
def power(base: Vector, exponent: float) -> Vector:
    """``base ** exponent`` for base >= 0 and a result of at most 1. A result near underflow is 0."""
    single = width(base) == BYTES // 4
    y, n = _split(base)
    s = (y - 1.0) / (y + 1.0)
    series = fill(base, _LOG_SERIES[3 if single else 9])
    for term in range(2 if single else 8, -1, -1):
        series = multiply_add(series, s * s, _LOG_SERIES[term])
    floor = -120.0 if single else -1000.0
    logarithm = maximum(multiply_add(s, series, n) * exponent, floor)

    n, scale = _whole_part(logarithm)
    series = fill(base, _EXP_SERIES[6 if single else 12])
    for term in range(5 if single else 11, -1, -1):
        series = multiply_add(series, logarithm - n, _EXP_SERIES[term])
    return where(base <= 0.0, 0.0, where(logarithm <= floor, 0.0, series * scale))
