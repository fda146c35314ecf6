import numpy as np
import pytest

from autoctr.metrics.scores import measure


def count_pairs(scores, labels, weights):
    won = total = 0
    for i in np.flatnonzero(labels == 1):
        for j in np.flatnonzero(labels == 0):
            total += weights[i] * weights[j]
            won += (
                weights[i]
                * weights[j]
                * (1 if scores[i] > scores[j] else 0.5 if scores[i] == scores[j] else 0)
            )
    return won / total if total else None


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("decimals", [0, 6], ids=["ties", "distinct"])
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_equal_pair_counting(seed, decimals, weighted):
    random = np.random.default_rng(seed)
    labels = (random.random(90) < 0.3).astype(np.uint8)
    logits = (random.normal(size=90) + labels).round(decimals)
    groups = random.choice(random.integers(-(2**62), 2**62, 20), 90)
    given = random.choice([0, 0.125, 1, 7], 90).astype(np.float32) if weighted else None
    weights = given.astype(float) if weighted else np.ones(90)

    chance = np.where(labels, 1 / (1 + np.exp(-logits)), 1 - 1 / (1 + np.exp(-logits)))
    members = [groups == group for group in set(groups)]
    each = [(count_pairs(logits[own], labels[own], weights[own]), weights[own].sum()) for own in members]
    mixed = np.array([pair for pair in each if pair[0] is not None])
    assert 1 < len(mixed) < len(each)
    found = measure(logits, labels, given, groups)
    assert {
        name: found[name] for name in ("auc", "logloss", "group_auc", "predicted_over_observed")
    } == pytest.approx(
        {
            "auc": count_pairs(logits, labels, weights),
            "logloss": -(weights * np.log(chance)).sum() / weights.sum(),
            "group_auc": np.average(mixed[:, 0], weights=mixed[:, 1]),
            "predicted_over_observed": (weights / (1 + np.exp(-logits))).sum() / weights[labels == 1].sum(),
        }
    )


def test_constant_scores_give_one_half_and_unmixed_groups_no_group_auc():
    labels = np.array([0, 1, 1], np.uint8)
    assert measure(np.zeros(3), labels, groups=np.array([5, 6, 6])) == pytest.approx(
        {"auc": 0.5, "logloss": np.log(2), "predicted_over_observed": 0.75}
    )


def test_logits_whose_probabilities_round_to_one_keep_their_order_and_loss():
    metrics = measure(np.array([900, 1000], np.float32), np.array([0, 1], np.uint8))
    assert metrics == {"auc": 1, "logloss": 450, "predicted_over_observed": 2}
