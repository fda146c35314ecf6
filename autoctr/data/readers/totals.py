"""Finding a report's lines of totals, whatever their names and places, by adding up the other rows.

Each search proposes some rows, and these are totals only if the sums prove it. `counts` is always
[rows, 1 or 2]: the impressions, if the log has them, and then the label.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.data.parsing.cells import Cells, Floats, matches
from autoctr.data.parsing.numbers import WHOLE, read_numbers
from autoctr.data.readers.base import Reader

Indices = NDArray[np.intp]

_NAME = r"(?i)^\s*(grand |sub-?)?(totals?|sum)\s*(:|- |$)"
_MOST_GRAND_TOTALS = 10
_MOST_LEVELS = 4
_MOST_CELLS = 2_000_000  # of the columns besides the counts; the leftmost are read
# Chance alone often makes a few small numbers add up.
_FEWEST_ROWS, _FEWEST_ROWS_TIMES_SUM = 3, 500


class Totals:
    """Watches one pass over a part. The part is searched only if some row is large enough to be a total."""

    def __init__(self, part: Reader, counted: Sequence[str]) -> None:
        self._part, self.counted = part, counted
        self._usual_size = 0.0
        self._is_searched = False
        self.rows: Indices = np.empty(0, np.intp)

    def among(self, columns: Mapping[str, Cells], start: int) -> Indices:
        """The totals within a batch that starts at row `start` of the part."""
        if self.counted and not self._is_searched:
            sizes = _numbers(columns[self.counted[0]])
            if sizes.any():
                self._usual_size = self._usual_size or float(np.median(sizes[sizes > 0]))
                if sizes.max() >= 2 * self._usual_size:
                    found, self._is_searched = self._search(), True
                    self.rows = found[found >= start]
        end = start + len(next(iter(columns.values())))
        return self.rows[(self.rows >= start) & (self.rows < end)] - start

    def _search(self) -> Indices:
        part = copy(self._part)
        part.warnings, part.malformed = [], []
        counts = np.vstack([np.column_stack(list(map(_numbers, one))) for one in part.batches(self.counted)])
        keys = [name for name in part.columns if name not in self.counted and name not in part.nested]
        keys = keys[: _MOST_CELLS // len(counts)]
        pieces = zip(*part.batches(keys), strict=True) if keys else ()
        return find_totals(
            counts, [Cells.of(pa.concat_arrays([c.to_arrow() for c in one])) for one in pieces]
        )

    def warning(self, *, are_kept: bool) -> str:
        first = self._part.place(int(self.rows[0]))
        fate = "scored like the others" if are_kept else "left out"
        return f"Lines of totals are {fate}: {len(self.rows):,} (first at {first})."


def _numbers(cells: Cells) -> Floats:
    values = read_numbers(cells, WHOLE).values
    return np.where(np.isfinite(values) & (values > 0), values, 0)[cells.codes]


def find_totals(counts: Floats, columns: Sequence[Cells]) -> Indices:
    """The rows that are totals, in order. `columns` may show which rows belong together."""
    rows = np.arange(len(counts))
    while (found := next(_proven(counts[rows], [one[rows] for one in columns]), None)) is not None:
        rows = np.delete(rows, found)
    return np.delete(np.arange(len(counts)), rows)


def _equal(one: Floats, other: Floats) -> NDArray[np.bool_]:
    return np.all(np.abs(one - other) <= 1e-12 * other, axis=-1)


def _proven(counts: Floats, columns: Sequence[Cells]) -> Iterator[Indices]:
    sizes, whole = counts[:, 0], counts.sum(0)
    filled = np.flatnonzero(sizes)

    def rest_of(rows: Indices, most_per_row: float = 0.6) -> Floats:
        """The sum of the other rows. NaN if they are too few to prove anything."""
        own, rest = np.count_nonzero(sizes[rows]), whole - counts[rows].sum(0)
        others = len(filled) - own
        is_enough = others >= _FEWEST_ROWS and others * rest[0] >= _FEWEST_ROWS_TIMES_SUM and rest.all()
        return rest if is_enough and own < most_per_row * others else rest * np.nan

    # Rows that share a value, such as the empty cells that subtotals have for their inner keys.
    for cells in columns:
        for value in np.flatnonzero(np.bincount(cells.codes, sizes) * 2 >= whole[0]):
            rest = rest_of(rows := np.flatnonzero(cells.codes == value))
            levels = np.arange(1, 2 * _MOST_LEVELS)[:, None]
            if _equal(counts[rows], rest).any() or _equal(whole - rest, levels * rest).any():
                yield rows

    # The largest rows, if one is the sum of the rest. The others count rows that the file lacks.
    top = np.argpartition(-sizes, min(_MOST_GRAND_TOTALS, len(sizes) - 1))[:_MOST_GRAND_TOTALS]
    top = top[np.argsort(-sizes[top])]
    for number in range(1, len(top) + 1):
        if _equal(counts[top[:number]], rest_of(top[:number], 0.1 if number > 2 else 0.7)).any():
            yield top[:number]

    # Subtotals below or above their rows, and perhaps one grand total elsewhere.
    for apart in (top[:0], top[:1]):
        rows = filled[~np.isin(filled, apart)]
        for ordered in (rows, rows[::-1]):
            before = np.array([np.r_[0, one[ordered].cumsum()] for one in counts.T])
            for depth in range(1, _MOST_LEVELS + 1):
                if places := _subtotals(before, 0, len(ordered), depth):
                    rest = rest_of(found := np.r_[apart, ordered[places]], 1)
                    if np.all(sizes[apart] >= rest[0]) and not np.isnan(rest[0]):
                        yield found

    # An export may be cut short, or rounded. Then only the name is left to go by.
    for cells in columns:
        rows = np.flatnonzero(matches(cells.values, _NAME)[cells.codes])
        rest = whole[0] - sizes[rows].sum()
        if len(rows) < len(filled) - 1 and sizes[rows].max(initial=0) >= 0.99 * rest > 0:
            yield rows


def _subtotals(before: Floats, start: int, end: int, depth: int) -> list[int]:
    """The totals, if the rows from `start` to `end` are all groups that end in one, nested `depth` deep.

    `before` is [counts, rows + 1]: the sum of the rows above each row.
    """
    found: list[int] = []
    while end > start:
        total = end - 1
        inside = depth * (before[:, end] - before[:, total])  # each inner level counts the rows once more
        end = int(before[0].searchsorted(before[0, total] - inside[0]))
        if not start <= end < total or not _equal(before[:, total] - before[:, end], inside):
            return []
        inner = _subtotals(before, end, total, depth - 1) if depth > 1 else []
        if depth > 1 and not inner:
            return []
        found += [total, *inner]
    return found
