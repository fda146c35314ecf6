"""The part of `model.trends` that says how far each rising number is ahead of the largest known one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.data.serials import SAMPLE_ROWS, largest_so_far, rises
from autoctr.data.timeline import Floats
from autoctr.features.holdout import Codes
from autoctr.features.transform import Values

if TYPE_CHECKING:
    from autoctr.features.graph import Graph, Value

_UNIT = 1 / 1000  # of the rise over the training period
_LARGEST, _SPREAD = 1e4, 3.0  # in units, and of their logarithm


@dataclass(frozen=True)
class Leads:
    columns: NDArray[np.int64]  # [S], among the numeric fields
    largest: Floats  # [S], in the training rows
    units: Floats  # [S]

    @classmethod
    def fit(cls, rows: Rows, order: Codes, visible: Codes, earlier: Leads | None) -> tuple[Leads, Values]:
        """Also gives the features of the `rows`, each of which knows the first `visible` in time `order`."""
        if earlier:
            columns = earlier.columns
        else:
            sample = rows.values[order[:: len(order) // SAMPLE_ROWS + 1]]
            columns = np.flatnonzero(list(map(rises, sample.T)))
        largest, units = np.empty((2, len(columns)))
        train = np.empty((len(rows), len(columns)), np.float32)
        for place, column in enumerate(columns):
            values = rows.values[:, column]
            known = largest_so_far(values[order])
            if earlier:
                known, units[place] = np.maximum(known, earlier.largest[place]), earlier.units[place]
            else:
                known = np.maximum(known, known[np.isfinite(known)][0])
                units[place] = (
                    2 * _UNIT * (known[-1] - known[len(known) // 2]) or 1
                )  # early on, it only fills up
            largest[place], train[:, place] = known[-1], _features(values - known[visible], units[place])
        return cls(columns, largest, units), train

    def apply(self, rows: Rows) -> Values:
        return _features(rows.values[:][:, self.columns] - self.largest, self.units)

    def export(self, graph: Graph) -> Value:
        values = graph("Gather", graph.values, self.columns, axis=1)
        leads = graph.clip(graph("Div", graph("Sub", values, self.largest), self.units), -_LARGEST, _LARGEST)
        leads = graph("Where", graph("IsNaN", values), 0.0, leads)
        sizes = graph("Log", graph("Add", graph("Abs", leads), 1.0))
        return graph("Div", graph("Mul", graph("Sign", leads), sizes), _SPREAD)


def _features(leads: Floats, units: Floats) -> Values:
    leads = np.nan_to_num(leads).clip(-_LARGEST * units, _LARGEST * units) / units
    return (np.sign(leads) * np.log1p(np.abs(leads)) / _SPREAD).astype(np.float32)
