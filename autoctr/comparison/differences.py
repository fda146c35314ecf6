"""Every metric's paired difference between two models, on all rows and by segment."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autoctr.bundle.evaluation import segment_masks
from autoctr.config.train import GROUP_METRICS, METRIC_NAMES, Metric
from autoctr.data.parsing.cells import Cells
from autoctr.data.schema import Rows
from autoctr.errors import quoted, warn
from autoctr.metrics.paired import Finding, Lift, PairedScorer, closer_to_one, lift
from autoctr.metrics.scores import RATIO, Floats, has_both_classes, is_measurable, label_views, weights_of

SEGMENT_METRICS = ("logloss", "auc", "group_auc")
_FEWEST_FOR_AN_INTERVAL = 20  # clicks or groups; with fewer it is too wide to read, or falsely narrow
_NAMES = METRIC_NAMES | {RATIO: "predicted/observed"}


class MetricDifference(NamedTuple):
    """`difference` is new minus other. Its 95% interval is infinite where rows or groups are too few."""

    new: float
    other: float
    difference: float
    low: float
    high: float
    finding: Finding


Differences = dict[str, MetricDifference]  # under the keys of `Metrics`, such as auc and logloss_purchase


class Segment(NamedTuple):
    value: str
    rows: int
    metrics: Differences  # empty unless the rows have a click and a non-click

    @property
    def is_judged(self) -> bool:
        """Whether it has enough clicks, non-clicks and groups for intervals."""
        return bool(self.metrics) and math.isfinite(self.metrics["logloss"].high)

    @property
    def findings(self) -> set[Finding]:
        return {self.metrics[key].finding for key in SEGMENT_METRICS if key in self.metrics} - {"unclear"}


def split_key(key: str) -> tuple[str, str]:
    """The metric, and the label if the key has one."""
    metric = next(name for name in _NAMES if key.startswith(name))
    return metric, key[len(metric) + 1 :]


def name_of(key: str) -> str:
    metric, label = split_key(key)
    return f"{_NAMES[metric]} of {label}" if label else _NAMES[metric]


def as_gain(key: str, found: MetricDifference) -> Lift:
    """With the sign that makes positive better. Predicted over observed has no such sign."""
    if split_key(key)[0] == "logloss":
        return Lift(-found.difference, -found.high, -found.low)
    return as_change(found)


def as_change(found: MetricDifference) -> Lift:
    return Lift(found.difference, found.low, found.high)


@dataclass(frozen=True)
class PairedLogits:
    new: Floats  # [N], or [N,K] for K labels
    other: Floats
    rows: Rows
    source_rows: NDArray[np.int64]  # [N]; in a log of counts, a row's clicks and non-clicks share a number

    def __getitem__(self, places: Any) -> PairedLogits:
        return PairedLogits(self.new[places], self.other[places], self.rows[places], self.source_rows[places])

    @property
    def count(self) -> int:
        """Of the log's own rows."""
        return len(np.unique(self.source_rows))

    def by_label(self) -> dict[str, PairedLogits]:
        """Each of several labels that has both classes, on the rows where it is known."""
        return {
            view.name: PairedLogits(
                view.own(self.new), view.own(self.other), view.rows, self.source_rows[view.places]
            )
            for view in label_views(self.rows)
            if has_both_classes(view.rows)
        }

    def with_labels(self, names: Sequence[str]) -> PairedLogits:
        """Only these labels, with weight 0 for rows where the first of them is not known."""
        fields, outcomes = self.rows.label_fields, self.rows.outcomes
        if not fields or outcomes is None:
            return self
        columns = [place for place, field in enumerate(fields) if field.name in names]
        first, kept = columns[0], tuple(fields[place] for place in columns)
        rows = self.rows.masked(first)
        if len(columns) == 1:
            return replace(self, new=self.new[:, first], other=self.other[:, first], rows=rows)
        if not any(field.metric_weight for field in kept):
            kept = tuple(field.model_copy(update={"metric_weight": 1}) for field in kept)
        rows = replace(rows, outcomes=outcomes[:, columns], label_fields=kept)
        return replace(self, new=self.new[:, columns], other=self.other[:, columns], rows=rows)

    def scorer(self, metric: Metric) -> PairedScorer:
        return PairedScorer(self.rows, metric, self.source_rows)

    @cached_property
    def by_rows(self) -> PairedScorer:
        """It knows the sampling units of all that is not measured within groups."""
        return self.scorer("logloss")

    def lacks_groups_of(self, whole: PairedLogits) -> bool:
        """Whether this part has too few of the groups that are the sampling units of `whole`."""
        own, usual = self.by_rows, whole.by_rows
        return usual.by_group and own.has_too_few_groups and not usual.has_too_few_groups


def differences(pair: PairedLogits, whole: PairedLogits | None = None) -> Differences:
    """With several labels, a plain key is their weighted mean, but the first's predicted over observed.

    `whole` is the comparison that these rows are a part of.
    """
    if not has_both_classes(pair.rows):
        return {}
    whole = whole or pair
    own = {name: differences(one, whole) for name, one in pair.by_label().items()}
    if own:
        found = _of_metrics(pair.with_labels(list(own))) | {RATIO: next(iter(own.values()))[RATIO]}
    else:
        found = _of_metrics(pair) | {RATIO: _of_ratio(pair)}
    if pair.lacks_groups_of(whole):  # intervals over rows would be too narrow
        for key in found.keys() - GROUP_METRICS:
            found[key] = _without_interval(found[key])
    return found | {f"{key}_{name}": one for name, metrics in own.items() for key, one in metrics.items()}


def _of_metrics(pair: PairedLogits) -> Differences:
    found: Differences = {}
    metrics: tuple[Metric, ...] = ("auc", "logloss", *GROUP_METRICS)
    for metric in (one for one in metrics if is_measurable(one, pair.rows)):
        new, other = map(pair.scorer(metric).estimate, (pair.new, pair.other))
        finding = lift(new, other).finding
        if metric == "logloss":  # an estimate's score is its negative
            found[metric] = MetricDifference(-new.score, -other.score, *lift(other, new), finding)
        else:
            found[metric] = MetricDifference(new.score, other.score, *lift(new, other), finding)
        if metric in GROUP_METRICS and len(new.influence) < _FEWEST_FOR_AN_INTERVAL:
            found[metric] = _without_interval(found[metric])
    return found


def _of_ratio(pair: PairedLogits) -> MetricDifference:
    new, other = map(pair.by_rows.predicted_over_observed, (pair.new, pair.other))
    return MetricDifference(new.score, other.score, *lift(new, other), closer_to_one(new, other))


def segments(pair: PairedLogits, values: Cells) -> list[Segment]:
    """In the order of `_badness`."""
    masks = segment_masks(values)
    return sorted((_segment(name, pair[mask], pair) for name, mask in masks), key=_badness, reverse=True)


def _segment(name: str, own: PairedLogits, whole: PairedLogits) -> Segment:
    found = differences(own, whole)
    rarer = np.bincount(own.rows.clicks[weights_of(own.rows) > 0], minlength=2).min()
    if rarer < _FEWEST_FOR_AN_INTERVAL or own.lacks_groups_of(whole):
        found = {key: _without_interval(one) for key, one in found.items()}
    return Segment(name, own.count, found)


def _without_interval(found: MetricDifference) -> MetricDifference:
    return found._replace(low=-math.inf, high=math.inf, finding="unclear")


def warn_of_few_groups(parts: str, names: Sequence[str]) -> None:
    if names:
        warn(
            f"These {parts} have too few groups, or a few hold most of their rows, so their AUC, logloss and "
            f"predicted over observed have no interval and no finding: {quoted(names)}."
        )


def _badness(segment: Segment) -> tuple[bool, float]:
    """Clear losses lead, since the largest differences are usually the noise of the smallest segments."""
    if not segment.is_judged:
        return False, -math.inf
    return "worse" in segment.findings, segment.metrics["logloss"].difference
