"""Eight float32 values as one value in a kernel, which LLVM maps to the processor's vector instructions.

A layer's rows are short, so loops that the compiler vectorises itself spend most of their time on checks and
on leftover columns. Here a row is read as

    for i in range(0, width, LANES):
        x = load(array, row, i, width - i)

Lanes take +, -, * and /, with each other and with numbers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from autoctr.kernels.common import Array
from autoctr.kernels.compiling import inner

_intrinsic: Callable[[Any], Any] = intrinsic  # its own type counts the first argument, which Numba supplies
LANES = 8
Lanes = Any
_FLOATS, _WORDS, _HALVES = (
    ir.VectorType(one, LANES) for one in (ir.FloatType(), ir.IntType(32), ir.IntType(16))
)
_PLACES = _WORDS(list(range(LANES)))


class LanesType(types.Type):
    pass


_LANES_TYPE = LanesType("Lanes")
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(empty, value, _WORDS.element(0)), empty, _WORDS(0))


def _as_lanes(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        value if kind == _LANES_TYPE else _repeat(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _define(instruction: str, *functions: Any) -> None:
    def typed(left: Any, right: Any) -> Any:
        return _LANES_TYPE if _LANES_TYPE in (left, right) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _as_lanes(context, builder, signature, values)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    for function in functions:
        type_callable(function)(lambda _: typed)
        for pair in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
            lower_builtin(function, *pair)(emit)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv, operator.itruediv)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def _word(builder: Any, value: Any) -> Any:
    return _repeat(builder, builder.trunc(value, _WORDS.element))


def _mask(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _PLACES, _word(builder, count))


def _place(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    """A pointer into a contiguous array, whose leading axes count as one."""
    array = context.make_array(kind)(context, builder, array)
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, kind.ndim - 1)), column)
    stored = _FLOATS if kind.dtype == types.float32 else _HALVES
    return builder.bitcast(builder.gep(array.data, [offset]), stored.as_pointer()), stored


def _is_readable(array: Any) -> bool:
    return array.is_c_contig and array.dtype in (types.float32, types.uint16)


@_intrinsic
def load(_: Any, array: Any, row: Any, column: Any, count: Any) -> Any:
    """From an `as_array` array. Lanes beyond the first `count` are not read, and are 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, stored = _place(context, builder, array, *values[:3])
        found, is_whole = cgutils.alloca_once(builder, stored), _is_whole(builder, values[3])
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(pointer, align=2), found)
            with part:
                operands = pointer, _WORDS.element(2), _mask(builder, values[3]), stored(None)
                builder.store(_call(builder, f"masked.load.{_name(stored)}", stored, *operands), found)
        if stored is _FLOATS:
            return builder.load(found)
        return builder.bitcast(builder.shl(builder.zext(builder.load(found), _WORDS), _WORDS(16)), _FLOATS)

    return (_LANES_TYPE(array, *[types.intp] * 3), emit) if _is_readable(array) else None


@_intrinsic
def store(_: Any, array: Any, row: Any, column: Any, count: Any, lanes: Any) -> Any:
    """The first `count` lanes, at most. bf16 is rounded to the nearest value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        (pointer, stored), value = _place(context, builder, array, *values[:3]), values[4]
        if stored is _HALVES:
            bits = builder.bitcast(value, _WORDS)
            half = builder.add(builder.and_(builder.lshr(bits, _WORDS(16)), _WORDS(1)), _WORDS(0x7FFF))
            value = builder.trunc(builder.lshr(builder.add(bits, half), _WORDS(16)), _HALVES)
        with builder.if_else(_is_whole(builder, values[3]), likely=True) as (whole, part):
            with whole:
                builder.store(value, pointer, align=2)
            with part:
                operands = value, pointer, _WORDS.element(2), _mask(builder, values[3])
                _call(builder, f"masked.store.{_name(stored)}", ir.VoidType(), *operands)

    return (types.void(array, *[types.intp] * 3, _LANES_TYPE), emit) if _is_readable(array) else None


def _is_whole(builder: Any, count: Any) -> Any:
    return builder.icmp_signed(">=", count, count.type(LANES))


def _name(stored: Any) -> str:
    return f"v{LANES}{'f32' if stored is _FLOATS else 'i16'}.p0"


@_intrinsic
def repeated(_: Any, number: Any) -> Any:
    return _LANES_TYPE(number), lambda *arguments: _as_lanes(*arguments)[0]


@_intrinsic
def only_first(_: Any, count: Any, lanes: Any) -> Any:
    """The other lanes become 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(_mask(builder, values[0]), values[1], _FLOATS(None))

    return _LANES_TYPE(types.intp, _LANES_TYPE), emit


@_intrinsic
def if_above(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left > right else otherwise`, in each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = _as_lanes(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return _LANES_TYPE(left, right, then, otherwise), emit


@_intrinsic
def total(_: Any, lanes: Any) -> Any:
    """Summed in one fixed order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        for step in (4, 2, 1):
            swapped = builder.shuffle_vector(sums, sums, _WORDS([place ^ step for place in range(LANES)]))
            sums = builder.fadd(sums, swapped)
        return builder.extract_element(sums, _WORDS.element(0))

    return types.float32(_LANES_TYPE), emit


@_intrinsic
def _drawn(_: Any, key: Any, column: Any, level: Any, value: Any) -> Any:
    """`value` with a chance of level / 256 and otherwise 0, for this column and each of the next.

    Keep this hash: with other masks, a stored config would no longer train to its trial's scores.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (key, column, level, value), number, spread = values, values[0].type, 0x9E3779B1
        first = _word(builder, builder.add(key, builder.mul(column, number(spread))))
        mixed = builder.add(first, builder.mul(_PLACES, _WORDS(spread)))
        for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
            mixed = builder.mul(builder.xor(mixed, builder.lshr(mixed, _WORDS(shift))), _WORDS(factor))
        is_kept = builder.icmp_signed("<", builder.lshr(mixed, _WORDS(24)), _word(builder, level))
        return builder.select(is_kept, _repeat(builder, value), _FLOATS(None))

    return _LANES_TYPE(types.uint64, types.int64, types.int64, types.float32), emit


@inner
def add_to(array: Array, row: int, column: int, count: int, lanes: Lanes) -> None:
    store(array, row, column, count, load(array, row, column, count) + lanes)


@inner
def kept(key: int, column: int, level: int) -> Lanes:
    """Dropout's factors for a row with this `row_key`: 256 / level, or 0."""
    return repeated(1) if level == 256 else _drawn(key, column, level, 256 / level)


@inner
def at_least(floor: float, x: Lanes) -> Lanes:
    """A NaN stays one, so that it reaches the check for divergence."""
    return if_above(floor, x, floor, x)


@inner
def tanh(x: Lanes) -> Lanes:
    """The minimax rational function on [-9, 9], beyond which tanh rounds to ±1. It errs by 2e-8."""
    x = at_least(-9, if_above(x, 9, 9, x))
    s = x * x
    above = 1 + s * (0.133839801 + s * (3.49899593e-3 + s * (2.06612605e-5 + s * 1.34198195e-8)))
    below = 1 + s * (0.467173016 + s * (2.58902058e-2 + s * (3.29103815e-4 + s * 7.80472829e-7)))
    return x * above / below
