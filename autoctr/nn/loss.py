"""The training loss."""

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from autoctr.config.model import TowerLoss
from autoctr.nn.network import Output


def training_loss(config: TowerLoss, output: Output, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """ℓ, the batch's mean cross-entropy, plus any auxiliary losses, plus for each tower t with loss ℓ_t:

    fixed     weight·ℓ_t
    adaptive  max(0, ℓ_t - ℓ)·ℓ_t (DCNv3's Tri-BCE)
    distill   the cross-entropy of tower t against the joint prediction, held constant (FINAL)
    """

    def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:  # [B,n], [B] -> [n]
        losses = binary_cross_entropy_with_logits(
            logits, targets[:, None].expand_as(logits), reduction="none"
        )
        return (losses if weights is None else losses * weights[:, None]).mean(0)

    main = cross_entropy(output.logit[:, None], labels)[0]
    total = sum(output.auxiliary_losses, main)
    match config.kind:
        case "none":
            return total
        case "fixed":
            return total + config.weight * cross_entropy(output.tower_logits, labels).sum()
        case "adaptive":
            towers = cross_entropy(output.tower_logits, labels)
            return total + adaptive_term(main, towers, detach=config.detach)
        case "distill":
            return total + cross_entropy(output.tower_logits, output.logit.detach().sigmoid()).sum()


def adaptive_term(main: Tensor, towers: Tensor, *, detach: bool) -> Tensor:
    shortfall = (towers - main).relu()
    return ((shortfall.detach() if detach else shortfall) * towers).sum()
