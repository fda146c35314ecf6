"""Quadratic layers built on the Khatri-Rao product."""

from math import prod

import torch
from torch import Tensor, nn

from autoctr.config.blocks.high_order import QNNConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block, require
from autoctr.nn.layers import Dense, Dropout, affine, batch_norm, by_slice


@register_block(QNNConfig)
class QNN(Block):
    """Each layer is x ← dropout(x + Px ⊙ Σ_m h_m), h = dropout(ReLU(BN(Wx + b))) (QNN-α, Li et al. 2025).

    [F,d] or [D] -> [D]. h has M = `expansion` parts of width D. As in the authors' code, W reads all of x,
    and heads only reorder it: P lists the first d / heads units of every field, then the next, and so on.
    """

    def __init__(self, config: QNNConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        width, self.heads = prod(shape), config.heads
        self.fields, dim = fields_of(shape) if self.heads > 1 else (1, width)
        require(dim % self.heads == 0, f"heads ({self.heads}) must divide the embedding size, {dim}")
        wide = config.expansion * width
        self.layers = nn.ModuleList(
            Dense(
                affine(width, wide), batch_norm(wide, config.batch_norm), nn.ReLU(), Dropout(config.dropout)
            )
            for _ in range(config.depth)
        )
        self.dropout = Dropout(config.dropout)
        self.output_shape = (width,)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        x = x.flatten(1)
        for layer in self.layers:
            by_head = by_slice(x.unflatten(1, (self.fields, -1)), self.heads).flatten(1)  # [B,D]
            parts = layer(x).unflatten(1, (self.heads, -1, x.shape[1] // self.heads))  # [B,heads,M,D/heads]
            x = self.dropout(torch.addcmul(x, by_head, parts.sum(2).flatten(1)))
        return x
