from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from autoctr.config.config import load_config
from autoctr.data.training import TrainingData
from autoctr.learners.base import Monitor
from autoctr.learners.fit import fit
from tests.nn.helpers import make_schema, one_label_networks, random_rows, sigmoid

pytestmark = pytest.mark.slow


NETWORKS = one_label_networks()
MARGIN = 0.15  # of AUC


@cache
def pairwise_log(sizes, rows, history=0):
    """A simulated log, and lr's AUC on it. Its main signal is the product of two columns' hidden signs."""
    schema, random = make_schema(sizes, history=history), np.random.default_rng(1)
    log = random_rows(schema, rows + 1500)
    left, right = (random.permutation(sizes[i]) % 2 * 2 - 1 for i in (0, 1))
    main = random.normal(0, 0.4, sizes[2])
    chance = sigmoid(2 * left[log.ids[:, 0]] * right[log.ids[:, 1]] + main[log.ids[:, 2]] - 0.5)
    log = replace(log, labels=(random.random(len(log)) < chance).astype(np.uint8))
    data = TrainingData(schema, log[:rows], log[rows:])
    return data, fit(load_config("lr"), data).valid["auc"]


def assert_beats_lr(name, data, lr_auc):
    """Training stops once the margin is reached: the best weights are kept, so it could only grow."""
    target, scores = lr_auc + MARGIN, [0.0]
    monitor = Monitor(lambda checkpoint: scores.append(checkpoint.valid["auc"]), lambda: max(scores) > target)
    assert fit(load_config(name), data, monitor).valid["auc"] > target


@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "lr"])
def test_beats_lr_on_a_pairwise_signal(name):
    assert_beats_lr(name, *pairwise_log((12, 10, 8, 6), 6000, history=2 if name in ("din", "dien") else 0))


@pytest.mark.parametrize("name", ["afm", "edcn", "me_dcn", "nfm"])
def test_leaves_its_plateau_among_many_idle_columns(name):
    assert_beats_lr(name, *pairwise_log((30, 30, 20, 50, 8, 6, 10, 10, 100, 5), 12_000))
