"""The batches of cells that a source yields, whatever the format of its parts."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.parsing.cells import Cells, Mask, matches, may_contain, texts, to_numpy
from autoctr.data.parsing.numbers import PROBED_VALUES, merged_mark, proven_mark, share_of_numbers
from autoctr.data.readers.base import LONGEST_CELL, Reader
from autoctr.data.readers.totals import Totals
from autoctr.errors import AutoCTRError

_PLAIN_WITH_POINT = r"^(-?\d+(\.\d+)?([eE][+-]?\d+)?)?$"
_PROVES_POINT = r"^-?0\.|\.(\d\d?|\d{4,})$"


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


class _MarkDetector:
    """A column's own numbers decide its mark. If they show none, the file's other columns decide."""

    def __init__(self, default: str | None) -> None:
        self._default = default
        self._of_column: dict[str, str | None] = {}
        self._of_file: str | None = None

    def add(self, columns: dict[str, pa.Array]) -> None:
        """Take in the distinct values of a batch's text columns."""
        shown_by_numbers = []
        for name, values in columns.items():
            has_comma = may_contain(values, b",")
            if not (has_comma or may_contain(values, b".")):
                continue
            head = values[:PROBED_VALUES]
            if not has_comma and matches(head, _PLAIN_WITH_POINT).all():  # the usual case, kept fast
                share, shown = 1.0, "." if matches(head, _PROVES_POINT).any() else proven_mark(values)
            elif matches(values, r"\d[.,]\d").any() and (share := share_of_numbers(head)) >= 0.5:
                shown = proven_mark(values)
            else:
                continue
            self._of_column[name] = merged_mark(self._of_column.get(name), shown)
            if share == 1:
                shown_by_numbers.append(shown)
        self._of_file = merged_mark(self._of_file, merged_mark(*shown_by_numbers))

    def marks(self, columns: Sequence[str]) -> dict[str, str | None]:
        return {name: self._of_column.get(name) or self._of_file or self._default for name in columns}


def batches_of(
    part: Reader,
    columns: Sequence[str],
    own: Mapping[str, str],
    constants: Mapping[str, str],
    first_row: int,
    totals: Totals,
) -> Iterator[CellBatch]:
    """`own` maps `columns` to the part's names for them. One that it does not store is constant or empty."""
    stored = {name: own[name] for name in columns if own.get(name) in part.columns}
    absent = {name: texts([constants.get(own.get(name, ""), "")]) for name in columns if name not in stored}
    typed = frozenset(name for name in stored if stored[name] in part.typed)
    decimals: dict[str, str | None] = {
        name: "." if name in typed else part.reading.decimal for name in columns
    }
    undecided = [name for name in columns if decimals[name] is None]
    detector = _MarkDetector(part.usual_decimal)
    start, wanted = 0, list(dict.fromkeys([*stored.values(), *totals.counted])) or part.columns[:1]
    for cells in part.batches(wanted):
        end, found = start + len(cells[0]), dict(zip(wanted, cells, strict=True))
        read = {name: found[stored[name]] for name in stored}
        _check_cell_lengths(part, read, start)
        kept = np.delete(np.arange(end - start), totals.among(found, start))
        size = end - start if part.hints.scoring else len(kept)
        if size < end - start:
            read = {name: one[kept].compacted() for name, one in read.items()}
        detector.add({name: read[name].values for name in undecided if name in read})
        decimals.update(detector.marks(undecided))
        read |= {name: Cells(value, np.zeros(size, np.int32)) for name, value in absent.items()}
        bad = part.malformed[bisect_left(part.malformed, start) :]
        malformed = np.isin(np.arange(start, end), bad) if bad and bad[0] < end else None
        if size:
            yield CellBatch({name: read[name] for name in columns}, decimals, first_row, typed, malformed)
        start, first_row = end, first_row + size
    if len(totals.rows):
        part.warnings.append(totals.warning(are_kept=part.hints.scoring))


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
