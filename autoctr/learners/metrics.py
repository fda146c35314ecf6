"""Metrics over a whole split, with row weights and groups where the data has them."""

from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray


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
    aucs, _ = _auc_by_group(logits, labels, weights, np.zeros(len(labels), np.int8))
    metrics = Metrics(auc=float(aucs[0]), logloss=float(np.average(losses, weights=weights)))
    if groups is not None:
        aucs, sizes = _auc_by_group(logits, labels, weights, groups)
        if len(aucs):
            metrics["group_auc"] = float(np.average(aucs, weights=sizes))
    return metrics


def _auc_by_group(
    scores: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any], groups: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The AUC and total weight of each group that has both classes. Ties count half."""
    order = np.lexsort((scores, groups))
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
