import numpy as np
import pytest
import torch
from scipy.special import expit
from torch.utils.data import DataLoader

import autoctr
from autoctr.nn.table import Table
from tests.logs import TINY_MODEL, simulated_frame
from tests.nn.helpers import one_label_networks
from tests.serving.logs import DATA, raw_log

LOG = raw_log(600)


def train_by_hand(parts, epochs):
    optimiser = torch.optim.AdamW(parts.module.parameters(), lr=0.02)
    for _ in range(epochs):
        for ids, scales, labels, weights in DataLoader(parts.train, 128, drop_last=True):
            optimiser.zero_grad()
            parts.loss(parts.module(ids, scales), labels, weights).backward()
            optimiser.step()


@pytest.mark.slow
@pytest.mark.parametrize("preset", one_label_networks())
def test_every_parameter_gets_an_ordinary_gradient(preset):
    parts = autoctr.torch_parts({"data": DATA, "model": preset, "train": {"epochs": 1}}, LOG)
    ids, scales, labels, weights = next(iter(DataLoader(parts.train, 32)))
    parts.loss(parts.module(ids, scales), labels, weights).backward()
    assert not [
        name for name, one in parts.module.named_parameters() if one.grad is None or one.grad.is_sparse
    ]
    tables = [one for one in parts.module.modules() if isinstance(one, Table)]
    assert tables and all(table.weight.grad.any() for table in tables)


@pytest.mark.slow
@pytest.mark.parametrize("statistics", [None, {"pairs": 1}])
def test_a_loop_of_ones_own_ends_in_a_bundle(statistics, tmp_path):
    frame, model = simulated_frame(), TINY_MODEL | {"statistics": statistics}
    parts = autoctr.torch_parts(
        {"model": model, "data": {"negative_rate": 0.5}, "train": {"calibrate": False}},
        frame[:1200],
        valid=frame[1200:],
    )
    train_by_hand(parts, 4)
    bundle = parts.bundle()
    assert bundle.metrics["valid"]["auc"] > 0.8 and parts.module.training

    ids, scales, _, _ = next(iter(DataLoader(parts.valid, 300)))
    logits = parts.module.eval()(ids, scales).logit.detach().numpy()
    train_by_hand(parts, 1)  # the bundle is a copy
    bundle.save(tmp_path)
    kept = sum(label.item() == 0 for _, _, label, _ in parts.train) / (frame["click"][:1200] == 0).sum()
    np.testing.assert_allclose(
        autoctr.load(tmp_path).predict(frame[1200:]), expit(logits + np.log(kept)), atol=1e-6
    )


def test_trees_are_refused():
    with pytest.raises(autoctr.AutoCTRError, match="not a torch module"):
        autoctr.torch_parts("gbdt", LOG)
