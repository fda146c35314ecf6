import copy

import numpy as np
import pytest
import torch
from torch import nn

from autoctr.config.config import build_config
from autoctr.config.train import TrainConfig
from autoctr.errors import DivergedError
from autoctr.learners.hardware import seeded_threads
from autoctr.learners.neural.device_adam import DeviceTableUpdate
from autoctr.learners.neural.optimiser import DeviceOptimiser, HostOptimiser
from autoctr.learners.neural.table_adam import TableAdam
from autoctr.nn.loss import training_loss
from autoctr.nn.network import Network
from autoctr.nn.table import Table
from tests.nn.helpers import make_schema, random_rows, tensors

STEPS, ROWS, STEPS_PER_EPOCH = 40, 8, 10
# c0 is shared with a history, c1 repeats in every batch, and c2 spans several of the kernel's intervals.
SCHEMA = make_schema((30, 3, 2500), numeric=1, multi=2, history=3)
NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
UPDATES = pytest.mark.parametrize(
    ("kind", "dtype", "device"),
    [
        pytest.param(DeviceOptimiser, torch.float64, "cpu", id="torch"),
        pytest.param(HostOptimiser, torch.float32, "cpu", id="numba"),
        pytest.param(DeviceOptimiser, torch.float32, "cuda", id="cuda", marks=NO_CUDA),
    ],
)
SETTINGS = {
    "plain": {"embedding_l2": 0},
    "l2": {"embedding_l2": 0.05},
    "clipped": {"embedding_l2": 0.05, "clip_norm": 0.3},
    "cowclip": {"embedding_l2": 0.001, "cowclip": {"ratio": 0.01, "floor": 0.005, "base_batch_size": ROWS}},
    "large batch": {
        "embedding_l2": 0.002,
        "clip_norm": 0.3,
        "cowclip": {"ratio": 0.01, "base_batch_size": 2},
    },
}


@pytest.fixture(autouse=True)
def one_thread():
    """Numba's first parallel loop would otherwise raise torch's thread count for the rest of the run."""
    with seeded_threads(0, 1, torch.device("cpu")):
        yield


class Reference:
    """Whole-table gradients, L2 in the loss, and torch's own clipping and Adam."""

    def __init__(self, network, config):
        self.network, self.config, self.steps = network, config, 0
        self.growth = ROWS / config.cowclip.base_batch_size if config.cowclip else 1
        self.tables = [module for module in network.modules() if isinstance(module, Table)]
        weights = [table.weight for table in self.tables]
        dense = [parameter for parameter in network.parameters() if parameter not in set(weights)]
        self.adam = torch.optim.Adam([{"params": dense}, {"params": weights}], config.learning_rate)
        self.lazy = config.embedding_update == "lazy"
        self.moments = {table: torch.zeros(2, *table.weight.shape).double() for table in self.tables}
        self.clipped_steps, self.clipped_ids, self.spared_ids = 0, 0, 0

    def step(self, loss, counts):
        config = self.config
        self.steps += 1
        for table in self.tables:
            penalised = table.weight[counts > 0] if self.lazy else table.weight
            loss = loss + config.embedding_l2 * self.growth / 2 * penalised.square().sum()
        loss.backward()
        if config.cowclip:
            self._cowclip(self.network.embedding.vectors.table.weight, counts)
            warm_up = min(1, self.steps / STEPS_PER_EPOCH)
            self.adam.param_groups[0]["lr"] = config.learning_rate * self.growth**0.5 * warm_up
        self.clipped_steps += (
            nn.utils.clip_grad_norm_(self.network.parameters(), config.clip_norm) > config.clip_norm
        )
        if self.lazy:
            for table in self.tables:
                self._lazy_step(table, counts > 0)
        self.adam.step()
        self.adam.zero_grad()

    @torch.no_grad()
    def _cowclip(self, weight, counts):
        cowclip = self.config.cowclip
        limits = counts.clamp(min=1) * (cowclip.ratio * weight.norm(dim=1)).clamp(min=cowclip.floor)
        over = weight.grad.norm(dim=1) > limits
        weight.grad[over] *= (limits / weight.grad.norm(dim=1))[over, None]
        self.clipped_ids += over.sum()
        self.spared_ids += (~over & (counts > 0)).sum()

    @torch.no_grad()
    def _lazy_step(self, table, touched):
        (mean, square), gradient = self.moments[table], table.weight.grad[touched]
        mean[touched] = 0.9 * mean[touched] + 0.1 * gradient
        square[touched] = 0.999 * square[touched] + 0.001 * gradient**2
        root = (square[touched] / (1 - 0.999**self.steps)).sqrt()
        table.weight[touched] -= (
            self.config.learning_rate * mean[touched] / (1 - 0.9**self.steps) / (root + 1e-8)
        )
        table.weight.grad = None


def occurrences(network, ids, scales):
    table = network.embedding.vectors
    counts = np.zeros(len(table.table.weight))
    for field in network.layout.fields:
        for slot in field.slots:
            for id_, scale in zip(ids[:, slot].tolist(), scales[:, slot].tolist(), strict=True):
                counts[table.offsets[field.vocabulary] + id_] += field.kind == "numeric" or scale != 0
    return torch.from_numpy(counts)


def small_network(dtype=torch.float32):
    torch.manual_seed(0)
    deep = {"block": "mlp", "width": 7, "activation": "tanh", "batch_norm": False, "dropout": 0}
    model = {"embedding": {"dim": 5, "init_std": 0.2}, "towers": {"wide": "linear", "deep": deep}}
    config = build_config({"model": model}).model
    network = Network(config, SCHEMA).to(dtype)

    def loss(network, step):
        rows, bias = random_rows(SCHEMA, ROWS, step), network.head.bias
        ids, scales = (tensor.to(bias.device) for tensor in tensors(network.layout, rows, bias.dtype))
        return training_loss(config.loss, network(ids, scales), torch.from_numpy(rows.labels).to(bias))

    return network, loss


@UPDATES
@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("variant", ["dense", "lazy"])
@pytest.mark.slow
def test_many_steps_equal_the_reference(kind, dtype, device, name, variant):
    config = TrainConfig(learning_rate=0.003, batch_size=ROWS, embedding_update=variant, **SETTINGS[name])
    network, loss = small_network(dtype)
    reference = Reference(copy.deepcopy(network).double(), config)
    optimiser = kind(network.to(device), config, STEPS_PER_EPOCH)
    for step in range(STEPS):
        optimiser.advance()
        loss(network, step).backward()
        optimiser.apply()
        counts = occurrences(network, *tensors(network.layout, random_rows(SCHEMA, ROWS, step)))
        reference.step(loss(reference.network, step), counts)

    if "clip_norm" in SETTINGS[name]:
        assert reference.clipped_steps > STEPS / 2
    if config.cowclip:
        assert reference.clipped_ids > 100 and reference.spared_ids > 10
    for ours, theirs in zip(network.parameters(), reference.network.parameters(), strict=True):
        torch.testing.assert_close(
            ours.cpu().double(), theirs, rtol=0, atol=1e-6 if dtype == torch.float64 else 1e-5
        )
    assert all(table.weight.grad is None for table in optimiser.tables)


@pytest.mark.parametrize("update", [TableAdam, DeviceTableUpdate])
def test_two_lookups_of_one_table_add_up_and_an_unused_one_is_skipped(update):
    table = Table(4, 3, 0.1)
    adam = update(table, 0.0, lazy=False, cowclip=None)
    table(torch.tensor([0]))
    (table(torch.tensor([1, 2])).sum() + 3 * table(torch.tensor([[2, 2]])).sum()).backward()
    collected = adam.collect()
    squared_norm = collected if update is TableAdam else collected.gradient.square().sum().item()
    assert squared_norm == pytest.approx(3 * 1**2 + 3 * 7**2)


def test_strong_l2_leaves_no_denormals_in_unused_rows():
    torch.manual_seed(0)
    table = Table(50, 4, 0.01)
    adam = TableAdam(table, 0.2, lazy=False, cowclip=None)
    for _ in range(2000):
        table(torch.tensor([0])).sum().backward()
        adam.collect()
        adam.step(0.001, 1.0)
    state = torch.stack([adam.weight, adam.mean, adam.square])[:, 1:].abs()
    assert state[0].max() < 1e-9
    assert not ((state > 0) & (state < torch.finfo().tiny)).any()


@UPDATES
@pytest.mark.parametrize("factor", [torch.inf, torch.nan])
def test_a_gradient_that_is_not_finite_is_reported_before_any_weight_moves(kind, dtype, device, factor):
    network, loss = small_network(dtype)
    before, optimiser = copy.deepcopy(network.to(device).state_dict()), kind(network, TrainConfig(), 1)
    with pytest.raises(DivergedError, match="step 1"):
        for scale in (factor, 1):  # a device notices only later, so it must skip the good step too
            optimiser.advance()
            (scale * loss(network, 0)).backward()
            optimiser.apply()
        optimiser.check()
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


def test_release_gives_back_plain_embeddings():
    network, loss = small_network()
    HostOptimiser(network, TrainConfig(), 1).release()
    loss(network, 0).backward()
    assert network.embedding.vectors.table.weight.grad.any()
