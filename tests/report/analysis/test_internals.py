"""Looking inside a model, against the layers' equations worked through row by row."""

import numpy as np
import pytest

from autoctr.config.config import build_config
from autoctr.learners.neural.model import NetworkModel
from autoctr.nn.network import Network
from autoctr.report.analysis.internals import measure_internals
from tests.nn.blocks.cross_reference import WEIGHTS, cross_step
from tests.nn.helpers import array, lin, ln, make_schema, random_rows, randomised, softmax

SCHEMA = make_schema((5, 7, 4))
ROWS = random_rows(SCHEMA, 20)
DIM = 4


def inside(tower):
    """The analysis, the tower's last block, and each row's embeddings [F,d]."""
    config = build_config({"model": {"embedding": {"dim": DIM}, "towers": {"tower": tower}}}).model
    network, embedded = randomised(Network(config, SCHEMA)).float(), []
    model = NetworkModel(network, 4, 1.0)
    network.embedding.register_forward_hook(lambda _, __, output: embedded.extend(array(output)))
    found = measure_internals(model, config, ROWS)
    return found, network.towers[0].steps[-1], embedded


def matrix_of(weight, layer, inputs):
    match weight["kind"]:
        case "vector":
            return np.tile(array(layer.project.weight), (3 * DIM, 1))
        case "full":
            return array(layer.up.weight)
        case "low_rank":
            return array(layer.up.weight) @ array(layer.down.weight)
        case "mixture":
            gates = np.mean([softmax(array(layer.gate.weight) @ x) for x in inputs], 0)
            parts = zip(gates, array(layer.up), array(layer.middle), array(layer.down), strict=True)
            return sum(gate * up.T @ middle.T @ down for gate, up, middle, down in parts)
        case "gated":
            return array(layer.project.weight)
        case "half":
            return np.vstack([array(layer.project.weight)] * 2)


@pytest.mark.parametrize("weight", WEIGHTS, ids=lambda weight: weight["kind"])
def test_field_strengths_and_weight_maps(weight):
    found, block, embedded = inside({"block": "cross", "weight": weight, "depth": 2})
    units = np.arange(3 * DIM).reshape(3, DIM)  # the order in which the block lays out the embeddings
    order = np.r_[units[:, :2].ravel(), units[:, 2:].ravel()] if weight["kind"] == "half" else units.ravel()
    owned = [order // DIM == field for field in range(3)]
    (view,) = found.fields
    assert (view.stack, view.fields) == ("tower", ["c0", "c1", "c2"])
    first = inputs = np.array([row.ravel()[order] for row in embedded])
    for place, layer in enumerate(block.layers):
        outputs = np.array([cross_step(weight, layer, a, x) for a, x in zip(first, inputs, strict=True)])
        lengths = [np.linalg.norm((outputs - inputs)[:, own], axis=1) for own in owned]
        assert view.strength[place] == pytest.approx(np.sqrt(np.square(lengths).mean(1)), rel=1e-4)
        matrix = matrix_of(weight, layer, inputs)
        norms = [[np.linalg.norm(matrix[np.ix_(into, source)]) for source in owned] for into in owned]
        np.testing.assert_allclose(view.weights[place], norms, rtol=1e-4)
        inputs = outputs
    assert bool(found.masks) == (weight["kind"] == "half")


def test_mask_sparsity():
    found, block, embedded = inside({"block": "cross", "weight": "half", "depth": 1})
    layer, inputs = block.layers[0], [np.r_[row[:, :2].ravel(), row[:, 2:].ravel()] for row in embedded]
    zeros = np.mean([ln(layer.layer_norm, lin(layer.project, x)) <= 0 for x in inputs])
    assert found.masks == {"tower": [pytest.approx(zeros)]}
    top_k = {"kind": "half", "mask": "top_k", "keep": 0.34}
    assert inside({"block": "cross", "weight": top_k, "depth": 2})[0].masks["tower"] == pytest.approx(
        [4 / 6] * 2
    )


def test_a_brokers_gates_are_each_towers_mean_weights():
    found, block, embedded = inside(
        {"block": "coupled", "depth": 2, "router": {"kind": "broker", "experts": 3}}
    )
    assert list(found.gates) == ["on the input", "after layer 1"]
    scores = [lin(block.input_router.gates, row.ravel()) for row in embedded]
    expected = np.mean([[softmax(one[:3]), softmax(one[3:])] for one in scores], 0)
    np.testing.assert_allclose(found.gates["on the input"], expected, rtol=1e-4)
    assert (found.fields, found.mixed) == ([], ["tower"])


def test_fields_are_named_only_while_units_still_belong_to_them():
    assert inside("mlp")[0] is None
    assert inside(["mlp", "cross"])[0].mixed == ["tower"]
    assert inside(["senet", {"block": "cross", "heads": 2}])[0].fields[0].weights.shape == (3, 3, 3)
    assert len(inside({"block": "coupled", "route_input": False})[0].fields[0].strength) == 1
    assert len(inside({"block": "coupled", "router": "none", "fusion": "add"})[0].fields[0].strength) == 3
