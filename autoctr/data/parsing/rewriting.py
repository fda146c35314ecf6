"""Rewriting flags, whole numbers and numbers with a unit, so that each has one key however it is spelt."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.config.plan import Rewrite
from autoctr.data.parsing.cells import TEXT, Cells, matches, text
from autoctr.data.parsing.flags import as_flags
from autoctr.data.parsing.numbers import PROBED_VALUES, is_missing, read_numbers

# A letter that touches digits is more often part of a code, as in 1080p or 4G.
_WITH_UNIT = r"^\s*[-+]?\d[\d.,]*(?P<unit>\pZ\pL{1,8}|kg|km|cm|mm|ms|px|min|sec)\s*$"
_MAY_HAVE_UNIT = r"[^!-~]|kg|km|cm|mm|ms|px|min|sec"  # far quicker to compile


def rewritten(cells: Cells, rewrite: Rewrite, decimal: str | None) -> Cells:
    if rewrite == "flag":
        return as_flags(cells)
    if unit := rewrite.partition(" ")[2]:
        cells = without_unit(cells, unit)
    return _as_digits(cells, decimal)


def units_of(values: pa.Array) -> list[str]:
    """Empty unless all that are filled are numbers with a unit."""
    if not all(matches(values[:PROBED_VALUES], pattern).any() for pattern in (_MAY_HAVE_UNIT, _WITH_UNIT)):
        return []
    found = pc.struct_field(pc.extract_regex(values.filter(~is_missing(values)), _WITH_UNIT), "unit")
    return [] if found.null_count else pc.utf8_trim_whitespace(found).unique().to_pylist()


def without_unit(cells: Cells, unit: str) -> Cells:
    """A number with another unit stays text."""
    return cells.renamed(pc.replace_substring_regex(cells.values, rf"(\d)\pZ?{re.escape(unit)}\s*$", r"\1"))


def _as_digits(cells: Cells, decimal: str | None) -> Cells:
    """$1,200 becomes 1200, and n/a becomes empty. Fractions and words stay."""
    if matches(cells.values, r"^(-?[1-9]\d*|0|)$").all():
        return cells
    numbers, is_text = read_numbers(cells, decimal)
    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)
    digits = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(TEXT)
    others = pc.if_else(np.isnan(numbers) & ~is_text, text(""), cells.values)
    return cells.renamed(pc.if_else(is_whole, digits, others))
