"""What the readers of all formats share."""

import io
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from autoctr.config.reading import Reading
from autoctr.data.values.cells import Cells
from autoctr.errors import AutoCTRError

MOST_COLUMNS = 2000
LONGEST_CELL = 100_000  # characters
LONGEST_LINE = 2 << 20  # bytes
BATCH_ROWS = 65_536  # so that a batch's codes fit 16 bits
BATCH_BYTES = 24 << 20
LINES_SHOWN = 5

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}


def open_bytes(path: Path) -> pa.NativeFile:
    with path.open("rb") as file:
        start = file.read(8)
    compression = next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None)
    return pa.input_stream(str(path), compression=compression)


@contextmanager
def open_lines(path: Path, encoding: str) -> Iterator[Iterator[str]]:
    """The lines of a text file, with their line ends."""

    def lines(file: TextIO) -> Iterator[str]:
        for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                raise AutoCTRError(
                    f"{path}, line {number}: longer than the limit of {LONGEST_LINE >> 20} MB."
                )
            if number == 1 and "\0" in line:
                raise UnicodeError
            yield line.removeprefix("\ufeff") if number == 1 else line

    try:
        with io.TextIOWrapper(open_bytes(path), encoding, newline="") as file:
            yield lines(file)
    except UnicodeError:
        raise AutoCTRError(
            f"{path} is not {encoding} text. Set data.encoding to the encoding it was saved in, "
            "such as cp1252, latin-1 or utf-16."
        ) from None


def column_names(header: Sequence[str], source: str) -> list[str]:
    """Without surrounding spaces; a column with no name is called after its position."""
    if len(header) > MOST_COLUMNS:
        raise AutoCTRError(
            f"{source} has {len(header):,} columns; the limit is {MOST_COLUMNS:,}. "
            "Export fewer, or put one-hot columns into one multi-valued column."
        )
    names = [name.strip() or f"column{position}" for position, name in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise AutoCTRError(
            f"{source} has more than one column named '{repeated[0][:60]}'. Rename one of them; "
            "if that line is not the header, set data.skip_lines or data.header=false."
        )
    return names


class Part(ABC):
    """One file, or one table in memory."""

    name: str
    columns: list[str]
    reading_keys: tuple[str, ...] = ("format", "decimal")  # those that have an effect on this format
    label: str | None = None  # when the format itself says which column that is
    typed: frozenset[str] = frozenset()  # columns stored as numbers, whose text always has a decimal point
    stored_as_text: frozenset[str] = frozenset()

    def __init__(self, name: str) -> None:
        self.name = name
        self.warnings: list[str] = []
        self.kinds: dict[str, str] = {}  # those that the format itself decides

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        """Between 1 and BATCH_ROWS rows at a time."""

    def place(self, row: int) -> str:
        """Where the user finds the row that `batches` gave as number `row`, counted from 0."""
        return f"row {row + 1}"


class TextFile(Part):
    reading_keys: tuple[str, ...] = ("format", "decimal", "encoding", "skip_bad_rows")

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(str(path))
        self.path = path
        self.reading = reading

    def report_bad_lines(self, count: int, lines: Sequence[int], problem: str) -> None:
        """Stop, unless skipping is allowed. `problem` describes the first of the `lines`."""
        listed = ", ".join(map(str, lines[:LINES_SHOWN])) + (" and others" if count > LINES_SHOWN else "")
        if self.reading.skip_bad_rows:
            self.warnings.append(f"Malformed rows skipped: {count:,} (line {listed}). The first {problem}.")
            return
        others = f" Malformed lines: {listed}." if len(lines) > 1 else ""
        raise AutoCTRError(
            f"{self.name}, line {lines[0]}: this row {problem}.{others} "
            "Correct the file, or set data.skip_bad_rows=true to leave such rows out."
        )
