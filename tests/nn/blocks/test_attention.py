import numpy as np
import pytest
import torch

from autoctr.errors import UnsuitableModelError
from tests.nn.helpers import array, assert_matches, bn, lin, ln, random_block, relu, sigmoid, softmax


def interact(layer, e, heads, scale=False, norm=False):
    queries, keys, values = (e @ w.T for w in array(layer.weights))
    width = queries.shape[1]
    result = np.zeros((len(e), width))
    for i in range(len(e)):
        for head in np.split(np.arange(width), heads):
            scores = np.array([queries[i, head] @ key[head] for key in keys])
            result[i, head] = softmax(scores / np.sqrt(len(head)) if scale else scores) @ values[:, head]
        result[i] += e[i] if e.shape[1] == width else lin(layer.residual, e[i])
    return relu(np.array([ln(layer.norm, v) for v in result]) if norm else result)


@pytest.mark.parametrize(("scale", "norm"), [(False, False), (True, False), (False, True)])
def test_autoint(scale, norm):
    config = {"block": "autoint", "width": 14, "heads": 2, "scale": scale, "layer_norm": norm}
    block, x, batch = random_block(config)
    first, second = block.layers
    assert_matches(
        block, x, batch, lambda e: interact(second, interact(first, e, 2, scale, norm), 2, scale, norm)
    )


def test_coupled_attention_reads_the_previous_fusion_and_not_the_input():
    config = {"block": "coupled", "explicit": "attention", "depth": 2, "fusion": "add", "router": "none"}
    block, x, batch = random_block(config, (3, 8))

    def reference(e):
        for step, (linear, _, norm, _) in zip(block.explicit, block.implicit, strict=True):
            explicit, implicit = interact(step.layer, e, 2), bn(norm, relu(lin(linear, e.ravel())))
            e = explicit + implicit.reshape(3, 8)
        return [*explicit.ravel(), *implicit]

    assert_matches(block, x, batch, reference)


def test_heads_must_divide_the_width():
    with pytest.raises(ValueError, match="must divide width"):
        random_block({"block": "autoint", "width": 7})
    with pytest.raises(UnsuitableModelError, match="must divide the embedding size, 5"):
        random_block({"block": "coupled", "explicit": "attention"}, (3, 5))


def test_fignn():
    block, x, batch = random_block("fignn", (4, 3))
    cell = torch.nn.GRUCell(3, 3)
    cell.weight_ih, cell.bias_ih = block.from_message.weight, block.from_message.bias
    cell.weight_hh, cell.bias_hh = block.from_state.weight, block.from_state.bias

    def reference(e):
        graph = np.zeros((4, 4))
        for i in range(4):
            others = [j for j in range(4) if j != i]
            scores = np.array([array(block.edges.weight).ravel() @ [*e[i], *e[j]] for j in others])
            graph[i, others] = softmax(np.where(scores > 0, scores, 0.01 * scores))
        h = e
        for out, into, bias in zip(array(block.outward), array(block.inward), array(block.bias), strict=True):
            a = [sum(graph[i, j] * h[j] @ out[j] for j in range(4)) @ into[i] + bias for i in range(4)]
            h = array(cell(torch.tensor(np.array(a)), torch.tensor(h))) + e
        return sigmoid(lin(block.importance, h.ravel())) @ [lin(block.score, v)[0] for v in h]

    assert_matches(block, x, batch, reference)
