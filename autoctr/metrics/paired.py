"""How much better one model is than another on the same rows, with a standard error and an interval.

To first order a metric's sampling error is a sum of independent terms, one for each row or group: its
influence. Two models share most of that error, so the variance comes from the differences of their terms.
For the AUC of unweighted rows this is the method of DeLong et al. (1988).
"""

import math
from functools import cached_property
from hashlib import md5
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

from autoctr.config.train import GROUP_METRICS, Metric
from autoctr.metrics.auc import Array, auc_with_influence
from autoctr.metrics.scores import (
    Floats,
    LabelledRows,
    LabelView,
    by_group,
    groups_of,
    label_views,
    row_losses,
    weights_of,
)

Finding = Literal["better", "worse", "unclear"]
CONFIDENCE = 0.95
UNKNOWN_ERROR = 1.0  # replaces an infinite error in results that are stored as JSON
_ROUNDING = 1e-9  # two perfect models differ by rounding alone, and their interval has no width
_FEWEST_GROUPS = 30  # with a smaller effective number of groups, rows are the sampling units instead
_NO_GROUP = int.from_bytes(
    md5(usedforsecurity=False).digest()[:8], "little", signed=True
)  # an empty cell's hash


class Lift(NamedTuple):
    """Positive is better, for logloss too. The interval is infinite where the rows are too few for one."""

    gain: float
    low: float
    high: float

    @property
    def finding(self) -> Finding:
        return "better" if self.low > _ROUNDING else "worse" if self.high < -_ROUNDING else "unclear"


class Interval(NamedTuple):
    """A gain and half the width of its 95% interval, in a form that JSON can hold."""

    gain: float
    margin: float

    def __str__(self) -> str:
        return f"{self.gain:+.4f} ± {self.margin:.4f}"


class Estimate(NamedTuple):
    """One model's score on some rows, with the terms of its sampling error."""

    score: float  # the metric, signed so that higher is better
    influence: Floats  # [units]
    degrees_of_freedom: int


class PairedScorer:
    """Estimates the scores of models on one set of rows, on which the metric must be measurable."""

    def __init__(self, rows: LabelledRows, metric: Metric, source_rows: Array | None = None) -> None:
        """Rows that share a number in `source_rows` were one line of counts, and so are one draw."""
        self.rows, self.metric, self._weights = rows, metric, weights_of(rows)
        count = len(rows.clicks)
        lines = np.arange(count) if source_rows is None else np.unique(source_rows, return_inverse=True)[1]
        self._units, self.by_group, self.has_too_few_groups = lines, metric in GROUP_METRICS, False
        # The rows of a request are correlated, and so are a user's. The widest tie with enough values counts.
        for ties in (one for one in (rows.requests, rows.units, rows.groups) if one is not None):
            units = np.unique(ties, return_inverse=True)[1]
            if (is_anonymous := ties == _NO_GROUP).any():  # this does not tie those rows to each other
                units = np.unique(np.where(is_anonymous, count + self._units, units), return_inverse=True)[1]
            if units.max(initial=0) < self._units.max(initial=0):
                if count**2 / np.square(np.bincount(units)).sum() >= _FEWEST_GROUPS:
                    self._units, self.by_group = units, True
                else:
                    self.has_too_few_groups = metric not in GROUP_METRICS
        # The rarer class holds nearly all the information, so its size bounds the degrees of freedom.
        self._rarer = int(np.bincount(rows.clicks[self._weights > 0], minlength=2).min())

    def estimate(self, logits: Array) -> Estimate:
        if logits.ndim == 2:
            return self._over_labels(logits)
        labels, weights = self.rows.clicks, self._weights
        if self.metric in GROUP_METRICS:
            score, of_groups = _weighted_mean(*by_group(logits, self.rows, self.metric))
            influence = np.bincount(self._of_groups, of_groups).astype(np.float64)
        else:
            if self.metric == "logloss":
                score, by_row = _weighted_mean(-row_losses(logits, labels), weights)
            else:
                score, by_row = auc_with_influence(logits, labels, weights)
            influence = np.bincount(self._units, by_row).astype(np.float64)
        return self._estimate(score, influence)

    def predicted_over_observed(self, logits: Array) -> Estimate:
        """For one label, and whatever the metric. Its `score` is best at 1."""
        predicted, observed = self._weights * expit(logits), self._weights * self.rows.clicks
        ratio = float(predicted.sum() / observed.sum())
        return self._estimate(ratio, np.bincount(self._units, predicted - ratio * observed) / observed.sum())

    def _estimate(self, score: float, influence: Array) -> Estimate:
        return Estimate(score, influence, min(len(influence), self._rarer) - 1)

    @cached_property
    def _of_groups(self) -> Array:
        """The term of each group that has both classes."""
        return np.unique(self._group_units(self.rows, slice(None)), return_inverse=True)[1]

    def _group_units(self, rows: LabelledRows, places: Array | slice) -> Array:
        """For each group that has both classes among the `rows` at `places`, its sampling unit."""
        groups = groups_of(self.rows, self.metric)
        assert groups is not None
        _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
        sides = (np.bincount(numbers[places], weights_of(rows) * (rows.clicks == one)) for one in (0, 1))
        mixed = np.flatnonzero(np.minimum(*sides))
        return self._units[firsts[mixed]] if self._units.max() < numbers.max() else mixed

    @cached_property
    def _labels(self) -> list[tuple[LabelView, "PairedScorer", Array]]:
        """Each label that counts, its scorer, and the sampling unit of each of its terms."""
        found = []
        for view in (view for view in label_views(self.rows) if view.metric_weight):
            # It gives a term for each group or row, since this scorer sums them by its own units.
            scorer = PairedScorer(view.rows, self.metric)
            if self.metric in GROUP_METRICS:
                units = self._group_units(view.rows, view.places)
                scorer._of_groups = np.arange(len(units))
            else:
                scorer._units, units = np.arange(len(view.rows.clicks)), self._units[view.places]
            found.append((view, scorer, units))
        return found

    def _over_labels(self, logits: Array) -> Estimate:
        """One row's or group's outcomes are correlated, so their terms are added before they are squared."""
        total = sum(view.metric_weight for view, _, _ in self._labels)
        size = 1 + max(int(units.max(initial=0)) for _, _, units in self._labels)
        score, influence, freedom = 0.0, np.zeros(size), int(self._units.max())
        for view, scorer, units in self._labels:
            own, share = scorer.estimate(view.own(logits)), view.metric_weight / total
            score, freedom = score + share * own.score, min(freedom, own.degrees_of_freedom)
            influence += share * np.bincount(units, own.influence, size)
        return Estimate(score, influence, freedom)


def _weighted_mean(values: Floats, weights: Floats) -> tuple[float, Floats]:
    mean = float(np.average(values, weights=weights)) if len(values) else math.nan
    return mean, weights * (values - mean) / weights.sum()


def standard_error(ours: Estimate, theirs: Estimate) -> float:
    """The standard error of the difference. It is infinite with too few clicks or groups."""
    if (freedom := ours.degrees_of_freedom) < 1:
        return math.inf
    return math.sqrt(np.square(ours.influence - theirs.influence).sum() * (freedom + 1) / freedom)


def t_margin(error: float, degrees_of_freedom: int) -> float:
    """Half the width of the t interval that has this standard error."""
    return float(stdtrit(max(degrees_of_freedom, 1), (1 + CONFIDENCE) / 2)) * error


def lift(ours: Estimate, theirs: Estimate) -> Lift:
    gain, margin = ours.score - theirs.score, t_margin(standard_error(ours, theirs), ours.degrees_of_freedom)
    return Lift(gain, gain - margin, gain + margin)


def ratio_interval(ratio: Estimate) -> tuple[float, float]:
    """The 95% interval of predicted over observed clicks, by the delta method on its logarithm."""
    margin = lift(ratio, Estimate(ratio.score, np.zeros(1), 0)).high
    with np.errstate(over="ignore"):
        factor = float(np.exp(margin / ratio.score)) if ratio.score else 1.0
    return ratio.score / factor, ratio.score * factor


def closer_to_one(ours: Estimate, theirs: Estimate) -> Finding:
    """(a − 1)² − (b − 1)² = (a − b)(a + b − 2), so a finding needs the signs of both factors."""
    mirrored = theirs._replace(score=2 - theirs.score, influence=-theirs.influence)
    signs = {lift(ours, theirs).finding, lift(ours, mirrored).finding}
    return "unclear" if "unclear" in signs else "worse" if len(signs) == 1 else "better"


def interval(ours: Estimate, theirs: Estimate) -> Interval:
    gain, _, high = lift(ours, theirs)
    return Interval(gain, min(high - gain, UNKNOWN_ERROR))


def paired_interval(first: Array, second: Array, rows: LabelledRows, metric: Metric) -> Interval:
    return interval(*map(PairedScorer(rows, metric).estimate, (first, second)))


def paired_difference(first: Array, second: Array, rows: LabelledRows, metric: Metric) -> tuple[float, float]:
    """How much better the first logits score than the second, and the standard error of that gain."""
    ours, theirs = map(PairedScorer(rows, metric).estimate, (first, second))
    return ours.score - theirs.score, min(standard_error(ours, theirs), UNKNOWN_ERROR)
