"""An explicit SIMD value type for Numba.

A `Lanes` value holds `BYTES` bytes of one dtype, which LLVM spreads over the registers the CPU has.
Floats support ``+ - * / < <=`` and integers ``+ - * < != & |``, with a scalar on either side; the rest are
the functions below. Arrays must be C-contiguous and are addressed by flat index, unchecked. No operation is
ever reordered, so a lane's result does not depend on its neighbours.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

type Vector = Any  # a Lanes value, in compiled code

FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Two registers on x86 and four on Arm: six accumulators and their operands fit without spilling.
BYTES = 128 if "+avx512bw" in FEATURES else 64
DOUBLES = BYTES // 8  # the lanes of float64

_I32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or BYTES * 8 // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(
            manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count)
        )


def _is_integer(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.IntType)


class Emitter:
    """Writes the LLVM instructions of one operation."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def address(self, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
        data = self.context.make_array(array_type)(self.context, self.builder, array).data
        return self.builder.bitcast(self.builder.gep(data, [index]), pointee.as_pointer())

    def load(self, array_type: Any, array: Any, index: Any, count: int) -> Any:
        vector = ir.VectorType(self.context.get_value_type(array_type.dtype), count)
        return self.builder.load(self.address(array_type, array, index, vector), align=1, typ=vector)

    def load_first(self, array_type: Any, array: Any, index: Any, count: int, wanted: Any) -> Any:
        vector = ir.VectorType(self.context.get_value_type(array_type.dtype), count)
        counters = Lanes(types.int32, count)
        positions = ir.Constant(self.context.get_value_type(counters), list(range(count)))
        mask = self.less(positions, self.spread(wanted, types.intp, counters))
        arguments = [self.address(array_type, array, index, vector), _I32(1), mask, ir.Constant(vector, None)]
        signature = ir.FunctionType(vector, [argument.type for argument in arguments])
        name = f"llvm.masked.load.v{count}{vector.element.intrinsic_name}.p0"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments
        )

    def scalar(self, array_type: Any, array: Any, index: Any) -> Any:
        return self.builder.extract_element(self.load(array_type, array, index, 1), _I32(0))

    def less(self, a: Any, b: Any) -> Any:
        compare = self.builder.icmp_signed if _is_integer(a) else self.builder.fcmp_ordered
        return compare("<", a, b)

    def shuffle(self, first: Any, second: Any, picks: Any) -> Any:
        picks = list(picks)
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(picks)), picks))

    def spread(self, value: Any, value_type: Any, lanes: Lanes) -> Any:
        """`value` as `lanes`: unchanged if it is a vector already, else cast and broadcast."""
        if isinstance(value_type, Lanes):
            return value
        scalar = self.context.cast(self.builder, value, value_type, lanes.dtype)
        empty = ir.Constant(self.context.get_value_type(lanes), None)
        single = self.builder.insert_element(empty, scalar, _I32(0))
        return self.shuffle(single, single, [0] * lanes.count)

    def call(self, name: str, *arguments: Any) -> Any:
        """Call the LLVM intrinsic `name` for the vector type of the first argument."""
        vector = arguments[0].type
        signature = ir.FunctionType(vector, [argument.type for argument in arguments])
        name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments
        )


def operation(signature: Any, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    """What Numba wants from an intrinsic, given ``emit(emitter, *values)``."""
    return signature, lambda context, builder, _, values: emit(Emitter(context, builder), *values)


def _lanewise(result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """An operation whose scalar operands are first broadcast to match its vector ones."""
    lanes = next(each for each in operands if isinstance(each, Lanes) and each.dtype != types.boolean)

    def broadcast(e: Emitter, *values: Any) -> Any:
        return emit(e, *(e.spread(value, kind, lanes) for value, kind in zip(values, operands, strict=True)))

    return operation((result or lanes)(*operands), broadcast)


def _define_operator(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            lanes = left if isinstance(left, Lanes) else right
            if isinstance(lanes, Lanes):
                return Lanes(types.boolean, lanes.count) if compares else lanes
            return None

        return typer

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(None, signature.args, emit)[1](context, builder, signature, values)

    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *operands)(lower)


def _strict(instruction: str) -> Callable[..., Any]:
    # Numba adds a kernel's fastmath flags only to instructions that have none, so set a harmless one.
    def emit(e: Emitter, a: Any, b: Any) -> Any:
        if _is_integer(a):
            return getattr(e.builder, instruction.removeprefix("f"))(a, b)
        return getattr(e.builder, instruction)(a, b, flags=("nsz",))

    return emit


for _function, _name in [("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")]:
    _define_operator(getattr(operator, _function), _strict(_name))
_define_operator(operator.and_, lambda e, a, b: e.builder.and_(a, b))
_define_operator(operator.or_, lambda e, a, b: e.builder.or_(a, b))
_define_operator(operator.lt, Emitter.less, compares=True)
_define_operator(operator.le, lambda e, a, b: e.builder.fcmp_ordered("<=", a, b), compares=True)
_define_operator(operator.ne, lambda e, a, b: e.builder.icmp_signed("!=", a, b), compares=True)


@intrinsic
def width(_: Any, holder: Any) -> Any:
    """The number of lanes for the dtype of an array or a vector: a compile-time constant."""
    return operation(types.intp(holder), lambda e, _: cgutils.intp_t(Lanes(holder.dtype).count))


@intrinsic
def fill(_: Any, holder: Any, value: Any) -> Any:
    """`value` in every lane, in the dtype of the array or vector `holder`."""
    lanes = Lanes(holder.dtype)
    return operation(lanes(holder, value), lambda e, _, scalar: e.spread(scalar, value, lanes))


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """One element by flat index, without the test for a negative index."""
    return operation(array.dtype(array, types.intp), lambda e, values, at: e.scalar(array, values, at))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    lanes = Lanes(array.dtype)
    return operation(lanes(array, types.intp), lambda e, values, at: e.load(array, values, at, lanes.count))


@intrinsic
def lookup(_: Any, table: Any, indices: Any, at: Any) -> Any:
    """``table[indices[at + lane]]`` in each lane."""
    lanes = Lanes(table.dtype)

    def emit(e: Emitter, values: Any, positions: Any, start: Any) -> Any:
        b, result = e.builder, ir.Constant(e.context.get_value_type(lanes), None)
        for lane in range(lanes.count):
            index = b.zext(e.scalar(indices, positions, b.add(start, start.type(lane))), start.type)
            result = b.insert_element(result, e.scalar(table, values, index), _I32(lane))
        return result

    return operation(lanes(table, indices, types.intp), emit)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring the cache line of an element into the second-level cache."""

    def emit(e: Emitter, values: Any, at: Any) -> None:
        arguments = [e.address(array, values, at, ir.IntType(8)), _I32(0), _I32(2), _I32(1)]
        signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        e.builder.call(
            cgutils.get_or_insert_function(e.builder.module, signature, "llvm.prefetch.p0"), arguments
        )

    return operation(types.void(array, types.intp), emit)


@intrinsic
def reinterpret(_: Any, values: Any) -> Any:
    """The bits of float lanes as integers, or the reverse."""
    kind = "int" if isinstance(values.dtype, types.Float) else "float"
    result = Lanes(getattr(types, f"{kind}{values.dtype.bitwidth}"))
    return operation(result(values), lambda e, v: e.builder.bitcast(v, e.context.get_value_type(result)))


@intrinsic
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Up to `count` elements, with zeros in the other lanes. Nothing past them is read."""
    lanes = Lanes(array.dtype)

    def emit(e: Emitter, values: Any, at: Any, wanted: Any) -> Any:
        return e.load_first(array, values, at, lanes.count, wanted)

    return operation(lanes(array, types.intp, types.intp), emit)


@intrinsic
def load_doubles(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`load_first`, from either float into float64 lanes. With a `count` of None, every lane is read."""
    lanes, whole = Lanes(types.float64), count == types.none

    def emit(e: Emitter, values: Any, at: Any, wanted: Any) -> Any:
        place = array, values, at, lanes.count
        loaded = e.load(*place) if whole else e.load_first(*place, wanted)
        return e.builder.fpext(loaded, e.context.get_value_type(lanes))

    return operation(lanes(array, types.intp, count if whole else types.intp), emit)


@intrinsic
def store_doubles(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write float64 lanes, rounded to the array's float."""

    def emit(e: Emitter, values: Any, at: Any, vector: Any) -> None:
        vector = e.builder.fptrunc(vector, e.context.get_value_type(Lanes(array.dtype, value.count)))
        e.builder.store(vector, e.address(array, values, at, vector.type), align=1)

    return operation(types.void(array, types.intp, value), emit)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write every lane. The array's dtype must be the vector's."""

    def emit(e: Emitter, values: Any, at: Any, vector: Any) -> None:
        e.builder.store(vector, e.address(array, values, at, vector.type), align=1)

    return operation(types.void(array, types.intp, value), emit) if array.dtype == value.dtype else None


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return _lanewise(None, (mask, if_true, if_false), lambda e, *values: e.builder.select(*values))


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The lesser in each lane; `b` where either is NaN."""
    return _lanewise(None, (a, b), lambda e, x, y: e.builder.select(e.less(x, y), x, y))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The greater in each lane; `b` where either is NaN."""
    return _lanewise(None, (a, b), lambda e, x, y: e.builder.select(e.less(y, x), x, y))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanewise(None, (a, b, c), lambda e, *values: e.call("fmuladd", *values))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return operation(a(a), lambda e, value: e.call("sqrt", value))


def _fold(e: Emitter, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := vector.type.count // 2) >= 1:
        vector = combine(
            e.shuffle(vector, vector, range(half)), e.shuffle(vector, vector, range(half, 2 * half))
        )
    return e.builder.extract_element(vector, _I32(0))


@intrinsic
def total(_: Any, a: Any) -> Any:
    """The sum of the lanes, in a fixed order."""
    return operation(a.dtype(a), lambda e, value: _fold(e, value, lambda x, y: _strict("fadd")(e, x, y)))


@intrinsic
def least(_: Any, a: Any) -> Any:
    """The least of the lanes."""

    def emit(e: Emitter, value: Any) -> Any:
        return _fold(e, value, lambda x, y: e.builder.select(e.less(x, y), x, y))

    return operation(a.dtype(a), emit)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def emit(e: Emitter, value: Any) -> Any:
        return e.builder.zext(e.builder.bitcast(value, ir.IntType(mask.count)), ir.IntType(64))

    return operation(types.int64(mask), emit)


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """The position of the lowest set bit of a nonzero integer."""
    return operation(number(number), lambda e, value: e.builder.cttz(value, cgutils.true_bit))


@intrinsic
def count_bits(_: Any, number: Any) -> Any:
    """How many bits of an integer are set."""
    return operation(number(number), lambda e, value: e.builder.ctpop(value))


@intrinsic
def low_bits(_: Any, number: Any) -> Any:
    """The lowest 32 bits of a float."""

    def emit(e: Emitter, value: Any) -> Any:
        return e.builder.trunc(e.builder.bitcast(value, ir.IntType(number.bitwidth)), _I32)

    return operation(types.int32(number), emit)
