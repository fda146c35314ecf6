"""A hash of each row's values that is the same in any file, batch or process.

Bundles store these hashes, so their results must never change.
"""

from collections.abc import Iterable
from itertools import starmap
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.parsing.cells import TEXT, Cells, Floats, may_contain

Hashes = NDArray[np.uint64]

RUN = 64  # rows that, in the same order, are no coincidence; a power of two
_WORD = 8
_CACHED_HASHES = 8192  # so many stay in the processor's cache from one step to the next
_MOST_BYTES = 1024  # of a value. The rest counts only by its length


def mixed(hashes: Hashes) -> Hashes:
    """The finaliser of SplitMix64: each bit of the result depends on every bit given."""
    hashes = hashes ^ (hashes >> np.uint64(30))
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    hashes ^= hashes >> np.uint64(27)
    hashes *= np.uint64(0x94D049BB133111EB)
    hashes ^= hashes >> np.uint64(31)
    return hashes


def text_hashes(values: pa.Array) -> Hashes:
    """One for each value, from its bytes, taken eight at a time."""
    values = values.cast(TEXT)
    _, offsets, data = values.buffers()
    ends = np.frombuffer(offsets, np.int64, len(values) + 1, values.offset * _WORD)
    starts, lengths = ends[:-1] - ends[0], np.diff(ends)
    padded = (data[ends[0] : ends[-1]].to_pybytes() if data else b"") + bytes(_WORD)
    words: Hashes = np.ndarray(len(padded) - _WORD + 1, "<u8", padded, strides=(1,))  # one at each byte
    hashes, longer = mixed(lengths.astype(np.uint64)), np.arange(len(values))
    for done in range(0, min(lengths.max(initial=0), _MOST_BYTES), _WORD):
        longer = longer[lengths[longer] > done]
        foreign_bits = (8 * np.maximum(done + _WORD - lengths[longer], 0)).astype(np.uint64)
        hashes[longer] = mixed(hashes[longer] ^ (words[starts[longer] + done] << foreign_bits))
    return hashes


def _value_hashes(cells: Cells) -> Hashes:
    keys = cells.value_keys
    values = pc.ascii_ltrim(keys.values, "0")
    if may_contain(values, b"."):
        values = pc.replace_substring_regex(values, r"^(-?\d*\.\d*[1-9])0+$", r"\1")
    return text_hashes(values)[keys.codes]


def key_hashes(cells: Cells) -> Hashes:
    """One for each row. It survives a tool that rewrites the cells: 007, 7.0 and 7 are one value."""
    return _value_hashes(cells)[cells.codes]


def number_hashes(numbers: Floats) -> Hashes:
    """One for each number. All missing values are equal, and so are the two zeros."""
    return np.where(np.isnan(numbers), np.nan, numbers + 0.0).astype(np.float64).view(np.uint64)


def terms(name: str, hashes: Hashes) -> Hashes:
    """What cells with these hashes, in the column of this name, add to their rows' hashes."""
    return mixed(mixed(hashes) + np.uint64(crc32(name.encode())))


def _value_terms(cells: Cells, name: str) -> tuple[Hashes]:
    return (terms(name, _value_hashes(cells)),)


def key_terms(name: str, cells: Cells) -> Hashes:
    """The `terms` of the `key_hashes`."""
    return cells.mapped(_value_terms, name)[0].take(cells.codes)


def summed(columns: Iterable[Hashes], rows: int) -> Hashes:
    total = np.zeros(rows, np.uint64)
    for own in columns:
        total += own
    return total


def row_hashes(columns: Iterable[tuple[str, Hashes]], rows: int) -> Hashes:
    """From each column's name and its cells' hashes. The order of the columns does not matter."""
    return summed(starmap(terms, columns), rows)


def run_hashes(hashes: Hashes) -> Hashes:
    """[N - RUN + 1]: a hash of the RUN rows from each place on."""
    if len(hashes) >= _CACHED_HASHES + RUN:
        starts = range(0, len(hashes) - RUN + 1, _CACHED_HASHES)
        return np.concatenate([run_hashes(hashes[one : one + _CACHED_HASHES + RUN - 1]) for one in starts])
    for step in 2 ** np.arange(RUN.bit_length() - 1):
        hashes = mixed(hashes[:-step] + np.uint64(3) * hashes[step:])
    return hashes
