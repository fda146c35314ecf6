"""NDCG and the reciprocal rank within each group. Rows with equal scores give the mean over their orders.

As for the per-group AUC, only groups with a click and a non-click count. Every row takes one rank whatever
its weight, except that rows of weight 0 are left out. A group counts by the mean weight of its rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from autoctr.metrics.auc import Array


class GroupRanks(NamedTuple):
    """Each is [groups that have both classes]."""

    ndcg: Array
    reciprocal_rank: Array
    weights: Array


def ranks_by_group(scores: Array, labels: Array, weights: Array, groups: Array) -> GroupRanks:
    order = np.lexsort((-scores, groups))
    order = order[weights[order] > 0]
    if not len(order):
        return GroupRanks(*np.empty((3, 0)))
    scores, labels, groups = scores[order], labels[order].astype(np.int64), groups[order]
    opens_group = np.r_[True, groups[1:] != groups[:-1]]
    opens_tie = opens_group | np.r_[True, scores[1:] != scores[:-1]]
    starts, tie_starts = np.flatnonzero(opens_group), np.flatnonzero(opens_tie)
    group, tie = opens_group.cumsum() - 1, opens_tie.cumsum() - 1  # [rows]
    sizes, clicks = np.bincount(group), np.add.reduceat(labels, starts)  # [groups]
    tied, tied_clicks = np.bincount(tie)[tie], np.add.reduceat(labels, tie_starts)[tie]  # [rows]
    places = np.arange(len(order))
    ranks = places - starts[group] + 1

    discounts = 1 / np.log2(np.arange(sizes.max()) + 2)
    gains = np.add.reduceat(discounts[ranks - 1] * tied_clicks / tied, starts)

    clicks_before = labels.cumsum() - labels
    after = tied - (places - tie_starts[tie]) - 1  # the rest of the tie, where its other clicks must lie
    is_in_best_tie = clicks_before[tie_starts[tie]] == clicks_before[starts[group]]
    can = is_in_best_tie & (tied_clicks > 0) & (after >= tied_clicks - 1)  # hold the group's first click
    chances = np.exp(_log_choose(after[can], tied_clicks[can] - 1) - _log_choose(tied[can], tied_clicks[can]))
    reciprocals = np.bincount(group[can], chances / ranks[can], len(starts))

    mixed = (clicks > 0) & (clicks < sizes)
    mean_weights = np.add.reduceat(weights[order], starts) / sizes
    ideal = discounts.cumsum()[clicks[mixed] - 1]
    return GroupRanks(gains[mixed] / ideal, reciprocals[mixed], mean_weights[mixed])


def _log_choose(count: Array, chosen: Array) -> Array:
    return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)
