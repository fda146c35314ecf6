"""The two features of a value, for training rows (from other rows) and for all later ones.

rate   logit((clicks + smoothing·prior) / (rows + smoothing)) - logit(prior): 0 for an unseen value
count  ln(1 + rows), standardised. Rows are scaled to the size of the first log that was counted
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.data.schema import Rows
from autoctr.data.timeline import numbered
from autoctr.features.holdout import Holdout
from autoctr.metrics.scores import Floats

MOST_KEYS = 500_000  # per column or pair. Rarer keys count as unseen, in training rows too


class LogTotals(NamedTuple):
    """Sums over all the logs that were counted. A warm start adds a log."""

    rows: float
    weight: float
    clicks: float
    first_rows: float  # in the first log
    weight_unit: float  # the first log's mean weight


class KeyCounts(NamedTuple):
    """The sums for each value of one column or pair."""

    keys: NDArray[np.int64]  # [U], rising
    sums: Floats  # [3,U]: rows, weight and clicks
    centre: float  # of the count feature, before it is standardised
    spread: float


class KeyFeatures(NamedTuple):
    training: Floats  # [2,N]: rate and count
    known: Floats  # [2,U]: from all training rows
    counts: KeyCounts


def relative_rate(clicks: Floats, rows: Floats, prior: Any, smoothing: float) -> Floats:
    return np.log((clicks / prior + smoothing) / ((rows - clicks) / (1 - prior) + smoothing))


class ClickCounter:
    """A row's features use the rows that `holdout` allows, and all `earlier` logs."""

    def __init__(
        self, rows: Rows, holdout: Holdout, smoothing: float, earlier: LogTotals | None = None
    ) -> None:
        self.holdout, self.smoothing = holdout, smoothing
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights.astype(np.float64)
        earlier = earlier or LogTotals(0, 0, 0, len(rows), self.weights.mean())
        self.weights /= earlier.weight_unit
        self.clicks = self.weights * rows.clicks
        self.totals = earlier._replace(
            rows=earlier.rows + len(rows),
            weight=earlier.weight + self.weights.sum(),
            clicks=earlier.clicks + self.clicks.sum(),
        )
        self.prior = (self.totals.clicks + 0.5) / (self.totals.weight + 1)
        everyone = np.zeros(len(rows), np.intp)
        others, clicks, weights = holdout.counts_and_sums(everyone, self.clicks, self.weights)
        # [N]: the prior leaves out the row's own label too
        self.priors = (earlier.clicks + clicks + 0.5) / (earlier.weight + weights + 1)
        # An early row has few rows before it, so its counts are scaled up to be comparable with later ones.
        self.growth = (earlier.first_rows - 1) / np.maximum(earlier.rows + others, 1)

    def count(
        self, keys: NDArray[np.int64], earlier: KeyCounts | None = None, is_unseen: Any = False
    ) -> KeyFeatures:
        """The rows that are `is_unseen` get what a value that was never seen does."""
        distinct, places = numbered(np.r_[keys, earlier.keys] if earlier else keys)
        codes, sums = places[: len(keys)], np.zeros((3, len(distinct)))
        others, weights, clicks = self.holdout.counts_and_sums(codes, self.weights, self.clicks)
        if earlier:
            sums[:, places[len(keys) :]] = earlier.sums
            others, weights, clicks = np.stack([others, weights, clicks]) + sums[:, codes]
        sums += [np.bincount(codes, amount, len(distinct)) for amount in (None, self.weights, self.clicks)]
        fewest = (
            1 if len(distinct) <= MOST_KEYS else np.partition(sums[0], -MOST_KEYS - 1)[-MOST_KEYS - 1] + 1
        )
        seen, kept = (others >= fewest) & np.logical_not(is_unseen), sums[0] >= fewest
        rates = seen * relative_rate(clicks, weights, self.priors, self.smoothing)
        counts = seen * np.log1p(others * self.growth)
        centre, spread = (earlier.centre, earlier.spread) if earlier else (counts.mean(), counts.std() + 0.1)
        kept_counts = KeyCounts(distinct[kept], sums[:, kept], centre, spread)
        rows, weights, clicks = kept_counts.sums
        known = [
            relative_rate(clicks, weights, self.prior, self.smoothing),
            (np.log1p(rows * (self.totals.first_rows / self.totals.rows)) - centre) / spread,
        ]
        return KeyFeatures(np.stack([rates, (counts - centre) / spread]), np.stack(known), kept_counts)
