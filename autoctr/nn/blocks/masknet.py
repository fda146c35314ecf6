"""Layers whose input is masked by a function of the whole row."""

import torch
from torch import Tensor, nn

from autoctr.config.blocks.gates import MaskNetConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block, require_normalisable
from autoctr.nn.layers import Dropout, FieldNorm, affine


class MaskBlock(nn.Module):
    """dropout(ReLU(LN(W(mask⊙v)))), with mask = Lin(ReLU(Lin(x0))). [B,D], [B,n] -> [B,width]."""

    def __init__(self, row_width: int, inputs: int, config: MaskNetConfig) -> None:
        super().__init__()
        hidden = max(1, round(config.ratio * inputs))
        self.mask = nn.Sequential(affine(row_width, hidden), nn.ReLU(inplace=True), affine(hidden, inputs))
        self.layer = nn.Sequential(
            affine(inputs, config.width, bias=False),
            nn.LayerNorm(config.width),
            nn.ReLU(inplace=True),
            Dropout(config.dropout),
        )

    def forward(self, row: Tensor, v: Tensor) -> Tensor:
        return self.layer(self.mask(row) * v)


@register_block(MaskNetConfig)
class MaskNet(Block):
    """Mask blocks on the fields, each normalised alone (Wang et al. 2021). Masks read the raw input.

    [F,d] -> [width] in series, or [blocks·width] in parallel.
    """

    def __init__(self, config: MaskNetConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = fields_of(shape)
        require_normalisable(min(dim, config.width), "an embedding size and a width")
        self.serial = config.arrangement == "serial"
        self.norm = FieldNorm(fields, dim)
        self.blocks = nn.ModuleList(
            MaskBlock(fields * dim, config.width if self.serial and index else fields * dim, config)
            for index in range(config.blocks)
        )
        self.output_shape = (config.width * (1 if self.serial else config.blocks),)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        row, v = x.flatten(1), self.norm(x).flatten(1)  # [B,D]
        if not self.serial:
            return torch.cat([block(row, v) for block in self.blocks], 1)
        for block in self.blocks:
            v = block(row, v)
        return v
