"""Rewriting flags and whole numbers, so that each has one key however it is spelt."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.config.plan import Rewrite
from autoctr.data.parsing.cells import TEXT, Cells, matches, text
from autoctr.data.parsing.flags import as_flags
from autoctr.data.parsing.numbers import read_numbers


def rewritten(cells: Cells, rewrite: Rewrite, decimal: str | None) -> Cells:
    return as_flags(cells) if rewrite == "flag" else _as_digits(cells, decimal)


def _as_digits(cells: Cells, decimal: str | None) -> Cells:
    """$1,200 becomes 1200, and n/a becomes empty. Fractions and words stay."""
    if matches(cells.values, r"^(-?[1-9]\d*|0|)$").all():
        return cells
    numbers, is_text = read_numbers(cells, decimal)
    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53)
    digits = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(TEXT)
    others = pc.if_else(np.isnan(numbers) & ~is_text, text(""), cells.values)
    return cells.renamed(pc.if_else(is_whole, digits, others))
