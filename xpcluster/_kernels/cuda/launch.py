"""Compiles a Triton kernel to a cubin and launches it with CuPy, on the current stream. No torch is needed.

Arguments are CuPy arrays, Python numbers, and named tuples of those. A kernel is compiled for their types
and its constants, never for their sizes, so a small probe runs the very code that a large input will.
"""

import math
import re
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from ..._xp import Array

_ALIGNMENT = 16
_TYPE_PREFIX = {"f": "fp", "i": "i", "u": "u", "b": "u", "V": "bf"}  # NumPy gives bfloat16 the kind V


class Card(NamedTuple):
    number: int
    architecture: int  # 90 for sm_90
    processors: int
    shared_bytes: int  # of one processor

    @property
    def multiplies_float64(self) -> bool:
        """Whether Triton reaches float64 tensor cores. Most other cards run float64 at 1/64 of float32."""
        return self.architecture in (80, 90)


class Width(int):
    """A row length. Knowing that it is a multiple of 4, 8 or 16 lets the compiler use wide loads."""


class Variant(NamedTuple):
    """Everything that decides a kernel's machine code."""

    kernel: Any
    types: tuple[Any, ...]
    constants: tuple[tuple[str, Any], ...]
    warps: int
    stages: int
    contract: bool  # whether a product and a sum may be rounded as one
    architecture: int


def card_of(x: Array) -> Card:
    return _card(x.device.id)


@cache
def _card(number: int) -> Card:
    device = cupy.cuda.Device(number)
    sizes = (device.attributes[name] for name in ("MultiProcessorCount", "MaxSharedMemoryPerMultiprocessor"))
    return Card(number, int(device.compute_capability), *sizes)


def packed(x: Array) -> Array:
    """The matrix `x` as kernels expect it: in C order, and aligned if its rows can be."""
    return x if x.flags.c_contiguous and x.data.ptr % _alignment(x) == 0 else x.copy("C")


def launch(
    kernel: Any,
    grid: tuple[int, ...],
    *arguments: Any,
    warps: int = 4,
    stages: int = 1,
    contract: bool = True,
    **constants: Any,
) -> None:
    """Queue `kernel` on the device of its first array. Nothing here waits for that device."""
    values: list[Any] = []
    types = tuple(_describe(argument, values) for argument in arguments)
    card = card_of(values[0])
    with values[0].device:
        variant = Variant(kernel, types, tuple(constants.items()), warps, stages, contract, card.architecture)
        function, shared_bytes = _load(variant, card.number)
        # Triton gives every kernel two more pointers, to scratch memory that these kernels do not use.
        function(grid, (32 * warps,), (*values, np.uint64(0), np.uint64(0)), shared_mem=shared_bytes)


def _describe(argument: Any, values: list[Any]) -> Any:
    """Triton's name for the type of `argument`, a colon, and a number that divides its value.

    The value is appended to `values`, at that exact width.
    """
    kind = type(argument)
    if isinstance(argument, cupy.ndarray):
        alignment = _alignment(argument)
        assert argument.flags.c_contiguous
        assert argument.data.ptr % alignment == 0
        values.append(argument)
        return _pointer(argument.dtype, alignment)
    if isinstance(argument, tuple):
        return kind._make([_describe(field, values) for field in argument])
    if isinstance(argument, float):
        values.append(np.float64(argument))
        return "fp64:1"
    values.append(np.int32(argument))
    return f"i32:{math.gcd(argument, _ALIGNMENT)}" if kind is Width and argument % 4 == 0 else "i32:1"


@cache
def _pointer(dtype: np.dtype, alignment: int) -> str:
    return f"*{_TYPE_PREFIX[dtype.kind]}{8 * dtype.itemsize}:{alignment}"


def _alignment(x: Array) -> int:
    """What the address of `x` is promised to be a multiple of. It holds for any range of a matrix's rows."""
    shape = x.shape
    return math.gcd(shape[-1] * x.itemsize, _ALIGNMENT) if len(shape) > 1 and shape[-1] % 2 == 0 else 1


@cache
def _load(variant: Variant, device_number: int) -> tuple[Any, int]:
    """The kernel in the context of the current device, and the shared memory that it needs."""
    binary = build(variant)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(binary.asm["cubin"])
        function = cupy.RawModule(path=str(path)).get_function(binary.metadata.name)
        if binary.metadata.shared > 48 * 1024:
            function.max_dynamic_shared_size_bytes = binary.metadata.shared
    return function, binary.metadata.shared


def build(variant: Variant) -> Any:
    """Compile, or read Triton's cache on disk. This needs no GPU."""
    kernel, constants = variant.kernel, dict(variant.constants)
    signature = dict(zip(kernel.arg_names, map(_without_hints, variant.types), strict=False))
    signature |= dict.fromkeys(kernel.arg_names[len(signature) :], "constexpr")
    leaves = list(_leaves(variant.types))
    hints = {path: [["tt.divisibility", int(name.partition(":")[2])]] for path, name in leaves}
    binary = triton.compile(
        ASTSource(kernel, signature, constants, hints),
        target=GPUTarget("cuda", variant.architecture, 32),
        options={
            "num_warps": variant.warps,
            "num_stages": variant.stages,
            "enable_fp_fusion": variant.contract,
            # Left to itself, the assembler spills a little to fit one more block on a processor.
            "maxnreg": 255 if variant.stages > 1 else None,
        },
    )
    # The calling convention is no public promise of Triton's, so it is read back from the code.
    entry = binary.asm["ptx"].partition(".entry")[2].partition(")")[0]
    found = [int(bits) for bits in re.findall(r"\.param \.[a-z](\d+)", entry)]
    expected = [32 if name.startswith("i32") else 64 for _, name in leaves] + [64, 64]
    meta = binary.metadata
    plain = not (meta.global_scratch_size or meta.profile_scratch_size) and meta.num_warps == variant.warps
    if found != expected or not plain:
        raise RuntimeError(f"Triton {triton.__version__} calls kernels in a way that is not supported")
    return binary


def _without_hints(name: Any) -> Any:
    return name.partition(":")[0] if isinstance(name, str) else type(name)(*map(_without_hints, name))


def _leaves(types: tuple[Any, ...], path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], str]]:
    for position, name in enumerate(types):
        if isinstance(name, str):
            yield (*path, position), name
        else:
            yield from _leaves(name, (*path, position))
