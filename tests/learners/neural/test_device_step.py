"""The step that a GPU runs, on the CPU."""

from functools import partialmethod

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from autoctr.config.config import build_config
from autoctr.learners.base import Monitor
from autoctr.learners.neural.optimiser import DeviceOptimiser
from autoctr.learners.neural.trainer import NetworkTrainer
from autoctr.nn.din import DIN
from tests.learners.simulated import pairwise, simulated
from tests.nn.helpers import make_schema, one_label_networks

DATA = simulated(pairwise, make_schema((6, 8, 5), numeric=1, multi=2, history=3))
NETWORKS = one_label_networks()
UPDATES = [{"embedding_update": "lazy"}, {"cowclip": {"base_batch_size": 32}}]


class Waits(TorchDispatchMode):
    """Notes the operations whose values or shapes the host would have to wait for."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function is torch.ops.aten.index.Tensor:
            waits = any(one is not None and one.dtype == torch.bool for one in arguments[1])
        else:
            waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(function.tags)
        self.seen += [function] * bool(waits)
        return function(*arguments, **keywords or {})


def waits_in_a_step(name, settings, monkeypatch, *, as_on_a_gpu):
    config = build_config(
        {"model": {"preset": name, "pretrain": None}, "train": {"batch_size": 48} | settings}
    )
    run = NetworkTrainer(config, DATA, Monitor(), torch.device("cpu"))
    if as_on_a_gpu:
        run.engine.step.optimiser = DeviceOptimiser(run.network, config.train, 10)
        monkeypatch.setattr(DIN, "forward", partialmethod(DIN.forward, fixed_shapes=True))
    batch, before = next(next(run.batches.intervals())), run.network.train().head.bias.clone()
    with Waits() as waits:
        run.engine.step(batch)
    assert not torch.equal(before, run.network.head.bias)
    return waits.seen


@pytest.mark.parametrize(
    ("name", "settings"), [(name, {}) for name in NETWORKS] + [("deepfm", one) for one in UPDATES], ids=str
)
@pytest.mark.slow
def test_no_step_waits_for_a_value(name, settings, monkeypatch):
    assert waits_in_a_step(name, settings, monkeypatch, as_on_a_gpu=True) == []


@pytest.mark.slow
def test_the_cpu_s_own_step_would_be_caught(monkeypatch):
    assert torch.ops.aten.nonzero.default in waits_in_a_step("din", {}, monkeypatch, as_on_a_gpu=False)
