"""Turning values into ids: by a table of the training values, or by a hash."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.parsing.cells import Cells, Integers, may_contain, stable_hash, to_numpy
from autoctr.data.schema import UNKNOWN, Vocabulary

_RARE_IN_NAMES = ("|", "^", ";")
_MOST_CASE_VARIANTS = 0.01  # with a larger share of such pairs, letter case is taken to be meaningful


def positions_in(table: pa.Array, values: pa.Array) -> NDArray[np.int32]:
    """Where each of the distinct `values` is in `table`, or -1."""
    # Arrow hashes its second argument on every call, so that must be the batch and not the large table.
    found = pc.index_in(table, values)
    positions = np.full(len(values), -1, np.int32)
    if found.null_count < len(found):
        places = pc.indices_nonzero(found.is_valid())
        positions[found.take(places).to_numpy()] = places.to_numpy()
    return positions


@dataclass(frozen=True)
class TableLookup:
    values: pa.Array  # id 1 first

    def ids(self, keys: pa.Array) -> NDArray[np.int32]:
        return positions_in(self.values, keys) + (UNKNOWN + 1)

    @cached_property
    def free_separators(self) -> tuple[str, ...]:
        """The separators that no value contains. They split text cells if training had typed lists."""
        return tuple(mark for mark in _RARE_IN_NAMES if not may_contain(self.values, mark.encode()))

    def other_spelling(self, unseen: pa.Array) -> tuple[str, str] | None:
        """One of the `unseen` keys that differs from a known one only in letter case, and that one."""
        if not pc.any(pc.not_equal(pc.utf8_lower(unseen), pc.utf8_upper(unseen))).as_py():
            return None
        found = pc.index_in(self._in_lower_case, pc.utf8_lower(unseen))
        if found.null_count == len(found):
            return None
        if len(self._in_lower_case.unique()) < (1 - _MOST_CASE_VARIANTS) * len(self.values):
            return None
        place = int(to_numpy(found.is_valid()).argmax())
        return unseen[found[place].as_py()].as_py(), self.values[place].as_py()

    @cached_property
    def _in_lower_case(self) -> pa.Array:
        return pc.utf8_lower(self.values)


@dataclass(frozen=True)
class HashLookup:
    buckets: int
    free_separators = _RARE_IN_NAMES

    def ids(self, keys: pa.Array) -> NDArray[np.int32]:
        return (stable_hash(keys) % np.uint64(self.buckets)).astype(np.int32) + 1


IdLookup = TableLookup | HashLookup


def merged_counts(counted: Sequence[tuple[pa.Array, Integers]]) -> tuple[pa.Array, Integers]:
    """Merge several lists of keys, adding up the counts of equal keys."""
    merged = Cells.of(pa.concat_arrays([keys for keys, _ in counted]))
    weights = np.concatenate([counts for _, counts in counted])
    return merged.values, np.bincount(merged.codes, weights).astype(np.int64)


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
