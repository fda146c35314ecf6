import numpy as np
import pytest
import torch

from autoctr.config.blocks.cross import HalfWeight
from autoctr.config.config import build_config
from autoctr.errors import UnsuitableModelError
from autoctr.learners.neural.sizing import count_parameters
from autoctr.nn.blocks.cross_layers import HalfLayer
from tests.nn.blocks.cross_reference import WEIGHTS, cross_step
from tests.nn.helpers import assert_matches, make_schema, random_block

MASKS = [
    {"mask": "none"},
    {"mask": "self"},
    {"mask": "self_no_norm"},
    {"mask": "bernoulli", "keep": 0.25},
    {"mask": "top_k", "keep": 0.3},
]


def check(weight, crossing="linear", heads=1, shape=(3, 8)):
    config = {"block": "cross", "weight": weight, "crossing": crossing, "depth": 3, "heads": heads}
    block, x, batch = random_block(config, shape)

    def reference(row):
        results = []
        for head, part in enumerate(np.split(row, heads, axis=-1)):
            first = part.ravel()
            if weight["kind"] == "half" and part.ndim == 2:
                half = part.shape[1] // 2
                first = np.concatenate([e[:half] for e in part] + [e[half:] for e in part])
            current = first
            for layer in block.layers:
                anchor = first if crossing == "linear" else current
                current = cross_step(weight, layer, anchor, current, head)
            results.append(current)
        return np.mean(results, axis=0)

    assert len(block.layers) == 3
    assert_matches(block, x, batch, reference)


@pytest.mark.parametrize("weight", WEIGHTS, ids=lambda weight: weight["kind"])
@pytest.mark.parametrize("crossing", ["linear", "exponential"])
@pytest.mark.parametrize(("heads", "shape"), [(1, (3, 8)), (2, (3, 8)), (1, (10,))])
def test_every_weight_form_follows_its_equation(weight, crossing, heads, shape):
    check(weight, crossing, heads, shape)


@pytest.mark.parametrize("mask", MASKS, ids=lambda mask: mask["mask"])
@pytest.mark.parametrize("bias", ["after_mask", "before_mask"])
@pytest.mark.parametrize(("batch_norm", "heads"), [(False, 1), (True, 1), (True, 2)])
def test_every_mask_and_bias_placement_follows_its_equation(mask, bias, batch_norm, heads):
    check({"kind": "half", "bias": bias, "batch_norm": batch_norm} | mask, heads=heads)


def test_the_bernoulli_mask_passes_its_share_of_units_unscaled_in_training():
    torch.manual_seed(0)
    layer = HalfLayer(8, HalfWeight(mask="bernoulli", keep=0.25), heads=1).train()
    masked = layer.mask(torch.full((5000, 4), 3.0))
    assert masked.unique().tolist() == [0, 3]
    assert masked.mean().item() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(("crossing", "order"), [("linear", 4), ("exponential", 8)])
def test_the_polynomial_order_of_three_layers(crossing, order):
    block, x, batch = random_block({"block": "cross", "crossing": crossing, "depth": 3})
    growth = block(2e8 * x, batch) / block(1e8 * x, batch)
    torch.testing.assert_close(growth, torch.full_like(growth, 2**order), rtol=1e-3, atol=0)


def test_dropout_acts_on_the_whole_output_and_only_in_training():
    block, x, batch = random_block({"block": "cross", "depth": 1, "dropout": 0.5}, rows=40)
    assert (block.train()(x, batch) / block.eval()(x, batch)).unique().tolist() == [0, 2]


@pytest.mark.parametrize("weight", WEIGHTS, ids=lambda weight: weight["kind"])
def test_every_parameter_gets_a_gradient(weight):
    block, x, batch = random_block({"block": "cross", "weight": weight})
    block.train()(x, batch).sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in block.parameters())


@pytest.mark.parametrize(
    ("config", "shape", "message"),
    [
        ({"weight": "half"}, (4, 3), "multiple of 2"),
        ({"weight": "half", "heads": 2}, (3, 6), "multiple of 4"),
        ({"weight": "half"}, (7,), "even input width"),
        ({"heads": 2}, (8,), "one vector per field"),
    ],
)
def test_a_width_that_cannot_be_split_is_refused(config, shape, message):
    with pytest.raises(UnsuitableModelError, match=message):
        random_block({"block": "cross"} | config, shape)


D, R, K = 12, 5, 2
PER_LAYER = [
    2 * D,
    D * D + D,
    2 * D * R + D,
    K * (2 * D * R + R * R) + D + K * D,
    2 * D * D + D,
    D * D // 2 + 2 * D,
]


@pytest.mark.parametrize(("weight", "per_layer"), list(zip(WEIGHTS, PER_LAYER, strict=True)))
def test_parameter_count_formulas(weight, per_layer):
    block, _, _ = random_block({"block": "cross", "weight": weight, "depth": 3}, (3, 4))
    assert sum(parameter.numel() for parameter in block.parameters()) == 3 * per_layer


def test_dcn_v2_has_its_published_size_on_frappe():
    towers = {"explicit": {"depth": 4}, "implicit": {"width": 400, "depth": 3}}
    config = build_config({"model": {"preset": "dcn_v2", "embedding": {"dim": 10}, "towers": towers}})
    assert count_parameters(config.model, make_schema([5380] + [1] * 9)) == 458_391


def test_dcn_v3_has_its_published_size_on_criteo():
    table = 39 * 2 * 16
    assert (
        count_parameters(build_config({"model": "dcn_v3"}).model, make_schema([2] * 39)) == 1_372_802 + table
    )
