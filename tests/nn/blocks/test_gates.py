import numpy as np
import pytest

from autoctr.errors import UnsuitableModelError
from tests.nn.blocks.literal import field_norm, field_vectors
from tests.nn.helpers import array, assert_matches, lin, ln, random_block, relu, sigmoid

ACTS = {"relu": relu, "sigmoid": sigmoid, "identity": lambda v: v}


@pytest.mark.parametrize("act", ["relu", "sigmoid"])
def test_senet(act):
    block, x, batch = random_block({"block": "senet", "activation": act}, (7, 4))

    def reference(e):
        gates = ACTS[act](lin(block.excite[2], relu(lin(block.excite[0], [v.mean() for v in e]))))
        return [gates[i] * e[i] for i in range(7)]

    assert_matches(block, x, batch, reference)


@pytest.mark.parametrize("act", ["sigmoid", "identity"])
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("level", ["vector", "bit"])
def test_embedding_gate(level, shared, act):
    config = {"block": "embedding_gate", "level": level, "shared": shared, "activation": act}
    block, x, batch = random_block(config)
    w = array(block.weights)
    assert_matches(
        block, x, batch, lambda e: [v * ACTS[act](v @ w[0 if shared else i]) for i, v in enumerate(e)]
    )


@pytest.mark.parametrize("fields", [[], ["C2", "c0"]])
def test_context_gate(fields):
    block, x, batch = random_block({"block": "context_gate", "fields": fields, "width": 7})
    if fields:
        assert [field.name for field in block.vectors.fields] == ["c0", "c2"]
    contexts = iter(field_vectors(block.vectors, batch) if fields else [array(block.constant)] * len(x))

    def reference(e):
        hidden = relu(lin(block.gate[0], next(contexts).ravel()))
        return e * 2 * sigmoid(lin(block.gate[2], hidden)).reshape(3, 4)

    assert_matches(block, x, batch, reference)


def test_context_gate_suggests_the_nearest_field():
    with pytest.raises(UnsuitableModelError, match=r"'c11' in `fields` .* Did you mean 'c1'"):
        random_block({"block": "context_gate", "fields": ["c11"]})


def test_field_gate():
    block, x, batch = random_block("field_gate")
    assert_matches(block, x, batch, lambda e: [*e, *(e * (array(block.weight) @ e + array(block.bias)))])


@pytest.mark.parametrize("arrangement", ["serial", "parallel"])
def test_masknet(arrangement):
    block, x, batch = random_block({"block": "masknet", "arrangement": arrangement, "width": 7, "ratio": 2})

    def masked(unit, e, v):
        mask = lin(unit.mask[2], relu(lin(unit.mask[0], e.ravel())))
        return relu(ln(unit.layer[1], lin(unit.layer[0], mask * v)))

    def reference(e):
        (first, second), v = block.blocks, field_norm(block.norm, e).ravel()
        if arrangement == "serial":
            return masked(second, e, masked(first, e, v))
        return np.concatenate([masked(first, e, v), masked(second, e, v)])

    assert_matches(block, x, batch, reference)


@pytest.mark.parametrize(
    "config",
    ["masknet", "wukong", {"block": "euler", "layer_norm": True}, {"block": "bilinear", "layer_norm": True}],
)
def test_normalising_a_single_number_is_refused(config):
    with pytest.raises(UnsuitableModelError, match="makes one number a constant"):
        random_block(config, (3, 1))
