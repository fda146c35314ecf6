import numpy as np
import pytest
import torch

from autoctr.config.config import build_config
from autoctr.config.model import AdaptiveLoss, DistillLoss, FixedLoss, NoTowerLoss
from autoctr.nn.loss import adaptive_term, training_loss
from autoctr.nn.network import Network, Output
from tests.nn.helpers import array, make_schema, random_rows, randomised, sigmoid, tensors

LABELS = torch.tensor([1.0, 0, 0, 1, 0], dtype=torch.float64)
WEIGHTS = torch.tensor([0.5, 2, 0, 1.5, 1], dtype=torch.float64)


def output(auxiliary=()):
    """The first tower does better than the joint logit, and the other two worse."""
    torch.manual_seed(0)
    logit = torch.randn(5, dtype=torch.float64)
    towers = logit[:, None] + (2 * LABELS[:, None] - 1) * torch.tensor([1.0, -0.5, -2])
    return Output(logit.requires_grad_(), towers.requires_grad_(), [torch.tensor(x) for x in auxiliary])


def bce(logits, targets, weights):
    rows = zip(sigmoid(array(logits)), targets, weights, strict=True)
    return sum(-w * (y * np.log(p) + (1 - y) * np.log(1 - p)) for p, y, w in rows) / len(targets)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    "config", [NoTowerLoss(), FixedLoss(weight=0.3), AdaptiveLoss(), DistillLoss()], ids=repr
)
def test_each_loss_follows_its_equation(config, weights):
    result, w = output(auxiliary=[0.25, 0.5]), np.ones(5) if weights is None else array(weights)
    main = bce(result.logit, array(LABELS), w)
    towers = [bce(tower, array(LABELS), w) for tower in result.tower_logits.T]
    assert towers[0] < main < towers[1]
    extra = {
        "none": 0,
        "fixed": 0.3 * sum(towers),
        "adaptive": sum(max(0, tower - main) * tower for tower in towers),
        "distill": sum(bce(tower, sigmoid(array(result.logit)), w) for tower in result.tower_logits.T),
    }[config.kind]
    assert training_loss(config, result, LABELS, weights).item() == pytest.approx(main + extra + 0.75)


@pytest.mark.parametrize(("detach", "derivatives"), [(False, [0.4, 0.7, 0]), (True, [1, 0.1, 0])])
def test_tri_bce_check_values(detach, derivatives):
    losses = torch.tensor([0.5, 0.6, 0.45], dtype=torch.float64, requires_grad=True)
    total = losses[0] + adaptive_term(losses[0], losses[1:], detach=detach)
    total.backward()
    assert total.item() == pytest.approx(0.56)
    assert losses.grad.tolist() == pytest.approx(derivatives)


@pytest.mark.parametrize(
    ("config", "plain"), [(DistillLoss(), True), (AdaptiveLoss(detach=True), True), (AdaptiveLoss(), False)]
)
def test_only_undetached_tri_bce_changes_the_joint_logits_gradient(config, plain):
    result = output()
    training_loss(config, result, LABELS).backward()
    assert torch.allclose(result.logit.grad, (result.logit.sigmoid() - LABELS) / 5) == plain
    assert result.tower_logits.grad[:, 1:].abs().min() > 0


@pytest.mark.parametrize("preset", ["qnn_alpha", "dcn_v3", "deepfm"])
def test_self_ensemble_trains_two_passes_towards_their_mean_and_scores_with_one(preset):
    schema, models = make_schema(), []
    for loss in ("self_ensemble", "none"):
        models.append(
            build_config({"model": {"preset": preset, "loss": loss, "embedding": {"dim": 2}}}).model
        )
    ours, plain = (randomised(Network(model, schema)) for model in models)
    inputs = tensors(ours.layout, random_rows(schema, 5))
    for parameter in (*ours.head.parameters(), *plain.head.parameters()):
        parameter.data *= 0.01  # so that no probability rounds to 0 or 1
    assert torch.equal(ours(*inputs).logit, plain(*inputs).logit)

    torch.manual_seed(1)
    found = training_loss(models[0].loss, ours.train()(*inputs), LABELS, WEIGHTS)
    torch.manual_seed(1)
    first, second = (plain.train()(*inputs).logit.sigmoid() for _ in range(2))
    assert not torch.allclose(first, second)
    mean = (first + second) / 2
    pairs = (mean, LABELS), (first, mean.detach()), (second, mean.detach())
    expected = sum(-(WEIGHTS * (y * p.log() + (1 - y) * (1 - p).log())).mean() for p, y in pairs)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        torch.autograd.grad(found, [*ours.parameters()]), torch.autograd.grad(expected, [*plain.parameters()])
    )
