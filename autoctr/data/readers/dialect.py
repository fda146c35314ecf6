"""How a delimited file is written: its separator, its header, and which quotes are text, as in `55"` wide."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from autoctr.config.reading import Reading
from autoctr.data.readers.base import ReaderHints
from autoctr.data.readers.names import LABEL_NAMES, find, untyped
from autoctr.errors import AutoCTRError

CRITEO_COLUMNS = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]

# The first wins a tie: commas also occur in numbers and lists.
_SEPARATORS = ("\t", ";", ",", "|", "\x01", "::")
_STAND_IN = "\x1f"  # replaces a separator of several characters, or marks a file of one column
_NO_NAME = re.compile(r"(?i)|na|nan|null|\\n|[0-9a-f]{8,}")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_MISSING = re.compile(r"(?i)|n/?a|nan|null|none|\\n")
_MOST_TITLE_ROWS = 30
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
        words = sum(not (_NUMBER.fullmatch(one) or _MISSING.fullmatch(one)) for one in column)
        return words * 2 >= len(column)

    numeric = [position for position, cell in enumerate(cells) if _NUMBER.fullmatch(cell.strip())]
    inside = "".join(cell for cell in cells if "\n" in cell or "\r" in cell)
    is_prose = bool(numeric) and all(map(holds_words, numeric))
    is_prose |= not re.search(rf"{re.escape(separator)}\S", inside) and f"{separator} " in inside
    if is_long:
        return QuotedSpan.EITHER if is_prose or len(rows[0]) != width else QuotedSpan.ROWS
    return QuotedSpan.ONE_ROW if is_prose else QuotedSpan.EITHER


class _Row(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoting: bool | None  # None decides row by row
    header: list[str]
    has_header: bool
    lines_before_data: int

    @property
    def delimiter(self) -> str:
        """The separator in `normalised` text."""
        return self.separator if len(self.separator) == 1 else _STAND_IN

    def normalised(self, text: str) -> str:
        return text if len(self.separator) == 1 else text.replace(self.separator, _STAND_IN)


def _first_row(lines: Sequence[str], separator: str, quoting: bool | None) -> tuple[list[str], int]:
    """The first row's cells, and how many lines they take."""
    if '"' not in lines[0] or quoting is False or len(separator) > 1:
        return lines[0].split(separator), 1
    cells, taken = quoted_row(lines, separator) or ([], [])
    alone = split_line(lines[0], separator)
    if (
        len(taken) > 1
        and not quoting
        and classify_span(cells, taken, separator, len(cells)) is QuotedSpan.ROWS
    ):
        taken = []
    if not taken:
        return alone, 1
    return next(csv.reader(taken, delimiter=separator, skipinitialspace=separator != " ")), len(taken)


def _parse(lines: Sequence[str], separator: str, quoting: bool | None) -> list[_Row]:
    rows, done = [], 0
    while done < len(lines):
        cells, taken = _first_row(lines[done:], separator, quoting)
        done += taken
        rows.append(_Row([cell.strip() for cell in cells], done))
    return [row for row in rows if row.filled]


def _usual_width(rows: Sequence[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width] * min(width, 3), width), default=0)


def _best_separator(lines: Sequence[str], reading: Reading, hints: ReaderHints) -> str:
    """The separator that gives most lines the same number of fields. The training width breaks ties."""

    def agreeing(separator: str) -> tuple[float, bool]:
        rows = _parse(lines, separator, reading.quoting) if any(separator in one for one in lines) else []
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if not widths:
            return 0, False
        [(width, count)] = widths.most_common(1)
        return count / len(rows), width in (len(hints.columns), len(hints.features))

    shares = {separator: agreeing(separator) for separator in _SEPARATORS}
    best = max(shares, key=lambda separator: shares[separator])
    if hints.scoring and _is_one_column(lines, best, reading, hints):
        return _STAND_IN
    return best if shares[best][0] else ","


def _is_one_column(lines: Sequence[str], separator: str, reading: Reading, hints: ReaderHints) -> bool:
    """Whether a file for a one-column model is that column, whose lists (`a|b|c`) look like fields."""
    if len(hints.features) != 1:
        return False
    rows = _parse(lines, separator, reading.quoting)
    if reading.header is False:
        return separator == "|" and not all(any(map(_NUMBER.fullmatch, row.cells)) for row in rows)
    named = [row for row in rows[:_MOST_TITLE_ROWS] if find(hints.features[0], row.cells)]
    return bool(named) and named[0] is rows[0] and len(named[0].cells) == 1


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


def _find_header(rows: Sequence[_Row], width: int, hints: Sequence[str]) -> _Row | None:
    """The first row that has an expected name; failing that, the first full row, if it is not data."""
    names = {untyped(name).strip().casefold() for name in hints or LABEL_NAMES}
    in_use = len({position for row in rows for position, cell in enumerate(row.cells[:width]) if cell})
    top = [
        (index, row)
        for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
        if row.filled * 2 > in_use or (row.filled * 2 == in_use and not row.cells[0])
    ]
    for index, row in top:
        for position, cell in enumerate(row.cells):
            if untyped(cell).casefold() in names and not _NUMBER.fullmatch(cell):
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


def detect_dialect(source: str, lines: Sequence[str], reading: Reading, hints: ReaderHints) -> Dialect:
    known, label = hints.columns, hints.label
    skipped, separator = reading.skip_lines or 0, reading.separator
    if lines and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[0])):  # a first line meant for Excel
        skipped, separator = max(skipped, 1), separator or told[1]
    lines = lines[skipped:]
    if hints.literal_quotes and reading.quoting is None:
        reading = reading.model_copy(update={"quoting": False})
    separator = separator or _best_separator(lines, reading, hints)
    quoting = False if len(separator) > 1 else reading.quoting
    rows = _parse(lines, separator, quoting)
    if not rows:
        raise AutoCTRError(f"{source} is empty.")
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
        return Dialect(separator, quoting, _names_without_header(rows, width, known, label), False, skipped)
    return Dialect(separator, quoting, header.cells, True, skipped + header.last_line)
