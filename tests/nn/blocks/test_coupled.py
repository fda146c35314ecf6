import numpy as np
import pytest

from autoctr.config.config import build_config
from autoctr.learners.neural.sizing import count_parameters
from tests.nn.blocks.cross_reference import WEIGHTS, cross_step
from tests.nn.helpers import array, assert_matches, bn, lin, make_schema, random_block, relu, softmax

F, DIM, DEPTH = 3, 4, 3
D = F * DIM
BROKER = {"kind": "broker", "experts": 5}
ROUTERS = [BROKER, {"kind": "regulation", "temperature": 0.7}, {"kind": "regulation", "batch_norm": False}]
FUSIONS = ["concat", "add", "hadamard", "attention"]
DEFAULTS = {
    "block": "coupled",
    "depth": DEPTH,
    "explicit": {"weight": {"kind": "full"}, "crossing": "linear"},
    "fusion": "concat",
    "fuse_last": False,
    "router": BROKER,
    "route_input": True,
    "route_layers": True,
    "batch_norm": True,
}


def route(config, router, v):
    if config["kind"] == "none":
        return v, v
    if config["kind"] == "broker":
        experts = np.split(bn(router.experts[1], lin(router.experts[0], v)), config["experts"])
        gates = np.split(array(router.gates.weight), 2)
        return [
            sum(g * expert for g, expert in zip(softmax(gate @ v), experts, strict=True)) for gate in gates
        ]
    streams = []
    for gate, norm in zip(array(router.gates), router.norms, strict=True):
        scaled = v * np.repeat(softmax(gate / config.get("temperature", 1)), DIM)
        streams.append(bn(norm, scaled) if config.get("batch_norm", True) else scaled)
    return streams


def fuse(kind, module, x, h, into_broker=False):
    if kind == "concat":
        return np.r_[x, h] if into_broker else relu(lin(module.narrow[0], np.r_[x, h]))
    if kind == "attention":
        first, second = module.attend
        assert first is not second
        return sum(softmax(array(a[2].weight) @ relu(lin(a[0], v))) * v for a, v in ((first, x), (second, h)))
    return x + h if kind == "add" else x * h


def check(**changes):
    config = DEFAULTS | changes
    block, inputs, batch = random_block(config, (F, DIM))
    first, later = (
        config["router"] if config[key] else {"kind": "none"} for key in ("route_input", "route_layers")
    )

    def reference(row):
        x, h = route(first, block.input_router, row.ravel())
        start = x
        for layer in range(config["depth"]):
            anchor = start if config["explicit"]["crossing"] == "linear" else x
            x = cross_step(config["explicit"]["weight"], block.explicit[layer], anchor, x)
            h = relu(lin(block.implicit[layer][0], h))
            h = bn(block.implicit[layer][2], h) if config["batch_norm"] else h
            if layer < config["depth"] - 1:
                fused = fuse(config["fusion"], block.fusions[layer], x, h, later["kind"] == "broker")
                x, h = route(later, block.routers[layer], fused)
        return np.r_[x, h, fuse(config["fusion"], block.last_fusion, x, h) if config["fuse_last"] else []]

    inputs *= 0.3  # keeps the reference's plain softmax from overflowing
    assert_matches(block, inputs, batch, reference)
    block(inputs, batch).sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in block.parameters())


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("router", ROUTERS, ids=["broker", "regulation", "regulation without norm"])
@pytest.mark.parametrize(("route_input", "route_layers"), [(True, True), (True, False), (False, True)])
def test_every_fusion_router_and_switch_follows_the_equations(fusion, router, route_input, route_layers):
    check(fusion=fusion, router=router, route_input=route_input, route_layers=route_layers)


@pytest.mark.parametrize("fusion", FUSIONS)
def test_without_a_router_both_streams_get_the_fused_vector(fusion):
    check(fusion=fusion, router={"kind": "none"}, batch_norm=False)


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("depth", [1, 2])
def test_fuse_last_shows_the_last_fusion_to_the_head(fusion, depth):
    check(fusion=fusion, fuse_last=True, depth=depth)


@pytest.mark.parametrize("weight", WEIGHTS, ids=lambda weight: weight["kind"])
@pytest.mark.parametrize("crossing", ["linear", "exponential"])
def test_any_cross_layer_can_be_the_explicit_stream(weight, crossing):
    check(explicit={"weight": weight, "crossing": crossing}, depth=2)


def dense_parameters(preset, **coupled):
    model = {"preset": preset, "embedding": {"dim": DIM}, "towers": {"coupled": coupled | {"depth": DEPTH}}}
    return count_parameters(build_config({"model": model}).model, make_schema([1] * F)) - D


@pytest.mark.parametrize(
    ("fusion", "bridge"), [("hadamard", 0), ("concat", 2 * D * D + D), ("attention", 2 * (2 * D * D + D))]
)
def test_the_size_of_edcn(fusion, bridge):
    count = dense_parameters("edcn", fusion=fusion, router={"batch_norm": False})
    assert count == DEPTH * (D * D + 3 * D + 2 * F + bridge) + 3 * D + 1


@pytest.mark.parametrize(("fusion", "fused"), [("concat", 2 * D), ("add", D)])
def test_the_size_of_me_dcn(fusion, fused):
    def broker(n, k=5):
        return k * (n * D + 3 * D) + 2 * k * n

    streams = DEPTH * (2 * D + D * D + 3 * D)
    count = dense_parameters("me_dcn_v1", fusion=fusion, router=BROKER)
    assert count == broker(D) + (DEPTH - 1) * broker(fused) + streams + 2 * D + 1
