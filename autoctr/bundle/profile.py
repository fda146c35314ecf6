"""A small summary of each column of encoded rows, and the bounded samples that it is made from."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from autoctr.data.encoding.encoder import Encoder
from autoctr.data.encoding.stream import EncodedChunk
from autoctr.data.parsing.cells import texts
from autoctr.data.schema import PADDING, UNKNOWN, Rows

SAMPLE_ROWS = 10_000
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in step with no period of a log
_QUANTILES = np.linspace(0, 1, 5)


class Magnitudes(BaseModel, frozen=True):
    """Of a column's absolute values, leaving out zeros. A vector counts as its largest entry."""

    share: float  # of the rows that have one
    distinct: int
    quantiles: tuple[float, float, float, float, float]  # the least, the quartiles and the greatest

    @property
    def median(self) -> float:
        return self.quantiles[2]


class ColumnProfile(BaseModel, frozen=True):
    empty_share: float
    magnitudes: Magnitudes | None = None  # None for ids, and for numbers that are all 0 or missing


class Profiler:
    """Profiles the rows of one encoder."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.schema = encoder, encoder.schema

    @cached_property
    def id_columns(self) -> dict[str, int]:
        """Each column that is read as ids, with its place in `Rows.ids`. Times count by their first part."""
        places: dict[str, int] = {}
        for place, field in enumerate(self.schema.categorical):
            column = self.encoder.plan.inputs[field.name][0].column
            if not field.is_cross and column not in self.encoder.plan.dropped:
                places.setdefault(column, place)
        return places

    @cached_property
    def empty_ids(self) -> NDArray[np.int32]:
        """The id of an empty cell in each categorical field. PADDING, which no row has, if it has none."""
        lookups = (self.encoder.vocabularies[field.vocabulary] for field in self.schema.categorical)
        ids = np.array([lookup.ids(texts([""]))[0] for lookup in lookups], np.int32)
        return np.where(ids == UNKNOWN, PADDING, ids)

    def __call__(self, rows: Rows) -> dict[str, ColumnProfile]:
        empty = (rows.ids == self.empty_ids).mean(0).tolist()
        columns = {name: ColumnProfile(empty_share=empty[place]) for name, place in self.id_columns.items()}
        for field, span in self.schema.sequence_spans():
            if field.name not in self.encoder.plan.histories:
                columns[field.name] = ColumnProfile(
                    empty_share=float(np.mean(rows.sequences[:, span.start] == PADDING))
                )
        names = [one.name for one in self.schema.numeric] + [one.name for one in self.schema.vectors]
        numbers = dict(zip(names, _number_profiles(self._magnitudes(rows)), strict=True))
        serials = {one.name for one in self.schema.numeric if one.is_serial}  # these are meant to grow
        columns |= {name: one for name, one in numbers.items() if name not in serials}
        return {name: one for name, one in columns.items() if name not in self.encoder.plan.dropped}

    def _magnitudes(self, rows: Rows) -> NDArray[np.float64]:
        """[numeric and vector fields, N], NaN where missing."""
        parts = [np.abs(rows.values.T)]
        if rows.vectors is not None:
            starts = np.cumsum([0, *(field.size for field in self.schema.vectors[:-1])])
            parts.append(np.fmax.reduceat(np.abs(rows.vectors), starts, axis=1).T)
        return np.vstack(parts)


def _number_profiles(magnitudes: NDArray[np.float64]) -> Iterator[ColumnProfile]:
    """All columns are sorted at once, since a request should not wait for a loop over them."""
    rows, empty = magnitudes.shape[1], np.isnan(magnitudes).mean(1)
    is_counted = np.isfinite(magnitudes) & (magnitudes > 0)
    ordered, counts = np.sort(np.where(is_counted, magnitudes, np.inf)), is_counted.sum(1)
    ranks = np.rint(np.outer(np.maximum(counts - 1, 0), _QUANTILES)).astype(np.intp)
    quantiles = np.take_along_axis(ordered, ranks, axis=1)
    distinct = (ordered[:, 1:] != ordered[:, :-1]).sum(1) + (counts == rows)
    for share, count, values, points in zip(
        empty.tolist(), counts.tolist(), distinct.tolist(), quantiles.tolist(), strict=True
    ):
        own = Magnitudes(share=count / rows, distinct=values, quantiles=points) if count else None
        yield ColumnProfile(empty_share=share, magnitudes=own)


def sample_of(rows: Rows) -> Rows:
    """At most SAMPLE_ROWS of them, in their order."""
    if len(rows) <= SAMPLE_ROWS:
        return rows[:]
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), SAMPLE_ROWS, replace=False))]


class StreamSample:
    """Rows from all parts of a stream, in their order: all of them, or one to two times SAMPLE_ROWS."""

    def __init__(self) -> None:
        self.count = 0
        self._share = 1.0  # a row is kept while its key is below this
        self._parts: list[tuple[NDArray[np.float64], Rows]] = []

    def watching(self, chunks: Iterable[EncodedChunk]) -> Iterator[EncodedChunk]:
        for chunk in chunks:
            self.add(chunk.rows)
            yield chunk

    def add(self, rows: Rows) -> None:
        keys = np.arange(self.count, self.count + len(rows), dtype=np.float64) * _GOLDEN_RATIO % 1
        self.count += len(rows)
        if self.count * self._share > 2 * SAMPLE_ROWS:
            self._share = SAMPLE_ROWS / self.count
            self._parts = [self._thinned(*part) for part in self._parts]
        self._parts.append(self._thinned(keys, rows))

    def _thinned(self, keys: NDArray[np.float64], rows: Rows) -> tuple[NDArray[np.float64], Rows]:
        if self._share == 1:
            return keys, rows
        kept = np.flatnonzero(keys < self._share)
        return keys[kept], rows[kept]

    @property
    def rows(self) -> Rows:
        return Rows.joined([rows for _, rows in self._parts])
