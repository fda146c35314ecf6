"""Click rates by the hour of the day, so that a log which ends at night is not taken for a broken one."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel

from autoctr.data.schema import Rows
from autoctr.metrics.scores import Floats, weights_of

_HOURS = 24
_STANDARD_ERRORS = 2


class Rhythm(BaseModel, frozen=True):
    """Sums for each hour in UTC. Weights are scaled so that a click counts 1 on average."""

    clicks: tuple[float, ...] = (0,) * _HOURS
    rows: tuple[float, ...] = (0,) * _HOURS

    def factor(self, rows: Rows) -> float:
        """The usual rate at the hours of these rows, over that of all hours. 1 unless clearly otherwise."""
        clicks, seen = np.array(self.clicks), np.array(self.rows)
        shares = _by_hour(rows, weights_of(rows))[seen > 0]
        if not (shares.any() and clicks.any()):
            return 1
        shares, expected = shares / shares.sum(), seen[seen > 0] * clicks.sum() / seen.sum()
        factor = float(shares @ (clicks[seen > 0] / expected))
        is_clear = abs(factor - 1) > _STANDARD_ERRORS * math.sqrt(shares**2 @ (1 / expected))
        return factor if is_clear and factor else 1


def rhythms_with(
    earlier: Mapping[str, Rhythm], labels: Sequence[str], parts: Sequence[Rows]
) -> dict[str, Rhythm]:
    """For each label, once the rows of `parts` are added."""
    found = dict(earlier)
    for rows in parts:
        for number, label in enumerate(labels if rows.times is not None else ()):
            own, old = rows if rows.outcomes is None else rows.masked(number), found.get(label, Rhythm())
            weights = weights_of(own)
            if (clicks := weights * own.clicks).any():
                scale = np.count_nonzero(clicks) / clicks.sum()
                found[label] = Rhythm(
                    clicks=(old.clicks + scale * _by_hour(own, clicks)).round(2).tolist(),
                    rows=(old.rows + scale * _by_hour(own, weights)).round(2).tolist(),
                )
    return found


def _by_hour(rows: Rows, amounts: Floats) -> Floats:
    if rows.times is None:
        return np.zeros(_HOURS)
    is_timed = np.isfinite(times := rows.times[:])
    hours = (times[is_timed] // 3600 % _HOURS).astype(np.intp)
    return np.bincount(hours, amounts[is_timed], _HOURS).astype(np.float64)
