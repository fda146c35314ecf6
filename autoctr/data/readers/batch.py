"""The batches of cells that a source yields, whatever the format of its parts."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from autoctr.data.parsing.cells import CellError, Cells, Locator, Mask, locating_errors, texts, to_numpy
from autoctr.data.parsing.labels import read_counts
from autoctr.data.readers.base import LONGEST_CELL, Reader
from autoctr.data.readers.decimal_marks import MarkDetector
from autoctr.errors import AutoCTRError


@dataclass(frozen=True)
class CellBatch:
    columns: dict[str, Cells]
    # Each column's decimal mark, if known. A file's batches share this dict, and later rows update it.
    decimals: dict[str, str | None]
    first_row: int  # within the source
    typed: frozenset[str] = frozenset()  # the columns that are stored as numbers
    malformed: Mask | None = None  # [rows]; the empty rows that replace unparsable lines

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def span(self) -> slice:
        """The batch's rows within the source."""
        return slice(self.first_row, self.first_row + len(self))

    def click_counts(self, label: str, impressions: str, place: Locator) -> NDArray[np.int64]:
        """[rows, 2]: the non-clicks and clicks of each row of a log of counts."""
        with locating_errors(place, impressions, self.first_row):
            shown = read_counts(self.columns[impressions], self.decimals[impressions])
        with locating_errors(place, label, self.first_row):
            clicks = read_counts(self.columns[label], self.decimals[label])
            if (excess := clicks > shown).any():
                row = int(excess.argmax())
                raise CellError(
                    row,
                    f"{clicks[row]:,} clicks are more than the {shown[row]:,} impressions. Correct the row.",
                )
        return np.column_stack([shown - clicks, clicks])


def batches_of(
    part: Reader, columns: Sequence[str], own: Mapping[str, str], constants: Mapping[str, str], first_row: int
) -> Iterator[CellBatch]:
    """`own` maps `columns` to the part's names for them. One that it does not store is constant or empty."""
    stored = {name: own[name] for name in columns if own.get(name) in part.columns}
    absent = {name: texts([constants.get(own.get(name, ""), "")]) for name in columns if name not in stored}
    typed = frozenset(name for name in stored if stored[name] in part.typed)
    decimals: dict[str, str | None] = {
        name: "." if name in typed else part.reading.decimal for name in columns
    }
    undecided = [name for name in columns if decimals[name] is None]
    detector = MarkDetector(part.usual_decimal)
    start = 0
    for cells in part.batches(list(stored.values()) or part.columns[:1]):
        end, read = start + len(cells[0]), dict(zip(stored, cells, strict=False))
        _check_cell_lengths(part, read, start)
        detector.add({name: read[name].values for name in undecided if name in read})
        decimals.update(detector.marks(undecided))
        read |= {name: Cells(value, np.zeros(end - start, np.int32)) for name, value in absent.items()}
        bad = part.malformed[bisect_left(part.malformed, start) :]
        malformed = np.isin(np.arange(start, end), bad) if bad and bad[0] < end else None
        yield CellBatch({name: read[name] for name in columns}, decimals, first_row + start, typed, malformed)
        start = end


def _check_cell_lengths(part: Reader, columns: Mapping[str, Cells], first_row: int) -> None:
    for name, cells in columns.items():
        if (
            cells.values.nbytes <= LONGEST_CELL
            or pc.max(pc.binary_length(cells.values)).as_py() <= LONGEST_CELL
        ):
            continue  # counting bytes is much faster than counting characters
        if (too_long := to_numpy(pc.utf8_length(cells.values)) > LONGEST_CELL).any():
            raise AutoCTRError(
                f"{part.name}, {part.place(first_row + cells.first(too_long)[0])}: the cell in column "
                f"'{name}' is past the limit of {LONGEST_CELL:,} characters. Shorten it, or use data.ignore."
            )
