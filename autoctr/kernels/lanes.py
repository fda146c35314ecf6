"""Arithmetic on short runs of float32 inside a kernel, several numbers at a time.

A loop whose length is known only when it runs is vectorised for long runs alone, so a vector of 8 numbers
would take them one by one. These are emitted in line, since with the parts of `simd` a run of open length
took up to three times as long.

A place is an index into a C-ordered array's flat memory. Nothing checks bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Callable[[Any], Any] = extending.intrinsic  # a call leaves out the first parameter
_LANES = (8, 4, 1)
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLAGS = ("contract",)


def _start(context: Any, builder: Any, array_type: Any, array: Any, place: Any) -> Any:
    assert array_type.dtype == types.float32 and array_type.layout == "C"
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [place])


def _in_blocks(builder: Any, count: Any, body: Callable[[int, Callable[[Any], Any]], None]) -> None:
    """Calls `body` with a block's lanes, and a function from a run's start to the block's address."""
    done = count.type(0)
    for lanes in _LANES:
        end = builder.and_(count, count.type(-lanes))
        with cgutils.for_range_slice(builder, done, end, count.type(lanes)) as (offset, _):
            kind = ir.VectorType(_FLOAT, lanes).as_pointer()
            body(lanes, lambda start: builder.bitcast(builder.gep(start, [offset]), kind))  # noqa: B023
        done = end


def _repeated(builder: Any, number: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(_FLOAT, lanes)(None), number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes)(None))


@intrinsic
def mix(typing, out, place, a, x, x_place, b, y, y_place, count):  # type: ignore[no-untyped-def]
    """out ← a·x + b·y, over `count` numbers from each one's place."""

    def generate(context, builder, signature, values):  # type: ignore[no-untyped-def]
        target, left, right = (
            _start(context, builder, signature.args[n], values[n], values[n + 1]) for n in (0, 3, 6)
        )

        def body(lanes: int, block: Callable[[Any], Any]) -> None:
            terms = (
                builder.fmul(
                    _repeated(builder, factor, lanes), builder.load(block(run), align=4), flags=_FLAGS
                )
                for factor, run in ((values[2], left), (values[5], right))
            )
            builder.store(builder.fadd(*terms, flags=_FLAGS), block(target), align=4)

        _in_blocks(builder, values[8], body)

    number, index = types.float32, types.intp
    return types.void(out, index, number, x, index, number, y, index, index), generate


@intrinsic
def combine(typing, out, place, factors, factor_place, terms, x, count):  # type: ignore[no-untyped-def]
    """out ← Σ_t factors[t]·x[t], over so many `terms`, of which each is a run of `count` numbers."""

    def generate(context, builder, signature, values):  # type: ignore[no-untyped-def]
        target, weights = (_start(context, builder, signature.args[n], *values[n : n + 2]) for n in (0, 2))
        first = _start(context, builder, signature.args[5], values[5], values[6].type(0))

        def body(lanes: int, block: Callable[[Any], Any]) -> None:
            total = cgutils.alloca_once_value(builder, ir.VectorType(_FLOAT, lanes)(None))
            with cgutils.for_range(builder, values[4]) as term:
                factor = _repeated(builder, builder.load(builder.gep(weights, [term.index])), lanes)
                run = builder.load(block(builder.gep(first, [builder.mul(term.index, values[6])])), align=4)
                product = builder.fmul(factor, run, flags=_FLAGS)
                builder.store(builder.fadd(builder.load(total), product, flags=_FLAGS), total)
            builder.store(builder.load(total), block(target), align=4)

        _in_blocks(builder, values[6], body)

    index = types.intp
    return types.void(out, index, factors, index, index, x, index), generate


@intrinsic
def dot(typing, x, x_place, y, y_place, count):  # type: ignore[no-untyped-def]
    def generate(context, builder, signature, values):  # type: ignore[no-untyped-def]
        runs = [_start(context, builder, signature.args[n], values[n], values[n + 1]) for n in (0, 2)]
        total = cgutils.alloca_once_value(builder, _FLOAT(0))

        def body(lanes: int, block: Callable[[Any], Any]) -> None:
            sums = builder.fmul(*(builder.load(block(run), align=4) for run in runs))
            while lanes := lanes // 2:
                halves = (ir.VectorType(_INT, lanes)(list(range(n, n + lanes))) for n in (0, lanes))
                sums = builder.fadd(*[builder.shuffle_vector(sums, sums, half) for half in halves])
            builder.store(builder.fadd(builder.load(total), builder.extract_element(sums, _INT(0))), total)

        _in_blocks(builder, values[4], body)
        return builder.load(total)

    return types.float32(x, types.intp, y, types.intp, types.intp), generate


@intrinsic
def prefetch(typing, array, place):  # type: ignore[no-untyped-def]
    """Start to bring this place into the processor's cache."""

    def generate(context, builder, signature, values):  # type: ignore[no-untyped-def]
        address = builder.bitcast(_start(context, builder, signature.args[0], *values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])  # to read, into every level, as data

    return types.void(array, types.intp), generate
