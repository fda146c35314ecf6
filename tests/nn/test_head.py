import numpy as np
import pytest
import torch

from autoctr.config.model import BilinearHead, PlainHead
from autoctr.errors import UnsuitableModelError
from autoctr.nn.head import Head
from tests.nn.helpers import array, lin, randomised, sigmoid

SHAPES = [(3, 4), (6,), ()]
ROWS = 5


def run(config, shapes):
    """The head, the towers' outputs, each tower's read-out without a bias [B,towers], and the result."""
    head = randomised(Head(config, shapes))
    outputs = [torch.randn(ROWS, *shape, dtype=torch.float64) for shape in shapes]
    read = [
        [array(layer.weight)[0] @ row.ravel() if shape else row for row in array(output)]
        for layer, output, shape in zip(head.read_outs, outputs, shapes, strict=True)
    ]
    return head, outputs, np.array(read).T, [array(part) for part in head(outputs)]


def test_sum_has_a_single_bias():
    head, _, read, (logit, _) = run(PlainHead(kind="sum"), SHAPES)
    np.testing.assert_allclose(logit, read.sum(1) + head.bias.item())
    assert sum(parameter.numel() for parameter in head.parameters()) == 12 + 6 + 1


@pytest.mark.parametrize("kind", ["learned_sum", "mean_logit", "mean_probability"])
def test_heads_over_separate_logits(kind):
    head, _, read, (logit, towers) = run(PlainHead(kind=kind), SHAPES)
    np.testing.assert_allclose(towers, read + array(head.bias))
    assert logit.shape == (ROWS,)
    for z, own in zip(logit, towers, strict=True):
        if kind == "learned_sum":
            assert z == pytest.approx(lin(head.mix, own)[0])
        elif kind == "mean_logit":
            assert z == pytest.approx(sum(own) / 3)
        else:
            assert sigmoid(z) == pytest.approx(sum(sigmoid(own)) / 3)


def test_mean_probability_is_exact_where_probabilities_round_to_zero_or_one():
    logits = torch.tensor([200.0, -200.0], requires_grad=True)
    logit, _ = Head(PlainHead(kind="mean_probability"), [(), ()])([logits, logits])
    logit.sum().backward()
    assert logit.tolist() == pytest.approx([200, -200])
    assert logits.grad.tolist() == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize("chunks", [1, 2, 3])
def test_bilinear_head(chunks):
    head, outputs, read, (logit, _) = run(BilinearHead(chunks=chunks), SHAPES[:2])
    for row in range(ROWS):
        left, right = (np.split(array(output[row]).ravel(), chunks) for output in outputs)
        joint = sum(left[k] @ array(head.bilinear[k]) @ right[k] for k in range(chunks))
        assert logit[row] == pytest.approx(read[row].sum() + array(head.bias).sum() + joint)
    assert sum(parameter.numel() for parameter in head.parameters()) == 12 + 6 + 2 + 12 * 6 // chunks


@pytest.mark.parametrize(
    ("shapes", "message"), [([(8,), (6,)], "must divide"), ([(8,), ()], "needs vectors")]
)
def test_the_bilinear_head_refuses_towers_it_cannot_join(shapes, message):
    with pytest.raises(UnsuitableModelError, match=message):
        Head(BilinearHead(chunks=4), shapes)


def test_one_bf16_row_gives_one_float32_logit():
    logit, towers = Head(PlainHead(), SHAPES)([torch.ones(1, *shape).bfloat16() for shape in SHAPES])
    assert (logit.shape, towers.shape, logit.dtype) == ((1,), (1, 3), torch.float32)
