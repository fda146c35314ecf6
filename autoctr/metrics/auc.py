"""The area under the ROC curve, with row weights and groups. A tie between two scores counts as half."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class _Ranking:
    """The rows in order of group and score. Rows of one group that have the same score form a level."""

    def __init__(self, scores: Array, labels: Array, weights: Array, groups: Array | None = None) -> None:
        groups = np.zeros(len(labels), np.int8) if groups is None else groups
        self.order = order = np.lexsort((scores, groups)) if groups.any() else np.argsort(scores)
        scores, labels, weights, groups = scores[order], labels[order], weights[order], groups[order]
        opens_group = np.r_[True, groups[1:] != groups[:-1]]
        self.opens_level = opens_group | np.r_[True, scores[1:] != scores[:-1]]
        levels = np.flatnonzero(self.opens_level)
        self.starts = np.flatnonzero(opens_group[levels])  # [groups]: the first level of each
        self.positive = np.add.reduceat(weights * labels, levels)  # [levels]
        self.negative = np.add.reduceat(weights * (1 - labels), levels)
        below = np.cumsum(self.negative) - self.negative
        below -= below[self.starts][np.cumsum(opens_group[levels]) - 1]
        self.outranked = below + self.negative / 2  # [levels]: the negatives that a positive here outranks

    def aucs(self) -> tuple[Array, Array]:
        won, positive, negative = (
            np.add.reduceat(values, self.starts)
            for values in (self.positive * self.outranked, self.positive, self.negative)
        )
        mixed = positive * negative > 0
        return won[mixed] / (positive * negative)[mixed], (positive + negative)[mixed]


def auc(scores: Array, labels: Array, weights: Array | None = None) -> float:
    """The AUC of all rows, or NaN if they lack a class."""
    aucs, _ = _Ranking(scores, labels, np.ones(len(labels)) if weights is None else weights).aucs()
    return float(aucs[0]) if len(aucs) else np.nan


def auc_by_group(scores: Array, labels: Array, weights: Array, groups: Array) -> tuple[Array, Array]:
    """The AUC and the total weight of each group that has both classes."""
    return _Ranking(scores, labels, weights, groups).aucs()


def auc_with_influence(scores: Array, labels: Array, weights: Array) -> tuple[float, Array]:
    """The AUC and each row's term of its sampling error (DeLong et al. 1988). Both are NaN without a class.

    A row's placement is the share of the other class that it is ranked correctly against. Its term is its
    placement minus the AUC, times its share of its own class.
    """
    ranking = _Ranking(scores, labels, weights)
    positives, negatives = ranking.positive.sum(), ranking.negative.sum()
    if not positives or not negatives:
        return np.nan, np.full(len(labels), np.nan)
    area = float(ranking.aucs()[0][0])
    levels = np.empty(len(labels), np.intp)
    levels[ranking.order] = ranking.opens_level.cumsum() - 1
    of_positive = (ranking.outranked / negatives - area) / positives
    of_negative = (1 - (ranking.positive.cumsum() - ranking.positive / 2) / positives - area) / negatives
    return area, weights * np.where(labels, of_positive[levels], of_negative[levels])
