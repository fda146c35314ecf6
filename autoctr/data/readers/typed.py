"""The base class of readers whose columns have Arrow types: Parquet, Feather and tables in memory."""

from collections.abc import Collection, Iterator, Sequence

import pyarrow as pa

from autoctr.data.parsing.cells import Cells
from autoctr.data.readers.arrow_text import (
    WideVectorError,
    as_cells,
    is_spark_vector,
)
from autoctr.data.readers.base import BATCH_BYTES, BATCH_ROWS, Reader, column_names
from autoctr.data.readers.names import find
from autoctr.errors import AutoCTRError

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def flattened(table: pa.Table, whole: Collection[str] = ()) -> pa.Table:
    """Turn the fields of structs into dotted columns, except in the columns named in `whole`."""
    if not any(pa.types.is_struct(field.type) and field.name not in whole for field in table.schema):
        return table
    pieces = [table.select([at]) for at in range(table.num_columns)]
    pieces = [one if one.column_names[0] in whole else one.flatten() for one in pieces]
    names = [name for one in pieces for name in one.column_names]
    return flattened(pa.table([column for one in pieces for column in one.columns], names), whole)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_duration(kind)


class TypedReader(Reader):
    def _describe(self, schema: pa.Schema) -> None:
        self._whole = {field.name for field in schema if self._stays_whole(field)}
        flat = flattened(pa.Table.from_batches([], schema), self._whole).schema
        self.columns = column_names(flat.names, self.name)
        self._stored_names = dict(zip(self.columns, flat.names, strict=True))
        kinds = {
            name: kind.value_type if pa.types.is_dictionary(kind) else kind
            for name, kind in zip(self.columns, flat.types, strict=True)
        }
        self.typed = frozenset(name for name, kind in kinds.items() if is_number(kind))
        self.stored_as_text = frozenset(name for name, kind in kinds.items() if kind in TEXT_TYPES)
        self.nested = frozenset(name for name, kind in kinds.items() if pa.types.is_nested(kind))
        self.kinds = {name: "vector" for name, kind in kinds.items() if is_spark_vector(kind)}

    def _stays_whole(self, field: pa.Field) -> bool:
        """A struct's fields are columns, unless it is Spark's vector or training had it as one column."""
        known = self.hints.columns
        if not pa.types.is_struct(field.type) or any(name.startswith(f"{field.name}.") for name in known):
            return False
        is_vector = is_spark_vector(field.type) and not self.hints.raw_keys
        return is_vector or find(field.name, known) is not None

    def _cells(self, table: pa.Table, columns: Sequence[str]) -> list[Cells]:
        table = flattened(table, self._whole)
        return [self._column(name, table[self._stored_names[name]], self.hints.raw_keys) for name in columns]

    def _batches_of(self, table: pa.Table, columns: Sequence[str]) -> Iterator[list[Cells]]:
        step = batch_rows(1, 8 * len(columns))
        for start in range(0, len(table), step):
            yield self._cells(table.slice(start, step), columns)

    def _column(self, name: str, column: pa.ChunkedArray, raw_keys: bool) -> Cells:
        try:
            return as_cells(column, raw_keys)
        except pa.ArrowNotImplementedError:
            problem = f"has the type {column.type}, which cannot be a feature"
        except WideVectorError as error:
            problem = str(error)
        raise AutoCTRError(
            f"{self.name}: column '{name}' {problem}. "
            "Add it to data.ignore, or store it as text, numbers or a list of them."
        )


def batch_rows(rows: int, size: int) -> int:
    """The rows of one batch, given that `rows` rows take `size` bytes."""
    return max(256, min(BATCH_ROWS, BATCH_BYTES * rows // max(size, 1)))
