"""The column of `data.position`, as numbers from 0. Position 0 is assumed wherever none is given."""

import numpy as np
from numpy.typing import NDArray

from autoctr.config.base import Settings
from autoctr.data.parsing.cells import Cells, Mask
from autoctr.data.parsing.numbers import is_missing, read_numbers
from autoctr.errors import AutoCTRError

_MOST_POSITIONS = 1000


class PositionRule(Settings):
    """Either numbers, lowest first, or else names, commonest first."""

    column: str
    numbers: tuple[float, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def fit(cls, column: str, cells: Cells, decimal: str | None) -> "PositionRule":
        """`cells` are of the training rows."""
        numbers = read_numbers(cells, decimal).values[(cells.counts > 0) & ~is_missing(cells.values)]
        if np.isfinite(numbers).all():
            rule = cls(column=column, numbers=tuple(np.unique(numbers).tolist()))
        else:
            keys = cells.keys
            counts = keys.counts * ~is_missing(keys.values)
            order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            rule = cls(column=column, names=tuple(keys.values.take(order).to_pylist()))
        if not 2 <= rule.count <= _MOST_POSITIONS:
            raise AutoCTRError(
                f"data.position needs from 2 to {_MOST_POSITIONS:,} different values, and the training rows "
                f"have {rule.count:,} in '{column}'. Name the column of slots or ranks, or remove the key."
            )
        return rule

    @property
    def count(self) -> int:
        return len(self.numbers or self.names)

    @property
    def assumed(self) -> str:
        return f"{self.numbers[0]:g}" if self.numbers else self.names[0]

    def read(self, cells: Cells, decimal: str | None) -> tuple[NDArray[np.int32], Mask]:
        """For each distinct value, its position and whether it has none. A new number takes the nearest."""
        if self.numbers:
            known, given = np.array(self.numbers), read_numbers(cells, decimal).values
            places = np.where(np.isnan(given), -1, np.searchsorted((known[1:] + known[:-1]) / 2, given))
        else:
            by_name = {name: place for place, name in enumerate(self.names)}
            keys = Cells(cells.values, np.arange(len(cells.values))).keys
            places = np.array([by_name.get(key, -1) for key in keys.values.to_pylist()], int)[keys.codes]
        return places.clip(min=0).astype(np.int32), places < 0
