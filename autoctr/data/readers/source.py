"""Files, globs, folders of parts or a table in memory, read as one sequence of rows."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from autoctr.config.reading import Reading
from autoctr.data.readers.base import Reader, ReaderHints, TableReader
from autoctr.data.readers.batch import CellBatch, batches_of
from autoctr.data.readers.downloads import LocalCopies
from autoctr.data.readers.formats import open_file
from autoctr.data.readers.lakes import LiveFileReader
from autoctr.data.readers.memory import MemoryTable
from autoctr.data.readers.names import declared_kinds, find, match
from autoctr.data.readers.paths import Partitions, files_of_all, find_partitions, relative_paths, with_buckets
from autoctr.data.readers.streams import explaining_errors
from autoctr.data.readers.totals import Totals
from autoctr.errors import AutoCTRError, first_few, quoted
from autoctr.inputs import readable_twice


class Source:
    """Call `open` before reading. Until then no file has been parsed, which keeps fingerprints cheap."""

    def __init__(self, origin: object, reading: Reading, name: str = "the table") -> None:
        self.name, self.reading = name, reading
        self.files: list[Path] = []  # on this machine
        self._copies = LocalCopies([])
        self.relative_paths: list[Path] = []  # of the files, below the folder that was given
        self.table: TableReader | None = None
        self.parts: list[Reader] = []
        self.columns: list[str] = []
        self.partition_columns: list[str] = []  # those of `columns` that come from folder names
        self.lacks_dropped = False  # some wanted column that the model does without
        self._hints = ReaderHints()
        self._warnings: list[str] = []
        self._first_rows: list[int] = []  # of each part
        self._counted: list[str] = []
        self._totals: list[Totals] = []  # of each part
        patterns: Sequence[Any] = origin if isinstance(origin, list | tuple) else [origin]
        if patterns and all(isinstance(one, str | os.PathLike) for one in patterns):
            patterns = with_buckets(patterns)
            self._live = files_of_all(patterns)
            self._copies = LocalCopies(list(self._live))
            self.name, self.files = ", ".join(map(str, patterns)), self._copies.paths
            self.relative_paths = relative_paths(list(self._live), patterns)
        elif isinstance(origin, TableReader):
            self.name, self.table = origin.name, origin
        else:
            self.table = MemoryTable(readable_twice(origin), name, reading)

    def open(self, hints: ReaderHints) -> None:
        """Find each part's format and columns."""
        self._hints = hints
        if self.table:
            self.table.use_hints(hints)
        self.parts = [self.table] if self.table else self._open_files()
        self.columns = list(self.parts[0].columns)
        self._partitions = Partitions([{}] * len(self.parts), {})
        if self.table:
            return
        for part in self.parts[1:]:
            if part.has_optional_keys:
                self.columns += [name for name in part.columns if not find(name, self.columns)]
        self._partitions = find_partitions(list(self._live), self.relative_paths, self.columns, hints)
        self.partition_columns = [name for name in self._partitions.values[0] if not find(name, self.columns)]
        self.columns += self.partition_columns

    def _open_files(self) -> list[Reader]:
        stored = [name for name in self._hints.columns if name not in self._hints.partitions]
        hints = replace(self._hints, columns=stored)
        parts: list[Reader] = []
        for path, (place, live) in zip(self.files, self._live.items(), strict=True):
            with self._copies.naming_originals(), explaining_errors(path):
                if live:
                    parts.append(LiveFileReader(path, live, self.reading, hints))
                else:
                    parts.append(open_file(path, self.reading, hints))
            parts[-1].name = str(place)
            if not (stored and parts[0].has_optional_keys):  # later parts may have no header
                hints = replace(hints, columns=parts[0].columns)
        return parts

    def watch_for_totals(self, label: str | None, impressions: str | None) -> None:
        """Leave out the lines in which these columns are sums of other lines. Scoring only warns of them."""
        self._counted = list(filter(None, [impressions, label]))

    def hints_for_held_out(self, label: str | None) -> ReaderHints:
        """The hints for the validation and test files that go with this source."""
        return replace(self._hints, columns=self.columns, label=label, partitions=self.partition_columns)

    @property
    def kinds(self) -> dict[str, str]:
        """The column kinds that the format declares: categorical, numeric, multi, vector or weighted."""
        kinds = {name: kind for part in reversed(self.parts) for name, kind in part.kinds.items()}
        return kinds | declared_kinds(self.columns)

    @property
    def stored_as_text(self) -> frozenset[str]:
        """Columns that hold strings in a format that could have stored numbers."""
        numbers = {name for part in self.parts for name in part.typed}
        return frozenset(name for part in self.parts for name in part.stored_as_text if name not in numbers)

    @property
    def warnings(self) -> list[str]:
        own = [self._within(at, one, ": ") for at, part in enumerate(self.parts) for one in part.warnings]
        return [*self._warnings, *own]

    def _within(self, index: int, words: str, joiner: str) -> str:
        """Put the part's name before the words if the source has several parts."""
        return f"{self.relative_paths[index].as_posix()}{joiner}{words}" if len(self.parts) > 1 else words

    def _locate(self, row: int) -> tuple[int, str]:
        index = bisect_right(self._first_rows, row) - 1
        row -= self._first_rows[index]
        if not self._hints.scoring:
            left_out = self._totals[index].rows
            row += int(np.searchsorted(left_out - np.arange(len(left_out)), row, side="right"))
        return index, self.parts[index].place(row)

    def line(self, row: int) -> str:
        """Where a row is, without the source's path, which may differ when the cache is next used."""
        return self._within(*self._locate(row), ", ")

    def place(self, row: int) -> str:
        index, line = self._locate(row)
        return f"{self.parts[index].name}, {line}"

    def match_columns(self, columns: Sequence[str]) -> list[dict[str, str]]:
        """Each part's names for `columns`. A missing column is an error, unless it is an optional key."""
        known = self._hints.features
        is_same_log = not known or bool(match(known, self.columns))
        found = []
        for part, constants in zip(self.parts, self._partitions.values, strict=True):
            offered = [*part.columns, *(name for name in constants if not find(name, part.columns))]
            found.append(own := match(columns, offered, taken=known))
            optional = (
                (known or self.columns) if part.has_optional_keys and is_same_log else self._hints.dropped
            )
            if missing := [name for name in columns if name not in own and name not in optional]:
                raise _lacking(part, missing, has_others=bool(own))
            self.lacks_dropped |= any(name in self._hints.dropped for name in columns if name not in own)
        return found

    def batches(self, columns: Sequence[str]) -> Iterator[CellBatch]:
        """The named columns, which each part may hold in another order or letter case."""
        own_names = self.match_columns(columns)
        self._warnings = [text for name, text in self._partitions.warnings.items() if name in columns]
        demanded = [name for name in columns if name not in self._hints.dropped]
        if absent := [name for name in demanded if not any(name in own for own in own_names)]:
            self._warnings.append(f"No record has these keys, so they are read as empty: {quoted(absent)}.")
        self._first_rows, self._totals, row = [], [], 0
        for part, own, constants in zip(self.parts, own_names, self._partitions.values, strict=True):
            self._first_rows.append(row)
            self._totals.append(Totals(part, list(match(self._counted, part.columns).values())))
            part.warnings.clear()
            part.malformed.clear()
            with self._copies.naming_originals(), explaining_errors(part.name):
                for batch in batches_of(part, columns, own, constants, row, self._totals[-1]):
                    yield batch
                    row += len(batch)


def _lacking(part: Reader, missing: Sequence[str], has_others: bool) -> AutoCTRError:
    present = first_few([name[:40] for name in part.columns]) or "none"
    noun = "column" if len(missing) == 1 else "columns"
    remedy = " If that line is a row, set data.header=false." if part.has_header and not has_others else ""
    return AutoCTRError(
        f"{part.name} lacks the {noun} {quoted(missing)}. Its columns are: {present}.{remedy}"
    )


def unused_reading_keys(reading: Reading, sources: Sequence[Source]) -> list[str]:
    """A warning for each reading key that was set but means nothing for these formats."""
    used = {"date_format", "skip_bad_rows"} | {
        key for s in sources for part in s.parts for key in part.reading_keys
    }
    changed = reading.model_dump(exclude_defaults=True)
    return [f"data.{key} has no effect on data in this format." for key in changed if key not in used]
