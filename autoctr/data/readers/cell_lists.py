"""Dicts or a table as a Python list of cells for each column, which is the quickest form for a few rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import Cells, texts, to_numpy
from autoctr.data.readers import names
from autoctr.data.readers.base import BATCH_ROWS, ReaderHints
from autoctr.data.readers.frames import as_column, needs_no_mark
from autoctr.data.readers.memory import MemoryTable
from autoctr.data.readers.typed import as_cells, is_number
from autoctr.errors import AutoCTRError

_MOST_KEY_SETS = 64
_USUAL_READING = Reading()


class TypedCell(NamedTuple):
    """A table's cell whose text does not say everything."""

    text: str
    is_number: bool
    is_bytes: bool


class CellLists(NamedTuple):
    columns: dict[str, list[Any]]  # the wanted ones that any row has
    size: int
    first_row: int = 0
    gap: tuple[str, int] | None = None  # a column that a dict left out, and that row. Its cell is None
    optional: dict[str, list[Any]] = {}  # noqa: RUF012 - those of the picker's that any row has


class _Match(NamedTuple):
    keys: dict[str, Any]  # the rows' key for each wanted column
    may_be_nested: bool  # whether a key names a dict that holds wanted columns
    optional: dict[str, Any]


def cells_from_list(cells: Sequence[Any], raw_keys: bool) -> tuple[Cells, bool]:
    """The cells as the readers give them, and whether they are stored as numbers."""
    if type(first := cells[0]) is TypedCell:
        own = Cells.of(texts([cell.text for cell in cells]))
        return Cells(own.values, own.codes, first.is_bytes), first.is_number
    if len(cells) == 1 and type(first) is str:
        return Cells(texts(cells), np.zeros(1, np.int32)), False
    column = as_column(cells)
    return as_cells(column, raw_keys), is_number(column.type) or needs_no_mark(column)


def _parents(columns: Iterable[str]) -> set[str]:
    return {name[:at] for name in columns for at, mark in enumerate(name) if mark == "."}


class ColumnPicker:
    """Takes the `wanted` columns from rows in memory, matching names as a `Source` does."""

    def __init__(self, wanted: Sequence[str], hints: ReaderHints, optional: Sequence[str] = ()) -> None:
        self.wanted, self._hints, self._optional = wanted, hints, optional
        self._parents = list(_parents(wanted) | (_parents(optional) - set(wanted)))
        self._matches: dict[frozenset[Any], _Match] = {}

    def batches(self, rows: Any, name: str = "the table") -> Iterator[CellLists]:
        if not isinstance(rows, list | tuple):
            yield from self._from_table(rows, name)
            return
        if set(map(type, rows)) != {dict}:
            if strays := [row for row in rows if not isinstance(row, Mapping)]:
                raise AutoCTRError(f"Expected only dicts in {name}, got {type(strays[0]).__name__}.")
            rows = list(map(dict, rows))
        for start in range(0, len(rows), BATCH_ROWS):
            yield self.from_dicts(rows[start : start + BATCH_ROWS], start)

    def from_dicts(self, rows: Sequence[dict[Any, Any]], first_row: int = 0) -> CellLists:
        match = self._match(set().union(*rows))
        if match.may_be_nested:
            rows = [self._flattened(row, "") for row in rows]
            match = self._match(set().union(*rows))
        columns, gap = {}, None
        for name, key in match.keys.items():
            try:
                columns[name] = list(map(itemgetter(key), rows))
            except KeyError:
                columns[name] = [row.get(key) for row in rows]
                gap = gap or (name, first_row + [key in row for row in rows].index(False))
        optional = {name: [row.get(key) for row in rows] for name, key in match.optional.items()}
        return CellLists(columns, len(rows), first_row, gap, optional)

    def _match(self, keys: Iterable[Any]) -> _Match:
        if (known := self._matches.get(given := frozenset(keys))) is None:
            spelt = {str(key): key for key in given}
            found, optional = (
                {
                    name: spelt[own]
                    for name, own in names.match(one, list(spelt), self._hints.features).items()
                }
                for one in (self.wanted, self._optional)
            )
            known = _Match(found, bool(names.match(self._parents, list(spelt))), optional)
            if len(self._matches) >= _MOST_KEY_SETS:
                self._matches = {}
            self._matches[given] = known
        return known

    def _flattened(self, row: Mapping[Any, Any], prefix: str) -> dict[str, Any]:
        """Nested dicts become dotted columns. A null in the place of one stands for all of its columns."""
        flat: dict[str, Any] = {}
        for key, cell in row.items():
            name = f"{prefix}{key}"
            if isinstance(cell, Mapping) and names.find(name, self._parents):
                flat |= self._flattened(cell, f"{name}.")
                continue
            if cell is None:
                flat = dict.fromkeys(own for own in self.wanted if own.startswith(f"{name}.")) | flat
            flat[name] = cell
        return flat

    def _from_table(self, rows: Any, name: str) -> Iterator[CellLists]:
        table, start = MemoryTable(rows, name, _USUAL_READING), 0
        table.use_hints(self._hints)
        found, _, optional = self._match(table.columns)
        read = found | optional
        for batch in table.batches(list(read.values()) or table.columns[:1]) if table.columns else ():
            pairs = zip(read.items(), batch, strict=False)
            columns = {wanted: _as_list(cells, own in table.typed) for (wanted, own), cells in pairs}
            given = {name: columns.pop(name) for name in optional}
            yield CellLists(columns, len(batch[0]), start, None, given)
            start += len(batch[0])


def _as_list(cells: Cells, are_numbers: bool) -> list[Any]:
    values = to_numpy(cells.values).tolist()
    if are_numbers or cells.are_bytes:
        values = [TypedCell(value, are_numbers, cells.are_bytes) for value in values]
    return list(map(values.__getitem__, cells.codes.tolist()))
