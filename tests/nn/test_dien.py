import numpy as np
import pytest
import torch

from autoctr.nn.dien import DIEN, Recurrence, next_event_loss
from autoctr.nn.pooling import Steps
from tests.nn.helpers import array, randomised, sigmoid, softmax

LENGTHS = [0, 1, 4, 2, 3]


def random_steps():
    mask = torch.arange(4) < torch.tensor(LENGTHS)[:, None]
    return Steps(torch.randn(5, 4, 3).double() * mask[:, :, None], mask)


def states(cell, inputs, attention):
    """The state before the first step, and after each one."""
    (wu, wr, wc), (uu, ur, uc) = array(cell.input_weight), array(cell.state_weight)
    (bu, br, bc), (du, dr, dc) = (array(bias).reshape(3, -1) for bias in (cell.input_bias, cell.state_bias))
    result = [np.zeros(3)]
    for x, a in zip(inputs, attention, strict=True):
        s = result[-1]
        u = a * sigmoid(wu @ x + bu + uu @ s + du)
        r = sigmoid(wr @ x + br + ur @ s + dr)
        c = np.tanh(wc @ x + bc + r * (uc @ s + dc))
        result.append((1 - u) * s + u * c)
    return result


def test_dien_follows_its_equations():
    dien = randomised(DIEN(3))
    steps, candidates = random_steps(), torch.randn(5, 3).double()
    pooled, interests = dien(steps, candidates)
    for row, length in enumerate(LENGTHS):
        h = np.array(states(dien.extract, array(steps.vectors[row, :length]), np.ones(length)))[1:]
        attention = softmax(h @ array(dien.match) @ array(candidates[row]))
        np.testing.assert_allclose(array(interests[row, :length]), h)
        np.testing.assert_allclose(array(pooled[row]), states(dien.evolve, h, attention)[-1])


def test_zero_attention_leaves_the_state_unchanged():
    attention = torch.tensor([0.7, 0, 0, 0.2]).double()[:, None].expand(4, 5)
    first, second, third, last = randomised(Recurrence(3))(torch.randn(4, 3, 5).double(), attention)
    assert first.all()
    assert torch.equal(second, first) and torch.equal(third, first)
    assert (last != first).all()


def test_the_auxiliary_loss_pairs_each_state_with_the_next_step():
    torch.manual_seed(0)
    steps, interests, negatives = random_steps(), torch.randn(5, 4, 3).double(), torch.randn(5, 3, 3).double()
    h, k, other = array(interests), array(steps.vectors), array(negatives)
    terms = [
        -np.log(sigmoid(h[row, t] @ k[row, t + 1])) - np.log(1 - sigmoid(h[row, t] @ other[row, t]))
        for row, length in enumerate(LENGTHS)
        for t in range(length - 1)
    ]
    assert next_event_loss(interests, steps, negatives).item() == pytest.approx(np.mean(terms))


def test_the_auxiliary_loss_is_zero_without_a_second_event():
    steps = Steps(*(part[:2] for part in random_steps()))
    assert next_event_loss(torch.ones(2, 4, 3), steps, torch.ones(2, 3, 3)) == 0
