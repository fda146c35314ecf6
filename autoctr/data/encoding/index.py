"""Finding keys in a long array, by a scan or by a hash index."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.parsing.cells import Cells, texts, to_numpy

_FEW_KEYS = 4096  # more than this are no request, and a scan serves them well
_SCANS_BEFORE_INDEX = 8  # together they take about as long as building it
_LARGEST_DICT = 100_000
_HASHED_AT_ONCE = 1 << 18
_LOW_BITS = (1 << 32) - 1


def positions_in(table: pa.Array, values: pa.Array) -> NDArray[np.int32]:
    """Where each of the distinct `values` is in `table`, or -1."""
    # Arrow hashes its second argument on every call, so that must be the shorter one.
    if len(table) < len(values):  # reversed, since of equal values in the table the last one counts
        from_end = pc.index_in(values, table[::-1]).fill_null(len(table))
        return np.int32(len(table) - 1) - from_end.to_numpy()
    found = pc.index_in(table, values)
    positions = np.full(len(values), -1, np.int32)
    if found.null_count < len(found):
        places = pc.indices_nonzero(found.is_valid())
        positions[found.take(places).to_numpy()] = places.to_numpy()
    return positions


def _hashes(keys: Iterable[bytes]) -> NDArray[np.uint64]:
    """32 bits each. Python's own hash would differ in a process that receives a copy of the index."""
    return np.fromiter(map(crc32, keys), np.uint64)


class _Buckets:
    """A hash table in arrays: at most 16 bytes for each value, where a dict would take over a hundred."""

    def __init__(self, values: pa.Array) -> None:
        raw, bits = values.cast(pa.large_binary()), len(values).bit_length()
        pieces = (raw.slice(start, _HASHED_AT_ONCE) for start in range(0, len(raw), _HASHED_AT_ONCE))
        hashes = np.concatenate([_hashes(to_numpy(piece)) for piece in pieces])
        self._values, self._shift = values, 32 - bits  # a bucket is a hash without its low bits
        sizes = np.bincount((hashes >> self._shift).astype(np.intp), minlength=1 << bits)
        self._starts, self._window = (np.cumsum(sizes) - sizes).astype(np.int32), np.arange(sizes.max())
        self._entries = np.sort(hashes << 32 | np.arange(len(values), dtype=np.uint64))

    def find(self, words: Sequence[str]) -> NDArray[np.int32]:
        hashes = _hashes(map(str.encode, words))
        slots = self._starts[hashes >> self._shift][:, None] + self._window
        near = self._entries.take(slots, mode="clip")  # [words, size of the fullest bucket]
        has_hash = near >> 32 == hashes[:, None]
        numbers, places = has_hash.nonzero()[0], (near[has_hash] & _LOW_BITS).astype(np.int32)
        positions = np.full(len(words), -1, np.int32)
        if len(places):
            is_same = to_numpy(self._values.take(places)) == np.array(words, object)[numbers]
            positions[numbers[is_same]] = places[is_same]
        return positions


class KeyIndex:
    """Scans `values` at first. Once small batches keep coming, or after `build`, it looks keys up by hash."""

    def __init__(self, values: pa.Array) -> None:
        self.values = values
        self._table: dict[str, int] | _Buckets | None = None
        self._scans = 0

    def build(self) -> None:
        if self._table is None and len(self.values) > _LARGEST_DICT:
            self._table = _Buckets(self.values)
        elif self._table is None:
            self._table = dict(zip(to_numpy(self.values), range(len(self.values)), strict=True))

    def positions(self, keys: pa.Array) -> NDArray[np.int32]:
        """Where each of the distinct `keys` is, or -1."""
        if len(keys) > _FEW_KEYS:
            return positions_in(self.values, keys)
        return np.array(self.find(to_numpy(keys).tolist()), np.int32)

    def find(self, words: Sequence[str]) -> list[int]:
        """As `positions`, for words that may repeat."""
        if self._table is None:
            self._scans += 1
            if self._scans <= _SCANS_BEFORE_INDEX and len(self.values) > _FEW_KEYS:
                distinct = Cells.of(texts(words))
                return positions_in(self.values, distinct.values)[distinct.codes].tolist()
            self.build()
        if isinstance(self._table, _Buckets):
            return self._table.find(words).tolist()
        assert self._table is not None
        return list(map(self._table.get, words, repeat(-1)))
