"""The base classes of all readers, and the limits on what they read."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import Cells
from autoctr.data.readers.names import LABEL_NAMES, find
from autoctr.data.readers.streams import first_bytes, open_lines
from autoctr.errors import AutoCTRError

MOST_COLUMNS = 2000
LONGEST_CELL = 100_000  # characters
BATCH_ROWS = 65_536  # so that a batch's codes fit 16 bits
BATCH_BYTES = 24 << 20
LINES_SHOWN = 5
_HEAD_LINES = 20


@dataclass(frozen=True)
class ReaderHints:
    """What is known about a source before it is read."""

    columns: Sequence[str] = ()  # the training log's, which this source should match
    label: str | None = None
    partitions: Sequence[str] = ()  # those of `columns` that came from folders, which a lone part may lack
    literal_quotes: bool = False  # stands for data.quoting=false, unless that key is set
    scoring: bool = False  # keep every row, even an empty or malformed one
    as_list: bool = False  # asks a libFM file for one list instead of fields
    raw_keys: bool = False  # spell typed UUIDs, decimals, times and periods as Arrow stores them
    joined: Sequence[str] = ()  # the columns of side tables, for which a row may have cells of its own
    dropped: Sequence[str] = ()  # those of `columns` that the model does without. Absent ones are empty

    @property
    def features(self) -> list[str]:
        return [name for name in self.columns if name != self.label]

    @property
    def is_positional(self) -> bool:
        """Whether the columns are those of a delimited file without a header."""
        return bool(self.columns) and all(name == f"column{at}" for at, name in enumerate(self.columns, 1))


def column_names(header: Sequence[str], source: str) -> list[str]:
    """Strip the names, name blank ones after their position, and refuse duplicates."""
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


@dataclass(frozen=True)
class FileHead:
    """The start of a file, from which its format is detected."""

    path: Path
    reading: Reading
    hints: ReaderHints

    @cached_property
    def start(self) -> bytes:
        return first_bytes(self.path)

    @cached_property
    def lines(self) -> list[str]:
        """The first lines that are neither blank nor comments."""
        with open_lines(self.path, self.reading.encoding) as lines:
            return list(islice((line for line in lines if line.strip() and line[0] != "#"), _HEAD_LINES))

    @cached_property
    def records(self) -> list[str]:
        """The same lines, or none if the first is a header, which only a delimited file has."""
        first, hints = "".join(self.lines[:1]).strip(), self.hints
        names = [*hints.columns, *([hints.label] if hints.label else LABEL_NAMES)]
        cells = [cell.strip().strip('"') for cell in re.split("[\t;,|\x01]", first)]
        starts_with_word = re.match(r"(?![|'])\W*[^\W\d]", first)
        return [] if starts_with_word and any(find(cell, names) for cell in cells) else self.lines

    def mostly(self, fits: Callable[[str], object]) -> bool:
        return sum(bool(fits(line)) for line in self.records) * 2 > len(self.records)

    @property
    def prefers_delimited(self) -> bool:
        return bool(self.reading.separator) or self.hints.is_positional


class Reader(ABC):
    """Reads one part of a source: a file, or a table in memory."""

    columns: list[str]
    reading_keys: tuple[str, ...] = ("format", "decimal")  # the keys of `Reading` that affect this format
    label: str | None = None  # the label column, if the format defines one
    weight: str | None = None  # the column of row weights, if the format defines one
    has_header: bool | None = None  # None in formats that have no header line
    has_optional_keys = False  # whether a record may leave a column out
    typed: frozenset[str] = frozenset()  # columns stored as numbers, whose text always has a decimal point
    stored_as_text: frozenset[str] = frozenset()
    nested: frozenset[str] = frozenset()  # columns stored as lists, maps or vectors
    usual_decimal: str | None = None  # the decimal mark to assume when the text shows none

    def __init__(self, name: str, reading: Reading, hints: ReaderHints) -> None:
        self.name, self.reading, self.hints = name, reading, hints
        self.warnings: list[str] = []
        self.malformed: list[int] = []  # the empty rows of this pass that replace unparsable lines
        self.kinds: dict[str, str] = {}  # the column kinds that the format declares

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        """Yield the named columns, between 1 and BATCH_ROWS rows at a time."""

    def place(self, row: int) -> str:
        """Where the user finds the row that `batches` gave as number `row`, counted from 0."""
        return f"row {row + 1}"


class TableReader(Reader):
    """Rows that are in memory already, and are a source's only part."""

    def use_hints(self, hints: ReaderHints) -> None:
        self.hints = hints

    @abstractmethod
    def digest(self, ignored: Sequence[str]) -> bytes: ...

    @property
    def types(self) -> str:
        return ""


class FileReader(Reader):
    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(str(path), reading, hints)
        self.path = path

    @staticmethod
    @abstractmethod
    def recognises(head: FileHead) -> bool:
        """Whether the file is in this format, given that it is in none of those listed before it."""


class BadLines:
    """The malformed lines of one pass over a file."""

    def __init__(self) -> None:
        self.count = 0
        self.lines: list[int] = []
        self.problem = ""  # the first line's, worded to follow "this row"

    def add(self, line: int, problem: str) -> None:
        self.count, self.problem = self.count + 1, self.problem or problem
        self.lines += [line] if self.count <= LINES_SHOWN else []

    @property
    def listed(self) -> str:
        return ", ".join(map(str, self.lines)) + (" and others" if self.count > LINES_SHOWN else "")


class TextFile(FileReader):
    reading_keys: tuple[str, ...] = ("format", "decimal", "encoding", "skip_bad_rows")

    def report(self, bad: BadLines) -> None:
        """Raise an error for the malformed lines, or warn of them if they may be skipped."""
        if not bad.count:
            return
        if self.reading.skip_bad_rows:
            fate = "kept in place with an empty score" if self.hints.scoring else "skipped"
            self.warnings.append(
                f"Malformed rows {fate}: {bad.count:,} (line {bad.listed}). The first {bad.problem}."
            )
            return
        others = f" Malformed lines: {bad.listed}." if bad.count > 1 else ""
        fate = "give such rows an empty score" if self.hints.scoring else "leave such rows out"
        raise AutoCTRError(
            f"{self.name}, line {bad.lines[0]}: this row {bad.problem}.{others} "
            f"Correct the file, or set data.skip_bad_rows=true to {fate}."
        )
