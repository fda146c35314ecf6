"""What every block promises, for each of its forms: its size, and that it works wherever it stands."""

import pytest
import torch

from autoctr.config.blocks.base import BLOCK_CONFIGS
from autoctr.config.config import build_config
from autoctr.learners.neural.sizing import count_parameters
from autoctr.nn.network import Network
from tests.nn.helpers import make_schema, random_block, random_rows, tensors

F, d = 7, 4
D, P, V = F * d, F * (F - 1) // 2, sum(range(4, 4 + F))
COUNTS = [
    ("linear", {}, V),
    ("linear", {"output": "terms"}, V + 1),
    ("own_embedding", {"dim": 3}, V * 3),
    ("mlp", {"width": 5, "depth": 2, "batch_norm": True}, (D + 1) * 5 + 6 * 5 + 2 * 2 * 5),
    ("mlp", {"width": 5, "depth": 1, "batch_norm": False, "hidden_gate": True}, (D + 1) * 5 + 5**2),
    ("residual", {"width": 5, "depth": 3}, 3 * (2 * D * 5 + 5 + D)),
    ("poly2", {"buckets": 99}, 99),
    ("ffm", {"dim": 3}, V * (F - 1) * 3),
    ("fm", {}, 0),
    ("fm", {"output": "vector"}, 0),
    ("fwfm", {}, P),
    ("fmfm", {"kernel": "full"}, P * d**2),
    ("fmfm", {"kernel": "diagonal"}, P * d),
    ("bilinear", {"matrices": "shared"}, d**2),
    ("bilinear", {"matrices": "per_field", "layer_norm": True}, (F - 1) * d**2 + 2 * D),
    ("bilinear", {"matrices": "per_field", "output": "vectors"}, (F - 1) * d**2),
    ("bilinear", {"matrices": "per_pair"}, P * d**2),
    ("bilinear", {"matrices": "per_pair", "output": "vectors"}, P * d**2),
    ("inner_product", {}, 0),
    ("outer_product", {"kernel": "full"}, P * d**2),
    ("outer_product", {"kernel": "diagonal"}, P * d),
    ("outer_product", {"kernel": "scalar"}, P),
    ("pin", {"width": 5, "outputs": 2}, P * ((3 * d + 1) * 5 + 6 * 2) + 2 * P * (5 + 2)),
    ("afm", {"width": 5}, 5 * d + 2 * 5),
    ("cin", {"width": 5, "depth": 2}, 5 * (F * F + 1) + 5 * (5 * F + 1)),
    ("cin", {"width": 9, "depth": 2}, 9 * (F * F + 1) + 9 * (9 * F + 1)),
    ("ccpm", {"channels": 2, "kernel_size": 3, "depth": 2}, (3 + 1) * 2 + (2 * 3 + 1) * 2),
    ("autoint", {"width": 6, "depth": 2}, 4 * d * 6 + 3 * 6 * 6),
    ("autoint", {"width": d, "depth": 1, "layer_norm": True}, 3 * d * d + 2 * d),
    ("afn", {"neurons": 5}, 5 * F + 2 * F + 2 * 5),
    ("fignn", {"depth": 3}, 3 * (2 * F * d**2 + d) + 6 * d**2 + 6 * d + 3 * d + F * D),
    ("senet", {"reduction": 3}, 2 * F * 2),
    ("embedding_gate", {"level": "vector"}, D),
    ("embedding_gate", {"level": "bit"}, F * d**2),
    ("embedding_gate", {"level": "bit", "shared": True}, d**2),
    ("context_gate", {"width": 5}, d + (d + 1) * 5 + 6 * D),
    ("context_gate", {"width": 5, "fields": ["c0", "c2"]}, (4 + 6) * d + (2 * d + 1) * 5 + 6 * D),
    ("field_gate", {}, F * F + F),
    (
        "masknet",
        {"blocks": 1, "width": 5, "ratio": 2},
        2 * D + (D + 1) * 2 * D + (2 * D + 1) * D + D * 5 + 10,
    ),
    ("final", {"width": 6, "depth": 1, "join": "concat"}, (D + 1) * 6 + 2 * 6),
    ("final", {"width": 6, "depth": 1, "join": "add", "batch_norm": False}, 2 * (D + 1) * 6),
    ("qnn", {"depth": 2, "expansion": 3, "heads": 2}, 2 * 3 * D * (D + 1 + 2)),
    ("euler", {"orders": 5, "layer_norm": True}, F + F * 5 + 2 * 5 * d + (D + 1) * 5 * d + 4 * d),
    (
        "wukong",
        {"depth": 1, "factor_fields": 2, "linear_fields": 3, "rank": 6, "width": 9},
        3 * F * 6 + (F * 6 + 1) * 9 + 10 * 2 * d + F * 3 + 2 * d + (F + 1) * 5,
    ),
]


@pytest.mark.parametrize(("name", "settings", "count"), COUNTS)
def test_parameter_count(name, settings, count):
    block = random_block({"block": name, **settings}, (F, d))[0]
    assert sum(parameter.numel() for parameter in block.parameters()) == count


@pytest.mark.parametrize("after", [None, "autoint"])  # which hands on bf16
@pytest.mark.parametrize(("name", "settings"), [case[:2] for case in COUNTS])
def test_sized_without_storage_and_close_to_float32_under_bf16(name, settings, after):
    schema = make_schema(range(4, 9), numeric=1, multi=2)
    chain = [after if BLOCK_CONFIGS[name].reads_input else None, {"block": name, **settings}]
    model = {"embedding": {"dim": d, "init_std": 0.3}, "towers": {"tested": chain, "other": "identity"}}
    config = build_config({"model": model}).model
    torch.manual_seed(0)
    network = Network(config, schema).eval()
    assert count_parameters(config, schema) == sum(parameter.numel() for parameter in network.parameters())
    inputs = tensors(network.layout, random_rows(schema, 32), torch.float32)
    exact = network(*inputs).logit
    with torch.autocast("cpu", torch.bfloat16):
        rounded, training = network(*inputs).logit, network.train()(*inputs).logit
    assert (rounded - exact).abs().median() < 0.05 * exact.abs().median()
    training.square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
