"""The base class of formats that have one self-describing record on each line, parsed in Python."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Generic, TypeVar

from autoctr.data.parsing.cells import JOINER, Cells, texts
from autoctr.data.readers.base import LINES_SHOWN, BadLines, TextFile
from autoctr.data.readers.streams import open_lines

LIBFM_LIST = "features"  # the column of a line's features that have no field

BATCH_CELLS = 400_000  # cells are Python objects here, so batches are smaller

Record = TypeVar("Record")


def entries_text(entries: Sequence[tuple[str, str]]) -> str:
    """The cell for some names and their weights: a single entry as it is, and several as a list."""
    words = [name if float(weight) == 1 else f"{name}:{weight}" for name, weight in entries]
    return words[0] if len(words) == 1 else "".join(JOINER + word for word in words)


class RecordFile(TextFile, Generic[Record]):
    _file_warnings: Sequence[str] = ()  # found when the file is opened, and given after every pass

    @abstractmethod
    def _parse(self, line: str) -> Record:
        """For a malformed line, raise a ValueError whose message can follow "this row"."""

    @abstractmethod
    def _cells(self, record: Record, columns: Sequence[str]) -> list[str]: ...

    def _rows(self, bad: BadLines) -> Iterator[tuple[int, Record | None]]:
        """Each row's line and record. When scoring, a malformed line is a row without a record."""
        with open_lines(self.path, self.reading.encoding) as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip() or line.startswith("#"):
                    continue
                try:
                    record = self._parse(line)
                except ValueError as error:
                    bad.add(number, str(error))
                    if not self.reading.skip_bad_rows and bad.count > LINES_SHOWN:
                        break
                    if self.reading.skip_bad_rows and self.hints.scoring:
                        yield number, None
                else:
                    yield number, record
        if not self.reading.skip_bad_rows:
            self.report(bad)

    def _records(self) -> Iterator[Record]:
        return (record for _, record in self._rows(BadLines()) if record is not None)

    def place(self, row: int) -> str:
        return f"line {next(islice(self._rows(BadLines()), row, None))[0]}"

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        bad, rows = BadLines(), []
        for row, (_, record) in enumerate(self._rows(bad)):
            if record is None:
                self.malformed.append(row)
            rows.append([""] * len(columns) if record is None else self._cells(record, columns))
            if len(rows) * max(len(columns), 20) >= BATCH_CELLS:
                yield _by_column(rows)
                rows = []
        if rows:
            yield _by_column(rows)
        self.report(bad)
        self.warnings += self._file_warnings


def _by_column(rows: list[list[str]]) -> list[Cells]:
    return [Cells.of(texts(column)) for column in zip(*rows, strict=True)]
