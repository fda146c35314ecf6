"""Any model, fed with click rates and counts beside its columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.features.target_encoding.table import StatisticsTable
from autoctr.learners.base import Model


class WithStatistics(Model):
    def __init__(self, inner: Model, table: StatisticsTable, negative_rate: float) -> None:
        super().__init__(negative_rate)
        self.inner, self.table = inner, table

    @property
    def parameter_count(self) -> int:
        """Stored rates and counts take room like weights, so they count."""
        return self.inner.parameter_count + self.table.arrays["known"].size

    def cells_per_row(self, rows: Rows) -> int:
        return rows.width + self.table.width

    def raw_logits(self, rows: Rows) -> NDArray[np.floating]:
        return self.inner.raw_logits(replace(rows, statistics=self.table.features(rows)))

    def save(self, folder: Path) -> None:
        self.inner.save(folder)
        self.table.save(folder)
