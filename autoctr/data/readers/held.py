"""Chosen rows of a log that has been parsed already, which can stand wherever a table can."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

import numpy as np

from autoctr.data.parsing.cells import Cells, Integers, texts
from autoctr.data.readers.base import ReaderHints, TableReader
from autoctr.data.readers.batch import CellBatch
from autoctr.data.readers.source import Source


class HeldRows(TableReader):
    """`rows` are ascending. Those of `columns` that the `parsed` batches lack were ignored, and are empty."""

    def __init__(
        self, source: Source, columns: Sequence[str], parsed: Sequence[CellBatch], rows: Integers
    ) -> None:
        super().__init__(source.name, source.reading, ReaderHints())
        self._source, self._parsed, self.rows, self.columns = source, parsed, rows, list(columns)
        parts = source.parts
        self.kinds = {name: kind for name, kind in source.kinds.items() if name in self.columns}
        self.reading_keys = tuple(key for part in parts for key in part.reading_keys)
        self.label, self.weight, self.usual_decimal = parts[0].label, parts[0].weight, parts[0].usual_decimal
        self.typed = frozenset.intersection(*(part.typed for part in parts))
        self.stored_as_text, self.nested = source.stored_as_text, parts[0].nested

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        for batch in self._parsed:
            start, end = np.searchsorted(self.rows, [batch.span.start, batch.span.stop])
            if len(own := self.rows[start:end] - batch.first_row):
                empty = Cells(texts([""]), np.zeros(len(batch), np.int32))
                yield [batch.columns.get(name, empty)[own].compacted() for name in columns]

    def place(self, row: int) -> str:
        return self._source.line(int(self.rows[row]))

    def digest(self, ignored: Sequence[str]) -> bytes:
        """It tells only the rows of one log apart, so their datasets belong in a `passing_cache`."""
        return sha256(self.rows.tobytes()).digest()
