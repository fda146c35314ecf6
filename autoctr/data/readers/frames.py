"""pandas and Polars frames and lists of dicts, as Arrow tables."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import TEXT, texts
from autoctr.data.parsing.numbers import is_ambiguous
from autoctr.data.readers.typed import as_cells, as_text
from autoctr.errors import AutoCTRError

_LISTS = (list, tuple, set, frozenset, np.ndarray)
_PLAIN_COLUMNS = ({str}, {bytes}, {bool}, {int, float})
_NUMBERS_AMONG_TEXT = pa.dictionary(pa.int64(), TEXT)


def _kind(cell: Any) -> object:
    """A key that is equal for cells that fit one Arrow type unchanged. None for a missing cell."""
    if isinstance(cell, _LISTS):
        return list
    if isinstance(cell, Mapping):
        return dict
    is_nan = isinstance(cell, float | np.floating | datetime) and cell != cell
    if cell is None or is_nan or cell is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell.dtype
    return type(cell), isinstance(cell, datetime) and cell.tzinfo is None


def _as_entry(name: Any, value: Any) -> str:
    return f"{name!s}:{'' if value is None else value!s}"


def _as_entries(cell: Any) -> Any:
    return [pair for pair in cell.items() if pair[1] is not None] if isinstance(cell, Mapping) else cell


def _from_lists(cells: Sequence[Any]) -> pa.Array:
    layouts = {(cell.dtype.char, cell.ndim) if isinstance(cell, np.ndarray) else None for cell in cells}
    if layouts in ({("f", 1)}, {("d", 1)}, {("i", 1)}, {("l", 1)}):  # avoids a Python object for each entry
        return pa.array(cells)
    lists = [sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell for cell in cells]
    entries = list(chain.from_iterable(lists))
    if tuple in set(map(type, entries)):  # pandas and Arrow give a map as a list of pairs
        entries = [_as_entry(*one) if type(one) is tuple and len(one) == 2 else one for one in entries]
    return pa.LargeListArray.from_arrays(np.cumsum([0, *map(len, lists)]), _from_objects(entries))


def _fields(records: Sequence[Mapping[Any, Any]]) -> Iterator[tuple[str, pa.Array]]:
    for key in dict.fromkeys(chain.from_iterable(records)):
        cells = [record.get(key) for record in records]
        if any(issubclass(kind, Mapping) for kind in set(map(type, cells))):
            # A dict's own keys become columns, beside one for the rows that hold something else.
            nested = [cell if isinstance(cell, Mapping) else None for cell in cells]
            yield str(key), _from_objects(nested)
            cells = [None if isinstance(cell, Mapping) else cell for cell in cells]
            if not any(map(_kind, cells)):
                continue
        yield str(key), _from_objects(cells)


def _from_dicts(records: Sequence[Mapping[Any, Any]]) -> pa.Array:
    if not (fields := list(_fields(records))):
        return pa.array([{}] * len(records), pa.struct([]))
    names, arrays = zip(*fields, strict=True)
    return pa.StructArray.from_arrays(arrays, names)


def _of_one_kind(kind: object, cells: Sequence[Any]) -> pa.Array:
    if kind is list:
        return _from_lists(cells)
    if kind is dict:
        return _from_dicts(cells)
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # such as whole numbers past 64 bits
        return texts(list(map(str, cells)))


def _as_text_cells(kind: object, cells: Sequence[Any]) -> pa.Array:
    if kind is dict or isinstance(cells[0], bool):
        return texts(list(map(str, cells)))
    array = _of_one_kind(kind, cells)
    if pa.types.is_timestamp(array.type):  # in UTC, and not in the zone of the first
        array = array.cast(pa.timestamp(array.type.unit))
    words = texts(list(map(str, cells))) if array.type == pa.float64() else as_text(array)
    if pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
        # Write 12.345 as 1.2345e+1, which a decimal comma in the column's text cannot change.
        for zeros, digits in enumerate(("", r"\d", r"\d\d")):
            words = pc.replace_substring_regex(
                words, rf"^(-?[1-9])({digits})\.(\d{{3}})$", rf"\1.\2\3e+{zeros}"
            )
    return words


def _from_objects(cells: Sequence[Any]) -> pa.Array:
    """Convert each type of cell apart. Arrow would coerce them to one type, turning True into 1.0."""
    types = set(map(type, cells)) - {NoneType}
    if types == {str}:  # naming the type saves inferring it, and a cast
        return texts(cells)
    if any(types <= plain for plain in _PLAIN_COLUMNS):
        try:
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            pass
    rows: dict[object, list[int]] = defaultdict(list)
    for row, cell in enumerate(cells):
        if (kind := _kind(cell)) is not None:
            rows[kind].append(row)
    if not rows:
        return pa.nulls(len(cells))
    convert = _of_one_kind if len(rows) == 1 else _as_text_cells
    values = pa.concat_arrays([convert(kind, [cells[row] for row in own]) for kind, own in rows.items()])
    places = np.full(len(cells), -1)
    places[np.concatenate(list(rows.values()))] = np.arange(len(values))
    indices = pa.array(places, pa.int64(), mask=places < 0)
    if len(rows) > 1 and any(issubclass(kind, float | np.floating | Decimal) for kind in types):
        return pa.DictionaryArray.from_arrays(indices, values)
    return values.take(indices)


def needs_no_mark(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether this is numbers among text, such as [1.5, ""], in which no text depends on a decimal mark."""
    return column.type == _NUMBERS_AMONG_TEXT and not is_ambiguous(as_cells(column).values).any()


def as_column(cells: Sequence[Any]) -> pa.Array:
    """One column's cells, among which a dict is a list of entries."""
    types = set(map(type, cells))
    if any(issubclass(kind, Mapping) for kind in types):
        cells = list(map(_as_entries, cells))
    if any(issubclass(kind, datetime) for kind in types):
        cells = list(map(_with_own_zone, cells))
    return _from_objects(cells)


def _with_own_zone(cell: Any) -> Any:
    """Arrow would give all times the zone of the first, so those outside UTC become text."""
    if not (isinstance(cell, datetime) and cell.tzinfo):
        return cell
    return str(cell) if cell.utcoffset() else cell.astimezone(UTC)


def with_own_zones(given: Any, table: pa.Table) -> pa.Table:
    """`table` is `as_arrow(given)`, in which a column of datetime objects has lost their zones."""
    are_records = is_records(given)
    kinds = list(given.dtypes) if hasattr(given, "iloc") else []
    for place, field in enumerate(table.schema):
        if (are_records or (kinds and kinds[place] == "object")) and not pa.types.is_nested(field.type):
            cells = [row.get(field.name) for row in given] if are_records else given.iloc[:, place].tolist()
            if any(issubclass(kind, datetime) for kind in set(map(type, cells))):
                table = table.set_column(place, field.name, _from_objects(list(map(_with_own_zone, cells))))
    return table


def _from_pandas(column: Any) -> pa.Array:
    """Convert a pandas Series or Index."""
    column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    if hasattr(column.dtype, "categories"):
        codes = column.codes
        return pa.DictionaryArray.from_arrays(codes, _from_pandas(column.categories), mask=codes < 0)
    if hasattr(column, "sp_values"):  # sparse
        column = np.asarray(column)
    if column.dtype != object:
        try:
            return pa.array(column, from_pandas=True)
        except pa.ArrowException:
            pass
    return _from_objects(column.tolist())


def _arrow_friendly(kind: Any) -> Any:
    """A Polars type with text in place of 128-bit integers, which Arrow lacks."""
    polars = sys.modules["polars"]
    if isinstance(kind, polars.Struct):
        return polars.Struct({field.name: _arrow_friendly(field.dtype) for field in kind.fields})
    if isinstance(kind, polars.List | polars.Array):
        inner = _arrow_friendly(kind.inner)
        return kind if inner == kind.inner else polars.List(inner)
    return polars.String if str(kind) in ("Int128", "UInt128") else kind


def _from_polars(column: Any) -> pa.Array | pa.ChunkedArray:
    if column.dtype.is_object():
        return _from_objects(column.to_list())
    return pa.chunked_array(column.cast(_arrow_friendly(column.dtype)))


def is_records(table: object) -> bool:
    return isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table)


def as_arrow(table: Any, maps: Collection[str] = ()) -> pa.Table:
    """In the columns named in `maps`, a dict is a list of entries. Elsewhere its keys become columns."""
    if is_records(table):
        if maps:
            table = [
                {key: _as_entries(row[key]) if key in maps else row[key] for key in row} for row in table
            ]
        return pa.Table.from_batches([pa.RecordBatch.from_struct_array(_from_dicts(table))])
    if hasattr(table, "iloc") and hasattr(table, "columns"):
        arrays = [_from_pandas(one.map(_as_entries) if name in maps else one) for name, one in table.items()]
        return pa.Table.from_arrays(arrays, [str(column) for column in table.columns])
    if hasattr(table, "get_columns"):
        return pa.Table.from_arrays([_from_polars(series) for series in table.get_columns()], table.columns)
    if hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype"):
        return pa.table(table)
    raise AutoCTRError(
        f"Expected a path, a list of dicts, or a pandas, Polars or Arrow table, got {type(table).__name__}."
    )
