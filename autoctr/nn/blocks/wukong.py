"""Stacked factorisation machines."""

import torch
from torch import Tensor, nn

from autoctr.config.blocks.high_order import WukongConfig
from autoctr.nn.batch import Batch
from autoctr.nn.blocks.base import Block, Context, Shape, fields_of, register_block, require_normalisable
from autoctr.nn.layers import affine, normal


class WukongLayer(nn.Module):
    """LN([MLP(LN(XXᵀY)); WX] + X), with X projected if its field count differs. [B,n,d] -> [B,n′,d]."""

    def __init__(self, inputs: int, dim: int, config: WukongConfig) -> None:
        super().__init__()
        outputs = config.factor_fields + config.linear_fields
        self.projection = normal(inputs, config.rank, std=1)  # Y
        self.factor = nn.Sequential(
            nn.LayerNorm(inputs * config.rank),
            affine(inputs * config.rank, config.width),
            nn.ReLU(inplace=True),
            affine(config.width, config.factor_fields * dim),
            nn.ReLU(inplace=True),
        )
        self.linear = affine(inputs, config.linear_fields, bias=False)
        self.residual = nn.Identity() if inputs == outputs else affine(inputs, outputs)
        self.norm = nn.LayerNorm(dim)

    def forward(self, x: Tensor) -> Tensor:
        columns = x.transpose(1, 2).contiguous()  # [B,d,n]
        products = torch.bmm(x, columns @ self.projection)  # [B,n,k], never [B,n,n]
        factors = self.factor(products.flatten(1)).unflatten(1, (-1, x.shape[2]))
        joined = torch.cat([factors, self.linear(columns).transpose(1, 2)], 1)
        return self.norm(joined + self.residual(columns).transpose(1, 2))


@register_block(WukongConfig)
class Wukong(Block):
    """A stack of Wukong layers (Zhang et al. 2024). [F,d] -> [factor_fields + linear_fields, d]."""

    def __init__(self, config: WukongConfig, shape: Shape, context: Context) -> None:
        super().__init__()
        fields, dim = fields_of(shape, at_least=2)
        require_normalisable(dim, "an embedding size")
        outputs = config.factor_fields + config.linear_fields
        self.layers = nn.Sequential(
            *(WukongLayer(inputs, dim, config) for inputs in [fields] + [outputs] * (config.depth - 1))
        )
        self.output_shape = (outputs, dim)

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        return self.layers(x)
