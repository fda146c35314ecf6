"""Deciding what a column holds from its name and values. Labels play no part."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from autoctr.data import names
from autoctr.data.building.integers import whole_number_shape
from autoctr.data.values.cells import Cells, Mask, is_empty, matches
from autoctr.data.values.lists import are_lists, proven_separator
from autoctr.data.values.numbers import could_be_numbers, read_numbers

_NEARLY_UNIQUE = 0.98
_FEWEST_ROWS_TO_JUDGE = 30
_CODE = r"^(0\d+|\d{2,}e\d+|\de\d{4,})$"  # 007, and hexadecimal ids that happen to read as 68e12345
_WITH_UNIT = r"^[-+]?\d[\d.,]*( \pL{1,8}|(kg|km|cm|mm|ms|px|min|sec))$"


@dataclass(frozen=True)
class Verdict:
    kind: str  # a column kind, or "ignored"
    reason: str
    separator: str | None = None
    warning: str | None = None


def is_nearly_unique(training: Cells) -> bool:
    counts = training.counts[~is_empty(training.values)]
    rows = counts.sum()
    return bool(
        rows >= _FEWEST_ROWS_TO_JUDGE
        and np.count_nonzero(counts) >= _NEARLY_UNIQUE * rows
        and rows * 2 > len(training)
    )


def _row_id(name: str, reason: str) -> Verdict:
    warning = f"'{name}' is {reason}, so it is left out. To use it anyway, give it a kind in data.columns."
    return Verdict("ignored", reason, warning=warning)


def _categorical(name: str, training: Cells, reason: str, warning: str | None = None) -> Verdict:
    if not is_nearly_unique(training):
        return Verdict("categorical", reason, warning=warning)
    if warning:
        return Verdict(
            "ignored", reason, warning=f"{warning} As categories its values are unique, so it is left out."
        )
    return _row_id(name, "nearly unique, like a row id")


def _of_whole_numbers(
    name: str, numbers: np.ndarray, present: Mask, cells: Cells, training: Cells
) -> Verdict:
    if is_nearly_unique(training):
        if names.suggests_index(name):
            return _row_id(name, "an index of the rows")
        span = numbers[present].max() - numbers[present].min() + 1
        if span <= len(cells) and not names.suggests_quantity(name):
            return _row_id(name, "a running number, like a row id")
    if names.suggests_id(name):
        return _categorical(name, training, "whole numbers, named like an id")
    if names.suggests_quantity(name):
        return Verdict("numeric", "whole numbers, named like an amount")
    seen = present & (training.counts > 0)
    values, positions = np.unique(numbers[seen].astype(np.int64), return_inverse=True)
    shape = whole_number_shape(values, np.bincount(positions, training.counts[seen]).astype(np.int64))
    return (
        Verdict("numeric", shape.reason) if shape.is_quantity else _categorical(name, training, shape.reason)
    )


def _of_text(name: str, cells: Cells, training: Cells) -> Verdict:
    values = cells.values.filter(training.counts > 0)
    if separator := proven_separator(values):
        return Verdict("multi", f"several values in a cell, separated by '{separator}'", separator)
    head = values[:200].filter(~is_empty(values[:200]))
    warning = None
    if len(head) >= 3 and matches(head, _WITH_UNIT).all():
        warning = (
            f"'{name}' holds numbers with a unit, such as '{head[0].as_py()}', and is read as text. "
            "Remove the unit to use it as a number."
        )
    return _categorical(name, training, "text", warning)


def infer_kind(
    name: str, cells: Cells, used: Mask, trains: Mask, decimal: str | None, line: Callable[[int], str]
) -> Verdict:
    """Every `used` row must be readable as the kind; which readable kind is best is judged on `trains`."""
    training = cells[trains]
    present = np.bincount(cells.codes[used], minlength=len(cells.values)) > 0
    if are_lists(cells.values.filter(present)):
        return Verdict("multi", "lists")
    if not could_be_numbers(cells.values):
        return _of_text(name, cells, training)

    numbers, is_text = read_numbers(cells, decimal)
    is_number = present & ~np.isnan(numbers)
    spelt = pc.utf8_trim_whitespace(cells.values)
    is_code = is_number & matches(spelt, _CODE)
    if (is_text := is_text & present).any():
        verdict = _of_text(name, cells, training)
        mostly_numbers = cells.counts[is_text].sum() * 2 < cells.counts[is_number].sum()
        if verdict.kind == "multi" or not mostly_numbers or is_code.any() or names.suggests_id(name):
            return verdict
        row, value = cells.first(is_text)
        warning = (
            f"'{name}' holds numbers but also text, first '{value}' at {line(row)}, so it is not read as "
            "numbers. Give it the kind numeric in data.columns to read the text as missing."
        )
        return _categorical(name, training, "numbers mixed with text", warning)
    if not is_number.any():
        return _categorical(name, training, "text")
    if is_code.any():
        return _categorical(name, training, "codes, such as digits with leading zeros")
    if (numbers[is_number] != np.floor(numbers[is_number])).any():
        return Verdict("numeric", "numbers with fractions")
    if np.abs(numbers[is_number]).max() >= 2**53:
        are_digits = matches(spelt.filter(is_number), r"^-?\d+$").all() and not names.suggests_quantity(name)
        if are_digits or names.suggests_id(name):
            return _categorical(name, training, "too many digits for an amount")
        return Verdict("numeric", "numbers, some huge or infinite")
    return _of_whole_numbers(name, numbers, is_number, cells, training)
