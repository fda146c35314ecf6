"""The two features of a value, for training rows (from other rows) and for all later ones.

rate   logit((clicks + smoothing·prior) / (rows + smoothing)) - logit(prior): 0 for an unseen value
count  ln(1 + rows), standardised. Rows are scaled to the size of the first log that was counted
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.features.holdout import Holdout, sums_by_code
from autoctr.features.keys import MOST_KEYS, KeyPlaces, Keys, fewest_rows, fewest_to_fit, recurring
from autoctr.metrics.scores import Floats

_SCALING_ROWS = 100_000


class LogTotals(NamedTuple):
    """Sums over all the logs that were counted. A warm start adds a log."""

    rows: float
    weight: float
    clicks: float
    first_rows: float  # in the first log
    weight_unit: float  # the first log's mean weight


class KeyCounts(NamedTuple):
    """One column or pair, over all the training rows."""

    keys: Keys  # [U], rising
    sums: NDArray[np.float32]  # [3,U]: rows, weight and clicks
    known: NDArray[np.float32]  # [2,U]: rate and count
    scales: Floats  # [2]: the centre and spread of the count, before it is standardised

    @property
    def unseen(self) -> NDArray[np.float32]:
        """[2]: the features of any other key."""
        return np.array([0, -self.scales[0] / self.scales[1]], np.float32)


def relative_rate(clicks: Floats, rows: Floats, prior: Any, smoothing: float) -> Floats:
    return np.log((clicks / prior + smoothing) / (np.maximum(rows - clicks, 0) / (1 - prior) + smoothing))


class ClickCounter:
    """A row's features use the rows that `holdout` allows, and all `earlier` logs.

    They are [2,N], or `by_part` [2,U+1,P]: for each kept key, then any other, from each viewpoint.
    """

    def __init__(
        self,
        rows: Rows,
        holdout: Holdout,
        smoothing: float,
        earlier: LogTotals | None = None,
        *,
        by_part: bool = False,
    ) -> None:
        self.smoothing, self._by_part = float(smoothing), by_part
        self._allowed = holdout.by_part if by_part else holdout.by_row
        mean = 1 if rows.weights is None else rows.weights.mean(dtype=np.float64)
        earlier = earlier or LogTotals(0, 0, 0, len(rows), mean)
        self.amounts = np.empty((len(rows), 2), np.float32)  # each row's weight and clicks
        self.amounts[:, 0] = (1 if rows.weights is None else rows.weights) / float(earlier.weight_unit)
        self.amounts[:, 1] = self.amounts[:, 0] * rows.clicks
        everyone = np.zeros(len(rows), np.int32)
        count, weight, clicked = earlier[:3] + sums_by_code(everyone, self.amounts, 1)[0]
        self.totals = earlier._replace(rows=count, weight=weight, clicks=clicked)
        self.prior = (self.totals.clicks + 0.5) / (self.totals.weight + 1)
        others, weights, clicks = self._allowed(everyone, self.amounts, 1).astype(np.float64)
        # The prior leaves out the row's own label too. In float32 it must stay below 1.
        priors = (earlier.clicks + clicks + 0.5) / (earlier.weight + weights + 1)
        self._priors = priors.clip(1e-30, 1 - 1e-7).astype(np.float32)
        # An early row has few rows before it, so its counts are scaled up to be comparable with later ones.
        self._growth = ((earlier.first_rows - 1) / np.maximum(earlier.rows + others, 1)).astype(np.float32)
        self._sample = slice(None, None, len(rows) // _SCALING_ROWS + 1)
        self._viewpoints = holdout.viewpoints[self._sample] if by_part else None

    def count(
        self, keys: Keys, earlier: KeyCounts | None = None, is_unseen: Any = False
    ) -> tuple[KeyCounts, NDArray[np.float32]]:
        """Rare keys, and the rows that are `is_unseen`, get what a value that was never seen does."""
        kept, codes, carried, fewest = self._kept(keys, earlier)
        allowed = self._allowed(codes, self.amounts, len(kept) + 1)
        if earlier:
            allowed += carried[:, :, None] if self._by_part else carried.take(codes, 1)
        others, weights, clicks = allowed
        seen = others >= fewest
        if self._by_part:
            seen[-1] = False
        else:
            seen &= (codes < len(kept)) & np.logical_not(is_unseen)
        training = np.stack(
            [relative_rate(clicks, weights, self._priors, self.smoothing), np.log1p(others * self._growth)]
        )
        training *= seen
        if earlier:
            scales = earlier.scales
        else:
            sample = training[1][(codes[self._sample], self._viewpoints) if self._by_part else self._sample]
            scales = np.array([sample.mean(dtype=np.float64), sample.std(dtype=np.float64) + 0.1])
        training[1] -= float(scales[0])
        training[1] /= float(scales[1])
        rows, weights, clicks = sums = (sums_by_code(codes, self.amounts, len(kept) + 1).T + carried)[:, :-1]
        known = [
            relative_rate(clicks, weights, self.prior, self.smoothing),
            (np.log1p(rows * (self.totals.first_rows / self.totals.rows)) - scales[0]) / scales[1],
        ]
        return KeyCounts(kept, sums.astype(np.float32), np.array(known, np.float32), scales), training

    def _kept(self, keys: Keys, earlier: KeyCounts | None) -> tuple[Keys, NDArray[np.int32], Floats, int]:
        """The kept keys [U], each row's place there, their earlier sums [3,U+1], and the rows needed."""
        fewest = fewest_rows(len(keys))
        kept = np.union1d(recurring(keys, fewest), earlier.keys) if earlier else recurring(keys, fewest)
        index, carried = KeyPlaces(kept), np.zeros((3, len(kept) + 1))
        codes = index.places(keys)
        if earlier:
            carried[:, index.places(earlier.keys)] = earlier.sums
        if len(kept) <= MOST_KEYS:
            return kept, codes, carried, fewest
        rows = (np.bincount(codes, minlength=len(kept) + 1) + carried[0])[:-1]
        fewest = fewest_to_fit(rows, fewest)
        stay = np.flatnonzero(rows >= fewest)
        places = np.full(len(kept) + 1, len(stay), np.int32)
        places[stay] = np.arange(len(stay))
        return kept[stay], places[codes], carried[:, np.r_[stay, -1]], fewest
