"""All sources' rows, parsed once into a mapped file, so that later passes can take a column at a time."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from autoctr.data.sources.source import Batch, Source
from autoctr.data.values.cells import TEXT, CellError, Cells
from autoctr.errors import AutoCTRError

_HEAD_VALUES = 200


class Staged:
    """Rows are numbered from 0 through all sources, the main one first."""

    def __init__(self, sources: Sequence[Source], columns: Sequence[str], file: Path) -> None:
        self.sources = sources
        self.columns = list(columns)
        self.starts = [0]  # each source's first row, then the number of rows
        decimals: list[dict[str, str | None]] = []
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
                    rows += len(batch)
                if rows == 0:
                    raise AutoCTRError(f"{source.name} has no rows below its column names.")
                # A decimal mark that shows only late in a file holds for its start too.
                decimals += [{name: own[name] or marks[-1][name] for name in columns} for own in marks]
                self.starts.append(self.starts[-1] + rows)
        self.batches: list[Batch] = []
        row = 0
        for stored, own in zip(pa.ipc.open_stream(pa.memory_map(str(file))), decimals, strict=True):
            self.batches.append(Batch({name: Cells.of(stored[name]) for name in columns}, own, row))
            row += len(stored)

    def __len__(self) -> int:
        return self.starts[-1]

    def decimal(self, name: str) -> str | None:
        return self.batches[0].decimals[name]

    def head(self, name: str) -> pa.Array:
        """The column's first distinct values."""
        values = self.batches[0].columns[name].values
        for batch in self.batches[1:]:
            if len(values) >= _HEAD_VALUES:
                break
            values = pa.concat_arrays([values, batch.columns[name].values]).unique()
        return values[:_HEAD_VALUES]

    def column(self, name: str) -> Cells:
        pieces = [batch.columns[name] for batch in self.batches]
        merged = pa.chunked_array([piece.values for piece in pieces]).dictionary_encode()
        codes = np.empty(len(self), np.int32)
        for batch, piece, renumbered in zip(self.batches, pieces, merged.chunks, strict=True):
            codes[batch.first_row : batch.first_row + len(piece)] = renumbered.indices.to_numpy()[piece.codes]
        return Cells(merged.chunks[-1].dictionary, codes)

    def fresh_batches(self) -> Iterator[Batch]:
        """Copies, so that whatever a pass caches on the cells is freed batch by batch."""
        for batch in self.batches:
            yield replace(batch, columns={name: replace(cells) for name, cells in batch.columns.items()})

    def _locate(self, row: int) -> tuple[int, int]:
        index = bisect_right(self.starts, row) - 1
        return index, row - self.starts[index]

    def place(self, row: int) -> str:
        index, row = self._locate(row)
        return self.sources[index].place(row)

    def line(self, row: int) -> str:
        index, row = self._locate(row)
        return self.sources[index].line(row) + (" of the held-out file" if index else "")

    @contextmanager
    def placing_errors(self, column: str, first_row: int = 0) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise AutoCTRError(f"{self.place(first_row + error.row)}, column '{column}': {error}") from None
