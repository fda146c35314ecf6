"""Deciding what a column holds from its name and values. Labels play no part."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.config.plan import ColumnPlan
from autoctr.data.parsing.cells import Cells, Floats, Locator, Mask, as_keys, is_empty, matches
from autoctr.data.parsing.lists import are_lists, are_weighted, likeliest_separator, proven_separator
from autoctr.data.parsing.numbers import could_be_numbers, read_numbers
from autoctr.data.parsing.times import TIME_PARTS
from autoctr.data.parsing.vectors import are_lists_of_fractions
from autoctr.data.preprocessing.integers import are_ranks, guess_integer_kind
from autoctr.data.readers import names

_NEARLY_UNIQUE = 0.98
_FEWEST_ROWS_FOR_ROW_ID = 30
_CODE = r"^(0\d+|\d{2,}e\d+|\de\d{4,})$"  # 007, and hexadecimal ids that happen to read as 68e12345
_DOTTED_ID = r"^\d{6,}\.\d{9,}$"  # more digits than a float holds
_MOST_VERSIONS = 200
_WITH_UNIT = r"^[-+]?\d[\d.,]*( \pL{1,8}|(kg|km|cm|mm|ms|px|min|sec))$"


@dataclass(frozen=True)
class KindChoice:
    kind: str  # a column kind, or "ignored"
    reason: str
    separator: str | None = None
    warning: str | None = None
    weighted: bool = False
    also: str | None = None  # a second kind that the column is read as
    is_constant: bool = False
    parts: tuple[str, ...] = TIME_PARTS  # of a time

    @classmethod
    def of(cls, planned: ColumnPlan) -> "KindChoice":
        return cls(**dict(planned) | {"reason": planned.reason or "as in data.plan"})

    def as_plan(self) -> ColumnPlan:
        keys = {"kind", "also", "separator", "weighted"}
        keys |= {"ignored": {"reason"}, "time": {"parts"}}.get(self.kind, set())
        return ColumnPlan(**{key: getattr(self, key) for key in keys})


@dataclass(frozen=True)
class ColumnEvidence:
    """All that is known about one column."""

    name: str
    cells: Cells
    training: Cells
    used: Mask  # the rows that are kept, whichever part they go to
    decimal: str | None
    line: Locator
    has_header: bool
    is_stored_as_text: bool  # in a format that could have stored numbers


def is_nearly_unique(training: Cells) -> bool:
    counts = training.counts[~is_empty(training.values)]
    rows = counts.sum()
    return bool(
        rows >= _FEWEST_ROWS_FOR_ROW_ID
        and np.count_nonzero(counts) >= _NEARLY_UNIQUE * rows
        and rows * 2 > len(training)
    )


def _row_id(name: str, reason: str) -> KindChoice:
    warning = f"'{name}' is {reason}, so it is left out. To use it anyway, give it a kind in data.columns."
    return KindChoice("ignored", reason, warning=warning)


def _categorical(name: str, training: Cells, reason: str, warning: str | None = None) -> KindChoice:
    if not is_nearly_unique(training):
        return KindChoice("categorical", reason, warning=warning)
    if warning:
        return KindChoice(
            "ignored", reason, warning=f"{warning} As categories its values are unique, so it is left out."
        )
    return _row_id(name, "nearly unique, like a row id")


def _of_whole_numbers(column: ColumnEvidence, numbers: Floats, present: Mask) -> KindChoice:
    name, training = column.name, column.training
    if is_nearly_unique(training):
        if names.suggests_index(name) and column.has_header:
            return _row_id(name, "an index of the rows")
        span = numbers[present].max() - numbers[present].min() + 1
        if span <= len(column.cells) and not names.suggests_quantity(name):
            return _row_id(name, "a running number, like a row id")
    if names.suggests_id(name):
        return _categorical(name, training, "whole numbers, named like an id")
    if names.suggests_quantity(name):
        return KindChoice("numeric", "whole numbers, named like an amount")
    seen = present & (training.counts > 0)
    values, positions = np.unique(numbers[seen].astype(np.int64), return_inverse=True)
    guess = guess_integer_kind(values, np.bincount(positions, training.counts[seen]).astype(np.int64))
    if not guess.is_doubtful:
        if guess.is_quantity:
            return KindChoice("numeric", guess.reason)
        return _categorical(name, training, guess.reason)
    if is_nearly_unique(training):
        return KindChoice("numeric", "whole numbers that seldom repeat")
    if guess.is_quantity and not are_ranks(values):
        return KindChoice("numeric", f"{guess.reason}; read as categories too", also="categorical")
    reason = "whole numbers that may be ids by falling frequency" if guess.is_quantity else guess.reason
    return KindChoice("categorical", f"{reason}; read as numbers too", also="numeric")


def _codes_with_a_point(column: ColumnEvidence, spelt: pa.Array, numbers: Floats) -> str | None:
    """Why these numbers with fractions are not amounts, if they are not."""
    if names.suggests_quantity(column.name):
        return None
    if matches(spelt, _DOTTED_ID).mean() > 0.5 and (
        column.is_stored_as_text or len(spelt) < len(column.cells) / 2
    ):
        return "too many digits for an amount"
    if "version" in column.name.lower() or (column.is_stored_as_text and names.suggests_id(column.name)):
        return "named like an id or a version"
    # As numbers, 2.1 and 2.10 would be one value.
    merges = len(as_keys(spelt).unique()) > len(np.unique(numbers))
    if merges and len(spelt) <= (_MOST_VERSIONS if column.is_stored_as_text else _MOST_VERSIONS / 10):
        return "codes such as 2.1 and 2.10, which would be equal as numbers"
    return None


def _of_text(name: str, cells: Cells, training: Cells) -> KindChoice:
    values = cells.values.filter(training.counts > 0)
    if separator := proven_separator(values):
        return KindChoice("multi", f"several values in a cell, separated by '{separator}'", separator)
    head = values[:200].filter(~is_empty(values[:200]))
    warning = None
    if len(head) >= 3 and matches(head, _WITH_UNIT).all():
        warning = (
            f"'{name}' holds numbers with a unit, such as '{head[0].as_py()}', and is read as text. "
            "Remove the unit to use it as a number."
        )
    return _categorical(name, training, "text", warning)


def _of_lists(values: pa.Array) -> KindChoice | None:
    if matches(values[:200], "[:=]").any():
        separator = likeliest_separator(values)
        if are_weighted(values, separator):
            return KindChoice("multi", "entries with weights, as name:weight", separator, weighted=True)
    return KindChoice("multi", "lists") if are_lists(values) else None


def infer_kind(column: ColumnEvidence) -> KindChoice:
    """Of the kinds that can read every `used` row, choose the best by the training rows."""
    choice = _infer_kind(column)
    if choice.kind == "multi" and not choice.weighted and are_lists_of_fractions(column.cells.values):
        warning = (
            f"'{column.name}' holds lists of numbers whose lengths differ, so each number is read as a "
            "category. For a vector, give every list the same length."
        )
        return replace(choice, warning=warning)
    return choice


def _infer_kind(column: ColumnEvidence) -> KindChoice:
    name, cells, training = column.name, column.cells, column.training
    present = np.bincount(cells.codes[column.used], minlength=len(cells.values)) > 0
    if choice := _of_lists(cells.values.filter(present)):
        return choice
    if not could_be_numbers(cells.values):
        return _of_text(name, cells, training)

    numbers, is_text = read_numbers(cells, column.decimal)
    is_number = present & ~np.isnan(numbers)
    spelt = pc.utf8_trim_whitespace(cells.values)
    is_code = is_number & matches(spelt, _CODE)
    if (is_text := is_text & present).any():
        choice = _of_text(name, cells, training)
        mostly_numbers = cells.counts[is_text].sum() * 2 < cells.counts[is_number].sum()
        if choice.kind == "multi" or not mostly_numbers or is_code.any() or names.suggests_id(name):
            return choice
        row, value = cells.first(is_text)
        warning = (
            f"'{name}' holds numbers but also text, first '{value}' at {column.line(row)}, so it is not "
            "read as numbers. Give it the kind numeric in data.columns to read the text as missing."
        )
        return _categorical(name, training, "numbers mixed with text", warning)
    if not is_number.any():
        return _categorical(name, training, "text")
    if is_code.any():
        return _categorical(name, training, "codes, such as digits with leading zeros")
    if (numbers[is_number] != np.floor(numbers[is_number])).any():
        if reason := _codes_with_a_point(column, spelt.filter(is_number), numbers[is_number]):
            return _categorical(name, training, reason)
        return KindChoice("numeric", "numbers with fractions")
    if np.abs(numbers[is_number]).max() >= 2**53:
        are_digits = matches(spelt.filter(is_number), r"^-?\d+$").all() and not names.suggests_quantity(name)
        if are_digits or names.suggests_id(name):
            return _categorical(name, training, "too many digits for an amount")
        return KindChoice("numeric", "numbers, some huge or infinite")
    return _of_whole_numbers(column, numbers, is_number)
