"""The rules of `kinds` that look at a column's values. What they cannot tell apart is read both ways."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from autoctr.config.plan import Rewrite
from autoctr.data.parsing.cells import as_keys, is_empty, matches, may_contain
from autoctr.data.parsing.flags import are_flags, flag_places
from autoctr.data.parsing.lists import are_lists, are_weighted, likeliest_separator, proven_separator
from autoctr.data.parsing.numbers import PROBED_VALUES, is_ambiguous, is_missing
from autoctr.data.parsing.rewriting import units_of, without_unit
from autoctr.data.parsing.times import (
    LOCAL_PARTS,
    SEVERAL_TIMES,
    TIME_OF_DAY,
    TIME_PARTS,
    has_several_zones,
    unreadable_times,
)
from autoctr.data.parsing.vectors import are_vectors
from autoctr.data.preprocessing.evidence import ColumnEvidence, KindChoice
from autoctr.data.readers import names

_CODE = r"^(0\d+|\d{2,}e\d+|\de\d{4,})$"  # 007, and hexadecimal ids that happen to read as 68e12345
_DOTTED_ID = r"^\d{6,}\.\d{9,}$"  # more digits than a float holds
_MOST_VERSIONS = 200
_STRAY_TEXT = 0.01  # the share of rows up to which text among numbers is only a missing number
_DATE = r"(^|\D)((19|20)\d\d\D+\d\d?\D+\d|\d\d?\D+\d\d?\D+(19|20)\d\d|\d\d?\W*\pL{3,}\D+(19|20)\d\d)"
_DAY_AND_CLOCK = r"^(\pL{3,} +\d\d? \d\d:|\d\d[-/.]\d\d )\d\d:\d\d"  # without a year
_LONG_TEXT = ".{60}"


def _row_id(column: ColumnEvidence, reason: str) -> KindChoice:
    warning = (
        f"'{column.name}' is {reason}, so it is left out. To use it anyway, give it a kind in data.columns."
    )
    return KindChoice("ignored", reason, warning=warning)


def _categories(column: ColumnEvidence, reason: str) -> KindChoice:
    if column.is_nearly_unique:
        return _row_id(column, "nearly unique, like a row id")
    return KindChoice("categorical", reason, rewrite=flag_rewrite(column, has_table=True))


def _both_ways(column: ColumnEvidence, reason: str, rewrite: Rewrite | None = None) -> KindChoice:
    if column.is_nearly_unique:
        return KindChoice("numeric", f"{reason} that seldom repeat")
    return KindChoice("numeric", f"{reason}; read as categories too", also="categorical", rewrite=rewrite)


def flag_rewrite(column: ColumnEvidence, *, has_table: bool) -> Rewrite | None:
    """A flag's table finds its other spellings. Without a table, or with two spellings, it is rewritten."""
    keys = column.keys.values.filter(column.keys.counts > 0)
    return "flag" if are_flags(keys) and not (has_table and flag_places(keys.to_pylist())) else None


def time_parts(column: ColumnEvidence) -> tuple[str, ...]:
    assert column.time is not None
    return TIME_PARTS + LOCAL_PARTS * has_several_zones(column.cells[column.trains].compacted(), column.time)


def vector(column: ColumnEvidence) -> KindChoice | None:
    """Only the first values are read, to save memory."""
    if kind := column.kind_by_format:
        return KindChoice(kind, "fixed by the file's format") if kind == "vector" else None
    head = column.staged.head(column.name)
    if len(head) < 2 or column.time or not column.staged.holds_vectors(column.name):
        return None
    if are_vectors(head):
        return KindChoice("vector", "lists of numbers of one length")
    return KindChoice("vector", "lists of fractions, filled with zeros or cut", padded=True)


def constant(column: ColumnEvidence) -> KindChoice | None:
    if np.count_nonzero(column.keys.counts) > 1:
        return None
    is_blank = column.keys.counts[is_empty(column.keys.values)].any()
    return KindChoice("ignored", "empty" if is_blank else "constant", is_constant=True)


def time(column: ColumnEvidence) -> KindChoice | None:
    if column.time is None or column.time.is_counter:
        return None
    return KindChoice("time", column.time.describe(), parts=time_parts(column))


def lists(column: ColumnEvidence) -> KindChoice | None:
    values = column.cells.values.filter(column.is_used)
    if matches(values[:PROBED_VALUES], "[:=]").any():
        separator = likeliest_separator(values)
        if are_weighted(values, separator) and not _looks_like_times(column):
            return KindChoice("multi", "entries with weights, as name:weight", separator, weighted=True)
    return KindChoice("multi", "lists") if are_lists(values) else None


def _looks_like_times(column: ColumnEvidence) -> bool:
    """Under a time's name a date will do, or digits that never repeat.

    Under any other but an id's, it takes a date and a clock.
    """
    head = column.training_values[:PROBED_VALUES]
    head = head.filter(~is_missing(head))
    if not (names.suggests_time(column.name) or may_contain(head, b":")):
        return False
    alike = matches(head, _DATE) | matches(head, _DAY_AND_CLOCK)
    if not names.suggests_time(column.name):
        alike &= matches(head, r"\d:\d\d")
    elif column.is_nearly_unique:
        alike |= matches(head, r"(\d+\D+){2}\d")
    alike &= ~matches(head, f"{SEVERAL_TIMES}|{TIME_OF_DAY}|{_LONG_TEXT}")
    return 2 * int(alike.sum()) > len(head) and not names.suggests_id(column.name)


def unreadable_time(column: ColumnEvidence) -> None:
    """Read as categories or left out, such a column would hide that the log has an order."""
    if not column.is_number.any() and _looks_like_times(column):
        raise unreadable_times(column.cells)


def with_unit(column: ColumnEvidence) -> KindChoice | None:
    units = units_of(column.cells.values.filter(column.is_used))
    if not units or len(column.training_values) < 3 or names.suggests_id(column.name):
        return None
    bare = without_unit(column.cells, units[0]).values
    is_unclear = may_contain(bare, b",") and is_ambiguous(bare).any() and not column.config.decimal
    if len(units) == 1 and not is_unclear:
        return replace(_both_ways(column, f"numbers in {units[0]}"), rewrite=f"unit {units[0]}")
    choice = _categories(column, "text")
    cause, remedy = "units that differ", "Write them in one unit"
    if len(units) == 1:
        cause, remedy = "a unit and an unclear decimal mark", "Set data.decimal"
    fate = "left out" if choice.kind == "ignored" else "read as text"
    warning = f"'{column.name}' holds numbers with {cause}, and is {fate}. {remedy} to use it as a number."
    return replace(choice, warning=warning)


def text(column: ColumnEvidence) -> KindChoice | None:
    values = column.training_values
    if column.is_number.any() and not column.numbers.is_text.any():
        return None
    if separator := proven_separator(values):
        return KindChoice("multi", f"several values in a cell, separated by '{separator}'", separator)
    return None if column.is_number.any() else _categories(column, "text")


def codes(column: ColumnEvidence) -> KindChoice | None:
    spelt = pc.utf8_trim_whitespace(column.cells.values.filter(column.is_number))
    if names.suggests_id(column.name):
        return _categories(column, "named like an id")
    if matches(spelt, _CODE).any():
        return _categories(column, "codes, such as digits with leading zeros")
    if np.nanmax(np.abs(column.numbers.values)) >= 2**53 and matches(spelt, r"^-?\d+$").all():
        return _categories(column, "too many digits for an amount")
    return None


def fractions(column: ColumnEvidence) -> KindChoice | None:
    numbers = column.numbers.values[column.is_number]
    if (numbers == np.floor(numbers)).all() and np.abs(numbers).max() < 2**53:
        return None
    spelt = as_keys(column.cells.values.filter(column.is_number))
    # As numbers, 2.1 and 2.10 are one value.
    merges = len(spelt) <= _MOST_VERSIONS and len(spelt.unique()) > len(np.unique(numbers))
    is_dotted = matches(spelt, _DOTTED_ID).mean() > 0.5
    if merges or is_dotted or names.suggests_version(column.name):
        return _both_ways(column, "amounts, versions or ids")
    if column.cells.counts[column.numbers.is_text].sum() > _STRAY_TEXT * len(column.cells):
        return _both_ways(column, "numbers and words")
    return KindChoice("numeric", "numbers with fractions")


def row_number(column: ColumnEvidence) -> KindChoice | None:
    if not column.is_nearly_unique:
        return None
    if names.suggests_index(column.name) and column.staged.sources[0].parts[0].has_header is not False:
        return _row_id(column, "an index of the rows")
    span = np.ptp(column.numbers.values[column.is_number]) + 1
    return _row_id(column, "a running number, like a row id") if span <= len(column.cells) else None


def whole_numbers(column: ColumnEvidence) -> KindChoice:
    if len(np.unique(column.numbers.values[column.is_number])) <= 2:
        return _categories(column, "only two numbers")
    return _both_ways(column, "whole numbers", "digits")
