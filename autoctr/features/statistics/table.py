"""The statistics of all training rows, which give every other row its features."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from autoctr.data.encoding.renumbering import Renumbering
from autoctr.data.schema import DerivedField, Rows, Schema
from autoctr.features.columns import ALONE, ColumnCodes, ColumnPair
from autoctr.features.keys import KeyPlaces
from autoctr.features.statistics.counting import KeyCounts, LogTotals

if TYPE_CHECKING:
    from autoctr.features.graph import Graph, Value

_FILE = "statistics.safetensors"
_CELLS_PER_STEP = 250_000  # to stay in the processor's cache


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
        totals: LogTotals,
    ) -> StatisticsTable:
        offsets = ColumnCodes(schema).offsets(np.array(sources))
        arrays = {
            "sources": np.array(sources, np.int32),
            "keys": np.hstack([one.keys + offset for one, offset in zip(counts, offsets, strict=True)]),
            "known": np.hstack([one.known for one in counts], dtype=np.float32),
            "unseen": np.array([one.unseen[1] for one in counts], np.float32),
            "sums": np.hstack([one.sums for one in counts], dtype=np.float32),
            "scales": np.array([one.scales for one in counts]),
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

    @cached_property
    def bounds(self) -> NDArray[np.int32]:
        """[K+1]: where each source's keys start."""
        keys = self.arrays["keys"]
        return np.r_[np.searchsorted(keys, self._offsets[:, 0]), len(keys)].astype(np.int32)

    def key_counts(self, number: int) -> KeyCounts:
        span, arrays = slice(*self.bounds[number : number + 2]), self.arrays
        keys = arrays["keys"][span] - self._offsets[number]
        return KeyCounts(keys, arrays["sums"][:, span], arrays["known"][:, span], arrays["scales"][number])

    def renumbered(self, schema: Schema, ids: Renumbering) -> StatisticsTable:
        """The table under the ids of new vocabularies. Values that have lost their id are dropped."""
        counts = []
        for number, source in enumerate(self.sources):
            one = self.key_counts(number)
            keys, order = self.columns.renumbered(one.keys, source, schema, ids)
            counts.append(KeyCounts(keys, one.sums[:, order], one.known[:, order], one.scales))
        return self.of(schema, self.sources, counts, self.totals)

    @cached_property
    def _index(self) -> KeyPlaces:
        return KeyPlaces(self.arrays["keys"])

    def places(self, rows: Rows) -> NDArray[np.int32]:
        """[K,N]: in `keys`, or U for any other key."""
        wanted = self.columns.all_keys(rows, self.arrays["sources"])
        wanted += self._offsets
        return self._index.places(wanted)

    @cached_property
    def _by_place(self) -> NDArray[np.float32]:
        """[U+K,2]: the features of each key, and then those of each source's other keys."""
        unseen = self.arrays["unseen"]
        return np.vstack([self.arrays["known"].T, np.column_stack([0 * unseen, unseen])]).copy("C")

    def features(self, rows: Rows) -> NDArray[np.float32]:
        """[N,2K]: all rates, then all counts."""
        count, missing = len(self._offsets), len(self.arrays["keys"])
        found, step = np.empty((len(rows), 2, count), np.float32), _CELLS_PER_STEP // count + 1
        for start in range(0, len(rows), step):
            places = self.places(rows if len(rows) <= step else rows[start : start + step])
            places += (places == missing) * np.arange(count, dtype=np.int32)[:, None]
            found[start : start + step] = self._by_place.take(places, 0).transpose(1, 2, 0)
        return found.reshape(len(rows), 2 * count)

    def export(self, graph: Graph) -> Value:
        from autoctr.features.keys_graph import find_keys  # ONNX is an extra

        count = len(self._offsets)
        keys = [self.key_counts(number).keys for number in range(count)]
        places = find_keys(graph, self.columns, self.arrays["sources"], keys)
        features = (
            graph("GatherElements", one, places) for one in np.roll(self._by_place, count, 0).T.copy()
        )
        return graph.join([graph("Reshape", one, [-1, count]) for one in features])

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_bytes(save(self.arrays))

    @classmethod
    def load(cls, folder: Path, schema: Schema) -> StatisticsTable:
        return cls(schema, load_file(folder / _FILE))
