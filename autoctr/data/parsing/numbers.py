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

WHOLE = "whole"  # in place of a decimal mark: both marks group thousands

_NO_VALUE = ("", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-", "?", "#n/a")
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
_PROBED_VALUES = 200


class Numbers(NamedTuple):
    """One entry per distinct value."""

    values: Floats  # NaN where missing or not a number
    is_text: Mask


def is_missing(values: pa.Array) -> Mask:
    return is_among(pc.ascii_lower(pc.utf8_trim_whitespace(values)), _NO_VALUE + _SPREADSHEET_ERRORS)


def _undecorated(values: pa.Array) -> pa.Array:
    """Without currency and percent signs, and with ordinary digits, spaces and minus signs."""
    decorated = matches(values, _DECORATED) & ~matches(values, r"^[\d.,+-]*\d$")
    if not decorated.any():
        return values
    plain = texts([unicodedata.normalize("NFKC", value) for value in values.filter(decorated).to_pylist()])
    for pattern, replacement in _REWRITES:
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    return pc.replace_with_mask(values, decorated, plain)


def _marks(values: pa.Array) -> tuple[Mask, Mask, str | None]:
    """Which values read with a decimal point, which with a comma, and the mark that they prove."""
    point, comma = matches(values, _PLAIN) | matches(values, _POINT), matches(values, _COMMA)
    if (point & ~comma & matches(values, "[.,]")).any():
        return point, comma, "."
    return point, comma, "," if (comma & ~point).any() else None


def decimal_mark(values: pa.Array) -> str | None:
    """The decimal mark that a column's first values prove, if they are all numbers."""
    values = pc.utf8_trim_whitespace(values[:_PROBED_VALUES])
    if not (may_contain(values, b".", b",") and matches(values, r"\d[.,]\d").any()):
        return None
    point, comma, mark = _marks(_undecorated(values))
    return mark if (point | comma | is_missing(values)).all() else None


def proven_mark(values: pa.Array) -> str | None:
    """The decimal mark that any of a numeric column's values proves."""
    return _marks(_undecorated(pc.utf8_trim_whitespace(values)))[2]


def is_ambiguous(values: pa.Array) -> Mask:
    """Numbers such as 1.234, whose value depends on the decimal mark."""
    return matches(_undecorated(pc.utf8_trim_whitespace(values)), _EITHER)


def could_be_numbers(values: pa.Array) -> bool:
    """A quick look at the first values, so that columns of text are never parsed."""
    head = values[:_PROBED_VALUES]
    return bool((~read_numbers(Cells(head, np.arange(len(head))), ".").is_text).mean() >= 0.5)


def read_numbers(cells: Cells, decimal: str | None) -> Numbers:
    """Each value is read by itself. `decimal` settles only 1,234 and 1.234: a mark, WHOLE, or None."""
    values = pc.utf8_trim_whitespace(cells.values)
    is_number = matches(values, _PLAIN)
    missing = ~is_number if is_number.all() else is_missing(values)
    percent = np.zeros(len(values), bool)
    if decimal in (",", WHOLE) or not (is_number | missing).all():
        percent = to_numpy(pc.ends_with(values, "%"))
        values = _undecorated(values)
        point, comma, _ = _marks(values)
        if decimal is None and (unsure := matches(values, _EITHER) & matches(values, ",")).any():
            row, value = cells.first(unsure)
            raise CellError(
                row,
                f"the comma in '{value}' may mark decimals or thousands. "
                "Set data.decimal to ',' for decimals or to '.' for thousands.",
            )
        as_point = pc.replace_substring_regex(values, "[, ']", "")
        as_comma = pc.replace_substring(pc.replace_substring_regex(values, "[. ']", ""), ",", ".")
        prefers_comma = matches(values, r"\.") if decimal == WHOLE else decimal == ","
        values = pc.if_else(comma & (~point | prefers_comma), as_comma, as_point)
        is_number = point | comma
    numbers = to_numpy(
        (values if is_number.all() else pc.if_else(is_number, values, text("nan"))).cast(pa.float64())
    )
    return Numbers(np.where(percent, numbers / 100, numbers), ~is_number & ~missing)
