"""What passes as better or no worse, on simulated scores."""

import numpy as np
import pytest
from scipy.special import expit, logit

from autoctr.comparison.differences import differences
from autoctr.comparison.gate import MARGIN, shortfalls
from tests.comparison.pairs import pair_of, true_logits

LOGITS, LABELS, NOISE = true_logits(20_000)
A_FIFTH = logit(expit(LOGITS) / 5)


def reasons(new, other, require="no-worse", *, rows=None, labels=LABELS, groups=None, margin=MARGIN):
    pair = pair_of(new, other, labels, groups=groups)[:rows]
    return " ".join(shortfalls(pair, differences(pair), require, margin))


def test_a_better_model_passes_both_and_a_worse_one_neither():
    for require in ("better", "no-worse"):
        assert not reasons(LOGITS, LOGITS + NOISE / 2, require)
        assert "AUC is worse by" in reasons(LOGITS + NOISE / 2, LOGITS, require)


def test_an_equal_model_is_no_worse_but_not_better():
    new, other = LOGITS + NOISE / 20, LOGITS - NOISE / 20
    assert not reasons(new, other)
    assert reasons(new, other, "better") == "Neither AUC nor logloss is clearly better."


def test_too_few_rows_are_not_evidence():
    assert "too few" in reasons(LOGITS, LOGITS, rows=300)
    new, other = LOGITS + NOISE / 4, LOGITS - NOISE / 4
    assert "may be worse by up to" in reasons(new, other, rows=1000)
    assert not reasons(new, other, rows=1000, margin=0.1)


def test_a_model_that_ranks_as_well_but_predicts_a_fifth_of_the_clicks_fails():
    found = reasons(A_FIFTH, LOGITS)
    assert "new model predicts 0.20 times" in found and "logloss is worse" in found and "AUC" not in found
    assert reasons(A_FIFTH, LOGITS, margin=0.9)


@pytest.mark.parametrize("require", ["better", "no-worse"])
def test_it_fails_even_on_rows_that_lost_the_same_clicks(require):
    labels = LABELS & (np.arange(20_000) % 5 == 0)
    assert differences(pair_of(A_FIFTH, LOGITS, labels))["logloss"].finding == "better"
    assert "check their labels" in reasons(A_FIFTH, LOGITS, require, labels=labels)


def test_a_gain_between_groups_does_not_excuse_a_loss_within_them():
    groups = np.argsort(np.argsort(LOGITS + NOISE / 2)) // 20
    levels = (np.bincount(groups, LOGITS) / 20)[groups]
    other = LOGITS + np.random.default_rng(1).normal(0, 0.8, 1000)[groups]
    assert not reasons(levels, other, "better")
    assert "per-group AUC is worse" in reasons(levels, other, "better", groups=groups)
