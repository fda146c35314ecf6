"""The fitted mapping from raw columns to Rows: reading rows with it, and its form on disk."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from autoctr.data.encoding.event_log import EventLog, Events
from autoctr.data.encoding.history import UserEvents
from autoctr.data.encoding.learnt import LearntRows
from autoctr.data.encoding.plan import FORMAT_VERSION, EncodingPlan
from autoctr.data.encoding.request import EncodedRequest, read_request
from autoctr.data.encoding.stream import EncodedStream
from autoctr.data.encoding.tables import EncodingTables
from autoctr.data.encoding.vocabulary import HashLookup, IdLookup, TableLookup
from autoctr.data.joins.reading import SideSource
from autoctr.data.joins.table import SideTable
from autoctr.data.parsing.cells import TEXT
from autoctr.data.parsing.numbers import MIXED
from autoctr.errors import AutoCTRError, check_version
from autoctr.migrations.encoders import migrated_encoder

_PLAN = "encoder.json"
_RECENT_EVENTS = "recent-events.parquet"
_HELD_OUT_EVENTS = "held-out-events.parquet"
_VOCABULARIES = "vocabularies.parquet"
_EVENTS = "events-{}.parquet"
_SIDE_TABLE = "join-{}.parquet"


@dataclass(frozen=True)
class Encoder(EncodingTables):
    def with_side_tables(self, tables: Sequence[SideTable]) -> Encoder:
        joins = tuple(table.plan for table in tables)
        own = self.plan.reader_hints.columns
        columns = (*own, *(name for join in joins for name in join.columns))
        decimals = {name: mark for join in joins for name, mark in join.decimals.items() if mark != MIXED}
        decimals = {name: decimals.get(name, mark) for name, mark in self.plan.decimals.items()}
        plan = self.plan.model_copy(update={"joins": joins, "columns": columns, "decimals": decimals})
        return replace(self, plan=plan, side_tables=tables)

    def with_changed_rows(self, tables: Sequence[SideTable]) -> Encoder:
        """Only the tables' rows differ. Requests under way go on with this encoder and its caches."""
        pairs = zip(tables, self.side_tables, strict=True)
        changed = {name for new, old in pairs if new is not old for name in new.columns}
        encoder = copy(self)  # unlike `replace`, this keeps the indexes that it has built
        vars(encoder).update(side_tables=tables, cache=self.cache.forgetting(changed))
        return encoder

    def read(
        self,
        source: object,
        *,
        labelled: bool = False,
        keep: Sequence[str] = (),
        overrides: Mapping[str, object] | None = None,
        newer_tables: Sequence[SideSource] = (),
    ) -> EncodedStream | EncodedRequest:
        """Encode a path, glob, folder or table chunk by chunk. `overrides` are keys of `Reading`."""
        if not (labelled or keep or overrides or newer_tables) and (request := read_request(self, source)):
            return request
        return EncodedStream(self, source, labelled, keep, overrides or {}, newer_tables)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _PLAN).write_text(self.plan.model_dump_json(), encoding="utf-8")
        schema = pa.schema({"vocabulary": TEXT, "id": pa.int32(), "value": TEXT})
        with pq.ParquetWriter(
            folder / _VOCABULARIES, schema, compression="zstd", use_dictionary=["vocabulary"]
        ) as writer:
            for name, vocabulary in self.vocabularies.items():
                if isinstance(vocabulary, TableLookup) and (size := len(vocabulary.values)):
                    ids = np.arange(1, size + 1, dtype=np.int32)
                    writer.write(pa.table([pa.repeat(name, size), ids, vocabulary.values], schema=schema))
        for number, name in enumerate(self.plan.histories):
            self.events[name].save(folder / _EVENTS.format(number))
        for number, table in enumerate(self.side_tables):
            table.save(folder / _SIDE_TABLE.format(number))
        if self.event_log:
            self.event_log.own_events.save(folder / _RECENT_EVENTS)
            if self.event_log.held_out:
                self.event_log.held_out.save(folder / _HELD_OUT_EVENTS)
        self.learnt.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Encoder:
        try:
            stored = json.loads((folder / _PLAN).read_bytes())
            check_version(folder / _PLAN, stored["version"], FORMAT_VERSION)
            plan = EncodingPlan.model_validate(migrated_encoder(stored))
            values = pq.ParquetFile(folder / _VOCABULARIES).read(["value"])["value"]
            vocabularies: dict[str, IdLookup] = {}
            start = 0
            for name, vocabulary in plan.fields.vocabularies.items():
                if name in plan.hashed:
                    vocabularies[name] = HashLookup(plan.hashed[name])
                else:
                    vocabularies[name] = TableLookup(
                        values.slice(start, vocabulary.size - 1).combine_chunks()
                    )
                    start += vocabulary.size - 1
            if start != len(values):
                raise ValueError(f"{_VOCABULARIES} does not belong to {_PLAN}")
            events = {
                name: UserEvents.load(folder / _EVENTS.format(n)) for n, name in enumerate(plan.histories)
            }
            tables = [SideTable.load(one, folder / _SIDE_TABLE.format(n)) for n, one in enumerate(plan.joins)]
            later = Events.load(file) if (file := folder / _HELD_OUT_EVENTS).exists() else None
            log = (
                EventLog.of(plan.recency, Events.load(folder / _RECENT_EVENTS), later)
                if plan.recency
                else None
            )
            learnt = LearntRows.load(folder)
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = str(error).partition("\n")[0]
            raise AutoCTRError(
                f"The encoder in {folder} is missing or damaged ({cause}). Train again."
            ) from None
        return cls(plan, vocabularies, events, log, side_tables=tables, learnt=learnt)
