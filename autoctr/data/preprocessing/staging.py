"""All sources' rows, parsed once into a mapped file, so that later passes can take a column at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.config.plan import Rewrite
from autoctr.data import progress
from autoctr.data.joins.source import JoinedSource
from autoctr.data.parsing import compiled
from autoctr.data.parsing.cells import TEXT, Cells, Floats, Integers, locating_errors
from autoctr.data.parsing.numbers import MIXED, could_be_numbers, merged_mark
from autoctr.data.parsing.rewriting import rewritten
from autoctr.data.parsing.times import TimeFormat, read_times
from autoctr.data.parsing.vectors import are_ragged_vectors, are_vectors
from autoctr.data.preprocessing.merging import MergedColumn, Piece, WholeColumn
from autoctr.data.readers.base import BATCH_ROWS
from autoctr.data.readers.batch import CellBatch
from autoctr.data.threads import Item, Result, in_parallel
from autoctr.errors import AutoCTRError

_HEAD_VALUES = 200

Marks = dict[str, str | None]


def _text_marks(marks: Sequence[Marks], typed: Sequence[frozenset[str]]) -> Marks:
    """Each column's decimal mark over all the batches that hold it as text."""
    batches = list(zip(marks, typed, strict=True))
    return {
        name: merged_mark(*(own[name] for own, numbers in batches if name not in numbers))
        for name in marks[0]
    }


class StagedRows:
    """Rows are numbered from 0 through all sources, the main one first."""

    @progress.long_work()
    def __init__(self, sources: Sequence[JoinedSource], columns: Sequence[str], file: Path) -> None:
        self.sources = sources
        self.columns = list(columns)
        self.rewrites: dict[str, Rewrite] = {}  # what `column` applies
        self.starts = [0]  # each source's first row, then the number of rows
        self._origins: NDArray[np.intp] | None = None  # after `repeat`: each row's number in the sources
        decimals: list[Marks] = []
        training: Marks = {}
        typed: list[frozenset[str]] = []
        schema = pa.schema([(name, pa.dictionary(pa.uint16(), TEXT)) for name in columns])
        with pa.OSFile(str(file), "wb") as sink, pa.ipc.new_stream(sink, schema) as writer:
            for source in sources:
                rows, marks = 0, []
                for batch in source.batches(columns):
                    arrays = [
                        pa.DictionaryArray.from_arrays(
                            cells.codes.astype(np.uint16), cells.values, safe=False
                        )
                        for cells in batch.columns.values()
                    ]
                    writer.write_batch(pa.record_batch(arrays, schema))
                    marks.append(batch.decimals)
                    typed.append(batch.typed)
                    rows += len(batch)
                    progress.report("reading", self.starts[-1] + rows)
                if rows == 0:
                    raise AutoCTRError(f"{source.name} has no rows below its column names.")
                # A file that shows no mark takes that of the other files, or else of the training rows.
                shown = _text_marks(marks, typed[-len(marks) :])
                training = training or shown
                decimals += [
                    {name: own[name] or shown[name] or training[name] for name in columns} for own in marks
                ]
                self.starts.append(self.starts[-1] + rows)
        self._source_starts = list(self.starts)
        self._file, batches = file, []
        row = 0
        stream = pa.ipc.open_stream(pa.memory_map(str(file)))
        for stored, own, numbers in zip(stream, decimals, typed, strict=True):
            cells = {name: Cells.of(stored[name]) for name in columns}
            batches.append(CellBatch(cells, own, row, typed=numbers))
            row += len(stored)
        self._hold(batches)

    def _hold(self, batches: list[CellBatch]) -> None:
        self.batches = batches
        self._vectors: dict[str, bool] = {}
        is_large = 4 * len(self) * len(self.columns) >= compiled.FEWEST_BYTES  # even in short cells
        self._merged = {
            name: MergedColumn(
                [batch.columns[name] for batch in batches],
                self._file.with_name(f"{self._file.stem}-{len(self)}-{number}"),
                is_large=is_large,
            )
            for number, name in enumerate(self.columns)
        }

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Over batches or columns. In a small log, threads would only wait for each other."""
        return (in_parallel if len(self) > BATCH_ROWS else map)(function, items)

    def prepare(self, function: Callable[[str], object], columns: Iterable[str]) -> None:
        """Work out by column, on all cores, what the batches of the next pass would all wait for."""
        if len(self.batches) > 1:
            list(self.map(function, columns))

    def __len__(self) -> int:
        return self.starts[-1]

    def decimal(self, name: str) -> str | None:
        """The mark to fit the column with. MIXED only if it is so in every file."""
        return next((one.decimals[name] for one in self.batches if one.decimals[name] != MIXED), MIXED)

    def written_decimal(self, name: str) -> str | None:
        """The mark to store for scoring. None if the column is typed, or shows no single mark."""
        main = (batch for batch in self.batches if batch.first_row < self.starts[1])
        marks = (batch.decimals[name] for batch in main if name not in batch.typed)
        return next((mark for mark in marks if mark != MIXED), None)

    def repeat(self, times: NDArray[np.int64]) -> None:
        """Repeat each row the given number of `times`. Messages still name its line in its source."""
        self._origins = np.repeat(np.arange(len(self)), times)
        firsts = np.r_[0, np.cumsum(times)]
        repeated = []
        for batch in self.batches:
            start, end = firsts[[batch.first_row, batch.first_row + len(batch)]].tolist()
            for first in range(start, end, BATCH_ROWS):
                rows = self._origins[first : min(first + BATCH_ROWS, end)] - batch.first_row
                columns = {name: cells[rows] for name, cells in batch.columns.items()}
                repeated.append(replace(batch, columns=columns, first_row=first))
        self.starts = firsts[self.starts].tolist()
        self._hold(repeated)

    def head(self, name: str) -> pa.Array:
        """The column's first distinct values."""
        values = self.batches[0].columns[name].values
        if len(values) < _HEAD_VALUES and len(self.batches) > 1:
            heads = [batch.columns[name].values[: 2 * _HEAD_VALUES] for batch in self.batches]
            values = pa.chunked_array(heads).unique()
        return values[:_HEAD_VALUES]

    def column(self, name: str) -> Cells:
        cells = WholeColumn(self._merged[name])
        return rewritten(cells, self.rewrites[name], self.decimal(name)) if name in self.rewrites else cells

    def cells(self, name: str, rows: Integers) -> Cells:
        """Just these ascending rows of the column."""
        if not self.holds_vectors(name):
            used, own = np.unique(self._merged[name].codes(rows), return_inverse=True)
            return Cells(self._merged[name].values.take(used), own)
        ends = np.searchsorted(rows, [batch.span.stop for batch in self.batches[:-1]])
        pieces = [
            batch.columns[name][own - batch.first_row].compacted()
            for batch, own in zip(self.batches, np.split(rows, ends), strict=True)
            if len(own)
        ]
        merged = pa.chunked_array([piece.values for piece in pieces]).dictionary_encode()
        codes = [new.indices.to_numpy()[old.codes] for old, new in zip(pieces, merged.chunks, strict=True)]
        return Cells(merged.chunks[-1].dictionary, np.concatenate(codes))

    def holds_vectors(self, name: str) -> bool:
        if name not in self._vectors:
            head = self.head(name)
            self._vectors[name] = (are_vectors(head) or are_ragged_vectors(head)) and not could_be_numbers(
                head
            )
        return self._vectors[name]

    def seconds(self, name: str, known: TimeFormat) -> Floats:
        seconds = np.empty(len(self))
        for batch in self.batches:
            cells = batch.columns[name]
            with self.locating_errors(name, batch.first_row):
                seconds[batch.span] = read_times(cells, known).values[cells.codes]
        return seconds

    def fresh_batches(self) -> Iterator[CellBatch]:
        """Yield copies of the batches, so that what a pass caches on the cells is freed as it goes."""
        for number, batch in enumerate(self.batches):
            pieces = {name: Piece(cells, self._merged[name], number) for name, cells in batch.columns.items()}
            yield replace(batch, columns={**pieces})

    def lines_of(self, rows: Integers) -> Integers:
        """The number that each row had before `repeat`."""
        return rows if self._origins is None else self._origins[rows]

    def _locate(self, row: int) -> tuple[int, int]:
        row = row if self._origins is None else int(self._origins[row])
        index = bisect_right(self._source_starts, row) - 1
        return index, row - self._source_starts[index]

    def place(self, row: int) -> str:
        index, row = self._locate(row)
        return self.sources[index].place(row)

    def line(self, row: int) -> str:
        index, row = self._locate(row)
        return self.sources[index].line(row) + (" of the held-out file" if index else "")

    def locating_errors(self, column: str, first_row: int = 0) -> AbstractContextManager[None]:
        return locating_errors(self.place, column, first_row)
