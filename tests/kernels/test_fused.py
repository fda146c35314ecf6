import copy

import numpy as np
import pytest
import torch

from autoctr.config.config import build_config
from autoctr.config.embedding import FeaturesConfig
from autoctr.data.schema import DerivedField
from autoctr.features.layout import Layout
from autoctr.kernels import common, matmul, norm
from autoctr.kernels.attention import Attention
from autoctr.kernels.experts import gated_low_rank
from autoctr.learners.hardware import seeded_threads
from autoctr.learners.neural.anchor import anchor_tables
from autoctr.learners.neural.table_adam import TableUpdate
from autoctr.nn import layers
from autoctr.nn.batch import Batch
from autoctr.nn.blocks import cin
from autoctr.nn.loss import training_loss
from autoctr.nn.network import Network
from autoctr.nn.table import FieldTable
from tests.nn.helpers import make_schema, random_rows, randomised, tensors

pytestmark = pytest.mark.slow

SCHEMA = make_schema((30, 8, 20, 9), numeric=1, history=5)  # rows of 72, 36 and 18: whole lanes, and not
ROWS = 2 * common.PART_ROWS + 7


def cross(crossing="linear", dropout=0.25, **weight):
    return {"block": "cross", "weight": weight, "crossing": crossing, "depth": 2, "dropout": dropout}


TOWERS = {
    "mlp": {"block": "mlp", "width": 37, "dropout": 0.3},
    "mlp without dropout": {"block": "mlp", "width": 5, "dropout": 0},
    "mlp without norm": {"block": "mlp", "width": 37, "batch_norm": False},
    "full": cross(kind="full"),
    "full, exponential": cross("exponential", 0, kind="full"),
    "mixture": cross(dropout=0, kind="mixture", rank=11, experts=3),
    "low rank, exponential": cross("exponential", kind="low_rank", rank=5),
    "half": cross(kind="half"),
    "half without dropout": cross(dropout=0, kind="half"),
    "half, exponential": cross("exponential", kind="half"),
    "half, bias first": cross(kind="half", bias="before_mask", batch_norm=True) | {"heads": 2},
    "broker": {"block": "coupled", "depth": 2, "router": {"kind": "broker", "dropout": 0.2}},
    "one broker": {
        "block": "coupled",
        "depth": 1,
        "batch_norm": False,
        "router": {"kind": "broker", "experts": 3},
    },
    "qnn": {"block": "qnn", "heads": 3},
    "fm": "fm",
    "ffm": {"block": "concat", "branches": [{"block": "ffm", "dim": 3}, "fwfm"]},
    "autoint": {"block": "autoint", "width": 6, "scale": True},
    "bilinear": {"block": "bilinear", "output": "vectors"},
}


@pytest.fixture(autouse=True)
def threads():
    with seeded_threads(0, 2, torch.device("cpu")):
        yield


def fused_mask(like, keep):
    return (norm.dropout(torch.ones(like.shape), 1 - keep) != 0).to(like.dtype), common.keep_level(keep) / 256


def step(network, config, *, fused, bf16=False):
    """The logits, gradients and running statistics, and the kinds of node in the graph."""
    rows, dtype = random_rows(SCHEMA, ROWS), network.head.bias.dtype
    torch.manual_seed(1)
    with common.fused(fused), torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        output = network.train()(*tensors(network.layout, rows, dtype))
    nodes, seen = [output.logit.grad_fn], set()
    while nodes:
        seen.add(node := nodes.pop())
        nodes += [one for one, _ in node.next_functions if one and one not in seen]
    assert any(isinstance(node, torch.autograd.function.BackwardCFunction) for node in seen) == fused
    training_loss(config.loss, output, torch.from_numpy(rows.labels).to(dtype)).backward()
    gradients = {name: 0 * one if one.grad is None else one.grad for name, one in network.named_parameters()}
    return {"logit": output.logit, **gradients, **dict(network.named_buffers())}


@pytest.mark.parametrize(
    ("name", "bf16"),
    [(name, False) for name in TOWERS]
    + [(name, True) for name in ("mlp", "half", "one broker", "bilinear", "autoint")],
)
def test_fused_layers_equal_plain_torch_in_float64(name, bf16, monkeypatch):
    monkeypatch.setattr(layers, "random_keep", fused_mask)
    config = build_config({"model": {"embedding": {"dim": 12}, "towers": {"only": TOWERS[name]}}}).model
    plain = randomised(Network(config, SCHEMA))
    ours = step(copy.deepcopy(plain).float(), config, fused=True, bf16=bf16)
    # Under bf16, plain torch errs by a fifth in a Broker's gradients too.
    tolerance = (0.3 if "broker" in name else 0.12) if bf16 else 1e-4
    for key, expected in step(plain, config, fused=False).items():
        error, size = (ours[key].double() - expected.double()).norm(), expected.double().norm()
        assert error <= tolerance * size + 1e-6, key


def test_dropout_keeps_cells_independently_at_its_rate():
    first, second = (norm.dropout(torch.ones(2000, 300), 0.25).numpy() for _ in range(2))
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.002)
    for axis, cells in enumerate(first.shape):  # as binomial counts vary
        assert (first == 0).mean(axis).std() == pytest.approx((0.25 * 0.75 / cells) ** 0.5, rel=0.15)
    assert np.abs(np.corrcoef(first.T) - np.eye(300)).max() < 5.5 / 2000**0.5
    for other in (second, np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.005


def test_bf16_is_rounded_as_torch_rounds_it():
    x = torch.randn(50, 100).bfloat16()
    dropped = norm.dropout(x, 0.25)
    assert torch.equal(dropped, (x.float() * (4 / 3)).bfloat16() * (dropped != 0)) and dropped.any()


def test_a_large_mean_does_not_swamp_the_variance_and_a_nan_is_passed_on():
    layer = layers.Dense(layers.affine(2, 2), torch.nn.BatchNorm1d(2), torch.nn.ReLU(), layers.Dropout(0))
    x = torch.randn(4096, 2) + 1000
    with common.fused(True):
        ours, broken = layer(x), layer(x * torch.nan)
    torch.testing.assert_close(ours.double(), layer.double()(x.double()), atol=2e-3, rtol=0)
    assert broken.isnan().all()


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize("name", ["mlp", "mlp without norm", "half"])
def test_onednn_products_equal_plain_ones(name, monkeypatch):
    monkeypatch.setattr(matmul, "_gains_from_onednn", lambda *_: True)
    test_fused_layers_equal_plain_torch_in_float64(name, False, monkeypatch)


@pytest.mark.parametrize("is_warm_start", [False, True])
def test_fused_pooling_equals_plain_pooling_with_weighted_lists_and_derived_numbers(is_warm_start):
    derived = (DerivedField(name="rates", width=3),)
    schema = make_schema(numeric=2, multi=4, history=2).model_copy(update={"derived": derived})
    layout = Layout(schema, FeaturesConfig())
    table, scales = FieldTable(layout, 11, 1.0), torch.randn(ROWS, layout.slot_count).relu()
    scales[:, :3] = 1  # of the categories
    batch, results = Batch(torch.randint(3, scales.shape), scales), []
    if is_warm_start:
        anchor_tables(table)
    update = TableUpdate(table.table, 0, lazy=False, cowclip=None)
    for is_fused in (True, False):
        with common.fused(is_fused):
            pooled = table(batch)
        pooled.sin().sum().backward()
        results.append((pooled, *update.take_lookups()))
    assert (results[0][1] == -1).any()
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_the_kernels_tanh_is_exact_to_float32_and_passes_a_nan_on():
    x = torch.cat([torch.linspace(-12, 12, 9999), torch.tensor([1e-20, 1e30, -1e30, torch.nan])])
    one, gate = torch.ones(1, 1, 1), torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(gate.weight)
    found = gated_low_rank(x[:, None], one, one, gate)[:, 0]
    torch.testing.assert_close(found.double(), x.double().tanh().tanh(), atol=0, rtol=1e-6, equal_nan=True)


def test_attention_survives_scores_far_apart():
    projected = 6 * torch.randn(5, 4, 3, 2, 3)
    queries, keys, values = projected.double().permute(2, 0, 3, 1, 4)
    expected = ((queries @ keys.mT).softmax(3) @ values).transpose(1, 2)
    torch.testing.assert_close(Attention.apply(projected, 1.0).double(), expected, atol=1e-3, rtol=0)


def test_cin_in_parts_equals_cin_whole(monkeypatch):
    monkeypatch.setattr(cin, "_CACHED_CELLS", 5000)
    schema = make_schema((30, 8, 20, 9, 4, 5))
    network = randomised(Network(build_config({"model": "cin"}).model, schema))
    inputs = tensors(network.layout, random_rows(schema, ROWS), torch.float64)
    with common.fused(True):
        in_parts = network(*inputs).logit
    torch.testing.assert_close(in_parts, network(*inputs).logit)
