"""A log with side tables, read as if their columns were its own. No row is added, lost or moved.

A row whose key a table lacks, such as a new item's, keeps any cells of its own in that table's columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.config.reading import Reading
from autoctr.data.joins.plans import is_among, plan_joins, with_newer
from autoctr.data.joins.reading import SideSource, shown_key
from autoctr.data.joins.table import NO_MATCH, JoinPlan, SideTable, needed_columns, with_cells
from autoctr.data.parsing.cells import Cells, Locator, Mask, cross, is_empty
from autoctr.data.parsing.spelling import common_spelling
from autoctr.data.readers import names
from autoctr.data.readers.base import Reader, ReaderHints
from autoctr.data.readers.batch import CellBatch
from autoctr.data.readers.source import Source
from autoctr.data.readers.typed import batch_rows
from autoctr.errors import AutoCTRError, first_few, quoted


class Joins:
    """The side tables of one run, which its training, validation and test rows share.

    With the `trained` tables of a model, each of `sides` replaces one of those.
    """

    def __init__(self, sides: Sequence[SideSource] = (), trained: Sequence[SideTable] | None = None) -> None:
        self.sides, self._trained = sides, trained
        self.plans: list[JoinPlan] = []
        self.kinds: dict[str, str] = {}  # these two are as in `Source`, and known only without `trained`
        self.stored_as_text: set[str] = set()
        self._tables: list[SideTable] | None = None
        self._decimal: str | None = None

    def open(self, log: Source) -> None:
        """The first log to be opened decides the names of the joined columns."""
        if self.plans:
            return
        if self._trained is not None:
            self._tables = list(with_newer(self._trained, self.sides, log.reading.decimal))
            self.plans = [table.plan for table in self._tables]
            return
        self.plans, self._decimal = plan_joins(self.sides, log), log.reading.decimal
        for side, plan in zip(self.sides, self.plans, strict=True):
            kinds, strings = side.source.kinds, side.source.stored_as_text
            self.kinds |= {name: kinds[own] for name, own in plan.columns.items() if own in kinds}
            self.stored_as_text |= {name for name, own in plan.columns.items() if own in strings}

    def tables(self, needed: Sequence[str]) -> list[SideTable]:
        """The first call reads the tables, without the columns that are not `needed`."""
        if self._tables is None:
            pairs = zip(self.sides, self.plans, strict=True)
            self._tables = [side.read(plan.only(needed), self._decimal) for side, plan in pairs]
        return self._tables

    def tables_to_store(self, wanted: Sequence[str]) -> tuple[SideTable, ...]:
        needed = needed_columns(self.plans, wanted)
        return tuple(table.only(needed) for table in self.tables(needed))

    @property
    def warnings(self) -> list[str]:
        return [warning for side in self.sides for warning in side.warnings]


@dataclass
class Unmatched:
    """The rows of one pass that have no match in a table, and no cells of their own for it."""

    table: SideTable
    count: int = 0
    first_row: int = 0
    first_key: str = ""
    overruled: set[str] = field(default_factory=set)  # columns in which a matched row's own cell differs
    # Of the last batch: the rows that are warned of, and those that keep their own cells.
    is_warned_of: Mask | None = None
    is_new: Mask | None = None

    def warning(self, rows: int, line: Locator) -> str:
        table, share = self.table, self.count / rows
        percent = f"{share:.1%}" if share >= 0.001 else "<0.1%"
        example = f" The table's keys look like {shown_key(table.keys, 0)}." if share > 0.5 else ""
        return (
            f"{self.count:,} of {rows:,} rows ({percent}) have no match "
            f"in the table for '{table.plan.name}', such as {self.first_key} at "
            f"{line(self.first_row)}. They are kept, with its columns empty.{example}"
        )

    def overruled_warnings(self) -> list[str]:
        if not self.overruled:
            return []
        return [
            f"The table for '{self.table.plan.name}' has the rows' keys, so its values are used, though the "
            f"rows' own differ in {quoted(sorted(self.overruled), 6)}. To use newer values, give a newer "
            "table with --join, or changed rows to Scorer.update_tables."
        ]


def own_copy(name: str) -> str:
    """What a batch calls the rows' own cells for a joined column."""
    return f"{name} (own)"


class JoinedSource(Source):
    def __init__(self, origin: object, reading: Reading, joins: Joins, name: str = "the table") -> None:
        super().__init__(origin, reading, name)
        self.joins = joins
        self.own_columns: list[str] = []
        self._joined: list[str] = []
        self._unmatched: list[Unmatched] = []
        self._rows = 0

    def open(self, hints: ReaderHints) -> None:
        super().open(hints)
        self.joins.open(self)
        self._joined = [name for plan in self.joins.plans for name in plan.columns]
        self.own_columns = [name for name in self.columns if not is_among(name, self._joined)]
        self.columns = [*self.own_columns, *self._joined]

    def hints_for_held_out(self, label: str | None) -> ReaderHints:
        return replace(super().hints_for_held_out(label), columns=self.own_columns)

    def is_joined(self, name: str | None) -> bool:
        return name in self._joined

    def require_own(self, name: str | None, role: str) -> None:
        if self.is_joined(name):
            raise AutoCTRError(
                f"'{name}' comes from a side table, so it cannot be {role}. Name a column of {self.name}."
            )

    @property
    def kinds(self) -> dict[str, str]:
        return super().kinds | self.joins.kinds

    @property
    def stored_as_text(self) -> frozenset[str]:
        return super().stored_as_text | self.joins.stored_as_text

    def match_columns(self, columns: Sequence[str]) -> list[dict[str, str]]:
        needed = needed_columns(self.joins.plans, columns)
        optional = {*self._joined, *map(own_copy, self._joined)}
        found = super().match_columns([name for name in needed if name not in optional])
        return [own | self._own_copies(part) for own, part in zip(found, self.parts, strict=True)]

    def _own_copies(self, part: Reader) -> dict[str, str]:
        found = names.match(self._joined, part.columns, taken=self.own_columns)
        return {own_copy(name): own for name, own in found.items()}

    def batches(self, columns: Sequence[str]) -> Iterator[CellBatch]:
        needed = needed_columns(self.joins.plans, columns)
        tables = [one for one in self.joins.tables(needed) if any(name in needed for name in one.columns)]
        self._unmatched, self._rows = list(map(Unmatched, tables)), 0
        if not tables:
            yield from super().batches(columns)
            return
        # A narrow log has long batches, which wide cells such as embeddings would make very large.
        most_rows = batch_rows(1, sum(table.bytes_per_row for table in tables))
        offered = {name for part in self.parts for name in self._own_copies(part)}
        copies = [own_copy(name) for name in needed if own_copy(name) in offered]
        for whole in super().batches([*(name for name in needed if name not in self._joined), *copies]):
            for batch in _pieces(whole, most_rows):
                joined = with_joined(batch, self._unmatched, needed)
                self._rows += len(batch)
                yield replace(joined, columns={name: joined.columns[name] for name in columns})

    @property
    def unmatched(self) -> dict[str, float]:
        """For each table, the share of the last pass's rows that have no match in it."""
        return {one.table.plan.name: one.count / max(self._rows, 1) for one in self._unmatched}

    @property
    def notes(self) -> list[str]:
        notes = []
        for one in self._unmatched:
            plan = one.table.plan
            renamed = [f"'{own}' is called '{name}'" for name, own in plan.columns.items() if name != own]
            notes.append(
                f"Joined by '{plan.name}', from {len(one.table):,} rows: {first_few(list(plan.columns), 6)}. "
                + (f"{one.count:,} rows of the log have no match." if one.count else "Every row has a match.")
                + (f" As names were taken, {first_few(renamed, 6)}." if renamed else "")
            )
        return notes

    @property
    def warnings(self) -> list[str]:
        used = [one for one in self._unmatched if not set(one.table.columns) <= set(self._hints.dropped)]
        return [
            *super().warnings,
            *(one.warning(self._rows, self.line) for one in used if one.count),
            *(warning for one in used for warning in one.overruled_warnings()),
        ]


def with_joined(batch: CellBatch, tables: Sequence[Unmatched], needed: Sequence[str]) -> CellBatch:
    """The batch with the tables' `needed` columns added. `tables` count the rows that have no match."""
    cells, typed = dict(batch.columns), set(batch.typed)
    for unmatched in tables:
        plan = unmatched.table.plan
        cells |= _look_up(unmatched, [cells[name] for name in plan.key], needed, batch)
        batch.decimals.update(plan.decimals)
        typed.update(plan.typed)
    return replace(batch, columns=cells, typed=frozenset(typed))


def _look_up(
    unmatched: Unmatched, key: Sequence[Cells], needed: Sequence[str], batch: CellBatch
) -> dict[str, Cells]:
    """The table's `needed` columns for a batch. Each distinct key is looked up once."""
    table, distinct = unmatched.table, cross(key)
    parts = [distinct.values]
    if key[1:]:
        holders = np.zeros(len(distinct.values), np.intp)  # a row that holds each distinct key
        holders[distinct.codes] = np.arange(len(distinct))
        parts = [part[holders].to_arrow() for part in key]
    rows = table.rows_of(parts)
    is_unmatched = (rows == NO_MATCH)[distinct.codes]
    found = {name: table.cells(name, rows)[distinct.codes] for name in table.columns if name in needed}
    is_new, is_overruled = np.zeros((2, len(is_unmatched)), bool)
    for name in table.columns:
        if (own := batch.columns.get(own_copy(name))) is None:
            continue
        is_filled = ~is_empty(own.keys.values)[own.keys.codes]
        is_new |= (is_kept := is_filled & is_unmatched)
        if name in found:
            own = table.in_own_spelling(name, own, batch.decimals[own_copy(name)])
            if (differs := is_filled & ~is_unmatched & _differ(own, found[name])).any():
                unmatched.overruled.add(name)
                is_overruled |= differs
            found[name] = with_cells(found[name], is_kept, own[is_kept])
    is_unmatched &= ~is_new
    unmatched.is_warned_of, unmatched.is_new = is_unmatched | is_overruled, is_new
    if is_unmatched.any():
        if not unmatched.count:
            row = int(is_unmatched.argmax())
            unmatched.first_row, unmatched.first_key = (
                batch.first_row + row,
                shown_key(parts, int(distinct.codes[row])),
            )
        unmatched.count += int(is_unmatched.sum())
    return found


def _differ(one: Cells, other: Cells) -> Mask:
    """Beyond the ways in which formats spell a number, a time or a list."""
    spelt = common_spelling(pa.concat_arrays([one.keys.values, other.keys.values]), are_numbers=True)
    codes = Cells.of(pc.utf8_trim_whitespace(pc.replace_substring_regex(spelt, r"[\x1f|;, ]+", " "))).codes
    return np.not_equal(codes[one.keys.codes], codes[len(one.keys.values) + other.keys.codes])


def _pieces(batch: CellBatch, most_rows: int) -> Iterator[CellBatch]:
    if len(batch) <= most_rows:
        yield batch
        return
    for start in range(0, len(batch), most_rows):
        rows = slice(start, start + most_rows)
        columns = {name: cells[rows].compacted() for name, cells in batch.columns.items()}
        malformed = None if batch.malformed is None else batch.malformed[rows]
        yield replace(batch, columns=columns, first_row=batch.first_row + start, malformed=malformed)
