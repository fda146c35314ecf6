"""One integer for each value of a column, or each combination of values of a pair."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import UNKNOWN, Rows, Schema
from autoctr.features.numeric import QuantileBuckets
from autoctr.kernels.counting import find_buckets

ColumnPair = tuple[int, int]  # two columns, by their place among the categorical and then the numeric fields
ALONE = -1  # in place of a second column
_BUCKETS = 16
MOST_CODES = 2**26  # so that the keys of all pairs fit one int64
_ROWS_PER_STEP, _MOST_KEPT_CODES = 4096, 50_000_000


class ColumnCodes:
    """The single-valued fields as whole numbers: ids as they are, numbers by their quantile bucket."""

    def __init__(self, schema: Schema) -> None:
        self.buckets = [QuantileBuckets(field.quantiles, _BUCKETS) for field in schema.numeric]
        sizes = [schema.vocabularies[field.vocabulary].size for field in schema.categorical]
        self._id_columns = len(sizes)
        self.sizes = [min(size, MOST_CODES) for size in sizes] + [buckets.size for buckets in self.buckets]
        self._names = [("id", one.name) for one in schema.categorical]
        self._names += [("number", one.name) for one in schema.numeric]
        self._edges = np.full((len(self.buckets), _BUCKETS), np.inf)
        for edges, buckets in zip(self._edges, self.buckets, strict=True):
            passable = buckets.edges[buckets.edges < buckets.quantiles[-1]]  # a value is clipped to the range
            edges[: len(passable)] = passable

    def __len__(self) -> int:
        return len(self.sizes)

    def name_of(self, source: ColumnPair) -> str:
        """The same in any selection of the columns."""
        return repr([self._names[column] for column in source if column != ALONE])

    def codes(self, rows: Rows, column: int) -> NDArray[np.int32]:
        if column < self._id_columns:
            return np.asarray(rows.ids[:, column] & MOST_CODES - 1, np.int32)
        number, codes = column - self._id_columns, np.empty((1, len(rows)), np.int32)
        values = rows.values[:, number]
        for start in range(0, len(rows), _ROWS_PER_STEP):
            step = slice(start, start + _ROWS_PER_STEP)
            codes[:, step] = _bucketed(values[None, step], self._edges[number : number + 1])
        return codes[0]

    def all_codes(self, rows: Rows) -> NDArray[np.int64]:
        """[C+1,N]. ALONE picks the last, which is 0."""
        codes = np.zeros((len(self) + 1, len(rows)), np.int64)
        for start in range(0, len(rows), _ROWS_PER_STEP):
            step = slice(start, start + _ROWS_PER_STEP)
            codes[: self._id_columns, step] = rows.ids[step].T & MOST_CODES - 1
            if self.buckets:
                codes[self._id_columns : -1, step] = _bucketed(rows.values[step].T, self._edges)
        return codes

    def all_keys(self, rows: Rows, sources: NDArray[Any]) -> NDArray[np.int64]:
        """[K,N]: each row's key in each of the K sources."""
        codes, (first, second) = self.all_codes(rows), sources.T
        keys: NDArray[np.int64] = codes[first]
        keys *= np.array([*self.sizes, 1])[second, None]
        keys += codes[second]
        return keys

    def _parts(self, keys: NDArray[np.int64], source: ColumnPair) -> list[tuple[int, NDArray[np.int64]]]:
        """The source's columns, each with its codes."""
        first, second = source
        return (
            [(first, keys)]
            if second == ALONE
            else list(zip(source, np.divmod(keys, self.sizes[second]), strict=True))
        )

    def has_unknown(self, keys: NDArray[np.int64], source: ColumnPair) -> NDArray[np.bool_]:
        parts = self._parts(keys, source)
        return np.logical_or.reduce(
            [(codes == UNKNOWN) & (column < self._id_columns) for column, codes in parts]
        )

    def is_unseen(self, rows: Rows, source: ColumnPair) -> NDArray[np.bool_]:
        """Which training rows have a value in this source that had no id at their cutoff."""
        found = np.zeros(len(rows), bool)
        for column in source:
            if rows.unseen is not None and 0 <= column < self._id_columns:
                found |= rows.unseen[:, column]
        return found

    def renumbered(
        self, keys: NDArray[np.int64], source: ColumnPair, schema: Schema, ids: Renumbering
    ) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """The keys under the ids of `schema`, rising, and where each was. Values that lost their id go."""
        sizes, renamed, kept = ColumnCodes(schema).sizes, np.zeros_like(keys), np.ones(len(keys), bool)
        for column, old in self._parts(keys, source):
            new = (
                ids.old_to_new[schema.categorical[column].vocabulary][old]
                if column < self._id_columns
                else old
            )
            renamed, kept = renamed * sizes[column] + new, kept & ((new != UNKNOWN) | (old == UNKNOWN))
        order = np.flatnonzero(kept)[np.argsort(renamed[kept])]
        return renamed[order], order

    def offsets(self, sources: NDArray[Any]) -> NDArray[np.int64]:
        """[K]: what to add to each source's keys so that no two sources share one."""
        spans = np.array([*self.sizes, 1], np.int64)[sources].prod(1)
        return np.cumsum(spans) - spans


def _bucketed(values: NDArray[Any], edges: NDArray[np.float64]) -> NDArray[np.int64]:
    codes = np.empty(values.shape, np.int64)
    find_buckets(np.array(values, np.float64, order="C"), edges, codes)
    return codes


class ColumnReader:
    """Reading one column passes over all the rows' memory, so the last few are kept."""

    def __init__(self, columns: ColumnCodes, rows: Rows) -> None:
        self._sizes = columns.sizes
        self._codes = lru_cache(max(_MOST_KEPT_CODES // len(rows), 2))(lambda one: columns.codes(rows, one))

    def keys(self, source: ColumnPair) -> NDArray[np.int64]:
        first, second = source
        keys: NDArray[np.int64] = self._codes(first).astype(np.int64)
        if second != ALONE:
            keys *= self._sizes[second]
            keys += self._codes(second)
        return keys
