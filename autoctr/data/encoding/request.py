"""Encoding a few rows quickly. Cells that the cache lacks go through `BatchEncoder`, like those of a file."""

import re
from array import array
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from struct import Struct
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from autoctr.data.encoding.cell_cache import GroupCache, cache_keys
from autoctr.data.encoding.decimals import DecimalMarks
from autoctr.data.encoding.field_groups import FieldGroup
from autoctr.data.encoding.issues import EncodingIssues
from autoctr.data.encoding.stream import EncodedChunk
from autoctr.data.encoding.tables import EncodingTables
from autoctr.data.encoding.transform import BatchEncoder, ids_of_plain_cells
from autoctr.data.joins.source import Unmatched, own_copy, with_joined
from autoctr.data.joins.table import SideTable
from autoctr.data.parsing.cells import JOINER, CellError, Cells, Locator, Mask, may_contain, to_numpy
from autoctr.data.parsing.numbers import BY_FILE, is_ambiguous
from autoctr.data.readers import names
from autoctr.data.readers.base import LONGEST_CELL
from autoctr.data.readers.batch import CellBatch
from autoctr.data.readers.cell_lists import CellLists, cells_from_list
from autoctr.data.schema import Rows, Schema
from autoctr.errors import AutoCTRError

NO_CONTEXT = CellLists({}, 1)
FEW_ROWS = 1024
_NUMBERS = frozenset({float, int, NoneType})
_ANY_NUMBERS = _NUMBERS | {np.float64, np.int32, np.int64}
_DIGITS = re.compile("0|-?[1-9][0-9]{0,14}")
_WORDS = frozenset({str, int, np.str_, np.int32, np.int64, NoneType})
_FLOAT64 = Struct("d")
_NO_COLUMNS = pa.table({})


@dataclass(frozen=True)
class EncodedRequest:
    """Stands for an `EncodedStream` of one chunk."""

    encoded: Rows
    schema: Schema
    warnings: list[str]
    unmatched: dict[str, float]
    context: Collection[str] = ()  # the columns that all rows share

    def __iter__(self) -> Iterator[EncodedChunk]:
        yield EncodedChunk(self.encoded, _NO_COLUMNS)

    @property
    def rows(self) -> int:
        return len(self.encoded)

    @cached_property
    def unseen(self) -> dict[str, float]:
        issues = EncodingIssues()
        for field, ids in zip(self.schema.categorical, self.encoded.ids.T, strict=True):
            issues.note_ids(field.name, ids)
        for sequence, span in self.schema.sequence_spans():
            issues.note_ids(sequence.name, self.encoded.sequences[:, span])
        return issues.unseen


def has_positions(encoder: EncodingTables, rows: Any) -> bool:
    """Whether rows in memory give the column of `data.position`, which only a stream reads."""
    if not (rule := encoder.plan.position):
        return False
    if isinstance(rows, list | tuple):
        columns = {key for row in rows if isinstance(row, Mapping) for key in row}
    else:
        columns = set(
            rows if isinstance(rows, Mapping) else getattr(rows, "column_names", getattr(rows, "columns", ()))
        )
    return bool(names.find(rule.column, list(map(str, columns))))


def read_request(encoder: EncodingTables, rows: object) -> EncodedRequest | None:
    """None unless these are a few rows in memory that raise no error. A stream is more forgiving."""
    if isinstance(rows, str) or not isinstance(rows, Sized) or not 0 < len(rows) <= FEW_ROWS:
        return None
    if has_positions(encoder, rows):
        return None
    picker = encoder.cache.picker
    try:
        batches = list(picker.batches(rows))
        if len(batches) == 1 and len(batches[0].columns) == len(picker.wanted):
            return encode_request(encoder, NO_CONTEXT, batches[0], "row")
    except AutoCTRError:
        pass
    return None


def encode_request(encoder: EncodingTables, context: CellLists, own: CellLists, noun: str) -> EncodedRequest:
    """The one row of `context` belongs to each of `own`. A cell that cannot be read is an error."""
    return _Request(encoder, context, own, noun).encode()


class _Request:
    def __init__(self, encoder: EncodingTables, context: CellLists, own: CellLists, noun: str) -> None:
        self._encoder, self._context, self._own, self._noun = encoder, context, own, noun
        self._optional = context.optional | own.optional  # the rows' own cells for joined columns
        self._columns = context.columns | own.columns | self._optional
        self._warnings: list[str] = []
        self._unmatched: dict[str, float] = {}

    def encode(self) -> EncodedRequest:
        cache, size = self._encoder.cache, self._own.size
        flat = np.empty((size, len(cache.layout.owners)))
        for cached in cache.groups:
            flat[:, cached.group.slots] = np.frombuffer(self._through_cache(cached)).reshape(-1, cached.width)
        recency = None
        if cache.recency and self._encoder.event_log:
            columns = [self._columns[name] for name in self._given(cache.recency)]
            recency = self._transform(cache.recency, columns, range(size))[0].recency
        rows = cache.layout.rows(flat, recency)
        return EncodedRequest(
            rows,
            self._encoder.schema,
            list(dict.fromkeys(self._warnings)),
            self._unmatched,
            self._context.columns,
        )

    def _given(self, group: FieldGroup) -> Sequence[str]:
        """The group's columns in this request. A row's own cells count if a side table lacks its key."""
        if not self._optional:
            return group.columns
        joined = {name for table in self._tables(group) for name in table.columns}
        return [*group.columns, *(name for name in self._optional if name in joined)]

    def _tables(self, group: FieldGroup) -> list[SideTable]:
        return [one for one in self._encoder.side_tables if not one.columns.keys().isdisjoint(group.needed)]

    def _through_cache(self, cached: GroupCache) -> bytes:
        """float64 [rows, slots], or [1, slots] if the context has all of the group's columns."""
        given = self._given(cached.group)
        columns = [self._columns[name] for name in given]
        if cached.is_one_number and _NUMBERS.issuperset(map(type, columns[0])) and cached.allows(columns[0]):
            try:  # a number that is written out and read back is itself
                return array("d", [nan if cell is None else cell for cell in columns[0]]).tobytes()
            except OverflowError:
                pass
        if columns[1:] and (size := max(map(len, columns))) > 1:
            columns = [cells * size if len(cells) == 1 else cells for cells in columns]
        keys = cache_keys(columns)
        if optional := tuple(given[len(cached.group.columns) :]):
            keys = [(optional, key) for key in keys]
        found: list[Any] = list(map(cached.known.get, keys))
        if not all(found):
            found = self._completed(cached, found, keys, columns)
        return b"".join(found)

    def _completed(
        self, cached: GroupCache, found: list[Any], keys: list[Any], columns: list[list[Any]]
    ) -> list[bytes]:
        rows: Sequence[int] = range(len(found))
        if any(found):
            rows = [row for row in rows if found[row] is None]
            keys, *columns = ([cells[row] for row in rows] for cells in (keys, *columns))
        if shortcut := (self._whole_numbers if cached.is_both_ways else self._plain_ids)(cached, columns[0]):
            encodings, text_bytes = shortcut
            uncached: Sequence[int] = ()
        else:
            encoded, has_warning, text_bytes = self._transform(cached.group, columns, rows)
            flat = np.ascontiguousarray(self._encoder.cache.layout.flattened(encoded))
            encodings = flat.view(f"V{8 * cached.width}").ravel().tolist()
            # A warning must come again, and bytes among other types are looked up in fewer spellings.
            uncached = (has_warning | any(map(_mixes_bytes, columns))).nonzero()[0].tolist()
        if len(rows) <= FEW_ROWS:
            entries = dict(zip(keys, encodings, strict=True))
            for row in uncached:
                entries.pop(keys[row], None)
            cached.add(entries, 8 * cached.width * len(rows) + text_bytes)
        if len(rows) == len(found):
            return encodings
        for row, encoding in zip(rows, encodings, strict=True):
            found[row] = encoding
        return found

    def _plain_ids(self, cached: GroupCache, cells: list[Any]) -> tuple[list[bytes], int] | None:
        """The encodings and the length of their text, if the cells are ids that need no reading."""
        if cached.vocabulary is None or not (types := set(map(type, cells))) <= _WORDS:
            return None
        try:
            words = cells if types == {str} else ["" if cell is None else str(cell) for cell in cells]
            length = len("".join(words))
            ids = (
                ids_of_plain_cells(self._encoder, cached.vocabulary, words)
                if length <= LONGEST_CELL
                else None
            )
        except ValueError:  # half of a surrogate pair, or a number with thousands of digits
            return None
        return None if ids is None else (list(map(_FLOAT64.pack, ids)), length)

    def _whole_numbers(self, cached: GroupCache, cells: list[Any]) -> tuple[list[bytes], int] | None:
        """As `_plain_ids`, for a column that is read both ways: each encoding is an id and a number."""
        cells = [int(cell) if type(cell) is str and _DIGITS.fullmatch(cell) else cell for cell in cells]
        if not _ANY_NUMBERS.issuperset(map(type, cells)):
            return None
        wholes = [None if cell is None or cell != cell else cell for cell in cells]
        if not all(one is None or (abs(one) < 10**15 and one == int(one)) for one in wholes):
            return None
        if not (found := self._plain_ids(cached, [one if one is None else int(one) for one in wholes])):
            return None
        numbers = (_FLOAT64.pack(nan if one is None else one) for one in wholes)
        return list(map(bytes.__add__, found[0], numbers)), found[1]

    def _place(self, columns: Sequence[str], row: int) -> str:
        if {*self._own.columns, *self._own.optional}.isdisjoint(columns):
            return "the context"
        return f"{self._noun} {self._own.first_row + row + 1}"

    def _transform(
        self, group: FieldGroup, columns: Sequence[list[Any]], rows: Sequence[int]
    ) -> tuple[Rows, Mask, int]:
        """Encode these `rows` of the request. Also say which may have caused a warning, and their bytes."""

        def place(number: int) -> str:
            return self._place(group.columns, rows[number])

        encoder, batch = self._encoder, self._batch(group, columns, rows)
        text_bytes, has_warning = sum(map(_text_bytes, batch.columns.values())), np.zeros(len(rows), bool)
        is_own: dict[str, Mask] = {}
        if len(group.needed) > len(group.columns):
            batch, is_own = self._joined(group, batch, place, has_warning)
        marks = DecimalMarks(group.plan, None)
        transform = BatchEncoder(encoder, place, marks, plan=group.plan)
        encoded, issues = transform(batch, np.ones(len(rows), bool), None), transform.issues
        for (name, expected), bad in issues.unreadable.items():
            is_given = is_own[name][bad.row] if name in is_own else name in group.columns
            if is_given and not expected.may_be_new:  # a side table's are not the request's fault
                value = bad.value.replace(JOINER, " ").strip()
                raise AutoCTRError(
                    f"{self._place([name], rows[bad.row])}, column '{name}': '{value}' is not a "
                    f"{expected.noun}. Correct it, or give a null if there is no value."
                )
        warnings = [
            *marks.warnings.values(),
            *issues.unreadable_warnings(place),
            *issues.spelling_warnings(encoder.vocabularies),
        ]
        if encoder.event_log and transform.rows_lacking_events:
            warnings.append(encoder.event_log.lacking_warning(transform.rows_lacking_events))
        if warnings:
            self._warnings += warnings
            has_warning[:] = True
        return encoded, has_warning, text_bytes

    def _joined(
        self, group: FieldGroup, batch: CellBatch, place: Locator, has_warning: Mask
    ) -> tuple[CellBatch, dict[str, Mask]]:
        """Also, for each joined column, the rows that keep their own cells."""
        counts, size = list(map(Unmatched, self._tables(group))), self._own.size
        is_own: dict[str, Mask] = {}
        batch = with_joined(batch, counts, group.needed)
        for one in counts:
            assert one.is_warned_of is not None and one.is_new is not None
            has_warning |= one.is_warned_of
            is_own |= dict.fromkeys(one.table.columns, one.is_new)
            self._warnings += one.overruled_warnings()
            if one.count and one.table.plan.name not in self._unmatched:
                is_shared = {*self._own.columns, *self._own.optional}.isdisjoint(self._given(group))
                one.count *= size if is_shared and len(batch) == 1 else 1
                self._unmatched[one.table.plan.name] = one.count / size
                self._warnings.append(one.warning(size, place))
        return batch, is_own

    def _batch(self, group: FieldGroup, columns: Sequence[list[Any]], rows: Sequence[int]) -> CellBatch:
        read, typed = {}, set()
        for name, cells in zip(self._given(group), columns, strict=True):
            try:
                own, are_numbers = _checked_cells(self._encoder, name, cells)
            except CellError as error:
                raise AutoCTRError(
                    f"{self._place([name], rows[error.row])}, column '{name}': {error}"
                ) from None
            key = own_copy(name) if name in self._optional else name
            read[key] = own if len(own) == len(rows) else replace(own, codes=own.codes.repeat(len(rows)))
            if are_numbers:
                typed.add(key)
        return CellBatch(read, {name: "." if name in typed else None for name in read}, 0, frozenset(typed))


def _mixes_bytes(cells: list[Any]) -> bool:
    types = set(map(type, cells))
    return bytes in types and not types <= {bytes, NoneType}


def _text_bytes(cells: Cells) -> int:
    size: int = cells.values.get_total_buffer_size()
    return size


def _checked_cells(encoder: EncodingTables, name: str, cells: list[Any]) -> tuple[Cells, bool]:
    plan = encoder.plan
    try:
        read, are_numbers = cells_from_list(cells, plan.raw_keys)
    except (pa.ArrowException, ValueError, TypeError, RecursionError):
        for row, cell in enumerate(cells) if cells[1:] else ():
            try:
                _checked_cells(encoder, name, [cell])
            except CellError as error:
                raise CellError(row, str(error)) from None
        raise CellError(0, "the value is not text, a number or a list of them.") from None
    if _text_bytes(read) > LONGEST_CELL:
        _refuse(read, lambda word: len(word) > LONGEST_CELL, f"it is over {LONGEST_CELL:,} characters long.")
    if name not in plan.separators and may_contain(read.values, JOINER.encode()):
        vocabulary = encoder.vocabularies.get(name)
        if not (
            (vocabulary and vocabulary.holds_lists) or any(one.name == name for one in plan.fields.vectors)
        ):
            _refuse(read, lambda word: word.startswith(JOINER), "expected one value, got a list or a dict.")
    if plan.decimal_of(name) == BY_FILE and not are_numbers and is_ambiguous(read.values).any():
        raise CellError(0, "this model takes the decimal mark from the other rows.")
    return read, are_numbers


def _refuse(cells: Cells, is_bad: Callable[[str], bool], problem: str) -> None:
    if (chosen := np.array(list(map(is_bad, to_numpy(cells.values))))).any():
        raise CellError(cells.first(chosen)[0], problem)
