"""The statistics of all training rows, which give every other row its features."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from autoctr.data.schema import Rows, Schema, StatisticsField
from autoctr.statistics.keys import ALONE, Columns

_FILE = "statistics.safetensors"


class StatisticsTable:
    """For K sources, the columns before the pairs, `arrays` holds:

    sources  [K,2]
    keys     [U]: every source's known keys plus its offset, rising
    known    [2,U]: their rates and counts
    unseen   [K]: the count feature of any other key
    """

    def __init__(self, schema: Schema, arrays: dict[str, NDArray[Any]]) -> None:
        self.arrays, self._columns = arrays, Columns(schema)
        self._offsets = self._columns.offsets(arrays["sources"])[:, None]
        alone = int((arrays["sources"][:, 1] == ALONE).sum())
        widths = {"columns": alone, "pairs": len(arrays["sources"]) - alone}
        fields = [
            StatisticsField(name=f"{feature} of {kind}", width=width)
            for feature in ("rates", "counts")
            for kind, width in widths.items()
            if width
        ]
        self.schema = schema.model_copy(update={"statistics": tuple(fields)})  # as a model sees it
        self.width = 2 * len(arrays["sources"])

    def features(self, rows: Rows) -> NDArray[np.float32]:
        """[N,2K]: all rates, then all counts."""
        keys, (rates, counts) = self.arrays["keys"], self.arrays["known"]
        wanted = self._columns.all_keys(rows, self.arrays["sources"]) + self._offsets  # [K,N]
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
