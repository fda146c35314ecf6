"""Files, globs, folders of parts or a table in memory, read as one sequence of rows."""

import hashlib
import json
import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from autoctr.config.reading import Reading
from autoctr.data.parsing.cells import Cells, Mask, texts, to_numpy
from autoctr.data.readers import recbole
from autoctr.data.readers.base import LONGEST_CELL, Reader, ReaderHints
from autoctr.data.readers.decimal_marks import MarkDetector
from autoctr.data.readers.formats import open_file
from autoctr.data.readers.names import find, match
from autoctr.data.readers.paths import (
    Pattern,
    files_of_all,
    find_files,
    partition_values,
    relative_paths,
    values_above,
)
from autoctr.data.readers.streams import explaining_errors
from autoctr.data.readers.typed import MemoryTable
from autoctr.errors import AutoCTRError, first_few

__all__ = ["CellBatch", "Source", "find_files", "unused_reading_keys"]


@dataclass(frozen=True)
class CellBatch:
    columns: dict[str, Cells]
    # Each column's decimal mark, if known. A file's batches share this dict, and later rows update it.
    decimals: dict[str, str | None]
    first_row: int  # within the source
    typed: frozenset[str] = frozenset()  # the columns that are stored as numbers
    malformed: Mask | None = None  # [rows]; lines that could not be parsed, and stand here as empty rows

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def _patterns(origin: object) -> list[Pattern]:
    given: Sequence[Any] = origin if isinstance(origin, list | tuple) else [origin]
    return list(given) if all(isinstance(one, str | os.PathLike) for one in given) else []


def _malformed(part: Reader, start: int, rows: int) -> Mask | None:
    found = part.malformed[bisect_left(part.malformed, start) : bisect_left(part.malformed, start + rows)]
    return np.isin(np.arange(start, start + rows), found) if found else None


class Source:
    def __init__(self, origin: object, reading: Reading, name: str = "the table") -> None:
        self.name, self.reading = name, reading
        self.files: list[Path] = []  # none for a table
        self.parts: list[Reader] = []
        self.columns: list[str] = []
        self.partition_columns: list[str] = []  # those of `columns` that come from folder names
        self._table: MemoryTable | None = None
        self._short_names: list[Path] = []
        self._hints = ReaderHints()
        self._constants: list[dict[str, str]] = [{}]  # per part, the cells that its folders give
        self._partition_warnings: dict[str, str] = {}  # per column
        self._warnings: list[str] = []
        self._first_rows: list[int] = []
        if patterns := _patterns(origin):
            self.name, self.files = ", ".join(os.fspath(one) for one in patterns), files_of_all(patterns)
            self._short_names = relative_paths(self.files, patterns)
            return
        self._table = MemoryTable(origin, name)
        self.parts = [self._table]

    def digest(self, ignored: Sequence[str]) -> str:
        """A hash of the content. Files are not parsed for it, so a cached dataset is found quickly."""
        digest = hashlib.sha256()
        for path in self.files:
            with explaining_errors(path), path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        if self._table:
            with explaining_errors(self.name):
                digest.update(self._table.digest(ignored))
        return digest.hexdigest()

    def partition_digest(self) -> str:
        """A hash of the files' partition values, which `digest` leaves out. Empty if there are none."""
        values = list(map(partition_values, self._short_names))
        return hashlib.sha256(json.dumps(values).encode()).hexdigest() if any(values) else ""

    @property
    def types(self) -> str:
        """What `digest` leaves out of a table's types. Empty for files."""
        return self._table.types if self._table else ""

    def open(self, hints: ReaderHints) -> None:
        """Find each file's format and columns."""
        self._hints = hints
        if self._table:
            self._table.expect(hints)
        if self.files:
            self._open_files()
        first, *others = self.parts
        self.columns = list(first.columns)
        if not hints.first_release:
            for part in others:
                if part.has_optional_keys:
                    self.columns += [name for name in part.columns if not find(name, self.columns)]
        if self.files:
            self._add_partitions()

    def _open_files(self) -> None:
        stored = [name for name in self._hints.columns if name not in self._hints.partitions]
        hints = replace(self._hints, columns=stored)
        self.parts = []
        for path in self.files:
            with explaining_errors(path):
                self.parts.append(open_file(path, self.reading, hints))
            if not (stored and self.parts[0].has_optional_keys):  # later parts may have no header
                hints = replace(hints, columns=self.parts[0].columns)

    def _add_partitions(self) -> None:
        hints = self._hints
        if hints.first_release:
            self._constants = [{} for _ in self.files]
            return
        given = list(map(partition_values, self._short_names))
        above = list(map(values_above, self.files))
        names = list(dict.fromkeys(name for values in given for name in values))
        for name in hints.columns:
            if find(name, self.columns) or find(name, names):
                continue
            if own := next(filter(None, (find(name, list(values)) for values in above)), None):
                names.append(own)
                self._partition_warnings[name] = "is taken from the names of the folders above the file"
            elif name in hints.partitions:
                names.append(name)
                self._partition_warnings[name] = "is read as empty: no folder above the file names it"
        self._constants = [{name: values.get(name, "") for name in names} for values in above]
        self.partition_columns = [name for name in names if not find(name, self.columns)]
        self.columns += self.partition_columns

    def expected_of_others(self, label: str | None) -> ReaderHints:
        """For the validation and test files that go with this one."""
        return replace(self._hints, columns=self.columns, label=label, partitions=self.partition_columns)

    def require(self, columns: Sequence[str]) -> None:
        self._own_names(columns)

    @property
    def kinds(self) -> dict[str, str]:
        """The column kinds that the format declares: categorical, numeric, multi, vector or weighted."""
        kinds = {name: kind for part in reversed(self.parts) for name, kind in part.kinds.items()}
        return kinds | ({} if self._hints.first_release else recbole.declared_kinds(self.columns))

    @property
    def stored_as_text(self) -> frozenset[str]:
        """Columns that hold strings in a format that could have stored numbers."""
        numbers = {name for part in self.parts for name in part.typed}
        return frozenset(name for part in self.parts for name in part.stored_as_text if name not in numbers)

    @property
    def headerless(self) -> bool:
        """Whether the columns have no names of their own, so that `column1` is not an unnamed index."""
        return self.parts[0].has_header is False

    @property
    def weight(self) -> str | None:
        """The column of row weights, when the format itself has one."""
        return self.parts[0].weight

    @property
    def warnings(self) -> list[str]:
        own = [self._within(at, one, ": ") for at, part in enumerate(self.parts) for one in part.warnings]
        return [*self._warnings, *own]

    def _within(self, index: int, words: str, joiner: str) -> str:
        return f"{self._short_names[index].as_posix()}{joiner}{words}" if len(self.parts) > 1 else words

    def _locate(self, row: int) -> tuple[int, str]:
        index = bisect_right(self._first_rows, row) - 1
        return index, self.parts[index].place(row - self._first_rows[index])

    def line(self, row: int) -> str:
        """Where a row is, without the source's path, which may differ when the cache is next used."""
        return self._within(*self._locate(row), ", ")

    def place(self, row: int) -> str:
        index, line = self._locate(row)
        return f"{self.parts[index].name}, {line}"

    def _own_names(self, columns: Sequence[str]) -> list[dict[str, str]]:
        """Per part, its name for each of `columns`. An optional key that it lacks is left out."""
        known = self._hints.features
        is_same_log = not known or bool(match(known, self.columns))
        found = []
        for part, constants in zip(self.parts, self._constants, strict=True):
            offered = [*part.columns, *(name for name in constants if not find(name, part.columns))]
            found.append(own := match(columns, offered, taken=known))
            optional = (known or self.columns) if part.has_optional_keys and is_same_log else ()
            if missing := [name for name in columns if name not in own and name not in optional]:
                raise _lacking(part, missing, has_others=bool(own))
        return found

    def batches(self, columns: Sequence[str]) -> Iterator[CellBatch]:
        """The named columns, which each part may hold in another order or letter case."""
        own_names = self._own_names(columns)
        self._warnings = [
            f"The partition column '{name}' {how}."
            for name, how in self._partition_warnings.items()
            if name in columns
        ]
        if absent := [f"'{name}'" for name in columns if not any(name in own for own in own_names)]:
            self._warnings.append(
                f"No record has these keys, so they are read as empty: {first_few(absent)}."
            )
        self._first_rows, row = [], 0
        for part, own, constants in zip(self.parts, own_names, self._constants, strict=True):
            self._first_rows.append(row)
            part.warnings.clear()
            part.malformed.clear()
            with explaining_errors(part.name):
                for batch in self._batches_of(part, columns, own, constants, row):
                    self._check_cell_lengths(batch)
                    yield batch
                    row += len(batch)

    def _batches_of(
        self, part: Reader, columns: Sequence[str], own: dict[str, str], constants: dict[str, str], row: int
    ) -> Iterator[CellBatch]:
        stored = {name: own[name] for name in columns if own.get(name) in part.columns}
        typed = frozenset(name for name in stored if stored[name] in part.typed)
        detector = MarkDetector(part.usual_decimal, first_release=self._hints.first_release)
        decimals: dict[str, str | None] = {
            name: "." if name in typed else self.reading.decimal for name in columns
        }
        undecided = [name for name in columns if decimals[name] is None]
        start = 0
        for cells in part.batches(list(stored.values()) or part.columns[:1]):
            rows, read = len(cells[0]), dict(zip(stored, cells, strict=False))
            detector.add({name: read[name].values for name in undecided if name in read})
            decimals.update(detector.marks(undecided))
            for name in columns:
                if name not in read:
                    read[name] = Cells(
                        texts([constants.get(own.get(name, ""), "")]), np.zeros(rows, np.int32)
                    )
            ordered = {name: read[name] for name in columns}
            yield CellBatch(ordered, decimals, row + start, typed, _malformed(part, start, rows))
            start += rows

    def _check_cell_lengths(self, batch: CellBatch) -> None:
        for name, cells in batch.columns.items():
            if (
                cells.values.nbytes <= LONGEST_CELL
                or pc.max(pc.binary_length(cells.values)).as_py() <= LONGEST_CELL
            ):
                continue
            if (too_long := to_numpy(pc.utf8_length(cells.values)) > LONGEST_CELL).any():
                raise AutoCTRError(
                    f"{self.place(batch.first_row + cells.first(too_long)[0])}: the cell in column '{name}' "
                    f"is past the limit of {LONGEST_CELL:,} characters. Shorten it, or use data.ignore."
                )


def _lacking(part: Reader, missing: Sequence[str], has_others: bool) -> AutoCTRError:
    listed = first_few([f"'{name}'" for name in missing])
    present = first_few([name[:40] for name in part.columns]) or "none"
    noun = "column" if len(missing) == 1 else "columns"
    remedy = " If that line is a row, set data.header=false." if part.has_header and not has_others else ""
    return AutoCTRError(f"{part.name} lacks the {noun} {listed}. Its columns are: {present}.{remedy}")


def unused_reading_keys(reading: Reading, sources: Sequence[Source]) -> list[str]:
    """A warning for each reading key that was set but means nothing for these formats."""
    used = {"date_format", "skip_bad_rows"} | {
        key for s in sources for part in s.parts for key in part.reading_keys
    }
    changed = reading.model_dump(exclude_defaults=True)
    return [f"data.{key} has no effect on data in this format." for key in changed if key not in used]
