"""Telling quotes that enclose a cell from those that are part of its text, as in `"red shoes` or `55"`."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")

_MISSING = re.compile(r"(?i)|n/?a|nan|null|none|\\n")
_FEWEST_ROWS_AS_PROOF = 5


class QuotedSpan(Enum):
    """What the lines between an opening and a closing quote are."""

    ONE_ROW = auto()
    ROWS = auto()
    EITHER = auto()


def split_line(line: str, separator: str) -> list[str]:
    """Split one line into cells. A quote is text unless it is one of a pair around a whole cell."""
    line = line.rstrip("\r\n")
    if '"' not in line:
        return line.split(separator)
    mark = re.escape(separator)
    cells = re.findall(rf'(?:"((?:[^"]|"")*+)"|([^{mark}]*)){mark}', line + separator)
    return [quoted.replace('""', '"') or plain for quoted, plain in cells]


def quoted_row(lines: Iterable[str], separator: str) -> tuple[list[str], list[str]] | None:
    """The first row by the rules of CSV, and the lines it takes. None if a quote is not properly closed."""
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    try:
        cells = next(csv.reader(recorded(), delimiter=separator))
        if len(taken) > 1 or (cells and cells[-1].endswith(("\n", "\r"))):
            next(csv.reader(taken, delimiter=separator, strict=True))
    except csv.Error:
        return None
    return cells or [""], taken


def classify_span(cells: Sequence[str], lines: Sequence[str], separator: str, width: int) -> QuotedSpan:
    """Decide whether `lines` are the one row `cells`, as CSV reads them, or rows with stray quotes."""
    rows = [split_line(line, separator) for line in lines if line.strip()]
    fitting = [row for row in rows if len(row) == width]
    is_mostly_rows, is_long = len(fitting) * 2 > len(rows), len(fitting) >= _FEWEST_ROWS_AS_PROOF
    if len(cells) != width:
        return QuotedSpan.ROWS if len(rows[0]) == width or is_mostly_rows else QuotedSpan.ONE_ROW
    if not is_mostly_rows or not (is_long or len(rows[0]) == width):
        return QuotedSpan.ONE_ROW
    if width == 1:
        return QuotedSpan.EITHER

    def holds_words(position: int) -> bool:
        column = [row[position].strip() for row in fitting]
        words = sum(not (NUMBER.fullmatch(one) or _MISSING.fullmatch(one)) for one in column)
        return words * 2 >= len(column)

    numeric = [position for position, cell in enumerate(cells) if NUMBER.fullmatch(cell.strip())]
    inside = "".join(cell for cell in cells if "\n" in cell or "\r" in cell)
    is_prose = bool(numeric) and all(map(holds_words, numeric))
    is_prose |= not re.search(rf"{re.escape(separator)}\S", inside) and f"{separator} " in inside
    if is_long:
        return QuotedSpan.EITHER if is_prose or len(rows[0]) != width else QuotedSpan.ROWS
    return QuotedSpan.ONE_ROW if is_prose else QuotedSpan.EITHER
