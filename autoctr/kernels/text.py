"""Splitting delimited text into cells, and numbering the distinct ones.

`data` is UTF-8 with PADDING zeros at its end, so that many bytes can be read at once from any place.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from autoctr.kernels.compiling import serial_kernel
from autoctr.kernels.lanes import prefetch

Array = NDArray[Any]

PADDING = 64
_TILE_ROWS = 128
_CACHED_BITS, _AHEAD = 18, np.uint64(16)  # in a larger table, slots are fetched so many cells ahead
_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
_ODD = np.uint64(0x9E3779B97F4A7C15)
_ONES, _ONE = np.uint64(2**64 - 1), np.uint64(1)
_WORD, _BLOCK = ir.IntType(64), ir.VectorType(ir.IntType(8), PADDING)
_intrinsic: Any = intrinsic
_trailing_zeros: Any = trailing_zeros
_inlined: Any = njit(inline="always")  # a call for each cell would cost more than its work


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())


@_intrinsic
def _word_at(typing: Any, data: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, _WORD), align=1)

    return types.uint64(data, types.int64), generate


@_intrinsic
def _put_word(typing: Any, data: Any, place: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments, _WORD), align=1)

    return types.void(data, types.int64, types.uint64), generate


@_intrinsic
def _places_of(typing: Any, data: Any, place: Any, byte: Any) -> Any:
    """Bit n tells whether `data[place + n]` is the `byte`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = builder.load(_pointer(context, builder, signature, arguments, _BLOCK), align=1)
        first = builder.insert_element(_BLOCK(None), arguments[2], _WORD(0))
        repeated = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), PADDING)(None))
        return builder.bitcast(builder.icmp_unsigned("==", block, repeated), _WORD)

    return types.uint64(data, types.int64, types.uint8), generate


@_inlined
def _span(data: Array, ends: Array, cell: int, has_quotes: bool) -> tuple[Any, Any]:
    start, end = ends[np.uint64(cell)] + 1, np.int64(ends[np.uint64(cell + 1)])
    end -= data[end - 1] == _RETURN
    is_quoted = has_quotes & (end - start > 1) & (data[start] == _QUOTE) & (data[end - 1] == _QUOTE)
    return start + is_quoted, end - is_quoted


@serial_kernel
def find_cell_ends(data: Array, delimiter: int, has_quotes: bool, width: int, ends: Array) -> bool:
    """Cell n lies between `ends[n]` and `ends[n + 1]`. `ends` has room for rows × width + 1, and PADDING.

    False unless each line is one row that is plainly not blank, and quotes only enclose whole cells.
    """
    cells, found, quotes, quoted = len(ends) - PADDING - 1, 0, 0, np.uint64(0)
    ends[0] = -1
    for block in range(0, len(data) - PADDING, PADDING):
        marks = _places_of(data, block, delimiter)
        if has_quotes:
            own, quoted = _places_of(data, block, _QUOTE), _ONES * (quoted >> np.uint64(63))
            while own:  # each quote turns over all the bits from its own on
                quoted ^= _ONES << _trailing_zeros(own)
                own, quotes = own & (own - _ONE), quotes + 1
            marks &= ~quoted
        marks |= _places_of(data, block, _NEWLINE)
        while marks:
            found += 1
            ends[np.uint64(found)] = block + np.int64(_trailing_zeros(marks))
            marks &= marks - _ONE
        if found > cells:
            return False
    if found < cells:
        return False
    for first in range(0, cells, width):
        is_filled = False
        for cell in range(first, first + width):
            start, end = _span(data, ends, cell, has_quotes)
            quotes -= 2 * (start > ends[cell] + 1)
            is_filled |= start < end and 32 < data[start] < 127
            if is_filled and not has_quotes:
                break
        if not is_filled or data[ends[first + width]] != _NEWLINE:
            return False
    return quotes == 0


@_inlined
def _key(data: Array, start: int, length: int) -> Any:
    """Together with its length, this identifies a value of up to eight bytes. For others it is a hash."""
    key = np.uint64(0)
    while length > 8:
        key = (key ^ _word_at(data, start)) * _ODD
        key ^= key >> np.uint64(29)
        start, length = start + 8, length - 8
    half = np.uint64(4 * length)  # a shift by all 64 bits is undefined
    return key ^ (_word_at(data, start) & ~(_ONES << half << half))


@serial_kernel
def locate_cells(data: Array, ends: Array, has_quotes: bool, width: int, columns: Array, out: Array) -> None:
    """`out` is [columns, rows, 3]: each cell's key, start and length. Neighbours share their reads."""
    for first in range(0, out.shape[1], _TILE_ROWS):
        for place in range(len(columns)):
            own, cell = out[place, first : first + _TILE_ROWS].ravel(), first * width + columns[place]
            is_bare = not has_quotes and columns[place] < width - 1
            for entry in range(np.uint64(0), np.uint64(len(own)), np.uint64(3)):
                start, end = ends[np.uint64(cell)] + 1, np.int64(ends[np.uint64(cell + 1)])
                if not is_bare:
                    start, end = _span(data, ends, cell, has_quotes)
                own[entry], own[entry + _ONE] = _key(data, start, end - start), start
                own[entry + _ONE + _ONE] = end - start
                cell += width


@serial_kernel
def locate_values(data: Array, offsets: Array, out: Array) -> None:
    """The same for an Arrow array, as [values, 3]."""
    for value in range(len(out)):
        start, length = offsets[value], offsets[value + 1] - offsets[value]
        out[value, 0], out[value, 1], out[value, 2] = _key(data, start, length), start, length


@_inlined
def _slot(key: Any, shift: Any) -> Any:
    return (np.uint64(key ^ (key >> 29)) * _ODD) >> shift


@serial_kernel
def number_cells(data: Array, cells: Array, slots: Array, bits: int, codes: Array) -> tuple[int, int]:
    """Give codes in order of first appearance, and move the distinct `cells` to the front in that order.

    `slots` is a hash table of 2^bits zeros. Returns the number of distinct values, and their bytes.
    """
    distinct, size, shift, mask = 0, 0, np.uint64(64 - bits), np.uint64(len(slots) - 1)
    fetched = slots.view(np.float32)
    for cell in range(np.uint64(len(codes))):
        if bits > _CACHED_BITS and cell + _AHEAD < len(codes):
            prefetch(fetched, np.int64(_slot(cells[cell + _AHEAD, 0], shift)))
        key, start, length = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        slot = _slot(key, shift)
        while slots[slot]:  # a code plus one
            code = slots[slot] - _ONE
            is_same = (cells[code, 0] == key) & (cells[code, 2] == length)
            if length > 8:  # with equal keys, the last words are equal if the others are
                for done in range(0, is_same * (length - 8), 8):
                    is_same &= _word_at(data, start + done) == _word_at(data, cells[code, 1] + done)
            if is_same:
                break
            slot = (slot + _ONE) & mask
        else:
            cells[distinct, 0], cells[distinct, 1], cells[distinct, 2] = key, start, length
            distinct, size = distinct + 1, size + length
            slots[slot] = distinct
        codes[cell] = slots[slot] - _ONE
    return distinct, size


@serial_kernel
def copy_cells(data: Array, cells: Array, offsets: Array, text: Array) -> None:
    """Into an Arrow array's buffers. `text` has eight bytes to spare."""
    offsets[0] = end = 0
    for cell in range(len(cells)):
        length = cells[cell, 2]
        if length <= 8:
            _put_word(text, end, cells[cell, 0])
        else:
            for done in range(0, length, 8):
                _put_word(text, end + done, _word_at(data, cells[cell, 1] + done))
        offsets[cell + 1] = end = end + length


@serial_kernel
def add_counts(codes: Array, chosen: Array, own: Array, places: Array, counts: Array) -> None:
    """Add each `chosen` row to `counts`, at the place of its code. `own` has a zero for each code."""
    for row in range(len(codes)):
        own[codes[row]] += chosen[row]
    for code in range(len(places)):
        counts[places[code]] += own[code]
