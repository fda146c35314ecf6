"""Reading a side table from its files or from memory, and refusing repeated keys."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.config.joins import Join
from autoctr.config.reading import Reading
from autoctr.data.joins.table import JoinPlan, SideTable
from autoctr.data.parsing.cells import as_keys, is_empty
from autoctr.data.parsing.numbers import MIXED, merged_mark
from autoctr.data.readers import names
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.batch import CellBatch
from autoctr.data.readers.source import Source, unused_reading_keys
from autoctr.errors import AutoCTRError

KeyedTable = tuple[tuple[str, ...], object]  # a join's key, and a table in memory

_READING_KEY = re.compile(rf"\bdata\.(?=({'|'.join(Reading.model_fields)})\b)")


def shown_key(parts: Sequence[pa.Array], row: int) -> str:
    return ", ".join(f"'{part[row].as_py()[:60]}'" for part in parts)


def _with_key_as_columns(table: Any, key: Sequence[str]) -> object:
    """A pandas table is often indexed by its key, and the readers leave an index out."""
    levels = [name for name in getattr(getattr(table, "index", None), "names", ()) if isinstance(name, str)]
    in_key = [name for name in levels if names.find(name, key) and name not in table.columns]
    return table.reset_index(in_key) if in_key else table


class SideSource:
    """Entry `number` of `data.joins`. As with a log, nothing is parsed before `open`."""

    def __init__(self, join: Join, origin: object, number: int) -> None:
        self.join, self.number = join, number
        reading = Reading(**{key: getattr(join, key) for key in Reading.model_fields})
        self.source = Source(
            _with_key_as_columns(origin, join.table_key or join.key),
            reading,
            f"the table for '{','.join(join.key)}'",
        )
        self.warnings: list[str] = []

    def _with_own_keys(self, message: str) -> str:
        """The readers' remedies name the log's reading keys, which do not apply to a side table."""
        return _READING_KEY.sub(f"data.joins.{self.number}.", message)

    @contextmanager
    def _naming_own_keys(self) -> Iterator[None]:
        try:
            yield
        except AutoCTRError as error:
            raise AutoCTRError(self._with_own_keys(str(error))) from None

    def open(self, trained: JoinPlan | None = None) -> None:
        """`trained` is the plan of the table that this one replaces."""
        key = (self.join.table_key or self.join.key)[0]  # as the label, it marks the line of the header
        hints = ReaderHints(label=key)
        if trained:
            hints = ReaderHints(trained.header, key, literal_quotes=trained.literal_quotes)
        with self._naming_own_keys():
            self.source.open(hints)

    def key_columns(self, trained: JoinPlan | None = None) -> tuple[str, ...]:
        """The table's names for the key."""
        source, written = self.source, self.join.table_key or self.join.key
        if trained and not self.join.table_key and names.match(trained.table_key, source.columns):
            written = trained.table_key
        try:
            return tuple(names.require(name, source.columns, "the join", source.name) for name in written)
        except AutoCTRError as error:
            other = f" If the table has another name for it, write the key as {self.join.key[0]}=NAME."
            raise AutoCTRError(self._with_own_keys(f"{error}{other * (not self.join.table_key)}")) from None

    def read(self, plan: JoinPlan, decimal: str | None) -> SideTable:
        """The plan's columns. Those that show no decimal mark keep the plan's, or else take `decimal`."""
        with self._naming_own_keys():
            batches = list(
                self.source.batches(list(dict.fromkeys([*plan.table_key, *plan.columns.values()])))
            )
        if not batches:
            raise AutoCTRError(f"{self.source.name} has no rows below its column names.")

        def whole(name: str) -> pa.Array:
            return pa.concat_arrays([batch.columns[name].to_arrow() for batch in batches])

        keys = [as_keys(whole(name)) for name in plan.table_key]
        has_key = ~np.any([is_empty(part) for part in keys], axis=0)
        if not has_key.any():
            raise AutoCTRError(f"No row of {self.source.name} has a key in '{','.join(plan.table_key)}'.")
        self._note_warnings(plan, has_key)
        typed = [name for name, own in plan.columns.items() if all(own in one.typed for one in batches)]
        decimals = {
            name: self._mark(batches, own, plan.decimals.get(name), decimal)
            for name, own in plan.columns.items()
        }
        table = SideTable.of(
            plan.model_copy(update={"decimals": decimals, "typed": tuple(typed)}),
            [part.filter(has_key) for part in keys],
            {name: whole(own).filter(has_key) for name, own in plan.columns.items()},
        )
        if len(table.index) < len(table):
            raise self._repeated_key(table, np.flatnonzero(has_key))
        return table

    @staticmethod
    def _mark(
        batches: Sequence[CellBatch], name: str, trained: str | None, declared: str | None
    ) -> str | None:
        mark = merged_mark(*(batch.decimals[name] for batch in batches))
        return declared or MIXED if mark == MIXED else mark or trained or declared

    def _note_warnings(self, plan: JoinPlan, has_key: NDArray[np.bool_]) -> None:
        found = [*unused_reading_keys(self.source.reading, [self.source]), *self.source.warnings]
        if not has_key.all():
            first = self.source.line(int(has_key.argmin()))
            found.append(f"Rows without a key are left out: {(~has_key).sum():,} (first at {first}).")
        self.warnings = [f"In the table for '{plan.name}': {self._with_own_keys(one)}" for one in found]

    def _repeated_key(self, table: SideTable, source_rows: NDArray[np.intp]) -> AutoCTRError:
        first: dict[str, int] = {}
        keys = table.match_keys(table.keys)
        row = next(row for row, key in enumerate(keys) if first.setdefault(key, row) != row)
        others = len(table) - len(table.index) - 1
        return AutoCTRError(
            f"{self.source.place(int(source_rows[row]))}: the key {shown_key(table.keys, row)} of "
            f"'{','.join(table.plan.table_key)}' is already at "
            f"{self.source.line(int(source_rows[first[keys[row]]]))}"
            f"{f', and {others:,} more rows repeat a key' if others else ''}. "
            "A side table has one row for each key: remove the repeats, or add a column to the key."
        )


def side_sources(
    joins: Sequence[Join], in_memory: Sequence[KeyedTable], *, may_be_stored: bool = False
) -> list[SideSource]:
    """Joins without a path take the tables `in_memory` by key, or else a model's if they `may_be_stored`."""
    sources, waiting = [], list(in_memory)
    for number, join in enumerate(joins):
        same = [at for at, (key, _) in enumerate(waiting) if key == join.key]
        if join.path is not None or same:
            sources.append(
                SideSource(join, waiting.pop(same[0])[1] if join.path is None else join.path, number)
            )
        elif not may_be_stored:
            key = ",".join(join.key)
            raise AutoCTRError(
                f"data.joins.{number} names no file for the key '{key}'. Add its path, or give all the side "
                f"tables with --join FILE:{key}, or as joins in Python."
            )
    return sources
