"""A file, a glob, a folder of parts or a table in memory, read as one sequence of rows."""

import glob
import hashlib
import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from autoctr.config.reading import Reading
from autoctr.data.names import find
from autoctr.data.sources.delimited import DelimitedFile
from autoctr.data.sources.part import LONGEST_CELL, Part, open_bytes, open_lines
from autoctr.data.sources.records import LIBFM_LINE, JsonLinesFile, LibfmFile
from autoctr.data.sources.tables import MemoryTable, ParquetFile
from autoctr.data.values.cells import Cells, Mask, to_numpy
from autoctr.data.values.numbers import decimal_mark
from autoctr.errors import AutoCTRError

_NOT_DATA = {".md", ".crc", ".yaml", ".yml"}


@dataclass(frozen=True)
class Batch:
    columns: dict[str, Cells]
    decimals: dict[str, str | None]  # each column's decimal mark, where its file or its type shows one
    first_row: int  # within the source
    typed: frozenset[str] = frozenset()  # the columns that are stored as numbers
    malformed: Mask | None = None  # [rows]; lines that could not be parsed, and stand here as empty rows

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


@contextmanager
def _reading(name: object) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        cause = getattr(error, "strerror", None) or f"{error}. It may be damaged or cut short"
        raise AutoCTRError(f"Cannot read {name}: {cause}.") from None


def _files_under(path: Path) -> list[Path]:
    """Names that start with _ or . are the bookkeeping of Spark and Hadoop."""
    if not path.is_dir():
        return [path]
    children = [
        child for child in path.iterdir() if child.name[0] not in "._" and child.suffix not in _NOT_DATA
    ]
    return [file for child in children for file in _files_under(child)]


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    path = Path(pattern).expanduser()
    with _reading(path):
        found = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        files = {file for match in found for file in _files_under(match)}
    if not files:
        problem = "is an empty folder" if path.is_dir() else "matches no file"
        raise AutoCTRError(f"{pattern} {problem}. Give a file, a folder of parts or a glob.")
    if special := [file for file in files if not file.is_file()]:
        raise AutoCTRError(f"{special[0]} is not a regular file. Save its rows to a file first.")
    parts = [file for file in files if file.stat().st_size > 0] or files
    return sorted(parts, key=lambda file: (len(str(file)), str(file)))  # so that part-2 precedes part-10


def _detect_format(path: Path, encoding: str) -> str:
    with open_bytes(path) as stream:
        start = stream.read(4)
    if start == b"PAR1":
        return "parquet"
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise AutoCTRError(f"{path} is a zip archive or a spreadsheet. Unpack it, or save it as CSV.")
    with open_lines(path, encoding) as lines:
        head = [line for line in islice(lines, 20) if line.strip() and not line.startswith("#")]
    if head and (head[0].strip() == "[" or head[0].lstrip().startswith("[{")):
        raise AutoCTRError(f"{path} is one JSON array. Write it as JSON Lines, one object on each line.")
    if head and (
        head[0].lstrip().startswith("{") or sum(line.startswith('{"') for line in head) * 2 > len(head)
    ):
        return "jsonl"
    is_libfm = [" " in line and bool(LIBFM_LINE.fullmatch(line)) for line in head]
    return "libfm" if sum(is_libfm) * 2 > len(head) else "csv"


class Source:
    def __init__(self, origin: object, reading: Reading, name: str = "the table") -> None:
        self.reading = reading
        self.parts: list[Part] = []
        self.partition_columns: list[str] = []  # those of `columns` that come from folder names
        self._files: list[Path] = []
        self._first_rows: list[int] = []
        if isinstance(origin, str | os.PathLike):
            self.name, self._files = os.fspath(origin), find_files(origin)
        else:
            self.name, self.parts = name, [MemoryTable(origin, name)]

    def digest(self, ignored: Sequence[str]) -> str:
        """A hash of the content. Files are not parsed for it, so a cached dataset is found quickly."""
        digest = hashlib.sha256()
        for path in self._files:
            with _reading(path), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        for part in self.parts:
            if isinstance(part, MemoryTable):
                digest.update(part.digest(ignored))
        return digest.hexdigest()

    def open(
        self,
        known: Sequence[str] = (),
        label: str | None = None,
        *,
        keep_empty_rows: bool = False,
        as_list: bool = False,
    ) -> None:
        """Find each file's format and columns. `known` are the columns of the file that it should match."""
        for path in self._files:
            with _reading(path):
                form = self.reading.format or _detect_format(path, self.reading.encoding)
                if form == "parquet":
                    self.parts.append(ParquetFile(path))
                elif form == "jsonl":
                    self.parts.append(JsonLinesFile(path, self.reading))
                elif form == "libfm":
                    self.parts.append(LibfmFile(path, self.reading, known, as_list))
                else:
                    self.parts.append(DelimitedFile(path, self.reading, known, label, keep_empty_rows))
            known = self.columns

    def require(self, columns: Sequence[str]) -> None:
        for part in self.parts:
            _match(columns, part)

    @property
    def columns(self) -> list[str]:
        return self.parts[0].columns

    @property
    def kinds(self) -> dict[str, str]:
        """The column kinds that the format itself declares."""
        return self.parts[0].kinds

    @property
    def stored_as_text(self) -> frozenset[str]:
        """Columns that hold strings in a format that could have stored numbers."""
        return self.parts[0].stored_as_text

    @property
    def warnings(self) -> list[str]:
        return [self._within(part, warning, ": ") for part in self.parts for warning in part.warnings]

    def _within(self, part: Part, words: str, joiner: str) -> str:
        return f"{Path(part.name).name}{joiner}{words}" if len(self.parts) > 1 else words

    def _locate(self, row: int) -> tuple[Part, str]:
        index = bisect_right(self._first_rows, row) - 1
        return self.parts[index], self.parts[index].place(row - self._first_rows[index])

    def line(self, row: int) -> str:
        """Where a row is, without the source's path, which may differ when the cache is next used."""
        return self._within(*self._locate(row), ", ")

    def place(self, row: int) -> str:
        part, line = self._locate(row)
        return f"{part.name}, {line}"

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """The named columns, which each part may hold in another order or letter case."""
        own_names = [_match(columns, part) for part in self.parts]
        self._first_rows, row = [], 0
        for part, names in zip(self.parts, own_names, strict=True):
            self._first_rows.append(row)
            part.warnings.clear()
            decimal: str | None = self.reading.decimal
            with _reading(part.name):
                for cells in part.batches(names):
                    if decimal is None:
                        untyped = (
                            one for name, one in zip(names, cells, strict=True) if name not in part.typed
                        )
                        decimal = max(
                            filter(None, (decimal_mark(one.values) for one in untyped)), default=None
                        )
                    marks = ["." if name in part.typed else decimal for name in names]
                    batch = Batch(
                        dict(zip(columns, cells, strict=True)),
                        dict(zip(columns, marks, strict=True)),
                        row,
                        typed=frozenset(
                            one for one, own in zip(columns, names, strict=True) if own in part.typed
                        ),
                    )
                    self._check_cell_lengths(batch)
                    yield batch
                    row += len(batch)

    def _check_cell_lengths(self, batch: Batch) -> None:
        for name, cells in batch.columns.items():
            if pc.max(pc.binary_length(cells.values)).as_py() <= LONGEST_CELL:
                continue
            if (too_long := to_numpy(pc.utf8_length(cells.values)) > LONGEST_CELL).any():
                raise AutoCTRError(
                    f"{self.place(batch.first_row + cells.first(too_long)[0])}: the cell in column '{name}' "
                    f"is past the limit of {LONGEST_CELL:,} characters. Shorten it, or use data.ignore."
                )


def _first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


def _match(columns: Sequence[str], part: Part) -> list[str]:
    found = {name: find(name, part.columns) for name in columns}
    if missing := [f"'{name}'" for name, own in found.items() if own is None]:
        listed, present = _first_few(missing), _first_few([name[:40] for name in part.columns])
        noun = "column" if len(missing) == 1 else "columns"
        raise AutoCTRError(f"{part.name} lacks the {noun} {listed}. Its columns are: {present}.")
    return [own for own in found.values() if own is not None]


def unused_reading_keys(reading: Reading, sources: Sequence[Source]) -> list[str]:
    """A warning for each reading key that was set but means nothing for these formats."""
    used = {"date_format", "skip_bad_rows"} | {
        key for s in sources for part in s.parts for key in part.reading_keys
    }
    changed = reading.model_dump(exclude_defaults=True)
    return [f"data.{key} has no effect on data in this format." for key in changed if key not in used]
