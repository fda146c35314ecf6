"""Telling a spreadsheet's last line of totals from a row whose first cell is the category `Total`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import TEXT, is_empty, matches, to_numpy

_NAME = r"(?i)^\s*(grand |sub)?(totals?|sum):?\s*$"
_PLAIN_NUMBER = r"^\d+(\.\d+)?$"


def _is_unlike_rows(column: pa.Array) -> bool:
    """Whether the last cell is the only blank one, or at least the sum of the numbers above it."""
    column = pc.utf8_trim_whitespace(column.cast(TEXT))
    blank = is_empty(column)
    if blank[-1]:
        return not blank[:-1].any()
    column = pc.replace_substring(column, ",", "")
    is_number = matches(column, _PLAIN_NUMBER)
    if not is_number[-1]:
        return False
    *above, last = to_numpy(column.filter(is_number).cast(pa.float64()))
    return bool(np.count_nonzero(above) > 1 and last >= 0.999 * sum(above))


def ends_with_totals(table: pa.Table) -> bool:
    first, *others = (column.combine_chunks() for column in table.columns)
    if len(table) < 3 or not matches(first[-1:], _NAME)[0] or matches(first, _NAME).sum() > 1:
        return False
    return any(map(_is_unlike_rows, others))
