"""A column of text held as its distinct values plus one code per row.

Every format is turned into text, so all of them are understood by the same rules, and those rules
run once per distinct value rather than once per row.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from hashlib import md5
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.parsing.sql import evaluate
from autoctr.data.threads import cached
from autoctr.errors import AutoCTRError

TEXT = pa.large_string()
JOINER = "\x1f"  # precedes each entry of a typed list, and joins the parts of a cross

Mask = NDArray[np.bool_]
Integers = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
PerValue = tuple[NDArray[Any], ...]  # each with an entry for every distinct value
Locator = Callable[[int], str]  # from a row's number to its file and line

_SPELLINGS = {
    **dict.fromkeys(("NaN", "nan", "NULL", "\\N"), ""),
    **dict.fromkeys(("True", "TRUE"), "true"),
    **dict.fromkeys(("False", "FALSE"), "false"),
    "-0": "0",
}
# Hexadecimal ids such as 68e12345 must not match, so the exponent needs a sign or the number a point.
_EXPONENT_FORM = r"^-?\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}$"
_LARGEST_EXACT_WHOLE = 2**53
FEW_VALUES = 256  # up to here, calling Arrow or DuckDB takes longer than the work itself


@cache
def text(value: str) -> pa.Scalar:
    return pa.scalar(value, TEXT)


def texts(values: Sequence[str]) -> pa.Array:
    return pa.array(values, TEXT)


@cache
def constants(values: tuple[str, ...]) -> pa.Array:
    return texts(values)


def to_numpy(array: pa.Array) -> NDArray[Any]:
    return array.to_numpy(zero_copy_only=False)


def matches(values: pa.Array, pattern: str) -> Mask:
    return to_numpy(pc.match_substring_regex(values, pattern))


def is_among(values: pa.Array, options: Sequence[str]) -> Mask:
    return to_numpy(pc.is_in(values, constants(tuple(options))))


def is_empty(values: pa.Array) -> Mask:
    return to_numpy(pc.binary_length(values)) == 0


def may_contain(values: pa.Array, *characters: bytes) -> bool:
    """Search the raw bytes. This is much faster than a regular expression, and rules most columns out."""
    _, offsets, data = values.buffers()
    if data is None or not len(values):
        return False
    ends = np.frombuffer(
        offsets, np.int64 if values.type == TEXT else np.int32, values.offset + len(values) + 1
    )
    raw = data[ends[values.offset] : ends[-1]].to_pybytes()  # a slice shares its buffer with other values
    return any(character in raw for character in characters)


def stable_hash(values: pa.Array) -> NDArray[np.uint64]:
    """The first eight bytes of each value's MD5, little-endian, which any language can reproduce."""
    if len(values) <= FEW_VALUES:
        digests = (md5(value.encode(), usedforsecurity=False).digest()[:8] for value in to_numpy(values))
        return np.frombuffer(b"".join(digests), "<u8")
    return to_numpy(evaluate("md5_number_upper(v)", values))


def _spell_number(spelling: str) -> str:
    number = float(spelling)
    if number.is_integer() and abs(number) < _LARGEST_EXACT_WHOLE:
        return str(int(number))
    return np.format_float_positional(number, trim="-")


def are_plain_keys(words: Sequence[str]) -> bool:
    """A quick test that no rule of `as_keys` applies: printable ASCII, with no space, point or exponent."""
    joined = "".join(words)
    return (
        joined.isascii()
        and joined.isprintable()
        and not any(mark in joined for mark in (" ", ".", "+", "e-", "E-"))
        and _SPELLINGS.keys().isdisjoint(words)
    )


def as_keys(values: pa.Array) -> pa.Array:
    """One spelling for what different tools write differently: 7, 7.0 and 7e+00; True and true."""
    if len(values) <= FEW_VALUES and are_plain_keys(to_numpy(values).tolist()):
        return values
    values = pc.utf8_trim_whitespace(values)
    if may_contain(values, b"\xa0"):  # the last byte of a no-break space
        values = pc.replace_substring(values, "\u00a0", " ")
    if may_contain(values, b".", b"+", b"-"):
        values = pc.replace_substring_regex(values, r"^(-?(?:0|[1-9]\d*))\.0+$", r"\1")
        if (exponents := matches(values, _EXPONENT_FORM)).any():
            plain = [_spell_number(value) for value in values.filter(exponents).to_pylist()]
            values = pc.replace_with_mask(values, exponents, texts(plain))
    respelt = pc.index_in(values, constants(tuple(_SPELLINGS)))
    if respelt.null_count == len(values):
        return values
    return pc.coalesce(texts(list(_SPELLINGS.values())).take(respelt), values)


@dataclass(frozen=True)
class Cells:
    values: pa.Array  # distinct, with no nulls
    codes: Integers  # [rows]; positions in `values`
    are_bytes: bool = False  # stored as bytes, so each value is their text or their hexadecimal digits

    @classmethod
    def of(cls, column: pa.Array) -> Cells:
        """Build from a text or dictionary array that has no nulls."""
        if not pa.types.is_dictionary(column.type):
            column = column.dictionary_encode()
        values = column.dictionary
        return cls(values if values.type == TEXT else values.cast(TEXT), column.indices.to_numpy())

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Cells:
        """Some of the rows. `values` stays whole, so it may list values that no row has."""
        return Cells(self.values, self.codes[rows], self.are_bytes)

    def renamed(self, values: pa.Array) -> Cells:
        """Each value replaced by its counterpart in `values`, merging those that become equal."""
        if values is self.values or values.equals(self.values):
            return self
        merged = Cells.of(values)
        return Cells(merged.values, merged.codes[self.codes])

    @cached
    def keys(self) -> Cells:
        """The cells as categories: spellings of one value, such as 7 and 7.0, are merged."""
        merged = self.renamed(as_keys(self.values))
        return Cells(merged.values, merged.codes)  # never `self`: a cycle would delay freeing the arrays

    @cached
    def value_keys(self) -> Cells:
        """As `keys`, with a code for each value instead of each row."""
        return Cells(self.values, np.arange(len(self.values), dtype=np.int32)).keys

    def mapped(self, function: Callable[..., PerValue], *arguments: Hashable) -> PerValue:
        """`function` must read each value by itself, since the batches of a log may share its results."""
        return function(self, *arguments)

    @cached
    def counts(self) -> NDArray[np.int64]:
        """Rows per value."""
        return np.bincount(self.codes, minlength=len(self.values))

    def compacted(self) -> Cells:
        """Drop the values that no row has."""
        used = self.counts > 0
        codes = (np.cumsum(used, dtype=np.int32) - 1)[self.codes]
        return Cells(self.values.filter(used), codes, self.are_bytes)

    def first(self, chosen: Mask) -> tuple[int, str]:
        """The first row whose value is among the `chosen` values, and that value, shortened for a message."""
        row = int(chosen[self.codes].argmax())
        value: str = self.values[int(self.codes[row])].as_py()
        return row, value if len(value) <= 60 else f"{value[:57]}..."

    def to_arrow(self) -> pa.Array:
        return self.values.take(self.codes)


def keys_of(columns: Mapping[str, Cells]) -> dict[str, Cells]:
    """Each column's `keys`. Small columns are converted together, since Arrow's overhead is per call."""
    small = {name: cells for name, cells in columns.items() if len(cells.values) <= FEW_VALUES}
    if len(small) < 2:
        return {name: cells.keys for name, cells in columns.items()}
    joined = as_keys(pa.concat_arrays([texts([]), *(cells.values for cells in small.values())]))
    keys, start = {name: cells.keys for name, cells in columns.items() if name not in small}, 0
    for name, cells in small.items():
        keys[name] = cells.renamed(joined.slice(start, len(cells.values)))
        start += len(cells.values)
    return keys


def cross(columns: Sequence[Cells]) -> Cells:
    """Each row's values, joined."""
    crossed = columns[0]
    for column in columns[1:]:
        width = len(column.values)
        pairs = pa.array(crossed.codes.astype(np.int64) * width + column.codes).dictionary_encode()
        left, right = np.divmod(pairs.dictionary.to_numpy(), width)
        joined = pc.binary_join_element_wise(
            crossed.values.take(left), column.values.take(right), text(JOINER)
        )
        distinct = Cells.of(joined)
        crossed = Cells(distinct.values, distinct.codes[pairs.indices.to_numpy()])
    return crossed


class CellError(Exception):
    """A cell that cannot be read. `locating_errors` turns `row` into a file and line."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


@contextmanager
def locating_errors(place: Locator, column: str, first_row: int = 0) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        raise AutoCTRError(f"{place(first_row + error.row)}, column '{column}': {error}") from None
