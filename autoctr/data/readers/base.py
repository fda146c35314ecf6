"""What the readers of all formats share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import Cells
from autoctr.errors import AutoCTRError

MOST_COLUMNS = 2000
LONGEST_CELL = 100_000  # characters
BATCH_ROWS = 65_536  # so that a batch's codes fit 16 bits
BATCH_BYTES = 24 << 20
LINES_SHOWN = 5


@dataclass(frozen=True)
class ReaderHints:
    """What is known about a source before it is read."""

    columns: Sequence[str] = ()  # of the log that this one should match
    label: str | None = None
    partitions: Sequence[str] = ()  # those of `columns` that came from folders, which a lone part may lack
    literal_quotes: bool = False  # stands for data.quoting=false, unless that key is set
    scoring: bool = False  # every row comes out, even an empty or malformed one
    as_list: bool = False  # asks a libFM file for one list instead of fields
    first_release: bool = False  # find the rows and columns that a study of that release had
    first_release_keys: bool = False  # spell typed values as that release did

    @property
    def features(self) -> list[str]:
        return [name for name in self.columns if name != self.label]

    @property
    def is_positional(self) -> bool:
        """Whether the columns are those of a delimited file without a header."""
        return bool(self.columns) and all(name == f"column{at}" for at, name in enumerate(self.columns, 1))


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


class Reader(ABC):
    """One file, or one table in memory."""

    name: str
    columns: list[str]
    reading_keys: tuple[str, ...] = ("format", "decimal")  # those that have an effect on this format
    label: str | None = None  # when the format itself says which column that is
    weight: str | None = None  # likewise
    has_header: bool | None = None  # None in formats that have no such line
    has_optional_keys = False  # whether a record may leave a column out
    typed: frozenset[str] = frozenset()  # columns stored as numbers, whose text always has a decimal point
    stored_as_text: frozenset[str] = frozenset()
    usual_decimal: str | None = None  # of numbers in text, unless they show another mark

    def __init__(self, name: str) -> None:
        self.name = name
        self.warnings: list[str] = []
        self.malformed: list[int] = []  # the rows of this pass that stand in for lines that cannot be parsed
        self.kinds: dict[str, str] = {}  # those that the format itself decides

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        """Between 1 and BATCH_ROWS rows at a time."""

    def place(self, row: int) -> str:
        """Where the user finds the row that `batches` gave as number `row`, counted from 0."""
        return f"row {row + 1}"


class BadLines:
    """The malformed lines of one pass over a file."""

    def __init__(self) -> None:
        self.count = 0
        self.lines: list[int] = []
        self.problem = ""  # of the first, in words that follow "this row"

    def add(self, line: int, problem: str) -> None:
        self.count, self.problem = self.count + 1, self.problem or problem
        self.lines += [line] if self.count <= LINES_SHOWN else []

    @property
    def listed(self) -> str:
        return ", ".join(map(str, self.lines)) + (" and others" if self.count > LINES_SHOWN else "")


class TextFile(Reader):
    reading_keys: tuple[str, ...] = ("format", "decimal", "encoding", "skip_bad_rows")

    def __init__(self, path: Path, reading: Reading, hints: ReaderHints) -> None:
        super().__init__(str(path))
        self.path, self.reading, self.hints = path, reading, hints

    def report(self, bad: BadLines) -> None:
        """Stop, unless skipping is allowed."""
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
