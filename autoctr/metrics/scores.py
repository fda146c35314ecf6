"""Metrics over a whole split, with row weights and groups where the data has them."""

from collections.abc import Mapping
from typing import Any, NotRequired, Protocol, TypedDict

import numpy as np
from numpy.typing import NDArray

from autoctr.config.train import Metric
from autoctr.errors import AutoCTRError
from autoctr.metrics.auc import Array, auc, auc_by_group

Floats = NDArray[np.float64]


class LabelledRows(Protocol):
    """The part of a split that metrics read. Each array is [N]."""

    @property
    def clicks(self) -> Array: ...
    @property
    def weights(self) -> Array | None: ...
    @property
    def groups(self) -> Array | None: ...


class Metrics(TypedDict):
    auc: float
    logloss: float
    group_auc: NotRequired[float]


def weights_of(rows: LabelledRows) -> Floats:
    return np.ones(len(rows.clicks)) if rows.weights is None else rows.weights.astype(np.float64)


def row_losses(logits: Array, labels: Array) -> Floats:
    return np.logaddexp(0, np.where(labels, -logits, logits))


def measure(
    logits: Array, labels: Array, weights: Array | None = None, groups: Array | None = None
) -> Metrics:
    """The labels must hold both classes. `group_auc` is left out unless some group does too."""
    logits = logits.astype(np.float64)
    weights = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    logloss = float(np.average(row_losses(logits, labels), weights=weights))
    metrics = Metrics(auc=auc(logits, labels, weights), logloss=logloss)
    if groups is not None and not np.isnan(mean := _group_auc(logits, labels, weights, groups)):
        metrics["group_auc"] = mean
    return metrics


def measure_rows(logits: Array, rows: LabelledRows) -> Metrics:
    return measure(logits, rows.clicks, rows.weights, rows.groups)


def score_of(metrics: Mapping[str, Any], metric: Metric) -> float:
    """The metric, signed so that higher is better."""
    return float(-metrics[metric] if metric == "logloss" else metrics[metric])


def score_of_logits(logits: Array, rows: LabelledRows, metric: Metric) -> float:
    """Like `score_of`, but computes only this metric. An AUC is NaN if the rows lack a class."""
    if metric == "logloss":
        return -float(np.average(row_losses(logits, rows.clicks), weights=weights_of(rows)))
    if metric == "group_auc" and rows.groups is not None:
        return _group_auc(logits, rows.clicks, weights_of(rows), rows.groups)
    return auc(logits, rows.clicks, weights_of(rows))


def _group_auc(logits: Array, labels: Array, weights: Array, groups: Array) -> float:
    aucs, sizes = auc_by_group(logits, labels, weights, groups)
    return float(np.average(aucs, weights=sizes)) if len(aucs) else np.nan


def is_measurable(metric: Metric, rows: LabelledRows) -> bool:
    """The per-group AUC needs a group that has both classes. The other metrics need no groups."""
    if metric != "group_auc":
        return True
    return rows.groups is not None and not np.isnan(score_of_logits(np.zeros(len(rows.clicks)), rows, metric))


def check_measurable(metric: Metric, rows: LabelledRows) -> None:
    if is_measurable(metric, rows):
        return
    if rows.groups is None:
        raise AutoCTRError("The metric group_auc needs data.group, the column of users. Set it, or use auc.")
    raise AutoCTRError(
        "No group has both a click and a non-click among the validation rows, so there is no group_auc. "
        "Use auc, or hold out more rows."
    )
