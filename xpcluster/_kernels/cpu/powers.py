"""Logarithms, exponentials and powers across SIMD lanes."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from .jit import inline
from .lanes import BYTES, Emitter, Lanes, Vector, maximum, multiply_add, operation, where, width


def _polynomial(coefficients: list[float], single_terms: int) -> Any:
    """An intrinsic for these coefficients, the lowest first, of which float32 needs only `single_terms`.

    Estrin's scheme adds terms in pairs, so that its steps need not wait for each other as Horner's do.
    """

    def evaluate(_: Any, x: Any) -> Any:
        def emit(e: Emitter, value: Any) -> Any:
            used = coefficients[: single_terms if x.dtype == types.float32 else None]
            terms = [value.type([float(np.array(each, x.dtype.name))] * x.count) for each in used]
            while len(terms) > 1:
                pairs = zip(terms[::2], terms[1::2], strict=False)
                unpaired = terms[len(terms) // 2 * 2 :]
                terms = [e.call("fmuladd", high, value, low) for low, high in pairs] + unpaired
                value = e.builder.fmul(value, value, flags=("nsz",))
            return terms[0]

        return operation(x(x), emit)

    return intrinsic(evaluate)


# log2(y) = s * series(s^2) with s = (y - 1) / (y + 1), and the Taylor series of 2^f.
_log_series = _polynomial([2 / math.log(2) / (2 * term + 1) for term in range(10)], 4)
_exp_series = _polynomial([math.log(2) ** term / math.factorial(term) for term in range(13)], 7)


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
def log2(x: Vector) -> Vector:
    """For x > 0."""
    y, n = _split(x)
    s = (y - 1.0) / (y + 1.0)
    return multiply_add(s, _log_series(s * s), n)


@inline
def exp2(x: Vector) -> Vector:
    """For x <= 0. A result near underflow is 0."""
    floor = underflow_exponent(x)
    x = maximum(x, floor)
    n, scale = _whole_part(x)
    return where(x <= floor, 0.0, _exp_series(x - n) * scale)


@inline
def underflow_exponent(holder: Vector) -> float:
    """Below 2 to this power, a result counts as 0. Subnormal numbers would slow every later operation."""
    return -120.0 if width(holder) == BYTES // 4 else -1000.0


@inline
def power(base: Vector, exponent: float) -> Vector:
    """``base ** exponent`` for base >= 0 and a result of at most 1."""
    return where(base <= 0.0, 0.0, exp2(log2(base) * exponent))


@inline
def whole_power(base: Vector, exponent: int) -> Vector:
    """``base ** exponent`` for a positive integer, by repeated squaring."""
    while exponent & 1 == 0:
        base = base * base
        exponent >>= 1
    result = base
    while exponent > 1:
        base = base * base
        exponent >>= 1
        if exponent & 1:
            result = result * base
    return result
