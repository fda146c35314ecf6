"""The parts for several labels against their papers' equations, one row at a time in float64."""

import math

import numpy as np
import pytest
import torch

from autoctr.config.config import build_config
from autoctr.data.schema import LabelField
from autoctr.errors import UnsuitableModelError
from autoctr.nn.batch import Batch
from autoctr.nn.loss import training_loss
from autoctr.nn.network import Network
from tests.nn.helpers import (
    array,
    bn,
    lin,
    make_schema,
    random_rows,
    randomised,
    relu,
    sigmoid,
    softmax,
    tensors,
)

FOLLOWS = {"click": (), "cart": (0,), "purchase": (1, 0)}
LABELS = tuple(LabelField(name=name, follows=follows, metric_weight=1) for name, follows in FOLLOWS.items())
SCHEMA = make_schema().model_copy(update={"labels": LABELS})


def built(model, schema=SCHEMA):
    """The network, its config, a batch, and that batch's flat embeddings."""
    config = build_config({"model": {"embedding": {"dim": 2}} | model}).model
    network = randomised(Network(config, schema))
    inputs = tensors(network.layout, random_rows(schema, 5))
    return network, config, inputs, array(network.embedding(Batch(*inputs)).flatten(1))


def mlp(chain, v):
    for block in chain.steps:
        for layer in block.layers:
            v = relu(bn(layer[1], lin(layer[0], v)))
    return v


def logit(network, label, v):
    head = network.head.heads[label]
    return (lin(head.read_outs[0], mlp(network.towers[0].tops[label], v)) + array(head.bias))[0]


def mixed(gate, x, experts):
    return sum(share * expert for share, expert in zip(softmax(lin(gate, x)), experts, strict=True))


def shared_bottom(network, x):
    (level,) = network.towers[0].levels
    (bottom,) = level.experts
    return [logit(network, label, mlp(bottom, x)) for label in range(3)]


def mmoe(network, x):
    (level,) = network.towers[0].levels
    assert len(level.experts) == 4
    experts = [mlp(expert, x) for expert in level.experts]
    return [logit(network, label, mixed(level.gates[label], x, experts)) for label in range(3)]


def ple(network, x):
    (first, second), for_labels, for_shared = network.towers[0].levels, [x, x, x], x
    for level in (first, second):
        own = [mlp(level.experts[label], for_labels[label]) for label in range(3)]
        shared = [mlp(expert, for_shared) for expert in level.experts[3:]]
        assert len(shared) == 2
        for_labels = [mixed(level.gates[k], for_labels[k], [own[k], *shared]) for k in range(3)]
        if level is first:
            for_shared = mixed(level.gates[3], for_shared, own + shared)
    return [logit(network, label, for_labels[label]) for label in range(3)]


def esmm(network, x):
    (level,) = network.towers[0].levels
    chances = np.cumprod([sigmoid(logit(network, label, mlp(level.experts[label], x))) for label in range(3)])
    return np.log(chances / (1 - chances))


@pytest.mark.parametrize("reference", [shared_bottom, mmoe, ple, esmm])
def test_preset_matches_its_equations(reference):
    network, config, inputs, rows = built(
        {"preset": reference.__name__, "towers": {"implicit": {"width": 7}}}
    )
    output = network(*inputs)
    np.testing.assert_allclose(array(output.logit), [reference(network, x) for x in rows], rtol=1e-8)
    training_loss(config.loss, output, torch.ones(5, 3, dtype=torch.float64)).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_a_chain_stays_finite_where_probabilities_round():
    network, *_ = built({"preset": "esmm"})
    logits = network.head._chained([torch.tensor([90.0, -90.0])] * 3)
    np.testing.assert_allclose(logits[:, 2], [90 - math.log(3), -270], rtol=1e-6)


@pytest.mark.parametrize(
    "preset", ["deepfm", "dcn_v3", "final_mlp", "autoint", "me_dcn", "xdeepfm", "qnn_alpha"]
)
@pytest.mark.parametrize("sharing", ["bottom", {"kind": "ple", "shared": 1}])
def test_any_tower_can_be_an_expert(preset, sharing):
    network, config, inputs, _ = built({"preset": preset, "outcomes": {"sharing": sharing}})
    output = network(*inputs)
    assert output.logit.shape == (5, 3) and (output.logit[:, 0] - output.logit[:, 1]).std() > 0
    assert training_loss(config.loss, output, torch.zeros(5, 3, dtype=torch.float64)).isfinite()


@pytest.mark.parametrize("weighting", ["uncertainty", {"later": 2, "labels": {"purchase": 5}}])
def test_loss_masks_and_weighs_each_label(weighting):
    network, config, inputs, _ = built({"preset": "dnn", "outcomes": {"weighting": weighting}})
    labels, weights = [[1, 1, -1], [0, 0, 0], [1, -1, -1], [1, 1, 1], [1, 0, 0]], [0.5, 1, 2, 1.2, 0.3]
    output, expected = network(*inputs), 0
    for row, label in np.argwhere(np.array(labels) >= 0):
        chance = sigmoid(output.logit[row, label].item())
        loss = -math.log(chance if labels[row][label] else 1 - chance)
        if weighting == "uncertainty":
            sigma = math.exp(-output.log_weights[label].item() / 2)
            expected += weights[row] * (loss / sigma**2 + math.log(sigma)) / 5
        else:
            expected += weights[row] * loss * [1, 2, 5][label] / 5
    found = training_loss(
        config.loss, output, *(torch.tensor(one, dtype=torch.float64) for one in (labels, weights))
    )
    assert found.item() == pytest.approx(expected, rel=1e-6)


def test_settings_that_the_labels_leave_unused_are_refused():
    unrelated = tuple(label.model_copy(update={"follows": ()}) for label in LABELS)
    with pytest.raises(UnsuitableModelError, match="needs several labels"):
        built({"preset": "mmoe"}, make_schema())
    with pytest.raises(UnsuitableModelError, match=r"data\.outcomes\.cart\.follows=click"):
        built({"preset": "esmm"}, SCHEMA.model_copy(update={"labels": unrelated}))
