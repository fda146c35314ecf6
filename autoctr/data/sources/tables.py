"""Sources whose columns have types: Parquet files, and pandas, Polars and Arrow tables."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autoctr.data.cache import scratch_folder
from autoctr.data.names import find
from autoctr.data.sources.part import BATCH_BYTES, BATCH_ROWS, Part, column_names
from autoctr.data.sources.streams import compression_of, open_bytes
from autoctr.data.values.cells import JOINER, TEXT, Cells, text
from autoctr.errors import AutoCTRError


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _as_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _as_text(column.dictionary).take(column.indices).fill_null(text(""))
    if _is_list(kind):
        column = column.cast(pa.large_list(kind.value_type))
        offsets = pc.cumulative_sum(pa.concat_arrays([pa.array([0]), column.value_lengths().fill_null(0)]))
        entries = pa.LargeListArray.from_arrays(offsets, _as_text(column.flatten()))
        return pc.binary_join_element_wise(text(""), pc.binary_join(entries, text(JOINER)), text(JOINER))
    if isinstance(kind, pa.BaseExtensionType):
        return _as_text(column.storage)
    if pa.types.is_timestamp(kind) and kind.tz:
        column = column.cast(pa.timestamp(kind.unit))  # stored in UTC
    elif pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        column = pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), float(per_second))
    elif pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        return column.cast(TEXT).fill_null(text(""))
    except pa.ArrowInvalid:  # bytes that are not text, such as binary ids
        return pa.array([(value or b"").hex() for value in column.to_pylist()], TEXT)


def _as_cells(column: pa.ChunkedArray) -> Cells:
    array = column.combine_chunks()
    if pa.types.is_integer(array.type) or array.type in (pa.float32(), pa.float64()):
        distinct = array.dictionary_encode(null_encoding="encode")
        spelt = Cells.of(_as_text(distinct.dictionary))
        return Cells(spelt.values, spelt.codes[distinct.indices.to_numpy()])
    return Cells.of(_as_text(array))


def _flattened(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


class _TypedPart(Part):
    def _describe(self, schema: pa.Schema) -> None:
        flat = _flattened(schema.empty_table()).schema
        self.columns = column_names(flat.names, self.name)
        self._stored_names = dict(zip(self.columns, flat.names, strict=True))
        self.typed = frozenset(
            name
            for name, kind in zip(self.columns, flat.types, strict=True)
            if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_duration(kind)
        )

    def _cells(self, table: pa.Table, columns: Sequence[str]) -> list[Cells]:
        table = _flattened(table)
        batch = []
        for name in columns:
            column = table[self._stored_names[name]]
            try:
                batch.append(_as_cells(column))
            except pa.ArrowNotImplementedError:
                raise AutoCTRError(
                    f"{self.name}: column '{name}' has the type {column.type}, which cannot be a feature. "
                    "Add it to data.ignore, or store it as text, numbers or a list of them."
                ) from None
        return batch


def _batch_rows(rows: int, size: int) -> int:
    return max(256, min(BATCH_ROWS, BATCH_BYTES * rows // max(size, 1)))


class ParquetFile(_TypedPart):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self._file: Path | IO[bytes] = path
        with open_bytes(path) as stream:
            if compression_of(path):  # compressed as a whole, and Parquet is read from its end
                with scratch_folder() as folder:
                    self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
                shutil.copyfileobj(stream, self._file)
        self._describe(pq.read_schema(self._file))

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        file = pq.ParquetFile(self._file, buffer_size=1 << 16, pre_buffer=False)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = max(sum(group.total_byte_size for group in groups), file.metadata.num_rows * len(columns) * 8)
        stored = [self._stored_names[name] for name in columns]
        for batch in file.iter_batches(_batch_rows(file.metadata.num_rows, size), columns=stored):
            if len(batch):
                yield self._cells(pa.Table.from_batches([batch]), columns)


def _from_pandas(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types, or whole numbers past 64 bits
        return pa.array(series.map(str, na_action="ignore"), from_pandas=True)


class MemoryTable(_TypedPart):
    reading_keys = ("decimal",)

    def __init__(self, table: Any, name: str) -> None:
        super().__init__(name)
        if hasattr(table, "iloc") and hasattr(table, "columns"):
            arrays = [_from_pandas(series) for _, series in table.items()]
            self._table = pa.Table.from_arrays(arrays, [str(column) for column in table.columns])
        elif hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype"):
            self._table = pa.table(table)
        else:
            raise AutoCTRError(
                f"Expected a path or a pandas, Polars or Arrow table, got {type(table).__name__}."
            )
        self._describe(self._table.schema)

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        step = _batch_rows(1, 8 * len(columns))
        for start in range(0, len(self._table), step):
            yield self._cells(self._table.slice(start, step), columns)

    def digest(self, ignored: Sequence[str]) -> bytes:
        digest = hashlib.sha256(repr((self.columns, sorted(self.typed))).encode())
        skipped = {find(name, self.columns) for name in ignored}
        # An ignored column may still be a group or a time, so only those that cannot be are left out.
        flat = _flattened(self._table.schema.empty_table()).schema.types
        names = [
            name
            for name, kind in zip(self.columns, flat, strict=True)
            if name not in skipped or not pa.types.is_nested(kind)
        ]
        for batch in self.batches(names):
            for cells in batch:
                digest.update(pc.binary_length(cells.values).to_numpy().tobytes() + cells.codes.tobytes())
                digest.update(cells.values.buffers()[2] or b"")
        return digest.digest()
