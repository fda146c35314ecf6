"""What fitting left for encoding to look things up in: the plan, vocabularies, events and side tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.data.encoding.cell_cache import CellCache
from autoctr.data.encoding.event_log import EventLog
from autoctr.data.encoding.history import UserEvents
from autoctr.data.encoding.learnt import LearntRows
from autoctr.data.encoding.plan import EncodingPlan
from autoctr.data.encoding.spellings import StoredKeys
from autoctr.data.encoding.vocabulary import IdLookup, TableLookup
from autoctr.data.joins.table import SideTable
from autoctr.data.parsing.cells import Cells
from autoctr.data.schema import Schema


@dataclass(frozen=True)
class EncodingTables:
    plan: EncodingPlan
    vocabularies: Mapping[str, IdLookup]
    events: Mapping[str, UserEvents]
    event_log: EventLog | None = None  # without it, rows get no features of recency
    side_tables: Sequence[SideTable] = field(default=(), kw_only=True)  # as listed in `plan.joins`
    learnt: LearntRows = field(default_factory=LearntRows, kw_only=True)

    @property
    def schema(self) -> Schema:
        return self.plan.fields

    @property
    def negative_rate(self) -> float:
        """The share of training negatives that was kept."""
        return self.plan.negative_rate

    @cached_property
    def stored_keys(self) -> dict[str, StoredKeys]:
        """The keys of each vocabulary that has a table, and the users of each built history."""
        numbers = self.plan.number_keys
        tables = {name: one for name, one in self.vocabularies.items() if isinstance(one, TableLookup)}
        stored = {name: StoredKeys(table.index, name in numbers) for name, table in tables.items()}
        for name, history in self.plan.histories.items():
            stored[name] = StoredKeys(self.events[name].index, history.user in numbers)
        return stored

    def ids_of(self, vocabulary: str, keys: pa.Array, *, are_bytes: bool = False) -> NDArray[np.int32]:
        """The ids of distinct keys, in whatever spelling they are stored."""
        if stored := self.stored_keys.get(vocabulary):
            return stored.positions(keys, are_bytes=are_bytes) + 1
        return self.vocabularies[vocabulary].ids(keys)

    def as_stored(self, name: str, cells: Cells) -> Cells:
        """The cells' keys, spelt as `stored_keys[name]` has them, or as written if they are not there."""
        keys, stored = cells.keys, self.stored_keys.get(name)
        return keys.renamed(stored.respelled(keys.values, are_bytes=cells.are_bytes)) if stored else keys

    @cached_property
    def cache(self) -> CellCache:
        return CellCache(self.plan)

    def build_indexes(self) -> None:
        """Do now what the first small batches would otherwise wait for."""
        for vocabulary in self.vocabularies.values():
            if isinstance(vocabulary, TableLookup):
                vocabulary.build_indexes()
        for stored in self.stored_keys.values():
            stored.build_indexes()
