"""Metrics over a whole split, with row weights and groups where the data has them."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from autoctr.config.train import Metric
from autoctr.data.schema import Rows
from autoctr.errors import AutoCTRError

_BLOCKS = 30


class Metrics(TypedDict):
    auc: float
    logloss: float
    group_auc: NotRequired[float]


def measure(
    logits: NDArray[Any],
    labels: NDArray[Any],
    weights: NDArray[Any] | None = None,
    groups: NDArray[Any] | None = None,
) -> Metrics:
    """The labels must hold both classes. `group_auc` is left out unless some group does too."""
    logits = logits.astype(np.float64)
    weights = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    losses = np.logaddexp(0, np.where(labels, -logits, logits))
    aucs, _ = auc_by_group(logits, labels, weights, np.zeros(len(labels), np.int8))
    metrics = Metrics(auc=float(aucs[0]), logloss=float(np.average(losses, weights=weights)))
    if groups is not None:
        aucs, sizes = auc_by_group(logits, labels, weights, groups)
        if len(aucs):
            metrics["group_auc"] = float(np.average(aucs, weights=sizes))
    return metrics


def measure_rows(logits: NDArray[Any], rows: Rows) -> Metrics:
    return measure(logits, rows.clicks, rows.weights, rows.groups)


def score_of(metrics: Mapping[str, Any], metric: Metric) -> float:
    """The metric, signed so that higher is better."""
    return float(-metrics[metric] if metric == "logloss" else metrics[metric])


def score_of_logits(logits: NDArray[Any], rows: Rows, metric: Metric) -> float:
    """`score_of`, without the work for other metrics. NaN if these rows lack a class."""
    return _score(logits, rows.clicks, rows.weights, rows.groups, metric)


def _score(
    logits: NDArray[Any],
    labels: NDArray[Any],
    weights: NDArray[Any] | None,
    groups: NDArray[Any] | None,
    metric: Metric,
) -> float:
    weights = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    if metric == "logloss":
        return -float(np.average(np.logaddexp(0, np.where(labels, -logits, logits)), weights=weights))
    groups = groups if metric == "group_auc" and groups is not None else np.zeros(len(labels), np.int8)
    aucs, sizes = auc_by_group(logits, labels, weights, groups)
    return float(np.average(aucs, weights=sizes)) if len(aucs) else np.nan


def paired_difference(
    first: NDArray[Any], second: NDArray[Any], rows: Rows, metric: Metric
) -> tuple[float, float]:
    """How much better the first logits are than the second on the same rows, and the standard error of that.

    The error is a jackknife's, over random blocks of rows, or of whole groups for the per-group AUC.
    """
    units = np.arange(len(rows))
    if metric == "group_auc" and rows.groups is not None:
        units = np.unique(rows.groups, return_inverse=True)[1]
    blocks = (np.random.default_rng(0).permutation(units.max() + 1) % _BLOCKS)[units]

    def difference(kept: NDArray[np.bool_]) -> float:
        weights, groups = (None if column is None else column[kept] for column in (rows.weights, rows.groups))
        ours, theirs = (
            _score(one[kept], rows.clicks[kept], weights, groups, metric) for one in (first, second)
        )
        return ours - theirs

    left_out = [difference(blocks != block) for block in np.unique(blocks)] if blocks.any() else [np.nan]
    error = float(np.sqrt((len(left_out) - 1) * np.var(left_out)))
    return difference(blocks >= 0), 1.0 if np.isnan(error) else error  # too few clicks or groups to tell


def check_measurable(metric: Metric, rows: Rows) -> None:
    if metric != "group_auc":
        return
    if rows.groups is None:
        raise AutoCTRError("The metric group_auc needs data.group, the column of users. Set it, or use auc.")
    if metric not in measure_rows(np.zeros(len(rows)), rows):
        raise AutoCTRError(
            "No group has both a click and a non-click among the validation rows, so there is no group_auc. "
            "Use auc, or hold out more rows."
        )


def auc_by_group(
    scores: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any], groups: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The AUC and total weight of each group that has both classes. Ties count half."""
    order = np.lexsort((scores, groups)) if groups.any() else np.argsort(scores)
    scores, labels, weights, groups = scores[order], labels[order], weights[order], groups[order]
    opens_group = np.r_[True, groups[1:] != groups[:-1]]
    ties = np.flatnonzero(opens_group | np.r_[True, scores[1:] != scores[:-1]])
    positive = np.add.reduceat(weights * labels, ties)
    negative = np.add.reduceat(weights * (1 - labels), ties)
    starts = np.flatnonzero(opens_group[ties])
    negative_before = np.cumsum(negative) - negative
    negative_before -= negative_before[starts][np.cumsum(opens_group[ties]) - 1]
    won = np.add.reduceat(positive * (negative_before + negative / 2), starts)
    positives, negatives = np.add.reduceat(positive, starts), np.add.reduceat(negative, starts)
    mixed = positives * negatives > 0
    return won[mixed] / (positives * negatives)[mixed], (positives + negatives)[mixed]
