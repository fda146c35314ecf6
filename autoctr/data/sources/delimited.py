"""CSV and its relatives. Arrow parses; Python's slower parser is run only to find line numbers."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from autoctr.config.reading import Reading
from autoctr.data.sources.dialect import CRITEO_COLUMNS, detect_dialect
from autoctr.data.sources.part import (
    BATCH_BYTES,
    BATCH_ROWS,
    LINES_SHOWN,
    LONGEST_CELL,
    LONGEST_LINE,
    TextFile,
    column_names,
    open_bytes,
    open_lines,
)
from autoctr.data.values.cells import Cells, Mask, is_empty, matches, may_contain
from autoctr.errors import AutoCTRError

_HEAD_LINES = 200
_HEAD_CHARACTERS = 1 << 20
_LINES_SEARCHED_FOR_MORE = 200_000
_TOTALS = r"(?i)^\s*(grand |sub)?(totals?|sum):?\s*$"


class DelimitedFile(TextFile):
    reading_keys = (*TextFile.reading_keys, "separator", "header", "skip_lines")

    def __init__(
        self, path: Path, reading: Reading, known: Sequence[str], label: str | None, keep_empty_rows: bool
    ) -> None:
        super().__init__(path, reading)
        self._keep_empty_rows = keep_empty_rows
        self._quotes_checked = False
        with open_lines(path, reading.encoding) as lines:
            head, size = list(islice(lines, reading.skip_lines or 0)), 0
            for line in islice(lines, _HEAD_LINES):
                head.append(line)
                if (size := size + len(line)) > _HEAD_CHARACTERS:
                    break
        self._dialect = detect_dialect(self.name, head, reading, known, label)
        self.columns = column_names(self._dialect.header, self.name)
        if not self._dialect.has_header and self.columns == CRITEO_COLUMNS:
            self.label = "label"

    def _records(self, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, with the line on which it starts."""
        skipped = self._dialect.lines_before_data
        with open_lines(self.path, self.reading.encoding) as lines:
            reader = csv.reader(
                islice(lines, skipped, None), delimiter=self._dialect.separator, strict=strict
            )
            line = skipped + 1
            try:
                for cells in reader:
                    yield line, cells or [""]
                    line = skipped + reader.line_num + 1
            except csv.Error as error:
                problem = 'a quote is never closed. Close it, or write a quote inside a cell as "".'
                if "field limit" in str(error):
                    problem = f"a cell is past the limit of {LONGEST_CELL:,} characters, or {problem}"
                raise AutoCTRError(f"{self.name}, line {line}: {problem}") from None

    def place(self, row: int) -> str:
        lines = (
            line
            for line, cells in self._records()
            if len(cells) == len(self.columns) and (self._keep_empty_rows or "".join(cells).strip())
        )
        line = next(islice(lines, row, None), None)
        return super().place(row) if line is None else f"line {line}"

    def _check_quotes(self) -> None:
        """Arrow lets a stray quote swallow the rows after it, so cells that span lines earn a strict pass."""
        if not self._quotes_checked:
            self._quotes_checked = True
            for _ in self._records(strict=True):
                pass

    def _report_ragged(self, count: int) -> None:
        found: list[tuple[int, int]] = []
        for line, cells in self._records():
            if len(cells) != len(self.columns) and "".join(cells).strip():
                found.append((line, len(cells)))
            if found and (len(found) > LINES_SHOWN or line > found[0][0] + _LINES_SEARCHED_FOR_MORE):
                break
        if found:
            problem = f"has {found[0][1]} fields where the table has {len(self.columns)}"
            self.report_bad_lines(max(count, len(found)), [line for line, _ in found], problem)
        else:
            raise AutoCTRError(f"{self.name} has malformed rows. Check its quotes, and data.separator.")

    def _tables(self) -> Iterator[pa.Table]:
        ragged = 0
        spans_lines = False

        def on_ragged(row: Any) -> str:
            nonlocal ragged, spans_lines
            ragged += bool(row.text.replace(self._dialect.separator, "").replace('""', "").strip())
            spans_lines |= "\n" in row.text or "\r" in row.text
            return "skip"

        def check() -> None:
            if spans_lines:
                self._check_quotes()
            if ragged and not self.reading.skip_bad_rows:
                self._report_ragged(ragged)

        options = {
            "read_options": pyarrow.csv.ReadOptions(
                column_names=self.columns,
                skip_rows=self._dialect.lines_before_data,
                encoding=self.reading.encoding,
                block_size=LONGEST_LINE,
                use_threads=False,
            ),
            "parse_options": pyarrow.csv.ParseOptions(
                delimiter=self._dialect.separator,
                newlines_in_values=True,
                ignore_empty_lines=len(self.columns) > 1,
                invalid_row_handler=on_ragged,
            ),
            "convert_options": pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(self.columns, pa.string()), null_values=[]
            ),
        }
        pending: list[pa.RecordBatch] = []
        try:
            for block in pyarrow.csv.open_csv(open_bytes(self.path), **options):
                check()
                rows = sum(map(len, pending)) + len(block)
                if pending and (rows > BATCH_ROWS or len(pending) * LONGEST_LINE >= BATCH_BYTES):
                    yield pa.Table.from_batches(pending)
                    pending = []
                pending.append(block)
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._check_quotes()  # also finds wrong encodings and overlong lines
            if next(self._records(), None) is not None:
                raise AutoCTRError(f"{self.name} cannot be read as a delimited file: {error}") from None
        check()
        if pending:
            yield pa.Table.from_batches(pending)
        if ragged:
            self._report_ragged(ragged)

    def _empty_rows(self, table: pa.Table) -> Mask:
        empty = np.ones(len(table), bool)
        for column in table.columns:
            if not (empty := empty & is_empty(pc.utf8_trim_whitespace(column.combine_chunks()))).any():
                break
        return empty

    def _filled_tables(self) -> Iterator[pa.Table]:
        kept = 0
        for table in self._tables():
            if (empty := self._empty_rows(table)).any():
                if self._keep_empty_rows:
                    kept += int(empty.sum())
                else:
                    table = table.filter(~empty)
            yield from (table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS))
        if kept:
            self.warnings.append(f"Rows with nothing in any cell: {kept:,}. They are scored like the others.")

    def _without_totals(self, table: pa.Table, rows_before: int) -> pa.Table:
        totals = matches(table.column(0).combine_chunks(), _TOTALS)
        if not totals[-1] or totals.sum() > 1 or len(table) + rows_before < 3:
            return table
        line = int(self.place(rows_before + len(table) - 1).split()[1])
        self.report_bad_lines(1, [line], "is a line of totals")
        return table.slice(0, len(table) - 1)

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        tables = self._filled_tables()
        table, rows_before = next(tables, None), 0
        while table is not None:
            following = next(tables, None)
            if following is None:
                table = self._without_totals(table, rows_before)
            if any(may_contain(block, b"\n", b"\r") for column in table.columns for block in column.chunks):
                self._check_quotes()
            if len(table):
                yield [Cells.of(table[name].dictionary_encode().combine_chunks()) for name in columns]
            rows_before += len(table)
            table = following
