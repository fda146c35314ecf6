"""Turning values into ids: by a table of the training values, or by a hash."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.encoding.index import KeyIndex
from autoctr.data.parsing.cells import JOINER, Cells, Integers, may_contain, stable_hash, texts
from autoctr.data.schema import UNKNOWN, Vocabulary

_RARE_IN_NAMES = ("|", "^", ";")
_MOST_CASE_VARIANTS = 0.01  # with a larger share of such pairs, letter case is taken to be meaningful
_MANY_IDS, _ENOUGH_ROWS, _MOST_ROWS_LOST = 100_000, 10, 0.15


@dataclass(frozen=True)
class TableLookup:
    values: pa.Array  # id 1 first

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.values)

    def ids(self, keys: pa.Array) -> NDArray[np.int32]:
        return self.index.positions(keys) + (UNKNOWN + 1)

    @cached_property
    def free_separators(self) -> tuple[str, ...]:
        """The separators that no value contains. They split text cells if training had typed lists."""
        return tuple(mark for mark in _RARE_IN_NAMES if not may_contain(self.values, mark.encode()))

    @cached_property
    def holds_lists(self) -> bool:
        """Whether training took whole typed lists as categories."""
        return may_contain(self.values, JOINER.encode())

    def other_spelling(self, unseen: Sequence[str]) -> tuple[str, str] | None:
        """One of the `unseen` keys that differs from a known one only in letter case, and that one."""
        joined = "".join(unseen)
        if joined.lower() == joined.upper() or (joined.islower() and self._in_lower_case is self.index):
            return None
        lower = (
            [key.lower() for key in unseen] if joined.isascii() else pc.utf8_lower(texts(unseen)).to_pylist()
        )
        places = self._in_lower_case.find(lower)
        if max(places) < 0 or self._case_is_meaningful:
            return None
        commonest = min(place for place in places if place >= 0)
        return unseen[places.index(commonest)], self.values[commonest].as_py()

    @cached_property
    def _in_lower_case(self) -> KeyIndex:
        lower = pc.utf8_lower(self.values)
        return self.index if lower.equals(self.values) else KeyIndex(lower)

    @cached_property
    def _case_is_meaningful(self) -> bool:
        lower = self._in_lower_case
        return lower is not self.index and len(lower.values.unique()) < (1 - _MOST_CASE_VARIANTS) * len(
            self.values
        )

    def build_indexes(self) -> None:
        self.index.build()
        self._in_lower_case.build()


@dataclass(frozen=True)
class HashLookup:
    buckets: int
    free_separators = _RARE_IN_NAMES
    holds_lists = False

    def ids(self, keys: pa.Array) -> NDArray[np.int32]:
        return (stable_hash(keys) % np.uint64(self.buckets)).astype(np.int32) + 1


IdLookup = TableLookup | HashLookup


def merged_counts(counted: Sequence[tuple[pa.Array, Integers]]) -> tuple[pa.Array, Integers]:
    """Merge several lists of keys, adding up the counts of equal keys."""
    merged = Cells.of(pa.concat_arrays([keys for keys, _ in counted]))
    weights = np.concatenate([counts for _, counts in counted])
    return merged.values, np.bincount(merged.codes, weights).astype(np.int64)


def affordable_min_count(counts: Integers, min_count: int) -> int:
    """Raises `min_count` for a very large vocabulary, while the values that lose their ids have few rows.

    Most ids of a large log are so rare that they add size and noise. Where most rows have such ids, as in a
    log of a few rows for each user, they are all that there is to learn from.
    """
    if len(counts) <= _MANY_IDS:
        return min_count
    ids = np.bincount(np.minimum(counts, _ENOUGH_ROWS), minlength=_ENOUGH_ROWS + 1)  # by their count
    spare_rows = _MOST_ROWS_LOST * counts.sum()
    while min_count < _ENOUGH_ROWS and ids[min_count:].sum() > _MANY_IDS:
        if (spare_rows := spare_rows - min_count * ids[min_count]) < 0:
            break
        min_count += 1
    return min_count


def fit_table(
    keys: pa.Array, counts: Integers, min_count: int, max_size: int | None
) -> tuple[TableLookup, Vocabulary]:
    kept = counts >= min_count
    ranked = pa.table({"count": counts[kept], "value": keys.filter(kept)})
    ranked = ranked.sort_by([("count", "descending"), ("value", "ascending")])[:max_size]
    levels, ids = np.unique(ranked["count"].to_numpy(), return_counts=True)
    frequencies = tuple(zip(levels[::-1].tolist(), ids[::-1].tolist(), strict=True))
    return TableLookup(ranked["value"].combine_chunks()), Vocabulary(
        size=len(ranked) + 1, frequencies=frequencies
    )
