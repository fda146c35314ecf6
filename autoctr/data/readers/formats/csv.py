"""CSV and its relatives. Arrow parses each chunk of lines; Python first repairs an irregular chunk."""

import io
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import Cells, Mask, is_empty, may_contain
from autoctr.data.readers.base import (
    BATCH_BYTES,
    BATCH_ROWS,
    LINES_SHOWN,
    LONGEST_CELL,
    BadLines,
    FileHead,
    ReaderHints,
    TextFile,
    column_names,
)
from autoctr.data.readers.dialect import (
    CRITEO_COLUMNS,
    QuotedSpan,
    classify_span,
    detect_dialect,
    quoted_row,
    split_line,
)
from autoctr.data.readers.streams import Lines, open_lines
from autoctr.errors import AutoCTRError

_HEAD_LINES = 200
_HEAD_CHARACTERS = 1 << 20
_UNREAD_LAYOUTS = {
    "MIND's layout, with a list of impressions on each line": re.compile(
        r"\d+\t([^\t]*\t){3}\w+-[01]( \w+-[01])+\s*"
    ),
    "PaddleRec's layout of slot:value pairs": re.compile(
        r"(?=(.* )?(click|label)s?:[01]\s)\w+:[^\s,;]*( +\w+:[^\s,;]*)+\s*"
    ),
}


class _Chunk(NamedTuple):
    table: pa.Table
    lines: Sequence[int]  # the line on which each row starts
    malformed: Sequence[int] = ()  # rows of the table


def _quoted(cells: Sequence[str], separator: str) -> str:
    return separator.join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n"


def _empty_rows(table: pa.Table) -> Mask:
    empty = np.ones(len(table), bool)
    for column in table.columns:
        if not (empty := empty & is_empty(pc.utf8_trim_whitespace(column.combine_chunks()))).any():
            break
    return empty


class DelimitedFile(TextFile):
    reading_keys = (*TextFile.reading_keys, "separator", "header", "skip_lines", "quoting")

    @staticmethod
    def recognises(head: FileHead) -> bool:
        for layout, line in _UNREAD_LAYOUTS.items():
            if not (head.hints.columns or head.reading.separator) and head.mostly(line.fullmatch):
                raise AutoCTRError(
                    f"{head.path} is in {layout}, which autoctr does not read. Turn it into a table with one "
                    "row for each impression: docs/data.md has the SQL, under 'Public data sets'."
                )
        return True

    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(path, reading, hints)
        with open_lines(path, reading.encoding) as lines:
            head, size = list(islice(lines, reading.skip_lines or 0)), 0
            for line in islice(lines, _HEAD_LINES):
                head.append(line)
                if (size := size + len(line)) > _HEAD_CHARACTERS:
                    break
        self._dialect = detect_dialect(self.name, head, reading, hints)
        self.columns = column_names(self._dialect.header, self.name)
        self.has_header = self._dialect.has_header
        if not self.has_header and self.columns == CRITEO_COLUMNS:
            self.label = "label"

    def _parsed(self, text: str, *, quoting: bool) -> pa.Table:
        data = text.encode()
        return pyarrow.csv.read_csv(
            pa.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(column_names=self.columns, block_size=len(data) + 2, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self._dialect.delimiter,
                quote_char='"' if quoting else False,
                newlines_in_values=True,
                ignore_empty_lines=len(self.columns) > 1 or not data,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.columns, pa.string()), null_values=[]),
        )

    def _regular_chunk(self, text: str, lines: range) -> _Chunk | None:
        """Parse the text with Arrow. Return None unless each line is one whole row."""
        try:
            table = self._parsed(text, quoting=self._dialect.quoting is not False)
        except pa.ArrowInvalid:
            return None
        if '"' in text and any(may_contain(one.combine_chunks(), b"\n", b"\r") for one in table.columns):
            return None
        if len(table) == len(lines):
            return _Chunk(table, lines)
        return _Chunk(
            table,
            [at for at, line in zip(lines, io.StringIO(text, newline=""), strict=True) if line.strip("\r\n")],
        )

    def _quoted_cells(self, lines: Iterator[str], first: str, number: int) -> tuple[list[str], int, bool]:
        """The cells of the row that starts with the line `first`, its lines, and whether a quote is stray."""
        separator, width = self._dialect.delimiter, len(self.columns)
        cells, taken = quoted_row(lines, separator) or ([], [])
        if self._dialect.quoting:
            if not taken:
                raise AutoCTRError(
                    f"{self.name}, line {number}: a quote is never closed, or a cell is past the limit of "
                    f'{LONGEST_CELL:,} characters. Close it, or write a quote inside a cell as "".'
                )
            return cells, len(taken), False
        span = classify_span(cells, taken, separator, width) if len(taken) > 1 else None
        if span is QuotedSpan.EITHER:
            last = number + len(taken) - 1
            raise AutoCTRError(
                f"{self.name}, line {number}: a quote opens here and closes on line {last}, but each of "
                "these lines could also be a row. Set data.quoting=false if quotes are part of the text, "
                "or data.quoting=true if this is one cell with line breaks."
            )
        if span is QuotedSpan.ONE_ROW or (span is None and len(cells) == width):
            return cells, len(taken), False
        literal = split_line(first, separator)
        if len(literal) != width and separator not in ",;":  # writers of tabs seldom quote
            literal = first.rstrip("\r\n").split(separator)
        return literal, 1, len(literal) == width and len(first) <= LONGEST_CELL

    def _irregular_chunk(
        self, waiting: deque[str], file: Lines, numbers: range, bad: BadLines, stray: BadLines
    ) -> tuple[_Chunk, int]:
        """Parse the `waiting` lines one by one. Return their chunk and the number of the next line.

        An open quote may draw more lines from `file`. Those that end up in no row stay in `waiting`.
        """
        separator, width = self._dialect.delimiter, len(self.columns)

        def ahead() -> Iterator[str]:
            for index in count():
                if index == len(waiting):
                    if not (line := next(file, "")):
                        return
                    waiting.append(self._dialect.normalised(line))
                yield waiting[index]

        rows: list[str] = []
        lines: list[int] = []
        malformed: list[int] = []
        number = numbers.start
        while number < numbers.stop:
            line, taken = waiting[0], 1
            if '"' in line and self._dialect.quoting is not False:
                cells, taken, is_stray = self._quoted_cells(ahead(), line, number)
                if is_stray:
                    stray.add(number, "")
            else:
                cells = line.rstrip("\r\n").split(separator)
            if len(cells) == width:
                rows.append(_quoted(cells, separator) if '"' in line else line.rstrip("\r\n") + "\n")
                lines.append(number)
            elif "".join(cells).strip():
                bad.add(number, f"has {len(cells)} fields where the table has {width}")
                if self.hints.scoring:
                    malformed.append(len(rows))
                    rows.append(_quoted([""] * width, separator))
                    lines.append(number)
            for _ in range(taken):
                waiting.popleft()
            number += taken
        return _Chunk(self._parsed("".join(rows), quoting=True), lines, malformed), number

    def _chunks(self, bad: BadLines, stray: BadLines) -> Iterator[_Chunk]:
        with open_lines(self.path, self.reading.encoding) as file:
            number, waiting = 1 + len(list(islice(file, self._dialect.lines_before_data))), deque[str]()
            while text := "".join(waiting) + self._dialect.normalised(file.chunk()):
                numbers = range(number, file.count + 1)
                if chunk := self._regular_chunk(text, numbers):
                    number, waiting = numbers.stop, deque()
                else:
                    waiting = deque(io.StringIO(text, newline=""))
                    chunk, number = self._irregular_chunk(waiting, file, numbers, bad, stray)
                if not self.hints.scoring and (empty := _empty_rows(chunk.table)).any():
                    chunk = _Chunk(chunk.table.filter(~empty), np.array(chunk.lines)[~empty].tolist())
                yield chunk

    def place(self, row: int) -> str:
        before = 0
        for chunk in self._chunks(BadLines(), BadLines()):
            if row < before + len(chunk.lines):
                return f"line {chunk.lines[row - before]}"
            before += len(chunk.lines)
        return super().place(row)

    def _tables(self) -> Iterator[pa.Table]:
        bad, stray, rows, empty = BadLines(), BadLines(), 0, 0
        for table, lines, malformed in self._chunks(bad, stray):
            if bad.count and not self.reading.skip_bad_rows:
                if bad.count > LINES_SHOWN or (lines and lines[0] > bad.lines[0]):
                    break
            elif lines:
                self.malformed += [rows + row for row in malformed]
                empty += int(_empty_rows(table).sum()) - len(malformed) if self.hints.scoring else 0
                rows += len(lines)
                yield table
        if stray.count:
            self.warnings.append(
                f"Quotes that enclose no cell are read as text: {stray.count:,} (line {stray.listed}). "
                "To read every quote as text, set data.quoting=false."
            )
        self.report(bad)
        if empty:
            self.warnings.append(
                f"Rows with nothing in any cell: {empty:,}. They are scored like the others."
            )

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        for table in _joined(self._tables()):
            for start in range(0, len(table), BATCH_ROWS):
                rows = table.slice(start, BATCH_ROWS)
                yield [Cells.of(rows[name].dictionary_encode().combine_chunks()) for name in columns]


def _joined(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Join small tables, up to the size of a batch."""
    pending: list[pa.Table] = []
    for table in tables:
        together = [*pending, table]
        if pending and (
            sum(map(len, together)) > BATCH_ROWS or sum(one.nbytes for one in pending) >= BATCH_BYTES
        ):
            yield pa.concat_tables(pending)
            together = [table]
        pending = together
    if pending:
        yield pa.concat_tables(pending)


READER = DelimitedFile
