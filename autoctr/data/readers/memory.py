"""Reading a table in memory, and hashing its content."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import TEXT, Cells, texts
from autoctr.data.readers.base import ReaderHints, TableReader, column_names
from autoctr.data.readers.frames import as_arrow, is_records, needs_no_mark, with_own_zones
from autoctr.data.readers.names import find
from autoctr.data.readers.typed import (
    TEXT_TYPES,
    TypedReader,
    batch_rows,
    entry_type,
    flattened,
    is_binary,
    is_number,
    is_spark_vector,
)
from autoctr.errors import AutoCTRError


class MemoryTable(TypedReader, TableReader):
    reading_keys = ("decimal",)

    def __init__(self, table: Any, name: str, reading: Reading) -> None:
        super().__init__(name, reading, ReaderHints())
        try:
            self._given, self._hashed, self.has_optional_keys = table, as_arrow(table), is_records(table)
        except RecursionError:
            raise AutoCTRError(f"A cell of {name} has lists or dicts nested too deeply to read.") from None
        self._table = with_own_zones(table, self._hashed)
        self._describe(self._table.schema)

    def use_hints(self, hints: ReaderHints) -> None:
        """Read dicts as maps in the columns that training had as one column."""
        self.hints = hints
        if structs := [field for field in self._hashed.schema if pa.types.is_struct(field.type)]:
            known = [field for field in structs if self._stays_whole(field)]
            if maps := [field.name for field in known if not is_spark_vector(field.type)]:
                self._table = with_own_zones(self._given, as_arrow(self._given, maps))
            self._describe(self._table.schema)
        if hints.columns:
            flat = flattened(self._table, self._whole)
            self.typed |= {name for name, own in self._stored_names.items() if needs_no_mark(flat[own])}

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        return self._batches_of(self._table, columns)

    @property
    def types(self) -> str:
        """What `digest` misses: whether equal text was stored as strings, bytes or UUIDs."""
        kinds = [entry_type(kind) for kind in flattened(self._hashed).schema.types]
        return repr(
            [(kind in TEXT_TYPES, is_binary(kind), getattr(kind, "extension_name", "")) for kind in kinds]
        )

    def digest(self, ignored: Sequence[str]) -> bytes:
        """A hash of the content. Studies store it, so it must never change."""
        table = flattened(self._hashed)
        columns = dict(zip(column_names(table.column_names, self.name), table.columns, strict=True))
        numbers = sorted(name for name, column in columns.items() if is_number(column.type))
        digest = hashlib.sha256(repr((list(columns), numbers)).encode())
        skipped = {find(name, list(columns)) for name in ignored}
        # An ignored column may still serve as the group or the time, unless it is nested.
        names = [
            name for name in columns if name not in skipped or not pa.types.is_nested(columns[name].type)
        ]
        step = batch_rows(1, 8 * len(names))
        for start in range(0, len(table), step):
            for name in names:
                column = columns[name].slice(start, step)
                if is_binary(column.type):
                    cells = _all_text_or_all_digits(column.combine_chunks())
                else:
                    cells = self._column(name, column, raw_keys=True)
                digest.update(pc.binary_length(cells.values).to_numpy().tobytes() + cells.codes.tobytes())
                digest.update(cells.values.buffers()[2] or b"")
        return digest.digest()


def _all_text_or_all_digits(column: pa.Array) -> Cells:
    try:
        return Cells.of(column.cast(TEXT).fill_null(""))
    except pa.ArrowInvalid:
        return Cells.of(texts([(value or b"").hex() for value in column.to_pylist()]))
