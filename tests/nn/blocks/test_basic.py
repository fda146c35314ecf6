import numpy as np
import pytest

from autoctr.config.config import build_config
from autoctr.errors import AutoCTRError
from tests.nn.blocks.literal import field_vectors, per_row
from tests.nn.helpers import assert_matches, bn, lin, make_schema, random_block, relu, sigmoid

MIXED = make_schema((5, 7), numeric=1, multi=3, history=2)


@pytest.mark.parametrize("output", ["logit", "terms"])
def test_linear(output):
    block, x, batch = random_block({"block": "linear", "output": output}, (5, 4), schema=MIXED)
    terms = [row[:, 0] for row in field_vectors(block.weights, batch)]
    expected = [row.sum() if output == "logit" else [block.bias.item(), *row] for row in terms]
    assert_matches(block, x, batch, per_row(expected))


def test_own_embedding():
    block, x, batch = random_block({"block": "own_embedding", "dim": 3}, (5, 4), schema=MIXED)
    assert_matches(block, x, batch, per_row(field_vectors(block.vectors, batch)))


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize(
    ("name", "act"), [("relu", relu), ("tanh", np.tanh), ("silu", lambda v: v * sigmoid(v))]
)
def test_mlp(name, act, extras):
    config = {"block": "mlp", "width": 7, "activation": name, "batch_norm": extras, "hidden_gate": extras}
    block, x, batch = random_block(config)

    def reference(e):
        h = e.ravel()
        for linear, norm, _, gate, _ in block.layers:
            h = act(bn(norm, lin(linear, h)) if extras else lin(linear, h))
            h = h * np.tanh(lin(gate.gate, h)) if extras else h
        return h

    assert_matches(block, x, batch, reference)


def test_residual():
    block, x, batch = random_block({"block": "residual", "width": 7})

    def reference(e):
        h = e.ravel()
        for first, _, second in block.units:
            h = relu(h + lin(second, relu(lin(first, h))))
        return h

    assert_matches(block, x, batch, reference)


def test_concat_joins_fields_vectors_and_logits():
    mlp = {"block": "mlp", "width": 2, "depth": 1, "batch_norm": False}
    block, x, batch = random_block({"block": "concat", "branches": ["identity", ["identity", mlp], "fm"]})
    layer = block.branches[1].steps[1].layers[0][0]

    def reference(e):
        return [*e.ravel(), *relu(lin(layer, e.ravel())), e[0] @ e[1] + e[0] @ e[2] + e[1] @ e[2]]

    assert_matches(block, x, batch, reference)


@pytest.mark.parametrize(
    ("branches", "cause"),
    [(["linear", "ffm"], "no branch reads"), (["identity", ["mlp", "linear"]], "must come first")],
)
def test_concat_refuses_to_ignore_its_input(branches, cause):
    with pytest.raises(AutoCTRError, match=cause):
        build_config({"model": {"towers": {"stack": {"block": "concat", "branches": branches}}}})
