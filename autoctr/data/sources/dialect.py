"""Finding the separator and the header of a delimited file from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autoctr.config.reading import Reading
from autoctr.data.names import LABEL_NAMES
from autoctr.data.sources.part import LONGEST_CELL
from autoctr.errors import AutoCTRError

CRITEO_COLUMNS = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]

_SEPARATORS = ("\t", ";", ",", "|", "\x01")  # the first wins a tie: commas also occur in numbers and lists
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_NO_NAME = re.compile(r"(?i)|na|nan|null|\\n|[0-9a-f]{8,}")
_MOST_TITLE_ROWS = 30


class _Row(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: list[str]
    has_header: bool
    lines_before_data: int


def _parse(lines: Sequence[str], separator: str) -> list[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    rows = []
    try:
        for cells in reader:
            rows.append(_Row([cell.strip() for cell in cells], reader.line_num))
    except csv.Error:
        pass  # a cell past the limit: reported with its line when the rows are read
    return [row for row in rows if row.filled]


def _usual_width(rows: Sequence[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width] * min(width, 3), width), default=0)


def _best_separator(lines: Sequence[str]) -> str:
    """The one that cuts the most lines into the same number of fields."""

    def agreeing(separator: str) -> float:
        rows = _parse(lines, separator)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return max(widths.values()) / len(rows) if widths else 0

    shares = {separator: agreeing(separator) for separator in _SEPARATORS}
    best = max(shares, key=lambda separator: shares[separator])
    return best if shares[best] else ","


def _is_header(first: _Row, below: Sequence[_Row]) -> bool:
    if [cell for cell in first.cells if cell] == [str(number) for number in range(max(first.filled, 3))]:
        return True  # how pandas names columns
    looks_like_data = False
    for position, name in enumerate(first.cells):
        column = [row.cells[position] for row in below if len(row.cells) == len(first.cells)]
        column = [cell for cell in column if cell]
        is_number = bool(_NUMBER.fullmatch(name))
        numbers_below = len(column) > 0 and all(_NUMBER.fullmatch(cell) for cell in column)
        if numbers_below and not is_number and not _NO_NAME.fullmatch(name):
            return True
        looks_like_data |= is_number or column.count(name) > 1
    return not looks_like_data


def _find_header(rows: Sequence[_Row], width: int, expected: Sequence[str]) -> _Row | None:
    """The first row that has an expected name; failing that, the first full row, if it is not data."""
    names = {name.strip().casefold() for name in expected or LABEL_NAMES}
    in_use = len({position for row in rows for position, cell in enumerate(row.cells[:width]) if cell})
    top = [
        (index, row)
        for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
        if row.filled * 2 > in_use or (row.filled * 2 == in_use and not row.cells[0])
    ]
    for index, row in top:
        for position, cell in enumerate(row.cells):
            if cell.casefold() in names and not _NUMBER.fullmatch(cell):
                repeats = sum(other.cells[position : position + 1] == [cell] for other in rows[index + 1 :])
                if repeats == 0 and (index == 0 or not any(map(_NUMBER.fullmatch, row.cells))):
                    return row
    for index, row in top:
        if len(row.cells) == width:
            return row if _is_header(row, rows[index + 1 :]) else None
    return None


def _is_criteo(rows: Sequence[_Row], width: int) -> bool:
    full = [row.cells for row in rows if len(row.cells) == width]
    return width in (39, 40) and all(
        re.fullmatch(r"(-?\d*,){13}(([0-9a-f]{8})?,){26}", ",".join(cells[-39:]) + ",") for cells in full
    )


def _names_without_header(
    rows: Sequence[_Row], width: int, known: Sequence[str], label: str | None
) -> list[str]:
    if _is_criteo(rows, width) and (not known or set(known) <= set(CRITEO_COLUMNS)):
        return CRITEO_COLUMNS[-width:]
    for names in (list(known), [name for name in known if name != label]):
        if len(names) == width:
            return names
    return [""] * width


def detect_dialect(
    source: str, lines: Sequence[str], reading: Reading, known: Sequence[str], label: str | None
) -> Dialect:
    """`known` are the training file's columns, in its order, when this file is to match it."""
    skipped, separator = reading.skip_lines or 0, reading.separator
    if lines and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # a first line meant for Excel
        skipped, separator = max(skipped, 1), separator or told[1]
    lines = lines[skipped:]
    separator = separator or _best_separator(lines)
    rows = _parse(lines, separator)
    if not rows:
        too_long = any(len(line) > LONGEST_CELL for line in lines)
        problem = f"has a cell past the limit of {LONGEST_CELL:,} characters" if too_long else "is empty"
        raise AutoCTRError(f"{source} {problem}.")
    width = _usual_width(rows)
    header = None
    if reading.header is not False:
        searched = rows if reading.skip_lines is None else [rows[0], *rows[_MOST_TITLE_ROWS:]]
        header = _find_header(searched, width, [*known, *([label] if label else [])])
        if reading.skip_lines is not None:
            header = rows[0] if header is rows[0] or _is_header(rows[0], rows[1:]) else None
        if header is None and reading.header:
            header = next(row for row in rows if len(row.cells) == width or reading.skip_lines is not None)
    if header is None:
        return Dialect(separator, _names_without_header(rows, width, known, label), False, skipped)
    return Dialect(separator, header.cells, True, skipped + header.last_line)
