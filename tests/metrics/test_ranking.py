"""NDCG and MRR, against every order that the ties allow."""

from itertools import permutations

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import ndcg_score

from autoctr.errors import AutoCTRError
from autoctr.metrics.paired import paired_difference
from autoctr.metrics.scores import check_measurable, measure, score_of_logits
from tests.metrics.rows import rows_of


def of_one_group(scores, labels):
    orders = [one for one in permutations(range(len(scores))) if (np.diff(scores[list(one)]) <= 0).all()]
    ranked = [list(labels[list(order)]) for order in orders]

    def gain(clicks):
        return sum(click / np.log2(rank + 1) for rank, click in enumerate(clicks, 1))

    return {
        "ndcg": np.mean([gain(one) / gain(sorted(one, reverse=True)) for one in ranked]),
        "mrr": np.mean([1 / (one.index(1) + 1) for one in ranked]),
    }


def small_groups(seed):
    random = np.random.default_rng(seed)
    groups = random.permutation(np.repeat(random.integers(-(2**62), 2**62, 40), random.integers(1, 6, 40)))
    labels = (random.random(len(groups)) < 0.4).astype(np.uint8)
    return random.normal(size=(2, len(groups))) + labels, labels, groups


@pytest.mark.parametrize("decimals", [-1, 0, 6], ids=["all tied", "ties", "distinct"])
@pytest.mark.parametrize("metric", ["ndcg", "mrr"])
def test_a_metric_is_its_mean_over_the_orders_of_tied_rows(metric, decimals):
    (scores, _), labels, groups = small_groups(0)
    scores, weights = scores.round(decimals), np.random.default_rng(1).choice([0, 0.5, 1, 7], len(labels))
    members = [(groups == group) & (weights > 0) for group in set(groups)]
    mixed = [own for own in members if len(set(labels[own])) == 2]
    expected = np.average(
        [of_one_group(scores[own], labels[own])[metric] for own in mixed],
        weights=[weights[own].mean() for own in mixed],
    )
    assert measure(scores, labels, weights, groups)[metric] == pytest.approx(expected)
    assert score_of_logits(scores, rows_of(labels, weights, groups), metric) == pytest.approx(expected)


def test_ndcg_of_a_large_group_with_ties_is_scikit_learns():
    random = np.random.default_rng(2)
    scores, labels = random.normal(size=3000).round(1), random.integers(2, size=3000)
    found = measure(scores, labels, groups=np.zeros(3000, int))
    assert found["ndcg"] == pytest.approx(ndcg_score([labels], [scores]))


@pytest.mark.parametrize("metric", ["ndcg", "mrr"])
def test_the_paired_difference_is_that_of_the_groups_own_values(metric):
    (ours, theirs), labels, groups = small_groups(3)
    mixed = [own for group in set(groups) if len(set(labels[own := groups == group])) == 2]
    gains = [
        of_one_group(ours[own], labels[own])[metric] - of_one_group(theirs[own], labels[own])[metric]
        for own in mixed
    ]
    found = paired_difference(ours, theirs, rows_of(labels, groups=groups), metric)
    assert found == pytest.approx((np.mean(gains), stats.sem(gains)))


@pytest.mark.parametrize(("groups", "cause"), [(None, "ndcg needs data.group"), (np.arange(2), "no ndcg")])
def test_the_metrics_need_a_group_with_both_classes(groups, cause):
    with pytest.raises(AutoCTRError, match=cause):
        check_measurable("ndcg", rows_of([0, 1], groups=groups))
