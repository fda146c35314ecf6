import pytest
import torch

from autoctr.nn.layers import Dropout, affine, matrices, random_keep


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.5, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    dropped = Dropout(rate)(torch.ones(1001, 999))
    assert len(dropped.unique()) == 2
    assert (dropped == 0).float().mean().item() == pytest.approx(rate, abs=1 / 512 + 0.001)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_the_eight_decisions_of_one_draw_are_fair_and_independent():
    mask, chance = random_keep(torch.empty(100_000, 8), 0.25)
    assert chance == 0.25
    torch.testing.assert_close(mask.mean(0), torch.full((8,), 0.25), atol=0.005, rtol=0)
    torch.testing.assert_close(torch.corrcoef(mask.T), torch.eye(8), atol=0.015, rtol=0)


def test_dropout_follows_the_seed_and_changes_between_calls():
    dropout, x = Dropout(0.5), torch.ones(7, 13)
    first, second = dropout(x), dropout(x)
    torch.manual_seed(0)
    assert torch.equal(dropout(x), first)
    assert not torch.equal(first, second)


def test_dropout_is_the_identity_in_evaluation_and_at_rate_zero():
    x = torch.randn(3, 5)
    assert torch.equal(Dropout(0.5).eval()(x), x)
    assert torch.equal(Dropout(0)(x), x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_dropout_masks_the_gradient_alike_and_leaves_its_input_alone(dtype):
    x = torch.ones(5, 3, 7, dtype=dtype, requires_grad=True)
    dropped = Dropout(0.5)(x.transpose(0, 2))
    dropped.sum().backward()
    assert dropped.dtype == dtype
    assert torch.equal(x.grad.transpose(0, 2), dropped)
    assert (x == 1).all()


def test_a_rate_near_one_stays_finite():
    assert Dropout(0.9999)(torch.ones(10_000)).unique().tolist() == [0, 256]


def test_weights_start_xavier_normal_and_biases_at_zero():
    layer = affine(300, 100)
    assert not layer.bias.any()
    for weights in (layer.weight, matrices(3, 100, 300)):
        assert weights.std().item() == pytest.approx((2 / 400) ** 0.5, rel=0.02)
