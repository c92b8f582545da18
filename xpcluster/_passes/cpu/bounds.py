"""Floors under row-centre distances that outlive an iteration (Elkan 2003), at 16 bits each.

Entry e of a row covers the centres e, e + n_entries, ...: one centre each where memory allows. It stores
the floor plus the distance that those centres had travelled when it was written. Subtracting what they
have travelled by now gives a floor that still holds, so an entry is written only when it is measured.
The 16 bits are a float with 5 bits of exponent and 11 of mantissa, rounded down.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .lanes import Emitter, Lanes, operation
from .screen import PANEL, Screen

_FLOATS = Lanes(types.float32)
_WORDS = Lanes(types.int32)


class Bounds(NamedTuple):
    codes: np.ndarray  # (rows, n_entries) uint16
    base: int  # the float32 pattern that code 0 stands for
    travel: np.ndarray  # (2, n_entries) float32: rounded down for writing, and up for reading


NO_BOUNDS = Bounds(np.zeros((0, 0), np.uint16), 0, np.zeros((2, 0), np.float32))


def make_bounds(n_rows: int, screen: Screen, spare_bytes: int) -> Bounds:
    """Empty bounds for a block, with as many entries as fit, or `NO_BOUNDS` if too few would."""
    n_panels = len(screen.panels)
    affordable = spare_bytes // (2 * PANEL * n_rows)
    typical = float(np.median(screen.lengths[screen.lengths > 0])) if np.any(screen.lengths > 0) else 0.0
    if 16 * affordable < n_panels or not 1e-12 < typical < 1e15:
        return NO_BOUNDS
    n_entries = PANEL * math.ceil(n_panels / math.ceil(n_panels / affordable))
    smallest = np.float32(2.0 ** (math.frexp(typical)[1] - 18))
    travel = np.zeros((2, n_entries), np.float32)
    travel[1] = smallest  # so that code 0 reads as 0
    return Bounds(np.zeros((n_rows, n_entries), np.uint16), int(smallest.view(np.int32)), travel)


def advance(bounds: Bounds, drift: np.ndarray) -> None:
    """Record that each centre has moved by at most `drift`."""
    n_entries = bounds.codes.shape[1]
    by_entry = np.zeros(len(drift) + -len(drift) % n_entries)
    by_entry[: len(drift)] = np.minimum(drift, 1e30)
    steps = by_entry.reshape(-1, n_entries).max(axis=0)
    written, read = bounds.travel
    smallest = np.int32(bounds.base).view(np.float32)
    np.copyto(written, np.nextafter((written + steps).astype(np.float32), np.inf), where=steps > 0)
    read[:] = written * np.float32(1 + 2.0**-20) + smallest


@intrinsic
def decode(_: Any, codes: Any, index: Any, base: Any) -> Any:
    """One vector of stored values."""

    def emit(e: Emitter, array: Any, at: Any, offset: Any) -> Any:
        b, words = e.builder, e.context.get_value_type(_WORDS)
        pattern = b.shl(b.zext(e.load(codes, array, at, PANEL), words), words([12] * PANEL))
        return b.bitcast(b.add(pattern, e.spread(offset, base, _WORDS)), e.context.get_value_type(_FLOATS))

    return operation(_FLOATS(codes, types.intp, base), emit)


@intrinsic
def encode(_: Any, codes: Any, index: Any, base: Any, values: Any, mask: Any) -> Any:
    """Store the lanes of `values`, which are not negative, where `mask` is set."""

    def emit(e: Emitter, array: Any, at: Any, offset: Any, floats: Any, chosen: Any) -> None:
        b, words = e.builder, e.context.get_value_type(_WORDS)
        code = b.ashr(b.sub(b.bitcast(floats, words), e.spread(offset, base, _WORDS)), words([12] * PANEL))
        code = e.call("smin", e.call("smax", code, words([0] * PANEL)), words([0xFFFF] * PANEL))
        short = ir.VectorType(ir.IntType(16), PANEL)
        merged = b.select(chosen, b.trunc(code, short), e.load(codes, array, at, PANEL))
        b.store(merged, e.address(codes, array, at, short), align=1)

    return operation(types.void(codes, types.intp, base, values, mask), emit)
