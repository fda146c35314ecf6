"""CSV and its relatives. Arrow parses each chunk of lines; Python first repairs an irregular chunk.

In a large file, runs of plain lines take a compiled shortcut on all cores.
"""

import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, groupby, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from autoctr.config.reading import Reading
from autoctr.data.parsing import compiled
from autoctr.data.parsing.cells import TEXT, Cells, Mask, is_empty, may_contain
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
from autoctr.data.threads import in_parallel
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


Part = TypeVar("Part")


class _Text(NamedTuple):
    data: pa.Buffer  # UTF-8. Arrow reuses its memory, whereas many waiting strings would each get new pages
    lines: int
    has_quotes: bool

    @classmethod
    def of(cls, text: str, lines: int) -> "_Text":
        return cls(pa.scalar(text, TEXT).as_buffer(), lines, '"' in text)

    @property
    def text(self) -> str:
        return str(self.data, "utf-8")


class _Chunk(NamedTuple):
    rows: pa.Table | list[Cells]  # of a plain run, just the columns that were asked for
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


def _without_empty_rows(chunk: _Chunk) -> _Chunk:
    assert isinstance(chunk.rows, pa.Table)
    if not (empty := _empty_rows(chunk.rows)).any():
        return chunk
    return _Chunk(chunk.rows.filter(~empty), np.array(chunk.lines)[~empty].tolist())


def _line_count(run: Iterable[_Text]) -> int:
    return sum(one.lines for one in run)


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
        self, waiting: deque[str], more: Callable[[], str], numbers: range, bad: BadLines, stray: BadLines
    ) -> tuple[_Chunk, int]:
        """Parse the `waiting` lines one by one. Return their chunk and the number of the next line.

        An open quote may draw `more` lines. Those that end up in no row stay in `waiting`.
        """
        separator, width = self._dialect.delimiter, len(self.columns)

        def ahead() -> Iterator[str]:
            for index in count():
                if index == len(waiting):
                    if not (text := more()):
                        return
                    waiting.extend(io.StringIO(text, newline=""))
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

    def _texts(self, file: Lines) -> Iterator[_Text]:
        before = file.count
        while text := file.chunk():
            yield _Text.of(self._dialect.normalised(text), file.count - before)
            before = file.count

    def _runs(self, file: Lines, columns: Sequence[str]) -> Iterator[tuple[list[_Text], list[Cells] | None]]:
        """The rest of the file, each run with these columns' cells if its lines are plain."""
        delimiter, places = self._dialect.delimiter, list(map(self.columns.index, columns))
        if self.path.stat().st_size < compiled.FEWEST_BYTES or not delimiter.isascii():
            return (([one], None) for one in self._texts(file))

        def with_cells(run: list[_Text]) -> tuple[list[_Text], list[Cells] | None]:
            pieces, shape = [one.data for one in run], (_line_count(run), len(self.columns))
            has_quotes = self._dialect.quoting is not False and any(one.has_quotes for one in run)
            return run, compiled.plain_cells(pieces, delimiter, has_quotes, shape, places)

        return in_parallel(with_cells, _batched(self._texts(file), lambda one: (one.lines, len(one.data))))

    def _chunks(self, bad: BadLines, stray: BadLines, columns: Sequence[str] = ()) -> Iterator[_Chunk]:
        with open_lines(self.path, self.reading.encoding) as file:
            number = 1 + len(list(islice(file, self._dialect.lines_before_data)))
            runs, texts = self._runs(file, columns), deque[_Text]()

            def more() -> str:
                texts.extend([] if texts else next(runs, ([], None))[0])
                return texts.popleft().text if texts else ""

            for run, cells in runs:
                if cells is not None:
                    yield _Chunk(cells, range(number, number := number + _line_count(run)))
                    continue
                texts += run
                while texts:
                    numbers, text = range(number, number + texts[0].lines), texts.popleft().text
                    if chunk := self._regular_chunk(text, numbers):
                        number = numbers.stop
                    else:
                        waiting = deque(io.StringIO(text, newline=""))
                        chunk, number = self._irregular_chunk(waiting, more, numbers, bad, stray)
                        texts.extendleft([_Text.of("".join(waiting), len(waiting))] if waiting else [])
                    yield chunk if self.hints.scoring else _without_empty_rows(chunk)

    def place(self, row: int) -> str:
        before = 0
        for chunk in self._chunks(BadLines(), BadLines()):
            if row < before + len(chunk.lines):
                return f"line {chunk.lines[row - before]}"
            before += len(chunk.lines)
        return super().place(row)

    def _pieces(self, columns: Sequence[str]) -> Iterator[pa.Table | list[Cells]]:
        bad, stray, rows, empty = BadLines(), BadLines(), 0, 0
        for piece, lines, malformed in self._chunks(bad, stray, columns):
            if bad.count and not self.reading.skip_bad_rows:
                if bad.count > LINES_SHOWN or (lines and lines[0] > bad.lines[0]):
                    break
            elif lines:
                self.malformed += [rows + row for row in malformed]
                if self.hints.scoring and isinstance(piece, pa.Table):
                    empty += int(_empty_rows(piece).sum()) - len(malformed)
                rows += len(lines)
                yield piece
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
        for is_plain, pieces in groupby(self._pieces(columns), lambda piece: isinstance(piece, list)):
            if not is_plain:
                joined = _batched(pieces, lambda table: (len(table), table.nbytes))  # type: ignore[union-attr]
                pieces = map(partial(_cells_of, columns=columns), joined)
            for cells in pieces:
                if len(cells[0]) <= BATCH_ROWS:
                    yield cells
                    continue
                for start in range(0, len(cells[0]), BATCH_ROWS):
                    yield [Cells.of(one[start : start + BATCH_ROWS].to_arrow()) for one in cells]


def _cells_of(tables: list[pa.Table], columns: Sequence[str]) -> list[Cells]:
    table = pa.concat_tables(tables)
    return [Cells.of(table[name].dictionary_encode().combine_chunks()) for name in columns]


def _batched(parts: Iterable[Part], size_of: Callable[[Part], tuple[int, int]]) -> Iterator[list[Part]]:
    """Gather small parts, up to the size of a batch. A part's size is its rows and its bytes."""
    pending: list[Part] = []
    rows = size = 0
    for part in parts:
        own_rows, own_size = size_of(part)
        if pending and (rows + own_rows > BATCH_ROWS or size >= BATCH_BYTES):
            yield pending
            pending, rows, size = [], 0, 0
        pending.append(part)
        rows, size = rows + own_rows, size + own_size
    if pending:
        yield pending


READER = DelimitedFile
