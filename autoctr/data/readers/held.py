"""Chosen rows of a log that has been parsed already, which can stand wherever a table can."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import TYPE_CHECKING

import numpy as np

from autoctr.data.parsing.cells import Cells, Integers, texts
from autoctr.data.readers.base import Reader, ReaderHints
from autoctr.data.readers.batch import CellBatch

if TYPE_CHECKING:
    from autoctr.data.readers.source import Source


@dataclass(frozen=True)
class HeldRows:
    source: "Source"  # that was read, for its format's facts and its line numbers
    columns: Sequence[str]  # those that `batches` lack were ignored, and are read as empty
    batches: Sequence[CellBatch]
    rows: Integers  # ascending


class HeldReader(Reader):
    types = ""

    def __init__(self, held: HeldRows) -> None:
        source, parts = held.source, held.source.parts
        super().__init__(source.name, source.reading, ReaderHints())
        self._held, self.columns = held, list(held.columns)
        self.kinds = {name: kind for name, kind in source.kinds.items() if name in self.columns}
        self.reading_keys = tuple(key for part in parts for key in part.reading_keys)
        self.label, self.weight, self.usual_decimal = parts[0].label, parts[0].weight, parts[0].usual_decimal
        self.typed = frozenset.intersection(*(part.typed for part in parts))
        self.stored_as_text, self.nested = source.stored_as_text, parts[0].nested

    def use_hints(self, hints: ReaderHints) -> None:
        self.hints = hints

    def batches(self, columns: Sequence[str]) -> Iterator[list[Cells]]:
        rows = self._held.rows
        for batch in self._held.batches:
            start, end = np.searchsorted(rows, [batch.span.start, batch.span.stop])
            if len(own := rows[start:end] - batch.first_row):
                empty = Cells(texts([""]), np.zeros(len(batch), np.int32))
                yield [batch.columns.get(name, empty)[own].compacted() for name in columns]

    def place(self, row: int) -> str:
        return self._held.source.line(int(self._held.rows[row]))

    def digest(self, ignored: Sequence[str]) -> bytes:
        """It tells only the rows of one log apart, so their datasets belong in a `passing_cache`."""
        return sha256(self._held.rows.tobytes()).digest()
