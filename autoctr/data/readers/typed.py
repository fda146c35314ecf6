"""Typed columns, as Parquet and tables hold them, turned into text. Each value has one spelling."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import JOINER, TEXT, Cells, matches, text, texts, to_numpy
from autoctr.data.readers.base import BATCH_BYTES, BATCH_ROWS, MOST_COLUMNS, Reader, column_names
from autoctr.data.readers.names import find
from autoctr.errors import AutoCTRError

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
PANDAS_TYPES = ("pandas.period", "pandas.interval")
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"  # but not tabs and line breaks
_UTC = ("UTC", "Etc/UTC", "+00:00")
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


class _WideVectorError(Exception):
    pass


def is_binary(kind: pa.DataType) -> bool:
    return kind in _BINARY_TYPES or pa.types.is_fixed_size_binary(kind)


def is_spark_vector(kind: pa.DataType) -> bool:
    parts = {"type", "size", "indices", "values"}
    return pa.types.is_struct(kind) and {field.name for field in kind} == parts


def _is_pair(kind: pa.DataType) -> bool:
    """Whether this is a map's entry, as Polars and older Parquet writers store it."""
    return pa.types.is_struct(kind) and [field.name for field in kind] == ["key", "value"]


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type")


def entry_type(kind: pa.DataType) -> pa.DataType:
    """The type inside any lists and dictionaries."""
    return entry_type(kind.value_type) if _is_list(kind) or pa.types.is_dictionary(kind) else kind


def _cast(column: pa.Array) -> pa.Array:
    words = column if column.type == TEXT else column.cast(TEXT)
    return words.fill_null(text("")) if words.null_count else words


def _spell_bytes(value: bytes) -> str:
    try:
        word = value.decode()
    except UnicodeDecodeError:
        return value.hex()
    return value.hex() if re.search(_CONTROL, word) else word


def _from_bytes(column: pa.Array) -> pa.Array:
    """Printable UTF-8 is text that its writer did not mark as such. Anything else is given in hexadecimal."""
    try:
        words = column.cast(TEXT).fill_null(text(""))
        if not matches(words, _CONTROL).any():
            return words
    except pa.ArrowInvalid:
        pass
    return texts([_spell_bytes(value or b"") for value in column.to_pylist()])


def _from_extension(column: pa.Array, raw_keys: bool) -> pa.Array:
    name = column.type.extension_name
    if name == "arrow.uuid":
        digits = texts([(value or b"").hex() for value in column.storage.to_pylist()])
        dashed = pc.replace_substring_regex(digits, "^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")
        return digits if raw_keys else dashed
    if name in PANDAS_TYPES and not raw_keys:
        # Without the nulls, which would turn an interval's whole numbers into floats.
        words = texts([str(value) for value in column.drop_null().to_pandas()])
        return pc.replace_with_mask(pa.repeat(text(""), len(column)), column.is_valid(), words)
    if name == "arrow.bool8" and not raw_keys:
        return as_text(pc.not_equal(column.storage, 0))
    return as_text(column.storage, raw_keys)


def _joined(lengths: pa.Array, entries: pa.Array) -> pa.Array:
    offsets = np.r_[0, np.cumsum(to_numpy(lengths.fill_null(0)), dtype=np.int64)]
    lists = pa.LargeListArray.from_arrays(offsets, entries)
    return pc.binary_join_element_wise(text(""), pc.binary_join(lists, text(JOINER)), text(JOINER))


def _from_spark_vectors(column: pa.Array) -> pa.Array:
    parts = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    words = as_text(parts["values"])
    is_sparse = parts["size"].is_valid()
    dense = []
    for size, places, numbers in zip(
        *(one.filter(is_sparse).to_pylist() for one in (parts["size"], parts["indices"], words)), strict=True
    ):
        if size > MOST_COLUMNS:
            raise _WideVectorError(f"holds sparse vectors of {size:,} numbers; the limit is {MOST_COLUMNS:,}")
        given = dict(zip(places or (), numbers.split(JOINER)[1:], strict=False))
        dense.append(JOINER + JOINER.join(given.get(place, "0") for place in range(int(size))))
    return pc.replace_with_mask(words, is_sparse, texts(dense))


def _from_struct(column: pa.Array, raw_keys: bool) -> pa.Array:
    """Write a struct as the entries of a map, `name:value`."""
    if is_spark_vector(column.type):
        return _from_spark_vectors(column)
    words = pa.repeat(text(""), len(column))
    for field, values in zip(column.type, column.flatten(), strict=True):
        name = text(f"{JOINER}{field.name}:")
        longer = pc.binary_join_element_wise(words, as_text(values, raw_keys), name)
        words = pc.if_else(values.is_valid(), longer, words)
    return words


def as_text(column: pa.Array, raw_keys: bool = False) -> pa.Array:
    """With `raw_keys`, UUIDs, decimals, times and periods are spelt as Arrow stores them."""
    kind = column.type
    if pa.types.is_integer(kind) or kind in (pa.string(), TEXT):
        return _cast(column)
    if pa.types.is_dictionary(kind):
        return as_text(column.dictionary, raw_keys).take(column.indices).fill_null(text(""))
    if pa.types.is_run_end_encoded(kind):
        return as_text(pc.run_end_decode(column), raw_keys)
    if pa.types.is_map(kind):
        column = column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
    if pa.types.is_map(kind) or (_is_list(kind) and _is_pair(kind.value_type)):
        names, values = (as_text(part, raw_keys) for part in column.flatten().flatten())
        return _joined(column.value_lengths(), pc.binary_join_element_wise(names, values, text(":")))
    if _is_list(kind) and not pa.types.is_struct(entry_type(kind)):
        return _joined(column.value_lengths(), as_text(column.flatten(), raw_keys))
    if pa.types.is_struct(kind):
        return _from_struct(column, raw_keys)
    if isinstance(kind, pa.BaseExtensionType):
        return _from_extension(column, raw_keys)
    if is_binary(kind):
        return _from_bytes(column)
    if pa.types.is_timestamp(kind) and kind.tz not in (None, *_UTC) and not raw_keys:  # keeps the local hour
        return pc.replace_substring_regex(
            _cast(column), r"(?:(\.\d*[1-9])0*|\.0+)?([+-]\d\d)(\d\d)$", r"\1\2:\3"
        )
    if pa.types.is_timestamp(kind) and kind.tz:
        column = column.cast(pa.timestamp(kind.unit))  # stored in UTC
    elif pa.types.is_duration(kind):
        per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
        column = pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), float(per_second))
    elif pa.types.is_floating(kind):
        column = pc.if_else(pc.is_nan(column), None, column)
    words = _cast(column)
    is_padded = pa.types.is_decimal(kind) or pa.types.is_timestamp(kind) or pa.types.is_time(kind)
    if is_padded and not raw_keys:  # Arrow pads fractions with zeros, up to the column's scale
        return pc.replace_substring_regex(words, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    return words


def as_cells(array: pa.Array | pa.ChunkedArray, raw_keys: bool = False) -> Cells:
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_integer(array.type) or array.type in (pa.float32(), pa.float64()):
        distinct = array.dictionary_encode(null_encoding="encode")
        if pa.types.is_integer(array.type):
            return Cells(as_text(distinct.dictionary), distinct.indices.to_numpy())
        spelt = Cells.of(as_text(distinct.dictionary))  # NaN and null become one
        return Cells(spelt.values, spelt.codes[distinct.indices.to_numpy()])
    cells = Cells.of(as_text(array, raw_keys))
    return Cells(cells.values, cells.codes, are_bytes=is_binary(entry_type(array.type)))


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
        known = [*self.hints.columns, *self.hints.joined]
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
        except _WideVectorError as error:
            problem = str(error)
        raise AutoCTRError(
            f"{self.name}: column '{name}' {problem}. "
            "Add it to data.ignore, or store it as text, numbers or a list of them."
        )


def batch_rows(rows: int, size: int) -> int:
    """The rows of one batch, given that `rows` rows take `size` bytes."""
    return max(256, min(BATCH_ROWS, BATCH_BYTES * rows // max(size, 1)))
