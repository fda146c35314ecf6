import numpy as np
import pytest
import torch

from autoctr.config.embedding import DINPooling
from autoctr.nn.din import DIN, Dice
from autoctr.nn.pooling import Steps
from tests.nn.helpers import array, lin, randomised, sigmoid, softmax

LENGTHS = [0, 1, 4, 2, 3]


def dice(s, alpha, mean, variance):
    share = sigmoid((s - mean) / np.sqrt(variance + 1e-9))
    return share * s + (1 - share) * alpha * s


@pytest.mark.parametrize("use_softmax", [False, True])
@pytest.mark.parametrize(("training", "fixed_shapes"), [(False, False), (True, False), (True, True)])
def test_din_follows_its_equation_with_statistics_of_valid_steps_only(use_softmax, training, fixed_shapes):
    din = randomised(DIN(DINPooling(width=7, softmax=use_softmax), 3)).train(training)
    mask = torch.arange(4) < torch.tensor(LENGTHS)[:, None]
    events, candidates = torch.randn(5, 4, 3).double() * mask[:, :, None], torch.randn(5, 3).double()
    histories = [row[:length] for row, length in zip(array(events), LENGTHS, strict=True)]
    hidden = [
        [lin(din.hidden, np.r_[q, k, q - k, q * k]) for k in history]
        for q, history in zip(array(candidates), histories, strict=True)
    ]
    valid = np.array([s for row in hidden for s in row])
    running = array(din.dice.norm.running_mean), array(din.dice.norm.running_var)
    statistics = (valid.mean(0), valid.var(0)) if training else running
    expected = []
    for row, history in zip(hidden, histories, strict=True):
        scores = np.array([lin(din.score, dice(s, array(din.dice.alpha), *statistics))[0] for s in row])
        expected.append((softmax(scores) if use_softmax else scores) @ history)
    np.testing.assert_allclose(
        array(din(Steps(events, mask), candidates, fixed_shapes=fixed_shapes)), expected
    )


@pytest.mark.parametrize("counted", [None, torch.ones(3, dtype=torch.bool)])
def test_dice_starts_with_alpha_zero_and_moves_its_statistics_by_a_hundredth(counted):
    layer, s = Dice(2).double(), np.array([[1.0, -4], [3, 0], [8, 1]])
    np.testing.assert_allclose(array(layer(torch.tensor(s), counted)), dice(s, 0, s.mean(0), s.var(0)))
    np.testing.assert_allclose(array(layer.norm.running_mean), 0.01 * s.mean(0))
    np.testing.assert_allclose(array(layer.norm.running_var), 0.99 + 0.01 * s.var(0, ddof=1))


@pytest.mark.parametrize("steps", [0, 1])
def test_dice_trains_on_too_few_steps_with_its_running_statistics_unchanged(steps):
    layer, s = randomised(Dice(3)).train(), torch.randn(steps, 3).double()
    mean, variance = array(layer.norm.running_mean).copy(), array(layer.norm.running_var).copy()
    np.testing.assert_allclose(array(layer(s)), dice(array(s), array(layer.alpha), mean, variance))
    np.testing.assert_array_equal(array(layer.norm.running_mean), mean)
