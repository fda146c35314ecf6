"""The statistics of all training rows, which give every other row its features."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import DerivedField, Rows, Schema
from autoctr.features.columns import ALONE, ColumnCodes, ColumnPair
from autoctr.features.statistics.counting import KeyCounts, LogTotals

_FILE = "statistics.safetensors"


class StatisticsTable:
    """A source is a column or a pair. For K sources, the columns first, `arrays` holds:

    sources  [K,2]
    keys     [U]: every source's known keys plus its offset, rising
    known    [2,U]: their rates and counts
    unseen   [K]: the count feature of any other key

    and, for warm starts only:

    sums     [3,U]: each key's rows, weight and clicks
    scales   [K,2]: the centre and spread of the count feature
    totals   [5]: as in `LogTotals`
    """

    def __init__(self, schema: Schema, arrays: dict[str, NDArray[Any]]) -> None:
        self.arrays, self.columns = arrays, ColumnCodes(schema)
        self._offsets = self.columns.offsets(arrays["sources"])[:, None]
        alone = int((arrays["sources"][:, 1] == ALONE).sum())
        widths = {"columns": alone, "pairs": len(arrays["sources"]) - alone}
        self.fields = [
            DerivedField(name=f"{feature} of {kind}", width=width)
            for feature in ("rates", "counts")
            for kind, width in widths.items()
            if width
        ]

    @classmethod
    def of(
        cls,
        schema: Schema,
        sources: Sequence[ColumnPair],
        counts: Sequence[KeyCounts],
        known: Sequence[NDArray[Any]],
        totals: LogTotals,
    ) -> StatisticsTable:
        offsets = ColumnCodes(schema).offsets(np.array(sources))
        arrays = {
            "sources": np.array(sources, np.int32),
            "keys": np.hstack([one.keys + offset for one, offset in zip(counts, offsets, strict=True)]),
            "known": np.hstack(known, dtype=np.float32),
            "unseen": np.array([-one.centre / one.spread for one in counts], np.float32),
            "sums": np.hstack([one.sums for one in counts], dtype=np.float32),
            "scales": np.array([(one.centre, one.spread) for one in counts]),
            "totals": np.array(totals, np.float64),
        }
        return cls(schema, {name: np.ascontiguousarray(array) for name, array in arrays.items()})

    @property
    def sources(self) -> list[ColumnPair]:
        return [(first, second) for first, second in self.arrays["sources"].tolist()]

    @property
    def totals(self) -> LogTotals:
        return LogTotals(*self.arrays["totals"])

    def digest(self) -> str:
        digest = hashlib.sha256()
        for _, array in sorted(self.arrays.items()):
            digest.update(array.data)
        return digest.hexdigest()[:16]

    def _span(self, number: int) -> slice:
        bounds = np.r_[np.searchsorted(self.arrays["keys"], self._offsets[:, 0]), len(self.arrays["keys"])]
        return slice(bounds[number], bounds[number + 1])

    def key_counts(self, number: int) -> KeyCounts:
        span = self._span(number)
        keys = self.arrays["keys"][span] - self._offsets[number]
        return KeyCounts(keys, self.arrays["sums"][:, span], *self.arrays["scales"][number])

    def known(self, number: int) -> NDArray[np.float32]:
        return self.arrays["known"][:, self._span(number)]

    def renumbered(self, schema: Schema, ids: Renumbering) -> StatisticsTable:
        """The table under the ids of new vocabularies. Values that have lost their id are dropped."""
        counts, known = [], []
        for number, source in enumerate(self.sources):
            one = self.key_counts(number)
            keys, order = self.columns.renumbered(one.keys, source, schema, ids)
            counts.append(one._replace(keys=keys, sums=one.sums[:, order]))
            known.append(self.known(number)[:, order])
        return self.of(schema, self.sources, counts, known, self.totals)

    def features(self, rows: Rows) -> NDArray[np.float32]:
        """[N,2K]: all rates, then all counts."""
        keys, (rates, counts) = self.arrays["keys"], self.arrays["known"]
        wanted = self.columns.all_keys(rows, self.arrays["sources"]) + self._offsets  # [K,N]
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        seen = keys[places] == wanted
        parts = [
            np.where(seen, rates[places], 0),
            np.where(seen, counts[places], self.arrays["unseen"][:, None]),
        ]
        return np.concatenate(parts).T

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_bytes(save(self.arrays))

    @classmethod
    def load(cls, folder: Path, schema: Schema) -> StatisticsTable:
        return cls(schema, load_file(folder / _FILE))
