import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import log_loss, roc_auc_score

from autoctr.ablation.compare import RunScore, paired
from autoctr.data.schema import Rows


def labelled(clicks):
    nothing = np.empty((len(clicks), 0))
    return Rows(nothing, nothing, nothing, np.asarray(clicks, np.uint8))


def test_the_seeds_interval_is_the_paired_t_tests():
    random = np.random.default_rng(0)
    clicks = random.random(300) < 0.4
    strengths = np.array([[1], [1.5], [2], [2.5]])  # so that seeds differ by more than the rows explain
    ours, theirs = (strength * clicks + random.normal(size=(4, 300)) for strength in (strengths, 1.0))
    found = paired(*([RunScore.of(one, labelled(clicks), "auc") for one in side] for side in (ours, theirs)))
    aucs = ([roc_auc_score(clicks, one) for one in side] for side in (ours, theirs))
    interval = (found.mean - found.seed_margin, found.mean + found.seed_margin)
    assert interval == pytest.approx(stats.ttest_rel(*aucs).confidence_interval())


def test_models_that_no_seed_changes_still_have_the_rows_uncertainty():
    random = np.random.default_rng(0)
    clicks, logits = random.random(4000) < 0.4, random.normal(size=(2, 4000))
    ours, theirs = (RunScore.of(one, labelled(clicks), "logloss") for one in logits)
    assert ours.value == pytest.approx(log_loss(clicks, 1 / (1 + np.exp(-logits[0]))))
    losses = np.log1p(np.exp(np.where(clicks, -logits, logits)))
    found = paired([ours, ours], [theirs, theirs])
    assert found.seed_margin == 0
    assert found.margin == pytest.approx(1.96 * stats.sem(losses[0] - losses[1]), rel=0.1)


def test_one_click_settles_nothing():
    rows = labelled([1] + [0] * 50)
    ours, theirs = (RunScore.of(sign * np.linspace(1, 0, 51), rows, "auc") for sign in (1, -1))
    assert paired([ours, ours], [theirs, theirs]).margin == 1


def test_seeds_on_other_folds_share_no_luck_of_the_rows():
    random = np.random.default_rng(0)
    rows, logits = labelled(random.random(500) < 0.4), random.normal(size=(2, 500))
    found = paired(*([RunScore.of(one, rows, "auc", fold) for fold in (0, 1)] for one in logits))
    assert found.row_margin == 0 < found.seed_margin
