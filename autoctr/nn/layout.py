"""A network's Layout, which looks up many rows at once with compiled code."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.features.layout import Layout
from autoctr.features.numeric import PiecewiseLinear, QuantileBuckets
from autoctr.kernels.common import Array
from autoctr.kernels.lookup import look_up

_WORTH_COMPILING = 500_000  # rows


class CompiledLayout(Layout):
    """Both ways give the same bits. A process turns to the kernel after so many rows that compiling pays."""

    _rows_seen = 0

    @cached_property
    def _knots(self) -> tuple[Array, Array, Array] | None:
        """Each number's knots [M,K] and their count [M], and the largest value [M] that it tells apart."""
        binned = [one for one in self.encodings if isinstance(one, PiecewiseLinear | QuantileBuckets)]
        if len(binned) < len(self.encodings):
            return None
        each = [one.knots if isinstance(one, PiecewiseLinear) else one.edges for one in binned]
        counts = np.array([len(own) for own in each], np.int64)
        knots = np.full((len(each), counts.max(initial=0)), np.inf)
        for row, own in zip(knots, each, strict=True):
            row[: len(own)] = own
        return knots, counts, np.array([one.quantiles[-1] for one in binned], np.float64)

    def fill_single_valued(self, ids: NDArray[np.int32], scales: NDArray[np.float32], rows: Rows) -> None:
        CompiledLayout._rows_seen += len(rows)
        if self._rows_seen < _WORTH_COMPILING or self._knots is None:
            super().fill_single_valued(ids, scales, rows)
            return
        categories, values = _read_only(rows.ids, np.int32), _read_only(rows.values, np.float64)
        slots = self.encodings[0].slots if self.encodings else 1
        look_up(categories, self.limits, values, self._knots, slots, ids, scales)


def _read_only(array: Array, dtype: type) -> Array:
    """Numba would compile anew for each kind of array."""
    view: Array = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
