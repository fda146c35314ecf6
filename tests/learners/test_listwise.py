import math
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from scipy.special import expit

from autoctr.config.config import build_config
from autoctr.config.model import NoTowerLoss
from autoctr.config.train import TrainConfig
from autoctr.data.schema import NOT_KNOWN
from autoctr.errors import AutoCTRError
from autoctr.learners.neural.batches import Batches
from autoctr.learners.neural.resident_batches import ResidentBatches
from autoctr.learners.trees.objective import Loss
from autoctr.nn.loss import Listwise, training_loss
from autoctr.nn.network import LabelsOutput, Network, Output
from tests.learners.simulated import additive, changed, simulated, train
from tests.metrics.rows import rows_of

# Requests with one click, none, two, only clicks, one row, and no weight.
REQUESTS = np.array([7, 7, 7, 2, 2, -5, -5, -5, -5, 9, 9, 4, 1, 1])
LABELS = np.array([0, 1, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1, 0.0])
WEIGHTS = np.r_[np.random.default_rng(0).uniform(0.2, 3, 12), 0, 0]
LOGITS = np.random.default_rng(1).normal(size=14)
SHARE, NUDGES = 0.7, 1e-4 * np.eye(14)


def slow_loss(logits, labels=LABELS, weights=WEIGHTS):
    total = 0
    for logit, label, weight, request in zip(logits, labels, weights, REQUESTS, strict=True):
        chance = expit(logit)
        total -= (1 - SHARE) * weight * (label * math.log(chance) + (1 - label) * math.log(1 - chance))
        if weight:
            shown = sum(weights[row] * expit(logits[row]) for row in range(14) if REQUESTS[row] == request)
            total -= SHARE * weight * label * math.log(weight * chance / shown)
    return total


def slow_gradient(labels=LABELS):
    return (
        np.array([slow_loss(LOGITS + one, labels) - slow_loss(LOGITS - one, labels) for one in NUDGES]) / 2e-4
    )


def summed_loss(output, labels):
    listwise = Listwise(SHARE, torch.tensor(REQUESTS))
    return 14 * training_loss(NoTowerLoss(), output, torch.tensor(labels), torch.tensor(WEIGHTS), listwise)


def test_a_networks_loss_and_gradient_match_the_definition():
    logits = torch.tensor(LOGITS, requires_grad=True)
    loss = summed_loss(Output(logits, logits[:, None], []), LABELS)
    loss.backward()
    assert loss.item() == pytest.approx(slow_loss(LOGITS))
    assert logits.grad.numpy() == pytest.approx(slow_gradient(), abs=1e-6)


def test_each_of_several_labels_ranks_only_the_rows_where_it_is_known():
    is_known = np.arange(14) % 4 != 0
    logits = torch.tensor(np.c_[LOGITS, -LOGITS])
    output = LabelsOutput(logits, logits[..., None], [], torch.zeros(2))
    found = summed_loss(output, np.c_[LABELS, np.where(is_known, 1 - LABELS, NOT_KNOWN)])
    assert found.item() == pytest.approx(
        slow_loss(LOGITS) + slow_loss(-LOGITS, 1 - LABELS, WEIGHTS * is_known)
    )


def test_the_trees_get_the_gradient_and_the_expected_curvature():
    rows = replace(rows_of(LABELS, WEIGHTS), requests=REQUESTS)
    assert Loss(rows, SHARE).derivatives(LOGITS)[0] == pytest.approx(slow_gradient(), abs=1e-6)

    # The loss is linear in the labels, so with the chances as labels it is the expected loss.
    chances = expit(LOGITS)
    gradient, curvature = Loss(replace(rows, labels=chances), SHARE).derivatives(LOGITS)
    bends = [sum(slow_loss(LOGITS + side * one, chances) for side in (1, -1)) for one in NUDGES]
    assert curvature == pytest.approx((np.array(bends) - 2 * slow_loss(LOGITS, chances)) / 1e-8, abs=1e-5)
    assert gradient == pytest.approx(0, abs=1e-12)  # calibrated probabilities are the optimum


@pytest.mark.parametrize("kind", [Batches, ResidentBatches])
@pytest.mark.parametrize("sizes", [[1, 2, 3, 5, 8, 13] * 9, [300], [1] * 33, [31, 1, 1, 31, 1]])
def test_an_epoch_has_each_row_once_and_parts_only_requests_longer_than_a_batch(kind, sizes):
    data, count = simulated(additive), sum(sizes)
    requests = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = replace(data.train[:count], requests=requests, positions=np.arange(count, dtype=np.int32))
    layout = Network(build_config({"model": {"preset": "fm"}}).model, data.schema).layout
    config = TrainConfig(listwise=0.5, batch_size=32, validate_every=100)
    batches = kind(rows, layout, config, torch.device("cpu"))
    epoch = [one for interval in islice(batches.intervals(), batches.intervals_per_epoch) for one in interval]
    assert sorted(torch.cat([one.positions for one in epoch]).tolist()) == list(range(count))
    for batch in epoch:
        assert 2 <= len(batch.ids) <= 2 * 32 + 1
        assert (batch.requests.numpy() == requests[batch.positions]).all()
        for request, run in zip(*batch.requests.unique_consecutive(return_counts=True), strict=True):
            assert run == sizes[request] or sizes[request] > 32


def misleading_log():
    """Requests that show item 1 mostly are those that click most, yet item 2 wins within any request."""
    random = np.random.default_rng(0)
    data = simulated(additive, count=6000)

    def change(rows):
        requests = np.arange(len(rows)) // 10
        is_keen = requests % 2 == 1
        is_first = random.random(len(rows)) < np.where(is_keen, 0.8, 0.2)
        chances = np.where(is_keen, 0.7, 0.1) * np.where(is_first, 0.6, 1)
        ids = np.ones_like(rows.ids)
        ids[:, 0] = np.where(is_first, 1, 2)
        return {
            "ids": ids,
            "labels": (random.random(len(rows)) < chances).astype(np.uint8),
            "requests": requests,
        }

    return changed(data, change)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ({"kind": "gbdt", "rounds": 15, "learning_rate": 0.5, "max_rows": 3000}, {}),
        ({"preset": "lr"}, {"optimizer": "adam", "learning_rate": 0.05, "epochs": 3}),
    ],
)
def test_it_learns_the_order_within_requests_where_logloss_is_misled(model, settings):
    data = misleading_log()
    plain, ranking = (train(model, data, listwise=one, stop_on="group_auc", **settings) for one in (0, 0.95))
    assert plain.valid["group_auc"] < 0.48 and ranking.valid["group_auc"] > 0.52
    assert ranking.valid["predicted_over_observed"] == pytest.approx(1, abs=0.05)
    assert ranking.model.logits(data.valid[3:4]) == pytest.approx(ranking.logits[3], abs=1e-5)


def test_it_is_refused_without_requests_and_by_adagrad():
    with pytest.raises(AutoCTRError, match=r"train\.listwise needs .* data\.request"):
        train({"kind": "gbdt"}, simulated(additive), listwise=0.5)
    with pytest.raises(AutoCTRError, match=r"train\.listwise.* is for Adam"):
        build_config({"model": {"preset": "fm"}, "train": {"optimizer": "adagrad", "listwise": 0.5}})
