import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from autoctr.config.config import build_config
from autoctr.config.document import parse_assignment
from autoctr.data.schema import PADDING, DerivedField
from autoctr.errors import AutoCTRError, DivergedError
from autoctr.learners.neural.adagrad import AdaGrad, ShallowWeights
from autoctr.learners.neural.batches import TrainingBatch
from autoctr.nn.network import Network
from tests.learners.simulated import pairwise, simulated, train
from tests.nn.helpers import make_schema, random_rows, randomised, tensors

RATE, L2, OCCURRENCE_L2, ROWS = 0.3, 2.0, 0.2, 12


def mixed_rows():
    """Every kind of field, with no id twice in a row."""
    schema = make_schema((3, 4), numeric=1, multi=3)
    schema = schema.model_copy(update={"derived": (DerivedField(name="rates", width=2),)})
    rows, random = random_rows(schema, ROWS), np.random.default_rng(1)
    tags = np.where(rows.sequences == PADDING, PADDING, random.random((ROWS, 6)).argsort(1)[:, :3])
    return schema, replace(rows, sequences=tags.astype(np.int32), derived=random.normal(size=(ROWS, 2)))


def plain_epoch(network, ids, scales, labels, weights, anchors):
    """The documented rule, with every gradient from autograd."""
    parameters = dict(network.named_parameters())
    squares = {name: torch.ones(len(one), dtype=torch.float64) for name, one in parameters.items()}
    tables = [name for name in parameters if name.endswith("table.weight")]
    linear = next(name for name in tables if parameters[name].shape[1] == 1)
    for row in range(ROWS):
        logit = network(ids[row : row + 1], scales[row : row + 1]).logit[0]
        slopes = dict(zip(parameters, torch.autograd.grad(logit, list(parameters.values())), strict=True))
        error = weights[row] * (logit.detach().sigmoid() - labels[row])
        for name, parameter in parameters.items():
            for place, gradient in enumerate(error * slopes[name]):
                squares[name][place] += gradient.square().mean()
                step = RATE / squares[name][place].sqrt()
                share = slopes[linear][place].abs().item() * weights[row] if name in tables else 0
                parameter.data[place] = (parameter.data[place] - step * gradient) / (
                    1 + step * OCCURRENCE_L2 * share
                )
    for name in tables:
        kept = 1 / (1 + RATE * L2 / squares[name].sqrt()[:, None])
        anchor = anchors[name] if anchors else 0
        parameters[name].data = anchor + (parameters[name].data - anchor) * kept


ODD_FM = {"preset": "fm", "embedding": {"dim": 13}}  # 8 + 4 + 1 lanes


@pytest.mark.parametrize("is_warm_start", [False, True])
@pytest.mark.parametrize("model", ["lr", "fm", "fwfm", "ffm", ODD_FM], ids=str)
@pytest.mark.slow
def test_an_epoch_equals_the_rule_applied_with_autograd(model, is_warm_start, monkeypatch):
    if model is ODD_FM:  # by the form that is compiled for one width
        monkeypatch.setattr("autoctr.learners.neural.adagrad.LARGE_LOG", ROWS)
    schema, rows = mixed_rows()
    optimizer = {"kind": "adagrad", "learning_rate": RATE, "l2": L2, "occurrence_l2": OCCURRENCE_L2}
    config = build_config({"model": model, "train": {"optimizer": optimizer}})
    network = randomised(Network(config.model, schema)).float()
    reference = copy.deepcopy(network).double()
    ids, scales = tensors(network.layout, rows, torch.float32)
    labels, weights = torch.from_numpy(rows.clicks).float(), torch.linspace(0, 2, ROWS)

    adagrad = AdaGrad(network, config.train.optimizer, ROWS, is_warm_start=is_warm_start)
    adagrad.step(TrainingBatch(ids, scales, labels, weights))
    anchors = copy.deepcopy(reference.state_dict()) if is_warm_start else None
    plain_epoch(reference, ids, scales.double(), labels.double(), weights.double(), anchors)

    torch.testing.assert_close(network.double().state_dict(), reference.state_dict(), atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("model", ["lr", "fm", "fwfm", "ffm"])
@pytest.mark.parametrize("positions", [None, np.arange(ROWS) % 3])
def test_the_kernel_scores_rows_as_the_network_does(model, positions):
    schema, rows = mixed_rows()
    schema = schema.model_copy(update={"positions": 3})
    network = randomised(Network(build_config({"model": model}).model, schema)).float()
    ids, scales = tensors(network.layout, rows, torch.float32)
    logits = ShallowWeights(network, ROWS).logits(ids.numpy(), scales.numpy(), positions)
    expected = network(ids, scales, None if positions is None else torch.from_numpy(positions)).logit
    np.testing.assert_allclose(logits, expected.detach(), rtol=1e-4, atol=1e-4)


def test_fm_learns_pairs_that_lr_cannot():
    data = simulated(pairwise)
    lr, fm = (train(name, data, optimizer="adagrad", anneal_epochs=8, patience=8) for name in ("lr", "fm"))
    assert lr.valid["auc"] < 0.6 < 0.85 < fm.valid["auc"]
    assert build_config(fm.config.to_document()) == fm.config


def test_divergence_names_the_key():
    optimizer = {"kind": "adagrad", "learning_rate": 1e30, "l2": 0, "occurrence_l2": 0}
    with pytest.raises(DivergedError, match=r"train\.optimizer\.learning_rate"):
        train("fm", simulated(pairwise), optimizer=optimizer)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("deepfm", {}, "Use adam for this model"),
        ("nfm", {}, "Use adam for this model"),
        ("fm", {"batch_size": 64}, "train.batch_size: is for Adam"),
        ("gbdt", {}, "is for networks"),
    ],
)
def test_what_adagrad_cannot_use_is_refused(model, settings, message):
    with pytest.raises(AutoCTRError, match=message):
        build_config({"model": model, "train": {"optimizer": "adagrad"} | settings})


def test_choosing_adagrad_drops_a_presets_settings_for_adam():
    config = build_config({"model": "lr"}, [parse_assignment("train.optimizer=adagrad")])
    assert "learning_rate" not in config.to_document()["train"]
