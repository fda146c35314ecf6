"""A staged column's batches, with their distinct values merged.

A log has many more cells than distinct values. So what depends only on a value is worked out once for the
column, and rows are counted batch by batch, without a code for every row of the log.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from itertools import accumulate, pairwise
from pathlib import Path
from threading import Lock, Semaphore
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from autoctr.data.parsing import compiled
from autoctr.data.parsing.cells import CellError, Cells, Integers, Mask, PerValue, as_keys
from autoctr.data.threads import cached

_MOST_BYTES_IN_MEMORY = 32 << 20  # of a column's values, and of their places
_HUGE_BYTES = 128 << 20
_huge_merges = Semaphore(2)  # each takes several times its bytes, so memory must not grow with the cores


def _spilled(array: pa.Array, file: Path) -> pa.Array:
    if array.nbytes <= _MOST_BYTES_IN_MEMORY:
        return array
    batch = pa.record_batch([array], ["values"])
    with pa.OSFile(str(file), "wb") as sink, pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return pa.ipc.open_stream(pa.memory_map(str(file))).read_next_batch()[0]


class MergedColumn:
    """Nothing is merged until it is needed, since the text of vectors may not fit in memory."""

    def __init__(self, pieces: Sequence[Cells], file: Path, *, is_large: bool) -> None:
        self._pieces, self._file, self._is_large = pieces, file, is_large
        self._starts = [0, *accumulate(map(len, pieces))]
        self._merged: tuple[pa.Array, list[Integers]] | None = None
        self._known: dict[Hashable, PerValue | None] = {}
        self._merging, self._mapping = Lock(), Lock()

    def __len__(self) -> int:
        return self._starts[-1]

    def _merge(self) -> tuple[pa.Array, list[Integers]]:
        """The distinct values, and where among them each batch's values are."""
        with self._merging:
            if self._merged is None:
                own = [piece.values for piece in self._pieces]
                with _huge_merges if sum(one.nbytes for one in own) > _HUGE_BYTES else nullcontext():
                    merged = compiled.merged(own, is_large=self._is_large)
                places = _spilled(pa.array(merged.codes), self._file.with_suffix(".places")).to_numpy()
                values = _spilled(merged.values, self._file.with_suffix(".values"))
                self._merged = values, np.split(places, list(accumulate(map(len, own[:-1]))))
        return self._merged

    @property
    def values(self) -> pa.Array:
        return self._merge()[0]

    @cached
    def renaming(self) -> Cells | None:
        """From the values to their keys, unless they are the same."""
        keys = as_keys(self.values)
        return None if keys.equals(self.values) else Cells.of(keys)

    def codes(self, rows: Integers | None = None) -> NDArray[np.int32]:
        """Of all rows, or of these ascending ones."""
        cuts = self._starts if rows is None else np.searchsorted(rows, self._starts)
        codes = np.empty(cuts[-1], np.int32)
        for number, (start, end) in enumerate(pairwise(cuts)):
            own = self._pieces[number].codes
            own = own if rows is None else own[rows[start:end] - self._starts[number]]
            codes[start:end] = self._merge()[1][number].take(own)
        return codes

    def counts(self, rows: Mask) -> NDArray[np.int64]:
        counts = np.zeros(len(self.values), np.int64)
        for piece, places, span in zip(self._pieces, self._merge()[1], pairwise(self._starts), strict=True):
            if (chosen := rows[slice(*span)]).any():
                compiled.add_counts(piece, chosen, places, counts, is_large=self._is_large)
        return counts

    def mapped(self, number: int, function: Callable[..., PerValue], arguments: Any) -> PerValue | None:
        """`Cells.mapped` for one batch. None if the batch had better work it out alone."""
        if len(self._pieces) < 2:
            return None
        with self._mapping:
            if (key := (function, arguments)) not in self._known:
                self._known[key] = None
                if 3 * len(self.values) < 2 * sum(map(len, self._merge()[1])):  # values recur in batches
                    try:
                        self._known[key] = function(WholeColumn(self), *arguments)
                    except CellError:  # it may be a value of another file, which other arguments suit
                        return None
        known = self._known[key]
        return known and tuple(one.take(self._merge()[1][number]) for one in known)


class Piece(Cells):
    """One batch's cells."""

    def __init__(self, cells: Cells, column: MergedColumn, number: int) -> None:
        super().__init__(cells.values, cells.codes)
        self._column, self._number = column, number

    def mapped(self, function: Callable[..., PerValue], *arguments: Hashable) -> PerValue:
        return self._column.mapped(self._number, function, arguments) or function(self, *arguments)


class WholeColumn(Cells):
    """The cells of all batches. Their codes are gathered only if they are asked for."""

    def __init__(self, column: MergedColumn) -> None:
        vars(self).update(values=column.values, are_bytes=False)
        self._column = column
        self._rows: Mask | None = None
        self._renaming: Integers | None = None  # from the column's values to ours
        self._counted: list[tuple[Mask, NDArray[np.int64]]] = []  # shared with the cells made from these

    def _with(self, **changes: object) -> WholeColumn:
        changed = WholeColumn(self._column)
        vars(changed).update({name: vars(self)[name] for name in vars(changed)}, **changes)
        return changed

    def __len__(self) -> int:
        return len(self._column) if self._rows is None else int(np.count_nonzero(self._rows))

    def __getitem__(self, rows: slice | NDArray[Any]) -> Cells:
        if isinstance(rows, np.ndarray) and self._rows is None:
            if rows.dtype == bool:
                return self._with(_rows=rows)
            if (np.diff(rows, prepend=0) >= 0).all():
                return Cells(self.values, self._renamed(self._column.codes(rows)))
        return super().__getitem__(rows)

    def _renamed(self, codes: Integers) -> Integers:
        return codes if self._renaming is None else self._renaming[codes]

    def renamed(self, values: pa.Array) -> Cells:
        if values is self.values or values.equals(self.values):
            return self._with()
        new = Cells.of(values)
        renaming = new.codes if self._renaming is None else new.codes[self._renaming]
        return self._with(values=new.values, _renaming=renaming)

    @cached
    def keys(self) -> Cells:
        if self._renaming is not None:
            return self.renamed(as_keys(self.values))
        new = self._column.renaming
        return self._with() if new is None else self._with(values=new.values, _renaming=new.codes)

    @cached
    def value_keys(self) -> Cells:
        if self._renaming is not None:
            return Cells(self.values, self.codes[:0]).value_keys
        return self._column.renaming or Cells(self.values, np.arange(len(self.values), dtype=np.int32))

    @cached
    def codes(self) -> Integers:
        codes = self._column.codes()
        return self._renamed(codes if self._rows is None else codes[self._rows])

    @cached
    def counts(self) -> NDArray[np.int64]:
        rows = np.ones(len(self._column), bool) if self._rows is None else self._rows
        counts = next((known for own, known in self._counted if np.array_equal(own, rows)), None)
        if counts is None:
            self._counted.append((rows, counts := self._column.counts(rows)))
        if self._renaming is None:
            return counts
        return np.bincount(self._renaming, counts, len(self.values)).astype(np.int64)
