"""The two features of a value, for training rows (from other rows) and for all later ones.

rate   logit((clicks + smoothing·prior) / (rows + smoothing)) - logit(prior): 0 for an unseen value
count  ln(1 + rows), standardised
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.statistics.holdout import Floats, Holdout

MOST_KEYS = 500_000  # of one column or pair. Past that the rarest count as unseen, in training rows too


class Counted(NamedTuple):
    training: Floats  # [2,N]: rate and count
    keys: NDArray[np.int64]  # [U], rising
    known: Floats  # [2,U]: from all training rows
    unseen_count: float


def _rate(clicks: Floats, rows: Floats, prior: Any, smoothing: float) -> Floats:
    return np.log((clicks / prior + smoothing) / ((rows - clicks) / (1 - prior) + smoothing))


class Counter:
    def __init__(self, rows: Rows, holdout: Holdout, smoothing: float) -> None:
        self.holdout, self.smoothing = holdout, smoothing
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights.astype(np.float64)
        self.weights /= self.weights.mean()
        self.clicks = self.weights * rows.clicks
        self.prior = (self.clicks.sum() + 0.5) / (len(rows) + 1)
        everyone = np.zeros(len(rows), np.intp)
        clicks, weights = holdout.sums(everyone, self.clicks, self.weights)
        self.priors = (clicks + 0.5) / (weights + 1)  # [N]: even the prior is blind to the row's label
        # A row early in time sees few others. Scaled up, its counts mean what a later row's do.
        self.growth = (len(rows) - 1) / np.maximum(holdout.counts(everyone), 1)

    def count(self, keys: NDArray[np.int64]) -> Counted:
        distinct, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        fewest = 1 if len(distinct) <= MOST_KEYS else np.partition(sizes, -MOST_KEYS - 1)[-MOST_KEYS - 1] + 1
        others = self.holdout.counts(codes)
        seen, kept = others >= fewest, sizes >= fewest
        clicks, weights = self.holdout.sums(codes, self.clicks, self.weights)
        rates = seen * _rate(clicks, weights, self.priors, self.smoothing)
        counts = seen * np.log1p(others * self.growth)
        centre, spread = counts.mean(), counts.std() + 0.1
        clicks, weights = (
            np.bincount(codes, amount)[kept].astype(float) for amount in (self.clicks, self.weights)
        )
        known = [
            _rate(clicks, weights, self.prior, self.smoothing),
            (np.log1p(sizes[kept]) - centre) / spread,
        ]
        return Counted(
            np.stack([rates, (counts - centre) / spread]), distinct[kept], np.stack(known), -centre / spread
        )
