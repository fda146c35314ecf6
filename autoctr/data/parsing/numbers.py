"""Numbers as exports and spreadsheets spell them."""

import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import (
    CellError,
    Cells,
    Floats,
    Mask,
    is_among,
    matches,
    may_contain,
    text,
    texts,
    to_numpy,
)

# These stand in place of a decimal mark.
WHOLE = "whole"  # the numbers are whole, so both marks group thousands
MIXED = "mixed"  # both marks are in use, so a number such as 1.234 cannot be read
BY_FILE = "file"  # in a plan: each file's own mark counts

_NO_VALUE = ("", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n", "?", "#n/a")
_DASHES = ("-", "--", "---", "–", "—")
_WITHHELD_SHARE = r"^\s*[<>] ?\d+ ?%\s*$"  # as in ad platforms' reports
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")

_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_POINT = r"^[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?$"  # 1,234.5
_COMMA = r"^[+-]?(\d+,\d+([eE][+-]?\d+)?|[1-9]\d{0,2}([. ']\d{3})+(,\d+)?)$"  # 12,5 and 1.234,5
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234
_DECORATED = r"^[(+\-−]?\p{Sc}? ?[\-−]?\p{Nd}[\p{Nd}.,'’．\p{Zs}]*\p{Sc}?[%)\-]?$"
_REWRITES = (
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
    ("−", "-"),
    ("’", "'"),
    (r" ?\p{Sc} ?| ?%$", ""),
)
PROBED_VALUES = 200


class Numbers(NamedTuple):
    """One entry per distinct value."""

    values: Floats  # NaN where missing or not a number
    is_text: Mask


def is_missing(values: pa.Array) -> Mask:
    words = pc.ascii_lower(pc.utf8_trim_whitespace(values))
    missing = is_among(words, _NO_VALUE + _DASHES + _SPREADSHEET_ERRORS)
    return missing | matches(words, _WITHHELD_SHARE) if may_contain(words, b"%") else missing


def _undecorated(values: pa.Array) -> pa.Array:
    """Remove currency and percent signs, and normalise digits, spaces and minus signs."""
    decorated = matches(values, _DECORATED) & ~matches(values, r"^[\d.,+-]*\d$")
    if not decorated.any():
        return values
    plain = texts([unicodedata.normalize("NFKC", value) for value in values.filter(decorated).to_pylist()])
    for pattern, replacement in _REWRITES:
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    return pc.replace_with_mask(values, decorated, plain)


def _marks(values: pa.Array) -> tuple[Mask, Mask]:
    """Which values are numbers under a decimal point, and which under a decimal comma."""
    return matches(values, _PLAIN) | matches(values, _POINT), matches(values, _COMMA)


def merged_mark(*marks: str | None) -> str | None:
    """The mark that all agree on, MIXED if they differ, or None if none is known."""
    known = set(filter(None, marks))
    return MIXED if len(known) > 1 else next(iter(known), None)


def proven_mark(values: pa.Array) -> str | None:
    """The decimal mark that a numeric column's unambiguous values use: a mark, MIXED or None."""
    values = _undecorated(pc.utf8_trim_whitespace(values))
    point, comma = _marks(values)
    has_point, has_comma = (point & ~comma & matches(values, "[.,]")).any(), (comma & ~point).any()
    return merged_mark("." if has_point else None, "," if has_comma else None)


def is_ambiguous(values: pa.Array) -> Mask:
    """Which values are numbers such as 1.234, whose value depends on the decimal mark."""
    return matches(_undecorated(pc.utf8_trim_whitespace(values)), _EITHER)


def share_of_numbers(values: pa.Array) -> float:
    """The share of the first values that are numbers or missing."""
    head = values[:PROBED_VALUES]
    return float((~read_numbers(Cells(head, np.arange(len(head))), ".").is_text).mean())


def could_be_numbers(values: pa.Array) -> bool:
    """A quick test, so that columns of text are never parsed in full."""
    return share_of_numbers(values) >= 0.5


def _refuse_ambiguous(cells: Cells, values: pa.Array, decimal: str | None) -> None:
    """Where no mark is known, 1.234 is read as programs write it, but 1,234 is refused."""
    unsure = matches(values, _EITHER) & (True if decimal == MIXED else matches(values, ","))
    if not unsure.any():
        return
    row, value = cells.first(unsure)
    if decimal == MIXED:
        raise CellError(
            row,
            f"'{value}' may have a decimal mark or a thousands separator, and the other numbers cannot tell, "
            "since some use a decimal point and some a decimal comma. Write all numbers with one mark, or "
            "set data.decimal to '.' or ',', which then decides such numbers in every column.",
        )
    raise CellError(
        row,
        f"the comma in '{value}' may mark decimals or thousands. "
        "Set data.decimal to ',' for decimals or to '.' for thousands.",
    )


def read_numbers(cells: Cells, decimal: str | None) -> Numbers:
    """Read each value by itself. `decimal` decides only 1,234 and 1.234: a mark, WHOLE, MIXED or None."""
    return Numbers(*cells.mapped(_read_numbers, decimal))


def _read_numbers(cells: Cells, decimal: str | None) -> Numbers:
    values = pc.utf8_trim_whitespace(cells.values)
    is_number = matches(values, _PLAIN)
    missing = ~is_number if is_number.all() else is_missing(values)
    percent = np.zeros(len(values), bool)
    if decimal in (",", WHOLE, MIXED) or not (is_number | missing).all():
        percent = to_numpy(pc.ends_with(values, "%"))
        values = _undecorated(values)
        point, comma = _marks(values)
        if decimal in (None, MIXED):
            _refuse_ambiguous(cells, values, decimal)
        as_point = pc.replace_substring_regex(values, "[, ']", "")
        as_comma = pc.replace_substring(pc.replace_substring_regex(values, "[. ']", ""), ",", ".")
        prefers_comma = matches(values, r"\.") if decimal == WHOLE else decimal == ","
        values = pc.if_else(comma & (~point | prefers_comma), as_comma, as_point)
        is_number = point | comma
    numbers = to_numpy(
        (values if is_number.all() else pc.if_else(is_number, values, text("nan"))).cast(pa.float64())
    )
    return Numbers(np.where(percent, numbers / 100, numbers), ~is_number & ~missing)
