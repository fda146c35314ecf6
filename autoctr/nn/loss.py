"""The training loss."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from autoctr.config.model import TowerLoss
from autoctr.data.schema import NOT_KNOWN
from autoctr.nn.network import LabelsOutput, Output

_TINY = 1e-30


class Listwise(NamedTuple):
    share: float  # of the loss
    requests: Tensor  # [B]; the rows of a request are neighbours, and have equal numbers

    def terms(self, logits: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
        """-w_i·y_i·log(w_i·p_i / Σ_j w_j·p_j) over the rows j of i's request, for logits [B,n].

        This is a softmax over log p, not over the logits, so the true probabilities minimise it as they do
        logloss, however many clicks a request has (Bai et al. 2023).
        """
        weights = (torch.ones_like(labels) if weights is None else weights)[:, None]  # [B,1]
        numbers = (self.requests != self.requests.roll(1)).cumsum(0) % len(logits)  # [B], each below B
        scores = logsigmoid(logits) + weights.clamp(min=_TINY).log()
        totals = torch.zeros_like(scores).index_add(0, numbers, scores.exp())[numbers]
        return weights * labels[:, None] * (totals.clamp(min=_TINY).log() - scores)


def training_loss(
    config: TowerLoss,
    output: Output | LabelsOutput,
    labels: Tensor,
    weights: Tensor | None = None,
    listwise: Listwise | None = None,
) -> Tensor:
    """ℓ, the batch's mean cross-entropy, plus any auxiliary losses, plus for each tower t with loss ℓ_t:

    fixed     weight·ℓ_t
    adaptive  max(0, ℓ_t - ℓ)·ℓ_t (DCNv3's Tri-BCE)
    distill   the cross-entropy of tower t against the joint prediction, held constant (FINAL)

    `self_ensemble` is `distill` between two passes of the network, which stand in for towers (QNN-α).

    With `listwise`, its terms take their share of each cross-entropy.
    """
    if isinstance(output, LabelsOutput):
        return _over_labels(config, output, labels, weights, listwise)

    def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:  # [B,n], [B] -> [n]
        losses = binary_cross_entropy_with_logits(
            logits, targets[:, None].expand_as(logits), reduction="none"
        )
        losses = losses if weights is None else losses * weights[:, None]
        if listwise:
            losses = losses.lerp(listwise.terms(logits, targets, weights), listwise.share)
        return losses.mean(0)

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
        case "distill" | "self_ensemble":
            return total + cross_entropy(output.tower_logits, output.logit.detach().sigmoid()).sum()


def _over_labels(
    config: TowerLoss, output: LabelsOutput, labels: Tensor, weights: Tensor | None, listwise: Listwise | None
) -> Tensor:
    """Σ_k exp(-s_k)·ℓ_k, for `labels` [B,K]. A row adds nothing for a label that is not known.

    Where s_k is learnt, each row also adds s_k / 2 for it (Kendall et al. 2018).
    """
    counted = (labels != NOT_KNOWN).to(labels.dtype)
    counted, labels = counted if weights is None else counted * weights[:, None], labels.clamp(min=0)
    terms = list(output.auxiliary_losses)
    for label, log_weight in enumerate(output.log_weights):
        own = Output(output.logit[:, label], output.tower_logits[:, label], [])
        loss = training_loss(config, own, labels[:, label], counted[:, label], listwise)
        terms.append(log_weight.exp() * loss)
    if output.log_weights.requires_grad:
        terms.append(-(output.log_weights * counted.mean(0)).sum() / 2)
    return sum(terms[1:], terms[0])


def adaptive_term(main: Tensor, towers: Tensor, *, detach: bool) -> Tensor:
    shortfall = (towers - main).relu()
    return ((shortfall.detach() if detach else shortfall) * towers).sum()
