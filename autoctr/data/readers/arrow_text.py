"""Arrow columns as text. A value has one spelling, whatever else its column holds."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import JOINER, TEXT, Cells, matches, text, texts, to_numpy
from autoctr.data.readers.base import MOST_COLUMNS

PANDAS_TYPES = ("pandas.period", "pandas.interval")
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"  # but not tabs and line breaks
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


class WideVectorError(Exception):
    pass


def is_binary(kind: pa.DataType) -> bool:
    return kind in _BINARY_TYPES or pa.types.is_fixed_size_binary(kind)


def is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and {field.name for field in kind} == {
        "type",
        "size",
        "indices",
        "values",
    }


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
            raise WideVectorError(f"holds sparse vectors of {size:,} numbers; the limit is {MOST_COLUMNS:,}")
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
