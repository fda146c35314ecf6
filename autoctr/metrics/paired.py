"""How much better one model is than another on the same rows, with a confidence interval.

To first order a metric's sampling error is a sum of independent terms, one for each row or group: its
influence. Two models share most of that error, so the variance comes from the differences of their terms.
For the AUC of unweighted rows this is the method of DeLong et al. (1988).
"""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from autoctr.config.train import Metric
from autoctr.data.schema import Rows
from autoctr.metrics.scores import auc_by_group
from autoctr.report.analysis.quality import Floats, weights_of

CONFIDENCE = 0.95
_ROUNDING = 1e-9  # two perfect models differ by no more, and their interval has no width
_FEWEST_GROUPS = 30  # to stand in for rows as the units that were sampled; a few large ones count as few


class Lift(NamedTuple):
    """Positive is better, for logloss too. The interval is infinite where the rows are too few for one."""

    gain: float
    low: float
    high: float

    @property
    def finding(self) -> Literal["better", "worse", "unclear"]:
        return "better" if self.low > _ROUNDING else "worse" if self.high < -_ROUNDING else "unclear"


class Measured(NamedTuple):
    merit: float  # the metric, signed so that higher is better
    influence: Floats  # [units]


class Comparer:
    """Compares scores on one set of rows, which must allow the metric."""

    def __init__(self, rows: Rows, metric: Metric) -> None:
        self.rows, self.metric, self._weights = rows, metric, weights_of(rows)
        self._units = np.arange(len(rows))
        if rows.groups is not None:  # one user's rows are alike, so they count as one draw
            _, numbers, sizes = np.unique(rows.groups, return_inverse=True, return_counts=True)
            if len(rows) ** 2 / np.square(sizes).sum() >= _FEWEST_GROUPS:
                self._units = numbers
        self.by_group = metric == "group_auc" or bool(self._units.max() + 1 < len(rows))
        # The rarer class holds nearly all the information.
        self._rarer = int(np.bincount(rows.clicks[self._weights > 0], minlength=2).min())

    def measure(self, logits: NDArray[Any]) -> Measured:
        labels, weights = self.rows.clicks, self._weights
        if self.metric == "group_auc":
            assert self.rows.groups is not None
            return _weighted_mean(*auc_by_group(logits, labels, weights, self.rows.groups))
        if self.metric == "logloss":
            merit, influence = _weighted_mean(-np.logaddexp(0, np.where(labels, -logits, logits)), weights)
        else:
            merit, influence = _auc(logits, labels, weights)
        return Measured(merit, np.bincount(self._units, influence).astype(np.float64))

    def lift(self, ours: Measured, theirs: Measured) -> Lift:
        gain, terms = ours.merit - theirs.merit, ours.influence - theirs.influence
        freedom = min(len(terms), self._rarer) - 1
        if freedom < 1:
            return Lift(gain, -math.inf, math.inf)
        error = math.sqrt(np.square(terms).sum() * (freedom + 1) / freedom)
        margin = float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * error
        return Lift(gain, gain - margin, gain + margin)


def _weighted_mean(values: Floats, weights: Floats) -> Measured:
    mean = float(np.average(values, weights=weights))
    return Measured(mean, weights * (values - mean) / weights.sum())


def _auc(scores: NDArray[Any], labels: NDArray[Any], weights: Floats) -> Measured:
    """A row's placement is the share of the other class that it is ranked rightly against. Ties are half."""
    levels = np.unique(scores, return_inverse=True)[1]
    clicks, others = (weights * (labels == label) for label in (1, 0))
    clicks, others = clicks / clicks.sum(), others / others.sum()
    clicks_at, others_at = np.bincount(levels, clicks), np.bincount(levels, others)
    others_below = others_at.cumsum() - others_at / 2
    clicks_above = 1 - clicks_at.cumsum() + clicks_at / 2
    auc = float((clicks_at * others_below).sum())
    return Measured(auc, clicks * (others_below[levels] - auc) + others * (clicks_above[levels] - auc))
