"""Metrics over a whole split, with row weights and groups where the data has them.

Logits are [N], or [N,K] for K labels. A metric of the latter is the mean that the labels' weights give.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, Protocol, TypedDict, cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from autoctr.config.train import GROUP_METRICS, METRIC_NAMES, Metric
from autoctr.errors import AutoCTRError
from autoctr.metrics.auc import Array, auc, auc_by_group
from autoctr.metrics.ranking import ranks_by_group

Floats = NDArray[np.float64]
RATIO = "predicted_over_observed"  # its key


class LabelledRows(Protocol):
    """The part of a split that metrics read. Each array is [N]."""

    @property
    def clicks(self) -> Array: ...
    @property
    def weights(self) -> Array | None: ...
    @property
    def groups(self) -> Array | None: ...
    @property
    def requests(self) -> Array | None: ...
    @property
    def units(self) -> Array | None: ...


class LabelView(NamedTuple):
    """One of several labels, on the rows where it is known."""

    name: str
    column: int
    metric_weight: float
    places: Any  # those rows' index
    rows: Any  # `Rows` with this label only, and without features

    def own(self, logits: Array) -> Array:
        return logits[self.places, self.column]


def label_views(rows: Any) -> list[LabelView]:
    """Of `Rows`, which this package lies below. Empty for one label."""
    return [
        LabelView(field.name, n, field.metric_weight, rows.known(n), rows.without_features().for_label(n))
        for n, field in enumerate(getattr(rows, "label_fields", None) or ())
    ]


class Metrics(TypedDict):
    """With several labels there are also keys such as `auc_click`, for each label that can be measured."""

    auc: float
    logloss: float
    group_auc: NotRequired[float]
    ndcg: NotRequired[float]
    mrr: NotRequired[float]
    request_auc: NotRequired[float]  # if the three above are within other groups than the requests
    predicted_over_observed: NotRequired[float]  # clicks


def weights_of(rows: LabelledRows) -> Floats:
    return np.ones(len(rows.clicks)) if rows.weights is None else rows.weights.astype(np.float64)


def has_both_classes(rows: LabelledRows) -> bool:
    counted = rows.clicks[weights_of(rows) > 0]
    return bool(0 < counted.sum() < len(counted))


def groups_of(rows: LabelledRows, metric: Metric = "group_auc") -> Array | None:
    """What this metric ranks within: the rows' groups, or else their requests."""
    if rows.groups is None:
        return None if metric == "request_auc" else rows.requests
    if metric != "request_auc":
        return rows.groups
    return None if rows.requests is None or np.array_equal(rows.groups, rows.requests) else rows.requests


def row_losses(logits: Array, labels: Array) -> Floats:
    return np.logaddexp(0, np.where(labels, -logits, logits))


def measure(
    logits: Array, labels: Array, weights: Array | None = None, groups: Array | None = None
) -> Metrics:
    """The labels must hold both classes. Metrics within groups are left out unless a group does too."""
    logits = logits.astype(np.float64)
    weights = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    logloss = float(np.average(row_losses(logits, labels), weights=weights))
    metrics = Metrics(auc=auc(logits, labels, weights), logloss=logloss)
    if groups is not None and not np.isnan(mean := _mean(*auc_by_group(logits, labels, weights, groups))):
        ranks = ranks_by_group(logits, labels, weights, groups)
        metrics["group_auc"] = mean
        metrics["ndcg"] = _mean(ranks.ndcg, ranks.weights)
        metrics["mrr"] = _mean(ranks.reciprocal_rank, ranks.weights)
    if observed := (weights * labels).sum():
        metrics["predicted_over_observed"] = float((weights * expit(logits)).sum() / observed)
    return metrics


def measure_rows(logits: Array, rows: LabelledRows) -> Metrics:
    if logits.ndim == 1:
        metrics = measure(logits, rows.clicks, rows.weights, groups_of(rows))
        if groups_of(rows, "request_auc") is not None and not np.isnan(
            within := score_of_logits(logits, rows, "request_auc")
        ):
            metrics["request_auc"] = within
        return metrics
    views = [view for view in label_views(rows) if weights_of(view.rows).any()]
    measured: list[Mapping[str, Any]] = [measure_rows(view.own(logits), view.rows) for view in views]
    means = {key: _over_labels([own.get(key, np.nan) for own in measured], views) for key in METRIC_NAMES}
    named = {
        f"{key}_{view.name}": value
        for view, own in zip(views, measured, strict=True)
        for key, value in own.items()
    }
    found = {key: value for key, value in (means | named).items() if not np.isnan(value)}
    return cast(Metrics, {**measured[0], **found})


def _over_labels(scores: Sequence[float], views: Sequence[LabelView]) -> float:
    """The weighted mean of those that are not NaN."""
    weights = np.array([view.metric_weight for view in views]) * ~np.isnan(scores)
    return float(np.average(np.nan_to_num(scores), weights=weights)) if weights.any() else np.nan


def metrics_by_label(metrics: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Each of several labels' own metrics, under their plain keys. Empty for one label."""
    names = [key.removeprefix("logloss_") for key in metrics if key.startswith("logloss_")]
    return {
        name: {key: metrics[f"{key}_{name}"] for key in Metrics.__annotations__ if f"{key}_{name}" in metrics}
        for name in names
    }


def score_of(metrics: Mapping[str, Any], metric: Metric) -> float:
    """The metric, signed so that higher is better."""
    return float(-metrics[metric] if metric == "logloss" else metrics[metric])


def score_of_logits(logits: Array, rows: LabelledRows, metric: Metric) -> float:
    """Like `score_of`, but computes only this metric. An AUC is NaN if the rows lack a class."""
    if logits.ndim == 2:
        views = [view for view in label_views(rows) if view.metric_weight and len(view.rows)]
        return _over_labels([score_of_logits(view.own(logits), view.rows, metric) for view in views], views)
    if metric == "logloss":
        return -float(np.average(row_losses(logits, rows.clicks), weights=weights_of(rows)))
    if metric in GROUP_METRICS and groups_of(rows, metric) is not None:
        return _mean(*by_group(logits, rows, metric))
    return auc(logits, rows.clicks, weights_of(rows))


def by_group(logits: Array, rows: LabelledRows, metric: Metric) -> tuple[Array, Array]:
    """The metric and the weight of each group that has both classes."""
    groups = groups_of(rows, metric)
    assert groups is not None
    if metric in ("group_auc", "request_auc"):
        return auc_by_group(logits, rows.clicks, weights_of(rows), groups)
    ranks = ranks_by_group(logits, rows.clicks, weights_of(rows), groups)
    return ranks.ndcg if metric == "ndcg" else ranks.reciprocal_rank, ranks.weights


def _mean(values: Array, weights: Array) -> float:
    return float(np.average(values, weights=weights)) if len(values) else np.nan


def is_measurable(metric: Metric, rows: LabelledRows) -> bool:
    """A metric within groups needs a group that has both classes. The other metrics need no groups."""
    if metric not in GROUP_METRICS:
        return True
    if views := label_views(rows):
        return all(is_measurable(metric, view.rows) for view in views)
    if groups_of(rows, metric) is None or not has_both_classes(rows):
        return False
    return not np.isnan(score_of_logits(np.zeros(len(rows.clicks)), rows, metric))


def check_measurable(metric: Metric, rows: LabelledRows) -> None:
    if is_measurable(metric, rows):
        return
    if groups_of(rows) is None:
        raise AutoCTRError(
            f"The metric {metric} needs data.group or data.request, to rank within. Set one, or use auc."
        )
    if groups_of(rows, metric) is None:
        raise AutoCTRError(
            f"The metric {metric} is for a log with both data.group and other requests. "
            "Use group_auc, which ranks within the one that this log has."
        )
    lacking = [view.name for view in label_views(rows) if not is_measurable(metric, view.rows)]
    classes = f"classes of '{lacking[0]}'" if lacking else "a click and a non-click"
    raise AutoCTRError(
        f"No group has both {classes} among the validation rows, so there is no {metric}. "
        "Use auc, or hold out more rows."
    )
