"""Faster ways to cells, for logs that are large enough to repay the loading of Numba."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.data.parsing.cells import TEXT, Cells, Integers, Mask

FEWEST_BYTES = 64 << 20
_COLUMNS_AT_ONCE = 8


@cache
def _kernels() -> Any:
    try:
        from autoctr.kernels import text
    except ImportError:  # an export is scored without Numba
        return None
    return text


def _empty(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """From Arrow's pool, which keeps freed memory. NumPy would have the system clear new pages each time."""
    size = int(np.prod(shape))
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype, size).reshape(shape)


def _padded(pieces: Sequence[Any]) -> NDArray[np.uint8]:
    parts = [np.frombuffer(piece, np.uint8) for piece in (*pieces, bytes(_kernels().PADDING))]
    return np.concatenate(parts, out=_empty((sum(map(len, parts)),), np.uint8))


def _cells(data: NDArray[np.uint8], located: NDArray[np.int64]) -> Cells:
    bits, codes = (3 * len(located) // 2).bit_length() or 1, _empty((len(located),), np.int32)
    (slots := _empty((1 << bits,), np.uint32)).fill(0)
    distinct, size = _kernels().number_cells(data, located, slots, bits, codes)
    offsets, text = _empty((distinct + 1,), np.int64), _empty((size + 8,), np.uint8)
    _kernels().copy_cells(data, located[:distinct], offsets, text)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text[:size])]
    return Cells(pa.Array.from_buffers(TEXT, distinct, buffers), codes)


def plain_cells(
    pieces: Sequence[pa.Buffer],
    delimiter: str,
    has_quotes: bool,
    shape: tuple[int, int],
    columns: Sequence[int],
) -> list[Cells] | None:
    """These columns of UTF-8 text with so many lines and columns. None if any line needs more care."""
    rows, width = shape
    if not (kernels := _kernels()) or rows * width > sum(map(len, pieces)):
        return None
    data, ends = _padded(pieces), _empty((rows * width + 1 + kernels.PADDING,), np.int32)
    if not kernels.find_cell_ends(data, ord(delimiter), has_quotes, width, ends):
        return None
    cells, located = [], _empty((min(len(columns), _COLUMNS_AT_ONCE), rows, 3), np.int64)
    for first in range(0, len(columns), _COLUMNS_AT_ONCE):
        own = np.array(columns[first : first + _COLUMNS_AT_ONCE])
        kernels.locate_cells(data, ends, has_quotes, width, own, located)
        cells += [_cells(data, one) for one in located[: len(own)]]
    return cells


def load() -> None:
    """Do now what the first batch of a large log would wait for."""
    if cells := plain_cells([pa.py_buffer(b"a\n")], ",", False, (1, 1), [0]):
        merged([cells[0].values], is_large=True)


def merged(pieces: Sequence[pa.Array], *, is_large: bool) -> Cells:
    """The values of all the pieces, one after the other, as cells."""
    if not (is_large and (kernels := _kernels())):
        return Cells.of(pa.chunked_array(pieces).dictionary_encode().combine_chunks())
    _, offsets, text = pa.concat_arrays([*pieces, pa.array(["\0" * kernels.PADDING], TEXT)]).buffers()
    data, located = np.frombuffer(text, np.uint8), _empty((sum(map(len, pieces)), 3), np.int64)
    kernels.locate_values(data, np.frombuffer(offsets, np.int64), located)
    return _cells(data, located)


def add_counts(cells: Cells, chosen: Mask, places: Integers, counts: Integers, *, is_large: bool) -> None:
    """Count the `chosen` rows of each value, at its place in `counts`."""
    if is_large and (kernels := _kernels()):
        kernels.add_counts(cells.codes, chosen, np.zeros(len(places), np.int32), places, counts)
    else:
        np.add.at(counts, places, cells[chosen].counts)
