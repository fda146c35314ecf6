"""One integer for each value of a column, or each combination of values of a pair."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import UNKNOWN, Rows, Schema
from autoctr.features.numeric import QuantileBuckets

ColumnPair = tuple[int, int]  # two columns, by their place among the categorical and then the numeric fields
ALONE = -1  # in place of a second column
_BUCKETS = 16
_MOST_CODES = 2**26  # so that the keys of all pairs fit one int64


class ColumnCodes:
    """The single-valued fields as whole numbers: ids as they are, numbers by their quantile bucket."""

    def __init__(self, schema: Schema) -> None:
        self.buckets = [QuantileBuckets(field.quantiles, _BUCKETS) for field in schema.numeric]
        sizes = [schema.vocabularies[field.vocabulary].size for field in schema.categorical]
        self._id_columns = len(sizes)
        self.sizes = [min(size, _MOST_CODES) for size in sizes] + [buckets.size for buckets in self.buckets]

    def __len__(self) -> int:
        return len(self.sizes)

    def codes(self, rows: Rows, column: int) -> NDArray[np.int64]:
        if column < self._id_columns:
            return rows.ids[:, column].astype(np.int64) % _MOST_CODES
        number = column - self._id_columns
        return self.buckets[number].encode(rows.values[:, number])[0][:, 0].astype(np.int64)

    def keys(self, rows: Rows, source: ColumnPair) -> NDArray[np.int64]:
        first, second = source
        codes = self.codes(rows, first)
        return codes if second == ALONE else codes * self.sizes[second] + self.codes(rows, second)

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

    def all_keys(self, rows: Rows, sources: NDArray[Any]) -> NDArray[np.int64]:
        """[K,N]: `keys` for each of the K sources."""
        codes = np.zeros((len(self) + 1, len(rows)), np.int64)  # ALONE picks the last, which stays 0
        for column in range(len(self)):
            codes[column] = self.codes(rows, column)
        first, second = sources.T
        return codes[first] * np.array([*self.sizes, 1])[second, None] + codes[second]

    def offsets(self, sources: NDArray[Any]) -> NDArray[np.int64]:
        """[K]: what to add to each source's keys so that no two sources share one."""
        spans = np.array([*self.sizes, 1], np.int64)[sources].prod(1)
        return np.cumsum(spans) - spans
