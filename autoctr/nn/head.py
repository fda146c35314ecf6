"""The head: from the towers' outputs to one logit."""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor, nn
from torch.nn import functional

from autoctr.config.model import Head as HeadConfig
from autoctr.nn.blocks.base import Shape, require
from autoctr.nn.layers import affine, matrices


def mean_probability(logits: Tensor) -> Tensor:
    """The logit of the mean over the last axis, as ln Σp - ln Σ(1-p): safe where p rounds to 0 or 1."""
    return functional.logsigmoid(logits).logsumexp(-1) - functional.logsigmoid(-logits).logsumexp(-1)


class Head(nn.Module):
    """Each tower t gives z_t: its own logit, or a linear read-out of its vector o_t. Then

    sum               Σ z_t + b, which is one linear layer on the towers concatenated
    learned_sum       Σ w_t·z_t + b (AFN+)
    mean_logit        mean z_t (DCNv3's code, FINAL)
    mean_probability  the logit of mean σ(z_t) (DCNv3's paper)
    bilinear          z_1 + z_2 + Σ_k o_1kᵀ W_k o_2k over equal chunks k (FinalMLP)

    Except under `sum`, each z_t has its own bias.
    """

    def __init__(self, config: HeadConfig, shapes: Sequence[Shape]) -> None:
        super().__init__()
        self.kind = config.kind
        self.read_outs = nn.ModuleList(
            affine(prod(shape), 1, bias=False) if shape else nn.Identity() for shape in shapes
        )
        self.bias = nn.Parameter(torch.zeros(1 if self.kind == "sum" else len(shapes)))
        if self.kind == "learned_sum":
            self.mix = affine(len(shapes), 1)
            nn.init.ones_(self.mix.weight)
        if config.kind == "bilinear":
            widths = [prod(shape) for shape in shapes]
            require(all(shapes), "the bilinear head needs vectors, but one tower gives a logit")
            require(
                all(width % config.chunks == 0 for width in widths),
                f"head.chunks ({config.chunks}) must divide both towers' widths, {widths[0]} and {widths[1]}",
            )
            self.bilinear = matrices(config.chunks, *(width // config.chunks for width in widths))

    @torch.no_grad()
    def start_at(self, logit: float) -> None:
        """Set the biases so that towers which give 0 yield `logit`."""
        self.bias.fill_(logit if self.kind.startswith("mean") else logit / len(self.bias))

    def forward(self, outputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The logit [B] and the towers' logits [B,towers]."""
        flat = [output.reshape(output.shape[0], -1).to(self.bias.dtype) for output in outputs]
        # Stored tower by tower, so that what follows runs along the batch, and not along a few towers.
        logits = torch.cat([read(vector).T for read, vector in zip(self.read_outs, flat, strict=True)]).T
        if self.kind == "sum":
            return logits.sum(1) + self.bias, logits
        logits = logits + self.bias
        match self.kind:
            case "learned_sum":
                return self.mix(logits)[:, 0], logits
            case "mean_logit":
                return logits.mean(1), logits
            case "mean_probability":
                return mean_probability(logits), logits
            case "bilinear":
                left, right = (vector.unflatten(1, (len(self.bilinear), -1)) for vector in flat)  # [B,K,n/K]
                joint = torch.einsum("bki,kij->bkj", left, self.bilinear) * right
                return logits.sum(1) + joint.sum((1, 2)), logits
