"""Paired intervals, against DeLong's formula pair by pair and against how often they hold the truth."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from autoctr.metrics.paired import PairedScorer, lift, paired_difference, ratio_interval
from autoctr.metrics.scores import measure_rows
from tests.metrics.rows import rows_of


def lift_of(ours, theirs, rows, metric="auc"):
    return lift(*map(PairedScorer(rows, metric).estimate, (ours, theirs)))


def two_models(count, random):
    signal = random.normal(size=count)
    labels = random.random(count) < expit(signal - 1)
    return signal + 0.5 * random.normal(size=count), signal + random.normal(size=count), labels


@pytest.mark.slow
def test_the_auc_interval_is_delongs():
    ours, theirs, labels = two_models(900, np.random.default_rng(0))
    ours, theirs = ours.round(1), theirs.round()  # with ties

    def wins(scores):
        return np.array([[(p > n) + (p == n) / 2 for n in scores[~labels]] for p in scores[labels]])

    pairs = wins(ours) - wins(theirs)
    variance = sum(np.var(means, ddof=1) / len(means) for means in (pairs.mean(0), pairs.mean(1)))
    found = lift_of(ours, theirs, rows_of(labels))
    assert found.gain == pytest.approx(roc_auc_score(labels, ours) - roc_auc_score(labels, theirs))
    assert found.high - found.gain == pytest.approx(found.gain - found.low)
    assert found.high - found.gain == pytest.approx(1.96 * variance**0.5, rel=0.01)
    gain_and_error = paired_difference(ours, theirs, rows_of(labels), "auc")
    assert gain_and_error == pytest.approx((found.gain, variance**0.5), rel=0.01)


def test_the_logloss_interval_is_the_paired_t_tests_and_a_lower_loss_is_a_gain():
    ours, theirs, labels = two_models(3000, np.random.default_rng(1))
    losses = [-np.log(np.where(labels, expit(one), 1 - expit(one))) for one in (theirs, ours)]
    found = lift_of(ours, theirs, rows_of(labels), "logloss")
    assert (found.low, found.high) == pytest.approx(stats.ttest_rel(*losses).confidence_interval(), rel=0.01)
    assert found.finding == "better"
    assert lift_of(theirs, ours, rows_of(labels), "logloss").finding == "worse"


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["auc", "logloss", "group_auc"])
def test_weighted_and_grouped_intervals_match_a_bootstrap_of_whole_groups(metric):
    random = np.random.default_rng(2)
    ours, theirs, labels = two_models(1200, random)
    groups, weights = np.arange(1200) // 12, random.integers(1, 4, 1200).astype(float)
    ours += random.normal(size=100)[groups] * (2 * labels - 1) / 2  # it suits some groups and not others
    members = [np.flatnonzero(groups == group) for group in range(100)]

    def gain(rows):
        if metric == "logloss":
            loss = [
                log_loss(labels[rows], expit(s[rows]), sample_weight=weights[rows]) for s in (ours, theirs)
            ]
            return loss[1] - loss[0]
        aucs = [roc_auc_score(labels[rows], s[rows], sample_weight=weights[rows]) for s in (ours, theirs)]
        return aucs[0] - aucs[1]

    if metric == "group_auc":
        own = [(gain(rows), weights[rows].sum()) for rows in members if len(set(labels[rows])) == 2]
        gains, sizes = np.array(own).T
        whole = np.average(gains, weights=sizes)
        drawn = [
            np.average(gains[p], weights=sizes[p]) for p in random.integers(len(own), size=(300, len(own)))
        ]
    else:
        whole = gain(np.arange(1200))
        drawn = [gain(np.concatenate([members[g] for g in p])) for p in random.integers(100, size=(300, 100))]
    found = lift_of(ours, theirs, rows_of(labels, weights, groups), metric)
    assert found.gain == pytest.approx(whole)
    assert found.high - found.gain == pytest.approx(1.96 * np.std(drawn), rel=0.15)


@pytest.mark.parametrize("rate", [0.3, 0.02])
@pytest.mark.slow
def test_equally_good_models_are_called_different_one_time_in_twenty(rate):
    random, findings = np.random.default_rng(3), []
    for _ in range(1000):
        labels = np.arange(500) < 500 * rate
        ours, theirs = labels + random.normal(size=500) + random.normal(size=(2, 500))
        findings.append(lift_of(ours, theirs, rows_of(labels)).finding)
    assert 0.03 < 1 - findings.count("unclear") / 1000 < 0.07


@pytest.mark.parametrize("group_spread", [0, 1])
def test_the_interval_of_predicted_over_observed_covers_the_truth(group_spread):
    random, groups, covered = np.random.default_rng(0), np.arange(2000) // 20, []
    logits, weights = random.normal(-1, size=2000), random.integers(0, 4, 2000)
    for _ in range(400):
        chances = expit(logits) * (1 + group_spread * random.uniform(-0.8, 0.8, 100)[groups]) / 2
        rows = rows_of(random.random(2000) < chances, weights, groups if group_spread else None)
        low, high = ratio_interval(PairedScorer(rows, "logloss").predicted_over_observed(logits))
        covered.append(low < 2 < high)
    assert 0.92 < np.mean(covered) < 0.98


def test_one_huge_group_does_not_shrink_the_interval():
    ours, theirs, labels = two_models(2000, np.random.default_rng(4))
    groups = np.minimum(np.arange(2000), 40)
    assert lift_of(ours, theirs, rows_of(labels, groups=groups)) == lift_of(ours, theirs, rows_of(labels))


def test_one_click_or_the_same_scores_show_no_difference():
    scores = np.arange(50.0)
    assert lift_of(scores, -scores, rows_of(scores == 49)) == pytest.approx((1, -np.inf, np.inf))
    assert paired_difference(scores, -scores, rows_of(scores == 49), "auc") == (1, 1)
    assert lift_of(scores, scores, rows_of(scores % 2 == 1)).finding == "unclear"
    for first_click in range(5, 45):  # both are perfect
        labels = scores >= first_click
        assert lift_of(scores, labels * 1.0, rows_of(labels)).finding == "unclear"


@pytest.mark.parametrize("metric", ["auc", "logloss", "group_auc", "ndcg"])
def test_requests_stand_in_for_groups(metric):
    random = np.random.default_rng(0)
    labels, requests, (ours, theirs) = random.random(400) < 0.3, np.arange(400) // 5, random.random((2, 400))
    grouped = rows_of(labels, groups=requests)
    with_requests = replace(grouped, groups=None, requests=requests)
    assert paired_difference(ours, theirs, with_requests, metric) == paired_difference(
        ours, theirs, grouped, metric
    )
    assert measure_rows(ours, with_requests) == measure_rows(ours, replace(grouped, requests=requests))


@pytest.mark.parametrize(("metric", "users"), [("request_auc", "groups"), ("group_auc", "units")])
def test_a_users_repeated_requests_do_not_narrow_an_interval(metric, users):
    random = np.random.default_rng(0)
    labels, owners, logits = random.random(400) < 0.3, np.arange(400) // 5, random.random((2, 400))
    once = paired_difference(*logits, rows_of(labels, groups=owners), "group_auc")
    thrice = replace(
        rows_of(np.tile(labels, 3)), requests=np.arange(1200) // 5, **{users: np.tile(owners, 3)}
    )
    assert paired_difference(*np.tile(logits, 3), thrice, metric) == pytest.approx(once)
