"""CL4CTR's loss on the embeddings (Wang et al. 2023). It acts in training only."""

import torch
from torch import Tensor, nn

from autoctr.config.model import ContrastiveConfig
from autoctr.nn.blocks.base import Shape
from autoctr.nn.layers import Dropout, affine

_LAYERS, _HIDDEN_WIDTH, _DROPOUT = 3, 128, 0.2  # the paper's encoder


class Contrastive(nn.Module):
    """weight·mean ‖P₁(enc(Ẽ₁)) - P₂(enc(Ẽ₂))‖², plus weighted alignment and uniformity. [B,F,d] -> a scalar.

    Ẽ₁ and Ẽ₂ are two dropout views of E. The encoder costs several times what a usual network does, so it
    sees only the first `rows` of the shuffled batch. That leaves the expected loss as it is, because the term
    compares no row with another.
    """

    def __init__(self, config: ContrastiveConfig, shape: Shape) -> None:
        super().__init__()
        fields, dim = shape
        self.config = config
        self.mask = Dropout(config.mask_rate)
        self.encoder = nn.Sequential(*(EncoderLayer(dim) for _ in range(_LAYERS)))
        self.projections = nn.ModuleList(affine(fields * dim, dim) for _ in range(2))

    def forward(self, embeddings: Tensor) -> Tensor:
        config = self.config
        views = self.mask(embeddings[: config.rows].repeat(2, 1, 1))  # [2·rows,F,d]
        first, second = self.encoder(views).flatten(1).chunk(2)  # both [rows,D]
        distance = (self.projections[0](first) - self.projections[1](second)).square().sum(1).mean()
        return (
            config.weight * distance
            + config.alignment_weight * alignment(embeddings)
            + config.uniformity_weight * uniformity(embeddings)
        )


class EncoderLayer(nn.Module):
    """A one-head Transformer layer over the fields, normalised after each residual. [B,F,d] -> the same."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.project, self.merge = affine(dim, 3 * dim), affine(dim, dim)
        self.widen, self.narrow = affine(dim, _HIDDEN_WIDTH), affine(_HIDDEN_WIDTH, dim)
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(2))
        self.dropout = Dropout(_DROPOUT)  # torch's own layer would spend most of its time drawing masks

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = self.project(x).chunk(3, 2)
        attention = (queries @ keys.mT * x.shape[2] ** -0.5).softmax(2)  # [B,F,F]
        x = self.norms[0](x + self.dropout(self.merge(self.dropout(attention) @ values)))
        return self.norms[1](x + self.dropout(self.narrow(self.dropout(self.widen(x).relu()))))


def alignment(embeddings: Tensor) -> Tensor:
    """The mean of ‖e_i - e′_i‖² over fields i and pairs of rows, which is twice the variance over rows."""
    rows, fields, _ = embeddings.shape
    return 2 * (embeddings - embeddings.mean(0)).square().sum() / (max(rows - 1, 1) * fields)


def uniformity(embeddings: Tensor) -> Tensor:
    """The mean cosine between two fields of a row. As in the authors' code, self-pairs are included."""
    lengths = torch.linalg.vector_norm(embeddings, dim=2, keepdim=True)  # [B,F,1]
    return (embeddings @ embeddings.mT / (lengths * lengths.mT + 1e-4)).mean()
