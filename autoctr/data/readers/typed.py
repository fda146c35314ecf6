"""Sources whose columns have types: Parquet files, and tables in memory."""

import hashlib
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autoctr.data.cache import scratch_folder
from autoctr.data.parsing.cells import TEXT, Cells, texts
from autoctr.data.readers.arrow_text import (
    PANDAS_TYPES,
    WideVectorError,
    as_cells,
    entry_type,
    is_binary,
    is_spark_vector,
)
from autoctr.data.readers.base import BATCH_BYTES, BATCH_ROWS, Reader, ReaderHints, column_names
from autoctr.data.readers.frames import as_arrow, is_records
from autoctr.data.readers.names import find
from autoctr.data.readers.streams import compression_of, open_bytes
from autoctr.errors import AutoCTRError

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def _flattened(table: pa.Table, whole: Collection[str] = ()) -> pa.Table:
    if not any(pa.types.is_struct(field.type) and field.name not in whole for field in table.schema):
        return table
    pieces = [table.select([at]) for at in range(table.num_columns)]
    pieces = [one if one.column_names[0] in whole else one.flatten() for one in pieces]
    names = [name for one in pieces for name in one.column_names]
    return _flattened(pa.table([column for one in pieces for column in one.columns], names), whole)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_duration(kind)


class TypedReader(Reader):
    def __init__(self, name: str, hints: ReaderHints) -> None:
        super().__init__(name)
        self._hints = hints

    def _describe(self, schema: pa.Schema) -> None:
        self._whole = {field.name for field in schema if self._stays_whole(field)}
        flat = _flattened(pa.Table.from_batches([], schema), self._whole).schema
        self.columns = column_names(flat.names, self.name)
        self._stored_names = dict(zip(self.columns, flat.names, strict=True))
        kinds = {
            name: kind.value_type if pa.types.is_dictionary(kind) else kind
            for name, kind in zip(self.columns, flat.types, strict=True)
        }
        self.typed = frozenset(name for name, kind in kinds.items() if _is_number(kind))
        self.stored_as_text = frozenset(name for name, kind in kinds.items() if kind in _TEXT_TYPES)
        self.kinds = {name: "vector" for name, kind in kinds.items() if is_spark_vector(kind)}

    def _stays_whole(self, field: pa.Field) -> bool:
        """A struct's fields are columns, unless it is Spark's vector or training had it as one column."""
        known = self._hints.columns
        if not pa.types.is_struct(field.type) or any(name.startswith(f"{field.name}.") for name in known):
            return False
        is_vector = is_spark_vector(field.type) and not self._hints.first_release_keys
        return is_vector or find(field.name, known) is not None

    def _cells(self, table: pa.Table, columns: Sequence[str]) -> list[Cells]:
        table = _flattened(table, self._whole)
        return [
            self._column(name, table[self._stored_names[name]], self._hints.first_release_keys)
            for name in columns
        ]

    def _batches_of(self, table: pa.Table, columns: Sequence[str]) -> Iterator[list[Cells]]:
        step = _batch_rows(1, 8 * len(columns))
        for start in range(0, len(table), step):
            yield self._cells(table.slice(start, step), columns)

    def _column(self, name: str, column: pa.ChunkedArray, first_release: bool) -> Cells:
        try:
            return as_cells(column, first_release)
        except pa.ArrowNotImplementedError:
            problem = f"has the type {column.type}, which cannot be a feature"
        except WideVectorError as error:
            problem = str(error)
        raise AutoCTRError(
            f"{self.name}: column '{name}' {problem}. "
            "Add it to data.ignore, or store it as text, numbers or a list of them."
        )


def _batch_rows(rows: int, size: int) -> int:
    return max(256, min(BATCH_ROWS, BATCH_BYTES * rows // max(size, 1)))


class ParquetFile(TypedReader):
    def __init__(self, path: Path, hints: ReaderHints) -> None:
        super().__init__(str(path), hints)
        self._file: Path | IO[bytes] = path
        with open_bytes(path) as stream:
            if compression_of(path):  # compressed as a whole, and Parquet is read from its end
                with scratch_folder() as folder:
                    self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
                shutil.copyfileobj(stream, self._file)
        self._describe(self._read_schema())

    def _read_schema(self) -> pa.Schema:
        """Arrow knows pandas' periods and intervals only once pandas has handed it one."""
        schema = pq.read_schema(self._file)
        for field in schema:
            if (field.metadata or {}).get(b"ARROW:extension:name", b"").decode() in PANDAS_TYPES:
                try:
                    import pandas
                except ImportError:
                    raise AutoCTRError(
                        f"{self.name}: column '{field.name}' has a type of pandas' own. "
                        "Install pandas, or store the column as text."
                    ) from None
                pa.array(pandas.interval_range(0, 1))
                return pq.read_schema(self._file)
        return schema

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        file = pq.ParquetFile(self._file, buffer_size=1 << 16, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = max(sum(group.total_byte_size for group in groups), file.metadata.num_rows * len(columns) * 8)
        stored = [self._stored_names[name] for name in columns]
        for batch in file.iter_batches(_batch_rows(file.metadata.num_rows, size), columns=stored):
            if len(batch):
                yield self._cells(pa.Table.from_batches([batch]), columns)


class MemoryTable(TypedReader):
    reading_keys = ("decimal",)

    def __init__(self, table: Any, name: str) -> None:
        super().__init__(name, ReaderHints())
        self._given, self._table, self.has_optional_keys = table, as_arrow(table), is_records(table)
        self._hashed = self._table
        self._describe(self._table.schema)

    def expect(self, hints: ReaderHints) -> None:
        self._hints = hints
        if structs := [field for field in self._hashed.schema if pa.types.is_struct(field.type)]:
            known = [field for field in structs if self._stays_whole(field)]
            if maps := [field.name for field in known if not is_spark_vector(field.type)]:
                self._table = as_arrow(self._given, maps)
            self._describe(self._table.schema)

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        return self._batches_of(self._table, columns)

    @property
    def types(self) -> str:
        """Strings, bytes and UUIDs of equal text may be read differently, but not two types of string."""
        kinds = [entry_type(kind) for kind in _flattened(self._hashed).schema.types]
        return repr(
            [(kind in _TEXT_TYPES, is_binary(kind), getattr(kind, "extension_name", "")) for kind in kinds]
        )

    def digest(self, ignored: Sequence[str]) -> bytes:
        """Studies store this, so it stays what the first release computed."""
        table = _flattened(self._hashed)
        columns = dict(zip(column_names(table.column_names, self.name), table.columns, strict=True))
        numbers = sorted(name for name, column in columns.items() if _is_number(column.type))
        digest = hashlib.sha256(repr((list(columns), numbers)).encode())
        skipped = {find(name, list(columns)) for name in ignored}
        # An ignored column may still be a group or a time, so only those that cannot be are left out.
        names = [
            name for name in columns if name not in skipped or not pa.types.is_nested(columns[name].type)
        ]
        step = _batch_rows(1, 8 * len(names))
        for start in range(0, len(table), step):
            for name in names:
                column = columns[name].slice(start, step)
                if is_binary(column.type):
                    cells = _all_text_or_all_digits(column.combine_chunks())
                else:
                    cells = self._column(name, column, first_release=True)
                digest.update(pc.binary_length(cells.values).to_numpy().tobytes() + cells.codes.tobytes())
                digest.update(cells.values.buffers()[2] or b"")
        return digest.digest()


def _all_text_or_all_digits(column: pa.Array) -> Cells:
    try:
        return Cells.of(column.cast(TEXT).fill_null(""))
    except pa.ArrowInvalid:
        return Cells.of(texts([(value or b"").hex() for value in column.to_pylist()]))
